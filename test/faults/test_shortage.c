/* Two ends set up everything and move a first message, again and again, while one of them runs
 * short: at each allocation and system call in turn, and at each value of a limit. Each attempt
 * must work or give an error, at both ends, and leave nothing behind. */
#include "failing.h"
#include "stage.h"

#include <dlfcn.h>
#include <poll.h>
#include <sys/resource.h>

/* A case's argument. The sending end always makes the connection. */
enum {
    DIALLER = 0,
    ANSWERER = 1,
    BY_LISTENER = 2,
    CLIENT = DIALLER | BY_LISTENER,
    SERVER = ANSWERER | BY_LISTENER
};

enum {
    TAG = 7,
    LENGTH = 100
};

/* What the receiving end tells the other. */
typedef struct {
    struct sockaddr_in server;
    uint64_t region;
    char address[1024];
    char key[1024];
} card_t;

typedef struct {
    test_peer_t peer;
    server_t server;
    ucp_mem_h memh;
    ucp_rkey_h rkey;
    void *receive;
    char message[LENGTH];
    card_t card;
} end_t;

/* Ends the function at the first error. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const ucs_status_t status_ = (call);                                                       \
        if (status_ != UCS_OK)                                                                     \
            return status_;                                                                        \
    } while (0)

static ucs_status_t offer_memory(end_t *end)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .length = LENGTH,
                                   .flags = UCP_MEM_MAP_ALLOCATE};
    void *key;
    size_t size;

    TRY(ucp_mem_map(end->peer.context, &params, &end->memh));
    end->card.region = (uintptr_t)query_memory(end->memh).address;
    TRY(ucp_rkey_pack(end->peer.context, end->memh, &key, &size));
    CHECK(size <= sizeof(end->card.key));
    memcpy(end->card.key, key, size);
    ucp_rkey_buffer_release(key);
    return UCS_OK;
}

static ucs_status_t set_up(end_t *end)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_WAKEUP};
    test_peer_t *peer = &end->peer;
    ucp_address_t *address;
    size_t size;

    TRY(ucp_init(&params, NULL, &peer->context));
    TRY(ucp_worker_create(peer->context, &(ucp_worker_params_t){0}, &peer->worker));
    if (peer->sends)
        return UCS_OK;
    TRY(ucp_worker_get_address(peer->worker, &address, &size));
    CHECK(size <= sizeof(end->card.address));
    memcpy(end->card.address, address, size);
    ucp_worker_release_address(peer->worker, address);
    TRY(offer_memory(end));
    if (suite_case->arg & BY_LISTENER)
        TRY(server_open(&end->server, peer->worker, "127.0.0.1"));
    end->card.server = end->server.address;
    end->receive =
        ucp_tag_recv_nbx(peer->worker, end->message, LENGTH, TAG, EXACT_TAG, &test_plain);
    return UCS_PTR_IS_ERR(end->receive) ? UCS_PTR_STATUS(end->receive) : UCS_OK;
}

static ucs_status_t send_first_message(end_t *end)
{
    test_peer_t *peer = &end->peer;
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (void *)end->card.address};

    TRY(suite_case->arg & BY_LISTENER ? client_connect(peer, &end->card.server)
                                      : test_peer_try_endpoint(peer, params, &peer->ep));
    TRY(ucp_ep_rkey_unpack(peer->ep, end->card.key, &end->rkey));
    test_fill(end->message, LENGTH, TAG);
    TRY(WAIT(peer->worker,
             ucp_tag_send_sync_nbx(peer->ep, end->message, LENGTH, TAG, &test_plain)));
    TRY(WAIT(peer->worker, ucp_put_nbx(peer->ep, end->message, LENGTH, end->card.region, end->rkey,
                                       &test_plain)));
    return WAIT(peer->worker, ucp_ep_flush_nbx(peer->ep, &test_plain));
}

static bool answer(end_t *end)
{
    if (end->server.request != NULL)
        server_accept(&end->server, &end->peer);
    return ucp_worker_progress(end->peer.worker) != 0;
}

static void tear_down(end_t *end)
{
    test_peer_t *peer = &end->peer;

    if (UCS_PTR_IS_PTR(end->receive)) {
        ucp_request_cancel(peer->worker, end->receive);
        WAIT(peer->worker, end->receive);
    }
    if (end->rkey != NULL)
        ucp_rkey_destroy(end->rkey);
    if (peer->ep != NULL)
        close_by_force(peer);
    if (end->server.request != NULL)
        ucp_listener_reject(end->server.listener, end->server.request);
    if (end->server.listener != NULL)
        ucp_listener_destroy(end->server.listener);
    if (peer->worker != NULL)
        ucp_worker_destroy(peer->worker);
    if (end->memh != NULL)
        CHECK_OK(ucp_mem_unmap(peer->context, end->memh));
    if (peer->context != NULL)
        ucp_cleanup(peer->context);
}

/* Both ends: the error of either, if there is one. */
static ucs_status_t agree(test_peer_t *peer, ucs_status_t own)
{
    ucs_status_t other;

    test_peer_share(peer, true, &own, sizeof(own));
    test_peer_share(peer, false, &other, sizeof(other));
    return own != UCS_OK ? own : other;
}

