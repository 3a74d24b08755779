/* Calls the CUDA driver through dlopen, so that one binary runs on a GPU, on the simulated driver,
 * and as far as a skip where there is neither. */
#ifndef SKIFF_TEST_GPU_H
#define SKIFF_TEST_GPU_H

#include "test.h"

/* Skips through test_skip_gpu unless the driver initialises and has a device. Creates no context.
 * CUDA does not survive fork: fork first. */
void test_gpu_require(void);
/* The same, and makes the first device's primary context current in this thread. */
void test_gpu_start(void);

#ifdef HAVE_CUDA
#include <cuda.h>

/* Fails if the driver lacks the symbol. */
void *test_gpu_symbol(const char *name);

/* The extra expansion applies cuda.h's renames, such as cuMemAlloc to cuMemAlloc_v2. */
#define CUDA_NAME(function) #function
#define CUDA_TRY(function, ...)                                                                    \
    ((__typeof__(&(function)))test_gpu_symbol(CUDA_NAME(function)))(__VA_ARGS__)
#define CUDA_CALL(function, ...)                                                                   \
    test_check_equal(__FILE__, __LINE__, "CUDA_SUCCESS", #function, CUDA_SUCCESS,                  \
                     CUDA_TRY(function, __VA_ARGS__))
#endif

#endif
