/* Tagged messages, and the rules by which they must meet their receives. */
#include "model.h"

/* A tag names its step. Receives ask for a round, and for some bits of a source and a label. */
#define LABEL_BITS   UINT64_C(0x3)
#define SOURCE_SHIFT 2
#define SOURCE_BITS  UINT64_C(0x3c)
#define DOOMED_BIT   UINT64_C(0x80)
#define STEP_SHIFT   8
#define ROUND_SHIFT  32
#define ROUND_BITS   (UINT64_MAX << ROUND_SHIFT)

/* Indexed by step: the number of the operation that received the message, plus one. */
static size_t receiver_of[STEPS];

static uint64_t tag_of(const step_t *step)
{
    return (uint64_t)self.round << ROUND_SHIFT | (step - self.script.steps) << STEP_SHIFT |
           (self.script.is_doomed[step->rank][step->peer][step->epoch] ? DOOMED_BIT : 0) |
           step->rank << SOURCE_SHIFT | step->label;
}

static bool is_for_me(const step_t *step)
{
    return step->kind == TAG_SEND && step->peer == self.rank;
}

static bool accepts(const operation_t *receive, const step_t *step)
{
    return receive->kind == TAG_RECEIVE && ((receive->tag ^ tag_of(step)) & receive->mask) == 0;
}

void tag_send(const step_t *step)
{
    operation_t *send = operation_new(TAG_SEND, channel_of(step), NULL);

    operation_give_pattern(send, tag_of(step), step->length);
    operation_started(
        send, (pick(6) == 0 ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
                  send->channel->ep, send->buffer, send->count, tag_of(step), &send->param));
}

static void check_receive(operation_t *receive)
{
    const uint64_t tag = receive->info.sender_tag;
    const size_t index = (uint32_t)tag >> STEP_SHIFT;
    const size_t length = receive->info.length;
    size_t number = 0;

    if (receive->status == UCS_ERR_CANCELED && receive->cancelled_at != 0 && tag == 0) {
        operation_expect(receive, 0, 0);
        return;
    }
    receive->cancelled_at = 0;
    CHECK_EQ(0, (tag ^ receive->tag) & receive->mask);
    if (!(tag & DOOMED_BIT))
        CHECK_STATUS(length > receive->capacity ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK,
                     receive->status);
    if (receive->status == UCS_OK)
        operation_expect(receive, tag, length);
    if (tag >> ROUND_SHIFT != self.round) {
        CHECK(tag & DOOMED_BIT); /* only those may outlast their round */
        return;
    }
    CHECK(index < STEPS && is_for_me(&self.script.steps[index]));
    CHECK_EQ(tag_of(&self.script.steps[index]), tag);
    CHECK_EQ(self.script.steps[index].length, length);
    if (receiver_of[index] != 0)
        FAIL("the message of step %zu arrived twice", index);
    while (self.operations[number++] != receive) {
    }
    receiver_of[index] = number;
}

static operation_t *new_receive(uint64_t tag, uint64_t mask, size_t capacity)
{
    operation_t *receive = operation_new(TAG_RECEIVE, NULL, check_receive);

    receive->may_fail = true; /* check_receive knows when */
    receive->tag = tag;
    receive->mask = mask;
    operation_make_room(receive, capacity);
    return receive;
}

/* Returns whether a message was waiting. */
static bool probe_and_receive(uint64_t tag, uint64_t mask)
{
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message = ucp_tag_probe_nb(self.worker, tag, mask, 1, &info);

    if (message == NULL)
        return false;
    operation_t *receive = new_receive(tag, mask, info.length + pick(2) * pick(100));
    operation_started(receive, ucp_tag_msg_recv_nbx(self.worker, receive->buffer, receive->count,
                                                    message, &receive->param));
    return true;
}

void tag_receive(const step_t *step)
{
    const uint64_t mask = ROUND_BITS | (pick(2) ? SOURCE_BITS | LABEL_BITS : pick(DOOMED_BIT / 2));
    const step_t *aim = step;

    /* Mostly aimed at a message near this step, which wildcards may then give to another. */
    for (size_t i = 0, start = step - self.script.steps + STEPS - pick(40); i < STEPS; i++) {
        aim = &self.script.steps[(start + i) % STEPS];
        if (is_for_me(aim))
            break;
    }
    if (pick(6) == 0 && probe_and_receive(tag_of(aim), mask))
        return;
    operation_t *receive = new_receive(tag_of(aim), mask, aim->length + pick(2) * step->length);
    operation_started(receive, ucp_tag_recv_nbx(self.worker, receive->buffer, receive->count,
                                                receive->tag, mask, &receive->param));
}

void tag_cancel(bool all)
{
    for (size_t i = 0; i < self.operation_count; i++) {
        operation_t *receive = self.operations[i];

        if (receive->kind == TAG_RECEIVE && receive->request != NULL && (all || pick(8) == 0)) {
            if (receive->cancelled_at == 0)
                receive->cancelled_at = ++self.clock;
            ucp_request_cancel(self.worker, receive->request);
        }
    }
}

bool tag_drain(void)
{
    while (probe_and_receive(0, 0)) {
    }
    for (size_t i = 0; i < STEPS; i++) {
        const step_t *step = &self.script.steps[i];

        if (is_for_me(step) && receiver_of[i] == 0 && !is_doomed(channel_of(step)))
            return false;
    }
    return true;
}

static void check_order(size_t index)
{
    const step_t *step = &self.script.steps[index];
    const operation_t *receive = self.operations[receiver_of[index] - 1];

    for (size_t i = 0; i < index; i++) {
        const step_t *earlier = &self.script.steps[i];

        if (is_for_me(earlier) && channel_of(earlier) == channel_of(step) &&
            accepts(receive, earlier) && receiver_of[i] > receiver_of[index])
            FAIL("the message of step %zu overtook that of step %zu", index, i);
    }
    for (size_t i = 0; i + 1 < receiver_of[index]; i++) {
        const operation_t *earlier = self.operations[i];

        if (accepts(earlier, step) && earlier->cancelled_at > receive->ended_at)
            FAIL("the message of step %zu passed over a receive that was posted first", index);
    }
}

void tag_check_round(void)
{
    for (size_t i = 0; i < STEPS; i++) {
        if (receiver_of[i] != 0)
            check_order(i);
    }
    for (size_t i = 0; i < STEPS; i++)
        receiver_of[i] = 0;
}
