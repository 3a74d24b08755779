/* A user's buffer of any datatype and memory kind, seen as a sequence of bytes. */
#ifndef SKIFF_UCP_DATA_H
#define SKIFF_UCP_DATA_H

#include <ucp/api/ucp.h>
#include <uct/memory/copier.h>

#include <string.h>

struct ucp_generic_type {
    ucp_generic_dt_ops_t ops;
    void *context;
};

struct ucp_data {
    char *buffer; /* or the iov array */
    size_t length;
    uint8_t layout; /* an enum ucp_dt_type */
    bool is_mixed;  /* the parts are not all on place.device */
    struct skiff_place place;
    union {
        struct {
            const ucp_dt_iov_t *part; /* where the last access ended */
            size_t part_offset;
        };
        struct {
            /* Copies, since the user may destroy the datatype while it is in use. */
            union {
                __typeof__(((ucp_generic_dt_ops_t *)0)->pack) pack;
                __typeof__(((ucp_generic_dt_ops_t *)0)->unpack) unpack;
            };
            void (*finish)(void *state);
            void *state;
            char *bounce; /* collects what cannot be unpacked as it comes */
            size_t bounce_offset;
        };
    };
};

static inline ucp_datatype_t ucp_param_datatype(const ucp_request_param_t *param)
{
    return param->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE ? param->datatype
                                                            : ucp_dt_make_contig(1);
}

static inline bool ucp_param_says_host(const ucp_request_param_t *param)
{
    return (param->op_attr_mask & UCP_OP_ATTR_FIELD_MEMORY_TYPE) &&
           param->memory_type == UCS_MEMORY_TYPE_HOST;
}

/* Whether this is known to be contiguous host memory. If so, sets *length. */
static inline bool ucp_is_plain(const void *buffer, size_t count, const ucp_request_param_t *param,
                                size_t *length)
{
    const ucp_datatype_t datatype = ucp_param_datatype(param);

    return (datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG &&
           !__builtin_mul_overflow(count, datatype >> UCP_DATATYPE_SHIFT, length) &&
           (*length == 0 ||
            (buffer != NULL && (skiff_is_surely_host(buffer) || ucp_param_says_host(param))));
}

static inline void ucp_data_set_host(struct ucp_data *data, const void *buffer, size_t length)
{
    data->buffer = (char *)buffer;
    data->length = length;
    data->layout = UCP_DATATYPE_CONTIG;
    data->is_mixed = false;
    data->place.device = NULL;
    data->place.type = UCS_MEMORY_TYPE_HOST;
}

/* Contiguous memory of any kind. */
static inline void ucp_data_set(struct ucp_data *data, const void *buffer, size_t length)
{
    ucp_data_set_host(data, buffer, length);
    if (length != 0) {
        skiff_memory_detect(buffer, &data->place);
    }
}

/* Starts a generic datatype, to pack or to unpack. After a failure the data is empty. */
ucs_status_t ucp_data_open(struct ucp_data *data, const void *buffer, size_t count,
                           const ucp_request_param_t *param, bool to_receive);

/* Unpacks the bounce buffer up to `received`, and finishes a generic datatype. */
ucs_status_t ucp_data_close_generic(struct ucp_data *data, size_t received);

static inline bool ucp_data_is_generic(const struct ucp_data *data)
{
    return data->layout == UCP_DATATYPE_GENERIC;
}

static inline char *ucp_data_contiguous(const struct ucp_data *data)
{
    return data->layout == UCP_DATATYPE_CONTIG ? data->buffer : NULL;
}

/* The contiguous bytes at an offset below the length. Not for generic datatypes. */
char *ucp_data_span(struct ucp_data *data, size_t offset, size_t *length);

/* Copies between the data and host memory, and waits. Not for generic datatypes. */
ucs_status_t ucp_data_copy_now(struct skiff_copier *copier, struct ucp_data *data, size_t offset,
                               size_t length, char *host, bool into_data);

/*
 * Starts copies between data on a device and `other`, which is pinned or, unless the data is
 * mixed, on a device. `other` holds copy->length bytes for the data's bytes from `offset` on.
 */
struct ucp_data_copy {
    size_t offset;
    size_t length;
    char *other;
    bool into_data;
    bool needs_driver;
};

void ucp_data_copy_start(struct skiff_copier *copier, struct ucp_data *data,
                         const struct ucp_data_copy *copy, struct skiff_copy_group *group);

enum {
    UCP_TINY_BYTES = 16
};

/* Copies up to UCP_TINY_BYTES, with no call. */
static inline void ucp_copy_tiny(char *to, const char *from, size_t length)
{
    if (length >= 8) {
        memcpy(to, from, 8);
        memcpy(to + length - 8, from + length - 8, 8);
    } else if (length >= 4) {
        memcpy(to, from, 4);
        memcpy(to + length - 4, from + length - 4, 4);
    } else if (length != 0) {
        to[0] = from[0];
        to[length / 2] = from[length / 2];
        to[length - 1] = from[length - 1];
    }
}

static inline void ucp_copy_bytes(void *to, const void *from, size_t length)
{
    if (length <= UCP_TINY_BYTES) {
        ucp_copy_tiny(to, from, length);
    } else {
        memcpy(to, from, length);
    }
}

/*
 * Copies into a frame, whose lines another core has. On Zen 4 and later a string move takes whole
 * lines without fetching them, and the C library uses one only from 2 KiB.
 */
static inline void ucp_copy_to_frame(void *to, const void *from, size_t length)
{
#ifdef __x86_64__
    if (length >= 700 && length <= 4096 && __builtin_cpu_is("amd") &&
        __builtin_cpu_supports("avx512f")) {
        __asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(length) : : "memory");
        return;
    }
#endif
    ucp_copy_bytes(to, from, length);
}

#endif
