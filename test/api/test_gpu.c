/* GPU memory: every allocator, any context, and the order of transfers, copies and kernels. */
#include "gpu_steps.h"
#include "kernels.h"

#include <unistd.h>

static void memory_from_before_init_works(test_peer_t *peer)
{
    transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_DEVICE, MIB);

    suite_open(peer);
    try_operations(peer, &transfer, MIB);
    transfer_free(&transfer);
}

static void cuda_may_start_after_the_worker(test_peer_t *peer)
{
    try_kinds(peer, TEST_HOST, TEST_HOST);
    test_gpu_start();
    try_kinds(peer, TEST_DEVICE, TEST_DEVICE);
}

static void mapping_detects_the_memory_type(test_peer_t *peer)
{
    static const ucs_memory_type_t types[] = {[TEST_HOST] = UCS_MEMORY_TYPE_HOST,
                                              [TEST_PINNED] = UCS_MEMORY_TYPE_HOST,
                                              [TEST_DEVICE] = UCS_MEMORY_TYPE_CUDA,
                                              [TEST_PITCHED] = UCS_MEMORY_TYPE_CUDA,
                                              [TEST_MANAGED] = UCS_MEMORY_TYPE_CUDA_MANAGED};
    unsigned driver_type;
    ucp_mem_h memh;

    for (test_memory_t kind = 0; kind < TEST_COUNT(types); kind++) {
        test_buffer_t buffer = test_buffer_new(kind, 5000);

        test_trying("%s memory", test_memory_names[kind]);
        memh = map_memory(peer->context, buffer.data, buffer.length, 0);
        CHECK_EQ(types[kind], query_memory(memh).mem_type);
        CHECK_OK(ucp_mem_unmap(peer->context, memh));
        test_buffer_free(&buffer);
    }
    test_trying("memory that the library allocates");
    CHECK_OK(map_new_gpu_memory(peer, &memh));
    CUDA_CALL(cuPointerGetAttribute, &driver_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
              (CUdeviceptr)query_memory(memh).address);
    CHECK_EQ(CU_MEMORYTYPE_DEVICE, driver_type);
    CHECK_OK(ucp_mem_unmap(peer->context, memh));
}

static void tags_of_any_size_arrive(test_peer_t *peer)
{
    for (int pairing = 1; pairing <= 3; pairing++) {
        transfer_t transfer = transfer_new(peer, pairing & 1 ? TEST_DEVICE : TEST_HOST,
                                           pairing & 2 ? TEST_DEVICE : TEST_HOST, 64 * MIB);

        for (transfer.operation = TAG_EXPECTED; transfer.operation <= TAG_UNEXPECTED;
             transfer.operation++)
            transfer_sweep(peer, &transfer, MIB / 2);
        transfer.operation = TAG_SYNC;
        CHECK(transfer_works_at(peer, &transfer, 9 * MIB + 1));
        transfer.operation = TAG_PROBED;
        CHECK(transfer_works_at(peer, &transfer, suite_case->arg));
        transfer_free(&transfer);
    }
}

static void every_operation_moves_device_memory(test_peer_t *peer)
{
    transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_DEVICE, MIB);

    for (transfer.operation = 0; transfer.operation < OPERATIONS; transfer.operation++)
        CHECK(transfer_works_at(peer, &transfer, 33) && transfer_works_at(peer, &transfer, MIB));
    transfer_free(&transfer);
}

/* Three contiguous messages and one with iov wherever the operation takes it. */
static int try_cell(test_peer_t *peer, transfer_t *transfer, size_t cell)
{
    const size_t lengths[] = {1 + cell, 40 * KIB + cell, MIB + cell};
    operation_t operation = suite_case->arg;
    int wrong = 0;

    for (size_t i = 0; i <= TEST_COUNT(lengths); i++) {
        bool iov = i == TEST_COUNT(lengths);

        transfer->operation =
            operation == TAG_EXPECTED && (cell + i) % 2 ? TAG_UNEXPECTED : operation;
        transfer->from_layout = iov && operation != GET ? IOV : CONTIG;
        transfer->to_layout = iov && operation != PUT ? IOV : CONTIG;
        wrong += !transfer_works_at(peer, transfer, lengths[iov ? (cell + cell / 9) % 3 : i]);
    }
    return wrong;
}

