/* Implements peer.h on the public UCP interface. */
#include "peer.h"
#include "buffer.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_ADDRESS 4096

typedef struct {
    void (*body)(test_peer_t *peer, void *arg);
    void *arg;
    bool alone;
    int channels[2];
} launch_t;

const ucp_request_param_t test_plain = {0};

void test_check_status(const char *file, int line, const char *text, ucs_status_t expected,
                       ucs_status_t actual)
{
    if (expected != actual)
        test_fail(file, line, "%s\n  expected: %s\n  actual:   %s", text,
                  ucs_status_string(expected), ucs_status_string(actual));
}

ucs_status_t test_wait(const char *file, int line, const char *text, ucp_worker_h worker,
                       ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (!UCS_PTR_IS_PTR(request))
        return UCS_PTR_STATUS(request);
    double deadline = test_deadline();
    while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
        test_turn(file, line, text, deadline, ucp_worker_progress(worker) != 0);
    ucp_request_free(request);
    return status;
}

ucp_context_h test_context_new(uint64_t features, const ucp_config_t *config)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features};
    ucp_context_h context;

    CHECK_OK(ucp_init(&params, config, &context));
    return context;
}

ucp_worker_h test_worker_new(ucp_context_h context, ucs_thread_mode_t mode)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = mode};
    ucp_worker_h worker;

    CHECK_OK(ucp_worker_create(context, &params, &worker));
    return worker;
}

void test_move_message(ucp_worker_h worker, size_t length)
{
    const ucp_tag_t tag = 0x5c1ff;
    test_peer_t peer = {.worker = worker, .sends = true, .receives = true, .channel = -1};
    test_buffer_t from = test_buffer_new(TEST_HOST, length);
    test_buffer_t to = test_buffer_new(TEST_HOST, length);

    test_peer_connect(&peer);
    test_buffer_fill(&from, 1);
    test_buffer_fill(&to, 2);
    void *receive = ucp_tag_recv_nbx(worker, to.data, length, tag, UINT64_MAX, &test_plain);
    WAIT_OK(worker, ucp_tag_send_nbx(peer.ep, from.data, length, tag, &test_plain));
    WAIT_OK(worker, receive);
    CHECK(test_buffer_matches(&to, 1));
    WAIT_OK(worker, ucp_ep_close_nbx(peer.ep, &test_plain));
    test_buffer_free(&from);
    test_buffer_free(&to);
}

void test_move_one_message(size_t length)
{
    ucp_context_h context = test_context_new(UCP_FEATURE_TAG, NULL);
    ucp_worker_h worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);

    test_move_message(worker, length);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

static void launch_end(int rank, void *arg)
{
    const launch_t *launch = arg;
    test_peer_t peer = {.sends = rank == 0,
                        .receives = launch->alone || rank == 1,
                        .channel = launch->alone ? -1 : launch->channels[rank]};

    close(launch->channels[1 - rank]);
    launch->body(&peer, launch->arg);
}

int test_peer_run(int processes, void (*body)(test_peer_t *peer, void *arg), void *arg)
{
    launch_t launch = {.body = body, .arg = arg, .alone = processes == 1};

    CHECK_EQ(0, socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, launch.channels));
    int verdict = test_run_processes(processes, launch_end, &launch);
    close(launch.channels[0]);
    close(launch.channels[1]);
    return verdict;
}

static void count_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    test_peer_t *peer = arg;

    (void)ep;
    peer->errors++;
    peer->error = status;
}

ucs_status_t test_peer_try_endpoint(test_peer_t *peer, ucp_ep_params_t params, ucp_ep_h *ep)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = peer->error_mode;
    params.err_handler = (ucp_err_handler_t){count_error, peer};
    return ucp_ep_create(peer->worker, &params, ep);
}

ucp_ep_h test_peer_endpoint(test_peer_t *peer, const void *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h ep;

    CHECK_OK(test_peer_try_endpoint(peer, params, &ep));
    return ep;
}

void test_peer_connect(test_peer_t *peer)
{
    /* As in an MPI, the address comes unaligned, without its length, and is gone after the call. */
    char addresses[2][1 + MAX_ADDRESS] = {{0}};
    char *senders = addresses[0] + 1;
    char *receivers = addresses[1] + 1;
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    CHECK_OK(ucp_worker_query(peer->worker, &own));
    CHECK(own.address_length <= MAX_ADDRESS);
    memcpy(senders, own.address, own.address_length);
    memcpy(receivers, own.address, own.address_length);
    ucp_worker_release_address(peer->worker, own.address);

    /* No progress here: neither end may learn of the other before it has made its endpoint. */
    test_peer_t idle = {.channel = peer->channel};
    test_peer_share(&idle, peer->sends, senders, MAX_ADDRESS);
    test_peer_share(&idle, peer->receives, receivers, MAX_ADDRESS);
    peer->ep = test_peer_endpoint(peer, peer->sends ? receivers : senders);
    explicit_bzero(addresses, sizeof(addresses));
}

void test_peer_close(test_peer_t *peer)
{
    test_peer_barrier(peer);
    if (peer->ep != NULL) {
        ucs_status_t status = WAIT(peer->worker, ucp_ep_close_nbx(peer->ep, &test_plain));
        /* The other end closes at the same time, which a socket may report. */
        if (status != UCS_ERR_CONNECTION_RESET && peer->errors == 0)
            CHECK_OK(status);
    }
    test_peer_barrier(peer);
    ucp_worker_destroy(peer->worker);
    ucp_cleanup(peer->context);
}

/* ThreadSanitizer cannot follow an order that passes through the other process. A call that takes
 * the worker's lock shows it the order between this thread and the library's. */
static void show_order(const test_peer_t *peer)
{
#ifdef __SANITIZE_THREAD__
    ucp_tag_recv_info_t info;

    if (peer->worker != NULL)
        ucp_tag_probe_nb(peer->worker, 0, UINT64_MAX, 0, &info);
#else
    (void)peer;
#endif
}

void test_peer_share(test_peer_t *peer, bool mine, void *data, size_t length)
{
    struct pollfd channel = {.fd = peer->channel, .events = mine ? POLLOUT : POLLIN};
    double deadline = test_deadline();

    show_order(peer);
    for (size_t done = 0; peer->channel >= 0 && done < length;) {
        char *rest = (char *)data + done;
        ssize_t moved = mine ? send(peer->channel, rest, length - done, MSG_DONTWAIT)
                             : recv(peer->channel, rest, length - done, MSG_DONTWAIT);

        if (moved > 0) {
            done += (size_t)moved;
            continue;
        }
        CHECK(moved < 0 && errno == EAGAIN);
        bool worked =
            peer->worker ? ucp_worker_progress(peer->worker) > 0 : poll(&channel, 1, 100) > 0;
        test_turn(__FILE__, __LINE__, "the other process", deadline, worked);
    }
    show_order(peer);
}

void test_peer_barrier(test_peer_t *peer)
{
    char token = 0;

    test_peer_share(peer, true, &token, 1);
    test_peer_share(peer, false, &token, 1);
}

void test_peer_sleep(const test_peer_t *peer)
{
    show_order(peer);
    test_peer_barrier(&(test_peer_t){.channel = peer->channel});
    show_order(peer);
}
