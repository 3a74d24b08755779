/* Callers that are not our peers: noise, idle connections, guessed proofs and UCX itself.
 * All of them call this process's own ports, on loopback. */
#include "foreign_peer.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum {
    STRANGERS_MAX = 256,
    CROWD = 400,
    GREETING_TYPE_AT = 7
};

static int call(const struct sockaddr_in *port)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    CHECK_EQ(htonl(INADDR_LOOPBACK), port->sin_addr.s_addr);
    CHECK_EQ(0, connect(fd, (const struct sockaddr *)port, sizeof(*port)));
    return fd;
}

static bool has_news(int fd)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 0) == 1;
}

static void expect_silent_hang_up(test_peer_t *peer, int fd)
{
    IDLE_UNTIL(peer->worker, has_news(fd));
    CHECK(recv(fd, &(char){0}, 1, 0) <= 0);
    close(fd);
}

static void check_untouched(test_peer_t *peer, const server_t *server)
{
    ucp_worker_progress(peer->worker);
    CHECK(ucp_tag_probe_nb(peer->worker, 0, 0, 0, &legacy.info) == NULL);
    CHECK_EQ(0, server->requests);
    ucp_listener_destroy(server->listener);
}

/* The worker's port, and a listener's. */
static void open_ports(test_peer_t *peer, server_t *server, struct sockaddr_in *ports)
{
    CHECK_OK(server_open(server, peer->worker, "127.0.0.1"));
    CHECK_EQ(2, find_listening(ports, 2));
}

static void noise_and_silence_are_dropped_without_a_word(test_peer_t *peer)
{
    static const char http[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    struct sockaddr_in ports[2];
    char noise[3000];
    server_t server;
    int fds[2 * 4];

    open_ports(peer, &server, ports);
    const int descriptors = count_entries("/proc/self/fd");
    test_fill(noise, sizeof(noise), test_seed());
    const struct iovec words[] = {
        {noise, sizeof(noise)}, {(void *)http, strlen(http)}, {"Skiff", 5}, {"", 0}};
    watch_log();
    for (size_t i = 0; i < TEST_COUNT(fds); i++) {
        fds[i] = call(&ports[i % 2]);
        send(fds[i], words[i / 2].iov_base, words[i / 2].iov_len, MSG_NOSIGNAL);
    }
    for (size_t i = 0; i < TEST_COUNT(fds); i++)
        expect_silent_hang_up(peer, fds[i]);
    CHECK_EQ(0, strlen(watched_log()));
    IDLE_UNTIL(peer->worker, count_entries("/proc/self/fd") == descriptors);
    check_untouched(peer, &server);
}

/* The argument is how many descriptors the called end has to spare, or 0 for plenty. */
static void idle_crowd_is_bounded_and_keeps_no_peer_out(test_peer_t *peer)
{
    const int descriptors = count_entries("/proc/self/fd");
    struct sockaddr_in ports[2];
    struct rlimit limit;
    server_t server;
    int fds[CROWD];

    serve(peer, &server, "127.0.0.1");
    CHECK_EQ(1 + peer->receives, find_listening(ports, 2));
    test_peer_share(peer, peer->receives, ports, sizeof(ports));
    CHECK_EQ(0, getrlimit(RLIMIT_NOFILE, &limit));
    if (peer->receives && suite_case->arg != 0)
        CHECK_EQ(0, setrlimit(RLIMIT_NOFILE,
                              &(struct rlimit){descriptors + suite_case->arg, limit.rlim_max}));
    test_peer_barrier(peer);
    for (int i = 0; peer->sends && i < CROWD; i++)
        fds[i] = call(&ports[i % 2]);
    if (peer->sends)
        IDLE_UNTIL(peer->worker, has_news(fds[0]));

    test_peer_connect(peer);
    if (peer->sends)
        finish_send(peer, start_send(peer, 1, LARGE));
    else
        finish_receive(peer, start_receive(peer, 1, LARGE));
    test_peer_t client = *peer;
    connect_by_listener(&client, &server);
    CHECK_EQ(0, setrlimit(RLIMIT_NOFILE, &limit));
    if (peer->receives)
        CHECK(count_entries("/proc/self/fd") <= descriptors + STRANGERS_MAX + 8);
    CHECK_EQ(peer->receives, server.requests);
    try_operations(peer, KIB);
    close_by_force(&client);
}

/* Returns the length of what a worker says first, by taking over the port of one that has gone. */
static size_t overhear_hello(test_peer_t *peer, char *hello, size_t room)
{
    ucp_worker_h gone = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
    int trap = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in ports[2];
    ucp_address_t *address;
    size_t size;

    CHECK_EQ(2, find_listening(ports, 2));
    CHECK_OK(ucp_worker_get_address(gone, &address, &size));
    ucp_worker_destroy(gone);
    if (bind(trap, (struct sockaddr *)&ports[1], sizeof(ports[1])) != 0)
        test_skip("another program has taken the port");
    CHECK_EQ(0, listen(trap, 1));
    peer->ep = test_peer_endpoint(peer, address);
    ucp_worker_release_address(peer->worker, address);
    int caller = accept(trap, NULL, NULL);
    ssize_t length = recv(caller, hello, room, 0);
    CHECK(length > GREETING_TYPE_AT);
    close_by_force(peer);
    close(caller);
    close(trap);
    return (size_t)length;
}

static void caller_without_the_secret_is_not_let_in(test_peer_t *peer)
{
    struct sockaddr_in ports[2];
    char hello[512];
    char answer[512];
    server_t server;
    const size_t length = overhear_hello(peer, hello, sizeof(hello));

    open_ports(peer, &server, ports);
    for (char type = 0; type < 16; type++) {
        int fd = call(&ports[0]);

        test_trying("the worker's own challenge, sent back as a greeting of type %d", type);
        CHECK_EQ(length, send(fd, hello, length, MSG_NOSIGNAL));
        CHECK_EQ(length, recv(fd, answer, length, MSG_WAITALL));
        answer[GREETING_TYPE_AT] = type;
        CHECK_EQ(length, send(fd, answer, length, MSG_NOSIGNAL));
        expect_silent_hang_up(peer, fd);
    }
    check_untouched(peer, &server);
}

/* Starts foreign_peer on UCX, as a client of `server` unless that is NULL. */
static pid_t start_ucx(test_peer_t *peer, const char *prefix, const server_t *server,
                       foreign_card_t *card)
{
    char program[PATH_MAX] = "";
    char libraries[PATH_MAX];
    char port[8];
    int ends[2];

    CHECK(readlink("/proc/self/exe", program, sizeof(program) - 32) > 0);
    memcpy(strrchr(program, '/'), "/foreign_peer", sizeof("/foreign_peer"));
    snprintf(libraries, sizeof(libraries), "LD_LIBRARY_PATH=%s/lib:%s/lib64", prefix, prefix);
    snprintf(port, sizeof(port), "%d", server ? ntohs(server->address.sin_port) : 0);
    char *settings[] = {libraries,
                        "UCX_NET_DEVICES=lo",
                        "UCX_TLS=tcp,self",
                        "UCX_MEM_EVENTS=n",
                        "UCX_LOG_FILE=stderr",
                        "SKIFF_TEST_PATIENCE=100",
                        NULL};
    CHECK_EQ(0, pipe2(ends, O_CLOEXEC));
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], FOREIGN_CARD_FD);
        execve(program, (char *[]){program, server ? port : NULL, NULL}, settings);
        _exit(TEST_FAILED);
    }
    close(ends[1]);
    IDLE_UNTIL(peer->worker, has_news(ends[0]));
    CHECK_EQ(sizeof(*card), read(ends[0], card, sizeof(*card)));
    close(ends[0]);
    return child;
}

