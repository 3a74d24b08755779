/* The protocol ladder that tags, streams, active messages, puts and gets share. See wire.h. */
#ifndef SKIFF_UCP_PROTOCOL_H
#define SKIFF_UCP_PROTOCOL_H

#include <ucp/core/request.h>

/* How long a peer may leave a frame unread before its service thread is asked to step in. */
#define UCP_SHORT_PATIENCE (30 * SKIFF_MICROSECOND)
#define UCP_LONG_PATIENCE  (2 * SKIFF_MILLISECOND)

/* An envelope as it has arrived. The pointers lead into the frame. */
struct ucp_arrival {
    struct ucp_ep *ep;
    struct ucp_envelope envelope;
    const char *header;
    char *payload; /* its first bytes */
    size_t payload_length;
    const struct skiff_offer *offer; /* NULL unless it is a rendezvous */
};

/* A part of a transfer that a GPU copies, usually to or from staging memory. */
struct ucp_piece {
    ucs_list_link_t in_request;
    struct ucp_request *request;
    struct skiff_copy_group copies;
    struct skiff_slab *slab;
    char *bytes;
    size_t offset;
    size_t length;
};

/* For ucp_request_query: how a payload that travels in frames gets there. */
static inline const char *ucp_framed_path(const struct ucp_request *request)
{
    return request->data.place.device != NULL   ? "staging in pinned memory"
           : request->ep->link->shares_memory   ? "copying through shared memory"
           : request->ep->link->channel != NULL ? "copying through the fabric"
                                                : "TCP";
}

/* The same for a payload that is copied straight from buffer to buffer. */
static inline const char *ucp_direct_path(const struct ucp_request *request)
{
    const struct skiff_link *link = request->ep->link;

    if (!link->shares_memory) {
        return "RMA on the fabric";
    }
    if (request->data.place.device != NULL) {
        return link->shm.same_process ? "one copy on the GPU" : "CUDA IPC";
    }
    return link->shm.same_process ? "one copy" : "cross-memory attach";
}

/* send.c */

/* Sets up a request to send its data in an envelope of that kind. */
static inline void ucp_send_address(struct ucp_request *request, enum ucp_envelope_kind kind,
                                    uint64_t key)
{
    request->envelope = (struct ucp_envelope){.kind = kind, .key = key};
    request->total = request->data.length;
}

/* False without memory. The header is copied. */
bool ucp_send_set_header(struct ucp_request *request, const void *header, size_t length);

/* Sends the request's envelope, or its note, behind all that the endpoint has sent so far. */
void ucp_send_submit(struct ucp_ep *ep, struct ucp_request *request);

/* Takes a user's send from its arguments to its return value. `flags` are request flags. */
ucs_status_ptr_t ucp_send_message(struct ucp_ep *ep, const struct ucp_envelope *envelope,
                                  const void *header, const void *buffer, size_t count,
                                  uint32_t flags, const ucp_request_param_t *param);

/* The answer to UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL where an operation cannot go inline. */
static inline ucs_status_t ucp_send_refuse_waiting(struct ucp_ep *ep)
{
    ucp_ep_connect(ep);
    return ep->status != UCS_OK ? ep->status : UCS_ERR_NO_RESOURCE;
}

/* Ends the sends whose last bytes the transport has let go. */
static inline void ucp_send_finish_departed(struct ucp_ep *ep)
{
    while (!ucs_list_is_empty(&ep->leaving) &&
           ucp_first_request(&ep->leaving)->departure <= ep->link->departed) {
        ucp_request_finish(ucp_first_request(&ep->leaving), UCS_OK);
    }
}

/* Carries on with the endpoint's sends and notes. Returns whether anything moved. */
bool ucp_send_progress(struct ucp_ep *ep);

static inline bool ucp_send_needs_credit(const struct ucp_request *request)
{
    return request->envelope.kind <= UCP_KIND_STREAM &&
           !(request->envelope.flags & UCP_ENVELOPE_RENDEZVOUS);
}

