/* A UCT endpoint: connecting it, sending on it, and the requests that wait for room. */
#include "adapter.h"

#include <uct/wireup/wireup.h>

#include <stdlib.h>
#include <string.h>

static struct ep *ep_of(uct_ep_h handle)
{
    return ucs_derived_of(handle, struct ep);
}

static ucs_list_link_t *place_of(uct_pending_req_t *request)
{
    return (ucs_list_link_t *)(void *)request->priv;
}

static uct_pending_req_t *take_request(struct ep *ep)
{
    return ucs_container_of(ucs_list_pop(&ep->pending), uct_pending_req_t, priv);
}

static void start_waiting(struct ep *ep)
{
    if (ucs_list_is_empty(&ep->in_waiting)) {
        ucs_list_add_tail(&iface_of(ep->super.iface)->waiting_eps, &ep->in_waiting);
    }
}

static void stop_waiting(struct ep *ep)
{
    ucs_list_del(&ep->in_waiting);
    ucs_list_head_init(&ep->in_waiting);
}

static ucs_status_t connect_to(uct_ep_h handle, const void *address)
{
    struct iface *iface = iface_enter(handle->iface);
    struct ep *ep = ep_of(handle);
    struct skiff_address peer;
    ucs_status_t status = ep->link != NULL ? uct_refuse("the endpoint is already connected")
                                           : uct_iface_find_peer(iface, address, &peer);

    if (status == UCS_OK) {
        status = ep->status = skiff_link_dial(&iface->port, &peer, 0, 0, &ep->link);
    }
    iface_leave(iface);
    return status;
}

