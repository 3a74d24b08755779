/*
 * The TCP transport: frames in a byte stream, gathered into few system calls.
 *
 * A frame opens with the same word as in a ring and is padded to 8 bytes. In place of the stamp,
 * a bulk frame has the number of raw bytes that follow, which are sent from and received into
 * the user's buffers.
 */
#include "link.h"

#include <uct/port.h>
#include <uct/wireup/wireup.h>

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

enum {
    WORD = sizeof(uint64_t),
    BUFFER_BYTES = 72 * 1024,
    BULK_MAX = 4 << 20, /* other frames wait behind a bulk frame */
    /* A read that may hit a bulk frame takes less, since those bytes are copied twice. */
    CAUTIOUS_READ = 65 * 1024,
    DIRECT_READ_FROM = 4096,
};

static void note_error(struct skiff_link *link, int error)
{
    skiff_link_report_loss(link, error == ETIMEDOUT || error == EHOSTUNREACH
                                     ? UCS_ERR_ENDPOINT_TIMEOUT
                                     : UCS_ERR_CONNECTION_RESET);
}

static int watch_socket(struct skiff_link *link, int operation)
{
    struct epoll_event event = {EPOLLIN | (link->tcp.blocked ? EPOLLOUT : 0), {.ptr = link}};

    return epoll_ctl(link->port->sockets.fd, operation, link->socket.fd, &event);
}

/* There is no congestion within a host, where a default such as BBR only paces the sender. */
static void unpace_if_local(const struct skiff_link *link)
{
    static const char plainest[] = "reno";
    struct sockaddr_storage names[2] = {0};
    struct skiff_route ends[2];

    skiff_link_names(link, names);
    if (skiff_route_from_sockaddr((struct sockaddr *)&names[0], &ends[0]) &&
        skiff_route_from_sockaddr((struct sockaddr *)&names[1], &ends[1]) &&
        IN6_ARE_ADDR_EQUAL(&ends[0].ip, &ends[1].ip)) {
        setsockopt(link->socket.fd, IPPROTO_TCP, TCP_CONGESTION, plainest, strlen(plainest));
    }
}

static ucs_status_t tcp_attach(struct skiff_link *link)
{
    struct skiff_tcp_link *tcp = &link->tcp;
    const int yes = 1;

    tcp->out.bytes = malloc(2 * (size_t)BUFFER_BYTES);
    if (tcp->out.bytes == NULL || watch_socket(link, EPOLL_CTL_ADD) != 0) {
        free(tcp->out.bytes);
        return skiff_system_error("set up a TCP connection");
    }
    tcp->in.bytes = tcp->out.bytes + BUFFER_BYTES;
    tcp->readable = true;
    setsockopt(link->socket.fd, IPPROTO_TCP, TCP_NODELAY, &yes, sizeof(yes));
    unpace_if_local(link);
    skiff_socket_keep_alive(link->socket.fd, link->port->settings.peer_timeout);
    ucs_list_add_tail(&link->port->socket_links, &link->in_group);
    skiff_store(&link->port->socket_count, skiff_load(&link->port->socket_count) + 1);
    skiff_port_want_chores(link->port);
    return UCS_OK;
}

static void tcp_detach(struct skiff_link *link)
{
    watch_socket(link, EPOLL_CTL_DEL);
    ucs_list_del(&link->in_group);
    skiff_store(&link->port->socket_count, skiff_load(&link->port->socket_count) - 1);
    free(link->tcp.out.bytes);
}

/* Writes the buffered frames and then `bulk`. Returns how much of `bulk` left. */
static size_t write_out(struct skiff_link *link, const void *bulk, size_t bulk_length)
{
    struct skiff_tcp_link *tcp = &link->tcp;
    const size_t buffered = tcp->out.end - tcp->out.start;
    struct iovec parts[] = {{tcp->out.bytes + tcp->out.start, buffered},
                            {(void *)bulk, bulk_length}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = 2};
    const ssize_t result = bulk_length == 0
                               ? send(link->socket.fd, parts[0].iov_base, buffered, MSG_NOSIGNAL)
                               : sendmsg(link->socket.fd, &message, MSG_NOSIGNAL);
    const size_t written = result < 0 ? 0 : (size_t)result;
    const size_t from_buffer = ucs_min(written, buffered);

    if (result < 0 && errno != EAGAIN && errno != EINTR) {
        note_error(link, errno);
    }
    link->departed += from_buffer;
    tcp->out.start += from_buffer;
    if (tcp->out.start == tcp->out.end) {
        tcp->out.start = tcp->out.end = 0;
    }
    if (tcp->blocked != (written < buffered + bulk_length)) {
        tcp->blocked = !tcp->blocked;
        watch_socket(link, EPOLL_CTL_MOD);
    }
    return written - from_buffer;
}

static void tcp_flush(struct skiff_link *link)
{
    if (skiff_link_holds_frames(link)) {
        write_out(link, NULL, 0);
    }
}

static void *tcp_reserve(struct skiff_link *link, size_t length)
{
    struct skiff_byte_buffer *out = &link->tcp.out;

    if (link->tcp.bulk_to_send != 0) {
        return NULL;
    }
    if (out->end + skiff_frame_size(length) > BUFFER_BYTES) {
        tcp_flush(link);
        if (out->end != 0) {
            return NULL;
        }
    }
    return out->bytes + out->end + WORD;
}

