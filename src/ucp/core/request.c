/* The life of a request: starting, naming to a peer, finishing, and calling back. */
#include "request.h"

#include <ucp/protocol/protocol.h>

#include <stdlib.h>

enum {
    REQUESTS_PER_BLOCK = 64,
    CALLBACKS_PER_POLL = 4096, /* callbacks may keep starting operations that end at once */
};

struct ucp_request_block {
    struct ucp_request_block *next;
    size_t stride;
    bool is_for_user;
    _Alignas(64) char slots[];
};

bool ucp_request_pool_grow(struct ucp_worker *worker, bool for_user)
{
    const struct ucp_context *context = worker->context;
    const size_t stride =
        ucs_align_up_pow2(sizeof(struct ucp_request) + (for_user ? context->request_size : 0), 64);
    const size_t size = sizeof(struct ucp_request_block) + REQUESTS_PER_BLOCK * stride;
    struct ucp_request_block *block = aligned_alloc(64, size);

    if (block == NULL) {
        ucs_error("no memory for more requests");
        return false;
    }
    memset(block, 0, size);
    block->next = worker->request_blocks;
    block->stride = stride;
    block->is_for_user = for_user;
    worker->request_blocks = block;
    for (size_t i = REQUESTS_PER_BLOCK; i-- > 0;) {
        struct ucp_request *request = (struct ucp_request *)(block->slots + i * stride);

        request->worker = worker;
        request->flags = for_user ? 0 : UCP_REQUEST_INTERNAL;
        if (for_user && context->request_init != NULL) {
            context->request_init(request + 1);
        }
        ucp_request_recycle(request);
    }
    return true;
}

void ucp_request_pools_close(struct ucp_worker *worker)
{
    const ucp_request_cleanup_callback_t cleanup = worker->context->request_cleanup;

    while (worker->request_blocks != NULL) {
        struct ucp_request_block *block = worker->request_blocks;

        for (size_t i = 0; i < REQUESTS_PER_BLOCK && block->is_for_user && cleanup != NULL; i++) {
            cleanup(block->slots + i * block->stride + sizeof(struct ucp_request));
        }
        worker->request_blocks = block->next;
        free(block);
    }
    free(worker->ids);
}

struct ucp_request *ucp_request_start(struct ucp_worker *worker, enum ucp_operation operation,
                                      const ucp_request_param_t *param)
{
    struct ucp_request *request = ucp_request_take(worker, operation, param);

    if (request != NULL) {
        request->flags |= UCP_REQUEST_STARTING;
        request->info = (ucp_tag_recv_info_t){0};
        ucp_data_set_host(&request->data, NULL, 0);
        ucp_request_prepare(request);
    }
    return request;
}

struct ucp_request *ucp_request_internal(struct ucp_ep *ep, enum ucp_operation operation)
{
    struct ucp_request *request = ucp_request_from_pool(ep->worker, false);

    if (request == NULL) {
        ucp_ep_fail(ep, UCS_ERR_NO_MEMORY);
        return NULL;
    }
    request->flags = UCP_REQUEST_INTERNAL;
    request->operation = operation;
    request->result = UCS_OK;
    request->callback = NULL;
    ucp_data_set_host(&request->data, NULL, 0);
    ucp_request_prepare(request);
    return request;
}

static bool add_ids(struct ucp_worker *worker)
{
    const uint32_t count = 2 * worker->id_count + 64;
    struct ucp_id_slot *ids = reallocarray(worker->ids, count, sizeof(*ids));

    if (ids == NULL) {
        return false;
    }
    for (uint32_t i = worker->id_count; i < count; i++) {
        ids[i] = (struct ucp_id_slot){.next_free = i + 1 < count ? i + 2 : 0};
    }
    worker->first_free_id = worker->id_count + 1;
    worker->ids = ids;
    worker->id_count = count;
    return true;
}

uint64_t ucp_request_id(struct ucp_request *request)
{
    struct ucp_worker *worker = request->worker;
    struct ucp_id_slot *slot;

    if (request->id != 0) {
        return request->id;
    }
    if (worker->first_free_id == 0 && !add_ids(worker)) {
        ucp_ep_fail(request->ep, UCS_ERR_NO_MEMORY);
        return 0;
    }
    slot = &worker->ids[worker->first_free_id - 1];
    slot->request = request;
    request->id = (uint64_t)++slot->uses << 32 | worker->first_free_id;
    worker->first_free_id = slot->next_free;
    return request->id;
}

static void hand_over(struct ucp_request *request)
{
    if (request->flags & UCP_REQUEST_INTERNAL) {
        if (request->callback != NULL) {
            ((ucp_request_hook)request->callback)(request);
        }
        ucp_request_recycle(request);
    } else if (request->flags & UCP_REQUEST_STARTING) {
        request->flags |= UCP_REQUEST_FINISHED;
    } else {
        request->worker->changes++;
        ucp_request_complete(request);
    }
}

static bool is_settled(const struct ucp_request *request)
{
    return (request->flags & UCP_REQUEST_SETTLING) && request->copies.pending == 0 &&
           ucs_list_is_empty(&request->pieces);
}

/* Nobody looks at a freed put or get, so a flush behind it, or else the next one, must fail. */
static void pass_error_to_flush(const struct ucp_request *request)
{
    struct ucp_ep *ep = request->ep;
    struct ucp_request *later;
    bool is_passed = false;

    if (ucs_likely(request->result == UCS_OK) || request->owner != &ep->rma.operations ||
        request->operation == UCP_OP_FLUSH ||
        !(request->flags & (UCP_REQUEST_FREED | UCP_REQUEST_INTERNAL)) || ep->status != UCS_OK) {
        return;
    }
    ucs_list_for_each(later, request->owner, in_owner) {
        if (later->operation == UCP_OP_FLUSH) {
            ucp_request_note_error(later, request->result);
            is_passed = true;
        }
    }
    if (!is_passed) {
        ep->rma.unreported = request->result;
    }
}

