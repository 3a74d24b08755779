/* Tag matching: order, probes, cancellation, truncation, synchronous sends and flow control. */
#include "steps.h"

#include <inttypes.h>

#define STEPS 400

/* One step of a random script that both ends derive from the seed. */
typedef struct {
    bool is_send, probes, synchronises;
    ucp_tag_t tag, mask;
    size_t length;
    int partner; /* the step that the model matches it with, or -1 */
    message_t *message;
} step_t;

static void write_script(step_t *steps, uint64_t state)
{
    static const ucp_tag_t bits = 0x8000000100000003;
    static const ucp_tag_t masks[] = {EXACT_TAG, EXACT_TAG,         EXACT_TAG,
                                      0,         UINT32_MAX,        ~(ucp_tag_t)UINT32_MAX,
                                      1,         0x8000000000000002};
    static const size_t scales[] = {1, 16, 64, 64, 2 * KIB, 12 * KIB, 100 * KIB, 600 * KIB};
    bool sending = false;

    for (int i = 0; i < STEPS; i++) {
        step_t *step = &steps[i];

        sending ^= test_random(&state) % 12 == 0;
        *step = (step_t){.is_send = sending, .partner = -1};
        step->probes = test_random(&state) % 4 == 0;
        step->synchronises = test_random(&state) % 16 == 0;
        step->tag = test_random(&state) & bits;
        step->mask = masks[test_random(&state) % TEST_COUNT(masks)];
        size_t scale = scales[test_random(&state) % TEST_COUNT(scales)];
        step->length = test_random(&state) % scale;
    }
}

/* The model: each receive in turn takes the earliest free send that fits. With one sender, the
 * timing of arrivals cannot change that. */
static void match_script(step_t *steps)
{
    for (int r = 0; r < STEPS; r++) {
        for (int s = 0; s < STEPS && !steps[r].is_send && steps[r].partner < 0; s++) {
            if (steps[s].is_send && steps[s].partner < 0 &&
                ((steps[s].tag ^ steps[r].tag) & steps[r].mask) == 0) {
                steps[s].partner = r;
                steps[r].partner = s;
            }
        }
    }
}

static message_t *receive_for(test_peer_t *peer, const step_t *receive, size_t length, bool probes)
{
    message_t *message = message_new(0, length, BLANK);
    ucp_request_param_t param = on_receive(&message->outcome);
    ucp_tag_message_h found;
    ucp_tag_recv_info_t info;

    param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    if (probes) {
        PROGRESS_UNTIL(peer->worker, found = ucp_tag_probe_nb(peer->worker, receive->tag,
                                                              receive->mask, 1, &info));
        message->request =
            ucp_tag_msg_recv_nbx(peer->worker, message->buffer.data, length, found, &param);
    } else {
        message->request = ucp_tag_recv_nbx(peer->worker, message->buffer.data, length,
                                            receive->tag, receive->mask, &param);
    }
    return message;
}

static void expect_send(test_peer_t *peer, message_t *message, const step_t *steps, int send)
{
    PROGRESS_UNTIL(peer->worker, message->outcome.calls > 0);
    CHECK_EQ(steps[send].tag, message->outcome.info.sender_tag);
    CHECK_EQ(steps[send].length, message->outcome.info.length);
    WAIT_OK(peer->worker, message->request);
    CHECK(test_buffer_matches(&message->buffer, send));
    message_free(message);
}

static void play_script(test_peer_t *peer, step_t *steps)
{
    for (int i = 0; i < STEPS; i++) {
        step_t *step = &steps[i];
        bool matched = step->partner >= 0;

        if (step->is_send && peer->sends) {
            message_t *message = step->message = message_new(step->tag, step->length, i);
            ucp_request_param_t param = on_send(&message->outcome);

            message->request =
                ucp_tag_send_nbx(peer->ep, message->buffer.data, step->length, step->tag, &param);
        }
        if (!step->is_send && peer->receives)
            step->message = receive_for(peer, step, matched ? steps[step->partner].length : 0,
                                        step->probes && matched && step->partner < i);
        if (step->synchronises)
            test_peer_barrier(peer);
    }
}

static void check_receives(test_peer_t *peer, const step_t *steps, uint64_t seed)
{
    for (int i = 0; i < STEPS; i++) {
        const step_t *step = &steps[i];

        test_trying("SKIFF_TEST_SEED=%" PRIu64 ", step %d: tag %#" PRIx64 ", mask %#" PRIx64
                    ", matched by the model with step %d",
                    seed, i, step->tag, step->mask, step->partner);
        if (step->is_send)
            continue;
        if (step->partner >= 0) {
            expect_send(peer, step->message, steps, step->partner);
            continue;
        }
        ucp_request_cancel(peer->worker, step->message->request);
        CHECK_STATUS(UCS_ERR_CANCELED, WAIT(peer->worker, step->message->request));
        message_free(step->message);
    }
    for (int i = 0; i < STEPS; i++) {
        test_trying("SKIFF_TEST_SEED=%" PRIu64 ", leftover send of step %d", seed, i);
        if (steps[i].is_send && steps[i].partner < 0)
            expect_send(peer, receive_for(peer, &(step_t){0}, steps[i].length, false), steps, i);
    }
}

