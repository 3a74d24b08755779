/* Implements checksum.h. It includes nothing of PyTorch, which keeps nvcc quick. */
#include "checksum.h"

static __global__ void add_bytes_kernel(const uint8_t *bytes, size_t size, unsigned long long *sum)
{
    unsigned long long share = 0;

    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x)
        share += bytes[i];
    atomicAdd(sum, share);
}

cudaError_t add_bytes(const uint8_t *bytes, size_t size, unsigned long long *sum,
                      cudaStream_t stream)
{
    add_bytes_kernel<<<128, 256, 0, stream>>>(bytes, size, sum);
    return cudaGetLastError();
}
