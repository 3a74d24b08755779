/* CUDA memory: recognising, allocating and sharing it. */
#include "driver.h"

#include <ucm/captures.h>
#include <ucs/debug/log_def.h>

#include <string.h>
#include <unistd.h>

/* Stands for a context that could not be had, so that its memory is not taken for the host's. */
static struct skiff_cuda_context unusable = {.device.kind = &skiff_cuda_kind, .id = ~0ULL};

static bool cuda_detect(const void *address, struct skiff_place *place)
{
    static CUpointer_attribute questions[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                              CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                              CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                                              CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                              CU_POINTER_ATTRIBUTE_CONTEXT,
                                              CU_POINTER_ATTRIBUTE_BUFFER_ID,
                                              CU_POINTER_ATTRIBUTE_RANGE_START_ADDR};
    unsigned type = 0;
    unsigned is_managed = 0;
    unsigned is_exportable = 0;
    int ordinal = 0;
    CUcontext context = NULL;
    void *answers[] = {&type,    &is_managed,       &is_exportable, &ordinal,
                       &context, &place->buffer_id, &place->base};

    /* This call takes a fifth of cuPointerGetAttribute's time on an address that it lacks. */
    if (!skiff_cuda_is_loaded() ||
        skiff_cuda.cuPointerGetAttributes(ucs_static_array_size(questions), questions, answers,
                                          (CUdeviceptr)address) != CUDA_SUCCESS ||
        type == 0) {
        return false;
    }
    if (type == CU_MEMORYTYPE_DEVICE || is_managed) {
        place->device = skiff_cuda_device(context, ordinal < 0 ? 0 : ordinal);
        if (place->device == NULL) {
            place->device = &unusable.device;
        }
        /* A context's own memory that cannot be exported is a __device__ variable. Like its
         * allocation event, it is called managed, which tells clients to keep off CUDA IPC. */
        place->type = is_managed || (context != NULL && !is_exportable)
                          ? UCS_MEMORY_TYPE_CUDA_MANAGED
                          : UCS_MEMORY_TYPE_CUDA;
        place->is_exportable = is_exportable;
    }
    return true;
}

static ucs_status_t cuda_current_device(struct skiff_device **device)
{
    const ucs_status_t status = skiff_cuda_status(skiff_cuda.cuInit(0), "start");
    CUcontext context = NULL;

    if (status != UCS_OK) {
        return UCS_ERR_NO_DEVICE;
    }
    skiff_cuda.cuCtxGetCurrent(&context);
    *device = skiff_cuda_device(context, 0);
    return *device != NULL ? UCS_OK : UCS_ERR_NO_DEVICE;
}

static ucs_status_t cuda_allocate(struct skiff_device *device, ucs_memory_type_t type,
                                  size_t length, void **address)
{
    CUdeviceptr pointer = 0;
    CUresult result;

    if (!skiff_cuda_enter(device)) {
        return UCS_ERR_NO_DEVICE;
    }
    if (type == UCS_MEMORY_TYPE_HOST) {
        result = skiff_cuda.cuMemHostAlloc(address, length,
                                           CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP);
    } else {
        result = type == UCS_MEMORY_TYPE_CUDA
                     ? skiff_cuda.cuMemAlloc(&pointer, length)
                     : skiff_cuda.cuMemAllocManaged(&pointer, length, CU_MEM_ATTACH_GLOBAL);
        *address = (void *)pointer;
    }
    skiff_cuda_leave();
    return result == CUDA_ERROR_OUT_OF_MEMORY ? UCS_ERR_NO_MEMORY
                                              : skiff_cuda_status(result, "allocate memory");
}

static void cuda_release(struct skiff_device *device, ucs_memory_type_t type, void *address)
{
    if (skiff_cuda_enter(device)) {
        if (type == UCS_MEMORY_TYPE_HOST) {
            skiff_cuda.cuMemFreeHost(address);
        } else {
            skiff_cuda.cuMemFree((CUdeviceptr)address);
        }
        skiff_cuda_leave();
    }
}