static void matching_follows_the_model(test_peer_t *peer)
{
    step_t steps[STEPS];

    for (uint64_t seed = test_seed(); seed < test_seed() + 6; seed++) {
        test_trying("SKIFF_TEST_SEED=%" PRIu64, seed);
        write_script(steps, seed);
        match_script(steps);
        play_script(peer, steps);
        if (peer->receives)
            check_receives(peer, steps, seed);
        for (int i = 0; i < STEPS; i++)
            finish_send(peer, steps[i].is_send ? steps[i].message : NULL);
        test_peer_barrier(peer);
    }
}

static void probe_removes_only_when_asked(test_peer_t *peer)
{
    message_t *first = peer->sends ? start_send(peer, 0x11, LARGE) : NULL;
    message_t *second = peer->sends ? start_send(peer, 0x21, 10) : NULL;
    ucp_tag_recv_info_t info;

    if (peer->receives) {
        await_arrival(peer, 0x21);
        CHECK(ucp_tag_probe_nb(peer->worker, 0x31, EXACT_TAG, 0, &info) == NULL);
        for (int remove = 0; remove <= 1; remove++) {
            ucp_tag_message_h found = ucp_tag_probe_nb(peer->worker, 0xf1, 0xf, remove, &info);

            CHECK(found != NULL);
            CHECK_EQ(0x11, info.sender_tag);
            CHECK_EQ(LARGE, info.length);
            if (!remove)
                continue;
            CHECK(ucp_tag_probe_nb(peer->worker, 0x11, EXACT_TAG, 0, &info) == NULL);
            finish_receive(peer, start_receive(peer, 0x21, 10));

            message_t *message = message_new(0x11, LARGE, BLANK);
            WAIT_OK(peer->worker, ucp_tag_msg_recv_nbx(peer->worker, message->buffer.data, LARGE,
                                                       found, &test_plain));
            CHECK(test_buffer_matches(&message->buffer, 0x11));
            message_free(message);
        }
    }
    finish_send(peer, first);
    finish_send(peer, second);
}

static void short_message_leaves_the_rest_of_the_buffer(test_peer_t *peer)
{
    for (size_t length = 0; length < LARGE; length = length * 20 + 5) {
        message_t *receive = peer->receives ? start_receive(peer, length, LARGE) : NULL;

        /* Lays the guard directly behind the bytes that will come. */
        if (receive != NULL) {
            test_buffer_place(&receive->buffer, 0, length);
            test_buffer_fill(&receive->buffer, BLANK);
        }
        test_peer_sleep(peer);
        finish_send(peer, peer->sends ? start_send(peer, length, length) : NULL);
        finish_receive(peer, receive);
        round_trip(peer);
    }
}

static void cancelled_receive_calls_back_inline(test_peer_t *peer)
{
    message_t *receive = start_receive(peer, 1, 8);

    ucp_request_cancel(peer->worker, receive->request);
    CHECK_EQ(1, receive->outcome.calls);
    CHECK_STATUS(UCS_ERR_CANCELED, receive->outcome.status);
    ucp_request_cancel(peer->worker, receive->request);
    CHECK_STATUS(UCS_ERR_CANCELED, WAIT(peer->worker, receive->request));

    finish_send(peer, start_send(peer, 1, 8));
    finish_receive(peer, start_receive(peer, 1, 8));
    CHECK_EQ(1, receive->outcome.calls);
    CHECK(test_buffer_matches(&receive->buffer, BLANK));
    message_free(receive);
}

static void cancel_spares_sends_and_matched_receives(test_peer_t *peer)
{
    message_t *send = peer->sends ? start_send(peer, 1, LARGE) : NULL;

    if (send != NULL) {
        CHECK(is_pending(send->request));
        ucp_request_cancel(peer->worker, send->request);
    }
    test_peer_barrier(peer);
    if (peer->receives) {
        await_arrival(peer, 1);
        message_t *receive = start_receive(peer, 1, LARGE);
        if (UCS_PTR_IS_PTR(receive->request))
            ucp_request_cancel(peer->worker, receive->request);
        finish_receive(peer, receive);
    }
    finish_send(peer, send);
}

