/* Moving data: tagged messages, active messages, streams and one-sided operations. */
#ifndef UCP_TOPICS_TRANSFER_H_
#define UCP_TOPICS_TRANSFER_H_

#include <ucp/api/topics/request.h>
#include <ucp/api/ucp_def.h>

#include <sys/types.h>

BEGIN_C_DECLS

/* ---- Tagged messages. Those of one sender are matched in the order they were sent. ---- */

/* Sends a message. It is complete when the buffer may be reused, perhaps before it arrives. */
ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param);

/* Sends a message, and completes only after a receive has matched it. */
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                       const ucp_request_param_t *param);

/*
 * Receives the first message, from any peer, whose tag equals tag in the bits of tag_mask. One that
 * does not fit ends the receive with UCS_ERR_MESSAGE_TRUNCATED.
 */
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag,
                                  ucp_tag_t tag_mask, const ucp_request_param_t *param);

/*
 * Looks for a matching message among those that have arrived, and gives NULL if there is none.
 * With remove, the message is set aside and must be passed to ucp_tag_msg_recv_nbx().
 */
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t tag_mask,
                                   int remove, ucp_tag_recv_info_t *info);

/* Receives a message that a probe set aside. */
ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count,
                                      ucp_tag_message_h message, const ucp_request_param_t *param);

/* ---- Active messages. Each one runs the handler that its receiver set for its id. ---- */

enum ucp_am_handler_param_field {
    UCP_AM_HANDLER_PARAM_FIELD_ID = UCS_BIT(0),
    UCP_AM_HANDLER_PARAM_FIELD_FLAGS = UCS_BIT(1),
    UCP_AM_HANDLER_PARAM_FIELD_CB = UCS_BIT(2),
    UCP_AM_HANDLER_PARAM_FIELD_ARG = UCS_BIT(3)
};

enum ucp_am_cb_flags {
    UCP_AM_FLAG_WHOLE_MSG = UCS_BIT(0),      /* one call for the whole message */
    UCP_AM_FLAG_PERSISTENT_DATA = UCS_BIT(1) /* the handler may always keep the data */
};

typedef struct ucp_am_handler_param {
    uint64_t field_mask; /* enum ucp_am_handler_param_field */
    unsigned id;
    uint32_t flags;            /* enum ucp_am_cb_flags */
    ucp_am_recv_callback_t cb; /* NULL removes the handler */
    void *arg;
} ucp_am_handler_param_t;

typedef enum {
    UCP_AM_RECV_ATTR_FIELD_REPLY_EP = UCS_BIT(0), /* reply_ep is set */
    UCP_AM_RECV_ATTR_FLAG_DATA = UCS_BIT(16),     /* the handler may keep the data */
    UCP_AM_RECV_ATTR_FLAG_RNDV = UCS_BIT(17)      /* data is only a descriptor, to fetch with */
} ucp_am_recv_attr_t;

/* What a handler is told about a message. */
struct ucp_am_recv_param {
    uint64_t recv_attr; /* ucp_am_recv_attr_t */
    ucp_ep_h reply_ep;
};

/* What a ucp_am_callback_t is told. */
enum ucp_cb_param_flags {
    UCP_CB_PARAM_FLAG_DATA = UCS_BIT(0) /* the handler may keep the data */
};

/* Sets the handler of one id, in place of any earlier one. */
ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker,
                                            const ucp_am_handler_param_t *param);

enum ucp_send_am_flags {
    UCP_AM_SEND_FLAG_REPLY = UCS_BIT(0),       /* give the handler an endpoint to the sender */
    UCP_AM_SEND_FLAG_EAGER = UCS_BIT(1),       /* give the handler the data itself */
    UCP_AM_SEND_FLAG_RNDV = UCS_BIT(2),        /* give the handler a descriptor */
    UCP_AM_SEND_FLAG_COPY_HEADER = UCS_BIT(3), /* the header may be reused on return */
    UCP_AM_SEND_REPLY = UCP_AM_SEND_FLAG_REPLY
};

/* Sends a header in host memory, and data. param->flags takes enum ucp_send_am_flags. */
ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count,
                                 const ucp_request_param_t *param);

/* Fetches into buffer the data or descriptor that a handler was given, and uses it up. */
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *data_desc, void *buffer,
                                      size_t count, const ucp_request_param_t *param);

/* Gives back the data or descriptor that a handler kept. */
void ucp_am_data_release(ucp_worker_h worker, void *data);

/* ---- Streams: ordered bytes between two endpoints, with no message boundaries. ---- */

/* Appends to the stream. It is complete when the buffer may be reused. */
ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param);

typedef enum {
    UCP_STREAM_RECV_FLAG_WAITALL = UCS_BIT(0) /* complete only with the buffer full */
} ucp_stream_recv_flags_t;

/*
 * Receives up to count elements. If it returns NULL, *length is the number of bytes received.
 * param->flags takes ucp_stream_recv_flags_t.
 */
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h ep, void *buffer, size_t count, size_t *length,
                                     const ucp_request_param_t *param);

/* Lends the next *length bytes that have arrived. Returns them, NULL if none, or an error. */
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h ep, size_t *length);

/* Gives back what ucp_stream_recv_data_nb() lent. */
void ucp_stream_data_release(ucp_ep_h ep, void *data);

typedef struct ucp_stream_poll_ep {
    ucp_ep_h ep;
    void *user_data; /* from ucp_ep_params_t */
    unsigned flags;  /* reserved */
    uint8_t reserved[16];
} ucp_stream_poll_ep_t;

/* Lists endpoints with bytes to receive. Returns how many, or a negative ucs_status_t. */
ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *poll_eps, size_t max_eps,
                               unsigned flags);

/* ---- One-sided operations on a peer's mapped memory. Only a fence or flush orders them. ---- */

/* Writes to the peer. It is complete when the buffer may be reused; a flush shows it arrived. */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

/* Reads from the peer. It is complete when the data is in the buffer. */
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param);

typedef enum {
    UCP_ATOMIC_OP_ADD,
    UCP_ATOMIC_OP_SWAP,
    UCP_ATOMIC_OP_CSWAP, /* stores *reply_buffer if the target equals *buffer */
    UCP_ATOMIC_OP_AND,
    UCP_ATOMIC_OP_OR,
    UCP_ATOMIC_OP_XOR,
    UCP_ATOMIC_OP_LAST
} ucp_atomic_op_t;

/*
 * Applies the operand in buffer to an aligned remote word. count is 1, and param->datatype is
 * ucp_dt_make_contig() of 4 or 8. param->reply_buffer, which the swaps require, gets the old value.
 */
ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param);

/* On each endpoint, makes earlier operations take effect before later ones. */
ucs_status_t ucp_worker_fence(ucp_worker_h worker);

/* These complete when all earlier operations of the endpoint, or worker, have taken effect. */
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h ep, const ucp_request_param_t *param);
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *param);

END_C_DECLS

#endif
