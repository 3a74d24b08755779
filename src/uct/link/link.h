/*
 * A link: a reliable, ordered, two-way channel of frames between two ports, and the table that a
 * transport fills to provide one. Calls on a link need its port's lock.
 */
#ifndef SKIFF_UCT_LINK_H
#define SKIFF_UCT_LINK_H

#include "ring.h"

#include <uct/memory/memory.h>
#include <uct/service.h>

#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/types.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

struct skiff_link;
struct skiff_loan;
struct skiff_port;

struct skiff_buffer {
    char *address;
    size_t length;
    const struct skiff_place *place;
};

enum {
    SKIFF_LOAN_READ = 1 << 0,
    SKIFF_LOAN_WRITE = 1 << 1,
};

/* A copy from or to memory that the peer has lent. It must stay in place until it has ended. */
struct skiff_remote_copy {
    struct skiff_buffer local;
    uint64_t address;
    uint64_t key;
    bool is_write;
    ucs_status_t status; /* UCS_INPROGRESS until then. A failure also loses the link. */
};

struct skiff_transport {
    const char *name;
    size_t frame_max; /* up to SKIFF_FRAME_MAX; a ring also takes no more than half its size */

    /* The port starts or stops using an established link. */
    ucs_status_t (*attach)(struct skiff_link *link);
    void (*detach)(struct skiff_link *link);

    /* A link that shares memory needs none of these three: callers use its rings inline. */
    void *(*reserve)(struct skiff_link *link, size_t length);
    void (*commit)(struct skiff_link *link, unsigned type, size_t length);
    bool (*next)(struct skiff_link *link, struct skiff_frame *frame);

    /* Optional. Sends bytes without copying them and returns how many left. The caller goes on
     * with the rest before anything else. They arrive as frames of `type`, split anywhere. */
    size_t (*send_bulk)(struct skiff_link *link, unsigned type, const void *data, size_t length);

    /* Optional. Sends committed frames on their way. */
    void (*flush)(struct skiff_link *link);

    /* Asks for a wake-up when there is room to send again. False if there already is. */
    bool (*arm_for_room)(struct skiff_link *link);

    /* Optional. Has the peer's service thread look at the link. */
    void (*nudge)(struct skiff_link *link);

    /* The rest is for a transport with remote copies. */

    /* Lets the peer copy, and fills in the offer; or returns NULL. With `region` 0, the loan is the
     * caller's to end. Any other names a loan that lasts until skiff_fabric_recall. */
    struct skiff_loan *(*lend)(struct skiff_link *link, const struct skiff_buffer *buffer,
                               uint64_t region, unsigned access, struct skiff_offer *offer);
    void (*end_loan)(struct skiff_loan *loan);

    /* Starts a copy, unless the local buffer is out of the transport's reach. */
    bool (*copy)(struct skiff_link *link, struct skiff_remote_copy *copy);

    /* Begins the link's end. Returns whether all buffers are free, so that detach will not wait. */
    bool (*wind_down)(struct skiff_link *link);
};

extern const struct skiff_transport skiff_self_transport;
extern const struct skiff_transport skiff_shm_transport;
extern const struct skiff_transport skiff_tcp_transport;
extern const struct skiff_transport skiff_fabric_transport;

/* A copy that both processes work on: see link/shared_copy.c. */
struct skiff_claims {
    _Alignas(64) _Atomic uint64_t unclaimed;
    _Atomic uint32_t helped;
};

enum {
    SKIFF_LINK_CLAIMS = 56
};

/* What one side of a shared-memory link shows the other. */
struct skiff_side {
    SKIFF_APART _Atomic uint64_t consumed;
    SKIFF_APART atomic_bool wants_doorbell; /* this side may not be polling the ring */
    atomic_bool wants_room;                 /* this side sleeps until the peer consumes */
    atomic_bool closed;                     /* this side's buffers must no longer be touched */
    SKIFF_APART atomic_uint writes_into_peer;
    _Atomic uint64_t gpu_sends_since; /* since when sends from GPU memory have waited, or 0 */
    struct skiff_claims claims[SKIFF_LINK_CLAIMS];
};

/* One per port, shared with all its peers on the host. */
struct skiff_doorbell {
    SKIFF_APART _Atomic uint64_t rung; /* a bit for each group of links */
    SKIFF_APART atomic_uint armed;     /* numbers the application's sleep; 0 once it is woken */
    atomic_bool away;                  /* the service thread has had to stand in for it */
};

/*
 * Ends the sleep behind an armed doorbell. A peer may die or stop at any point, so it tells others
 * not to bother only after it has written. By then a later sleep may have begun, hence the number.
 */
static inline void skiff_doorbell_wake(struct skiff_doorbell *doorbell, int wake_fd)
{
    unsigned number = atomic_load(&doorbell->armed);

    if (number != 0) {
        eventfd_write(wake_fd, 1);
        atomic_compare_exchange_strong(&doorbell->armed, &number, 0);
    }
}

