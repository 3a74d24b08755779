/* The traffic of one round, for each pattern. No call says what kind of memory it passes. */
#include "run.h"

#include <string.h>

#define MESSAGE_ID 1

static const ucp_request_param_t plain;

static void track(struct run *run, ucs_status_ptr_t request)
{
    if (request != NULL)
        run->requests[run->pending++] = request;
}

static void wait_for_all(struct run *run)
{
    for (unsigned i = 0; i < run->pending; i++)
        link_wait(run->link, run->requests[i]);
    run->pending = 0;
    while (run->arrived < run->awaited)
        link_progress(run->link);
}

static void on_data(void *request, ucs_status_t status, size_t length, void *arg)
{
    struct run *run = arg;

    (void)length;
    bench_check(status, "receive an active message");
    run->arrived++;
    if (request != NULL)
        ucp_request_free(request);
}

static ucs_status_t on_message(void *arg, const void *header, size_t header_length, void *data,
                               size_t length, const ucp_am_recv_param_t *message)
{
    struct run *run = arg;
    char *in = run->slots[run->announced++ % run->test.window].in;

    (void)header, (void)header_length;
    if (length != run->test.size)
        bench_fail("an active message has %zu bytes, not %zu", length, run->test.size);
    if (run->in_memory == MEMORY_HOST && !(message->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)) {
        if (length > 0)
            memcpy(in, data, length);
        run->arrived++;
        return UCS_OK;
    }
    ucp_request_param_t params = {.op_attr_mask =
                                      UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                  .cb.recv_am = on_data,
                                  .user_data = run};
    ucs_status_ptr_t request = ucp_am_recv_data_nbx(run->link->worker, data, in, length, &params);
    if (!UCS_PTR_IS_PTR(request))
        on_data(NULL, UCS_PTR_RAW_STATUS(request), length, run);
    return UCS_INPROGRESS;
}

void patterns_set_handler(struct run *run, bool on)
{
    ucp_am_handler_param_t params = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = MESSAGE_ID,
        .flags = UCP_AM_FLAG_WHOLE_MSG |
                 (run->in_memory != MEMORY_HOST ? UCP_AM_FLAG_PERSISTENT_DATA : 0),
        .cb = on ? on_message : NULL,
        .arg = run};

    bench_check(ucp_worker_set_am_recv_handler(run->link->worker, &params), "set a handler");
}

static void post_send(struct run *run, unsigned slot, ucp_tag_t tag)
{
    ucp_ep_h ep = run->link->ep;
    const char *out = run->slots[slot].out;

    if (run->test.messaging == BY_TAG)
        track(run, ucp_tag_send_nbx(ep, out, run->test.size, tag, &plain));
    else if (run->test.messaging == BY_SYNC_TAG)
        track(run, ucp_tag_send_sync_nbx(ep, out, run->test.size, tag, &plain));
    else if (run->test.messaging == BY_ACTIVE_MESSAGE)
        track(run, ucp_am_send_nbx(ep, MESSAGE_ID, NULL, 0, out, run->test.size, &plain));
    else
        track(run, ucp_stream_send_nbx(ep, out, run->test.size, &plain));
}

static void post_receive(struct run *run, unsigned slot, ucp_tag_t tag, ucp_tag_t mask)
{
    static const ucp_request_param_t whole = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                              .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    char *in = run->slots[slot].in;

    if (run->test.messaging <= BY_SYNC_TAG)
        track(run, ucp_tag_recv_nbx(run->link->worker, in, run->test.size, tag, mask, &plain));
    else if (run->test.messaging == BY_ACTIVE_MESSAGE)
        run->awaited++;
    else
        track(run,
              ucp_stream_recv_nbx(run->link->ep, in, run->test.size, &run->stream_length, &whole));
}

/* An empty message from the end where `mine` is true. */
static void pass_signal(const struct run *run, bool mine)
{
    const struct link *link = run->link;

    link_wait(link, mine ? ucp_tag_send_nbx(link->ep, NULL, 0, TAG_SIGNAL, &plain)
                         : ucp_tag_recv_nbx(link->worker, NULL, 0, TAG_SIGNAL, TAG_EXACT, &plain));
}

static void compute(const struct run *run)
{
    if (run->test.compute)
        memory_compute(run->test.memory, run->out, run->stride, run->test.buffers);
}

static void post_sends(struct run *run)
{
    for (unsigned i = 0; i < run->test.window; i++)
        post_send(run, i, 0);
}

static void post_receives(struct run *run)
{
    ucp_tag_t mask = run->test.any_tag ? TAG_CONTROL | TAG_SIGNAL : TAG_EXACT;

    for (unsigned i = 0; i < run->test.window; i++)
        post_receive(run, i, 0, mask);
}

static void move_window(struct run *run, bool sends)
{
    if (sends) {
        compute(run);
        post_sends(run);
    } else {
        post_receives(run);
    }
    wait_for_all(run);
}

static void ping_pong(struct run *run)
{
    move_window(run, run->link->leads);
    move_window(run, !run->link->leads);
}

static void stream(struct run *run)
{
    move_window(run, run->link->leads);
    if (!run->test.unpaced)
        pass_signal(run, !run->link->leads);
}

static void halo(struct run *run)
{
    compute(run);
    post_receives(run);
    post_sends(run);
    wait_for_all(run);
}

