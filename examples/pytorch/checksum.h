/* A kernel that reads a received tensor where it landed. */
#ifndef EXAMPLE_CHECKSUM_H
#define EXAMPLE_CHECKSUM_H

#include <cstdint>
#include <cuda_runtime_api.h>

/* Queues a kernel that adds every byte to *sum. Both pointers are to GPU memory. */
cudaError_t add_bytes(const uint8_t *bytes, size_t size, unsigned long long *sum,
                      cudaStream_t stream);

#endif
