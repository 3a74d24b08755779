/* The ends of things that GPU transfers use: buffers, contexts, the driver, endpoints and peers. */
#include "gpu_steps.h"
#include "kernels.h"

#include <pthread.h>
#include <unistd.h>

enum {
    UNMAP_SECONDS = 3, /* peers let go of a freed buffer within this time */
    IMPORTS_MAX = 4096
};

/* On the simulated driver only. */
static size_t imports(void)
{
    size_t count;

    CHECK_EQ(CUDA_SUCCESS,
             ((CUresult(*)(size_t *))test_gpu_symbol("skiff_sim_count_imports"))(&count));
    return count;
}

/* Progresses for at least this long, leaving the core to others. */
static void idle(test_peer_t *peer, int milliseconds)
{
    for (int i = 0; i < milliseconds / 10; i++) {
        while (ucp_worker_progress(peer->worker) != 0)
            continue;
        usleep(10 * 1000);
    }
}

/* Both ends: has the receiver map a new buffer of the sender's. */
static transfer_t import_buffer(test_peer_t *peer, operation_t operation)
{
    transfer_t transfer = transfer_new(peer, TEST_DEVICE, TEST_DEVICE, LARGE);

    transfer.operation = operation;
    CHECK(transfer_works(peer, &transfer));
    test_peer_barrier(peer);
    return transfer;
}

/* With an argument, the owner makes no call to the library after its free. */
static void peer_unmaps_a_freed_buffer(test_peer_t *peer)
{
    test_gpu_start();
    transfer_t kept = import_buffer(peer, GET);
    transfer_t read = import_buffer(peer, GET);
    transfer_t sent = import_buffer(peer, TAG_EXPECTED);

    CHECK_EQ(peer->receives ? 3 : 0, imports());
    test_peer_barrier(peer);
    transfer_free(&read);
    transfer_free(&sent);
    test_peer_sleep(peer);
    if (peer->receives) {
        const double start = test_now();

        /* A loaded machine may miss the stated delay, so this waits as long as any test does. */
        WAIT_UNTIL(imports() <= 1, (idle(peer, 10), 0));
        printf("unmapped after %.1f s\n", test_now() - start);
        idle(peer, 100);
        CHECK_EQ(1, imports());
    }
    if (suite_case->arg)
        test_peer_sleep(peer);
    test_peer_barrier(peer);
    CHECK(transfer_works(peer, &kept));
    transfer_free(&kept);
}

/* Unmapping waits until the device is idle, which it is not while a kernel waits for a message. */
static void unmapping_does_not_hold_up_a_transfer(test_peer_t *peer)
{
    const size_t words = LARGE / 8;
    kernels_t kernels = kernels_load();
    transfer_t warm = import_buffer(peer, GET);
    transfer_t freed = import_buffer(peer, GET);

    kernels_fill(&kernels, peer->sends ? warm.from.data : warm.to.data, words, peer->sends);
    if (peer->sends)
        test_buffer_free(&freed.from);
    test_peer_sleep(peer);
    if (peer->receives) {
        kernels_start_waiting(&kernels, warm.to.data, words - 1, 1);
        const double start = test_now();
        while (test_now() < start + UNMAP_SECONDS)
            idle(peer, 10);
    }
    transfer_move(peer, &warm);
    if (peer->receives && kernels_finish(&kernels) != 0)
        FAIL("the transfer did not end while a kernel waited for it");
    test_peer_barrier(peer);
    transfer_free(&freed);
    transfer_free(&warm);
    kernels_unload(&kernels);
}

