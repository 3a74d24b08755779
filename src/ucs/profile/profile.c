/* Records profiling events per thread, and writes them out as format.h describes. */
#include <ucs/datastruct/list.h>
#include <ucs/debug/log_def.h>
#include <ucs/profile/format.h>
#include <ucs/profile/profile_defs.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define MAX_LOG_SIZE (64 * UCS_GBYTE)

typedef struct {
    ucs_profile_type_t type;
    int line;
    char file[64], function[64], name[64];
} location_t;

typedef struct {
    uint64_t time, param64;
    uint32_t param32, location;
} event_t;

typedef struct {
    uint64_t count, time;
} total_t;

typedef struct {
    ucs_list_link_t list;
    pthread_mutex_t mutex; /* contended only by a dump */
    pid_t tid;
    uint64_t start, end;
    uint64_t scope_starts[UCS_PROFILE_STACK_MAX];
    size_t depth;
    total_t *totals; /* by location id */
    size_t total_count;
    uint64_t event_count; /* the ring has the last of these */
    event_t ring[];
} thread_t;

struct ucs_profile_context {
    unsigned mode;
    pid_t pid;
    size_t ring_length; /* 0 unless in log mode */
    pthread_key_t thread_key;
    ucs_list_link_t threads; /* outlive their threads */
    char file_name[];
};

ucs_profile_context_t *ucs_profile_default_ctx;

/* Call sites keep their ids for good, so all contexts share the locations. The mutex also guards
 * each context's list of threads. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static location_t *locations;
static int location_count;

static uint64_t now_ns(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static char *copy_printable(char *dest, const char *source, size_t max)
{
    for (char *letter = ucs_strncpy_safe(dest, source, max); *letter; letter++) {
        if (iscntrl((unsigned char)*letter)) {
            *letter = ' ';
        }
    }
    return dest;
}

static ucs_profile_loc_id_t add_location(ucs_profile_type_t type, const char *name,
                                         const char *file, int line, const char *function)
{
    location_t *grown = location_count < SHRT_MAX
                            ? reallocarray(locations, (size_t)location_count + 1, sizeof(*grown))
                            : NULL;

    if (!grown) {
        return UCS_PROFILE_LOC_ID_DISABLED;
    }
    locations = grown;

    location_t *location = &locations[location_count++];
    location->type = type;
    location->line = line;
    copy_printable(location->file, ucs_basename(file), sizeof(location->file));
    copy_printable(location->function, function, sizeof(location->function));
    copy_printable(location->name, name, sizeof(location->name));
    return (ucs_profile_loc_id_t)location_count;
}

static thread_t *this_thread(ucs_profile_context_t *context)
{
    thread_t *thread = pthread_getspecific(context->thread_key);

    if (thread) {
        return thread;
    }
    thread = calloc(1, sizeof(*thread) + context->ring_length * sizeof(event_t));
    if (!thread || pthread_setspecific(context->thread_key, thread) != 0) {
        ucs_error("no memory to profile this thread; lower UCX_PROFILE_LOG_SIZE");
        free(thread);
        return NULL;
    }
    pthread_mutex_init(&thread->mutex, NULL);
    thread->tid = gettid();
    thread->start = thread->end = now_ns();
    pthread_mutex_lock(&mutex);
    ucs_list_add_tail(&context->threads, &thread->list);
    pthread_mutex_unlock(&mutex);
    return thread;
}

static void accumulate(thread_t *thread, ucs_profile_type_t type, const event_t *event)
{
    uint64_t elapsed = 0;

    if (type == UCS_PROFILE_TYPE_SCOPE_BEGIN && thread->depth++ < UCS_PROFILE_STACK_MAX) {
        thread->scope_starts[thread->depth - 1] = event->time;
    } else if (type == UCS_PROFILE_TYPE_SCOPE_END && thread->depth > 0 &&
               --thread->depth < UCS_PROFILE_STACK_MAX) {
        elapsed = event->time - thread->scope_starts[thread->depth];
    }

    if (event->location >= thread->total_count) {
        size_t count = 2 * (size_t)event->location;
        total_t *grown = reallocarray(thread->totals, count, sizeof(*grown));

        if (!grown) {
            return;
        }
        memset(grown + thread->total_count, 0, (count - thread->total_count) * sizeof(*grown));
        thread->totals = grown;
        thread->total_count = count;
    }
    thread->totals[event->location].count++;
    thread->totals[event->location].time += elapsed;
}

void ucs_profile_record(ucs_profile_context_t *context, ucs_profile_type_t type, const char *name,
                        uint32_t param32, uint64_t param64, const char *file, int line,
                        const char *function, volatile ucs_profile_loc_id_t *location_p)
{
    if (!context || !context->mode) {
        __atomic_store_n(location_p, UCS_PROFILE_LOC_ID_DISABLED, __ATOMIC_RELAXED);
        return;
    }
    if (__atomic_load_n(location_p, __ATOMIC_RELAXED) == UCS_PROFILE_LOC_ID_UNKNOWN) {
        pthread_mutex_lock(&mutex);
        if (*location_p == UCS_PROFILE_LOC_ID_UNKNOWN) {
            __atomic_store_n(location_p, add_location(type, name, file, line, function),
                             __ATOMIC_RELAXED);
        }
        pthread_mutex_unlock(&mutex);
    }

    uint32_t location = (uint32_t)__atomic_load_n(location_p, __ATOMIC_RELAXED);
    thread_t *thread = location == UCS_PROFILE_LOC_ID_DISABLED ? NULL : this_thread(context);
    if (!thread) {
        return;
    }

    event_t event = {now_ns(), param64, param32, location};
    pthread_mutex_lock(&thread->mutex);
    thread->end = event.time;
    if (context->mode & UCS_BIT(UCS_PROFILE_MODE_ACCUM)) {
        accumulate(thread, type, &event);
    }
    if (context->ring_length > 0) {
        thread->ring[thread->event_count++ % context->ring_length] = event;
    }
    pthread_mutex_unlock(&thread->mutex);
}

static void write_thread(FILE *stream, thread_t *thread, size_t ring_length)
{
    pthread_mutex_lock(&thread->mutex);

    uint64_t dropped = thread->event_count > ring_length ? thread->event_count - ring_length : 0;
    fprintf(stream, "thread\t%d\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu64 "\n", thread->tid,
            thread->start, thread->end, dropped);
    for (size_t id = 0; id < thread->total_count; id++) {
        const total_t *total = &thread->totals[id];

        if (total->count > 0) {
            fprintf(stream, "total\t%zu\t%" PRIu64 "\t%" PRIu64 "\n", id, total->count,
                    total->time);
        }
    }
    for (uint64_t i = dropped; ring_length > 0 && i < thread->event_count; i++) {
        const event_t *event = &thread->ring[i % ring_length];

        fprintf(stream, "event\t%u\t%" PRIu64 "\t%u\t%" PRIu64 "\n", event->location, event->time,
                event->param32, event->param64);
    }
    pthread_mutex_unlock(&thread->mutex);
}

void ucs_profile_dump(ucs_profile_context_t *context)
{
    /* A forked child would overwrite its parent's file with a stale copy. */
    FILE *stream = context && context->mode && context->pid == getpid()
                       ? ucs_open_output(context->file_name, "we")
                       : NULL;
    char program[64];
    thread_t *thread;

    if (!stream) {
        return;
    }
    fprintf(stream, "%s\t%d\nprocess\t%d\t%u\t%s\t%s\n", SKIFF_PROFILE_MAGIC, SKIFF_PROFILE_VERSION,
            context->pid, context->mode, ucs_host_name(),
            copy_printable(program, program_invocation_short_name, sizeof(program)));
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < location_count; i++) {
        const location_t *location = &locations[i];

        fprintf(stream, "location\t%d\t%d\t%d\t%s\t%s\t%s\n", i + 1, (int)location->type,
                location->line, location->file, location->function, location->name);
    }
    ucs_list_for_each(thread, &context->threads, list) {
        write_thread(stream, thread, context->ring_length);
    }
    pthread_mutex_unlock(&mutex);
    fputs("end\n", stream);
    ucs_close_output(stream);
}

