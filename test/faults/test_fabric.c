/* What is particular to the fabric: when it is chosen, its remote copies, and how it fails. */
#include "stage.h"

#include <sched.h>
#include <signal.h>
#include <sys/mman.h>

static bool is_loaded(const char *library)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    bool found = false;

    CHECK(maps != NULL);
    while (fgets(line, sizeof(line), maps) != NULL)
        found |= strstr(line, library) != NULL;
    fclose(maps);
    return found;
}

static void need_strict_library(void)
{
    if (strcmp(getenv("SKIFF_TEST_FABRIC"), "fabric") == 0)
        test_skip("needs the strict libfabric");
}

/* The software provider's domain has the name of its interface, and so passes for this device. */
static void pretend_hardware(const char *name)
{
    enter_namespaces(CLONE_NEWNS);
    mount_over("/sys/class", "tmpfs", NULL);
    arrange("mkdir -p /sys/class/infiniband/%s/device", name);
}

static const struct choice {
    const char *hardware, *transports, *devices, *path;
} choices[] = {
    {NULL, "^sm", "lo", "tcp/lo"},           {"lo", "^sm", "lo", "fabric/lo"},
    {"lo", "all", "lo", "posix/memory"},     {"lo", "^sm,fabric", "lo", "tcp/lo"},
    {"lo", "^sm,ib", "lo", "tcp/lo"},        {"lo", "^sm,ud", "lo", "fabric/lo"},
    {"lo", "^sm", "lo:1,lo", "fabric/lo"},   {"mlx5_0", "^sm", "lo", "tcp/lo"},
    {"rxe0", "^sm", "lo,rxe0", "tcp/lo"},    {NULL, "rc", "lo", "fabric/lo"},
    {NULL, " DC, self ", "lo", "fabric/lo"},
};

static void settings_and_hardware_choose_the_path(test_peer_t *peer)
{
    const struct choice *choice = &choices[suite_case->arg];

    pretend_hardware(choice->hardware != NULL ? choice->hardware : "../none");
    setenv("UCX_TLS", choice->transports, 1);
    setenv("UCX_NET_DEVICES", choice->devices, 1);
    suite_open(peer);
    try_operations(peer, 200 * KIB);
    check_path(peer->ep, choice->path);
    CHECK_EQ(strncmp(choice->path, "fabric", 6) == 0, is_loaded("libfabric"));
}

static void tcp_takes_over_where_one_end_has_no_fabric(test_peer_t *peer)
{
    setenv("UCX_TLS", "fabric,tcp", 1);
    if (peer->sends == suite_case->arg)
        setenv("FI_PROVIDER", "none", 1);
    suite_open(peer);
    try_operations(peer, 200 * KIB);
    check_path(peer->ep, "tcp/lo");
}

static void forced_fabric_is_never_replaced_silently(test_peer_t *peer)
{
    if (peer->receives)
        setenv("UCX_TLS", "tcp", 1);
    watch_log();
    suite_open(peer);
    IDLE_UNTIL(peer->worker, peer->errors == 1);
    const char *log = watched_log();
    if (peer->sends) {
        CHECK_STATUS(UCS_ERR_UNREACHABLE, peer->error);
        CHECK_CONTAINS("FI_PROVIDER", log);
    }
    close_by_force(peer);
}

