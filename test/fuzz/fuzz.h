/* What the fuzz targets share. Each is driven by libFuzzer, or by the main of replay.c. */
#ifndef SKIFF_TEST_FUZZ_H
#define SKIFF_TEST_FUZZ_H

#include "peer.h"

#include <stdlib.h>
#include <string.h>

/* libFuzzer keeps the input of a crash, but not that of an _exit. */
#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (test_complain("%s:%d: %s", __FILE__, __LINE__, #condition), abort()))

typedef struct {
    const uint8_t *bytes;
    size_t left;
} input_t;

/* Each target defines these two. */
void fuzz_set_up(void);
void fuzz_one(input_t *input);

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* Zeros follow the end, so that a short input can stand for a long frame. */
static inline void input_take(input_t *input, void *to, size_t length)
{
    const size_t given = length < input->left ? length : input->left;

    memset(to, 0, length);
    memcpy(to, input->bytes, given);
    input->bytes += given;
    input->left -= given;
}

static inline uint8_t input_byte(input_t *input)
{
    uint8_t byte;

    input_take(input, &byte, 1);
    return byte;
}

/* Flips the bits of something genuine, and returns whether there were any. */
static inline bool input_damage(input_t *input, void *genuine, size_t length)
{
    uint8_t flipped = 0;

    for (size_t i = 0; i < length; i++) {
        const uint8_t bits = input_byte(input);

        ((uint8_t *)genuine)[i] ^= bits;
        flipped |= bits;
    }
    return flipped != 0;
}

/* A number that changes when a descriptor leaks. */
uint64_t fuzz_open_descriptors(void);

#endif
