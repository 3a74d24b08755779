/* The initiator's side of puts and gets, and the order of all one-sided operations. */
#include "rma.h"

#include <unistd.h>

/* Below this, a peer that is polling serves a put or a get faster than a system call does. */
enum {
    ATTACH_FROM = 8192
};

ucs_status_t ucp_rma_check_target(const struct ucp_rkey *rkey, uint64_t address, size_t length,
                                  unsigned access)
{
    if (ucs_unlikely(rkey == NULL)) {
        return ucp_refuse("a one-sided operation needs a remote key");
    }
    if (ucs_unlikely(!ucp_range_is_within(address, length, rkey->region.offer.address,
                                          rkey->region.length))) {
        ucs_error("%zu bytes at %#lx are outside the key's %lu bytes at %#lx", length, address,
                  rkey->region.length, rkey->region.offer.address);
        return UCS_ERR_INVALID_ADDR;
    }
    if (ucs_unlikely(!ucs_test_all_flags(rkey->region.access, access))) {
        return ucp_refuse("the region was not mapped for remote %s",
                          access & UCP_MEM_MAP_PROT_REMOTE_WRITE ? "writing" : "reading");
    }
    return UCS_OK;
}

/* A key that is used on the wrong endpoint must not lead into that peer's memory. */
static bool is_peers_key(const struct ucp_ep *ep, const struct ucp_rkey *rkey)
{
    return rkey->shares_pids &&
           (ep->link->shm.same_process ? rkey->region.pid == getpid()
                                       : rkey->region.pid == ep->link->shm.pid);
}

static bool prefers_attach(const struct ucp_ep *ep, const struct ucp_rkey *rkey, size_t length)
{
    return ep->link->shm.can_attach && rkey->region.offer.kind == SKIFF_OFFER_HOST &&
           (length >= ATTACH_FROM || skiff_shm_peer_is_away(ep->link)) && is_peers_key(ep, rkey);
}

static bool attach(struct ucp_request *request, bool is_get)
{
    struct skiff_link *link = request->ep->link;
    size_t length;

    for (size_t done = 0; done < request->total; done += length) {
        char *span = ucp_data_span(&request->data, done, &length);
        const uint64_t remote = request->note.address + done;

        if ((is_get ? skiff_shm_read(link, span, remote, length)
                    : skiff_shm_write(link, remote, span, length)) != UCS_OK) {
            return false;
        }
    }
    skiff_store(&request->path, ucp_direct_path(request));
    ucp_request_finish(request, UCS_OK);
    return true;
}

/* Asks a target that polls to copy part of it. False, with nothing done, if that would not pay. */
static bool share(struct ucp_ep *ep, struct ucp_request *request, bool is_get)
{
    const uint64_t local = (uintptr_t)ucp_data_contiguous(&request->data);
    const uint64_t remote = request->note.address;

    if (local == 0 || skiff_shm_peer_is_away(ep->link) || ep->link->shm.wake_fd >= 0) {
        return false;
    }
    request->pull = (struct skiff_shared_copy){is_get ? local : remote, is_get ? remote : local,
                                               request->total, 0, !is_get};
    skiff_shared_copy_open(ep->link, &request->pull, !ucs_list_is_empty(&ep->rma.shared));
    if (request->pull.ticket == 0) {
        return false;
    }
    ucp_note_send(ep, is_get ? UCP_NOTE_HELP_GET : UCP_NOTE_HELP_PUT,
                  &(struct ucp_note){.id = local,
                                     .key = request->note.key,
                                     .address = remote,
                                     .length = request->total,
                                     .value = request->pull.ticket});
    skiff_store(&request->path, ucp_direct_path(request));
    ucs_list_add_tail(&ep->rma.shared, &request->in_queue);
    ucp_ep_make_busy(ep);
    return true;
}

static void gpu_copy_finished(struct skiff_copy_group *group)
{
    ucp_request_finish(ucs_container_of(group, struct ucp_request, copies), group->status);
}

/* Does a put or a get without the target's worker, if that is possible. */
static bool bypass_link(struct ucp_ep *ep, struct ucp_request *request, bool is_get)
{
    const struct ucp_rkey *rkey = request->rkey;
    struct skiff_offer offer;

    if (ucp_data_is_generic(&request->data) || ep->rma.keeps_to_link) {
        return false;
    }
    if (ep->link->transport->copy != NULL) {
        return ucp_rma_use_loan(ep, request, is_get);
    }
    if (request->data.place.device != NULL) {
        offer = rkey->region.offer;
        offer.address = request->note.address;
        if (ep->link->shm.same_process && offer.kind == SKIFF_OFFER_PRIVATE) {
            offer.kind = SKIFF_OFFER_EXPORTED;
        }
        return (!ep->link->shm.same_process || is_peers_key(ep, rkey)) &&
               ucp_gpu_copy(request, &offer, is_get, gpu_copy_finished);
    }
    if (rkey->mapping != NULL) {
        skiff_store(&request->path, "one copy");
        ucp_data_copy_now(&ep->worker->copier, &request->data, 0, request->total,
                          ucp_rkey_mapped_at(rkey, request->note.address), is_get);
        ucp_request_finish(request, UCS_OK);
        return true;
    }
    return prefers_attach(ep, rkey, request->total) &&
           (share(ep, request, is_get) || attach(request, is_get));
}

