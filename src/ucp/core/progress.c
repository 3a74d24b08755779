/* The poll that drives a worker, on the application's thread or on the service thread. */
#include <ucp/protocol/message.h>
#include <ucp/rma/rma.h>

enum {
    FRAMES_PER_POLL = 256, /* of one link, so that a flood starves nothing else */
    BURST_AFTER_POLLS = 8,
    POLLS_PER_COOLING = 16384,
    POLLS_PER_URGENCY_CHECK = 16,
    POLLS_PER_IDLE_CHECK = 32,
};

static void do_chores(struct ucp_worker *worker)
{
    skiff_port_check_peers(&worker->port);
    ucp_gpu_review_imports(worker);
    if (worker->expects_heartbeat) {
        skiff_port_wake(&worker->port);
    } else if (skiff_load(&worker->port.socket_count) == 0 && worker->copier.imports == NULL) {
        skiff_store(&worker->port.has_chores, false);
    }
}

static unsigned attend(struct ucp_worker *worker)
{
    const unsigned reasons = skiff_port_take_attention(&worker->port, !worker->is_serving);
    unsigned count = !!(reasons & SKIFF_ATTENTION_SERVED);
    enum skiff_link_state state;
    struct skiff_link *link;

    while ((reasons & SKIFF_ATTENTION_NEWS) &&
           (link = skiff_port_next_news(&worker->port, &state)) != NULL) {
        if (state == SKIFF_LINK_REQUESTED) {
            ucp_listener_take_request(link);
        } else {
            ucp_ep_take_news(link, state);
        }
        count++;
    }
    if (reasons & SKIFF_ATTENTION_TICK) {
        ucp_messages_fetch_waiting(worker);
    }
    if (reasons & SKIFF_ATTENTION_CHORES) {
        do_chores(worker);
    }
    return count;
}

static bool has_work(const struct ucp_ep *ep)
{
    return ep->has_new_work || ucp_ep_has_output(ep) || ep->urgent_position != 0 ||
           !ucs_list_is_empty(&ep->pulls) || !ucs_list_is_empty(&ep->stagers) ||
           !ucs_list_is_empty(&ep->copies) || !ucs_list_is_empty(&ep->rma.shared) ||
           ep->is_winding_down;
}

static unsigned work_on(struct ucp_ep *ep)
{
    const struct ucp_worker *worker = ep->worker;
    unsigned count = 0;

    ep->has_new_work = false;
    if (!ucs_list_is_empty(&ep->stream.messages)) {
        ucp_stream_progress(ep);
    }
    if (ep->is_up) {
        count += ucp_rendezvous_progress(ep);
        count += ucp_remote_progress(ep);
        count += ucp_gpu_progress(ep);
        count += ucp_rma_progress(ep);
    }
    if (ep->is_up) {
        count += ucp_send_progress(ep);
    }
    if (ep->is_up && ep->urgent_position != 0 &&
        (worker->is_serving || ep->stalled_since == 0 ||
         skiff_load(&worker->port.visits) % POLLS_PER_URGENCY_CHECK == 0)) {
        ucp_ep_check_urgency(ep, false);
    }
    return count;
}

static unsigned work_off_debts(struct ucp_worker *worker)
{
    const unsigned changes = worker->changes;
    unsigned count = 0;
    ucs_list_link_t turn;

    if (worker->copier.unfinished != 0) {
        count += skiff_copier_reap(&worker->copier);
    }
    worker->has_unpolled_work = false;
    /* An endpoint that becomes busy again waits for the next poll. */
    ucs_list_head_init(&turn);
    ucs_list_splice_tail(&turn, &worker->busy_eps);
    ucs_list_head_init(&worker->busy_eps);
    while (!ucs_list_is_empty(&turn)) {
        struct ucp_ep *ep = ucs_list_head(&turn, struct ucp_ep, in_busy);
        const bool was_purged = ep->is_purged;

        count += work_on(ep);
        if (ucp_ep_review(ep)) {
            count += ep->is_purged != was_purged;
            ucp_list_leave(&ep->in_busy);
            if (has_work(ep)) {
                ucs_list_add_tail(&worker->busy_eps, &ep->in_busy);
            }
        }
    }
    skiff_copier_launch(&worker->copier);
    if (ucs_list_is_empty(&worker->busy_eps) && worker->copier.unfinished == 0 &&
        !ucp_messages_want_ticks(worker)) {
        skiff_port_settle(&worker->port);
    }
    /* A caller that is told of no progress goes to sleep without looking at its requests. */
    return count + (worker->changes != changes);
}

static inline bool has_taken_active_messages(struct ucp_worker *worker)
{
    return worker->am_sender != NULL || !ucs_list_is_empty(&worker->active_messages);
}

