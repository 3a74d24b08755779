/* Datatypes: how the buffer of an operation is laid out. */
#ifndef UCP_TOPICS_DATATYPE_H_
#define UCP_TOPICS_DATATYPE_H_

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

/* A datatype has its class in the low bits, and above them a value that the class defines. */
enum ucp_dt_type {
    UCP_DATATYPE_CONTIG = 0,
    UCP_DATATYPE_STRIDED = 1, /* reserved */
    UCP_DATATYPE_IOV = 2,
    UCP_DATATYPE_SGL = 4,
    UCP_DATATYPE_GENERIC = 7,
    UCP_DATATYPE_SHIFT = 3,
    UCP_DATATYPE_CLASS_MASK = (1 << UCP_DATATYPE_SHIFT) - 1
};

/* The buffer is an array of elements of this many bytes. */
#define ucp_dt_make_contig(element_size)                                                           \
    (UCP_DATATYPE_CONTIG + ((ucp_datatype_t)(element_size) << UCP_DATATYPE_SHIFT))

/* The buffer is an array of ucp_dt_iov_t. */
#define ucp_dt_make_iov() ((ucp_datatype_t)UCP_DATATYPE_IOV)

/* The buffer is a ucp_dt_local_sgl_t, or the remote side a ucp_dt_remote_sgl_t. */
#define ucp_dt_make_sgl() ((ucp_datatype_t)UCP_DATATYPE_SGL)

typedef struct ucp_dt_iov {
    void *buffer;
    size_t length; /* in bytes */
} ucp_dt_iov_t;

enum ucp_dt_local_sgl_field {
    UCP_DT_LOCAL_SGL_FIELD_BUFFERS = UCS_BIT(0),
    UCP_DT_LOCAL_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_LOCAL_SGL_FIELD_MEMHS = UCS_BIT(2),
    UCP_DT_LOCAL_SGL_FIELD_COUNTS = UCS_BIT(3),
    UCP_DT_LOCAL_SGL_FIELD_STRIDES = UCS_BIT(4)
};

/* Pieces of local memory, as arrays with one entry for each piece. */
typedef struct {
    uint64_t field_mask; /* enum ucp_dt_local_sgl_field */
    void *const *buffers;
    const size_t *lengths;
    const ucp_mem_h *memhs;
    const size_t *counts;
    const size_t *strides;
} ucp_dt_local_sgl_t;

enum ucp_dt_remote_sgl_field {
    UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS = UCS_BIT(0),
    UCP_DT_REMOTE_SGL_FIELD_LENGTHS = UCS_BIT(1),
    UCP_DT_REMOTE_SGL_FIELD_RKEYS = UCS_BIT(2)
};

/* Pieces of a peer's memory, in the same form. */
typedef struct {
    uint64_t field_mask; /* enum ucp_dt_remote_sgl_field */
    const uint64_t *remote_addrs;
    const size_t *lengths;
    const ucp_rkey_h *rkeys;
} ucp_dt_remote_sgl_t;

/* The caller's own serialisation. Offsets are into the packed bytes. */
typedef struct ucp_generic_dt_ops {
    /* These two begin an operation, and return the state that the others get. */
    void *(*start_pack)(void *context, const void *buffer, size_t count);
    void *(*start_unpack)(void *context, void *buffer, size_t count);
    size_t (*packed_size)(void *state);
    /* Returns how many bytes it wrote, which may be fewer than max_length. */
    size_t (*pack)(void *state, size_t offset, void *dest, size_t max_length);
    ucs_status_t (*unpack)(void *state, size_t offset, const void *src, size_t length);
    /* Runs once for each start. */
    void (*finish)(void *state);
} ucp_generic_dt_ops_t;

/* Makes a datatype from a copy of ops. context goes to start_pack and start_unpack. */
ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p);

/* Frees a generic datatype that no operation is using. It ignores the other classes. */
void ucp_dt_destroy(ucp_datatype_t datatype);

enum ucp_datatype_attr_field {
    UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE = UCS_BIT(0),
    UCP_DATATYPE_ATTR_FIELD_BUFFER = UCS_BIT(1),
    UCP_DATATYPE_ATTR_FIELD_COUNT = UCS_BIT(2)
};

typedef struct ucp_datatype_attr {
    uint64_t field_mask; /* enum ucp_datatype_attr_field */
    size_t packed_size;  /* out */
    const void *buffer;  /* in: needed unless the datatype is contiguous */
    size_t count;        /* in: 1 if not given */
} ucp_datatype_attr_t;

/* Tells how many bytes a buffer of this datatype packs into. */
ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr);

END_C_DECLS

#endif
