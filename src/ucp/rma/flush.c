/*
 * Flushes and fences.
 *
 * A flush takes its place in the endpoint's list of operations and in its queue of sends, and ends
 * after all that is ahead of it in both. It asks the peer only if frames have left unanswered.
 * A fence is a flush that later operations wait for.
 */
#include "rma.h"

static bool needs_flush(const struct ucp_ep *ep)
{
    return !ucp_rma_is_quiet(ep) || ucp_ep_has_output(ep);
}

void ucp_flush_start(struct ucp_ep *ep, struct ucp_request *request)
{
    ep->rma.is_fenced = request->flags & UCP_REQUEST_FENCE;
    request->note_type = UCP_NOTE_NONE;
    if (ep->rma.is_unconfirmed) {
        ep->rma.is_unconfirmed = false;
        request->flags |= UCP_REQUEST_RECEIVES;
        request->note_type = UCP_NOTE_FLUSH;
        request->note = (struct ucp_note){.reply_id = ucp_request_id(request)};
    }
    ucp_send_submit(ep, request);
}

/* An error that no request of the user's could carry. */
static ucs_status_t take_unreported(struct ucp_ep *ep)
{
    const ucs_status_t status = ep->rma.unreported;

    ep->rma.unreported = UCS_OK;
    return status;
}

void ucp_flush_submit(struct ucp_ep *ep, struct ucp_request *request)
{
    /* Stores to mapped memory. */
    atomic_thread_fence(memory_order_seq_cst);
    ucp_request_note_error(request, take_unreported(ep));
    if (needs_flush(ep)) {
        request->flags |= UCP_REQUEST_IN_ORDER;
        ucp_rma_submit(ep, request);
    } else {
        ucp_request_finish(request, UCS_OK);
    }
}

static void fence_finished(struct ucp_request *fence)
{
    struct ucp_ep *ep = fence->user_data;

    ep->rma.is_fenced = false;
    ep->rma.unreported = fence->result;
    ucp_ep_make_busy(ep);
}

void ucp_fence_apply(struct ucp_ep *ep)
{
    struct ucp_request *fence;

    ep->rma.fences = ep->worker->fences;
    if (ucs_list_is_empty(&ep->rma.operations)) {
        /* Only frames are under way, and the target applies those in order. */
        ep->rma.keeps_to_link = ep->rma.is_unconfirmed;
    } else if ((fence = ucp_request_internal(ep, UCP_OP_FLUSH)) != NULL) {
        fence->flags |= UCP_REQUEST_FENCE;
        fence->callback = (ucp_any_function)fence_finished;
        fence->user_data = ep;
        ucp_flush_submit(ep, fence);
    }
}

ucs_status_t ucp_worker_fence(ucp_worker_h worker)
{
    ucp_enter(worker);
    atomic_thread_fence(memory_order_acq_rel);
    worker->fences++;
    ucp_leave(worker);
    return UCS_OK;
}

ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    struct ucp_request *request;
    ucs_status_ptr_t result;

    ucp_enter(worker);
    request = ucp_request_start(worker, UCP_OP_FLUSH, param);
    /* Without error handling, a peer that has simply ended is no error if it has had everything. */
    if (request != NULL && ep->status != UCS_OK && ep->error_mode != UCP_ERR_HANDLING_MODE_NONE) {
        ucp_request_finish(request, ep->status);
    } else if (request != NULL) {
        ucp_flush_submit(ep, request);
    }
    result = ucp_request_return(request, param);
    ucp_leave(worker);
    return result;
}

static void count_flush(struct ucp_request *whole, ucs_status_t status)
{
    ucp_request_note_error(whole, status);
    if (--whole->flushes_left == 0) {
        ucp_request_finish(whole, UCS_OK);
    }
}

static void part_finished(struct ucp_request *part)
{
    count_flush(part->user_data, part->result);
}

static void flush_worker(struct ucp_worker *worker, struct ucp_request *whole)
{
    struct ucp_ep *ep;
    struct ucp_ep *following;

    whole->flushes_left = 1;
    atomic_thread_fence(memory_order_seq_cst);
    ucs_list_for_each_safe(ep, following, &worker->unflushed_eps, in_unflushed) {
        struct ucp_request *part;

        if (!needs_flush(ep)) {
            ucp_request_note_error(whole, take_unreported(ep));
            ucp_list_leave(&ep->in_unflushed);
        } else if ((part = ucp_request_internal(ep, UCP_OP_FLUSH)) == NULL) {
            ucp_request_note_error(whole, UCS_ERR_NO_MEMORY);
        } else {
            part->callback = (ucp_any_function)part_finished;
            part->user_data = whole;
            whole->flushes_left++;
            ucp_flush_submit(ep, part);
        }
    }
    count_flush(whole, UCS_OK);
}

ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param)
{
    struct ucp_request *request;
    ucs_status_ptr_t result;

    ucp_enter(worker);
    request = ucp_request_start(worker, UCP_OP_FLUSH, param);
    if (request != NULL) {
        flush_worker(worker, request);
    }
    result = ucp_request_return(request, param);
    ucp_leave(worker);
    return result;
}
