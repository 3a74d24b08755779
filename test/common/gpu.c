/* Opens the CUDA driver and allocates each kind of GPU memory through it. */
#include "gpu.h"
#include "buffer.h"

#include <dlfcn.h>
#include <stdio.h>

#ifdef HAVE_CUDA

static void *driver;

void *test_gpu_symbol(const char *name)
{
    if (driver == NULL)
        FAIL("%s is called before test_gpu_require", name);
    void *symbol = dlsym(driver, name);
    if (symbol == NULL)
        FAIL("the CUDA driver has no %s", name);
    return symbol;
}

void test_gpu_require(void)
{
    int devices = 0;

    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (driver == NULL)
        test_skip_gpu("no CUDA driver (%s)", dlerror());
    CUresult result = CUDA_TRY(cuInit, 0);
    if (result != CUDA_SUCCESS)
        test_skip_gpu("no usable GPU (cuInit returned %d)", result);
    CUDA_CALL(cuDeviceGetCount, &devices);
    if (devices == 0)
        test_skip_gpu("the CUDA driver finds no device");
}

void test_gpu_start(void)
{
    CUdevice device;
    CUcontext context;

    test_gpu_require();
    CUDA_CALL(cuDeviceGet, &device, 0);
    CUDA_CALL(cuDevicePrimaryCtxRetain, &context, device);
    CUDA_CALL(cuCtxSetCurrent, context);
}

static size_t chunks_of(const test_buffer_t *buffer)
{
    return buffer->kind == TEST_VMM_CHUNKS ? 2 : 1;
}

static CUdeviceptr map_chunks(test_buffer_t *buffer)
{
    CUmemAllocationProp where = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};

    size_t chunks = chunks_of(buffer);
    size_t granule;
    CUdeviceptr address;

    CUDA_CALL(cuCtxGetDevice, &where.location.id);
    CUDA_CALL(cuMemGetAllocationGranularity, &granule, &where, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    size_t chunk = (buffer->capacity / chunks / granule + 1) * granule;
    buffer->capacity = chunks * chunk;
    CUDA_CALL(cuMemAddressReserve, &address, buffer->capacity, 0, 0, 0);
    for (size_t i = 0; i < chunks; i++) {
        CUmemGenericAllocationHandle handle;

        CUDA_CALL(cuMemCreate, &handle, chunk, &where, 0);
        CUDA_CALL(cuMemMap, address + i * chunk, chunk, 0, handle, 0);
        CUDA_CALL(cuMemRelease, handle); /* the mapping keeps the memory */
    }
    CUmemAccessDesc access = {where.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUDA_CALL(cuMemSetAccess, address, buffer->capacity, &access, 1);
    return address;
}

static CUdeviceptr load_variable(test_buffer_t *buffer)
{
    char ptx[256];
    CUmodule module;
    CUdeviceptr address;
    size_t size;

    snprintf(ptx, sizeof(ptx),
             ".version 7.0\n.target sm_52\n.address_size 64\n"
             ".visible .global .align 256 .b8 variable[%zu];\n",
             buffer->capacity);
    CUDA_CALL(cuModuleLoadData, &module, ptx);
    CUDA_CALL(cuModuleGetGlobal, &address, &size, module, "variable");
    CHECK_EQ(buffer->capacity, size);
    buffer->module = module;
    return address;
}

void test_gpu_allocate(test_buffer_t *buffer)
{
    /* Narrower than any pitch, so that the driver pads each row. */
    const size_t width = 1000;
    CUdeviceptr address = 0;
    size_t pitch;

    switch (buffer->kind) {
    case TEST_PINNED:
        CUDA_CALL(cuMemHostAlloc, (void **)&buffer->base, buffer->capacity, 0);
        return;
    case TEST_PITCHED:
        CUDA_CALL(cuMemAllocPitch, &address, &pitch, width, buffer->capacity / width + 2, 4);
        break;
    case TEST_MANAGED:
        CUDA_CALL(cuMemAllocManaged, &address, buffer->capacity, CU_MEM_ATTACH_GLOBAL);
        break;
    case TEST_POOL:
        CUDA_CALL(cuMemAllocAsync, &address, buffer->capacity, NULL);
        CUDA_CALL(cuStreamSynchronize, NULL);
        break;
    case TEST_VMM:
    case TEST_VMM_CHUNKS:
        address = map_chunks(buffer);
        break;
    case TEST_VARIABLE:
        address = load_variable(buffer);
        break;
    default:
        CUDA_CALL(cuMemAlloc, &address, buffer->capacity);
    }
    buffer->base = (char *)address;
}

void test_gpu_release(const test_buffer_t *buffer)
{
    CUdeviceptr address = (CUdeviceptr)buffer->base;
    size_t chunk = buffer->capacity / chunks_of(buffer);

    switch (buffer->kind) {
    case TEST_PINNED:
        CUDA_CALL(cuMemFreeHost, buffer->base);
        break;
    case TEST_POOL:
        CUDA_CALL(cuMemFreeAsync, address, NULL);
        CUDA_CALL(cuStreamSynchronize, NULL);
        break;
    case TEST_VMM:
    case TEST_VMM_CHUNKS:
        for (size_t offset = 0; offset < buffer->capacity; offset += chunk)
            CUDA_CALL(cuMemUnmap, address + offset, chunk);
        CUDA_CALL(cuMemAddressFree, address, buffer->capacity);
        break;
    case TEST_VARIABLE:
        CUDA_CALL(cuModuleUnload, buffer->module);
        break;
    default:
        CUDA_CALL(cuMemFree, address);
    }
}

void test_gpu_write(void *device, const void *host, size_t length)
{
    CUDA_CALL(cuMemcpyHtoD, (CUdeviceptr)device, host, length);
    /* A copy from pageable memory may return before it ends. */
    CUDA_CALL(cuStreamSynchronize, NULL);
}

void test_gpu_read(void *host, const void *device, size_t length)
{
    CUDA_CALL(cuMemcpyDtoH, host, (CUdeviceptr)device, length);
}

#else

void test_gpu_require(void)
{
    test_skip_gpu("configured without CUDA");
}

void test_gpu_start(void)
{
    test_gpu_require();
}

void test_gpu_allocate(test_buffer_t *buffer)
{
    test_skip_gpu("%s memory needs a build with CUDA", test_memory_names[buffer->kind]);
}

void test_gpu_release(const test_buffer_t *buffer)
{
    FAIL("%p cannot be GPU memory", (void *)buffer->base);
}

void test_gpu_write(void *device, const void *host, size_t length)
{
    FAIL("no GPU to copy %zu bytes from %p to %p", length, host, device);
}

void test_gpu_read(void *host, const void *device, size_t length)
{
    test_gpu_write(host, device, length);
}

#endif
