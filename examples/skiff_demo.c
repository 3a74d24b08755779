/*
 * Sends a file from one process to another with UCP, through GPU memory where there is a GPU.
 *
 * Start at main. The UCP calls are the same for host and GPU buffers: the library finds out which
 * kind it was given.
 */
#include "demo_data.h"

#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <ucp/api/ucp.h>
#include <unistd.h>

#define ROUND_TRIPS  1000
#define PING_SIZE    8
#define TIMED_BYTES  ((size_t)256 << 20) /* a small file is sent many times, to time it well */
#define MOST_REPEATS 1000

/* A receive takes only messages whose tag matches its own, in the bits of its mask. */
enum tag {
    TAG_PING,
    TAG_FILE,
    TAG_RECEIVED
};
#define WHOLE_TAG UINT64_MAX

struct peer {
    int socket; /* only for addresses and goodbyes; a real job has its launcher for that */
    ucp_context_h context;
    ucp_worker_h worker; /* one thread's share of the library, with its own address */
    ucp_ep_h endpoint;   /* a connection to another worker */
};

static const ucp_request_param_t defaults;

static void check(ucs_status_t status, const char *call)
{
    if (status != UCS_OK)
        fail("%s: %s", call, ucs_status_string(status));
}

/* Communication advances inside ucp_worker_progress, so every wait calls it. */
static void progress(const struct peer *peer)
{
    static unsigned idle;
    struct pollfd other = {.fd = peer->socket};

    if (ucp_worker_progress(peer->worker) != 0 || ++idle % 1024 != 0)
        return;
    /* Now and then: the other process may need this core, or may have gone without a word. */
    sched_yield();
    if (poll(&other, 1, 0) > 0 && recv(peer->socket, &(char){0}, 1, MSG_PEEK) <= 0)
        fail("the other process has stopped");
}

/* A call that ends in _nbx returns NULL when it is done already, or an error, or a request. */
static void wait_for(const struct peer *peer, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request), "starting an operation");
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        progress(peer);
    check(ucp_request_check_status(request), "finishing an operation");
    ucp_request_free(request);
}

static void send_message(const struct peer *peer, const void *data, size_t size, enum tag tag)
{
    wait_for(peer, ucp_tag_send_nbx(peer->endpoint, data, size, tag, &defaults));
}

static void receive_message(const struct peer *peer, void *data, size_t size, enum tag tag)
{
    wait_for(peer, ucp_tag_recv_nbx(peer->worker, data, size, tag, WHOLE_TAG, &defaults));
}

/* Both processes call this, and each gets the other's packet. */
static void swap_packets(const struct peer *peer, const void *mine, size_t size, void *theirs,
                         size_t capacity)
{
    if (send(peer->socket, mine, size, MSG_NOSIGNAL) < 0)
        fail("the other process has stopped");
    while (recv(peer->socket, theirs, capacity, MSG_DONTWAIT) <= 0)
        progress(peer);
}

static void connect_peer(struct peer *peer)
{
    static char other_address[65536];
    ucp_params_t context = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_ep_params_t endpoint = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                                .address = (ucp_address_t *)other_address};
    ucp_address_t *address;
    size_t size;

    check(ucp_init(&context, NULL, &peer->context), "ucp_init");
    check(ucp_worker_create(peer->context, &worker, &peer->worker), "ucp_worker_create");
    check(ucp_worker_get_address(peer->worker, &address, &size), "ucp_worker_get_address");
    swap_packets(peer, address, size, other_address, sizeof(other_address));
    ucp_worker_release_address(peer->worker, address);
    check(ucp_ep_create(peer->worker, &endpoint, &peer->endpoint), "ucp_ep_create");
}

/* A worker must outlive the other side's use of it. */
static void disconnect_peer(const struct peer *peer)
{
    wait_for(peer, ucp_ep_close_nbx(peer->endpoint, &defaults));
    swap_packets(peer, "", 1, &(char){0}, 1);
    ucp_worker_destroy(peer->worker);
    ucp_cleanup(peer->context);
}

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

/* Returns the seconds for one way. The first half of the trips only warms the path up. */
static double ping_pong(const struct peer *peer, bool serves)
{
    void *ball = buffer_new(NULL, PING_SIZE);
    double start = 0;

    for (int trip = -ROUND_TRIPS; trip < ROUND_TRIPS; trip++) {
        if (trip == 0)
            start = now();
        if (serves)
            send_message(peer, ball, PING_SIZE, TAG_PING);
        receive_message(peer, ball, PING_SIZE, TAG_PING);
        if (!serves)
            send_message(peer, ball, PING_SIZE, TAG_PING);
    }
    double seconds = now() - start;
    buffer_free(ball);
    return seconds / ROUND_TRIPS / 2;
}

