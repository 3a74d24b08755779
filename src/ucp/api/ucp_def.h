/* The handles, callbacks and small structures that the UCP headers share. */
#ifndef UCP_DEF_H_
#define UCP_DEF_H_

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

/* Room for the name of a context, worker or endpoint, with its terminator. */
#define UCP_ENTITY_NAME_MAX 32

/* Placeholders for an operation that describes its remote side by other means. */
#define UCP_REMOTE_ADDR_INVALID UINT64_MAX
#define UCP_RKEY_INVALID        NULL

typedef struct ucp_config ucp_config_t;              /* settings for a new context */
typedef struct ucp_context *ucp_context_h;           /* the library's state in a process */
typedef struct ucp_worker *ucp_worker_h;             /* sends, receives and makes progress */
typedef struct ucp_address ucp_address_t;            /* bytes that lead a peer to a worker */
typedef struct ucp_ep *ucp_ep_h;                     /* a connection from one worker to another */
typedef struct ucp_listener *ucp_listener_h;         /* accepts clients at a socket address */
typedef struct ucp_conn_request *ucp_conn_request_h; /* a client awaiting an answer */
typedef struct ucp_mem *ucp_mem_h;                   /* mapped local memory */
typedef struct ucp_rkey *ucp_rkey_h;                 /* access to a peer's mapped memory */
typedef struct ucp_recv_desc *ucp_tag_message_h;     /* a message found by a probe */
typedef struct ucp_device_local_mem_list *ucp_device_local_mem_list_h;
typedef struct ucp_device_remote_mem_list *ucp_device_remote_mem_list_h;

typedef struct ucp_tag_recv_info ucp_tag_recv_info_t;
typedef struct ucp_am_recv_param ucp_am_recv_param_t;

typedef uint64_t ucp_tag_t;      /* the label that pairs a message with a receive */
typedef uint64_t ucp_datatype_t; /* how a buffer is laid out */

/* Prepare and dispose of the user's area of a request: once per pooled request, not per use. */
typedef void (*ucp_request_init_callback_t)(void *request);
typedef void (*ucp_request_cleanup_callback_t)(void *request);

/* Completion callbacks. The _nbx forms also get the user_data given with the operation. */
typedef void (*ucp_send_callback_t)(void *request, ucs_status_t status);
typedef void (*ucp_send_nbx_callback_t)(void *request, ucs_status_t status, void *user_data);
typedef void (*ucp_tag_recv_callback_t)(void *request, ucs_status_t status,
                                        ucp_tag_recv_info_t *info);
typedef void (*ucp_tag_recv_nbx_callback_t)(void *request, ucs_status_t status,
                                            const ucp_tag_recv_info_t *tag_info, void *user_data);
typedef void (*ucp_stream_recv_callback_t)(void *request, ucs_status_t status, size_t length);
typedef void (*ucp_stream_recv_nbx_callback_t)(void *request, ucs_status_t status, size_t length,
                                               void *user_data);
typedef void (*ucp_am_recv_data_nbx_callback_t)(void *request, ucs_status_t status, size_t length,
                                                void *user_data);

/*
 * Handles an active message. Return UCS_OK when done with the data. Where param->recv_attr has
 * UCP_AM_RECV_ATTR_FLAG_DATA or _RNDV, UCS_INPROGRESS keeps it for ucp_am_recv_data_nbx() or
 * ucp_am_data_release(). The header lasts only for the call.
 */
typedef ucs_status_t (*ucp_am_recv_callback_t)(void *arg, const void *header, size_t header_length,
                                               void *data, size_t length,
                                               const ucp_am_recv_param_t *param);

/* The older handler. With UCP_CB_PARAM_FLAG_DATA in flags, UCS_INPROGRESS keeps the data. */
typedef ucs_status_t (*ucp_am_callback_t)(void *arg, void *data, size_t length, ucp_ep_h reply_ep,
                                          unsigned flags);

/* Hands a server the endpoint that was made for a new client. */
typedef void (*ucp_listener_accept_callback_t)(ucp_ep_h ep, void *arg);

/* Announces a client. Answer with ucp_ep_create() or ucp_listener_reject(), now or later. */
typedef void (*ucp_listener_conn_callback_t)(ucp_conn_request_h conn_request, void *arg);

typedef struct ucp_listener_conn_handler {
    ucp_listener_conn_callback_t cb;
    void *arg;
} ucp_listener_conn_handler_t;

/* Reports, at most once, that an endpoint has failed. It must still be closed. */
typedef void (*ucp_err_handler_cb_t)(void *arg, ucp_ep_h ep, ucs_status_t status);

typedef struct ucp_err_handler {
    ucp_err_handler_cb_t cb;
    void *arg;
} ucp_err_handler_t;

/* What a program asks for when a peer fails. */
typedef enum {
    UCP_ERR_HANDLING_MODE_NONE,    /* nothing */
    UCP_ERR_HANDLING_MODE_PEER,    /* that unfinished operations end with an error */
    UCP_ERR_HANDLING_MODE_FAILOVER /* the same, once no other path to the peer is left */
} ucp_err_handling_mode_t;

/* Arguments of ucp_ep_create(). One of address, sockaddr and conn_request names the peer. */
typedef struct ucp_ep_params {
    uint64_t field_mask; /* enum ucp_ep_params_field */
    const ucp_address_t *address;
    ucp_err_handling_mode_t err_mode;
    ucp_err_handler_t err_handler;
    void *user_data; /* comes back from ucp_ep_query() and ucp_stream_worker_poll() */
    unsigned flags;  /* enum ucp_ep_params_flags_field */
    ucs_sock_addr_t sockaddr;
    ucp_conn_request_h conn_request;
    const char *name;               /* for diagnostics */
    ucs_sock_addr_t local_sockaddr; /* where a client connects from */
} ucp_ep_params_t;

typedef struct {
    const char *transport_name;
    const char *device_name;
} ucp_transport_entry_t;

/* The caller's array for the transports of an endpoint. */
typedef struct {
    ucp_transport_entry_t *entries;
    unsigned num_entries; /* in: the array's length; out: how many were filled in */
    size_t entry_size;    /* sizeof(ucp_transport_entry_t) */
} ucp_transports_t;

enum ucp_mem_attr_field {
    UCP_MEM_ATTR_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ATTR_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ATTR_FIELD_MEM_TYPE = UCS_BIT(2)
};

/* The answer of ucp_mem_query(). */
typedef struct ucp_mem_attr {
    uint64_t field_mask; /* enum ucp_mem_attr_field */
    void *address;
    size_t length;
    ucs_memory_type_t mem_type;
} ucp_mem_attr_t;

/* What a sleeping worker must wake for. It may wake for more. */
typedef enum ucp_wakeup_event_types {
    UCP_WAKEUP_RMA = UCS_BIT(0),
    UCP_WAKEUP_AMO = UCS_BIT(1),
    UCP_WAKEUP_TAG_SEND = UCS_BIT(2),
    UCP_WAKEUP_TAG_RECV = UCS_BIT(3),
    UCP_WAKEUP_TX = UCS_BIT(10),  /* any outgoing operation */
    UCP_WAKEUP_RX = UCS_BIT(11),  /* any incoming operation */
    UCP_WAKEUP_EDGE = UCS_BIT(16) /* new events only, as with EPOLLET */
} ucp_wakeup_event_t;

#endif
