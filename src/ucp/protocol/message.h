/* A message that has arrived before anything could take it: unexpected, queued or kept. */
#ifndef SKIFF_UCP_MESSAGE_H
#define SKIFF_UCP_MESSAGE_H

#include "protocol.h"

enum ucp_message_state {
    UCP_MESSAGE_REMOTE, /* a rendezvous: the sender holds the payload */
    UCP_MESSAGE_FILLING,
    UCP_MESSAGE_WHOLE,
    UCP_MESSAGE_LOST,
};

/* The name is the one behind ucp_tag_message_h. */
struct ucp_recv_desc {
    struct ucp_unexpected unexpected; /* in_order is its place in whichever list has it */
    ucs_list_link_t in_fetchable;
    struct ucp_worker *worker;
    struct ucp_ep *ep;     /* counted in its references; NULL where the sender no longer matters */
    const void *am_sender; /* only to tell senders apart */
    uint64_t completions_before; /* of an active message: they run before its handler */
    struct ucp_envelope envelope;
    uint8_t state;
    ucs_status_t status;          /* why it is lost */
    bool has_waited;              /* for a tick to be fetched, or for a poll to get a handler */
    bool is_abandoned;            /* to be freed once it has stopped filling */
    bool is_in_handler;           /* to be freed, if abandoned, when the handler returns */
    uint16_t size_class;          /* 0 if it is too large for reuse */
    size_t charge;                /* what it adds to the worker's unexpected or queued bytes */
    size_t taken;                 /* of a stream's data */
    struct ucp_request *claimant; /* receives it once it has stopped filling */
    char *body;    /* the payload, or the offer; preceded by a pointer to this message */
    char *fetched; /* the allocation of a payload that came later */
    _Alignas(8) char header[];
};

/* Stores what has arrived and receives the rest. On failure the endpoint fails too. */
struct ucp_recv_desc *ucp_message_keep(const struct ucp_arrival *arrival);

static inline struct ucp_recv_desc *ucp_message_of_body(void *body)
{
    struct ucp_recv_desc *message;

    memcpy(&message, (char *)body - sizeof(void *), sizeof(void *));
    return message;
}

static inline struct ucp_recv_desc *ucp_first_message(ucs_list_link_t *list)
{
    return ucs_list_head(list, struct ucp_recv_desc, unexpected.in_order);
}

/* Each takes a message that is on no list, and disposes of it. */
void ucp_message_deliver(struct ucp_recv_desc *message, struct ucp_request *request);
void ucp_message_drop(struct ucp_recv_desc *message, ucs_status_t for_sender);

/* What the user has chosen to keep does not count against the budget. */
void ucp_message_uncharge(struct ucp_recv_desc *message);

/* Starts bringing a remote payload into the message. */
void ucp_message_fetch(struct ucp_recv_desc *message);

/* On a tick: fetches the payloads that have waited since the last, as the budget allows. */
void ucp_messages_fetch_waiting(struct ucp_worker *worker);

static inline bool ucp_messages_want_ticks(const struct ucp_worker *worker)
{
    return !ucs_list_is_empty(&worker->fetchable) &&
           worker->unexpected_bytes < worker->context->unexpected_budget;
}

void ucp_messages_close(struct ucp_worker *worker);

#endif
