/* The life of a request: callbacks, release, the user's area, and requests in the user's memory. */
#include "steps.h"

#include <stdalign.h>

#define MAX_REQUEST 4096

static void let_go(void *request)
{
    (suite_case->arg ? ucp_request_release : ucp_request_free)(request);
}

/* ucp_request_release keeps the callback and ucp_request_free drops it. */
static void abandoned_operation_finishes(test_peer_t *peer)
{
    int callbacks = (int)suite_case->arg;
    message_t *receive = peer->receives ? start_receive(peer, 1, LARGE) : NULL;
    message_t *send = NULL;

    if (receive != NULL)
        let_go(receive->request);
    if (peer->sends) {
        send = start_send(peer, 2, LARGE);
        let_go(send->request);
    }
    test_peer_barrier(peer);
    finish_receive(peer, peer->receives ? start_receive(peer, 2, LARGE) : NULL);
    finish_send(peer, peer->sends ? start_send(peer, 1, LARGE) : NULL);
    round_trip(peer);
    if (send != NULL) {
        PROGRESS_UNTIL(peer->worker, send->outcome.calls >= callbacks);
        CHECK_EQ(callbacks, send->outcome.calls);
        message_free(send);
    }
    if (receive != NULL) {
        PROGRESS_UNTIL(peer->worker, receive->outcome.calls >= callbacks);
        CHECK_EQ(callbacks, receive->outcome.calls);
        CHECK(test_buffer_matches(&receive->buffer, 1));
        message_free(receive);
    }
}

static int slots_initialised, slots_cleaned;

static void count_init(void *request)
{
    memset(request, 0, 100);
    slots_initialised++;
}

static void count_cleanup(void *request)
{
    CHECK(request != NULL);
    slots_cleaned++;
}

static void user_area_is_initialised_once_and_survives_reuse(test_peer_t *peer)
{
    enum {
        ROUNDS = 20000
    };
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                                         UCP_PARAM_FIELD_REQUEST_INIT |
                                         UCP_PARAM_FIELD_REQUEST_CLEANUP,
                           .features = UCP_FEATURE_TAG,
                           .request_size = 100,
                           .request_init = count_init,
                           .request_cleanup = count_cleanup};
    ucp_context_h context;
    int first_uses = 0;

    (void)peer;
    CHECK_OK(ucp_init(&params, NULL, &context));
    ucp_worker_h worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);
    for (int i = 0; i < ROUNDS; i++) {
        char *request = ucp_tag_recv_nbx(worker, NULL, 0, 1, EXACT_TAG, &test_plain);

        CHECK(is_pending(request));
        CHECK_EQ(0, (uintptr_t)request % alignof(uint64_t));
        if (memcmp(request, (char[100]){0}, 100) == 0) {
            test_fill(request, 100, (uintptr_t)request);
            first_uses++;
        }
        CHECK(test_matches(request, 100, (uintptr_t)request));
        ucp_request_cancel(worker, request);
        ucp_request_free(request);
    }
    CHECK(first_uses <= slots_initialised && slots_initialised < ROUNDS / 2);
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    CHECK_EQ(slots_initialised, slots_cleaned);
}

typedef struct {
    test_peer_t *peer;
    int left;
    message_t *message;
} chain_t;

static void send_next(void *request, ucs_status_t status, void *user_data)
{
    chain_t *chain = user_data;
    ucp_request_param_t param = on_send(user_data);

    CHECK_OK(status);
    if (request != NULL) {
        CHECK_EQ(FRESH_REQUEST, ((suite_request_t *)request)->mark);
        ucp_request_free(request);
    }
    param.cb.send = send_next;
    if (--chain->left >= 0)
        CHECK(is_pending(ucp_tag_send_sync_nbx(chain->peer->ep, chain->message->buffer.data,
                                               suite_case->arg, 1, &param)));
}

static void callback_frees_its_request_and_sends(test_peer_t *peer)
{
    chain_t chain = {peer, 50, message_new(1, suite_case->arg, 1)};

    if (peer->sends)
        send_next(NULL, UCS_OK, &chain);
    for (int i = 0; peer->receives && i < 50; i++) {
        await_arrival(peer, 1);
        finish_receive(peer, start_receive(peer, 1, suite_case->arg));
    }
    PROGRESS_UNTIL(peer->worker, !peer->sends || chain.left < 0);
    message_free(chain.message);
}

