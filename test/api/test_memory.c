/* Mapping memory, remote keys, and the unmap events that Open MPI reports itself. */
#include "steps.h"

#include <sys/mman.h>
#include <ucm/api/ucm.h>

static void *map_pages(void *address, size_t length)
{
    void *pages = mmap(address, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0), -1, 0);

    CHECK(pages != MAP_FAILED);
    return pages;
}

static void any_memory_can_be_mapped(test_peer_t *peer)
{
    static const char constant[] = "read only";
    static char variable[5000];
    char stack[100];
    char *pages = map_pages(NULL, MIB);
    const ucp_dt_iov_t areas[] = {{(void *)constant, sizeof(constant)},
                                  {variable + 1, 4999},
                                  {stack, sizeof(stack)},
                                  {pages, MIB},
                                  {pages + 7, 1},
                                  {pages, 0},
                                  {NULL, 0}};
    static const unsigned flags[] = {
        0,
        UCP_MEM_MAP_NONBLOCK,
#if HAVE_UCP_RKEY_COMPARE
        UCP_MEM_MAP_SYMMETRIC_RKEY
#endif
    };

    for (size_t i = 0; i < TEST_COUNT(areas) * TEST_COUNT(flags); i++) {
        ucp_dt_iov_t area = areas[i / TEST_COUNT(flags)];
        void *key;
        size_t size;
        ucp_rkey_h rkey;

        test_trying("%zu bytes at %p, flags %#x", area.length, area.buffer,
                    flags[i % TEST_COUNT(flags)]);
        ucp_mem_h memh =
            map_memory(peer->context, area.buffer, area.length, flags[i % TEST_COUNT(flags)]);
        ucp_mem_attr_t attr = query_memory(memh);
        CHECK_EQ(UCS_MEMORY_TYPE_HOST, attr.mem_type);
        if (area.length > 0)
            CHECK(attr.address <= area.buffer &&
                  (char *)area.buffer + area.length <= (char *)attr.address + attr.length);
        CHECK_OK(ucp_rkey_pack(peer->context, memh, &key, &size));
        CHECK_OK(ucp_ep_rkey_unpack(peer->ep, key, &rkey));
        ucp_rkey_buffer_release(key);
        ucp_rkey_destroy(rkey);
        CHECK_OK(ucp_mem_unmap(peer->context, memh));
    }
}

static void library_allocates_anywhere_or_at_a_fixed_address(test_peer_t *peer)
{
    char *wanted = map_pages(NULL, 2 * LARGE);

    munmap(wanted, 2 * LARGE);
    wanted += LARGE - (uintptr_t)wanted % LARGE;
    for (int i = 0; i < 4; i++) {
        unsigned flags = UCP_MEM_MAP_ALLOCATE | (i & 1 ? UCP_MEM_MAP_NONBLOCK : 0) |
                         (i < 2 ? UCP_MEM_MAP_FIXED : 0);
        ucp_mem_h memh = map_memory(peer->context, i < 2 ? wanted : NULL, MIB + 1, flags);
        ucp_mem_attr_t attr = query_memory(memh);
        ucp_mem_advise_params_t advice = {.field_mask = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                                        UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                                        UCP_MEM_ADVISE_PARAM_FIELD_ADVICE,
                                          .address = attr.address,
                                          .length = MIB,
                                          .advice = UCP_MADV_WILLNEED};

        CHECK(attr.length > MIB && (i >= 2 || attr.address == wanted));
        test_fill(attr.address, attr.length, 1);
        CHECK_OK(ucp_mem_advise(peer->context, memh, &advice));
        CHECK(test_matches(attr.address, attr.length, 1));
        advice.length = attr.length + 1;
        CHECK_STATUS(UCS_ERR_INVALID_PARAM, ucp_mem_advise(peer->context, memh, &advice));
        CHECK_OK(ucp_mem_unmap(peer->context, memh));
    }
}

static void key_gives_a_pointer_to_allocated_memory(test_peer_t *peer)
{
    region_t region = region_open(peer, peer->receives, NULL, MIB);
    void *pointer = NULL;

    if (peer->sends && suite_link == TCP) {
        CHECK(UCS_STATUS_IS_ERR(ucp_rkey_ptr(region.rkey, region.address, &pointer)));
    } else if (peer->sends) {
        CHECK_OK(ucp_rkey_ptr(region.rkey, region.address + 5, &pointer));
        test_fill(pointer, MIB - 5, 1);
    }
    test_peer_barrier(peer);
    if (peer->receives && suite_link != TCP)
        CHECK(test_matches(region.local + 5, MIB - 5, 1));
    region_close(peer, &region);
}

#if HAVE_UCP_RKEY_COMPARE
static int compare_keys(const test_peer_t *peer, const region_t *a, const region_t *b)
{
    int result;

    CHECK_OK(
        ucp_rkey_compare(peer->worker, a->rkey, b->rkey, &(ucp_rkey_compare_params_t){0}, &result));
    return (result > 0) - (result < 0);
}