/* Goes on after wrong bytes, so that one run shows every pairing that is broken. */
static void any_two_allocators_match(test_peer_t *peer)
{
    transfer_t kinds[TEST_MEMORY_KINDS];
    int wrong = 0;

    for (test_memory_t kind = 0; kind < TEST_MEMORY_KINDS; kind++)
        kinds[kind] = transfer_new(peer, kind, kind, MIB + KIB);
    transfer_t transfer = kinds[0];
    for (size_t cell = 0; cell < TEST_MEMORY_KINDS * TEST_MEMORY_KINDS; cell++) {
        transfer.from = kinds[cell / TEST_MEMORY_KINDS].from;
        transfer.to = kinds[cell % TEST_MEMORY_KINDS].to;
        wrong += try_cell(peer, &transfer, cell);
    }
    CHECK_EQ(0, wrong);
    for (test_memory_t kind = 0; kind < TEST_MEMORY_KINDS; kind++)
        transfer_free(&kinds[kind]);
}

/* Hundreds of pieces of one buffer in flight at once, as a library may batch them. */
static void burst_arrives_whole(test_peer_t *peer)
{
    enum {
        COUNT = 400
    };
    transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_DEVICE, COUNT * 32 * KIB);
    bool gets = suite_case->arg == GET;
    void *sends[COUNT] = {0};
    void *receives[COUNT] = {0};

    transfer.operation = suite_case->arg;
    transfer_fill(peer, &transfer);
    region_t region = region_open(peer, peer->sends, transfer.from.data, transfer.length);
    for (size_t i = 0, at = 0; i < COUNT; i++) {
        size_t length =
            i + 1 < COUNT ? i * 7919 % (i % 3 ? 64 * KIB : 100) + 1 : transfer.length - at;

        if (peer->sends && !gets)
            sends[i] =
                ucp_tag_send_nbx(peer->ep, transfer.from.data + at, length, i % 4, &test_plain);
        if (peer->receives)
            receives[i] = gets ? ucp_get_nbx(peer->ep, transfer.to.data + at, length,
                                             region.address + at, region.rkey, &test_plain)
                               : ucp_tag_recv_nbx(peer->worker, transfer.to.data + at, length,
                                                  i % 4, EXACT_TAG, &test_plain);
        at += length;
    }
    for (size_t i = 0; i < COUNT; i++) {
        WAIT_OK(peer->worker, receives[i]);
        WAIT_OK(peer->worker, sends[i]);
    }
    region_close(peer, &region);
    CHECK(!peer->receives || test_buffer_matches(&transfer.to, transfer.seed));
    transfer_free(&transfer);
}

static void atomics_work_on_device_memory(test_peer_t *peer)
{
    test_buffer_t buffer = test_buffer_new(TEST_DEVICE, 8);
    uint64_t word = 0;

    test_gpu_write(buffer.data, &word, sizeof(word));
    region_t region = region_open(peer, peer->receives, buffer.data, sizeof(word));
    for (uint64_t i = 1; peer->sends && i <= 10; i++) {
        uint64_t old = 0;

        WAIT_OK(peer->worker, start_atomic(peer->ep, UCP_ATOMIC_OP_ADD, &i, i % 2 ? 4 : 8,
                                           region.address, region.rkey, &old));
        CHECK_EQ(i * (i - 1) / 2, old);
    }
    region_close(peer, &region);
    test_gpu_read(&word, buffer.data, sizeof(word));
    CHECK_EQ(peer->receives ? 55 : 0, word);
    test_buffer_free(&buffer);
}

static void reallocated_memory_carries_new_bytes(test_peer_t *peer)
{
    static const test_memory_t kinds[] = {TEST_DEVICE, TEST_MANAGED, TEST_POOL, TEST_VMM};
    transfer_t previous = {0};
    int reused = 0;

    for (size_t i = 0; i < 3 * TEST_COUNT(kinds); i++) {
        /* Large enough to have pages of its own, which a free returns. */
        transfer_t transfer = transfer_new(peer, kinds[i / 3], kinds[i / 3], LARGE);
        const char *address = peer->sends ? transfer.from.base : transfer.to.base;

        reused += address == previous.from.base || address == previous.to.base;
        previous = transfer;
        try_operations(peer, &transfer, 200 * KIB);
        transfer_free(&transfer);
    }
    if (reused == 0)
        test_skip("the driver never gave the same address twice");
}

