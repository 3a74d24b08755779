/* A port's libfabric endpoint: its life, its peers' addresses, its completions and its sleep. */
#include "parts.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* How long a port sleeps at a time, if its provider has no descriptor to sleep on. */
#define BLIND_SLEEP SKIFF_MILLISECOND

enum {
    COMPLETIONS_PER_POLL = 16,
    IDLE_PEERS_MAX = 1024,
};

static int open_completions(struct skiff_fabric *fabric)
{
    const struct fi_info *info = fabric->info;
    struct fi_cq_attr attributes = {.size = info->tx_attr->size + info->rx_attr->size,
                                    .format = FI_CQ_FORMAT_MSG,
                                    .wait_obj = FI_WAIT_FD};
    struct fid_cq *queue;
    int error = fi_cq_open(fabric->domain, &attributes, &queue, NULL);

    if (error != 0) {
        attributes.wait_obj = FI_WAIT_NONE;
        error = fi_cq_open(fabric->domain, &attributes, &queue, NULL);
    }
    fabric->completions = error == 0 ? queue : NULL;
    return error;
}

static int find_wait_fd(struct skiff_fabric *fabric)
{
    if (fi_control(&fabric->completions->fid, FI_GETWAIT, &fabric->wait_fd) != 0) {
        fabric->wait_fd = fabric->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    }
    return fabric->wait_fd >= 0 ? 0 : -errno;
}

static int open_endpoint(struct skiff_fabric *fabric)
{
    struct fi_info *info = fabric->info;
    struct fi_av_attr addresses = {.type = info->domain_attr->av_type};
    size_t name_length = sizeof(fabric->name);
    int error;

    memset(fabric->name, 0, sizeof(fabric->name));
    if ((error = fabric_library.fabric(info->fabric_attr, &fabric->network, NULL)) != 0 ||
        (error = fi_domain(fabric->network, info, &fabric->domain, NULL)) != 0 ||
        (error = fi_av_open(fabric->domain, &addresses, &fabric->addresses, NULL)) != 0 ||
        (error = open_completions(fabric)) != 0 ||
        (error = fi_endpoint(fabric->domain, info, &fabric->endpoint, NULL)) != 0 ||
        (error = fi_ep_bind(fabric->endpoint, &fabric->addresses->fid, 0)) != 0 ||
        (error = fi_ep_bind(fabric->endpoint, &fabric->completions->fid, FI_TRANSMIT | FI_RECV)) !=
            0 ||
        (error = fi_enable(fabric->endpoint)) != 0 || (error = find_wait_fd(fabric)) != 0 ||
        (error = fi_getname(&fabric->endpoint->fid, fabric->name, &name_length)) != 0) {
        return error;
    }
    /* A limit on pinned memory shows here, while TCP can still take over. */
    fabric_post_receives(fabric);
    if (fabric->receives == 0) {
        return -FI_ENOMEM;
    }
    fabric->kind =
        skiff_checksum(info->fabric_attr->prov_name, strlen(info->fabric_attr->prov_name));
    fabric->kind += (uint64_t)info->addr_format << 48 | (uint64_t)info->ep_attr->protocol << 16 |
                    info->ep_attr->protocol_version;
    return 0;
}

static void end_operation(struct skiff_fabric *fabric, struct fabric_operation *operation,
                          size_t length, int error)
{
    struct fabric_channel *channel = operation->channel;
    struct fabric_packet *packet = ucs_container_of(operation, struct fabric_packet, operation);

    ucs_list_del(&operation->in_list);
    if (operation->kind == FABRIC_RECEIVE) {
        fabric->receives--;
        fabric_take_packet(fabric, packet, error == 0 ? length : 0);
        return;
    }
    if (error != 0) {
        fabric_lose(channel, error);
    }
    if (operation->kind == FABRIC_COPY) {
        fabric_copy_returned(operation, error);
    } else {
        channel->sends_under_way--;
        fabric_packet_give_back(fabric, packet);
    }
    fabric->transmissions--;
    if (channel->is_ending) {
        fabric_make_busy(channel);
    }
}

static void forget_peer(struct skiff_fabric *fabric, struct fabric_peer *peer)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): an idle peer is in the table too. */
    HASH_DELETE(hh, fabric->peers, peer);
    ucs_list_del(&peer->in_idle);
    fabric->idle_peer_count--;
    free(peer);
}

