/* Copies on a CUDA stream of our own: one kernel for a batch, the driver for the rest. */
#include "batch.h"
#include "driver.h"

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

/* From this size on, a call of its own costs a copy nothing. */
#define DRIVER_COPY_BYTES (16 * UCS_MBYTE)

struct stream {
    struct skiff_device *device;
    CUstream handle;
    CUevent marks[SKIFF_STREAM_MARKS];
};

#if HAVE_NVCC
__asm__(".pushsection .rodata\n.balign 16\n.globl skiff_batch_image\n.hidden skiff_batch_image\n"
        "skiff_batch_image:\n.incbin \"cuda/batch.fatbin\"\n.popsection");
extern const char skiff_batch_image[];
#else
static const char *const skiff_batch_image = NULL;
#endif

/*
 * Once per context; each step waits for the device. cudaMemcpy may return before its copy ends,
 * and a send that follows must carry the new bytes. The flag stops that for every allocator, and
 * the wait covers the copies made so far.
 */
static CUresult prepare(struct skiff_cuda_context *context)
{
    const void *image = skiff_batch_image;
    CUmodule module;
    unsigned flags;
    CUresult result;

    if ((result = skiff_cuda.cuCtxGetFlags(&flags)) != CUDA_SUCCESS ||
        (result = skiff_cuda.cuCtxSetFlags(flags | CU_CTX_SYNC_MEMOPS)) != CUDA_SUCCESS ||
        (result = skiff_cuda.cuCtxSynchronize()) != CUDA_SUCCESS) {
        return result;
    }
    if (image == NULL || skiff_cuda.cuModuleLoadData(&module, image) != CUDA_SUCCESS ||
        skiff_cuda.cuModuleGetFunction(&context->batch_kernel, module, "skiff_copy_batch") !=
            CUDA_SUCCESS) {
        ucs_diag("the batching kernel is not available for this GPU; making a call for each copy");
        context->batch_kernel = NULL;
    }
    context->is_prepared = true;
    return CUDA_SUCCESS;
}

ucs_status_t skiff_cuda_prepare(struct skiff_device *device)
{
    struct skiff_cuda_context *context = skiff_cuda_context_of(device);
    CUresult result = CUDA_ERROR_INVALID_CONTEXT;

    if (ucs_likely(context->is_prepared)) {
        return UCS_OK;
    }
    if (skiff_cuda_enter(device)) {
        pthread_mutex_lock(&context->lock);
        result = context->is_prepared ? CUDA_SUCCESS : prepare(context);
        pthread_mutex_unlock(&context->lock);
        skiff_cuda_leave();
    }
    return skiff_cuda_status(result, "prepare a context for transfers");
}

static CUresult create(struct stream *stream)
{
    CUresult result;
    int lowest;
    int highest = 0;

    skiff_cuda.cuCtxGetStreamPriorityRange(&lowest, &highest);
    result =
        skiff_cuda.cuStreamCreateWithPriority(&stream->handle, CU_STREAM_NON_BLOCKING, highest);
    for (int i = 0; i < SKIFF_STREAM_MARKS && result == CUDA_SUCCESS; i++) {
        result = skiff_cuda.cuEventCreate(&stream->marks[i], CU_EVENT_DISABLE_TIMING);
    }
    return result;
}

