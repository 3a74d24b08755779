/*
 * The life of a channel, and the transport's table.
 *
 * The socket carries each side's card, and after that a byte each second while packets are
 * unacknowledged: their count, by which the receiver can tell a broken fabric from a quiet peer.
 *
 * Hanging up says "I no longer touch your memory, and you have all that I sent". So a channel that
 * ends first waits for its own copies, then for the peer's acknowledgement, then hangs up. If it
 * has lent buffers, those are free only once the peer has hung up too.
 */
#include "parts.h"

#include <uct/wireup/wireup.h>

#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#define COPIES_END_WITHIN (200 * SKIFF_MILLISECOND)

static void socket_ready(struct skiff_watch *watch)
{
    struct fabric_channel *channel = ucs_container_of(watch, struct fabric_channel, socket);
    const size_t had = skiff_load(&channel->card_length);
    const size_t missing = sizeof(channel->card) - had;
    uint8_t counts[256];
    const ssize_t length = missing != 0 ? recv(watch->fd, (char *)&channel->card + had, missing, 0)
                                        : recv(watch->fd, counts, sizeof(counts), 0);

    if (length < 0 && errno == EAGAIN) {
        return;
    }
    if (length > 0 && missing == 0) {
        skiff_store(&channel->reported_count, counts[length - 1]);
        atomic_fetch_add(&channel->reports, 1);
        return;
    }
    if (length > 0) {
        atomic_store(&channel->card_length, had + (size_t)length);
    } else {
        skiff_watch_change(watch, 0);
        atomic_store(&channel->peer_has_hung_up, true);
        if (channel->link != NULL) {
            skiff_link_report_loss(channel->link, length < 0 && errno == ETIMEDOUT
                                                      ? UCS_ERR_ENDPOINT_TIMEOUT
                                                      : UCS_ERR_CONNECTION_RESET);
        }
    }
    atomic_store(&channel->fabric->has_socket_news, true);
    skiff_port_alert(channel->fabric->port, SKIFF_ATTENTION_NEWS);
    skiff_port_stand_in_soon(channel->fabric->port);
}

void fabric_lose(struct fabric_channel *channel, int error)
{
    /* A peer that has died is the usual cause, and the socket may be slower to say so. */
    const bool is_gone = error == -FI_ECONNRESET || error == -FI_ENOTCONN ||
                         error == -FI_ECONNREFUSED || error == -FI_ECONNABORTED ||
                         error == -FI_ECANCELED || error == -EPIPE;

    if (!channel->is_lost && !channel->is_ending) {
        ucs_diag("the fabric has failed a link: %s", fabric_library.strerror(-error));
        skiff_link_report_loss(channel->link, is_gone                  ? UCS_ERR_CONNECTION_RESET
                                              : error == -FI_ETIMEDOUT ? UCS_ERR_ENDPOINT_TIMEOUT
                                              : error == -FI_ENOMEM    ? UCS_ERR_NO_MEMORY
                                                                       : UCS_ERR_IO_ERROR);
    }
    channel->is_lost = true;
    fabric_make_busy(channel);
}

static void drop_packets(struct fabric_channel *channel)
{
    if (channel->filling != NULL) {
        fabric_packet_give_back(channel->fabric, channel->filling);
        channel->filling = NULL;
    }
    while (!ucs_list_is_empty(&channel->inbox)) {
        fabric_consume(channel);
    }
}

void fabric_channel_cut_off(struct fabric_channel *channel)
{
    fabric_lose(channel, -FI_EIO);
    fabric_copies_progress(channel);
    fabric_end_loans(channel);
    drop_packets(channel);
    if (channel->peer != NULL) {
        fabric_peer_give_back(channel->fabric, channel->peer);
        channel->peer = NULL;
    }
}

static void free_channel(struct fabric_channel *channel)
{
    struct skiff_fabric *fabric = channel->fabric;

    fabric_channel_cut_off(channel);
    ucs_list_del(&channel->in_busy);
    HASH_DELETE(hh, fabric->channels, channel);
    skiff_service_lock();
    skiff_watch_close(&channel->socket);
    skiff_service_unlock();
    free(channel);
    if (fabric->channels == NULL) {
        fabric_set_active(fabric, false);
    }
}

static void take_socket_news(struct fabric_channel *channel)
{
    if (atomic_load(&channel->peer_has_hung_up) && !channel->has_hung_up) {
        channel->is_lost = true;
        fabric_make_busy(channel);
    } else if (channel->peer == NULL && !channel->is_lost &&
               atomic_load(&channel->card_length) == sizeof(channel->card)) {
        channel->card.name[FABRIC_NAME_BYTES - 1] = '\0'; /* some providers' names are text */
        channel->peer = fabric_peer_take(channel->fabric, channel->card.name);
        if (channel->peer == NULL) {
            fabric_lose(channel, -FI_EADDRNOTAVAIL);
        }
        fabric_make_busy(channel);
    }
}