/* What follows a gap in a stream is not the stream, so every later receive fails too. */
static void pass_error_along_stream(struct ucp_request *request)
{
    struct ucp_ep *ep = request->ep;

    if (request->operation == UCP_OP_STREAM_RECEIVE) {
        ucp_request_note_error(request, ep->stream.loss);
        if ((request->flags & UCP_REQUEST_MATCHED) || request->offset != 0) {
            ep->stream.loss = request->result;
        }
    }
}

void ucp_request_resettle(struct ucp_request *request)
{
    struct ucp_ep *ep = request->ep;
    ucs_list_link_t *owner;

    if (!is_settled(request)) {
        return;
    }
    if (ep == NULL) {
        hand_over(request);
        return;
    }
    owner = request->owner;
    if ((request->flags & UCP_REQUEST_IN_ORDER) && request->in_owner.prev != owner) {
        return;
    }
    ucp_ep_may_end(ep);
    /* Those behind it may have been waiting for their turn. */
    do {
        ucp_transfer_wind_up(request);
        pass_error_to_flush(request);
        pass_error_along_stream(request);
        ucs_list_del(&request->in_owner);
        hand_over(request);
        request = ucs_list_head(owner, struct ucp_request, in_owner);
    } while (!ucs_list_is_empty(owner) && is_settled(request));
}

void ucp_request_finish(struct ucp_request *request, ucs_status_t status)
{
    ucp_request_note_error(request, status);
    ucp_list_leave(&request->in_queue);
    ucp_request_drop_id(request);
    request->flags |= UCP_REQUEST_SETTLING;
    if (!ucs_list_is_empty(&request->pieces)) {
        ucp_pieces_drop_idle(request);
    }
    ucp_request_resettle(request);
}

static void close_data(struct ucp_request *request)
{
    if (ucp_data_is_generic(&request->data)) {
        const size_t received = request->result == UCS_OK ? request->info.length : 0;

        ucp_request_note_error(request, ucp_data_close_generic(&request->data, received));
    }
}

ucs_status_ptr_t ucp_request_return(struct ucp_request *request, const ucp_request_param_t *param)
{
    const uint32_t given = param->op_attr_mask;
    ucs_status_t result;

    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    request->flags &= ~UCP_REQUEST_STARTING;
    if (!(request->flags & UCP_REQUEST_FINISHED)) {
        return request + 1;
    }
    result = request->result;
    if (((given & UCP_OP_ATTR_FLAG_NO_IMM_CMPL) &&
         (result == UCS_OK || (request->flags & UCP_REQUEST_RECEIVES))) ||
        ((request->operation == UCP_OP_FLUSH || request->operation == UCP_OP_CLOSE) &&
         result == UCS_OK && !ucs_list_is_empty(&request->worker->completions))) {
        ucp_request_complete(request);
        return request + 1;
    }
    close_data(request);
    result = request->result;
    if ((given & UCP_OP_ATTR_FIELD_RECV_INFO) && request->operation == UCP_OP_TAG_RECEIVE) {
        *param->recv_info.tag_info = request->info;
    } else if ((given & UCP_OP_ATTR_FIELD_RECV_INFO) && request->operation == UCP_OP_AM_RECEIVE) {
        *param->recv_info.length = request->info.length;
    }
    skiff_store(&request->status, result);
    if (!(request->flags & UCP_REQUEST_EXTERNAL)) {
        ucp_request_recycle(request);
    }
    return UCS_STATUS_PTR(result);
}

/* UCX's older callbacks take fewer arguments, and ignore the rest. */
static void call_back(struct ucp_request *request)
{
    const ucp_any_function callback = request->callback;
    const ucs_status_t result = request->result;
    const enum ucp_operation operation = request->operation;
    const ucp_tag_recv_info_t info = request->info;
    void *user_data = request->user_data;

    /* The last touch of an external request, which dies once it shows a result. */
    atomic_store_explicit(&request->status, result, memory_order_release);
    if (callback == NULL) {
        return;
    }
    if (operation == UCP_OP_TAG_RECEIVE) {
        ((ucp_tag_recv_nbx_callback_t)callback)(request + 1, result, &info, user_data);
    } else if (operation == UCP_OP_STREAM_RECEIVE || operation == UCP_OP_AM_RECEIVE) {
        ((ucp_stream_recv_nbx_callback_t)callback)(request + 1, result, info.length, user_data);
    } else {
        ((ucp_send_nbx_callback_t)callback)(request + 1, result, user_data);
    }
}

void ucp_request_complete_now(struct ucp_request *request)
{
    close_data(request);
    if (ucs_unlikely(request->worker->is_serving)) {
        return; /* the worker is closing */
    }
    if (request->flags & UCP_REQUEST_EXTERNAL) {
        call_back(request);
        return;
    }
    request->flags |= UCP_REQUEST_IN_CALLBACK;
    call_back(request);
    request->flags &= ~UCP_REQUEST_IN_CALLBACK;
    if (request->flags & UCP_REQUEST_FREED) {
        ucp_request_recycle(request);
    }
}

unsigned ucp_request_run_completions(struct ucp_worker *worker, uint64_t last)
{
    unsigned count = 0;

    for (; count < CALLBACKS_PER_POLL &&
           worker->completions_run < ucs_min(last, worker->completions_added);
         count++) {
        worker->completions_run++;
        ucp_request_complete_now(
            ucs_list_extract_head(&worker->completions, struct ucp_request, in_queue));
    }
    return count;
}
