/* Two hosts, each a network namespace: awkward addresses, cut links and lost packets.
 * The sending end is host 1 and the receiving end host 2. A cable joins their devices `eth`. */
#include "stage.h"

#include <arpa/inet.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>

#define PLAIN_NETWORK "ip addr add 10.1.0.$ME/24 dev eth"
#define DROP(packets) "nft 'add rule inet t in iifname eth " packets " drop'"

/* Both ends. `network` gives the addresses, and may use $ME, $PEER and a device `side` that has a
 * carrier, comes before `eth` and leads nowhere. Returns the other end's process. */
static pid_t make_hosts(test_peer_t *peer, const char *network)
{
    pid_t pids[] = {getpid(), getpid()};

    /* To UCX these are still one host, on which it would share memory. */
    if (test_is_skiff())
        unsetenv("UCX_TLS");
    unsetenv("UCX_NET_DEVICES");
    enter_namespaces(CLONE_NEWNET | CLONE_NEWNS);
    mount_over("/sys", "sysfs", NULL);
    arrange("ip link add name side type veth peer name nowhere\n"
            "for device in lo side nowhere; do ip link set $device up; done");
    test_peer_share(peer, peer->sends, &pids[0], sizeof(pid_t));
    test_peer_share(peer, peer->receives, &pids[1], sizeof(pid_t));
    if (peer->sends)
        arrange("ip link add name eth type veth peer name eth netns %d", pids[1]);
    test_peer_sleep(peer);
    arrange("ip link set eth up");
    test_peer_sleep(peer);
    arrange("ME=%d PEER=%d\n%s\nuntil ip link show eth | grep -q 'state UP'; do sleep 0.02; done",
            1 + peer->receives, 1 + peer->sends, network);
    test_peer_sleep(peer);
    return pids[peer->sends];
}

/* Both ends at once, so that both skip where there is no nftables. Allows DROP. */
static pid_t make_hosts_with_firewall(test_peer_t *peer)
{
    return make_hosts(peer, PLAIN_NETWORK
                      "\nnft 'add table inet t\n"
                      "add chain inet t in { type filter hook input priority 0; }\n"
                      "add rule inet t in numgen inc mod 2 == 1 meta length > 1 continue'");
}

enum {
    SAME_BRIDGE,
    OVERLAY,
    NO_CARRIER,
    BLACK_HOLE,
    IPV6_ONLY
};

static const char *const networks[] = {
    [SAME_BRIDGE] = "ip addr add 172.17.0.1/16 dev side; " PLAIN_NETWORK,
    [OVERLAY] = "ip addr add 10.$ME.7.7/32 dev eth; ip route add 10.$PEER.7.7 dev eth",
    [NO_CARRIER] = "ip link set nowhere down; ip addr add 10.9.0.$ME/24 dev side; " PLAIN_NETWORK,
    [BLACK_HOLE] = "ip addr add 10.9.0.$ME/24 dev side\n"
                   "ip neigh add 10.9.0.$PEER lladdr 02:00:00:00:00:01 dev side; " PLAIN_NETWORK,
    [IPV6_ONLY] = "ip addr del 127.0.0.1/8 dev lo; ip addr add fd00::$ME/64 dev eth nodad",
};

static void hosts_find_the_route_that_works(test_peer_t *peer)
{
    make_hosts(peer, networks[suite_case->arg]);
    suite_open(peer);
    try_operations(peer, MIB);
    check_path(peer->ep, "tcp/eth");
}

/* On host 1, host 2's likeliest address and port lead to a local worker. */
static void another_worker_at_the_address_gets_nothing(test_peer_t *peer)
{
    test_peer_t decoy = {0};

    make_hosts(
        peer,
        "ip addr add 10.9.0.$ME/24 dev side; ip addr add 10.9.0.$PEER/32 dev lo; " PLAIN_NETWORK);
    setenv("UCX_NET_DEVICES", "lo", 1);
    decoy.context = test_context_new(UCP_FEATURE_TAG, NULL);
    decoy.worker = test_worker_new(decoy.context, UCS_THREAD_MODE_SINGLE);
    setenv("UCX_NET_DEVICES", "side,eth", 1);
    suite_open(peer);
    try_operations(peer, KIB);
    check_path(peer->ep, "tcp/eth");
    ucp_worker_progress(decoy.worker);
    CHECK(ucp_tag_probe_nb(decoy.worker, 0, 0, 0, &legacy.info) == NULL);
    ucp_worker_destroy(decoy.worker);
    ucp_cleanup(decoy.context);
}

