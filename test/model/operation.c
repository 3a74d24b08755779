/* An operation's buffer and its end, in each of the ways that the interface offers. */
#include "model.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum {
    GUARD_BYTES = 16,
    UNTOUCHED = 0xa5,
    RETIRED = 0x5a,
};

static ucp_datatype_t generic_type;
static size_t request_size;
static pthread_t own_thread;
static int open_generic_states;

/* The generic datatype's buffer is the operation, and its bytes lie in the first part. */
static void *start_unpack(void *context, void *buffer, size_t count)
{
    (void)context, (void)count;
    open_generic_states++;
    return buffer;
}

static void *start_pack(void *context, const void *buffer, size_t count)
{
    return start_unpack(context, (void *)buffer, count);
}

static size_t packed_size(void *state)
{
    return ((operation_t *)state)->capacity;
}

static char *generic_bytes(const operation_t *operation, size_t offset, size_t length)
{
    CHECK(pthread_equal(own_thread, pthread_self()));
    CHECK(operation->ended_at == 0 && offset + length <= operation->capacity);
    return operation->parts[0].data + offset;
}

static size_t pack(void *state, size_t offset, void *to, size_t room)
{
    const size_t left = packed_size(state) - offset;
    size_t length = left < room ? left : room;

    if (length > 1 && pick(4) == 0)
        length -= pick(length / 2);
    memcpy(to, generic_bytes(state, offset, length), length);
    return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length)
{
    memcpy(generic_bytes(state, offset, length), from, length);
    return UCS_OK;
}

static void finish(void *state)
{
    generic_bytes(state, 0, 0);
    open_generic_states--;
}

void operations_open(void)
{
    const ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size, pack, unpack, finish};
    ucp_context_attr_t attr = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};

    own_thread = pthread_self();
    CHECK_OK(ucp_dt_create_generic(&ops, NULL, &generic_type));
    CHECK_OK(ucp_context_query(self.context, &attr));
    request_size = attr.request_size;
}

void operations_close(void)
{
    CHECK_EQ(0, open_generic_states);
    ucp_dt_destroy(generic_type);
}

static void copy(const test_buffer_t *part, size_t offset, char *host, size_t length, bool inward)
{
    char *place = part->data + offset;

    if (length == 0)
        return;
    if (part->kind == TEST_HOST)
        memcpy(inward ? place : host, inward ? host : place, length);
    else if (inward)
        test_gpu_write(place, host, length);
    else
        test_gpu_read(host, place, length);
}

static char *filled_with(int value, size_t length)
{
    char *bytes = malloc(length + 1);

    CHECK(bytes != NULL);
    return memset(bytes, value, length);
}

static test_memory_t pick_memory(void)
{
    static const test_memory_t kinds[] = {TEST_HOST,   TEST_DEVICE,  TEST_DEVICE, TEST_DEVICE,
                                          TEST_PINNED, TEST_MANAGED, TEST_POOL,   TEST_POOL};

    return has(GPU) ? kinds[pick(TEST_COUNT(kinds))] : TEST_HOST;
}

void operation_give(operation_t *operation, const void *bytes, size_t length)
{
    const size_t layout = pick(5);
    const bool is_generic = layout == 0;
    const bool is_iov = layout == 1;
    char *guard = filled_with(UNTOUCHED, GUARD_BYTES);
    size_t offset = 0;

    operation->capacity = length;
    operation->part_count = is_iov ? 1 + pick(PARTS) : 1;
    for (size_t i = 0; i < operation->part_count; i++) {
        test_buffer_t *part = &operation->parts[i];
        const size_t left = length - offset;
        const size_t share = i + 1 == operation->part_count ? left : pick(left + 1) >> pick(3) * 8;

        *part = test_buffer_new(is_generic ? TEST_HOST : pick_memory(), share + GUARD_BYTES);
        test_buffer_place(part, pick(2) * pick(64), share + GUARD_BYTES);
        copy(part, 0, (char *)bytes + offset, share, true);
        copy(part, share, guard, GUARD_BYTES, true);
        operation->iov[i] = (ucp_dt_iov_t){part->data, share};
        offset += share;
    }
    free(guard);
    operation->buffer = operation->parts[0].data;
    operation->count = length;
    if (is_generic || is_iov) {
        operation->buffer = is_iov ? (void *)operation->iov : operation;
        operation->count = operation->part_count;
        operation->param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
        operation->param.datatype = is_iov ? ucp_dt_make_iov() : generic_type;
    }
}

void operation_give_pattern(operation_t *operation, uint64_t seed, size_t length)
{
    char *bytes = filled_with(0, length);

    test_fill(bytes, length, seed);
    operation_give(operation, bytes, length);
    free(bytes);
}

void operation_make_room(operation_t *operation, size_t length)
{
    operation->received = filled_with(UNTOUCHED, length);
    operation_give(operation, operation->received, length);
}

