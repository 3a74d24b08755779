/* Client-server endpoints on loopback. The receiving end listens and the sending end connects. */
#include "steps.h"

#include <netinet/in.h>
#include <unistd.h>

#define CLIENT_ID 0x1234567890

typedef struct {
    ucp_listener_h listener;
    struct sockaddr_storage address;
    ucp_conn_request_h request;
    ucp_ep_h accepted;
    int requests;
} server_t;

static ucs_sock_addr_t as_sock_addr(const struct sockaddr_storage *address)
{
    return (ucs_sock_addr_t){(const struct sockaddr *)address, address->ss_family == AF_INET
                                                                   ? sizeof(struct sockaddr_in)
                                                                   : sizeof(struct sockaddr_in6)};
}

/* The port lies at the same place in both families. */
static int port_of(const struct sockaddr_storage *address)
{
    return ntohs(((const struct sockaddr_in *)address)->sin_port);
}

static struct sockaddr_storage loopback(int family)
{
    struct sockaddr_storage address = {.ss_family = family};
    int probe = socket(family, SOCK_STREAM, 0);

    if (family == AF_INET)
        ((struct sockaddr_in *)&address)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    else
        ((struct sockaddr_in6 *)&address)->sin6_addr = in6addr_loopback;
    if (bind(probe, (struct sockaddr *)&address, as_sock_addr(&address).addrlen) != 0)
        test_skip("this host has no loopback address of that family");
    close(probe);
    return address;
}

static void note_request(ucp_conn_request_h request, void *arg)
{
    ((server_t *)arg)->request = request;
    ((server_t *)arg)->requests++;
}

static void note_accepted(ucp_ep_h ep, void *arg)
{
    ((server_t *)arg)->accepted = ep;
}

static ucs_status_t try_listen(test_peer_t *peer, server_t *server, uint64_t handler)
{
    ucp_listener_params_t params = {.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | handler,
                                    .sockaddr = as_sock_addr(&server->address),
                                    .accept_handler = {note_accepted, server},
                                    .conn_handler = {note_request, server}};

    return ucp_listener_create(peer->worker, &params, &server->listener);
}

/* Both ends. Listens on a port of the kernel's choice. */
static void serve(test_peer_t *peer, server_t *server, int family, uint64_t handler)
{
    ucp_listener_attr_t attr = {.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR};

    *server = (server_t){.address = loopback(family)};
    if (peer->receives) {
        CHECK_OK(try_listen(peer, server, handler));
        CHECK_OK(ucp_listener_query(server->listener, &attr));
        CHECK(attr.sockaddr.ss_family == family && port_of(&attr.sockaddr) != 0);
        server->address = attr.sockaddr;
    }
    test_peer_share(peer, peer->receives, &server->address, sizeof(server->address));
}

static void stop_serving(test_peer_t *peer, const server_t *server)
{
    test_peer_barrier(peer);
    if (peer->receives)
        ucp_listener_destroy(server->listener);
}

static ucs_status_t try_connect(test_peer_t *peer, const server_t *server)
{
    peer->errors = 0;
    return test_peer_try_endpoint(
        peer,
        (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS,
                          .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER |
                                   UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID,
                          .sockaddr = as_sock_addr(&server->address)},
        &peer->ep);
}

static void accept_client(test_peer_t *peer, server_t *server)
{
    CHECK_OK(test_peer_try_endpoint(peer,
                                    (ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                                      .conn_request = server->request},
                                    &peer->ep));
    server->request = NULL;
}

/* Both ends. The client sends before the server has accepted. */
static void connect_pair(test_peer_t *peer, server_t *server)
{
    ucp_conn_request_attr_t attr = {.field_mask = UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR |
                                                  UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID};

    if (peer->sends) {
        CHECK_OK(try_connect(peer, server));
        finish_send(peer, start_send(peer, 1, 100));
    } else {
        PROGRESS_UNTIL(peer->worker, server->request != NULL);
        CHECK_OK(ucp_conn_request_query(server->request, &attr));
        CHECK_EQ(server->address.ss_family, attr.client_address.ss_family);
        CHECK_EQ(CLIENT_ID, attr.client_id);
        accept_client(peer, server);
        finish_receive(peer, start_receive(peer, 1, 100));
    }
    round_trip(peer);
}

