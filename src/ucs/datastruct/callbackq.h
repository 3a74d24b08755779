/* The functions that a UCT worker polls. Programs walk this array inline, so it is ABI. */
#ifndef UCS_CALLBACKQ_H
#define UCS_CALLBACKQ_H

#include <ucs/sys/compiler_def.h>

#define UCS_CALLBACKQ_FAST_COUNT 7

/* Returns how much work it did. */
typedef unsigned (*ucs_callback_t)(void *arg);

typedef struct ucs_callbackq_elem {
    ucs_callback_t cb;
    void *arg;
} ucs_callbackq_elem_t;

typedef struct ucs_callbackq {
    ucs_callbackq_elem_t fast_elems[UCS_CALLBACKQ_FAST_COUNT + 1]; /* ends at the first NULL */
    struct ucs_callbackq_priv *priv;
} ucs_callbackq_t;

static inline unsigned ucs_callbackq_dispatch(ucs_callbackq_t *queue)
{
    unsigned work = 0;
    unsigned i;

    for (i = 0; queue->fast_elems[i].cb != NULL; i++) {
        work += queue->fast_elems[i].cb(queue->fast_elems[i].arg);
    }
    return work;
}

#endif
