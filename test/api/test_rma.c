/* Puts, gets and atomics: results, order, flushes, and progress without the target. */
#include "steps.h"

#include <stdatomic.h>
#include <sys/mman.h>

/* A case's argument: who allocates the target's memory. Each takes a different path. */
enum {
    BY_USER,
    BY_LIBRARY
};

/* Zeroed memory of the receiving end. */
static region_t open_target(test_peer_t *peer)
{
    static _Alignas(8) char memory[LARGE];
    region_t region =
        region_open(peer, peer->receives, suite_case->arg == BY_USER ? memory : NULL, LARGE);

    if (peer->receives)
        memset(region.local, 0, LARGE);
    test_peer_barrier(peer);
    return region;
}

static void abandon(ucs_status_ptr_t request)
{
    if (UCS_PTR_IS_PTR(request))
        ucp_request_free(request);
    else
        CHECK_OK(UCS_PTR_STATUS(request));
}

static void put(test_peer_t *peer, const region_t *region, size_t offset, const void *data,
                size_t length)
{
    abandon(
        ucp_put_nbx(peer->ep, data, length, region->address + offset, region->rkey, &test_plain));
}

static void get(test_peer_t *peer, const region_t *region, size_t offset, void *data, size_t length)
{
    WAIT_OK(peer->worker, ucp_get_nbx(peer->ep, data, length, region->address + offset,
                                      region->rkey, &test_plain));
}

static uint64_t read_word(test_peer_t *peer, const region_t *region, size_t offset)
{
    uint64_t word;

    flush(peer);
    get(peer, region, offset, &word, sizeof(word));
    return word;
}

static uint64_t apply(ucp_atomic_op_t opcode, uint64_t old, uint64_t operand, uint64_t swap)
{
    const uint64_t results[] = {[UCP_ATOMIC_OP_ADD] = old + operand,
                                [UCP_ATOMIC_OP_SWAP] = operand,
                                [UCP_ATOMIC_OP_CSWAP] = old == operand ? swap : old,
                                [UCP_ATOMIC_OP_AND] = old & operand,
                                [UCP_ATOMIC_OP_OR] = old | operand,
                                [UCP_ATOMIC_OP_XOR] = old ^ operand};

    return results[opcode];
}

/* The same operation through ucp_atomic_op_nbx or through the older calls. */
static void issue_atomic(test_peer_t *peer, const region_t *region, ucp_atomic_op_t opcode,
                         uint64_t operand, size_t size, uint64_t *reply, bool older)
{
    static const ucp_atomic_fetch_op_t fetching[] = {
        UCP_ATOMIC_FETCH_OP_FADD, UCP_ATOMIC_FETCH_OP_SWAP, UCP_ATOMIC_FETCH_OP_CSWAP,
        UCP_ATOMIC_FETCH_OP_FAND, UCP_ATOMIC_FETCH_OP_FOR,  UCP_ATOMIC_FETCH_OP_FXOR};
    static const ucp_atomic_post_op_t posting[] = {[UCP_ATOMIC_OP_ADD] = UCP_ATOMIC_POST_OP_ADD,
                                                   [UCP_ATOMIC_OP_AND] = UCP_ATOMIC_POST_OP_AND,
                                                   [UCP_ATOMIC_OP_OR] = UCP_ATOMIC_POST_OP_OR,
                                                   [UCP_ATOMIC_OP_XOR] = UCP_ATOMIC_POST_OP_XOR};

    if (!older)
        WAIT_OK(peer->worker, start_atomic(peer->ep, opcode, &operand, size, region->address,
                                           region->rkey, reply));
    else if (reply != NULL)
        WAIT_OK(peer->worker, ucp_atomic_fetch_nb(peer->ep, fetching[opcode], operand, reply, size,
                                                  region->address, region->rkey, legacy_sent));
    else
        CHECK_OK(ucp_atomic_post(peer->ep, posting[opcode], operand, size, region->address,
                                 region->rkey));
}

