/* UCX's older calls, as wrappers over the _nbx ones. */
#include "core/request.h"

static const ucp_request_param_t NO_PARAMS;

static ucp_request_param_t with_callback(ucp_datatype_t datatype, ucp_any_function callback,
                                         uint32_t more)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                 UCP_OP_ATTR_FIELD_CALLBACK |
                                                 UCP_OP_ATTR_FIELD_FLAGS | more,
                                 .cb.send = (ucp_send_nbx_callback_t)callback,
                                 .datatype = datatype};
}

static ucp_request_param_t for_bytes(ucp_send_callback_t callback)
{
    return with_callback(ucp_dt_make_contig(1), (ucp_any_function)callback, 0);
}

static ucp_request_param_t in_request(ucp_datatype_t datatype, void *request, uint32_t more)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REQUEST | more,
                                 .request = request,
                                 .datatype = datatype};
}

static ucs_status_t wait_for(struct ucp_worker *worker, ucs_status_ptr_t request)
{
    ucs_status_t status = UCS_PTR_STATUS(request);

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS) {
            ucp_worker_progress(worker);
        }
        ucp_request_free(request);
    }
    return status;
}

static ucs_status_t leave_running(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request)) {
        ucp_request_free(request);
    }
    return UCS_PTR_STATUS(request);
}

int ucp_request_is_completed(void *request)
{
    return ucp_request_check_status(request) != UCS_INPROGRESS;
}

/* UCX documents this as always NULL. */
void *ucp_request_alloc(ucp_worker_h worker)
{
    (void)worker;
    return NULL;
}

ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info)
{
    return ucp_tag_recv_request_test(request, info);
}

ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h ep, unsigned mode)
{
    ucp_request_param_t param = for_bytes(NULL);

    param.flags = mode == UCP_EP_CLOSE_MODE_FORCE ? UCP_EP_CLOSE_FLAG_FORCE : 0;
    return ucp_ep_close_nbx(ep, &param);
}

ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h ep)
{
    return ucp_ep_close_nb(ep, UCP_EP_CLOSE_MODE_FLUSH);
}

void ucp_ep_destroy(ucp_ep_h ep)
{
    struct ucp_worker *worker = ep->worker;

    wait_for(worker, ucp_disconnect_nb(ep));
}

ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h ep, unsigned flags, ucp_send_callback_t cb)
{
    const ucp_request_param_t param = for_bytes(cb);

    (void)flags;
    return ucp_ep_flush_nbx(ep, &param);
}

ucs_status_t ucp_ep_flush(ucp_ep_h ep)
{
    struct ucp_worker *worker = ep->worker;

    return wait_for(worker, ucp_ep_flush_nb(ep, 0, NULL));
}

ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned flags, ucp_send_callback_t cb)
{
    const ucp_request_param_t param = for_bytes(cb);

    (void)flags;
    return ucp_worker_flush_nbx(worker, &param);
}

ucs_status_t ucp_worker_flush(ucp_worker_h worker)
{
    return wait_for(worker, ucp_worker_flush_nb(worker, 0, NULL));
}

ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_send_callback_t cb)
{
    const ucp_request_param_t param = with_callback(datatype, (ucp_any_function)cb, 0);

    return ucp_tag_send_nbx(ep, buffer, count, tag, &param);
}

ucs_status_t ucp_tag_send_nbr(ucp_ep_h ep, const void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, void *req)
{
    const ucp_request_param_t param = in_request(datatype, req, 0);
    const ucs_status_ptr_t result = ucp_tag_send_nbx(ep, buffer, count, tag, &param);

    return UCS_PTR_STATUS(result);
}

ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                      ucp_datatype_t datatype, ucp_tag_t tag,
                                      ucp_send_callback_t cb)
{
    const ucp_request_param_t param = with_callback(datatype, (ucp_any_function)cb, 0);

    return ucp_tag_send_sync_nbx(ep, buffer, count, tag, &param);
}

ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                 ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask,
                                 ucp_tag_recv_callback_t cb)
{
    const ucp_request_param_t param =
        with_callback(datatype, (ucp_any_function)cb, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    return ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);
}

ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void *buffer, size_t count,
                              ucp_datatype_t datatype, ucp_tag_t tag, ucp_tag_t tag_mask, void *req)
{
    const ucp_request_param_t param = in_request(datatype, req, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    const ucs_status_ptr_t result = ucp_tag_recv_nbx(worker, buffer, count, tag, tag_mask, &param);

    return UCS_PTR_IS_ERR(result) ? UCS_PTR_STATUS(result) : UCS_OK;
}

ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void *buffer, size_t count,
                                     ucp_datatype_t datatype, ucp_tag_message_h message,
                                     ucp_tag_recv_callback_t cb)
{
    const ucp_request_param_t param =
        with_callback(datatype, (ucp_any_function)cb, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);

    return ucp_tag_msg_recv_nbx(worker, buffer, count, message, &param);
}

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h ep, uint16_t id, const void *buffer, size_t count,
                                ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    ucp_request_param_t param = with_callback(datatype, (ucp_any_function)cb, 0);

    param.flags = flags | UCP_AM_SEND_FLAG_EAGER;
    return ucp_am_send_nbx(ep, id, NULL, 0, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h ep, const void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_send_callback_t cb, unsigned flags)
{
    const ucp_request_param_t param = with_callback(datatype, (ucp_any_function)cb, 0);

    (void)flags;
    return ucp_stream_send_nbx(ep, buffer, count, &param);
}

ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h ep, void *buffer, size_t count,
                                    ucp_datatype_t datatype, ucp_stream_recv_callback_t cb,
                                    size_t *length, unsigned flags)
{
    ucp_request_param_t param = with_callback(datatype, (ucp_any_function)cb, 0);

    param.flags = flags;
    return ucp_stream_recv_nbx(ep, buffer, count, length, &param);
}

