/* Packets from the fabric. Each record is a header's numbers, a count of bytes and those bytes. */
#include "fuzz.h"

/* These are private to libuct, and need no provider on the receiving side. */
#include <uct/fabric/packets.c> /* NOLINT(bugprone-suspicious-include) */

#define TOKEN 7

static struct fi_domain_attr domain;
static struct fi_info info = {.domain_attr = &domain};
static struct skiff_port port = {.owes_work = true};
static struct skiff_fabric fabric = {.port = &port, .info = &info};

void fabric_lose(struct fabric_channel *channel, int error)
{
    REQUIRE(error < 0);
    channel->is_lost = true;
}

struct fid_mr *fabric_register(struct skiff_fabric *unused, const struct skiff_buffer *buffer,
                               uint64_t access)
{
    (void)unused, (void)buffer, (void)access;
    abort();
}

void fuzz_set_up(void)
{
    ucs_list_head_init(&fabric.spare_packets);
}

static void receive_record(input_t *input)
{
    struct fabric_packet *packet = fabric_packet_take(&fabric);
    const uint8_t flags = input_byte(input);
    uint16_t lengths[2];

    REQUIRE(packet != NULL);
    memset(&packet->header, 0, FABRIC_PACKET_BYTES);
    packet->header.token = TOKEN + (flags & 1);
    packet->header.is_closing = flags & 2;
    packet->header.number = (uint32_t)(int8_t)input_byte(input);
    packet->header.consumed = input_byte(input);
    input_take(input, lengths, sizeof(lengths));
    packet->header.length = lengths[0];
    input_take(input, packet->frames, input_byte(input));
    fabric_take_packet(
        &fabric, packet,
        ucs_min((sizeof(packet->header) + lengths[0]) ^ lengths[1], (size_t)FABRIC_PACKET_BYTES));
}

void fuzz_one(input_t *input)
{
    struct skiff_link link = {.port = &port, .is_hot = true};
    struct fabric_channel channel = {.fabric = &fabric, .link = &link, .token = TOKEN, .sent = 3};
    struct skiff_frame frame;

    link.channel = &channel;
    ucs_list_head_init(&fabric.busy_channels);
    ucs_list_head_init(&channel.in_busy);
    ucs_list_head_init(&channel.inbox);
    HASH_ADD(hh, fabric.channels, token, sizeof(channel.token), &channel);
    while (input->left > 0) {
        receive_record(input);
        while (fabric_next(&link, &frame)) {
            const struct fabric_packet *packet = fabric_packet_at(channel.inbox.next);

            REQUIRE(packet->header.number == channel.consumed &&
                    packet->header.length <= FRAMES_ROOM);
            REQUIRE(frame.data > packet->frames &&
                    frame.data + frame.length <= packet->frames + packet->header.length);
        }
        REQUIRE(channel.acknowledged <= channel.sent &&
                ucs_list_length(&channel.inbox) <= FABRIC_WINDOW);
    }
    while (!ucs_list_is_empty(&channel.inbox))
        fabric_consume(&channel);
    HASH_CLEAR(hh, fabric.channels);
}
