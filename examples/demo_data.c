/* Implements demo_data.h with plain file calls and the CUDA runtime. */
#include "demo_data.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define GENERATED_SIZE ((size_t)16 << 20)
#define FILLER         0xa5

void fail(const char *format, ...)
{
    char message[4352];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "skiff_demo: %s\n", message);
    _exit(EXIT_FAILURE);
}

static void *allocate(size_t size)
{
    void *memory = malloc(size);

    if (memory == NULL)
        fail("cannot allocate %zu bytes; try a smaller file", size);
    return memory;
}

struct data data_read(const char *path)
{
    /* The demo holds up to three copies. */
    size_t limit = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE) / 4;
    /* O_NONBLOCK, or opening a pipe would wait for a writer. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    struct stat file;

    if (fd < 0 || fstat(fd, &file) != 0)
        fail("cannot open %s: %m", path);
    if (!S_ISREG(file.st_mode))
        fail("%s is not a regular file", path);
    if (file.st_size == 0)
        fail("%s is empty, so there is nothing to time", path);
    if ((size_t)file.st_size > limit)
        fail(
            "%s is too large: %zu MiB, over the limit of %zu MiB (a quarter of this host's memory)",
            path, (size_t)file.st_size >> 20, limit >> 20);

    struct data data = {allocate(file.st_size), file.st_size};
    for (size_t done = 0; done < data.size;) {
        ssize_t got = read(fd, data.bytes + done, data.size - done);
        if (got < 0)
            fail("cannot read %s: %m", path);
        if (got == 0)
            fail("%s ends after %zu of its %zu bytes", path, done, data.size);
        done += got;
    }
    close(fd);
    return data;
}

struct data data_generate(void)
{
    struct data data = {allocate(GENERATED_SIZE), GENERATED_SIZE};

    for (uint64_t i = 0; i < data.size; i++)
        data.bytes[i] = (i * i * UINT64_C(0x9e3779b97f4a7c15)) >> 56;
    return data;
}

#ifdef HAVE_CUDA
#include <cuda_runtime_api.h>

static bool on_gpu;

static void check_cuda(cudaError_t error, const char *call)
{
    if (error != cudaSuccess)
        fail("%s: %s; --host runs without the GPU", call, cudaGetErrorString(error));
}

const char *buffers_prefer_gpu(void)
{
    int version = 0;
    int count = 0;

    cudaDriverGetVersion(&version);
    cudaError_t error = cudaGetDeviceCount(&count);
    if (error == cudaErrorInsufficientDriver && version != 0)
        return "host (the CUDA driver is older than the toolkit)";
    if (error != cudaSuccess || count == 0)
        return "host (no GPU found)";
    /* This makes the device's context current, which UCX needs before it creates a worker. */
    check_cuda(cudaFree(NULL), "starting CUDA");
    on_gpu = true;
    return "GPU";
}
#else
const char *buffers_prefer_gpu(void)
{
    return "host (built without CUDA)";
}
#endif

void *buffer_new(const void *contents, size_t size)
{
    void *buffer;

#ifdef HAVE_CUDA
    if (on_gpu) {
        check_cuda(cudaMalloc(&buffer, size), "cudaMalloc");
        check_cuda(contents != NULL ? cudaMemcpy(buffer, contents, size, cudaMemcpyHostToDevice)
                                    : cudaMemset(buffer, FILLER, size),
                   "filling a buffer");
        /* UCP knows nothing of streams: work on a buffer must end before UCP is given it. */
        check_cuda(cudaDeviceSynchronize(), "cudaDeviceSynchronize");
        return buffer;
    }
#endif
    buffer = allocate(size);
    return contents != NULL ? memcpy(buffer, contents, size) : memset(buffer, FILLER, size);
}

bool buffer_equals(const void *buffer, struct data data)
{
#ifdef HAVE_CUDA
    if (on_gpu) {
        void *copy = allocate(data.size);

        check_cuda(cudaMemcpy(copy, buffer, data.size, cudaMemcpyDeviceToHost), "cudaMemcpy");
        bool equal = memcmp(copy, data.bytes, data.size) == 0;
        free(copy);
        return equal;
    }
#endif
    return memcmp(buffer, data.bytes, data.size) == 0;
}

void buffer_free(void *buffer)
{
#ifdef HAVE_CUDA
    if (on_gpu) {
        check_cuda(cudaFree(buffer), "cudaFree");
        return;
    }
#endif
    free(buffer);
}
