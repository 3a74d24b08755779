/* The dialling end of a handshake: trying a peer's sockets in turn, or asking a listener. */
#include "handshake.h"

#include <uct/fabric/fabric.h>

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/epoll.h>

#define RETRY_PAUSE    (10 * SKIFF_MILLISECOND)
#define FIRST_PATIENCE (1200 * SKIFF_MILLISECOND) /* lets the kernel repeat a lost SYN once */

enum {
    SOCKET_KIND = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
    RETRIES = 5, /* a crowded port drops connections that are still unproved */
};

static void try_candidate(struct skiff_link *link);

static bool can_share_memory(const struct skiff_port *port, const struct skiff_address *peer)
{
    return (port->settings.paths & SKIFF_PATH_SHM) && peer->shares_memory &&
           peer->host == port->address.host;
}

static void keep_usable_routes(const struct skiff_port *port, struct skiff_address *peer)
{
    if (port->settings.paths & SKIFF_PATHS_ON_SOCKETS) {
        skiff_routes_rank(peer, peer->host == port->address.host, port->settings.devices);
    } else {
        peer->route_count = 0;
    }
}

const struct skiff_transport *skiff_link_foresee(const struct skiff_port *port,
                                                 const struct skiff_address *peer, bool avoids_loop)
{
    struct skiff_address ranked = *peer;

    if (peer->id == port->address.id && !avoids_loop) {
        return &skiff_self_transport;
    }
    if (can_share_memory(port, peer)) {
        return &skiff_shm_transport;
    }
    keep_usable_routes(port, &ranked);
    return ranked.route_count == 0                    ? NULL
           : port->settings.paths & SKIFF_PATH_FABRIC ? &skiff_fabric_transport
                                                      : &skiff_tcp_transport;
}

static void pause_then_retry(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;

    skiff_watch_close(&link->socket);
    handshake->has_proved = false;
    handshake->on_trouble = try_candidate;
    skiff_timer_set(&handshake->timer,
                    RETRY_PAUSE << ucs_min(handshake->retries, (unsigned)RETRIES));
    handshake->retries++;
}

static bool is_shortage(int error)
{
    return skiff_status_of(error) == UCS_ERR_EXCEEDS_LIMIT ||
           skiff_status_of(error) == UCS_ERR_NO_MEMORY;
}

/* How much an error says about why the peer is out of reach. */
static int weight_of(int error)
{
    return is_shortage(error)      ? 4
           : error == ECONNRESET   ? 3
           : error == ETIMEDOUT    ? 2
           : error == ECONNREFUSED ? 1
                                   : 0;
}

/* A silent route gets another turn, and more time: the peer or the network may just be slow. */
static void choose_next_candidate(struct skiff_handshake *handshake)
{
    const unsigned bit = 1U << handshake->candidate;
    unsigned later;

    if (weight_of(handshake->last_error) >= weight_of(handshake->telling_error)) {
        handshake->telling_error = handshake->last_error;
    }
    if (handshake->last_error != ETIMEDOUT) {
        handshake->hopeful &= ~bit;
    }
    later = handshake->hopeful & ~(2 * bit - 1);
    if (later == 0) {
        later = handshake->hopeful;
        handshake->patience *= 2;
    }
    handshake->candidate = later == 0 ? 0 : (unsigned)__builtin_ctz(later);
    handshake->retries = 0;
}

static void candidate_failed(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    const int error = handshake->last_error;

    if (((error == EAGAIN || error == ETOOMANYREFS) && skiff_now() < handshake->deadline) ||
        (error == ECONNRESET && handshake->retries < RETRIES)) {
        pause_then_retry(link);
        return;
    }
    /* We have dropped the WELCOME, and with it whatever the peer has sent on the new link. */
    if (handshake->has_proved && is_shortage(error)) {
        errno = error;
        skiff_handshake_fail(link, skiff_system_error("complete a connection"));
        return;
    }
    if (handshake->is_local && is_shortage(error) && handshake->hopeful != 1) {
        ucs_warn("cannot share memory with a worker on this host: %s; trying TCP", strerror(error));
    }
    choose_next_candidate(handshake);
    try_candidate(link);
}

