/* Listening sockets: a port's own, and those that a server opens for clients. */
#include "handshake.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

#define ACCEPT_PAUSE (100 * SKIFF_MILLISECOND)

static void resume_accepting(struct skiff_timer *timer)
{
    struct skiff_listener *listener = ucs_container_of(timer, struct skiff_listener, pause);

    if (skiff_watch_change(&listener->socket, EPOLLIN) != UCS_OK) {
        skiff_timer_set(timer, ACCEPT_PAUSE);
    }
}

static void accept_one(struct skiff_watch *watch)
{
    struct skiff_listener *listener = ucs_container_of(watch, struct skiff_listener, socket);
    struct sockaddr_storage name = {0};
    socklen_t size = sizeof(name);
    const int fd =
        accept4(watch->fd, (struct sockaddr *)&name, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

    if (fd >= 0) {
        skiff_handshake_answer(listener, fd, name.ss_family == AF_UNIX);
    } else if (errno != EAGAIN && errno != ECONNABORTED &&
               !skiff_handshake_drop_stranger(listener->port)) {
        /* A connection that stays queued keeps its dialler waiting, and would wake us without end.
         */
        skiff_system_error("accept a connection");
        if (!skiff_watch_turn_away(watch)) {
            skiff_watch_change(watch, 0);
            skiff_timer_set(&listener->pause, ACCEPT_PAUSE);
        }
    }
}

/* Returns an errno value. */
static int listen_at(struct skiff_listener *listener, struct skiff_port *port, const void *name,
                     socklen_t size)
{
    const int yes = 1;
    int fd = socket(((const struct sockaddr *)name)->sa_family,
                    SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

    *listener =
        (struct skiff_listener){.socket.fd = -1, .pause.expired = resume_accepting, .port = port};
    /* A restarted server must not wait for its old connections to time out. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes)) != 0 ||
        bind(fd, name, size) != 0 || listen(fd, SOMAXCONN) != 0) {
        skiff_close(&fd);
        return errno;
    }
    return skiff_watch_open(&listener->socket, fd, EPOLLIN, accept_one) == UCS_OK ? 0 : ENOMEM;
}

ucs_status_t skiff_listener_open(struct skiff_listener *listener, struct skiff_port *port,
                                 const ucs_sock_addr_t *name, void *owner)
{
    int error;

    skiff_service_lock();
    error = listen_at(listener, port, name->addr, name->addrlen);
    listener->owner = owner;
    skiff_service_unlock();
    errno = error;
    return error == 0 ? UCS_OK : skiff_system_error("listen at the given address");
}

void skiff_listener_close(struct skiff_listener *listener)
{
    struct skiff_link *link;
    struct skiff_link *following;

    skiff_service_lock();
    ucs_list_for_each_safe(link, following, &listener->port->links, in_port) {
        /* A request that the user already holds can still be answered. */
        if (link->listener == listener && link->owner == NULL) {
            skiff_link_reject(link);
        }
    }
    skiff_timer_cancel(&listener->pause);
    skiff_watch_close(&listener->socket);
    skiff_service_unlock();
}

/* Under Yama, only our ancestors may attach to us. Naming the parent admits its other children. */
static void admit_siblings(void)
{
    FILE *scope = fopen("/proc/sys/kernel/yama/ptrace_scope", "re");

    if (scope != NULL) {
        if (fgetc(scope) == '1' && getppid() > 1) {
            prctl(PR_SET_PTRACER, getppid());
        }
        fclose(scope);
    }
}

static ucs_status_t listen_for_neighbours(struct skiff_port *port)
{
    struct sockaddr_un name;
    const socklen_t size = skiff_local_socket_name(port->address.id, &name);

    errno = listen_at(&port->listeners[port->listener_count], port, &name, size);
    if (errno != 0) {
        return skiff_system_error("listen for workers on this host");
    }
    port->listener_count++;
    port->address.shares_memory = true;
    if (port->settings.paths & SKIFF_PATH_CMA) {
        admit_siblings();
    }
    return UCS_OK;
}

static ucs_status_t listen_on_device(struct skiff_port *port, const struct skiff_net_device *device)
{
    struct skiff_listener *listener = &port->listeners[port->listener_count];
    struct skiff_route *route = &port->address.routes[port->address.route_count];
    const struct skiff_port_settings *settings = &port->settings;
    struct sockaddr_storage name;
    socklen_t size;
    int error = EADDRINUSE;

    for (unsigned number = settings->first_tcp_port;
         number <= settings->last_tcp_port && error == EADDRINUSE; number++) {
        *route = (struct skiff_route){device->ip, htons((uint16_t)number)};
        size = skiff_route_to_sockaddr(route, &name);
        error = listen_at(listener, port, &name, size);
    }
    if (error == EADDRNOTAVAIL || error == EAFNOSUPPORT) {
        return UCS_OK; /* an address that is still tentative, or has just gone */
    }
    if (error == EADDRINUSE) {
        ucs_error("no TCP port from %u to %u is free on %s: widen UCX_TCP_PORT_RANGE",
                  settings->first_tcp_port, settings->last_tcp_port, device->name);
        return UCS_ERR_BUSY;
    }
    port->listener_count += error == 0;
    errno = error;
    size = sizeof(name);
    if (error != 0 || getsockname(listener->socket.fd, (struct sockaddr *)&name, &size) != 0) {
        return skiff_system_error("listen on a TCP port");
    }
    skiff_route_from_sockaddr((struct sockaddr *)&name, route);
    port->address.route_count++;
    return UCS_OK;
}

ucs_status_t skiff_port_listen(struct skiff_port *port)
{
    const struct skiff_port_settings *settings = &port->settings;
    const unsigned count = settings->paths & SKIFF_PATHS_ON_SOCKETS ? settings->devices->count : 0;
    ucs_status_t status = settings->paths & SKIFF_PATH_SHM ? listen_for_neighbours(port) : UCS_OK;

    for (unsigned i = 0; i < count && status == UCS_OK; i++) {
        status = listen_on_device(port, &settings->devices->list[i]);
    }
    return status;
}
