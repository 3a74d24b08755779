/*
 * io_demo's traffic. Each step is an active message; data rides in it, or follows by tag.
 *
 *   HELLO      -> <- HELLO
 *   READ       -> <- READ_DATA
 *   WRITE_DATA -> <- WRITTEN
 */
#include "io_demo.h"

#include <ucs/sys/math.h>

#include <inttypes.h>
#include <sys/random.h>

#define MESSAGE_ID 77

enum step {
    HELLO,
    READ_REQUEST,
    READ_DATA,
    WRITE_DATA,
    WRITTEN
};

struct header {
    uint64_t step;
    uint64_t tag; /* also determines the data */
    uint64_t size;
    uint64_t chunk; /* 0 if the data rides in the active message */
};

/* One step, at either end. Finished ones are kept for their buffers. */
struct transfer {
    ucs_list_link_t in_list;
    struct connection *connection;
    struct header header;
    bool receives;
    char *buffer;
    size_t room;
    ucp_mem_h mapping;
    ucs_status_ptr_t *requests;
    size_t request_count, finished;
};

UCS_LIST_HEAD(io_connections);
uint64_t io_completed[2], io_buffers;

static struct link own = {.socket = -1};
static UCS_LIST_HEAD(active);
static UCS_LIST_HEAD(spare);
static uint64_t next_tag;

static bool has_data(const struct header *header)
{
    return header->step == READ_DATA || header->step == WRITE_DATA;
}

static void fail(struct connection *connection, ucs_status_t status)
{
    if (connection->status == UCS_OK)
        connection->status = status;
}

static void release_buffer(struct transfer *transfer)
{
    if (transfer->mapping != NULL)
        bench_check(ucp_mem_unmap(own.context, transfer->mapping), "unmap a buffer");
    memory_free(io.memory, transfer->buffer);
}

static void grow_buffer(struct transfer *transfer, size_t size)
{
    io_buffers += transfer->buffer == NULL;
    release_buffer(transfer);
    transfer->room = ucs_max(size, io.most);
    transfer->buffer = memory_allocate(io.memory, transfer->room);
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = transfer->buffer,
                                   .length = transfer->room};
    if (io.maps)
        bench_check(ucp_mem_map(own.context, &params, &transfer->mapping), "map a buffer");
}

static struct transfer *begin(struct connection *connection, struct header header, bool receives)
{
    struct transfer *transfer = ucs_list_is_empty(&spare)
                                    ? tool_zeros(sizeof(*transfer))
                                    : ucs_list_extract_head(&spare, struct transfer, in_list);
    size_t chunks = has_data(&header) && header.chunk != 0 ? header.size / header.chunk + 1 : 0;

    if (has_data(&header) && transfer->room < header.size)
        grow_buffer(transfer, header.size);
    transfer->connection = connection;
    transfer->header = header;
    transfer->receives = receives;
    transfer->requests = tool_zeros((chunks + 1) * sizeof(*transfer->requests));
    transfer->request_count = transfer->finished = 0;
    ucs_list_add_tail(&active, &transfer->in_list);
    return transfer;
}

static void track(struct transfer *transfer, ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        transfer->requests[transfer->request_count++] = request;
    else
        fail(transfer->connection, UCS_PTR_RAW_STATUS(request));
}

static ucp_request_param_t params_of(const struct transfer *transfer)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     transfer->mapping != NULL ? UCP_OP_ATTR_FIELD_MEMH : 0,
                                 .memh = transfer->mapping};
}

static void post_chunks(struct transfer *transfer)
{
    const struct header *header = &transfer->header;
    const ucp_request_param_t params = params_of(transfer);

    for (size_t at = 0; has_data(header) && header->chunk != 0 && at < header->size;
         at += header->chunk) {
        size_t size = ucs_min(header->chunk, header->size - at);
        char *data = transfer->buffer + at;

        track(transfer,
              transfer->receives
                  ? ucp_tag_recv_nbx(own.worker, data, size, header->tag, UINT64_MAX, &params)
                  : ucp_tag_send_nbx(transfer->connection->ep, data, size, header->tag, &params));
    }
}