static void keys_have_a_total_order(test_peer_t *peer)
{
    enum {
        COUNT = 5
    };
    static char memory[COUNT][100];
    region_t regions[COUNT];

    for (int i = 0; i < COUNT; i++)
        regions[i] = region_open(peer, peer->receives, i % 2 ? memory[i] : NULL, 100);
    for (int i = 0; peer->sends && i < COUNT * COUNT * COUNT; i++) {
        const region_t *a = &regions[i % COUNT];
        const region_t *b = &regions[i / COUNT % COUNT];
        const region_t *c = &regions[i / COUNT / COUNT];

        CHECK_EQ(-compare_keys(peer, b, a), compare_keys(peer, a, b));
        if (compare_keys(peer, a, b) <= 0 && compare_keys(peer, b, c) <= 0)
            CHECK(compare_keys(peer, a, c) <= 0);
    }
    for (int i = 0; i < COUNT; i++)
        region_close(peer, &regions[i]);
}
#else
LACKING(keys_have_a_total_order, "ucp_rkey_compare")
#endif

#if HAVE_UCP_MEMH_PACK
static void handle_packs_as_a_key(test_peer_t *peer)
{
    uint64_t word = 0;
    ucp_mem_h memh = map_memory(peer->context, &word, sizeof(word), 0);
    void *key;
    size_t size;
    ucp_rkey_h rkey;

    CHECK_OK(ucp_memh_pack(memh, &(ucp_memh_pack_params_t){0}, &key, &size));
    CHECK_OK(ucp_ep_rkey_unpack(peer->ep, key, &rkey));
    ucp_memh_buffer_release(key, &(ucp_memh_buffer_release_params_t){0});
    CHECK_OK(ucp_put(peer->ep, &(uint64_t){42}, sizeof(word), (uintptr_t)&word, rkey));
    flush(peer);
    CHECK_EQ(42, word);
    ucp_rkey_destroy(rkey);
    CHECK_OK(ucp_mem_unmap(peer->context, memh));
}
#else
LACKING(handle_packs_as_a_key, "ucp_memh_pack")
#endif

static void given_handle_and_type_are_accepted(test_peer_t *peer)
{
    message_t *message = message_new(1, LARGE, peer->sends ? 1 : BLANK);
    ucp_request_param_t param = {.op_attr_mask =
                                     UCP_OP_ATTR_FIELD_MEMH | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
                                 .memory_type = UCS_MEMORY_TYPE_HOST,
                                 .memh = map_memory(peer->context, message->buffer.data, LARGE, 0)};

    if (peer->sends)
        WAIT_OK(peer->worker, ucp_tag_send_nbx(peer->ep, message->buffer.data, LARGE, 1, &param));
    else
        WAIT_OK(peer->worker,
                ucp_tag_recv_nbx(peer->worker, message->buffer.data, LARGE, 1, EXACT_TAG, &param));
    CHECK(test_buffer_matches(&message->buffer, 1));
    CHECK_OK(ucp_mem_unmap(peer->context, param.memh));
    message_free(message);
}

static void new_pages_at_the_same_address_carry_new_bytes(test_peer_t *peer)
{
    static const operation_t operations[] = {TAG_EXPECTED, PUT, GET};
    transfer_t transfer = {
        .length = MIB,
        .from = {.base = map_pages(NULL, LARGE), .capacity = LARGE, .guard_seed = 100},
        .to = {.base = map_pages(NULL, LARGE), .capacity = LARGE, .guard_seed = 200}};

    for (size_t i = 0; i < 3 * TEST_COUNT(operations); i++) {
        transfer.operation = operations[i / 3];
        CHECK(transfer_works(peer, &transfer));
        munmap(transfer.from.base, LARGE);
        map_pages(transfer.from.base, LARGE);
        map_pages(transfer.to.base, LARGE);
    }
}

static void record_unmap(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    CHECK_EQ(UCM_EVENT_VM_UNMAPPED, type);
    *(ucp_dt_iov_t *)arg = (ucp_dt_iov_t){event->vm_unmapped.address, event->vm_unmapped.size};
}

static void unmap_events_can_come_from_outside(test_peer_t *peer)
{
    ucp_dt_iov_t unmapped = {0};

    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    suite_open(peer);
    CHECK_OK(ucm_test_events(UCM_EVENT_VM_UNMAPPED));
    CHECK_OK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, record_unmap, &unmapped));

    char *pages = map_pages(NULL, MIB);
    ucp_mem_h memh = map_memory(peer->context, pages, MIB, 0);
    CHECK_OK(ucp_mem_unmap(peer->context, memh));
    ucm_vm_munmap(pages, MIB);
    CHECK(unmapped.buffer == pages);
    CHECK_EQ(MIB, unmapped.length);
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED, record_unmap, &unmapped);
    round_trip(peer);
}

static const suite_case_t cases[] = {
    CASE(any_memory_can_be_mapped, SELF),
    CASE(library_allocates_anywhere_or_at_a_fixed_address, SELF),
    CASE(key_gives_a_pointer_to_allocated_memory, LINKS),
    CASE(keys_have_a_total_order, LINKS),
    CASE(handle_packs_as_a_key, SELF, .skiff_only = "UCX aborts unless the handle is exported"),
    CASE(given_handle_and_type_are_accepted, PAIRS),
    CASE(new_pages_at_the_same_address_carry_new_bytes, LINKS),
    CASE(unmap_events_can_come_from_outside, SELF | UNOPENED),
};

SUITE_MAIN(cases)
