/*
 * The library creates no CUDA context for a program that has none: one would take hundreds of MiB
 * on a device that the program may never choose.
 */
#include "gpu.h"
#include "loading.h"
#include "peer.h"

#include <stdlib.h>

static bool is_active(CUdevice device)
{
    unsigned flags;
    int active;

    CUDA_CALL(cuDevicePrimaryCtxGetState, device, &flags, &active);
    return active != 0;
}

static void expect_no_context(void)
{
    CUcontext current;
    int count;

    CUDA_CALL(cuCtxGetCurrent, &current);
    CHECK(current == NULL);
    CUDA_CALL(cuDeviceGetCount, &count);
    for (int i = 0; i < count; i++) {
        CUdevice device;

        CUDA_CALL(cuDeviceGet, &device, i);
        if (is_active(device))
            FAIL("the primary context of device %d is active", i);
    }
}

static void use_library(int rank, void *driver_first)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    CUcontext current;

    (void)rank;
    test_trying("cuInit %s the library starts", *(bool *)driver_first ? "before" : "after");
    if (*(bool *)driver_first)
        test_gpu_require();
    ucp_context_h context = test_context_new(UCP_FEATURE_TAG | UCP_FEATURE_RMA, NULL);
    ucp_worker_h worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);
    test_move_message(worker, 100000);

    /* UCX always calls cuInit, after which a program's forked children cannot use CUDA. */
    if (!*(bool *)driver_first && test_is_skiff())
        CHECK_EQ(CUDA_ERROR_NOT_INITIALIZED, FIND(driver, cuCtxGetCurrent)(&current));
    test_gpu_require();
    expect_no_context();
    ucp_worker_destroy(worker);
    ucp_cleanup(context);

    /* The query above does see a context where there is one. */
    test_gpu_start();
    CHECK(is_active(0));
}

int main(void)
{
    test_confirm_library("libucp");
    setenv("SKIFF_SIM_DEVICES", "2", 1);
    int verdict = test_run_processes(1, use_library, &(bool){true});
    return verdict != TEST_PASSED ? verdict : test_run_processes(1, use_library, &(bool){false});
}