/* Most calls into the driver, from any thread, would make the capture fail. */
static void transfers_and_unmapping_leave_a_graph_capture_intact(test_peer_t *peer)
{
    kernels_t kernels = kernels_load();
    transfer_t warm = import_buffer(peer, GET);
    transfer_t freed = import_buffer(peer, GET);
    const size_t free_before = free_gpu_memory();
    CUgraph graph;

    test_peer_barrier(peer);
    if (peer->sends)
        test_buffer_free(&freed.from);
    else
        CUDA_CALL(cuStreamBeginCapture, kernels.stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    transfer_move(peer, &warm);
    for (const double start = test_now(); test_now() < start + UNMAP_SECONDS;)
        idle(peer, 10);
    if (peer->receives) {
        CUDA_CALL(cuStreamEndCapture, kernels.stream, &graph);
        CUDA_CALL(cuGraphDestroy, graph);
        printf("%zd bytes came free\n", (ssize_t)(free_gpu_memory() - free_before));
    }
    test_peer_barrier(peer);
    transfer_free(&freed);
    transfer_free(&warm);
    kernels_unload(&kernels);
}

/* All are in flight at once, and then again, when some have been evicted. */
static void more_buffers_than_the_cache_holds_arrive(test_peer_t *peer)
{
    enum {
        COUNT = IMPORTS_MAX + 100,
        LENGTH = 64
    };
    static CUdeviceptr sources[COUNT];
    static void *requests[COUNT];
    static char bytes[COUNT][LENGTH];
    test_buffer_t target = test_buffer_new(TEST_DEVICE, sizeof(bytes));

    test_fill(bytes, sizeof(bytes), 1);
    for (size_t i = 0; peer->sends && i < COUNT; i++) {
        CUDA_CALL(cuMemAlloc, &sources[i], LENGTH);
        test_gpu_write((void *)sources[i], bytes[i], LENGTH);
    }
    for (int round = 0; round < 2; round++) {
        test_buffer_fill(&target, BLANK);
        for (size_t i = 0; peer->receives && i < COUNT; i++)
            requests[i] = ucp_tag_recv_nbx(peer->worker, target.data + i * LENGTH, LENGTH, i,
                                           EXACT_TAG, &test_plain);
        test_peer_barrier(peer);
        for (size_t i = 0; peer->sends && i < COUNT; i++)
            requests[i] = ucp_tag_send_nbx(peer->ep, (void *)sources[i], LENGTH, i, &test_plain);
        for (size_t i = 0; i < COUNT; i++)
            WAIT_OK(peer->worker, requests[i]);
        CHECK(!peer->receives || test_buffer_matches(&target, 1));
    }
    if (peer->receives && test_on_simulated_driver()) {
        PROGRESS_UNTIL(peer->worker, imports() <= IMPORTS_MAX);
        CHECK(imports() > IMPORTS_MAX / 2);
    }
    test_peer_barrier(peer);
    for (size_t i = 0; peer->sends && i < COUNT; i++)
        CUDA_CALL(cuMemFree, sources[i]);
    test_buffer_free(&target);
}

/* Both ends: leaves the library with streams, mappings and both kinds of staging memory. */
static void use_every_path(test_peer_t *peer)
{
    try_kinds(peer, TEST_DEVICE, TEST_DEVICE);
    try_kinds(peer, TEST_POOL, TEST_POOL);
    try_kinds(peer, TEST_DEVICE, TEST_HOST);
    try_kinds(peer, TEST_HOST, TEST_DEVICE);
    test_peer_barrier(peer);
}

static void application_may_destroy_or_reset_a_context(test_peer_t *peer)
{
    test_gpu_start();
    CUcontext own = push_new_context();

    use_every_path(peer);
    CUDA_CALL(cuCtxDestroy, own);
    use_every_path(peer);
    CUDA_CALL(cuDevicePrimaryCtxReset, 0);
    use_device(0);
    use_every_path(peer);
    CUDA_CALL(cuDevicePrimaryCtxReset, 0); /* so that the worker closes with no context left */
}

/* As when a library closes UCP from an exit handler that runs after CUDA's. */
static void closing_after_the_driver_has_shut_down_is_quiet(test_peer_t *peer)
{
    ucp_mem_h memh;

    test_gpu_start();
    use_every_path(peer);
    CHECK_OK(map_new_gpu_memory(peer, &memh));
    CHECK_EQ(CUDA_SUCCESS, ((CUresult(*)(void))test_gpu_symbol("skiff_sim_shut_down"))());
    watch_log();
    test_move_message(peer->worker, 100);
    CHECK_OK(ucp_mem_unmap(peer->context, memh));
    test_peer_close(peer);
    peer->worker = NULL;
    const char *log = watched_log();
    if (*log != '\0')
        FAIL("the library logged: %s", log);
}

typedef struct {
    test_peer_t *peer;
    transfer_t transfers[2 * MAIN_OPERATIONS];
    ucp_mem_h memh;
} handed_over_t;

static void *move_and_close(void *arg)
{
    handed_over_t *work = arg;
    CUcontext current;

    for (size_t i = 0; i < TEST_COUNT(work->transfers); i++)
        transfer_move(work->peer, &work->transfers[i]);
    CHECK_OK(ucp_mem_unmap(work->peer->context, work->memh));
    test_peer_close(work->peer);
    work->peer->worker = NULL;
    CUDA_CALL(cuCtxGetCurrent, &current);
    CHECK(current == NULL);
    return NULL;
}

static void thread_with_no_context_may_progress_and_free(test_peer_t *peer)
{
    const size_t before = free_gpu_memory();
    handed_over_t work = {.peer = peer};
    pthread_t thread;

    for (size_t i = 0; i < TEST_COUNT(work.transfers); i++) {
        const test_memory_t kind = i % 2 ? TEST_POOL : TEST_DEVICE;

        work.transfers[i] = transfer_new(peer, kind, kind, 100 * KIB);
        work.transfers[i].operation = main_operations[i / 2];
        transfer_fill(peer, &work.transfers[i]);
    }
    CHECK_OK(map_new_gpu_memory(peer, &work.memh));
    CHECK_EQ(0, pthread_create(&thread, NULL, move_and_close, &work));
    CHECK_EQ(0, pthread_join(thread, NULL));
    for (size_t i = 0; i < TEST_COUNT(work.transfers); i++) {
        transfer_t *transfer = &work.transfers[i];

        CHECK(!peer->receives || test_buffer_matches(&transfer->to, transfer->seed));
        transfer_free(transfer);
    }
    /* A real GPU's free memory also depends on other processes. */
    if (test_on_simulated_driver()) {
        CHECK_EQ(before, free_gpu_memory());
        CHECK_EQ(0, imports());
    }
}

/* Messages in both directions, on every path, that have come some way. */
enum {
    FLIGHTS = 8
};

typedef struct {
    test_buffer_t from, to;
    void *send, *receive;
} flight_t;

static void start_flights(test_peer_t *peer, flight_t *flights, int steps)
{
    static const test_memory_t kinds[] = {TEST_DEVICE, TEST_POOL, TEST_POOL, TEST_HOST};

    for (size_t i = 0; i < FLIGHTS; i++) {
        const size_t length = i < FLIGHTS / 2 ? 2 * MIB : 1000;

        flights[i].from = test_buffer_new(kinds[i % 4], length);
        flights[i].to = test_buffer_new(kinds[i % 4 ? (i + 1) % 4 : 0], length);
        test_buffer_fill(&flights[i].from, i);
        test_buffer_fill(&flights[i].to, BLANK);
    }
    round_trip(peer);
    for (size_t i = 0; i < FLIGHTS; i++) {
        flight_t *flight = &flights[i];

        flight->receive = ucp_tag_recv_nbx(peer->worker, flight->to.data, flight->to.length,
                                           100 + i, EXACT_TAG, &test_plain);
        flight->send = ucp_tag_send_nbx(peer->ep, flight->from.data, flight->from.length, 100 + i,
                                        &test_plain);
    }
    for (int step = 0; step < steps; step++) {
        test_peer_sleep(peer);
        ucp_worker_progress(peer->worker);
    }
}

/* Each request ends, success means the right bytes, and no copy outlives its request. */
static void end_flights(test_peer_t *peer, flight_t *flights)
{
    for (size_t i = 0; i < FLIGHTS; i++) {
        flight_t *flight = &flights[i];

        test_trying("message %zu, of %s memory", i, test_memory_names[flight->from.kind]);
        if (UCS_PTR_IS_PTR(flight->receive))
            ucp_request_cancel(peer->worker, flight->receive); /* it may never have matched */
        if (WAIT(peer->worker, flight->receive) == UCS_OK)
            CHECK(test_buffer_matches(&flight->to, i));
        test_buffer_fill(&flight->to, BLANK);
        WAIT(peer->worker, flight->send);
        test_buffer_fill(&flight->from, BLANK);
    }
}

static void free_flights(flight_t *flights)
{
    CUDA_CALL(cuCtxSynchronize, );
    for (size_t i = 0; i < FLIGHTS; i++) {
        CHECK(test_buffer_matches(&flights[i].to, BLANK));
        test_buffer_free(&flights[i].from);
        test_buffer_free(&flights[i].to);
    }
}

/* Each end in turn closes, at each stage of the transfers. */
static void closing_by_force_ends_every_transfer(test_peer_t *peer)
{
    for (int turn = 0; turn < 10; turn++) {
        flight_t flights[FLIGHTS];

        if (turn > 0) {
            test_peer_close(peer);
            peer->errors = 0;
            suite_open(peer);
        }
        start_flights(peer, flights, turn / 2 * 2 + 1);
        if (peer->sends == turn % 2)
            PROGRESS_UNTIL(peer->worker, peer->errors > 0);
        close_by_force(peer);
        end_flights(peer, flights);
        test_peer_barrier(peer);
        free_flights(flights);
    }
}

/* The argument is how far the transfers have come. */
static void killed_peer_leaves_no_transfer_pending(test_peer_t *peer)
{
    flight_t flights[FLIGHTS];

    test_gpu_start();
    start_flights(peer, flights, (int)suite_case->arg);
    test_peer_sleep(peer);
    if (peer->receives)
        test_die();
    peer->channel = -1;
    PROGRESS_UNTIL(peer->worker, peer->errors > 0);
    end_flights(peer, flights);
    close_by_force(peer);
    if (test_on_simulated_driver())
        PROGRESS_UNTIL(peer->worker, imports() == 0);
    free_flights(flights);
}

#define UNSAFE .skiff_only = "UCX may go on copying, or never notice"

static const suite_case_t cases[] = {
    CASE(thread_with_no_context_may_progress_and_free, LINKS | GPU | SERIALIZED, GAPS),
    CASE(closing_by_force_ends_every_transfer, PAIRS | GPU | PEER_ERRORS, UNSAFE),
    CASE(more_buffers_than_the_cache_holds_arrive, SHM | GPU),
    CASE(unmapping_does_not_hold_up_a_transfer, SHM | REAL_GPU, GAPS),
    CASE(transfers_and_unmapping_leave_a_graph_capture_intact, SHM | REAL_GPU, GAPS),
    CASE(application_may_destroy_or_reset_a_context, SHM, GAPS),
    CASE(application_may_destroy_or_reset_a_context, SELF | TCP | SIMULATED),
    CASE(killed_peer_leaves_no_transfer_pending, SHM | PEER_ERRORS, "early", 1, UNSAFE),
    CASE(killed_peer_leaves_no_transfer_pending, TCP | PEER_ERRORS | SIMULATED, "early", 1),
    CASE(killed_peer_leaves_no_transfer_pending, PAIRS | PEER_ERRORS | SIMULATED, "late", 5),
    CASE(peer_unmaps_a_freed_buffer, SHM | SIMULATED, "owner-progresses", false),
    CASE(peer_unmaps_a_freed_buffer, SHM | SIMULATED, "owner-sleeps", true),
    CASE(closing_after_the_driver_has_shut_down_is_quiet, LINKS | SIMULATED),
};

int main(int argc, char **argv)
{
    return gpu_suite_main(argc, argv, cases, TEST_COUNT(cases));
}
