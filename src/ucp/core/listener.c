/* Listeners, and the connection requests that they show to the user. */
#include "core.h"

#include <uct/wireup/wireup.h>

#include <stdlib.h>
#include <string.h>

struct ucp_listener {
    struct skiff_listener socket;
    struct ucp_worker *worker;
    ucs_list_link_t in_worker;
    ucp_listener_conn_handler_t conn_handler;
    ucp_listener_accept_handler_t accept_handler;
};

struct ucp_conn_request {
    ucs_list_link_t in_worker; /* empty once the handler has seen it */
    struct ucp_listener *listener;
    struct skiff_link *link;
    struct sockaddr_storage names[2];
};

ucs_status_t ucp_check_sockaddr(const ucs_sock_addr_t *name)
{
    const struct sockaddr *address = name->addr;

    if (address == NULL || name->addrlen < sizeof(struct sockaddr_in) ||
        (address->sa_family != AF_INET &&
         (address->sa_family != AF_INET6 || name->addrlen < sizeof(struct sockaddr_in6)))) {
        return ucp_refuse("the socket address is not a whole IPv4 or IPv6 address");
    }
    return UCS_OK;
}

ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p)
{
    const bool accepts = params->field_mask & UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER;
    const bool asks = params->field_mask & UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    struct ucp_listener *listener;
    ucs_status_t status;

    if (!(params->field_mask & UCP_LISTENER_PARAM_FIELD_SOCK_ADDR) || accepts == asks ||
        (accepts ? params->accept_handler.cb == NULL : params->conn_handler.cb == NULL)) {
        return ucp_refuse("a listener needs a socket address, and one of the two kinds of handler");
    }
    status = ucp_check_sockaddr(&params->sockaddr);
    if (status != UCS_OK) {
        return status;
    }
    listener = calloc(1, sizeof(*listener));
    if (listener == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    listener->worker = worker;
    if (accepts) {
        listener->accept_handler = params->accept_handler;
    } else {
        listener->conn_handler = params->conn_handler;
    }
    ucp_enter(worker);
    status = skiff_listener_open(&listener->socket, &worker->port, &params->sockaddr, listener);
    if (status == UCS_OK) {
        ucs_list_add_tail(&worker->listeners, &listener->in_worker);
        *listener_p = listener;
    } else {
        free(listener);
    }
    ucp_leave(worker);
    return status;
}

static void reject(struct ucp_conn_request *request)
{
    ucs_list_del(&request->in_worker);
    skiff_link_reject(request->link);
    free(request);
}

void ucp_listener_destroy(ucp_listener_h listener)
{
    struct ucp_worker *worker = listener->worker;
    struct ucp_conn_request *request;
    struct ucp_conn_request *following;

    if (worker->port.fork_generation != skiff_fork_generation) {
        return;
    }
    ucp_enter(worker);
    ucs_list_for_each_safe(request, following, &worker->conn_requests, in_worker) {
        if (request->listener == listener) {
            reject(request);
        }
    }
    skiff_listener_close(&listener->socket);
    ucs_list_del(&listener->in_worker);
    ucp_leave(worker);
    free(listener);
}

void ucp_listeners_close(struct ucp_worker *worker)
{
    struct ucp_listener *listener;
    struct ucp_listener *following;

    ucs_list_for_each_safe(listener, following, &worker->listeners, in_worker) {
        ucp_listener_destroy(listener);
    }
}

ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr)
{
    socklen_t size = sizeof(attr->sockaddr);

    if ((attr->field_mask & UCP_LISTENER_ATTR_FIELD_SOCKADDR) &&
        getsockname(listener->socket.socket.fd, (struct sockaddr *)&attr->sockaddr, &size) != 0) {
        return skiff_system_error("find the listener's address");
    }
    return UCS_OK;
}

void ucp_listener_take_request(struct skiff_link *link)
{
    struct ucp_conn_request *request = calloc(1, sizeof(*request));

    if (request == NULL) {
        skiff_link_reject(link);
        return;
    }
    request->listener = link->listener->owner;
    request->link = link;
    link->owner = request;
    skiff_link_names(link, request->names);
    ucs_list_add_tail(&request->listener->worker->conn_requests, &request->in_worker);
}

unsigned ucp_listener_call_handlers(struct ucp_worker *worker)
{
    unsigned count = 0;

    for (; !ucs_list_is_empty(&worker->conn_requests); count++) {
        struct ucp_conn_request *request =
            ucs_list_head(&worker->conn_requests, struct ucp_conn_request, in_worker);
        const struct ucp_listener *listener = request->listener;
        const ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST,
                                        .conn_request = request};
        ucp_ep_h ep;

        ucp_list_leave(&request->in_worker);
        if (listener->conn_handler.cb != NULL) {
            listener->conn_handler.cb(request, listener->conn_handler.arg);
        } else if (ucp_ep_create(worker, &params, &ep) == UCS_OK) {
            listener->accept_handler.cb(ep, listener->accept_handler.arg);
        }
    }
    return count;
}

struct skiff_link *ucp_conn_request_accept(ucp_conn_request_h request, struct ucp_worker *worker,
                                           struct sockaddr_storage *names)
{
    struct skiff_link *link = request->link;

    memcpy(names, request->names, sizeof(request->names));
    free(request);
    skiff_link_accept(link, &worker->port);
    return link;
}

ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request)
{
    (void)listener;
    reject(conn_request);
    return UCS_OK;
}

ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr)
{
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR) {
        attr->client_address = conn_request->names[1];
    }
    if (attr->field_mask & UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID) {
        attr->client_id = conn_request->link->client_id;
    }
    return UCS_OK;
}
