/* Moves one message by any operation, between any two layouts and kinds of memory. */
#include "steps.h"

#define MAX_PIECES 64
#define AM_ID      7

const char *const operation_names[OPERATIONS] = {"expected tag",
                                                 "unexpected tag",
                                                 "probed tag",
                                                 "sync tag",
                                                 "active message",
                                                 "eager active message",
                                                 "rendezvous active message",
                                                 "stream",
                                                 "put",
                                                 "get"};
static const char *const layout_names[LAYOUTS] = {"contiguous", "iov", "generic"};

typedef struct {
    generic_use_t *use;
    char *data;
    size_t length, unpacked;
} generic_state_t;

static void *generic_start_unpack(void *context, void *buffer, size_t count)
{
    generic_state_t *state = malloc(sizeof(*state));

    CHECK(state != NULL);
    *state = (generic_state_t){.use = context, .data = buffer, .length = count};
    state->use->started++;
    return state;
}

static void *generic_start_pack(void *context, const void *buffer, size_t count)
{
    return generic_start_unpack(context, (void *)buffer, count);
}

static size_t generic_size(void *state)
{
    return ((generic_state_t *)state)->length;
}

static size_t generic_pack(void *arg, size_t offset, void *destination, size_t room)
{
    const generic_state_t *state = arg;

    CHECK(offset <= state->length);
    size_t length = state->length - offset;
    if (length > room)
        length = room - room % RECORD;
    memcpy(destination, state->data + offset, length);
    return length;
}

static ucs_status_t generic_unpack(void *arg, size_t offset, const void *source, size_t length)
{
    generic_state_t *state = arg;

    CHECK_EQ(state->unpacked, offset);
    CHECK(offset + length <= state->length);
    if (length > 0)
        memcpy(state->data + offset, source, length);
    state->unpacked += length;
    state->use->split_records += length > 0 && offset % RECORD != 0;
    return UCS_OK;
}

static void generic_finish(void *state)
{
    ((generic_state_t *)state)->use->finished++;
    free(state);
}

ucp_datatype_t generic_new(generic_use_t *use)
{
    const ucp_generic_dt_ops_t ops = {generic_start_pack, generic_start_unpack, generic_size,
                                      generic_pack,       generic_unpack,       generic_finish};
    ucp_datatype_t datatype;

    CHECK_OK(ucp_dt_create_generic(&ops, use, &datatype));
    return datatype;
}

/* One end's buffer as the library is told of it, and what came of the operation. */
typedef struct {
    void *data;
    size_t count;
    ucp_request_param_t param;
    ucs_status_ptr_t request;
    outcome_t outcome;
    ucp_dt_iov_t pieces[MAX_PIECES];
    generic_use_t use;
} side_t;

/* Pieces in the order of the rotated pattern, so not by address, and some of them empty. */
static size_t cut_into_pieces(const test_buffer_t *buffer, size_t parts, ucp_dt_iov_t *pieces)
{
    size_t count = 0;

    for (size_t done = 0; done < buffer->length; count++) {
        size_t start = (buffer->rotation + done) % buffer->length;
        size_t end = start < buffer->rotation ? buffer->rotation : buffer->length;
        size_t length = count % 5 == 3 ? 0 : buffer->length / parts + 1;

        pieces[count].buffer = buffer->data + start;
        pieces[count].length = length < end - start ? length : end - start;
        done += pieces[count].length;
    }
    return count;
}

static void describe(side_t *side, const test_buffer_t *buffer, layout_t layout, size_t parts,
                     ucp_request_param_t param)
{
    side->data = buffer->data;
    side->count = buffer->length;
    side->param = param;
    if (layout != CONTIG)
        side->param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    if (layout == GENERIC)
        side->param.datatype = generic_new(&side->use);
    if (layout == IOV) {
        side->param.datatype = ucp_dt_make_iov();
        side->data = side->pieces;
        side->count = cut_into_pieces(buffer, parts, side->pieces);
    }
}

static void finish_side(test_peer_t *peer, side_t *side)
{
    if (UCS_PTR_IS_PTR(side->request))
        PROGRESS_UNTIL(peer->worker, side->outcome.calls > 0);
    WAIT_OK(peer->worker, side->request);
    CHECK_EQ(side->request != NULL, side->outcome.calls);
    CHECK_OK(side->outcome.status);
}

/* An operation that returns a request has not yet run its callback. */
static void note_start(side_t *side, ucs_status_ptr_t request)
{
    side->request = request;
    if (UCS_PTR_IS_ERR(request))
        FAIL("the call returned: %s", ucs_status_string(UCS_PTR_STATUS(request)));
    /* UCX breaks this rule when a worker sends to itself. */
    if (suite_link != SELF || test_is_skiff())
        CHECK_EQ(0, side->outcome.calls);
}

