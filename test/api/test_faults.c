/* Peers that die or dawdle, system calls that are denied, fork, signals and floods of errors. */
#include "steps.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ALONE,
    LEAVES_CHILD
};

/* Both ends: the receiver is killed without another call to the library. */
static void kill_receiver(test_peer_t *peer)
{
    test_peer_sleep(peer);
    if (peer->receives) {
        /* The child holds every descriptor open until the survivor has ended. */
        if (suite_case->arg == LEAVES_CHILD && fork() == 0)
            _exit(read(peer->channel, &(char){0}, 1) < 0);
        test_die();
    }
    peer->channel = -1;
}

static void expect_error(test_peer_t *peer, const char *what, ucs_status_ptr_t request)
{
    test_trying("%s, with the peer dead", what);
    CHECK(UCS_STATUS_IS_ERR(WAIT(peer->worker, request)));
}

static void operations_with_a_killed_peer_end_in_errors(test_peer_t *peer)
{
    enum {
        BURST = 10000
    };
    static char data[LARGE];
    static void *burst[BURST];
    ucp_request_param_t rendezvous = with_flags(UCP_AM_SEND_FLAG_RNDV);
    /* Before 1.18, libfabric's tcp provider crashes if it is closed with a read half answered. */
    const size_t get_length =
        suite_case->arg == LEAVES_CHILD && strcmp(test_network(), "fabric") == 0 ? 8 : MIB;
    size_t length;

    round_trip(peer);
    region_t region = region_open(peer, peer->receives, data, LARGE);
    if (peer->receives) {
        start_send(peer, 1, LARGE);
        test_peer_barrier(peer);
        test_peer_sleep(peer);
        kill_receiver(peer);
    }
    await_arrival(peer, 1);
    ucp_tag_message_h announced = ucp_tag_probe_nb(peer->worker, 1, EXACT_TAG, 1, &legacy.info);
    test_peer_barrier(peer);
    test_peer_sleep(peer);

    void *large = ucp_tag_send_nbx(peer->ep, data, LARGE, 2, &test_plain);
    void *sync = ucp_tag_send_sync_nbx(peer->ep, data, 8, 3, &test_plain);
    void *active = ucp_am_send_nbx(peer->ep, 1, NULL, 0, data, LARGE, &rendezvous);
    void *stream = ucp_stream_recv_nbx(peer->ep, data, 8, &length, &test_plain);
    for (int i = 0; i < BURST; i++) {
        if (i % 100 == 99)
            burst[i] =
                ucp_get_nbx(peer->ep, data, get_length, region.address, region.rkey, &test_plain);
        else
            burst[i] = ucp_tag_send_nbx(peer->ep, data, 2000, 4, &test_plain);
    }
    void *flushing = ucp_ep_flush_nbx(peer->ep, &test_plain);
    kill_receiver(peer);

    expect_error(peer, "a large send", large);
    expect_error(peer, "a sync send", sync);
    expect_error(peer, "an active message", active);
    expect_error(peer, "a stream receive", stream);
    test_trying("a burst and a flush, which may have succeeded but must end");
    for (int i = 0; i < BURST; i++)
        WAIT(peer->worker, burst[i]);
    WAIT(peer->worker, flushing);
    PROGRESS_UNTIL(peer->worker, peer->errors > 0);
    CHECK(UCS_STATUS_IS_ERR(peer->error));

    expect_error(peer, "a new send", ucp_tag_send_nbx(peer->ep, data, 8, 5, &test_plain));
    expect_error(peer, "a new get",
                 ucp_get_nbx(peer->ep, data, 8, region.address, region.rkey, &test_plain));
    expect_error(peer, "receiving what was announced",
                 ucp_tag_msg_recv_nbx(peer->worker, data, LARGE, announced, &test_plain));
    ucp_rkey_destroy(region.rkey);
    test_move_message(peer->worker, 100);
    CHECK_EQ(1, peer->errors);
    close_by_force(peer);
}

