/* Tag matching: the set of masks, and the queue of unexpected messages. */
#include "match.h"

#include <stdlib.h>

enum {
    LONG_SEARCH = 16,
    KEPT_TABLES = 8, /* this many stay when empty, since programs go back to the same masks */
};

void ucp_matcher_init(struct ucp_matcher *matcher)
{
    *matcher = (struct ucp_matcher){0};
    ucs_list_head_init(&matcher->fresh);
    ucs_list_head_init(&matcher->unexpected);
}

static void drop_indexes(struct ucp_matcher *matcher)
{
    while (matcher->index_count > 0) {
        ucp_keyed_table_close(&matcher->indexes[--matcher->index_count]);
    }
}

void ucp_matcher_close(struct ucp_matcher *matcher)
{
    free(matcher->tables);
    drop_indexes(matcher);
}

static struct ucp_keyed_table *find_table(const struct ucp_matcher *matcher, uint64_t mask)
{
    for (size_t i = 0; i < matcher->table_count; i++) {
        if (matcher->tables[i].mask == mask) {
            return &matcher->tables[i];
        }
    }
    return NULL;
}

static struct ucp_keyed_table *add_table(struct ucp_matcher *matcher, uint64_t mask)
{
    struct ucp_keyed_table *tables =
        reallocarray(matcher->tables, matcher->table_count + 1, sizeof(*tables));

    if (tables == NULL) {
        return NULL;
    }
    matcher->tables = tables;
    return ucp_keyed_table_open(&tables[matcher->table_count], mask)
               ? &tables[matcher->table_count++]
               : NULL;
}

static void drop_table(struct ucp_matcher *matcher, struct ucp_keyed_table *table)
{
    ucp_keyed_table_close(table);
    *table = matcher->tables[--matcher->table_count];
}

static void remove_tabled(struct ucp_matcher *matcher, struct ucp_keyed_table *table,
                          struct ucp_posted *posted)
{
    ucp_keyed_remove(table, ucp_keyed_slot(table, posted->keyed.key), &posted->keyed);
    matcher->tabled_count--;
    if (matcher->table_count > KEPT_TABLES && table->key_count == 0) {
        drop_table(matcher, table);
    }
}

void ucp_match_withdraw(struct ucp_matcher *matcher, struct ucp_posted *posted)
{
    if (posted->order == 0) {
        ucs_list_del(&posted->keyed.same_key);
    } else {
        remove_tabled(matcher, find_table(matcher, posted->mask), posted);
    }
}

static struct ucp_posted *take_tabled(struct ucp_matcher *matcher, uint64_t tag)
{
    struct ucp_keyed_table *best_table = NULL;
    struct ucp_posted *best = NULL;

    for (size_t i = 0; i < matcher->table_count; i++) {
        struct ucp_keyed_table *table = &matcher->tables[i];
        struct ucp_posted *found =
            table->key_count != 0 ? (struct ucp_posted *)*ucp_keyed_slot(table, tag) : NULL;

        if (found != NULL && (best == NULL || found->order < best->order)) {
            best = found;
            best_table = table;
        }
    }
    if (best != NULL) {
        remove_tabled(matcher, best_table, best);
    }
    return best;
}

struct ucp_posted *ucp_match_search_posted(struct ucp_matcher *matcher, uint64_t tag)
{
    struct ucp_posted *posted = matcher->tabled_count != 0 ? take_tabled(matcher, tag) : NULL;
    struct ucp_posted *following;
    bool has_memory = true;

    if (posted != NULL) {
        return posted;
    }
    /* A fresh receive that is passed over goes into a table, so it is passed over only once. */
    ucs_list_for_each_safe(posted, following, &matcher->fresh, keyed.same_key) {
        struct ucp_keyed_table *table;

        if (ucp_posted_matches(posted, tag)) {
            ucs_list_del(&posted->keyed.same_key);
            return posted;
        }
        has_memory = has_memory && ((table = find_table(matcher, posted->mask)) != NULL ||
                                    (table = add_table(matcher, posted->mask)) != NULL);
        if (has_memory) {
            ucs_list_del(&posted->keyed.same_key);
            posted->order = ++matcher->posts;
            matcher->tabled_count++;
            ucp_keyed_add(table, &posted->keyed, posted->keyed.key);
        }
    }
    return NULL;
}

