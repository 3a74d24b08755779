/* Gathering copies into batches, one queue per device, and reporting their ends. */
#include "copier.h"

#include <stdlib.h>
#include <string.h>

/* A launch holds the processor for several times this, so a burst is worth waiting out. */
#define BURST_GAP (SKIFF_MICROSECOND)

enum {
    BURST_COPIES = 160,
    BURST_BYTES = 16 << 20,
};

struct skiff_lane *skiff_copier_lane(struct skiff_copier *copier, struct skiff_device *device)
{
    struct skiff_lane *lane = copier->lanes;

    while (lane != NULL && lane->device != device) {
        lane = lane->next;
    }
    if (ucs_likely(lane != NULL)) {
        return lane;
    }
    lane = calloc(1, sizeof(*lane));
    if (lane == NULL || device->kind->prepare(device) != UCS_OK ||
        device->kind->open_stream(device, &lane->stream) != UCS_OK) {
        free(lane);
        return NULL;
    }
    lane->device = device;
    lane->next = copier->lanes;
    copier->lanes = lane;
    return lane;
}

static struct skiff_copy *copy_at(const struct skiff_lane *lane, uint64_t number)
{
    return &lane->copies[number - lane->first];
}

static bool make_room(struct skiff_lane *lane)
{
    const size_t live = lane->submitted - lane->ended;

    if (live >= lane->capacity / 2) {
        const size_t capacity = 2 * lane->capacity + 256;
        struct skiff_copy *grown = reallocarray(lane->copies, capacity, sizeof(*grown));

        if (grown == NULL) {
            return false;
        }
        lane->copies = grown;
        lane->capacity = capacity;
    }
    memmove(lane->copies, copy_at(lane, lane->ended), live * sizeof(*lane->copies));
    lane->first = lane->ended;
    return true;
}

static void launch(struct skiff_lane *lane)
{
    const size_t count = lane->submitted - lane->launched;
    const unsigned mark = (lane->oldest_mark + lane->marks_in_flight) % SKIFF_STREAM_MARKS;

    if (count == 0 || lane->marks_in_flight == SKIFF_STREAM_MARKS) {
        return;
    }
    lane->expects_burst = count > 1 || lane->marks_in_flight > 0;
    lane->launch_status[mark] =
        lane->device->kind->launch(lane->stream, copy_at(lane, lane->launched), count, mark);
    lane->marks[mark] = lane->launched = lane->submitted;
    lane->marks_in_flight++;
    lane->gathered_bytes = 0;
}

void skiff_copier_submit(struct skiff_copier *copier, struct skiff_device *device,
                         const struct skiff_copy *copy)
{
    struct skiff_lane *lane = skiff_copier_lane(copier, device);

    if (lane == NULL || (lane->submitted - lane->first == lane->capacity && !make_room(lane))) {
        copy->group->status = lane == NULL ? UCS_ERR_IO_ERROR : UCS_ERR_NO_MEMORY;
        return;
    }
    *copy_at(lane, lane->submitted++) = *copy;
    lane->gathered_bytes += copy->length;
    copy->group->pending++;
    copier->unfinished++;
}

static bool is_worth_a_launch(const struct skiff_lane *lane)
{
    return lane->submitted - lane->launched >= BURST_COPIES || lane->gathered_bytes >= BURST_BYTES;
}

void skiff_copier_hint_lone(struct skiff_copier *copier)
{
    for (struct skiff_lane *lane = copier->lanes; lane != NULL; lane = lane->next) {
        if (!lane->expects_burst && lane->marks_in_flight == 0) {
            launch(lane);
        }
    }
}

static unsigned reap(struct skiff_copier *copier, struct skiff_lane *lane)
{
    const unsigned mark = lane->oldest_mark;
    const uint64_t before = lane->ended;
    ucs_status_t status;

    if (lane->marks_in_flight == 0 ||
        (status = lane->device->kind->test_mark(lane->stream, mark)) == UCS_INPROGRESS) {
        return 0;
    }
    if (status == UCS_OK) {
        status = lane->launch_status[mark];
    }
    /* `finished` may submit, which moves the queue. */
    while (lane->ended < lane->marks[mark]) {
        struct skiff_copy_group *group = copy_at(lane, lane->ended++)->group;

        copier->unfinished--;
        if (status != UCS_OK) {
            group->status = status;
        }
        if (--group->pending == 0) {
            group->finished(group);
        }
    }
    lane->oldest_mark = (mark + 1) % SKIFF_STREAM_MARKS;
    lane->marks_in_flight--;
    return (unsigned)(lane->ended - before);
}

unsigned skiff_copier_reap(struct skiff_copier *copier)
{
    unsigned ended = 0;

    for (struct skiff_lane *lane = copier->lanes; lane != NULL; lane = lane->next) {
        ended += reap(copier, lane);
    }
    return ended;
}

static bool is_burst_still_coming(struct skiff_lane *lane)
{
    if (!lane->expects_burst || lane->submitted == lane->launched || is_worth_a_launch(lane)) {
        return false;
    }
    if (lane->seen_submitted != lane->submitted) {
        lane->seen_submitted = lane->submitted;
        lane->seen_at = skiff_now();
        return true;
    }
    return skiff_now() - lane->seen_at < BURST_GAP;
}

void skiff_copier_launch(struct skiff_copier *copier)
{
    for (struct skiff_lane *lane = copier->lanes; lane != NULL; lane = lane->next) {
        if (!is_burst_still_coming(lane)) {
            launch(lane);
        }
    }
}

void skiff_copier_drain(struct skiff_copier *copier)
{
    while (copier->unfinished != 0) {
        skiff_copier_launch(copier);
        skiff_copier_reap(copier);
    }
}

ucs_status_t skiff_copier_copy_now(struct skiff_copier *copier, struct skiff_device *device,
                                   void *to, const void *from, size_t length)
{
    const struct skiff_lane *lane = skiff_copier_lane(copier, device);

    return lane == NULL ? UCS_ERR_IO_ERROR : device->kind->copy_now(lane->stream, to, from, length);
}

void skiff_copier_close(struct skiff_copier *copier)
{
    skiff_imports_close(copier);
    while (copier->lanes != NULL) {
        struct skiff_lane *lane = copier->lanes;

        copier->lanes = lane->next;
        skiff_staging_close(lane);
        lane->device->kind->close_stream(lane->stream);
        free(lane->copies);
        free(lane);
    }
}