static bool is_overdue(const struct fabric_channel *channel)
{
    return skiff_now() - channel->moved_at > channel->fabric->port->settings.peer_timeout;
}

/* Takes the steps to the channel's end. Returns whether it has come. */
static bool work_to_end(struct fabric_channel *channel)
{
    if (channel->copies_under_way != 0) {
        return false;
    }
    if (!channel->has_hung_up &&
        (channel->is_lost || channel->sent == channel->acknowledged || is_overdue(channel))) {
        shutdown(channel->socket.fd, SHUT_WR);
        channel->has_hung_up = true;
    }
    if (channel->has_hung_up && channel->is_ending &&
        (atomic_load(&channel->peer_has_hung_up) || is_overdue(channel))) {
        fabric_end_loans(channel);
    }
    return channel->has_hung_up && ucs_list_is_empty(&channel->loans);
}

/* Returns whether there is more to try. */
static bool work_on(struct fabric_channel *channel)
{
    if (channel->is_ending) {
        drop_packets(channel);
    }
    if (channel->owes_acknowledgement) {
        fabric_send(channel);
    }
    fabric_copies_progress(channel);
    /* A channel that is only lost hangs up too: the peer may be waiting for its buffers. */
    if (channel->is_ending || channel->is_lost) {
        return !work_to_end(channel);
    }
    return channel->owes_acknowledgement || !ucs_list_is_empty(&channel->waiting_copies);
}

void fabric_channels_progress(struct skiff_fabric *fabric)
{
    struct fabric_channel *channel;
    struct fabric_channel *following;

    if (atomic_exchange(&fabric->has_socket_news, false)) {
        HASH_ITER(hh, fabric->channels, channel, following) {
            take_socket_news(channel);
        }
    }
    ucs_list_for_each_safe(channel, following, &fabric->busy_channels, in_busy) {
        if (work_on(channel)) {
            continue;
        }
        if (channel->link == NULL && channel->sends_under_way == 0) {
            free_channel(channel);
        } else {
            ucs_list_del(&channel->in_busy);
            ucs_list_head_init(&channel->in_busy);
        }
    }
}

static uint32_t count_arrivals(const struct fabric_channel *channel)
{
    uint32_t count = channel->consumed;

    for (ucs_list_link_t *place = channel->inbox.next;
         place != &channel->inbox && fabric_packet_at(place)->header.number == count;
         place = place->next) {
        count++;
    }
    return count;
}

/* Only a running peer reports, so one that sits in a debugger is never given up. */
static void check_arrivals(struct fabric_channel *channel)
{
    const unsigned reports = atomic_load(&channel->reports);
    const uint32_t arrivals = count_arrivals(channel);

    if (arrivals != channel->checked_arrivals ||
        skiff_load(&channel->reported_count) == (uint8_t)arrivals) {
        channel->stalled_checks = 0;
    } else if (reports != channel->checked_reports &&
               ++channel->stalled_checks * SKIFF_SECOND >
                   channel->fabric->port->settings.peer_timeout) {
        ucs_error(
            "a peer answers on TCP, but what it sends on the fabric %s does not arrive; check "
            "that network, or set UCX_TLS=^fabric",
            skiff_fabric_device_name(channel->fabric->port));
        fabric_lose(channel, -FI_ETIMEDOUT);
    }
    channel->checked_reports = reports;
    channel->checked_arrivals = arrivals;
}

static void check(struct fabric_channel *channel)
{
    const bool is_blocked = skiff_link_holds_frames(channel->link) &&
                            channel->sent - channel->acknowledged < FABRIC_WINDOW;
    const uint8_t count = (uint8_t)(channel->sent + is_blocked);

    if (is_blocked || channel->sent != channel->acknowledged) {
        send(channel->socket.fd, &count, sizeof(count), MSG_NOSIGNAL);
    }
    if (channel->consumed != channel->told_consumed) {
        channel->owes_acknowledgement = true;
        fabric_make_busy(channel);
    }
    check_arrivals(channel);
    if (skiff_socket_has_timed_out(channel->socket.fd,
                                   channel->fabric->port->settings.peer_timeout)) {
        fabric_lose(channel, -FI_ETIMEDOUT);
    }
}

void skiff_fabric_check_peers(struct skiff_fabric *fabric)
{
    struct fabric_channel *channel;
    struct fabric_channel *following;

    HASH_ITER(hh, fabric->channels, channel, following) {
        if (!channel->is_lost && !channel->is_ending) {
            check(channel);
        }
    }
}