void ucp_match_withdraw_all(struct ucp_matcher *matcher, void (*each)(struct ucp_posted *posted))
{
    while (matcher->table_count > 0) {
        struct ucp_keyed_table *table = matcher->tables;

        for (size_t i = 0; i < (size_t)1 << table->bits; i++) {
            while (table->buckets[i] != NULL) {
                struct ucp_keyed *item = table->buckets[i];

                ucp_keyed_remove(table, &table->buckets[i], item);
                each((struct ucp_posted *)item);
            }
        }
        drop_table(matcher, table);
    }
    matcher->tabled_count = 0;
    while (!ucs_list_is_empty(&matcher->fresh)) {
        each(ucs_list_extract_head(&matcher->fresh, struct ucp_posted, keyed.same_key));
    }
}

void ucp_match_add_unexpected(struct ucp_matcher *matcher, struct ucp_unexpected *message,
                              uint64_t tag)
{
    message->tag = tag;
    matcher->has_been_long |= ++matcher->unexpected_count > LONG_SEARCH;
    ucs_list_add_tail(&matcher->unexpected, &message->in_order);
    for (unsigned i = 0; i < matcher->index_count; i++) {
        ucp_keyed_add(&matcher->indexes[i], &message->indexed[i], tag);
    }
}

void ucp_match_remove_unexpected(struct ucp_matcher *matcher, struct ucp_unexpected *message)
{
    ucs_list_del(&message->in_order);
    matcher->unexpected_count--;
    for (unsigned i = 0; i < matcher->index_count; i++) {
        ucp_keyed_remove(&matcher->indexes[i], ucp_keyed_slot(&matcher->indexes[i], message->tag),
                         &message->indexed[i]);
    }
    /* A queue that has been long tends to be so again. */
    if (ucs_list_is_empty(&matcher->unexpected)) {
        if (!matcher->has_been_long) {
            drop_indexes(matcher);
        }
        matcher->has_been_long = false;
    }
}

static void add_index(struct ucp_matcher *matcher, uint64_t mask)
{
    struct ucp_unexpected *message;
    struct ucp_keyed_table index;
    unsigned number = matcher->index_count;

    if (!ucp_keyed_table_open(&index, mask)) {
        return;
    }
    if (number < UCP_MATCH_INDEXES) {
        matcher->index_count++;
    } else {
        number = matcher->next_to_replace++ % UCP_MATCH_INDEXES;
        ucp_keyed_table_close(&matcher->indexes[number]);
    }
    ucs_list_for_each(message, &matcher->unexpected, in_order) {
        ucp_keyed_add(&index, &message->indexed[number], message->tag);
    }
    matcher->indexes[number] = index;
    matcher->steps_unindexed = 0;
}

struct ucp_unexpected *ucp_match_find_unexpected(struct ucp_matcher *matcher, uint64_t tag,
                                                 uint64_t mask)
{
    struct ucp_unexpected *message;
    struct ucp_unexpected *found = NULL;
    size_t steps = 0;

    for (unsigned i = 0; i < matcher->index_count; i++) {
        if (matcher->indexes[i].mask == mask) {
            struct ucp_keyed *item = *ucp_keyed_slot(&matcher->indexes[i], tag);

            return item != NULL ? ucs_container_of(item - i, struct ucp_unexpected, indexed) : NULL;
        }
    }
    ucs_list_for_each(message, &matcher->unexpected, in_order) {
        if (((message->tag ^ tag) & mask) == 0) {
            found = message;
            break;
        }
        steps++;
    }
    /* An index is built only once searches have cost more than building it will. */
    if (steps > LONG_SEARCH &&
        (matcher->steps_unindexed += steps) > 4 * matcher->unexpected_count) {
        add_index(matcher, mask);
    }
    return found;
}