/* On a little-endian machine, where a 32-bit word is the low half of a 64-bit one. */
static void check_random_atomics(test_peer_t *peer, const region_t *region)
{
    uint64_t state = test_seed();
    uint64_t model = 0;

    for (int i = 0; i < 400; i++) {
        uint64_t choice = test_random(&state);
        ucp_atomic_op_t opcode = (choice >> 8) % UCP_ATOMIC_OP_LAST;
        size_t size = choice & 1 ? 4 : 8;
        uint64_t mask = size == 4 ? UINT32_MAX : UINT64_MAX;
        bool fetches = choice & 2 || opcode == UCP_ATOMIC_OP_SWAP || opcode == UCP_ATOMIC_OP_CSWAP;
        uint64_t operand =
            (choice & 4 && opcode == UCP_ATOMIC_OP_CSWAP ? model : test_random(&state)) & mask;
        uint64_t swap = test_random(&state);
        uint64_t reply = swap;

        test_trying("step %d: operation %d on %zu bytes, %s, %s call", i, opcode, size,
                    fetches ? "fetching" : "posted", choice & 8 ? "older" : "nbx");
        issue_atomic(peer, region, opcode, operand, size, fetches ? &reply : NULL, choice & 8);
        if (fetches)
            CHECK_EQ((swap & ~mask) | (model & mask), reply);
        model = (model & ~mask) | (apply(opcode, model & mask, operand, swap) & mask);
        CHECK_EQ(model, read_word(peer, region, 0));
    }
}

static void atomics_follow_the_model(test_peer_t *peer)
{
    region_t region = open_target(peer);

    if (peer->sends)
        check_random_atomics(peer, &region);
    region_close(peer, &region);
}

static void blocking_atomics_work(test_peer_t *peer)
{
    region_t region = open_target(peer);
    uint64_t at = region.address;
    uint32_t narrow;
    uint64_t wide;

    if (peer->sends) {
        CHECK_OK(ucp_atomic_add32(peer->ep, 5, at, region.rkey));
        CHECK_OK(ucp_worker_fence(peer->worker));
        CHECK_OK(ucp_atomic_fadd32(peer->ep, 2, at, region.rkey, &narrow));
        CHECK_EQ(5, narrow);
        CHECK_OK(ucp_atomic_swap32(peer->ep, 20, at, region.rkey, &narrow));
        CHECK_EQ(7, narrow);
        CHECK_OK(ucp_atomic_cswap32(peer->ep, 20, UINT32_MAX, at, region.rkey, &narrow));
        CHECK_EQ(20, narrow);
        CHECK_OK(ucp_atomic_add64(peer->ep, 1, at, region.rkey));
        CHECK_OK(ucp_worker_fence(peer->worker));
        CHECK_OK(ucp_atomic_fadd64(peer->ep, 3, at, region.rkey, &wide));
        CHECK_EQ(0x100000000, wide);
        CHECK_OK(ucp_atomic_swap64(peer->ep, 0x500000000, at, region.rkey, &wide));
        CHECK_EQ(0x100000003, wide);
        CHECK_OK(ucp_atomic_cswap64(peer->ep, 0x500000000, 9, at, region.rkey, &wide));
        CHECK_EQ(0x500000000, wide);
        CHECK_EQ(9, read_word(peer, &region, 0));
    }
    region_close(peer, &region);
}

static void posted_atomics_copy_their_operand_and_return_null(test_peer_t *peer)
{
    const uint64_t count = 200000;
    region_t region = open_target(peer);

    test_peer_sleep(peer);
    for (uint64_t i = 1; peer->sends && i <= count; i++)
        CHECK(start_atomic(peer->ep, UCP_ATOMIC_OP_ADD, &i, 8, region.address, region.rkey, NULL) ==
              NULL);
    test_peer_sleep(peer);
    if (peer->sends)
        CHECK_EQ(count * (count + 1) / 2, read_word(peer, &region, 0));
    region_close(peer, &region);
}