static void truncate_one(test_peer_t *peer, size_t length, size_t room, bool expected)
{
    const step_t wildcard = {0};
    message_t *receive = NULL;

    test_trying("%zu bytes into %zu, %s", length, room, expected ? "expected" : "unexpected");
    if (peer->receives && expected)
        receive = receive_for(peer, &wildcard, room, false);
    test_peer_barrier(peer);
    message_t *send = peer->sends ? start_send(peer, 77, length) : NULL;
    if (peer->receives && !expected) {
        await_arrival(peer, 77);
        receive = receive_for(peer, &wildcard, room, false);
    }
    if (receive != NULL) {
        PROGRESS_UNTIL(peer->worker, receive->outcome.calls > 0);
        CHECK_STATUS(UCS_ERR_MESSAGE_TRUNCATED, WAIT(peer->worker, receive->request));
        CHECK_STATUS(UCS_ERR_MESSAGE_TRUNCATED, receive->outcome.status);
        CHECK_EQ(77, receive->outcome.info.sender_tag);
        CHECK_EQ(length, receive->outcome.info.length);
        /* The bytes that fit are unspecified, but the guards must hold. */
        test_fill(receive->buffer.data, room, BLANK);
        CHECK(test_buffer_matches(&receive->buffer, BLANK));
        message_free(receive);
    }
    finish_send(peer, send);
    test_peer_barrier(peer);
    round_trip(peer);
}

static void truncation_reports_tag_and_full_length(test_peer_t *peer)
{
    static const size_t lengths[] = {1, 100, 5000, 70000, LARGE};

    for (size_t i = 0; i < 2 * TEST_COUNT(lengths); i++) {
        truncate_one(peer, lengths[i / 2], lengths[i / 2] - 1, i % 2);
        truncate_one(peer, lengths[i / 2], lengths[i / 2] / 100, i % 2);
    }
}

static void sync_send_waits_for_the_receive(test_peer_t *peer)
{
    for (size_t length = 0; length < LARGE; length = length * 100 + 8) {
        message_t *send = NULL;

        test_trying("%zu bytes", length);
        if (peer->sends) {
            send = message_new(5, length, 5);
            ucp_request_param_t param = on_send(&send->outcome);
            send->request = ucp_tag_send_sync_nbx(peer->ep, send->buffer.data, length, 5, &param);
        }
        if (peer->receives)
            await_arrival(peer, 5);
        round_trip(peer);
        CHECK(send == NULL || is_pending(send->request));
        test_peer_barrier(peer);
        finish_receive(peer, peer->receives ? start_receive(peer, 5, length) : NULL);
        finish_send(peer, send);
    }
}

/* Receives messages `first` up to `end` by wildcard, so that their order is checked. */
static void receive_in_order(test_peer_t *peer, size_t first, size_t end, size_t (*length)(size_t))
{
    enum {
        WINDOW = 256
    };

    for (; first < end; first += WINDOW) {
        size_t count = end - first < WINDOW ? end - first : WINDOW;
        message_t *receives[WINDOW];

        test_trying("receiving from message %zu, up to %zu", first, end);
        for (size_t i = 0; i < count; i++) {
            receives[i] = receive_for(peer, &(step_t){0}, length(first + i), false);
            receives[i]->tag = first + i;
        }
        for (size_t i = 0; i < count; i++)
            finish_receive(peer, receives[i]);
    }
}

static size_t four_kib(size_t index)
{
    (void)index;
    return 4 * KIB;
}

static size_t mixed_length(size_t index)
{
    return index % 3 ? index % 50 : index * 37 % (4 * KIB);
}

static void small_sends_complete_with_no_receive(test_peer_t *peer)
{
    for (size_t i = 0; peer->sends && i < 1000; i++)
        finish_send(peer, start_send(peer, i, 4 * KIB));
    test_peer_barrier(peer);
    if (peer->receives)
        receive_in_order(peer, 0, 1000, four_kib);
}

#define BURST 30000 /* 20 MiB: more than a ring or a socket holds */

static message_t *burst[BURST];

static void send_burst_to_sleeper(test_peer_t *peer)
{
    test_peer_sleep(peer);
    for (size_t i = 0; peer->sends && i < BURST; i++) {
        burst[i] = start_send(peer, i, mixed_length(i));
        if (i % 100 == 0)
            ucp_worker_progress(peer->worker);
    }
    test_peer_sleep(peer);
}

static void finish_burst(test_peer_t *peer, size_t first, size_t end, size_t (*length)(size_t))
{
    if (peer->receives)
        receive_in_order(peer, first, end, length);
    for (size_t i = 0; i < end; i++)
        finish_send(peer, burst[i]);
}