/* Both ends. */
static ucs_status_t attempt(test_peer_t *peer)
{
    struct pollfd verdict = {.fd = peer->channel, .events = POLLIN};
    end_t end = {.peer = *peer};
    ucs_status_t status = agree(peer, set_up(&end));

    if (status == UCS_OK) {
        test_peer_share(peer, peer->receives, &end.card, sizeof(end.card));
        if (peer->receives)
            WAIT_UNTIL(poll(&verdict, 1, 0) == 1, answer(&end));
        status = agree(peer, peer->sends ? send_first_message(&end) : UCS_OK);
    }
    if (status == UCS_OK && peer->receives) {
        WAIT_OK(end.peer.worker, end.receive);
        end.receive = NULL;
        CHECK(test_matches(end.message, LENGTH, TAG));
        CHECK(test_matches(query_memory(end.memh).address, LENGTH, TAG));
    }
    tear_down(&end);
    return status;
}

static int count_shared_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    int count = 0;

    CHECK(maps != NULL);
    while (fgets(line, sizeof(line), maps) != NULL)
        count += strstr(line, " rw-s ") != NULL;
    fclose(maps);
    return count;
}

typedef struct {
    const char *unit;
    void (*begin)(long level);
    bool (*end)(long level, ucs_status_t status); /* whether a higher level could differ */
} shortage_t;

static void sweep(test_peer_t *peer, const shortage_t *shortage)
{
    const bool suffers = peer->receives == (bool)(suite_case->arg & ANSWERER);
    /* How a GPU's driver takes a shortage as it loads is not in question. */
    dlopen("libcuda.so.1", RTLD_NOW);
    const int descriptors = count_entries("/proc/self/fd");
    const int threads = count_entries("/proc/self/task");
    const int mappings = count_shared_mappings();
    int failures = 0;
    int leaks = 0;
    bool goes_on = true;

    for (long level = 0; goes_on; level += leaks == 0) {
        const long allocations = failing_live_allocations();

        test_trying("%ld %s for the %s end", level, shortage->unit, suffers ? "same" : "other");
        if (suffers)
            shortage->begin(level);
        ucs_status_t status = attempt(peer);
        if (suffers)
            goes_on = shortage->end(level, status);
        failures += status != UCS_OK;

        CHECK_EQ(descriptors, count_entries("/proc/self/fd"));
        CHECK_EQ(mappings, count_shared_mappings());
        /* A thread checker starts one of its own. */
        WAIT_UNTIL(count_entries("/proc/self/task") <= threads + 1, 0);
        /* What the process allocates once and for all does not come back when we repeat. */
        leaks = agree(peer, failing_live_allocations() > allocations ? UCS_ERR_NO_MEMORY : UCS_OK)
                    ? leaks + 1
                    : 0;
        if (leaks > 3)
            FAIL("an end leaks memory each time");
        test_peer_share(peer, suffers, &goes_on, sizeof(goes_on));
        if (!goes_on) {
            CHECK_OK(status);
            if (suffers)
                printf("%d attempts failed before %ld %s sufficed\n", failures, level,
                       shortage->unit);
        }
    }
    CHECK(failures > 0);
}

static void fail_one_call(long level)
{
    failing_begin(level, false);
}

static void fail_all_later_allocations(long level)
{
    failing_begin(level, true);
}

static bool stop_failing(long level, ucs_status_t status)
{
    const char *victim = failing_end();

    if (victim != NULL)
        printf("call %ld, to %s: %s\n", level, victim, ucs_status_string(status));
    return victim != NULL;
}

static void any_one_call_may_fail(test_peer_t *peer)
{
    sweep(peer, &(shortage_t){"calls", fail_one_call, stop_failing});
}

static void require_plain_allocator(void)
{
    void *volatile probe = malloc(1);
    const long live = failing_live_allocations();

    free(probe);
    if (failing_live_allocations() == live)
        test_skip("a sanitizer has the allocator");
}

static void memory_may_run_out_at_any_allocation(test_peer_t *peer)
{
    require_plain_allocator();
    sweep(peer, &(shortage_t){"allocations", fail_all_later_allocations, stop_failing});
}

