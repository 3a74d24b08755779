/* Patterned tagged messages, recording callbacks and mapped regions. */
#include "steps.h"

#include <sys/mman.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

#define MAX_PACKED_KEY 1024
#define NO_INFO        "immediate_completion_can_be_refused_or_demanded"

outcome_t legacy;

static void record_send(void *request, ucs_status_t status, void *user_data)
{
    outcome_t *outcome = user_data;

    CHECK(request != NULL);
    outcome->calls++;
    outcome->status = status;
}

static void record_receive(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                           void *user_data)
{
    CHECK(info != NULL);
    ((outcome_t *)user_data)->info = *info;
    record_send(request, status, user_data);
}

static void record_data(void *request, ucs_status_t status, size_t length, void *user_data)
{
    ((outcome_t *)user_data)->info.length = length;
    record_send(request, status, user_data);
}

void legacy_sent(void *request, ucs_status_t status)
{
    record_send(request, status, &legacy);
}

void legacy_received(void *request, ucs_status_t status, ucp_tag_recv_info_t *info)
{
    record_receive(request, status, info, &legacy);
}

ucp_request_param_t on_send(outcome_t *outcome)
{
    return (ucp_request_param_t){.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
                                 .cb.send = record_send,
                                 .user_data = outcome};
}

ucp_request_param_t on_receive(outcome_t *outcome)
{
    ucp_request_param_t param = on_send(outcome);

    param.op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
    param.cb.recv = record_receive;
    param.recv_info.tag_info = &outcome->info;
    /* One defect must not fail every case: where only callbacks get the tag, ask for them. */
    if (suite_known_defect(NO_INFO) != NULL && strcmp(suite_case->name, NO_INFO) != 0)
        param.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    return param;
}

ucp_request_param_t on_data(outcome_t *outcome)
{
    ucp_request_param_t param = on_receive(outcome);

    param.op_attr_mask &= ~UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    param.cb.recv_am = record_data;
    param.recv_info.length = &outcome->info.length;
    return param;
}

ucp_request_param_t with_flags(uint32_t flags)
{
    return (ucp_request_param_t){.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = flags};
}

message_t *message_new(ucp_tag_t tag, size_t length, uint64_t seed)
{
    message_t *message = malloc(sizeof(*message));

    CHECK(message != NULL);
    *message = (message_t){.buffer = test_buffer_new(TEST_HOST, length), .tag = tag};
    test_buffer_fill(&message->buffer, seed);
    return message;
}

void message_free(message_t *message)
{
    test_buffer_free(&message->buffer);
    free(message);
}

message_t *start_send(test_peer_t *peer, ucp_tag_t tag, size_t length)
{
    message_t *message = message_new(tag, length, tag);
    ucp_request_param_t param = on_send(&message->outcome);

    message->request = ucp_tag_send_nbx(peer->ep, message->buffer.data, length, tag, &param);
    CHECK_EQ(0, message->outcome.calls);
    return message;
}

message_t *start_receive(test_peer_t *peer, ucp_tag_t tag, size_t length)
{
    message_t *message = message_new(tag, length, BLANK);
    ucp_request_param_t param = on_receive(&message->outcome);

    message->request =
        ucp_tag_recv_nbx(peer->worker, message->buffer.data, length, tag, EXACT_TAG, &param);
    return message;
}

static void await_success(test_peer_t *peer, message_t *message)
{
    if (UCS_PTR_IS_PTR(message->request))
        PROGRESS_UNTIL(peer->worker, message->outcome.calls > 0);
    WAIT_OK(peer->worker, message->request);
    CHECK_EQ(message->request != NULL, message->outcome.calls);
    CHECK_OK(message->outcome.status);
}

void finish_send(test_peer_t *peer, message_t *message)
{
    if (message == NULL)
        return;
    await_success(peer, message);
    /* A library that still reads the buffer now delivers wrong bytes. */
    explicit_bzero(message->buffer.data, message->buffer.length);
    message_free(message);
}

void finish_receive(test_peer_t *peer, message_t *message)
{
    if (message == NULL)
        return;
    await_success(peer, message);
    CHECK_EQ(message->tag, message->outcome.info.sender_tag);
    CHECK_EQ(message->buffer.length, message->outcome.info.length);
    CHECK(test_buffer_matches(&message->buffer, message->tag));
    message_free(message);
}

bool is_pending(ucs_status_ptr_t request)
{
    return UCS_PTR_IS_PTR(request) && ucp_request_check_status(request) == UCS_INPROGRESS;
}