enum {
    ADDRESS,
    SERVER,
    CLIENT
};

static void peer_that_runs_ucx_draws_one_error_that_says_so(test_peer_t *peer)
{
    static foreign_card_t card;
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (void *)card.address};
    server_t server;
    const char *prefix = getenv("REFERENCE_UCX");

    if (prefix == NULL || prefix[0] == '\0')
        test_skip("needs UCX 1.22: configure with --with-reference-ucx");
    CHECK_OK(server_open(&server, peer->worker, "127.0.0.1"));
    watch_log();
    pid_t ucx = start_ucx(peer, prefix, suite_case->arg == CLIENT ? &server : NULL, &card);
    if (suite_case->arg == ADDRESS) {
        CHECK_STATUS(UCS_ERR_INVALID_ADDR, test_peer_try_endpoint(peer, params, &peer->ep));
    } else if (suite_case->arg == SERVER) {
        CHECK_OK(client_connect(peer, &card.server));
        IDLE_UNTIL(peer->worker, peer->errors == 1);
        close_by_force(peer);
    }
    const char *log = watched_log();
    CHECK_CONTAINS("UCX itself", log);
    CHECK(strchr(log, '\n') == log + strlen(log) - 1);
    test_trying("the process that runs UCX, which must be unharmed");
    CHECK_EQ(0, waitpid(ucx, NULL, WNOHANG));
    kill(ucx, SIGKILL);
    waitpid(ucx, NULL, 0);
    check_untouched(peer, &server);
}

#define ALONE     (SELF | UNCONNECTED | PEER_ERRORS)
#define UNGUARDED .skiff_only = "UCX does not authenticate its connections"
#define FOREIGN   .skiff_only = "UCX is not foreign to itself"
#define IMPATIENT .setting = "UCX_TCP_PEER_TIMEOUT=1s"

static const suite_case_t cases[] = {
    CASE(noise_and_silence_are_dropped_without_a_word, ALONE, IMPATIENT, UNGUARDED),
    CASE(idle_crowd_is_bounded_and_keeps_no_peer_out, TCP | UNCONNECTED, UNGUARDED),
    CASE(idle_crowd_is_bounded_and_keeps_no_peer_out, TCP | UNCONNECTED, "few-descriptors", 100,
         UNGUARDED),
    CASE(caller_without_the_secret_is_not_let_in, ALONE, UNGUARDED),
    CASE(peer_that_runs_ucx_draws_one_error_that_says_so, ALONE, "address", ADDRESS, FOREIGN),
    CASE(peer_that_runs_ucx_draws_one_error_that_says_so, ALONE, "server", SERVER, IMPATIENT,
         FOREIGN),
    CASE(peer_that_runs_ucx_draws_one_error_that_says_so, ALONE, "client", CLIENT, FOREIGN),
};

SUITE_MAIN(cases)