/* The kernel vouches for a peer on a Unix socket, which may sit in a debugger for hours. */
static void limit_wait(struct skiff_link *link, uint64_t patience)
{
    struct skiff_handshake *handshake = link->handshake;
    const uint64_t now = skiff_now();
    const uint64_t left = handshake->deadline - ucs_min(now, handshake->deadline);
    const unsigned routes = (unsigned)__builtin_popcount(handshake->hopeful);

    if (!handshake->is_local) {
        skiff_timer_set(
            &handshake->timer,
            routes == 1
                ? left
                : ucs_min(patience, ucs_min(left, link->port->settings.peer_timeout / routes)));
    }
}

static void take_welcome(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    const int *fds = handshake->in_fds;
    ucs_status_t status = UCS_OK;

    if (handshake->in.type == SKIFF_BUSY) {
        handshake->last_error = EAGAIN;
        candidate_failed(link);
        return;
    }
    if (handshake->in.type == SKIFF_REJECT) {
        status = UCS_ERR_CONNECTION_RESET;
    } else if (handshake->in.type != SKIFF_WELCOME) {
        status = UCS_ERR_IO_ERROR;
    } else if (handshake->is_local) {
        status = skiff_shm_join(link, 1, &handshake->in.terms, fds[SKIFF_FD_SEGMENT],
                                fds[SKIFF_FD_DOORBELL], fds[SKIFF_FD_WAKE]);
    } else {
        skiff_handshake_agree_fabric(link, handshake->in.fabric);
    }
    if (status == UCS_OK) {
        skiff_handshake_succeed(link);
    } else {
        skiff_handshake_fail(link, status);
    }
}

static void take_challenge(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    struct skiff_greeting proof = {.terms = skiff_shm_propose(link)};

    handshake->challenge = handshake->in;
    handshake->last_error = EKEYREJECTED;
    skiff_greeting_prove(handshake, SKIFF_PROOF, handshake->peer.secret, proof.proof);
    if (!skiff_greeting_is_proved(handshake, SKIFF_CHALLENGE, handshake->peer.secret)) {
        candidate_failed(link);
        return;
    }
    proof.fabric = handshake->is_local ? 0 : skiff_fabric_kind(link->port);
    if (!skiff_greeting_send(link, SKIFF_PROOF, &proof, -1)) {
        candidate_failed(link);
        return;
    }
    handshake->has_proved = true;
    handshake->on_step = take_welcome;
    if (!handshake->is_local) {
        /* The peer may use the link from now on, so we cannot leave it for another route. */
        skiff_timer_set(&handshake->timer, link->port->settings.peer_timeout);
    } else if (skiff_now() >= handshake->deadline) {
        /* The peer was stopped all this time, and may yet say BUSY. */
        handshake->deadline = skiff_now() + link->port->settings.peer_timeout;
    }
}

static void say_hello(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;

    handshake->on_step = take_challenge;
    limit_wait(link, 4 * handshake->patience);
    if (skiff_random(handshake->hello.nonce, sizeof(handshake->hello.nonce)) != UCS_OK) {
        skiff_handshake_fail(link, UCS_ERR_IO_ERROR);
    } else if (!skiff_greeting_send(link, SKIFF_HELLO, &handshake->hello, -1)) {
        candidate_failed(link);
    }
}

/* Returns an errno value. */
static int start_connecting(struct skiff_link *link, const struct sockaddr *name, socklen_t size,
                            const ucs_sock_addr_t *local)
{
    int fd = socket(name->sa_family, SOCKET_KIND, 0);

    if (fd < 0 || (local != NULL && bind(fd, local->addr, local->addrlen) != 0) ||
        (connect(fd, name, size) != 0 && errno != EINPROGRESS)) {
        skiff_close(&fd);
        return errno;
    }
    if (name->sa_family == AF_UNIX && !skiff_local_peer_is_us(fd)) {
        skiff_close(&fd);
        return EACCES;
    }
    return skiff_handshake_use(link, fd, EPOLLOUT) == UCS_OK ? 0 : ENOMEM;
}