/* The libraries read this setting as they load. */
static void hooks_may_be_off(test_peer_t *peer)
{
    char program[4096] = "";

    (void)peer;
    CHECK(readlink("/proc/self/exe", program, sizeof(program) - 1) > 0);
    execl(program, program, "reallocated_memory_carries_new_bytes/shm", NULL);
    FAIL("cannot run %s", program);
}

static void any_context_may_be_current(test_peer_t *peer)
{
    transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_POOL, MIB);
    CUcontext primary, current, other = NULL;

    CUDA_CALL(cuCtxGetCurrent, &primary);
    if (suite_case->arg) {
        other = push_new_context();
        CUDA_CALL(cuCtxPopCurrent, &current);
    }
    for (size_t i = 0; i < 2 * TEST_COUNT(main_operations); i++) {
        transfer.operation = main_operations[i / 2];
        transfer.length = i % 2 ? MIB : 24;
        transfer_fill(peer, &transfer);
        CUDA_CALL(cuCtxSetCurrent, other);
        transfer_move(peer, &transfer);
        CUDA_CALL(cuCtxGetCurrent, &current);
        CHECK(current == other);
        CUDA_CALL(cuCtxSetCurrent, primary);
        CHECK(!peer->receives || test_buffer_matches(&transfer.to, transfer.seed));
    }
    transfer_free(&transfer);
    /* The worker outlives the context that was current when it first saw GPU memory. */
    if (other != NULL)
        CUDA_CALL(cuCtxDestroy, other);
    try_kinds(peer, TEST_DEVICE, TEST_DEVICE);
}

/* A copy from pageable or device memory may return before it ends. */
static void send_straight_after_a_copy_carries_the_new_bytes(test_peer_t *peer)
{
    for (size_t i = 0; i < 12; i++) {
        size_t length = (size_t)64 << i / 4 * 9;
        transfer_t transfer =
            transfer_new(peer, i & 1 ? TEST_POOL : TEST_DEVICE, TEST_DEVICE, length);
        test_buffer_t source = test_buffer_new(i & 2 ? TEST_DEVICE : TEST_HOST, length);

        transfer.operation = TAG_UNEXPECTED;
        for (int use = 0; use < 2; use++) {
            transfer_fill(peer, &transfer);
            test_buffer_fill(&source, ++transfer.seed);
            test_peer_barrier(peer);
            if (peer->sends)
                CUDA_CALL(cuMemcpy, (CUdeviceptr)transfer.from.data, (CUdeviceptr)source.data,
                          length);
            transfer_move(peer, &transfer);
            CHECK(!peer->receives || test_buffer_matches(&transfer.to, transfer.seed));
        }
        test_buffer_free(&source);
        transfer_free(&transfer);
    }
}

static void gpu_buffer_needs_no_cuda_in_the_transport_list(test_peer_t *peer)
{
    test_buffer_t buffer = test_buffer_new(peer->sends ? TEST_DEVICE : TEST_HOST, 1000);
    ucs_status_t status = UCS_OK;

    setenv("UCX_TLS", "tcp", 1);
    suite_open(peer);
    test_buffer_fill(&buffer, peer->sends ? 1 : BLANK);
    watch_log();
    if (peer->sends)
        status = WAIT(peer->worker, ucp_tag_send_nbx(peer->ep, buffer.data, 1000, 1, &test_plain));
    const char *log = watched_log();
    if (status != UCS_OK)
        CHECK_CONTAINS("TLS", log); /* or else one accurate error */
    test_peer_share(peer, peer->sends, &status, sizeof(status));
    if (peer->receives && status == UCS_OK) {
        WAIT_OK(peer->worker,
                ucp_tag_recv_nbx(peer->worker, buffer.data, 1000, 1, EXACT_TAG, &test_plain));
        CHECK(test_buffer_matches(&buffer, 1));
    }
    test_buffer_free(&buffer);
}

