/*
 * Making endpoints. A worker's n-th endpoint to a peer pairs with that peer's n-th endpoint back:
 * they share one link, whichever is created or used first.
 */
#include <ucp/protocol/protocol.h>

#include <uct/wireup/wireup.h>

#include <inttypes.h>
#include <stdlib.h>

struct ucp_peer {
    uint64_t id;
    uint64_t endpoints_made;
    UT_hash_handle hh;
};

/* The links between two endpoints of one worker are counted apart from its loops. */
#define SELF_PAIR (UINT64_C(1) << 62)

static bool has_user_made(const struct ucp_worker *worker, struct skiff_link_key key)
{
    const uint64_t id = key.peer + !!(key.number & SELF_PAIR);
    const struct ucp_peer *peer;

    HASH_FIND(hh, worker->peers, &id, sizeof(id), peer);
    return peer != NULL && (key.number & ~SELF_PAIR) < peer->endpoints_made;
}

struct ucp_ep *ucp_ep_new(struct ucp_worker *worker, const struct skiff_link_key *key)
{
    struct ucp_ep *ep = calloc(1, sizeof(*ep));

    if (ep == NULL) {
        return NULL;
    }
    ucs_list_link_t *lists[] = {&ep->sends,           &ep->notes,           &ep->leaving,
                                &ep->pulls,           &ep->copies,          &ep->stagers,
                                &ep->requests,        &ep->rma.operations,  &ep->rma.deferred,
                                &ep->rma.shared,      &ep->stream.receives, &ep->stream.waiting,
                                &ep->stream.messages, &ep->in_busy,         &ep->in_unflushed,
                                &ep->in_held,         &ep->in_readable,     &ep->in_alarms};

    for (size_t i = 0; i < ucs_static_array_size(lists); i++) {
        ucs_list_head_init(lists[i]);
    }
    ep->worker = worker;
    ep->credit = UCP_FIRST_CREDIT;
    ep->peers_credit = ep->peers_reserve = UCP_FIRST_CREDIT / 2;
    ep->rma.fences = worker->fences;
    ep->last_flush_visit = skiff_load(&worker->port.visits) - 1;
    ep->transport = &skiff_tcp_transport;
    ucp_set_name(ep->name, NULL, ep);
    if (key != NULL) {
        ep->key = *key;
        ep->is_closed = has_user_made(worker, *key);
        HASH_ADD(hh, worker->eps_by_key, key, sizeof(*key), ep);
        if (ep->hh.tbl == NULL) {
            free(ep);
            return NULL;
        }
        ep->is_listed = true;
    }
    ucs_list_add_tail(&worker->eps, &ep->in_worker);
    return ep;
}

struct ucp_ep *ucp_ep_find(struct ucp_worker *worker, struct skiff_link_key key)
{
    struct ucp_ep *ep;

    HASH_FIND(hh, worker->eps_by_key, &key, sizeof(key), ep);
    return ep;
}

void ucp_ep_free(struct ucp_ep *ep)
{
    ucs_list_link_t *places[] = {&ep->in_busy,     &ep->in_unflushed, &ep->in_held,
                                 &ep->in_readable, &ep->in_alarms,    &ep->in_worker};

    for (size_t i = 0; i < ucs_static_array_size(places); i++) {
        ucs_list_del(places[i]);
    }
    if (ep->is_listed) {
        HASH_DELETE(hh, ep->worker->eps_by_key, ep);
    }
    free(ep->address);
    free(ep->names);
    free(ep);
}

void ucp_eps_close(struct ucp_worker *worker)
{
    struct ucp_peer *peer = worker->peers;

    while (!ucs_list_is_empty(&worker->eps)) {
        ucp_ep_free(ucs_list_head(&worker->eps, struct ucp_ep, in_worker));
    }
    HASH_CLEAR(hh, worker->peers);
    while (peer != NULL) {
        struct ucp_peer *next = peer->hh.next;

        free(peer);
        peer = next;
    }
}

