/* The argument of the copy kernel, shared by the host code and the kernel. */
#ifndef SKIFF_UCT_CUDA_BATCH_H
#define SKIFF_UCT_CUDA_BATCH_H

#include <stdint.h>

enum {
    SKIFF_BATCH_COPIES = 160, /* keeps the argument under the 4 KiB that every GPU accepts */
    SKIFF_BATCH_THREADS = 256,
    SKIFF_BATCH_BLOCK_BYTES = 16384,
};

struct skiff_batch_copy {
    uint64_t to;
    uint64_t from;
    uint32_t length;
    uint32_t first_block; /* ascending; a copy takes one block per SKIFF_BATCH_BLOCK_BYTES */
};

struct skiff_batch {
    uint32_t count;
    uint32_t blocks;
    struct skiff_batch_copy copies[SKIFF_BATCH_COPIES];
};

#endif
