/*
 * The parts of the fabric transport.
 *
 * A port has one libfabric endpoint for all its peers, and each link is a channel on it. The link
 * is dialled over TCP like any other. That socket then carries no frames. It tells the peer where
 * to send, and its end is how the peer's death shows, which libfabric does not promise to report.
 *
 * Unless said otherwise, calls need the port's lock. They return what libfabric does: 0, or a
 * negative error number.
 */
#ifndef SKIFF_UCT_FABRIC_PARTS_H
#define SKIFF_UCT_FABRIC_PARTS_H

#include "fabric.h"

#include <ucs/debug/log_def.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

enum {
    FABRIC_NAME_BYTES = 120,
    /* Providers send so much in one piece. A longer message whose sender dies halfway can strand
     * its receive, and in libfabric 2.6 crash the receiver. */
    FABRIC_PACKET_BYTES = 16384,
    FABRIC_WINDOW = 64, /* packets that a channel may send unacknowledged */
};

/* What the provider works on, until its completion. */
struct fabric_operation {
    struct fi_context2 context; /* the provider's, in the modes FI_CONTEXT and FI_CONTEXT2 */
    enum {
        FABRIC_RECEIVE,
        FABRIC_SEND,
        FABRIC_COPY
    } kind;
    struct fabric_channel *channel; /* NULL for a receive */
    struct fid_mr *registration;    /* of its local memory, where the provider needs one */
    ucs_list_link_t in_list;
};

struct fabric_header {
    uint64_t token;      /* names the channel to its receiver; nobody else can guess it */
    uint32_t number;     /* how many packets of frames came before */
    uint32_t consumed;   /* how many of the receiver's have been read */
    uint32_t length;     /* of the frames; an acknowledgement has none */
    uint32_t is_closing; /* the sender waits to hear that all has been read */
};

/* Frames of one link, laid out as on TCP. */
struct fabric_packet {
    struct fabric_operation operation;
    size_t read; /* how much of its frames has been handed over */
    struct fabric_header header;
    char frames[];
};

/* The first bytes on the socket. Packets may follow it, as the channel is ready for them. */
struct fabric_card {
    uint64_t token;
    char name[FABRIC_NAME_BYTES];
};

/* An entry in the address vector, which the channels to one port share. */
struct fabric_peer {
    char name[FABRIC_NAME_BYTES];
    fi_addr_t address;
    unsigned users;
    ucs_list_link_t in_idle;
    UT_hash_handle hh;
};

/* It outlives its link, until the peer has all that was sent and the provider has let go. */
struct fabric_channel {
    struct skiff_fabric *fabric;
    struct skiff_link *link;
    struct fabric_peer *peer; /* NULL until its card has come */
    uint64_t token;
    UT_hash_handle hh;
    ucs_list_link_t in_busy; /* empty unless each poll has something to try */

    struct fabric_packet *filling;
    uint32_t sent;
    uint32_t acknowledged;
    unsigned sends_under_way;

    ucs_list_link_t inbox; /* in order of number, perhaps with gaps */
    uint32_t consumed;
    uint32_t told_consumed;
    bool owes_acknowledgement;
    bool peer_is_closing;

    ucs_list_link_t waiting_copies;
    unsigned copies_under_way;
    ucs_list_link_t loans;

    bool is_ending; /* its frames are no longer read */
    bool is_lost;   /* nothing more can be delivered */
    bool has_hung_up;
    uint64_t moved_at; /* when a copy last ended, or the channel began to */

    /* See skiff_fabric_check_peers. */
    unsigned checked_reports;
    uint32_t checked_arrivals;
    unsigned stalled_checks;

    /* The service thread writes these. */
    struct skiff_watch socket;
    struct fabric_card card;
    atomic_size_t card_length;
    atomic_uint reports;
    _Atomic uint8_t reported_count;
    atomic_bool peer_has_hung_up;
};

struct skiff_loan {
    struct fid_mr *registration;
    uint64_t address; /* of the first byte, as the provider wants it from a peer */
    uint64_t region;  /* 0 for the buffer of one transfer */
    ucs_list_link_t in_channel;
    UT_hash_handle hh;
};

struct skiff_fabric {
    struct skiff_port *port;
    struct fi_info *info;
    uint64_t kind; /* 0 while there is no endpoint */
    struct fid_fabric *network;
    struct fid_domain *domain;
    struct fid_av *addresses;
    struct fid_cq *completions;
    struct fid_ep *endpoint;
    char name[FABRIC_NAME_BYTES];
    int wait_fd;
    int timer_fd; /* is wait_fd, where the provider has none */

