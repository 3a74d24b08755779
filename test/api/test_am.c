/* Active messages: order, headers, what a handler may do with the data, and replies. */
#include "steps.h"

#define LONG_HEADER 8100

typedef struct {
    test_peer_t *peer;
    size_t count;
    void *kept[64];
    message_t *receive;
    outcome_t question;
} inbox_t;

static void send_active(test_peer_t *peer, unsigned id, size_t header_length, size_t length,
                        uint64_t seed, uint32_t flags)
{
    static char header[LONG_HEADER];
    message_t *message = message_new(0, length, seed);
    ucp_request_param_t param = with_flags(flags);

    test_fill(header, header_length, ~seed);
    WAIT_OK(peer->worker, ucp_am_send_nbx(peer->ep, id, header, header_length, message->buffer.data,
                                          length, &param));
    message_free(message);
}

static size_t length_of(size_t index)
{
    return index % 16 == 15 ? 300 * KIB + index : index * 997 % (index % 2 ? 20000 : 64);
}

static size_t header_length_of(size_t index)
{
    return index % 7 == 6 ? LONG_HEADER : index % 7 * 5;
}

static ucs_status_t check_in_order(void *arg, const void *header, size_t header_length, void *data,
                                   size_t length, const ucp_am_recv_param_t *param)
{
    size_t index = ((inbox_t *)arg)->count++;

    test_trying("message %zu", index);
    CHECK(!(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV));
    CHECK_EQ(header_length_of(index), header_length);
    CHECK_EQ(length_of(index), length);
    CHECK(test_matches(header, header_length, ~index) && test_matches(data, length, index));
    return UCS_OK;
}

static void eager_messages_arrive_whole_and_in_order_across_ids(test_peer_t *peer)
{
    static const unsigned ids[] = {0, 1, 200, UINT16_MAX - 1};
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER};
    inbox_t inbox = {0};

    CHECK_OK(ucp_worker_query(peer->worker, &attr));
    /* MPICH sends such headers without asking. UCX takes them, but may report less. */
    CHECK(attr.max_am_header >= (test_is_skiff() ? LONG_HEADER : 1));
    for (size_t i = 0; i < TEST_COUNT(ids); i++)
        set_handler(peer->worker, ids[i], UCP_AM_FLAG_WHOLE_MSG, check_in_order, &inbox);
    test_peer_barrier(peer);
    for (size_t i = 0; peer->sends && i < 500; i++)
        send_active(peer, ids[i / 3 % TEST_COUNT(ids)], header_length_of(i), length_of(i), i,
                    UCP_AM_SEND_FLAG_EAGER);
    PROGRESS_UNTIL(peer->worker, !peer->receives || inbox.count == 500);
}

#if HAVE_UCP_COPY_HEADER
static void copied_header_may_be_reused_at_once(test_peer_t *peer)
{
    enum {
        COUNT = 300
    };
    ucp_request_param_t param = with_flags(UCP_AM_SEND_FLAG_EAGER | UCP_AM_SEND_FLAG_COPY_HEADER);
    static char header[LONG_HEADER];
    message_t *sends[COUNT];
    inbox_t inbox = {0};

    set_handler(peer->worker, 1, UCP_AM_FLAG_WHOLE_MSG, check_in_order, &inbox);
    test_peer_sleep(peer);
    for (size_t i = 0; peer->sends && i < COUNT; i++) {
        sends[i] = message_new(0, length_of(i), i);
        test_fill(header, header_length_of(i), ~i);
        sends[i]->request = ucp_am_send_nbx(peer->ep, 1, header, header_length_of(i),
                                            sends[i]->buffer.data, length_of(i), &param);
    }
    test_peer_sleep(peer);
    for (size_t i = 0; peer->sends && i < COUNT; i++) {
        WAIT_OK(peer->worker, sends[i]->request);
        message_free(sends[i]);
    }
    PROGRESS_UNTIL(peer->worker, !peer->receives || inbox.count == COUNT);
}
#else
LACKING(copied_header_may_be_reused_at_once, "UCP_AM_SEND_FLAG_COPY_HEADER")
#endif