/* The links after this one wait for the next poll, and come first in it. */
static void end_turn(struct ucp_worker *worker, struct skiff_link *link)
{
    ucs_list_link_t *hot = &worker->port.hot;

    if (link->in_hot.next != hot) {
        ucs_list_del(hot);
        ucs_list_add_tail(link->in_hot.next, hot);
        worker->has_unread_input = true;
    }
}

/*
 * Looking behind a ring's last frame misses the cache, and holds up the application's reply. So a
 * poll takes one frame, until frames have kept coming; and then all, while they come in bursts.
 * A worker that copies on a GPU always takes all, since a poll ends by launching what it gathered.
 */
static inline unsigned read_link(struct ucp_worker *worker, struct skiff_link *link)
{
    const bool in_burst = link->busy_polls == BURST_AFTER_POLLS;
    unsigned frames;

    if (link->shares_memory && !skiff_ring_has_frame(&link->rx)) {
        link->busy_polls = in_burst ? BURST_AFTER_POLLS : 0;
        return 0;
    }
    if (link->shares_memory && !in_burst && !worker->is_serving && worker->copier.lanes == NULL) {
        link->busy_polls++;
        return ucp_receive_frames(link->owner, 1);
    }
    frames = ucp_receive_frames(link->owner, FRAMES_PER_POLL);
    worker->has_unread_input |= frames == FRAMES_PER_POLL;
    link->busy_polls = frames > 1 ? BURST_AFTER_POLLS : 0;
    return frames;
}

static inline unsigned poll_once(struct ucp_worker *worker)
{
    struct skiff_port *port = &worker->port;
    struct skiff_link *link;
    unsigned count = 0;

    worker->is_polling = true;
    worker->has_unread_input = false;
    worker->am_sender = NULL;
    if (ucs_unlikely(skiff_load(&port->attention) != 0)) {
        count += attend(worker);
    }
    skiff_port_gather(port);
    ucs_list_for_each(link, &port->hot, in_hot) {
        const unsigned frames = read_link(worker, link);

        count += frames;
        if (frames != 0 && !worker->is_serving && has_taken_active_messages(worker)) {
            end_turn(worker, link);
            break;
        }
    }
    if (skiff_load(&port->owes_work)) {
        count += work_off_debts(worker);
    }
    worker->is_polling = false;
    return count;
}

bool ucp_worker_serve(struct skiff_port *port)
{
    struct ucp_worker *worker = ucs_container_of(port, struct ucp_worker, port);
    unsigned count;

    /* Active messages need no credit, so their senders must feel the link fill up. */
    if (worker->queued_am_bytes > worker->context->unexpected_budget) {
        return false;
    }
    worker->is_serving = true;
    skiff_port_sweep(port);
    count = poll_once(worker);
    worker->is_serving = false;
    return count != 0 || worker->copier.unfinished != 0;
}

static unsigned raise_alarms(struct ucp_worker *worker)
{
    unsigned count = 0;

    /* Each comes after the callbacks of the operations that failed with it. */
    for (; !ucs_list_is_empty(&worker->alarms) && ucs_list_is_empty(&worker->completions);
         count++) {
        struct ucp_ep *ep = ucs_list_head(&worker->alarms, struct ucp_ep, in_alarms);

        ucp_list_leave(&ep->in_alarms);
        ep->error_handler(ep->error_argument, ep, ep->status);
    }
    return count;
}

static inline unsigned call_the_user(struct ucp_worker *worker)
{
    unsigned count = 0;

    if (!ucs_list_is_empty(&worker->active_messages)) {
        count += ucp_am_progress(worker);
    }
    if (!ucs_list_is_empty(&worker->completions)) {
        count += ucp_request_run_completions(worker, UINT64_MAX);
    }
    if (ucs_unlikely(!ucs_list_is_empty(&worker->alarms))) {
        count += raise_alarms(worker);
    }
    if (ucs_unlikely(!ucs_list_is_empty(&worker->conn_requests))) {
        count += ucp_listener_call_handlers(worker);
    }
    return count;
}

unsigned ucp_worker_progress(ucp_worker_h worker)
{
    struct skiff_port *port = &worker->port;
    unsigned count = 0;
    unsigned idle_polls = 0;
    unsigned visits;

    if (!skiff_lock_enter_politely(&port->lock)) {
        return 0;
    }
    if (ucs_likely(!worker->is_polling)) {
        visits = skiff_load(&port->visits) + 1;
        skiff_store(&port->visits, visits);
        if (ucs_unlikely(visits % POLLS_PER_COOLING == 0)) {
            skiff_port_cool(port);
        }
        count = poll_once(worker);
        count += call_the_user(worker);
        idle_polls = worker->idle_polls = count != 0 ? 0 : worker->idle_polls + 1;
    }
    ucp_leave(worker);
    if (ucs_unlikely(idle_polls % POLLS_PER_IDLE_CHECK == POLLS_PER_IDLE_CHECK - 1)) {
        ucp_idle(idle_polls < POLLS_PER_IDLE_CHECK);
    }
    return count;
}
