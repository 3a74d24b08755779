/* A pool of objects of one size, and two sources of chunks for it. */
#include <ucs/datastruct/mpool.h>
#include <ucs/debug/log_def.h>
#include <ucs/debug/memtrack.h>
#include <ucs/sys/math.h>

#include <limits.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_OBJECT_SIZE UCS_TBYTE /* keeps the sums below from overflowing */
#define HUGE_PAGE_SHIFT 21
#define HUGE_PAGE_SIZE  UCS_BIT(HUGE_PAGE_SHIFT)

/* An odd align_offset leaves the header unaligned. */
typedef struct UCS_S_PACKED __attribute__((may_alias)) {
    ucs_mpool_elem_t elem;
} header_t;

typedef struct {
    ucs_mpool_data_t data;
    alignas(max_align_t) char private_area[];
} pool_data_t;

typedef struct {
    size_t mapped_size; /* 0 for a chunk from the heap */
    alignas(max_align_t) char chunk[];
} huge_chunk_t;

static size_t stride(const ucs_mpool_data_t *data)
{
    return ucs_align_up_pow2(data->elem_size, data->alignment);
}

/* How many objects are sure to fit in a chunk, wherever it starts. */
static size_t capacity(const ucs_mpool_data_t *data, size_t chunk_size)
{
    size_t overhead = sizeof(ucs_mpool_chunk_t) + data->alignment;

    return chunk_size > overhead ? (chunk_size - overhead) / stride(data) : 0;
}

void ucs_mpool_params_reset(ucs_mpool_params_t *params)
{
    *params = (ucs_mpool_params_t){.alignment = 64,
                                   .elems_per_chunk = 128,
                                   .max_chunk_size = 128 * UCS_MBYTE,
                                   .max_elems = UINT_MAX,
                                   .grow_factor = 1,
                                   .name = ""};
}

static const char *find_fault(const ucs_mpool_params_t *params)
{
    if (!params->ops || !params->ops->chunk_alloc || !params->ops->chunk_release) {
        return "ops must have chunk_alloc and chunk_release";
    }
    if (params->elem_size == 0 ||
        (params->elem_size | params->alignment | params->priv_size) >= MAX_OBJECT_SIZE) {
        return "elem_size must not be 0, and every size must be under 1 TiB";
    }
    if (!ucs_is_pow2(params->alignment) || params->align_offset > params->elem_size) {
        return "alignment must be a power of two, and align_offset within the object";
    }
    if (params->elems_per_chunk == 0 || params->elems_per_chunk > params->max_elems) {
        return "elems_per_chunk must be from 1 to max_elems";
    }
    return params->grow_factor >= 1 ? NULL : "grow_factor must be at least 1";
}

ucs_status_t ucs_mpool_init(const ucs_mpool_params_t *params, ucs_mpool_t *pool)
{
    const char *name = params->name ? params->name : "";
    const char *fault = find_fault(params);
    ucs_mpool_data_t data = {
        .elem_size = sizeof(header_t) + params->elem_size,
        .alignment = ucs_max(params->alignment, sizeof(void *)),
        .align_offset = sizeof(header_t) + params->align_offset,
        .grow_factor = params->grow_factor,
        .max_chunk_size = params->max_chunk_size,
        .elems_per_chunk = params->elems_per_chunk,
        .quota = params->max_elems,
        .malloc_safe = params->malloc_safe,
        .ops = params->ops,
    };

    if (!fault && capacity(&data, data.max_chunk_size) == 0) {
        fault = "max_chunk_size leaves no room for one object";
    }
    if (fault) {
        ucs_error("memory pool '%s': %s", name, fault);
        return UCS_ERR_INVALID_PARAM;
    }

    pool_data_t *whole = calloc(1, sizeof(*whole) + params->priv_size);
    if (!whole || !(data.name = strdup(name))) {
        free(whole);
        return UCS_ERR_NO_MEMORY;
    }
    whole->data = data;
    *pool = (ucs_mpool_t){.data = &whole->data};
    return UCS_OK;
}

void *ucs_mpool_priv(ucs_mpool_t *pool)
{
    return ucs_container_of(pool->data, pool_data_t, data)->private_area;
}

static void push_free(ucs_mpool_t *pool, void *header)
{
    ((header_t *)header)->elem.next = pool->freelist;
    pool->freelist = header;
}

static header_t *pop_free(ucs_mpool_t *pool)
{
    header_t *header = (void *)pool->freelist;

    pool->freelist = header->elem.next;
    return header;
}

