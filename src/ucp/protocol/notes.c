/* Sending notes, and nudging a peer that leaves urgent frames unread. */
#include "protocol.h"

#define AWAY_PATIENCE    (2 * SKIFF_MICROSECOND)
#define LONGEST_PATIENCE (200 * SKIFF_MILLISECOND)

bool ucp_note_write(struct ucp_ep *ep, enum ucp_frame_type type, const struct ucp_note *note)
{
    const size_t offer_size =
        note->offer.kind == SKIFF_OFFER_NOTHING ? 0 : skiff_offer_size(&note->offer);
    char *frame = skiff_link_reserve(ep->link, offsetof(struct ucp_note, offer) + offer_size);

    if (frame == NULL) {
        return false;
    }
    memcpy(frame, note, offsetof(struct ucp_note, offer));
    ucp_copy_bytes(frame + offsetof(struct ucp_note, offer), &note->offer, offer_size);
    skiff_link_commit(ep->link, type, offsetof(struct ucp_note, offer) + offer_size);
    return true;
}

void ucp_note_send(struct ucp_ep *ep, enum ucp_frame_type type, const struct ucp_note *note)
{
    struct ucp_request *request;

    if (!ep->is_up) {
        return;
    }
    if (ucs_list_is_empty(&ep->notes) && ucp_note_write(ep, type, note)) {
        if (!skiff_link_holds_frames(ep->link)) {
            return;
        }
        /* Outside a poll, the application may not come back for a while. */
        if (!ep->worker->is_polling) {
            ep->link->transport->flush(ep->link);
        }
    } else if ((request = ucp_request_internal(ep, UCP_OP_NOTE)) != NULL) {
        request->note_type = type;
        request->note = *note;
        ucp_request_bind(request, ep, &ep->requests);
        ucs_list_add_tail(&ep->notes, &request->in_queue);
        ep->inline_below = 0;
    }
    ucp_ep_make_busy(ep);
}

void ucp_note_answer(struct ucp_ep *ep, enum ucp_frame_type type, uint64_t id, ucs_status_t status,
                     uint64_t value)
{
    struct ucp_note note;

    ucp_note_clear(&note);
    note.id = id;
    note.status = status;
    note.value = value;
    ucp_note_send(ep, type, &note);
}

void ucp_ep_urge(struct ucp_ep *ep, uint64_t patience)
{
    if (!ep->is_up || ep->link->transport->nudge == NULL) {
        return;
    }
    if (ep->urgent_position == 0) {
        ep->stalled_since = 0;
        ep->patience = patience;
        ucp_ep_make_busy(ep);
    } else if (ep->urgent_position != ep->link->tx.position) {
        ep->patience = ucs_min(ep->patience, patience);
    }
    ep->urgent_position = ep->link->tx.position;
}

void ucp_ep_check_urgency(struct ucp_ep *ep, bool at_once)
{
    struct skiff_link *link = ep->link;
    const uint64_t consumed = skiff_load(link->tx.consumed);
    uint64_t now;

    if (consumed >= ep->urgent_position) {
        ep->urgent_position = 0;
        return;
    }
    now = skiff_now();
    if (ep->stalled_since == 0 || consumed != ep->seen_consumed) {
        ep->stalled_since = now;
        ep->seen_consumed = consumed;
        if (ep->patience != UCP_LONG_PATIENCE) {
            ep->patience = skiff_shm_peer_is_away(link) ? AWAY_PATIENCE : UCP_SHORT_PATIENCE;
        }
    }
    if (at_once || now - ep->stalled_since >= ep->patience) {
        link->transport->nudge(link);
        ep->stalled_since = now;
        ep->patience = ucs_min(8 * ep->patience + UCP_SHORT_PATIENCE, LONGEST_PATIENCE);
    }
}
