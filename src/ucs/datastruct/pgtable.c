/*
 * A radix tree over addresses. A region fills the largest entries that lie wholly inside it, and
 * the root spans no more than the regions need, which keeps a lookup short.
 */
#include <ucs/datastruct/pgtable.h>
#include <ucs/debug/log_def.h>

#include <stdbool.h>

/* The 2^shift addresses that one entry stands for. */
typedef struct {
    ucs_pgt_addr_t first;
    unsigned shift;
} span_t;

typedef struct {
    const ucs_pgtable_t *table;
    ucs_pgt_addr_t first, last;
    ucs_pgt_search_callback_t found;
    void *arg;
    bool releases_dirs;
    ucs_pgt_addr_t previous; /* a region's entries are neighbours, so this reports it once */
} search_t;

static ucs_pgt_addr_t last_of(span_t span)
{
    return span.first | UCS_MASK(span.shift);
}

static span_t part_of(span_t span, ucs_pgt_addr_t index)
{
    unsigned shift = span.shift - UCS_PGT_ENTRY_SHIFT;

    return (span_t){span.first + (index << shift), shift};
}

static bool meets(span_t span, ucs_pgt_addr_t first, ucs_pgt_addr_t last)
{
    return span.first <= last && first <= last_of(span);
}

static span_t root_span(const ucs_pgtable_t *table)
{
    return (span_t){table->base, table->shift};
}

static void set_root_span(ucs_pgtable_t *table, span_t span)
{
    table->shift = span.shift;
    table->mask = ~UCS_MASK(span.shift);
    table->base = span.first & table->mask;
}

static void *pointer_if(ucs_pgt_entry_t entry, ucs_pgt_addr_t flag)
{
    return entry.value & flag ? (void *)(entry.value - flag) : NULL;
}

static ucs_pgt_dir_t *dir_of(ucs_pgt_entry_t entry)
{
    return pointer_if(entry, UCS_PGT_ENTRY_FLAG_DIR);
}

static ucs_pgt_dir_t *make_dir(const ucs_pgtable_t *table, ucs_pgt_entry_t *entry)
{
    ucs_pgt_dir_t *dir = table->pgd_alloc_cb(table);

    if (dir) {
        *dir = (ucs_pgt_dir_t){0};
        entry->value = (ucs_pgt_addr_t)dir | UCS_PGT_ENTRY_FLAG_DIR;
    }
    return dir;
}

static void visit(search_t *search, ucs_pgt_entry_t entry, span_t span)
{
    ucs_pgt_dir_t *dir = dir_of(entry);

    if (!entry.value || !meets(span, search->first, search->last)) {
        return;
    }
    if (dir) {
        for (unsigned i = 0; i < UCS_PGT_ENTRIES_PER_DIR; i++) {
            visit(search, dir->entries[i], part_of(span, i));
        }
        if (search->releases_dirs) {
            search->table->pgd_release_cb(search->table, dir);
        }
    } else if (entry.value != search->previous) {
        search->previous = entry.value;
        if (search->found) {
            search->found(search->table, pointer_if(entry, UCS_PGT_ENTRY_FLAG_REGION), search->arg);
        }
    }
}

/* Sets the region's entries to value. Clearing them, with 0, needs no memory and cannot fail. */
static bool fill(const ucs_pgtable_t *table, ucs_pgt_entry_t *entry, span_t span,
                 const ucs_pgt_region_t *region, ucs_pgt_addr_t value)
{
    ucs_pgt_dir_t *dir = dir_of(*entry);
    bool filled = true;

    if (!meets(span, region->start, region->end - 1) || entry->value == value) {
        return true;
    }
    if (region->start <= span.first && last_of(span) < region->end) {
        entry->value = value;
        return true;
    }
    if (!dir && !(dir = make_dir(table, entry))) {
        return false;
    }

    dir->count = 0;
    for (unsigned i = 0; i < UCS_PGT_ENTRIES_PER_DIR; i++) {
        filled = filled && fill(table, &dir->entries[i], part_of(span, i), region, value);
        dir->count += dir->entries[i].value != 0;
    }
    if (dir->count == 0) {
        table->pgd_release_cb(table, dir);
        entry->value = 0;
    }
    return filled;
}

