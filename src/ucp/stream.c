/* Streams: an endpoint's messages, read as one sequence of bytes. */
#include "protocol/message.h"

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    struct ucp_envelope envelope = {.kind = UCP_KIND_STREAM};
    ucs_status_ptr_t result = NULL;

    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return UCS_STATUS_PTR(ucp_lacks_feature("a stream send", "STREAM"));
    }
    ucp_enter(worker);
    if (ep->credit > 0 && ucp_may_go_inline(worker, UCP_FEATURE_STREAM, param) &&
        ucp_is_plain(buffer, count, param, &envelope.length) &&
        ucp_send_inline(ep, &envelope, NULL, buffer)) {
        ep->credit -= ucp_message_cost(envelope.length);
    } else {
        result = ucp_send_message(ep, &envelope, NULL, buffer, count, 0, param);
    }
    ucp_leave(worker);
    return result;
}

/* Whether a message can be the whole of what the request receives. */
static bool fits_exactly(const struct ucp_request *request, size_t length)
{
    return request->offset == 0 &&
           (length == request->data.length ||
            (!(request->flags & UCP_REQUEST_WAIT_ALL) && length < request->data.length &&
             length % request->element_size == 0));
}

/* The bytes at the front that are here, counted no further than `enough`. */
static size_t bytes_in_hand(struct ucp_ep *ep, size_t enough)
{
    struct ucp_recv_desc *message;
    size_t total = 0;

    ucs_list_for_each(message, &ep->stream.messages, unexpected.in_order) {
        if (total < enough && message->state == UCP_MESSAGE_REMOTE) {
            ucp_message_fetch(message);
        }
        if (total >= enough || message->state != UCP_MESSAGE_WHOLE) {
            break;
        }
        total += message->envelope.length - message->taken;
    }
    return ucs_min(total, enough);
}

static void copy_out(struct ucp_ep *ep, struct ucp_request *request, size_t length)
{
    request->total = request->offset + length;
    while (request->offset < request->total) {
        struct ucp_recv_desc *message = ucp_first_message(&ep->stream.messages);
        const size_t part =
            ucs_min(message->envelope.length - message->taken, request->total - request->offset);

        ucp_sink_write(request, message->body + message->taken, part);
        message->taken += part;
        if (message->taken == message->envelope.length) {
            ucs_list_del(&message->unexpected.in_order);
            ucp_message_drop(message, UCS_OK);
        }
    }
    request->info.length = request->offset;
}

/* Why no more data can come, or UCS_OK. */
static ucs_status_t end_of_stream(struct ucp_ep *ep)
{
    struct ucp_recv_desc *message;

    if (ep->stream.loss != UCS_OK) {
        return ep->stream.loss;
    }
    ucs_list_for_each(message, &ep->stream.messages, unexpected.in_order) {
        if (message->state != UCP_MESSAGE_WHOLE) {
            return message->state == UCP_MESSAGE_LOST ? message->status : UCS_OK;
        }
    }
    return ep->is_purged ? ep->status : UCS_OK;
}

/* Returns whether the request has left the queue. */
static bool feed(struct ucp_ep *ep, struct ucp_request *request)
{
    struct ucp_recv_desc *first = ucp_first_message(&ep->stream.messages);
    const bool waits_for_all = request->flags & UCP_REQUEST_WAIT_ALL;
    ucs_status_t status;
    size_t length;

    if (!ucs_list_is_empty(&ep->stream.messages) && first->state == UCP_MESSAGE_REMOTE &&
        fits_exactly(request, first->envelope.length)) {
        ucs_list_del(&first->unexpected.in_order);
        ucp_list_leave(&request->in_queue);
        request->flags |= UCP_REQUEST_MATCHED;
        ucp_message_deliver(first, request);
        return true;
    }
    length = bytes_in_hand(ep, request->data.length - request->offset);
    copy_out(ep, request, waits_for_all ? length : length - length % request->element_size);
    if (request->offset >= request->data.length || (!waits_for_all && request->offset > 0)) {
        ucp_request_finish(request, UCS_OK);
        return true;
    }
    status = end_of_stream(ep);
    if (status != UCS_OK) {
        ucp_request_finish(request, status);
    }
    return status != UCS_OK;
}

void ucp_stream_progress(struct ucp_ep *ep)
{
    while (!ucs_list_is_empty(&ep->stream.waiting) &&
           feed(ep, ucp_first_request(&ep->stream.waiting))) {
    }
    if (ucs_list_is_empty(&ep->stream.messages) || !ucs_list_is_empty(&ep->stream.waiting)) {
        ucp_list_leave(&ep->in_readable);
    } else if (ucp_first_message(&ep->stream.messages)->state == UCP_MESSAGE_WHOLE) {
        ep->worker->changes += ucs_list_is_empty(&ep->in_readable);
        ucp_list_join(&ep->worker->readable_eps, &ep->in_readable);
    }
}

