/*
 * Active messages. A handler runs straight from the link where it can; otherwise the message
 * waits in the worker's queue, and those behind it wait too, so that order holds.
 *
 * A message may answer a send of ours, and MPICH counts on that send's callback having run. So a
 * handler also waits for the completions that were due when its message came.
 */
#include "protocol/message.h"

#include <stdlib.h>

static ucs_status_t set_handler(struct ucp_worker *worker, unsigned id,
                                const struct ucp_am_handler *handler)
{
    ucs_status_t status = UCS_OK;

    if (!(worker->features & UCP_FEATURE_AM)) {
        return ucp_lacks_feature("an active message handler", "AM");
    }
    if (id > UINT16_MAX) {
        return ucp_refuse("active message id %u is above the limit of %u", id, UINT16_MAX);
    }
    ucp_enter(worker);
    if (id >= worker->am_handler_count) {
        struct ucp_am_handler *grown = reallocarray(worker->am_handlers, id + 1, sizeof(*grown));

        if (grown != NULL) {
            memset(grown + worker->am_handler_count, 0,
                   (id + 1 - worker->am_handler_count) * sizeof(*grown));
            worker->am_handlers = grown;
            worker->am_handler_count = id + 1;
        }
    }
    if (id < worker->am_handler_count) {
        worker->am_handlers[id] = *handler;
    } else {
        status = UCS_ERR_NO_MEMORY;
    }
    ucp_leave(worker);
    return status;
}

ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param)
{
    if (!ucs_test_all_flags(param->field_mask,
                            UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB)) {
        return ucp_refuse("an active message handler needs both an id and a callback field");
    }
    return set_handler(worker, param->id,
                       &(struct ucp_am_handler){
                           (ucp_any_function)param->cb,
                           ucp_field(param, UCP_AM_HANDLER_PARAM_FIELD_ARG, arg, NULL),
                           ucp_field(param, UCP_AM_HANDLER_PARAM_FIELD_FLAGS, flags, 0), false});
}

ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t cb,
                                       void *arg, uint32_t flags)
{
    return set_handler(worker, id,
                       &(struct ucp_am_handler){(ucp_any_function)cb, arg, flags, true});
}

static ucs_status_t check_send(const struct ucp_worker *worker, unsigned id, const void *header,
                               size_t header_length, uint32_t flags)
{
    if (!(worker->features & UCP_FEATURE_AM)) {
        return ucp_lacks_feature("an active message", "AM");
    }
    if (id > UINT16_MAX) {
        return ucp_refuse("active message id %u is above the limit of %u", id, UINT16_MAX);
    }
    if (header_length > UCP_HEADER_MAX || (header == NULL && header_length != 0)) {
        return ucp_refuse(
            "an active message's header of %zu bytes is NULL or above the limit of %d",
            header_length, UCP_HEADER_MAX);
    }
    if (ucs_test_all_flags(flags, UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_RNDV)) {
        return ucp_refuse("an active message cannot be both eager and rendezvous");
    }
    return UCS_OK;
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    const uint32_t flags = ucp_param_flags(param);
    struct ucp_envelope envelope = {
        .kind = UCP_KIND_AM,
        .flags = (flags & UCP_AM_SEND_FLAG_REPLY ? UCP_ENVELOPE_REPLY : 0) |
                 (flags & UCP_AM_SEND_FLAG_RNDV ? UCP_ENVELOPE_RENDEZVOUS : 0),
        .header_length = (uint16_t)header_length,
        .key = id};
    ucs_status_ptr_t result = UCS_STATUS_PTR(check_send(worker, id, header, header_length, flags));

    if (ucs_unlikely(result != NULL)) {
        return result;
    }
    ucp_enter(worker);
    if ((flags & UCP_AM_SEND_FLAG_RNDV) || !ucp_may_go_inline(worker, UCP_FEATURE_AM, param) ||
        !ucp_is_plain(buffer, count, param, &envelope.length) ||
        !ucp_send_inline(ep, &envelope, header, buffer)) {
        result = ucp_send_message(ep, &envelope, header, buffer, count,
                                  flags & UCP_AM_SEND_FLAG_EAGER ? UCP_REQUEST_EAGER : 0, param);
    }
    ucp_leave(worker);
    return result;
}

static const struct ucp_am_handler *handler_of(const struct ucp_worker *worker, uint64_t id)
{
    return id < worker->am_handler_count && worker->am_handlers[id].function != NULL
               ? &worker->am_handlers[id]
               : NULL;
}

/* `kind` is UCP_AM_RECV_ATTR_FLAG_DATA, _RNDV, or 0 for data that is gone after the call. */
static ucs_status_t call_handler(const struct ucp_am_handler *handler, struct ucp_ep *ep,
                                 const struct ucp_envelope *envelope, const char *header,
                                 char *data, uint64_t kind)
{
    ucp_am_recv_param_t param = {.recv_attr = kind};

    if (envelope->flags & UCP_ENVELOPE_REPLY) {
        ep->is_users = true;
        param.recv_attr |= UCP_AM_RECV_ATTR_FIELD_REPLY_EP;
        param.reply_ep = ep;
    }
    if (handler->is_old_style) {
        return ((ucp_am_callback_t)handler->function)(handler->argument, data, envelope->length,
                                                      param.reply_ep,
                                                      kind != 0 ? UCP_CB_PARAM_FLAG_DATA : 0);
    }
    return ((ucp_am_recv_callback_t)handler->function)(
        handler->argument, envelope->header_length != 0 ? header : NULL, envelope->header_length,
        data, envelope->length, &param);
}

