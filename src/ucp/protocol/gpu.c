/*
 * Transfers between two GPU buffers on one host.
 *
 * Whichever process can map the other's buffer makes the copy. If neither can, the sender stages
 * the data in device memory of ours, which the receiver maps. If mapping fails, the bytes go
 * through the link.
 *
 * A GPU takes about 150 us to switch between processes. So where two share one and either could
 * copy, the same one makes the copies of both directions.
 */
#include "protocol.h"

/* A peer whose sends have waited this long for ours was done with the GPU before us. */
#define LATE_BY (60 * SKIFF_MICROSECOND)

static struct ucp_request *request_of(struct skiff_copy_group *group)
{
    return ucs_container_of(group, struct ucp_request, copies);
}

/* Where the request's device finds the offered buffer, or NULL. */
static char *reach(const struct ucp_request *request, const struct skiff_offer *offer,
                   bool *needs_driver)
{
    struct ucp_ep *ep = request->ep;
    struct skiff_device *device = request->data.place.device;
    struct skiff_place place;

    *needs_driver = false;
    if (offer->kind != SKIFF_OFFER_EXPORTED || !ucp_gpu_can_share(ep, &request->data)) {
        return NULL;
    }
    if (ep->link->shm.same_process) {
        skiff_memory_detect((void *)(uintptr_t)offer->address, &place);
        *needs_driver = place.device != device;
        return (char *)(uintptr_t)offer->address;
    }
    skiff_port_want_chores(&ep->worker->port);
    return skiff_import(&ep->worker->copier, device, (uintptr_t)ep, offer);
}

bool ucp_gpu_copy(struct ucp_request *request, const struct skiff_offer *offer, bool into_data,
                  void (*finished)(struct skiff_copy_group *group))
{
    struct ucp_data_copy copy = {.length = request->total, .into_data = into_data};

    copy.other = reach(request, offer, &copy.needs_driver);
    if (copy.other == NULL) {
        return false;
    }
    skiff_store(&request->path, ucp_direct_path(request));
    request->copies.finished = finished;
    ucp_copy_start(request, &copy, &request->copies);
    return true;
}

void ucp_gpu_send_begins(struct ucp_request *request)
{
    struct ucp_ep *ep = request->ep;
    const struct skiff_shm_link *shm = &ep->link->shm;

    request->flags |= UCP_REQUEST_GPU_SEND;
    if (ep->gpu_sends++ == 0) {
        const uint64_t theirs = skiff_load(&shm->theirs->gpu_sends_since);
        const uint64_t now = skiff_now();

        skiff_store(&shm->mine->gpu_sends_since, now);
        if (theirs != 0 && now > theirs + LATE_BY) {
            skiff_store(shm->gpu_copier, 1 + shm->side);
        }
    }
}

void ucp_gpu_send_ends(struct ucp_request *request)
{
    struct ucp_ep *ep = request->ep;

    if (--ep->gpu_sends == 0 && ep->link != NULL) {
        skiff_store(&ep->link->shm.mine->gpu_sends_since, 0);
    }
}

static bool is_peers_turn(const struct ucp_request *request, const struct skiff_offer *offer)
{
    const struct skiff_shm_link *shm = &request->ep->link->shm;
    const struct ucp_data *data = &request->data;
    unsigned copier = 0;

    if (shm->same_process || !data->place.is_exportable || data->layout != UCP_DATATYPE_CONTIG ||
        memcmp(offer->uuid, data->place.device->uuid, sizeof(offer->uuid)) != 0) {
        return false;
    }
    if (skiff_load(shm->gpu_copier) == 0) {
        atomic_compare_exchange_strong(shm->gpu_copier, &copier, 1 + shm->side);
    }
    return skiff_load(shm->gpu_copier) != 1 + shm->side;
}

static ucs_status_t outcome_of_read(const struct ucp_request *request, ucs_status_t status)
{
    return status == UCS_OK && skiff_shm_peer_has_closed(request->ep->link)
               ? UCS_ERR_CONNECTION_RESET
               : status;
}

