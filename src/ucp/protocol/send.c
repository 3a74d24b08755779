/* The sending side: choosing eager or rendezvous, and feeding an endpoint's queue to its link. */
#include "protocol.h"

#include <ucs/sys/string.h>

#include <stdlib.h>

enum {
    /* Rendezvous pays once a process can read the other's memory; else it only saves memory. */
    ATTACH_FROM = 12 * 1024 + 1,
    ATTACH_FROM_ON_AMD = 64 * 1024, /* whose cores pass cache lines over twice as fast */
    LEND_FROM = 96 * 1024,          /* below this, a few packets beat the round trip of a read */
    STREAM_FROM = 256 * 1024 + 1,
    SMALL_BYTES = 8192, /* a send up to this size completes with no receive posted */

    /* The receiver copies one frame out while we copy the next in, but each costs cache misses. */
    SHORTEST_CHUNK = 8192,
    LONGEST_CHUNK = 32768,
 PACKED_ASIDE_FROM = 1024,
 FRAMES_PER_TRIAL = 31,
    BULK_FROM = 32 * 1024, /* below this, a copy is cheaper than a system call of its own */

    /* Payload on a GPU goes through pinned memory, this far ahead of the link. */
    STAGE_BYTES = 512 * 1024,
    STAGES_AHEAD = 4,
    SENDS_AHEAD = 128,
};

/* A peer that is reading frees a frame in less time. */
#define READER_PAUSE (3 * SKIFF_MICROSECOND)

static bool has_quick_rings(void)
{
#ifdef __x86_64__
    return __builtin_cpu_is("amd");
#else
    return false;
#endif
}

static size_t rendezvous_threshold(const struct ucp_ep *ep, const struct ucp_data *data)
{
    const size_t setting = ep->worker->context->rendezvous_from;

    if (setting != UCS_MEMUNITS_AUTO) {
        return ucs_max(setting, (size_t)1);
    }
    if (ep->link->transport->lend != NULL && data->layout == UCP_DATATYPE_CONTIG) {
        return LEND_FROM;
    }
    if (data->place.device != NULL) {
        return ucp_gpu_can_share(ep, data) ? 1 : STREAM_FROM;
    }
    if (!ep->link->shm.can_attach || data->layout != UCP_DATATYPE_CONTIG) {
        return STREAM_FROM;
    }
    return ucs_min((size_t)(has_quick_rings() ? ATTACH_FROM_ON_AMD : ATTACH_FROM),
                   ep->link->tx.mask / 2);
}

void ucp_send_update_inline(struct ucp_ep *ep)
{
    const struct ucp_data plain = {.layout = UCP_DATATYPE_CONTIG};

    ep->inline_below = ep->is_up && ep->link->shares_memory && ucs_list_is_empty(&ep->sends) &&
                               ucs_list_is_empty(&ep->notes)
                           ? ucs_min(rendezvous_threshold(ep, &plain), (size_t)SHORTEST_CHUNK + 56)
                           : 0;
}

static bool needs_credit(const struct ucp_request *request)
{
    return request->envelope.kind <= UCP_KIND_STREAM &&
           !(request->envelope.flags & UCP_ENVELOPE_RENDEZVOUS);
}

bool ucp_send_lacks_credit(const struct ucp_ep *ep, const struct ucp_request *request)
{
    return ep->credit <= 0 && request->operation == UCP_OP_SEND && needs_credit(request) &&
           !(request->flags & UCP_REQUEST_OPENED);
}

static void choose_rendezvous(struct ucp_request *request, bool may_fetch)
{
    request->envelope.flags |= UCP_ENVELOPE_RENDEZVOUS;
    if (may_fetch && !(request->flags & UCP_REQUEST_SYNC)) {
        request->envelope.flags |= UCP_ENVELOPE_MAY_FETCH;
    }
}

/*
 * Quick rings beat the kernel's copy for longer messages too. But a rendezvous goes on while we
 * compute, so the ring is better only if it takes the whole message now, or its reader is at work.
 */
static bool ring_takes_whole(struct ucp_ep *ep, const struct ucp_request *request)
{
    const struct skiff_ring *ring = &ep->link->tx;
    const uint64_t end = ring->position + request->total + request->total / 64;
    uint64_t deadline = 0;

    if (!has_quick_rings() || !ep->link->shares_memory || request->data.place.device != NULL ||
        request->total > (ring->mask + 1) / 2) {
        return false;
    }
    for (uint64_t read; (read = skiff_load(ring->consumed)) + ring->mask + 1 < end;) {
        if (read != ep->stopped_at) {
            ep->stopped_at = read;
            deadline = skiff_now() + READER_PAUSE;
        } else if (skiff_now() > deadline) {
            return false;
        }
    }
    return true;
}

