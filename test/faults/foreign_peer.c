/* A peer for test_strangers to run on another library. Usage: foreign_peer [PORT]
 * It dials the loopback port until that fails, writes its card, and works until it is killed. */
#include "foreign_peer.h"

int main(int argc, char **argv)
{
    test_peer_t peer = {.channel = -1, .error_mode = UCP_ERR_HANDLING_MODE_PEER};
    static foreign_card_t card;
    ucp_address_t *address;
    server_t server;
    size_t length;

    CHECK(!test_is_skiff());
    peer.context = test_context_new(UCP_FEATURE_TAG, NULL);
    peer.worker = test_worker_new(peer.context, UCS_THREAD_MODE_SINGLE);
    CHECK_OK(ucp_worker_get_address(peer.worker, &address, &length));
    CHECK(length <= sizeof(card.address));
    memcpy(card.address, address, length);
    CHECK_OK(server_open(&server, peer.worker, "127.0.0.1"));
    card.server = server.address;
    if (argc > 1) {
        server.address.sin_port = htons((uint16_t)strtoul(argv[1], NULL, 10));
        CHECK_OK(client_connect(&peer, &server.address));
        IDLE_UNTIL(peer.worker, peer.errors != 0);
    }
    CHECK_EQ(sizeof(card), write(FOREIGN_CARD_FD, &card, sizeof(card)));
    IDLE_UNTIL(peer.worker, server.requests != 0);
    FAIL("a client of another library was taken for a request");
}