ucs_status_ptr_t ucp_put_nb(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    const ucp_request_param_t param = for_bytes(cb);

    return ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &param);
}

ucs_status_t ucp_put_nbi(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey)
{
    return leave_running(ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &NO_PARAMS));
}

ucs_status_t ucp_put(ucp_ep_h ep, const void *buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey)
{
    return wait_for(ep->worker, ucp_put_nbx(ep, buffer, length, remote_addr, rkey, &NO_PARAMS));
}

ucs_status_ptr_t ucp_get_nb(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                            ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    const ucp_request_param_t param = for_bytes(cb);

    return ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &param);
}

ucs_status_t ucp_get_nbi(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                         ucp_rkey_h rkey)
{
    return leave_running(ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &NO_PARAMS));
}

ucs_status_t ucp_get(ucp_ep_h ep, void *buffer, size_t length, uint64_t remote_addr,
                     ucp_rkey_h rkey)
{
    return wait_for(ep->worker, ucp_get_nbx(ep, buffer, length, remote_addr, rkey, &NO_PARAMS));
}

/* `result` may be NULL. For a compare-and-swap it holds the new value, and `value` the old. */
static ucs_status_ptr_t atomic(ucp_ep_h ep, ucp_atomic_op_t opcode, uint64_t value, void *result,
                               size_t width, uint64_t remote_addr, ucp_rkey_h rkey,
                               ucp_send_callback_t callback)
{
    ucp_request_param_t param = with_callback(ucp_dt_make_contig(width), (ucp_any_function)callback,
                                              result != NULL ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
    const uint32_t narrow = (uint32_t)value;

    param.reply_buffer = result;
    return ucp_atomic_op_nbx(ep, opcode, width == sizeof(narrow) ? (const void *)&narrow : &value,
                             1, remote_addr, rkey, &param);
}

ucs_status_t ucp_atomic_post(ucp_ep_h ep, ucp_atomic_post_op_t opcode, uint64_t value,
                             size_t op_size, uint64_t remote_addr, ucp_rkey_h rkey)
{
    static const ucp_atomic_op_t opcodes[] = {UCP_ATOMIC_OP_ADD, UCP_ATOMIC_OP_AND,
                                              UCP_ATOMIC_OP_OR, UCP_ATOMIC_OP_XOR};

    return leave_running(atomic(
        ep, (unsigned)opcode < UCP_ATOMIC_POST_OP_LAST ? opcodes[opcode] : UCP_ATOMIC_OP_LAST,
        value, NULL, op_size, remote_addr, rkey, NULL));
}

/* The fetching operations are numbered as ucp_atomic_op_t's are. */
ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h ep, ucp_atomic_fetch_op_t opcode, uint64_t value,
                                     void *result, size_t op_size, uint64_t remote_addr,
                                     ucp_rkey_h rkey, ucp_send_callback_t cb)
{
    return atomic(ep, (ucp_atomic_op_t)opcode, value, result, op_size, remote_addr, rkey, cb);
}

static ucs_status_t atomic_and_wait(ucp_ep_h ep, ucp_atomic_op_t opcode, uint64_t value,
                                    void *result, size_t width, uint64_t remote_addr,
                                    ucp_rkey_h rkey)
{
    return wait_for(ep->worker, atomic(ep, opcode, value, result, width, remote_addr, rkey, NULL));
}

#define DEFINE_ATOMICS(bits, word)                                                                 \
    ucs_status_t ucp_atomic_add##bits(ucp_ep_h ep, word add, uint64_t remote_addr,                 \
                                      ucp_rkey_h rkey)                                             \
    {                                                                                              \
        return atomic_and_wait(ep, UCP_ATOMIC_OP_ADD, add, NULL, sizeof(add), remote_addr, rkey);  \
    }                                                                                              \
    ucs_status_t ucp_atomic_fadd##bits(ucp_ep_h ep, word add, uint64_t remote_addr,                \
                                       ucp_rkey_h rkey, __typeof__(word) *result)                  \
    {                                                                                              \
        return atomic_and_wait(ep, UCP_ATOMIC_OP_ADD, add, result, sizeof(add), remote_addr,       \
                               rkey);                                                              \
    }                                                                                              \
    ucs_status_t ucp_atomic_swap##bits(ucp_ep_h ep, word swap, uint64_t remote_addr,               \
                                       ucp_rkey_h rkey, __typeof__(word) *result)                  \
    {                                                                                              \
        return atomic_and_wait(ep, UCP_ATOMIC_OP_SWAP, swap, result, sizeof(swap), remote_addr,    \
                               rkey);                                                              \
    }                                                                                              \
    ucs_status_t ucp_atomic_cswap##bits(ucp_ep_h ep, word compare, word swap,                      \
                                        uint64_t remote_addr, ucp_rkey_h rkey,                     \
                                        __typeof__(word) *result)                                  \
    {                                                                                              \
        *result = swap;                                                                            \
        return atomic_and_wait(ep, UCP_ATOMIC_OP_CSWAP, compare, result, sizeof(swap),             \
                               remote_addr, rkey);                                                 \
    }

DEFINE_ATOMICS(32, uint32_t)
DEFINE_ATOMICS(64, uint64_t)