static void close_endpoint(struct skiff_fabric *fabric)
{
    struct fabric_operation *operation;
    struct fabric_channel *channel;
    struct fabric_channel *following;
    struct fabric_peer *peer;
    struct fabric_peer *next_peer;

    fabric->kind = 0;
    fabric_recall_all(fabric);
    HASH_ITER(hh, fabric->channels, channel, following) {
        fabric_channel_cut_off(channel);
    }
    fabric_packets_free(fabric);
    /* Registrations that are bound to the endpoint must go before it; others, only after it. */
    ucs_list_for_each(operation, &fabric->operations, in_list) {
        if (fabric->info->domain_attr->mr_mode & FI_MR_ENDPOINT) {
            fabric_close(&operation->registration);
        }
    }
    fabric_close(&fabric->endpoint);
    while (!ucs_list_is_empty(&fabric->operations)) {
        end_operation(fabric, ucs_list_head(&fabric->operations, struct fabric_operation, in_list),
                      0, -FI_ECANCELED);
    }
    ucs_list_for_each_safe(peer, next_peer, &fabric->idle_peers, in_idle) {
        forget_peer(fabric, peer);
    }
    fabric_packets_free(fabric);
    fabric_close(&fabric->completions);
    fabric_close(&fabric->addresses);
    fabric_close(&fabric->domain);
    fabric_close(&fabric->network);
    skiff_close(&fabric->timer_fd);
    fabric->wait_fd = -1;
}

static void complain(const struct skiff_port *port, const char *obstacle)
{
    if (!(port->settings.paths & SKIFF_PATH_TCP)) {
        ucs_error("cannot use the fabric: %s", obstacle);
    } else {
        ucs_log(port->settings.devices->rdma_count != 0 ? UCS_LOG_LEVEL_WARN : UCS_LOG_LEVEL_DIAG,
                "cannot use the fabric: %s; using TCP between hosts", obstacle);
    }
}

static void open_or_complain(struct skiff_fabric *fabric)
{
    const int error = open_endpoint(fabric);
    char obstacle[256];

    if (error != 0) {
        snprintf(obstacle, sizeof(obstacle), "provider %s on %s: %s%s",
                 fabric->info->fabric_attr->prov_name, fabric->info->domain_attr->name,
                 fabric_library.strerror(-error), error == -FI_ENOMEM ? " (see `ulimit -l`)" : "");
        complain(fabric->port, obstacle);
        close_endpoint(fabric);
    }
}

uint64_t skiff_fabric_kind(struct skiff_port *port)
{
    struct skiff_fabric *fabric = port->fabric;
    const char *obstacle;
    sigset_t all;
    sigset_t before;

    if (fabric != NULL || !(port->settings.paths & SKIFF_PATH_FABRIC) ||
        (fabric = malloc(sizeof(*fabric))) == NULL) {
        return fabric != NULL ? fabric->kind : 0;
    }
    *fabric = (struct skiff_fabric){.port = port, .timer_fd = -1};
    ucs_list_head_init(&fabric->busy_channels);
    ucs_list_head_init(&fabric->idle_peers);
    ucs_list_head_init(&fabric->operations);
    ucs_list_head_init(&fabric->spare_packets);
    ucs_list_head_init(&fabric->in_lenders);
    port->fabric = fabric;
    /* libfabric, and the drivers that it starts, may make threads, which inherit this mask. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    fabric->info = fabric_choose(&port->settings, &obstacle);
    if (fabric->info != NULL) {
        open_or_complain(fabric);
    } else {
        complain(port, obstacle);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return fabric->kind;
}

ucs_status_t fabric_set_active(struct skiff_fabric *fabric, bool is_active)
{
    struct skiff_port *port = fabric->port;
    ucs_status_t status;

    if (is_active == (port->active_fabric != NULL)) {
        return UCS_OK;
    }
    status = skiff_port_watch_fabric(port, is_active ? fabric->wait_fd : -1);
    if (status != UCS_OK) {
        return status;
    }
    port->active_fabric = is_active ? fabric : NULL;
    skiff_store(&port->socket_count, skiff_load(&port->socket_count) + (is_active ? 1 : -1));
    return UCS_OK;
}

void fabric_reset(struct skiff_fabric *fabric)
{
    skiff_service_lock();
    skiff_port_watch_fabric(fabric->port, -1);
    close_endpoint(fabric);
    open_or_complain(fabric);
    skiff_port_watch_fabric(fabric->port, fabric->wait_fd);
    skiff_service_unlock();
}

void skiff_fabric_close(struct skiff_port *port)
{
    struct skiff_fabric *fabric = port->fabric;

    if (fabric == NULL) {
        return;
    }
    while (fabric->channels != NULL && !ucs_list_is_empty(&fabric->busy_channels)) {
        skiff_fabric_poll(fabric);
        usleep(50);
    }
    /* The channels that are left only wait for the provider. */
    close_endpoint(fabric);
    fabric_channels_progress(fabric);
    if (fabric->info != NULL) {
        fabric_library.freeinfo(fabric->info);
    }
    free(fabric);
    port->fabric = NULL;
}