static void run_out_of_candidates(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    const int error = handshake->telling_error;
    struct skiff_greeting welcome = {0};

    handshake->is_local = false;
    if (handshake->first_socket.fd >= 0 &&
        skiff_handshake_use(link, skiff_watch_detach(&handshake->first_socket), 0) == UCS_OK &&
        skiff_greeting_send(link, SKIFF_WELCOME, &welcome, -1)) {
        skiff_handshake_succeed(link);
        return;
    }
    /* A refusal is how a peer that has ended looks, which its endpoint's user may well expect. */
    ucs_log(error == ECONNREFUSED ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR,
            "cannot connect to worker %016" PRIx64 " (tried %s%u TCP addresses): %s",
            handshake->peer.id,
            can_share_memory(link->port, &handshake->peer) ? "shared memory and " : "",
            handshake->peer.route_count,
            error == EKEYREJECTED ? "another worker answered"
            : error == ECONNRESET ? "it keeps hanging up, as when it lacks descriptors or memory"
                                  : strerror(error));
    skiff_handshake_fail(link, error == ETIMEDOUT   ? UCS_ERR_ENDPOINT_TIMEOUT
                               : is_shortage(error) ? skiff_status_of(error)
                                                    : UCS_ERR_UNREACHABLE);
}

static void try_candidate(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    const struct skiff_address *peer = &handshake->peer;
    struct sockaddr_storage name;
    socklen_t size;

    skiff_timer_cancel(&handshake->timer);
    if (handshake->hopeful == 0 || skiff_now() >= handshake->deadline) {
        run_out_of_candidates(link);
        return;
    }
    handshake->is_local = handshake->candidate == 0;
    handshake->has_proved = false;
    handshake->on_step = say_hello;
    handshake->on_trouble = candidate_failed;
    if (handshake->is_local) {
        size = skiff_local_socket_name(peer->id, (struct sockaddr_un *)&name);
    } else {
        size = skiff_route_to_sockaddr(&peer->routes[handshake->candidate - 1], &name);
    }
    limit_wait(link, handshake->patience);
    handshake->last_error = start_connecting(link, (struct sockaddr *)&name, size, NULL);
    if (handshake->last_error != 0) {
        candidate_failed(link);
    }
}

static void dial(struct skiff_link *link, const struct skiff_address *peer, uint64_t peer_number)
{
    struct skiff_handshake *handshake = link->handshake;

    handshake->peer = *peer;
    keep_usable_routes(link->port, &handshake->peer);
    handshake->hello = (struct skiff_greeting){
        .from = link->port->address.id, .to = peer->id, .number = peer_number};
    handshake->candidate = can_share_memory(link->port, peer) ? 0 : 1;
    handshake->hopeful = (2U << handshake->peer.route_count) - (1U << handshake->candidate);
    handshake->patience = FIRST_PATIENCE;
    handshake->deadline = skiff_now() + link->port->settings.peer_timeout;
    handshake->telling_error = ENETUNREACH;
    try_candidate(link);
}

static ucs_status_t new_outgoing_link(struct skiff_port *port, struct skiff_link_key key,
                                      struct skiff_link **link)
{
    *link = skiff_link_new(port);
    if (*link != NULL &&
        (skiff_link_list(*link, key) != UCS_OK || skiff_handshake_begin(*link) != UCS_OK)) {
        skiff_link_close(*link);
        *link = NULL;
    }
    return *link == NULL ? UCS_ERR_NO_MEMORY : UCS_OK;
}

ucs_status_t skiff_link_dial(struct skiff_port *port, const struct skiff_address *peer,
                             uint64_t number, uint64_t peer_number, struct skiff_link **link)
{
    const struct skiff_link_key key = {peer->id, number};
    ucs_status_t status = UCS_OK;

    skiff_service_lock();
    *link = skiff_link_find(port, key);
    if (*link == NULL && (status = new_outgoing_link(port, key, link)) == UCS_OK) {
        if (peer->id != port->address.id || number != peer_number) {
            dial(*link, peer, peer_number);
        } else if (skiff_self_join(*link) == UCS_OK) {
            skiff_handshake_succeed(*link);
        } else {
            skiff_handshake_fail(*link, UCS_ERR_NO_MEMORY);
        }
    }
    skiff_service_unlock();
    return status;
}

static void take_heard(struct skiff_link *link);