static ucs_status_t fabric_attach(struct skiff_link *link)
{
    struct skiff_port *port = link->port;
    struct skiff_fabric *fabric = port->fabric;
    struct fabric_channel *channel = fabric->kind != 0 ? calloc(1, sizeof(*channel)) : NULL;
    struct fabric_card card;
    ucs_status_t status;

    if (channel == NULL || skiff_random(&channel->token, sizeof(channel->token)) != UCS_OK) {
        free(channel);
        return UCS_ERR_NO_MEMORY;
    }
    channel->fabric = fabric;
    channel->socket.fd = -1;
    channel->is_ending = true; /* until it has its link */
    ucs_list_head_init(&channel->in_busy);
    ucs_list_head_init(&channel->inbox);
    ucs_list_head_init(&channel->waiting_copies);
    ucs_list_head_init(&channel->loans);
    HASH_ADD(hh, fabric->channels, token, sizeof(channel->token), channel);
    if (channel->hh.tbl == NULL) {
        free(channel);
        return UCS_ERR_NO_MEMORY;
    }
    if ((status = fabric_set_active(fabric, true)) != UCS_OK ||
        (status = skiff_watch_open(&channel->socket, skiff_watch_detach(&link->socket), EPOLLIN,
                                   socket_ready)) != UCS_OK) {
        free_channel(channel);
        return status;
    }
    channel->is_ending = false;
    channel->link = link;
    link->channel = channel;
    card.token = channel->token;
    memcpy(card.name, fabric->name, sizeof(card.name));
    skiff_socket_keep_alive(channel->socket.fd, port->settings.peer_timeout);
    if (send(channel->socket.fd, &card, sizeof(card), MSG_NOSIGNAL) != sizeof(card)) {
        fabric_lose(channel, -FI_ECONNRESET);
    }
    skiff_port_want_chores(port);
    return UCS_OK;
}

static bool has_other_users(const struct fabric_channel *channel)
{
    for (const struct fabric_channel *other = channel->fabric->channels; other != NULL;
         other = other->hh.next) {
        if (!other->is_lost) {
            return true;
        }
    }
    return false;
}

/* A software provider waits for a peer whose host is gone, or whose forked child holds its sockets.
 */
static void end_stuck_copies(struct fabric_channel *channel)
{
    if (skiff_now() - channel->moved_at < COPIES_END_WITHIN) {
        return;
    }
    if (!has_other_users(channel)) {
        fabric_reset(channel->fabric);
    } else if (is_overdue(channel)) {
        ucs_warn("the fabric does not end a copy with a lost peer, so this worker's endpoint on it "
                 "is replaced; its other peers there are lost too");
        fabric_reset(channel->fabric);
    }
}

static bool fabric_wind_down(struct skiff_link *link)
{
    struct fabric_channel *channel = link->channel;
    const ucs_status_t status = skiff_load(&link->status);

    if (!channel->is_ending) {
        channel->is_ending = true;
        channel->is_lost |= status != UCS_OK;
        channel->owes_acknowledgement =
            channel->sent != channel->acknowledged || channel->peer_is_closing;
        /* A peer that has timed out has had its time. */
        channel->moved_at = status == UCS_ERR_ENDPOINT_TIMEOUT ? 0 : skiff_now();
        fabric_make_busy(channel);
    }
    work_on(channel);
    if (channel->copies_under_way != 0) {
        end_stuck_copies(channel);
    }
    return channel->copies_under_way == 0 && ucs_list_is_empty(&channel->loans);
}

static void fabric_detach(struct skiff_link *link)
{
    struct fabric_channel *channel = link->channel;

    while (!fabric_wind_down(link)) {
        skiff_fabric_poll(channel->fabric);
        usleep(50);
    }
    skiff_service_lock();
    channel->link = NULL;
    skiff_service_unlock();
    fabric_make_busy(channel);
}

static void fabric_flush(struct skiff_link *link)
{
    fabric_send(link->channel);
}

/* An acknowledgement wakes the port. For any other obstacle, the service thread tries again. */
static bool fabric_arm_for_room(struct skiff_link *link UCS_V_UNUSED)
{
    return true;
}

const struct skiff_transport skiff_fabric_transport = {
    .name = "fabric",
    .frame_max = FABRIC_PACKET_BYTES - sizeof(struct fabric_header) - sizeof(uint64_t),
    .attach = fabric_attach,
    .detach = fabric_detach,
    .reserve = fabric_reserve,
    .commit = fabric_commit,
    .next = fabric_next,
    .flush = fabric_flush,
    .arm_for_room = fabric_arm_for_room,
    .lend = fabric_lend,
    .end_loan = fabric_end_loan,
    .copy = fabric_copy,
    .wind_down = fabric_wind_down};
