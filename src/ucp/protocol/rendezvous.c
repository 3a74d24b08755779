/* The rendezvous that all large transfers share, and its path through host memory. See wire.h. */
#include "protocol.h"

#include <stdlib.h>

enum {
    BOTH_WAYS_ALONE = 512 * 1024
};

void ucp_rendezvous_offer(const struct ucp_request *request, const struct ucp_ep *ep,
                          struct skiff_offer *offer)
{
    const struct ucp_data *data = &request->data;

    if (data->place.device != NULL ? ucp_gpu_can_share(ep, data) : ep->link->shares_memory) {
        skiff_offer_make(offer, &data->place, ucp_data_contiguous(data),
                         ep->link->shm.same_process);
    } else {
        offer->kind = SKIFF_OFFER_NOTHING;
        offer->address = 0;
    }
}

void ucp_rendezvous_answer(struct ucp_ep *ep, uint64_t sender, ucs_status_t status)
{
    if (sender != 0) {
        ucp_note_answer(ep, UCP_NOTE_FINISHED, sender, status, 0);
    }
}

void ucp_transfer_wind_up(struct ucp_request *request)
{
    /* That the message was too long, or that its datatype failed, is no fault of the sender's. */
    if (request->flags & UCP_REQUEST_OWES_ANSWER) {
        ucp_rendezvous_answer(request->ep, request->peers_id,
                              request->operation == UCP_OP_SINK ? request->result : UCS_OK);
    }
    if (request->flags & UCP_REQUEST_GPU_SEND) {
        ucp_gpu_send_ends(request);
    }
    if (request->flags & UCP_REQUEST_LENDS) {
        request->ep->transport->end_loan(request->loan);
    }
    if (request->flags & UCP_REQUEST_OWNS_HEADER) {
        free((void *)request->header);
    }
}

/* Leaves the transfer to the sender. With `may_share`, it may use our GPU memory. */
static void say_ready(struct ucp_request *request, bool may_share)
{
    struct ucp_ep *ep = request->ep;
    struct ucp_note ready = {
        .id = request->peers_id, .reply_id = ucp_request_id(request), .length = request->total};

    if (may_share && ucp_gpu_can_share(ep, &request->data)) {
        ucp_rendezvous_offer(request, ep, &ready.offer);
    }
    request->flags = (request->flags & ~UCP_REQUEST_OWES_ANSWER) | UCP_REQUEST_AWAITS;
    ucp_note_send(ep, UCP_NOTE_READY, &ready);
    ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
}

static bool is_sending(const struct ucp_ep *ep)
{
    return !ucs_list_is_empty(&ep->requests) &&
           ucs_list_head(&ep->requests, struct ucp_request, in_owner)->operation == UCP_OP_SEND;
}

static bool start_pull(struct ucp_request *request, const struct skiff_offer *offer)
{
    struct ucp_ep *ep = request->ep;
    const struct ucp_data *data = &request->data;
    char *to = ucp_data_contiguous(data);

    if (offer->kind != SKIFF_OFFER_HOST || !ep->link->shm.can_attach ||
        data->place.device != NULL || (!is_sending(ep) && ucp_plan_prefers_ring(ep, request))) {
        return false;
    }
    if (ucp_data_is_generic(data) && ucp_sink_bounce(request)) {
        to = data->bounce;
    }
    if (to == NULL) {
        return false;
    }
    skiff_store(&request->path, ucp_direct_path(request));
    request->pull =
        (struct skiff_shared_copy){(uintptr_t)to, offer->address, request->total, 0, false};
    /* In an exchange of two messages, each side has just time for its own. */
    if (request->total > BOTH_WAYS_ALONE || !ucs_list_is_empty(&ep->pulls) || !is_sending(ep)) {
        skiff_shared_copy_open(ep->link, &request->pull, !ucs_list_is_empty(&ep->pulls));
    }
    if (request->pull.ticket != 0) {
        ucp_note_send(ep, UCP_NOTE_HELP,
                      &(struct ucp_note){.id = request->peers_id,
                                         .address = request->pull.to,
                                         .length = request->total,
                                         .value = request->pull.ticket});
    }
    ucs_list_add_tail(&ep->pulls, &request->in_queue);
    ucp_ep_make_busy(ep);
    return true;
}

void ucp_rendezvous_receive(struct ucp_request *request, struct ucp_ep *ep, uint64_t sender,
                            const struct skiff_offer *offer)
{
    if (!ep->is_up) {
        ucp_request_finish(request, ep->status);
        return;
    }
    ucp_request_bind(request, ep, &ep->requests);
    request->flags |= UCP_REQUEST_RECEIVES | UCP_REQUEST_OWES_ANSWER;
    request->peers_id = sender;
    request->offset = 0;
    request->total = ucs_min(request->info.length, request->data.length);
    if (request->total == 0) {
        ucp_request_finish(request, UCS_OK);
    } else if (!start_pull(request, offer) && !ucp_gpu_pull(request, offer) &&
               !ucp_remote_copy(request, offer, false)) {
        say_ready(request, skiff_offer_names_device(offer));
    }
}

