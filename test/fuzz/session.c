/* Implements session.h. */
#include "session.h"

#include <uct/wireup/handshake.h>

#include <unistd.h>

enum {
    REGION_BYTES = 30000,
    MARGIN = 256,
    MOST_CALLS = 32,
    MOST_RECORDS = 64,
    RENDEZVOUS_BYTES = 30000
};

enum call {
    TAG_SEND,
    TAG_SEND_SYNC,
    TAG_RECEIVE,
    STREAM_SEND,
    STREAM_RECEIVE,
    AM_SEND,
    PUT,
    GET,
    ATOMIC,
    FLUSH,
    FENCE,
    FETCH, /* as when the user has been away */
    AM_RECEIVE,
    CLOSE,
    STOP_READING,
    CALLS
};

typedef struct {
    char *bytes;
    size_t length;
    ucp_dt_iov_t iov[2];
    bool is_under_way;
    void *request;
} transfer_t;

static ucp_context_h context;
static ucp_worker_h worker;
static ucp_mem_h region;
static ucp_datatype_t generic_type;
static struct ucp_rkey peers_key;
static char memory[MARGIN + REGION_BYTES + MARGIN];

static struct session {
    ucp_ep_h ep; /* NULL after the close */
    transfer_t transfers[MOST_CALLS];
    size_t transfer_count;
    void *held; /* an active message's data */
    bool peer_reads;
} now;

static void *start_unpack(void *unused, void *buffer, size_t count)
{
    (void)unused, (void)count;
    return buffer;
}

static void *start_pack(void *unused, const void *buffer, size_t count)
{
    return start_unpack(unused, (void *)buffer, count);
}

static size_t packed_size(void *state)
{
    return ((transfer_t *)state)->length;
}

static size_t pack(void *state, size_t offset, void *to, size_t room)
{
    const size_t length = ucs_min(room, packed_size(state) - offset);

    REQUIRE(offset <= packed_size(state));
    memcpy(to, ((transfer_t *)state)->bytes + offset, length);
    return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length)
{
    REQUIRE(offset + length <= packed_size(state));
    memcpy(((transfer_t *)state)->bytes + offset, from, length);
    return UCS_OK;
}

static void finish(void *state)
{
    REQUIRE(((transfer_t *)state)->is_under_way);
}

static ucs_status_t handle(void *unused, const void *header, size_t header_length, void *data,
                           size_t length, const ucp_am_recv_param_t *param)
{
    const bool is_remote = param->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV;

    (void)unused;
    /* Reads all that the handler may. */
    skiff_checksum(header_length != 0 ? header : "", header_length);
    skiff_checksum(data, is_remote ? 0 : length);
    if (now.held != NULL || !(is_remote || (param->recv_attr & UCP_AM_RECV_ATTR_FLAG_DATA)))
        return UCS_OK;
    now.held = data;
    return UCS_INPROGRESS;
}

void fuzz_set_up(void)
{
    const ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size, pack, unpack, finish};
    const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                       UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                         .address = memory + MARGIN,
                                         .length = REGION_BYTES};

    setenv("UCX_RNDV_THRESH", "10000", 1);
    setenv("UCX_UNEXPECTED_BUDGET", "100K", 1);
    context = test_context_new(UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                   UCP_FEATURE_RMA | UCP_FEATURE_AMO64,
                               NULL);
    worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);
    skiff_port_retire(&worker->port); /* so that an input always does the same */
    CHECK_OK(ucp_mem_map(context, &params, &region));
    CHECK_OK(ucp_dt_create_generic(&ops, NULL, &generic_type));
    peers_key.region = (struct ucp_region_description){
        .access = region->access, .length = RENDEZVOUS_BYTES, .offer.kind = SKIFF_OFFER_HOST};
    for (unsigned id = 0; id < 2; id++) {
        const ucp_am_handler_param_t param = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID |
                                                            UCP_AM_HANDLER_PARAM_FIELD_CB |
                                                            UCP_AM_HANDLER_PARAM_FIELD_FLAGS,
                                              .id = id,
                                              .flags = id == 1 ? UCP_AM_FLAG_PERSISTENT_DATA : 0,
                                              .cb = handle};

        CHECK_OK(ucp_worker_set_am_recv_handler(worker, &param));
    }
}

