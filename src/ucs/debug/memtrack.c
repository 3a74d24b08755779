/* Keeps the totals of tracked memory, enforces the limit, and reports usage by name. */
#include <ucs/debug/log_def.h>
#include <ucs/debug/memtrack.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct {
    size_t bytes, peak_bytes, blocks;
    UT_hash_handle hh;
    char name[48];
} usage_t;

typedef struct {
    uintptr_t address;
    size_t size;
    usage_t *usage;
    UT_hash_handle hh;
} block_t;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static usage_t total = {.name = "TOTAL"};
static usage_t *usage_by_name;
static block_t *blocks;
static atomic_bool started;

static void lock(void)
{
    pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

static bool wants_report(void)
{
    return ucs_global_opts.memtrack_dest && *ucs_global_opts.memtrack_dest;
}

/* Tracking never stops once started, so that the totals stay right if the limit is lifted. */
static bool is_tracking(void)
{
    if (!started && (ucs_global_opts.memtrack_limit < UCS_MEMUNITS_AUTO || wants_report())) {
        started = true;
    }
    return started;
}

static void add_block(usage_t *usage, size_t size)
{
    usage->blocks++;
    usage->bytes += size;
    usage->peak_bytes = ucs_max(usage->peak_bytes, usage->bytes);
}

static void subtract_block(usage_t *usage, size_t size)
{
    usage->blocks--;
    usage->bytes -= size;
}

static block_t *find_block(uintptr_t address)
{
    block_t *block;

    HASH_FIND(hh, blocks, &address, sizeof(address), block);
    return block;
}

static void forget(block_t *block)
{
    if (block) {
        subtract_block(&total, block->size);
        subtract_block(block->usage, block->size);
        HASH_DEL(blocks, block);
        free(block);
    }
}

static usage_t *usage_named(const char *name)
{
    char key[sizeof(total.name)];
    usage_t *usage;

    ucs_strncpy_safe(key, name ? name : "unnamed", sizeof(key));
    HASH_FIND_STR(usage_by_name, key, usage);
    if (!usage && (usage = calloc(1, sizeof(*usage)))) {
        ucs_strncpy_safe(usage->name, key, sizeof(usage->name));
        HASH_ADD_STR(usage_by_name, name, usage);
    }
    return usage;
}

/* With no memory for the record, the block goes uncounted. */
static void remember(void *ptr, size_t size, const char *name)
{
    usage_t *usage = usage_named(name);
    block_t *block = usage ? calloc(1, sizeof(*block)) : NULL;

    forget(find_block((uintptr_t)ptr));
    if (!block) {
        return;
    }
    *block = (block_t){.address = (uintptr_t)ptr, .size = size, .usage = usage};
    HASH_ADD(hh, blocks, address, sizeof(block->address), block);
    if (!block->hh.tbl) {
        free(block);
        return;
    }
    add_block(&total, size);
    add_block(usage, size);
}

static int larger_first(const usage_t *a, const usage_t *b)
{
    return (a->peak_bytes < b->peak_bytes) - (a->peak_bytes > b->peak_bytes);
}

static void print_row(FILE *stream, const usage_t *usage)
{
    fprintf(stream, "%-32s %14zu %14zu %8zu\n", usage->name, usage->bytes, usage->peak_bytes,
            usage->blocks);
}

static void print_usage(FILE *stream)
{
    lock();
    fprintf(stream, "%-32s %14s %14s %8s\n", "name", "current bytes", "peak bytes", "blocks");
    print_row(stream, &total);
    HASH_SORT(usage_by_name, larger_first);
    for (const usage_t *usage = usage_by_name; usage; usage = usage->hh.next) {
        print_row(stream, usage);
    }
    unlock();
}

/* Runs outside the lock, because a log handler may allocate. */
static void report_limit(ucs_log_level_t level, size_t size, const char *name)
{
    char limit[32];
    char table[2048] = "";
    FILE *stream = fmemopen(table, sizeof(table) - 1, "w");

    if (stream) {
        print_usage(stream);
        fclose(stream);
    }
    ucs_log(level,
            "memory limit reached: %zu bytes for '%s' do not fit in UCX_MEMTRACK_LIMIT=%s\n%s",
            size, name ? name : "unnamed",
            ucs_memunits_to_str(ucs_global_opts.memtrack_limit, limit, sizeof(limit)), table);
}

static bool fits(size_t size, const block_t *replaced)
{
    size_t others = total.bytes - (replaced ? replaced->size : 0);
    size_t limit = ucs_global_opts.memtrack_limit;

    return others <= limit && size <= limit - others;
}

/* One critical section covers the check and the allocation, so that threads cannot overshoot. */
static void *allocate_tracked(void *old, size_t size, bool zeroed, const char *name)
{
    lock();
    block_t *replaced = find_block((uintptr_t)old);
    if (!fits(size, replaced)) {
        unlock();
        report_limit(UCS_LOG_LEVEL_ERROR, size, name);
        errno = ENOMEM;
        return NULL;
    }

    void *ptr = zeroed ? calloc(1, size) : realloc(old, size);
    if (ptr || size == 0) {
        forget(replaced);
    }
    if (ptr) {
        remember(ptr, size, name);
    }
    unlock();
    return ptr;
}

void *ucs_malloc(size_t size, const char *name)
{
    return is_tracking() ? allocate_tracked(NULL, size, false, name) : malloc(size);
}

void *ucs_calloc(size_t count, size_t size, const char *name)
{
    if (__builtin_mul_overflow(count, size, &size)) {
        errno = ENOMEM;
        return NULL;
    }
    return is_tracking() ? allocate_tracked(NULL, size, true, name) : calloc(1, size);
}

void *ucs_realloc(void *ptr, size_t size, const char *name)
{
    return is_tracking() ? allocate_tracked(ptr, size, false, name) : realloc(ptr, size);
}

void ucs_free(void *ptr)
{
    ucs_memtrack_releasing(ptr);
    free(ptr);
}

void ucs_memtrack_allocated(void *ptr, size_t size, const char *name)
{
    if (!ptr || !is_tracking()) {
        return;
    }
    lock();
    bool allowed = fits(size, find_block((uintptr_t)ptr));
    remember(ptr, size, name);
    unlock();
    if (!allowed) {
        report_limit(UCS_LOG_LEVEL_FATAL, size, name);
        abort();
    }
}

void ucs_memtrack_releasing(void *ptr)
{
    if (ptr && started) {
        lock();
        forget(find_block((uintptr_t)ptr));
        unlock();
    }
}

UCS_F_CTOR static void guard_against_fork(void)
{
    pthread_atfork(lock, unlock, unlock);
}

UCS_F_DTOR static void report_at_exit(void)
{
    FILE *stream = wants_report() ? ucs_open_output(ucs_global_opts.memtrack_dest, "we") : NULL;

    if (stream) {
        print_usage(stream);
        ucs_close_output(stream);
    }
}
