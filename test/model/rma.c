/*
 * Puts, gets and atomics. Each initiator has slots of its own at each target, and separates two
 * uses of a slot by a fence, a flush or a close, so it always knows what the slot must hold.
 */
#include "model.h"

#include <stdlib.h>
#include <string.h>

/* Operations of doomed epochs may land at any time, and share one more slot that nobody checks. */
enum {
    SPARE_SLOT = RANKS * SLOTS,
    REGION_BYTES = (SPARE_SLOT + 1) * SLOT_BYTES
};

static test_buffer_t users_memory;
static ucp_mem_h handles[REGIONS];
static bool is_in_use[RANKS][REGIONS][SLOTS];

void rma_open(card_t *card)
{
    users_memory = test_buffer_new(!has(GPU)       ? TEST_HOST
                                   : self.rank % 2 ? TEST_POOL
                                                   : TEST_DEVICE,
                                   REGION_BYTES);
    for (int region = 0; region < REGIONS; region++) {
        const ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                           UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                             .address = region == 0 ? users_memory.data : NULL,
                                             .length = REGION_BYTES,
                                             .flags = region == 0 ? 0 : UCP_MEM_MAP_ALLOCATE};
        ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
        void *key;
        size_t size;

        CHECK_OK(ucp_mem_map(self.context, &params, &handles[region]));
        CHECK_OK(ucp_mem_query(handles[region], &attr));
        CHECK_OK(ucp_rkey_pack(self.context, handles[region], &key, &size));
        CHECK(size <= PACKED_BYTES);
        memcpy(card->keys[region], key, size);
        card->regions[region] = attr.address;
        ucp_rkey_buffer_release(key);
    }
    for (int peer = 0; peer < RANKS; peer++) {
        memset(self.board->slots[self.rank][peer], 0, sizeof(self.board->slots[0][0]));
        memset(self.board->slots[peer][self.rank], 0, sizeof(self.board->slots[0][0]));
    }
}

void rma_close(void)
{
    for (int region = 0; region < REGIONS; region++)
        CHECK_OK(ucp_mem_unmap(self.context, handles[region]));
    test_buffer_free(&users_memory);
}

operation_t *rma_flush(channel_t *channel)
{
    operation_t *flush = operation_new(FLUSH, channel, NULL);

    /* A worker's flush takes in doomed endpoints, even those of the last round. */
    flush->may_fail |= channel == NULL;
    operation_started(flush, channel != NULL ? ucp_ep_flush_nbx(channel->ep, &flush->param)
                                             : ucp_worker_flush_nbx(self.worker, &flush->param));
    return flush;
}

static void take_turn(channel_t *channel, int region, size_t slot)
{
    for (size_t i = 0; i < self.operation_count; i++) {
        const operation_t *other = self.operations[i];

        if (other->kind == CLOSE && other->channel->peer == channel->peer && !other->may_fail)
            rank_wait(other);
    }
    if (is_in_use[channel->peer][region][slot]) {
        if (pick(4) == 0) {
            rank_wait(rma_flush(pick(2) ? channel : NULL));
            memset(is_in_use[channel->peer], 0, sizeof(is_in_use[0]));
        } else {
            CHECK_OK(ucp_worker_fence(self.worker));
            memset(is_in_use, 0, sizeof(is_in_use));
        }
    }
    is_in_use[channel->peer][region][slot] = true;
}

static void check_get(operation_t *get)
{
    if (!get->may_fail)
        operation_expect(get, get->tag, get->capacity);
}

static void check_fetch(operation_t *atomic)
{
    if (atomic->mask != 0)
        CHECK_EQ(atomic->tag, atomic->value);
}

