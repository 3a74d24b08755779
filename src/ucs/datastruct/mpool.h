/* A pool of objects of one size, carved from chunks that it keeps until cleanup. It has no lock. */
#ifndef UCS_MPOOL_H
#define UCS_MPOOL_H

#include <ucs/datastruct/string_buffer.h>
#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef struct ucs_mpool ucs_mpool_t;

/* Lies just before each object. Clients read it to find an object's pool. */
typedef union ucs_mpool_elem {
    union ucs_mpool_elem *next; /* while the object is free */
    ucs_mpool_t *mpool;         /* while it is in use */
} ucs_mpool_elem_t;

/* Lies at the start of each chunk. */
typedef struct ucs_mpool_chunk {
    struct ucs_mpool_chunk *next;
    void *elems;
    unsigned num_elems;
} ucs_mpool_chunk_t;

typedef struct ucs_mpool_ops {
    /* Gives at least *size_p bytes, aligned for a pointer, and may raise *size_p. */
    ucs_status_t (*chunk_alloc)(ucs_mpool_t *pool, size_t *size_p, void **chunk_p);
    void (*chunk_release)(ucs_mpool_t *pool, void *chunk);
    /* Optional. Each runs once in an object's life, not at every get and put. */
    void (*obj_init)(ucs_mpool_t *pool, void *object, void *chunk);
    void (*obj_cleanup)(ucs_mpool_t *pool, void *object);
    void (*obj_str)(ucs_mpool_t *pool, void *object, ucs_string_buffer_t *text); /* never called */
} ucs_mpool_ops_t;

typedef struct ucs_mpool_params {
    size_t priv_size;    /* of the area that ucs_mpool_priv returns */
    size_t elem_size;    /* of an object */
    size_t align_offset; /* the byte of each object that is aligned */
    size_t alignment;    /* a power of two */
    int malloc_safe;     /* get and put do not log, so they may run inside a memory hook */
    unsigned elems_per_chunk;
    size_t max_chunk_size;
    unsigned max_elems;
    double grow_factor; /* from one chunk's object count to the next; at least 1 */
    const ucs_mpool_ops_t *ops;
    const char *name;
} ucs_mpool_params_t;

typedef struct ucs_mpool_data {
    size_t elem_size; /* this and align_offset count the ucs_mpool_elem_t */
    size_t alignment;
    size_t align_offset;
    double grow_factor;
    size_t max_chunk_size;
    unsigned elems_per_chunk;
    unsigned quota; /* objects that may still be created */
    int malloc_safe;
    ucs_mpool_elem_t *tail; /* unused */
    ucs_mpool_chunk_t *chunks;
    const ucs_mpool_ops_t *ops;
    char *name;
} ucs_mpool_data_t;

struct ucs_mpool {
    ucs_mpool_elem_t *freelist;
    ucs_mpool_data_t *data;
};

/* Sets defaults for all but elem_size and ops. */
void ucs_mpool_params_reset(ucs_mpool_params_t *params);

ucs_status_t ucs_mpool_init(const ucs_mpool_params_t *params, ucs_mpool_t *pool);

/* Frees every chunk. With leak_check, warns if objects are still in use. */
void ucs_mpool_cleanup(ucs_mpool_t *pool, int leak_check);

void *ucs_mpool_priv(ucs_mpool_t *pool);

/* NULL if the pool is at max_elems or cannot get a chunk. */
void *ucs_mpool_get(ucs_mpool_t *pool);
void ucs_mpool_put(void *object);

/* Chunks from the heap. */
ucs_status_t ucs_mpool_chunk_malloc(ucs_mpool_t *pool, size_t *size_p, void **chunk_p);
void ucs_mpool_chunk_free(ucs_mpool_t *pool, void *chunk);

/* Chunks from huge pages where they are large and the system has some, else from the heap. */
ucs_status_t ucs_mpool_hugetlb_malloc(ucs_mpool_t *pool, size_t *size_p, void **chunk_p);
void ucs_mpool_hugetlb_free(ucs_mpool_t *pool, void *chunk);

END_C_DECLS

#endif