bool ucp_rendezvous_progress(struct ucp_ep *ep)
{
    struct ucp_request *request;
    struct ucp_request *following;
    bool moved = false;

    ucs_list_for_each_safe(request, following, &ep->pulls, in_queue) {
        const ucs_status_t status = request->operation == UCP_OP_SEND
                                        ? UCS_INPROGRESS
                                        : skiff_shared_copy_lead(ep->link, &request->pull);

        if (status == UCS_INPROGRESS) {
            continue;
        }
        moved = true;
        if (skiff_shm_peer_has_closed(ep->link)) {
            ucp_request_finish(request, UCS_ERR_CONNECTION_RESET);
        } else if (status == UCS_OK) {
            ucp_request_finish(request, UCS_OK);
        } else {
            ucp_list_leave(&request->in_queue);
            say_ready(request, false);
        }
    }
    /* Only now help the peer, which may have had the time to finish alone. */
    ucs_list_for_each_safe(request, following, &ep->pulls, in_queue) {
        if (request->operation == UCP_OP_SEND) {
            const struct ucp_note *help = &request->note;

            ucp_list_leave(&request->in_queue);
            skiff_shared_copy_help(ep->link, &(struct skiff_shared_copy){
                                                 help->address, (uintptr_t)request->data.buffer,
                                                 help->length, help->value, true});
        }
    }
    return moved;
}

struct ucp_request *ucp_rendezvous_answered(struct ucp_ep *ep, uint64_t id, bool receives)
{
    struct ucp_request *request = ucp_request_by_id(ep, id);

    if (request == NULL || !(request->flags & UCP_REQUEST_AWAITS) ||
        (receives ? !(request->flags & UCP_REQUEST_RECEIVES) : request->operation != UCP_OP_SEND)) {
        ucp_protocol_error(ep, "an answer that nothing waits for");
        return NULL;
    }
    request->flags &= ~UCP_REQUEST_AWAITS;
    ucp_list_leave(&request->in_queue);
    return request;
}

void ucp_rendezvous_take_finished(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_rendezvous_answered(ep, note->id, false);

    if (request != NULL) {
        if (skiff_load(&request->path) == NULL) {
            skiff_store(&request->path, ucp_direct_path(request));
        }
        ucp_request_finish(request, (ucs_status_t)note->status);
    }
}

void ucp_rendezvous_take_help(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_request_by_id(ep, note->id);

    if (request != NULL && request->operation == UCP_OP_SEND &&
        (request->flags & UCP_REQUEST_AWAITS) && ep->link->shares_memory &&
        request->data.layout == UCP_DATATYPE_CONTIG && note->length <= request->data.length) {
        memcpy(&request->note, note, offsetof(struct ucp_note, offer));
        ucp_list_join(&ep->pulls, &request->in_queue);
        ucp_ep_make_busy(ep);
    }
}

void ucp_rendezvous_stream(struct ucp_request *request)
{
    /* A put is over only once its bytes are in the target's memory. */
    const bool awaits_answer = request->envelope.kind == UCP_KIND_PUT;

    request->envelope = (struct ucp_envelope){.kind = UCP_KIND_DATA, .key = request->peers_id};
    request->flags &= ~(UCP_REQUEST_PLANNED | UCP_REQUEST_OPENED | UCP_REQUEST_SYNC);
    request->flags |= UCP_REQUEST_EAGER | (awaits_answer ? UCP_REQUEST_SYNC : 0);
    request->offset = 0;
    ucp_request_drop_id(request);
    ucp_send_submit(request->ep, request);
}

void ucp_rendezvous_serve(struct ucp_request *request, const struct ucp_note *ready)
{
    request->peers_id = ready->reply_id;
    if (!ucp_gpu_serve(request, &ready->offer)) {
        ucp_rendezvous_stream(request);
    }
}

void ucp_rendezvous_take_ready(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_rendezvous_answered(ep, note->id, false);

    if (request != NULL && note->length > request->total) {
        ucp_protocol_error(ep, "a demand for more than was offered");
    } else if (request != NULL) {
        request->total = note->length;
        ucp_rendezvous_serve(request, note);
    }
}

void ucp_rendezvous_take_data(const struct ucp_arrival *arrival)
{
    struct ucp_request *request = ucp_rendezvous_answered(arrival->ep, arrival->envelope.key, true);

    if (request != NULL && arrival->envelope.length != request->total) {
        ucp_protocol_error(arrival->ep, "another length than was agreed");
    } else if (request != NULL) {
        request->peers_id = arrival->envelope.reply_id;
        request->flags |= request->peers_id != 0 ? UCP_REQUEST_OWES_ANSWER : 0;
        ucp_receive_payload(request, arrival);
    }
}
