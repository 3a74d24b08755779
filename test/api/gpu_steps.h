/* The steps that the GPU programs share. */
#ifndef SKIFF_API_GPU_STEPS_H
#define SKIFF_API_GPU_STEPS_H

#include "gpu.h"
#include "steps.h"

#define GAPS .skiff_only = "UCX is not known to handle every allocator and context"

enum {
    MAIN_OPERATIONS = 6
};

extern const operation_t main_operations[MAIN_OPERATIONS];

/* Both ends: each main operation with a short message and a long one. */
void try_operations(test_peer_t *peer, transfer_t *transfer, size_t length);
/* The same, in new buffers. */
void try_kinds(test_peer_t *peer, test_memory_t from, test_memory_t to);

CUcontext push_new_context(void);
/* Makes the device's primary context current. */
void use_device(int ordinal);
/* Has the library allocate it. */
ucs_status_t map_new_gpu_memory(const test_peer_t *peer, ucp_mem_h *memh);
size_t free_gpu_memory(void);

int gpu_suite_main(int argc, char **argv, const suite_case_t *cases, size_t count);

#endif