static void older_puts_and_gets_work(test_peer_t *peer)
{
    region_t region = open_target(peer);
    uint64_t at = region.address + 3;

    for (size_t i = 0; peer->sends && i < 6; i++) {
        size_t length = i % 2 ? MIB : 10;
        message_t *from = message_new(0, length, i);
        message_t *to = message_new(0, length, BLANK);

        test_trying("%zu bytes by the %s calls", length, i < 2 ? "blocking" : i < 4 ? "nbi" : "nb");
        if (i < 2) {
            CHECK_OK(ucp_put(peer->ep, from->buffer.data, length, at, region.rkey));
            CHECK_OK(ucp_ep_flush(peer->ep));
            CHECK_OK(ucp_get(peer->ep, to->buffer.data, length, at, region.rkey));
        } else if (i < 4) {
            CHECK(!UCS_STATUS_IS_ERR(
                ucp_put_nbi(peer->ep, from->buffer.data, length, at, region.rkey)));
            CHECK_OK(ucp_worker_flush(peer->worker));
            CHECK(!UCS_STATUS_IS_ERR(
                ucp_get_nbi(peer->ep, to->buffer.data, length, at, region.rkey)));
            WAIT_OK(peer->worker, ucp_worker_flush_nb(peer->worker, 0, legacy_sent));
        } else {
            WAIT_OK(peer->worker,
                    ucp_put_nb(peer->ep, from->buffer.data, length, at, region.rkey, legacy_sent));
            WAIT_OK(peer->worker, ucp_ep_flush_nb(peer->ep, 0, legacy_sent));
            WAIT_OK(peer->worker,
                    ucp_get_nb(peer->ep, to->buffer.data, length, at, region.rkey, legacy_sent));
        }
        CHECK(test_buffer_matches(&to->buffer, i));
        message_free(from);
        message_free(to);
    }
    region_close(peer, &region);
}

static void flush_covers_abandoned_requests(test_peer_t *peer)
{
    region_t region = open_target(peer);
    message_t *message = message_new(0, LARGE, BLANK);
    const size_t piece = LARGE / 64;

    for (uint64_t whole_worker = 0; whole_worker <= 1; whole_worker++) {
        for (int reading = 0; reading <= 1; reading++) {
            test_buffer_fill(&message->buffer, reading ? BLANK : whole_worker);
            for (size_t at = 0; peer->sends && at < LARGE; at += piece) {
                if (reading)
                    abandon(ucp_get_nbx(peer->ep, message->buffer.data + at, piece,
                                        region.address + at, region.rkey, &test_plain));
                else
                    put(peer, &region, at, message->buffer.data + at, piece);
            }
            WAIT_OK(peer->worker, whole_worker ? ucp_worker_flush_nbx(peer->worker, &test_plain)
                                               : ucp_ep_flush_nbx(peer->ep, &test_plain));
            CHECK(!peer->sends || test_buffer_matches(&message->buffer, whole_worker));
            test_peer_barrier(peer);
            CHECK(!peer->receives || test_matches(region.local, LARGE, whole_worker));
            test_peer_barrier(peer);
        }
    }
    message_free(message);
    region_close(peer, &region);
}

/* A large put, a small put, an atomic and a get each take a path of their own. */
static void fence_orders_operations_across_paths(test_peer_t *peer)
{
    region_t region = open_target(peer);
    message_t *message = message_new(0, LARGE, 1);

    for (uint64_t i = 1; peer->sends && i <= 20; i++) {
        size_t length = LARGE >> i % 10 * 2;
        size_t last = length - 8;
        uint64_t word;

        test_trying("after a put of %zu bytes", length);
        abandon(
            start_atomic(peer->ep, UCP_ATOMIC_OP_ADD, &i, 8, region.address, region.rkey, NULL));
        CHECK_OK(ucp_worker_fence(peer->worker));
        put(peer, &region, 0, message->buffer.data, length);
        CHECK_OK(ucp_worker_fence(peer->worker));
        put(peer, &region, last, &i, 8);
        CHECK_OK(ucp_worker_fence(peer->worker));
        abandon(start_atomic(peer->ep, UCP_ATOMIC_OP_ADD, &i, 8, region.address + last, region.rkey,
                             NULL));
        CHECK_OK(ucp_worker_fence(peer->worker));
        get(peer, &region, last, &word, 8);
        CHECK_EQ(2 * i, word);
        CHECK_EQ(2 * i, read_word(peer, &region, last));
        CHECK_EQ(*(uint64_t *)message->buffer.data, read_word(peer, &region, 0));
    }
    message_free(message);
    region_close(peer, &region);
}