/* A flush may have passed a put that `is_late`, which must then vouch for itself. */
static void start_put(struct ucp_ep *ep, struct ucp_request *request, bool is_late)
{
    ucp_send_address(request, UCP_KIND_PUT, request->note.key);
    ucp_send_set_header(request, &request->note.address, sizeof(request->note.address));
    /* The target writes host memory as the frames come, so a later FLUSH vouches for them. */
    if (!is_late && request->rkey->region.offer.kind == SKIFF_OFFER_HOST) {
        request->flags |= UCP_REQUEST_EAGER;
        ucp_rma_await_confirmation(ep);
    } else {
        request->envelope.flags |= UCP_ENVELOPE_RENDEZVOUS;
    }
    ucp_send_submit(ep, request);
}

static void start_get(struct ucp_ep *ep, struct ucp_request *request)
{
    request->flags |= UCP_REQUEST_RECEIVES;
    request->note_type = UCP_NOTE_GET;
    request->note.length = request->info.length = request->total;
    request->note.reply_id = ucp_request_id(request);
    if (skiff_offer_names_device(&request->rkey->region.offer) &&
        request->data.place.device != NULL) {
        ucp_rendezvous_offer(request, ep, &request->note.offer);
    }
    ucp_send_submit(ep, request);
}

static void use_link(struct ucp_ep *ep, struct ucp_request *request, bool is_late)
{
    if (request->operation == UCP_OP_GET) {
        start_get(ep, request);
    } else {
        start_put(ep, request, is_late);
    }
}

void ucp_rma_start(struct ucp_ep *ep, struct ucp_request *request)
{
    const bool is_get = request->operation == UCP_OP_GET;

    if (request->operation == UCP_OP_FLUSH) {
        ucp_flush_start(ep, request);
    } else if (request->operation == UCP_OP_ATOMIC) {
        ucp_atomic_start(ep, request);
    } else if (!bypass_link(ep, request, is_get)) {
        use_link(ep, request, false);
    }
}

void ucp_rma_submit(struct ucp_ep *ep, struct ucp_request *request)
{
    ucp_request_bind(request, ep, &ep->rma.operations);
    ucp_ep_make_unflushed(ep);
    ucp_ep_connect(ep);
    if (ep->status != UCS_OK) {
        ucp_request_finish(request, ep->status);
    } else if (ep->is_up && ucs_list_is_empty(&ep->rma.deferred) && !ep->rma.is_fenced) {
        ucp_rma_start(ep, request);
    } else {
        ucs_list_add_tail(&ep->rma.deferred, &request->in_queue);
        ucp_ep_make_busy(ep);
    }
}

/* From the back, as the target works from the front: so the two meet once, and not at each copy. */
static bool lead_shared_copies(struct ucp_ep *ep)
{
    ucs_list_link_t *place = ep->rma.shared.prev;
    bool moved = false;

    while (place != &ep->rma.shared && ep->is_up) {
        struct ucp_request *request = ucs_container_of(place, struct ucp_request, in_queue);
        const ucs_status_t status = skiff_shared_copy_lead(ep->link, &request->pull);

        place = place->prev;
        if (status == UCS_OK) {
            ucp_request_finish(request, UCS_OK);
        } else if (status != UCS_INPROGRESS) {
            ucp_list_leave(&request->in_queue);
            use_link(ep, request, true);
        }
        moved |= status != UCS_INPROGRESS;
    }
    return moved;
}

bool ucp_rma_progress(struct ucp_ep *ep)
{
    bool moved = lead_shared_copies(ep);

    while (ep->is_up && !ep->rma.is_fenced && !ucs_list_is_empty(&ep->rma.deferred)) {
        struct ucp_request *request = ucp_first_request(&ep->rma.deferred);

        ucp_list_leave(&request->in_queue);
        ucp_rma_start(ep, request);
        moved = true;
    }
    return moved;
}

static void aim(struct ucp_request *request, uint64_t address, ucp_rkey_h rkey)
{
    ucp_note_clear(&request->note);
    request->note.key = rkey->region.key;
    request->note.address = address;
    request->rkey = rkey;
    request->total = request->data.length;
}

