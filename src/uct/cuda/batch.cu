/* The kernel that makes a whole batch of copies in one launch. */
#include "batch.h"

/* Copies as words of type Word; to and from must be equally far from its alignment. */
template <typename Word> static __device__ void copy_as(char *to, const char *from, uint32_t length)
{
    const uint32_t head = min(length, (uint32_t)(-(uintptr_t)to % sizeof(Word)));
    const uint32_t words = (length - head) / sizeof(Word);
    const uint32_t tail = head + words * sizeof(Word);
    Word *__restrict__ to_words = (Word *)(to + head);
    const Word *__restrict__ from_words = (const Word *)(from + head);

#pragma unroll 4
    for (uint32_t i = threadIdx.x; i < words; i += SKIFF_BATCH_THREADS) {
        to_words[i] = from_words[i];
    }
    if (threadIdx.x < head) {
        to[threadIdx.x] = from[threadIdx.x];
    }
    if (tail + threadIdx.x < length) {
        to[tail + threadIdx.x] = from[tail + threadIdx.x];
    }
}

extern "C" __global__ void __launch_bounds__(SKIFF_BATCH_THREADS)
    skiff_copy_batch(const skiff_batch batch)
{
    uint32_t low = 0;
    uint32_t high = batch.count;

    while (high - low > 1) {
        const uint32_t middle = (low + high) / 2;
        if (batch.copies[middle].first_block <= blockIdx.x) {
            low = middle;
        } else {
            high = middle;
        }
    }

    const skiff_batch_copy copy = batch.copies[low];
    const uint32_t offset = (blockIdx.x - copy.first_block) * SKIFF_BATCH_BLOCK_BYTES;
    const uint32_t length = min(copy.length - offset, (uint32_t)SKIFF_BATCH_BLOCK_BYTES);
    char *to = (char *)copy.to + offset;
    const char *from = (const char *)copy.from + offset;
    const uint64_t skew = copy.to ^ copy.from;

    if (skew % sizeof(uint4) == 0) {
        copy_as<uint4>(to, from, length);
    } else if (skew % sizeof(uint32_t) == 0) {
        copy_as<uint32_t>(to, from, length);
    } else {
        copy_as<char>(to, from, length);
    }
}
