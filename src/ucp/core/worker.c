/* The life of a worker, and its address. */
#include <ucp/protocol/message.h>

#include <ucs/config/parser.h>

#include <stdlib.h>
#include <unistd.h>

/* How long a closing worker keeps trying to send what a peer is not reading. */
#define LAST_WORDS_WAIT SKIFF_SECOND

enum {
    DEBUG_STRING_MAX = 128
};

static ucs_status_t check_params(const ucp_worker_params_t *params)
{
    const size_t alignment =
        ucp_field(params, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, am_alignment, 1);

    if ((unsigned)ucp_field(params, UCP_WORKER_PARAM_FIELD_THREAD_MODE, thread_mode,
                            UCS_THREAD_MODE_SINGLE) >= UCS_THREAD_MODE_LAST) {
        return ucp_refuse("%d is not a thread mode", (int)params->thread_mode);
    }
    if (!ucs_is_pow2_or_zero(alignment) || alignment > UCS_MBYTE) {
        return ucp_refuse("am_alignment is %zu; it must be a power of two up to 1 MiB", alignment);
    }
    return UCS_OK;
}

static void set_up(struct ucp_worker *worker, const ucp_worker_params_t *params)
{
    ucs_list_link_t *lists[] = {
        &worker->completions, &worker->active_messages, &worker->alarms,    &worker->conn_requests,
        &worker->busy_eps,    &worker->unflushed_eps,   &worker->held_eps,  &worker->readable_eps,
        &worker->eps,         &worker->listeners,       &worker->fetchable, &worker->kept};
    const size_t alignment =
        ucp_field(params, UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, am_alignment, 1);

    for (size_t i = 0; i < ucs_static_array_size(lists); i++) {
        ucs_list_head_init(lists[i]);
    }
    ucp_matcher_init(&worker->matcher);
    worker->features = worker->context->features;
    worker->thread_mode =
        ucp_field(params, UCP_WORKER_PARAM_FIELD_THREAD_MODE, thread_mode, UCS_THREAD_MODE_SINGLE);
    worker->am_alignment = alignment != 0 ? alignment : 1;
    worker->client_id = ucp_field(params, UCP_WORKER_PARAM_FIELD_CLIENT_ID, client_id, 0);
    worker->users_event_fd = -1;
    ucp_set_name(worker->name, ucp_field(params, UCP_WORKER_PARAM_FIELD_NAME, name, NULL), worker);
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p)
{
    struct skiff_port_settings settings;
    struct ucp_worker *worker;
    ucs_status_t status;

    if (context == NULL || params == NULL || worker_p == NULL) {
        return ucp_refuse(
            "ucp_worker_create needs a context, parameters and a place for the result");
    }
    status = check_params(params);
    if (status != UCS_OK) {
        return status;
    }
    worker = calloc(1, sizeof(*worker));
    if (worker == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    worker->context = context;
    set_up(worker, params);
    settings = context->port_settings;
    settings.many_threads = worker->thread_mode == UCS_THREAD_MODE_MULTI;
    settings.can_sleep = context->features & UCP_FEATURE_WAKEUP;
    settings.serve = ucp_worker_serve;
    status = skiff_port_open(&worker->port, &settings);
    if (status != UCS_OK) {
        free(worker);
        return status;
    }
    context->worker_count++;
    status = ucp_wakeup_open(worker, params);
    if (status != UCS_OK) {
        ucp_worker_destroy(worker);
        return status;
    }
    ucs_config_parser_print_env_vars_once(context->env_prefix);
    *worker_p = worker;
    return UCS_OK;
}

static bool has_last_words(struct ucp_worker *worker)
{
    struct ucp_ep *ep;

    ucs_list_for_each(ep, &worker->busy_eps, in_busy) {
        if (ep->status == UCS_OK && ucp_ep_has_output(ep)) {
            return true;
        }
    }
    return false;
}

/* Answers, and operations that were reported complete, may still be waiting for the link. */
static void say_last_words(struct ucp_worker *worker)
{
    uint64_t moved_at = skiff_now();

    while (has_last_words(worker) && skiff_now() - moved_at < LAST_WORDS_WAIT) {
        if (ucp_worker_serve(&worker->port)) {
            moved_at = skiff_now();
        } else {
            usleep(50);
        }
    }
}

static void drop_receive(struct ucp_posted *posted)
{
    struct ucp_request *request = ucs_container_of(posted, struct ucp_request, posted);

    request->result = UCS_ERR_CANCELED;
    ucp_request_complete_now(request);
}

static void drop_messages(ucs_list_link_t *list)
{
    while (!ucs_list_is_empty(list)) {
        ucp_message_drop(ucs_list_extract_head(list, struct ucp_recv_desc, unexpected.in_order),
                         UCS_ERR_CANCELED);
    }
}

static void end_operations(struct ucp_worker *worker)
{
    struct ucp_ep *ep;

    /* All at once, since each may have to wait for its peer. */
    ucs_list_for_each(ep, &worker->eps, in_worker) {
        if (ep->link != NULL) {
            skiff_link_wind_down(ep->link);
        }
    }
    ucs_list_for_each(ep, &worker->eps, in_worker) {
        ucp_ep_purge(ep, UCS_ERR_CANCELED);
        ucp_stream_discard(ep);
    }
    skiff_copier_drain(&worker->copier);
    drop_messages(&worker->matcher.unexpected);
    drop_messages(&worker->active_messages);
    drop_messages(&worker->kept);
    ucp_match_withdraw_all(&worker->matcher, drop_receive);
    while (ucp_request_run_completions(worker, UINT64_MAX) != 0) {
    }
}

void ucp_worker_destroy(ucp_worker_h worker)
{
    /* A forked child holds none of the worker's descriptors or shared memory. */
    if (worker->port.fork_generation != skiff_fork_generation) {
        return;
    }
    skiff_port_retire(&worker->port);
    ucp_enter(worker);
    say_last_words(worker);
    worker->is_serving = true;
    ucp_listeners_close(worker);
    end_operations(worker);
    ucp_eps_close(worker);
    ucp_leave(worker);

    ucp_wakeup_close(worker);
    skiff_port_close(&worker->port);
    skiff_copier_close(&worker->copier);
    ucp_matcher_close(&worker->matcher);
    ucp_messages_close(worker);
    ucp_request_pools_close(worker);
    worker->context->worker_count--;
    free(worker->am_handlers);
    free(worker->packing_space);
    free(worker);
}

/* One address serves every peer, so UCP_WORKER_ADDRESS_FLAG_NET_ONLY changes nothing. */
ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t **address_p,
                                    size_t *address_length_p)
{
    *address_length_p = skiff_address_size(&worker->port.address);
    *address_p = malloc(*address_length_p);
    if (*address_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    skiff_address_pack(&worker->port.address, *address_p);
    return UCS_OK;
}

void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address)
{
    (void)worker;
    free(address);
}

ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr)
{
    struct skiff_address unpacked;
    const ucs_status_t status = skiff_address_unpack(address, &unpacked);

    if (status == UCS_OK && (attr->field_mask & UCP_WORKER_ADDRESS_ATTR_FIELD_UID)) {
        attr->worker_uid = unpacked.id;
    }
    return status;
}

ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr)
{
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode = worker->thread_mode;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER) {
        attr->max_am_header = UCP_HEADER_MAX;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_NAME) {
        memcpy(attr->name, worker->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING) {
        attr->max_debug_string = DEBUG_STRING_MAX;
    }
    if (attr->field_mask & UCP_WORKER_ATTR_FIELD_ADDRESS) {
        return ucp_worker_get_address(worker, &attr->address, &attr->address_length);
    }
    return UCS_OK;
}
