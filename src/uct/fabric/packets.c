/*
 * Frames in packets, which are the provider's messages.
 *
 * Providers keep what has no receive posted, without bound, and may complete messages out of
 * order. So a channel numbers its packets, and sends only a window of them ahead of its reader.
 */
#include "parts.h"

#include <stdlib.h>
#include <string.h>

enum {
    WORD = sizeof(uint64_t),
    FRAMES_ROOM = FABRIC_PACKET_BYTES - sizeof(struct fabric_header),
    POSTED_RECEIVES = 32,
    SPARE_PACKETS_MAX = 2 * FABRIC_WINDOW,
    POLLS_FOR_LAST_WORDS = 64,
};

struct fabric_packet *fabric_packet_take(struct skiff_fabric *fabric)
{
    static const struct skiff_place host = {.type = UCS_MEMORY_TYPE_HOST};
    struct skiff_buffer buffer = {.length = FABRIC_PACKET_BYTES, .place = &host};
    struct fabric_packet *packet;

    if (ucs_likely(fabric->spare_count != 0)) {
        packet = fabric_packet_at(fabric->spare_packets.prev);
        ucs_list_del(&packet->operation.in_list);
        fabric->spare_count--;
        return packet;
    }
    packet = malloc(sizeof(*packet) + FRAMES_ROOM);
    if (packet == NULL) {
        return NULL;
    }
    buffer.address = (char *)&packet->header;
    packet->operation.registration = NULL;
    if (fabric_needs_registration(fabric, &buffer) &&
        (packet->operation.registration = fabric_register(fabric, &buffer, FI_SEND | FI_RECV)) ==
            NULL) {
        free(packet);
        return NULL;
    }
    return packet;
}

static void free_packet(struct fabric_packet *packet)
{
    fabric_close(&packet->operation.registration);
    free(packet);
}

void fabric_packet_give_back(struct skiff_fabric *fabric, struct fabric_packet *packet)
{
    if (fabric->spare_count == SPARE_PACKETS_MAX) {
        free_packet(packet);
    } else {
        ucs_list_add_tail(&fabric->spare_packets, &packet->operation.in_list);
        fabric->spare_count++;
    }
}

void fabric_packets_free(struct skiff_fabric *fabric)
{
    struct fabric_packet *packet;
    struct fabric_packet *following;

    ucs_list_for_each_safe(packet, following, &fabric->spare_packets, operation.in_list) {
        free_packet(packet);
    }
    ucs_list_head_init(&fabric->spare_packets);
    fabric->spare_count = 0;
}

void fabric_post_receives(struct skiff_fabric *fabric)
{
    struct fabric_packet *packet;

    while (fabric->receives < POSTED_RECEIVES && (packet = fabric_packet_take(fabric)) != NULL) {
        packet->operation.kind = FABRIC_RECEIVE;
        packet->operation.channel = NULL;
        if (fi_recv(fabric->endpoint, &packet->header, FABRIC_PACKET_BYTES,
                    fabric_descriptor(packet->operation.registration), FI_ADDR_UNSPEC,
                    &packet->operation) != 0) {
            fabric_packet_give_back(fabric, packet);
            return;
        }
        ucs_list_add_tail(&fabric->operations, &packet->operation.in_list);
        fabric->receives++;
    }
}

/* Returns whether the packet has left, and with that is no longer the caller's. */
static bool post(struct fabric_channel *channel, struct fabric_packet *packet)
{
    struct skiff_fabric *fabric = channel->fabric;
    const size_t length = sizeof(packet->header) + packet->header.length;
    const bool is_injected = length <= fabric->info->tx_attr->inject_size;
    ssize_t error;

    packet->header.token = channel->card.token;
    packet->header.number = channel->sent;
    packet->header.consumed = channel->consumed;
    packet->header.is_closing = channel->is_ending && channel->sent != channel->acknowledged;
    packet->operation.kind = FABRIC_SEND;
    packet->operation.channel = channel;
    error = is_injected
                ? fi_inject(fabric->endpoint, &packet->header, length, channel->peer->address)
                : fi_send(fabric->endpoint, &packet->header, length,
                          fabric_descriptor(packet->operation.registration), channel->peer->address,
                          &packet->operation);
    if (error != 0) {
        if (error != -FI_EAGAIN) {
            fabric_lose(channel, (int)error);
        }
        return false;
    }
    channel->told_consumed = channel->consumed;
    channel->owes_acknowledgement = false;
    if (is_injected) {
        fabric_packet_give_back(fabric, packet);
    } else {
        ucs_list_add_tail(&fabric->operations, &packet->operation.in_list);
        channel->sends_under_way++;
        fabric->transmissions++;
        skiff_port_owe(fabric->port);
    }
    return true;
}

void fabric_send(struct fabric_channel *channel)
{
    struct fabric_packet *packet = channel->filling;

    if (channel->peer == NULL || channel->is_lost) {
        return;
    }
    if (packet != NULL && packet->header.length != 0 &&
        channel->sent - channel->acknowledged < FABRIC_WINDOW) {
        if (post(channel, packet)) {
            channel->filling = NULL;
            channel->sent++;
            channel->link->departed = channel->link->committed;
        }
    } else if (channel->owes_acknowledgement &&
               (packet = fabric_packet_take(channel->fabric)) != NULL) {
        packet->header.length = 0;
        if (!post(channel, packet)) {
            fabric_packet_give_back(channel->fabric, packet);
        }
    }
}

