/* The receiving side: checking the frames of a link, and sending each where it belongs. */
#include "protocol.h"

#include <ucp/rma/rma.h>

#include <inttypes.h>

#define LONGEST_MESSAGE (UINT64_C(1) << 56)

enum {
    FETCHED_BYTES = 8192
};

void ucp_protocol_error(struct ucp_ep *ep, const char *what)
{
    ucs_error("endpoint %s: worker %016" PRIx64 " sent %s", ep->name, ep->key.peer, what);
    ucp_ep_fail(ep, UCS_ERR_IO_ERROR);
}

void ucp_receive_set_length(struct ucp_request *request, size_t length)
{
    request->info.length = length;
    if (length > request->data.length) {
        ucp_request_note_error(request, UCS_ERR_MESSAGE_TRUNCATED);
        /* A cut could split one of its elements. */
        if (ucp_data_is_generic(&request->data)) {
            request->data.length = 0;
        }
    }
}

static inline bool takes_plainly(const struct ucp_request *request, size_t length)
{
    return request->data.layout == UCP_DATATYPE_CONTIG && request->data.place.device == NULL &&
           length <= request->data.length;
}

static void feed_sink(struct ucp_ep *ep, const char *bytes, size_t length)
{
    struct ucp_request *request = ep->sink;
    struct skiff_link *link = ep->link;

    ucp_sink_write(request, bytes, length);
    link->landing_length = 0;
    if (request->offset == request->total) {
        ep->sink = NULL;
        ucp_request_finish(request, UCS_OK);
    } else if (!link->shares_memory) {
        link->landing = ucp_sink_span(request, &link->landing_length);
    }
}

void ucp_receive_payload(struct ucp_request *request, const struct ucp_arrival *arrival)
{
    struct ucp_ep *ep = arrival->ep;

    ucp_request_bind(request, ep, &ep->requests);
    request->flags |= arrival->envelope.flags & UCP_ENVELOPE_PACKED ? UCP_REQUEST_PACKED : 0;
    skiff_store(&request->path, ucp_framed_path(request));
    request->offset = 0;
    request->total = arrival->envelope.length;
    if (arrival->payload_length == request->total && takes_plainly(request, request->total)) {
        ucp_copy_bytes(request->data.buffer, arrival->payload, request->total);
        ucp_request_finish(request, UCS_OK);
        return;
    }
    ep->sink = request;
    feed_sink(ep, arrival->payload, arrival->payload_length);
}

void ucp_receive_arrival(struct ucp_request *request, const struct ucp_arrival *arrival)
{
    const struct ucp_envelope *envelope = &arrival->envelope;

    ucp_receive_set_length(request, envelope->length);
    if (arrival->offer != NULL) {
        ucp_rendezvous_receive(request, arrival->ep, envelope->reply_id, arrival->offer);
    } else {
        ucp_rendezvous_answer(arrival->ep, envelope->reply_id, UCS_OK);
        ucp_receive_payload(request, arrival);
    }
}

void ucp_receive_discard(const struct ucp_arrival *arrival, ucs_status_t status)
{
    struct ucp_request *sink;

    ucp_rendezvous_answer(arrival->ep, arrival->envelope.reply_id, status);
    if (arrival->offer == NULL && (sink = ucp_request_internal(arrival->ep, UCP_OP_SINK)) != NULL) {
        ucp_receive_payload(sink, arrival);
    }
}

/* Copies, since a peer could change what lies in shared memory. False if it is malformed. */
static bool read_offer(struct skiff_offer *offer, const char *bytes, size_t length)
{
    if (length < offsetof(struct skiff_offer, base) || length > sizeof(*offer)) {
        return false;
    }
    memcpy(offer, bytes, length);
    return offer->kind <= SKIFF_OFFER_LENT && length == skiff_offer_size(offer);
}