void ucp_stream_arrive(const struct ucp_arrival *arrival)
{
    struct ucp_ep *ep = arrival->ep;
    struct ucp_request *request = ucp_first_request(&ep->stream.waiting);
    struct ucp_recv_desc *message;

    if (arrival->envelope.length == 0 || ep->is_closed) {
        ucp_receive_discard(arrival, UCS_OK);
    } else if (ucs_list_is_empty(&ep->stream.messages) && !ucs_list_is_empty(&ep->stream.waiting) &&
               fits_exactly(request, arrival->envelope.length)) {
        ucp_list_leave(&request->in_queue);
        request->flags |= UCP_REQUEST_MATCHED;
        ucp_receive_arrival(request, arrival);
    } else if ((message = ucp_message_keep(arrival)) != NULL) {
        ucs_list_add_tail(&ep->stream.messages, &message->unexpected.in_order);
        ucp_stream_progress(ep);
    }
}

void ucp_stream_discard(struct ucp_ep *ep)
{
    while (!ucs_list_is_empty(&ep->stream.waiting)) {
        ucp_request_finish(ucp_first_request(&ep->stream.waiting), UCS_ERR_CANCELED);
    }
    while (!ucs_list_is_empty(&ep->stream.messages)) {
        ucp_message_drop(
            ucs_list_extract_head(&ep->stream.messages, struct ucp_recv_desc, unexpected.in_order),
            UCS_OK);
    }
    ucp_list_leave(&ep->in_readable);
}

static ucs_status_ptr_t receive(struct ucp_ep *ep, void *buffer, size_t count, size_t *length,
                                const ucp_request_param_t *param)
{
    const ucp_datatype_t datatype = ucp_param_datatype(param);
    struct ucp_request *request = ucp_request_start(ep->worker, UCP_OP_STREAM_RECEIVE, param);
    ucs_status_t status;

    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    status = ucp_data_open(&request->data, buffer, count, param, true);
    if (status == UCS_OK && (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) &&
        ucs_list_is_empty(&ep->stream.messages)) {
        status = UCS_ERR_NO_RESOURCE;
    }
    if (status != UCS_OK) {
        ucp_request_finish(request, status);
        return ucp_request_return(request, param);
    }
    request->flags |= UCP_REQUEST_IN_ORDER;
    if (ucp_param_flags(param) & UCP_STREAM_RECV_FLAG_WAITALL) {
        request->flags |= UCP_REQUEST_WAIT_ALL;
    }
    request->element_size = request->data.layout == UCP_DATATYPE_CONTIG && request->data.length != 0
                                ? datatype >> UCP_DATATYPE_SHIFT
                                : 1;
    ucp_request_bind(request, ep, &ep->stream.receives);
    ucs_list_add_tail(&ep->stream.waiting, &request->in_queue);
    /* Without a link, the peer's death would go unnoticed. */
    ucp_ep_connect(ep);
    if (!ucs_list_is_empty(&ep->stream.messages) || ep->is_purged || request->data.length == 0) {
        ucp_stream_progress(ep);
    }
    if ((request->flags & UCP_REQUEST_FINISHED) && length != NULL) {
        *length = request->info.length;
    }
    return ucp_request_return(request, param);
}

ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    ucs_status_ptr_t result;

    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return UCS_STATUS_PTR(ucp_lacks_feature("a stream receive", "STREAM"));
    }
    ucp_enter(worker);
    result = receive(ep, buffer, count, length, param);
    ucp_leave(worker);
    return result;
}

static void *take_first(struct ucp_ep *ep, size_t *length)
{
    struct ucp_recv_desc *message =
        ucs_list_extract_head(&ep->stream.messages, struct ucp_recv_desc, unexpected.in_order);

    /* The user hands the pointer back, and it must lead to the message. */
    *length = message->envelope.length - message->taken;
    message->body += message->taken;
    memcpy(message->body - sizeof(void *), &message, sizeof(void *));
    ucs_list_add_tail(&ep->worker->kept, &message->unexpected.in_order);
    ucp_stream_progress(ep);
    return message->body;
}

ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length)
{
    struct ucp_worker *worker = ep->worker;
    ucs_status_ptr_t result;

    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return UCS_STATUS_PTR(ucp_lacks_feature("a stream receive", "STREAM"));
    }
    ucp_enter(worker);
    result = ep->stream.loss == UCS_OK && bytes_in_hand(ep, 1) != 0
                 ? take_first(ep, length)
                 : UCS_STATUS_PTR(end_of_stream(ep));
    ucp_leave(worker);
    return result;
}

void ucp_stream_data_release(ucp_ep_h ep, void *data)
{
    (void)ep;
    ucp_am_data_release(ucp_message_of_body(data)->worker, data);
}

ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               unsigned flags)
{
    size_t count = 0;

    (void)flags;
    if (!(worker->features & UCP_FEATURE_STREAM)) {
        return ucp_lacks_feature("polling streams", "STREAM");
    }
    ucp_enter(worker);
    while (count < max_eps && !ucs_list_is_empty(&worker->readable_eps)) {
        struct ucp_ep *ep = ucs_list_head(&worker->readable_eps, struct ucp_ep, in_readable);

        ucp_list_leave(&ep->in_readable);
        /* An endpoint that the user has yet to create is reported once it is. */
        if (ep->is_users) {
            poll_eps[count++] = (ucp_stream_poll_ep_t){.ep = ep, .user_data = ep->user_data};
        }
    }
    ucp_leave(worker);
    return (ssize_t)count;
}
