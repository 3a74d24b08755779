/* An intrusive, circular, doubly linked list. The head is a link that belongs to no element. */
#ifndef UCS_LIST_H
#define UCS_LIST_H

#include <ucs/sys/compiler_def.h>

typedef struct ucs_list_link {
    struct ucs_list_link *prev;
    struct ucs_list_link *next;
} ucs_list_link_t;

#define UCS_LIST_INITIALIZER(_prev, _next)                                                         \
    {                                                                                              \
        _prev, _next                                                                               \
    }
#define UCS_LIST_HEAD(_name) ucs_list_link_t _name = {&(_name), &(_name)}

static inline void ucs_list_join(ucs_list_link_t *first, ucs_list_link_t *second)
{
    first->next = second;
    second->prev = first;
}

static inline void ucs_list_head_init(ucs_list_link_t *head)
{
    ucs_list_join(head, head);
}

static inline int ucs_list_is_empty(const ucs_list_link_t *head)
{
    return head == head->next;
}

static inline void ucs_list_insert_after(ucs_list_link_t *position, ucs_list_link_t *link)
{
    ucs_list_join(link, position->next);
    ucs_list_join(position, link);
}

static inline void ucs_list_insert_before(ucs_list_link_t *position, ucs_list_link_t *link)
{
    ucs_list_insert_after(position->prev, link);
}

static inline void ucs_list_add_head(ucs_list_link_t *head, ucs_list_link_t *link)
{
    ucs_list_insert_after(head, link);
}

static inline void ucs_list_add_tail(ucs_list_link_t *head, ucs_list_link_t *link)
{
    ucs_list_insert_before(head, link);
}

/* The link keeps its stale pointers. */
static inline void ucs_list_del(ucs_list_link_t *link)
{
    ucs_list_join(link->prev, link->next);
}

/* Unlinks the first link of a list that is not empty. */
static inline ucs_list_link_t *ucs_list_pop(ucs_list_link_t *head)
{
    ucs_list_link_t *first = head->next;

    ucs_list_join(head, first->next);
    return first;
}

/* Moves the elements of source to the end of head. Initialise source before using it again. */
static inline void ucs_list_splice_tail(ucs_list_link_t *head, ucs_list_link_t *source)
{
    if (!ucs_list_is_empty(source)) {
        ucs_list_join(head->prev, source->next);
        ucs_list_join(source->prev, head);
    }
}

static inline unsigned long ucs_list_length(const ucs_list_link_t *head)
{
    const ucs_list_link_t *link = head;
    unsigned long count = 0;

    while ((link = link->next) != head) {
        count++;
    }
    return count;
}

/* These take a link and give the element of type _type whose _member is its neighbour. */
#define ucs_list_next(_link, _type, _member) ucs_container_of((_link)->next, _type, _member)
#define ucs_list_prev(_link, _type, _member) ucs_container_of((_link)->prev, _type, _member)
#define ucs_list_head(_head, _type, _member) ucs_list_next(_head, _type, _member)
#define ucs_list_tail(_head, _type, _member) ucs_list_prev(_head, _type, _member)
#define ucs_list_extract_head(_head, _type, _member)                                               \
    ucs_container_of(ucs_list_pop(_head), _type, _member)

/* At the end of a walk _item is no real element, so its link is found without dereferencing it. */
#define UCS_LIST_LINK_OF(_item, _member)                                                           \
    ((ucs_list_link_t *)(void *)((char *)(_item) + offsetof(__typeof__(*(_item)), _member)))
#define UCS_LIST_AFTER(_item, _member)                                                             \
    ucs_list_next(UCS_LIST_LINK_OF(_item, _member), __typeof__(*(_item)), _member)

#define ucs_list_for_each(_item, _head, _member)                                                   \
    for ((_item) = ucs_list_head(_head, __typeof__(*(_item)), _member);                            \
         UCS_LIST_LINK_OF(_item, _member) != (_head); (_item) = UCS_LIST_AFTER(_item, _member))

/* The body may unlink and free _item, but not _following. */
#define ucs_list_for_each_safe(_item, _following, _head, _member)                                  \
    for ((_item) = ucs_list_head(_head, __typeof__(*(_item)), _member);                            \
         (_following) = UCS_LIST_AFTER(_item, _member),                                            \
        UCS_LIST_LINK_OF(_item, _member) != (_head);                                               \
         (_item) = (_following))

#endif
