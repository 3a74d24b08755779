/*
 * The model test: processes play rounds of random operations and check what must hold of them.
 *
 * Every rank derives the same script from the seed, and plays its own steps at its own pace. A
 * reconnection ends an epoch of a pair of ranks. An epoch that ends by force, or by a kill, is
 * doomed: its operations may fail and its messages may be lost, but each operation still ends
 * exactly once and no wrong byte is delivered. In every other epoch, everything must succeed.
 */
#ifndef SKIFF_TEST_MODEL_H
#define SKIFF_TEST_MODEL_H

#include "buffer.h"
#include "peer.h"

#include <stdatomic.h>

enum {
    RANKS = 4,
    STEPS = 400, /* in a round, of all ranks together */
    EPOCHS = 4,  /* at most, of one pair in a round */
    PARTS = 4,   /* at most, of an iov */
    REGIONS = 2, /* one of the user's memory and one of the library's */
    SLOTS = 4,   /* for each initiator in a region; the first holds a counter */
    SLOT_BYTES = 320 * 1024,
    PACKED_BYTES = 512,
    NOBODY = -1,
};

enum variant_flag {
    SLEEPS = 1 << 0,
    KILLS = 1 << 1,
    GPU = 1 << 2,
    PEER_ERRORS = 1 << 3,
    MULTI = 1 << 4,
    DESTROYS = 1 << 5, /* a victim first destroys its worker, with all that is under way */
};

typedef struct {
    const char *name;
    const char *transports;
    const char *budget;
    const char *threshold;
    unsigned flags;
} variant_t;

typedef enum {
    TAG_SEND,
    TAG_RECEIVE,
    TAG_CANCEL,
    AM_SEND,
    STREAM_SEND,
    STREAM_RECEIVE,
    PUT,
    GET,
    ATOMIC,
    FLUSH,
    PROGRESS,
    PAUSE,
    RECONNECT, /* played by both ranks */
    AM_RECEIVE,
    CLOSE,
} kind_t;

typedef struct {
    kind_t kind;
    int rank, peer, epoch;
    size_t length;
    size_t offset; /* in the stream */
    unsigned label;
    bool is_forced;
} step_t;

typedef struct {
    step_t steps[STEPS];
    int victim, fatal_step;
    int last_epoch[RANKS][RANKS];
    bool is_doomed[RANKS][RANKS][EPOCHS];
    size_t stream_bytes[RANKS][RANKS][EPOCHS];
} script_t;

/* What a slot holds once all is flushed: `length` bytes of a pattern, or a counter's value. */
typedef struct {
    uint64_t value;
    size_t length; /* 0 if that is unknown */
} slot_t;

typedef struct {
    char address[PACKED_BYTES];
    char keys[REGIONS][PACKED_BYTES];
    char *regions[REGIONS];
} card_t;

/* Shared by all processes, and no part of what is tested. */
typedef struct {
    const variant_t *variant;
    uint64_t seed;
    double stop_time;
    atomic_uint rounds;
    atomic_uint arrived[RANKS];
    int bells[RANKS];       /* eventfds that end a sleep in a barrier */
    card_t cards[2][RANKS]; /* by round: a slow rank must not find the victim's successor */
    slot_t slots[RANKS][RANKS][REGIONS][SLOTS]; /* by initiator and target */
    _Atomic uint64_t operations, failures, bytes;
} board_t;

/* This rank's end of one epoch. */
typedef struct {
    int peer, epoch;
    ucp_ep_h ep; /* NULL unless it is open */
    ucp_rkey_h keys[REGIONS];
    bool has_failed;
    int last_active_message;
    size_t stream_claimed; /* received, or asked for by receives that are under way */
    char *stream_out;
} channel_t;

typedef struct operation {
    kind_t kind;
    channel_t *channel; /* NULL if it belongs to the worker */
    void (*check)(struct operation *operation);
    bool may_fail;

    test_buffer_t parts[PARTS];
    ucp_dt_iov_t iov[PARTS];
    size_t part_count, capacity;
    void *buffer;
    size_t count;
    ucp_request_param_t param;

    void *request;
    void *request_space;
    uint64_t ended_at; /* on the rank's own count of events; 0 while under way */
    ucs_status_t status;
    ucp_tag_recv_info_t info;
    char *received; /* a copy of the buffer as it was at the end */
    uint64_t tag, mask, value;
    uint64_t cancelled_at;
} operation_t;

typedef struct {
    board_t *board;
    int rank;
    unsigned round;
    uint64_t random, clock, starts;
    script_t script;
    ucp_context_h context;
    ucp_worker_h worker;
    card_t cards[RANKS];
    channel_t channels[RANKS][EPOCHS];
    operation_t *operations[16 * STEPS]; /* of this round, in the order of their starts */
    size_t operation_count;
} rank_t;

extern rank_t self;

static inline bool has(enum variant_flag flag)
{
    return self.board->variant->flags & flag;
}

static inline size_t pick(size_t count)
{
    return test_random(&self.random) % count;
}

static inline bool is_doomed(const channel_t *channel)
{
    return self.script.is_doomed[self.rank][channel->peer][channel->epoch];
}

static inline channel_t *channel_of(const step_t *step)
{
    return &self.channels[step->rank == self.rank ? step->peer : step->rank][step->epoch];
}

/* script.c */
void script_write(script_t *script, const board_t *board, unsigned round);

/* operation.c */

/* `check` may be NULL. It runs as the operation ends, with any status. */
operation_t *operation_new(kind_t kind, channel_t *channel, void (*check)(operation_t *));
/* Each gives it a buffer of a random datatype and memory kind. */
void operation_give(operation_t *operation, const void *bytes, size_t length);
void operation_give_pattern(operation_t *operation, uint64_t seed, size_t length);
void operation_make_room(operation_t *operation, size_t length);
/* Takes what the call returned. */
void operation_started(operation_t *operation, ucs_status_ptr_t result);
/* Fails unless the buffer has the pattern, and is untouched after it. */
void operation_expect(const operation_t *operation, uint64_t seed, size_t length);
void operations_open(void);
void operations_poll(void);
void operations_forget(void);
void operations_close(void);

/* rank.c */

/* Progresses, and sleeps if there is nothing to do. Fails past the deadline. */
void rank_turn(const char *awaited, double deadline);
void rank_wait(const operation_t *operation);
/* Often plays the next few steps, as a callback may call almost anything. */
void rank_play_in_callback(void);
void rank_main(board_t *board, int rank, unsigned first_round);

#define TURN_UNTIL(condition)                                                                      \
    for (double deadline_ = test_deadline(); operations_poll(), !(condition);)                     \
    rank_turn(#condition, deadline_)

/* Each `drain` takes what has arrived, and returns whether all that must arrive has. */

void tag_send(const step_t *step);
void tag_receive(const step_t *step);
void tag_cancel(bool all);
bool tag_drain(void);
void tag_check_round(void);

void active_open(void);
void active_send(const step_t *step);
bool active_drain(void);
void active_forget_round(void);

void stream_send(const step_t *step);
void stream_receive(channel_t *channel, size_t length);
bool stream_drain(void);
void stream_check_round(void);

void rma_open(card_t *card);
void rma_play(const step_t *step);
operation_t *rma_flush(channel_t *channel);
void rma_check_round(void);
void rma_close(void);

/* leaks.c */
typedef struct {
    size_t descriptors, mappings;
} holdings_t;

holdings_t holdings_now(void);
/* What the worker still holds for peers or messages, or NULL. */
const char *leftover_in(ucp_worker_h worker, holdings_t when_new);

#endif