static void forced_fabric_needs_a_provider(test_peer_t *peer)
{
    ucp_worker_h worker;

    (void)peer;
    setenv("FI_PROVIDER", "none", 1);
    ucp_context_h context = test_context_new(UCP_FEATURE_TAG, NULL);
    watch_log();
    CHECK_STATUS(UCS_ERR_NO_DEVICE, ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    CHECK_CONTAINS("no provider", watched_log());
    ucp_cleanup(context);
}

static void expect_path(test_peer_t *peer, ucs_status_ptr_t request, const char *path)
{
    char text[256];
    ucp_request_attr_t query = {.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                                              UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
                                .debug_string = text,
                                .debug_string_size = sizeof(text)};

    CHECK(UCS_PTR_IS_PTR(request));
    PROGRESS_UNTIL(peer->worker, ucp_request_check_status(request) != UCS_INPROGRESS);
    CHECK_OK(ucp_request_query(request, &query));
    CHECK_CONTAINS(path, text);
    WAIT_OK(peer->worker, request);
}

enum {
    BY_RMA,
    IS_REFUSED,
    ON_GPU
};

static void large_transfers_go_by_rma_unless_memory_is_refused(test_peer_t *peer)
{
    const char *path = suite_case->arg == IS_REFUSED ? "copying through the fabric" : "RMA on";
    const size_t length = 7 * MIB + 1;
    test_buffer_t data =
        test_buffer_new(suite_case->arg == ON_GPU ? TEST_DEVICE : TEST_HOST, length);

    if (suite_case->arg != BY_RMA)
        need_strict_library();
    test_buffer_fill(&data, peer->sends ? 1 : BLANK);
    expect_path(peer,
                peer->sends
                    ? ucp_tag_send_nbx(peer->ep, data.data, length, 1, &test_plain)
                    : ucp_tag_recv_nbx(peer->worker, data.data, length, 1, EXACT_TAG, &test_plain),
                path);
    CHECK(test_buffer_matches(&data, 1));
    region_t region = region_open(peer, peer->receives, data.data, length);
    if (peer->sends) {
        test_buffer_fill(&data, 2);
        expect_path(
            peer,
            ucp_put_nbx(peer->ep, data.data, length, region.address, region.rkey, &test_plain),
            path);
        flush(peer);
        test_buffer_fill(&data, BLANK);
        expect_path(
            peer,
            ucp_get_nbx(peer->ep, data.data, length, region.address, region.rkey, &test_plain),
            path);
    }
    test_peer_barrier(peer);
    CHECK(test_buffer_matches(&data, 2));
    region_close(peer, &region);
    test_buffer_free(&data);
}

static void unmapped_region_is_out_of_a_borrowers_reach(test_peer_t *peer)
{
    test_buffer_t data = test_buffer_new(TEST_HOST, MIB);

    test_buffer_fill(&data, BLANK);
    region_t region = region_open(peer, peer->receives, data.data, MIB);
    for (uint64_t seed = 1; seed <= 2; seed++) {
        if (peer->sends) {
            test_buffer_fill(&data, seed);
            const ucs_status_t status =
                WAIT(peer->worker, ucp_put_nbx(peer->ep, data.data, MIB, region.address,
                                               region.rkey, &test_plain));
            CHECK_EQ(seed == 1, status == UCS_OK);
        }
        test_peer_barrier(peer);
        if (peer->receives && seed == 1)
            CHECK_OK(ucp_mem_unmap(peer->context, region.memh));
        test_peer_barrier(peer);
    }
    if (peer->receives)
        CHECK(test_buffer_matches(&data, 1));
    else
        ucp_rkey_destroy(region.rkey);
    close_by_force(peer);
    test_buffer_free(&data);
}

static void buffer_that_is_mapped_anew_has_its_new_bytes(test_peer_t *peer)
{
    char *buffer = NULL;

    for (uint64_t seed = 1; seed <= 4; seed++) {
        buffer = mmap(buffer, MIB, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | (buffer != NULL ? MAP_FIXED : 0), -1, 0);
        CHECK(buffer != MAP_FAILED);
        if (peer->sends)
            test_fill(buffer, MIB, seed);
        WAIT_OK(peer->worker, peer->sends ? ucp_tag_send_nbx(peer->ep, buffer, MIB, 1, &test_plain)
                                          : ucp_tag_recv_nbx(peer->worker, buffer, MIB, 1,
                                                             EXACT_TAG, &test_plain));
        CHECK(test_matches(buffer, MIB, seed));
    }
    munmap(buffer, MIB);
}

/* The sender gives up while its buffer is being read, and reuses it as soon as it may. */
static void receiver_never_takes_a_reused_buffer_for_the_message(test_peer_t *peer)
{
    const size_t length = 48 * MIB;

    round_trip(peer);
    if (peer->receives)
        await_arrival(peer, 1);
    message_t *message = (peer->sends ? start_send : start_receive)(peer, 1, length);
    test_peer_barrier(peer);
    if (peer->sends) {
        close_by_force(peer);
        WAIT(peer->worker, message->request);
        memset(message->buffer.data, 0, length);
    } else if (WAIT(peer->worker, message->request) == UCS_OK) {
        CHECK(test_buffer_matches(&message->buffer, 1));
    }
    test_peer_barrier(peer);
    if (peer->receives)
        close_by_force(peer);
    message_free(message);
}

/* A software provider cannot end a read from a stopped peer, short of losing its endpoint. */
static void abandoned_read_never_lands_later(test_peer_t *peer)
{
    pid_t sender = getpid();

    round_trip(peer);
    test_peer_share(peer, peer->sends, &sender, sizeof(sender));
    message_t *message;
    if (peer->receives) {
        await_arrival(peer, 1);
        arrange("kill -STOP %d; until grep -q stopped /proc/%d/status; do sleep 0.01; done", sender,
                sender);
        message = start_receive(peer, 1, LARGE);
        close_by_force(peer);
        CHECK_STATUS(UCS_ERR_CANCELED, WAIT(peer->worker, message->request));
        test_buffer_fill(&message->buffer, 2);
        kill(sender, SIGCONT);
    } else {
        message = start_send(peer, 1, LARGE);
        CHECK(UCS_STATUS_IS_ERR(WAIT(peer->worker, message->request)));
        close_by_force(peer);
    }
    peer->errors = 0;
    test_peer_connect(peer);
    try_operations(peer, MIB);
    check_path(peer->ep, "fabric/lo");
    CHECK(test_buffer_matches(&message->buffer, peer->sends ? 1 : 2));
    message_free(message);
}

/* The socket stays up, so only the count of packets can tell. */
static void fabric_that_delivers_nothing_gives_an_error(test_peer_t *peer)
{
    need_strict_library();
    if (suite_case->arg)
        round_trip(peer);
    test_peer_barrier(peer);
    watch_log();
    if (peer->sends) {
        write_file("cut", "");
        WAIT(peer->worker, ucp_tag_send_nbx(peer->ep, "lost", 4, 1, &test_plain));
    }
    IDLE_UNTIL(peer->worker, peer->errors == 1);
    const char *log = watched_log();
    if (peer->receives) {
        CHECK_STATUS(UCS_ERR_ENDPOINT_TIMEOUT, peer->error);
        CHECK_CONTAINS("UCX_TLS=^fabric", log);
    }
    unlink("cut");
    close_by_force(peer);
}

#define CHOICE(name, index) CASE(settings_and_hardware_choose_the_path, TCP | UNOPENED, name, index)
#define IMPATIENT           .setting = "UCX_TCP_PEER_TIMEOUT=1s"

static const suite_case_t cases[] = {
    CHOICE("no-hardware", 0),
    CHOICE("hardware", 1),
    CHOICE("one-host", 2),
    CHOICE("without-fabric", 3),
    CHOICE("without-ib", 4),
    CHOICE("without-ud", 5),
    CHOICE("device-with-port", 6),
    CHOICE("device-not-named", 7),
    CHOICE("soft-roce", 8),
    CHOICE("alias", 9),
    CHOICE("alias-as-typed", 10),
    CASE(tcp_takes_over_where_one_end_has_no_fabric, TCP | UNOPENED, "sender", true),
    CASE(tcp_takes_over_where_one_end_has_no_fabric, TCP | UNOPENED, "receiver", false),
    CASE(forced_fabric_is_never_replaced_silently, TCP | UNOPENED | PEER_ERRORS),
    CASE(forced_fabric_needs_a_provider, TCP | UNOPENED),
    CASE(large_transfers_go_by_rma_unless_memory_is_refused, TCP, "host", BY_RMA),
    CASE(large_transfers_go_by_rma_unless_memory_is_refused, TCP, "refused", IS_REFUSED,
         .setting = "SKIFF_STRICT_PINNED=100000"),
    CASE(unmapped_region_is_out_of_a_borrowers_reach, TCP),
    CASE(buffer_that_is_mapped_anew_has_its_new_bytes, TCP, .setting = "UCX_MEM_EVENTS=n"),
    CASE(receiver_never_takes_a_reused_buffer_for_the_message, TCP),
    CASE(abandoned_read_never_lands_later, TCP),
    CASE(fabric_that_delivers_nothing_gives_an_error, TCP | PEER_ERRORS, "ever", false, IMPATIENT),
    CASE(fabric_that_delivers_nothing_gives_an_error, TCP | PEER_ERRORS, "any-more", true,
         IMPATIENT),
    CASE(large_transfers_go_by_rma_unless_memory_is_refused, TCP | GPU | SIMULATED, "gpu", ON_GPU),
};

int main(int argc, char **argv)
{
    test_skiff_only("UCX does not use libfabric");
    if (getenv("SKIFF_TEST_FABRIC") == NULL)
        test_skip("runs as test_fabric.fabric, or with the name of a provider");
    setenv("SKIFF_STRICT_CUT", "cut", 1);
    return suite_main(argc, argv, cases, TEST_COUNT(cases));
}
