/* Endpoints by worker address: connecting, closing and querying. */
#include "steps.h"

#include <math.h>

#define MAX_ADDRESS 4096

/* Both ends: fetches the other end's address, with the given flags. */
static void swap_addresses(test_peer_t *peer, ucp_worker_h worker, uint32_t flags, char *address)
{
    ucp_worker_attr_t own = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS |
                                           UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
                             .address_flags = flags};

    CHECK_OK(ucp_worker_query(worker, &own));
    CHECK(own.address_length <= MAX_ADDRESS);
    memcpy(address, own.address, own.address_length);
    ucp_worker_release_address(worker, own.address);
    test_peer_share(peer, true, address, MAX_ADDRESS);
    test_peer_share(peer, false, address, MAX_ADDRESS);
}

static void simultaneous_connects_lose_nothing(test_peer_t *peer)
{
    for (int round = 0; round < 20; round++) {
        test_peer_t fresh = *peer;
        message_t *sends[10];

        test_trying("round %d", round);
        fresh.worker = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
        test_peer_connect(&fresh);
        for (size_t i = 0; i < TEST_COUNT(sends); i++)
            sends[i] = start_send(&fresh, 1, (size_t)1 << 2 * i);
        for (size_t i = 0; i < TEST_COUNT(sends); i++)
            finish_receive(&fresh, start_receive(&fresh, 1, (size_t)1 << 2 * i));
        for (size_t i = 0; i < TEST_COUNT(sends); i++)
            finish_send(&fresh, sends[i]);
        CHECK_EQ(0, fresh.errors);
        test_peer_barrier(&fresh);
        ucp_worker_destroy(fresh.worker); /* with its endpoint still open */
    }
}

static void receiver_needs_no_endpoint(test_peer_t *peer)
{
    char address[MAX_ADDRESS] = "";

    swap_addresses(peer, peer->worker, suite_case->arg, address);
    for (ucp_tag_t round = 0; round < 6; round++) {
        size_t length = round % 2 ? LARGE : 8;

        test_trying("endpoint %d to the same worker", (int)round);
        if (peer->sends)
            peer->ep = test_peer_endpoint(peer, address);
        message_t *send = peer->sends ? start_send(peer, round, length) : NULL;
        finish_receive(peer, peer->receives ? start_receive(peer, round, length) : NULL);
        finish_send(peer, send);
        if (peer->sends)
            WAIT_OK(peer->worker, ucp_ep_close_nbx(peer->ep, &test_plain));
        peer->ep = NULL;
    }
}

static void many_workers_reach_one(test_peer_t *peer)
{
    enum {
        COUNT = 70
    }; /* more than the bits of a word */
    /* Each takes a software provider about 100 MB. */
    const int count = strcmp(test_network(), "tcp") == 0 ? COUNT : 4;
    char address[MAX_ADDRESS] = "";
    test_peer_t senders[COUNT];

    swap_addresses(peer, peer->worker, 0, address);
    for (int i = 0; peer->sends && i < count; i++) {
        senders[i] =
            (test_peer_t){.worker = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE)};
        senders[i].ep = test_peer_endpoint(&senders[i], address);
    }
    for (int i = 0; i < 2 * count; i++) {
        if (peer->sends) {
            finish_send(&senders[i % count], start_send(&senders[i % count], i, 100));
            flush(&senders[i % count]);
        } else {
            finish_receive(peer, start_receive(peer, i, 100));
        }
    }
    test_peer_barrier(peer);
    for (int i = 0; peer->sends && i < count; i++)
        ucp_worker_destroy(senders[i].worker);
}

enum {
    CLOSE_NBX,
    CLOSE_NB,
    DISCONNECT,
    DESTROY
};