ucs_status_t skiff_cuda_open_stream(struct skiff_device *device, void **opened)
{
    struct stream *stream = calloc(1, sizeof(*stream));
    CUresult result = CUDA_ERROR_INVALID_CONTEXT;

    if (stream == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    stream->device = device;
    if (skiff_cuda_enter(device)) {
        result = create(stream);
        skiff_cuda_leave();
    }
    if (result != CUDA_SUCCESS) {
        skiff_cuda_close_stream(stream);
        stream = NULL;
    }
    *opened = stream;
    return skiff_cuda_status(result, "create a stream");
}

void skiff_cuda_close_stream(void *opened)
{
    struct stream *stream = opened;

    if (stream->handle != NULL && skiff_cuda_enter(stream->device)) {
        for (int i = 0; i < SKIFF_STREAM_MARKS && stream->marks[i] != NULL; i++) {
            skiff_cuda.cuEventDestroy(stream->marks[i]);
        }
        skiff_cuda.cuStreamDestroy(stream->handle);
        skiff_cuda_leave();
    }
    free(stream);
}

static CUresult copy_by_driver(const struct stream *stream, void *to, const void *from,
                               size_t length)
{
    return skiff_cuda.cuMemcpyAsync((CUdeviceptr)to, (CUdeviceptr)from, length, stream->handle);
}

static CUresult run_batch(const struct stream *stream, CUfunction kernel, struct skiff_batch *batch)
{
    void *arguments[] = {batch};
    const CUresult result =
        batch->count == 0
            ? CUDA_SUCCESS
            : skiff_cuda.cuLaunchKernel(kernel, batch->blocks, 1, 1, SKIFF_BATCH_THREADS, 1, 1, 0,
                                        stream->handle, arguments, NULL);

    batch->count = batch->blocks = 0;
    return result;
}

static CUresult start_copies(const struct stream *stream, const struct skiff_copy *copies,
                             size_t count)
{
    CUfunction kernel = skiff_cuda_context_of(stream->device)->batch_kernel;
    CUresult result = CUDA_SUCCESS;
    struct skiff_batch batch;

    batch.count = batch.blocks = 0;
    for (size_t i = 0; i < count && result == CUDA_SUCCESS; i++) {
        const struct skiff_copy *copy = &copies[i];

        if (kernel == NULL || count == 1 || copy->needs_driver ||
            copy->length >= DRIVER_COPY_BYTES) {
            result = copy_by_driver(stream, copy->to, copy->from, copy->length);
            continue;
        }
        batch.copies[batch.count++] = (struct skiff_batch_copy){
            (uintptr_t)copy->to, (uintptr_t)copy->from, (uint32_t)copy->length, batch.blocks};
        batch.blocks += (uint32_t)ucs_div_round_up(copy->length, SKIFF_BATCH_BLOCK_BYTES);
        if (batch.count == SKIFF_BATCH_COPIES) {
            result = run_batch(stream, kernel, &batch);
        }
    }
    return result == CUDA_SUCCESS ? run_batch(stream, kernel, &batch) : result;
}

ucs_status_t skiff_cuda_launch(void *opened, const struct skiff_copy *copies, size_t count,
                               unsigned mark)
{
    const struct stream *stream = opened;
    CUresult result = CUDA_ERROR_CONTEXT_IS_DESTROYED;

    if (skiff_cuda_enter(stream->device)) {
        result = start_copies(stream, copies, count);
        /* The mark is set after a failure too: the copies before it are still running. */
        if (skiff_cuda.cuEventRecord(stream->marks[mark], stream->handle) != CUDA_SUCCESS) {
            result = skiff_cuda.cuStreamSynchronize(stream->handle) ?: result;
        }
        skiff_cuda_leave();
    }
    return skiff_cuda_status(result, "start a copy");
}

ucs_status_t skiff_cuda_test_mark(void *opened, unsigned mark)
{
    const struct stream *stream = opened;
    CUresult result = CUDA_ERROR_CONTEXT_IS_DESTROYED;

    if (skiff_cuda_enter(stream->device)) {
        result = skiff_cuda.cuEventQuery(stream->marks[mark]);
        skiff_cuda_leave();
    }
    return result == CUDA_ERROR_NOT_READY ? UCS_INPROGRESS
                                          : skiff_cuda_status(result, "finish a copy");
}

ucs_status_t skiff_cuda_copy_now(void *opened, void *to, const void *from, size_t length)
{
    const struct stream *stream = opened;
    CUresult result = CUDA_ERROR_CONTEXT_IS_DESTROYED;

    if (skiff_cuda_enter(stream->device)) {
        result = copy_by_driver(stream, to, from, length);
        if (result == CUDA_SUCCESS) {
            result = skiff_cuda.cuStreamSynchronize(stream->handle);
        }
        skiff_cuda_leave();
    }
    return skiff_cuda_status(result, "copy");
}