static void peer_killed_halfway_leaves_no_operation_pending(test_peer_t *peer)
{
    const size_t length = 64 * MIB;

    round_trip(peer);
    message_t *send = start_send(peer, 1, length);
    await_arrival(peer, 1);
    test_peer_sleep(peer);
    message_t *receive = start_receive(peer, 1, length);
    for (int i = 0; i < 3; i++)
        ucp_worker_progress(peer->worker);
    kill_receiver(peer);

    WAIT(peer->worker, send->request);
    if (WAIT(peer->worker, receive->request) == UCS_OK)
        CHECK(test_buffer_matches(&receive->buffer, 1));
    PROGRESS_UNTIL(peer->worker, peer->errors == 1);
    close_by_force(peer);
    message_free(send);
    message_free(receive);
}

static void stream_does_not_go_on_past_lost_bytes(test_peer_t *peer)
{
    static char data[LARGE];
    ucp_request_param_t whole = with_flags(UCP_STREAM_RECV_FLAG_WAITALL);
    size_t length;

    round_trip(peer);
    if (peer->receives) {
        ucp_stream_send_nbx(peer->ep, data, LARGE, &test_plain);
        for (int i = 0; i < 2; i++)
            WAIT_OK(peer->worker, ucp_stream_send_nbx(peer->ep, data, 8, &test_plain));
        WAIT_OK(peer->worker, ucp_tag_send_nbx(peer->ep, data, 8, 1, &test_plain));
    } else {
        await_arrival(peer, 1);
    }
    test_peer_barrier(peer);
    kill_receiver(peer);
    PROGRESS_UNTIL(peer->worker, peer->errors == 1);
    expect_error(peer, "what stayed with the sender",
                 ucp_stream_recv_nbx(peer->ep, data, LARGE, &length, &whole));
    expect_error(peer, "what followed", ucp_stream_recv_nbx(peer->ep, data, 8, &length, &whole));
    CHECK(UCS_PTR_IS_ERR(ucp_stream_recv_data_nb(peer->ep, &length)));
    WAIT_OK(peer->worker, ucp_tag_recv_nbx(peer->worker, data, 8, 1, EXACT_TAG, &test_plain));
    close_by_force(peer);
}

static void close_within(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    ucp_request_param_t force = with_flags(UCP_EP_CLOSE_FLAG_FORCE);
    void *request = ucp_ep_close_nbx(ep, &force);
    test_peer_t *peer = arg;

    CHECK(ep == peer->ep && UCS_STATUS_IS_ERR(status));
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    peer->ep = NULL;
    peer->errors++;
}

static void error_handler_may_close_the_endpoint(test_peer_t *peer)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_ERR_HANDLER,
                              .err_handler = {close_within, peer}};

    WAIT_OK(peer->worker, ucp_ep_modify_nb(peer->ep, &params));
    round_trip(peer);
    message_t *send = start_send(peer, 1, LARGE);
    kill_receiver(peer);
    expect_error(peer, "a large send", send->request);
    PROGRESS_UNTIL(peer->worker, peer->ep == NULL);
    test_move_message(peer->worker, 100);
    CHECK_EQ(1, peer->errors);
    CHECK_EQ(1, send->outcome.calls);
    message_free(send);
}

static void death_wakes_a_sleeping_worker(test_peer_t *peer)
{
    round_trip(peer);
    kill_receiver(peer);
    for (double deadline = test_deadline(); peer->errors == 0;) {
        if (ucp_worker_progress(peer->worker) == 0 && peer->errors == 0)
            CHECK_OK(ucp_worker_wait(peer->worker));
        test_turn(__FILE__, __LINE__, "the error handler", deadline, false);
    }
    close_by_force(peer);
}

