/* The steps that many cases share: patterned messages, mapped regions and whole transfers. */
#ifndef SKIFF_API_STEPS_H
#define SKIFF_API_STEPS_H

#include "suite.h"

#include <stdlib.h>
#include <string.h>

#define EXACT_TAG UINT64_MAX
#define BLANK     UINT64_MAX /* the seed of a buffer that nothing has written yet */
/* Past any library's eager limit, so the send waits for its receive. */
#define LARGE (4 * MIB)

/* What the callbacks of one operation saw. */
typedef struct {
    int calls;
    ucs_status_t status;
    ucp_tag_recv_info_t info;
} outcome_t;

ucp_request_param_t on_send(outcome_t *outcome);
ucp_request_param_t on_receive(outcome_t *outcome);
/* For stream and active-message receives. */
ucp_request_param_t on_data(outcome_t *outcome);
ucp_request_param_t with_flags(uint32_t flags);

/* The callbacks of the older calls have no user data, and record in `legacy`. */
extern outcome_t legacy;
void legacy_sent(void *request, ucs_status_t status);
void legacy_received(void *request, ucs_status_t status, ucp_tag_recv_info_t *info);

/* A host message under way. Unless said otherwise, its tag is the seed of its bytes. */
typedef struct {
    test_buffer_t buffer;
    ucs_status_ptr_t request;
    outcome_t outcome;
    ucp_tag_t tag;
} message_t;

message_t *message_new(ucp_tag_t tag, size_t length, uint64_t seed);
void message_free(message_t *message);
message_t *start_send(test_peer_t *peer, ucp_tag_t tag, size_t length);
message_t *start_receive(test_peer_t *peer, ucp_tag_t tag, size_t length);
/* Each waits, checks the outcome and frees the message. NULL is ignored. */
void finish_send(test_peer_t *peer, message_t *message);
void finish_receive(test_peer_t *peer, message_t *message);

bool is_pending(ucs_status_ptr_t request);
/* Waits until a message has arrived, and leaves it. */
void await_arrival(test_peer_t *peer, ucp_tag_t tag);
/* Both ends: one message each way, then a flush. Afterwards the link is up and has nothing queued.
 */
void round_trip(test_peer_t *peer);
void flush(test_peer_t *peer);
void close_by_force(test_peer_t *peer);

/* Diverts the standard output, where the library logs, until watched_log returns what came. */
void watch_log(void);
const char *watched_log(void);

/* The text that `statement` prints to `stream`. The caller frees it. */
#define CAPTURE(text, statement)                                                                   \
    do {                                                                                           \
        size_t size_;                                                                              \
        FILE *stream = open_memstream(&(text), &size_);                                            \
        CHECK(stream != NULL);                                                                     \
        statement;                                                                                 \
        fclose(stream);                                                                            \
    } while (0)

/* Memory that its owner has mapped and the other end holds a key to. */
typedef struct {
    ucp_mem_h memh;
    char *local;
    ucp_rkey_h rkey;
    uint64_t address;
} region_t;

ucp_mem_h map_memory(ucp_context_h context, void *address, size_t length, unsigned flags);
ucp_mem_attr_t query_memory(ucp_mem_h memh);
/* Both ends. With NULL for `data`, the library allocates. */
region_t region_open(test_peer_t *peer, bool owner, void *data, size_t length);
void region_close(test_peer_t *peer, const region_t *region);
ucs_status_ptr_t start_atomic(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *operand, size_t size,
                              uint64_t address, ucp_rkey_h rkey, void *reply);

void set_handler(ucp_worker_h worker, unsigned id, uint32_t flags, ucp_am_recv_callback_t handler,
                 void *arg);

typedef enum {
    TAG_EXPECTED,
    TAG_UNEXPECTED,
    TAG_PROBED,
    TAG_SYNC,
    AM,
    AM_EAGER,
    AM_RNDV,
    STREAM,
    PUT,
    GET,
    OPERATIONS
} operation_t;

typedef enum {
    CONTIG,
    IOV,
    GENERIC,
    LAYOUTS
} layout_t;

/* One message from the sending end's `from` to the receiving end's `to`. */
typedef struct {
    operation_t operation;
    size_t length;
    test_buffer_t from, to;
    layout_t from_layout, to_layout;
    size_t from_misalignment, to_misalignment;
    uint64_t seed;
} transfer_t;

extern const char *const operation_names[OPERATIONS];

/* Allocates the buffers that this end needs. */
transfer_t transfer_new(const test_peer_t *peer, test_memory_t from, test_memory_t to,
                        size_t length);
void transfer_free(transfer_t *transfer);
/* Both ends. Fills the buffers afresh, moves the message, and complains of any wrong byte. */
bool transfer_works(test_peer_t *peer, transfer_t *transfer);
/* The same with this length, and alignments that change from call to call. */
bool transfer_works_at(test_peer_t *peer, transfer_t *transfer, size_t length);
/* Checks one byte either side of each power of two up to `limit`, and halfway between them. */
void transfer_sweep(test_peer_t *peer, transfer_t *transfer, size_t limit);
/* The first two steps of transfer_works. */
void transfer_fill(const test_peer_t *peer, transfer_t *transfer);
void transfer_move(test_peer_t *peer, const transfer_t *transfer);

/* A generic datatype of plain bytes that packs in whole records of this size. It fails unless
 * pieces are unpacked in order, and counts its states. */
#define RECORD 12

typedef struct {
    int started, finished;
    int split_records; /* pieces unpacked that began inside a record */
} generic_use_t;

ucp_datatype_t generic_new(generic_use_t *use);

#endif