static void burst_to_a_sleeper_keeps_its_order(test_peer_t *peer)
{
    send_burst_to_sleeper(peer);
    finish_burst(peer, 0, BURST, mixed_length);
}

static void completed_sends_arrive_with_no_further_call(test_peer_t *peer)
{
    test_peer_t idle = {.channel = peer->channel};
    size_t complete = 0;

    round_trip(peer);
    send_burst_to_sleeper(peer);
    for (size_t i = 0; peer->sends && i < BURST; i++)
        complete = is_pending(burst[i]->request) ? complete : i + 1;
    test_peer_share(&idle, peer->sends, &complete, sizeof(complete));
    CHECK(complete > 0);
    if (peer->receives)
        receive_in_order(peer, 0, complete, mixed_length);
    test_peer_sleep(peer);
    finish_burst(peer, complete, BURST, mixed_length);
}

/* A library may pick its path by how the sender behaved before, so the sender changes its ways. */
static void train_of_large_sends_arrives_with_no_further_call(test_peer_t *peer)
{
    enum {
        TRAIN = 8
    };

    round_trip(peer);
    for (int round = 0; round < 12; round++) {
        const bool sender_sleeps = round % 3 == 2;
        message_t *train[TRAIN] = {0};

        test_trying("round %d", round);
        for (int i = 0; peer->sends && i < TRAIN; i++)
            train[i] = start_send(peer, round * TRAIN + i, MIB + i);
        test_peer_sleep(peer);
        for (int i = 0; peer->receives && i < TRAIN; i++)
            train[i] = start_receive(peer, round * TRAIN + i, MIB + i);
        if (peer->sends && sender_sleeps)
            test_peer_sleep(peer);
        for (int i = 0; i < TRAIN; i++)
            (peer->sends ? finish_send : finish_receive)(peer, train[i]);
        if (peer->receives && sender_sleeps)
            test_peer_sleep(peer);
    }
}

static void senders_hold_payloads_past_the_budget(test_peer_t *peer)
{
    const size_t count = 16 * MIB / (4 * KIB);
    size_t released = 0;

    for (size_t i = 0; peer->sends && i < count; i++)
        burst[i] = start_send(peer, i, 4 * KIB);
    test_trying("receiving a later tag");
    round_trip(peer);
    for (size_t i = 0; peer->sends && i < count; i++)
        released += is_pending(burst[i]->request) ? 0 : 4 * KIB;
    if (peer->sends && (released == 0 || released > 2 * MIB))
        FAIL("expected sends of up to about 1 MiB to complete, actual %zu bytes", released);
    test_peer_barrier(peer);
    finish_burst(peer, 0, count, four_kib);

    test_peer_barrier(peer);
    test_trying("sending with no receive, now that the budget is free again");
    round_trip(peer);
    finish_send(peer, peer->sends ? start_send(peer, 1, 4 * KIB) : NULL);
    test_peer_barrier(peer);
    finish_receive(peer, peer->receives ? start_receive(peer, 1, 4 * KIB) : NULL);
}

static const suite_case_t cases[] = {
    CASE(matching_follows_the_model, LINKS | NO_CMA),
    CASE(matching_follows_the_model, LINKS, .setting = "UCX_RNDV_THRESH=inf"),
    CASE(matching_follows_the_model, LINKS, .setting = "UCX_UNEXPECTED_BUDGET=64K",
         .skiff_only = "UCX has no budget"),
    CASE(probe_removes_only_when_asked, LINKS),
    CASE(short_message_leaves_the_rest_of_the_buffer, LINKS | NO_CMA),
    CASE(cancelled_receive_calls_back_inline, SELF),
    CASE(cancel_spares_sends_and_matched_receives, LINKS),
    CASE(truncation_reports_tag_and_full_length, LINKS | NO_CMA),
    CASE(truncation_reports_tag_and_full_length, LINKS, .setting = "UCX_RNDV_THRESH=inf"),
    CASE(sync_send_waits_for_the_receive, LINKS),
    CASE(small_sends_complete_with_no_receive, PAIRS),
    CASE(small_sends_complete_with_no_receive, SELF, .skiff_only = "UCX waits for the receive"),
    CASE(burst_to_a_sleeper_keeps_its_order, LINKS),
    CASE(completed_sends_arrive_with_no_further_call, PAIRS,
         .skiff_only = "UCX may need the sender's progress"),
    CASE(train_of_large_sends_arrives_with_no_further_call, PAIRS,
         .skiff_only = "UCX may need the sender's progress"),
    CASE(senders_hold_payloads_past_the_budget, PAIRS, .setting = "UCX_UNEXPECTED_BUDGET=1M",
         .skiff_only = "UCX keeps unexpected messages without bound"),
};

SUITE_MAIN(cases)