void *fabric_reserve(struct skiff_link *link, size_t length)
{
    struct fabric_channel *channel = link->channel;

    if (channel->filling != NULL &&
        channel->filling->header.length + skiff_frame_size(length) > FRAMES_ROOM) {
        fabric_send(channel);
        if (channel->filling != NULL) {
            return NULL;
        }
    }
    if (channel->filling == NULL) {
        if (channel->is_lost || (channel->filling = fabric_packet_take(channel->fabric)) == NULL) {
            fabric_lose(channel, -FI_ENOMEM);
            return NULL;
        }
        channel->filling->header.length = 0;
    }
    return channel->filling->frames + channel->filling->header.length + WORD;
}

void fabric_commit(struct skiff_link *link, unsigned type, size_t length)
{
    struct fabric_packet *packet = link->channel->filling;

    skiff_frame_seal(packet->frames + packet->header.length, skiff_frame_word(0, type, length));
    packet->header.length += skiff_frame_size(length);
    link->committed += skiff_frame_size(length);
}

/* False if the packet is outside the window, or there already. */
static bool file_in_order(struct fabric_channel *channel, struct fabric_packet *packet)
{
    const uint32_t ahead = packet->header.number - channel->consumed;
    ucs_list_link_t *before = channel->inbox.prev;

    while (before != &channel->inbox &&
           fabric_packet_at(before)->header.number - channel->consumed > ahead) {
        before = before->prev;
    }
    if (ahead >= FABRIC_WINDOW ||
        (before != &channel->inbox &&
         fabric_packet_at(before)->header.number == packet->header.number)) {
        return false;
    }
    packet->read = 0;
    ucs_list_insert_after(before, &packet->operation.in_list);
    return true;
}

void fabric_take_packet(struct skiff_fabric *fabric, struct fabric_packet *packet, size_t length)
{
    const struct fabric_header *header = &packet->header;
    struct fabric_channel *channel = NULL;

    if (length >= sizeof(*header)) {
        HASH_FIND(hh, fabric->channels, &header->token, sizeof(header->token), channel);
    }
    if (channel == NULL) {
        fabric_packet_give_back(fabric, packet);
        return;
    }
    /* An acknowledgement may have been overtaken by a later one. */
    if (header->consumed - channel->acknowledged <= channel->sent - channel->acknowledged) {
        channel->acknowledged = header->consumed;
    }
    if (ucs_unlikely(header->is_closing)) {
        channel->peer_is_closing = channel->owes_acknowledgement = true;
    }
    if (ucs_unlikely(header->is_closing || channel->is_ending)) {
        fabric_make_busy(channel);
    }
    if (header->length == 0 || channel->is_ending) {
        channel->consumed += header->length != 0;
        channel->owes_acknowledgement |= header->length != 0;
        fabric_packet_give_back(fabric, packet);
    } else if (length != sizeof(*header) + header->length || header->length % WORD != 0 ||
               !file_in_order(channel, packet)) {
        fabric_packet_give_back(fabric, packet);
        fabric_lose(channel, -FI_EINVAL);
    } else {
        skiff_link_heat(channel->link);
    }
}

void fabric_consume(struct fabric_channel *channel)
{
    struct fabric_packet *packet = fabric_packet_at(channel->inbox.next);

    ucs_list_del(&packet->operation.in_list);
    fabric_packet_give_back(channel->fabric, packet);
    if (++channel->consumed - channel->told_consumed >= FABRIC_WINDOW / 2 ||
        channel->peer_is_closing) {
        channel->owes_acknowledgement = true;
        fabric_send(channel);
    }
    if (channel->owes_acknowledgement) {
        fabric_make_busy(channel);
    }
}

/* The packet with the next frame, or NULL. */
static struct fabric_packet *packet_to_read(struct fabric_channel *channel)
{
    while (!ucs_list_is_empty(&channel->inbox)) {
        struct fabric_packet *packet = fabric_packet_at(channel->inbox.next);

        if (packet->header.number != channel->consumed) {
            break;
        }
        if (packet->read < packet->header.length) {
            return packet;
        }
        fabric_consume(channel);
    }
    return NULL;
}

bool fabric_next(struct skiff_link *link, struct skiff_frame *frame)
{
    struct fabric_channel *channel = link->channel;
    struct fabric_packet *packet = packet_to_read(channel);
    uint64_t word;

    /* The last packets of a peer that has died may still be with the provider. */
    for (int i = 0;
         packet == NULL && skiff_load(&link->status) != UCS_OK && i < POLLS_FOR_LAST_WORDS; i++) {
        skiff_fabric_poll(channel->fabric);
        packet = packet_to_read(channel);
    }
    if (packet == NULL) {
        return false;
    }
    memcpy(&word, packet->frames + packet->read, WORD);
    skiff_frame_parse(word, packet->frames + packet->read + WORD, frame);
    packet->read += skiff_frame_size(frame->length);
    if (packet->read > packet->header.length) {
        fabric_lose(channel, -FI_EINVAL);
        return false;
    }
    return true;
}