ucs_status_t uct_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p)
{
    ucs_status_t status = UCS_OK;
    struct iface *iface;
    struct ep *ep;

    if (!(params->field_mask & UCT_EP_PARAM_FIELD_IFACE) || params->iface == NULL) {
        return uct_refuse("uct_ep_create needs UCT_EP_PARAM_FIELD_IFACE");
    }
    ep = malloc(sizeof(*ep));
    if (ep == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *ep = (struct ep){.super.iface = params->iface, .status = UCS_ERR_NOT_CONNECTED};
    ucs_list_head_init(&ep->pending);
    ucs_list_head_init(&ep->in_waiting);
    iface = iface_enter(params->iface);
    if (params->field_mask & UCT_EP_PARAM_FIELD_IFACE_ADDR) {
        status = connect_to(&ep->super, params->iface_addr);
    }
    if (status == UCS_OK) {
        ucs_list_add_tail(&iface->eps, &ep->in_iface);
        *ep_p = &ep->super;
    } else {
        free(ep);
    }
    iface_leave(iface);
    return status;
}

void uct_ep_destroy(uct_ep_h handle)
{
    struct iface *iface = iface_enter(handle->iface);
    struct ep *ep = ep_of(handle);

    if (!ucs_list_is_empty(&ep->pending)) {
        ucs_warn("a UCT endpoint is destroyed with pending requests: purge them first");
    }
    if (iface->served_ep == ep) {
        iface->served_ep = NULL;
    }
    ucs_list_del(&ep->in_waiting);
    ucs_list_del(&ep->in_iface);
    free(ep);
    iface_leave(iface);
}

/* Messages go to an interface, whichever of its endpoints was named. */
ucs_status_t uct_ep_get_address(uct_ep_h handle, uct_ep_addr_t *address)
{
    return uct_iface_get_address(handle->iface, (uct_iface_addr_t *)address);
}

ucs_status_t uct_ep_connect_to_ep(uct_ep_h handle, const uct_device_addr_t *dev_addr UNUSED,
                                  const uct_ep_addr_t *ep_addr)
{
    return connect_to(handle, ep_addr);
}

void uct_eps_lose_link(struct iface *iface, struct skiff_link *link)
{
    struct ep *ep;

    ucs_list_for_each(ep, &iface->eps, in_iface) {
        if (ep->link == link) {
            ep->link = NULL;
            ep->status = skiff_load(&link->status);
            start_waiting(ep);
        }
    }
    skiff_link_close(link);
}

static bool is_behind_requests(const struct ep *ep)
{
    return !ucs_list_is_empty(&ep->pending) && iface_of(ep->super.iface)->served_ep != ep;
}

/* A socket gets no new frame while it holds an old one, so a flush can be a pending request. */
static void *find_room(struct ep *ep, size_t length)
{
    struct skiff_link *link = ep->link;

    if (link != NULL && link->owner == NULL && skiff_link_start(link)) {
        link->owner = iface_of(ep->super.iface);
    }
    return link != NULL && link->owner != NULL && link_drain(link)
               ? skiff_link_reserve(link, length)
               : NULL;
}

/* `pack` writes at most `room` bytes. Returns how many, or an error. */
static ssize_t send_frame(uct_ep_h handle, uint8_t id, size_t room, uct_pack_callback_t pack,
                          void *arg)
{
    struct iface *iface = iface_enter(handle->iface);
    struct ep *ep = ep_of(handle);
    ssize_t result;
    void *frame;

    if (id >= UCT_AM_ID_MAX || room > UCT_MESSAGE_MAX) {
        result = uct_refuse("an active message needs an id below %lu and at most %d bytes, not id "
                            "%u and %zu bytes",
                            UCT_AM_ID_MAX, UCT_MESSAGE_MAX, id, room);
    } else if (is_behind_requests(ep) || (frame = find_room(ep, room)) == NULL) {
        result = ep->status == UCS_OK ? UCS_ERR_NO_RESOURCE : ep->status;
    } else if ((size_t)(result = (ssize_t)pack(frame, arg)) > room) {
        result = uct_refuse("the pack callback wrote %zd bytes, more than max_bcopy", result);
    } else {
        skiff_link_commit(ep->link, id, (size_t)result);
        link_drain(ep->link);
    }
    iface_leave(iface);
    return result;
}

ssize_t uct_ep_send_packed(uct_ep_h handle, uint8_t id, uct_pack_callback_t pack, void *arg,
                           unsigned flags UNUSED)
{
    return send_frame(handle, id, UCT_MESSAGE_MAX, pack, arg);
}

struct pieces {
    const void *header;
    size_t header_length;
    const uct_iov_t *iov;
    size_t count;
};

static char *append(char *end, const void *bytes, size_t length)
{
    return length == 0 ? end : mempcpy(end, bytes, length);
}

static size_t gather(void *frame, void *arg)
{
    const struct pieces *pieces = arg;
    char *end = append(frame, pieces->header, pieces->header_length);

    for (size_t i = 0; i < pieces->count; i++) {
        const uct_iov_t *iov = &pieces->iov[i];

        for (unsigned item = 0; item < iov->count; item++) {
            end = append(end, UCS_PTR_BYTE_OFFSET(iov->buffer, item * iov->stride), iov->length);
        }
    }
    return (size_t)(end - (char *)frame);
}

ucs_status_t uct_ep_send(uct_ep_h handle, uint8_t id, const void *header, unsigned header_length,
                         const uct_iov_t *iov, size_t count, unsigned flags UNUSED,
                         uct_completion_t *comp UNUSED)
{
    struct pieces pieces = {header, header_length, iov, count};
    size_t length = header_length;
    ssize_t result;

    if (count > UCT_IOV_MAX) {
        return uct_refuse("an active message has %zu iov entries; the limit is %d", count,
                          UCT_IOV_MAX);
    }
    for (size_t i = 0; i < count; i++) {
        /* Both factors are bounded, so that an absurd length cannot wrap round to a valid one. */
        length += ucs_min(iov[i].length, (size_t)INT32_MAX / UCT_IOV_MAX) * iov[i].count;
    }
    result = send_frame(handle, id, length, gather, &pieces);
    return result < 0 ? (ucs_status_t)result : UCS_OK;
}

ucs_status_t uct_ep_send_short(uct_ep_h handle, uint8_t id, uint64_t header, const void *payload,
                               unsigned length)
{
    const uct_iov_t iov = {.buffer = (void *)payload, .length = length, .count = 1};

    return uct_ep_send(handle, id, &header, sizeof(header), &iov, 1, 0, NULL);
}

ucs_status_t uct_ep_send_iov(uct_ep_h handle, uint8_t id, const uct_iov_t *iov, size_t count)
{
    return uct_ep_send(handle, id, NULL, 0, iov, count, 0, NULL);
}

/* No operation outlasts its call, so UCT_FLUSH_FLAG_CANCEL has nothing to cancel. */
ucs_status_t uct_ep_drain(uct_ep_h handle, unsigned flags, uct_completion_t *comp)
{
    struct iface *iface = iface_enter(handle->iface);
    struct ep *ep = ep_of(handle);
    ucs_status_t status = UCS_OK;

    if (flags != UCT_FLUSH_FLAG_LOCAL) {
        status = flags == UCT_FLUSH_FLAG_CANCEL ? UCS_OK : UCS_ERR_UNSUPPORTED;
    } else if (ep->status != UCS_OK) {
        status = ep->status;
    } else if (is_behind_requests(ep)) {
        status = UCS_ERR_NO_RESOURCE;
    } else if (!link_drain(ep->link)) {
        status = comp == NULL ? UCS_INPROGRESS : UCS_ERR_NO_RESOURCE;
    }
    iface_leave(iface);
    return status;
}

ucs_status_t uct_ep_queue(uct_ep_h handle, uct_pending_req_t *request, unsigned flags UNUSED)
{
    struct iface *iface = iface_enter(handle->iface);
    struct ep *ep = ep_of(handle);
    /* After UCS_ERR_BUSY the caller sends again, which is also how it learns of a failure. */
    const bool must_wait =
        ep->status == UCS_OK && (is_behind_requests(ep) || find_room(ep, UCT_MESSAGE_MAX) == NULL);

    if (must_wait) {
        ucs_list_add_tail(&ep->pending, place_of(request));
        start_waiting(ep);
    }
    iface_leave(iface);
    return must_wait ? UCS_OK : UCS_ERR_BUSY;
}

void uct_ep_purge(uct_ep_h handle, uct_pending_purge_callback_t purge, void *arg)
{
    struct iface *iface = iface_enter(handle->iface);

    while (!ucs_list_is_empty(&ep_of(handle)->pending)) {
        uct_pending_req_t *request = take_request(ep_of(handle));

        if (purge != NULL) {
            purge(request, arg);
        }
    }
    iface_leave(iface);
}

/* A request may free itself, and may destroy the endpoint, which clears served_ep. */
static unsigned run_requests(struct iface *iface, struct ep *ep)
{
    ucs_status_t status = UCS_OK;
    unsigned count = 0;

    iface->served_ep = ep;
    while (status == UCS_OK && !ucs_list_is_empty(&ep->pending) &&
           find_room(ep, UCT_MESSAGE_MAX) != NULL) {
        uct_pending_req_t *request = take_request(ep);

        status = request->func(request);
        count += status == UCS_OK || status == UCS_INPROGRESS;
        if (iface->served_ep == NULL) {
            return count;
        }
        if (status != UCS_OK) {
            ucs_list_add_head(&ep->pending, place_of(request));
        }
    }
    iface->served_ep = NULL;
    if (!ucs_list_is_empty(&ep->pending)) {
        start_waiting(ep);
    }
    return count;
}

unsigned uct_eps_serve(struct iface *iface)
{
    unsigned count = 0;

    /* An endpoint that goes back to waiting joins the end, and has no second turn. */
    for (size_t turns = ucs_list_length(&iface->waiting_eps);
         turns > 0 && !ucs_list_is_empty(&iface->waiting_eps); turns--) {
        struct ep *ep = ucs_list_head(&iface->waiting_eps, struct ep, in_waiting);

        stop_waiting(ep);
        if (ep->status == UCS_OK) {
            count += run_requests(iface, ep);
        } else if (iface->error_handler != NULL) {
            iface->error_handler(iface->error_argument, &ep->super, ep->status);
            count++;
        }
    }
    return count;
}
