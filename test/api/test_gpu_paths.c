/* The path that GPU data takes: by allocator, by device, and when memory runs short. */
#include "gpu_steps.h"

#define IPC        "by CUDA IPC"
#define ON_GPU     "by staging on the GPU"
#define VIA_HOST   "by staging in pinned memory"
#define OWN_DEVICE "by one copy on the GPU"

static void expect_description(test_peer_t *peer, void *request, const char *path)
{
    char text[256];
    ucp_request_attr_t attr = {.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                                             UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
                               .debug_string = text,
                               .debug_string_size = sizeof(text)};

    CHECK(UCS_PTR_IS_PTR(request));
    PROGRESS_UNTIL(peer->worker, !is_pending(request));
    CHECK_OK(ucp_request_query(request, &attr));
    CHECK_CONTAINS(path, text);
    WAIT_OK(peer->worker, request);
}

/* Both ends: a tagged message takes this path, and every operation works. Frees the buffers. */
static void expect_path_of(test_peer_t *peer, transfer_t transfer, const char *path)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    void *send = NULL;

    transfer_fill(peer, &transfer);
    if (peer->sends)
        send = ucp_tag_send_nbx(peer->ep, transfer.from.data, MIB, 1, &param);
    if (peer->receives) {
        expect_description(
            peer, ucp_tag_recv_nbx(peer->worker, transfer.to.data, MIB, 1, EXACT_TAG, &param),
            path);
        CHECK(test_buffer_matches(&transfer.to, transfer.seed));
    }
    if (peer->receives)
        WAIT_OK(peer->worker, send);
    else
        expect_description(peer, send, path);
    try_operations(peer, &transfer, MIB);
    transfer_free(&transfer);
}

static void expect_path(test_peer_t *peer, test_memory_t from, test_memory_t to, const char *path)
{
    expect_path_of(peer, transfer_new(peer, from, to, MIB), path);
}

/* Both ends share memory, and can reach each other's device or not. */
static void expect_paths(test_peer_t *peer, bool reachable)
{
    expect_path(peer, TEST_DEVICE, TEST_DEVICE, reachable ? IPC : VIA_HOST);
    expect_path(peer, TEST_DEVICE, TEST_POOL, reachable ? IPC : VIA_HOST);
    expect_path(peer, TEST_VMM, TEST_DEVICE, reachable ? IPC : VIA_HOST);
    expect_path(peer, TEST_POOL, TEST_VMM, reachable ? ON_GPU : VIA_HOST);
}

static void data_stays_on_a_shared_gpu(test_peer_t *peer)
{
    if (suite_link == SELF)
        expect_path(peer, TEST_POOL, TEST_VMM, OWN_DEVICE);
    else
        expect_paths(peer, suite_link != TCP);
}

enum {
    PEER_ACCESS = 1,
    HIDDEN = 2,     /* each end sees only its own device, as number 0 */
    RENUMBERED = 4, /* both use one device, under different numbers */
};

static void start_two_devices(const char *visible)
{
    setenv("SKIFF_SIM_DEVICES", "2", 1);
    setenv("SKIFF_SIM_PEER_ACCESS", suite_case->arg & PEER_ACCESS ? "1" : "0", 1);
    setenv("CUDA_VISIBLE_DEVICES", visible, 1);
    test_gpu_require();
}

static void ends_may_use_different_devices(test_peer_t *peer)
{
    const size_t layout = suite_case->arg;

    if (layout & HIDDEN)
        start_two_devices(peer->sends ? "0" : "1");
    else
        start_two_devices(layout & RENUMBERED && peer->receives ? "1,0" : "0,1");
    use_device(!(layout & HIDDEN) && peer->receives);
    suite_open(peer);
    expect_paths(peer, layout & (PEER_ACCESS | RENUMBERED));
}