static ucs_status_t receive_within(void *arg, const void *header, size_t header_length, void *data,
                                   size_t length, const ucp_am_recv_param_t *param)
{
    inbox_t *inbox = arg;
    message_t *receive = inbox->receive = message_new(0, length, BLANK);
    ucp_request_param_t receive_param = on_data(&receive->outcome);

    CHECK(test_matches(header, header_length, ~length));
    CHECK(param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV);
    receive->request = ucp_am_recv_data_nbx(inbox->peer->worker, data, receive->buffer.data, length,
                                            &receive_param);
    CHECK_EQ(0, receive->outcome.calls);
    return suite_case->arg;
}

static void handler_may_start_the_receive(test_peer_t *peer)
{
    inbox_t inbox = {.peer = peer};

    set_handler(peer->worker, 1, UCP_AM_FLAG_WHOLE_MSG, receive_within, &inbox);
    for (size_t length = 1; length <= LARGE; length *= 128) {
        test_trying("%zu bytes", length);
        inbox.receive = NULL;
        test_peer_sleep(peer);
        if (peer->sends)
            send_active(peer, 1, 16, length, length, UCP_AM_SEND_FLAG_RNDV);
        if (peer->receives) {
            PROGRESS_UNTIL(peer->worker, inbox.receive != NULL);
            inbox.receive->tag = inbox.receive->outcome.info.sender_tag = length;
            finish_receive(peer, inbox.receive);
        }
        round_trip(peer);
    }
}

static ucs_status_t keep_or_drop(void *arg, const void *header, size_t header_length, void *data,
                                 size_t length, const ucp_am_recv_param_t *param)
{
    inbox_t *inbox = arg;

    (void)header, (void)length;
    CHECK(param->recv_attr & (UCP_AM_RECV_ATTR_FLAG_DATA | UCP_AM_RECV_ATTR_FLAG_RNDV));
    inbox->kept[inbox->count++] = data;
    return header_length > 0 ? UCS_INPROGRESS : UCS_OK;
}

static void kept_data_stays_until_released(test_peer_t *peer)
{
    inbox_t inbox = {0};

    set_handler(peer->worker, 1, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA, keep_or_drop,
                &inbox);
    test_peer_barrier(peer);
    for (size_t i = 0; peer->sends && i < TEST_COUNT(inbox.kept); i++)
        send_active(peer, 1, 3, length_of(i), i, UCP_AM_SEND_FLAG_EAGER);
    PROGRESS_UNTIL(peer->worker, !peer->receives || inbox.count == TEST_COUNT(inbox.kept));
    round_trip(peer);
    for (size_t i = 0; i < inbox.count; i++) {
        CHECK(test_matches(inbox.kept[i], length_of(i), i));
        ucp_am_data_release(peer->worker, inbox.kept[i]);
    }
}

static void unwanted_rendezvous_still_completes_the_send(test_peer_t *peer)
{
    ucp_request_param_t param = with_flags(UCP_AM_SEND_FLAG_RNDV);
    message_t *message = message_new(0, LARGE, 1);
    inbox_t inbox = {0};

    set_handler(peer->worker, 1, UCP_AM_FLAG_WHOLE_MSG, keep_or_drop, &inbox);
    test_peer_barrier(peer);
    for (size_t kept = 0; kept <= 1; kept++) {
        void *request = NULL;

        test_trying("descriptor %s", kept ? "kept, then released" : "dropped");
        if (peer->sends)
            request = ucp_am_send_nbx(peer->ep, 1, "k", kept, message->buffer.data, LARGE, &param);
        PROGRESS_UNTIL(peer->worker, !peer->receives || inbox.count > kept);
        if (peer->receives && kept)
            ucp_am_data_release(peer->worker, inbox.kept[1]);
        WAIT_OK(peer->worker, request);
    }
    message_free(message);
}

