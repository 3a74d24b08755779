/* Atomics: what they do to a word, and the initiator's side. */
#include "rma.h"

#define APPLY(word, atomic, type)                                                                  \
    switch ((atomic)->operation) {                                                                 \
    case UCP_ATOMIC_OP_ADD:                                                                        \
        return atomic_fetch_add(word, (atomic)->value);                                            \
    case UCP_ATOMIC_OP_AND:                                                                        \
        return atomic_fetch_and(word, (atomic)->value);                                            \
    case UCP_ATOMIC_OP_OR:                                                                         \
        return atomic_fetch_or(word, (atomic)->value);                                             \
    case UCP_ATOMIC_OP_XOR:                                                                        \
        return atomic_fetch_xor(word, (atomic)->value);                                            \
    case UCP_ATOMIC_OP_SWAP:                                                                       \
        return atomic_exchange(word, (atomic)->value);                                             \
    default: {                                                                                     \
        type seen = (type)(atomic)->compare;                                                       \
        atomic_compare_exchange_strong(word, &seen, (type)(atomic)->value);                        \
        return seen;                                                                               \
    }                                                                                              \
    }

uint64_t ucp_atomic_apply(void *address, const struct ucp_note *atomic)
{
    if (atomic->width == sizeof(uint32_t)) {
        APPLY((_Atomic uint32_t *)address, atomic, uint32_t)
    }
    APPLY((_Atomic uint64_t *)address, atomic, uint64_t)
}

static inline ucs_status_t copy_word(struct skiff_copier *copier, struct ucp_data *data, char *host,
                                     bool into_data)
{
    if (ucs_unlikely(data->place.device != NULL)) {
        return ucp_data_copy_now(copier, data, 0, data->length, host, into_data);
    }
    ucp_copy_tiny(into_data ? data->buffer : host, into_data ? host : data->buffer, data->length);
    return UCS_OK;
}

void ucp_atomic_finish(struct ucp_request *request, uint64_t old_value)
{
    uint32_t narrow = (uint32_t)old_value;
    const size_t width = request->data.length;

    ucp_request_finish(
        request, copy_word(&request->worker->copier, &request->data,
                           width == sizeof(narrow) ? (char *)&narrow : (char *)&old_value, true));
}

void ucp_atomic_start(struct ucp_ep *ep, struct ucp_request *request)
{
    request->note_type = UCP_NOTE_ATOMIC;
    if (request->data.length != 0) {
        request->flags |= UCP_REQUEST_RECEIVES;
        request->note.reply_id = ucp_request_id(request);
    } else {
        ucp_rma_await_confirmation(ep);
    }
    ucp_send_submit(ep, request);
}

static ucs_status_t check_atomic(const struct ucp_worker *worker, ucp_atomic_op_t opcode,
                                 const void *buffer, size_t count, uint64_t address,
                                 const ucp_request_param_t *param)
{
    const ucp_datatype_t datatype = ucp_param_datatype(param);
    const bool is_wide = datatype == ucp_dt_make_contig(8);
    const bool fetches = param->op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER;

    if (count != 1 || (!is_wide && datatype != ucp_dt_make_contig(4))) {
        return ucp_refuse("an atomic works on one element of a contiguous type of 4 or 8 bytes");
    }
    if (!(worker->features & (is_wide ? UCP_FEATURE_AMO64 : UCP_FEATURE_AMO32))) {
        return ucp_lacks_feature("an atomic", is_wide ? "AMO64" : "AMO32");
    }
    if ((unsigned)opcode >= UCP_ATOMIC_OP_LAST) {
        return ucp_refuse("%d is not an atomic operation", (int)opcode);
    }
    if (address % (is_wide ? 8 : 4) != 0) {
        return ucp_refuse("the address %#lx of an atomic is not aligned to its size", address);
    }
    if (buffer == NULL ||
        (fetches ? param->reply_buffer == NULL
                 : opcode == UCP_ATOMIC_OP_SWAP || opcode == UCP_ATOMIC_OP_CSWAP)) {
        return ucp_refuse("an atomic lacks its operand or its reply buffer");
    }
    return UCS_OK;
}

static ucs_status_t read_word(struct ucp_worker *worker, const void *buffer, size_t width,
                              uint64_t *value)
{
    struct ucp_data data;
    uint32_t narrow = 0;
    ucs_status_t status;

    ucp_data_set(&data, buffer, width);
    status = copy_word(&worker->copier, &data,
                       width == sizeof(narrow) ? (char *)&narrow : (char *)value, false);
    if (width == sizeof(narrow)) {
        *value = narrow;
    }
    return status;
}

static ucs_status_ptr_t atomic(struct ucp_ep *ep, struct ucp_note *note, const void *buffer,
                               ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    void *reply = param->op_attr_mask & UCP_OP_ATTR_FIELD_REPLY_BUFFER ? param->reply_buffer : NULL;
    const bool wants_request = param->op_attr_mask & UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    const bool is_unfenced = ucp_rma_is_unfenced(ep);
    const bool is_direct = is_unfenced && rkey->mapping != NULL && !ep->rma.keeps_to_link;
    ucs_status_t status = read_word(worker, buffer, note->width, &note->value);
    struct ucp_request *request;

    if (status == UCS_OK && note->operation == UCP_ATOMIC_OP_CSWAP) {
        note->compare = note->value;
        status = read_word(worker, reply, note->width, &note->value);
    }
    if (status != UCS_OK || ep->status != UCS_OK) {
        return UCS_STATUS_PTR(status != UCS_OK ? status : ep->status);
    }
    /* The operand has been copied, so without a reply there is nothing to wait for. */
    if (reply == NULL && !wants_request && is_direct) {
        ucp_atomic_apply(ucp_rkey_mapped_at(rkey, note->address), note);
        return NULL;
    }
    if (reply == NULL && !wants_request && is_unfenced && ep->inline_below != 0 &&
        ucp_note_write(ep, UCP_NOTE_ATOMIC, note)) {
        ucp_rma_await_confirmation(ep);
        ucp_ep_urge(ep, UCP_SHORT_PATIENCE);
        return NULL;
    }
    request = reply != NULL || wants_request ? ucp_request_start(worker, UCP_OP_ATOMIC, param)
                                             : ucp_request_internal(ep, UCP_OP_ATOMIC);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    ucp_data_set(&request->data, reply, reply != NULL ? note->width : 0);
    memcpy(&request->note, note, offsetof(struct ucp_note, offer.base));
    if (is_direct) {
        ucp_atomic_finish(request, ucp_atomic_apply(ucp_rkey_mapped_at(rkey, note->address), note));
    } else {
        ucp_rma_submit(ep, request);
    }
    return reply != NULL || wants_request ? ucp_request_return(request, param) : NULL;
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    const uint16_t width = (uint16_t)(ucp_param_datatype(param) >> UCP_DATATYPE_SHIFT);
    struct ucp_note note;
    ucs_status_t status = check_atomic(worker, opcode, buffer, count, remote_addr, param);
    ucs_status_ptr_t result;

    if (status != UCS_OK ||
        (status = ucp_rma_check_target(rkey, remote_addr, width, UCP_MEM_MAP_PROT_REMOTE_WRITE)) !=
            UCS_OK) {
        return UCS_STATUS_PTR(status);
    }
    ucp_note_clear(&note);
    note.key = rkey->region.key;
    note.address = remote_addr;
    note.operation = (uint16_t)opcode;
    note.width = width;
    ucp_enter(worker);
    result = atomic(ep, &note, buffer, rkey, param);
    ucp_leave(worker);
    return result;
}