static void append(struct skiff_link *link, uint64_t word, size_t length)
{
    struct skiff_byte_buffer *out = &link->tcp.out;

    skiff_frame_seal(out->bytes + out->end, word);
    out->end += skiff_frame_size(length);
    link->committed += skiff_frame_size(length);
}

static void tcp_commit(struct skiff_link *link, unsigned type, size_t length)
{
    append(link, skiff_frame_word(0, type, length), length);
}

static size_t tcp_send_bulk(struct skiff_link *link, unsigned type, const void *data, size_t length)
{
    struct skiff_tcp_link *tcp = &link->tcp;
    size_t written;

    if (tcp->bulk_to_send == 0) {
        if (tcp_reserve(link, 0) == NULL) {
            return 0;
        }
        tcp->bulk_to_send = ucs_min(length, (size_t)BULK_MAX);
        append(link, skiff_frame_word((uint32_t)tcp->bulk_to_send, type, 0), 0);
    }
    written = write_out(link, data, ucs_min(length, tcp->bulk_to_send));
    tcp->bulk_to_send -= written;
    link->committed += written;
    link->departed += written;
    return written;
}

static bool tcp_arm_for_room(struct skiff_link *link)
{
    return link->tcp.blocked;
}

static size_t read_in(struct skiff_link *link, void *to, size_t room)
{
    const ssize_t result = link->tcp.readable ? recv(link->socket.fd, to, room, 0) : -1;

    if (link->tcp.readable && (result == 0 || (result < 0 && errno != EAGAIN && errno != EINTR))) {
        note_error(link, result == 0 ? ECONNRESET : errno);
    }
    /* A short read has emptied the socket. A lost peer's socket is read to its end. */
    link->tcp.readable =
        result == (ssize_t)room || (result > 0 && skiff_load(&link->status) != UCS_OK);
    return result < 0 ? 0 : (size_t)result;
}

/* Moves the unread bytes to the front, which also aligns them after a bulk frame. */
static void compact(struct skiff_byte_buffer *in)
{
    memmove(in->bytes, in->bytes + in->start, in->end - in->start);
    in->end -= in->start;
    in->start = 0;
}

static bool has_buffered(struct skiff_link *link, size_t length)
{
    struct skiff_byte_buffer *in = &link->tcp.in;

    while (in->end - in->start < length && link->tcp.readable) {
        compact(in);
        in->end += read_in(link, in->bytes + in->end,
                           in->end == 0 && length == WORD ? CAUTIOUS_READ : BUFFER_BYTES - in->end);
    }
    return in->end - in->start >= length;
}

static bool next_bulk_piece(struct skiff_link *link, struct skiff_frame *frame)
{
    struct skiff_tcp_link *tcp = &link->tcp;

    frame->type = tcp->bulk_type;
    frame->length = 0;
    if (tcp->in.start == tcp->in.end && link->landing_length >= DIRECT_READ_FROM) {
        frame->data = link->landing;
        frame->length =
            read_in(link, link->landing, ucs_min(link->landing_length, tcp->bulk_to_receive));
    } else if (has_buffered(link, 1)) {
        frame->data = tcp->in.bytes + tcp->in.start;
        frame->length = ucs_min(tcp->in.end - tcp->in.start, tcp->bulk_to_receive);
        tcp->in.start += frame->length;
    }
    tcp->bulk_to_receive -= frame->length;
    return frame->length != 0;
}

static bool tcp_next(struct skiff_link *link, struct skiff_frame *frame)
{
    struct skiff_tcp_link *tcp = &link->tcp;
    uint64_t word;

    if (tcp->bulk_to_receive != 0) {
        return next_bulk_piece(link, frame);
    }
    if (tcp->in.start % WORD != 0) {
        compact(&tcp->in);
    }
    if (!has_buffered(link, WORD)) {
        return false;
    }
    memcpy(&word, tcp->in.bytes + tcp->in.start, WORD);
    skiff_frame_parse(word, NULL, frame);
    if (word >> 32 != 0) {
        tcp->in.start += WORD;
        tcp->bulk_to_receive = word >> 32;
        tcp->bulk_type = frame->type;
        return next_bulk_piece(link, frame);
    }
    if (frame->length > SKIFF_FRAME_MAX) {
        skiff_link_report_loss(link, UCS_ERR_IO_ERROR);
        return false;
    }
    if (!has_buffered(link, skiff_frame_size(frame->length))) {
        return false;
    }
    frame->data = tcp->in.bytes + tcp->in.start + WORD;
    tcp->in.start += skiff_frame_size(frame->length);
    return true;
}

const struct skiff_transport skiff_tcp_transport = {.name = "tcp",
                                                    .frame_max = SKIFF_FRAME_MAX,
                                                    .attach = tcp_attach,
                                                    .detach = tcp_detach,
                                                    .reserve = tcp_reserve,
                                                    .commit = tcp_commit,
                                                    .next = tcp_next,
                                                    .send_bulk = tcp_send_bulk,
                                                    .flush = tcp_flush,
                                                    .arm_for_room = tcp_arm_for_room};

const char *skiff_link_device_name(const struct skiff_link *link)
{
    const struct skiff_net_devices *devices = link->port->settings.devices;
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof(name);
    struct skiff_route local;

    getsockname(link->socket.fd, (struct sockaddr *)&name, &size);
    for (unsigned i = 0; i < devices->count; i++) {
        if (skiff_route_from_sockaddr((struct sockaddr *)&name, &local) &&
            IN6_ARE_ADDR_EQUAL(&local.ip, &devices->list[i].ip)) {
            return devices->list[i].name;
        }
    }
    return "socket";
}