static void plan(struct ucp_ep *ep, struct ucp_request *request)
{
    const size_t length = request->total;
    const bool is_automatic = ep->worker->context->rendezvous_from == UCS_MEMUNITS_AUTO;

    request->flags |= UCP_REQUEST_PLANNED;
    request->envelope.length = length;
    request->staged = 0;
    if (ucp_data_is_generic(&request->data)) {
        request->envelope.flags |= UCP_ENVELOPE_PACKED;
    }
    /* An eager send that is answered must have left whole by then, so it must be one frame. */
    if (!(request->flags & UCP_REQUEST_EAGER) &&
        ((length >= rendezvous_threshold(ep, &request->data) &&
          !(is_automatic && ring_takes_whole(ep, request))) ||
         ((request->flags & UCP_REQUEST_SYNC) &&
          (length > SMALL_BYTES / 2 || request->data.layout != UCP_DATATYPE_CONTIG)))) {
        choose_rendezvous(request, request->envelope.kind == UCP_KIND_STREAM ||
                                       (is_automatic && length <= SMALL_BYTES));
    }
}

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
            plan(ep, request);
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

static size_t fill_aside(struct ucp_request *request, const struct ready_payload *ready, char *to, size_t room)
{
    struct ucp_worker *worker = request->worker;

    if (worker->packing_space == NULL && (worker->packing_space = malloc(SKIFF_FRAME_MAX)) == NULL) {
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
static size_t fill_frame(struct ucp_request *request, const struct ready_payload *ready, char *to, size_t room)
{
    struct ucp_ep *ep = request->ep;
    uint64_t started;
    bool is_aside;

    if (ready->bytes != NULL || room < PACKED_ASIDE_FROM || !ep->link->shares_memory) {
        return fill(request, ready, to, room);
    }
    if (room <= SHORTEST_CHUNK) {
        return fill_aside(request, ready, to, room);
    }
    is_aside = (ep->packing_costs[true] < ep->packing_costs[false]) != (++ep->packed_frames % FRAMES_PER_TRIAL == 0);
    started = skiff_now();
    room = (is_aside ? fill_aside : fill)(request, ready, to, room);
    ep->packing_costs[is_aside] += ((float)(skiff_now() - started) / (float)(room + 1) - ep->packing_costs[is_aside]) / 4;
    return room;
}

static void write_heads(struct ucp_request *request, char *frame)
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
        write_heads(request, frame);
        ep->credit -= needs_credit(request) ? ucp_message_cost(request->total) : 0;
    }
    skiff_link_commit(link, opens ? UCP_FRAME_ENVELOPE : UCP_FRAME_MORE, heads + length);
    advance(request, length);
    return true;
}

static bool send_offer(struct ucp_ep *ep, struct ucp_request *request)
{
    const size_t heads = ucp_envelope_heads(&request->envelope);
    char *frame = skiff_link_reserve(ep->link, heads + sizeof(struct skiff_offer));
    struct skiff_offer offer;

    if (frame == NULL) {
        return false;
    }
    ucp_rendezvous_offer(request, ep, &offer);
    ucp_remote_lend(request, &offer);
    if (skiff_offer_names_device(&offer)) {
        ucp_gpu_send_begins(request);
    }
    write_heads(request, frame);
    memcpy(frame + heads, &offer, skiff_offer_size(&offer));
    skiff_link_commit(ep->link, UCP_FRAME_ENVELOPE, heads + skiff_offer_size(&offer));
    if (request->envelope.kind == UCP_KIND_PUT) {
        ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    } else if (request->envelope.flags & UCP_ENVELOPE_MAY_FETCH) {
        ucp_ep_urge(ep, UCP_LONG_PATIENCE);
    }
    return true;
}

/* False while the send has to wait for credit, or for notes that the peer must see first. */
static bool prepare_envelope(struct ucp_ep *ep, struct ucp_request *request)
{
    if (!ucs_list_is_empty(&ep->notes)) {
        return false;
    }
    if (!(request->flags & UCP_REQUEST_PLANNED)) {
        plan(ep, request);
    }
    if (ucp_send_lacks_credit(ep, request)) {
        if (!ep->is_held_back) {
            return false;
        }
        if (request->staged == 0) {
            choose_rendezvous(request, true);
        }
    }
    if ((request->flags & UCP_REQUEST_SYNC) ||
        (request->envelope.flags & UCP_ENVELOPE_RENDEZVOUS)) {
        request->envelope.reply_id = ucp_request_id(request);
    }
    return ep->status == UCS_OK;
}

