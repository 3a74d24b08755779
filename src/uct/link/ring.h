/*
 * The single-producer, single-consumer ring of frames in shared memory.
 *
 * A frame opens with one word that holds its type, its length and a stamp made from its position.
 * The consumer polls that word, so a small frame costs one cache line and nobody clears anything.
 * Old payload could pass for the next stamp: the producer checks for that before it publishes.
 * A frame that starts near the end runs on into slack space rather than wrapping.
 */
#ifndef SKIFF_UCT_RING_H
#define SKIFF_UCT_RING_H

#include <uct/system.h>

#include <ucs/sys/math.h>

#include <string.h>

enum {
    SKIFF_FRAME_MAX = 32768 + 56, /* the longest frame on any transport, without its first word */
    SKIFF_RING_ALIGNMENT = 32,
    SKIFF_RING_LINE = 64,
    SKIFF_RING_LOOKAHEAD = 256,
    SKIFF_RING_SHORT_FRAME = 5 * SKIFF_RING_LINE - 8,
    SKIFF_RING_GAP_SHARE = 512,
    SKIFF_RING_SLACK = SKIFF_FRAME_MAX + 8,
};

struct skiff_frame {
    unsigned type;
    size_t length;
    char *data; /* aligned to 8 bytes, except for the pieces of a bulk frame */
};

/* One side's private view. Positions count bytes and never wrap. */
struct skiff_ring {
    char *bytes;
    uint64_t position;
    uint64_t limit; /* producer: how far the space last seen free reaches */
    uint64_t mask;
    _Atomic uint64_t *consumed; /* shared */
};

static inline uint64_t skiff_frame_word(uint32_t stamp, unsigned type, size_t length)
{
    return (uint64_t)stamp << 32 | (uint64_t)type << 16 | length;
}

/* Outside a ring, frames lie end to end, each padded to 8 bytes. */
static inline size_t skiff_frame_size(size_t length)
{
    return sizeof(uint64_t) + ucs_align_up_pow2(length, sizeof(uint64_t));
}

/* Gives such a frame its word and its padding. */
static inline void skiff_frame_seal(char *start, uint64_t word)
{
    const size_t length = (uint16_t)word;

    memcpy(start, &word, sizeof(word));
    memset(start + sizeof(word) + length, 0, skiff_frame_size(length) - sizeof(word) - length);
}

static inline void skiff_frame_parse(uint64_t word, char *data, struct skiff_frame *frame)
{
    frame->type = (uint8_t)(word >> 16);
    frame->length = (uint16_t)word;
    frame->data = data;
}

static inline uint32_t skiff_ring_stamp(uint64_t position)
{
    return (uint32_t)(position / SKIFF_RING_ALIGNMENT) + 1;
}

static inline _Atomic uint64_t *skiff_ring_word(const struct skiff_ring *ring, uint64_t position)
{
    return (_Atomic uint64_t *)(ring->bytes + (position & ring->mask));
}

/*
 * The smallest frames pair up in a cache line. Any other ends one, so the next starts afresh.
 * Behind a long frame the consumer's prefetcher runs on, so a gap keeps it off the lines being
 * filled.
 */
static inline uint64_t skiff_ring_after(const struct skiff_ring *ring, size_t length)
{
    const size_t size = sizeof(uint64_t) + length;
    const size_t gap = length > SKIFF_RING_SHORT_FRAME ? ring->mask / SKIFF_RING_GAP_SHARE : 0;

    return size <= SKIFF_RING_ALIGNMENT
               ? ring->position + SKIFF_RING_ALIGNMENT
               : ucs_align_up_pow2(ring->position + size + gap, SKIFF_RING_LINE);
}

static inline void *skiff_ring_reserve(struct skiff_ring *ring, size_t length)
{
    const uint64_t end = skiff_ring_after(ring, length);

    if (ucs_unlikely(end > ring->limit)) {
        /* Acquire: the consumer has finished reading what we are about to overwrite. */
        ring->limit = atomic_load_explicit(ring->consumed, memory_order_acquire) + ring->mask + 1;
        if (end > ring->limit) {
            return NULL;
        }
    }
    if (length > SKIFF_RING_LINE) {
        __builtin_prefetch((const void *)skiff_ring_word(ring, end)); /* the commit reads it */
    }
    return (void *)(skiff_ring_word(ring, ring->position) + 1);
}

static inline void skiff_prefetch_to_write(const void *address)
{
#ifdef __x86_64__
    /* Every x86-64 processor accepts this, but compilers emit it only for some. */
    __asm__("prefetchw %0" : : "m"(*(const char *)address));
#else
    __builtin_prefetch(address, 1);
#endif
}

/* `length` may be less than was reserved. */
static inline void skiff_ring_commit(struct skiff_ring *ring, unsigned type, size_t length)
{
    const uint64_t start = ring->position;
    const uint64_t end = skiff_ring_after(ring, length);
    _Atomic uint64_t *next = skiff_ring_word(ring, end);

    /* In a full ring this word belongs to an unread frame, whose stamp is a lap old. */
    if (ucs_unlikely(skiff_load(next) >> 32 == skiff_ring_stamp(end))) {
        skiff_store(next, ~skiff_load(next));
    }
    ring->position = end;
    atomic_store_explicit(skiff_ring_word(ring, start),
                          skiff_frame_word(skiff_ring_stamp(start), type, length),
                          memory_order_release);
    /* Takes lines back from the consumer's cache before the next frames need them. A long copy does
     * better by itself. */
    for (uint64_t line = start; line < end && length <= SKIFF_RING_SHORT_FRAME;
         line += SKIFF_RING_LINE) {
        skiff_prefetch_to_write((const void *)skiff_ring_word(ring, line + SKIFF_RING_LOOKAHEAD));
    }
}

static inline bool skiff_ring_has_frame(const struct skiff_ring *ring)
{
    return skiff_load(skiff_ring_word(ring, ring->position)) >> 32 ==
           skiff_ring_stamp(ring->position);
}

/* The frame stays intact until skiff_ring_release. Its length is the producer's word for it. */
static inline bool skiff_ring_next(struct skiff_ring *ring, struct skiff_frame *frame)
{
    _Atomic uint64_t *first = skiff_ring_word(ring, ring->position);
    const uint64_t word = atomic_load_explicit(first, memory_order_acquire);

    if (word >> 32 != skiff_ring_stamp(ring->position)) {
        return false;
    }
    skiff_frame_parse(word, (char *)(first + 1), frame);
    ring->position = skiff_ring_after(ring, frame->length);
    return true;
}

static inline void skiff_ring_release(struct skiff_ring *ring)
{
    atomic_store_explicit(ring->consumed, ring->position, memory_order_release);
}

#endif