static void request_failed(struct skiff_link *link)
{
    const int error = link->handshake->last_error;

    /* UCX's listener takes our request for the start of a longer one, and stays silent. */
    if (link->handshake->on_step == take_heard &&
        (error == ETIMEDOUT || error == EPROTO || error == EPROTONOSUPPORT)) {
        ucs_error("the server does not answer as this release of Skiff does: it may be stopped, or "
                  "be running UCX itself, and " SKIFF_ONE_LIBRARY);
    } else {
        ucs_diag("cannot connect to the listener: %s", strerror(error));
    }
    skiff_handshake_fail(link, error == ECONNREFUSED ? UCS_ERR_NOT_CONNECTED
                               : error == ECONNRESET ? UCS_ERR_CONNECTION_RESET
                               : error == ETIMEDOUT  ? UCS_ERR_TIMED_OUT
                               : is_shortage(error)  ? skiff_status_of(error)
                                                     : UCS_ERR_UNREACHABLE);
}

static void take_answer(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;
    struct skiff_address server = {
        .id = handshake->in.from, .host = link->port->address.host, .shares_memory = true};

    skiff_handshake_agree_fabric(link, handshake->in.fabric);
    if (handshake->in.type == SKIFF_WELCOME) {
        skiff_handshake_succeed(link);
    } else if (handshake->in.type == SKIFF_REDIRECT &&
               skiff_watch_open(&handshake->first_socket, skiff_watch_detach(&link->socket), 0,
                                NULL) == UCS_OK) {
        memcpy(server.secret, handshake->in.proof, sizeof(server.secret));
        dial(link, &server, link->key.number);
    } else {
        skiff_handshake_fail(link, UCS_ERR_REJECTED);
    }
}

static void take_heard(struct skiff_link *link)
{
    /* The server's application answers when it pleases, as long as its host is there. */
    skiff_timer_cancel(&link->handshake->timer);
    skiff_socket_keep_alive(link->socket.fd, link->port->settings.peer_timeout);
    link->handshake->on_step = take_answer;
    if (link->handshake->in.type != SKIFF_HEARD) {
        skiff_handshake_fail(link, UCS_ERR_REJECTED);
    }
}

static void send_request(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;

    handshake->on_step = take_heard;
    handshake->hello.fabric = skiff_fabric_kind(link->port);
    if (!skiff_greeting_send(link, SKIFF_REQUEST, &handshake->hello, -1)) {
        request_failed(link);
    }
}

static ucs_status_t request(struct skiff_link *link, const ucs_sock_addr_t *server,
                            const ucs_sock_addr_t *local, uint64_t client_id)
{
    const struct skiff_port *port = link->port;
    struct skiff_handshake *handshake = link->handshake;
    const int error = start_connecting(link, server->addr, server->addrlen, local);

    handshake->hello =
        (struct skiff_greeting){.from = port->address.id,
                                .number = link->key.number,
                                .host = port->address.shares_memory ? port->address.host : 0,
                                .client_id = client_id};
    handshake->on_step = send_request;
    handshake->on_trouble = request_failed;
    handshake->last_error = error;
    if (error == ECONNREFUSED || error == ENETUNREACH || error == EHOSTUNREACH) {
        request_failed(link);
        return UCS_OK;
    }
    if (error != 0) {
        errno = error;
        return skiff_system_error("connect to the listener");
    }
    skiff_timer_set(&handshake->timer, port->settings.peer_timeout);
    return UCS_OK;
}

ucs_status_t skiff_link_request(struct skiff_port *port, const ucs_sock_addr_t *server,
                                const ucs_sock_addr_t *local, uint64_t client_id,
                                struct sockaddr_storage *names, struct skiff_link **link)
{
    struct skiff_link_key key = {0};
    ucs_status_t status = skiff_random(&key.number, sizeof(key.number));

    if (status != UCS_OK) {
        return status;
    }
    key.number |= SKIFF_CLIENT_LINK;
    skiff_service_lock();
    status = new_outgoing_link(port, key, link);
    if (status == UCS_OK && (status = request(*link, server, local, client_id)) != UCS_OK) {
        skiff_link_close(*link);
        *link = NULL;
    }
    if (status == UCS_OK) {
        skiff_link_names(*link, names);
        memcpy(&names[1], server->addr, ucs_min(server->addrlen, sizeof(*names)));
    }
    skiff_service_unlock();
    return status;
}