static void close_flushing(test_peer_t *peer)
{
    ucp_ep_h ep = peer->ep;

    peer->ep = NULL;
    if (suite_case->arg == DESTROY)
        ucp_ep_destroy(ep);
    else if (suite_case->arg == DISCONNECT)
        WAIT_OK(peer->worker, ucp_disconnect_nb(ep));
    else if (suite_case->arg == CLOSE_NB)
        WAIT_OK(peer->worker, ucp_ep_close_nb(ep, UCP_EP_CLOSE_MODE_FLUSH));
    else
        WAIT_OK(peer->worker, ucp_ep_close_nbx(ep, &test_plain));
}

static void flushing_close_delivers_what_was_sent(test_peer_t *peer)
{
    enum {
        COUNT = 3000
    };
    static message_t *sends[COUNT];

    round_trip(peer);
    test_peer_sleep(peer);
    for (size_t i = 0; peer->sends && i < COUNT; i++)
        sends[i] = start_send(peer, 1, 1000 + i % 7);
    test_peer_sleep(peer);
    if (peer->sends)
        close_flushing(peer);
    for (size_t i = 0; peer->receives && i < COUNT; i++)
        finish_receive(peer, start_receive(peer, 1, 1000 + i % 7));
    for (size_t i = 0; i < COUNT; i++)
        finish_send(peer, sends[i]);
}

static void flushing_close_needs_no_progress_of_the_peer(test_peer_t *peer)
{
    round_trip(peer);
    test_peer_sleep(peer);
    if (peer->sends) {
        finish_send(peer, start_send(peer, 1, 8));
        close_flushing(peer);
    }
    test_peer_sleep(peer);
    finish_receive(peer, peer->receives ? start_receive(peer, 1, 8) : NULL);
}

static void flushing_close_is_quiet_once_the_peer_has_left(test_peer_t *peer)
{
    round_trip(peer);
    if (peer->receives) {
        close_flushing(peer);
        ucp_worker_destroy(peer->worker);
        ucp_cleanup(peer->context);
        peer->worker = NULL;
    }
    test_peer_sleep(peer);
    peer->channel = -1;
    if (peer->sends) {
        watch_log();
        close_flushing(peer);
        CHECK_EQ(0, strlen(watched_log()));
    }
}

static void forced_close_ends_pending_sends(test_peer_t *peer)
{
    round_trip(peer);
    test_peer_sleep(peer);
    if (peer->sends) {
        message_t *send = start_send(peer, 1, LARGE);
        ucp_request_param_t force = with_flags(UCP_EP_CLOSE_FLAG_FORCE);

        WAIT_OK(peer->worker, suite_case->arg == CLOSE_NB
                                  ? ucp_ep_close_nb(peer->ep, UCP_EP_CLOSE_MODE_FORCE)
                                  : ucp_ep_close_nbx(peer->ep, &force));
        peer->ep = NULL;
        CHECK_STATUS(UCS_ERR_CANCELED, WAIT(peer->worker, send->request));
        CHECK_EQ(1, send->outcome.calls);
        CHECK_EQ(0, peer->errors);
        message_free(send);
    }
    test_peer_sleep(peer);
    if (peer->receives)
        close_by_force(peer);
}

#if HAVE_UCP_EP_USER_DATA
static const char *transport_name(void)
{
    return suite_link == TCP ? test_network() : suite_link == SELF ? "self" : NULL;
}

static void endpoint_reports_its_name_data_and_transport(test_peer_t *peer)
{
    char address[MAX_ADDRESS] = "";
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_NAME | UCP_EP_PARAM_FIELD_USER_DATA,
                              .address = (void *)address,
                              .name = "named",
                              .user_data = peer};
    ucp_transport_entry_t entries[8];
    ucp_ep_attr_t attr = {.field_mask = UCP_EP_ATTR_FIELD_NAME | UCP_EP_ATTR_FIELD_USER_DATA |
                                        UCP_EP_ATTR_FIELD_TRANSPORTS,
                          .transports = {entries, TEST_COUNT(entries), sizeof(entries[0])}};
    char *text;

    swap_addresses(peer, peer->worker, 0, address);
    CHECK_OK(ucp_ep_create(peer->worker, &params, &peer->ep));
    round_trip(peer);
    CHECK_OK(ucp_ep_query(peer->ep, &attr));
    CHECK(attr.name[0] != '\0' && attr.user_data == peer);
    CHECK(attr.transports.num_entries > 0 && attr.transports.num_entries <= TEST_COUNT(entries));
    CHECK(entries[0].device_name[0] != '\0');
    if (transport_name() != NULL)
        CHECK_CONTAINS(transport_name(), entries[0].transport_name);
    else
        CHECK(strcmp("tcp", entries[0].transport_name) != 0);

    CAPTURE(text, ucp_ep_print_info(peer->ep, stream));
    CHECK_CONTAINS(entries[0].transport_name, text);
    free(text);
}
#else
LACKING(endpoint_reports_its_name_data_and_transport, "UCP_EP_ATTR_FIELD_USER_DATA")
#endif