static void play_atomic(channel_t *channel, slot_t *slot, uint64_t address, ucp_rkey_h key)
{
    operation_t *atomic = operation_new(ATOMIC, channel, check_fetch);
    const uint64_t operand = test_random(&self.random);
    const bool is_known = slot->length != 0;

    atomic->param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    atomic->param.datatype = ucp_dt_make_contig(sizeof(operand));
    if (!is_known || pick(2) == 0) {
        atomic->param.op_attr_mask |= UCP_OP_ATTR_FIELD_REPLY_BUFFER;
        atomic->param.reply_buffer = &atomic->value;
        atomic->tag = slot->value;
        atomic->mask = is_known;
    }
    *slot = (slot_t){operand + (is_known ? slot->value : 0), sizeof(operand)};
    operation_started(atomic, ucp_atomic_op_nbx(channel->ep,
                                                is_known ? UCP_ATOMIC_OP_ADD : UCP_ATOMIC_OP_SWAP,
                                                &operand, 1, address, key, &atomic->param));
}

void rma_play(const step_t *step)
{
    channel_t *channel = channel_of(step);
    const int region = (int)pick(REGIONS);
    const size_t index = step->kind == ATOMIC ? 0 : 1 + pick(SLOTS - 1);
    const size_t length = step->length % SLOT_BYTES;
    uint64_t address = (uintptr_t)self.cards[step->peer].regions[region];
    slot_t spare = {.length = step->kind == GET ? length : 0};
    slot_t *slot = &spare;

    if (is_doomed(channel)) {
        address += (uint64_t)SPARE_SLOT * SLOT_BYTES;
    } else {
        take_turn(channel, region, index);
        address += (self.rank * SLOTS + index) * SLOT_BYTES;
        slot = &self.board->slots[self.rank][step->peer][region][index];
    }
    if (channel->keys[region] == NULL)
        CHECK_OK(ucp_ep_rkey_unpack(channel->ep, self.cards[step->peer].keys[region],
                                    &channel->keys[region]));
    if (step->kind == ATOMIC) {
        play_atomic(channel, slot, address, channel->keys[region]);
    } else if (step->kind == PUT) {
        operation_t *put = operation_new(PUT, channel, NULL);

        *slot = (slot_t){test_random(&self.random), length};
        operation_give_pattern(put, slot->value, length);
        operation_started(put, ucp_put_nbx(channel->ep, put->buffer, put->count, address,
                                           channel->keys[region], &put->param));
    } else {
        operation_t *get = operation_new(GET, channel, check_get);

        get->tag = slot->value;
        get->info.length = slot->length;
        operation_make_room(get, slot->length);
        operation_started(get, ucp_get_nbx(channel->ep, get->buffer, get->count, address,
                                           channel->keys[region], &get->param));
    }
}

static void check_slot(int initiator, int region, size_t index)
{
    static char bytes[SLOT_BYTES];
    const slot_t *slot = &self.board->slots[initiator][self.rank][region][index];
    const char *place = self.cards[self.rank].regions[region];

    place += (initiator * SLOTS + index) * SLOT_BYTES;
    if (slot->length == 0)
        return;
    if (region == 0 && has(GPU))
        test_gpu_read(bytes, place, slot->length);
    else
        memcpy(bytes, place, slot->length);
    if (index == 0 ? memcmp(bytes, &slot->value, slot->length) != 0
                   : !test_matches(bytes, slot->length, slot->value))
        FAIL("after a flush, slot %zu of rank %d in region %d is wrong", index, initiator, region);
}

/* The calls show ThreadSanitizer, which cannot follow the peers, that the service thread is done.
 */
void rma_check_round(void)
{
    CHECK_OK(ucp_worker_fence(self.worker));
    for (int initiator = 0; initiator < RANKS; initiator++) {
        for (size_t i = 0; i < REGIONS * SLOTS && initiator != self.script.victim; i++)
            check_slot(initiator, (int)(i / SLOTS), i % SLOTS);
    }
    CHECK_OK(ucp_worker_fence(self.worker));
    memset(is_in_use, 0, sizeof(is_in_use));
}