struct skiff_shm_link {
    struct skiff_segment *segment;
    size_t segment_size;
    struct skiff_side *mine;
    struct skiff_side *theirs;
    atomic_uint *gpu_copier; /* 0, or 1 + the side that makes the copies on a shared GPU */
    unsigned side;
    struct skiff_doorbell *doorbell; /* the peer's */
    unsigned doorbell_bit;
    int wake_fd; /* the peer's, or -1 if it never sleeps */
    pid_t pid;   /* as the kernel names the peer to us; 0 if it is out of sight */
    bool same_process;
    bool can_attach;  /* cross-memory attach is allowed, and has not failed */
    bool can_map_gpu; /* both sides allow CUDA IPC */
    bool peer_helps;  /* it was polling during our last shared copy */
    uint64_t busy_claims;
};

struct skiff_byte_buffer {
    char *bytes;
    size_t start;
    size_t end;
};

struct skiff_tcp_link {
    struct skiff_byte_buffer out;
    struct skiff_byte_buffer in;
    size_t bulk_to_send;
    size_t bulk_to_receive;
    unsigned bulk_type;
    bool readable;
    bool blocked; /* the socket is full, and watched for room */
};

/* Names a link within its port: the peer, and which of the links to that peer it is. */
struct skiff_link_key {
    uint64_t peer;
    uint64_t number;
};

/* Set in the number of a link between a client and a server. */
#define SKIFF_CLIENT_LINK (UINT64_C(1) << 63)

enum skiff_link_state {
    SKIFF_LINK_CONNECTING, /* belongs to the service thread */
    SKIFF_LINK_REQUESTED,  /* a client waits for the listener's answer */
    SKIFF_LINK_CONNECTED,  /* not yet announced */
    SKIFF_LINK_UP,
    SKIFF_LINK_FAILED, /* never came up */
};

struct skiff_link {
    struct skiff_ring tx;
    struct skiff_ring rx;
    const struct skiff_transport *transport;
    bool shares_memory;
    bool is_hot;
    uint8_t idle_rounds;
    uint8_t busy_polls; /* the user's count of polls in a row that found a frame */
    void *owner;        /* the user's; NULL on a link that the peer began */
    struct skiff_port *port;
    struct skiff_shm_link shm;
    struct skiff_tcp_link tcp;
    struct fabric_channel *channel;
    ucs_list_link_t in_hot;
    ucs_list_link_t in_group;

    /* Bytes committed, and bytes that will arrive without another call. Equal in shared memory. */
    uint64_t committed;
    uint64_t departed;

    /* Where the user would like the next bytes of a bulk frame; such a frame points there. */
    char *landing;
    size_t landing_length;

    /* Set once the peer is gone. Frames that it sent before can still be read. */
    _Atomic ucs_status_t status;

    /* Under the service lock. */
    enum skiff_link_state state;
    struct skiff_link_key key;
    UT_hash_handle hh;
    bool is_listed;
    ucs_list_link_t in_port;
    ucs_list_link_t in_news;
    struct skiff_watch socket;
    struct skiff_handshake *handshake;
    struct skiff_listener *listener; /* of a request */
    uint64_t client_id;
};

/* The network interface of a TCP link. */
const char *skiff_link_device_name(const struct skiff_link *link);

void skiff_shm_ring_doorbell(struct skiff_link *link);
void skiff_shm_offer_room(struct skiff_link *link);

/* Returns room for a frame of up to frame_max bytes, or NULL if the link is full. */
static inline void *skiff_link_reserve(struct skiff_link *link, size_t length)
{
    return link->shares_memory ? skiff_ring_reserve(&link->tx, length)
                               : link->transport->reserve(link, length);
}

/* Follows a commit to the ring. */
static inline void skiff_shm_notify(struct skiff_link *link)
{
    if (ucs_unlikely(link->shm.wake_fd >= 0 || skiff_load(&link->shm.theirs->wants_doorbell))) {
        skiff_shm_ring_doorbell(link);
    }
}

static inline void skiff_link_commit(struct skiff_link *link, unsigned type, size_t length)
{
    if (link->shares_memory) {
        skiff_ring_commit(&link->tx, type, length);
        skiff_shm_notify(link);
    } else {
        link->transport->commit(link, type, length);
    }
}

/* The frame stays intact until the next call, and no longer than skiff_link_release. */
static inline bool skiff_link_next(struct skiff_link *link, struct skiff_frame *frame)
{
    return link->shares_memory ? skiff_ring_next(&link->rx, frame)
                               : link->transport->next(link, frame);
}

/* Gives the space of the frames read so far back to the sender. */
static inline void skiff_link_release(struct skiff_link *link)
{
    link->idle_rounds = 0;
    if (link->shares_memory) {
        skiff_ring_release(&link->rx);
        if (ucs_unlikely(link->shm.wake_fd >= 0)) {
            skiff_shm_offer_room(link);
        }
    }
}

/* Has the next skiff_link_next look for input, although no poll has reported any. */
static inline void skiff_link_read_again(struct skiff_link *link)
{
    link->tcp.readable = true;
}

static inline bool skiff_link_is_in_bulk(const struct skiff_link *link)
{
    return link->tcp.bulk_to_send != 0;
}

static inline bool skiff_link_holds_frames(const struct skiff_link *link)
{
    return link->departed != link->committed;
}

#endif