static void take_envelope(struct ucp_ep *ep, const struct skiff_frame *frame)
{
    static void (*const destinations[UCP_KINDS])(const struct ucp_arrival *) = {
        [UCP_KIND_TAG] = ucp_tag_arrive,
        [UCP_KIND_STREAM] = ucp_stream_arrive,
        [UCP_KIND_AM] = ucp_am_arrive,
        [UCP_KIND_PUT] = ucp_rma_take_put,
        [UCP_KIND_DATA] = ucp_rendezvous_take_data};
    const bool is_whole = frame->type == UCP_FRAME_WHOLE;
    const size_t size = is_whole ? UCP_SHORT_ENVELOPE : sizeof(struct ucp_envelope);
    struct ucp_arrival arrival;
    struct ucp_envelope *envelope = &arrival.envelope;
    struct skiff_offer offer;

    if (frame->length < size) {
        ucp_protocol_error(ep, "a malformed envelope");
        return;
    }
    memcpy(envelope, frame->data, UCP_SHORT_ENVELOPE);
    arrival.ep = ep;
    arrival.header = frame->data + size;
    arrival.payload = frame->data + size + ucp_header_room(envelope);
    arrival.payload_length = frame->length - size - ucp_header_room(envelope);
    arrival.offer = NULL;
    if (is_whole) {
        envelope->length = arrival.payload_length;
        envelope->reply_id = 0;
    } else {
        memcpy(&envelope->length, frame->data + UCP_SHORT_ENVELOPE, sizeof(uint64_t));
        memcpy(&envelope->reply_id, frame->data + offsetof(struct ucp_envelope, reply_id),
               sizeof(uint64_t));
    }
    if (arrival.payload_length > frame->length || envelope->kind >= UCP_KINDS ||
        envelope->length > LONGEST_MESSAGE || envelope->header_length > UCP_HEADER_MAX ||
        ep->sink != NULL) {
        ucp_protocol_error(ep, "a malformed envelope");
        return;
    }
    if (envelope->flags & UCP_ENVELOPE_RENDEZVOUS) {
        if (!read_offer(&offer, arrival.payload, arrival.payload_length) ||
            envelope->kind == UCP_KIND_DATA) {
            ucp_protocol_error(ep, "a malformed offer");
            return;
        }
        arrival.offer = &offer;
        arrival.payload_length = 0;
    } else if (arrival.payload_length > envelope->length) {
        ucp_protocol_error(ep, "more bytes than it announced");
        return;
    } else if (envelope->kind <= UCP_KIND_STREAM) {
        ucp_credit_spend(ep, envelope->length);
    }
    destinations[envelope->kind](&arrival);
}

static void take_put(struct ucp_ep *ep, const struct skiff_frame *frame)
{
    const size_t word = sizeof(uint64_t);
    const size_t length = frame->length - 2 * word;
    struct ucp_arrival arrival = {ep,
                                  {.kind = UCP_KIND_PUT, .header_length = word, .length = length},
                                  frame->data + word,
                                  frame->data + 2 * word,
                                  length,
                                  NULL};

    if (frame->length < 2 * word || ep->sink != NULL) {
        ucp_protocol_error(ep, "a malformed put");
        return;
    }
    memcpy(&arrival.envelope.key, frame->data, word);
    ucp_rma_take_put(&arrival);
}

static void take_goodbye(struct ucp_ep *ep, const struct ucp_note *note)
{
    (void)note;
    ep->peer_has_closed = true;
    ucp_ep_make_busy(ep);
}

static void take_note(struct ucp_ep *ep, const struct skiff_frame *frame)
{
    static void (*const handlers[UCP_FRAME_TYPES])(struct ucp_ep *, const struct ucp_note *) = {
        [UCP_NOTE_GET] = ucp_rma_take_get,
        [UCP_NOTE_ATOMIC] = ucp_rma_take_atomic,
        [UCP_NOTE_FLUSH] = ucp_rma_take_flush,
        [UCP_NOTE_GOODBYE] = take_goodbye,
        [UCP_NOTE_FINISHED] = ucp_rendezvous_take_finished,
        [UCP_NOTE_HELP] = ucp_rendezvous_take_help,
        [UCP_NOTE_READY] = ucp_rendezvous_take_ready,
        [UCP_NOTE_WRITTEN] = ucp_gpu_take_written,
        [UCP_NOTE_PIECE] = ucp_gpu_take_piece,
        [UCP_NOTE_PIECE_TAKEN] = ucp_gpu_take_piece_taken,
        [UCP_NOTE_RESULT] = ucp_rma_take_result,
        [UCP_NOTE_CREDIT] = ucp_credit_take_grant,
        [UCP_NOTE_HOLD] = ucp_credit_take_hold,
        [UCP_NOTE_IS_BUFFER_ALIVE] = ucp_gpu_take_is_alive,
        [UCP_NOTE_BUFFER_FREED] = ucp_gpu_take_freed,
        [UCP_NOTE_BORROW] = ucp_rma_take_borrow,
        [UCP_NOTE_LOAN] = ucp_rma_take_loan,
        [UCP_NOTE_HELP_PUT] = ucp_rma_take_help_put,
        [UCP_NOTE_HELP_GET] = ucp_rma_take_help_get};
    const size_t fixed = offsetof(struct ucp_note, offer);
    struct ucp_note note;

    note.offer.kind = SKIFF_OFFER_NOTHING;
    if (frame->type >= UCP_FRAME_TYPES || handlers[frame->type] == NULL || frame->length < fixed ||
        (frame->length > fixed &&
         !read_offer(&note.offer, frame->data + fixed, frame->length - fixed))) {
        ucp_protocol_error(ep, "a malformed note");
        return;
    }
    memcpy(&note, frame->data, fixed);
    if (note.status > UCS_OK || note.status < UCS_ERR_LAST) {
        note.status = UCS_ERR_IO_ERROR;
    }
    handlers[frame->type](ep, &note);
}

