/* Buffers in host memory or, through a driver opened at run time, on a GPU. */
#include "run.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const memory_names[MEMORY_COUNT] = {"host", "cuda", "cuda-pool", "cuda-managed"};

#ifdef HAVE_CUDA
#include <cuda.h>

/* clang-format off */
#define DRIVER_CALLS(X)                                                                            \
    X(cuInit) X(cuDeviceGet) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) X(cuGetErrorName)      \
    X(cuStreamCreate) X(cuStreamSynchronize) X(cuModuleLoadData) X(cuModuleGetFunction)            \
    X(cuLaunchKernel) X(cuMemAlloc) X(cuMemAllocAsync) X(cuMemAllocManaged) X(cuMemFree)           \
    X(cuMemFreeAsync) X(cuMemcpyAsync) X(cuMemsetD8Async) X(cuDeviceGetCount)                    \
    X(cuDeviceCanAccessPeer)
/* clang-format on */

/* Each name passes through cuda.h's renames, such as cuMemAlloc to cuMemAlloc_v2. */
#define QUOTE(name)     #name
#define DECLARE(name)   __typeof__(name) *(name);
#define LOOK_UP(name)   driver.name = look_up(library, QUOTE(name));
#define CUDA(name, ...) check(driver.name(__VA_ARGS__), #name)

static struct {
    DRIVER_CALLS(DECLARE)
} driver;

static CUcontext context;
static CUstream stream;
static CUfunction kernel;

/* Block i adds one to the word at data + i * stride. */
static const char kernel_ptx[] = ".version 7.0\n"
                                 ".target sm_52\n"
                                 ".address_size 64\n"
                                 ".visible .entry compute(.param .u64 data, .param .u64 stride)\n"
                                 "{\n"
                                 "    .reg .u32 block, word;\n"
                                 "    .reg .u64 at, step, index;\n"
                                 "    ld.param.u64 at, [data];\n"
                                 "    ld.param.u64 step, [stride];\n"
                                 "    mov.u32 block, %ctaid.x;\n"
                                 "    cvt.u64.u32 index, block;\n"
                                 "    mad.lo.u64 at, index, step, at;\n"
                                 "    ld.u32 word, [at];\n"
                                 "    add.u32 word, word, 1;\n"
                                 "    st.u32 [at], word;\n"
                                 "    ret;\n"
                                 "}\n";

static void *look_up(void *library, const char *name)
{
    void *function = dlsym(library, name);

    if (function == NULL)
        bench_fail("the CUDA driver is too old: it has no %s", name);
    return function;
}

static void check(CUresult result, const char *call)
{
    const char *name = NULL;

    if (result == CUDA_SUCCESS)
        return;
    driver.cuGetErrorName(result, &name);
    bench_fail("%s failed with error %d, %s", call, result, name != NULL ? name : "unknown");
}

static const char *start_driver(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);

    if (library == NULL)
        return "no CUDA driver";
    DRIVER_CALLS(LOOK_UP)
    return driver.cuInit(0) == CUDA_SUCCESS ? NULL : "no usable GPU";
}

int gpu_count(bool *have_peer_access)
{
    CUdevice devices[2];
    int count = 0;
    int can = 0;

    if (start_driver() == NULL)
        CUDA(cuDeviceGetCount, &count);
    if (count > 1) {
        CUDA(cuDeviceGet, &devices[0], 0);
        CUDA(cuDeviceGet, &devices[1], 1);
        CUDA(cuDeviceCanAccessPeer, &can, devices[0], devices[1]);
    }
    *have_peer_access = can;
    return count;
}

static const char *create_context(int ordinal)
{
    const char *obstacle = start_driver();
    CUdevice device;

    if (obstacle != NULL)
        return obstacle;
    CUDA(cuDeviceGet, &device, ordinal);
    CUDA(cuDevicePrimaryCtxRetain, &context, device);
    CUDA(cuCtxSetCurrent, context);
    CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    return NULL;
}

const char *gpu_start(int ordinal, bool with_kernel)
{
    const char *obstacle = stream == NULL ? create_context(ordinal) : NULL;
    CUmodule module;

    if (obstacle == NULL)
        CUDA(cuCtxSetCurrent, context);
    if (obstacle != NULL || !with_kernel || kernel != NULL)
        return obstacle;
    CUresult result = driver.cuModuleLoadData(&module, kernel_ptx);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
        return "this CUDA driver runs no kernels";
    check(result, "cuModuleLoadData");
    CUDA(cuModuleGetFunction, &kernel, module, "compute");
    return NULL;
}

static char *gpu_allocate(enum memory memory, size_t size)
{
    CUdeviceptr data;

    if (memory == MEMORY_POOL)
        CUDA(cuMemAllocAsync, &data, size, stream);
    else if (memory == MEMORY_MANAGED)
        CUDA(cuMemAllocManaged, &data, size, CU_MEM_ATTACH_GLOBAL);
    else
        CUDA(cuMemAlloc, &data, size);
    return (char *)data;
}

static void gpu_free(enum memory memory, void *data)
{
    if (memory == MEMORY_POOL)
        CUDA(cuMemFreeAsync, (CUdeviceptr)data, stream);
    else
        CUDA(cuMemFree, (CUdeviceptr)data);
}

static void gpu_compute(void *data, uint64_t stride, unsigned count)
{
    void *arguments[] = {(void *)&data, &stride};

    CUDA(cuLaunchKernel, kernel, count, 1, 1, 1, 1, 1, 0, stream, arguments, NULL);
}

/* Runs the statement and waits for the work that it queued. */
#define ON_GPU(statement)                                                                          \
    do {                                                                                           \
        statement;                                                                                 \
        CUDA(cuStreamSynchronize, stream);                                                         \
    } while (0)

#else

const char *gpu_start(int ordinal, bool with_kernel)
{
    (void)ordinal, (void)with_kernel;
    return "built without CUDA";
}

int gpu_count(bool *have_peer_access)
{
    *have_peer_access = false;
    return 0;
}

#define ON_GPU(statement) bench_fail("built without CUDA")

#endif

char *memory_allocate(enum memory memory, size_t size)
{
    char *data = NULL;

    if (memory == MEMORY_HOST)
        data = bench_allocate(size);
    else
        ON_GPU(data = gpu_allocate(memory, size));
    memory_clear(memory, data, size);
    return data;
}

void memory_free(enum memory memory, char *data)
{
    if (memory == MEMORY_HOST)
        free(data);
    else if (data != NULL)
        ON_GPU(gpu_free(memory, data));
}

void memory_copy(enum memory memory, void *to, const void *from, size_t size)
{
    if (memory == MEMORY_HOST)
        memcpy(to, from, size);
    else
        ON_GPU(CUDA(cuMemcpyAsync, (CUdeviceptr)to, (CUdeviceptr)from, size, stream));
}

void memory_clear(enum memory memory, char *data, size_t size)
{
    if (memory == MEMORY_HOST)
        memset(data, 0, size);
    else
        ON_GPU(CUDA(cuMemsetD8Async, (CUdeviceptr)data, 0, size, stream));
}

void memory_compute(enum memory memory, char *data, size_t stride, unsigned count)
{
    if (memory != MEMORY_HOST)
        ON_GPU(gpu_compute(data, stride, count));
    else
        for (unsigned i = 0; i < count; i++)
            ++*(uint32_t *)(data + i * stride);
}
