/* A UCT worker, and the poll that delivers an interface's messages and sends what it holds. */
#include "adapter.h"

#include <limits.h>
#include <stdlib.h>

enum {
    FRAMES_PER_POLL = 64, /* of one link, so that a flood starves nothing else */
    POLLS_PER_COOLING = 16384,
};

static unsigned deliver(struct iface *iface, struct skiff_link *link, unsigned limit)
{
    struct skiff_frame frame;
    unsigned count = 0;

    for (; count < limit && skiff_link_next(link, &frame); count++) {
        if (frame.type < UCT_AM_ID_MAX && frame.length <= UCT_MESSAGE_MAX &&
            iface->handlers[frame.type].call != NULL) {
            iface->handlers[frame.type].call(iface->handlers[frame.type].arg, frame.data,
                                             frame.length, 0);
        } else {
            ucs_warn("dropped an active message with id %u, which has no handler", frame.type);
        }
    }
    if (count != 0) {
        skiff_link_release(link);
    }
    return count;
}

static unsigned attend(struct iface *iface)
{
    const unsigned reasons = skiff_port_take_attention(&iface->port, true);
    enum skiff_link_state state;
    struct skiff_link *link;
    unsigned count = 0;

    if (reasons & SKIFF_ATTENTION_CHORES) {
        skiff_port_check_peers(&iface->port);
    }
    for (; (link = skiff_port_next_news(&iface->port, &state)) != NULL; count++) {
        link->owner = state == SKIFF_LINK_UP ? iface : NULL;
        if (skiff_load(&link->status) != UCS_OK) {
            while (state == SKIFF_LINK_UP && deliver(iface, link, UINT_MAX) != 0) {
                skiff_link_read_again(link);
            }
            uct_eps_lose_link(iface, link);
        }
    }
    return count;
}

/* A callback that polls its own interface gets nothing. */
unsigned uct_iface_poll(uct_iface_h handle)
{
    struct iface *iface = iface_enter(handle);
    struct skiff_port *port = &iface->port;
    struct skiff_link *link;
    unsigned count = 0;

    if (!iface->is_polling) {
        iface->is_polling = true;
        skiff_store(&port->visits, skiff_load(&port->visits) + 1);
        if (skiff_load(&port->visits) % POLLS_PER_COOLING == 0) {
            skiff_port_cool(port);
        }
        if (skiff_load(&port->attention) != 0) {
            count += attend(iface);
        }
        skiff_port_gather(port);
        ucs_list_for_each(link, &port->hot, in_hot) {
            count += deliver(iface, link, FRAMES_PER_POLL);
            link_drain(link);
        }
        count += uct_eps_serve(iface);
        iface->is_polling = false;
    }
    iface_leave(iface);
    return count;
}

ucs_status_t uct_iface_drain(uct_iface_h handle, unsigned flags, uct_completion_t *comp)
{
    struct skiff_link *link;
    struct iface *iface;
    bool is_drained = true;

    if (comp != NULL || flags != UCT_FLUSH_FLAG_LOCAL) {
        return UCS_ERR_UNSUPPORTED;
    }
    iface = iface_enter(handle);
    ucs_list_for_each(link, &iface->port.socket_links, in_group) {
        is_drained &= link_drain(link);
    }
    iface_leave(iface);
    return is_drained ? UCS_OK : UCS_INPROGRESS;
}

void uct_iface_enable(uct_iface_h handle, unsigned flags)
{
    struct iface *iface = iface_enter(handle);

    iface->progress_flags |= flags & (UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    iface_leave(iface);
}

void uct_iface_disable(uct_iface_h handle, unsigned flags)
{
    struct iface *iface = iface_enter(handle);

    iface->progress_flags &= ~flags;
    iface_leave(iface);
}

static unsigned poll_worker(void *argument)
{
    struct worker *worker = argument;
    struct iface *iface;
    unsigned count = 0;

    if (skiff_lock_enter_politely(&worker->lock)) {
        ucs_list_for_each(iface, &worker->ifaces, in_worker) {
            count += iface->progress_flags != 0 ? uct_iface_poll(&iface->super) : 0;
        }
        skiff_lock_leave(&worker->lock);
    }
    return count;
}

ucs_status_t uct_worker_create(ucs_async_context_t *async, ucs_thread_mode_t thread_mode,
                               uct_worker_h *worker_p)
{
    struct worker *worker;

    if (async == NULL || (unsigned)thread_mode >= UCS_THREAD_MODE_LAST) {
        return uct_refuse("uct_worker_create needs an async context and a known thread mode");
    }
    worker = calloc(1, sizeof(*worker));
    if (worker == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    worker->super.progress_q.fast_elems[0] = (ucs_callbackq_elem_t){poll_worker, worker};
    skiff_lock_init(&worker->lock, thread_mode == UCS_THREAD_MODE_MULTI);
    ucs_list_head_init(&worker->ifaces);
    *worker_p = &worker->super;
    return UCS_OK;
}

void uct_worker_destroy(uct_worker_h handle)
{
    struct worker *worker = ucs_derived_of(handle, struct worker);

    if (ucs_list_is_empty(&worker->ifaces)) {
        free(worker);
    } else {
        ucs_diag("a UCT worker is destroyed before its interfaces, and stays allocated");
    }
}