/* The header is the number of replies still to come. */
static ucs_status_t reply_within(void *arg, const void *header, size_t header_length, void *data,
                                 size_t length, const ucp_am_recv_param_t *param)
{
    static uint8_t headers[UINT8_MAX]; /* a header must outlive its send */
    ucp_request_param_t reply = with_flags(UCP_AM_SEND_FLAG_REPLY);
    inbox_t *inbox = arg;
    uint8_t left = *(const uint8_t *)header;

    (void)data;
    CHECK(header_length == 1 && length == 0);
    CHECK(param->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP);
    CHECK(param->reply_ep == inbox->peer->ep);
    inbox->count++;
    if (left-- > 0) {
        headers[left] = left;
        void *request = ucp_am_send_nbx(param->reply_ep, 1, &headers[left], 1, NULL, 0, &reply);

        CHECK(!UCS_PTR_IS_ERR(request));
        if (request != NULL)
            ucp_request_free(request);
    }
    return UCS_OK;
}

static void reply_endpoint_is_the_users_own(test_peer_t *peer)
{
    ucp_request_param_t param = with_flags(UCP_AM_SEND_FLAG_REPLY);
    inbox_t inbox = {.peer = peer};

    set_handler(peer->worker, 1, UCP_AM_FLAG_WHOLE_MSG, reply_within, &inbox);
    test_peer_barrier(peer);
    if (peer->sends)
        WAIT_OK(peer->worker, ucp_am_send_nbx(peer->ep, 1, &(uint8_t){19}, 1, NULL, 0, &param));
    PROGRESS_UNTIL(peer->worker, inbox.count == (suite_link == SELF ? 20 : 10));
}

static void message_for_a_removed_handler_is_dropped(test_peer_t *peer)
{
    inbox_t inbox = {0};

    set_handler(peer->worker, 1, 0, keep_or_drop, &inbox);
    set_handler(peer->worker, 1, 0, NULL, NULL);
    test_peer_barrier(peer);
    send_active(peer, 1, 0, 8, 1, 0);
    send_active(peer, 2, 0, 8, 1, 0);
    round_trip(peer);
    CHECK_EQ(0, inbox.count);
}

static ucs_status_t count_message(void *arg, const void *header UCS_V_UNUSED,
                                  size_t header_length UCS_V_UNUSED, void *data UCS_V_UNUSED,
                                  size_t length UCS_V_UNUSED,
                                  const ucp_am_recv_param_t *param UCS_V_UNUSED)
{
    ((inbox_t *)arg)->count++;
    return UCS_OK;
}

/* Programs set a handler once a request has ended, and one poll may bring both. */
static void handler_may_be_set_just_after_the_poll_that_brought_its_message(test_peer_t *peer)
{
    inbox_t inbox = {0};

    round_trip(peer);
    message_t *before = start_receive(peer, 5, 8);
    test_peer_sleep(peer);
    finish_send(peer, start_send(peer, 5, 8));
    if (peer->sends)
        send_active(peer, 3, 0, 8, 1, 0);
    test_peer_sleep(peer);
    finish_receive(peer, before);
    set_handler(peer->worker, 3, 0, count_message, &inbox);
    PROGRESS_UNTIL(peer->worker, !peer->receives || inbox.count == 1);
    test_peer_barrier(peer);
}

static ucs_status_t older_handler(void *arg, void *data, size_t length, ucp_ep_h reply_ep,
                                  unsigned flags)
{
    inbox_t *inbox = arg;

    CHECK(reply_ep == inbox->peer->ep);
    CHECK_EQ((size_t)4 << 2 * inbox->count, length);
    CHECK(test_matches(data, length, length));
    inbox->kept[inbox->count++] = flags & UCP_CB_PARAM_FLAG_DATA ? data : NULL;
    return flags & UCP_CB_PARAM_FLAG_DATA ? UCS_INPROGRESS : UCS_OK;
}

static void older_send_arrives_whole_at_any_size(test_peer_t *peer)
{
    inbox_t inbox = {.peer = peer};

    CHECK_OK(
        ucp_worker_set_am_handler(peer->worker, 3, older_handler, &inbox, UCP_AM_FLAG_WHOLE_MSG));
    test_peer_barrier(peer);
    for (size_t length = 4; peer->sends && length <= 16 * MIB; length *= 4) {
        message_t *message = message_new(0, length, length);

        WAIT_OK(peer->worker,
                ucp_am_send_nb(peer->ep, 3, message->buffer.data, length / 4, ucp_dt_make_contig(4),
                               legacy_sent, UCP_AM_SEND_FLAG_REPLY));
        message_free(message);
    }
    PROGRESS_UNTIL(peer->worker, !peer->receives || inbox.count == 12);
    for (size_t i = 0; i < inbox.count; i++) {
        if (inbox.kept[i] != NULL)
            ucp_am_data_release(peer->worker, inbox.kept[i]);
    }
}