void ucp_ep_connect(struct ucp_ep *ep)
{
    struct skiff_address address;
    ucs_status_t status;

    if (ucs_likely(ep->link != NULL) || ep->status != UCS_OK) {
        return;
    }
    status = skiff_address_unpack(ep->address, &address);
    if (status == UCS_OK) {
        status = skiff_link_dial(&ep->worker->port, &address, ep->key.number,
                                 ep->key.number ^ !!(ep->key.number & SELF_PAIR), &ep->link);
    }
    if (status != UCS_OK) {
        ucp_ep_fail(ep, status);
        return;
    }
    ep->link->owner = ep;
    if (skiff_link_start(ep->link)) {
        ucp_ep_link_up(ep);
    }
}

static struct ucp_peer *peer_named(struct ucp_worker *worker, uint64_t id)
{
    struct ucp_peer *peer;

    HASH_FIND(hh, worker->peers, &id, sizeof(id), peer);
    if (peer == NULL && (peer = calloc(1, sizeof(*peer))) != NULL) {
        peer->id = id;
        HASH_ADD(hh, worker->peers, id, sizeof(id), peer);
        if (peer->hh.tbl == NULL) {
            free(peer);
            return NULL;
        }
    }
    return peer;
}

static ucs_status_t create_by_address(struct ucp_worker *worker, const ucp_address_t *packed,
                                      unsigned flags, struct ucp_ep **ep)
{
    const struct skiff_transport *transport;
    struct skiff_address address;
    const ucs_status_t status = skiff_address_unpack(packed, &address);
    struct skiff_link_key key;
    struct ucp_peer *peer;
    bool is_self_pair;
    void *copy;

    if (status != UCS_OK) {
        return status;
    }
    is_self_pair =
        address.id == worker->port.address.id && (flags & UCP_EP_PARAMS_FLAGS_NO_LOOPBACK);
    transport = skiff_link_foresee(&worker->port, &address, is_self_pair);
    if (transport == NULL) {
        ucs_error("no transport reaches worker %016" PRIx64 ", which is on %s host: check UCX_TLS "
                  "and UCX_NET_DEVICES on both sides",
                  address.id, address.host == worker->port.address.host ? "this" : "another");
        return UCS_ERR_UNREACHABLE;
    }
    peer = peer_named(worker, address.id + is_self_pair);
    copy = malloc(skiff_address_size(&address));
    if (peer != NULL && copy != NULL) {
        key = (struct skiff_link_key){address.id,
                                      peer->endpoints_made | (is_self_pair ? SELF_PAIR : 0)};
        *ep = ucp_ep_find(worker, key);
    }
    if (peer == NULL || copy == NULL || (*ep == NULL && (*ep = ucp_ep_new(worker, &key)) == NULL)) {
        free(copy);
        return UCS_ERR_NO_MEMORY;
    }
    peer->endpoints_made++;
    (*ep)->address = memcpy(copy, packed, skiff_address_size(&address));
    if (!(*ep)->is_up) {
        (*ep)->transport = transport;
    }
    return UCS_OK;
}

static ucs_status_t create_client(struct ucp_worker *worker, const ucp_ep_params_t *params,
                                  unsigned flags, struct ucp_ep *ep)
{
    const ucs_sock_addr_t *local =
        params->field_mask & UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR ? &params->local_sockaddr : NULL;
    ucs_status_t status = ucp_check_sockaddr(&params->sockaddr);

    if (status != UCS_OK || (local != NULL && (status = ucp_check_sockaddr(local)) != UCS_OK)) {
        return status;
    }
    return skiff_link_request(&worker->port, &params->sockaddr, local,
                              flags & UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID ? worker->client_id : 0,
                              ep->names, &ep->link);
}

static ucs_status_t create_by_socket(struct ucp_worker *worker, const ucp_ep_params_t *params,
                                     unsigned flags, struct ucp_ep **created)
{
    struct ucp_ep *ep = ucp_ep_new(worker, NULL);
    ucs_status_t status = UCS_OK;

    if (ep == NULL || (ep->names = calloc(2, sizeof(*ep->names))) == NULL) {
        status = UCS_ERR_NO_MEMORY;
        /* The request is spent either way, and its client must not be left waiting. */
        if (params->field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST) {
            ucp_listener_reject(NULL, params->conn_request);
        }
    } else if (params->field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST) {
        ep->link = ucp_conn_request_accept(params->conn_request, worker, ep->names);
    } else {
        status = create_client(worker, params, flags, ep);
    }
    if (status == UCS_OK) {
        ep->link->owner = ep;
        *created = ep;
    } else if (ep != NULL) {
        ucp_ep_free(ep);
    }
    return status;
}

