/*
 * How an endpoint comes up, fails and ends.
 *
 * Closing an endpoint gives up the user's handle; the link stays for as long as the peer uses it.
 * A link ends when neither side's user has it and nothing is under way, when one side forces it,
 * or when a client or its server closes. Failures are only recorded where they are found, and
 * the endpoint is purged later, where no caller is in the middle of using it.
 */
#include <ucp/rma/rma.h>

void ucp_ep_fail(struct ucp_ep *ep, ucs_status_t status)
{
    if (ep->status == UCS_OK) {
        ep->status = status;
        ep->is_up = false;
        ep->inline_below = 0;
        ucp_ep_make_busy(ep);
    }
}

void ucp_ep_link_up(struct ucp_ep *ep)
{
    if (ep->is_up || ep->status != UCS_OK) {
        return;
    }
    ep->is_up = true;
    ep->transport = ep->link->transport;
    ucp_send_update_inline(ep);
    if (!ucs_list_is_empty(&ep->rma.deferred)) {
        ucp_ep_make_busy(ep);
    }
}

void ucp_ep_take_news(struct skiff_link *link, enum skiff_link_state state)
{
    struct ucp_worker *worker = ucs_container_of(link->port, struct ucp_worker, port);
    const ucs_status_t status = skiff_load(&link->status);
    struct ucp_ep *ep = link->owner;

    if (ep == NULL) {
        ep = ucp_ep_find(worker, link->key);
        /* One that has ended stays so; the peer has made its own anew, or is about to fail. */
        if (ep != NULL ? ep->status != UCS_OK : (ep = ucp_ep_new(worker, &link->key)) == NULL) {
            skiff_link_close(link);
            return;
        }
        ep->link = link;
        link->owner = ep;
    }
    if (state == SKIFF_LINK_UP) {
        ucp_ep_link_up(ep);
    }
    if (status != UCS_OK) {
        while (ep->is_up && ucp_receive_frames(ep, UINT32_MAX) != 0) {
            skiff_link_read_again(link);
        }
        ucp_ep_fail(ep, status);
    }
}

static bool has_copies(const ucs_list_link_t *owner)
{
    const struct ucp_request *request;

    ucs_list_for_each(request, owner, in_owner) {
        if (request->data.place.device != NULL) {
            return true;
        }
    }
    return false;
}

static void finish_all(ucs_list_link_t *owner, ucs_status_t status)
{
    while (!ucs_list_is_empty(owner)) {
        ucp_request_finish(ucs_list_head(owner, struct ucp_request, in_owner), status);
    }
}

/* Ends the stream receives whose data was in transit. The others may yet be served. */
static void finish_stream_transfers(struct ucp_ep *ep)
{
    ucs_list_link_t *place = ep->stream.receives.prev;

    /* From the back: none can leave the list before the first does. */
    while (place != &ep->stream.receives) {
        struct ucp_request *request = ucs_container_of(place, struct ucp_request, in_owner);

        place = place->prev;
        if ((request->flags & UCP_REQUEST_MATCHED) && !(request->flags & UCP_REQUEST_SETTLING)) {
            ucp_request_finish(request, ep->status);
        }
    }
}

static bool may_have_lost_puts(const struct ucp_ep *ep)
{
    const struct skiff_link *link = ep->link;

    return ep->rma.is_unconfirmed && !ep->peer_has_closed &&
           !(link != NULL && link->shares_memory &&
             skiff_load(link->tx.consumed) == link->tx.position);
}

void ucp_ep_purge(struct ucp_ep *ep, ucs_status_t status)
{
    struct ucp_worker *worker = ep->worker;

    if (ep->is_purged) {
        return;
    }
    ucp_ep_fail(ep, status);
    /* No buffer goes back to its user while a GPU, or the peer, may still be writing it. */
    if (has_copies(&ep->requests) || has_copies(&ep->rma.operations) ||
        has_copies(&ep->stream.receives)) {
        skiff_copier_drain(&worker->copier);
    }
    skiff_imports_drop_peer(&worker->copier, (uintptr_t)ep);
    if (may_have_lost_puts(ep)) {
        ep->rma.unreported = ep->status;
    }
    if (ep->link != NULL) {
        skiff_link_close(ep->link);
        ep->link = NULL;
    }
    ep->is_purged = true;
    ep->sink = NULL;
    ep->urgent_position = 0;
    ep->rma.is_unconfirmed = false;
    ucp_list_leave(&ep->in_held);
    finish_all(&ep->requests, ep->status);
    finish_all(&ep->rma.operations, ep->status);
    finish_stream_transfers(ep);
    ucp_stream_progress(ep);
    if (ep->is_users && ep->error_handler != NULL) {
        ucs_list_add_tail(&worker->alarms, &ep->in_alarms);
    }
    if (ep->close_request != NULL) {
        ucp_request_finish(ep->close_request, UCS_OK);
        ep->close_request = NULL;
    }
}