/* MPICH counts the posts to a window, and hangs if one poll takes the count past the group's size.
 */
static void one_poll_handles_one_senders_messages(test_peer_t *peer)
{
    inbox_t inbox = {0};
    ucp_ep_h eps[3];

    set_handler(peer->worker, 3, 0, count_message, &inbox);
    for (int i = 0; i < 3; i++) {
        test_peer_connect(peer);
        round_trip(peer);
        eps[i] = peer->ep;
    }
    test_peer_sleep(peer);
    for (int i = 0; peer->sends && i < 3; i++)
        WAIT_OK(peer->worker, ucp_am_send_nbx(eps[i], 3, NULL, 0, NULL, 0, &test_plain));
    test_peer_sleep(peer);
    for (int handled = 1; peer->receives && handled <= 3; handled++) {
        PROGRESS_UNTIL(peer->worker, (int)inbox.count >= handled);
        CHECK_EQ(handled, inbox.count);
    }
    test_peer_barrier(peer);
}

static ucs_status_t take_answer(void *arg, const void *header, size_t header_length, void *data,
                                size_t length, const ucp_am_recv_param_t *param)
{
    CHECK_EQ(1, ((inbox_t *)arg)->question.calls);
    return count_message(arg, header, header_length, data, length, param);
}

/* MPICH keeps the state of a send, and then that of the answer to it, in one place. */
static void send_calls_back_before_its_answer_is_handled(test_peer_t *peer)
{
    inbox_t inbox = {0};
    ucp_request_param_t param = on_send(&inbox.question);
    ucs_status_ptr_t request = NULL;

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param.flags = suite_case->arg;
    set_handler(peer->worker, 3, 0, peer->sends ? take_answer : count_message, &inbox);
    round_trip(peer);
    if (peer->sends)
        request = ucp_am_send_nbx(peer->ep, 3, NULL, 0, "why?", 4, &param);
    if (peer->receives) {
        PROGRESS_UNTIL(peer->worker, inbox.count == 1);
        send_active(peer, 3, 0, 8, 1, 0);
        flush(peer);
    }
    test_peer_sleep(peer);
    PROGRESS_UNTIL(peer->worker, inbox.count == 1);
    WAIT_OK(peer->worker, request);
}

static const suite_case_t cases[] = {
    CASE(eager_messages_arrive_whole_and_in_order_across_ids, LINKS),
    CASE(copied_header_may_be_reused_at_once, LINKS),
    CASE(handler_may_start_the_receive, LINKS, "returns-ok", UCS_OK),
    CASE(handler_may_start_the_receive, LINKS, "returns-inprogress", UCS_INPROGRESS),
    CASE(kept_data_stays_until_released, LINKS),
    CASE(unwanted_rendezvous_still_completes_the_send, LINKS),
    CASE(reply_endpoint_is_the_users_own, LINKS),
    CASE(message_for_a_removed_handler_is_dropped, LINKS),
    CASE(handler_may_be_set_just_after_the_poll_that_brought_its_message, SHM,
         .skiff_only = "UCX drops the message"),
    CASE(one_poll_handles_one_senders_messages, SHM, .skiff_only = "UCX does so only by timing"),
    CASE(send_calls_back_before_its_answer_is_handled, PAIRS, "eager", UCP_AM_SEND_FLAG_EAGER,
         .skiff_only = "UCX sends nothing while its sender makes no call"),
    CASE(send_calls_back_before_its_answer_is_handled, PAIRS, "rendezvous", UCP_AM_SEND_FLAG_RNDV,
         .skiff_only = "UCX sends nothing while its sender makes no call"),
    CASE(older_send_arrives_whole_at_any_size, LINKS),
};

SUITE_MAIN(cases)