static void address_of_a_destroyed_worker_gives_an_error(test_peer_t *peer)
{
    ucp_worker_h doomed = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
    char address[4096] = "";
    ucp_address_t *own;
    size_t length;

    CHECK_OK(ucp_worker_get_address(doomed, &own, &length));
    memcpy(address, own, length);
    ucp_worker_release_address(doomed, own);
    ucp_worker_destroy(doomed);
    test_peer_share(peer, peer->receives, address, sizeof(address));

    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (void *)address};
    if (peer->sends && test_peer_try_endpoint(peer, params, &peer->ep) == UCS_OK) {
        expect_error(peer, "a sync send",
                     ucp_tag_send_sync_nbx(peer->ep, address, 8, 1, &test_plain));
        PROGRESS_UNTIL(peer->worker, peer->errors == 1);
        close_by_force(peer);
    }
}

/* Gives two system calls that outcome in every thread of this process. */
static void intercept(unsigned one_call, unsigned other_call, unsigned outcome)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, one_call, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, other_call, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, outcome),
    };
    struct sock_fprog program = {TEST_COUNT(filter), filter};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) != 0)
        test_skip("cannot install a seccomp filter: %s", strerror(errno));
}

static void die_on_signal(int number)
{
    (void)number;
    test_die();
}

static void peer_killed_while_waking_a_worker_does_not_leave_it_asleep(test_peer_t *peer)
{
    struct pollfd event = {.events = POLLIN};

    round_trip(peer);
    test_peer_barrier(peer);
    if (peer->receives) {
        CHECK_EQ(0, sigaction(SIGSYS, &(struct sigaction){.sa_handler = die_on_signal}, NULL));
        test_peer_sleep(peer);
        intercept(SYS_write, SYS_sendto, SECCOMP_RET_TRAP);
        ucp_tag_send_nbx(peer->ep, "", 1, 1, &test_plain);
        test_die();
    }
    CHECK_OK(ucp_worker_get_efd(peer->worker, &event.fd));
    WAIT_UNTIL(ucp_worker_progress(peer->worker) == 0 && ucp_worker_arm(peer->worker) == UCS_OK, 0);
    kill_receiver(peer);
    CHECK_EQ(1, poll(&event, 1, (int)(1000 * (test_deadline() - test_now()))));
    PROGRESS_UNTIL(peer->worker, peer->errors == 1);
    close_by_force(peer);
}

static void deny_cross_memory_attach(void)
{
    intercept(SYS_process_vm_readv, SYS_process_vm_writev, SECCOMP_RET_ERRNO | EPERM);
}

static void try_every_operation(test_peer_t *peer, operation_t first)
{
    transfer_t transfer = transfer_new(peer, TEST_HOST, TEST_HOST, LARGE + 1);

    for (int i = 0; i < OPERATIONS; i++) {
        transfer.operation = (first + i) % OPERATIONS;
        CHECK(transfer_works(peer, &transfer));
    }
    transfer_free(&transfer);
}

static void cross_memory_attach_may_be_denied_from_the_start(test_peer_t *peer)
{
    deny_cross_memory_attach();
    suite_open(peer);
    try_every_operation(peer, TAG_EXPECTED);
}

/* The argument is the operation that meets the denial first. One end loses it, then the other. */
static void cross_memory_attach_may_be_denied_later(test_peer_t *peer)
{
    bool first =
        suite_case->arg == TAG_EXPECTED || suite_case->arg == GET ? peer->receives : peer->sends;

    try_every_operation(peer, TAG_EXPECTED);
    for (int turn = 0; turn < 2; turn++) {
        if (first == (turn == 0))
            deny_cross_memory_attach();
        test_peer_barrier(peer);
        try_every_operation(peer, suite_case->arg);
    }
}

static void talk_in_child(test_peer_t *peer, void *arg)
{
    (void)arg;
    suite_open(peer);
    try_every_operation(peer, TAG_EXPECTED);
    test_peer_close(peer);
}

