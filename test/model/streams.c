/* Streams: an epoch's receives, in the order of their starts, hold the start of what was sent. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

static size_t bytes_due(const channel_t *channel)
{
    return self.script.stream_bytes[channel->peer][self.rank][channel->epoch];
}

static char *whole_stream(int from, int to, int epoch)
{
    const size_t length = self.script.stream_bytes[from][to][epoch];
    char *bytes = malloc(length + 1);

    CHECK(bytes != NULL);
    test_fill(bytes, length, ((self.round * RANKS + from) * RANKS + to) * EPOCHS + epoch);
    return bytes;
}

static bool lasts(const channel_t *channel)
{
    return channel->epoch == self.script.last_epoch[self.rank][channel->peer] &&
           !is_doomed(channel);
}

void stream_send(const step_t *step)
{
    channel_t *channel = channel_of(step);
    operation_t *send = operation_new(STREAM_SEND, channel, NULL);

    if (channel->stream_out == NULL)
        channel->stream_out = whole_stream(self.rank, step->peer, step->epoch);
    operation_give(send, channel->stream_out + step->offset, step->length);
    operation_started(send,
                      ucp_stream_send_nbx(channel->ep, send->buffer, send->count, &send->param));
}

static void check_receive(operation_t *receive)
{
    if (receive->status != UCS_OK) {
        if (!is_doomed(receive->channel))
            CHECK_STATUS(UCS_ERR_CANCELED, receive->status);
        return;
    }
    CHECK(receive->info.length > 0 && receive->info.length <= receive->capacity);
    if (receive->param.flags & UCP_STREAM_RECV_FLAG_WAITALL)
        CHECK_EQ(receive->capacity, receive->info.length);
    receive->channel->stream_claimed -= receive->capacity - receive->info.length;
}

static bool has_receives(const channel_t *channel)
{
    for (size_t i = 0; i < self.operation_count; i++) {
        const operation_t *other = self.operations[i];

        if (other->kind == STREAM_RECEIVE && other->channel == channel && other->ended_at == 0)
            return true;
    }
    return false;
}

/* Returns whether there was any. */
static bool take_data_in_place(channel_t *channel)
{
    size_t length;
    void *data = ucp_stream_recv_data_nb(channel->ep, &length);

    CHECK(!UCS_PTR_IS_ERR(data) || is_doomed(channel));
    if (!UCS_PTR_IS_PTR(data))
        return false;
    operation_t *receive = operation_new(STREAM_RECEIVE, channel, NULL);
    receive->received = malloc(length);
    CHECK(receive->received != NULL && length <= bytes_due(channel) - channel->stream_claimed);
    memcpy(receive->received, data, length);
    receive->info.length = length;
    channel->stream_claimed += length;
    ucp_stream_data_release(channel->ep, data);
    operation_started(receive, NULL);
    return true;
}

void stream_receive(channel_t *channel, size_t length)
{
    const size_t left = bytes_due(channel) - channel->stream_claimed;

    length = length < left ? length : left;
    if (length == 0 || (pick(4) == 0 && !has_receives(channel) && take_data_in_place(channel)))
        return;
    operation_t *receive = operation_new(STREAM_RECEIVE, channel, check_receive);
    receive->may_fail = !lasts(channel);
    receive->param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    receive->param.flags = pick(2) ? UCP_STREAM_RECV_FLAG_WAITALL : 0;
    operation_make_room(receive, length);
    channel->stream_claimed += length;
    operation_started(receive, ucp_stream_recv_nbx(channel->ep, receive->buffer, receive->count,
                                                   &receive->info.length, &receive->param));
}

bool stream_drain(void)
{
    bool is_drained = true;

    for (int peer = 0; peer < RANKS; peer++) {
        channel_t *channel = &self.channels[peer][self.script.last_epoch[self.rank][peer]];

        while (lasts(channel) && channel->stream_claimed < bytes_due(channel))
            stream_receive(channel, 1 + pick(2 * bytes_due(channel)));
        is_drained &= !has_receives(channel);
    }
    return is_drained;
}

static void check_channel(const channel_t *channel)
{
    char *expected = whole_stream(channel->peer, self.rank, channel->epoch);
    size_t offset = 0;
    bool has_failed = false;

    for (size_t i = 0; i < self.operation_count; i++) {
        const operation_t *receive = self.operations[i];

        if (receive->kind != STREAM_RECEIVE || receive->channel != channel)
            continue;
        has_failed |= receive->status != UCS_OK;
        if (receive->status != UCS_OK)
            continue;
        if (has_failed)
            FAIL("the stream from rank %d in epoch %d went on after a receive had failed",
                 channel->peer, channel->epoch);
        if (memcmp(receive->received, expected + offset, receive->info.length) != 0)
            FAIL("wrong bytes among the %zu at %zu of the stream from rank %d in epoch %d",
                 receive->info.length, offset, channel->peer, channel->epoch);
        offset += receive->info.length;
    }
    if (lasts(channel))
        CHECK_EQ(bytes_due(channel), offset);
    free(expected);
}

void stream_check_round(void)
{
    for (int peer = 0; peer < RANKS; peer++) {
        for (int epoch = 0; epoch <= self.script.last_epoch[self.rank][peer]; epoch++) {
            check_channel(&self.channels[peer][epoch]);
            free(self.channels[peer][epoch].stream_out);
        }
    }
}
