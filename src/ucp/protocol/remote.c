/* Transfers that the transport copies by itself, from or to memory that the peer has lent. */
#include "protocol.h"

/* Below this, registering a buffer costs more than sending it in frames. */
enum {
    LOAN_FROM = 8192
};

bool ucp_remote_buffer(struct ucp_worker *worker, const struct ucp_data *data, size_t length,
                       struct skiff_buffer *buffer)
{
    *buffer = (struct skiff_buffer){ucp_data_contiguous(data), length, &data->place};
    /* A lane makes the application's own copies end before they return, as the network needs. */
    return buffer->address != NULL &&
           (data->place.device == NULL ||
            skiff_copier_lane(&worker->copier, data->place.device) != NULL);
}

void ucp_remote_lend(struct ucp_request *request, struct skiff_offer *offer)
{
    struct skiff_link *link = request->ep->link;
    struct skiff_buffer buffer;

    if (link->transport->lend != NULL && request->total >= LOAN_FROM &&
        ucp_remote_buffer(request->worker, &request->data, request->total, &buffer) &&
        (request->loan = link->transport->lend(link, &buffer, 0, SKIFF_LOAN_READ, offer)) != NULL) {
        request->flags |= UCP_REQUEST_LENDS;
    }
}

bool ucp_remote_copy(struct ucp_request *request, const struct skiff_offer *offer, bool is_write)
{
    struct ucp_ep *ep = request->ep;
    struct skiff_buffer local = {NULL, request->total, &request->data.place};

    if (offer->kind != SKIFF_OFFER_LENT || ep->link->transport->copy == NULL) {
        return false;
    }
    if (ucp_data_is_generic(&request->data) && !is_write && ucp_sink_bounce(request)) {
        local.address = request->data.bounce;
    } else if (!ucp_remote_buffer(ep->worker, &request->data, request->total, &local)) {
        return false;
    }
    request->remote =
        (struct skiff_remote_copy){local, offer->address, offer->key, is_write, UCS_OK};
    if (!ep->link->transport->copy(ep->link, &request->remote)) {
        return false;
    }
    skiff_store(&request->path, ucp_direct_path(request));
    ucs_list_add_tail(&ep->copies, &request->in_queue);
    ucp_ep_make_busy(ep);
    return true;
}

/* A copy that has failed waits for the endpoint's end, which knows the cause. */
bool ucp_remote_progress(struct ucp_ep *ep)
{
    bool moved = false;

    while (!ucs_list_is_empty(&ep->copies) &&
           ucp_first_request(&ep->copies)->remote.status == UCS_OK) {
        ucp_request_finish(ucp_first_request(&ep->copies), UCS_OK);
        moved = true;
    }
    return moved;
}