#if HAVE_UCP_SGL
static void scattered_put_works_or_is_unsupported(test_peer_t *peer)
{
    enum {
        COUNT = 3
    };
    static const size_t lengths[COUNT] = {5, 100 * KIB, 3000};
    region_t region = open_target(peer);
    message_t *message = message_new(0, MIB, 1);
    char *data = message->buffer.data;
    void *const buffers[COUNT] = {data, data, data};
    const uint64_t addresses[COUNT] = {region.address + 2 * MIB, region.address,
                                       region.address + MIB};
    const ucp_rkey_h rkeys[COUNT] = {region.rkey, region.rkey, region.rkey};
    ucp_mem_h memh = map_memory(peer->context, data, MIB, 0);
    const ucp_mem_h memhs[COUNT] = {memh, memh, memh};
    ucp_dt_local_sgl_t local = {UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS |
                                    UCP_DT_LOCAL_SGL_FIELD_MEMHS,
                                .buffers = buffers, .lengths = lengths, .memhs = memhs};
    ucp_dt_remote_sgl_t remote = {UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                                      UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                                      UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                                  addresses, lengths, rkeys};
    ucp_request_param_t param = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                        UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_COUNT,
        .datatype = ucp_dt_make_sgl(),
        .remote_datatype = ucp_dt_make_sgl(),
        .remote = &remote,
        .remote_count = COUNT};

    ucs_status_t status = UCS_OK;

    if (peer->sends)
        status = WAIT(peer->worker, ucp_put_nbx(peer->ep, &local, COUNT, UCP_REMOTE_ADDR_INVALID,
                                                UCP_RKEY_INVALID, &param));
    flush(peer);
    test_peer_share(peer, peer->sends, &status, sizeof(status));
    if (status != UCS_ERR_UNSUPPORTED)
        CHECK_OK(status);
    for (size_t i = 0; peer->receives && i < COUNT; i++) {
        const char *piece = region.local + (addresses[i] - region.address);
        size_t written = status == UCS_OK ? lengths[i] : 0;

        CHECK(test_matches(piece, written, 1) && piece[written] == 0);
    }
    CHECK_OK(ucp_mem_unmap(peer->context, memh));
    message_free(message);
    region_close(peer, &region);
}
#else
LACKING(scattered_put_works_or_is_unsupported, "the SGL datatype")
#endif

static void write_and_read_back(test_peer_t *peer, const region_t *region)
{
    for (size_t length = 1; length <= LARGE; length *= 4) {
        message_t *message = message_new(0, length, length);

        test_trying("%zu bytes", length);
        put(peer, region, LARGE - length, message->buffer.data, length);
        flush(peer);
        test_buffer_fill(&message->buffer, BLANK);
        get(peer, region, LARGE - length, message->buffer.data, length);
        CHECK(test_buffer_matches(&message->buffer, length));
        message_free(message);
    }
}

static void while_the_target_sleeps(test_peer_t *peer,
                                    void (*work)(test_peer_t *, const region_t *))
{
    round_trip(peer);
    region_t region = open_target(peer);

    test_peer_sleep(peer);
    if (peer->sends)
        work(peer, &region);
    test_peer_sleep(peer);
    region_close(peer, &region);
}

static void puts_and_gets_finish_while_the_target_sleeps(test_peer_t *peer)
{
    while_the_target_sleeps(peer, write_and_read_back);
}

static void atomics_finish_while_the_target_sleeps(test_peer_t *peer)
{
    while_the_target_sleeps(peer, check_random_atomics);
}

/* Rank 0 owns the word, rank 1 reaches it by shared memory and rank 2 by TCP. */
typedef struct {
    char address[4096], key[1024];
    uint64_t word;
    atomic_int published, finished, closed;
    atomic_ulong additions, fetched;
} contest_t;

static ucp_mem_h publish_word(test_peer_t *peer, contest_t *contest)
{
    static uint64_t own_word;
    bool allocate = suite_case->arg == BY_LIBRARY;
    ucp_mem_h memh = map_memory(peer->context, allocate ? NULL : &own_word, 8,
                                allocate ? UCP_MEM_MAP_ALLOCATE : 0);
    uint64_t *word = allocate ? query_memory(memh).address : &own_word;
    ucp_address_t *address;
    void *key;
    size_t size;

    *word = 0;
    contest->word = (uintptr_t)word;
    CHECK_OK(ucp_worker_get_address(peer->worker, &address, &size));
    memcpy(contest->address, address, size);
    ucp_worker_release_address(peer->worker, address);
    CHECK_OK(ucp_rkey_pack(peer->context, memh, &key, &size));
    memcpy(contest->key, key, size);
    ucp_rkey_buffer_release(key);
    contest->published = 1;
    return memh;
}