static void apply_params(struct ucp_ep *ep, const ucp_ep_params_t *params)
{
    if (params->field_mask & UCP_EP_PARAM_FIELD_ERR_HANDLER) {
        ep->error_handler = params->err_handler.cb;
        ep->error_argument = params->err_handler.arg;
    }
    /* The header makes these one field, and user_data wins. */
    if (params->field_mask & UCP_EP_PARAM_FIELD_USER_DATA) {
        ep->user_data = ep->error_argument = params->user_data;
    }
    if (params->field_mask & UCP_EP_PARAM_FIELD_NAME) {
        ucp_set_name(ep->name, params->name, ep);
    }
}

static ucs_status_t create(struct ucp_worker *worker, const ucp_ep_params_t *params,
                           struct ucp_ep **ep)
{
    const unsigned flags = ucp_field(params, UCP_EP_PARAM_FIELD_FLAGS, flags, 0);

    if (ucp_field(params, UCP_EP_PARAM_FIELD_CONN_REQUEST, conn_request, NULL) != NULL ||
        (!(params->field_mask & UCP_EP_PARAM_FIELD_CONN_REQUEST) &&
         (params->field_mask & UCP_EP_PARAM_FIELD_SOCK_ADDR) &&
         (flags & UCP_EP_PARAMS_FLAGS_CLIENT_SERVER))) {
        return create_by_socket(worker, params, flags, ep);
    }
    if (ucp_field(params, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, address, NULL) != NULL) {
        return create_by_address(worker, params->address, flags, ep);
    }
    return ucp_refuse("an endpoint needs a worker's address, a connection request, or a socket "
                      "address with UCP_EP_PARAMS_FLAGS_CLIENT_SERVER");
}

/* The peer may have begun this endpoint, and may even be gone again. */
static void hand_to_user(struct ucp_ep *ep)
{
    ep->is_users = true;
    ep->is_closed = false;
    if (ep->is_purged && ep->error_handler != NULL) {
        ucp_list_join(&ep->worker->alarms, &ep->in_alarms);
    }
    /* A peer's death can only be seen on a link. */
    if (ep->error_mode != UCP_ERR_HANDLING_MODE_NONE) {
        ucp_ep_connect(ep);
        if (ep->worker->features & UCP_FEATURE_WAKEUP) {
            ep->worker->expects_heartbeat = true;
            skiff_port_want_chores(&ep->worker->port);
        }
    }
    ucp_stream_progress(ep);
}

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p)
{
    ucp_err_handling_mode_t mode;
    struct ucp_ep *ep = NULL;
    ucs_status_t status;

    if (worker == NULL || params == NULL || ep_p == NULL) {
        return ucp_refuse("ucp_ep_create needs a worker, parameters and a place for the result");
    }
    mode = ucp_field(params, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE, err_mode,
                     UCP_ERR_HANDLING_MODE_NONE);
    if ((unsigned)mode > UCP_ERR_HANDLING_MODE_FAILOVER) {
        return ucp_refuse("%d is not an error handling mode", (int)mode);
    }
    ucp_enter(worker);
    status = create(worker, params, &ep);
    if (status == UCS_OK) {
        ep->error_mode = mode;
        apply_params(ep, params);
        hand_to_user(ep);
        *ep_p = ep;
    }
    ucp_leave(worker);
    return status;
}

ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h ep, const ucp_ep_params_t *params)
{
    if (params->field_mask & (UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_SOCK_ADDR |
                              UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE)) {
        return UCS_STATUS_PTR(ucp_refuse("an endpoint's peer and error mode cannot be changed"));
    }
    ucp_enter(ep->worker);
    apply_params(ep, params);
    ucp_leave(ep->worker);
    return NULL;
}
