/* Datatypes, and walking a user's buffer by them. */
#include "data.h"

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#include <stdlib.h>

static struct ucp_generic_type *generic_type_of(ucp_datatype_t datatype)
{
    return (struct ucp_generic_type *)(uintptr_t)(datatype & ~(uint64_t)UCP_DATATYPE_CLASS_MASK);
}

ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *ops, void *context,
                                   ucp_datatype_t *datatype_p)
{
    struct ucp_generic_type *type;

    if (ops == NULL || datatype_p == NULL) {
        ucs_error("ucp_dt_create_generic needs the operations and a place for the result");
        return UCS_ERR_INVALID_PARAM;
    }
    type = malloc(sizeof(*type));
    if (type == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *type = (struct ucp_generic_type){*ops, context};
    *datatype_p = (uintptr_t)type | UCP_DATATYPE_GENERIC;
    return UCS_OK;
}

void ucp_dt_destroy(ucp_datatype_t datatype)
{
    if ((datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_GENERIC) {
        free(generic_type_of(datatype));
    }
}

ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr)
{
    const ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE |
                                                       UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                       .datatype = datatype};
    const size_t count = attr->field_mask & UCP_DATATYPE_ATTR_FIELD_COUNT ? attr->count : 1;
    struct ucp_data data;
    ucs_status_t status;

    if (!(attr->field_mask & UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE)) {
        return UCS_OK;
    }
    if ((datatype & UCP_DATATYPE_CLASS_MASK) == UCP_DATATYPE_CONTIG) {
        attr->packed_size = count * (datatype >> UCP_DATATYPE_SHIFT);
        return UCS_OK;
    }
    if (!(attr->field_mask & UCP_DATATYPE_ATTR_FIELD_BUFFER)) {
        ucs_error("ucp_dt_query needs the buffer to size an iov or generic datatype");
        return UCS_ERR_INVALID_PARAM;
    }
    status = ucp_data_open(&data, attr->buffer, count, &param, false);
    attr->packed_size = data.length;
    return ucp_data_is_generic(&data) ? ucp_data_close_generic(&data, 0) : status;
}

static ucs_status_t refuse(const char *cause)
{
    ucs_error("%s", cause);
    return UCS_ERR_INVALID_PARAM;
}

static ucs_status_t open_iov(struct ucp_data *data, const ucp_dt_iov_t *parts, size_t count,
                             bool is_host)
{
    size_t total = 0;
    bool has_host_part = false;

    for (size_t i = 0; i < count; i++) {
        struct skiff_place place = {0};

        if (parts[i].length == 0) {
            continue;
        }
        if (parts[i].buffer == NULL || __builtin_add_overflow(total, parts[i].length, &total)) {
            return refuse("a part of the iov is NULL, or the lengths add up past SIZE_MAX");
        }
        if (!is_host) {
            skiff_memory_detect(parts[i].buffer, &place);
        }
        if (place.device == NULL) {
            has_host_part = true;
        } else if (data->place.device == NULL) {
            data->place = place;
        } else if (place.device != data->place.device) {
            data->is_mixed = true;
        }
    }
    data->is_mixed |= has_host_part && data->place.device != NULL;
    data->layout = UCP_DATATYPE_IOV;
    data->length = total;
    data->part = parts;
    data->part_offset = 0;
    return UCS_OK;
}

static void open_generic(struct ucp_data *data, const struct ucp_generic_type *type, size_t count,
                         bool to_receive)
{

    data->layout = UCP_DATATYPE_GENERIC;
    if (to_receive) {
        data->unpack = type->ops.unpack;
    } else {
        data->pack = type->ops.pack;
    }
    data->finish = type->ops.finish;
    data->bounce = NULL;
    data->state = to_receive ? type->ops.start_unpack(type->context, data->buffer, count)
                             : type->ops.start_pack(type->context, data->buffer, count);
    data->length = type->ops.packed_size(data->state);
}

