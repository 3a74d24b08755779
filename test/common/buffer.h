/* Message buffers from every allocator, with guard bytes on both sides. */
#ifndef SKIFF_TEST_BUFFER_H
#define SKIFF_TEST_BUFFER_H

#include "test.h"

/* All but TEST_HOST need test_gpu_start from gpu.h. */
typedef enum {
    TEST_HOST,
    TEST_PINNED,
    TEST_DEVICE,
    TEST_PITCHED,
    TEST_MANAGED,
    TEST_POOL,
    TEST_VMM,
    TEST_VMM_CHUNKS, /* the message lies across two physical allocations */
    TEST_VARIABLE,   /* a __device__ array */
    TEST_MEMORY_KINDS
} test_memory_t;

typedef struct {
    char *data; /* the message */
    size_t length;
    size_t rotation; /* the pattern starts at this offset and wraps around; reset by place */
    test_memory_t kind;
    char *base; /* the allocation */
    size_t capacity;
    uint64_t guard_seed;
    void *module;
} test_buffer_t;

extern const char *const test_memory_names[TEST_MEMORY_KINDS];

test_buffer_t test_buffer_new(test_memory_t kind, size_t length);
void test_buffer_free(test_buffer_t *buffer);
/* Reuses the buffer for a message no longer than the first, up to 255 bytes off alignment. */
void test_buffer_place(test_buffer_t *buffer, size_t misalignment, size_t length);
/* Writes test_fill's pattern and the guards, and waits for the copy. */
void test_buffer_fill(const test_buffer_t *buffer, uint64_t seed);
/* Complains of a wrong byte in the message or in a guard. */
bool test_buffer_matches(const test_buffer_t *buffer, uint64_t seed);

/* For gpu.c, which supplies every kind but TEST_HOST. It may round the capacity up. */
void test_gpu_allocate(test_buffer_t *buffer);
void test_gpu_release(const test_buffer_t *buffer);
void test_gpu_write(void *device, const void *host, size_t length);
void test_gpu_read(void *host, const void *device, size_t length);

#endif