static void forked_children_work_and_leave_the_parent_unharmed(test_peer_t *peer)
{
    try_every_operation(peer, TAG_EXPECTED);
    test_peer_barrier(peer);
    CHECK_EQ(TEST_PASSED, test_peer_run(2, talk_in_child, NULL));
    try_every_operation(peer, TAG_EXPECTED);
    CHECK_EQ(0, peer->errors);
}

/* As the handlers that run at exit do, in a child that was forked for something else. */
static void child_may_destroy_what_it_inherited(test_peer_t *peer)
{
    int status;

    round_trip(peer);
    pid_t child = fork();
    if (child == 0) {
        close_by_force(peer);
        ucp_worker_destroy(peer->worker);
        ucp_cleanup(peer->context);
        _exit(TEST_PASSED);
    }
    CHECK_EQ(child, waitpid(child, &status, 0));
    CHECK_EQ(0, status);
    try_every_operation(peer, TAG_EXPECTED);
    CHECK_EQ(0, peer->errors);
}

/* The receiver makes no call for longer than the timeout, from before the first connection. */
static void busy_peer_is_not_declared_dead(test_peer_t *peer)
{
    const double end = test_now() + 4;
    message_t *send = peer->sends ? start_send(peer, 1, LARGE) : NULL;

    while (test_now() < end) {
        if (peer->sends)
            ucp_worker_progress(peer->worker);
        usleep(10000);
    }
    if (peer->receives)
        finish_receive(peer, start_receive(peer, 1, LARGE));
    finish_send(peer, send);
    round_trip(peer);
    CHECK_EQ(0, peer->errors);
}

static int count_sockets(void)
{
    int count = 0;
    int type;

    for (int fd = 0; fd < 256; fd++)
        count += getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof(type)}) == 0;
    return count;
}

static void simultaneous_connects_end_in_one_socket(test_peer_t *peer)
{
    if (strcmp(test_network(), "tcp") != 0)
        test_skip("a provider has sockets of its own");
    for (int round = 0; round < 30; round++) {
        suite_open(peer);
        const int before = count_sockets();
        test_peer_connect(peer);
        test_peer_sleep(peer);
        round_trip(peer);
        PROGRESS_UNTIL(peer->worker, count_sockets() == before + 1);
        round_trip(peer);
        CHECK_EQ(0, peer->errors);
        test_peer_close(peer);
        *peer = (test_peer_t){
            .sends = peer->sends, .receives = peer->receives, .channel = peer->channel};
    }
}

static void signals_stay_with_the_application(test_peer_t *peer)
{
    struct sigaction before[NSIG] = {0};
    sigset_t own;

    /* Nothing was installed as the library was loaded either. */
    sigaction(SIGHUP, NULL, &before[0]);
    CHECK(before[0].sa_handler == SIG_DFL || before[0].sa_handler == SIG_IGN);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    suite_open(peer);
    try_every_operation(peer, TAG_EXPECTED);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now = {0};

        test_trying("the handler of signal %d", number);
        sigaction(number, NULL, &now);
        CHECK(now.sa_handler == before[number].sa_handler);
    }
    /* A thread of the library's that took this signal would end the process. */
    sigemptyset(&own);
    sigaddset(&own, SIGUSR1);
    sigprocmask(SIG_BLOCK, &own, NULL);
    kill(getpid(), SIGUSR1);
    round_trip(peer);
    CHECK_EQ(SIGUSR1, sigwaitinfo(&own, NULL));
}

static void writing_to_a_dying_peer_raises_no_sigpipe(test_peer_t *peer)
{
    static char data[64 * KIB];

    signal(SIGPIPE, SIG_DFL);
    round_trip(peer);
    if (peer->receives) {
        await_arrival(peer, 1);
        test_die();
    }
    peer->channel = -1;
    WAIT_UNTIL(peer->errors == 1, WAIT(peer->worker, ucp_tag_send_nbx(peer->ep, data, sizeof(data),
                                                                      1, &test_plain)) != UCS_OK &&
                                      ucp_worker_progress(peer->worker));
    close_by_force(peer);
}