static void arrived_message_still_gives_a_request(test_peer_t *peer)
{
    message_t *send = peer->sends ? start_send(peer, 1, 8) : NULL;

    if (peer->receives) {
        message_t *receive = message_new(1, 8, BLANK);
        ucp_request_param_t param = on_receive(&receive->outcome);

        await_arrival(peer, 1);
        param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        receive->request =
            ucp_tag_recv_nbx(peer->worker, receive->buffer.data, 8, 1, EXACT_TAG, &param);
        CHECK(UCS_PTR_IS_PTR(receive->request));
        if (suite_case->skiff_only) {
            CHECK_EQ(0, receive->outcome.calls);
            ucp_worker_progress(peer->worker);
            CHECK_EQ(1, receive->outcome.calls);
        }
        finish_receive(peer, receive);
    }
    finish_send(peer, send);
}

static void immediate_completion_can_be_refused_or_demanded(test_peer_t *peer)
{
    message_t *send = message_new(1, 8, 1);
    ucp_request_param_t param = on_send(&send->outcome);

    round_trip(peer);
    param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    send->request = ucp_tag_send_nbx(peer->ep, send->buffer.data, 8, 1, &param);
    CHECK(UCS_PTR_IS_PTR(send->request));
    finish_receive(peer, start_receive(peer, 1, 8));
    finish_send(peer, send);

    send = message_new(2, LARGE, 2);
    param = (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL};
    send->request = ucp_tag_send_nbx(peer->ep, send->buffer.data, LARGE, 2, &param);
    CHECK_STATUS(UCS_ERR_NO_RESOURCE, UCS_PTR_STATUS(send->request));
    round_trip(peer);
    CHECK(ucp_tag_probe_nb(peer->worker, 2, EXACT_TAG, 0, &send->outcome.info) == NULL);
    message_free(send);
}

/* Space for a request as Open MPI gives it: dirty, and ending at the pointer that is passed. */
static ucp_request_param_t in_own_memory(const test_peer_t *peer, test_buffer_t *space)
{
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};

    CHECK_OK(ucp_context_query(peer->context, &attr));
    CHECK(attr.request_size <= MAX_REQUEST);
    *space = test_buffer_new(TEST_HOST, attr.request_size);
    test_buffer_fill(space, BLANK);
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_REQUEST,
                                 .request = space->data + space->length};
}

static void release_own_memory(test_buffer_t *space)
{
    test_fill(space->data, space->length, BLANK);
    CHECK(test_buffer_matches(space, BLANK));
    test_buffer_free(space);
}

static void receive_in_own_memory(test_peer_t *peer, size_t length, size_t room, bool late)
{
    message_t *message = message_new(9, room, BLANK);
    test_buffer_t space;
    ucp_request_param_t param = in_own_memory(peer, &space);
    ucp_tag_recv_info_t info;
    ucs_status_t status;

    if (late)
        await_arrival(peer, 9);
    /* The result is ignored, as in Open MPI's MPI_Recv. */
    if (suite_case->arg)
        ucp_tag_recv_nbr(peer->worker, message->buffer.data, room, ucp_dt_make_contig(1), 1, 1,
                         param.request);
    else
        ucp_tag_recv_nbx(peer->worker, message->buffer.data, room, 1, 1, &param);
    PROGRESS_UNTIL(peer->worker,
                   (status = ucp_request_test(param.request, &info)) != UCS_INPROGRESS);
    CHECK_STATUS(room < length ? UCS_ERR_MESSAGE_TRUNCATED : UCS_OK, status);
    CHECK_STATUS(status, ucp_tag_recv_request_test(param.request, &info));
    CHECK_EQ(9, info.sender_tag);
    CHECK_EQ(length, info.length);
    CHECK(room < length || test_buffer_matches(&message->buffer, 9));
    release_own_memory(&space);
    message_free(message);
}

