/*
 * When the service thread stands in for an application that has stopped polling its port.
 *
 * It does so when a peer on this host asks, when the port owes work, and when a socket has input.
 * Timers tell it whether the application has polled lately; an idle port sets none.
 */
#include "port.h"

#include "fabric/fabric.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/epoll.h>

#define FAST_TICK   (2 * SKIFF_MILLISECOND)
#define SOCKET_TICK (10 * SKIFF_MILLISECOND)
#define CHORES_TICK SKIFF_SECOND
#define LINGER      (100 * SKIFF_MICROSECOND) /* a peer's next request is often that close */
#define LONGEST_GO  (2 * SKIFF_MILLISECOND)   /* then the other ports get their turn */

enum {
    CALM_TICKS = 32
}; /* ticks stay fast for a while, as speeding them up is a system call */

static void tick_within(struct skiff_port *port, uint64_t delay)
{
    if (port->tick.deadline == 0 || port->tick.deadline > skiff_now() + delay) {
        skiff_timer_set(&port->tick, delay);
    }
}

void skiff_port_start_owing(struct skiff_port *port)
{
    /* Sequentially consistent, against slow_down: it sees the debt or we see that it stopped. */
    atomic_store(&port->owes_work, true);
    if (!atomic_load(&port->ticks_fast)) {
        skiff_service_lock();
        atomic_store(&port->ticks_fast, true);
        port->calm_ticks = 0;
        tick_within(port, FAST_TICK);
        skiff_service_unlock();
    }
}

void skiff_port_settle(struct skiff_port *port)
{
    skiff_store(&port->owes_work,
                port->active_fabric != NULL && skiff_fabric_is_busy(port->active_fabric));
}

void skiff_port_want_chores(struct skiff_port *port)
{
    if (!skiff_load(&port->has_chores)) {
        skiff_service_lock();
        skiff_store(&port->has_chores, true);
        port->chores_done_at = skiff_now();
        tick_within(port, SOCKET_TICK);
        skiff_service_unlock();
    }
}

unsigned skiff_port_take_attention(struct skiff_port *port, bool by_application)
{
    const unsigned kept = by_application ? 0 : SKIFF_ATTENTION_SERVED;
    const unsigned reasons = atomic_fetch_and(&port->attention, kept) & ~kept;

    if (reasons & SKIFF_ATTENTION_SERVED) {
        skiff_store(&port->doorbell->away, false);
    }
    return reasons;
}

/* A provider may serve a peer's copy in software, and no completion tells of that work. */
static bool serve_once(struct skiff_port *port)
{
    const bool fabric_stirs =
        port->active_fabric != NULL && !skiff_fabric_can_sleep(port->active_fabric);
    const unsigned fabric_polls = port->fabric_polls;

    return port->settings.serve(port) || (fabric_stirs && port->fabric_polls != fabric_polls);
}

/* Returns whether there was work, and leaves is_wanted set if there may be more. */
static bool serve(struct skiff_port *port)
{
    const uint64_t started = skiff_now();
    uint64_t worked_at = 0;
    uint64_t now;

    do {
        const bool worked = serve_once(port);

        now = skiff_now();
        if (worked) {
            worked_at = now;
        } else if (worked_at != 0) {
            sched_yield();
        }
    } while (now - worked_at < LINGER && now - started < LONGEST_GO &&
             skiff_load(&port->lock.waiters) == 0);

    if (worked_at != 0) {
        skiff_store(&port->doorbell->away, true);
        skiff_port_alert(port, SKIFF_ATTENTION_SERVED);
    }
    port->is_wanted = now - worked_at < LINGER;
    return worked_at != 0;
}

void skiff_port_stand_in_soon(struct skiff_port *port)
{
    port->is_wanted = true;
    port->seen_visits = skiff_load(&port->visits);
    tick_within(port, FAST_TICK);
}

bool skiff_port_stand_in(struct skiff_port *port)
{
    bool worked = false;

    if (port->settings.serve == NULL) {
        port->is_wanted = false;
    } else if (skiff_lock_borrow(&port->lock)) {
        worked = serve(port);
        port->seen_visits = skiff_load(&port->visits);
        skiff_lock_return(&port->lock);
        if (port->is_wanted) {
            tick_within(port, skiff_load(&port->lock.waiters) == 0 ? 0 : FAST_TICK);
        }
    } else {
        skiff_port_stand_in_soon(port);
    }
    return worked;
}