static int limited;
static struct rlimit usual;

static void limit(int resource, rlim_t value)
{
    limited = resource;
    CHECK_EQ(0, getrlimit(resource, &usual));
    CHECK_EQ(0, setrlimit(resource, &(struct rlimit){value, usual.rlim_max}));
}

static bool lift_limit(long level, ucs_status_t status)
{
    CHECK_EQ(0, setrlimit(limited, &usual));
    /* Past the first success, a better transport may just fit. */
    return status != UCS_OK || level < 24;
}

static void limit_descriptors(long level)
{
    limit(RLIMIT_NOFILE, count_entries("/proc/self/fd") - 1 + level);
}

static void limit_address_space(long level)
{
    FILE *sizes = fopen("/proc/self/statm", "re");
    char pages[32];

    CHECK(sizes != NULL && fgets(pages, sizeof(pages), sizes) != NULL);
    fclose(sizes);
    limit(RLIMIT_AS, strtoul(pages, NULL, 10) * getpagesize() + level * level * 4 * KIB);
}

static void descriptors_may_be_few(test_peer_t *peer)
{
    sweep(peer, &(shortage_t){"descriptors", limit_descriptors, lift_limit});
}

static void address_space_may_be_small(test_peer_t *peer)
{
    require_plain_allocator();
    sweep(peer, &(shortage_t){"steps of address space", limit_address_space, lift_limit});
}

/* Shared memory counts as a file, and growing one past the limit raises SIGXFSZ. */
static void file_size_may_be_limited(test_peer_t *peer)
{
    watch_log(); /* the test's own log may be past the limit */
    limit(RLIMIT_FSIZE, 16 * KIB);
    suite_open(peer);
    region_t region = region_open(peer, peer->receives, NULL, MIB);
    region_close(peer, &region);
    try_operations(peer, MIB);
    lift_limit(0, UCS_OK);
    watched_log();
}

/* Linux counts the descriptors that a user's processes are passing against each one's limit. */
static void descriptors_in_flight_only_delay_a_connection(test_peer_t *peer)
{
    enum {
        IN_FLIGHT = 200
    };
    union {
        char bytes[CMSG_SPACE(IN_FLIGHT * sizeof(int))];
        struct cmsghdr header;
    } control = {.header = {CMSG_LEN(IN_FLIGHT * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    const struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                                   .msg_iovlen = 1,
                                   .msg_control = &control,
                                   .msg_controllen = sizeof(control)};
    const bool suffers = peer->receives == (bool)(suite_case->arg & ANSWERER);
    int pair[2];

    if (geteuid() == 0)
        become_user(0);
    for (int i = 0; i < IN_FLIGHT; i++)
        memcpy(CMSG_DATA(&control.header) + i * sizeof(int), &(int){STDERR_FILENO}, sizeof(int));
    CHECK_EQ(0, socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    if (suffers) {
        CHECK_EQ(1, sendmsg(pair[0], &message, 0));
        limit(RLIMIT_NOFILE, IN_FLIGHT / 2);
    }
    suite_open(peer);
    message_t *send = peer->sends ? start_send(peer, 1, LENGTH) : NULL;
    const double end = test_now() + 0.5;
    IDLE_UNTIL(peer->worker, test_now() > end);
    close(pair[1]);
    finish_send(peer, send);
    if (peer->receives)
        finish_receive(peer, start_receive(peer, 1, LENGTH));
    round_trip(peer);
    check_path(peer->ep, "/memory");
}

#define ROLE(function, name, role)                                                                 \
    CASE(function, PAIRS | UNOPENED, name, role, .skiff_only = "UCX aborts")
#define EVERY_ROLE(function)                                                                       \
    ROLE(function, "dialler", DIALLER), ROLE(function, "answerer", ANSWERER),                      \
        ROLE(function, "client", CLIENT), ROLE(function, "server", SERVER)

static const suite_case_t cases[] = {
    EVERY_ROLE(any_one_call_may_fail),
    EVERY_ROLE(memory_may_run_out_at_any_allocation),
    EVERY_ROLE(descriptors_may_be_few),
    EVERY_ROLE(address_space_may_be_small),
    CASE(file_size_may_be_limited, SHM | UNOPENED, .skiff_only = "UCX is killed by SIGXFSZ"),
    CASE(descriptors_in_flight_only_delay_a_connection, SHM | UNOPENED, "dialler", DIALLER),
    CASE(descriptors_in_flight_only_delay_a_connection, SHM | UNOPENED, "answerer", ANSWERER),
};

SUITE_MAIN(cases)
