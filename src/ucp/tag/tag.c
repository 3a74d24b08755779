/* Tagged messages: sending, receiving and probing. */
#include <ucp/protocol/message.h>

/* Puts the whole message into the ring if it can go at once, and is at most `most` bytes. */
static UCS_F_ALWAYS_INLINE bool send_inline(struct ucp_ep *ep, const void *buffer, size_t count,
                                            ucp_tag_t tag, const ucp_request_param_t *param,
                                            size_t most)
{
    size_t length;
    char *frame;

    if (ucs_unlikely(!ucp_may_go_inline(ep->worker, UCP_FEATURE_TAG, param) ||
                     !ucp_is_plain(buffer, count, param, &length) || length > most ||
                     length >= ep->inline_below || ep->credit <= 0 ||
                     (frame = skiff_ring_reserve(&ep->link->tx, sizeof(tag) + length)) == NULL)) {
        return false;
    }
    ep->credit -= ucp_message_cost(length);
    memcpy(frame, &tag, sizeof(tag));
    ucp_copy_to_frame(frame + sizeof(tag), buffer, length);
    skiff_ring_commit(&ep->link->tx, UCP_FRAME_TAGGED, sizeof(tag) + length);
    return true;
}

static ucs_status_ptr_t send_any(struct ucp_ep *ep, const void *buffer, size_t count, ucp_tag_t tag,
                                 uint32_t flags, const ucp_request_param_t *param)
{
    const struct ucp_envelope envelope = {.kind = UCP_KIND_TAG, .key = tag};

    if (!(ep->worker->features & UCP_FEATURE_TAG)) {
        return UCS_STATUS_PTR(ucp_lacks_feature("a tagged send", "TAG"));
    }
    return ucp_send_message(ep, &envelope, NULL, buffer, count, flags, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t send_locking(struct ucp_ep *ep, const void *buffer,
                                                    size_t count, ucp_tag_t tag,
                                                    const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    ucs_status_ptr_t result = NULL;

    ucp_enter(worker);
    if (send_inline(ep, buffer, count, tag, param, SIZE_MAX)) {
        skiff_shm_notify(ep->link);
    } else {
        result = send_any(ep, buffer, count, tag, 0, param);
    }
    ucp_leave(worker);
    return result;
}

/* The smallest messages take a path of their own, with no call to memcpy. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    struct skiff_lock *lock = &ep->worker->port.lock;

    if (count <= UCP_TINY_BYTES && skiff_lock_enter_quickly(lock)) {
        if (ucs_likely(send_inline(ep, buffer, count, tag, param, UCP_TINY_BYTES))) {
            skiff_shm_notify(ep->link);
            skiff_lock_leave_quickly(lock);
            return NULL;
        }
        skiff_lock_leave_quickly(lock);
    }
    return send_locking(ep, buffer, count, tag, param);
}

ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param)
{
    struct ucp_worker *worker = ep->worker;
    ucs_status_ptr_t result;

    ucp_enter(worker);
    result = send_any(ep, buffer, count, tag, UCP_REQUEST_SYNC, param);
    ucp_leave(worker);
    return result;
}

void ucp_tag_deliver(struct ucp_request *request, const struct ucp_arrival *arrival)
{
    struct ucp_recv_desc *message;

    if (request != NULL) {
        request->flags &= ~UCP_REQUEST_POSTED;
        request->info.sender_tag = arrival->envelope.key;
        ucp_request_prepare(request);
        ucp_receive_arrival(request, arrival);
    } else if ((message = ucp_message_keep(arrival)) != NULL) {
        ucp_match_add_unexpected(&arrival->ep->worker->matcher, &message->unexpected,
                                 arrival->envelope.key);
    }
}

void ucp_tag_arrive(const struct ucp_arrival *arrival)
{
    struct ucp_posted *posted =
        ucp_match_take_posted(&arrival->ep->worker->matcher, arrival->envelope.key);

    ucp_tag_deliver(posted != NULL ? ucs_container_of(posted, struct ucp_request, posted) : NULL,
                    arrival);
}

static struct ucp_recv_desc *find_message(struct ucp_worker *worker, ucp_tag_t tag, ucp_tag_t mask)
{
    return ucs_list_is_empty(&worker->matcher.unexpected)
               ? NULL
               : (struct ucp_recv_desc *)ucp_match_find_unexpected(&worker->matcher, tag, mask);
}

static void take_message(struct ucp_worker *worker, struct ucp_recv_desc *message, bool is_probed)
{
    if (is_probed) {
        ucs_list_del(&message->unexpected.in_order);
    } else {
        ucp_match_remove_unexpected(&worker->matcher, &message->unexpected);
    }
}

/* Whether the message is here and fits into host memory, so that no request is needed. */
static inline bool can_copy_at_once(const struct ucp_recv_desc *message, const void *buffer,
                                    size_t count, const ucp_request_param_t *param)
{
    size_t room;

    return message->state == UCP_MESSAGE_WHOLE &&
           !(param->op_attr_mask & (UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_REQUEST)) &&
           ucp_is_plain(buffer, count, param, &room) && message->envelope.length <= room;
}

/* The message stays where it is, in the matcher or with the user, if the arguments are bad. */
static ucs_status_ptr_t receive_message(struct ucp_worker *worker, struct ucp_recv_desc *message,
                                        bool is_probed, void *buffer, size_t count,
                                        const ucp_request_param_t *param)
{
    struct ucp_request *request;
    ucs_status_t status;

    if (can_copy_at_once(message, buffer, count, param)) {
        take_message(worker, message, is_probed);
        ucp_copy_bytes(buffer, message->body, message->envelope.length);
        if (param->op_attr_mask & UCP_OP_ATTR_FIELD_RECV_INFO) {
            *param->recv_info.tag_info =
                (ucp_tag_recv_info_t){message->envelope.key, message->envelope.length};
        }
        ucp_message_drop(message, UCS_OK);
        return NULL;
    }
    request = ucp_request_start(worker, UCP_OP_TAG_RECEIVE, param);
    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    status = ucp_data_open(&request->data, buffer, count, param, true);
    if (status != UCS_OK) {
        ucp_request_finish(request, status);
        return ucp_request_return(request, param);
    }
    take_message(worker, message, is_probed);
    request->flags |= UCP_REQUEST_RECEIVES;
    request->info.sender_tag = message->envelope.key;
    ucp_message_deliver(message, request);
    return ucp_request_return(request, param);
}

static inline ucs_status_ptr_t post_request(struct ucp_worker *worker, struct ucp_request *request,
                                            ucp_tag_t tag, ucp_tag_t mask)
{
    ucp_match_post(&worker->matcher, &request->posted, tag, mask);
    request->flags |= UCP_REQUEST_POSTED;
    return request + 1;
}

static ucs_status_ptr_t post(struct ucp_worker *worker, void *buffer, size_t count, ucp_tag_t tag,
                             ucp_tag_t mask, const ucp_request_param_t *param)
{
    struct ucp_request *request = ucp_request_take(worker, UCP_OP_TAG_RECEIVE, param);
    ucs_status_t status;

    if (request == NULL) {
        return UCS_STATUS_PTR(UCS_ERR_NO_MEMORY);
    }
    status = ucp_data_open(&request->data, buffer, count, param, true);
    if (status == UCS_OK) {
        return post_request(worker, request, tag, mask);
    }
    request->flags |= UCP_REQUEST_STARTING;
    request->info = (ucp_tag_recv_info_t){0};
    ucp_request_prepare(request);
    ucp_request_finish(request, status);
    return ucp_request_return(request, param);
}

static UCS_F_NOINLINE ucs_status_ptr_t receive_locking(struct ucp_worker *worker, void *buffer,
                                                       size_t count, ucp_tag_t tag,
                                                       ucp_tag_t tag_mask,
                                                       const ucp_request_param_t *param)
{
    struct ucp_recv_desc *message;
    ucs_status_ptr_t result;

    if (ucs_unlikely(!(worker->features & UCP_FEATURE_TAG))) {
        return UCS_STATUS_PTR(ucp_lacks_feature("a tagged receive", "TAG"));
    }
    ucp_enter(worker);
    message = find_message(worker, tag, tag_mask);
    if (ucs_unlikely(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) &&
        (message == NULL || message->state != UCP_MESSAGE_WHOLE)) {
        result = UCS_STATUS_PTR(UCS_ERR_NO_RESOURCE);
    } else if (message != NULL) {
        result = receive_message(worker, message, false, buffer, count, param);
    } else {
        result = post(worker, buffer, count, tag, tag_mask, param);
    }
    ucp_leave(worker);
    return result;
}

ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param)
{
    struct skiff_lock *lock = &worker->port.lock;
    size_t length;

    if (ucs_likely(skiff_lock_enter_quickly(lock))) {
        if (ucs_likely((worker->features & UCP_FEATURE_TAG) && worker->spare_requests != NULL &&
                       ucs_list_is_empty(&worker->matcher.unexpected) &&
                       !(param->op_attr_mask & UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL) &&
                       ucp_is_plain(buffer, count, param, &length))) {
            struct ucp_request *request = ucp_request_take(worker, UCP_OP_TAG_RECEIVE, param);

            ucp_data_set_host(&request->data, buffer, length);
            post_request(worker, request, tag, tag_mask);
            skiff_lock_leave_quickly(lock);
            return request + 1;
        }
        skiff_lock_leave_quickly(lock);
    }
    return receive_locking(worker, buffer, count, tag, tag_mask, param);
}

ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info)
{
    struct ucp_recv_desc *message;

    if (!(worker->features & UCP_FEATURE_TAG)) {
        ucp_lacks_feature("a probe", "TAG");
        return NULL;
    }
    ucp_enter(worker);
    message = find_message(worker, tag, tag_mask);
    if (message != NULL) {
        *info = (ucp_tag_recv_info_t){message->envelope.key, message->envelope.length};
        if (remove) {
            ucp_match_remove_unexpected(&worker->matcher, &message->unexpected);
            ucs_list_add_tail(&worker->kept, &message->unexpected.in_order);
        }
    }
    ucp_leave(worker);
    return message;
}

ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param)
{
    ucs_status_ptr_t result;

    if (message == NULL) {
        return UCS_STATUS_PTR(ucp_refuse("ucp_tag_msg_recv_nbx needs a message from a probe"));
    }
    ucp_enter(worker);
    result = receive_message(worker, message, true, buffer, count, param);
    ucp_leave(worker);
    return result;
}
