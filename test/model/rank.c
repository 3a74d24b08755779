/* One process of the model test: its endpoints, its waits, and the course of a round. */
#include "gpu.h"
#include "model.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>
#include <unistd.h>

enum {
    SPINS_BEFORE_NAP = 50,
    POLLS_TO_COOL = 50000, /* enough for idle links to go back to the doorbell */
};

rank_t self;
static int next_step;
static bool may_nest;
static holdings_t at_start;

static TEST_NORETURN void fail_waiting(const char *how, const char *awaited)
{
    for (size_t i = 0; i < self.operation_count; i++) {
        const operation_t *operation = self.operations[i];
        const channel_t *channel = operation->channel;

        if (operation->ended_at == 0)
            printf("rank %d waits for kind %d, %zu bytes, with rank %d in epoch %d\n", self.rank,
                   operation->kind, operation->capacity, channel ? channel->peer : NOBODY,
                   channel ? channel->epoch : 0);
    }
    sleep(2); /* the other ranks say what they wait for, before our end disturbs them */
    FAIL("%s while waiting for %s", how, awaited);
}

static void sleep_until_event(const char *awaited, double deadline)
{
    struct pollfd events[] = {{.events = POLLIN}, {self.board->bells[self.rank], POLLIN, 0}};
    const uint64_t clock = self.clock;
    eventfd_t rings;

    operations_poll();
    const ucs_status_t status = ucp_worker_arm(self.worker);
    /* The first attempt may have found only the signal that ended the last sleep. */
    if (self.clock != clock && (status == UCS_OK || ucp_worker_arm(self.worker) == UCS_OK))
        FAIL("a request ended, yet progress reported nothing and the worker could be armed");
    if (status == UCS_ERR_BUSY)
        return;
    CHECK_OK(status);
    CHECK_OK(ucp_worker_get_efd(self.worker, &events[0].fd));
    if (poll(events, TEST_COUNT(events), 1000 + (int)(1000 * (deadline - test_now()))) == 0)
        fail_waiting("nothing ended the sleep", awaited);
    eventfd_read(events[1].fd, &rings);
}

void rank_turn(const char *awaited, double deadline)
{
    static unsigned idle_turns;
    static uint64_t starts_seen;

    if (test_now() > deadline)
        fail_waiting("timed out", awaited);
    /* A request that was started since the last turn may have ended before it was looked at. */
    if (ucp_worker_progress(self.worker) != 0 || starts_seen != self.starts)
        idle_turns = 0;
    else if (has(SLEEPS))
        sleep_until_event(awaited, deadline);
    else if (++idle_turns > SPINS_BEFORE_NAP)
        usleep(100);
    starts_seen = self.starts;
}

void rank_wait(const operation_t *operation)
{
    TURN_UNTIL(operation->ended_at != 0);
}

static bool all_have_reached(unsigned barrier)
{
    for (int rank = 0; rank < RANKS; rank++) {
        if (self.board->arrived[rank] < barrier)
            return false;
    }
    return true;
}

/* Barriers are numbered, so a victim's successor arrives at the end of its round for it. */
static void arrive(unsigned barrier)
{
    const unsigned before = atomic_exchange(&self.board->arrived[self.rank], barrier);

    for (int rank = 0; rank < RANKS && all_have_reached(before + 1); rank++)
        eventfd_write(self.board->bells[rank], 1);
}

static void on_failure(void *argument, ucp_ep_h ep, ucs_status_t status)
{
    channel_t *channel = argument;

    while (channel->ep != ep)
        CHECK((channel++)->epoch < EPOCHS - 1);
    if (!is_doomed(channel) || channel->has_failed)
        FAIL("a false or repeated alarm about rank %d in epoch %d: %s", channel->peer,
             channel->epoch, ucs_status_string(status));
    channel->has_failed = true;
    rank_play_in_callback();
}

static void open_channel(channel_t *channel)
{
    const ucp_ep_params_t params = {
        .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                      UCP_EP_PARAM_FIELD_ERR_HANDLER,
        .address = (const ucp_address_t *)self.cards[channel->peer].address,
        .err_mode = has(PEER_ERRORS) ? UCP_ERR_HANDLING_MODE_PEER : UCP_ERR_HANDLING_MODE_NONE,
        .err_handler = {on_failure, self.channels[channel->peer]}};

    CHECK_OK(ucp_ep_create(self.worker, &params, &channel->ep));
}