static ucs_status_ptr_t transfer(struct ucp_ep *ep, enum ucp_operation operation,
                                 const void *buffer, size_t count, uint64_t address,
                                 ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    const bool is_get = operation == UCP_OP_GET;
    struct ucp_request *request;
    ucs_status_t status;

    if (!(ep->worker->features & UCP_FEATURE_RMA)) {
        return UCS_STATUS_PTR(ucp_lacks_feature("a put or a get", "RMA"));
    }
    if (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) {
        return UCS_STATUS_PTR(ucp_send_refuse_waiting(ep));
    }
    request = ucp_request_start(ep->worker, operation, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    status = ucp_data_open(&request->data, buffer, count, param, is_get);
    if (status == UCS_OK && request->data.length != 0) {
        status = ucp_rma_check_target(rkey, address, request->data.length,
                                      is_get ? UCP_MEM_MAP_PROT_REMOTE_READ
                                             : UCP_MEM_MAP_PROT_REMOTE_WRITE);
    }
    if (status != UCS_OK || request->data.length == 0) {
        ucp_request_finish(request, status);
    } else {
        aim(request, address, rkey);
        ucp_rma_catch_up(ep);
        ucp_rma_submit(ep, request);
    }
    return ucp_request_return(request, param);
}

/* Whether a put or a get of host memory is sound, and free to go at once. */
static inline bool is_simple(struct ucp_ep *ep, const void *buffer, size_t count, uint64_t address,
                             const struct ucp_rkey *rkey, const ucp_request_param_t *param,
                             unsigned access, size_t *length)
{
    return ucp_may_go_inline(ep->worker, UCP_FEATURE_RMA, param) &&
           ucp_is_plain(buffer, count, param, length) && rkey != NULL &&
           rkey->region.offer.kind == SKIFF_OFFER_HOST && (rkey->region.access & access) &&
           ucp_range_is_within(address, *length, rkey->region.offer.address, rkey->region.length) &&
           ucp_rma_is_unfenced(ep);
}

static inline bool put_inline(struct ucp_ep *ep, const void *buffer, size_t length,
                              uint64_t address, const struct ucp_rkey *rkey)
{
    const uint64_t heads[] = {rkey->region.key, address};
    char *frame;

    if (rkey->mapping != NULL && !ep->rma.keeps_to_link) {
        ucp_copy_bytes(ucp_rkey_mapped_at(rkey, address), buffer, length);
        return true;
    }
    if (length >= ep->inline_below || prefers_attach(ep, rkey, length) ||
        (frame = skiff_ring_reserve(&ep->link->tx, sizeof(heads) + length)) == NULL) {
        return false;
    }
    memcpy(frame, heads, sizeof(heads));
    ucp_copy_to_frame(frame + sizeof(heads), buffer, length);
    skiff_link_commit(ep->link, UCP_FRAME_PUT, sizeof(heads) + length);
    ucp_rma_await_confirmation(ep);
    ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    return true;
}

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    ucs_status_ptr_t result = NULL;
    size_t length;

    ucp_enter(worker);
    if (!is_simple(ep, buffer, count, remote_addr, rkey, param, UCP_MEM_MAP_PROT_REMOTE_WRITE,
                   &length) ||
        !put_inline(ep, buffer, length, remote_addr, rkey)) {
        result = transfer(ep, UCP_OP_SEND, buffer, count, remote_addr, rkey, param);
    }
    ucp_leave(worker);
    return result;
}

/* Reads mapped memory, or puts a small get straight into the ring. */
static inline bool get_inline(struct ucp_ep *ep, void *buffer, size_t length, uint64_t address,
                              const struct ucp_rkey *rkey, const ucp_request_param_t *param,
                              ucs_status_ptr_t *result)
{
    struct ucp_request *request;
    struct ucp_note *note;

    if (rkey->mapping != NULL && !ep->rma.keeps_to_link) {
        ucp_copy_bytes(buffer, ucp_rkey_mapped_at(rkey, address), length);
        return true;
    }
    if (length == 0 || ep->inline_below == 0 || ep->worker->first_free_id == 0 ||
        (param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) ||
        prefers_attach(ep, rkey, length) ||
        (note = skiff_ring_reserve(&ep->link->tx, offsetof(struct ucp_note, offer))) == NULL ||
        (request = ucp_request_take(ep->worker, UCP_OP_GET, param)) == NULL) {
        return false;
    }
    ucp_data_set_host(&request->data, buffer, length);
    ucp_request_prepare(request);
    ucp_request_bind(request, ep, &ep->rma.operations);
    request->flags |= UCP_REQUEST_RECEIVES | UCP_REQUEST_AWAITS;
    request->total = length;
    memset(note, 0, offsetof(struct ucp_note, offer));
    note->reply_id = ucp_request_id(request);
    note->key = rkey->region.key;
    note->address = address;
    note->length = length;
    skiff_link_commit(ep->link, UCP_NOTE_GET, offsetof(struct ucp_note, offer));
    ucp_ep_make_unflushed(ep);
    ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
    *result = request + 1;
    return true;
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    ucp_request_param_t adjusted;
    ucs_status_ptr_t result = NULL;
    size_t length;

    ucp_enter(worker);
    /* UCXX describes the request of a get from its own worker, and so needs one. */
    if (ucs_unlikely(ep->transport == &skiff_self_transport) && count != 0 &&
        (param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK)) {
        adjusted = *param;
        adjusted.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
        param = &adjusted;
    }
    if (!is_simple(ep, buffer, count, remote_addr, rkey, param, UCP_MEM_MAP_PROT_REMOTE_READ,
                   &length) ||
        !get_inline(ep, buffer, length, remote_addr, rkey, param, &result)) {
        result = transfer(ep, UCP_OP_GET, buffer, count, remote_addr, rkey, param);
    }
    ucp_leave(worker);
    return result;
}