static void pull_finished(struct skiff_copy_group *group)
{
    ucp_request_finish(request_of(group), outcome_of_read(request_of(group), group->status));
}

bool ucp_gpu_pull(struct ucp_request *request, const struct skiff_offer *offer)
{
    return offer->kind == SKIFF_OFFER_EXPORTED && ucp_gpu_can_share(request->ep, &request->data) &&
           !is_peers_turn(request, offer) && ucp_gpu_copy(request, offer, true, pull_finished);
}

static void push_finished(struct skiff_copy_group *group)
{
    struct ucp_request *request = request_of(group);

    skiff_shm_end_write(request->ep->link);
    ucp_note_answer(request->ep, UCP_NOTE_WRITTEN, request->peers_id, group->status, 0);
    ucp_request_finish(request, group->status);
}

void ucp_gpu_take_written(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_rendezvous_answered(ep, note->id, true);

    if (request != NULL) {
        skiff_store(&request->path, ucp_direct_path(request));
        ucp_request_finish(request, (ucs_status_t)note->status);
    }
}

bool ucp_gpu_serve(struct ucp_request *request, const struct skiff_offer *offer)
{
    struct ucp_ep *ep = request->ep;

    if (!skiff_offer_names_device(offer) || !ucp_gpu_can_share(ep, &request->data) ||
        request->total == 0) {
        return false;
    }
    if (offer->kind == SKIFF_OFFER_EXPORTED) {
        if (!skiff_shm_begin_write(ep->link)) {
            return false;
        }
        if (ucp_gpu_copy(request, offer, false, push_finished)) {
            return true;
        }
        skiff_shm_end_write(ep->link);
        return false;
    }
    if (ep->cannot_stage ||
        !skiff_staging_exists(&ep->worker->copier, request->data.place.device)) {
        return false;
    }
    skiff_store(&request->path, "staging on the GPU");
    request->offset = request->staged = 0;
    ucs_list_add_tail(&ep->stagers, &request->in_queue);
    ucp_ep_make_busy(ep);
    return true;
}

/* Sender: once all pieces are back, either all went well or everything goes by the link. */
static void end_staged_piece(struct ucp_piece *piece, ucs_status_t status)
{
    struct ucp_request *request = piece->request;

    if (status == UCS_OK) {
        request->offset += piece->length;
    } else {
        request->ep->cannot_stage = true;
        ucp_list_leave(&request->in_queue);
    }
    ucp_piece_free(piece);
    if (request->offset == request->total) {
        ucp_request_finish(request, UCS_OK);
    } else if (ucs_list_is_empty(&request->pieces) && ucs_list_is_empty(&request->in_queue)) {
        ucp_rendezvous_stream(request);
    }
}

static void piece_staged(struct skiff_copy_group *group)
{
    struct ucp_piece *piece = ucp_piece_of(group);
    struct ucp_request *request = piece->request;
    struct ucp_ep *ep = request->ep;
    struct ucp_note note = {.id = request->peers_id,
                            .reply_id = ucp_request_id(request),
                            .address = piece->offset,
                            .length = piece->length};

    if (group->status != UCS_OK) {
        ucp_ep_fail(ep, group->status);
    }
    skiff_offer_make(&note.offer, &piece->slab->place, piece->bytes, ep->link->shm.same_process);
    ucp_note_send(ep, UCP_NOTE_PIECE, &note);
    ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
}

bool ucp_gpu_progress(struct ucp_ep *ep)
{
    bool moved = false;

    while (!ucs_list_is_empty(&ep->stagers)) {
        struct ucp_request *request = ucp_first_request(&ep->stagers);
        const size_t length =
            ucs_min(request->total - request->staged, (size_t)SKIFF_DEVICE_SLAB_BYTES);
        struct ucp_piece *piece =
            ucp_piece_stage(request, true, request->staged, length, piece_staged);

        if (piece == NULL) {
            break;
        }
        request->staged += length;
        if (request->staged == request->total) {
            ucp_list_leave(&request->in_queue);
        }
        ucp_piece_copy(piece, false, false);
        moved = true;
    }
    return moved;
}