static void contend(int rank, void *arg)
{
    const uint64_t one = 1;
    contest_t *contest = arg;
    test_peer_t peer = {.channel = -1};
    ucp_rkey_h rkey;

    if (rank == 2)
        setenv("UCX_TLS", "tcp", 1);
    suite_open(&peer);
    ucp_mem_h memh = rank == 0 ? publish_word(&peer, contest) : NULL;
    WAIT_UNTIL(contest->published, 0);
    peer.ep = test_peer_endpoint(&peer, contest->address);
    CHECK_OK(ucp_ep_rkey_unpack(peer.ep, contest->key, &rkey));

    /* Each rank goes on until all have done their share, so that they really overlap. */
    for (int i = 0; contest->finished < 3; i++) {
        uint64_t old;

        if (rank == 0 && i % 2)
            old = atomic_fetch_add((_Atomic uint64_t *)contest->word, 1);
        else
            WAIT_OK(peer.worker,
                    start_atomic(peer.ep, UCP_ATOMIC_OP_ADD, &one, 8, contest->word, rkey, &old));
        contest->fetched += old;
        contest->additions++;
        contest->finished += i == 300;
        if (i % 64 == 0)
            test_turn(__FILE__, __LINE__, "", test_deadline(), ucp_worker_progress(peer.worker));
    }
    ucp_rkey_destroy(rkey);
    WAIT_OK(peer.worker, ucp_ep_close_nbx(peer.ep, &test_plain));
    peer.ep = NULL;
    contest->closed++;
    PROGRESS_UNTIL(peer.worker, contest->closed == 3);
    if (rank == 0) {
        uint64_t count = contest->additions;

        CHECK_EQ(count, *(uint64_t *)contest->word);
        CHECK_EQ(count * (count - 1) / 2, contest->fetched);
        CHECK_OK(ucp_mem_unmap(peer.context, memh));
    }
    test_peer_close(&peer);
}

static void atomics_from_all_transports_are_atomic_together(test_peer_t *peer)
{
    contest_t *contest =
        mmap(NULL, sizeof(*contest), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    (void)peer;
    CHECK(contest != MAP_FAILED);
    CHECK_EQ(TEST_PASSED, test_run_processes(3, contend, contest));
}

#define ON_BOTH(function, flags)                                                                   \
    CASE(function, flags, "own", BY_USER), CASE(function, flags, "allocated", BY_LIBRARY)

static const suite_case_t cases[] = {
    ON_BOTH(atomics_follow_the_model, LINKS),
    ON_BOTH(blocking_atomics_work, LINKS),
    ON_BOTH(posted_atomics_copy_their_operand_and_return_null, LINKS),
    ON_BOTH(older_puts_and_gets_work, LINKS),
    ON_BOTH(flush_covers_abandoned_requests, LINKS | NO_CMA),
    ON_BOTH(fence_orders_operations_across_paths, LINKS | NO_CMA),
    ON_BOTH(atomics_from_all_transports_are_atomic_together, BARE | UNCONNECTED),
    CASE(scattered_put_works_or_is_unsupported, LINKS,
         .skiff_only = "UCX cancels the request on these transports"),
    CASE(puts_and_gets_finish_while_the_target_sleeps, SHM, "allocated", BY_LIBRARY),
    CASE(puts_and_gets_finish_while_the_target_sleeps, SHM, "own", BY_USER),
    CASE(puts_and_gets_finish_while_the_target_sleeps, NO_CMA, "own", BY_USER,
         .skiff_only = "UCX waits for the target"),
    CASE(atomics_finish_while_the_target_sleeps, SHM, "allocated", BY_LIBRARY),
    CASE(atomics_finish_while_the_target_sleeps, SHM | NO_CMA, "own", BY_USER,
         .skiff_only = "UCX waits for the target"),
};

SUITE_MAIN(cases)