/* Fills both buffers by kernel, one word past the message, and moves it. */
static void move_words(test_peer_t *peer, const kernels_t *kernels, transfer_t *transfer,
                       bool awaited)
{
    size_t words = transfer->length / 8;

    test_trying("%s of %zu bytes to %s memory", operation_names[transfer->operation],
                transfer->length, test_memory_names[transfer->to.kind]);
    transfer->seed += 1000;
    if (peer->sends)
        kernels_fill(kernels, transfer->from.data, words + 1, transfer->seed);
    if (peer->receives)
        kernels_fill(kernels, transfer->to.data, words + 1, BLANK);
    if (peer->receives && awaited)
        kernels_start_waiting(kernels, transfer->to.data, words - 1, transfer->seed);
    transfer_move(peer, transfer);
    if (peer->receives && awaited && kernels_finish(kernels) != 0)
        FAIL("the transfer did not end while a kernel waited for it");
    if (peer->receives) {
        kernels_start_counting(kernels, transfer->to.data, words + 1, transfer->seed);
        CHECK_EQ(1, kernels_finish(kernels)); /* only the word past the message differs */
    }
}

/* With an argument, a kernel of the receiver also waits for each message on a warm path. */
static void kernel_sees_the_data(test_peer_t *peer)
{
    kernels_t kernels = kernels_load();

    for (int i = 0; i < 6; i++) {
        transfer_t transfer = transfer_new(peer, TEST_DEVICE, i % 2 ? TEST_POOL : TEST_DEVICE,
                                           (size_t)64 << i / 2 * 9);

        for (size_t j = 0; j < TEST_COUNT(main_operations); j++) {
            transfer.operation = main_operations[j];
            move_words(peer, &kernels, &transfer, false);
            if (suite_case->arg)
                move_words(peer, &kernels, &transfer, true);
        }
        transfer_free(&transfer);
    }
    kernels_unload(&kernels);
}

static void message_past_4_gib_arrives(test_peer_t *peer)
{
    transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_DEVICE, 4096 * MIB + 8 * KIB);
    kernels_t kernels = kernels_load();

    move_words(peer, &kernels, &transfer, false);
    kernels_unload(&kernels);
    transfer_free(&transfer);
}

static const suite_case_t cases[] = {
    CASE(memory_from_before_init_works, SHM | GPU | UNOPENED),
    CASE(mapping_detects_the_memory_type, SELF | GPU),
    CASE(tags_of_any_size_arrive, SELF | SHM | GPU, .arg = 64 * MIB),
    CASE(tags_of_any_size_arrive, NO_CMA | TCP | GPU, .arg = 17 * MIB),
    CASE(every_operation_moves_device_memory, LINKS | GPU),
    CASE(burst_arrives_whole, LINKS | GPU, "tags", TAG_EXPECTED),
    CASE(burst_arrives_whole, LINKS | GPU, "gets", GET),
    CASE(any_two_allocators_match, LINKS | GPU, "tag", TAG_EXPECTED, GAPS),
    CASE(any_two_allocators_match, LINKS | GPU, "am", AM, GAPS),
    CASE(any_two_allocators_match, LINKS | GPU, "stream", STREAM, GAPS),
    CASE(any_two_allocators_match, LINKS | GPU, "put", PUT, GAPS),
    CASE(any_two_allocators_match, LINKS | GPU, "get", GET, GAPS),
    CASE(atomics_work_on_device_memory, LINKS | GPU, .skiff_only = "UCX crashes"),
    CASE(reallocated_memory_carries_new_bytes, LINKS | GPU),
    CASE(any_context_may_be_current, LINKS | GPU, "none", false, GAPS),
    CASE(any_context_may_be_current, SHM | GPU, "another", true, GAPS),
    CASE(send_straight_after_a_copy_carries_the_new_bytes, LINKS | GPU,
         .skiff_only = "UCX does not say when it reads"),
    CASE(gpu_buffer_needs_no_cuda_in_the_transport_list, TCP | GPU | UNOPENED,
         .skiff_only = "UCX gives an I/O error or crashes"),
    CASE(kernel_sees_the_data, LINKS | REAL_GPU, "launched-next", false),
    CASE(kernel_sees_the_data, LINKS | REAL_GPU, "already-waiting", true),
    CASE(message_past_4_gib_arrives, SELF | SHM | REAL_GPU),
    CASE(message_past_4_gib_arrives, TCP | REAL_GPU,
         .skiff_only = "UCX takes longer than a test waits"),
    CASE(cuda_may_start_after_the_worker, SHM),
    CASE(hooks_may_be_off, BARE, .setting = "UCX_MEM_CUDA_HOOK_MODE=none",
         .skiff_only = "UCX takes GPU memory for host memory"),
};

int main(int argc, char **argv)
{
    return gpu_suite_main(argc, argv, cases, TEST_COUNT(cases));
}
