/* Ranks on one host that are walled off from each other: namespaces, users, /dev/shm and Yama. */
#include "stage.h"

#include <fcntl.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>

/* Beside the CLONE_NEW bits. */
enum {
    OWN_PROC = 1,
    NO_PROC = 2
};

/* Both ends. Returns whether the sending end could have stored into the memory directly. */
static bool put_into_allocated_memory(test_peer_t *peer)
{
    static char data[64 * KIB];
    /* Each end has memory at the same address and descriptor, which a wrong guess would hit. */
    region_t first = region_open(peer, peer->receives, NULL, sizeof(data));
    region_t second = region_open(peer, peer->sends, NULL, sizeof(data));
    const region_t *own = peer->receives ? &first : &second;
    const region_t *theirs = peer->receives ? &second : &first;
    void *pointer;

    test_fill(data, sizeof(data), peer->sends);
    WAIT_OK(peer->worker,
            ucp_put_nbx(peer->ep, data, sizeof(data), theirs->address, theirs->rkey, &test_plain));
    flush(peer);
    test_peer_barrier(peer);
    CHECK(test_matches(own->local, sizeof(data), peer->receives));
    bool is_direct = ucp_rkey_ptr(theirs->rkey, theirs->address, &pointer) == UCS_OK;
    region_close(peer, &first);
    region_close(peer, &second);
    return is_direct;
}

static void work_in_container(int rank, void *arg)
{
    test_peer_t *peer = arg;

    (void)rank;
    if (suite_case->arg & (OWN_PROC | NO_PROC))
        mount_over("/proc", suite_case->arg & OWN_PROC ? "proc" : "tmpfs", NULL);
    suite_open(peer);
    bool is_direct = put_into_allocated_memory(peer);
    try_operations(peer, MIB);
    if (test_is_skiff()) {
        check_path(peer->ep, "posix/memory");
        CHECK_EQ(!(suite_case->arg & (CLONE_NEWPID | CLONE_NEWUSER)), is_direct);
    }
    test_peer_close(peer);
    /* A leak checker cannot stop the world from in here. */
    _exit(TEST_PASSED);
}

/* In new PID namespaces both ranks are process 1, and their buffers lie at the same addresses. */
static void ranks_in_separate_namespaces_share_memory(test_peer_t *peer)
{
    const int kinds = (int)suite_case->arg & ~(OWN_PROC | NO_PROC);
    char users[32];

    snprintf(users, sizeof(users), "0 %u 1", geteuid());
    enter_namespaces(kinds);
    if (kinds & CLONE_NEWUSER)
        write_file("/proc/self/uid_map", users);
    if (kinds & CLONE_NEWNS)
        mount_over("/dev/shm", "tmpfs", NULL);
    _exit(test_run_processes(1, work_in_container, peer));
}

static void run_pair(void (*body)(test_peer_t *peer, void *arg))
{
    const int verdict = test_peer_run(2, body, NULL);

    if (verdict != TEST_PASSED)
        _exit(verdict);
}

static void work_and_die(test_peer_t *peer, void *arg)
{
    (void)arg;
    suite_open(peer);
    try_operations(peer, MIB);
    put_into_allocated_memory(peer);
    region_open(peer, peer->receives, NULL, LARGE);
    check_path(peer->ep, "/memory");
    test_peer_sleep(peer);
    test_die();
}

static void killed_ranks_leave_no_shared_memory(test_peer_t *peer)
{
    struct shm_info segments;

    (void)peer;
    enter_namespaces(CLONE_NEWNS | CLONE_NEWIPC);
    mount_over("/dev/shm", "tmpfs", NULL);
    run_pair(work_and_die);
    CHECK_EQ(0, count_entries("/dev/shm"));
    CHECK(shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) >= 0);
    CHECK_EQ(0, segments.used_ids);
}

static void dev_shm_may_be_nearly_full(test_peer_t *peer)
{
    (void)peer;
    enter_namespaces(CLONE_NEWNS);
    mount_over("/dev/shm", "tmpfs", "size=64m");
    CHECK_EQ(0, posix_fallocate(creat("/dev/shm/filler", 0600), 0, 64 * MIB - 8 * KIB));
    run_pair(work_and_die);
}

enum {
    BY_ADDRESS,
    BY_LISTENER
};

static void another_user_gets_tcp_and_no_memory(test_peer_t *peer)
{
    server_t server;

    become_user(peer->receives);
    suite_open(peer);
    if (suite_case->arg == BY_LISTENER) {
        serve(peer, &server, "127.0.0.1");
        connect_by_listener(peer, &server);
    } else {
        test_peer_connect(peer);
    }
    CHECK(!put_into_allocated_memory(peer));
    try_operations(peer, MIB);
    check_path(peer->ep, "tcp/lo");
}

static unsigned long named_tracer;

/* Stands between the library and the kernel, which need not have Yama. */
int prctl(int option, ...)
{
    unsigned long values[4];
    va_list args;

    va_start(args, option);
    for (size_t i = 0; i < TEST_COUNT(values); i++)
        values[i] = va_arg(args, unsigned long);
    va_end(args);
    if (option == PR_SET_PTRACER)
        named_tracer = values[0];
    return (int)syscall(SYS_prctl, option, values[0], values[1], values[2], values[3]);
}

static void under_yama_only_the_parent_is_named_as_tracer(test_peer_t *peer)
{
    (void)peer;
    enter_namespaces(CLONE_NEWNS);
    mount_over("/proc/sys/kernel", "tmpfs", NULL);
    arrange("mkdir /proc/sys/kernel/yama");
    write_file("/proc/sys/kernel/yama/ptrace_scope", "0\n");
    test_move_one_message(8);
    CHECK_EQ(0, named_tracer);
    write_file("/proc/sys/kernel/yama/ptrace_scope", "1\n");
    test_move_one_message(8);
    CHECK_EQ(getppid(), (pid_t)named_tracer);
}

#define APART(...)  CASE(ranks_in_separate_namespaces_share_memory, SHM | UNOPENED, __VA_ARGS__)
#define OTHER_USER  (SHM | UNOPENED | UNCONNECTED)
#define NO_FALLBACK .skiff_only = "UCX insists on shared memory, and fails"

static const suite_case_t cases[] = {
    APART("ipc", CLONE_NEWIPC),
    APART("mount", CLONE_NEWNS),
    APART("user", CLONE_NEWUSER),
    APART("pid", CLONE_NEWPID),
    APART("pid-without-proc", CLONE_NEWPID | CLONE_NEWNS | NO_PROC,
          .skiff_only = "UCX needs /proc"),
    APART("container", CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | OWN_PROC),
    CASE(killed_ranks_leave_no_shared_memory, BARE),
    CASE(dev_shm_may_be_nearly_full, BARE),
    CASE(another_user_gets_tcp_and_no_memory, OTHER_USER, "address", BY_ADDRESS, NO_FALLBACK),
    CASE(another_user_gets_tcp_and_no_memory, OTHER_USER, "listener", BY_LISTENER, NO_FALLBACK),
    CASE(under_yama_only_the_parent_is_named_as_tracer, BARE,
         .skiff_only = "UCX lets any process trace it"),
};

SUITE_MAIN(cases)
