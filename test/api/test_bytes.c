/* Every operation delivers every byte, and no other, at any size, alignment and layout. */
#include "steps.h"

static void sweep(test_peer_t *peer, operation_t operation, size_t limit)
{
    transfer_t transfer = transfer_new(peer, TEST_HOST, TEST_HOST, limit + 1);

    transfer.operation = operation;
    transfer_sweep(peer, &transfer, limit);
    transfer_free(&transfer);
}

static void tags_of_any_size_arrive(test_peer_t *peer)
{
    sweep(peer, TAG_EXPECTED, suite_case->arg);
    sweep(peer, TAG_UNEXPECTED, suite_case->arg);
}

static void any_size_arrives(test_peer_t *peer)
{
    sweep(peer, suite_case->arg, 16 * MIB);
}

/* Finds the limits of inline, single-frame and eager messages, wherever they lie. */
static void every_short_length_arrives(test_peer_t *peer)
{
    enum {
        WINDOW = 128
    };

    for (size_t first = 0; first < 17 * KIB; first += WINDOW) {
        message_t *sends[WINDOW] = {0};
        message_t *receives[WINDOW] = {0};

        test_trying("lengths from %zu", first);
        for (size_t i = 0; i < WINDOW; i++) {
            if (peer->sends)
                sends[i] = start_send(peer, first + i, first + i);
            if (peer->receives)
                receives[i] = start_receive(peer, first + i, first + i);
        }
        for (size_t i = 0; i < WINDOW; i++) {
            finish_receive(peer, receives[i]);
            finish_send(peer, sends[i]);
        }
    }
}

static void try_layouts(test_peer_t *peer, operation_t operation, layout_t from, layout_t to)
{
    static const size_t lengths[] = {1, 100, 8 * KIB + 5, 70001, MIB + 7};
    transfer_t transfer = transfer_new(peer, TEST_HOST, TEST_HOST, MIB + 7);

    transfer.operation = operation;
    transfer.from_layout = from;
    transfer.to_layout = to;
    for (size_t i = 0; i < TEST_COUNT(lengths); i++)
        CHECK(transfer_works_at(peer, &transfer, lengths[i]));
    transfer_free(&transfer);
}

/* transfer_move also checks that a generic type is unpacked in order, at the sender's boundaries,
 * and finished once for each start. */
static void any_two_layouts_match(test_peer_t *peer)
{
    for (layout_t from = 0; from < LAYOUTS; from++) {
        for (layout_t to = from == CONTIG ? IOV : CONTIG; to < LAYOUTS; to++)
            try_layouts(peer, suite_case->arg, from, to);
    }
}

static void puts_gather_and_gets_scatter(test_peer_t *peer)
{
    try_layouts(peer, PUT, IOV, CONTIG);
    try_layouts(peer, GET, CONTIG, IOV);
}

/* A worker with many peers gives the later ones less memory. */
static void later_links_carry_every_operation(test_peer_t *peer)
{
    for (int i = 0; i < 12; i++) {
        test_peer_connect(peer);
        round_trip(peer);
    }
    for (operation_t operation = 0; operation < OPERATIONS; operation++)
        try_layouts(peer, operation, CONTIG, CONTIG);
    try_layouts(peer, TAG_EXPECTED, GENERIC, IOV);
}

#define EVERY_LINK (LINKS | NO_CMA)

static const suite_case_t cases[] = {
    CASE(tags_of_any_size_arrive, EVERY_LINK, .arg = 64 * MIB),
    CASE(tags_of_any_size_arrive, EVERY_LINK, .arg = 256 * KIB, .setting = "UCX_RNDV_THRESH=0"),
    CASE(tags_of_any_size_arrive, EVERY_LINK, .arg = 256 * KIB, .setting = "UCX_RNDV_THRESH=256"),
    CASE(tags_of_any_size_arrive, EVERY_LINK, .arg = 2 * MIB, .setting = "UCX_RNDV_THRESH=1M"),
    CASE(tags_of_any_size_arrive, EVERY_LINK, .arg = 8 * MIB, .setting = "UCX_RNDV_THRESH=inf"),
    CASE(every_short_length_arrives, LINKS),
    CASE(any_size_arrives, LINKS, "probed", TAG_PROBED),
    CASE(any_size_arrives, LINKS, "sync", TAG_SYNC),
    CASE(any_size_arrives, EVERY_LINK, "am", AM),
    CASE(any_size_arrives, LINKS, "am-eager", AM_EAGER),
    CASE(any_size_arrives, LINKS, "am-rndv", AM_RNDV),
    CASE(any_size_arrives, EVERY_LINK, "stream", STREAM),
    CASE(any_size_arrives, EVERY_LINK, "put", PUT),
    CASE(any_size_arrives, EVERY_LINK, "get", GET),
    CASE(any_two_layouts_match, EVERY_LINK, "expected", TAG_EXPECTED),
    CASE(any_two_layouts_match, LINKS, "unexpected", TAG_UNEXPECTED),
    CASE(any_two_layouts_match, LINKS, "unexpected", TAG_UNEXPECTED, "UCX_RNDV_THRESH=inf"),
    CASE(any_two_layouts_match, LINKS, "am", AM),
    CASE(any_two_layouts_match, LINKS, "stream", STREAM),
    CASE(puts_gather_and_gets_scatter, EVERY_LINK),
    CASE(later_links_carry_every_operation, SHM | NO_CMA),
};

SUITE_MAIN(cases)
