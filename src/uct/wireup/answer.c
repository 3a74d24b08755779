/* The answering end of a handshake: checking who dials, and a server's decision on a client. */
#include "handshake.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>

/* Connections that have proved nothing are bounded in number and in time. */
enum {
    STRANGERS_MAX = 256
};
#define STRANGER_WAIT (10 * SKIFF_SECOND)

/*
 * The peer has sent its PROOF. If we have sent ours for the same link, each of us is about to
 * judge the other's, and both must choose alike.
 */
static bool keeps_own_dial(const struct skiff_link *own)
{
    const uint64_t id = own->port->address.id;

    return own->state != SKIFF_LINK_CONNECTING ||
           (own->handshake->has_proved &&
            (id == own->key.peer ? own->key.number % 2 == 0 : id < own->key.peer));
}

/* Gives `link`, which may be `incoming` itself, the socket and the memory that were welcomed. */
static ucs_status_t adopt(struct skiff_link *link, struct skiff_link *incoming, int segment_fd)
{
    const struct skiff_handshake *handshake = incoming->handshake;
    ucs_status_t status = UCS_OK;

    if (link != incoming) {
        status = skiff_handshake_use(link, skiff_watch_detach(&incoming->socket), 0);
    }
    if (status != UCS_OK || !handshake->is_local) {
        return status;
    }
    return skiff_shm_join(link, 0, &handshake->in.terms, segment_fd,
                          handshake->in_fds[SKIFF_FD_DOORBELL], handshake->in_fds[SKIFF_FD_WAKE]);
}

/* Returns whether the WELCOME left. If not, `link` is as it was, and the peer tries again. */
static bool welcome(struct skiff_link *link, struct skiff_link *incoming)
{
    struct skiff_handshake *handshake = incoming->handshake;
    struct skiff_greeting greeting = {.terms = skiff_shm_propose(link)};
    int segment_fd = -1;
    bool has_left;

    handshake->in.terms.ring_size = greeting.terms.ring_size;
    greeting.fabric = skiff_handshake_agree_fabric(link, handshake->in.fabric);
    if (handshake->is_local &&
        (segment_fd = skiff_shm_create_segment(greeting.terms.ring_size)) < 0) {
        skiff_system_error("create shared memory");
        return false;
    }
    has_left = skiff_greeting_send(incoming, SKIFF_WELCOME, &greeting, segment_fd);
    if (has_left) {
        const ucs_status_t status = adopt(link, incoming, segment_fd);

        if (status == UCS_OK) {
            skiff_handshake_succeed(link);
        } else {
            skiff_handshake_fail(link, status);
        }
    } else if (handshake->last_error == ETOOMANYREFS) {
        /* The descriptors in flight count against one limit for all of a user's processes. */
        skiff_greeting_send(incoming, SKIFF_BUSY, &greeting, -1);
    }
    skiff_close(&segment_fd);
    return has_left;
}

static void take_proof(struct skiff_link *incoming)
{
    struct skiff_handshake *handshake = incoming->handshake;
    const struct skiff_link_key key = {handshake->hello.from, handshake->hello.number};
    struct skiff_link *own = skiff_link_find(incoming->port, key);
    struct skiff_greeting refusal = {0};

    if (!skiff_greeting_is_proved(handshake, SKIFF_PROOF, incoming->port->address.secret)) {
        ucs_diag("dropped a connection that does not know this worker's secret");
    } else if (own == NULL && (key.number & SKIFF_CLIENT_LINK)) {
        /* The server redirected this client, and has closed its endpoint since. */
        skiff_greeting_send(incoming, SKIFF_REJECT, &refusal, -1);
    } else if (own == NULL) {
        if (skiff_link_list(incoming, key) == UCS_OK && welcome(incoming, incoming)) {
            return;
        }
    } else if (keeps_own_dial(own)) {
        skiff_greeting_send(incoming, SKIFF_BUSY, &refusal, -1);
    } else {
        welcome(own, incoming);
    }
    skiff_link_close(incoming);
}

static void take_hello(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    struct skiff_greeting *challenge = &handshake->challenge;

    handshake->hello = handshake->in;
    handshake->on_step = take_proof;
    if (handshake->hello.type != SKIFF_HELLO ||
        skiff_random(challenge->nonce, sizeof(challenge->nonce)) != UCS_OK) {
        skiff_link_close(link);
        return;
    }
    /* A dialler that meant another port learns so from an empty proof, and tries elsewhere. */
    if (handshake->hello.to == link->port->address.id) {
        skiff_greeting_prove(handshake, SKIFF_CHALLENGE, link->port->address.secret,
                             challenge->proof);
    }
    if (!skiff_greeting_send(link, SKIFF_CHALLENGE, challenge, -1)) {
        skiff_link_close(link);
    }
}