static void move_tagged(test_peer_t *peer, const transfer_t *transfer, side_t *from, side_t *to)
{
    operation_t operation = transfer->operation;
    bool expected = operation == TAG_EXPECTED || operation == TAG_SYNC;
    ucp_tag_t tag = transfer->seed;
    ucp_tag_recv_info_t info;

    if (peer->receives && expected)
        to->request =
            ucp_tag_recv_nbx(peer->worker, to->data, to->count, tag, EXACT_TAG, &to->param);
    if (expected)
        test_peer_barrier(peer);
    if (peer->sends)
        note_start(from, (operation == TAG_SYNC ? ucp_tag_send_sync_nbx : ucp_tag_send_nbx)(
                             peer->ep, from->data, from->count, tag, &from->param));
    if (!peer->receives)
        return;

    if (!expected)
        await_arrival(peer, tag);
    if (operation == TAG_UNEXPECTED)
        to->request =
            ucp_tag_recv_nbx(peer->worker, to->data, to->count, tag, EXACT_TAG, &to->param);
    if (operation == TAG_PROBED) {
        ucp_tag_message_h message = ucp_tag_probe_nb(peer->worker, tag, EXACT_TAG, 1, &info);

        CHECK(message != NULL);
        CHECK_EQ(transfer->length, info.length);
        to->request = ucp_tag_msg_recv_nbx(peer->worker, to->data, to->count, message, &to->param);
    }
}

typedef struct {
    bool came;
    void *descriptor;
    size_t length;
    uint64_t header, attributes;
} arrival_t;

static ucs_status_t keep_descriptor(void *arg, const void *header, size_t header_length, void *data,
                                    size_t length, const ucp_am_recv_param_t *param)
{
    arrival_t *arrival = arg;

    CHECK(!arrival->came);
    CHECK_EQ(sizeof(arrival->header), header_length);
    CHECK(param->recv_attr & (UCP_AM_RECV_ATTR_FLAG_DATA | UCP_AM_RECV_ATTR_FLAG_RNDV));
    *arrival = (arrival_t){true, data, length, 0, param->recv_attr};
    memcpy(&arrival->header, header, header_length);
    return UCS_INPROGRESS;
}

static void move_active(test_peer_t *peer, const transfer_t *transfer, side_t *from, side_t *to)
{
    static arrival_t arrival;

    arrival.came = false;
    if (peer->receives)
        set_handler(peer->worker, AM_ID, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA,
                    keep_descriptor, &arrival);
    test_peer_barrier(peer);
    if (transfer->operation != AM) {
        from->param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        from->param.flags =
            transfer->operation == AM_EAGER ? UCP_AM_SEND_FLAG_EAGER : UCP_AM_SEND_FLAG_RNDV;
    }
    if (peer->sends)
        note_start(from, ucp_am_send_nbx(peer->ep, AM_ID, &transfer->seed, sizeof(transfer->seed),
                                         from->data, from->count, &from->param));
    if (!peer->receives)
        return;

    PROGRESS_UNTIL(peer->worker, arrival.came);
    CHECK_EQ(transfer->seed, arrival.header);
    CHECK_EQ(transfer->length, arrival.length);
    if (transfer->operation != AM && transfer->length > 0)
        CHECK_EQ(transfer->operation == AM_RNDV,
                 !!(arrival.attributes & UCP_AM_RECV_ATTR_FLAG_RNDV));
    note_start(to, ucp_am_recv_data_nbx(peer->worker, arrival.descriptor, to->data, to->count,
                                        &to->param));
}

static void move_stream(test_peer_t *peer, side_t *from, side_t *to)
{
    to->param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    to->param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    if (peer->sends)
        note_start(from, ucp_stream_send_nbx(peer->ep, from->data, from->count, &from->param));
    if (peer->receives)
        to->request = ucp_stream_recv_nbx(peer->ep, to->data, to->count, &to->outcome.info.length,
                                          &to->param);
}

static void move_one_sided(test_peer_t *peer, const transfer_t *transfer, side_t *from, side_t *to)
{
    bool put = transfer->operation == PUT;
    const test_buffer_t *target = put ? &transfer->to : &transfer->from;
    region_t region =
        region_open(peer, put ? peer->receives : peer->sends, target->data, transfer->length);

    if (put && peer->sends) {
        note_start(from, ucp_put_nbx(peer->ep, from->data, from->count, region.address, region.rkey,
                                     &from->param));
        flush(peer);
        finish_side(peer, from);
    }
    if (!put && peer->receives) {
        note_start(to, ucp_get_nbx(peer->ep, to->data, to->count, region.address, region.rkey,
                                   &to->param));
        finish_side(peer, to);
    }
    region_close(peer, &region);
}