    struct fabric_channel *channels; /* by token */
    ucs_list_link_t busy_channels;
    atomic_bool has_socket_news;
    struct fabric_peer *peers;
    ucs_list_link_t idle_peers;
    unsigned idle_peer_count;

    ucs_list_link_t operations; /* those that the provider has */
    unsigned receives;
    unsigned transmissions;
    ucs_list_link_t spare_packets;
    unsigned spare_count;

    /* Under the lock in loans.c. */
    struct skiff_loan *lent_regions;
    ucs_list_link_t in_lenders;
};

/* provider.c; needs no lock. */

struct fabric_library {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
};

extern struct fabric_library fabric_library;

/* Loads libfabric and chooses a provider and a domain. Without one, sets *obstacle. */
struct fi_info *fabric_choose(const struct skiff_port_settings *settings, const char **obstacle);

/* endpoint.c */

/* The port polls its fabric only while that has channels. */
ucs_status_t fabric_set_active(struct skiff_fabric *fabric, bool is_active);

/* Replaces the endpoint, which is the only sure way to get buffers back. All channels are lost. */
void fabric_reset(struct skiff_fabric *fabric);

struct fabric_peer *fabric_peer_take(struct skiff_fabric *fabric, const char *name);
void fabric_peer_give_back(struct skiff_fabric *fabric, struct fabric_peer *peer);

/* packets.c */

/* NULL without memory. */
struct fabric_packet *fabric_packet_take(struct skiff_fabric *fabric);
void fabric_packet_give_back(struct skiff_fabric *fabric, struct fabric_packet *packet);
void fabric_packets_free(struct skiff_fabric *fabric);
void fabric_post_receives(struct skiff_fabric *fabric);

/* Sends the packet that is being filled, or else an acknowledgement that is due, if it can. */
void fabric_send(struct fabric_channel *channel);

/* Files a packet that has come. */
void fabric_take_packet(struct skiff_fabric *fabric, struct fabric_packet *packet, size_t length);

/* Counts the first packet in the inbox as read. */
void fabric_consume(struct fabric_channel *channel);

void *fabric_reserve(struct skiff_link *link, size_t length);
void fabric_commit(struct skiff_link *link, unsigned type, size_t length);
bool fabric_next(struct skiff_link *link, struct skiff_frame *frame);

static inline struct fabric_packet *fabric_packet_at(ucs_list_link_t *place)
{
    return ucs_container_of(place, struct fabric_packet, operation.in_list);
}

/* channel.c */

/* Reports the link as lost. `error` is libfabric's. */
void fabric_lose(struct fabric_channel *channel, int error);

/* Carries on with the channels that have something to do. */
void fabric_channels_progress(struct skiff_fabric *fabric);

/* Lets go of what the channel holds of an endpoint that has been closed. */
void fabric_channel_cut_off(struct fabric_channel *channel);

static inline void fabric_make_busy(struct fabric_channel *channel)
{
    if (ucs_list_is_empty(&channel->in_busy)) {
        ucs_list_add_tail(&channel->fabric->busy_channels, &channel->in_busy);
    }
    skiff_port_owe(channel->fabric->port);
}

/* loans.c */

/* NULL if the provider cannot reach that memory. `access` is libfabric's. */
struct fid_mr *fabric_register(struct skiff_fabric *fabric, const struct skiff_buffer *buffer,
                               uint64_t access);

static inline void *fabric_descriptor(struct fid_mr *registration)
{
    return registration != NULL ? fi_mr_desc(registration) : NULL;
}

static inline bool fabric_needs_registration(const struct skiff_fabric *fabric,
                                             const struct skiff_buffer *buffer)
{
    return (fabric->info->domain_attr->mr_mode & FI_MR_LOCAL) || buffer->place->device != NULL;
}

/* Closes *object unless it is NULL, and leaves NULL there. */
#define fabric_close(object)                                                                       \
    do {                                                                                           \
        if (*(object) != NULL) {                                                                   \
            fi_close(&(*(object))->fid);                                                           \
            *(object) = NULL;                                                                      \
        }                                                                                          \
    } while (0)

struct skiff_loan *fabric_lend(struct skiff_link *link, const struct skiff_buffer *buffer,
                               uint64_t region, unsigned access, struct skiff_offer *offer);
void fabric_end_loan(struct skiff_loan *loan);
void fabric_end_loans(struct fabric_channel *channel);
void fabric_recall_all(struct skiff_fabric *fabric);

/* copies.c */

bool fabric_copy(struct skiff_link *link, struct skiff_remote_copy *copy);

/* Gives the provider the copies that wait, or fails them if the channel is over. */
void fabric_copies_progress(struct fabric_channel *channel);

/* The provider has let go of a copy. */
void fabric_copy_returned(struct fabric_operation *operation, int error);

#endif