/* Bytes that depend on the operation and on their place. The caller frees them. */
static uint64_t *expected_data(const struct header *header)
{
    uint64_t *words = bench_allocate(header->size + sizeof(*words));

    for (size_t i = 0; i * sizeof(*words) < header->size; i++) {
        words[i] = (header->tag * (IO_MAX_SIZE + 1) + i) * UINT64_C(0x9e3779b97f4a7c15);
        words[i] ^= words[i] >> 32;
    }
    return words;
}

static void validate(const struct transfer *transfer)
{
    const struct header *header = &transfer->header;
    unsigned char *expected = (unsigned char *)expected_data(header);
    unsigned char *actual = bench_allocate(header->size);

    memory_copy(io.memory, actual, transfer->buffer, header->size);
    for (size_t at = 0; at < header->size; at++)
        if (actual[at] != expected[at])
            bench_fail("data corruption from %s: byte %zu of %" PRIu64 " is 0x%02x, expected 0x%02x"
                       " (both ends need -q)",
                       transfer->connection->name, at, header->size, actual[at], expected[at]);
    free(expected);
    free(actual);
}

static void send_step(struct connection *connection, struct header header, enum step step)
{
    header.step = step;
    struct transfer *transfer = begin(connection, header, false);
    bool rides = has_data(&header) && header.chunk == 0;
    ucp_request_param_t params = rides ? params_of(transfer) : (ucp_request_param_t){0};

    if (has_data(&header) && io.validates) {
        uint64_t *data = expected_data(&header);
        memory_copy(io.memory, transfer->buffer, data, header.size);
        free(data);
    }
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    params.flags = UCP_AM_SEND_FLAG_REPLY;
    track(transfer,
          ucp_am_send_nbx(connection->ep, MESSAGE_ID, &transfer->header, sizeof(header),
                          rides ? transfer->buffer : NULL, rides ? header.size : 0, &params));
    post_chunks(transfer);
}

void io_request(struct connection *connection, enum operation operation, size_t size)
{
    struct header header = {
        .tag = next_tag++, .size = size, .chunk = io.by_active_message ? 0 : io.chunk};

    if (connection->outstanding++ == 0)
        connection->since = bench_now();
    send_step(connection, header, operation == READ ? READ_REQUEST : WRITE_DATA);
}

static void count(struct connection *connection, enum operation operation, size_t size)
{
    connection->recent[operation].operations++;
    connection->recent[operation].bytes += size;
    connection->outstanding -= connection->server != NULL;
    connection->since = bench_now();
    io_completed[operation]++;
    if (io.verbose)
        io_log("DEMO", "%s of %zu bytes with %s", operation == READ ? "read" : "write", size,
               connection->name);
}

static void take_step(const struct transfer *transfer)
{
    struct connection *connection = transfer->connection;
    const struct header *header = &transfer->header;

    if (has_data(header) && io.validates)
        validate(transfer);
    if (header->step == HELLO)
        connection->is_up = true;
    else
        count(connection, header->step <= READ_DATA ? READ : WRITE, header->size);
    if (connection->server == NULL)
        send_step(connection, *header, header->step + (header->step != HELLO));
}

static bool makes_sense(const struct connection *connection, const struct header *header,
                        size_t length)
{
    bool is_answer = header->step == READ_DATA || header->step == WRITTEN;

    return header->step == HELLO ||
           (header->step <= WRITTEN && header->size - 1 < IO_MAX_SIZE &&
            (connection->server != NULL ? is_answer && connection->outstanding > 0 : !is_answer) &&
            (header->chunk == 0 ? !has_data(header) || length == header->size
                                : header->size / header->chunk <= IO_MAX_CHUNKS));
}

