/* Putting an eager message's payload into frames, whatever its datatype and memory kind. */
#include "protocol.h"

#include <stdlib.h>

enum {
    /* The receiver copies one frame out while we copy the next in, but each costs cache misses. */
    SHORTEST_CHUNK = 8192,
    LONGEST_CHUNK = 32768,
    PACKED_ASIDE_FROM = 1024,
    FRAMES_PER_TRIAL = 61,
    BULK_FROM = 32 * 1024, /* below this, a copy is cheaper than a system call of its own */

    /* Payload on a GPU goes through pinned memory, this far ahead of the link. */
    STAGE_BYTES = 512 * 1024,
    STAGES_AHEAD = 4,
    SENDS_AHEAD = 128,
};

static void stage_finished(struct skiff_copy_group *group)
{
    if (ucp_piece_of(group)->request->flags & UCP_REQUEST_SETTLING) {
        ucp_piece_end(group);
    }
}

static void stage_ahead(struct ucp_request *request)
{
    while (request->data.place.device != NULL && request->staged < request->total &&
           request->staged - request->offset < (size_t)STAGES_AHEAD * STAGE_BYTES &&
           !(request->envelope.flags & UCP_ENVELOPE_RENDEZVOUS)) {
        const size_t length = ucs_min(request->total - request->staged, (size_t)STAGE_BYTES);
        struct ucp_piece *piece =
            ucp_piece_stage(request, false, request->staged, length, stage_finished);

        if (piece == NULL) {
            return;
        }
        request->staged += length;
        ucp_piece_copy(piece, false, false);
    }
}

/* While the first send waits for the GPU, those behind it join its batch. */
static void stage_followers(struct ucp_ep *ep)
{
    struct ucp_request *request;
    unsigned count = 0;

    ucs_list_for_each(request, &ep->sends, in_queue) {
        if (++count > SENDS_AHEAD || ep->is_held_back || request->operation != UCP_OP_SEND) {
            return;
        }
        if (!(request->flags & UCP_REQUEST_PLANNED)) {
            ucp_plan_send(ep, request);
        }
        stage_ahead(request);
    }
}

/* The payload that can be sent now. `bytes` is NULL if it is not in contiguous host memory. */
struct ready_payload {
    const char *bytes;
    size_t length;
};

static bool find_payload(struct ucp_ep *ep, struct ucp_request *request,
                         struct ready_payload *ready)
{
    const struct ucp_piece *piece;

    *ready = (struct ready_payload){NULL, request->total - request->offset};
    if (ready->length == 0) {
        return true;
    }
    if (ucp_data_is_generic(&request->data)) {
        return !ep->worker->is_serving;
    }
    if (request->data.place.device == NULL) {
        size_t span;
        const char *bytes = ucp_data_span(&request->data, request->offset, &span);

        if (span >= ucs_min(ready->length, (size_t)BULK_FROM) || skiff_link_is_in_bulk(ep->link)) {
            *ready = (struct ready_payload){bytes, ucs_min(span, ready->length)};
        }
        return true;
    }
    stage_ahead(request);
    if (ucs_list_is_empty(&request->pieces)) {
        return true; /* out of staging memory: each frame waits for its own copy */
    }
    piece = ucs_list_head(&request->pieces, struct ucp_piece, in_request);
    if (piece->copies.pending != 0) {
        stage_followers(ep);
        return false;
    }
    if (piece->copies.status != UCS_OK) {
        ucp_ep_fail(ep, piece->copies.status);
        return false;
    }
    ready->bytes = piece->bytes + (request->offset - piece->offset);
    ready->length = piece->offset + piece->length - request->offset;
    return true;
}

static void advance(struct ucp_request *request, size_t length)
{
    struct ucp_piece *piece = ucs_list_head(&request->pieces, struct ucp_piece, in_request);

    request->offset += length;
    if (ucs_list_is_empty(&request->pieces)) {
        request->staged = request->offset;
    } else if (request->offset == piece->offset + piece->length) {
        ucp_piece_free(piece);
    }
}

/* Returns how much it wrote. The receiver counts on the rest, so a failure ends the endpoint. */
static size_t fill(struct ucp_request *request, const struct ready_payload *ready, char *to,
                   size_t room)
{
    struct ucp_data *data = &request->data;
    ucs_status_t status = UCS_OK;

    if (ready->bytes != NULL || room == 0) {
        ucp_copy_to_frame(to, ready->bytes, room);
    } else if (ucp_data_is_generic(data)) {
        const size_t packed = data->pack(data->state, request->offset, to, room);

        if (packed == 0 || packed > room) {
            status =
                ucp_refuse("a generic datatype packed %zu bytes into room for %zu", packed, room);
        }
        room = packed;
    } else {
        status =
            ucp_data_copy_now(&request->worker->copier, data, request->offset, room, to, false);
    }
    if (status != UCS_OK) {
        ucp_ep_fail(request->ep, status);
        return 0;
    }
    return room;
}

