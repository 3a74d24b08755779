/*
 * A port: one worker's place on the network. It owns the worker's lock, its address and its
 * links, tells it which links to read, puts it to sleep, and stands in for it while it is away.
 */
#ifndef SKIFF_UCT_PORT_H
#define SKIFF_UCT_PORT_H

#include "link/link.h"
#include "lock.h"
#include "wireup/address.h"

enum skiff_path {
    SKIFF_PATH_SELF = 1 << 0,
    SKIFF_PATH_SHM = 1 << 1,
    SKIFF_PATH_CMA = 1 << 2,
    SKIFF_PATH_TCP = 1 << 3,
    SKIFF_PATH_CUDA_COPY = 1 << 4,
    SKIFF_PATH_CUDA_IPC = 1 << 5,
    SKIFF_PATH_FABRIC = 1 << 6,
    SKIFF_PATH_SOFT_FABRIC = 1 << 7, /* also on a provider with no RDMA hardware */
    SKIFF_PATHS_ON_SOCKETS = SKIFF_PATH_TCP | SKIFF_PATH_FABRIC,
};

struct skiff_port_settings {
    unsigned paths;
    const struct skiff_net_devices *devices; /* outlives the port */
    unsigned first_tcp_port;                 /* 0 for any */
    unsigned last_tcp_port;
    uint64_t peer_timeout;
    bool many_threads;
    bool can_sleep;

    /* Does the port's work on the service thread, with its lock. Returns whether there was any. */
    bool (*serve)(struct skiff_port *port);
};

/* Why the port's user should leave its fast path. */
enum skiff_attention {
    SKIFF_ATTENTION_NEWS = 1 << 0,   /* see skiff_port_next_news */
    SKIFF_ATTENTION_SERVED = 1 << 1, /* the service thread has stood in */
    SKIFF_ATTENTION_TICK = 1 << 2,   /* a few milliseconds have passed while work was owed */
    SKIFF_ATTENTION_CHORES = 1 << 3, /* a second has passed, and the port has chores */
};

enum {
    SKIFF_PORT_GROUPS = 64
};

/* A listening socket. One with an owner takes clients; the others are the port's own. */
struct skiff_listener {
    struct skiff_watch socket;
    struct skiff_timer pause;
    struct skiff_port *port;
    void *owner;
};

struct skiff_port {
    struct skiff_lock lock;
    atomic_uint attention;
    atomic_uint visits;       /* counts the application's polls */
    atomic_uint socket_count; /* an active fabric counts as one */
    atomic_bool owes_work;
    atomic_bool has_chores;
    struct skiff_doorbell *doorbell;
    ucs_list_link_t hot; /* the links that every poll reads */
    ucs_list_link_t socket_links;
    struct skiff_fabric *active_fabric; /* NULL while no link uses it */
    unsigned fabric_polls;
    ucs_list_link_t groups[SKIFF_PORT_GROUPS]; /* shared-memory links, by doorbell bit */

    struct skiff_port_settings settings;
    struct skiff_address address;
    unsigned fork_generation;
    unsigned sleeps;
    int doorbell_fd;
    int wake_fd;                /* an eventfd, if the port can sleep */
    int sleep_fd;               /* an epoll set of wake_fd and the next two */
    struct skiff_watch sockets; /* an epoll set of the TCP links */
    /* Not in that set: a provider nests its own sets, and Linux allows only five levels. */
    struct skiff_watch fabric_events;

    /* Under the service lock. */
    struct skiff_listener listeners[1 + SKIFF_ROUTES_MAX];
    unsigned listener_count;
    struct skiff_fabric *fabric; /* NULL until a link has asked for it */
    struct skiff_link *links_by_key;
    ucs_list_link_t links;
    ucs_list_link_t strangers; /* accepted links that have proved nothing yet */
    unsigned stranger_count;
    ucs_list_link_t news;

    /* The state of standin.c. */
    struct skiff_timer tick;
    atomic_bool ticks_fast;
    bool is_wanted;
    unsigned calm_ticks;
    unsigned seen_visits;
    uint64_t chores_done_at;
};

ucs_status_t skiff_port_open(struct skiff_port *port, const struct skiff_port_settings *settings);

/* Closes the links that are left, too. The caller does not hold the port's lock. */
void skiff_port_close(struct skiff_port *port);

/* Keeps the service thread from standing in, for good. */
void skiff_port_retire(struct skiff_port *port);

/*
 * Returns a link that has come up, failed to, lost its peer or been requested by a client; or
 * NULL. A link in state UP may be used from now on.
 */
