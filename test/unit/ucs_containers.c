/* The page table and the memory pool agree with plain models under random operations. */
#include "ucs_test.h"

#include <ucs/datastruct/mpool.h>
#include <ucs/datastruct/pgtable.h>
#include <ucs/sys/math.h>

enum {
    SLOTS = 48
};

static ucs_pgt_region_t regions[SLOTS];
static uint64_t inserted; /* a bit for each slot */
static int live_dirs;
static bool memory_is_short;

static ucs_pgt_dir_t *alloc_dir(const ucs_pgtable_t *table UCS_V_UNUSED)
{
    if (memory_is_short && random_below(6) == 0) {
        return NULL;
    }
    live_dirs++;
    return memset(malloc(sizeof(ucs_pgt_dir_t)), 0xff, sizeof(ucs_pgt_dir_t));
}

static void release_dir(const ucs_pgtable_t *table UCS_V_UNUSED, ucs_pgt_dir_t *dir)
{
    live_dirs--;
    free(dir);
}

static void mark_once(const ucs_pgtable_t *table UCS_V_UNUSED, ucs_pgt_region_t *region, void *arg)
{
    uint64_t *marks = arg;

    assert_false(*marks & UCS_BIT(region - regions));
    *marks |= UCS_BIT(region - regions);
}

static uint64_t slots_meeting(ucs_pgt_addr_t first, ucs_pgt_addr_t last)
{
    uint64_t slots = 0;
    unsigned slot;

    ucs_for_each_bit(slot, inserted)
    {
        slots |= regions[slot].start <= last && first < regions[slot].end ? UCS_BIT(slot) : 0;
    }
    return slots;
}

/* Of any magnitude up to 2^bits, and often at or just beside the edge of a region. */
static ucs_pgt_addr_t random_address(unsigned bits)
{
    const ucs_pgt_region_t *near = &regions[random_below(SLOTS)];

    if (random_below(2)) {
        return (random_below(2) ? near->start : near->end) - random_below(2);
    }
    return random_below(UCS_PGT_ADDR_MAX) & UCS_MASK(bits);
}

static void toggle_region(ucs_pgtable_t *table, unsigned slot, unsigned bits)
{
    ucs_pgt_region_t *region = &regions[slot];
    bool present = inserted & UCS_BIT(slot);

    assert_int_equal(ucs_pgtable_remove(table, region), present ? UCS_OK : UCS_ERR_NO_ELEM);
    inserted &= ~UCS_BIT(slot);
    if (present) {
        return;
    }

    ucs_pgt_addr_t start = random_address(bits);
    ucs_pgt_addr_t length = random_below(UCS_BIT(random_below(bits)));
    region->start = ucs_align_down_pow2(start, UCS_PGT_ADDR_ALIGN);
    region->end = region->start + ucs_align_up_pow2(length, UCS_PGT_ADDR_ALIGN);

    ucs_status_t status = ucs_pgtable_insert(table, region);
    if (region->end <= region->start) {
        assert_int_equal(status, UCS_ERR_INVALID_PARAM);
    } else if (slots_meeting(region->start, region->end - 1)) {
        assert_int_equal(status, UCS_ERR_ALREADY_EXISTS);
    } else if (status != UCS_ERR_NO_MEMORY || !memory_is_short) {
        assert_int_equal(status, UCS_OK);
        inserted |= UCS_BIT(slot);
    }
}

static void check_queries(const ucs_pgtable_t *table, unsigned bits)
{
    ucs_pgt_addr_t first = random_address(bits);
    ucs_pgt_addr_t last = ucs_max(first, random_address(bits));
    const ucs_pgt_region_t *region = ucs_pgtable_lookup(table, first);
    uint64_t found = 0;

    assert_int_equal(region ? UCS_BIT(region - regions) : 0, slots_meeting(first, first));
    ucs_pgtable_search_range(table, first, last, mark_once, &found);
    assert_int_equal(found, slots_meeting(first, last));
    assert_int_equal(ucs_pgtable_num_regions(table), __builtin_popcountll(inserted));
}

static void the_page_table_matches_a_list_of_regions(void **state UCS_V_UNUSED)
{
    ucs_pgtable_t table;

    assert_int_equal(ucs_pgtable_init(&table, alloc_dir, release_dir), UCS_OK);
    for (unsigned bits = 8; bits <= 64; bits++) {
        uint64_t purged = 0;
        unsigned slot;

        memory_is_short = bits % 3 == 0;
        for (int round = 0; round < 400; round++) {
            toggle_region(&table, random_below(bits % 5 ? SLOTS : 2), bits);
            check_queries(&table, bits);
        }
        if (bits % 2) {
            ucs_pgtable_purge(&table, mark_once, &purged);
            assert_int_equal(purged, inserted);
            inserted = 0;
        }
        ucs_for_each_bit(slot, inserted)
        {
            toggle_region(&table, slot, bits);
        }
        assert_int_equal(live_dirs, 0);
    }
    logged[0] = '\0';
    ucs_pgtable_cleanup(&table);
    assert_string_equal(logged, "");
}