static void take_request(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    struct skiff_greeting heard = {0};

    if (handshake->in.type != SKIFF_REQUEST || !(handshake->in.number & SKIFF_CLIENT_LINK) ||
        !skiff_greeting_send(link, SKIFF_HEARD, &heard, -1)) {
        skiff_link_close(link);
        return;
    }
    handshake->hello = handshake->in;
    handshake->is_stranger = false;
    ucs_list_del(&handshake->in_strangers);
    link->port->stranger_count--;
    skiff_timer_cancel(&handshake->timer);
    skiff_watch_change(&link->socket, 0);
    link->client_id = handshake->hello.client_id;
    link->state = SKIFF_LINK_REQUESTED;
    skiff_link_announce(link);
}

/* A client of UCX's opens with the length of its data, in 8 bytes, and a status of zero. */
static bool looks_like_ucx(const struct skiff_handshake *handshake)
{
    const uint8_t *bytes = (const uint8_t *)&handshake->in;
    uint64_t length;

    memcpy(&length, bytes, sizeof(length));
    return handshake->in_length > sizeof(length) && length - 1 < UINT16_MAX &&
           bytes[sizeof(length)] == 0;
}

static void give_up_on_caller(struct skiff_link *link)
{
    const struct skiff_handshake *handshake = link->handshake;

    errno = handshake->last_error;
    if (errno == EMFILE) {
        skiff_system_error("receive a peer's shared memory");
    } else if (errno == EPROTO && link->listener != NULL && looks_like_ucx(handshake)) {
        ucs_error("refused a client that runs UCX itself: " SKIFF_ONE_LIBRARY);
    } else if (errno == EPROTONOSUPPORT) {
        ucs_error("refused a peer that runs another release of Skiff: " SKIFF_ONE_LIBRARY);
    }
    skiff_link_close(link);
}

bool skiff_handshake_drop_stranger(struct skiff_port *port)
{
    if (port->stranger_count == 0) {
        return false;
    }
    skiff_link_close(ucs_list_head(&port->strangers, struct skiff_handshake, in_strangers)->link);
    return true;
}

void skiff_handshake_answer(struct skiff_listener *listener, int fd, bool is_local)
{
    struct skiff_port *port = listener->port;
    struct skiff_link *link;

    if (!is_local && port->stranger_count == STRANGERS_MAX) {
        skiff_handshake_drop_stranger(port);
    }
    if ((is_local && !skiff_local_peer_is_us(fd)) || (link = skiff_link_new(port)) == NULL) {
        skiff_close(&fd);
        return;
    }
    if (skiff_handshake_begin(link) != UCS_OK) {
        skiff_close(&fd);
    }
    if (fd < 0 || skiff_handshake_use(link, fd, EPOLLIN) != UCS_OK) {
        skiff_link_close(link);
        return;
    }
    link->listener = listener->owner != NULL ? listener : NULL;
    link->handshake->is_local = is_local;
    link->handshake->on_step = link->listener != NULL ? take_request : take_hello;
    link->handshake->on_trouble = give_up_on_caller;
    if (!is_local) {
        link->handshake->is_stranger = true;
        ucs_list_add_tail(&port->strangers, &link->handshake->in_strangers);
        port->stranger_count++;
        skiff_timer_set(&link->handshake->timer,
                        ucs_min(STRANGER_WAIT, port->settings.peer_timeout));
    }
}

static void lose_client(struct skiff_link *link)
{
    skiff_handshake_fail(link, UCS_ERR_CONNECTION_RESET);
}

static void answer_client(struct skiff_link *link)
{
    const struct skiff_address *address = &link->port->address;
    struct skiff_handshake *handshake = link->handshake;
    const struct skiff_link_key key = {handshake->hello.from, handshake->hello.number};
    const bool is_neighbour = address->shares_memory && handshake->hello.host == address->host;
    struct skiff_greeting answer = {
        .from = address->id, .fabric = skiff_handshake_agree_fabric(link, handshake->hello.fabric)};

    if (is_neighbour) {
        memcpy(answer.proof, address->secret, sizeof(answer.proof));
    }
    if (skiff_link_find(link->port, key) != NULL || skiff_link_list(link, key) != UCS_OK ||
        (is_neighbour && skiff_watch_change(&link->socket, EPOLLIN) != UCS_OK) ||
        !skiff_greeting_send(link, is_neighbour ? SKIFF_REDIRECT : SKIFF_WELCOME, &answer, -1)) {
        lose_client(link);
    } else if (is_neighbour) {
        /* Either the client dials, and take_proof finds this link, or it greets us here. */
        handshake->on_step = skiff_handshake_succeed;
        handshake->on_trouble = lose_client;
    } else {
        skiff_handshake_succeed(link);
    }
}

void skiff_link_accept(struct skiff_link *link, struct skiff_port *port)
{
    skiff_service_lock();
    ucs_list_del(&link->in_port);
    ucs_list_add_tail(&port->links, &link->in_port);
    link->port = port;
    link->listener = NULL;
    link->state = SKIFF_LINK_CONNECTING;
    answer_client(link);
    skiff_service_unlock();
}

void skiff_link_reject(struct skiff_link *link)
{
    struct skiff_greeting answer = {0};

    skiff_service_lock();
    skiff_greeting_send(link, SKIFF_REJECT, &answer, -1);
    skiff_link_close(link);
    skiff_service_unlock();
}
