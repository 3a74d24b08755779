/* Requests: the options of an operation, and following it to its end. */
#ifndef UCP_TOPICS_REQUEST_H_
#define UCP_TOPICS_REQUEST_H_

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/* The fields of ucp_request_param_t that are set, and how the operation may complete. */
typedef enum {
    UCP_OP_ATTR_FIELD_REQUEST = UCS_BIT(0),
    UCP_OP_ATTR_FIELD_CALLBACK = UCS_BIT(1),
    UCP_OP_ATTR_FIELD_USER_DATA = UCS_BIT(2),
    UCP_OP_ATTR_FIELD_DATATYPE = UCS_BIT(3),
    UCP_OP_ATTR_FIELD_FLAGS = UCS_BIT(4),
    UCP_OP_ATTR_FIELD_REPLY_BUFFER = UCS_BIT(5),
    UCP_OP_ATTR_FIELD_MEMORY_TYPE = UCS_BIT(6),
    UCP_OP_ATTR_FIELD_RECV_INFO = UCS_BIT(7),
    UCP_OP_ATTR_FIELD_MEMH = UCS_BIT(8),
    UCP_OP_ATTR_FIELD_REMOTE_DATATYPE = UCS_BIT(9),
    UCP_OP_ATTR_FIELD_REMOTE = UCS_BIT(10),
    UCP_OP_ATTR_FIELD_REMOTE_COUNT = UCS_BIT(11),
    UCP_OP_ATTR_FLAG_NO_IMM_CMPL = UCS_BIT(16),    /* return a request, never NULL */
    UCP_OP_ATTR_FLAG_FAST_CMPL = UCS_BIT(17),      /* hint: give the buffer back early */
    UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL = UCS_BIT(18), /* complete now, or UCS_ERR_NO_RESOURCE */
    UCP_OP_ATTR_FLAG_MULTI_SEND = UCS_BIT(19)      /* hint: more sends follow */
} ucp_op_attr_t;

/* The options of an _nbx call. A zero op_attr_mask asks for the defaults. */
typedef struct {
    uint32_t op_attr_mask; /* ucp_op_attr_t */
    uint32_t flags;        /* each call names its own */
    void *request;         /* the caller's own storage: see request_size in ucp_context_attr_t */
    union {
        ucp_send_nbx_callback_t send; /* also put, get, atomics, flush and close */
        ucp_tag_recv_nbx_callback_t recv;
        ucp_stream_recv_nbx_callback_t recv_stream;
        ucp_am_recv_data_nbx_callback_t recv_am;
    } cb;
    ucp_datatype_t datatype;
    void *user_data;               /* passed to the callback */
    void *reply_buffer;            /* gets the old value from an atomic operation */
    ucs_memory_type_t memory_type; /* of the buffer; saves detecting it */
    union {
        size_t *length;
        ucp_tag_recv_info_t *tag_info;
    } recv_info;                    /* filled in by a receive that completes at once */
    ucp_mem_h memh;                 /* a mapping that covers the buffer */
    ucp_datatype_t remote_datatype; /* these three describe a scattered remote side */
    const void *remote;
    size_t remote_count;
} ucp_request_param_t;

/* What a tagged receive or a probe found. */
struct ucp_tag_recv_info {
    ucp_tag_t sender_tag;
    size_t length; /* in bytes */
};

/* Gives UCS_INPROGRESS, or the result of the operation. It makes no progress itself. */
ucs_status_t ucp_request_check_status(void *request);

/* The same for receives: once complete, they also tell what arrived. */
ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info);
ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length_p);

/*
 * Ends a receive that has no message yet with UCS_ERR_CANCELED. An operation that is under way
 * runs to its end. Either way the request must still be freed.
 */
void ucp_request_cancel(ucp_worker_h worker, void *request);

/* Gives a request back. An unfinished operation goes on, but its callback will not run. */
void ucp_request_free(void *request);

typedef enum {
    UCP_REQUEST_ATTR_FIELD_INFO_STRING = UCS_BIT(0),
    UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE = UCS_BIT(1),
    UCP_REQUEST_ATTR_FIELD_STATUS = UCS_BIT(2),
    UCP_REQUEST_ATTR_FIELD_MEM_TYPE = UCS_BIT(3)
} ucp_req_attr_field;

typedef struct {
    uint64_t field_mask; /* ucp_req_attr_field */
    char *debug_string;  /* the caller's buffer for a description */
    size_t debug_string_size;
    ucs_status_t status;
    ucs_memory_type_t mem_type;
} ucp_request_attr_t;

/* Fills in the attributes that attr->field_mask names. */
ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr);

END_C_DECLS

#endif