static bool cuda_export(const struct skiff_place *place, uint8_t *handle)
{
    /* The sends of a burst mostly come from one allocation. */
    static _Thread_local struct {
        uint64_t buffer_id;
        CUipcMemHandle handle;
    } last;

    if (last.buffer_id != place->buffer_id && skiff_cuda_enter(place->device)) {
        const CUresult result = skiff_cuda.cuIpcGetMemHandle(&last.handle, place->base);

        last.buffer_id = result == CUDA_SUCCESS ? place->buffer_id : 0;
        skiff_cuda_leave();
    }
    if (last.buffer_id != place->buffer_id) {
        return false;
    }
    memcpy(handle, &last.handle, sizeof(last.handle));
    return true;
}

/* This is also the probe for peer access: without it, the driver refuses. */
static ucs_status_t cuda_import(struct skiff_device *device, const uint8_t *handle, void **base)
{
    CUipcMemHandle exported;
    CUdeviceptr pointer = 0;
    CUresult result;

    if (!skiff_cuda_enter(device)) {
        return UCS_ERR_NO_DEVICE;
    }
    skiff_ucm_watch_captures();
    memcpy(&exported, handle, sizeof(exported));
    result = skiff_cuda.cuIpcOpenMemHandle(&pointer, exported, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    skiff_cuda_leave();
    *base = (void *)pointer;
    if (result != CUDA_SUCCESS) {
        ucs_diag("cannot map a peer's GPU memory (CUDA error %d); copying through the host",
                 result);
    }
    return result == CUDA_SUCCESS ? UCS_OK : UCS_ERR_UNREACHABLE;
}

/* False also where it cannot be known. */
static bool is_busy(struct skiff_device *device, CUevent event)
{
    bool busy = false;

    if (skiff_cuda.record_context != NULL && skiff_ucm_exclude_captures()) {
        busy = skiff_cuda.record_context(skiff_cuda_context_of(device)->handle, event) ==
                   CUDA_SUCCESS &&
               skiff_cuda.cuEventQuery(event) == CUDA_ERROR_NOT_READY;
        skiff_ucm_allow_captures();
    }
    return busy;
}

/*
 * Unmapping waits for the context's kernels, and meanwhile blocks every copy in it. One of those
 * kernels may be waiting for such a copy, so we wait for them here first.
 */
static void cuda_close_import(struct skiff_device *device, void *base)
{
    CUevent event;

    if (skiff_cuda_enter(device)) {
        if (skiff_cuda.cuEventCreate(&event, CU_EVENT_DISABLE_TIMING) == CUDA_SUCCESS) {
            while (is_busy(device, event)) {
                usleep(500);
            }
            skiff_cuda.cuEventDestroy(event);
        }
        skiff_cuda.cuIpcCloseMemHandle((CUdeviceptr)base);
        skiff_cuda_leave();
    }
}

const struct skiff_memory_kind skiff_cuda_kind = {
    .types = {UCS_MEMORY_TYPE_CUDA, UCS_MEMORY_TYPE_CUDA_MANAGED},
    .find_driver = skiff_cuda_find_driver,
    .may_come = skiff_cuda_may_come,
    .detect = cuda_detect,
    .current_device = cuda_current_device,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .enter = skiff_cuda_enter,
    .leave = skiff_cuda_leave,
    .export_buffer = cuda_export,
    .import_buffer = cuda_import,
    .close_import = cuda_close_import,
    .prepare = skiff_cuda_prepare,
    .open_stream = skiff_cuda_open_stream,
    .close_stream = skiff_cuda_close_stream,
    .launch = skiff_cuda_launch,
    .test_mark = skiff_cuda_test_mark,
    .copy_now = skiff_cuda_copy_now,
};
