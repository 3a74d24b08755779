/* A map from addresses to disjoint regions that allocates only through its owner's callbacks. */
#ifndef UCS_PGTABLE_H
#define UCS_PGTABLE_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

/* A region starts and ends on a multiple of UCS_PGT_ADDR_ALIGN. */
#define UCS_PGT_ADDR_SHIFT 4
#define UCS_PGT_ADDR_ALIGN UCS_BIT(UCS_PGT_ADDR_SHIFT)
#define UCS_PGT_ADDR_MAX   (~0ul)

#define UCS_PGT_ENTRY_SHIFT     4
#define UCS_PGT_ENTRIES_PER_DIR UCS_BIT(UCS_PGT_ENTRY_SHIFT)

/* An entry is 0, or a pointer with one of these in its low bits. */
#define UCS_PGT_ENTRY_FLAG_REGION UCS_BIT(0)
#define UCS_PGT_ENTRY_FLAG_DIR    UCS_BIT(1)
#define UCS_PGT_ENTRY_MIN_ALIGN   UCS_BIT(2)

#define UCS_PGT_REGION_FMT          "%p [0x%lx..0x%lx]"
#define UCS_PGT_REGION_ARG(_region) (void *)(_region), (_region)->start, (_region)->end

typedef unsigned long ucs_pgt_addr_t;
typedef struct ucs_pgtable ucs_pgtable_t;

typedef struct ucs_pgt_region {
    ucs_pgt_addr_t start;
    ucs_pgt_addr_t end; /* exclusive */
} ucs_pgt_region_t;

typedef struct ucs_pgt_entry {
    ucs_pgt_addr_t value;
} ucs_pgt_entry_t;

typedef struct ucs_pgt_dir {
    ucs_pgt_entry_t entries[UCS_PGT_ENTRIES_PER_DIR];
    unsigned count; /* of entries that are not 0 */
} ucs_pgt_dir_t;

typedef ucs_pgt_dir_t *(*ucs_pgt_dir_alloc_callback_t)(const ucs_pgtable_t *table);
typedef void (*ucs_pgt_dir_release_callback_t)(const ucs_pgtable_t *table, ucs_pgt_dir_t *dir);

/* Must not change the table. */
typedef void (*ucs_pgt_search_callback_t)(const ucs_pgtable_t *table, ucs_pgt_region_t *region,
                                          void *arg);

/* The root covers the 2^shift addresses whose bits under mask equal base. */
struct ucs_pgtable {
    ucs_pgt_entry_t root;
    ucs_pgt_addr_t base;
    ucs_pgt_addr_t mask;
    unsigned shift;
    unsigned num_regions;
    ucs_pgt_dir_alloc_callback_t pgd_alloc_cb;
    ucs_pgt_dir_release_callback_t pgd_release_cb;
};

ucs_status_t ucs_pgtable_init(ucs_pgtable_t *table, ucs_pgt_dir_alloc_callback_t alloc_dir,
                              ucs_pgt_dir_release_callback_t release_dir);

/* Warns if regions remain. */
void ucs_pgtable_cleanup(ucs_pgtable_t *table);

/* The table keeps the pointer. An overlap gives UCS_ERR_ALREADY_EXISTS. Failure changes nothing. */
ucs_status_t ucs_pgtable_insert(ucs_pgtable_t *table, ucs_pgt_region_t *region);

/* UCS_ERR_NO_ELEM unless this very pointer was inserted. */
ucs_status_t ucs_pgtable_remove(ucs_pgtable_t *table, ucs_pgt_region_t *region);

ucs_pgt_region_t *ucs_pgtable_lookup(const ucs_pgtable_t *table, ucs_pgt_addr_t address);

/* Reports, in order of address, each region that meets first..last, both included. */
void ucs_pgtable_search_range(const ucs_pgtable_t *table, ucs_pgt_addr_t first, ucs_pgt_addr_t last,
                              ucs_pgt_search_callback_t found, void *arg);

/* Empties the table, then reports each region that it had. The callback may free the region. */
void ucs_pgtable_purge(ucs_pgtable_t *table, ucs_pgt_search_callback_t removed, void *arg);

static inline unsigned ucs_pgtable_num_regions(const ucs_pgtable_t *table)
{
    return table->num_regions;
}

END_C_DECLS

#endif