static void request_in_own_memory_holds_the_result(test_peer_t *peer)
{
    static const size_t lengths[] = {8, 3000, 40000, LARGE};

    for (size_t i = 0; i < 4 * TEST_COUNT(lengths); i++) {
        size_t length = lengths[i / 4];
        message_t *message = message_new(9, length, 9);
        test_buffer_t space;
        ucp_request_param_t param = in_own_memory(peer, &space);
        ucs_status_t status = UCS_OK;

        test_trying("%zu bytes into %zu, %s", length, length - i % 2, i & 2 ? "late" : "at once");
        if (peer->sends && suite_case->arg)
            status = ucp_tag_send_nbr(peer->ep, message->buffer.data, length, ucp_dt_make_contig(1),
                                      9, param.request);
        else if (peer->sends) {
            void *request = ucp_tag_send_nbx(peer->ep, message->buffer.data, length, 9, &param);
            CHECK(request == NULL || request == param.request);
            status = UCS_PTR_STATUS(request);
        }
        if (peer->receives)
            receive_in_own_memory(peer, length, length - i % 2, i & 2);
        if (status == UCS_INPROGRESS)
            PROGRESS_UNTIL(peer->worker,
                           (status = ucp_request_check_status(param.request)) != UCS_INPROGRESS);
        CHECK_OK(status);
        release_own_memory(&space);
        message_free(message);
    }
}

static void query_describes_a_send(test_peer_t *peer)
{
    round_trip(peer);
    message_t *send = start_send(peer, 1, LARGE);
    char text[1024] = "";
    ucp_request_attr_t attr = {
        .field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING | UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE |
                      UCP_REQUEST_ATTR_FIELD_STATUS | UCP_REQUEST_ATTR_FIELD_MEM_TYPE,
        .debug_string = text,
        .debug_string_size = sizeof(text),
        .mem_type = UCS_MEMORY_TYPE_UNKNOWN};

    CHECK_OK(ucp_request_query(send->request, &attr));
    CHECK_STATUS(UCS_INPROGRESS, attr.status);
    CHECK_EQ(UCS_MEMORY_TYPE_HOST, attr.mem_type);
    CHECK_CONTAINS("length 4194304", text);
    CHECK_CONTAINS("host", text);

    memset(text, 'x', sizeof(text));
    attr.debug_string_size = 8;
    CHECK_OK(ucp_request_query(send->request, &attr));
    CHECK(strnlen(text, 8) < 8 && text[8] == 'x');
    finish_receive(peer, start_receive(peer, 1, LARGE));
    finish_send(peer, send);
}

/* Waits for a request of the older calls, whose callback runs once unless it is NULL. */
static void finish_older(test_peer_t *peer, ucs_status_ptr_t request, int *callbacks)
{
    CHECK(!UCS_PTR_IS_ERR(request));
    if (request == NULL)
        return;
    PROGRESS_UNTIL(peer->worker, ucp_request_is_completed(request));
    CHECK_OK(ucp_request_check_status(request));
    ucp_request_release(request);
    ++*callbacks;
}

static void older_tag_calls_work(test_peer_t *peer)
{
    const ucp_datatype_t words = ucp_dt_make_contig(8);
    int callbacks = 0;

    for (ucp_tag_t tag = 0; tag < 8; tag++) {
        size_t count = tag & 1 ? LARGE / 8 : 3;
        message_t *from = message_new(tag, count * 8, tag);
        message_t *to = message_new(tag, count * 8, BLANK);
        ucp_tag_recv_info_t info;

        test_trying("%zu words, %s, %s", count, tag & 2 ? "sync" : "plain",
                    tag & 4 ? "probed" : "posted");
        if (peer->sends)
            from->request = (tag & 2 ? ucp_tag_send_sync_nb : ucp_tag_send_nb)(
                peer->ep, from->buffer.data, count, words, tag, legacy_sent);
        if (peer->receives) {
            await_arrival(peer, tag);
            if (tag & 4)
                to->request = ucp_tag_msg_recv_nb(peer->worker, to->buffer.data, count, words,
                                                  ucp_tag_probe_nb(peer->worker, 0, 0, 1, &info),
                                                  legacy_received);
            else
                to->request = ucp_tag_recv_nb(peer->worker, to->buffer.data, count, words, 0, 0,
                                              legacy_received);
            CHECK(to->request != NULL);
        }
        finish_older(peer, to->request, &callbacks);
        finish_older(peer, from->request, &callbacks);
        PROGRESS_UNTIL(peer->worker, legacy.calls >= callbacks);
        CHECK_EQ(callbacks, legacy.calls);
        if (peer->receives) {
            CHECK_EQ(tag, legacy.info.sender_tag);
            CHECK_EQ(count * 8, legacy.info.length);
            CHECK(test_buffer_matches(&to->buffer, tag));
        }
        message_free(from);
        message_free(to);
    }
    CHECK(ucp_request_alloc(peer->worker) == NULL); /* as its documentation says */
}

