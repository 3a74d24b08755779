/* The tag matcher chooses as a search of two plain queues would. */
#include "ucs_test.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include <ucp/tag/keyed.c>
#include <ucp/tag/match.c>
/* NOLINTEND(bugprone-suspicious-include) */

#include <ucs/sys/math.h>

enum {
    CAPACITY = 1500,
    MASKS_MAX = 40
};

/* A receive, or a message, whose mask is all ones. */
typedef struct {
    struct ucp_posted posted;
    struct ucp_unexpected unexpected;
    uint64_t tag, mask;
} entry_t;

typedef struct {
    entry_t *entries[CAPACITY];
    size_t count;
} queue_t;

static struct ucp_matcher matcher;
static queue_t receives, messages;
static uint64_t masks[MASKS_MAX];
static unsigned mask_count;
static uint64_t tag_count;

/* Spreads a small number over all bits, so that tags repeat and every mask sees differences. */
static uint64_t random_tag(void)
{
    return random_below(tag_count) * 0x0123456789abcdef;
}

static size_t first_match(const queue_t *queue, uint64_t tag, uint64_t mask)
{
    size_t i = 0;

    while (i < queue->count && ((queue->entries[i]->tag ^ tag) & queue->entries[i]->mask & mask)) {
        i++;
    }
    return i;
}

static entry_t *append(queue_t *queue, uint64_t tag, uint64_t mask)
{
    entry_t *entry = malloc(sizeof(*entry));

    CHECK(entry != NULL);
    memset(entry, 0xa5, sizeof(*entry));
    entry->tag = tag;
    entry->mask = mask;
    return queue->entries[queue->count++] = entry;
}

static void erase(queue_t *queue, size_t i)
{
    free(queue->entries[i]);
    memmove(queue->entries + i, queue->entries + i + 1, (--queue->count - i) * sizeof(entry_t *));
}

/* Some messages come in the order of the receives, which is the matcher's fast path. */
static void arrive(void)
{
    const bool is_in_order = receives.count > 0 && random_below(4) == 0;
    const uint64_t tag = is_in_order ? receives.entries[0]->tag : random_tag();
    const size_t i = first_match(&receives, tag, UINT64_MAX);

    assert_ptr_equal(ucp_match_take_posted(&matcher, tag),
                     i < receives.count ? &receives.entries[i]->posted : NULL);
    if (i < receives.count) {
        erase(&receives, i);
    } else if (messages.count < CAPACITY) {
        ucp_match_add_unexpected(&matcher, &append(&messages, tag, UINT64_MAX)->unexpected, tag);
    }
}

static void remove_message(size_t i)
{
    ucp_match_remove_unexpected(&matcher, &messages.entries[i]->unexpected);
    erase(&messages, i);
}

static void look_for_message(bool only_probes)
{
    const uint64_t tag = random_tag(), mask = masks[random_below(mask_count)];
    const size_t i = first_match(&messages, tag, mask);

    assert_ptr_equal(ucp_match_find_unexpected(&matcher, tag, mask),
                     i < messages.count ? &messages.entries[i]->unexpected : NULL);
    if (!only_probes && i < messages.count) {
        remove_message(i);
    } else if (!only_probes && receives.count < CAPACITY) {
        ucp_match_post(&matcher, &append(&receives, tag, mask)->posted, tag, mask);
    }
}

static void withdraw_any(void)
{
    if (random_below(2) == 0 && receives.count > 0) {
        const size_t i = random_below(receives.count);

        ucp_match_withdraw(&matcher, &receives.entries[i]->posted);
        erase(&receives, i);
    } else if (messages.count > 0) {
        remove_message(random_below(messages.count));
    }
}

static void forget_receive(struct ucp_posted *posted)
{
    size_t i = 0;

    while (i < receives.count && &receives.entries[i]->posted != posted) {
        i++;
    }
    CHECK(i < receives.count);
    erase(&receives, i);
}

/* Messages and receives take turns to outnumber each other, so both queues grow long and drain. */
static void compare_with_model(unsigned masks_in_use, uint64_t tags_in_use)
{
    size_t most_tables = 0, most_indexes = 0;

    mask_count = masks_in_use;
    tag_count = tags_in_use;
    for (unsigned i = 0; i < mask_count; i++) {
        const uint64_t fixed[] = {UINT64_MAX, UINT32_MAX, ~(uint64_t)UINT32_MAX, 0};

        masks[i] = i < TEST_COUNT(fixed) ? fixed[i] : random_below(UINT64_MAX) << random_below(64);
    }
    ucp_matcher_init(&matcher);
    for (int step = 0; step < 24000; step++) {
        const uint64_t choice = random_below(100);
        const int phase = step / 2000 % 4;

        if (choice < (phase == 3 ? 80 : 4)) {
            withdraw_any();
        } else if (choice < (phase == 0 ? 80 : phase == 1 ? 20 : 8)) {
            arrive();
        } else {
            look_for_message(choice % 4 == 0);
        }
        most_tables = ucs_max(most_tables, matcher.table_count);
        most_indexes = ucs_max(most_indexes, (size_t)matcher.index_count);
    }
    assert_int_equal(matcher.unexpected_count, messages.count);
    if (tag_count > CAPACITY) {
        assert_true(most_tables >= ucs_min(mask_count, 9U));
        assert_int_equal(most_indexes, ucs_min(mask_count, (unsigned)UCP_MATCH_INDEXES));
    }
    for (int i = 0; i < 200; i++) {
        look_for_message(false);
    }
    ucp_match_withdraw_all(&matcher, forget_receive);
    assert_int_equal(receives.count, 0);
    while (messages.count > 0) {
        remove_message(0);
    }
    ucp_matcher_close(&matcher);
}

static void equal_tags_match_in_order(void **state UCS_V_UNUSED)
{
    compare_with_model(1, 3);
    compare_with_model(4, 50);
}

static void long_queues_match_through_their_indexes(void **state UCS_V_UNUSED)
{
    compare_with_model(1, 2000);
    compare_with_model(3, 5000);
}

static void the_oldest_receive_wins_among_many_masks(void **state UCS_V_UNUSED)
{
    compare_with_model(MASKS_MAX, 200);
    compare_with_model(MASKS_MAX, 3000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_tags_match_in_order),
        cmocka_unit_test(long_queues_match_through_their_indexes),
        cmocka_unit_test(the_oldest_receive_wins_among_many_masks),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