bool ucp_send_lacks_credit(const struct ucp_ep *ep, const struct ucp_request *request);

static inline size_t ucp_header_room(const struct ucp_envelope *envelope)
{
    return ucs_align_up_pow2((size_t)envelope->header_length, 8);
}

static inline size_t ucp_envelope_heads(const struct ucp_envelope *envelope)
{
    return sizeof(*envelope) + ucp_header_room(envelope);
}

static inline bool ucp_may_go_inline(const struct ucp_worker *worker, uint64_t feature,
                                     const ucp_request_param_t *param)
{
    return (worker->features & feature) && !(param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
}

static inline uint32_t ucp_param_flags(const ucp_request_param_t *param)
{
    return param->op_attr_mask & UCP_OP_ATTR_FIELD_FLAGS ? param->flags : 0;
}

/* Puts a whole message of host memory into the ring, if it can go at once. */
static UCS_F_ALWAYS_INLINE bool ucp_send_inline(struct ucp_ep *ep,
                                                const struct ucp_envelope *envelope,
                                                const void *header, const void *payload)
{
    const size_t heads = UCP_SHORT_ENVELOPE + ucp_header_room(envelope);
    const size_t length = envelope->length;
    char *frame;

    if (length >= ep->inline_below || heads + length > SKIFF_FRAME_MAX ||
        (frame = skiff_ring_reserve(&ep->link->tx, heads + length)) == NULL) {
        return false;
    }
    memcpy(frame, envelope, UCP_SHORT_ENVELOPE);
    if (header != NULL) {
        ucp_copy_bytes(frame + UCP_SHORT_ENVELOPE, header, envelope->header_length);
    }
    ucp_copy_to_frame(frame + heads, payload, length);
    skiff_ring_commit(&ep->link->tx, UCP_FRAME_WHOLE, heads + length);
    skiff_shm_notify(ep->link);
    return true;
}

/* plan.c */

/* Chooses between eager and rendezvous, once the link is up. */
void ucp_plan_send(struct ucp_ep *ep, struct ucp_request *request);

/* With `may_fetch`, the receiver may take the payload before it is asked for. */
void ucp_plan_rendezvous(struct ucp_request *request, bool may_fetch);

/* Whether the receiver of a rendezvous should ask for frames although it could pull. */
bool ucp_plan_prefers_ring(const struct ucp_ep *ep, const struct ucp_request *receive);

/* Sets ep->inline_below from the endpoint's state. */
void ucp_send_update_inline(struct ucp_ep *ep);

/* frames.c */

/* Writes the envelope and the header. */
void ucp_frames_write_heads(struct ucp_request *request, char *frame);

/* Sends what the link has room for. Returns whether that was all. */
bool ucp_frames_send(struct ucp_ep *ep, struct ucp_request *request);

/* notes.c */

/* Quicker than an initialiser, which would clear all of the offer. */
static inline void ucp_note_clear(struct ucp_note *note)
{
    memset(note, 0, offsetof(struct ucp_note, offer.address));
}

/* Sends a note that only answers the peer's request `id`. */
void ucp_note_answer(struct ucp_ep *ep, enum ucp_frame_type type, uint64_t id, ucs_status_t status,
                     uint64_t value);

/* Sends a note that may overtake messages. It is dropped if the endpoint has failed. */
void ucp_note_send(struct ucp_ep *ep, enum ucp_frame_type type, const struct ucp_note *note);

/* False if the link has no room. */
bool ucp_note_write(struct ucp_ep *ep, enum ucp_frame_type type, const struct ucp_note *note);

/* What has been sent so far should be read even if the peer's application is busy. */
void ucp_ep_urge(struct ucp_ep *ep, uint64_t patience);

/* Nudges the peer if it is time to, or `at_once`. */
void ucp_ep_check_urgency(struct ucp_ep *ep, bool at_once);

/* credit.c */

static inline int64_t ucp_message_cost(size_t length)
{
    return (int64_t)length + UCP_MESSAGE_COST;
}

void ucp_credit_renew(struct ucp_ep *ep);

/* An eager tagged or stream message has arrived. */
static inline void ucp_credit_spend(struct ucp_ep *ep, size_t length)
{
    ep->peers_credit -= ucp_message_cost(length);
    if (ucs_unlikely(ep->peers_credit < 0)) {
        ucp_credit_renew(ep);
    }
}

/* The worker keeps fewer unexpected bytes than before. */
void ucp_credit_resume(struct ucp_worker *worker);
void ucp_credit_take_grant(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_credit_take_hold(struct ucp_ep *ep, const struct ucp_note *note);

/* receive.c */

/* Handles the frames that have come, up to `most`. Returns how many. */
unsigned ucp_receive_frames(struct ucp_ep *ep, unsigned most);

/* Has the request receive the message that is arriving. It may be gone on return. */
void ucp_receive_arrival(struct ucp_request *request, const struct ucp_arrival *arrival);

/* The same for an eager payload, whatever it is for. */
void ucp_receive_payload(struct ucp_request *request, const struct ucp_arrival *arrival);

/* Reads the message into nothing, and tells a waiting sender `status`. */
void ucp_receive_discard(const struct ucp_arrival *arrival, ucs_status_t status);

/* Records the length of a message, and whether the request has room for it. */
void ucp_receive_set_length(struct ucp_request *request, size_t length);

/* Fails the endpoint, saying what was wrong. */
void ucp_protocol_error(struct ucp_ep *ep, const char *what);

/* sink.c: writing the bytes from request->offset up to request->total into any buffer. */

/* Where the next bytes can be put directly, or NULL. Putting them there still needs a write. */
char *ucp_sink_span(struct ucp_request *request, size_t *room);
void ucp_sink_write(struct ucp_request *request, const char *from, size_t length);

/* Collects a generic datatype's bytes in host memory from now on. False without memory. */
bool ucp_sink_bounce(struct ucp_request *request);

/* pieces.c */

/* Adds a piece to the request. `finished` runs when its copies end. NULL without memory. */
struct ucp_piece *ucp_piece_new(struct ucp_request *request, size_t offset, size_t length,
                                void (*finished)(struct skiff_copy_group *group));

/* The same, with staging memory. NULL if there is none for now. */
struct ucp_piece *ucp_piece_stage(struct ucp_request *request, bool on_device, size_t offset,
                                  size_t length, void (*finished)(struct skiff_copy_group *group));

/* Starts copying part of the request's data. The group may finish before this returns. */
void ucp_copy_start(struct ucp_request *request, const struct ucp_data_copy *copy,
                    struct skiff_copy_group *group);
void ucp_piece_copy(struct ucp_piece *piece, bool into_data, bool needs_driver);
void ucp_piece_free(struct ucp_piece *piece);

/* Frees the piece, notes its error, and lets its request finish. Serves as `finished`. */
void ucp_piece_end(struct skiff_copy_group *group);

/* Frees the request's pieces that the GPU is not working on. */
void ucp_pieces_drop_idle(struct ucp_request *request);

static inline struct ucp_piece *ucp_piece_of(struct skiff_copy_group *group)
{
    return ucs_container_of(group, struct ucp_piece, copies);
}

/* rendezvous.c */

/* Receives the message of request `sender` at the peer. The length has been set. */
void ucp_rendezvous_receive(struct ucp_request *request, struct ucp_ep *ep, uint64_t sender,
                            const struct skiff_offer *offer);

/* Describes the request's buffer to the peer, as far as the two can make use of that. */
void ucp_rendezvous_offer(const struct ucp_request *request, const struct ucp_ep *ep,
                          struct skiff_offer *offer);

/* Sends request->total bytes to the request that `ready` speaks for. */
void ucp_rendezvous_serve(struct ucp_request *request, const struct ucp_note *ready);

/* Sends the payload in frames. */
void ucp_rendezvous_stream(struct ucp_request *request);

/* Tells the sender that its buffer is free again. */
void ucp_rendezvous_answer(struct ucp_ep *ep, uint64_t sender, ucs_status_t status);

/* The request that the peer's answer is for, or NULL. It no longer awaits one. */
struct ucp_request *ucp_rendezvous_answered(struct ucp_ep *ep, uint64_t id, bool receives);

bool ucp_rendezvous_progress(struct ucp_ep *ep);
void ucp_rendezvous_take_data(const struct ucp_arrival *arrival);
void ucp_rendezvous_take_finished(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rendezvous_take_help(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rendezvous_take_ready(struct ucp_ep *ep, const struct ucp_note *note);

/* Releases what a bound request holds of the protocols, as it ends. */
void ucp_transfer_wind_up(struct ucp_request *request);

/* remote.c: copies by a transport that can make them, from or to memory that the peer has lent. */

/* The data as one buffer that such a transport may be given. False if it is none. */
bool ucp_remote_buffer(struct ucp_worker *worker, const struct ucp_data *data, size_t length,
                       struct skiff_buffer *buffer);

/* Lends a send's buffer until the request ends, if that pays. If so, fills in the offer. */
void ucp_remote_lend(struct ucp_request *request, struct skiff_offer *offer);

/* Copies request->total bytes, and then finishes the request. False, with nothing done, if not. */
bool ucp_remote_copy(struct ucp_request *request, const struct skiff_offer *offer, bool is_write);
bool ucp_remote_progress(struct ucp_ep *ep);

/* gpu.c: transfers between two GPU buffers on one host. */

static inline bool ucp_gpu_can_share(const struct ucp_ep *ep, const struct ucp_data *data)
{
    return data->place.device != NULL && !data->is_mixed && ep->is_up && ep->link->shm.can_map_gpu;
}

/* Starts copying request->total bytes from or to an offered buffer. False if out of reach. */
bool ucp_gpu_copy(struct ucp_request *request, const struct skiff_offer *offer, bool into_data,
                  void (*finished)(struct skiff_copy_group *group));

/* These return false, with nothing done, where the caller must find another way. */
bool ucp_gpu_pull(struct ucp_request *request, const struct skiff_offer *offer);
bool ucp_gpu_serve(struct ucp_request *request, const struct skiff_offer *offer);

void ucp_gpu_send_begins(struct ucp_request *request);
void ucp_gpu_send_ends(struct ucp_request *request);
bool ucp_gpu_progress(struct ucp_ep *ep);
void ucp_gpu_review_imports(struct ucp_worker *worker);
void ucp_gpu_take_written(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_gpu_take_piece(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_gpu_take_piece_taken(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_gpu_take_is_alive(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_gpu_take_freed(struct ucp_ep *ep, const struct ucp_note *note);

/* Where arrivals go: tag/tag.c, stream.c, am.c. */
void ucp_tag_arrive(const struct ucp_arrival *arrival);
void ucp_stream_arrive(const struct ucp_arrival *arrival);
void ucp_am_arrive(const struct ucp_arrival *arrival);

/* For a tagged message that has been matched to `request`, or with NULL to nothing. */
void ucp_tag_deliver(struct ucp_request *request, const struct ucp_arrival *arrival);

/* Gives the endpoint's stream data to the receives that wait. */
void ucp_stream_progress(struct ucp_ep *ep);

/* Frees the data that nobody will read now. */
void ucp_stream_discard(struct ucp_ep *ep);

/* Calls the handlers of the active messages that are waiting. Returns how many. */
unsigned ucp_am_progress(struct ucp_worker *worker);
bool ucp_am_awaits_poll(struct ucp_worker *worker);

#endif