ucs_status_t ucp_data_open(struct ucp_data *data, const void *buffer, size_t count,
                           const ucp_request_param_t *param, bool to_receive)
{
    const ucp_datatype_t datatype = ucp_param_datatype(param);
    size_t length;

    ucp_data_set_host(data, buffer, 0);
    switch (datatype & UCP_DATATYPE_CLASS_MASK) {
    case UCP_DATATYPE_CONTIG:
        if (__builtin_mul_overflow(count, datatype >> UCP_DATATYPE_SHIFT, &length)) {
            return refuse("the count times the datatype's size is past SIZE_MAX");
        }
        if (buffer == NULL && length != 0) {
            return refuse("the buffer is NULL, but its length is not 0");
        }
        (ucp_param_says_host(param) ? ucp_data_set_host : ucp_data_set)(data, buffer, length);
        return UCS_OK;
    case UCP_DATATYPE_IOV:
        if (buffer == NULL && count != 0) {
            return refuse("the iov array is NULL, but its count is not 0");
        }
        return open_iov(data, buffer, count, ucp_param_says_host(param));
    case UCP_DATATYPE_GENERIC:
        open_generic(data, generic_type_of(datatype), count, to_receive);
        return UCS_OK;
    case UCP_DATATYPE_SGL:
        ucs_error("the SGL datatype is not supported; use one operation for each part");
        return UCS_ERR_UNSUPPORTED;
    default:
        return refuse("the datatype is not contiguous, iov or generic");
    }
}

ucs_status_t ucp_data_close_generic(struct ucp_data *data, size_t received)
{

    ucs_status_t status = UCS_OK;

    if (data->bounce != NULL && received > data->bounce_offset) {
        status = data->unpack(data->state, data->bounce_offset, data->bounce,
                              received - data->bounce_offset);
    }
    free(data->bounce);
    data->layout = UCP_DATATYPE_CONTIG;
    data->finish(data->state);
    return status;
}

char *ucp_data_span(struct ucp_data *data, size_t offset, size_t *length)
{
    if (data->layout == UCP_DATATYPE_CONTIG) {
        *length = data->length - offset;
        return data->buffer + offset;
    }
    while (offset < data->part_offset) {
        data->part_offset -= (--data->part)->length;
    }
    while (offset - data->part_offset >= data->part->length) {
        data->part_offset += (data->part++)->length;
    }
    *length = data->part->length - (offset - data->part_offset);
    return (char *)data->part->buffer + (offset - data->part_offset);
}

/* The next step of a copy, and the device that its part of the data is on. */
static struct skiff_device *next_step(struct ucp_data *data, const struct ucp_data_copy *whole,
                                      size_t done, struct skiff_copy *step)
{
    char *span = ucp_data_span(data, whole->offset + done, &step->length);
    struct skiff_place place;

    step->length = ucs_min(step->length, whole->length - done);
    step->to = whole->into_data ? span : whole->other + done;
    step->from = whole->into_data ? whole->other + done : span;
    if (!data->is_mixed) {
        return data->place.device;
    }
    skiff_memory_detect(span, &place);
    return place.device;
}

static void copy_host_parts(struct ucp_data *data, size_t offset, size_t length, char *host,
                            bool into_data)
{
    size_t room;
    char *span = ucp_data_span(data, offset, &room);

    for (const ucp_dt_iov_t *part = data->part; room < length;
         span = part->buffer, room = part->length) {
        ucp_copy_bytes(into_data ? span : host, into_data ? host : span, room);
        host += room;
        length -= room;
        data->part_offset += part->length;
        data->part = ++part;
    }
    ucp_copy_bytes(into_data ? span : host, into_data ? host : span, length);
}

ucs_status_t ucp_data_copy_now(struct skiff_copier *copier, struct ucp_data *data, size_t offset,
                               size_t length, char *host, bool into_data)
{
    const struct ucp_data_copy whole = {offset, length, host, into_data, false};
    ucs_status_t status = UCS_OK;
    struct skiff_copy step;

    if (data->layout == UCP_DATATYPE_IOV && data->place.device == NULL && length != 0) {
        copy_host_parts(data, offset, length, host, into_data);
        return UCS_OK;
    }
    for (size_t done = 0; done < length && status == UCS_OK; done += step.length) {
        struct skiff_device *device = next_step(data, &whole, done, &step);

        if (device == NULL) {
            ucp_copy_bytes(step.to, step.from, step.length);
        } else {
            status = skiff_copier_copy_now(copier, device, step.to, step.from, step.length);
        }
    }
    return status;
}

void ucp_data_copy_start(struct skiff_copier *copier, struct ucp_data *data,
                         const struct ucp_data_copy *copy, struct skiff_copy_group *group)
{
    struct skiff_copy step = {.needs_driver = copy->needs_driver, .group = group};

    for (size_t done = 0; done < copy->length; done += step.length) {
        struct skiff_device *device = next_step(data, copy, done, &step);

        if (device == NULL) {
            memcpy(step.to, step.from, step.length);
        } else {
            skiff_copier_submit(copier, device, &step);
        }
    }
}