ucs_status_t ucs_profile_init(unsigned mode, const char *file_name, size_t log_size,
                              ucs_profile_context_t **context_p)
{
    bool logging = mode & UCS_BIT(UCS_PROFILE_MODE_LOG);
    size_t name_size = (file_name ? strlen(file_name) : 0) + 1;

    if (mode && name_size == 1) {
        ucs_error("profiling needs a file name: set PROFILE_FILE");
        return UCS_ERR_INVALID_PARAM;
    }
    if (logging && (log_size < sizeof(event_t) || log_size > MAX_LOG_SIZE)) {
        ucs_error("PROFILE_LOG_SIZE must be from %zu bytes to %lluG", sizeof(event_t),
                  MAX_LOG_SIZE / UCS_GBYTE);
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_profile_context_t *context = calloc(1, sizeof(*context) + name_size);
    if (!context || (mode && pthread_key_create(&context->thread_key, NULL) != 0)) {
        free(context);
        return UCS_ERR_NO_MEMORY;
    }
    context->mode = mode;
    context->pid = getpid();
    context->ring_length = logging ? log_size / sizeof(event_t) : 0;
    ucs_list_head_init(&context->threads);
    ucs_strncpy_safe(context->file_name, file_name ? file_name : "", name_size);
    *context_p = context;
    return UCS_OK;
}

void ucs_profile_cleanup(ucs_profile_context_t *context)
{
    thread_t *thread;
    thread_t *next;

    if (!context) {
        return;
    }
    ucs_profile_dump(context);
    ucs_list_for_each_safe(thread, next, &context->threads, list) {
        free(thread->totals);
        free(thread);
    }
    if (context->mode) {
        pthread_key_delete(context->thread_key);
    }
    if (context == ucs_profile_default_ctx) {
        ucs_profile_default_ctx = NULL;
    }
    free(context);
}