void ucp_am_arrive(const struct ucp_arrival *arrival)
{
    struct ucp_worker *worker = arrival->ep->worker;
    const struct ucp_envelope *envelope = &arrival->envelope;
    const struct ucp_am_handler *handler = handler_of(worker, envelope->key);
    struct ucp_recv_desc *message;

    ucp_send_finish_departed(arrival->ep);
    if (handler != NULL && !worker->is_serving && ucs_list_is_empty(&worker->active_messages) &&
        ucs_list_is_empty(&worker->completions) && arrival->offer == NULL &&
        arrival->payload_length == envelope->length &&
        !(handler->flags & UCP_AM_FLAG_PERSISTENT_DATA) &&
        ((uintptr_t)arrival->payload & (worker->am_alignment - 1)) == 0) {
        worker->am_sender = arrival->ep;
        if (call_handler(handler, arrival->ep, envelope, arrival->header, arrival->payload, 0) ==
            UCS_INPROGRESS) {
            ucs_error("active message handler %u kept data that it was not given to keep; "
                      "register it with UCP_AM_FLAG_PERSISTENT_DATA",
                      (unsigned)envelope->key);
        }
    } else if ((message = ucp_message_keep(arrival)) != NULL) {
        message->am_sender = arrival->ep;
        message->completions_before = worker->completions_added;
        ucs_list_add_tail(&worker->active_messages, &message->unexpected.in_order);
    }
}

static void handle(const struct ucp_am_handler *handler, struct ucp_recv_desc *message)
{
    const bool is_remote = message->state == UCP_MESSAGE_REMOTE;
    ucs_status_t status;

    ucs_list_add_tail(&message->worker->kept, &message->unexpected.in_order);
    ucp_message_uncharge(message);
    /* As when a handler runs straight from the link, it must not start another poll. */
    message->is_in_handler = message->worker->is_polling = true;
    status = call_handler(handler, message->ep, &message->envelope, message->header, message->body,
                          is_remote ? UCP_AM_RECV_ATTR_FLAG_RNDV : UCP_AM_RECV_ATTR_FLAG_DATA);
    message->is_in_handler = message->worker->is_polling = false;
    if (!message->is_abandoned && status == UCS_INPROGRESS) {
        return;
    }
    if (!message->is_abandoned) {
        ucs_list_del(&message->unexpected.in_order);
    }
    ucp_message_drop(message, UCS_STATUS_IS_ERR(status) ? status : UCS_OK);
}

/* Another link's message may pass one that is still arriving; its own link's cannot have come. */
static struct ucp_recv_desc *next_to_handle(struct ucp_worker *worker)
{
    struct ucp_recv_desc *message;

    ucs_list_for_each(message, &worker->active_messages, unexpected.in_order) {
        const struct ucp_am_handler *handler = handler_of(worker, message->envelope.key);

        /* The older kind of handler knows no rendezvous. */
        if (message->state == UCP_MESSAGE_REMOTE && handler != NULL && handler->is_old_style) {
            ucp_message_fetch(message);
        }
        if (message->state != UCP_MESSAGE_FILLING) {
            return message;
        }
        if (message->fetched != NULL) {
            break;
        }
    }
    return NULL;
}

bool ucp_am_awaits_poll(struct ucp_worker *worker)
{
    return next_to_handle(worker) != NULL;
}

unsigned ucp_am_progress(struct ucp_worker *worker)
{
    struct ucp_recv_desc *message;
    unsigned count = 0;

    for (; (message = next_to_handle(worker)) != NULL; count++) {
        const struct ucp_am_handler *handler = handler_of(worker, message->envelope.key);

        if (worker->completions_run < message->completions_before) {
            ucp_request_run_completions(worker, message->completions_before);
            continue;
        }
        if (worker->am_sender != NULL && worker->am_sender != message->am_sender) {
            return count + 1;
        }
        worker->am_sender = message->am_sender;
        /* The program may be about to set one, on seeing a request that this poll ends. */
        if (handler == NULL && !message->has_waited) {
            ucs_list_for_each(message, &worker->active_messages, unexpected.in_order) {
                message->has_waited = true;
            }
            return count + 1;
        }
        ucs_list_del(&message->unexpected.in_order);
        if (handler == NULL) {
            ucs_warn("dropped an active message for id %u, which has no handler",
                     (unsigned)message->envelope.key);
        }
        if (handler == NULL || message->state == UCP_MESSAGE_LOST) {
            ucp_message_drop(message, UCS_OK);
        } else {
            handle(handler, message);
        }
    }
    return count;
}

ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param)
{
    struct ucp_recv_desc *message = ucp_message_of_body(data_desc);
    ucp_request_param_t adjusted = *param;
    struct ucp_request *request;
    ucs_status_ptr_t result;
    ucs_status_t status;

    ucp_enter(worker);
    /* MPICH counts on a request for a rendezvous, even an empty one. */
    if (message->state == UCP_MESSAGE_REMOTE) {
        adjusted.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    }
    ucs_list_del(&message->unexpected.in_order);
    request = ucp_request_start(worker, UCP_OP_AM_RECEIVE, param);
    status = request == NULL ? UCS_ERR_NO_MEMORY
                             : ucp_data_open(&request->data, buffer, count, param, true);
    if (status == UCS_OK) {
        request->flags |= UCP_REQUEST_RECEIVES;
        ucp_message_deliver(message, request);
    } else {
        ucp_message_drop(message, status);
        if (request != NULL) {
            ucp_request_finish(request, status);
        }
    }
    result = ucp_request_return(request, &adjusted);
    ucp_leave(worker);
    return result;
}

void ucp_am_data_release(ucp_worker_h worker, void *data)
{
    struct ucp_recv_desc *message = ucp_message_of_body(data);

    ucp_enter(worker);
    ucs_list_del(&message->unexpected.in_order);
    ucp_message_drop(message, UCS_OK);
    ucp_leave(worker);
}
