/*
 * A request: one operation under way, the user's or the library's own.
 *
 * Protocol code ends a request with ucp_request_finish, and never calls the user. Callbacks wait
 * in the worker's list of completions for ucp_worker_progress, where they are free to do anything.
 */
#ifndef SKIFF_UCP_REQUEST_H
#define SKIFF_UCP_REQUEST_H

#include "core.h"
#include "data.h"

#include <ucp/protocol/wire.h>
#include <uct/link/shm.h>

enum ucp_operation {
    UCP_OP_TAG_RECEIVE,
    UCP_OP_STREAM_RECEIVE,
    UCP_OP_AM_RECEIVE,
    UCP_OP_SEND, /* of an envelope, whatever its kind */
    UCP_OP_GET,
    UCP_OP_ATOMIC,
    UCP_OP_FLUSH,
    UCP_OP_CLOSE,
    UCP_OP_NOTE,
    UCP_OP_SINK, /* receives a payload for the library */
};

enum ucp_request_flag {
    UCP_REQUEST_INTERNAL = 1 << 0,
    UCP_REQUEST_EXTERNAL = 1 << 1, /* in the user's memory */
    UCP_REQUEST_STARTING = 1 << 2, /* the call that began it has not returned */
    UCP_REQUEST_FINISHED = 1 << 3,
    UCP_REQUEST_FREED = 1 << 4,
    UCP_REQUEST_IN_CALLBACK = 1 << 5,
    UCP_REQUEST_POSTED = 1 << 6,
    UCP_REQUEST_IN_ORDER = 1 << 7, /* completes after those before it on its owner's list */
    UCP_REQUEST_SETTLING = 1 << 8, /* finishes when its GPU copies have */
    UCP_REQUEST_PLANNED = 1 << 9,  /* eager or rendezvous has been chosen */
    UCP_REQUEST_OPENED = 1 << 10,  /* the envelope has left */
    UCP_REQUEST_EAGER = 1 << 11,   /* never by rendezvous */
    UCP_REQUEST_SYNC = 1 << 12,    /* waits for the receiver's answer */
    UCP_REQUEST_AWAITS = 1 << 13,  /* has said its part; the next move is the peer's */
    UCP_REQUEST_PACKED = 1 << 14,  /* see UCP_ENVELOPE_PACKED */
    UCP_REQUEST_WAIT_ALL = 1 << 15,
    UCP_REQUEST_GPU_SEND = 1 << 16, /* counted in the endpoint's gpu_sends */
    UCP_REQUEST_OWNS_HEADER = 1 << 17,
    UCP_REQUEST_RECEIVES = 1 << 18,
    UCP_REQUEST_OWES_ANSWER = 1 << 19, /* says FINISHED to peers_id as it ends */
    UCP_REQUEST_FENCE = 1 << 20,
    UCP_REQUEST_MATCHED = 1 << 21, /* a stream receive that takes one message directly */
    UCP_REQUEST_LENDS = 1 << 22,
    UCP_REQUEST_BORROWS = 1 << 23, /* has asked for a loan of its region */
};

struct ucp_request {
    _Alignas(16) ucs_list_link_t in_queue; /* empty while in none */
    struct ucp_worker *worker;
    uint32_t flags;
    uint8_t operation;
    _Atomic ucs_status_t status; /* the user's view: UCS_INPROGRESS until the callback is due */
    ucs_status_t result;         /* the first error, if any */
    ucp_any_function callback;   /* of an internal request: an ucp_request_hook */
    void *user_data;
    ucp_tag_recv_info_t info;
    const char *_Atomic path; /* ucp_request_query reads it without the lock */
    struct ucp_data data;

    union {
        struct ucp_posted posted;
        struct skiff_shared_copy pull;
        struct skiff_remote_copy remote;
        struct {
            struct ucp_envelope envelope;
            const void *header;
            uint64_t short_header[4];
            size_t staged; /* how far the payload has been given to pieces */
        };
        size_t element_size; /* of a stream receive that waits */
        size_t flushes_left; /* of a worker's flush */
    };

    /* Set by ucp_request_prepare: a receive that is served at once never touches these. */
    struct ucp_ep *ep;
    ucs_list_link_t *owner;
    ucs_list_link_t in_owner;
    uint64_t id;
    uint64_t peers_id;
    size_t offset; /* how much has been moved */
    size_t total;
    uint64_t departure; /* the link's count of bytes, with our last one */
    ucs_list_link_t pieces;
    struct skiff_copy_group copies;
    struct skiff_loan *loan; /* with UCP_REQUEST_LENDS */

    /* A note to send, or a one-sided operation that has not started. */
    uint8_t note_type;
    struct ucp_note note;
    ucp_rkey_h rkey;
};

typedef void (*ucp_request_hook)(struct ucp_request *request);

static inline struct ucp_request *ucp_request_of(void *handle)
{
    return (struct ucp_request *)handle - 1;
}

static inline struct ucp_request *ucp_first_request(ucs_list_link_t *queue)
{
    return ucs_list_head(queue, struct ucp_request, in_queue);
}

bool ucp_request_pool_grow(struct ucp_worker *worker, bool for_user);
void ucp_request_pools_close(struct ucp_worker *worker);

static inline struct ucp_request *ucp_request_from_pool(struct ucp_worker *worker, bool for_user)
{
    struct ucp_request **spare =
        for_user ? &worker->spare_requests : &worker->spare_internal_requests;
    struct ucp_request *request;

    if (ucs_unlikely(*spare == NULL) && !ucp_request_pool_grow(worker, for_user)) {
        return NULL;
    }
    request = *spare;
    *spare = (struct ucp_request *)request->in_queue.next;
    return request;
}

