/* Streams: bytes keep their order however the two ends cut them. */
#include "steps.h"

static size_t random_piece(uint64_t *state, size_t left)
{
    size_t scale = (size_t)4 << test_random(state) % 17;
    size_t length = 1 + test_random(state) % scale;

    return length < left ? length : left;
}

static size_t receive_piece(test_peer_t *peer, char *data, size_t room, uint64_t way)
{
    outcome_t outcome = {0};
    ucp_request_param_t param = on_data(&outcome);
    size_t length = 0;
    void *result;

    if (way == 0) {
        PROGRESS_UNTIL(peer->worker, result = ucp_stream_recv_data_nb(peer->ep, &length));
        CHECK(UCS_PTR_IS_PTR(result) && length <= room);
        memcpy(data, result, length);
        ucp_stream_data_release(peer->ep, result);
        return length;
    }
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    param.flags = way == 1 ? UCP_STREAM_RECV_FLAG_WAITALL : 0;
    result = ucp_stream_recv_nbx(peer->ep, data, room, &length, &param);
    if (UCS_PTR_IS_PTR(result)) {
        PROGRESS_UNTIL(peer->worker, outcome.calls > 0);
        CHECK_OK(ucp_stream_recv_request_test(result, &length));
        CHECK_EQ(length, outcome.info.length);
    }
    WAIT_OK(peer->worker, result);
    CHECK(length > 0 && length <= room && (way != 1 || length == room));
    return length;
}

static void bytes_keep_their_order_in_any_pieces(test_peer_t *peer)
{
    const size_t total = 16 * MIB;
    message_t *from = message_new(0, total, 1);
    message_t *to = message_new(0, total, BLANK);
    uint64_t state = test_seed();

    for (size_t done = 0, length; peer->sends && done < total; done += length) {
        length = random_piece(&state, total - done);
        void *request =
            ucp_stream_send_nbx(peer->ep, from->buffer.data + done, length, &test_plain);

        CHECK(!UCS_PTR_IS_ERR(request));
        if (done + length == total)
            from->request = request;
        else if (request != NULL)
            ucp_request_free(request);
    }
    state = ~test_seed();
    for (size_t done = 0; peer->receives && done < total;) {
        uint64_t way = test_random(&state) % 4;

        test_trying("receiving at byte %zu", done);
        done += receive_piece(peer, to->buffer.data + done,
                              way ? random_piece(&state, total - done) : total - done, way);
    }
    WAIT_OK(peer->worker, from->request);
    CHECK(!peer->receives || test_buffer_matches(&to->buffer, 1));
    test_peer_barrier(peer);
    message_free(from);
    message_free(to);
}

static void send_text(test_peer_t *peer, const char *text)
{
    WAIT_OK(peer->worker, ucp_stream_send_nb(peer->ep, text, strlen(text), ucp_dt_make_contig(1),
                                             legacy_sent, 0));
}

static size_t older_length;

static void older_received(void *request, ucs_status_t status, size_t length)
{
    CHECK(request != NULL);
    CHECK_OK(status);
    older_length = length;
}

static void receive_takes_whole_elements(test_peer_t *peer)
{
    char text[17] = "";
    size_t length;
    void *request =
        ucp_stream_recv_nb(peer->ep, text, 4, ucp_dt_make_contig(4), older_received, &length, 0);

    test_peer_barrier(peer);
    send_text(peer, "ab");
    round_trip(peer);
    CHECK(is_pending(request));
    test_peer_barrier(peer);
    send_text(peer, "cdefgh");
    PROGRESS_UNTIL(peer->worker, older_length > 0);
    WAIT_OK(peer->worker, request);
    CHECK_EQ(8, older_length);
    CHECK_CONTAINS("abcdefgh", text);
}

static void poll_names_endpoints_with_data(test_peer_t *peer)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_USER_DATA, .user_data = peer};
    ucp_stream_poll_ep_t ready[2];
    size_t length;

    WAIT_OK(peer->worker, ucp_ep_modify_nb(peer->ep, &params));
    CHECK_EQ(0, ucp_stream_worker_poll(peer->worker, ready, 2, 0));
    CHECK(ucp_stream_recv_data_nb(peer->ep, &length) == NULL);
    test_peer_barrier(peer);
    send_text(peer, "ready");
    round_trip(peer);
    CHECK_EQ(1, ucp_stream_worker_poll(peer->worker, ready, 2, 0));
    CHECK(ready[0].ep == peer->ep && ready[0].user_data == peer);

    char text[6] = "";
    CHECK_EQ(5, receive_piece(peer, text, 5, 1));
    CHECK_CONTAINS("ready", text);
    CHECK_EQ(0, ucp_stream_worker_poll(peer->worker, ready, 2, 0));
}

static void closing_ends_a_posted_receive(test_peer_t *peer)
{
    char data[8];
    size_t length;
    void *request = ucp_stream_recv_nbx(peer->ep, data, sizeof(data), &length, &test_plain);

    CHECK(is_pending(request));
    WAIT_OK(peer->worker, ucp_ep_close_nbx(peer->ep, &test_plain));
    peer->ep = NULL;
    CHECK_STATUS(UCS_ERR_CANCELED, WAIT(peer->worker, request));
}

static const suite_case_t cases[] = {
    CASE(bytes_keep_their_order_in_any_pieces, LINKS | NO_CMA),
    CASE(receive_takes_whole_elements, LINKS),
    CASE(poll_names_endpoints_with_data, LINKS),
    CASE(closing_ends_a_posted_receive, SELF),
};

SUITE_MAIN(cases)
