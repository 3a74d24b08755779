/* Draws the steps of a round from the seed. */
#include "model.h"

#include <string.h>

static const unsigned weights[RECONNECT + 1] = {
    [TAG_SEND] = 50,       [TAG_RECEIVE] = 45, [TAG_CANCEL] = 5, [AM_SEND] = 25, [STREAM_SEND] = 25,
    [STREAM_RECEIVE] = 20, [PUT] = 20,         [GET] = 15,       [ATOMIC] = 10,  [FLUSH] = 5,
    [PROGRESS] = 30,       [PAUSE] = 1,        [RECONNECT] = 4};

/* Sizes of every magnitude, and often close to a power of two, where protocols change. */
static size_t draw_length(uint64_t *random, unsigned most_bits)
{
    const size_t power = (size_t)1 << test_random(random) % (most_bits + 1);
    const size_t nudge = test_random(random) % 161;

    if (test_random(random) % 2 == 0)
        return test_random(random) % (power + power / 4 + 1);
    return power + nudge > 80 ? power + nudge - 80 : 0;
}

static kind_t draw_kind(uint64_t *random, uint64_t left_out)
{
    for (;;) {
        const kind_t kind = test_random(random) % TEST_COUNT(weights);

        if (test_random(random) % weights[TAG_SEND] < weights[kind] && !(left_out >> kind & 1))
            return kind;
    }
}

static void end_epoch(script_t *script, const step_t *step)
{
    script->is_doomed[step->rank][step->peer][step->epoch] = step->is_forced;
    script->is_doomed[step->peer][step->rank][step->epoch] = step->is_forced;
    script->last_epoch[step->rank][step->peer] = step->epoch + 1;
    script->last_epoch[step->peer][step->rank] = step->epoch + 1;
}

void script_write(script_t *script, const board_t *board, unsigned round)
{
    uint64_t random = board->seed << 32 | round;
    /* Rounds differ in character: one kind of traffic would hide the lost wake-ups of another. */
    const uint64_t some = test_random(&random);
    const uint64_t left_out = (round % 2 ? some : some & test_random(&random)) & ~(1U << PROGRESS);
    const unsigned most_bits = 12 + test_random(&random) % 10;
    const unsigned busy_ranks = 2 + test_random(&random) % (RANKS - 1);

    memset(script, 0, sizeof(*script));
    for (step_t *step = script->steps; step < script->steps + STEPS; step++) {
        step->kind = draw_kind(&random, left_out);
        step->rank = (int)(test_random(&random) % busy_ranks);
        step->peer = (int)(test_random(&random) % busy_ranks);
        step->epoch = script->last_epoch[step->rank][step->peer];
        step->length = draw_length(&random, most_bits);
        step->label = test_random(&random) % 4;
        step->is_forced = test_random(&random) % 3 == 0;
        if (step->kind == RECONNECT && step->epoch == EPOCHS - 1)
            step->kind = PROGRESS;
        if (step->kind == RECONNECT)
            end_epoch(script, step);
        if (step->kind == STREAM_SEND) {
            step->offset = script->stream_bytes[step->rank][step->peer][step->epoch];
            script->stream_bytes[step->rank][step->peer][step->epoch] += step->length;
        }
    }

    /* Rank 0 outlives all the others, so that what it leaks for each of them adds up. */
    script->victim = NOBODY;
    if (board->variant->flags & KILLS) {
        script->victim = 1 + (int)(test_random(&random) % (busy_ranks - 1));
        script->fatal_step = (int)(test_random(&random) % STEPS);
        for (int rank = 0; rank < RANKS; rank++) {
            memset(script->is_doomed[rank][script->victim], true, EPOCHS);
            memset(script->is_doomed[script->victim][rank], true, EPOCHS);
        }
    }
}
