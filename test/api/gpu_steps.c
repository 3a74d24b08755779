/* Implements gpu_steps.h. */
#include "gpu_steps.h"

const operation_t main_operations[MAIN_OPERATIONS] = {TAG_UNEXPECTED, TAG_EXPECTED, AM,
                                                      STREAM,         PUT,          GET};

void try_operations(test_peer_t *peer, transfer_t *transfer, size_t length)
{
    for (size_t i = 0; i < 2 * TEST_COUNT(main_operations); i++) {
        transfer->operation = main_operations[i / 2];
        transfer->length = i % 2 ? length : 24;
        CHECK(transfer_works(peer, transfer));
    }
}

void try_kinds(test_peer_t *peer, test_memory_t from, test_memory_t to)
{
    transfer_t transfer = transfer_new(peer, from, to, MIB);

    try_operations(peer, &transfer, MIB);
    transfer_free(&transfer);
}

CUcontext push_new_context(void)
{
    CUcontext context;

#if CUDA_VERSION >= 13000
    CUDA_CALL(cuCtxCreate, &context, NULL, 0, 0);
#else
    CUDA_CALL(cuCtxCreate, &context, 0, 0);
#endif
    return context;
}

void use_device(int ordinal)
{
    CUcontext context;

    CUDA_CALL(cuDevicePrimaryCtxRetain, &context, ordinal);
    CUDA_CALL(cuCtxSetCurrent, context);
}

ucs_status_t map_new_gpu_memory(const test_peer_t *peer, ucp_mem_h *memh)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS |
                                                 UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                   .length = MIB,
                                   .flags = UCP_MEM_MAP_ALLOCATE,
                                   .memory_type = UCS_MEMORY_TYPE_CUDA};

    return ucp_mem_map(peer->context, &params, memh);
}

size_t free_gpu_memory(void)
{
    size_t available, total;

    CUDA_CALL(cuMemGetInfo, &available, &total);
    return available;
}

int gpu_suite_main(int argc, char **argv, const suite_case_t *cases, size_t count)
{
    if (test_on_simulated_driver())
        test_skiff_only("UCX needs NVML as well, which is not simulated");
    /* Has the simulated driver return from a copy as early as CUDA may. */
    setenv("SKIFF_SIM_LATE_COPIES", "1", 0);
    return suite_main(argc, argv, cases, count);
}