static bool widen_root(ucs_pgtable_t *table, const ucs_pgt_region_t *region)
{
    if (!table->root.value) {
        set_root_span(table, (span_t){region->start, UCS_PGT_ADDR_SHIFT});
    }
    while (region->start < table->base || region->end - 1 > last_of(root_span(table))) {
        ucs_pgt_entry_t old_root = table->root;

        if (old_root.value) {
            ucs_pgt_dir_t *dir = make_dir(table, &table->root);

            if (!dir) {
                return false;
            }
            dir->entries[(table->base >> table->shift) % UCS_PGT_ENTRIES_PER_DIR] = old_root;
            dir->count = 1;
        }
        set_root_span(table, (span_t){table->base, table->shift + UCS_PGT_ENTRY_SHIFT});
    }
    return true;
}

static void erase(ucs_pgtable_t *table, const ucs_pgt_region_t *region)
{
    ucs_pgt_dir_t *dir;

    fill(table, &table->root, root_span(table), region, 0);
    while ((dir = dir_of(table->root)) && dir->count == 1) {
        unsigned only = 0;

        while (!dir->entries[only].value) {
            only++;
        }
        table->root = dir->entries[only];
        set_root_span(table, part_of(root_span(table), only));
        table->pgd_release_cb(table, dir);
    }
}

ucs_status_t ucs_pgtable_init(ucs_pgtable_t *table, ucs_pgt_dir_alloc_callback_t alloc_dir,
                              ucs_pgt_dir_release_callback_t release_dir)
{
    if (!alloc_dir || !release_dir) {
        ucs_error("a page table needs callbacks to allocate and release its directories");
        return UCS_ERR_INVALID_PARAM;
    }
    *table = (ucs_pgtable_t){.pgd_alloc_cb = alloc_dir, .pgd_release_cb = release_dir};
    return UCS_OK;
}

void ucs_pgtable_cleanup(ucs_pgtable_t *table)
{
    if (table->num_regions > 0) {
        ucs_warn("a page table still had %u regions at cleanup", table->num_regions);
    }
    ucs_pgtable_purge(table, NULL, NULL);
}

ucs_status_t ucs_pgtable_insert(ucs_pgtable_t *table, ucs_pgt_region_t *region)
{
    search_t overlap = {.table = table, .first = region->start, .last = region->end - 1};

    if (region->start >= region->end || (region->start | region->end) % UCS_PGT_ADDR_ALIGN != 0) {
        ucs_error("region " UCS_PGT_REGION_FMT " is empty or not aligned to %lu bytes",
                  UCS_PGT_REGION_ARG(region), UCS_PGT_ADDR_ALIGN);
        return UCS_ERR_INVALID_PARAM;
    }
    visit(&overlap, table->root, root_span(table));
    if (overlap.previous) {
        return UCS_ERR_ALREADY_EXISTS;
    }
    if (!widen_root(table, region) || !fill(table, &table->root, root_span(table), region,
                                            (ucs_pgt_addr_t)region | UCS_PGT_ENTRY_FLAG_REGION)) {
        erase(table, region);
        return UCS_ERR_NO_MEMORY;
    }
    table->num_regions++;
    return UCS_OK;
}

ucs_status_t ucs_pgtable_remove(ucs_pgtable_t *table, ucs_pgt_region_t *region)
{
    if (ucs_pgtable_lookup(table, region->start) != region) {
        return UCS_ERR_NO_ELEM;
    }
    erase(table, region);
    table->num_regions--;
    return UCS_OK;
}

ucs_pgt_region_t *ucs_pgtable_lookup(const ucs_pgtable_t *table, ucs_pgt_addr_t address)
{
    ucs_pgt_entry_t entry = table->root;
    unsigned shift = table->shift;
    const ucs_pgt_dir_t *dir;

    if ((address & table->mask) != table->base) {
        return NULL;
    }
    while ((dir = dir_of(entry))) {
        shift -= UCS_PGT_ENTRY_SHIFT;
        entry = dir->entries[(address >> shift) % UCS_PGT_ENTRIES_PER_DIR];
    }
    return pointer_if(entry, UCS_PGT_ENTRY_FLAG_REGION);
}

void ucs_pgtable_search_range(const ucs_pgtable_t *table, ucs_pgt_addr_t first, ucs_pgt_addr_t last,
                              ucs_pgt_search_callback_t found, void *arg)
{
    search_t search = {.table = table, .first = first, .last = last, .found = found, .arg = arg};

    if (first <= last) {
        visit(&search, table->root, root_span(table));
    }
}

void ucs_pgtable_purge(ucs_pgtable_t *table, ucs_pgt_search_callback_t removed, void *arg)
{
    search_t search = {.table = table,
                       .last = UCS_PGT_ADDR_MAX,
                       .found = removed,
                       .arg = arg,
                       .releases_dirs = true};
    ucs_pgt_entry_t root = table->root;

    table->root.value = 0;
    table->num_regions = 0;
    visit(&search, root, root_span(table));
}
