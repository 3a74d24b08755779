/*
 * Tag matching, in time that does not grow with the length of either queue.
 *
 * Posted receives lie in one table per distinct mask; of the candidates for a message, the one
 * posted first wins. Unexpected messages lie in a list, which gets an index for a mask once a
 * search by that mask has been long.
 */
#ifndef SKIFF_UCP_MATCH_H
#define SKIFF_UCP_MATCH_H

#include "keyed.h"

enum {
    UCP_MATCH_INDEXES = 4
};

struct ucp_posted {
    struct ucp_keyed keyed;
    uint64_t mask;
    uint64_t order;
};

struct ucp_unexpected {
    ucs_list_link_t in_order;
    uint64_t tag;
    struct ucp_keyed indexed[UCP_MATCH_INDEXES];
};

struct ucp_matcher {
    struct ucp_keyed_table *tables;
    size_t table_count;
    uint64_t posts;

    ucs_list_link_t unexpected;
    size_t unexpected_count;
    size_t steps_unindexed;
    struct ucp_keyed_table indexes[UCP_MATCH_INDEXES];
    unsigned index_count;
    unsigned next_to_replace;
};

void ucp_matcher_init(struct ucp_matcher *matcher);
void ucp_matcher_close(struct ucp_matcher *matcher);

struct ucp_keyed_table *ucp_matcher_add_table(struct ucp_matcher *matcher, uint64_t mask);
void ucp_matcher_drop_table(struct ucp_matcher *matcher, struct ucp_keyed_table *table);

static inline struct ucp_keyed_table *ucp_matcher_table(const struct ucp_matcher *matcher,
                                                        uint64_t mask)
{
    for (size_t i = 0; i < matcher->table_count; i++) {
        if (matcher->tables[i].mask == mask) {
            return &matcher->tables[i];
        }
    }
    return NULL;
}

/* False without memory. */
static inline bool ucp_match_post(struct ucp_matcher *matcher, struct ucp_posted *posted,
                                  uint64_t tag, uint64_t mask)
{
    struct ucp_keyed_table *table = ucp_matcher_table(matcher, mask);

    if (ucs_unlikely(table == NULL) && (table = ucp_matcher_add_table(matcher, mask)) == NULL) {
        return false;
    }
    posted->mask = mask;
    posted->order = matcher->posts++;
    ucp_keyed_add(table, &posted->keyed, tag);
    return true;
}

static inline void ucp_matcher_remove(struct ucp_matcher *matcher, struct ucp_keyed_table *table,
                                      struct ucp_keyed **slot, struct ucp_posted *posted)
{
    ucp_keyed_remove(table, slot, &posted->keyed);
    /* A few empty tables stay, since programs go back to the same masks. */
    if (ucs_unlikely(matcher->table_count > 8) && table->key_count == 0) {
        ucp_matcher_drop_table(matcher, table);
    }
}

void ucp_match_withdraw(struct ucp_matcher *matcher, struct ucp_posted *posted);

/* Takes the receive for a message with this tag, if there is one. */
static inline struct ucp_posted *ucp_match_take_posted(struct ucp_matcher *matcher, uint64_t tag)
{
    struct ucp_posted *best = NULL;
    struct ucp_keyed_table *best_table = NULL;
    struct ucp_keyed **best_slot = NULL;

    for (size_t i = 0; i < matcher->table_count; i++) {
        struct ucp_keyed_table *table = &matcher->tables[i];
        struct ucp_keyed **slot = table->key_count != 0 ? ucp_keyed_slot(table, tag) : NULL;
        struct ucp_posted *found = slot != NULL ? (struct ucp_posted *)*slot : NULL;

        if (found != NULL && (best == NULL || found->order < best->order)) {
            best = found;
            best_table = table;
            best_slot = slot;
        }
    }
    if (best != NULL) {
        ucp_matcher_remove(matcher, best_table, best_slot, best);
    }
    return best;
}

/* Must come before ucp_matcher_close. */
void ucp_match_withdraw_all(struct ucp_matcher *matcher, void (*each)(struct ucp_posted *posted));

void ucp_match_add_unexpected(struct ucp_matcher *matcher, struct ucp_unexpected *message,
                              uint64_t tag);
void ucp_match_remove_unexpected(struct ucp_matcher *matcher, struct ucp_unexpected *message);

/* The oldest message that matches, or NULL. */
struct ucp_unexpected *ucp_match_find_unexpected(struct ucp_matcher *matcher, uint64_t tag,
                                                 uint64_t mask);

#endif
