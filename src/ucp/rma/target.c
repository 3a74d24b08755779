/* The target's side of one-sided operations that come by the link. Each is checked by its key. */
#include "rma.h"

static const struct ucp_mem *find_region(struct ucp_ep *ep, uint64_t key, uint64_t address,
                                         uint64_t length, unsigned access)
{
    const struct ucp_mem *region =
        ucp_region_find(ep->worker->context, key, address, length, access);

    if (region == NULL) {
        ucs_diag("endpoint %s: refused a one-sided operation on memory that is not mapped for it",
                 ep->name);
    }
    return region;
}

/* A request of the library's own whose data is that part of the region. */
static struct ucp_request *request_on(struct ucp_ep *ep, enum ucp_operation operation,
                                      const struct ucp_mem *region, uint64_t address, size_t length)
{
    struct ucp_request *request = ucp_request_internal(ep, operation);

    if (request != NULL) {
        ucp_data_set_host(&request->data, (void *)(uintptr_t)address, length);
        request->data.place = region->place;
        ucp_request_bind(request, ep, &ep->requests);
    }
    return request;
}

static void say_result(struct ucp_ep *ep, uint64_t initiator, ucs_status_t status, uint64_t value)
{
    if (initiator != 0) {
        ucp_note_answer(ep, UCP_NOTE_RESULT, initiator, status, value);
    } else if (status != UCS_OK) {
        ep->rma.fault = status;
    }
}

void ucp_rma_take_put(const struct ucp_arrival *arrival)
{
    const struct ucp_envelope *envelope = &arrival->envelope;
    struct ucp_ep *ep = arrival->ep;
    const struct ucp_mem *region = NULL;
    struct ucp_request *request;
    uint64_t address;

    if (envelope->header_length == sizeof(address)) {
        memcpy(&address, arrival->header, sizeof(address));
        region = find_region(ep, envelope->key, address, envelope->length,
                             UCP_MEM_MAP_PROT_REMOTE_WRITE);
    }
    if (region == NULL) {
        ep->rma.fault = UCS_ERR_INVALID_ADDR;
        ucp_receive_discard(arrival, UCS_ERR_INVALID_ADDR);
    } else if (region->place.device == NULL && arrival->offer == NULL &&
               arrival->payload_length == envelope->length) {
        ucp_copy_bytes((void *)(uintptr_t)address, arrival->payload, envelope->length);
    } else if ((request = request_on(ep, UCP_OP_SINK, region, address, envelope->length)) != NULL) {
        ucp_receive_arrival(request, arrival);
    }
}

void ucp_rma_take_get(struct ucp_ep *ep, const struct ucp_note *note)
{
    const struct ucp_mem *region =
        find_region(ep, note->key, note->address, note->length, UCP_MEM_MAP_PROT_REMOTE_READ);
    const struct ucp_envelope reply = {
        .kind = UCP_KIND_DATA, .key = note->reply_id, .length = note->length};
    struct ucp_request *request;

    if (region == NULL) {
        say_result(ep, note->reply_id, UCS_ERR_INVALID_ADDR, 0);
    } else if ((region->place.device != NULL ||
                !ucp_send_inline(ep, &reply, NULL, (void *)(uintptr_t)note->address)) &&
               (request = request_on(ep, UCP_OP_SEND, region, note->address, note->length)) !=
                   NULL) {
        ucp_send_address(request, UCP_KIND_DATA, note->reply_id);
        ucp_rendezvous_serve(request, note);
    }
}

/* The service thread does not help: it would take the core from an application that computes. */
static void help(struct ucp_ep *ep, const struct ucp_note *note,
                 const struct skiff_shared_copy *copy, unsigned access)
{
    const struct ucp_mem *region =
        ucp_region_find(ep->worker->context, note->key, note->address, note->length, access);

    if (region != NULL && region->place.device == NULL && ep->link->shares_memory &&
        !ep->worker->is_serving) {
        skiff_shared_copy_help(ep->link, copy);
    }
}

void ucp_rma_take_help_put(struct ucp_ep *ep, const struct ucp_note *note)
{
    help(ep, note,
         &(struct skiff_shared_copy){note->address, note->id, note->length, note->value, false},
         UCP_MEM_MAP_PROT_REMOTE_WRITE);
}

void ucp_rma_take_help_get(struct ucp_ep *ep, const struct ucp_note *note)
{
    help(ep, note,
         &(struct skiff_shared_copy){note->id, note->address, note->length, note->value, true},
         UCP_MEM_MAP_PROT_REMOTE_READ);
}

/* Atomic among Skiff's operations, which all come through here; not with the user's kernels. */
static ucs_status_t apply_on_device(struct ucp_worker *worker, struct skiff_device *device,
                                    const struct ucp_note *note, uint64_t *old_value)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    void *address = (void *)(uintptr_t)note->address;
    uint64_t word = 0;
    ucs_status_t status;

    pthread_mutex_lock(&lock);
    status = skiff_copier_copy_now(&worker->copier, device, &word, address, note->width);
    if (status == UCS_OK) {
        *old_value = ucp_atomic_apply(&word, note);
        status = skiff_copier_copy_now(&worker->copier, device, address, &word, note->width);
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void ucp_rma_take_atomic(struct ucp_ep *ep, const struct ucp_note *note)
{
    const struct ucp_mem *region =
        find_region(ep, note->key, note->address, note->width, UCP_MEM_MAP_PROT_REMOTE_WRITE);
    ucs_status_t status = UCS_OK;
    uint64_t old_value = 0;

    if (region == NULL || (note->width != 4 && note->width != 8) ||
        note->address % note->width != 0) {
        status = UCS_ERR_INVALID_ADDR;
    } else if (region->place.device == NULL) {
        old_value = ucp_atomic_apply((void *)(uintptr_t)note->address, note);
    } else {
        status = apply_on_device(ep->worker, region->place.device, note, &old_value);
    }
    say_result(ep, note->reply_id, status, old_value);
}

void ucp_rma_take_flush(struct ucp_ep *ep, const struct ucp_note *note)
{
    say_result(ep, note->reply_id, ep->rma.fault, 0);
    ep->rma.fault = UCS_OK;
}

void ucp_rma_take_result(struct ucp_ep *ep, const struct ucp_note *note)
{
    struct ucp_request *request = ucp_rendezvous_answered(ep, note->id, true);

    if (request == NULL) {
        return;
    }
    if (request->operation == UCP_OP_ATOMIC && note->status == UCS_OK) {
        ucp_atomic_finish(request, note->value);
    } else {
        ucp_request_finish(request, (ucs_status_t)note->status);
    }
}
