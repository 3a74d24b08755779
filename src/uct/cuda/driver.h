/* The CUDA driver, opened at run time, and the contexts that it has shown us. */
#ifndef SKIFF_UCT_CUDA_DRIVER_H
#define SKIFF_UCT_CUDA_DRIVER_H

#include "kind.h"

#include <cuda.h>

/* cuda.h turns some of these names into versioned ones, here and wherever they are used. */
#define SKIFF_CUDA_CALLS(CALL)                                                                     \
    CALL(cuInit)                                                                                   \
    CALL(cuGetErrorName)                                                                           \
    CALL(cuDeviceGet)                                                                              \
    CALL(cuDeviceGetUuid)                                                                          \
    CALL(cuDevicePrimaryCtxRetain)                                                                 \
    CALL(cuCtxGetCurrent)                                                                          \
    CALL(cuCtxPushCurrent)                                                                         \
    CALL(cuCtxPopCurrent)                                                                          \
    CALL(cuThreadExchangeStreamCaptureMode)                                                        \
    CALL(cuCtxGetDevice)                                                                           \
    CALL(cuCtxGetId)                                                                               \
    CALL(cuCtxGetFlags)                                                                            \
    CALL(cuCtxSetFlags)                                                                            \
    CALL(cuCtxSynchronize)                                                                         \
    CALL(cuCtxGetStreamPriorityRange)                                                              \
    CALL(cuPointerGetAttributes)                                                                   \
    CALL(cuMemAlloc)                                                                               \
    CALL(cuMemAllocManaged)                                                                        \
    CALL(cuMemFree)                                                                                \
    CALL(cuMemHostAlloc)                                                                           \
    CALL(cuMemFreeHost)                                                                            \
    CALL(cuMemAddressReserve)                                                                      \
    CALL(cuMemAddressFree)                                                                         \
    CALL(cuIpcGetMemHandle)                                                                        \
    CALL(cuIpcOpenMemHandle)                                                                       \
    CALL(cuIpcCloseMemHandle)                                                                      \
    CALL(cuStreamCreateWithPriority)                                                               \
    CALL(cuStreamDestroy)                                                                          \
    CALL(cuStreamSynchronize)                                                                      \
    CALL(cuEventCreate)                                                                            \
    CALL(cuEventDestroy)                                                                           \
    CALL(cuEventRecord)                                                                            \
    CALL(cuEventQuery)                                                                             \
    CALL(cuMemcpyAsync)                                                                            \
    CALL(cuModuleLoadData)                                                                         \
    CALL(cuModuleGetFunction)                                                                      \
    CALL(cuLaunchKernel)

#define SKIFF_CUDA_MEMBER(name) __typeof__ (&(name))(name);

extern struct skiff_cuda_calls {
    SKIFF_CUDA_CALLS(SKIFF_CUDA_MEMBER)
    CUresult (*record_context)(CUcontext context, CUevent event); /* NULL before CUDA 12.5 */
} skiff_cuda;

struct skiff_cuda_context {
    struct skiff_device device;
    struct skiff_cuda_context *next;
    CUcontext handle;
    unsigned long long id; /* handles are reused, ids are not */
    pthread_mutex_t lock;
    atomic_bool is_prepared;
    CUfunction batch_kernel; /* NULL where copies go to the driver one by one */
};

bool skiff_cuda_find_driver(void);
bool skiff_cuda_may_come(void);

/* As skiff_cuda_find_driver, but cheap, and only for a driver that the application has loaded. */
bool skiff_cuda_is_loaded(void);

/* Finds the context of that handle, or without one the primary context of that device. */
struct skiff_device *skiff_cuda_device(CUcontext handle, int ordinal);

/* Makes the device's context current, until skiff_cuda_leave. False if it no longer exists.
 * Calls in between do not disturb a graph that the application is capturing. Does not nest. */
bool skiff_cuda_enter(struct skiff_device *device);
void skiff_cuda_leave(void);

/* Logs a failure, naming `action`. */
ucs_status_t skiff_cuda_status(CUresult result, const char *action);

ucs_status_t skiff_cuda_prepare(struct skiff_device *device);
ucs_status_t skiff_cuda_open_stream(struct skiff_device *device, void **opened);
void skiff_cuda_close_stream(void *opened);
ucs_status_t skiff_cuda_launch(void *opened, const struct skiff_copy *copies, size_t count,
                               unsigned mark);
ucs_status_t skiff_cuda_test_mark(void *opened, unsigned mark);
ucs_status_t skiff_cuda_copy_now(void *opened, void *to, const void *from, size_t length);

static inline struct skiff_cuda_context *skiff_cuda_context_of(struct skiff_device *device)
{
    return ucs_container_of(device, struct skiff_cuda_context, device);
}

#endif
