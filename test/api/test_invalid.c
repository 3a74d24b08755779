/* Bad arguments and damaged input give an error and change nothing. */
#include "steps.h"

static int unnoticed;

static void note_refusal(const char *call, ucs_status_t status)
{
    const char *log = watched_log();

    if (!UCS_STATUS_IS_ERR(status) || log[0] == '\0') {
        test_complain("%s\n  expected: an error, and a message\n  actual:   %s, and \"%s\"", call,
                      ucs_status_string(status), log);
        unnoticed++;
    }
}

static ucs_status_t status_of(ucs_status_ptr_t result)
{
    return UCS_PTR_STATUS(result);
}

/* The call must fail and say why. The case goes on, to show every call that does not. */
#define REFUSED(call)     (test_trying("%s", #call), watch_log(), note_refusal(#call, call))
#define REFUSED_PTR(call) REFUSED(status_of(call))

static void bad_parameters_of_objects_are_refused(test_peer_t *peer)
{
    ucp_params_t no_features = {0};
    ucp_worker_params_t bad_mode = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                    .thread_mode = 77};
    ucp_ep_params_t no_address = {0};
    ucp_ep_params_t null_address = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_listener_params_t no_sockaddr = {0};
    ucp_mem_map_params_t no_length = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS,
                                      .address = peer};
    ucp_mem_map_params_t nothing_to_map = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                           .length = 8};
    ucp_mem_map_params_t fixed_nowhere = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                                        UCP_MEM_MAP_PARAM_FIELD_FLAGS,
                                          .length = 8,
                                          .flags = UCP_MEM_MAP_FIXED};
    ucp_am_handler_param_t no_id = {.field_mask = UCP_AM_HANDLER_PARAM_FIELD_CB};
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucp_listener_h listener;
    ucp_mem_h memh;
    int fd;

    REFUSED(ucp_init(&no_features, NULL, &context));
    REFUSED(ucp_worker_create(peer->context, &bad_mode, &worker));
    REFUSED(ucp_ep_create(peer->worker, &no_address, &ep));
    REFUSED(ucp_ep_create(peer->worker, &null_address, &ep));
    REFUSED(ucp_listener_create(peer->worker, &no_sockaddr, &listener));
    REFUSED(ucp_mem_map(peer->context, &no_length, &memh));
    REFUSED(ucp_mem_map(peer->context, &nothing_to_map, &memh));
    REFUSED(ucp_mem_map(peer->context, &fixed_nowhere, &memh));
    REFUSED(ucp_worker_set_am_recv_handler(peer->worker, &no_id));
    REFUSED(ucp_worker_get_efd(peer->worker, &fd)); /* without UCP_FEATURE_WAKEUP */
    setenv("UCX_TLS", "carrier_pigeon", 1);
    REFUSED(ucp_init(
        &(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG}, NULL,
        &context));
    CHECK_EQ(0, unnoticed);
    round_trip(peer);
}

static void bad_arguments_of_operations_are_refused(test_peer_t *peer)
{
    static _Alignas(8) char data[MIB];
    const ucp_request_param_t strided = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                         .datatype = UCP_DATATYPE_STRIDED};
    const ucp_request_param_t words = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                       .datatype = ucp_dt_make_contig(8)};
    region_t region = region_open(peer, true, data, sizeof(data));
    ucp_rkey_h rkey = region.rkey;
    uint64_t at = region.address;
    ucp_ep_h ep = peer->ep;

    REFUSED_PTR(ucp_tag_send_nbx(ep, NULL, 8, 1, &test_plain));
    REFUSED_PTR(ucp_tag_recv_nbx(peer->worker, NULL, 8, 1, EXACT_TAG, &test_plain));
    REFUSED_PTR(ucp_tag_send_nbx(ep, data, 8, 1, &strided));
    REFUSED_PTR(ucp_tag_send_nbx(ep, data, SIZE_MAX / 4, 1, &words));
    REFUSED_PTR(ucp_am_send_nbx(ep, 1, data, sizeof(data), NULL, 0, &test_plain));
    REFUSED_PTR(ucp_am_send_nbx(ep, UINT16_MAX + 1, NULL, 0, NULL, 0, &test_plain));
    REFUSED_PTR(ucp_put_nbx(ep, data, 8, at, NULL, &test_plain));
    REFUSED_PTR(ucp_atomic_op_nbx(ep, UCP_ATOMIC_OP_ADD, data, 2, at, rkey, &words));
    REFUSED_PTR(start_atomic(ep, UCP_ATOMIC_OP_ADD, data, 3, at, rkey, NULL));
    REFUSED_PTR(start_atomic(ep, UCP_ATOMIC_OP_ADD, data, 8, at + 4, rkey, NULL));
    REFUSED_PTR(start_atomic(ep, UCP_ATOMIC_OP_CSWAP, data, 8, at, rkey, NULL));
    REFUSED_PTR(start_atomic(ep, UCP_ATOMIC_OP_LAST, data, 8, at, rkey, NULL));
    CHECK_EQ(0, unnoticed);
    round_trip(peer);
    CHECK(ucp_tag_probe_nb(peer->worker, 0, 0, 0, &legacy.info) == NULL);
    region_close(peer, &region);
}

