/* CUDA's entry in the table of memory kinds. */
#ifndef SKIFF_UCT_CUDA_H
#define SKIFF_UCT_CUDA_H

#include <uct/memory/memory.h>

extern const struct skiff_memory_kind skiff_cuda_kind;

#endif
