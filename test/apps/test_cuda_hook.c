/*
 * Each CUDA allocation and free raises one event with the right address and size, and none with
 * hooks off. Built once with each runtime. With -d, or on the simulated driver, which the runtimes
 * refuse, only the driver API is tried.
 */
#include "buffer.h"
#include "gpu.h"
#include "hook_events.h"

#include <cuda_runtime_api.h>
#include <string.h>

#define GPU_EVENTS (UCM_EVENT_MEM_TYPE_ALLOC | UCM_EVENT_MEM_TYPE_FREE)

/* Whole GPU pages, so that no allocator rounds them. The width is narrower than any pitch. */
#define SIZE   ((size_t)4 << 20)
#define WIDTH  1000
#define HEIGHT 4096

#define RUNTIME_CALL(call) CHECK_EQ(cudaSuccess, call)

/* What the header substitutes in a program built for per-thread default streams. */
cudaError_t cudaMallocAsync_ptsz(void **address, size_t size, cudaStream_t stream);
cudaError_t cudaFreeAsync_ptsz(void *address, cudaStream_t stream);

static hook_library_t library;

static void listen_for_events(void)
{
    library = hook_library_open();
    const ucs_status_t status = library.set_handler(GPU_EVENTS, 0, record_event, NULL);

    /* Its entry points are whatever this compiler made of them. */
    if (status == UCS_ERR_UNSUPPORTED && test_on_simulated_driver() && !library.is_skiff)
        test_skip("this library cannot patch the simulated driver");
    CHECK_EQ(UCS_OK, status);
}

static void trying(const char *call)
{
    test_trying("%s", call);
    forget_events();
}

static void expect_pair(uintptr_t address, size_t size)
{
    CHECK_EQ(UCS_MEMORY_TYPE_UNKNOWN,
             EXPECT_EVENT(UCM_EVENT_MEM_TYPE_ALLOC, address, size)->mem_type.mem_type);
    CHECK_EQ(UCS_MEMORY_TYPE_CUDA,
             EXPECT_EVENT(UCM_EVENT_MEM_TYPE_FREE, address, size)->mem_type.mem_type);
}

static void expect_pitched_pair(uintptr_t address, size_t pitch)
{
    /* UCX leaves the rows' padding out. */
    expect_pair(address, library.is_skiff ? pitch * HEIGHT : 0);
}

static void start_runtime(void)
{
    test_gpu_require();
    cudaError_t error = cudaFree(NULL);
    if (error == cudaErrorInsufficientDriver)
        test_skip_gpu("the CUDA driver is older than the runtime");
    RUNTIME_CALL(error);
}

static uintptr_t runtime_allocate_and_free(void)
{
    void *memory;

    trying("cudaMalloc");
    RUNTIME_CALL(cudaMalloc(&memory, SIZE));
    RUNTIME_CALL(cudaFree(memory));
    return (uintptr_t)memory;
}

static uintptr_t driver_allocate_and_free(void)
{
    CUdeviceptr memory;

    trying("cuMemAlloc");
    CUDA_CALL(cuMemAlloc, &memory, SIZE);
    CUDA_CALL(cuMemFree, memory);
    return memory;
}

static void check_runtime_pools(void)
{
    cudaMemPool_t pool;
    void *memory;

    trying("cudaMallocAsync");
    RUNTIME_CALL(cudaMallocAsync(&memory, SIZE, NULL));
    RUNTIME_CALL(cudaFreeAsync(memory, NULL));
    expect_pair((uintptr_t)memory, SIZE);

    trying("cudaMallocFromPoolAsync");
    RUNTIME_CALL(cudaDeviceGetDefaultMemPool(&pool, 0));
    RUNTIME_CALL(cudaMallocFromPoolAsync(&memory, SIZE, pool, NULL));
    RUNTIME_CALL(cudaFreeAsync(memory, NULL));
    expect_pair((uintptr_t)memory, SIZE);

    if (library.is_skiff) { /* UCX does not hook these */
        trying("cudaMallocAsync_ptsz");
        RUNTIME_CALL(cudaMallocAsync_ptsz(&memory, SIZE, NULL));
        RUNTIME_CALL(cudaFreeAsync_ptsz(memory, NULL));
        expect_pair((uintptr_t)memory, SIZE);
    }
    RUNTIME_CALL(cudaDeviceSynchronize());
}

static void runtime_calls(void)
{
    void *memory;
    size_t pitch;

    listen_for_events();
    start_runtime();
    expect_pair(runtime_allocate_and_free(), SIZE);

    trying("cudaMallocManaged");
    RUNTIME_CALL(cudaMallocManaged(&memory, SIZE, cudaMemAttachGlobal));
    RUNTIME_CALL(cudaFree(memory));
    expect_pair((uintptr_t)memory, SIZE);

    trying("cudaMallocPitch");
    RUNTIME_CALL(cudaMallocPitch(&memory, &pitch, WIDTH, HEIGHT));
    RUNTIME_CALL(cudaFree(memory));
    expect_pitched_pair((uintptr_t)memory, pitch);

    check_runtime_pools();
}

/* By then the runtime holds the addresses of the driver's functions. */
static void runtime_started_first(void)
{
    start_runtime();
    runtime_allocate_and_free();
    listen_for_events();
    expect_pair(runtime_allocate_and_free(), SIZE);
}