static void loopback_is_not_tried_between_hosts(test_peer_t *peer)
{
    char address[4096] = "";
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (void *)address};
    ucp_address_t *own;
    size_t length;

    make_hosts(peer, "");
    suite_open(peer);
    CHECK_OK(ucp_worker_get_address(peer->worker, &own, &length));
    memcpy(address, own, length);
    ucp_worker_release_address(peer->worker, own);
    test_peer_share(peer, peer->receives, address, sizeof(address));
    if (peer->sends) {
        watch_log();
        CHECK_STATUS(UCS_ERR_UNREACHABLE, test_peer_try_endpoint(peer, params, &peer->ep));
        CHECK_CONTAINS("another host", watched_log());
    }
}

static void workers_listen_only_where_they_are_told(test_peer_t *peer)
{
    struct sockaddr_in found[8];
    ucp_worker_h second;
    ucp_worker_h third;

    make_hosts(peer, "ip addr add 10.9.0.$ME/24 dev side; " PLAIN_NETWORK);
    setenv("UCX_NET_DEVICES", peer->sends ? "eth" : "^lo,side", 1);
    suite_open(peer);
    second = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
    CHECK_EQ(2, find_listening(found, TEST_COUNT(found)));
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(inet_addr(peer->sends ? "10.1.0.1" : "10.1.0.2"), found[i].sin_addr.s_addr);
        CHECK_EQ(5000 + i, ntohs(found[i].sin_port));
    }
    watch_log();
    CHECK_STATUS(UCS_ERR_BUSY, ucp_worker_create(peer->context, &(ucp_worker_params_t){0}, &third));
    CHECK_CONTAINS("PORT_RANGE", watched_log());
    ucp_worker_destroy(second);
    try_operations(peer, KIB);
}

enum {
    DROPPED,
    UNPLUGGED
};

static void sleep_until_error(test_peer_t *peer, const test_peer_t *failing)
{
    for (double deadline = test_deadline(); failing->errors == 0;) {
        if (ucp_worker_progress(peer->worker) == 0 && failing->errors == 0)
            CHECK_OK(ucp_worker_wait(peer->worker));
        test_turn(__FILE__, __LINE__, "the error handler", deadline, true);
    }
}

/* The wait for each error is shorter than the default timeout. */
static void cut_link_ends_endpoints_in_every_state(test_peer_t *peer)
{
    static const char *const states[] = {"idle", "sending", "not yet connected",
                                         "waiting for a server", "asking a server"};
    test_peer_t ends[TEST_COUNT(states)];
    server_t server;

    make_hosts_with_firewall(peer);
    suite_open(peer);
    for (size_t i = 0; i < TEST_COUNT(ends); i++)
        ends[i] = *peer;
    for (size_t i = 0; i < 2; i++) {
        test_peer_connect(&ends[i]);
        round_trip(&ends[i]);
    }
    serve(peer, &server, "10.1.0.2");
    if (peer->sends)
        CHECK_OK(client_connect(&ends[3], &server.address));
    else
        PROGRESS_UNTIL(peer->worker, server.request != NULL);
    test_peer_barrier(peer);
    if (suite_case->arg == DROPPED)
        arrange(DROP(""));
    else if (peer->receives)
        arrange("ip link set eth down");
    test_peer_barrier(peer);

    message_t *send = start_send(&ends[1], 1, LARGE);
    test_peer_connect(&ends[2]);
    message_t *first = start_send(&ends[2], 2, LARGE);
    if (peer->sends)
        CHECK_OK(client_connect(&ends[4], &server.address));
    for (size_t i = 0; i < (peer->sends ? TEST_COUNT(ends) : 3); i++) {
        test_trying("an endpoint that is %s", states[i]);
        sleep_until_error(peer, &ends[i]);
        close_by_force(&ends[i]);
    }
    CHECK(UCS_STATUS_IS_ERR(WAIT(peer->worker, send->request)));
    CHECK(UCS_STATUS_IS_ERR(WAIT(peer->worker, first->request)));
    message_free(send);
    message_free(first);
    if (peer->receives) {
        ucp_listener_reject(server.listener, server.request);
        ucp_listener_destroy(server.listener);
    }
}

enum {
    RESUMES,
    IS_CUT_OFF
};

static void progress_for(test_peer_t *peer, double seconds)
{
    const double end = test_now() + seconds;

    IDLE_UNTIL(peer->worker, test_now() > end);
}

