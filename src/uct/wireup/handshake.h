/*
 * The exchange that opens a link, on a Unix socket or on TCP.
 *
 *   to a port       HELLO ->  <- CHALLENGE   PROOF ->  <- WELCOME or BUSY
 *   to a listener   REQUEST ->  <- HEARD      <- WELCOME, REJECT or REDIRECT
 *
 * CHALLENGE and PROOF each show that their sender knows the secret in the dialled address. On a
 * Unix socket, PROOF and WELCOME carry the descriptors of the shared memory. BUSY means "dial
 * again", which settles two dials that crossed. HEARD comes at once, so that a client can tell a
 * slow server from one that is not Skiff. REDIRECT has a client on the server's host dial its port
 * for shared memory; if that fails, the client says WELCOME on the first socket. Over TCP, PROOF or
 * REQUEST offers a fabric, and the answer says whether the link will use it. Everything here needs
 * the service lock.
 */
#ifndef SKIFF_UCT_HANDSHAKE_H
#define SKIFF_UCT_HANDSHAKE_H

#include "wireup.h"

#include <uct/link/shm.h>

#include <sys/un.h>

enum skiff_greeting_type {
    SKIFF_HELLO = 1,
    SKIFF_CHALLENGE,
    SKIFF_PROOF,
    SKIFF_WELCOME,
    SKIFF_BUSY,
    SKIFF_REQUEST,
    SKIFF_REJECT,
    SKIFF_REDIRECT,
    SKIFF_HEARD,
};

struct skiff_greeting {
    char magic[6];
    uint8_t version;
    uint8_t type;
    uint64_t from;
    union {
        uint64_t to;     /* in HELLO */
        uint64_t fabric; /* else, the kind that the dialler offers or that is agreed; 0 for TCP */
    };
    uint64_t number;
    uint64_t host; /* of a client that can share memory, else 0 */
    uint64_t client_id;
    uint8_t nonce[16];
    uint8_t proof[SKIFF_SECRET_BYTES]; /* in REDIRECT, the secret itself */
    struct skiff_shm_terms terms;
};

enum {
    SKIFF_FD_DOORBELL,
    SKIFF_FD_WAKE,
    SKIFF_FD_SEGMENT,
    SKIFF_FD_COUNT
};

struct skiff_handshake {
    struct skiff_link *link;
    struct skiff_timer timer;
    void (*on_step)(struct skiff_link *link);    /* the socket connected, or a greeting came */
    void (*on_trouble)(struct skiff_link *link); /* the socket broke, or the timer expired */
    bool is_local;                               /* the socket is a Unix socket */
    bool uses_fabric;                            /* unless the link comes to share memory */

    struct skiff_greeting hello;
    struct skiff_greeting challenge;
    struct skiff_greeting in;
    size_t in_length;
    int in_fds[SKIFF_FD_COUNT];

    /* Dialling. Candidate 0 is shared memory, and the peer's routes follow. */
    struct skiff_address peer;
    unsigned candidate;
    unsigned hopeful; /* a bit for each candidate that has not failed for good */
    unsigned retries;
    uint64_t patience; /* with a route that stays silent; it doubles with each round */
    uint64_t deadline;
    int last_error;
    int telling_error; /* of all the candidates' errors, the one to report */
    bool has_proved;
    struct skiff_watch first_socket; /* to the listener, during a redirection */

    /* Accepting. */
    ucs_list_link_t in_strangers;
    bool is_stranger;
};

ucs_status_t skiff_handshake_begin(struct skiff_link *link);

/* Hands the link a socket, in place of any other. `events` are epoll's. */
ucs_status_t skiff_handshake_use(struct skiff_link *link, int fd, uint32_t events);

/* segment_fd may be -1. A PROOF or WELCOME on a Unix socket gains the port's descriptors. */
bool skiff_greeting_send(struct skiff_link *link, enum skiff_greeting_type type,
                         struct skiff_greeting *greeting, int segment_fd);

/* Covers the HELLO and the nonce of the CHALLENGE. `type` keeps the two proofs apart. */
void skiff_greeting_prove(const struct skiff_handshake *handshake, enum skiff_greeting_type type,
                          const uint8_t *secret, uint8_t *proof);
bool skiff_greeting_is_proved(const struct skiff_handshake *handshake,
                              enum skiff_greeting_type type, const uint8_t *secret);

/* Answers the dialler's offer of a fabric, with the kind that is agreed or with 0. */
uint64_t skiff_handshake_agree_fabric(struct skiff_link *link, uint64_t offered);

/* Either ends the handshake and announces the link. */
void skiff_handshake_succeed(struct skiff_link *link);
void skiff_handshake_fail(struct skiff_link *link, ucs_status_t status);

/* Closes the port's oldest connection that has proved nothing. False if it has none. */
bool skiff_handshake_drop_stranger(struct skiff_port *port);

/* Takes over a socket that the listener has accepted. */
void skiff_handshake_answer(struct skiff_listener *listener, int fd, bool is_local);

socklen_t skiff_local_socket_name(uint64_t port_id, struct sockaddr_un *name);

/* Shared memory is only for processes of one user. */
bool skiff_local_peer_is_us(int fd);

#endif
