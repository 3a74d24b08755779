/* Writing arriving bytes into a buffer of any datatype and memory kind. Any excess is dropped. */
#include "protocol.h"

#include <stdlib.h>

enum {
    STAGE_BYTES = 512 * 1024
};

static size_t sink_limit(const struct ucp_request *request)
{
    return request->total < request->data.length ? request->total : request->data.length;
}

bool ucp_sink_bounce(struct ucp_request *request)
{
    struct ucp_data *data = &request->data;
    const size_t end =
        request->operation == UCP_OP_STREAM_RECEIVE ? data->length : sink_limit(request);

    if (data->bounce == NULL && request->offset < end) {
        data->bounce_offset = request->offset;
        data->bounce = malloc(end - request->offset);
        if (data->bounce == NULL) {
            ucp_request_note_error(request, UCS_ERR_NO_MEMORY);
            data->length = 0;
        }
    }
    return data->bounce != NULL;
}

/* The piece of pinned memory that is being filled for a GPU, or NULL if none can be had. */
static struct ucp_piece *open_piece(struct ucp_request *request)
{
    struct ucp_piece *last = ucs_list_tail(&request->pieces, struct ucp_piece, in_request);

    if (!ucs_list_is_empty(&request->pieces) && request->offset < last->offset + last->length) {
        return last;
    }
    return ucp_piece_stage(request, false, request->offset,
                           ucs_min(sink_limit(request) - request->offset, (size_t)STAGE_BYTES),
                           ucp_piece_end);
}

char *ucp_sink_span(struct ucp_request *request, size_t *room)
{
    struct ucp_data *data = &request->data;
    const size_t offset = request->offset;
    const struct ucp_piece *piece;
    char *span = NULL;

    *room = 0;
    if (offset >= sink_limit(request)) {
        return NULL;
    }
    if (ucp_data_is_generic(data)) {
        if (data->bounce != NULL) {
            span = data->bounce + (offset - data->bounce_offset);
            *room = SIZE_MAX;
        }
    } else if (data->place.device == NULL) {
        span = ucp_data_span(data, offset, room);
    } else if ((piece = open_piece(request)) != NULL) {
        span = piece->bytes + (offset - piece->offset);
        *room = piece->offset + piece->length - offset;
    }
    *room = ucs_min(*room, sink_limit(request) - offset);
    return span;
}

/* An unpack may only start where a pack ended, and only the application's thread may call it. */
static bool can_unpack_now(const struct ucp_request *request, size_t length)
{
    return request->data.bounce == NULL && !request->worker->is_serving &&
           request->operation != UCP_OP_STREAM_RECEIVE &&
           ((request->flags & UCP_REQUEST_PACKED) || length == request->total);
}

/* Returns how much of it, at least a byte, has been dealt with. */
static size_t write_some(struct ucp_request *request, const char *from, size_t length)
{
    struct ucp_data *data = &request->data;
    struct ucp_piece *piece;
    size_t room;
    char *to;

    if (ucp_data_is_generic(data) && can_unpack_now(request, length)) {
        ucp_request_note_error(request, data->unpack(data->state, request->offset, from, length));
        return length;
    }
    if (ucp_data_is_generic(data) && !ucp_sink_bounce(request)) {
        return length;
    }
    /* Unless the bytes have landed in place, host parts are filled in one go. */
    to = ucp_sink_span(request, &room);
    if (to == NULL || (to != from && room < length && data->place.device == NULL)) {
        ucp_request_note_error(request,
                               ucp_data_copy_now(&request->worker->copier, data, request->offset,
                                                 length, (char *)from, true));
        return length;
    }
    length = ucs_min(length, room);
    if (to != from) {
        ucp_copy_bytes(to, from, length);
    }
    if (data->place.device != NULL && length == room) {
        piece = ucs_list_tail(&request->pieces, struct ucp_piece, in_request);
        ucp_piece_copy(piece, true, false);
    }
    return length;
}

void ucp_sink_write(struct ucp_request *request, const char *from, size_t length)
{
    const size_t end = request->offset + length;

    while (request->offset < end && request->offset < sink_limit(request)) {
        const size_t wanted = ucs_min(end, sink_limit(request)) - request->offset;
        const size_t written = write_some(request, from, wanted);

        request->offset += written;
        from += written;
    }
    request->offset = end;
}