static bool is_idle(const struct ucp_ep *ep)
{
    return ucs_list_is_empty(&ep->requests) && ucs_list_is_empty(&ep->rma.operations) &&
           !ucp_ep_has_output(ep);
}

/* The peer has closed its side. A client or server hears of that as an error. */
static bool is_over(const struct ucp_ep *ep)
{
    const struct ucp_request *request;

    /* A reply handle does not reopen a closed endpoint. Stream data is for one yet to be made. */
    if (ep->names == NULL) {
        return (!ep->is_users || ep->is_closed) && ep->references == 0 && is_idle(ep) &&
               ucs_list_is_empty(&ep->stream.receives) && ucs_list_is_empty(&ep->stream.messages);
    }
    /* Our sends will never be received now, but what we are receiving can still arrive. */
    ucs_list_for_each(request, &ep->requests, in_owner) {
        if (request->operation != UCP_OP_SEND || (request->flags & UCP_REQUEST_INTERNAL)) {
            return false;
        }
    }
    return ucs_list_length(&ep->stream.receives) == ucs_list_length(&ep->stream.waiting);
}

bool ucp_ep_review(struct ucp_ep *ep)
{
    if (ucs_likely(ep->status == UCS_OK && !ep->peer_has_closed)) {
        return true;
    }
    if (ep->status != UCS_OK || is_over(ep)) {
        ucp_ep_fail(ep, UCS_ERR_CONNECTION_RESET);
        ep->is_winding_down = ep->link != NULL && !skiff_link_wind_down(ep->link);
        if (!ep->is_winding_down) {
            ucp_ep_purge(ep, ep->status);
        }
    }
    /* Stream data waits for the user to create this endpoint. */
    if (!ep->is_purged || ep->is_users || ep->references != 0 ||
        !ucs_list_is_empty(&ep->stream.messages) || !ucs_list_is_empty(&ep->stream.receives)) {
        return true;
    }
    ucp_ep_free(ep);
    return false;
}

static void flushed_for_close(struct ucp_request *flush)
{
    struct ucp_ep *ep = flush->user_data;
    struct ucp_request *goodbye;

    if (ep->status == UCS_OK && (goodbye = ucp_request_internal(ep, UCP_OP_NOTE)) != NULL) {
        goodbye->note_type = UCP_NOTE_GOODBYE;
        goodbye->note = (struct ucp_note){0};
        ucp_send_submit(ep, goodbye);
    }
    /* If the endpoint has failed, the purge finishes the close, after all else. */
    if (ep->status == UCS_OK) {
        ucp_request_finish(ep->close_request, UCS_OK);
        ep->close_request = NULL;
    }
}

static void close_ep(struct ucp_ep *ep, struct ucp_request *request, bool is_forced)
{
    struct ucp_request *flush;

    ep->is_users = false;
    ep->is_closed = true;
    ep->error_handler = NULL;
    ucp_list_leave(&ep->in_alarms);
    ucp_stream_discard(ep);
    ucp_ep_make_busy(ep);
    if (ep->is_purged) {
        ucp_request_finish(request, UCS_OK);
        return;
    }
    ep->close_request = request;
    /* The peer may dial before the purge, and its messages must not be lost for that. */
    if (ep->link == NULL && ep->is_listed) {
        HASH_DELETE(hh, ep->worker->eps_by_key, ep);
        ep->is_listed = false;
    }
    /* Nobody else depends on a link that was never dialled, or that a server has not answered. */
    if (is_forced || ep->link == NULL || (ep->names != NULL && !ep->is_up && is_idle(ep))) {
        ucp_ep_fail(ep, UCS_ERR_CANCELED);
        if (is_forced && ep->link != NULL) {
            skiff_link_abandon(ep->link);
        }
    } else if (ep->status == UCS_OK && (flush = ucp_request_internal(ep, UCP_OP_FLUSH)) != NULL) {
        flush->callback = (ucp_any_function)flushed_for_close;
        flush->user_data = ep;
        ucp_flush_submit(ep, flush);
    }
    if (ep->status != UCS_OK && !ep->worker->is_polling) {
        ucp_ep_review(ep);
    }
}

ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    struct ucp_request *request;
    ucs_status_ptr_t result;

    if (worker->port.fork_generation != skiff_fork_generation) {
        return NULL;
    }
    ucp_enter(worker);
    request = ucp_request_start(worker, UCP_OP_CLOSE, param);
    if (request != NULL) {
        close_ep(ep, request, ucp_param_flags(param) & UCP_EP_CLOSE_FLAG_FORCE);
    }
    result = ucp_request_return(request, param);
    ucp_leave(worker);
    return result;
}