static void end_transfer(transfer_t *transfer)
{
    REQUIRE(transfer->is_under_way && transfer->bytes[transfer->length] == '!');
    transfer->is_under_way = false;
    free(transfer->bytes);
}

static void on_end(void *request, ucs_status_t status, void *transfer)
{
    REQUIRE(status != UCS_INPROGRESS);
    end_transfer(transfer);
    ucp_request_free(request);
}

static void on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                   void *transfer)
{
    REQUIRE(status != UCS_OK || info->length <= packed_size(transfer));
    on_end(request, status, transfer);
}

static void on_length(void *request, ucs_status_t status, size_t length, void *transfer)
{
    on_tag(request, status, &(ucp_tag_recv_info_t){.length = length}, transfer);
}

static ucs_status_ptr_t start(enum call call, void *buffer, size_t count,
                              ucp_request_param_t *param)
{
    static uint64_t word;
    void *held = now.held;
    ucp_ep_h ep = now.ep;
    size_t length;

    switch (call) {
    case TAG_SEND:
        return ucp_tag_send_nbx(ep, buffer, count, 0, param);
    case TAG_SEND_SYNC:
        return ucp_tag_send_sync_nbx(ep, buffer, count, 0, param);
    case TAG_RECEIVE:
        param->cb.recv = on_tag;
        return ucp_tag_recv_nbx(worker, buffer, count, 0, 1, param);
    case STREAM_SEND:
        return ucp_stream_send_nbx(ep, buffer, count, param);
    case STREAM_RECEIVE:
        param->cb.recv_stream = on_length;
        param->flags = now.transfer_count % 2 ? UCP_STREAM_RECV_FLAG_WAITALL : 0;
        return ucp_stream_recv_nbx(ep, buffer, count, &length, param);
    case AM_SEND:
        return ucp_am_send_nbx(ep, 0, NULL, 0, buffer, count, param);
    case PUT:
        return ucp_put_nbx(ep, buffer, count, 0, &peers_key, param);
    case GET:
        return ucp_get_nbx(ep, buffer, count, 0, &peers_key, param);
    case ATOMIC:
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        param->datatype = ucp_dt_make_contig(sizeof(word));
        param->reply_buffer = &word;
        return ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, &word, 1, 0, &peers_key, param);
    case FLUSH:
        return ucp_ep_flush_nbx(ep, param);
    case FENCE:
        return UCS_STATUS_PTR(ucp_worker_fence(worker));
    case FETCH:
        skiff_port_alert(&worker->port, SKIFF_ATTENTION_TICK);
        return NULL;
    case AM_RECEIVE:
        now.held = NULL;
        param->cb.recv_am = on_length;
        return held != NULL ? ucp_am_recv_data_nbx(worker, held, buffer, count, param) : NULL;
    case CLOSE:
        now.ep = NULL;
        return ucp_ep_close_nbx(ep, param);
    default:
        now.peer_reads = !now.peer_reads;
        return NULL;
    }
}

static void call_as_user(enum call call, uint8_t shape)
{
    static const size_t lengths[] = {0, 8, 100, RENDEZVOUS_BYTES};
    const size_t length = lengths[shape % 4];
    transfer_t *transfer = &now.transfers[now.transfer_count];
    char *bytes = calloc(1, length + 1);
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                                     UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_FLAGS,
                                 .cb.send = on_end,
                                 .user_data = transfer};
    const struct {
        ucp_datatype_t type;
        void *buffer;
        size_t count;
    } layouts[] = {{ucp_dt_make_contig(1), bytes, length},
                   {ucp_dt_make_contig(4), bytes, length / 4},
                   {ucp_dt_make_iov(), transfer->iov, 2},
                   {generic_type, transfer, 1}},
      *layout = &layouts[shape / 4 % 4];

    REQUIRE(bytes != NULL);
    bytes[length] = '!';
    *transfer = (transfer_t){
        bytes, length, {{bytes, length / 2}, {bytes + length / 2, length / 2}}, true, NULL};
    param.datatype = layout->type;
    transfer->request = start(call, layout->buffer, layout->count, &param);
    now.transfer_count++;
    if (!UCS_PTR_IS_PTR(transfer->request))
        end_transfer(transfer);
}