static void feature_that_was_not_asked_for_is_refused(test_peer_t *peer)
{
    char data[8] = "";

    peer->context = test_context_new(UCP_FEATURE_RMA, NULL);
    peer->worker = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
    test_peer_connect(peer);
    REFUSED_PTR(ucp_tag_send_nbx(peer->ep, data, 8, 1, &test_plain));
    REFUSED_PTR(ucp_tag_recv_nbx(peer->worker, data, 8, 1, EXACT_TAG, &test_plain));
    REFUSED_PTR(ucp_stream_send_nbx(peer->ep, data, 8, &test_plain));
    REFUSED_PTR(ucp_am_send_nbx(peer->ep, 1, NULL, 0, data, 8, &test_plain));
    CHECK_EQ(0, unnoticed);
}

static ucs_status_t unpack_key(test_peer_t *peer, const void *key)
{
    ucp_rkey_h rkey;
    ucs_status_t status = ucp_ep_rkey_unpack(peer->ep, key, &rkey);

    if (status == UCS_OK)
        ucp_rkey_destroy(rkey);
    return status;
}

static ucs_status_t unpack_address(test_peer_t *peer, const void *address)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address};
    ucp_ep_h ep;
    ucs_status_t status = ucp_ep_create(peer->worker, &params, &ep);

    return status == UCS_OK ? WAIT(peer->worker, ucp_ep_close_nbx(ep, &test_plain)) : status;
}

/* Flips each bit, then cuts after each byte. The copy has the room that the format allows. */
static void damage(test_peer_t *peer, const char *original, size_t length, size_t room,
                   ucs_status_t (*unpack)(test_peer_t *, const void *))
{
    char *copy = calloc(1, room);

    CHECK(copy != NULL && length <= room);
    for (size_t i = 0; i < 9 * length; i++) {
        size_t at = i / 9;

        memcpy(copy, original, length);
        if (i % 9 < 8)
            copy[at] = (char)(copy[at] ^ 1 << i % 9);
        else
            memset(copy + at, 0, length - at);
        test_trying("%s byte %zu of %zu", i % 9 < 8 ? "a flipped bit in" : "a cut at", at, length);
        if (memcmp(copy, original, length) != 0)
            CHECK(UCS_STATUS_IS_ERR(unpack(peer, copy)));
    }
    test_trying("the original");
    CHECK_OK(unpack(peer, original));
    free(copy);
}

static void damaged_keys_are_refused(test_peer_t *peer)
{
    for (int allocate = 0; allocate <= 1; allocate++) {
        ucp_mem_h memh = map_memory(peer->context, allocate ? NULL : peer, 8,
                                    allocate ? UCP_MEM_MAP_ALLOCATE : 0);
        void *key;
        size_t length = 0;

        CHECK_OK(ucp_rkey_pack(peer->context, memh, &key, &length));
        CHECK(length > 0);
        damage(peer, key, length, 1024, unpack_key);
        ucp_rkey_buffer_release(key);
        CHECK_OK(ucp_mem_unmap(peer->context, memh));
    }
}

static void damaged_addresses_are_refused(test_peer_t *peer)
{
    ucp_address_t *address;
    size_t length;

    CHECK_OK(ucp_worker_get_address(peer->worker, &address, &length));
    damage(peer, (const char *)address, length, 4096, unpack_address);
    ucp_worker_release_address(peer->worker, address);
}

/* The error may come from the call, from its request or from the next flush. */
static void expect_failure(test_peer_t *peer, ucs_status_ptr_t request)
{
    CHECK(WAIT(peer->worker, request) != UCS_OK ||
          WAIT(peer->worker, ucp_ep_flush_nbx(peer->ep, &test_plain)) != UCS_OK);
}

static void access_outside_the_mapping_changes_nothing(test_peer_t *peer)
{
    enum {
        SIZE = 100000
    };
    static const struct {
        int64_t offset;
        size_t length;
    } accesses[] = {{-8, 8}, {-8, 16}, {SIZE, 8}, {SIZE - 8, 9}, {0, SIZE + 1}, {INT64_MAX - 7, 8}};
    message_t *target = message_new(0, SIZE, 1);
    message_t *local = message_new(0, SIZE + 1, 2);
    region_t region = region_open(peer, peer->receives, target->buffer.data, SIZE);

    for (size_t i = 0; peer->sends && i < TEST_COUNT(accesses); i++) {
        uint64_t at = region.address + accesses[i].offset;
        size_t length = accesses[i].length;

        test_trying("%zu bytes at offset %lld", length, (long long)accesses[i].offset);
        expect_failure(
            peer, ucp_put_nbx(peer->ep, local->buffer.data, length, at, region.rkey, &test_plain));
        expect_failure(
            peer, ucp_get_nbx(peer->ep, local->buffer.data, length, at, region.rkey, &test_plain));
        if (length == 8)
            expect_failure(peer, start_atomic(peer->ep, UCP_ATOMIC_OP_ADD, local->buffer.data, 8,
                                              at, region.rkey, NULL));
    }
    region_close(peer, &region);
    CHECK(test_buffer_matches(&target->buffer, 1) && test_buffer_matches(&local->buffer, 2));
    message_free(target);
    message_free(local);
}

#define UNCHECKED .skiff_only = "UCX does not check all of these"

static const suite_case_t cases[] = {
    CASE(bad_parameters_of_objects_are_refused, SELF, UNCHECKED),
    CASE(bad_arguments_of_operations_are_refused, SELF, UNCHECKED),
    CASE(feature_that_was_not_asked_for_is_refused, BARE, UNCHECKED),
    CASE(damaged_keys_are_refused, SELF, UNCHECKED),
    CASE(damaged_addresses_are_refused, SELF, UNCHECKED),
    CASE(access_outside_the_mapping_changes_nothing, LINKS | NO_CMA, UNCHECKED),
};

SUITE_MAIN(cases)