const char *skiff_fabric_device_name(const struct skiff_port *port)
{
    return port->fabric->info->domain_attr->name;
}

struct fabric_peer *fabric_peer_take(struct skiff_fabric *fabric, const char *name)
{
    struct fabric_peer *peer;

    HASH_FIND(hh, fabric->peers, name, FABRIC_NAME_BYTES, peer);
    if (peer != NULL) {
        if (peer->users++ == 0) {
            ucs_list_del(&peer->in_idle);
            fabric->idle_peer_count--;
        }
        return peer;
    }
    peer = calloc(1, sizeof(*peer));
    if (peer == NULL) {
        return NULL;
    }
    memcpy(peer->name, name, sizeof(peer->name));
    peer->users = 1;
    if (fi_av_insert(fabric->addresses, peer->name, 1, &peer->address, 0, NULL) == 1) {
        HASH_ADD(hh, fabric->peers, name, FABRIC_NAME_BYTES, peer);
    }
    if (peer->hh.tbl == NULL) {
        free(peer);
        return NULL;
    }
    return peer;
}

/* Removing an address may break the provider's connection, which the peer may be about to reuse. */
void fabric_peer_give_back(struct skiff_fabric *fabric, struct fabric_peer *peer)
{
    if (--peer->users != 0) {
        return;
    }
    ucs_list_add_tail(&fabric->idle_peers, &peer->in_idle);
    if (++fabric->idle_peer_count > IDLE_PEERS_MAX) {
        peer = ucs_list_head(&fabric->idle_peers, struct fabric_peer, in_idle);
        fi_av_remove(fabric->addresses, &peer->address, 1, 0);
        forget_peer(fabric, peer);
    }
}

static void take_error(struct skiff_fabric *fabric)
{
    /* Later releases of libfabric have a longer structure. */
    union {
        char room[256];
        struct fi_cq_err_entry entry;
    } error = {{0}};

    /* An injected packet has no context. If it is lost, its receiver notices. */
    if (fi_cq_readerr(fabric->completions, &error.entry, 0) == 1 &&
        error.entry.op_context != NULL) {
        end_operation(fabric, error.entry.op_context, 0,
                      error.entry.err != 0 ? -abs(error.entry.err) : -FI_EOTHER);
    }
}

void skiff_fabric_poll(struct skiff_fabric *fabric)
{
    struct fi_cq_msg_entry entries[COMPLETIONS_PER_POLL];
    ssize_t count = 0;

    fabric->port->fabric_polls++;
    if (ucs_likely(fabric->endpoint != NULL)) { /* a reset may have failed */
        fabric_post_receives(fabric);
        count = fi_cq_read(fabric->completions, entries, COMPLETIONS_PER_POLL);
    }
    for (ssize_t i = 0; i < count; i++) {
        end_operation(fabric, entries[i].op_context, entries[i].len, 0);
    }
    if (ucs_unlikely(count == -FI_EAVAIL)) {
        take_error(fabric);
    }
    if (!ucs_list_is_empty(&fabric->busy_channels) || skiff_load(&fabric->has_socket_news)) {
        fabric_channels_progress(fabric);
    }
}

bool skiff_fabric_is_busy(const struct skiff_fabric *fabric)
{
    return fabric->transmissions != 0 || !ucs_list_is_empty(&fabric->busy_channels);
}

bool skiff_fabric_can_sleep(struct skiff_fabric *fabric)
{
    const struct itimerspec soon = {.it_value.tv_nsec = BLIND_SLEEP};
    struct pollfd event = {.fd = fabric->wait_fd, .events = POLLIN};
    struct fid *queue;

    if (fabric->endpoint == NULL) {
        return true;
    }
    queue = &fabric->completions->fid;
    fabric_post_receives(fabric);
    if (fabric->timer_fd >= 0) {
        return timerfd_settime(fabric->timer_fd, 0, &soon, NULL) == 0;
    }
    return fi_trywait(fabric->network, &queue, 1) == FI_SUCCESS && poll(&event, 1, 0) == 0;
}