static void same_error_a_million_times_is_logged_once_and_counted(test_peer_t *peer)
{
    static const char garbage[1024];
    ucp_rkey_h rkey;
    int lines = 0;

    watch_log();
    for (int i = 0; i < 1000000; i++)
        CHECK(ucp_ep_rkey_unpack(peer->ep, garbage, &rkey) != UCS_OK);
    const char *log = watched_log();
    for (const char *letter = log; *letter != '\0'; letter++)
        lines += *letter == '\n';
    CHECK_EQ(2, lines);
    CHECK_CONTAINS("999999", log);
}

#define UNDETECTED  .skiff_only = "UCX notices late or never"
#define NO_FALLBACK .skiff_only = "UCX gives an I/O error"

static const suite_case_t cases[] = {
    CASE(operations_with_a_killed_peer_end_in_errors, PAIRS | PEER_ERRORS, "peer-mode"),
    CASE(operations_with_a_killed_peer_end_in_errors, PAIRS | NO_CMA, "default-mode", UNDETECTED),
    CASE(operations_with_a_killed_peer_end_in_errors, PAIRS | NO_CMA, "child-lives", LEAVES_CHILD,
         UNDETECTED),
    CASE(peer_killed_halfway_leaves_no_operation_pending, TCP | PEER_ERRORS),
    CASE(peer_killed_halfway_leaves_no_operation_pending, SHM | NO_CMA, UNDETECTED),
    CASE(stream_does_not_go_on_past_lost_bytes, PAIRS | PEER_ERRORS,
         .setting = "UCX_UNEXPECTED_BUDGET=1M", .skiff_only = "UCX has no such budget"),
    CASE(error_handler_may_close_the_endpoint, PAIRS | PEER_ERRORS),
    CASE(death_wakes_a_sleeping_worker, TCP | PEER_ERRORS | WAKEUP),
    CASE(death_wakes_a_sleeping_worker, SHM | WAKEUP, UNDETECTED),
    CASE(peer_killed_while_waking_a_worker_does_not_leave_it_asleep, SHM | WAKEUP, UNDETECTED),
    CASE(address_of_a_destroyed_worker_gives_an_error, PAIRS | PEER_ERRORS | UNCONNECTED),
    CASE(cross_memory_attach_may_be_denied_from_the_start, SHM | UNOPENED),
    CASE(cross_memory_attach_may_be_denied_later, SHM, "receiver-first", TAG_EXPECTED, NO_FALLBACK),
    CASE(cross_memory_attach_may_be_denied_later, SHM, "sender-first", TAG_UNEXPECTED, NO_FALLBACK),
    CASE(cross_memory_attach_may_be_denied_later, SHM, "put", PUT, NO_FALLBACK),
    CASE(cross_memory_attach_may_be_denied_later, SHM, "get", GET, NO_FALLBACK),
    CASE(forked_children_work_and_leave_the_parent_unharmed, PAIRS,
         .skiff_only = "UCX may hang in the child"),
    CASE(child_may_destroy_what_it_inherited, PAIRS,
         .skiff_only = "UCX shares its sockets with the child"),
    CASE(busy_peer_is_not_declared_dead, TCP | PEER_ERRORS, .setting = "UCX_TCP_PEER_TIMEOUT=2s",
         .skiff_only = "UCX has no such timeout"),
    CASE(simultaneous_connects_end_in_one_socket, PAIRS | UNOPENED | UNCONNECTED,
         .skiff_only = "UCX has no socket for shared memory, and may have several for TCP"),
    CASE(signals_stay_with_the_application, PAIRS | UNOPENED, .skiff_only = "UCX handles SIGHUP"),
    CASE(writing_to_a_dying_peer_raises_no_sigpipe, PAIRS | PEER_ERRORS),
    CASE(same_error_a_million_times_is_logged_once_and_counted, SELF,
         .skiff_only = "UCX logs each"),
};

SUITE_MAIN(cases)
