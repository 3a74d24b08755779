/* Endpoints, and the listeners through which clients find a server. */
#ifndef UCP_TOPICS_ENDPOINT_H_
#define UCP_TOPICS_ENDPOINT_H_

#include <ucp/api/topics/request.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_def.h>

#include <stdio.h>
#include <sys/socket.h>

BEGIN_C_DECLS

enum ucp_ep_params_field {
    UCP_EP_PARAM_FIELD_REMOTE_ADDRESS = UCS_BIT(0),
    UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE = UCS_BIT(1),
    UCP_EP_PARAM_FIELD_ERR_HANDLER = UCS_BIT(2),
    UCP_EP_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_EP_PARAM_FIELD_SOCK_ADDR = UCS_BIT(4),
    UCP_EP_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_EP_PARAM_FIELD_CONN_REQUEST = UCS_BIT(6),
    UCP_EP_PARAM_FIELD_NAME = UCS_BIT(7),
    UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR = UCS_BIT(8)
};

enum ucp_ep_params_flags_field {
    UCP_EP_PARAMS_FLAGS_CLIENT_SERVER = UCS_BIT(0), /* connect to the listener at sockaddr */
    UCP_EP_PARAMS_FLAGS_NO_LOOPBACK = UCS_BIT(1),   /* to oneself: pair with a second endpoint */
    UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID = UCS_BIT(2) /* tell the server the worker's client_id */
};

/* Makes an endpoint, ready for operations at once. The peer's address may be freed afterwards. */
ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *ep_p);

typedef enum {
    UCP_EP_CLOSE_FLAG_FORCE = UCS_BIT(0) /* cancel unfinished operations */
} ucp_ep_close_flags_t;

/* Frees an endpoint once its operations are done. param->flags takes ucp_ep_close_flags_t. */
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h ep, const ucp_request_param_t *param);

enum ucp_ep_attr_field {
    UCP_EP_ATTR_FIELD_NAME = UCS_BIT(0),
    UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR = UCS_BIT(1),
    UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR = UCS_BIT(2),
    UCP_EP_ATTR_FIELD_TRANSPORTS = UCS_BIT(3),
    UCP_EP_ATTR_FIELD_USER_DATA = UCS_BIT(4)
};

typedef struct ucp_ep_attr {
    uint64_t field_mask; /* enum ucp_ep_attr_field */
    char name[UCP_ENTITY_NAME_MAX];
    struct sockaddr_storage local_sockaddr; /* these two need a connection made by a listener */
    struct sockaddr_storage remote_sockaddr;
    ucp_transports_t transports;
    void *user_data;
} ucp_ep_attr_t;

/* Fills in the attributes that attr->field_mask names. */
ucs_status_t ucp_ep_query(ucp_ep_h ep, ucp_ep_attr_t *attr);

/* Prints the peer and the path that messages take to it. */
void ucp_ep_print_info(ucp_ep_h ep, FILE *stream);

typedef enum ucp_ep_perf_param_field {
    UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE = UCS_BIT(0)
} ucp_ep_perf_param_field_t;

typedef struct {
    uint64_t field_mask; /* ucp_ep_perf_param_field_t */
    size_t message_size;
} ucp_ep_evaluate_perf_param_t;

typedef enum ucp_ep_perf_attr_field {
    UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME = UCS_BIT(0)
} ucp_ep_perf_attr_field_t;

typedef struct {
    uint64_t field_mask;   /* ucp_ep_perf_attr_field_t */
    double estimated_time; /* in seconds */
} ucp_ep_evaluate_perf_attr_t;

/* Estimates how long a message would take, without sending one. */
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h ep, const ucp_ep_evaluate_perf_param_t *param,
                                  ucp_ep_evaluate_perf_attr_t *attr);

enum ucp_listener_params_field {
    UCP_LISTENER_PARAM_FIELD_SOCK_ADDR = UCS_BIT(0),
    UCP_LISTENER_PARAM_FIELD_ACCEPT_HANDLER = UCS_BIT(1),
    UCP_LISTENER_PARAM_FIELD_CONN_HANDLER = UCS_BIT(2)
};

/* A listener needs an address and one of the two handlers. */
typedef struct ucp_listener_params {
    uint64_t field_mask;      /* enum ucp_listener_params_field */
    ucs_sock_addr_t sockaddr; /* port 0 picks a free port */
    ucp_listener_accept_handler_t accept_handler;
    ucp_listener_conn_handler_t conn_handler;
} ucp_listener_params_t;

/* Starts listening. The handler runs in ucp_worker_progress(). */
ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params,
                                 ucp_listener_h *listener_p);

/* Stops listening. Endpoints that were accepted stay open. */
void ucp_listener_destroy(ucp_listener_h listener);

/* Turns a client away, whose endpoint fails with UCS_ERR_REJECTED, and frees conn_request. */
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h conn_request);

enum ucp_listener_attr_field {
    UCP_LISTENER_ATTR_FIELD_SOCKADDR = UCS_BIT(0)
};

typedef struct ucp_listener_attr {
    uint64_t field_mask; /* enum ucp_listener_attr_field */
    struct sockaddr_storage sockaddr;
} ucp_listener_attr_t;

/* Tells the address and port on which a listener listens. */
ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr);

enum ucp_conn_request_attr_field {
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ADDR = UCS_BIT(0),
    UCP_CONN_REQUEST_ATTR_FIELD_CLIENT_ID = UCS_BIT(1)
};

typedef struct ucp_conn_request_attr {
    uint64_t field_mask; /* enum ucp_conn_request_attr_field */
    struct sockaddr_storage client_address;
    uint64_t client_id;
} ucp_conn_request_attr_t;

/* Tells who is asking to connect. */
ucs_status_t ucp_conn_request_query(ucp_conn_request_h conn_request, ucp_conn_request_attr_t *attr);

END_C_DECLS

#endif