/* Returns whether the link has all of the request. */
static bool push(struct ucp_ep *ep, struct ucp_request *request)
{
    struct ready_payload ready;

    if (request->operation != UCP_OP_SEND) {
        return request->note_type == UCP_NOTE_NONE ||
               ucp_note_write(ep, request->note_type, &request->note);
    }
    if (!(request->flags & UCP_REQUEST_OPENED) && !prepare_envelope(ep, request)) {
        return false;
    }
    if (request->envelope.flags & UCP_ENVELOPE_RENDEZVOUS) {
        return send_offer(ep, request);
    }
    skiff_store(&request->path, ucp_framed_path(request));
    do {
        if (!find_payload(ep, request, &ready) || !send_frame(ep, request, &ready)) {
            return false;
        }
    } while (request->offset < request->total);
    return true;
}

static void pushed(struct ucp_ep *ep, struct ucp_request *request)
{
    /* One-sided operations must not wait for the peer's application. */
    if (request->operation != UCP_OP_SEND || request->envelope.kind == UCP_KIND_PUT) {
        ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    }
    ucp_list_leave(&request->in_queue);
    if (request->id != 0) {
        request->flags |= UCP_REQUEST_AWAITS;
    } else if (!skiff_link_holds_frames(ep->link)) {
        ucp_request_finish(request, UCS_OK);
    } else {
        request->departure = ep->link->committed;
        ucs_list_add_tail(&ep->leaving, &request->in_queue);
    }
}

static void flush_link(struct ucp_ep *ep)
{
    struct skiff_link *link = ep->link;

    if (skiff_link_holds_frames(link)) {
        link->transport->flush(link);
    }
    ucp_send_finish_departed(ep);
}

void ucp_send_submit(struct ucp_ep *ep, struct ucp_request *request)
{
    const unsigned visit = skiff_load(&ep->worker->port.visits);

    ucp_request_bind(request, ep, &ep->requests);
    ucp_ep_connect(ep);
    if (ep->status != UCS_OK) {
        ucp_request_finish(request, ep->status);
    } else if (ep->is_up && ucs_list_is_empty(&ep->sends) && push(ep, request)) {
        pushed(ep, request);
        /* The first send since the last poll leaves at once; the rest of a burst go together. */
        if (skiff_link_holds_frames(ep->link) && ep->last_flush_visit != visit) {
            ep->last_flush_visit = visit;
            flush_link(ep);
        }
        if (skiff_link_holds_frames(ep->link) || !ucs_list_is_empty(&ep->leaving)) {
            ucp_ep_make_busy(ep);
            ucp_ep_make_unflushed(ep);
        }
    } else {
        ucs_list_add_tail(&ep->sends, &request->in_queue);
        ep->inline_below = 0;
        ucp_ep_make_busy(ep);
        ucp_ep_make_unflushed(ep);
    }
}

bool ucp_send_progress(struct ucp_ep *ep)
{
    const struct skiff_link *link = ep->link;
    const uint64_t before = link->tx.position + link->departed;

    while (!ucs_list_is_empty(&ep->notes)) {
        struct ucp_request *request = ucp_first_request(&ep->notes);

        if (!ucp_note_write(ep, request->note_type, &request->note)) {
            break;
        }
        ucp_request_finish(request, UCS_OK);
    }
    while (!ucs_list_is_empty(&ep->sends) && push(ep, ucp_first_request(&ep->sends))) {
        pushed(ep, ucp_first_request(&ep->sends));
    }
    if (!ucs_list_is_empty(&ep->sends) || !ucs_list_is_empty(&ep->notes)) {
        ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    }
    flush_link(ep);
    ucp_send_update_inline(ep);
    return link->tx.position + link->departed != before;
}

bool ucp_send_set_header(struct ucp_request *request, const void *header, size_t length)
{
    void *copy = length <= sizeof(request->short_header) ? request->short_header : malloc(length);

    if (copy == NULL) {
        return false;
    }
    ucp_copy_bytes(copy, header, length);
    request->header = copy;
    request->envelope.header_length = (uint16_t)length;
    request->flags |= copy != request->short_header ? UCP_REQUEST_OWNS_HEADER : 0;
    return true;
}

ucs_status_ptr_t ucp_send_message(struct ucp_ep *ep, const struct ucp_envelope *envelope,
                                  const void *header, const void *buffer, size_t count,
                                  uint32_t flags, const ucp_request_param_t *param)
{
    struct ucp_request *request;
    ucs_status_t status;

    if (ucs_unlikely(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL)) {
        return UCS_STATUS_PTR(ucp_send_refuse_waiting(ep));
    }
    request = ucp_request_start(ep->worker, UCP_OP_SEND, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    request->flags |= flags;
    status = ucp_data_open(&request->data, buffer, count, param, false);
    ucp_send_address(request, envelope->kind, envelope->key);
    request->envelope.flags = envelope->flags;
    if (status == UCS_OK && !ucp_send_set_header(request, header, envelope->header_length)) {
        status = UCS_ERR_NO_MEMORY;
    }
    if (status == UCS_OK) {
        ucp_send_submit(ep, request);
    } else {
        ucp_request_finish(request, status);
    }
    return ucp_request_return(request, param);
}