struct skiff_link *skiff_port_next_news(struct skiff_port *port, enum skiff_link_state *state);

void skiff_port_answer_doorbell(struct skiff_port *port);
void skiff_port_poll_sockets(struct skiff_port *port);

/* Has polls read the link from now on. */
static inline void skiff_link_heat(struct skiff_link *link)
{
    link->idle_rounds = 0;
    if (!link->is_hot) {
        link->is_hot = true;
        ucs_list_add_tail(&link->port->hot, &link->in_hot);
    }
}

/* Puts every ring that has frames on the hot list, doorbell or not. */
void skiff_port_sweep(struct skiff_port *port);

/* Takes links that have been idle since the last calls off the hot list. */
void skiff_port_cool(struct skiff_port *port);

/* Puts every link that may have frames on the hot list. */
static inline void skiff_port_gather(struct skiff_port *port)
{
    if (ucs_unlikely(skiff_load(&port->doorbell->rung) != 0)) {
        skiff_port_answer_doorbell(port);
    }
    if (skiff_load(&port->socket_count) != 0) {
        skiff_port_poll_sockets(port);
    }
}

/* UCS_OK if sleep_fd will become readable on the next event; UCS_ERR_BUSY if there is one now. */
ucs_status_t skiff_port_arm(struct skiff_port *port);

static inline void skiff_port_disarm(struct skiff_port *port)
{
    skiff_store(&port->doorbell->armed, 0);
}

/* Ends the sleep of an armed port. Any thread may call it. */
void skiff_port_wake(struct skiff_port *port);

/* Raises `reason` and wakes the port. Any thread may call it. */
void skiff_port_alert(struct skiff_port *port, enum skiff_attention reason);

/* Returns the reasons raised since the last call. */
unsigned skiff_port_take_attention(struct skiff_port *port, bool by_application);

/* Whether the service thread should carry on if the application stops polling. */
void skiff_port_start_owing(struct skiff_port *port);

static inline void skiff_port_owe(struct skiff_port *port)
{
    if (!skiff_load(&port->owes_work)) {
        skiff_port_start_owing(port);
    }
}

/* The user has nothing more to do, so the port owes no work unless its fabric does. */
void skiff_port_settle(struct skiff_port *port);

/* Asks for SKIFF_ATTENTION_CHORES, until the user clears has_chores. */
void skiff_port_want_chores(struct skiff_port *port);

/* Reports the links whose peers have timed out. A chore. */
void skiff_port_check_peers(struct skiff_port *port);

/* Marks the peer as gone, and puts the link in the news. Any thread may call it. */
void skiff_link_report_loss(struct skiff_link *link, ucs_status_t status);

/* Starts using a link that is connected, ahead of its news. Returns whether it is up. */
bool skiff_link_start(struct skiff_link *link);

/* Lets skiff_link_close drop what has not been sent. */
static inline void skiff_link_abandon(struct skiff_link *link)
{
    skiff_store(&link->status, UCS_ERR_CANCELED);
}

/* Begins to end a link. Returns whether skiff_link_close can do the rest without a long wait. */
static inline bool skiff_link_wind_down(struct skiff_link *link)
{
    return link->channel == NULL || link->transport->wind_down(link);
}

/* When this returns, the peer no longer writes into any buffer that it was lent. */
void skiff_link_close(struct skiff_link *link);

static inline unsigned skiff_link_group(const struct skiff_link *link)
{
    return (unsigned)(link->key.peer + link->key.number) % SKIFF_PORT_GROUPS;
}

/* The rest is for the transports and the wire-up, under the service lock. */

struct skiff_link *skiff_link_new(struct skiff_port *port);
struct skiff_link *skiff_link_find(struct skiff_port *port, struct skiff_link_key key);
ucs_status_t skiff_link_list(struct skiff_link *link, struct skiff_link_key key);
void skiff_link_announce(struct skiff_link *link);

/* Stands in at once if the application is outside the library. Returns whether that did work. */
bool skiff_port_stand_in(struct skiff_port *port);

/* Stands in at the next tick, unless the application polls first. */
void skiff_port_stand_in_soon(struct skiff_port *port);

/* Has the descriptor wake the port and its stand-in, in place of any other. -1 is none. */
ucs_status_t skiff_port_watch_fabric(struct skiff_port *port, int fd);

void skiff_port_tick(struct skiff_timer *timer);
void skiff_port_sockets_ready(struct skiff_watch *watch);

#endif
