/* Keeping messages, at about their size, until something takes them. */
#include "message.h"

#include <stdlib.h>

enum {
    CLASS_BYTES = 64,
    SPARE_BYTES_MAX = 4 << 20, /* freed messages are reused, so steady traffic allocates nothing */
};

static size_t *account_of(struct ucp_recv_desc *message)
{
    return message->envelope.kind == UCP_KIND_AM ? &message->worker->queued_am_bytes
                                                 : &message->worker->unexpected_bytes;
}

static void charge(struct ucp_recv_desc *message, size_t bytes)
{
    message->charge += bytes;
    *account_of(message) += bytes;
}

void ucp_message_uncharge(struct ucp_recv_desc *message)
{
    *account_of(message) -= message->charge;
    message->charge = 0;
}

static void place_body(struct ucp_recv_desc *message, char *earliest, size_t alignment)
{
    char *body = earliest + sizeof(void *);

    message->body = body + (-(uintptr_t)body & (alignment - 1));
    memcpy(message->body - sizeof(void *), &message, sizeof(void *));
}

static size_t alignment_of(const struct ucp_worker *worker, const struct ucp_envelope *envelope)
{
    return envelope->kind == UCP_KIND_AM ? worker->am_alignment : sizeof(void *);
}

static struct ucp_recv_desc *allocate(struct ucp_worker *worker,
                                      const struct ucp_envelope *envelope, size_t body_size)
{
    const size_t header_size = ucp_envelope_heads(envelope) - sizeof(*envelope);
    const size_t alignment = alignment_of(worker, envelope);
    const size_t size_class = ucs_div_round_up(sizeof(struct ucp_recv_desc) + header_size +
                                                   ucs_max(alignment, sizeof(void *)) + body_size,
                                               CLASS_BYTES);
    const bool is_reusable = size_class < UCP_MESSAGE_CLASSES;
    struct ucp_recv_desc *message = is_reusable ? worker->spare_messages[size_class] : NULL;

    if (message != NULL) {
        worker->spare_messages[size_class] = (struct ucp_recv_desc *)message->body;
        worker->spare_message_bytes -= size_class * CLASS_BYTES;
    } else if ((message = malloc(size_class * CLASS_BYTES)) == NULL) {
        return NULL;
    }
    ucs_list_head_init(&message->in_fetchable);
    message->worker = worker;
    message->ep = NULL;
    message->envelope = *envelope;
    message->has_waited = message->is_abandoned = message->is_in_handler = false;
    message->size_class = is_reusable ? (uint16_t)size_class : 0;
    message->charge = message->taken = 0;
    message->claimant = NULL;
    message->fetched = NULL;
    charge(message, size_class * CLASS_BYTES);
    place_body(message, message->header + header_size, alignment);
    return message;
}

static void release(struct ucp_recv_desc *message)
{
    struct ucp_worker *worker = message->worker;
    const size_t size = (size_t)message->size_class * CLASS_BYTES;

    message->is_abandoned = true;
    ucp_list_leave(&message->in_fetchable);
    if (message->state == UCP_MESSAGE_FILLING || message->is_in_handler) {
        return;
    }
    ucp_message_uncharge(message);
    if (message->ep != NULL) {
        message->ep->references--;
        ucp_ep_may_end(message->ep);
    }
    if (message->fetched != NULL) {
        free(message->fetched);
    }
    if (size != 0 && worker->spare_message_bytes < SPARE_BYTES_MAX) {
        message->body = (char *)worker->spare_messages[message->size_class];
        worker->spare_messages[message->size_class] = message;
        worker->spare_message_bytes += size;
    } else {
        free(message);
    }
    if (!ucs_list_is_empty(&worker->held_eps) || !ucs_list_is_empty(&worker->fetchable)) {
        ucp_credit_resume(worker);
    }
}

static void filled(struct ucp_request *sink)
{
    struct ucp_recv_desc *message = sink->user_data;

    message->state = sink->result == UCS_OK ? UCP_MESSAGE_WHOLE : UCP_MESSAGE_LOST;
    message->status = sink->result;
    if (message->claimant != NULL) {
        ucp_message_deliver(message, message->claimant);
    } else if (message->is_abandoned) {
        release(message);
    } else if (message->envelope.kind == UCP_KIND_STREAM) {
        ucp_ep_make_busy(sink->ep);
    }
}

/* A request that fills the message's body, or NULL. */
static struct ucp_request *start_filling(struct ucp_recv_desc *message, struct ucp_ep *ep)
{
    struct ucp_request *sink = ucp_request_internal(ep, UCP_OP_SINK);

    message->state = sink != NULL ? UCP_MESSAGE_FILLING : UCP_MESSAGE_LOST;
    message->status = UCS_ERR_NO_MEMORY;
    if (sink != NULL) {
        sink->callback = (ucp_any_function)filled;
        sink->user_data = message;
        sink->info.length = message->envelope.length;
        ucp_data_set_host(&sink->data, message->body, message->envelope.length);
        ucp_request_bind(sink, ep, &ep->requests);
    }
    return sink;
}