static void estimated_time_is_positive_and_grows(test_peer_t *peer)
{
    double previous = 0;

    for (size_t size = 8; size < 1024 * MIB; size *= 1024) {
        ucp_ep_evaluate_perf_param_t param = {UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, size};
        ucp_ep_evaluate_perf_attr_t attr = {UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME, 0};

        test_trying("%zu bytes", size);
        CHECK_OK(ucp_ep_evaluate_perf(peer->ep, &param, &attr));
        CHECK(isfinite(attr.estimated_time) && attr.estimated_time > previous);
        previous = attr.estimated_time;
    }
    round_trip(peer);
}

static uint64_t uid_of(ucp_worker_h worker)
{
    ucp_worker_address_attr_t attr = {.field_mask = UCP_WORKER_ADDRESS_ATTR_FIELD_UID};
    ucp_address_t *address;
    size_t length;

    CHECK_OK(ucp_worker_get_address(worker, &address, &length));
    CHECK_OK(ucp_worker_address_query(address, &attr));
    ucp_worker_release_address(worker, address);
    return attr.worker_uid;
}

static void address_identifies_its_worker(test_peer_t *peer)
{
    ucp_worker_h other = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);

    CHECK_EQ(uid_of(other), uid_of(other));
    CHECK(uid_of(other) != uid_of(peer->worker));
    ucp_worker_destroy(other);
}

static const suite_case_t cases[] = {
    CASE(simultaneous_connects_lose_nothing, PAIRS | UNCONNECTED),
    CASE(receiver_needs_no_endpoint, LINKS | UNCONNECTED),
    CASE(receiver_needs_no_endpoint, LINKS | UNCONNECTED, "net-only",
         UCP_WORKER_ADDRESS_FLAG_NET_ONLY),
    CASE(many_workers_reach_one, PAIRS | UNCONNECTED),
    CASE(flushing_close_delivers_what_was_sent, LINKS, "nbx", CLOSE_NBX),
    CASE(flushing_close_delivers_what_was_sent, PAIRS, "nb", CLOSE_NB),
    CASE(flushing_close_delivers_what_was_sent, PAIRS, "disconnect", DISCONNECT),
    CASE(flushing_close_delivers_what_was_sent, PAIRS, "destroy", DESTROY),
    CASE(flushing_close_needs_no_progress_of_the_peer, SHM),
    CASE(flushing_close_needs_no_progress_of_the_peer, TCP, .skiff_only = "UCX waits for the peer"),
    CASE(flushing_close_is_quiet_once_the_peer_has_left, SHM),
    CASE(flushing_close_is_quiet_once_the_peer_has_left, TCP, .skiff_only = "UCX gives an error"),
    CASE(forced_close_ends_pending_sends, PAIRS | PEER_ERRORS, "nbx", CLOSE_NBX),
    CASE(forced_close_ends_pending_sends, PAIRS | PEER_ERRORS, "nb", CLOSE_NB),
    CASE(endpoint_reports_its_name_data_and_transport, LINKS | UNCONNECTED),
    CASE(estimated_time_is_positive_and_grows, LINKS),
    CASE(address_identifies_its_worker, SELF),
};

SUITE_MAIN(cases)