static size_t repeats_for(size_t size)
{
    return size < TIMED_BYTES / MOST_REPEATS ? MOST_REPEATS : (TIMED_BYTES + size - 1) / size;
}

/* Sends the file for the first time, and asks the finished request how it travelled. */
static void send_and_describe(const struct peer *peer, const void *buffer, size_t size)
{
    char text[512] = "";
    ucp_request_param_t always_a_request = {.op_attr_mask = UCP_OP_ATTR_FLAG_NO_IMM_CMPL};
    ucp_request_attr_t attr = {.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                                             UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
                               .debug_string = text,
                               .debug_string_size = sizeof(text)};
    ucs_status_ptr_t request =
        ucp_tag_send_nbx(peer->endpoint, buffer, size, TAG_FILE, &always_a_request);

    while (UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS)
        progress(peer);
    if (UCS_PTR_IS_PTR(request) && ucp_request_query(request, &attr) == UCS_OK)
        printf("Path:       %s\n", text);
    wait_for(peer, request);
}

static void print_transports(const struct peer *peer)
{
    ucp_transport_entry_t entries[16];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {.entries = entries,
                                         .num_entries = sizeof(entries) / sizeof(*entries),
                                         .entry_size = sizeof(*entries)}};

    check(ucp_ep_query(peer->endpoint, &attr), "ucp_ep_query");
    printf("Transports:");
    for (unsigned i = 0; i < attr.transports.num_entries; i++)
        printf(" %s/%s", entries[i].transport_name, entries[i].device_name);
    printf("\n");
}

static void run_sender(const struct peer *peer, struct data data)
{
    void *buffer = buffer_new(data.bytes, data.size);
    size_t repeats = repeats_for(data.size);
    double latency = ping_pong(peer, true);

    print_transports(peer);
    send_and_describe(peer, buffer, data.size);
    receive_message(peer, NULL, 0, TAG_RECEIVED);

    double start = now();
    for (size_t i = 0; i < repeats; i++)
        send_message(peer, buffer, data.size, TAG_FILE);
    /* A finished send means only that its buffer is free again. */
    receive_message(peer, NULL, 0, TAG_RECEIVED);
    double seconds = (now() - start) / (double)repeats;

    printf("Latency:    %.2f us one way, for %d bytes\n", latency * 1e6, PING_SIZE);
    printf("Bandwidth:  %.1f MB/s, the mean of %zu transfers of %.1f us\n",
           (double)data.size / seconds / 1e6, repeats, seconds * 1e6);
    buffer_free(buffer);
}

/* This process has the original too, from before the fork, and uses it only to verify. */
static bool run_receiver(const struct peer *peer, struct data data)
{
    void *buffer = buffer_new(NULL, data.size);

    ping_pong(peer, false);
    receive_message(peer, buffer, data.size, TAG_FILE);
    bool intact = buffer_equals(buffer, data);
    send_message(peer, NULL, 0, TAG_RECEIVED);

    for (size_t i = repeats_for(data.size); i > 0; i--)
        receive_message(peer, buffer, data.size, TAG_FILE);
    send_message(peer, NULL, 0, TAG_RECEIVED);
    intact = intact && buffer_equals(buffer, data);
    buffer_free(buffer);
    return intact;
}

int main(int argc, char **argv)
{
    bool host_only = argc > 1 && strcmp(argv[1], "--host") == 0;
    const char *path = argv[1 + host_only];
    int sockets[2];
    int status;

    if (argc > 2 + host_only || (path != NULL && path[0] == '-')) {
        puts("Usage: skiff_demo [--host] [FILE]\n"
             "Sends FILE, or generated data, between two processes. --host keeps it off the GPU.");
        return path != NULL && strcmp(path, "--help") == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    struct data data = path != NULL ? data_read(path) : data_generate();

    /* Both processes are on this host. Neither CUDA nor a worker survives a fork, so it is first.
     */
    setenv("UCX_NET_DEVICES", "lo", 0);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) != 0)
        fail("socketpair: %m");
    pid_t receiver = fork();
    if (receiver < 0)
        fail("fork: %m");
    bool sends = receiver != 0;
    struct peer peer = {.socket = sockets[sends]};
    close(sockets[!sends]);

    const char *memory = host_only ? "host" : buffers_prefer_gpu();
    if (sends)
        printf("Data:       %s, %zu bytes\nMemory:     %s\n", path != NULL ? path : "generated",
               data.size, memory);
    connect_peer(&peer);
    if (sends)
        run_sender(&peer, data);
    else if (!run_receiver(&peer, data))
        fail("the received data differs from the original");
    disconnect_peer(&peer);
    free(data.bytes);

    if (sends && (waitpid(receiver, &status, 0) < 0 || status != 0))
        fail("the receiver failed");
    if (sends)
        printf("Verified:   all %zu bytes arrived intact\n", data.size);
    return EXIT_SUCCESS;
}
