/* Implements buffer.h: lays out a message and its guards in an allocation, and checks them. */
#include "buffer.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define GUARD     ((size_t)256)
#define ALIGNMENT ((size_t)256)

const char *const test_memory_names[TEST_MEMORY_KINDS] = {
    "host", "pinned", "device", "pitched", "managed", "pool", "vmm", "vmm-chunks", "variable"};

test_buffer_t test_buffer_new(test_memory_t kind, size_t length)
{
    static _Atomic uint32_t serial;
    /* No two buffers have the same guards, or copying too much would go unseen. */
    test_buffer_t buffer = {.kind = kind,
                            .capacity = length + 2 * GUARD + 4 * ALIGNMENT,
                            .guard_seed = (uint64_t)getpid() << 32 | atomic_fetch_add(&serial, 2)};

    if (kind == TEST_HOST)
        CHECK_EQ(0, posix_memalign((void **)&buffer.base, ALIGNMENT, buffer.capacity));
    else
        test_gpu_allocate(&buffer);
    test_buffer_place(&buffer, 0, length);
    return buffer;
}

void test_buffer_free(test_buffer_t *buffer)
{
    if (buffer->kind == TEST_HOST)
        free(buffer->base);
    else
        test_gpu_release(buffer);
    *buffer = (test_buffer_t){0};
}

void test_buffer_place(test_buffer_t *buffer, size_t misalignment, size_t length)
{
    size_t start = GUARD;

    if (buffer->kind == TEST_VMM_CHUNKS)
        start = (buffer->capacity - length) / 2 / ALIGNMENT * ALIGNMENT;
    CHECK(start + misalignment + length + GUARD <= buffer->capacity);
    buffer->data = buffer->base + start + misalignment;
    buffer->length = length;
    buffer->rotation = 0;
}

static size_t guarded_length(const test_buffer_t *buffer)
{
    return buffer->length + 2 * GUARD;
}

/* Where the CPU works on the message and its guards: in place, or in a copy. */
static char *host_view(const test_buffer_t *buffer)
{
    bool in_place = buffer->kind == TEST_HOST || buffer->kind == TEST_PINNED;
    char *view = in_place ? buffer->data - GUARD : malloc(guarded_length(buffer));

    CHECK(view != NULL);
    return view;
}

static void move_tail_to_front(char *data, size_t length, size_t tail)
{
    if (tail == 0 || tail == length)
        return;
    char *saved = malloc(tail);
    CHECK(saved != NULL);
    memcpy(saved, data + length - tail, tail);
    memmove(data + tail, data, length - tail);
    memcpy(data, saved, tail);
    free(saved);
}

void test_buffer_fill(const test_buffer_t *buffer, uint64_t seed)
{
    char *view = host_view(buffer);

    test_fill(view, GUARD, buffer->guard_seed);
    test_fill(view + GUARD, buffer->length, seed);
    move_tail_to_front(view + GUARD, buffer->length, buffer->rotation);
    test_fill(view + GUARD + buffer->length, GUARD, buffer->guard_seed + 1);
    if (view != buffer->data - GUARD) {
        test_gpu_write(buffer->data - GUARD, view, guarded_length(buffer));
        free(view);
    }
}

bool test_buffer_matches(const test_buffer_t *buffer, uint64_t seed)
{
    char *view = host_view(buffer);
    bool copied = view != buffer->data - GUARD;

    if (copied)
        test_gpu_read(view, buffer->data - GUARD, guarded_length(buffer));
    move_tail_to_front(view + GUARD, buffer->length, buffer->length - buffer->rotation);
    bool right = test_matches(view + GUARD, buffer->length, seed);
    move_tail_to_front(view + GUARD, buffer->length, buffer->rotation);
    bool before = test_matches(view, GUARD, buffer->guard_seed);
    bool after = test_matches(view + GUARD + buffer->length, GUARD, buffer->guard_seed + 1);
    if (!before || !after)
        test_complain("the guard %s the message was overwritten", before ? "after" : "before");
    if (copied)
        free(view);
    return right && before && after;
}
