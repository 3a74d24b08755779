/* What both ends of a handshake share: greetings, proofs, and the outcome. */
#include "handshake.h"

#include <uct/fabric/fabric.h>

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

static const char MAGIC[] = "Skiff";

union descriptor_space {
    char bytes[CMSG_SPACE(SKIFF_FD_COUNT * sizeof(int))];
    struct cmsghdr header;
};

socklen_t skiff_local_socket_name(uint64_t port_id, struct sockaddr_un *name)
{
    /* An abstract name leaves nothing behind, and is seen only in this network namespace. */
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 +
           (socklen_t)snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "skiff-%016" PRIx64,
                               port_id);
}

static struct ucred credentials_of_peer(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t size = sizeof(peer);

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer;
}

bool skiff_local_peer_is_us(int fd)
{
    return credentials_of_peer(fd).uid == geteuid();
}

pid_t skiff_neighbour_pid(uint64_t port_id)
{
    struct sockaddr_un name;
    const socklen_t size = skiff_local_socket_name(port_id, &name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const pid_t pid = fd >= 0 && connect(fd, (struct sockaddr *)&name, size) == 0
                          ? credentials_of_peer(fd).pid
                          : 0;

    skiff_close(&fd);
    return pid;
}

void skiff_link_names(const struct skiff_link *link, struct sockaddr_storage *names)
{
    socklen_t local_size = sizeof(*names);
    socklen_t remote_size = sizeof(*names);

    getsockname(link->socket.fd, (struct sockaddr *)&names[0], &local_size);
    getpeername(link->socket.fd, (struct sockaddr *)&names[1], &remote_size);
}

static void forget_greeting(struct skiff_handshake *handshake)
{
    handshake->in_length = 0;
    for (int i = 0; i < SKIFF_FD_COUNT; i++) {
        skiff_close(&handshake->in_fds[i]);
    }
}

static void handshake_timed_out(struct skiff_timer *timer)
{
    struct skiff_handshake *handshake = ucs_container_of(timer, struct skiff_handshake, timer);

    handshake->last_error = ETIMEDOUT;
    handshake->on_trouble(handshake->link);
}

ucs_status_t skiff_handshake_begin(struct skiff_link *link)
{
    link->handshake = malloc(sizeof(*link->handshake));
    if (link->handshake == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *link->handshake = (struct skiff_handshake){.link = link,
                                                .timer.expired = handshake_timed_out,
                                                .in_fds = {-1, -1, -1},
                                                .first_socket.fd = -1};
    return UCS_OK;
}

void skiff_handshake_end(struct skiff_link *link)
{
    struct skiff_handshake *handshake = link->handshake;

    if (handshake == NULL) {
        return;
    }
    if (handshake->is_stranger) {
        ucs_list_del(&handshake->in_strangers);
        link->port->stranger_count--;
    }
    forget_greeting(handshake);
    skiff_timer_cancel(&handshake->timer);
    skiff_watch_close(&handshake->first_socket);
    free(handshake);
    link->handshake = NULL;
}

bool skiff_greeting_send(struct skiff_link *link, enum skiff_greeting_type type,
                         struct skiff_greeting *greeting, int segment_fd)
{
    const struct skiff_port *port = link->port;
    union descriptor_space space = {{0}};
    struct iovec bytes = {greeting, sizeof(*greeting)};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};

    memcpy(greeting->magic, MAGIC, sizeof(greeting->magic));
    greeting->version = SKIFF_WIRE_VERSION;
    greeting->type = type;
    if (link->handshake->is_local && (type == SKIFF_PROOF || type == SKIFF_WELCOME)) {
        /* The doorbell fills the place of a descriptor that we lack. */
        const int fds[SKIFF_FD_COUNT] = {port->doorbell_fd,
                                         port->wake_fd < 0 ? port->doorbell_fd : port->wake_fd,
                                         segment_fd < 0 ? port->doorbell_fd : segment_fd};

        space.header = (struct cmsghdr){CMSG_LEN(sizeof(fds)), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(&space.header), fds, sizeof(fds));
        message.msg_control = &space;
        message.msg_controllen = sizeof(space);
    }
    if (sendmsg(link->socket.fd, &message, MSG_NOSIGNAL) != sizeof(*greeting)) {
        link->handshake->last_error = errno == EPIPE ? ECONNRESET : errno;
        return false;
    }
    return true;
}

/* Returns an errno value: EAGAIN until the greeting is whole, and then 0. */
static int receive_greeting(struct skiff_handshake *handshake, int fd)
{
    union descriptor_space space = {{0}};
    struct iovec bytes = {(char *)&handshake->in + handshake->in_length,
                          sizeof(handshake->in) - handshake->in_length};
    struct msghdr message = {.msg_iov = &bytes, .msg_iovlen = 1};
    ssize_t length;

    if (handshake->in_length == 0) {
        forget_greeting(handshake);
        message.msg_control = &space;
        message.msg_controllen = CMSG_LEN(sizeof(handshake->in_fds));
    }
    length = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
    if (length <= 0) {
        return length == 0 ? ECONNRESET : errno;
    }
    if (CMSG_FIRSTHDR(&message) != NULL && space.header.cmsg_type == SCM_RIGHTS) {
        memcpy(handshake->in_fds, CMSG_DATA(&space.header), space.header.cmsg_len - CMSG_LEN(0));
    }
    if (message.msg_flags & MSG_CTRUNC) {
        return EMFILE;
    }
    handshake->in_length += (size_t)length;
    if (memcmp(handshake->in.magic, MAGIC, ucs_min(handshake->in_length, sizeof(MAGIC))) != 0) {
        return EPROTO;
    }
    if (handshake->in_length < sizeof(handshake->in)) {
        return EAGAIN;
    }
    handshake->in_length = 0;
    return handshake->in.version == SKIFF_WIRE_VERSION ? 0 : EPROTONOSUPPORT;
}

static void handshake_ready(struct skiff_watch *watch)
{
    struct skiff_link *link = ucs_container_of(watch, struct skiff_link, socket);
    struct skiff_handshake *handshake = link->handshake;
    socklen_t size = sizeof(int);
    int error = 0;

    if (watch->events & EPOLLOUT) {
        getsockopt(watch->fd, SOL_SOCKET, SO_ERROR, &error, &size);
        if (skiff_watch_change(watch, EPOLLIN) != UCS_OK) {
            error = ENOMEM;
        }
    } else {
        error = receive_greeting(handshake, watch->fd);
    }
    if (error == 0) {
        handshake->on_step(link);
    } else if (error != EAGAIN) {
        handshake->last_error = error;
        handshake->on_trouble(link);
    }
}

ucs_status_t skiff_handshake_use(struct skiff_link *link, int fd, uint32_t events)
{
    skiff_watch_close(&link->socket);
    link->handshake->in_length = 0;
    return skiff_watch_open(&link->socket, fd, events, handshake_ready);
}

void skiff_greeting_prove(const struct skiff_handshake *handshake, enum skiff_greeting_type type,
                          const uint8_t *secret, uint8_t *proof)
{
    struct skiff_greeting covered = handshake->hello;

    covered.type = type;
    memcpy(covered.proof, handshake->challenge.nonce, sizeof(covered.proof));
    crypto_generichash(proof, SKIFF_SECRET_BYTES, (const uint8_t *)&covered, sizeof(covered),
                       secret, SKIFF_SECRET_BYTES);
}

bool skiff_greeting_is_proved(const struct skiff_handshake *handshake,
                              enum skiff_greeting_type type, const uint8_t *secret)
{
    uint8_t expected[SKIFF_SECRET_BYTES];

    skiff_greeting_prove(handshake, type, secret, expected);
    return handshake->in.type == type && crypto_verify_16(expected, handshake->in.proof) == 0;
}

/* After the handshake, a Unix socket carries only nudges, and either kind shows the peer's end. */
static void established_socket_ready(struct skiff_watch *watch)
{
    struct skiff_link *link = ucs_container_of(watch, struct skiff_link, socket);
    char nudges[256];
    const ssize_t length = link->shares_memory ? recv(watch->fd, nudges, sizeof(nudges), 0) : 0;

    if (length > 0) {
        skiff_port_stand_in(link->port);
    } else if (length == 0 || errno != EAGAIN) {
        skiff_link_report_loss(link, UCS_ERR_CONNECTION_RESET);
    }
}

uint64_t skiff_handshake_agree_fabric(struct skiff_link *link, uint64_t offered)
{
    link->handshake->uses_fabric = offered != 0 && offered == skiff_fabric_kind(link->port);
    return link->handshake->uses_fabric ? offered : 0;
}

void skiff_handshake_succeed(struct skiff_link *link)
{
    const uint32_t events = link->shares_memory ? EPOLLIN : EPOLLRDHUP;
    const bool uses_fabric = link->handshake->uses_fabric;

    if (!link->shares_memory && !uses_fabric &&
        (link->port->settings.paths & SKIFF_PATHS_ON_SOCKETS) == SKIFF_PATH_FABRIC) {
        ucs_error("UCX_TLS allows the fabric but not TCP, and a peer has no fabric or another "
                  "provider: give both ends the same UCX_TLS and FI_PROVIDER");
        skiff_handshake_fail(link, UCS_ERR_UNREACHABLE);
        return;
    }

    if (link->socket.fd >= 0 && skiff_watch_change(&link->socket, events) != UCS_OK) {
        skiff_handshake_fail(link, UCS_ERR_NO_MEMORY);
        return;
    }
    skiff_handshake_end(link);
    link->socket.ready = established_socket_ready;
    if (!link->shares_memory) {
        link->transport = uses_fabric ? &skiff_fabric_transport : &skiff_tcp_transport;
    }
    link->state = SKIFF_LINK_CONNECTED;
    skiff_link_announce(link);
}

void skiff_handshake_fail(struct skiff_link *link, ucs_status_t status)
{
    skiff_handshake_end(link);
    skiff_watch_close(&link->socket);
    link->state = SKIFF_LINK_FAILED;
    skiff_store(&link->status, status);
    skiff_link_announce(link);
}
