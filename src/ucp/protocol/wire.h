/*
 * What travels on a link.
 *
 * Anything with a payload opens with an ENVELOPE frame and goes on in MORE frames; such messages
 * never interleave. Everything else is a note of one frame. Notes that answer something may
 * overtake messages, so that an answer never waits for credit.
 *
 * A rendezvous is an envelope with an offer in place of the payload. The receiver chooses:
 *
 *   it reads host memory     -> HELP (optional), then FINISHED
 *   it reads GPU memory, or a buffer lent on the fabric -> FINISHED
 *   it leaves it to the sender -> READY, which the sender answers by
 *       writing GPU memory       <- WRITTEN
 *       staging on the GPU       <- PIECE, -> PIECE_TAKEN, for each piece
 *       sending the bytes        <- an envelope of kind DATA
 *
 * A get is a READY that names a region. A put that is large, or for a GPU, is a rendezvous.
 */
#ifndef SKIFF_UCP_WIRE_H
#define SKIFF_UCP_WIRE_H

#include <uct/memory/memory.h>

enum ucp_frame_type {
    UCP_FRAME_TAGGED, /* a tag and a whole payload: the shortest form */
    UCP_FRAME_WHOLE,  /* an envelope up to its length, a header and a whole payload */
    UCP_FRAME_ENVELOPE,
    UCP_FRAME_MORE,

    /* Notes in order with messages. */
    UCP_NOTE_GET,
    UCP_NOTE_ATOMIC,
    UCP_NOTE_FLUSH,
    UCP_NOTE_GOODBYE, /* the endpoint is closed, and begins nothing more */

    /* Notes that overtake. */
    UCP_NOTE_FINISHED,
    UCP_NOTE_HELP,
    UCP_NOTE_READY,
    UCP_NOTE_WRITTEN,
    UCP_NOTE_PIECE,
    UCP_NOTE_PIECE_TAKEN,
    UCP_NOTE_RESULT, /* of an atomic, a flush, or a get that failed */
    UCP_NOTE_CREDIT,
    UCP_NOTE_HOLD, /* no credit for now: send by rendezvous */
    UCP_NOTE_IS_BUFFER_ALIVE,
    UCP_NOTE_BUFFER_FREED,
    UCP_NOTE_BORROW, /* asks for the loan of a region */
    UCP_NOTE_LOAN,
    UCP_NOTE_HELP_PUT, /* like HELP, with the initiator's buffer in `id` */
    UCP_NOTE_HELP_GET,

    UCP_FRAME_PUT, /* a key, an address and a whole payload: two puts of a word share a line */
    UCP_FRAME_TYPES,

    UCP_NOTE_NONE /* only holds a place in the queue of sends */
};

enum ucp_envelope_kind {
    UCP_KIND_TAG,
    UCP_KIND_STREAM,
    UCP_KIND_AM,
    UCP_KIND_PUT,  /* the header is the remote address */
    UCP_KIND_DATA, /* for a request that has said READY */
    UCP_KINDS
};

enum ucp_envelope_flag {
    UCP_ENVELOPE_RENDEZVOUS = 1 << 0,
    UCP_ENVELOPE_MAY_FETCH = 1 << 1, /* the receiver may take the payload before it is asked for */
    UCP_ENVELOPE_PACKED = 1 << 2,    /* frames end where a generic datatype's pack did */
    UCP_ENVELOPE_REPLY = 1 << 3,
};

/* Followed by the header, padded to 8 bytes, and then by the offer or the first of the payload. */
struct ucp_envelope {
    uint8_t kind;
    uint8_t flags;
    uint16_t header_length;
    uint32_t reserved;
    uint64_t key; /* the tag, the handler's id, the region's key or the receiver's request */
    uint64_t length;
    uint64_t reply_id; /* the sender's request, if it waits for an answer */
};

struct ucp_note {
    uint64_t id;       /* the recipient's request */
    uint64_t reply_id; /* the sender's */
    uint64_t key;
    uint64_t address; /* in a piece, its offset */
    union {
        uint64_t length;
        uint64_t compare;
    };
    uint64_t value;
    int32_t status;
    uint16_t operation;
    uint16_t width;
    struct skiff_offer offer; /* left out if it offers nothing */
};

enum {
    UCP_SHORT_ENVELOPE = offsetof(struct ucp_envelope, length),
    UCP_HEADER_MAX = 8192,
    UCP_FIRST_CREDIT = 256 * 1024,
    UCP_MESSAGE_COST = 256, /* what a kept message costs its receiver, beyond the payload */
};

#endif
