/* Active messages: each is handled once, in its endpoint's order, in any way that a handler may. */
#include "model.h"

#include <stdlib.h>
#include <string.h>

enum {
    PLAIN_ID,
    PERSISTENT_ID,
    LONGEST_HEADER = 8192
};

/* A pattern fills the rest of the header. */
typedef struct {
    uint32_t round;
    uint16_t step;
    uint16_t is_doomed;
} header_t;

typedef struct {
    void *data;
    size_t length;
    header_t header;
    bool is_rendezvous;
} held_t;

static bool was_handled[STEPS];
static held_t held[STEPS];
static size_t held_count;

static uint64_t seed_of(header_t header)
{
    return (uint64_t)header.round << 32 | header.step;
}

void active_send(const step_t *step)
{
    static const uint32_t protocols[] = {0, 0, UCP_AM_SEND_FLAG_EAGER, UCP_AM_SEND_FLAG_RNDV};
    operation_t *send = operation_new(AM_SEND, channel_of(step), NULL);
    const header_t header = {self.round, step - self.script.steps, send->may_fail};
    const size_t rest = pick(LONGEST_HEADER - sizeof(header) + 1) >> pick(3) * 5;
    char *whole = malloc(sizeof(header) + rest);

    CHECK(whole != NULL);
    memcpy(whole, &header, sizeof(header));
    test_fill(whole + sizeof(header), rest, ~seed_of(header));
    operation_give_pattern(send, seed_of(header), step->length);
    send->param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    send->param.flags = protocols[pick(TEST_COUNT(protocols))] | UCP_AM_SEND_FLAG_COPY_HEADER |
                        (step->label == 0 ? UCP_AM_SEND_FLAG_REPLY : 0);
    operation_started(send, ucp_am_send_nbx(send->channel->ep, pick(2) ? PLAIN_ID : PERSISTENT_ID,
                                            whole, sizeof(header) + rest, send->buffer, send->count,
                                            &send->param));
    free(whole);
}

static void check_data(operation_t *receive)
{
    if (receive->status == UCS_OK)
        operation_expect(receive, receive->tag, receive->value);
}

static void receive_data(const held_t *message)
{
    operation_t *receive = operation_new(AM_RECEIVE, NULL, check_data);

    receive->may_fail = message->header.is_doomed;
    receive->tag = seed_of(message->header);
    receive->value = receive->info.length = message->length;
    operation_make_room(receive, message->length + pick(2) * pick(100));
    operation_started(receive, ucp_am_recv_data_nbx(self.worker, message->data, receive->buffer,
                                                    receive->count, &receive->param));
}

static void check_arrival(const held_t *message, const ucp_am_recv_param_t *param)
{
    const int index = message->header.step;
    const step_t *step = &self.script.steps[index];

    CHECK(index < STEPS && step->kind == AM_SEND && step->peer == self.rank);
    CHECK_EQ(step->length, message->length);

    channel_t *channel = channel_of(step);
    if (index <= channel->last_active_message)
        FAIL("the active message of step %d came after that of step %d", index,
             channel->last_active_message);
    channel->last_active_message = index;
    was_handled[index] = true;
    CHECK_EQ(step->label == 0, !!(param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP));
    if (step->label == 0 && channel->ep != NULL)
        CHECK(param->reply_ep == channel->ep);
}

static ucs_status_t handle(void *argument, const void *header, size_t header_length, void *data,
                           size_t length, const ucp_am_recv_param_t *param)
{
    held_t message = {data, length, .is_rendezvous = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV};

    (void)argument;
    CHECK(header_length >= sizeof(header_t));
    memcpy(&message.header, header, sizeof(header_t));
    CHECK(test_matches((const header_t *)header + 1, header_length - sizeof(header_t),
                       ~seed_of(message.header)));
    CHECK(message.is_rendezvous || test_matches(data, length, seed_of(message.header)));
    if (message.header.round != self.round) {
        CHECK(message.header.is_doomed); /* only those may outlast their round */
        return UCS_OK;
    }
    check_arrival(&message, param);
    rank_play_in_callback();
    if (!(param->recv_attr & (UCP_AM_RECV_ATTR_FLAG_RNDV | UCP_AM_RECV_ATTR_FLAG_DATA)) ||
        pick(8) == 0)
        return UCS_OK;
    if (message.is_rendezvous && pick(2) == 0)
        receive_data(&message);
    else
        held[held_count++] = message;
    return UCS_INPROGRESS;
}

void active_open(void)
{
    for (unsigned id = PLAIN_ID; id <= PERSISTENT_ID; id++) {
        const ucp_am_handler_param_t param = {
            .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                          UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
            .id = id,
            .flags = id == PERSISTENT_ID ? UCP_AM_FLAG_PERSISTENT_DATA : 0,
            .cb = handle};

        CHECK_OK(ucp_worker_set_am_recv_handler(self.worker, &param));
    }
}

bool active_drain(void)
{
    while (held_count > 0) {
        const held_t message = held[--held_count];

        CHECK(message.is_rendezvous ||
              test_matches(message.data, message.length, seed_of(message.header)));
        if (pick(message.is_rendezvous ? 8 : 2) == 0)
            ucp_am_data_release(self.worker, message.data);
        else
            receive_data(&message);
    }
    for (size_t i = 0; i < STEPS; i++) {
        const step_t *step = &self.script.steps[i];

        if (step->kind == AM_SEND && step->peer == self.rank && !was_handled[i] &&
            !is_doomed(channel_of(step)))
            return false;
    }
    return true;
}

void active_forget_round(void)
{
    CHECK_EQ(0, held_count);
    memset(was_handled, 0, sizeof(was_handled));
}