static inline void ucp_request_recycle(struct ucp_request *request)
{
    struct ucp_request **spare = request->flags & UCP_REQUEST_INTERNAL
                                     ? &request->worker->spare_internal_requests
                                     : &request->worker->spare_requests;

    request->in_queue.next = (ucs_list_link_t *)*spare;
    *spare = request;
}

/* The least that a user's request needs; its data is not set. NULL without memory. */
static inline struct ucp_request *ucp_request_take(struct ucp_worker *worker,
                                                   enum ucp_operation operation,
                                                   const ucp_request_param_t *param)
{
    const uint32_t given = param->op_attr_mask;
    struct ucp_request *request;

    if (given & UCP_OP_ATTR_FIELD_REQUEST) {
        request = ucp_request_of(param->request);
        request->worker = worker;
        request->flags = UCP_REQUEST_EXTERNAL;
    } else if ((request = ucp_request_from_pool(worker, true)) != NULL) {
        request->flags = 0;
    } else {
        return NULL;
    }
    request->operation = operation;
    skiff_store(&request->status, UCS_INPROGRESS);
    request->result = UCS_OK;
    request->callback =
        given & UCP_OP_ATTR_FIELD_CALLBACK ? (ucp_any_function)param->cb.send : NULL;
    request->user_data = given & UCP_OP_ATTR_FIELD_USER_DATA ? param->user_data : NULL;
    skiff_store(&request->path, NULL);
    return request;
}

/* Readies a request for any protocol, and for ucp_request_finish. */
static inline void ucp_request_prepare(struct ucp_request *request)
{
    ucs_list_head_init(&request->in_queue);
    ucs_list_head_init(&request->pieces);
    request->ep = NULL;
    request->id = request->peers_id = 0;
    request->offset = request->total = 0;
    request->copies.pending = 0;
}

/* Taken, prepared and with empty data. It ends in ucp_request_return. NULL without memory. */
struct ucp_request *ucp_request_start(struct ucp_worker *worker, enum ucp_operation operation,
                                      const ucp_request_param_t *param);

/* What the call that began the request gives back. `request` may be NULL. */
ucs_status_ptr_t ucp_request_return(struct ucp_request *request, const ucp_request_param_t *param);

/* For the library's own use. Without memory, it fails the endpoint and returns NULL. */
struct ucp_request *ucp_request_internal(struct ucp_ep *ep, enum ucp_operation operation);

/* Ties the request to the endpoint's fate, on one of its lists of owners. */
static inline void ucp_request_bind(struct ucp_request *request, struct ucp_ep *ep,
                                    ucs_list_link_t *owner)
{
    if (request->ep == NULL) {
        request->ep = ep;
        request->owner = owner;
        ucs_list_add_tail(owner, &request->in_owner);
    }
}

/* Gives a bound request an id. Without memory, it fails the endpoint and returns 0. */
uint64_t ucp_request_id(struct ucp_request *request);

static inline void ucp_request_drop_id(struct ucp_request *request)
{
    struct ucp_worker *worker = request->worker;
    struct ucp_id_slot *slot;

    if (request->id == 0) {
        return;
    }
    slot = &worker->ids[(uint32_t)request->id - 1];
    slot->request = NULL;
    slot->next_free = worker->first_free_id;
    worker->first_free_id = (uint32_t)request->id;
    request->id = 0;
}

/* The endpoint's request of that id, or NULL. */
static inline struct ucp_request *ucp_request_by_id(const struct ucp_ep *ep, uint64_t id)
{
    const uint32_t index = (uint32_t)id - 1;
    struct ucp_request *request =
        index < ep->worker->id_count ? ep->worker->ids[index].request : NULL;

    return request != NULL && request->id == id && request->ep == ep ? request : NULL;
}

static inline void ucp_request_note_error(struct ucp_request *request, ucs_status_t status)
{
    if (request->result == UCS_OK) {
        request->result = status;
    }
}

/* Ends the request, as soon as its GPU copies have. It may be gone on return. */
void ucp_request_finish(struct ucp_request *request, ucs_status_t status);

/* One of its pieces or copies has ended. */
void ucp_request_resettle(struct ucp_request *request);

/* Hands a user's request that is on no list, and whose result is set, to the user. */
static inline void ucp_request_complete(struct ucp_request *request)
{
    struct ucp_worker *worker = request->worker;
    const uint32_t flags = request->flags;

    /* Completions keep their order, so a flush never seems to end before its puts. */
    if (request->callback != NULL || ucp_data_is_generic(&request->data) ||
        !ucs_list_is_empty(&worker->completions)) {
        request->flags = flags | UCP_REQUEST_FINISHED;
        ucs_list_add_tail(&worker->completions, &request->in_queue);
        worker->completions_added++;
        ucp_worker_stir(worker);
    } else if (flags & UCP_REQUEST_FREED) {
        ucp_request_recycle(request);
    } else {
        /* The last touch: another thread may be waiting to reuse an external request. */
        atomic_store_explicit(&request->status, request->result, memory_order_release);
    }
}

/* Runs its callback at once, or in a closing worker drops it. */
void ucp_request_complete_now(struct ucp_request *request);

/* Does that for the completions that are due, up to number `last`. Returns how many. */
unsigned ucp_request_run_completions(struct ucp_worker *worker, uint64_t last);

#endif