static void count_init(ucs_mpool_t *pool, void *object, void *chunk)
{
    assert_true(object > chunk);
    ++*(unsigned *)ucs_mpool_priv(pool);
}

static unsigned cleanups;

static void count_cleanup(ucs_mpool_t *pool UCS_V_UNUSED, void *object UCS_V_UNUSED)
{
    cleanups++;
}

static const ucs_mpool_ops_t pool_ops[] = {
    {ucs_mpool_chunk_malloc, ucs_mpool_chunk_free, count_init, count_cleanup, NULL},
    {ucs_mpool_hugetlb_malloc, ucs_mpool_hugetlb_free, count_init, count_cleanup, NULL},
};

static void exercise_pool(const ucs_mpool_params_t *params)
{
    void *objects[SLOTS] = {0};
    unsigned in_use = 0;
    ucs_mpool_t pool;

    assert_int_equal(ucs_mpool_init(params, &pool), UCS_OK);
    for (int round = 0; round < 200 + SLOTS; round++) {
        unsigned slot = round < 200 ? random_below(SLOTS) : (unsigned)round - 200;
        void *owner;

        if (objects[slot]) {
            assert_true(test_matches(objects[slot], params->elem_size, slot));
            ucs_mpool_put(objects[slot]);
            objects[slot] = NULL;
            in_use--;
        } else if (in_use == params->max_elems) {
            assert_null(ucs_mpool_get(&pool));
        } else if (round < 200) {
            assert_non_null(objects[slot] = ucs_mpool_get(&pool));
            assert_int_equal(((uintptr_t)objects[slot] + params->align_offset) % params->alignment,
                             0);
            memcpy(&owner, (char *)objects[slot] - sizeof(ucs_mpool_elem_t), sizeof(owner));
            assert_ptr_equal(owner, &pool);
            test_fill(objects[slot], params->elem_size, slot);
            in_use++;
        }
    }

    unsigned created = *(unsigned *)ucs_mpool_priv(&pool);
    assert_in_range(created, 1, params->max_elems);
    cleanups = 0;
    ucs_mpool_cleanup(&pool, 1);
    assert_int_equal(cleanups, created);
    assert_string_equal(logged, "");
}

static void pool_objects_are_aligned_disjoint_and_bounded(void **state UCS_V_UNUSED)
{
    ucs_mpool_params_t params;

    for (int round = 0; round < 300; round++) {
        ucs_mpool_params_reset(&params);
        params.ops = &pool_ops[round % 2];
        params.priv_size = sizeof(unsigned);
        params.elem_size = round == 1 ? 400000 : 1 + random_below(300);
        params.align_offset = random_below(params.elem_size + 1);
        params.alignment = UCS_BIT(random_below(11));
        params.max_elems = 1 + random_below(SLOTS);
        params.elems_per_chunk = round == 1 ? params.max_elems : 1 + random_below(params.max_elems);
        params.max_chunk_size = round % 3 ? SIZE_MAX : 4096;
        params.grow_factor = 1 + (double)random_below(4) / 2;
        exercise_pool(&params);
    }
}

static void a_pool_reports_misuse(void **state UCS_V_UNUSED)
{
    ucs_mpool_params_t params;
    ucs_mpool_t pool;

    ucs_mpool_params_reset(&params);
    params.ops = pool_ops;
    params.priv_size = params.elem_size = params.alignment = 24;
    assert_int_equal(ucs_mpool_init(&params, &pool), UCS_ERR_INVALID_PARAM);
    assert_logged("power of two");
    params.alignment = 8;
    params.name = "requests";
    assert_int_equal(ucs_mpool_init(&params, &pool), UCS_OK);
    assert_ptr_not_equal(ucs_mpool_get(&pool), ucs_mpool_get(&pool));
    ucs_mpool_cleanup(&pool, 1);
    assert_logged("2 objects were not returned to memory pool 'requests'");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOGGED_TEST(the_page_table_matches_a_list_of_regions),
        LOGGED_TEST(pool_objects_are_aligned_disjoint_and_bounded),
        LOGGED_TEST(a_pool_reports_misuse),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