static void watch_input(struct skiff_port *port, uint32_t events)
{
    skiff_watch_change(&port->sockets, events);
    if (port->fabric_events.fd >= 0) {
        skiff_watch_change(&port->fabric_events, events);
    }
}

static void take_input(struct skiff_port *port)
{
    /* An application that is back, or that this input wakes, gets a tick to read it itself. */
    if (skiff_load(&port->visits) != port->seen_visits || skiff_load(&port->doorbell->armed) ||
        !skiff_port_stand_in(port)) {
        watch_input(port, 0);
        tick_within(port, SOCKET_TICK);
    }
}

void skiff_port_sockets_ready(struct skiff_watch *watch)
{
    take_input(ucs_container_of(watch, struct skiff_port, sockets));
}

static void fabric_ready(struct skiff_watch *watch)
{
    take_input(ucs_container_of(watch, struct skiff_port, fabric_events));
}

ucs_status_t skiff_port_watch_fabric(struct skiff_port *port, int fd)
{
    struct epoll_event readable = {.events = EPOLLIN};
    struct skiff_watch *watch = &port->fabric_events;
    ucs_status_t status = UCS_OK;

    skiff_service_lock();
    if (watch->fd >= 0 && port->sleep_fd >= 0) {
        epoll_ctl(port->sleep_fd, EPOLL_CTL_DEL, watch->fd, NULL);
    }
    skiff_watch_close(watch);
    if (fd >= 0) {
        /* A watch owns its descriptor, and the provider owns this one. */
        fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
        if (fd < 0 || skiff_watch_open(watch, fd, port->sockets.events, fabric_ready) != UCS_OK ||
            (port->sleep_fd >= 0 && epoll_ctl(port->sleep_fd, EPOLL_CTL_ADD, fd, &readable) != 0)) {
            status = skiff_system_error("watch the fabric");
            skiff_watch_close(watch);
        }
    }
    skiff_service_unlock();
    return status;
}

static void slow_down(struct skiff_port *port)
{
    atomic_store(&port->ticks_fast, false);
    if (atomic_load(&port->owes_work)) {
        atomic_store(&port->ticks_fast, true);
    }
}

void skiff_port_tick(struct skiff_timer *timer)
{
    struct skiff_port *port = ucs_container_of(timer, struct skiff_port, tick);
    const unsigned visits = skiff_load(&port->visits);
    const bool has_sockets = skiff_load(&port->socket_count) != 0;
    const uint64_t now = skiff_now();

    if (skiff_load(&port->owes_work)) {
        port->calm_ticks = 0;
        atomic_fetch_or(&port->attention, SKIFF_ATTENTION_TICK);
    } else if (++port->calm_ticks > CALM_TICKS) {
        slow_down(port);
    }
    if (skiff_load(&port->has_chores) && now - port->chores_done_at >= CHORES_TICK) {
        port->chores_done_at = now;
        atomic_fetch_or(&port->attention, SKIFF_ATTENTION_CHORES);
    }

    if (visits != port->seen_visits) {
        port->seen_visits = visits;
        port->is_wanted = false;
        watch_input(port, 0);
    } else if (port->settings.serve != NULL) {
        if (port->is_wanted || (skiff_load(&port->attention) & ~SKIFF_ATTENTION_SERVED) ||
            (has_sockets && port->sockets.events == 0)) {
            skiff_port_stand_in(port);
        }
        watch_input(port, has_sockets && !port->is_wanted ? EPOLLIN : 0);
    }

    if (port->is_wanted || skiff_load(&port->ticks_fast)) {
        tick_within(port, FAST_TICK);
    } else if (skiff_load(&port->socket_count) != 0 && port->sockets.events == 0) {
        tick_within(port, SOCKET_TICK);
    } else if (skiff_load(&port->has_chores)) {
        tick_within(port, CHORES_TICK);
    }
}