void transfer_move(test_peer_t *peer, const transfer_t *transfer)
{
    operation_t operation = transfer->operation;
    bool tagged = operation <= TAG_SYNC;
    side_t from = {0};
    side_t to = {0};

    describe(&from, &transfer->from, transfer->from_layout, 23, on_send(&from.outcome));
    describe(&to, &transfer->to, transfer->to_layout, 7,
             (tagged             ? on_receive
              : operation == GET ? on_send
                                 : on_data)(&to.outcome));
    if (operation == PUT || operation == GET) {
        move_one_sided(peer, transfer, &from, &to);
    } else {
        if (tagged)
            move_tagged(peer, transfer, &from, &to);
        else if (operation == STREAM)
            move_stream(peer, &from, &to);
        else
            move_active(peer, transfer, &from, &to);
        finish_side(peer, &to);
        finish_side(peer, &from);
        if (peer->receives)
            CHECK_EQ(transfer->length, to.outcome.info.length);
        if (peer->receives && tagged)
            CHECK_EQ(transfer->seed, to.outcome.info.sender_tag);
    }

    CHECK_EQ(from.use.started, from.use.finished);
    CHECK_EQ(to.use.started, to.use.finished);
    if (tagged && transfer->from_layout == GENERIC)
        CHECK_EQ(0, to.use.split_records);
    if (transfer->from_layout == GENERIC)
        ucp_dt_destroy(from.param.datatype);
    if (transfer->to_layout == GENERIC)
        ucp_dt_destroy(to.param.datatype);
}

static void refill(test_buffer_t *buffer, layout_t layout, size_t misalignment, size_t length,
                   uint64_t seed)
{
    test_buffer_place(buffer, misalignment, length);
    buffer->rotation = layout == IOV ? length / 3 : 0;
    test_buffer_fill(buffer, seed);
}

void transfer_fill(const test_peer_t *peer, transfer_t *transfer)
{
    test_trying("%s of %zu bytes from %s %s+%zu to %s %s+%zu", operation_names[transfer->operation],
                transfer->length, layout_names[transfer->from_layout],
                test_memory_names[transfer->from.kind], transfer->from_misalignment,
                layout_names[transfer->to_layout], test_memory_names[transfer->to.kind],
                transfer->to_misalignment);
    transfer->seed++;
    if (peer->sends)
        refill(&transfer->from, transfer->from_layout, transfer->from_misalignment,
               transfer->length, transfer->seed);
    if (peer->receives)
        refill(&transfer->to, transfer->to_layout, transfer->to_misalignment, transfer->length,
               BLANK);
}

bool transfer_works(test_peer_t *peer, transfer_t *transfer)
{
    transfer_fill(peer, transfer);
    transfer_move(peer, transfer);
    return !peer->receives || test_buffer_matches(&transfer->to, transfer->seed);
}

bool transfer_works_at(test_peer_t *peer, transfer_t *transfer, size_t length)
{
    static const size_t misalignments[] = {0, 1, 3, 8, 0, 63, 4};
    uint32_t turn = (uint32_t)transfer->seed;

    transfer->length = length;
    transfer->from_misalignment = misalignments[turn % TEST_COUNT(misalignments)];
    transfer->to_misalignment = misalignments[turn / 3 % TEST_COUNT(misalignments)];
    return transfer_works(peer, transfer);
}

void transfer_sweep(test_peer_t *peer, transfer_t *transfer, size_t limit)
{
    for (size_t power = transfer->operation == STREAM ? 2 : 1; power <= limit; power *= 2) {
        for (size_t length = power - 1; length <= power + 1; length++)
            CHECK(transfer_works_at(peer, transfer, length));
        if (power < limit && power < MIB)
            CHECK(transfer_works_at(peer, transfer, power + power / 2));
    }
}

transfer_t transfer_new(const test_peer_t *peer, test_memory_t from, test_memory_t to,
                        size_t length)
{
    /* Both ends count alike, and no two transfers share seeds, so stale bytes show. */
    transfer_t transfer = {.length = length, .from.kind = from, .to.kind = to};
    static uint64_t serials[2];

    transfer.seed = ++serials[peer->channel < 0] << 32;
    if (peer->sends)
        transfer.from = test_buffer_new(from, length);
    if (peer->receives)
        transfer.to = test_buffer_new(to, length);
    return transfer;
}

void transfer_free(transfer_t *transfer)
{
    if (transfer->from.base != NULL)
        test_buffer_free(&transfer->from);
    if (transfer->to.base != NULL)
        test_buffer_free(&transfer->to);
}