static void runtime_raises_nothing(void)
{
    listen_for_events();
    start_runtime();
    runtime_allocate_and_free();
    CHECK_EQ(0, count_events());
}

static void check_driver_pool(const char *allocate_name, const char *free_name)
{
    CUresult (*allocate)(CUdeviceptr *, size_t, CUstream) = test_gpu_symbol(allocate_name);
    CUresult (*release)(CUdeviceptr, CUstream) = test_gpu_symbol(free_name);
    CUdeviceptr memory;

    trying(allocate_name);
    CHECK_EQ(CUDA_SUCCESS, allocate(&memory, SIZE, NULL));
    CHECK_EQ(CUDA_SUCCESS, release(memory, NULL));
    expect_pair(memory, SIZE);
    CHECK_EQ(CUDA_SUCCESS, ((CUresult(*)(void))test_gpu_symbol("cuCtxSynchronize"))());
}

static void check_mapped_and_global(void)
{
    trying("cuMemMap");
    test_buffer_t buffer = test_buffer_new(TEST_VMM, SIZE);
    const char *base = buffer.base;
    size_t size = buffer.capacity;
    EXPECT_EVENT(UCM_EVENT_MEM_TYPE_ALLOC, base, size);
    test_buffer_free(&buffer);
    EXPECT_EVENT(UCM_EVENT_MEM_TYPE_FREE, base, size);

    trying("cuModuleGetGlobal");
    buffer = test_buffer_new(TEST_VARIABLE, 1000);
    const ucm_event_t *event = EXPECT_EVENT(UCM_EVENT_MEM_TYPE_ALLOC, buffer.base, buffer.capacity);
    CHECK_EQ(UCS_MEMORY_TYPE_CUDA_MANAGED, event->mem_type.mem_type);
#if HAVE_UCM_MEM_FLAGS
    CHECK_EQ(UCS_SYS_DEVICE_ID_UNKNOWN, event->mem_type.sys_dev);
    CHECK_EQ(0, event->mem_type.mem_flags);
#endif
    test_buffer_free(&buffer);
}

static void driver_calls(void)
{
    CUdeviceptr memory;
    size_t pitch;

    listen_for_events();
    test_gpu_start();
    expect_pair(driver_allocate_and_free(), SIZE);

    trying("cuMemAllocManaged");
    CUDA_CALL(cuMemAllocManaged, &memory, SIZE, CU_MEM_ATTACH_GLOBAL);
    CUDA_CALL(cuMemFree, memory);
    expect_pair(memory, SIZE);

    trying("cuMemAllocPitch");
    CUDA_CALL(cuMemAllocPitch, &memory, &pitch, WIDTH, HEIGHT, 4);
    CUDA_CALL(cuMemFree, memory);
    expect_pitched_pair(memory, pitch);

    trying("an allocation that fails");
    CHECK(CUDA_TRY(cuMemAlloc, &memory, (size_t)1 << 60) != CUDA_SUCCESS);
    CHECK_EQ(0, count_events());

    check_driver_pool("cuMemAllocAsync", "cuMemFreeAsync");
    if (library.is_skiff)
        check_driver_pool("cuMemAllocAsync_ptsz", "cuMemFreeAsync_ptsz");
    check_mapped_and_global();
}

static void cross_out_if_covered(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    CUdeviceptr *memory = arg;

    (void)type;
    if (*memory - (uintptr_t)event->mem_type.address < event->mem_type.size)
        *memory = 0;
}

static void driver_allocated_first(void)
{
    static CUdeviceptr unreported;

    test_gpu_start();
    CUDA_CALL(cuMemAlloc, &unreported, SIZE);
    CHECK_EQ(UCS_OK, hook_library_open().set_handler(UCM_EVENT_MEM_TYPE_ALLOC |
                                                         UCM_EVENT_FLAG_EXISTING_ALLOC,
                                                     0, cross_out_if_covered, &unreported));
    CHECK_EQ(0, unreported);
}

static void driver_raises_nothing(void)
{
    listen_for_events();
    test_gpu_start();
    driver_allocate_and_free();
    CHECK_EQ(0, count_events());
}

int main(int argc, char **argv)
{
    const char *off = "UCX_MEM_CUDA_HOOK_MODE=none";
    bool driver_only = argc == 2 && strcmp(argv[1], "-d") == 0;

    if (argc > 1 && !driver_only)
        FAIL("usage: %s [-d]", argv[0]);
    hook_run_case("find a GPU", NULL, test_gpu_require);
    if (!CODE_IS_PATCHED)
        test_skip("Skiff patches the driver's code on x86-64 only");
    if (SANITIZED && test_on_simulated_driver())
        test_skip("a sanitizer's code in the simulated driver's entry points may defeat patching");

    hook_run_case("driver calls", NULL, driver_calls);
    hook_run_case("driver allocated first", NULL, driver_allocated_first);
    hook_run_case("driver raises nothing", off, driver_raises_nothing);
    if (driver_only || test_on_simulated_driver())
        return TEST_PASSED;

    hook_run_case("runtime calls", NULL, runtime_calls);
    hook_run_case("runtime started first", NULL, runtime_started_first);
    hook_run_case("runtime raises nothing", off, runtime_raises_nothing);
    if (!STATIC_RUNTIME)
        hook_run_case("runtime started first", "UCX_MEM_CUDA_HOOK_MODE=reloc",
                      runtime_started_first);
    return TEST_PASSED;
}
