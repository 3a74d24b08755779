/* Sleeping on a worker: no wakeup is lost, and an idle worker stays asleep. */
#include "steps.h"

#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    BY_POLL,
    BY_WAIT
};

static int descriptor_of(const test_peer_t *peer)
{
    int fd;

    CHECK_OK(ucp_worker_get_efd(peer->worker, &fd));
    return fd;
}

static bool is_readable(int fd, double seconds)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(seconds * 1000)) > 0;
}

/* True if the worker may now sleep. */
static bool try_arm(const test_peer_t *peer)
{
    ucs_status_t status = ucp_worker_arm(peer->worker);

    if (status != UCS_ERR_BUSY)
        CHECK_OK(status);
    return status == UCS_OK;
}

static void drain_and_arm(const test_peer_t *peer)
{
    WAIT_UNTIL(ucp_worker_progress(peer->worker) == 0 && try_arm(peer), 0);
}

static void sleep_until_done(test_peer_t *peer, ucs_status_ptr_t request)
{
    for (double deadline = test_deadline(); is_pending(request);) {
        if (ucp_worker_progress(peer->worker) > 0 || !is_pending(request))
            continue;
        if (suite_case->arg == BY_WAIT)
            CHECK_OK(ucp_worker_wait(peer->worker));
        else if (try_arm(peer) && !is_readable(descriptor_of(peer), deadline - test_now()))
            FAIL("the worker was armed, but its descriptor never became readable");
        test_turn(__FILE__, __LINE__, "a request", deadline, false);
    }
}

static void ping_pong_loses_no_wakeup(test_peer_t *peer)
{
    for (ucp_tag_t turn = 0; turn < 2000; turn++) {
        size_t length = turn % 101 == 100 ? MIB : turn % 11 == 10 ? 30 * KIB : 8;
        bool serves = peer->sends == (turn % 2 == 0);
        message_t *message = (serves ? start_send : start_receive)(peer, turn, length);

        test_trying("turn %d: %s %zu bytes", (int)turn, serves ? "sending" : "receiving", length);
        sleep_until_done(peer, message->request);
        (serves ? finish_send : finish_receive)(peer, message);
    }
}

static void blocked_sender_wakes_when_there_is_room(test_peer_t *peer)
{
    enum {
        COUNT = 10000
    };
    static message_t *messages[COUNT];

    round_trip(peer);
    test_peer_sleep(peer);
    for (size_t i = 0; i < COUNT; i++)
        messages[i] = (peer->sends ? start_send : start_receive)(peer, i, 2000);
    test_peer_sleep(peer);
    for (size_t i = 0; i < COUNT; i++) {
        sleep_until_done(peer, messages[i]->request);
        (peer->sends ? finish_send : finish_receive)(peer, messages[i]);
    }
}

static void own_message_is_not_slept_through(test_peer_t *peer)
{
    for (size_t length = 8; length <= LARGE; length *= 256) {
        message_t *receive = start_receive(peer, 1, length);
        message_t *send = start_send(peer, 1, length);

        sleep_until_done(peer, receive->request);
        sleep_until_done(peer, send->request);
        finish_receive(peer, receive);
        finish_send(peer, send);
    }
}

static void idle_worker_stays_asleep(test_peer_t *peer)
{
    const char *fabric = getenv("SKIFF_TEST_FABRIC");
    int wakeups = 0;

    if (fabric != NULL && strcmp(fabric, "efa") == 0)
        test_skip("this provider has no descriptor to sleep on");
    round_trip(peer);
    do {
        /* Stragglers and a keepalive may wake it, but not again and again. */
        CHECK(wakeups++ < 10);
        drain_and_arm(peer);
    } while (is_readable(descriptor_of(peer), 0.05));
}

static void *signal_worker(void *worker)
{
    CHECK_OK(ucp_worker_signal(worker));
    return NULL;
}

static void signal_wakes_the_worker_and_is_not_lost(test_peer_t *peer)
{
    pthread_t thread;

    drain_and_arm(peer);
    signal_worker(peer->worker);
    CHECK(is_readable(descriptor_of(peer), 0));
    CHECK_STATUS(UCS_ERR_BUSY, ucp_worker_arm(peer->worker));
    for (int i = 0; i < 100; i++) {
        drain_and_arm(peer);
        CHECK_EQ(0, pthread_create(&thread, NULL, signal_worker, peer->worker));
        CHECK_OK(ucp_worker_wait(peer->worker));
        pthread_join(thread, NULL);
    }
}

static void events_reach_the_users_own_epoll_set(test_peer_t *peer)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_EVENT_FD |
                                                UCP_WORKER_PARAM_FIELD_USER_DATA,
                                  .event_fd = epoll_create1(EPOLL_CLOEXEC),
                                  .user_data = peer};
    struct epoll_event event;

    ucp_worker_destroy(peer->worker);
    CHECK_OK(ucp_worker_create(peer->context, &params, &peer->worker));
    test_peer_connect(peer);
    round_trip(peer);
    drain_and_arm(peer);
    test_peer_sleep(peer);
    if (peer->sends) {
        finish_send(peer, start_send(peer, 1, 8));
    } else {
        WAIT_UNTIL(epoll_wait(params.event_fd, &event, 1, 100) == 1, 0);
        CHECK(event.data.ptr == peer);
        finish_receive(peer, start_receive(peer, 1, 8));
    }
}

static void wait_mem_returns_after_a_put(test_peer_t *peer)
{
    static volatile uint64_t word;
    region_t region = region_open(peer, peer->receives, (void *)&word, sizeof(word));

    if (peer->sends) {
        CHECK_OK(ucp_put(peer->ep, &(uint64_t){1}, sizeof(word), region.address, region.rkey));
        flush(peer);
    }
    for (double deadline = test_deadline(); peer->receives && word != 1;) {
        if (ucp_worker_progress(peer->worker) == 0 && word != 1)
            ucp_worker_wait_mem(peer->worker, (void *)&word);
        test_turn(__FILE__, __LINE__, "the put", deadline, false);
    }
    region_close(peer, &region);
}

static const suite_case_t cases[] = {
    CASE(ping_pong_loses_no_wakeup, PAIRS | NO_CMA | WAKEUP, "poll", BY_POLL),
    CASE(ping_pong_loses_no_wakeup, PAIRS | WAKEUP, "wait", BY_WAIT),
    CASE(blocked_sender_wakes_when_there_is_room, PAIRS | WAKEUP),
    CASE(own_message_is_not_slept_through, SELF | WAKEUP),
    CASE(idle_worker_stays_asleep, LINKS | WAKEUP),
    CASE(signal_wakes_the_worker_and_is_not_lost, SELF | WAKEUP),
    CASE(events_reach_the_users_own_epoll_set, PAIRS | WAKEUP | UNCONNECTED),
    CASE(wait_mem_returns_after_a_put, PAIRS | WAKEUP),
};

SUITE_MAIN(cases)