static ucs_status_t on_message(void *arg, const void *packed, size_t packed_size, void *data,
                               size_t length, const ucp_am_recv_param_t *message)
{
    struct header header = {.step = UINT64_MAX};

    (void)arg;
    if (!(message->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP))
        return UCS_OK;
    struct connection *connection;
    ucs_list_for_each(connection, &io_connections, in_all) {
        if (connection->ep != message->reply_ep)
            continue;
        if (packed_size == sizeof(header))
            memcpy(&header, packed, sizeof(header));
        if (!makes_sense(connection, &header, length)) {
            fail(connection, UCS_ERR_INVALID_PARAM);
            break;
        }
        struct transfer *transfer = begin(connection, header, true);
        const ucp_request_param_t params = params_of(transfer);
        if (!has_data(&header) || header.chunk != 0)
            post_chunks(transfer);
        else if (message->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV)
            track(transfer,
                  ucp_am_recv_data_nbx(own.worker, data, transfer->buffer, length, &params));
        else
            memory_copy(io.memory, transfer->buffer, data, length);
    }
    return UCS_OK;
}

static bool has_finished(struct transfer *transfer)
{
    for (; transfer->finished < transfer->request_count; transfer->finished++) {
        ucs_status_t status = ucp_request_check_status(transfer->requests[transfer->finished]);

        if (status == UCS_INPROGRESS)
            return false;
        fail(transfer->connection, status);
        ucp_request_free(transfer->requests[transfer->finished]);
    }
    return true;
}

static void retire(struct transfer *transfer)
{
    free(transfer->requests);
    ucs_list_del(&transfer->in_list);
    ucs_list_add_head(&spare, &transfer->in_list);
}

void io_progress(void)
{
    struct transfer *transfer, *following;

    own.sleeps = ucs_list_is_empty(&active);
    link_progress(&own);
    ucs_list_for_each_safe(transfer, following, &active, in_list) {
        if (!has_finished(transfer))
            continue;
        if (transfer->receives && transfer->connection->status == UCS_OK)
            take_step(transfer);
        retire(transfer);
    }
}

static void on_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    fail(arg, status);
}

void io_connect(struct connection *connection, ucp_ep_params_t params)
{
    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler = (ucp_err_handler_t){on_error, connection};
    connection->since = bench_now();
    connection->status = ucp_ep_create(own.worker, &params, &connection->ep);
    if (connection->status != UCS_OK)
        connection->ep = NULL;
    else if (connection->server != NULL)
        send_step(connection, (struct header){0}, HELLO);
}

void io_disconnect(struct connection *connection)
{
    const ucp_request_param_t force = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                       .flags = UCP_EP_CLOSE_FLAG_FORCE};
    struct transfer *transfer, *following;
    ucp_ep_h ep = connection->ep;

    connection->ep = NULL;
    if (ep != NULL)
        link_wait(&own, ucp_ep_close_nbx(ep, &force));
    ucs_list_for_each_safe(transfer, following, &active, in_list) {
        if (transfer->connection != connection)
            continue;
        for (size_t i = transfer->finished; i < transfer->request_count; i++)
            ucp_request_cancel(own.worker, transfer->requests[i]);
        while (!has_finished(transfer))
            link_progress(&own);
        retire(transfer);
    }
    connection->is_up = false;
    connection->outstanding = 0;
    connection->status = UCS_OK;
    connection->since = bench_now();
}

ucp_worker_h io_open(void)
{
    const ucp_am_handler_param_t handler = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                          UCP_AM_HANDLER_PARAM_FIELD_CB,
                                            .id = MESSAGE_ID,
                                            .cb = on_message};

    /* The tags of different clients must not meet at a server. */
    if (getrandom(&next_tag, sizeof(next_tag), 0) < 0)
        bench_fail("cannot get random bytes");
    tool_need_memory(io.memory);
    own.client_id = io.client_id;
    own.closing = true; /* Each connection has a status of its own, so no error is fatal. */
    link_create_worker(&own, &(struct bench_case){.pattern = pattern_named("stream"),
                                                  .messaging = BY_ACTIVE_MESSAGE,
                                                  .wakeup = true});
    bench_check(ucp_worker_set_am_recv_handler(own.worker, &handler), "set a handler");
    return own.worker;
}

void io_close(void)
{
    ucp_worker_destroy(own.worker);
    while (!ucs_list_is_empty(&spare)) {
        struct transfer *transfer = ucs_list_extract_head(&spare, struct transfer, in_list);
        release_buffer(transfer);
        free(transfer);
    }
    ucp_cleanup(own.context);
}