/* The device that is current is never the buffer's. */
static void one_process_may_use_two_devices(test_peer_t *peer)
{
    start_two_devices("0,1");
    suite_open(peer);
    for (int device = 0; device < 2; device++) {
        use_device(device);
        transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_POOL, MIB);
        if (suite_link == SELF) {
            test_buffer_free(&transfer.to);
            use_device(1 - device);
            transfer.to = test_buffer_new(TEST_POOL, MIB);
        }
        use_device(1 - device);
        expect_path_of(peer, transfer, suite_link == SELF ? OWN_DEVICE : IPC);
    }
}

enum {
    NO_GPU_MEMORY = 1,
    NO_PINNED_MEMORY = 2
};

static void lack_of_memory_gives_a_slower_path(test_peer_t *peer)
{
    const bool gpu_is_full = suite_case->arg & NO_GPU_MEMORY;
    CUdeviceptr rest = 0;
    ucp_mem_h memh;

    if (suite_case->arg & NO_PINNED_MEMORY)
        setenv("SKIFF_SIM_PINNED", "0", 1);
    test_gpu_start();
    suite_open(peer);
    transfer_t unexportable = transfer_new(peer, TEST_POOL, TEST_POOL, MIB);
    transfer_t up = transfer_new(peer, TEST_HOST, TEST_DEVICE, MIB);
    transfer_t down = transfer_new(peer, TEST_DEVICE, TEST_HOST, MIB);
    if (gpu_is_full) {
        CUDA_CALL(cuMemAlloc, &rest, free_gpu_memory());
        CHECK_STATUS(UCS_ERR_NO_MEMORY, map_new_gpu_memory(peer, &memh));
    }
    try_operations(peer, &up, MIB);
    try_operations(peer, &down, MIB);
    expect_path_of(peer, unexportable, gpu_is_full || suite_link == TCP ? VIA_HOST : ON_GPU);
    transfer_free(&up);
    transfer_free(&down);
    CUDA_CALL(cuMemFree, rest);
}

/* Two ranks that both send before they receive count on this. */
static void small_sends_need_no_receive(test_peer_t *peer)
{
    static const size_t lengths[] = {1, 1000, 8 * KIB};

    for (size_t i = 0; i < 2 * TEST_COUNT(lengths); i++) {
        const size_t length = lengths[i / 2];
        test_buffer_t buffer = test_buffer_new(i % 2 ? TEST_POOL : TEST_DEVICE, length);

        test_trying("%zu bytes of %s memory", length, test_memory_names[buffer.kind]);
        test_buffer_fill(&buffer, 2 * i + peer->sends);
        WAIT_OK(peer->worker, ucp_tag_send_nbx(peer->ep, buffer.data, length, i, &test_plain));
        test_buffer_fill(&buffer, BLANK);
        test_peer_barrier(peer);
        WAIT_OK(peer->worker,
                ucp_tag_recv_nbx(peer->worker, buffer.data, length, i, EXACT_TAG, &test_plain));
        CHECK(test_buffer_matches(&buffer, 2 * i + peer->receives));
        test_buffer_free(&buffer);
    }
}

/* Part i has the same length at both ends, but a different kind of memory. */
static void try_mixed_iov(test_peer_t *peer, size_t length, size_t shift)
{
    static const test_memory_t kinds[] = {TEST_HOST,   TEST_DEVICE, TEST_POOL,
                                          TEST_PINNED, TEST_DEVICE, TEST_MANAGED};
    enum {
        PARTS = TEST_COUNT(kinds)
    };
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                       .datatype = ucp_dt_make_iov()};
    transfer_t parts[PARTS];
    ucp_dt_iov_t from[PARTS], to[PARTS];
    void *send = NULL;

    for (size_t i = 0; i < PARTS; i++) {
        parts[i] = transfer_new(peer, kinds[(i + shift / 2) % PARTS], kinds[(i + shift) % PARTS],
                                length + i);
        transfer_fill(peer, &parts[i]);
        from[i] = (ucp_dt_iov_t){parts[i].from.data, length + i};
        to[i] = (ucp_dt_iov_t){parts[i].to.data, length + i};
    }
    test_trying("parts of about %zu bytes, with the kinds shifted by %zu", length, shift);
    if (peer->sends)
        send = ucp_tag_send_nbx(peer->ep, from, PARTS, 1, &param);
    if (peer->receives)
        WAIT_OK(peer->worker, ucp_tag_recv_nbx(peer->worker, to, PARTS, 1, EXACT_TAG, &param));
    WAIT_OK(peer->worker, send);
    for (size_t i = 0; i < PARTS; i++) {
        CHECK(!peer->receives || test_buffer_matches(&parts[i].to, parts[i].seed));
        transfer_free(&parts[i]);
    }
}

