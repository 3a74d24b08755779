/* The three thread modes. */
#include "steps.h"

#include <pthread.h>
#include <stdatomic.h>

#define THREADS 4
#define ROUNDS  300

typedef struct {
    test_peer_t *peer;
    const region_t *counter;
    uint64_t index;
} thread_t;

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void enter(void)
{
    if (suite_case->flags & SERIALIZED)
        pthread_mutex_lock(&turn);
}

static void leave(void)
{
    if (suite_case->flags & SERIALIZED)
        pthread_mutex_unlock(&turn);
}

static void wait_in_turns(ucp_worker_h worker, ucs_status_ptr_t request)
{
    double deadline = test_deadline();

    while (is_pending(request)) {
        bool worked = ucp_worker_progress(worker) > 0;

        leave();
        test_turn(__FILE__, __LINE__, "a request", deadline, worked);
        enter();
    }
    WAIT_OK(worker, request);
}

static void *exchange(void *arg)
{
    const thread_t *thread = arg;
    test_peer_t *peer = thread->peer;
    const uint64_t one = 1;

    for (uint64_t round = 0; round < ROUNDS; round++) {
        size_t length = round % 10 == 9 ? 200 * KIB : round * 13;
        uint64_t seed = round * THREADS + thread->index;
        message_t *from = message_new(0, length, seed);
        message_t *to = message_new(0, length, BLANK);
        uint64_t old;

        test_trying("thread %d, round %d", (int)thread->index, (int)round);
        enter();
        from->request =
            ucp_tag_send_nbx(peer->ep, from->buffer.data, length, thread->index, &test_plain);
        wait_in_turns(peer->worker, ucp_tag_recv_nbx(peer->worker, to->buffer.data, length,
                                                     thread->index, EXACT_TAG, &test_plain));
        wait_in_turns(peer->worker, from->request);
        if (peer->sends)
            wait_in_turns(peer->worker,
                          start_atomic(peer->ep, UCP_ATOMIC_OP_ADD, &one, 8,
                                       thread->counter->address, thread->counter->rkey, &old));
        leave();
        CHECK(test_buffer_matches(&to->buffer, seed));
        message_free(from);
        message_free(to);
    }
    return NULL;
}

static void run_threads(void *(*body)(void *), test_peer_t *peer, const region_t *counter)
{
    pthread_t ids[THREADS];
    thread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++) {
        threads[i] = (thread_t){peer, counter, i};
        CHECK_EQ(0, pthread_create(&ids[i], NULL, body, &threads[i]));
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(ids[i], NULL);
}

static void threads_share_a_worker(test_peer_t *peer)
{
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_THREAD_MODE};
    uint64_t additions = 0;

    CHECK_OK(ucp_worker_query(peer->worker, &attr));
    CHECK_EQ(suite_case->arg, attr.thread_mode);
    region_t counter = region_open(peer, peer->receives, &additions, sizeof(additions));
    run_threads(exchange, peer, &counter);
    region_close(peer, &counter);
    CHECK_EQ(peer->receives ? THREADS * ROUNDS : 0, additions);
}

static void *use_own_worker(void *arg)
{
    ucp_context_h context = ((thread_t *)arg)->peer->context;

    for (size_t length = 1; length <= LARGE; length *= 8) {
        ucp_worker_h worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);
        ucp_mem_h memh = map_memory(context, NULL, length, UCP_MEM_MAP_ALLOCATE);

        test_move_message(worker, length);
        CHECK_OK(ucp_mem_unmap(context, memh));
        ucp_worker_destroy(worker);
    }
    return NULL;
}

static void workers_of_one_context_run_in_parallel(test_peer_t *peer)
{
    ucp_params_t params = {.field_mask =
                               UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA,
                           .mt_workers_shared = 1};
    ucp_context_attr_t context = {.field_mask = UCP_ATTR_FIELD_THREAD_MODE};
    ucp_lib_attr_t library = {.field_mask = UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL};

    CHECK_OK(ucp_lib_query(&library));
    CHECK_EQ(UCS_THREAD_MODE_MULTI, library.max_thread_level);
    CHECK_OK(ucp_init(&params, NULL, &peer->context));
    CHECK_OK(ucp_context_query(peer->context, &context));
    CHECK_EQ(UCS_THREAD_MODE_MULTI, context.thread_mode);
    run_threads(use_own_worker, peer, NULL);
    ucp_cleanup(peer->context);
}

typedef struct {
    void *pending;
    atomic_bool is_described;
    bool was_called;
} inquiry_t;

static void *describe_request(void *arg)
{
    inquiry_t *inquiry = arg;
    char text[256];
    ucp_request_attr_t attr = {.field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING |
                                             UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
                               .debug_string = text,
                               .debug_string_size = sizeof(text)};

    CHECK_OK(ucp_request_query(inquiry->pending, &attr));
    CHECK_STATUS(UCS_INPROGRESS, ucp_request_check_status(inquiry->pending));
    inquiry->is_described = true;
    return NULL;
}

static void wait_for_description(void *request, ucs_status_t status,
                                 const ucp_tag_recv_info_t *info, void *arg)
{
    inquiry_t *inquiry = arg;
    pthread_t thread;

    (void)request;
    (void)info;
    CHECK_OK(status);
    CHECK_EQ(0, pthread_create(&thread, NULL, describe_request, inquiry));
    WAIT_UNTIL(inquiry->is_described, false);
    pthread_join(thread, NULL);
    inquiry->was_called = true;
}

/* UCXX queries a request while it holds a mutex that its callbacks take. */
static void query_does_not_wait_for_a_callback(test_peer_t *peer)
{
    inquiry_t inquiry = {.pending =
                             ucp_tag_recv_nbx(peer->worker, NULL, 0, 2, EXACT_TAG, &test_plain)};
    const ucp_request_param_t param = {.op_attr_mask =
                                           UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                       .cb.recv = wait_for_description,
                                       .user_data = &inquiry};
    void *receive = ucp_tag_recv_nbx(peer->worker, NULL, 0, 1, EXACT_TAG, &param);

    WAIT_OK(peer->worker, ucp_tag_send_nbx(peer->ep, NULL, 0, 1, &test_plain));
    WAIT_OK(peer->worker, receive);
    CHECK(inquiry.was_called);
    WAIT_OK(peer->worker, ucp_tag_send_nbx(peer->ep, NULL, 0, 2, &test_plain));
    WAIT_OK(peer->worker, inquiry.pending);
}

static const suite_case_t cases[] = {
    CASE(threads_share_a_worker, LINKS | MULTI, "multi", UCS_THREAD_MODE_MULTI),
    CASE(threads_share_a_worker, LINKS | SERIALIZED, "serialized", UCS_THREAD_MODE_SERIALIZED),
    CASE(query_does_not_wait_for_a_callback, SELF | MULTI),
    CASE(workers_of_one_context_run_in_parallel, BARE),
};

SUITE_MAIN(cases)
