/* An endpoint's queue of sends, and feeding it to the link. */
#include "protocol.h"

#include <stdlib.h>

bool ucp_send_lacks_credit(const struct ucp_ep *ep, const struct ucp_request *request)
{
    return ep->credit <= 0 && request->operation == UCP_OP_SEND && ucp_send_needs_credit(request) &&
           !(request->flags & UCP_REQUEST_OPENED);
}

static bool send_offer(struct ucp_ep *ep, struct ucp_request *request)
{
    const size_t heads = ucp_envelope_heads(&request->envelope);
    char *frame = skiff_link_reserve(ep->link, heads + sizeof(struct skiff_offer));
    struct skiff_offer offer;

    if (frame == NULL) {
        return false;
    }
    ucp_rendezvous_offer(request, ep, &offer);
    ucp_remote_lend(request, &offer);
    if (skiff_offer_names_device(&offer)) {
        ucp_gpu_send_begins(request);
    }
    ucp_frames_write_heads(request, frame);
    memcpy(frame + heads, &offer, skiff_offer_size(&offer));
    skiff_link_commit(ep->link, UCP_FRAME_ENVELOPE, heads + skiff_offer_size(&offer));
    if (request->envelope.kind == UCP_KIND_PUT) {
        ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    } else if (request->envelope.flags & UCP_ENVELOPE_MAY_FETCH) {
        ucp_ep_urge(ep, UCP_LONG_PATIENCE);
    }
    return true;
}

/* False while the send has to wait for credit, or for notes that the peer must see first. */
static bool prepare_envelope(struct ucp_ep *ep, struct ucp_request *request)
{
    if (!ucs_list_is_empty(&ep->notes)) {
        return false;
    }
    if (!(request->flags & UCP_REQUEST_PLANNED)) {
        ucp_plan_send(ep, request);
    }
    if (ucp_send_lacks_credit(ep, request)) {
        if (!ep->is_held_back) {
            return false;
        }
        if (request->staged == 0) {
            ucp_plan_rendezvous(request, true);
        }
    }
    if ((request->flags & UCP_REQUEST_SYNC) ||
        (request->envelope.flags & UCP_ENVELOPE_RENDEZVOUS)) {
        request->envelope.reply_id = ucp_request_id(request);
    }
    return ep->status == UCS_OK;
}

/* Returns whether the link has all of the request. */
static bool push(struct ucp_ep *ep, struct ucp_request *request)
{
    if (request->operation != UCP_OP_SEND) {
        return request->note_type == UCP_NOTE_NONE ||
               ucp_note_write(ep, request->note_type, &request->note);
    }
    if (!(request->flags & UCP_REQUEST_OPENED) && !prepare_envelope(ep, request)) {
        return false;
    }
    if (request->envelope.flags & UCP_ENVELOPE_RENDEZVOUS) {
        return send_offer(ep, request);
    }
    skiff_store(&request->path, ucp_framed_path(request));
    return ucp_frames_send(ep, request);
}

static void pushed(struct ucp_ep *ep, struct ucp_request *request)
{
    /* One-sided operations must not wait for the peer's application. */
    if (request->operation != UCP_OP_SEND || request->envelope.kind == UCP_KIND_PUT) {
        ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    }
    ucp_list_leave(&request->in_queue);
    if (request->id != 0) {
        request->flags |= UCP_REQUEST_AWAITS;
    } else if (!skiff_link_holds_frames(ep->link)) {
        ucp_request_finish(request, UCS_OK);
    } else {
        request->departure = ep->link->committed;
        ucs_list_add_tail(&ep->leaving, &request->in_queue);
    }
}

static void flush_link(struct ucp_ep *ep)
{
    struct skiff_link *link = ep->link;

    if (skiff_link_holds_frames(link)) {
        link->transport->flush(link);
    }
    ucp_send_finish_departed(ep);
}

void ucp_send_submit(struct ucp_ep *ep, struct ucp_request *request)
{
    const unsigned visit = skiff_load(&ep->worker->port.visits);

    ucp_request_bind(request, ep, &ep->requests);
    ucp_ep_connect(ep);
    if (ep->status != UCS_OK) {
        ucp_request_finish(request, ep->status);
    } else if (ep->is_up && ucs_list_is_empty(&ep->sends) && push(ep, request)) {
        pushed(ep, request);
        /* The first send since the last poll leaves at once; the rest of a burst go together. */
        if (skiff_link_holds_frames(ep->link) && ep->last_flush_visit != visit) {
            ep->last_flush_visit = visit;
            flush_link(ep);
        }
        if (skiff_link_holds_frames(ep->link) || !ucs_list_is_empty(&ep->leaving)) {
            ucp_ep_make_busy(ep);
            ucp_ep_make_unflushed(ep);
        }
    } else {
        ucs_list_add_tail(&ep->sends, &request->in_queue);
        ep->inline_below = 0;
        ucp_ep_make_busy(ep);
        ucp_ep_make_unflushed(ep);
    }
}

bool ucp_send_progress(struct ucp_ep *ep)
{
    const struct skiff_link *link = ep->link;
    const uint64_t before = link->tx.position + link->departed;

    while (!ucs_list_is_empty(&ep->notes)) {
        struct ucp_request *request = ucp_first_request(&ep->notes);

        if (!ucp_note_write(ep, request->note_type, &request->note)) {
            break;
        }
        ucp_request_finish(request, UCS_OK);
    }
    while (!ucs_list_is_empty(&ep->sends) && push(ep, ucp_first_request(&ep->sends))) {
        pushed(ep, ucp_first_request(&ep->sends));
    }
    if (!ucs_list_is_empty(&ep->sends) || !ucs_list_is_empty(&ep->notes)) {
        ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    }
    flush_link(ep);
    ucp_send_update_inline(ep);
    return link->tx.position + link->departed != before;
}

bool ucp_send_set_header(struct ucp_request *request, const void *header, size_t length)
{
    void *copy = length <= sizeof(request->short_header) ? request->short_header : malloc(length);

    if (copy == NULL) {
        return false;
    }
    ucp_copy_bytes(copy, header, length);
    request->header = copy;
    request->envelope.header_length = (uint16_t)length;
    request->flags |= copy != request->short_header ? UCP_REQUEST_OWNS_HEADER : 0;
    return true;
}

ucs_status_ptr_t ucp_send_message(struct ucp_ep *ep, const struct ucp_envelope *envelope,
                                  const void *header, const void *buffer, size_t count,
                                  uint32_t flags, const ucp_request_param_t *param)
{
    struct ucp_request *request;
    ucs_status_t status;

    if (ucs_unlikely(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        return UCS_STATUS_PTR(ucp_send_refuse_waiting(ep));
    }
    request = ucp_request_start(ep->worker, UCP_OP_SEND, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    request->flags |= flags;
    status = ucp_data_open(&request->data, buffer, count, param, false);
    ucp_send_address(request, envelope->kind, envelope->key);
    request->envelope.flags = envelope->flags;
    if (status == UCS_OK && !ucp_send_set_header(request, header, envelope->header_length)) {
        status = UCS_ERR_NO_MEMORY;
    }
    if (status == UCS_OK) {
        ucp_send_submit(ep, request);
    } else {
        ucp_request_finish(request, status);
    }
    return ucp_request_return(request, param);
}
