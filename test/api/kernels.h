/* Kernels that write, check and wait for 64-bit words, on a stream that no other stream orders. */
#ifndef SKIFF_API_KERNELS_H
#define SKIFF_API_KERNELS_H

#include "gpu.h"

typedef struct {
    CUmodule module;
    CUfunction pattern, await;
    CUstream stream;
    CUdeviceptr failures;
} kernels_t;

kernels_t kernels_load(void);
void kernels_unload(const kernels_t *kernels);

/* Writes a pattern of the seed, and waits for that. */
void kernels_fill(const kernels_t *kernels, void *data, size_t words, uint64_t seed);
/* Each word that differs from the pattern is a failure. */
void kernels_start_counting(const kernels_t *kernels, void *data, size_t words, uint64_t seed);
/* Spins until the word at `index` has its value in the pattern. Six seconds are a failure. */
void kernels_start_waiting(const kernels_t *kernels, void *data, size_t index, uint64_t seed);
/* Waits for the kernel that was started, and returns its failures. */
uint64_t kernels_finish(const kernels_t *kernels);

#endif