static size_t fill_aside(struct ucp_request *request, const struct ready_payload *ready, char *to,
                         size_t room)
{
    struct ucp_worker *worker = request->worker;

    if (worker->packing_space == NULL &&
        (worker->packing_space = malloc(SKIFF_FRAME_MAX)) == NULL) {
        return fill(request, ready, to, room);
    }
    room = fill(request, ready, worker->packing_space, room);
    ucp_copy_to_frame(to, worker->packing_space, room);
    return room;
}

/*
 * Short stores into lines that another core has wait for each line in turn, and one long copy does
 * not. So a datatype of short parts is best packed aside. Only the clock tells which kind this is.
 */
static size_t fill_frame(struct ucp_request *request, const struct ready_payload *ready, char *to,
                         size_t room)
{
    struct ucp_ep *ep = request->ep;
    float *costs = ep->packing_costs;
    uint64_t started;
    unsigned turn;

    if (ready->bytes != NULL || room < PACKED_ASIDE_FROM || !ep->link->shares_memory) {
        return fill(request, ready, to, room);
    }
    turn = ep->packed_frames++ % FRAMES_PER_TRIAL;
    if (turn > 1) {
        return (costs[true] < costs[false] ? fill_aside : fill)(request, ready, to, room);
    }
    /* The fences charge the stores' wait for their lines to the way that made them. */
    atomic_thread_fence(memory_order_seq_cst);
    started = skiff_now();
    room = (turn ? fill_aside : fill)(request, ready, to, room);
    atomic_thread_fence(memory_order_seq_cst);
    costs[turn] += ((float)(skiff_now() - started) / (float)(room + 1) - costs[turn]) / 4;
    return room;
}

void ucp_frames_write_heads(struct ucp_request *request, char *frame)
{
    memcpy(frame, &request->envelope, sizeof(request->envelope));
    if (request->envelope.header_length != 0) {
        memset(frame + ucp_envelope_heads(&request->envelope) - 8, 0, 8);
        memcpy(frame + sizeof(request->envelope), request->header, request->envelope.header_length);
    }
    request->flags |= UCP_REQUEST_OPENED;
}

/* How much of the payload that is left goes into one frame, if it has room. */
static size_t chunk_length(const struct skiff_link *link, const struct ucp_request *request,
                           size_t left)
{
    const size_t longest = ucs_min((link->tx.mask + 1) / 4, (size_t)LONGEST_CHUNK);
    const size_t chunk = ucs_min(
        ucs_max(ucs_align_up_pow2(request->total / 2, 64), (size_t)SHORTEST_CHUNK), longest);

    return link->shares_memory && left > chunk + 64 ? chunk : left;
}

static bool send_frame(struct ucp_ep *ep, struct ucp_request *request,
                       const struct ready_payload *ready)
{
    struct skiff_link *link = ep->link;
    const bool opens = !(request->flags & UCP_REQUEST_OPENED);
    const bool in_bulk = link->transport->send_bulk != NULL && ready->bytes != NULL &&
                         (ready->length >= BULK_FROM || skiff_link_is_in_bulk(link));
    const size_t heads = opens ? ucp_envelope_heads(&request->envelope) : 0;
    size_t length = in_bulk ? 0 : chunk_length(link, request, ready->length);
    char *frame;

    if (in_bulk && !opens) {
        length = link->transport->send_bulk(link, UCP_FRAME_MORE, ready->bytes, ready->length);
        advance(request, length);
        return length != 0;
    }
    length = ucs_min(length, link->transport->frame_max - heads);
    frame = skiff_link_reserve(link, heads + length);
    if (frame == NULL) {
        return false;
    }
    length = fill_frame(request, ready, frame + heads, length);
    if (ep->status != UCS_OK) {
        return false;
    }
    if (opens) {
        ucp_frames_write_heads(request, frame);
        ep->credit -= ucp_send_needs_credit(request) ? ucp_message_cost(request->total) : 0;
    }
    skiff_link_commit(link, opens ? UCP_FRAME_ENVELOPE : UCP_FRAME_MORE, heads + length);
    advance(request, length);
    return true;
}

bool ucp_frames_send(struct ucp_ep *ep, struct ucp_request *request)
{
    struct ready_payload ready;

    do {
        if (!find_payload(ep, request, &ready) || !send_frame(ep, request, &ready)) {
            return false;
        }
    } while (request->offset < request->total);
    return true;
}
