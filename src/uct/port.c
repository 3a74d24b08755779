/* The life cycle of a port and of its links. */
#include "port.h"

#include "fabric/fabric.h"
#include "link/shm.h"
#include "wireup/wireup.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

static ucs_status_t choose_identity(struct skiff_address *address)
{
    ucs_status_t status;

    if ((status = skiff_random(&address->id, sizeof(address->id))) != UCS_OK ||
        (status = skiff_random(address->secret, sizeof(address->secret))) != UCS_OK) {
        return status;
    }
    return skiff_namespace_id("net", &address->host);
}

static ucs_status_t open_descriptors(struct skiff_port *port)
{
    struct epoll_event readable = {.events = EPOLLIN};
    ucs_status_t status;
    int sockets_fd;

    if ((port->doorbell_fd = skiff_shared_create(sizeof(*port->doorbell))) < 0 ||
        (port->doorbell = skiff_shared_map(port->doorbell_fd, sizeof(*port->doorbell))) == NULL ||
        (sockets_fd = epoll_create1(EPOLL_CLOEXEC)) < 0) {
        return skiff_system_error("set up a worker");
    }
    status = skiff_watch_open(&port->sockets, sockets_fd, 0, skiff_port_sockets_ready);
    if (status == UCS_OK && port->settings.can_sleep &&
        ((port->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0 ||
         (port->sleep_fd = epoll_create1(EPOLL_CLOEXEC)) < 0 ||
         epoll_ctl(port->sleep_fd, EPOLL_CTL_ADD, port->wake_fd, &readable) != 0 ||
         epoll_ctl(port->sleep_fd, EPOLL_CTL_ADD, sockets_fd, &readable) != 0)) {
        return skiff_system_error("set up a worker's wake-up");
    }
    return status;
}

ucs_status_t skiff_port_open(struct skiff_port *port, const struct skiff_port_settings *settings)
{
    ucs_list_link_t *lists[] = {&port->hot, &port->socket_links, &port->links, &port->strangers,
                                &port->news};
    ucs_status_t status = skiff_service_retain();

    if (status != UCS_OK) {
        return status;
    }
    *port = (struct skiff_port){.settings = *settings,
                                .fork_generation = skiff_fork_generation,
                                .doorbell_fd = -1,
                                .wake_fd = -1,
                                .sleep_fd = -1,
                                .sockets.fd = -1,
                                .fabric_events.fd = -1,
                                .tick.expired = skiff_port_tick};
    skiff_lock_init(&port->lock, settings->many_threads);
    for (size_t i = 0; i < ucs_static_array_size(lists); i++) {
        ucs_list_head_init(lists[i]);
    }
    for (size_t i = 0; i < SKIFF_PORT_GROUPS; i++) {
        ucs_list_head_init(&port->groups[i]);
    }

    skiff_service_lock();
    if ((status = choose_identity(&port->address)) == UCS_OK &&
        (status = open_descriptors(port)) == UCS_OK) {
        status = skiff_port_listen(port);
    }
    /* Asked for by name, with nothing to fall back on: better to fail now than at the first peer.
     */
    if (status == UCS_OK && (settings->paths & SKIFF_PATH_SOFT_FABRIC) &&
        (settings->paths & SKIFF_PATHS_ON_SOCKETS) == SKIFF_PATH_FABRIC &&
        skiff_fabric_kind(port) == 0) {
        status = UCS_ERR_NO_DEVICE;
    }
    skiff_service_unlock();
    if (status != UCS_OK) {
        skiff_port_close(port);
    }
    return status;
}

void skiff_port_retire(struct skiff_port *port)
{
    skiff_service_lock();
    port->settings.serve = NULL;
    skiff_service_unlock();
}

void skiff_port_close(struct skiff_port *port)
{
    struct skiff_link *link;
    struct skiff_link *following;

    skiff_service_lock();
    while (port->listener_count > 0) {
        skiff_listener_close(&port->listeners[--port->listener_count]);
    }
    ucs_list_for_each_safe(link, following, &port->links, in_port) {
        skiff_link_close(link);
    }
    skiff_service_unlock();
    skiff_fabric_close(port);
    skiff_service_lock();
    skiff_timer_cancel(&port->tick);
    skiff_watch_close(&port->sockets);
    skiff_service_unlock();
    skiff_port_await_delivery(port);
    skiff_service_release();

    if (port->doorbell != NULL) {
        munmap(port->doorbell, sizeof(*port->doorbell));
    }
    skiff_close(&port->doorbell_fd);
    skiff_close(&port->wake_fd);
    skiff_close(&port->sleep_fd);
}

struct skiff_link *skiff_link_new(struct skiff_port *port)
{
    struct skiff_link *link = calloc(1, sizeof(*link));

    if (link != NULL) {
        link->port = port;
        link->shm.wake_fd = -1;
        link->socket.fd = -1;
        ucs_list_head_init(&link->in_news);
        ucs_list_add_tail(&port->links, &link->in_port);
    }
    return link;
}

struct skiff_link *skiff_link_find(struct skiff_port *port, struct skiff_link_key key)
{
    struct skiff_link *link;

    HASH_FIND(hh, port->links_by_key, &key, sizeof(key), link);
    return link;
}

ucs_status_t skiff_link_list(struct skiff_link *link, struct skiff_link_key key)
{
    link->key = key;
    HASH_ADD(hh, link->port->links_by_key, key, sizeof(key), link);
    link->is_listed = link->hh.tbl != NULL;
    return link->is_listed ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void skiff_link_announce(struct skiff_link *link)
{
    struct skiff_port *port = link->port;

    if (ucs_list_is_empty(&link->in_news)) {
        ucs_list_add_tail(&port->news, &link->in_news);
    }
    skiff_port_alert(port, SKIFF_ATTENTION_NEWS);
    skiff_port_stand_in_soon(port);
}

void skiff_link_report_loss(struct skiff_link *link, ucs_status_t status)
{
    skiff_service_lock();
    if (skiff_load(&link->status) == UCS_OK) {
        skiff_store(&link->status, status);
        if (link->socket.fd >= 0) {
            skiff_watch_change(&link->socket, 0);
        }
        skiff_link_announce(link);
    }
    skiff_service_unlock();
}

static void start_using(struct skiff_link *link)
{
    const ucs_status_t status = link->transport->attach(link);

    if (status != UCS_OK) {
        link->state = SKIFF_LINK_FAILED;
        skiff_store(&link->status, status);
        return;
    }
    link->state = SKIFF_LINK_UP;
    skiff_link_heat(link);
}

bool skiff_link_start(struct skiff_link *link)
{
    bool is_up;

    skiff_service_lock();
    if (link->state == SKIFF_LINK_CONNECTED) {
        start_using(link);
    }
    is_up = link->state == SKIFF_LINK_UP;
    skiff_service_unlock();
    return is_up;
}

struct skiff_link *skiff_port_next_news(struct skiff_port *port, enum skiff_link_state *state)
{
    struct skiff_link *link = NULL;

    skiff_service_lock();
    if (!ucs_list_is_empty(&port->news)) {
        link = ucs_list_extract_head(&port->news, struct skiff_link, in_news);
        ucs_list_head_init(&link->in_news);
        skiff_link_start(link);
        *state = link->state;
        skiff_link_read_again(link); /* for what a lost peer left behind */
    }
    skiff_service_unlock();
    return link;
}

void skiff_port_check_peers(struct skiff_port *port)
{
    struct skiff_link *link;

    ucs_list_for_each(link, &port->socket_links, in_group) {
        if (skiff_socket_has_timed_out(link->socket.fd, port->settings.peer_timeout)) {
            skiff_link_report_loss(link, UCS_ERR_ENDPOINT_TIMEOUT);
        }
    }
    if (port->active_fabric != NULL) {
        skiff_fabric_check_peers(port->active_fabric);
    }
}

void skiff_link_close(struct skiff_link *link)
{
    skiff_service_lock();
    if (link->state == SKIFF_LINK_UP) {
        /* Detaching may wait for the peer, which may be in this process and need the service. */
        skiff_service_unlock();
        link->transport->detach(link);
        skiff_service_lock();
        if (link->transport == &skiff_tcp_transport && skiff_load(&link->status) == UCS_OK) {
            skiff_link_linger(link);
        }
    }
    if (link->is_hot) {
        ucs_list_del(&link->in_hot);
    }
    if (link->is_listed) {
        HASH_DELETE(hh, link->port->links_by_key, link);
    }
    ucs_list_del(&link->in_news);
    ucs_list_del(&link->in_port);
    skiff_handshake_end(link);
    skiff_watch_close(&link->socket);
    skiff_service_unlock();
    skiff_shm_leave(link);
    free(link);
}