static operation_t *close_channel(channel_t *channel, bool is_forced)
{
    operation_t *close = operation_new(CLOSE, channel, NULL);

    close->param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    close->param.flags = is_forced ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    operation_started(close, ucp_ep_close_nbx(channel->ep, &close->param));
    channel->ep = NULL;
    return close;
}

static void pause_a_while(void)
{
    if (has(SLEEPS) || pick(8) != 0) {
        usleep(pick(12000)); /* the service thread stands in */
        return;
    }
    for (double end = test_now() + 0.05, i = 0; i < POLLS_TO_COOL && test_now() < end; i++)
        ucp_worker_progress(self.worker);
}

static void progress_with_nested_steps(void)
{
    may_nest = true;
    for (size_t turns = 1 + pick(4); turns > 0; turns--)
        ucp_worker_progress(self.worker);
    may_nest = false;
    operations_poll();
}

static void play(const step_t *step)
{
    channel_t *channel = channel_of(step);

    switch (step->kind) {
    case TAG_SEND:
        tag_send(step);
        break;
    case TAG_RECEIVE:
        tag_receive(step);
        break;
    case TAG_CANCEL:
        tag_cancel(false);
        break;
    case AM_SEND:
        active_send(step);
        break;
    case STREAM_SEND:
        stream_send(step);
        break;
    case STREAM_RECEIVE:
        stream_receive(channel, step->length);
        break;
    case FLUSH:
        rma_flush(pick(2) ? channel : NULL);
        break;
    case PROGRESS:
        progress_with_nested_steps();
        break;
    case PAUSE:
        pause_a_while();
        break;
    case RECONNECT:
        close_channel(channel, step->is_forced && (step->rank == self.rank || pick(2) == 0));
        open_channel(channel + 1);
        break;
    default:
        rma_play(step);
    }
}

/* A timer's signal lands anywhere: in a copy, in a handshake, or with a lock held. */
static void die_soon(void)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    const struct itimerspec delay = {.it_value.tv_nsec = 1 + (long)(pick(8000000) >> pick(8))};
    timer_t timer;

    CHECK_EQ(0, timer_create(CLOCK_MONOTONIC, &event, &timer));
    CHECK_EQ(0, timer_settime(timer, 0, &delay, NULL));
}

static void destroy_keys(void)
{
    for (int peer = 0; peer < RANKS; peer++) {
        for (int i = 0; i < EPOCHS * REGIONS; i++)
            ucp_rkey_destroy(self.channels[peer][i / REGIONS].keys[i % REGIONS]);
    }
}

static void close_worker(void)
{
    ucp_worker_destroy(self.worker);
    destroy_keys();
    operations_close();
    rma_close();
    ucp_cleanup(self.context);
    CHECK_EQ(at_start.descriptors, holdings_now().descriptors);
    CHECK_EQ(at_start.mappings, holdings_now().mappings);
}

static bool is_mine(const step_t *step)
{
    return step->rank == self.rank || (step->kind == RECONNECT && step->peer == self.rank);
}

void rank_play_in_callback(void)
{
    const unsigned waiting_kinds = 1 << PUT | 1 << GET | 1 << ATOMIC | 1 << PROGRESS | 1 << PAUSE;

    if (!may_nest)
        return;
    may_nest = false;
    while (next_step < STEPS && next_step != self.script.fatal_step && pick(8) != 0) {
        const step_t *step = &self.script.steps[next_step];

        if (is_mine(step) && (waiting_kinds >> step->kind & 1))
            break;
        next_step++;
        if (is_mine(step))
            play(step);
    }
    may_nest = true;
}

/* Posted receives may stay, until nothing more can come. */
static bool all_have_ended(bool even_receives)
{
    for (size_t i = 0; i < self.operation_count; i++) {
        if (self.operations[i]->ended_at == 0 &&
            (even_receives || self.operations[i]->kind != TAG_RECEIVE))
            return false;
    }
    return true;
}

static bool drain(void)
{
    const bool has_tags = tag_drain();
    const bool has_active_messages = active_drain();

    return stream_drain() && has_tags && has_active_messages && all_have_ended(false);
}

static void bury_victim(void)
{
    const int victim = self.script.victim;
    channel_t *channel = &self.channels[victim][self.script.last_epoch[self.rank][victim]];

    TURN_UNTIL(channel->has_failed || !has(PEER_ERRORS));
    close_channel(channel, pick(2));
}

