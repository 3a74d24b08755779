/* The ring hands over every frame once, whole and in order, and never one that was not sent. */
#include "ucs_test.h"

#include <uct/link/ring.h>

enum {
    RING_BYTES = 64 * 1024,
    THREADED_FRAMES = 10000
};

static struct {
    _Alignas(64) char bytes[RING_BYTES + SKIFF_RING_SLACK];
    uint64_t guard;
} memory;
static _Atomic uint64_t consumed;
static struct skiff_ring producer, consumer;
static uint64_t sent, received;

static void start_at(uint64_t position)
{
    memset(&memory, 0, sizeof(memory));
    consumed = position;
    producer = consumer = (struct skiff_ring){
        .bytes = memory.bytes, .position = position, .mask = RING_BYTES - 1, .consumed = &consumed};
    sent = received = 0;
}

/* Both sides work out a frame's length from its number. Most are small, and some the longest. */
static size_t length_of(uint64_t number)
{
    uint64_t state = test_seed() + number * 0x9e3779b97f4a7c15;
    const uint64_t random = test_random(&state);

    return random % 16 == 0 ? SKIFF_FRAME_MAX
                            : (random >> 8) % (SKIFF_FRAME_MAX + 1) >> random % 14;
}

static bool produce(void)
{
    const size_t length = length_of(sent);
    void *room = skiff_ring_reserve(&producer, sent % 3 == 0 ? SKIFF_FRAME_MAX : length);

    if (room != NULL) {
        test_fill(room, length, sent);
        skiff_ring_commit(&producer, sent++ % 256, length);
    }
    return room != NULL;
}

static bool consume(void)
{
    struct skiff_frame frame;

    if (!skiff_ring_next(&consumer, &frame)) {
        return false;
    }
    CHECK_EQ(received % 256, frame.type);
    CHECK_EQ(length_of(received), frame.length);
    CHECK_EQ(0, (uintptr_t)frame.data % 8);
    CHECK(test_matches(frame.data, frame.length, received++));
    return true;
}

static void run_in_bursts(uint64_t position)
{
    start_at(position);
    for (int round = 0; round < 1500; round++) {
        for (uint64_t left = random_below(40); left > 0 && produce(); left--) {
        }
        for (uint64_t left = random_below(40); left > 0; left--) {
            const bool is_due = received < sent;

            assert_int_equal(skiff_ring_has_frame(&consumer), is_due);
            assert_int_equal(consume(), is_due);
        }
        if (random_below(4) != 0) {
            skiff_ring_release(&consumer);
        }
    }
    assert_true(consumer.position - position > 100 * RING_BYTES);
    assert_int_equal(memory.guard, 0);
}

static void frames_of_any_length_survive_many_laps(void **state UCS_V_UNUSED)
{
    run_in_bursts(0);
}

static void frames_survive_the_wrap_of_the_stamp(void **state UCS_V_UNUSED)
{
    run_in_bursts((UINT64_C(1) << 32) * SKIFF_RING_ALIGNMENT - 3 * RING_BYTES);
}

static bool send_empty(unsigned type)
{
    const bool has_room = skiff_ring_reserve(&producer, 0) != NULL;

    if (has_room) {
        skiff_ring_commit(&producer, type, 0);
    }
    return has_room;
}

static void a_full_ring_refuses_until_frames_are_released(void **state UCS_V_UNUSED)
{
    struct skiff_frame frame = {0};

    start_at(0);
    while (send_empty(sent % 256)) {
        assert_in_range(++sent, 1, RING_BYTES / SKIFF_RING_ALIGNMENT);
    }
    assert_int_equal(sent, RING_BYTES / SKIFF_RING_ALIGNMENT);
    for (; received < 3 * sent; received++) {
        assert_true(skiff_ring_next(&consumer, &frame));
        assert_int_equal(frame.type, received % 256);
        assert_false(send_empty(0));
        skiff_ring_release(&consumer);
        assert_true(send_empty((received + sent) % 256));
        assert_false(send_empty(0));
    }
}

/* Wherever a frame could start on the next lap, the payload holds the word that it would have. */
static void forged_payload_never_passes_for_a_frame(void **state UCS_V_UNUSED)
{
    struct skiff_frame frame = {0};

    start_at(0);
    for (int round = 0; round < 5000; round++) {
        const size_t length = random_below(SKIFF_FRAME_MAX + 1) >> random_below(8);
        uint64_t *words = skiff_ring_reserve(&producer, length);

        CHECK(words != NULL);
        for (size_t i = 0; i < length / 8; i++) {
            words[i] = skiff_frame_word(
                skiff_ring_stamp(producer.position + 8 * (i + 1) + RING_BYTES), 2, 0);
        }
        skiff_ring_commit(&producer, 1, length);
        assert_true(skiff_ring_next(&consumer, &frame));
        assert_int_equal(frame.type, 1);
        assert_int_equal(frame.length, length);
        assert_false(skiff_ring_next(&consumer, &frame));
        skiff_ring_release(&consumer);
    }
}

static void *produce_all(void *argument)
{
    while (sent < THREADED_FRAMES) {
        WAIT_UNTIL(produce(), 0);
    }
    return argument;
}

static void two_threads_agree_on_every_byte(void **state UCS_V_UNUSED)
{
    pthread_t thread;

    start_at(0);
    assert_int_equal(pthread_create(&thread, NULL, produce_all, NULL), 0);
    while (received < THREADED_FRAMES) {
        WAIT_UNTIL(consume(), 0);
        skiff_ring_release(&consumer);
    }
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_false(skiff_ring_has_frame(&consumer));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(frames_of_any_length_survive_many_laps),
        cmocka_unit_test(frames_survive_the_wrap_of_the_stamp),
        cmocka_unit_test(a_full_ring_refuses_until_frames_are_released),
        cmocka_unit_test(forged_payload_never_passes_for_a_frame),
        cmocka_unit_test(two_threads_agree_on_every_byte),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