void await_arrival(test_peer_t *peer, ucp_tag_t tag)
{
    ucp_tag_recv_info_t info;

    PROGRESS_UNTIL(peer->worker, ucp_tag_probe_nb(peer->worker, tag, EXACT_TAG, 0, &info) != NULL);
}

void flush(test_peer_t *peer)
{
    WAIT_OK(peer->worker, ucp_ep_flush_nbx(peer->ep, &test_plain));
}

void close_by_force(test_peer_t *peer)
{
    ucp_request_param_t force = with_flags(UCP_EP_CLOSE_FLAG_FORCE);

    /* The status may repeat the endpoint's error. */
    WAIT(peer->worker, ucp_ep_close_nbx(peer->ep, &force));
    peer->ep = NULL;
}

static int saved_output;

void watch_log(void)
{
    int log = memfd_create("log", MFD_CLOEXEC);

    ucs_log_flush();
    fflush(stdout);
    saved_output = dup(STDOUT_FILENO);
    CHECK_EQ(STDOUT_FILENO, dup2(log, STDOUT_FILENO));
    close(log);
}

const char *watched_log(void)
{
    static char text[4096];

    ucs_log_flush(); /* a repeated message is only counted until then */
    fflush(stdout);
    ssize_t length = pread(STDOUT_FILENO, text, sizeof(text) - 1, 0);
    CHECK_EQ(STDOUT_FILENO, dup2(saved_output, STDOUT_FILENO));
    close(saved_output);
    CHECK(length >= 0);
    text[length] = '\0';
    fputs(text, stdout);
    return text;
}

void round_trip(test_peer_t *peer)
{
    const ucp_tag_t tag = 0x7419 << 16;
    message_t *receive = start_receive(peer, tag, 8);

    finish_send(peer, start_send(peer, tag, 8));
    finish_receive(peer, receive);
    flush(peer);
    test_peer_barrier(peer);
}

ucp_mem_h map_memory(ucp_context_h context, void *address, size_t length, unsigned flags)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                 UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                   .address = address,
                                   .length = length,
                                   .flags = flags};
    ucp_mem_h memh;

    CHECK_OK(ucp_mem_map(context, &params, &memh));
    return memh;
}

ucp_mem_attr_t query_memory(ucp_mem_h memh)
{
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH |
                                         UCP_MEM_ATTR_FIELD_MEM_TYPE};

    CHECK_OK(ucp_mem_query(memh, &attr));
    return attr;
}

region_t region_open(test_peer_t *peer, bool owner, void *data, size_t length)
{
    region_t region = {0};
    /* The key comes unaligned, without its length, and is gone after the call. */
    struct {
        uint64_t address;
        char padding, key[MAX_PACKED_KEY];
    } packed = {0};

    if (owner) {
        void *key;
        size_t size;

        region.memh = map_memory(peer->context, data, length, data ? 0 : UCP_MEM_MAP_ALLOCATE);
        region.local = data ? data : query_memory(region.memh).address;
        CHECK_OK(ucp_rkey_pack(peer->context, region.memh, &key, &size));
        CHECK(size <= MAX_PACKED_KEY);
        memcpy(packed.key, key, size);
        ucp_rkey_buffer_release(key);
        packed.address = (uintptr_t)region.local;
    }
    test_peer_share(peer, owner, &packed, sizeof(packed));
    region.address = packed.address;
    if (!owner || peer->channel < 0)
        CHECK_OK(ucp_ep_rkey_unpack(peer->ep, packed.key, &region.rkey));
    explicit_bzero(&packed, sizeof(packed));
    return region;
}

void region_close(test_peer_t *peer, const region_t *region)
{
    if (region->rkey != NULL)
        ucp_rkey_destroy(region->rkey);
    test_peer_barrier(peer);
    if (region->memh != NULL)
        CHECK_OK(ucp_mem_unmap(peer->context, region->memh));
}

ucs_status_ptr_t start_atomic(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *operand, size_t size,
                              uint64_t address, ucp_rkey_h rkey, void *reply)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_contig(size),
                                 .reply_buffer = reply};

    if (reply != NULL)
        param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
    return ucp_atomic_op_nbx(ep, opcode, operand, 1, address, rkey, &param);
}

void set_handler(ucp_worker_h worker, unsigned id, uint32_t flags, ucp_am_recv_callback_t handler,
                 void *arg)
{
    ucp_am_handler_param_t param = {
        .field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_FLAGS |
                      UCP_AM_HANDLER_PARAM_FIELD_CB | UCP_AM_HANDLER_PARAM_FIELD_ARG,
        .id = id,
        .flags = flags,
        .cb = handler,
        .arg = arg};

    CHECK_OK(ucp_worker_set_am_recv_handler(worker, &param));
}