static UCS_F_NOINLINE void deliver_tagged(struct ucp_ep *ep, struct ucp_request *request,
                                          ucp_tag_t tag, char *payload, size_t length)
{
    const struct ucp_arrival arrival = {
        ep, {.kind = UCP_KIND_TAG, .key = tag, .length = length}, NULL, payload, length, NULL};

    ucp_tag_deliver(request, &arrival);
}

/* The fast path: a whole tagged message, usually for a posted receive into host memory. */
static inline void take_tagged(struct ucp_ep *ep, const struct skiff_frame *frame)
{
    const size_t length = frame->length - sizeof(ucp_tag_t);
    char *payload = frame->data + sizeof(ucp_tag_t);
    struct ucp_request *request = NULL;
    struct ucp_posted *posted;
    ucp_tag_t tag;

    memcpy(&tag, frame->data, sizeof(tag));
    ucp_credit_spend(ep, length);
    posted = ucp_match_take_posted(&ep->worker->matcher, tag);
    if (posted != NULL) {
        request = ucs_container_of(posted, struct ucp_request, posted);
    }
    if (ucs_likely(request != NULL && takes_plainly(request, length))) {
        ucp_copy_bytes(request->data.buffer, payload, length);
        request->flags &= ~UCP_REQUEST_POSTED;
        request->info = (ucp_tag_recv_info_t){tag, length};
        skiff_store(&request->path, "copying through shared memory");
        ucp_request_complete(request);
    } else {
        deliver_tagged(ep, request, tag, payload, length);
    }
}

static UCS_F_NOINLINE void take_other(struct ucp_ep *ep, unsigned type, size_t length, char *data)
{
    const struct skiff_frame whole = {type, length, data};
    const struct skiff_frame *frame = &whole;
    if (frame->length > SKIFF_FRAME_MAX &&
        (ep->link->shares_memory || frame->type != UCP_FRAME_MORE)) {
        ucp_protocol_error(ep, "an overlong frame");
    } else if (frame->type == UCP_FRAME_ENVELOPE || frame->type == UCP_FRAME_WHOLE) {
        take_envelope(ep, frame);
    } else if (frame->type == UCP_FRAME_PUT) {
        take_put(ep, frame);
    } else if (frame->type != UCP_FRAME_MORE) {
        take_note(ep, frame);
    } else if (ep->sink != NULL && frame->length <= ep->sink->total - ep->sink->offset) {
        feed_sink(ep, frame->data, frame->length);
    } else {
        ucp_protocol_error(ep, "more bytes than it announced");
    }
}

/* Compiled twice, so that the loop over a ring keeps its frame in registers. */
static UCS_F_ALWAYS_INLINE unsigned receive_frames(struct ucp_ep *ep, unsigned most, bool is_ring)
{
    struct skiff_link *link = ep->link;
    struct skiff_frame frame;
    unsigned count = 0;

    while (count < most && ep->is_up &&
           (is_ring ? skiff_ring_next(&link->rx, &frame) : link->transport->next(link, &frame))) {
        count++;
        /* Nothing follows a lone frame that we could take from its sender too early. */
        for (size_t at = SKIFF_RING_LINE;
             most == 1 && at < ucs_min(frame.length, (size_t)FETCHED_BYTES);
             at += SKIFF_RING_LINE) {
            __builtin_prefetch(frame.data + at);
        }
        if (ucs_likely(frame.type == UCP_FRAME_TAGGED && ep->sink == NULL &&
                       frame.length - sizeof(ucp_tag_t) <= SKIFF_FRAME_MAX - sizeof(ucp_tag_t))) {
            take_tagged(ep, &frame);
        } else {
            take_other(ep, frame.type, frame.length, frame.data);
        }
        /* Long frames fill the ring fast, and the sender may be waiting for their space. */
        if (frame.length >= 1024) {
            skiff_link_release(link);
        }
    }
    if (count != 0) {
        skiff_link_release(link);
    }
    return count;
}

unsigned ucp_receive_frames(struct ucp_ep *ep, unsigned most)
{
    return ep->link->shares_memory ? receive_frames(ep, most, true)
                                   : receive_frames(ep, most, false);
}
