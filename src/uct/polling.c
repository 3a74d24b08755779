/*
 * Which links a poll reads, and how a port sleeps.
 *
 * Links with recent traffic are hot, and are read on every poll. The peer of a cold link rings the
 * port's doorbell, so an idle poll costs the same with any number of peers.
 */
#include "port.h"

#include "fabric/fabric.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
    ALWAYS_HOT = 2,
    READ_WITHOUT_ASKING = 2, /* for so few sockets, a read is cheaper than epoll and a read */
};

/* Waiting this long before a sleep at most doubles its cost, and often saves it. */
#define WAKE_UP_COST (10 * SKIFF_MICROSECOND)

static void heat_group(const struct skiff_port *port, unsigned group)
{
    struct skiff_link *link;

    ucs_list_for_each(link, &port->groups[group], in_group) {
        /* A sender that rings clears the flag, and will not ring again. */
        if (skiff_ring_has_frame(&link->rx) ||
            (!link->is_hot && !skiff_load(&link->shm.mine->wants_doorbell))) {
            skiff_link_heat(link);
        }
    }
}

void skiff_port_answer_doorbell(struct skiff_port *port)
{
    for (uint64_t rung = atomic_exchange(&port->doorbell->rung, 0); rung != 0; rung &= rung - 1) {
        heat_group(port, (unsigned)__builtin_ctzll(rung));
    }
}

void skiff_port_sweep(struct skiff_port *port)
{
    for (unsigned group = 0; group < SKIFF_PORT_GROUPS; group++) {
        heat_group(port, group);
    }
}

void skiff_port_poll_sockets(struct skiff_port *port)
{
    struct epoll_event events[64];
    struct skiff_link *link;
    int count;

    if (port->active_fabric != NULL) {
        skiff_fabric_poll(port->active_fabric);
    }
    if (skiff_load(&port->socket_count) - (port->active_fabric != NULL) <= READ_WITHOUT_ASKING) {
        ucs_list_for_each(link, &port->socket_links, in_group) {
            link->tcp.readable = true;
            skiff_link_heat(link);
        }
        return;
    }
    count = epoll_wait(port->sockets.fd, events, ucs_static_array_size(events), 0);
    for (int i = 0; i < count; i++) {
        link = events[i].data.ptr;
        link->tcp.readable |= !!(events[i].events & ~EPOLLOUT);
        skiff_link_heat(link);
    }
}

/*
 * A sender puts no barrier between its frame and its look at wants_doorbell, unless we can sleep.
 * So a link stays hot for a round after we set that flag, and every round looks at all the rings
 * in case even that was too short.
 */
void skiff_port_cool(struct skiff_port *port)
{
    size_t hot_count = ucs_list_length(&port->hot);
    struct skiff_link *link;
    struct skiff_link *following;

    ucs_list_for_each_safe(link, following, &port->hot, in_hot) {
        if (hot_count <= ALWAYS_HOT || link->idle_rounds++ == 0) {
            continue;
        }
        if (link->shares_memory && !skiff_load(&link->shm.mine->wants_doorbell)) {
            atomic_store(&link->shm.mine->wants_doorbell, true);
        } else {
            link->is_hot = false;
            ucs_list_del(&link->in_hot);
        }
        hot_count--;
    }
    skiff_port_sweep(port);
}

static bool has_ring_input(const struct skiff_port *port)
{
    const struct skiff_link *link;

    ucs_list_for_each(link, &port->hot, in_hot) {
        if (link->shares_memory && skiff_ring_has_frame(&link->rx)) {
            return true;
        }
    }
    return skiff_load(&port->doorbell->rung) != 0;
}

/* Whether a ring has been busy since the last sleep, so that more is likely to follow. */
static bool expects_ring_input(const struct skiff_port *port)
{
    const struct skiff_link *link;

    ucs_list_for_each(link, &port->hot, in_hot) {
        if (link->shares_memory && !skiff_load(&link->shm.mine->wants_doorbell)) {
            return true;
        }
    }
    return false;
}

static bool gets_ring_input_soon(const struct skiff_port *port)
{
    const uint64_t deadline = skiff_now() + WAKE_UP_COST;

    while (!has_ring_input(port)) {
        if (skiff_now() > deadline) {
            return false;
        }
    }
    return true;
}

static bool has_input(const struct skiff_port *port)
{
    struct pollfd sockets = {.fd = port->sockets.fd, .events = POLLIN};

    return has_ring_input(port) ||
           (skiff_load(&port->attention) & (SKIFF_ATTENTION_NEWS | SKIFF_ATTENTION_SERVED)) ||
           (port->active_fabric != NULL && !skiff_fabric_can_sleep(port->active_fabric)) ||
           (skiff_load(&port->socket_count) != 0 && poll(&sockets, 1, 0) > 0);
}

ucs_status_t skiff_port_arm(struct skiff_port *port)
{
    struct skiff_link *link;
    eventfd_t signals;

    if ((expects_ring_input(port) && gets_ring_input_soon(port)) ||
        eventfd_read(port->wake_fd, &signals) == 0) {
        return UCS_ERR_BUSY;
    }
    ucs_list_for_each(link, &port->hot, in_hot) {
        if (link->shares_memory) {
            skiff_store(&link->shm.mine->wants_doorbell, true);
        }
    }
    skiff_store(&port->doorbell->armed, 2 * port->sleeps++ + 1);
    /* Whoever brings news after this point sees the flags; what came before, we see below. */
    atomic_thread_fence(memory_order_seq_cst);
    return has_input(port) ? UCS_ERR_BUSY : UCS_OK;
}

void skiff_port_wake(struct skiff_port *port)
{
    skiff_doorbell_wake(port->doorbell, port->wake_fd);
}

void skiff_port_alert(struct skiff_port *port, enum skiff_attention reason)
{
    atomic_fetch_or(&port->attention, reason);
    skiff_port_wake(port);
}