struct ucp_recv_desc *ucp_message_keep(const struct ucp_arrival *arrival)
{
    const struct ucp_envelope *envelope = &arrival->envelope;
    struct ucp_ep *ep = arrival->ep;
    struct ucp_recv_desc *message = allocate(
        ep->worker, envelope, arrival->offer != NULL ? sizeof(*arrival->offer) : envelope->length);
    struct ucp_request *sink;

    if (message == NULL) {
        ucs_error("no memory to keep a message of %zu bytes", (size_t)envelope->length);
        ucp_ep_fail(ep, UCS_ERR_NO_MEMORY);
        return NULL;
    }
    ucp_copy_bytes(message->header, arrival->header, envelope->header_length);
    if (arrival->offer != NULL || envelope->reply_id != 0 ||
        (envelope->flags & UCP_ENVELOPE_REPLY)) {
        message->ep = ep;
        ep->references++;
    }
    if (arrival->offer != NULL) {
        message->state = UCP_MESSAGE_REMOTE;
        memcpy(message->body, arrival->offer, skiff_offer_size(arrival->offer));
        if ((envelope->flags & UCP_ENVELOPE_MAY_FETCH) && envelope->kind != UCP_KIND_AM) {
            ucs_list_add_tail(&ep->worker->fetchable, &message->in_fetchable);
            ucp_worker_owe(ep->worker);
        }
    } else if (arrival->payload_length == envelope->length) {
        message->state = UCP_MESSAGE_WHOLE;
        ucp_copy_bytes(message->body, arrival->payload, envelope->length);
    } else if ((sink = start_filling(message, ep)) != NULL) {
        ucp_receive_payload(sink, arrival);
    }
    return message;
}

void ucp_message_fetch(struct ucp_recv_desc *message)
{
    const size_t alignment = alignment_of(message->worker, &message->envelope);
    const size_t size = ucs_max(alignment, sizeof(void *)) + message->envelope.length;
    const struct skiff_offer *offer = (const struct skiff_offer *)message->body;
    const uint64_t sender = message->envelope.reply_id;
    struct ucp_request *sink;

    ucp_list_leave(&message->in_fetchable);
    message->envelope.reply_id = 0;
    message->fetched = malloc(size);
    if (message->fetched == NULL) {
        message->state = UCP_MESSAGE_LOST;
        message->status = UCS_ERR_NO_MEMORY;
        ucp_rendezvous_answer(message->ep, sender, UCS_ERR_NO_MEMORY);
        return;
    }
    charge(message, size);
    place_body(message, message->fetched, alignment);
    if ((sink = start_filling(message, message->ep)) != NULL) {
        ucp_rendezvous_receive(sink, message->ep, sender, offer);
    }
}

void ucp_messages_fetch_waiting(struct ucp_worker *worker)
{
    const size_t budget = worker->context->unexpected_budget;
    struct ucp_recv_desc *message;
    struct ucp_recv_desc *following;

    ucs_list_for_each_safe(message, following, &worker->fetchable, in_fetchable) {
        if (worker->unexpected_bytes >= budget) {
            return;
        }
        if (message->envelope.length > budget) {
            ucp_list_leave(&message->in_fetchable);
        } else if (message->has_waited) {
            ucp_message_fetch(message);
        }
        message->has_waited = true;
    }
}

void ucp_message_deliver(struct ucp_recv_desc *message, struct ucp_request *request)
{
    const struct ucp_envelope *envelope = &message->envelope;

    ucp_receive_set_length(request, envelope->length);
    switch (message->state) {
    case UCP_MESSAGE_FILLING:
        message->claimant = request;
        return;
    case UCP_MESSAGE_REMOTE:
        ucp_rendezvous_receive(request, message->ep, envelope->reply_id,
                               (const struct skiff_offer *)message->body);
        break;
    case UCP_MESSAGE_WHOLE:
        ucp_rendezvous_answer(message->ep, envelope->reply_id, UCS_OK);
        request->total = envelope->length;
        skiff_store(&request->path, "copying an early message");
        ucp_sink_write(request, message->body, envelope->length);
        ucp_request_finish(request, UCS_OK);
        break;
    default:
        request->result = message->status;
        ucp_request_finish(request, message->status);
    }
    release(message);
}

void ucp_message_drop(struct ucp_recv_desc *message, ucs_status_t for_sender)
{
    if (!message->is_abandoned) {
        ucp_rendezvous_answer(message->ep, message->envelope.reply_id, for_sender);
    }
    release(message);
}

void ucp_messages_close(struct ucp_worker *worker)
{
    for (size_t i = 0; i < UCP_MESSAGE_CLASSES; i++) {
        while (worker->spare_messages[i] != NULL) {
            struct ucp_recv_desc *message = worker->spare_messages[i];

            worker->spare_messages[i] = (struct ucp_recv_desc *)message->body;
            free(message);
        }
    }
}