static void play_round(void)
{
    const script_t *script = &self.script;

    for (next_step = 0; next_step < STEPS;) {
        const bool is_fatal = script->victim == self.rank && script->fatal_step == next_step;
        const step_t *step = &script->steps[next_step++];

        if (is_fatal && has(DESTROYS)) {
            close_worker();
            raise(SIGKILL);
        }
        if (is_fatal)
            die_soon();
        if (is_mine(step))
            play(step);
    }
    rma_flush(NULL);
    TURN_UNTIL(drain() && script->victim != self.rank);
    arrive(2 * self.round + 1);
    TURN_UNTIL((drain(), all_have_reached(2 * self.round + 1)));
    if (script->victim != NOBODY)
        bury_victim();
    tag_cancel(true);
    TURN_UNTIL((active_drain(), all_have_ended(true)));
    tag_check_round();
    stream_check_round();
    rma_check_round();
    active_forget_round();
    operations_forget();
}

/* The last epoch of one round is the first of the next. */
static void prepare_round(unsigned round)
{
    destroy_keys();
    for (int peer = 0; peer < RANKS; peer++) {
        ucp_ep_h ep = self.channels[peer][self.script.last_epoch[self.rank][peer]].ep;

        for (int epoch = 0; epoch < EPOCHS; epoch++) {
            self.channels[peer][epoch] =
                (channel_t){peer, epoch, epoch == 0 ? ep : NULL, .last_active_message = -1};
        }
    }
    self.round = round;
    self.random = (self.board->seed << 32 | round) * RANKS + self.rank;
    script_write(&self.script, self.board, round);
    test_trying("rank %d in round %u of %s with SKIFF_TEST_SEED=%" PRIu64, self.rank, round,
                self.board->variant->name, test_seed());
}

/* Returns whether there is another round. */
static bool begin_round(unsigned round)
{
    board_t *board = self.board;

    prepare_round(round);
    if (self.rank == 0 && round > 2 && test_now() > board->stop_time && round <= board->rounds)
        board->rounds = round - 1;
    board->cards[round % 2][self.rank] = self.cards[self.rank];
    arrive(2 * round);
    TURN_UNTIL(all_have_reached(2 * round));
    if (round > board->rounds)
        return false;
    for (int peer = 0; peer < RANKS; peer++) {
        if (self.channels[peer][0].ep == NULL) {
            self.cards[peer] = board->cards[round % 2][peer];
            open_channel(&self.channels[peer][0]);
        }
    }
    return true;
}

static void open_worker(card_t *card)
{
    const uint64_t features =
        UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM | UCP_FEATURE_RMA | UCP_FEATURE_AMO64;
    ucp_worker_attr_t attr = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};

    self.context = test_context_new(features | (has(SLEEPS) ? UCP_FEATURE_WAKEUP : 0), NULL);
    self.worker =
        test_worker_new(self.context, has(MULTI) ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE);
    CHECK_OK(ucp_worker_query(self.worker, &attr));
    CHECK(attr.address_length <= PACKED_BYTES);
    memcpy(card->address, attr.address, attr.address_length);
    ucp_worker_release_address(self.worker, attr.address);
    operations_open();
    active_open();
    rma_open(card);
}

static void expect_no_leak(holdings_t when_new)
{
    const double deadline = test_deadline();
    const char *leftover;

    for (int peer = 0; peer < RANKS; peer++) {
        if (self.channels[peer][0].ep != NULL)
            close_channel(&self.channels[peer][0], false);
    }
    while (tag_drain(), operations_poll(),
           (leftover = leftover_in(self.worker, when_new)) != NULL || !all_have_ended(true)) {
        if (test_now() > deadline)
            FAIL("with all endpoints closed, the worker still holds %s",
                 leftover != NULL ? leftover : "an operation");
        if (ucp_worker_progress(self.worker) == 0)
            usleep(1000);
    }
    operations_forget();
}

void rank_main(board_t *board, int rank, unsigned first_round)
{
    self.board = board;
    self.rank = rank;
    if (has(GPU))
        test_gpu_start();
    /* libfabric keeps descriptors from when it is loaded. */
    if (strcmp(test_network(), "fabric") == 0)
        test_move_one_message(1);
    at_start = holdings_now();
    open_worker(&self.cards[rank]);
    const holdings_t when_new = holdings_now();
    for (unsigned round = first_round; begin_round(round); round++)
        play_round();

    memset(self.script.is_doomed, 0, sizeof(self.script.is_doomed));
    expect_no_leak(when_new);
    arrive(2 * self.round + 1);
    TURN_UNTIL(all_have_reached(2 * self.round + 1));
    close_worker();
}
