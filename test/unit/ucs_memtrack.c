/* The memory limit holds to the byte, with no report destination set. */
#include "ucs_test.h"

#include <ucs/debug/memtrack.h>

enum {
    LIMIT = 4096,
    SLOTS = 8
};

static void a_refusal_shows_who_holds_the_memory(void **state UCS_V_UNUSED)
{
    static char external[96];
    void *held = ucs_malloc(LIMIT - sizeof(external), "rings");

    assert_non_null(held);
    ucs_memtrack_allocated(external, sizeof(external), "mapped");
    assert_null(ucs_malloc(1, "one more"));
    assert_contains(logged, "reached: 1 bytes for 'one more' do not fit in UCX_MEMTRACK_LIMIT=4K");
    assert_contains(logged, "\nrings ");
    assert_logged(" 4000 ");
    assert_null(ucs_calloc(SIZE_MAX / 2 + 1, 2, "overflow"));

    ucs_memtrack_releasing(external + 1);
    assert_null(ucs_malloc(1, "one more"));
    ucs_memtrack_releasing(external);
    assert_non_null(held = ucs_realloc(held, LIMIT, "rings"));
    ucs_free(held);
}

static void random_requests_succeed_exactly_when_they_fit(void **state UCS_V_UNUSED)
{
    char *blocks[SLOTS] = {0};
    size_t sizes[SLOTS] = {0};
    size_t total = 0;

    for (int round = 0; round < 5000; round++) {
        unsigned slot = random_below(SLOTS);
        size_t size = 1 + random_below(LIMIT / 2);
        char *block =
            blocks[slot] ? ucs_realloc(blocks[slot], size, "grown") : ucs_calloc(size, 1, "new");

        assert_int_equal(block != NULL, total - sizes[slot] + size <= LIMIT);
        if (block) {
            assert_int_equal(block[0], blocks[slot] ? 1 : 0);
            block[0] = 1;
        } else {
            ucs_free(blocks[slot]);
            size = 0;
        }
        total += size - sizes[slot];
        blocks[slot] = block;
        sizes[slot] = size;
    }
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        ucs_free(blocks[slot]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOGGED_TEST(a_refusal_shows_who_holds_the_memory),
        LOGGED_TEST(random_requests_succeed_exactly_when_they_fit),
    };

    return ucs_global_opts_set_value("MEMTRACK_LIMIT", "4K") != UCS_OK ||
           cmocka_run_group_tests(tests, NULL, NULL);
}
