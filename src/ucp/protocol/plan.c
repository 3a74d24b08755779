/* Choosing how a message travels: inline, eager or by rendezvous. */
#include "protocol.h"

#include <ucs/sys/string.h>

enum {
    /* Rendezvous pays once a process can read the other's memory; else it only saves memory. */
    ATTACH_FROM = 12 * 1024 + 1,
    ATTACH_FROM_ON_AMD = 64 * 1024, /* whose cores pass cache lines over twice as fast */
    LEND_FROM = 96 * 1024,          /* below this, a few packets beat the round trip of a read */
    STREAM_FROM = 256 * 1024 + 1,
    STREAM_FROM_ON_NETWORK = 1024 * 1024 + 1, /* where a round trip adds about a tenth */
    SMALL_BYTES = 8192, /* a send up to this size completes with no receive posted */
    INLINE_BELOW = 8192 + 56,
};

/* A peer that is reading frees a frame in less time. */
#define READER_PAUSE (3 * SKIFF_MICROSECOND)

static bool has_quick_rings(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

static size_t rendezvous_threshold(const struct ucp_ep *ep, const struct ucp_data *data)
{
    const size_t setting = ep->worker->context->rendezvous_from;

    if (setting != UCS_MEMUNITS_AUTO) {
        return ucs_max(setting, (size_t)1);
    }
    if (ep->link->transport->lend != NULL && data->layout == UCP_DATATYPE_CONTIG) {
        return LEND_FROM;
    }
    if (data->place.device != NULL) {
        return ucp_gpu_can_share(ep, data) ? 1 : STREAM_FROM;
    }
    if (!ep->link->shares_memory) {
        return STREAM_FROM_ON_NETWORK;
    }
    if (!ep->link->shm.can_attach || data->layout != UCP_DATATYPE_CONTIG) {
        return STREAM_FROM;
    }
    return ucs_min((size_t)(has_quick_rings() ? ATTACH_FROM_ON_AMD : ATTACH_FROM),
                   ep->link->tx.mask / 2);
}

void ucp_send_update_inline(struct ucp_ep *ep)
{
    const struct ucp_data plain = {.layout = UCP_DATATYPE_CONTIG};

    ep->inline_below = ep->is_up && ep->link->shares_memory && ucs_list_is_empty(&ep->sends) &&
                               ucs_list_is_empty(&ep->notes)
                           ? ucs_min(rendezvous_threshold(ep, &plain), (size_t)INLINE_BELOW)
                           : 0;
}

void ucp_plan_rendezvous(struct ucp_request *request, bool may_fetch)
{
    request->envelope.flags |= UCP_ENVELOPE_RENDEZVOUS;
    if (may_fetch && !(request->flags & UCP_REQUEST_SYNC)) {
        request->envelope.flags |= UCP_ENVELOPE_MAY_FETCH;
    }
}

/* Then every processor has enough to do, and one copy is cheaper than two. */
static bool has_many_busy_peers(const struct skiff_port *port)
{
    return port->hot.next->next != &port->hot && port->hot.next->next->next != &port->hot;
}

/*
 * Quick rings beat the kernel's copy for longer messages too. But a rendezvous goes on while we
 * compute, so the ring is better only if it takes the whole message now, or its reader is at work.
 */
static bool ring_takes_whole(struct ucp_ep *ep, const struct ucp_request *request)
{
    const struct skiff_ring *ring = &ep->link->tx;
    const uint64_t end = ring->position + request->total + request->total / 32;
    uint64_t deadline = 0;

    if (!has_quick_rings() || !ep->link->shares_memory || request->data.place.device != NULL ||
        request->total > (ring->mask + 1) / 2 || has_many_busy_peers(&ep->worker->port)) {
        return false;
    }
    for (uint64_t read; (read = skiff_load(ring->consumed)) + ring->mask + 1 < end;) {
        if (read != ep->stopped_at) {
            ep->stopped_at = read;
            deadline = skiff_now() + READER_PAUSE;
        } else if (skiff_now() > deadline) {
            return false;
        }
    }
    return true;
}

/*
 * In a train of messages, quick rings also beat the kernel's copy at sizes that they cannot hold,
 * since the round trips overlap. That takes both processors, so neither may have other work.
 */
bool ucp_plan_prefers_ring(const struct ucp_ep *ep, const struct ucp_request *receive)
{
    const ucs_list_link_t *busy = &ep->worker->busy_eps;
    const bool has_large_ring = ep->link->tx.mask >= 2 * (uint64_t)ATTACH_FROM_ON_AMD;
    const bool follows_another = receive->in_owner.prev != receive->owner;

    return has_quick_rings() && has_large_ring && follows_another && busy->next == busy->prev &&
           ep->link->shm.peer_helps && !skiff_shm_peer_is_away(ep->link);
}

void ucp_plan_send(struct ucp_ep *ep, struct ucp_request *request)
{
    const size_t length = request->total;
    const bool is_automatic = ep->worker->context->rendezvous_from == UCS_MEMUNITS_AUTO;

    request->flags |= UCP_REQUEST_PLANNED;
    request->envelope.length = length;
    request->staged = 0;
    if (ucp_data_is_generic(&request->data)) {
        request->envelope.flags |= UCP_ENVELOPE_PACKED;
    }
    /* An eager send that is answered must have left whole by then, so it must be one frame. */
    if (!(request->flags & UCP_REQUEST_EAGER) &&
        ((length >= rendezvous_threshold(ep, &request->data) &&
          !(is_automatic && ring_takes_whole(ep, request))) ||
         ((request->flags & UCP_REQUEST_SYNC) &&
          (length > SMALL_BYTES / 2 || request->data.layout != UCP_DATATYPE_CONTIG)))) {
        ucp_plan_rendezvous(request, request->envelope.kind == UCP_KIND_STREAM ||
                                         (is_automatic && length <= SMALL_BYTES));
    }
}
