/*
 * Sockets whose links have closed, but whose last bytes the peer's host has not acknowledged.
 *
 * Those bytes were reported as sent. If we closed the socket, any input would make the kernel
 * reset the connection and forget them. So the socket stays for a while.
 */
#include "wireup.h"

#include <linux/sockios.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CHECK_PAUSE (10 * SKIFF_MILLISECOND)

struct lingerer {
    ucs_list_link_t in_all;
    struct skiff_watch socket;
    struct skiff_timer timer;
    const struct skiff_port *port;
    int unacknowledged;
    uint64_t moved_at;
};

static UCS_LIST_HEAD(lingerers);

static int unacknowledged_bytes(int fd)
{
    int count = 0;

    ioctl(fd, SIOCOUTQ, &count);
    return count;
}

static void check(struct skiff_timer *timer)
{
    struct lingerer *lingerer = ucs_container_of(timer, struct lingerer, timer);
    struct pollfd hang_up = {.fd = lingerer->socket.fd, .events = POLLRDHUP};
    const int left = unacknowledged_bytes(lingerer->socket.fd);

    if (left != lingerer->unacknowledged) {
        lingerer->unacknowledged = left;
        lingerer->moved_at = skiff_now();
    }
    /* The end of the stream counts as one byte. */
    if (left > 1 && poll(&hang_up, 1, 0) <= 0 &&
        skiff_now() - lingerer->moved_at < lingerer->port->settings.peer_timeout) {
        skiff_timer_set(timer, CHECK_PAUSE);
        return;
    }
    skiff_timer_cancel(timer);
    skiff_watch_close(&lingerer->socket);
    ucs_list_del(&lingerer->in_all);
    free(lingerer);
}

void skiff_link_linger(struct skiff_link *link)
{
    struct lingerer *lingerer;

    if (unacknowledged_bytes(link->socket.fd) == 0 ||
        (lingerer = calloc(1, sizeof(*lingerer))) == NULL) {
        return;
    }
    shutdown(link->socket.fd, SHUT_WR);
    /* This cannot fail: the descriptor has its place already, and no events are asked for. */
    skiff_watch_open(&lingerer->socket, skiff_watch_detach(&link->socket), 0, NULL);
    lingerer->timer.expired = check;
    lingerer->port = link->port;
    ucs_list_add_tail(&lingerers, &lingerer->in_all);
    check(&lingerer->timer);
}

static bool has_lingerers(const struct skiff_port *port)
{
    struct lingerer *lingerer;
    struct lingerer *following;
    bool found = false;

    skiff_service_lock();
    ucs_list_for_each_safe(lingerer, following, &lingerers, in_all) {
        if (lingerer->port == port) {
            found = true;
            check(&lingerer->timer);
        }
    }
    skiff_service_unlock();
    return found;
}

void skiff_port_await_delivery(const struct skiff_port *port)
{
    while (has_lingerers(port)) {
        usleep(200);
    }
}
