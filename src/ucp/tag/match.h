/*
 * Tag matching, in time that does not grow with the length of either queue.
 *
 * Both start as plain lists, since messages mostly come in the order of their receives. When one
 * does not, the posted receives move into one table per distinct mask; of the candidates for a
 * message, the one posted first wins. The list of unexpected messages gets an index for a mask
 * once searches by that mask have been long.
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
    uint64_t order; /* in the tables; 0 while it is fresh */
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
    size_t tabled_count;
    ucs_list_link_t fresh; /* receives that are younger than any in the tables */

    ucs_list_link_t unexpected;
    size_t unexpected_count;
    size_t steps_unindexed;
    bool has_been_long; /* since it was last empty */
    struct ucp_keyed_table indexes[UCP_MATCH_INDEXES];
    unsigned index_count;
    unsigned next_to_replace;
};

void ucp_matcher_init(struct ucp_matcher *matcher);
void ucp_matcher_close(struct ucp_matcher *matcher);

static inline void ucp_match_post(struct ucp_matcher *matcher, struct ucp_posted *posted,
                                  uint64_t tag, uint64_t mask)
{
    posted->keyed.key = tag;
    posted->mask = mask;
    posted->order = 0;
    ucs_list_add_tail(&matcher->fresh, &posted->keyed.same_key);
}

void ucp_match_withdraw(struct ucp_matcher *matcher, struct ucp_posted *posted);

static inline bool ucp_posted_matches(const struct ucp_posted *posted, uint64_t tag)
{
    return ((posted->keyed.key ^ tag) & posted->mask) == 0;
}

struct ucp_posted *ucp_match_search_posted(struct ucp_matcher *matcher, uint64_t tag);

/* Takes the receive for a message with this tag, if there is one. */
static inline struct ucp_posted *ucp_match_take_posted(struct ucp_matcher *matcher, uint64_t tag)
{
    struct ucp_posted *posted = ucs_list_head(&matcher->fresh, struct ucp_posted, keyed.same_key);

    if (ucs_unlikely(matcher->tabled_count != 0 || ucs_list_is_empty(&matcher->fresh) ||
                     !ucp_posted_matches(posted, tag))) {
        return matcher->tabled_count != 0 || !ucs_list_is_empty(&matcher->fresh)
                   ? ucp_match_search_posted(matcher, tag)
                   : NULL;
    }
    ucs_list_pop(&matcher->fresh);
    return posted;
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