static void send_record(input_t *input, unsigned type, int fd)
{
    static char bytes[UINT16_MAX + 1];
    const uint64_t key = region->key;
    uint16_t length;

    input_take(input, &length, sizeof(length));
    const size_t given = input_byte(input);
    memset(bytes, 0, length);
    input_take(input, bytes, given);
    for (char *word = bytes; word + sizeof(key) <= bytes + given; word++) {
        int32_t offset;

        memcpy(&offset, word + 4, sizeof(offset));
        const uint64_t address = (uintptr_t)region->address + offset;
        if (memcmp(word, "REGION_K", 8) == 0 || memcmp(word, "ADDR", 4) == 0)
            memcpy(word, word[0] == 'R' ? &key : &address, sizeof(key));
    }
    peer_send(fd, type, bytes, length);
}

static int begin(void)
{
    int pair[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
    skiff_service_lock();
    struct skiff_link *link = skiff_link_new(&worker->port);
    REQUIRE(skiff_handshake_begin(link) == UCS_OK);
    REQUIRE(skiff_watch_open(&link->socket, pair[1], 0, NULL) == UCS_OK);
    peer_join(link);
    skiff_handshake_succeed(link);
    skiff_watch_change(&link->socket, 0);
    skiff_service_unlock();
    ucp_worker_progress(worker);
    now = (struct session){.ep = link->owner, .peer_reads = true};
    now.ep->is_users = true;
    return pair[0];
}

/* The link goes with the first endpoint on the worker's list. */
static struct ucp_ep *live_ep(void)
{
    struct ucp_ep *ep = ucs_list_head(&worker->eps, struct ucp_ep, in_worker);

    return !ucs_list_is_empty(&worker->eps) && ep->link != NULL ? ep : NULL;
}

static void settle(int fd)
{
    do {
        if (now.peer_reads && live_ep() != NULL)
            peer_read_all(fd);
    } while (ucp_worker_progress(worker) != 0);
}

static void end(int fd)
{
    static const char zeros[MARGIN];
    ucp_tag_recv_info_t info;
    ucp_tag_message_h message;

    if (live_ep() != NULL)
        skiff_link_report_loss(live_ep()->link, UCS_ERR_CONNECTION_RESET);
    settle(fd);
    close(fd);
    if (now.held != NULL)
        ucp_am_data_release(worker, now.held);
    while ((message = ucp_tag_probe_nb(worker, 0, 0, 1, &info)) != NULL)
        WAIT(worker, ucp_tag_msg_recv_nbx(worker, NULL, 0, message, &test_plain));
    for (size_t i = 0; i < now.transfer_count; i++) {
        if (now.transfers[i].is_under_way)
            ucp_request_cancel(worker, now.transfers[i].request);
    }
    /* An active message may have handed the endpoint back after its close. */
    struct ucp_ep *ep = ucs_list_head(&worker->eps, struct ucp_ep, in_worker);
    if (!ucs_list_is_empty(&worker->eps) && ep->is_users)
        WAIT(worker, ucp_ep_close_nbx(ep, &test_plain));
    settle(-1);

    for (size_t i = 0; i < now.transfer_count; i++)
        REQUIRE(!now.transfers[i].is_under_way);
    REQUIRE(ucs_list_is_empty(&worker->eps) && ucs_list_is_empty(&worker->kept));
    REQUIRE(worker->unexpected_bytes == 0 && worker->queued_am_bytes == 0);
    REQUIRE(memcmp(memory, zeros, MARGIN) == 0);
    REQUIRE(memcmp(memory + MARGIN + REGION_BYTES, zeros, MARGIN) == 0);
    /* The next input finds the same ids. */
    for (size_t i = 0; i < worker->id_count; i++)
        REQUIRE(worker->ids[i].request == NULL);
    worker->id_count = worker->first_free_id = 0;
}

void fuzz_one(input_t *input)
{
    const int fd = begin();

    for (int records = 0; input->left > 0 && records < MOST_RECORDS; records++) {
        const uint8_t type = input_byte(input);

        if (type < 0x80 && live_ep() != NULL)
            send_record(input, type, fd);
        else if (type >= 0x80 && now.ep != NULL && now.transfer_count < MOST_CALLS)
            call_as_user((type - 0x80) % CALLS, input_byte(input));
        settle(fd);
    }
    end(fd);
}