/* Receives from any source, all posted before the messages arrive in the opposite order. */
static void wildcard(struct run *run)
{
    bool sends = run->link->leads;

    for (unsigned i = 0; !sends && i < run->test.window; i++)
        post_receive(run, i, i, ~TAG_SOURCE_BITS);
    pass_signal(run, !sends);
    for (unsigned i = run->test.window; sends && i-- > 0;)
        post_send(run, i, TAG_SOURCE_BITS | i);
    wait_for_all(run);
    pass_signal(run, !sends);
}

/* Messages that have all arrived before the receives are posted in the opposite order. */
static void unexpected(struct run *run)
{
    bool sends = run->link->leads;

    for (unsigned i = 0; sends && i < run->test.window; i++)
        post_send(run, i, i);
    pass_signal(run, sends);
    for (unsigned i = run->test.window; !sends && i-- > 0;)
        post_receive(run, i, i, TAG_EXACT);
    wait_for_all(run);
    pass_signal(run, !sends);
}

/* The target has no part in these rounds. It is making progress while it awaits the next batch. */
static void one_sided(struct run *run, ucs_status_ptr_t (*post)(struct run *, const struct slot *),
                      bool flush)
{
    if (!run->link->leads)
        return;
    for (unsigned i = 0; i < run->test.window; i++)
        track(run, post(run, &run->slots[i]));
    if (flush && !run->test.unpaced)
        track(run, ucp_ep_flush_nbx(run->link->ep, &plain));
    wait_for_all(run);
}

static ucs_status_ptr_t post_put(struct run *run, const struct slot *slot)
{
    return ucp_put_nbx(run->link->ep, slot->out, run->test.size, slot->remote, run->rkey,
                       &run->one_sided);
}

static ucs_status_ptr_t post_get(struct run *run, const struct slot *slot)
{
    return ucp_get_nbx(run->link->ep, slot->in, run->test.size, slot->remote, run->rkey,
                       &run->one_sided);
}

static ucs_status_ptr_t post_atomic(struct run *run, const struct slot *slot)
{
    ucp_request_param_t params = {.op_attr_mask =
                                      UCP_OP_ATTR_FIELD_DATATYPE |
                                      (slot->in != NULL ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0),
                                  .datatype = ucp_dt_make_contig(run->test.size),
                                  .reply_buffer = slot->in};

    return ucp_atomic_op_nbx(run->link->ep, run->test.pattern->atomic, slot->out, 1, slot->remote,
                             run->rkey, &params);
}

static void put(struct run *run)
{
    one_sided(run, post_put, true);
}

static void get(struct run *run)
{
    one_sided(run, post_get, true);
}

/* One that fetches is complete without a flush. */
static void atomic(struct run *run)
{
    one_sided(run, post_atomic, !run->test.pattern->backward);
}

static void put_turn(struct run *run, bool mine)
{
    const struct slot *slot = run->slots;
    size_t last = run->test.size - 1;

    if (mine) {
        memory_copy(run->test.memory, slot->out + last, &run->turn, 1);
        link_wait(run->link, post_put(run, slot));
        return;
    }
    for (uint8_t seen;; link_progress(run->link)) {
        memory_copy(run->in_memory, &seen, slot->in + last, 1);
        if (seen == run->turn)
            return;
    }
}

static void put_ping_pong(struct run *run)
{
    run->turn = run->turn % UINT8_MAX + 1;
    put_turn(run, run->link->leads);
    put_turn(run, !run->link->leads);
}

void patterns_settle(struct run *run)
{
    const struct pattern *pattern = run->test.pattern;

    if (pattern->polls || (run->test.unpaced && pattern->features != 0 && run->link->leads))
        link_wait(run->link, ucp_ep_flush_nbx(run->link->ep, &plain));
    if (run->link->socket >= 0 &&
        (pattern->polls || (run->test.unpaced && pattern->round == stream)))
        pass_signal(run, !run->link->leads);
}

static const struct pattern patterns[] = {
    {"pingpong", ping_pong, .window = 1, .timed_parts = 2, .forward = true, .backward = true,
     .any_messaging = true},
    {"stream", stream, .window = 64, .forward = true, .any_messaging = true},
    {"halo", halo, .window = 64, .timed_parts = 1, .forward = true, .backward = true,
     .any_messaging = true},
    {"wildcard", wildcard, .window = 4096, .forward = true},
    {"unexpected", unexpected, .window = 4096, .forward = true},
    {"put", put, UCP_FEATURE_RMA, .window = 64, .forward = true},
    {"get", get, UCP_FEATURE_RMA, .window = 64, .backward = true},
    {"handover", get, UCP_FEATURE_RMA, .window = 4096, .backward = true, .scattered = true},
    {"put-pingpong", put_ping_pong, UCP_FEATURE_RMA, .window = 1, .timed_parts = 2, .forward = true,
     .backward = true, .polls = true},
    {"add", atomic, ATOMICS, .window = 64, .forward = true},
    {"fetch-add", atomic, ATOMICS, .window = 1, .forward = true, .backward = true},
    {"swap", atomic, ATOMICS, .window = 1, .forward = true, .backward = true,
     .atomic = UCP_ATOMIC_OP_SWAP},
    {"compare-swap", atomic, ATOMICS, .window = 1, .forward = true, .backward = true,
     .atomic = UCP_ATOMIC_OP_CSWAP},
};

const struct pattern *pattern_named(const char *name)
{
    for (size_t i = 0; name != NULL && i < COUNT(patterns); i++)
        if (strcmp(patterns[i].name, name) == 0)
            return &patterns[i];
    return NULL;
}
