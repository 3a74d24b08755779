/* A hash table of queues: items with equal keys leave in the order in which they came. */
#ifndef SKIFF_UCP_KEYED_H
#define SKIFF_UCP_KEYED_H

#include <ucs/datastruct/list.h>

#include <stdbool.h>
#include <stdint.h>

/* Only the oldest item of a key is in its bucket, so equal keys never lengthen a search. */
struct ucp_keyed {
    uint64_t key;
    struct ucp_keyed *next_in_bucket;
    ucs_list_link_t same_key; /* a ring with no head */
};

struct ucp_keyed_table {
    uint64_t mask; /* the bits of a tag that make the key */
    struct ucp_keyed **buckets;
    unsigned bits;
    size_t key_count;
};

bool ucp_keyed_table_open(struct ucp_keyed_table *table, uint64_t mask);
void ucp_keyed_table_close(struct ucp_keyed_table *table);
void ucp_keyed_table_grow(struct ucp_keyed_table *table);

/* Where the oldest item of that tag is, or would be. */
static inline struct ucp_keyed **ucp_keyed_slot(const struct ucp_keyed_table *table, uint64_t tag)
{
    const uint64_t key = tag & table->mask;
    struct ucp_keyed **slot =
        &table->buckets[(key ^ key >> 32) * 0x9e3779b97f4a7c15 >> (64 - table->bits)];

    while (*slot != NULL && (*slot)->key != key) {
        slot = &(*slot)->next_in_bucket;
    }
    return slot;
}

static inline void ucp_keyed_add(struct ucp_keyed_table *table, struct ucp_keyed *item,
                                 uint64_t tag)
{
    struct ucp_keyed **slot = ucp_keyed_slot(table, tag);

    item->key = tag & table->mask;
    if (*slot != NULL) {
        ucs_list_add_tail(&(*slot)->same_key, &item->same_key);
        return;
    }
    item->next_in_bucket = NULL;
    ucs_list_head_init(&item->same_key);
    *slot = item;
    if (ucs_unlikely(++table->key_count >> table->bits != 0)) {
        ucp_keyed_table_grow(table);
    }
}

/* `slot` is that of the item's key. */
static inline void ucp_keyed_remove(struct ucp_keyed_table *table, struct ucp_keyed **slot,
                                    struct ucp_keyed *item)
{
    if (ucs_list_is_empty(&item->same_key)) {
        *slot = item->next_in_bucket;
        table->key_count--;
        return;
    }
    if (*slot == item) {
        *slot = ucs_list_next(&item->same_key, struct ucp_keyed, same_key);
        (*slot)->next_in_bucket = item->next_in_bucket;
    }
    ucs_list_del(&item->same_key);
}

#endif
