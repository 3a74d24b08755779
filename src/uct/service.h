/*
 * The one service thread: it sleeps on descriptors and timers, and runs their functions with the
 * service lock held. Every call here except retain and release needs that lock, which is
 * recursive. A thread that holds a port's lock may take it; the service thread only ever tries
 * a port's lock.
 */
#ifndef SKIFF_UCT_SERVICE_H
#define SKIFF_UCT_SERVICE_H

#include "system.h"

#include <ucs/datastruct/list.h>

/* Owns a descriptor, which a forked child closes, so that peers notice the parent's death. */
struct skiff_watch {
    int fd; /* -1 when closed */
    uint32_t serial;
    uint32_t events;
    void (*ready)(struct skiff_watch *watch);
};

/* Starts out zeroed, apart from `expired`. */
struct skiff_timer {
    ucs_list_link_t link;
    uint64_t deadline; /* 0 when not set */
    void (*expired)(struct skiff_timer *timer);
};

/* Counts forks, so that a child can recognise objects that belong to its parent. */
extern unsigned skiff_fork_generation;

/* The thread runs while it has users. */
ucs_status_t skiff_service_retain(void);
void skiff_service_release(void);

void skiff_service_lock(void);
void skiff_service_unlock(void);

/* Takes over fd, also on failure. `events` are epoll's; with none, the descriptor is just owned. */
ucs_status_t skiff_watch_open(struct skiff_watch *watch, int fd, uint32_t events,
                              void (*ready)(struct skiff_watch *watch));
ucs_status_t skiff_watch_change(struct skiff_watch *watch, uint32_t events);
void skiff_watch_close(struct skiff_watch *watch);

/* Gives up the descriptor without closing it. */
int skiff_watch_detach(struct skiff_watch *watch);

/* Closes the next connection of a listening socket, even with no descriptor to spare. */
bool skiff_watch_turn_away(const struct skiff_watch *watch);

void skiff_timer_set(struct skiff_timer *timer, uint64_t delay);
void skiff_timer_cancel(struct skiff_timer *timer);

#endif