void ucp_gpu_take_piece_taken(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_request_by_id(ep, note->id);
    struct ucp_piece *piece;

    if (request != NULL && request->operation == UCP_OP_SEND &&
        !(request->flags & UCP_REQUEST_EAGER)) {
        ucs_list_for_each(piece, &request->pieces, in_request) {
            if (piece->offset == note->address && piece->copies.pending == 0) {
                end_staged_piece(piece, (ucs_status_t)note->status);
                return;
            }
        }
    }
    ucp_protocol_error(ep, "back a piece that it was not given");
}

static void say_taken(struct ucp_ep *ep, uint64_t sender, size_t offset, ucs_status_t status)
{
    ucp_note_send(ep, UCP_NOTE_PIECE_TAKEN,
                  &(struct ucp_note){.id = sender, .address = offset, .status = status});
    ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
}

static void piece_read(struct skiff_copy_group *group)
{
    struct ucp_piece *piece = ucp_piece_of(group);
    struct ucp_request *request = piece->request;
    const ucs_status_t status = outcome_of_read(request, group->status);

    say_taken(request->ep, request->peers_id, piece->offset, status);
    request->offset += status == UCS_OK ? piece->length : 0;
    ucp_piece_free(piece);
    if (request->offset == request->total) {
        ucp_request_finish(request, UCS_OK);
    }
}

void ucp_gpu_take_piece(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_rendezvous_answered(ep, note->id, true);
    struct ucp_piece *piece = NULL;
    bool needs_driver;
    char *bytes;

    if (request == NULL) {
        return;
    }
    if (note->address > request->total || note->length > request->total - note->address) {
        ucp_protocol_error(ep, "a piece outside the message");
        return;
    }
    request->flags |= UCP_REQUEST_AWAITS; /* more pieces, or the whole through the link */
    request->peers_id = note->reply_id;
    skiff_store(&request->path, "staging on the GPU");
    bytes = reach(request, &note->offer, &needs_driver);
    if (bytes != NULL) {
        piece = ucp_piece_new(request, note->address, note->length, piece_read);
    }
    if (piece == NULL) {
        say_taken(ep, note->reply_id, note->address, UCS_ERR_UNREACHABLE);
        return;
    }
    piece->bytes = bytes;
    ucp_piece_copy(piece, true, needs_driver);
}

/* A mapping keeps the owner's memory allocated, and only the owner can see that it was freed. */
static void ask_if_alive(uint64_t owner, uint64_t base, uint64_t buffer_id)
{
    struct ucp_ep *ep = (struct ucp_ep *)(uintptr_t)owner;

    ucp_note_send(ep, UCP_NOTE_IS_BUFFER_ALIVE,
                  &(struct ucp_note){.address = base, .key = buffer_id});
    ucp_ep_urge(ep, UCP_LONG_PATIENCE);
}

void ucp_gpu_review_imports(struct ucp_worker *worker)
{
    skiff_imports_review(&worker->copier, ask_if_alive);
}

void ucp_gpu_take_is_alive(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct skiff_place place = {0};

    skiff_memory_query((void *)(uintptr_t)note->address, &place);
    if (ep->link->shares_memory && (place.device == NULL || place.buffer_id != note->key)) {
        ucp_note_send(ep, UCP_NOTE_BUFFER_FREED, &(struct ucp_note){.key = note->key});
        ucp_ep_urge(ep, UCP_LONG_PATIENCE);
    }
}

void ucp_gpu_take_freed(struct ucp_ep *ep, const struct ucp_note *note)
{
    skiff_import_drop(&ep->worker->copier, (uintptr_t)ep, note->key);
}