/* A stopped process reads nothing, not even on a thread of the library's, so the window shuts. */
static void stopped_peer_counts_as_alive_while_its_host_answers(test_peer_t *peer)
{
    const size_t length = 32 * MIB;
    const pid_t other = make_hosts_with_firewall(peer);
    test_buffer_t data = test_buffer_new(TEST_HOST, length);

    suite_open(peer);
    round_trip(peer);
    test_buffer_fill(&data, peer->sends ? 1 : BLANK);
    region_t region = region_open(peer, peer->receives, data.data, length);
    if (peer->sends) {
        arrange("kill -STOP %d; until grep -q stopped /proc/%d/status; do sleep 0.01; done", other,
                other);
        void *put =
            ucp_put_nbx(peer->ep, data.data, length, region.address, region.rkey, &test_plain);
        progress_for(peer, suite_case->arg == RESUMES ? 3.5 : 0.5);
        CHECK_EQ(0, peer->errors);
        if (suite_case->arg == IS_CUT_OFF) {
            arrange(DROP(""));
            IDLE_UNTIL(peer->worker, peer->errors == 1);
            CHECK(UCS_STATUS_IS_ERR(WAIT(peer->worker, put)));
        }
        kill(other, SIGCONT);
        if (suite_case->arg == RESUMES) {
            WAIT_OK(peer->worker, put);
            flush(peer);
        }
    }
    poll(&(struct pollfd){.fd = peer->channel, .events = POLLIN}, 1, peer->sends ? 0 : -1);
    test_peer_barrier(peer);
    if (suite_case->arg == RESUMES)
        CHECK(test_buffer_matches(&data, 1));
    region_close(peer, &region);
    close_by_force(peer);
    test_buffer_free(&data);
}

static void lost_packets_change_no_byte(test_peer_t *peer)
{
    make_hosts_with_firewall(peer);
    arrange(DROP("numgen inc mod 23 == 1"));
    suite_open(peer);
    try_operations(peer, 2 * MIB);
}

/* Host 2 loses all that host 1 sends until host 1 has begun to leave, and keeps talking to it. */
static void completed_sends_outlive_their_worker(test_peer_t *peer)
{
    make_hosts_with_firewall(peer);
    suite_open(peer);
    round_trip(peer);
    if (peer->receives)
        arrange(DROP("meta length > 1000"));
    test_peer_sleep(peer);
    if (peer->sends) {
        finish_send(peer, start_send(peer, 1, 1200));
        test_peer_sleep(peer);
        ucp_worker_destroy(peer->worker);
        ucp_cleanup(peer->context);
        peer->worker = NULL;
        return;
    }
    test_peer_sleep(peer);
    usleep(100000);
    message_t *chatter = start_send(peer, 2, 8);
    WAIT(peer->worker, chatter->request);
    message_free(chatter);
    arrange("nft flush ruleset");
    finish_receive(peer, start_receive(peer, 1, 1200));
    peer->channel = -1;
    close_by_force(peer);
}

#define HOSTS     (TCP | UNOPENED)
#define IMPATIENT .setting = "UCX_TCP_PEER_TIMEOUT=2s", .skiff_only = "UCX has no such timeout"

static const suite_case_t cases[] = {
    CASE(hosts_find_the_route_that_works, HOSTS, "same-bridge", SAME_BRIDGE,
         .skiff_only = "UCX finds the peer unreachable"),
    CASE(hosts_find_the_route_that_works, HOSTS, "overlay", OVERLAY),
    CASE(hosts_find_the_route_that_works, HOSTS, "no-carrier", NO_CARRIER),
    CASE(hosts_find_the_route_that_works, HOSTS, "black-hole", BLACK_HOLE,
         .skiff_only = "UCX blocks"),
    CASE(hosts_find_the_route_that_works, HOSTS, "ipv6-only", IPV6_ONLY),
    CASE(another_worker_at_the_address_gets_nothing, HOSTS, .setting = "UCX_TCP_PORT_RANGE=5000",
         .skiff_only = "UCX does not check who answers"),
    CASE(loopback_is_not_tried_between_hosts, HOSTS | UNCONNECTED,
         .skiff_only = "UCX takes two network namespaces for one host"),
    CASE(workers_listen_only_where_they_are_told, HOSTS, .setting = "UCX_TCP_PORT_RANGE=5000-5001",
         .skiff_only = "UCX blocks when the range is used up"),
    CASE(cut_link_ends_endpoints_in_every_state, HOSTS | UNCONNECTED | WAKEUP, "dropped", DROPPED,
         IMPATIENT),
    CASE(cut_link_ends_endpoints_in_every_state, HOSTS | UNCONNECTED | WAKEUP | PEER_ERRORS,
         "unplugged", UNPLUGGED, IMPATIENT),
    CASE(stopped_peer_counts_as_alive_while_its_host_answers, HOSTS, "resumes", RESUMES, IMPATIENT),
    CASE(stopped_peer_counts_as_alive_while_its_host_answers, HOSTS, "cut-off", IS_CUT_OFF,
         IMPATIENT),
    CASE(lost_packets_change_no_byte, HOSTS),
    CASE(completed_sends_outlive_their_worker, HOSTS, .skiff_only = "UCX needs a flush first"),
};

SUITE_MAIN(cases)
