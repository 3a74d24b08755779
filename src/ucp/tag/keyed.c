/* The buckets of a keyed table. */
#include "keyed.h"

#include <stdlib.h>

enum {
    FIRST_BITS = 7
};

bool ucp_keyed_table_open(struct ucp_keyed_table *table, uint64_t mask)
{
    *table = (struct ucp_keyed_table){.mask = mask,
                                      .buckets = calloc((size_t)1 << FIRST_BITS, sizeof(void *)),
                                      .bits = FIRST_BITS};
    return table->buckets != NULL;
}

void ucp_keyed_table_close(struct ucp_keyed_table *table)
{
    free(table->buckets);
    table->buckets = NULL;
}

/* Without the memory, the table only gets slower. */
void ucp_keyed_table_grow(struct ucp_keyed_table *table)
{
    struct ucp_keyed_table grown = *table;

    grown.bits += 2;
    grown.buckets = calloc((size_t)1 << grown.bits, sizeof(void *));
    if (grown.buckets == NULL) {
        return;
    }
    for (size_t i = 0; i < (size_t)1 << table->bits; i++) {
        while (table->buckets[i] != NULL) {
            struct ucp_keyed *item = table->buckets[i];

            table->buckets[i] = item->next_in_bucket;
            item->next_in_bucket = NULL;
            *ucp_keyed_slot(&grown, item->key) = item;
        }
    }
    free(table->buckets);
    *table = grown;
}