static void add_chunk(ucs_mpool_t *pool)
{
    ucs_mpool_data_t *data = pool->data;
    size_t wanted = ucs_min(data->elems_per_chunk, data->quota);
    void *memory;

    wanted = ucs_min(wanted, capacity(data, data->max_chunk_size));
    if (wanted == 0) {
        return;
    }

    size_t size = sizeof(ucs_mpool_chunk_t) + data->alignment + wanted * stride(data);
    ucs_status_t status = data->ops->chunk_alloc(pool, &size, &memory);
    if (status != UCS_OK) {
        if (!data->malloc_safe) {
            ucs_error("memory pool '%s' cannot get %zu bytes: %s", data->name, size,
                      ucs_status_string(status));
        }
        return;
    }

    ucs_mpool_chunk_t *chunk = memory;
    char *first = (char *)(chunk + 1);
    first += -((uintptr_t)first + data->align_offset) & (data->alignment - 1);
    *chunk = (ucs_mpool_chunk_t){data->chunks, first,
                                 (unsigned)ucs_min(capacity(data, size), data->quota)};
    data->chunks = chunk;
    data->quota -= chunk->num_elems;
    data->elems_per_chunk =
        (unsigned)ucs_min(data->elems_per_chunk * data->grow_factor, (double)UINT_MAX);

    for (size_t i = chunk->num_elems; i-- > 0;) {
        header_t *header = (void *)(first + i * stride(data));

        if (data->ops->obj_init) {
            data->ops->obj_init(pool, header + 1, chunk);
        }
        push_free(pool, header);
    }
}

void *ucs_mpool_get(ucs_mpool_t *pool)
{
    if (ucs_unlikely(!pool->freelist)) {
        add_chunk(pool);
        if (!pool->freelist) {
            return NULL;
        }
    }

    header_t *header = pop_free(pool);
    header->elem.mpool = pool;
    return header + 1;
}

void ucs_mpool_put(void *object)
{
    header_t *header = (header_t *)object - 1;

    push_free(header->elem.mpool, header);
}

void ucs_mpool_cleanup(ucs_mpool_t *pool, int leak_check)
{
    ucs_mpool_data_t *data = pool->data;
    size_t in_use = 0;

    for (; pool->freelist; in_use--) {
        header_t *header = pop_free(pool);

        if (data->ops->obj_cleanup) {
            data->ops->obj_cleanup(pool, header + 1);
        }
    }
    while (data->chunks) {
        ucs_mpool_chunk_t *chunk = data->chunks;

        in_use += chunk->num_elems;
        data->chunks = chunk->next;
        data->ops->chunk_release(pool, chunk);
    }
    if (leak_check && in_use > 0) {
        ucs_warn("%zu objects were not returned to memory pool '%s'", in_use, data->name);
    }
    free(data->name);
    free(data);
}

ucs_status_t ucs_mpool_chunk_malloc(ucs_mpool_t *pool, size_t *size_p, void **chunk_p)
{
    *chunk_p = ucs_malloc(*size_p, pool->data->name);
    return *chunk_p ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void ucs_mpool_chunk_free(ucs_mpool_t *pool UCS_V_UNUSED, void *chunk)
{
    ucs_free(chunk);
}

ucs_status_t ucs_mpool_hugetlb_malloc(ucs_mpool_t *pool, size_t *size_p, void **chunk_p)
{
    size_t size = sizeof(huge_chunk_t) + *size_p;
    size_t mapped_size = ucs_align_up_pow2(size, HUGE_PAGE_SIZE);
    huge_chunk_t *huge = MAP_FAILED;

    /* Under a memory limit use the heap, where a request can be refused. */
    if (size >= HUGE_PAGE_SIZE / 2 && ucs_global_opts.memtrack_limit == SIZE_MAX) {
        huge = mmap(NULL, mapped_size, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | HUGE_PAGE_SHIFT << MAP_HUGE_SHIFT,
                    -1, 0);
    }
    if (huge != MAP_FAILED) {
        ucs_memtrack_allocated(huge, mapped_size, pool->data->name);
        huge->mapped_size = mapped_size;
        *size_p = mapped_size - sizeof(*huge);
    } else if ((huge = ucs_malloc(size, pool->data->name))) {
        huge->mapped_size = 0;
    } else {
        return UCS_ERR_NO_MEMORY;
    }
    *chunk_p = huge->chunk;
    return UCS_OK;
}

void ucs_mpool_hugetlb_free(ucs_mpool_t *pool UCS_V_UNUSED, void *chunk)
{
    huge_chunk_t *huge = ucs_container_of(chunk, huge_chunk_t, chunk);

    if (huge->mapped_size == 0) {
        ucs_free(huge);
    } else {
        ucs_memtrack_releasing(huge);
        munmap(huge, huge->mapped_size);
    }
}
