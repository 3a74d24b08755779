/* What a user can do with a request: test, describe, cancel and free it. */
#include "request.h"

ucs_status_t ucp_request_check_status(void *request)
{
    return atomic_load_explicit(&ucp_request_of(request)->status, memory_order_acquire);
}

ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info)
{
    const ucs_status_t status = ucp_request_check_status(request);

    if (status != UCS_INPROGRESS && info != NULL &&
        ucp_request_of(request)->operation == UCP_OP_TAG_RECEIVE) {
        *info = ucp_request_of(request)->info;
    }
    return status;
}

ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p)
{
    const ucs_status_t status = ucp_request_check_status(request);

    if (status != UCS_INPROGRESS) {
        *length_p = ucp_request_of(request)->info.length;
    }
    return status;
}

static UCS_F_NOINLINE void let_go(void *handle, bool keep_callback)
{
    struct ucp_request *request = ucp_request_of(handle);
    struct ucp_worker *worker = request->worker;

    ucp_enter(worker);
    if (ucs_unlikely(request->flags & UCP_REQUEST_EXTERNAL)) {
        request->callback = keep_callback ? request->callback : NULL;
    } else if (skiff_load(&request->status) != UCS_INPROGRESS &&
               !(request->flags & UCP_REQUEST_IN_CALLBACK)) {
        ucp_request_recycle(request);
    } else {
        request->flags |= UCP_REQUEST_FREED;
        request->callback = keep_callback ? request->callback : NULL;
    }
    ucp_leave(worker);
}

void ucp_request_free(void *request)
{
    struct ucp_request *done = ucp_request_of(request);
    struct skiff_lock *lock = &done->worker->port.lock;

    /* Inside a callback the lock is taken, so this is not the request's own. */
    if (ucs_likely(ucp_request_check_status(request) != UCS_INPROGRESS &&
                   !(done->flags & UCP_REQUEST_EXTERNAL) && skiff_lock_enter_quickly(lock))) {
        ucp_request_recycle(done);
        skiff_lock_leave_quickly(lock);
    } else {
        let_go(request, false);
    }
}

void ucp_request_release(void *request)
{
    let_go(request, true);
}

void ucp_request_cancel(ucp_worker_h worker, void *request)
{
    struct ucp_request *receive = ucp_request_of(request);

    ucp_enter(worker);
    if (skiff_load(&receive->status) == UCS_INPROGRESS && (receive->flags & UCP_REQUEST_POSTED)) {
        ucp_match_withdraw(&worker->matcher, &receive->posted);
        receive->flags &= ~UCP_REQUEST_POSTED;
        receive->info = (ucp_tag_recv_info_t){0};
        receive->result = UCS_ERR_CANCELED;
        ucp_request_complete_now(receive);
    }
    ucp_leave(worker);
}

static void describe(const struct ucp_request *request, char *text, size_t size)
{
    static const char *const operations[] = {[UCP_OP_TAG_RECEIVE] = "tagged receive",
                                             [UCP_OP_AM_RECEIVE] = "active message receive",
                                             [UCP_OP_SEND] = "send",
                                             [UCP_OP_GET] = "get",
                                             [UCP_OP_ATOMIC] = "atomic"};
    const char *name = request->operation < ucs_static_array_size(operations)
                           ? operations[request->operation]
                           : NULL;
    const char *path = skiff_load(&request->path);

    if (name == NULL) {
        snprintf(text, size, "no debug info");
        return;
    }
    snprintf(text, size, "%s, length %zu, %s memory%s%s", name, request->data.length,
             ucs_memory_type_names[request->data.place.type], path != NULL ? ", by " : "",
             path != NULL ? path : "");
}

ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr)
{
    const struct ucp_request *queried = ucp_request_of(request);

    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING) {
        if (!(attr->field_mask & UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE)) {
            return ucp_refuse("ucp_request_query needs the size of the string to fill");
        }
        /* No lock: the caller may hold a mutex for which a callback, under ours, is waiting. */
        describe(queried, attr->debug_string, attr->debug_string_size);
    }
    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_STATUS) {
        attr->status = ucp_request_check_status(request);
    }
    if (attr->field_mask & UCP_REQUEST_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = queried->data.place.type;
    }
    return UCS_OK;
}