static void iov_may_mix_host_and_device_parts(test_peer_t *peer)
{
    for (size_t shift = 0; shift < 3; shift++) {
        try_mixed_iov(peer, 10, shift);
        try_mixed_iov(peer, 300 * KIB, shift);
    }
}

/* The library first meets the context while a copy to the source, and a fill of the destination,
 * are still under way. */
static void first_transfer_waits_for_earlier_copies(test_peer_t *peer)
{
    test_gpu_start();
    transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_DEVICE, 64 * KIB);
    test_buffer_t source = test_buffer_new(TEST_DEVICE, transfer.length);

    transfer.operation = suite_case->arg;
    transfer_fill(peer, &transfer);
    test_buffer_fill(&source, ++transfer.seed);
    if (peer->sends)
        CUDA_CALL(cuMemcpy, (CUdeviceptr)transfer.from.data, (CUdeviceptr)source.data,
                  transfer.length);
    if (peer->receives)
        CUDA_CALL(cuMemsetD8, (CUdeviceptr)transfer.to.data, 0, transfer.length);
    transfer_move(peer, &transfer);
    CHECK(!peer->receives || test_buffer_matches(&transfer.to, transfer.seed));
    test_buffer_free(&source);
    transfer_free(&transfer);
}

#define OWN_WORDS .skiff_only = "UCX describes its paths in other words"
#define OWN_START (SIMULATED | UNOPENED)

static const suite_case_t cases[] = {
    CASE(data_stays_on_a_shared_gpu, LINKS | NO_CMA | GPU, OWN_WORDS),
    CASE(small_sends_need_no_receive, LINKS | GPU, .skiff_only = "UCX does not promise it"),
    CASE(iov_may_mix_host_and_device_parts, LINKS | GPU, .skiff_only = "UCX refuses"),
    CASE(ends_may_use_different_devices, SHM | OWN_START, "peer-access", PEER_ACCESS),
    CASE(ends_may_use_different_devices, SHM | OWN_START, "no-peer-access", 0),
    CASE(ends_may_use_different_devices, SHM | OWN_START, "hidden", HIDDEN | PEER_ACCESS),
    CASE(ends_may_use_different_devices, SHM | OWN_START, "hidden-no-peer-access", HIDDEN),
    CASE(ends_may_use_different_devices, SHM | OWN_START, "renumbered", RENUMBERED),
    CASE(one_process_may_use_two_devices, SELF | SHM | OWN_START, "peer-access", PEER_ACCESS),
    CASE(one_process_may_use_two_devices, SELF | SHM | OWN_START, "no-peer-access", 0),
    CASE(lack_of_memory_gives_a_slower_path, PAIRS | OWN_START, "gpu", NO_GPU_MEMORY),
    CASE(lack_of_memory_gives_a_slower_path, PAIRS | OWN_START, "pinned", NO_PINNED_MEMORY),
    CASE(lack_of_memory_gives_a_slower_path, PAIRS | OWN_START, "both",
         NO_GPU_MEMORY | NO_PINNED_MEMORY),
    CASE(first_transfer_waits_for_earlier_copies, LINKS | SIMULATED, "expected", TAG_EXPECTED),
    CASE(first_transfer_waits_for_earlier_copies, LINKS | SIMULATED, "unexpected", TAG_UNEXPECTED),
    CASE(first_transfer_waits_for_earlier_copies, LINKS | SIMULATED, "put", PUT),
    CASE(first_transfer_waits_for_earlier_copies, LINKS | SIMULATED, "get", GET),
};

int main(int argc, char **argv)
{
    return gpu_suite_main(argc, argv, cases, TEST_COUNT(cases));
}