static void use_client_id(test_peer_t *peer)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_CLIENT_ID,
                                  .client_id = CLIENT_ID};

    ucp_worker_destroy(peer->worker);
    CHECK_OK(ucp_worker_create(peer->context, &params, &peer->worker));
}

static void accepted_client_can_use_every_operation(test_peer_t *peer)
{
    ucp_ep_attr_t attr = {.field_mask =
                              UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR | UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR};
    transfer_t transfer = transfer_new(peer, TEST_HOST, TEST_HOST, MIB);
    server_t server;

    /* UCX corrupts its heap if its interface and the connection differ in family. */
    if (suite_case->arg == AF_INET6 && !test_is_skiff())
        setenv("UCX_TCP_AF_PRIO", "inet6", 1);
    suite_open(peer);
    use_client_id(peer);
    serve(peer, &server, (int)suite_case->arg, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    connect_pair(peer, &server);
    CHECK_OK(ucp_ep_query(peer->ep, &attr));
    CHECK_EQ(port_of(&server.address),
             port_of(peer->sends ? &attr.remote_sockaddr : &attr.local_sockaddr));

    stop_serving(peer, &server); /* the connection outlives the listener */
    for (int i = 0; i < 2 * OPERATIONS; i++) {
        transfer.operation = i / 2;
        transfer.length = i % 2 ? MIB : 50;
        CHECK(transfer_works(peer, &transfer));
    }
    transfer_free(&transfer);
}

static void accept_handler_gets_a_working_endpoint(test_peer_t *peer)
{
    server_t server;

    serve(peer, &server, AF_INET, UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER);
    if (peer->sends)
        CHECK_OK(try_connect(peer, &server));
    else
        PROGRESS_UNTIL(peer->worker, (peer->ep = server.accepted) != NULL);
    round_trip(peer);
    stop_serving(peer, &server);
}

static void expect_refusal(test_peer_t *peer, const server_t *server, ucs_status_t expected)
{
    CHECK_OK(try_connect(peer, server));
    message_t *send = start_send(peer, 1, 100);
    PROGRESS_UNTIL(peer->worker, peer->errors > 0);
    /* A port that another thread is still closing resets the connection instead. */
    if (expected != UCS_ERR_NOT_CONNECTED || peer->error != UCS_ERR_CONNECTION_RESET)
        CHECK_STATUS(expected, peer->error);
    CHECK(UCS_STATUS_IS_ERR(WAIT(peer->worker, send->request)));
    close_by_force(peer);
    CHECK_EQ(1, peer->errors);
    message_free(send);
}

static void rejected_client_is_told(test_peer_t *peer)
{
    server_t server;

    serve(peer, &server, AF_INET, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    if (peer->sends) {
        expect_refusal(peer, &server, UCS_ERR_REJECTED);
    } else {
        PROGRESS_UNTIL(peer->worker, server.request != NULL);
        CHECK_OK(ucp_listener_reject(server.listener, server.request));
    }
    stop_serving(peer, &server);
    CHECK(ucp_tag_probe_nb(peer->worker, 0, 0, 0, &legacy.info) == NULL);
}

static void port_in_use_is_busy_and_a_closed_one_refuses(test_peer_t *peer)
{
    server_t server;

    serve(peer, &server, AF_INET, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    server_t second = server;
    CHECK_STATUS(UCS_ERR_BUSY, try_listen(peer, &second, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER));
    stop_serving(peer, &server);
    expect_refusal(peer, &server, UCS_ERR_NOT_CONNECTED);
}

static void server_learns_of_each_departure(test_peer_t *peer)
{
    server_t server;

    use_client_id(peer);
    serve(peer, &server, AF_INET, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    for (int round = 0; round < 4; round++) {
        test_trying("client %d, which closes %s", round, round % 2 ? "by force" : "with a flush");
        connect_pair(peer, &server);
        if (peer->receives) {
            PROGRESS_UNTIL(peer->worker, peer->errors > round);
            CHECK_STATUS(UCS_ERR_CONNECTION_RESET, peer->error);
        }
        if (peer->receives || round % 2)
            close_by_force(peer);
        else
            WAIT_OK(peer->worker, ucp_ep_close_nbx(peer->ep, &test_plain));
        peer->ep = NULL;
        CHECK_EQ(peer->receives ? round + 1 : 0, peer->errors);
    }
    stop_serving(peer, &server);
}

static void client_learns_of_a_close_straight_after_accepting(test_peer_t *peer)
{
    server_t server;

    serve(peer, &server, AF_INET, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    for (int round = 0; round < 20; round++) {
        test_trying("client %d", round);
        if (peer->sends) {
            CHECK_OK(try_connect(peer, &server));
            PROGRESS_UNTIL(peer->worker, peer->errors > 0);
            CHECK(UCS_STATUS_IS_ERR(peer->error));
        } else {
            PROGRESS_UNTIL(peer->worker, server.requests > round);
            accept_client(peer, &server);
        }
        close_by_force(peer);
        test_peer_barrier(peer);
    }
    stop_serving(peer, &server);
}

/* Sends noise, an HTTP request and nothing at all to each TCP port that this process listens on. */
static void disturb_own_ports(void)
{
    static const char http[] = "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n";
    char noise[3000];
    int ports = 0;

    test_fill(noise, sizeof(noise), test_seed());
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_storage bound = {0};
        int listening = 0;

        getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(listening)});
        getsockname(fd, (struct sockaddr *)&bound, &(socklen_t){sizeof(bound)});
        if (!listening || (bound.ss_family != AF_INET && bound.ss_family != AF_INET6))
            continue;
        struct sockaddr_storage target = loopback(bound.ss_family);
        ((struct sockaddr_in *)&target)->sin_port = htons(port_of(&bound));
        for (int kind = 0; kind < 3; kind++) {
            int stranger = socket(target.ss_family, SOCK_STREAM, 0);

            CHECK_EQ(0,
                     connect(stranger, (struct sockaddr *)&target, as_sock_addr(&target).addrlen));
            if (kind < 2)
                CHECK(send(stranger, kind ? http : noise, kind ? strlen(http) : sizeof(noise),
                           MSG_NOSIGNAL) > 0);
        }
        ports++;
    }
    CHECK(ports > 0);
}

static void strangers_change_nothing(test_peer_t *peer)
{
    server_t server;

    use_client_id(peer);
    test_peer_connect(peer);
    serve(peer, &server, AF_INET, UCP_LISTENER_PARAM_FIELD_CONN_HANDLER);
    if (peer->receives)
        disturb_own_ports();
    round_trip(peer);
    connect_pair(peer, &server);
    CHECK_EQ(peer->receives, server.requests);
    CHECK_EQ(0, peer->errors);
    CHECK(ucp_tag_probe_nb(peer->worker, 0, 0, 0, &legacy.info) == NULL);
    stop_serving(peer, &server);
}

#define SERVED (UNCONNECTED | PEER_ERRORS)

static const suite_case_t cases[] = {
    CASE(accepted_client_can_use_every_operation, PAIRS | SERVED | UNOPENED, "ipv4", AF_INET),
    CASE(accepted_client_can_use_every_operation, PAIRS | SERVED | UNOPENED, "ipv6", AF_INET6),
    CASE(accept_handler_gets_a_working_endpoint, PAIRS | UNCONNECTED),
    CASE(rejected_client_is_told, PAIRS | SERVED),
    CASE(port_in_use_is_busy_and_a_closed_one_refuses, SELF | SERVED),
    CASE(server_learns_of_each_departure, PAIRS | SERVED),
    CASE(client_learns_of_a_close_straight_after_accepting, PAIRS | SERVED),
    CASE(strangers_change_nothing, TCP | SERVED,
         .skiff_only = "UCX does not authenticate its connections"),
};

SUITE_MAIN(cases)