#if HAVE_UCP_DT_QUERY
static size_t packed_size(ucp_datatype_t datatype, const void *buffer, size_t count)
{
    ucp_datatype_attr_t attr = {.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE |
                                              UCP_DATATYPE_ATTR_FIELD_BUFFER |
                                              UCP_DATATYPE_ATTR_FIELD_COUNT,
                                .buffer = buffer,
                                .count = count};

    CHECK_OK(ucp_dt_query(datatype, &attr));
    return attr.packed_size;
}

static void datatypes_report_their_size_and_need_no_destroying(test_peer_t *peer)
{
    static generic_use_t use;
    static volatile ucp_datatype_t left_at_exit;
    char data[100];

    left_at_exit = generic_new(&use);
    ucp_dt_destroy(ucp_dt_make_contig(4));
    CHECK_EQ(40, packed_size(ucp_dt_make_contig(4), data, 10));
    CHECK_EQ(37, packed_size(ucp_dt_make_iov(), (ucp_dt_iov_t[]){{data, 30}, {data, 7}}, 2));
    CHECK_EQ(77, packed_size(left_at_exit, data, 77));
    CHECK_EQ(use.started, use.finished);
    round_trip(peer);
}
#else
LACKING(datatypes_report_their_size_and_need_no_destroying, "ucp_dt_query")
#endif

static void generic_state_is_finished_after_an_error(test_peer_t *peer)
{
    generic_use_t use = {0};
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = generic_new(&use)};
    char data[RECORD];

    for (size_t length = 100; length < LARGE; length *= 100) {
        void *request = ucp_tag_recv_nbx(peer->worker, data, RECORD, 2, EXACT_TAG, &param);

        if (suite_case->arg)
            ucp_request_cancel(peer->worker, request);
        else
            finish_send(peer, start_send(peer, 2, length));
        CHECK_STATUS(suite_case->arg ? UCS_ERR_CANCELED : UCS_ERR_MESSAGE_TRUNCATED,
                     WAIT(peer->worker, request));
        CHECK_EQ(use.started, use.finished);
    }
    ucp_dt_destroy(param.datatype);
}

static const suite_case_t cases[] = {
    CASE(abandoned_operation_finishes, LINKS, "freed-drops-callback", false),
    CASE(abandoned_operation_finishes, LINKS, "released-keeps-callback", true),
    CASE(user_area_is_initialised_once_and_survives_reuse, BARE),
    CASE(callback_frees_its_request_and_sends, LINKS, "small", 8),
    CASE(callback_frees_its_request_and_sends, LINKS, "large", MIB),
    CASE(arrived_message_still_gives_a_request, LINKS),
    CASE(arrived_message_still_gives_a_request, LINKS, "calls-back-at-next-progress",
         .skiff_only = "UCX calls back inline"),
    CASE(immediate_completion_can_be_refused_or_demanded, LINKS),
    CASE(request_in_own_memory_holds_the_result, LINKS, "nbx", false),
    CASE(request_in_own_memory_holds_the_result, LINKS, "nbr", true),
    CASE(query_describes_a_send, SELF),
    CASE(older_tag_calls_work, LINKS),
    CASE(datatypes_report_their_size_and_need_no_destroying, SELF),
    CASE(generic_state_is_finished_after_an_error, LINKS, "truncated", false),
    CASE(generic_state_is_finished_after_an_error, SELF, "cancelled", true,
         .skiff_only = "UCX leaks the state"),
};

SUITE_MAIN(cases)
