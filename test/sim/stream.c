/*
 * The simulated driver's streams and events.
 *
 * Work runs as late as it can: when someone synchronises, or has polled for it a few times. Code
 * that reads a result without waiting therefore always sees the old bytes.
 */
#include "sim.h"

#include <stdlib.h>

#define POLLS_BEFORE_RUNNING 3
#define HIGHEST_PRIORITY     (-5)

struct CUstream_st {
    struct sim_handle handle;
    bool blocking; /* ordered with the default stream */
    struct sim_work *first, *last;
    uint64_t queued, done; /* a ticket is a value of `queued` */
    unsigned polls;
};

struct CUevent_st {
    struct sim_handle handle;
    CUstream stream;
    uint64_t ticket;
};

/* Resolves the names of the default stream. Returns NULL for a bad handle. */
CUstream sim_stream(CUstream stream)
{
    CUcontext context = sim_current();

    if (stream != NULL && stream != CU_STREAM_LEGACY && stream != CU_STREAM_PER_THREAD)
        return sim_is(stream, SIM_STREAM) ? stream : NULL;
    if (!sim_is(context, SIM_CONTEXT))
        return NULL;
    if (context->default_stream == NULL)
        context->default_stream = sim_new_handle(SIM_STREAM, sizeof(*stream), context);
    return context->default_stream;
}

static CUresult run_until(CUstream stream, uint64_t ticket)
{
    CUcontext context = stream->handle.context;

    while (stream->done < ticket) {
        struct sim_work *work = stream->first;
        stream->first = work->next;
        stream->done++;
        if (context->fault == CUDA_SUCCESS)
            context->fault = work->run(work);
        free(work->snapshot);
        free(work);
    }
    return context->fault;
}

static CUresult poll_for(CUstream stream, uint64_t ticket)
{
    if (stream->done < ticket && ++stream->polls % POLLS_BEFORE_RUNNING != 0)
        return CUDA_ERROR_NOT_READY;
    return run_until(stream, ticket);
}

static void append(CUstream stream, struct sim_work work)
{
    struct sim_work *copy = sim_zeroed(sizeof(*copy));

    *copy = work;
    *(stream->first == NULL ? &stream->first : &stream->last->next) = copy;
    stream->last = copy;
    stream->queued++;
}

static CUresult run_wait(const struct sim_work *work)
{
    return run_until(work->awaited, work->ticket);
}

static void append_wait(CUstream stream, CUstream awaited, uint64_t ticket)
{
    if (awaited != NULL && awaited->done < ticket)
        append(stream, (struct sim_work){.run = run_wait, .awaited = awaited, .ticket = ticket});
}

/* The default stream waits for the context's blocking streams, and they wait for it. */
static void append_implicit_waits(CUstream stream)
{
    CUcontext context = stream->handle.context;

    if (stream->blocking && context->default_stream != NULL)
        append_wait(stream, context->default_stream, context->default_stream->queued);
    if (stream != context->default_stream)
        return;
    for (struct sim_handle *handle = sim_handles; handle != NULL; handle = handle->next) {
        CUstream other = (CUstream)handle;
        if (handle->type == SIM_STREAM && handle->context == context && other->blocking)
            append_wait(stream, other, other->queued);
    }
}

void sim_enqueue(CUstream stream, struct sim_work work)
{
    append_implicit_waits(stream);
    append(stream, work);
}

CUresult sim_drain(CUstream stream)
{
    append_implicit_waits(stream);
    return run_until(stream, stream->queued);
}

void sim_drain_context(CUcontext context)
{
    for (struct sim_handle *handle = sim_handles; handle != NULL; handle = handle->next)
        if (handle->type == SIM_STREAM && handle->context == context)
            run_until((CUstream)handle, ((CUstream)handle)->queued);
}

static CUresult create_stream(CUstream *stream, unsigned flags)
{
    if (flags > CU_STREAM_NON_BLOCKING)
        return CUDA_ERROR_INVALID_VALUE;
    *stream = sim_new_handle(SIM_STREAM, sizeof(**stream), sim_current());
    (*stream)->blocking = flags != CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

SIM_API cuStreamCreate(CUstream *stream, unsigned flags)
{
    SIM_ENTER(NEED_CONTEXT);
    return create_stream(stream, flags);
}

SIM_API cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority SIM_UNUSED)
{
    SIM_ENTER(NEED_CONTEXT);
    return create_stream(stream, flags);
}

SIM_API cuCtxGetStreamPriorityRange(int *least, int *greatest)
{
    SIM_ENTER(NEED_CONTEXT);
    if (least != NULL)
        *least = 0;
    if (greatest != NULL)
        *greatest = HIGHEST_PRIORITY;
    return CUDA_SUCCESS;
}

/* Only the default stream's names need a current context. */
#define ENTER_STREAM(stream)                                                                       \
    SIM_ENTER((uintptr_t)(stream) <= (uintptr_t)CU_STREAM_PER_THREAD ? NEED_CONTEXT : NEED_INIT);  \
    (stream) = sim_stream(stream);                                                                 \
    if ((stream) == NULL)                                                                          \
    return CUDA_ERROR_INVALID_HANDLE

#define ENTER_EVENT(event)                                                                         \
    SIM_ENTER(NEED_INIT);                                                                          \
    if (!sim_is(event, SIM_EVENT))                                                                 \
    return CUDA_ERROR_INVALID_HANDLE

SIM_API cuStreamDestroy(CUstream stream)
{
    ENTER_STREAM(stream);
    if (stream == stream->handle.context->default_stream)
        return CUDA_ERROR_INVALID_HANDLE;
    stream->handle.type = SIM_DEAD;
    return run_until(stream, stream->queued);
}

SIM_API cuStreamQuery(CUstream stream)
{
    ENTER_STREAM(stream);
    return poll_for(stream, stream->queued);
}

SIM_API cuStreamSynchronize(CUstream stream)
{
    ENTER_STREAM(stream);
    return sim_drain(stream);
}

SIM_API cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags SIM_UNUSED)
{
    ENTER_STREAM(stream);
    if (!sim_is(event, SIM_EVENT))
        return CUDA_ERROR_INVALID_HANDLE;
    append_wait(stream, event->stream, event->ticket);
    return CUDA_SUCCESS;
}

SIM_API cuEventCreate(CUevent *event, unsigned flags SIM_UNUSED)
{
    SIM_ENTER(NEED_CONTEXT);
    *event = sim_new_handle(SIM_EVENT, sizeof(**event), sim_current());
    return CUDA_SUCCESS;
}

SIM_API cuEventDestroy(CUevent event)
{
    ENTER_EVENT(event);
    event->handle.type = SIM_DEAD;
    return CUDA_SUCCESS;
}

SIM_API cuEventRecord(CUevent event, CUstream stream)
{
    ENTER_STREAM(stream);
    if (!sim_is(event, SIM_EVENT) || event->handle.context != stream->handle.context)
        return CUDA_ERROR_INVALID_HANDLE;
    append_implicit_waits(stream);
    event->stream = stream;
    event->ticket = stream->queued;
    return CUDA_SUCCESS;
}

SIM_API cuEventQuery(CUevent event)
{
    ENTER_EVENT(event);
    return event->stream != NULL ? poll_for(event->stream, event->ticket) : CUDA_SUCCESS;
}

SIM_API cuEventSynchronize(CUevent event)
{
    ENTER_EVENT(event);
    return event->stream != NULL ? run_until(event->stream, event->ticket) : CUDA_SUCCESS;
}