static void expect_untouched(const char *bytes, size_t length)
{
    if (length != 0 && (bytes[0] != (char)UNTOUCHED || memcmp(bytes, bytes + 1, length - 1) != 0))
        FAIL("a byte past the end of a message has changed");
}

void operation_expect(const operation_t *operation, uint64_t seed, size_t length)
{
    CHECK(length <= operation->capacity);
    if (!test_matches(operation->received, length, seed))
        FAIL("wrong bytes in an operation of kind %d", operation->kind);
    expect_untouched(operation->received + length, operation->capacity - length);
}

/* The buffer is overwritten and freed at once, so that any later use of it shows. */
static void retire_buffer(operation_t *operation)
{
    char *rubbish = filled_with(RETIRED, operation->capacity);
    char guard[GUARD_BYTES];
    size_t offset = 0;

    for (size_t i = 0; i < operation->part_count; i++) {
        test_buffer_t *part = &operation->parts[i];
        const size_t share = operation->iov[i].length;

        if (operation->received != NULL)
            copy(part, 0, operation->received + offset, share, false);
        copy(part, share, guard, GUARD_BYTES, false);
        expect_untouched(guard, GUARD_BYTES);
        copy(part, 0, rubbish, share, true);
        test_buffer_free(part);
        offset += share;
    }
    free(rubbish);
}

static void end(operation_t *operation, ucs_status_t status)
{
    if (operation->ended_at != 0)
        FAIL("an operation of kind %d ended twice", operation->kind);
    if (status != UCS_OK && !operation->may_fail)
        FAIL("an operation of kind %d with rank %d failed: %s", operation->kind,
             operation->channel ? operation->channel->peer : NOBODY, ucs_status_string(status));
    operation->ended_at = ++self.clock;
    operation->status = status;
    if (operation->request != NULL && operation->request_space == NULL)
        ucp_request_free(operation->request);
    operation->request = NULL;
    retire_buffer(operation);
    self.board->operations++;
    self.board->failures += status != UCS_OK;
    self.board->bytes +=
        operation->received != NULL && status == UCS_OK ? operation->info.length : 0;
    if (operation->check != NULL)
        operation->check(operation);
}

static void on_end(void *request, ucs_status_t status, void *argument)
{
    operation_t *operation = argument;

    CHECK(pthread_equal(own_thread, pthread_self()));
    CHECK(request == operation->request);
    end(operation, status);
    rank_play_in_callback();
}

static void on_length(void *request, ucs_status_t status, size_t length, void *argument)
{
    ((operation_t *)argument)->info.length = length;
    on_end(request, status, argument);
}

static void on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                   void *argument)
{
    ((operation_t *)argument)->info = *info;
    on_end(request, status, argument);
}

operation_t *operation_new(kind_t kind, channel_t *channel, void (*check)(operation_t *))
{
    operation_t *operation = calloc(1, sizeof(*operation));

    CHECK(operation != NULL && self.operation_count < TEST_COUNT(self.operations));
    self.operations[self.operation_count++] = operation;
    self.starts++;
    operation->kind = kind;
    operation->channel = channel;
    operation->check = check;
    operation->may_fail = channel != NULL && is_doomed(channel);

    ucp_request_param_t *param = &operation->param;
    if (pick(2) == 0)
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    if (pick(8) == 0)
        param->op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    if (pick(8) == 0) {
        operation->request_space = filled_with(RETIRED, request_size);
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_REQUEST;
        param->request = (char *)operation->request_space + request_size;
    }
    param->user_data = operation;
    param->cb.send = on_end;
    if (kind == TAG_RECEIVE) {
        param->cb.recv = on_tag;
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_RECV_INFO;
        param->recv_info.tag_info = &operation->info;
    } else if (kind == STREAM_RECEIVE || kind == AM_RECEIVE) {
        param->cb.recv_stream = on_length;
    }
    return operation;
}

void operation_started(operation_t *operation, ucs_status_ptr_t result)
{
    if (UCS_PTR_IS_PTR(result))
        operation->request = result;
    else
        end(operation, UCS_PTR_STATUS(result));
}

void operations_poll(void)
{
    for (size_t i = 0; i < self.operation_count; i++) {
        operation_t *operation = self.operations[i];
        void *request = operation->request;
        ucs_status_t status;

        if (request == NULL || (operation->param.op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK))
            continue;
        if (operation->kind == TAG_RECEIVE)
            status = ucp_tag_recv_request_test(request, &operation->info);
        else if (operation->kind == STREAM_RECEIVE)
            status = ucp_stream_recv_request_test(request, &operation->info.length);
        else
            status = ucp_request_check_status(request);
        if (status != UCS_INPROGRESS)
            end(operation, status);
    }
}

void operations_forget(void)
{
    CHECK_EQ(0, open_generic_states);
    while (self.operation_count > 0) {
        operation_t *operation = self.operations[--self.operation_count];

        CHECK(operation->ended_at != 0);
        free(operation->request_space);
        free(operation->received);
        free(operation);
    }
}
