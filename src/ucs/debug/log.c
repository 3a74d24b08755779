/* Formats log lines, passes them down the handler stack, and counts repeats instead of printing
 * them. */
#include <ucs/debug/log.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <errno.h>
#include <fnmatch.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_HANDLERS = 32,
    MAX_MESSAGE = 4096,
    MAX_REMEMBERED = 64
};

typedef struct {
    uint64_t hash;
    unsigned long repeats;
    char origin[64]; /* copies, since the library that logged may be unloaded */
    char excerpt[120];
} remembered_t;

static _Atomic(ucs_log_func_t) handlers[MAX_HANDLERS] = {ucs_log_default_handler};
static atomic_uint handler_count = 1;
static FILE *log_file;

/* Guarded by the stream's own lock, which the C library keeps usable across fork. */
static _Atomic pid_t logging_pid; /* 0 until something is logged */
static struct {
    unsigned oldest;
    remembered_t messages[MAX_REMEMBERED];
} recent;

static FILE *lock_stream(void)
{
    FILE *stream = log_file ? log_file : stdout;

    flockfile(stream);
    if (logging_pid != getpid()) {
        /* A forked child does not report its parent's counts. */
        memset(&recent, 0, sizeof(recent));
    }
    return stream;
}

static void unlock_stream(FILE *stream)
{
    /* Storing it each time shows race detectors the order that flockfile gives. */
    logging_pid = getpid();
    funlockfile(stream);
}

static void write_lines(FILE *stream, const char *origin, const char *text)
{
    static _Thread_local int thread_number = -1;
    static int thread_count;
    struct timespec now;

    if (thread_number < 0) {
        thread_number = thread_count++;
    }
    clock_gettime(CLOCK_REALTIME, &now);
    do {
        int length = (int)strcspn(text, "\n");

        fprintf(stream, "[%ld.%06ld] [%s:%-5d:%d] %s %.*s\n", (long)now.tv_sec, now.tv_nsec / 1000,
                ucs_host_name(), getpid(), thread_number, origin, length, text);
        text += length + (text[length] == '\n');
    } while (*text);
    fflush(stream);
}

static void report_repeats(FILE *stream, remembered_t *message)
{
    char text[sizeof(message->excerpt) + 64];

    if (message->repeats > 0) {
        snprintf(text, sizeof(text), "repeated %lu more time%s: %s", message->repeats,
                 message->repeats == 1 ? "" : "s", message->excerpt);
        write_lines(stream, message->origin, text);
        message->repeats = 0;
    }
}

/* Counts the message if it is a recent one, and remembers it otherwise. */
static bool count_if_repeated(FILE *stream, const char *origin, const char *text)
{
    uint64_t hash = ucs_hash_text(origin) + ucs_hash_text(text);
    remembered_t *message;

    for (message = recent.messages; message < recent.messages + MAX_REMEMBERED; message++) {
        if (message->hash == hash) {
            message->repeats++;
            return true;
        }
    }
    message = &recent.messages[recent.oldest++ % MAX_REMEMBERED];
    report_repeats(stream, message);
    message->hash = hash;
    ucs_strncpy_safe(message->origin, origin, sizeof(message->origin));
    ucs_strncpy_safe(message->excerpt, text,
                     ucs_min(strcspn(text, "\n") + 1, sizeof(message->excerpt)));
    return false;
}

ucs_log_func_rc_t ucs_log_default_handler(const char *file, unsigned line,
                                          const char *function UCS_V_UNUSED, ucs_log_level_t level,
                                          const ucs_log_component_config_t *component,
                                          const char *format, va_list args)
{
    char origin[sizeof(recent.messages->origin)];
    char text[MAX_MESSAGE];

    if ((level > component->log_level && level != UCS_LOG_LEVEL_PRINT) ||
        (component->file_filter && fnmatch(component->file_filter, file, 0) != 0)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }
    if (vsnprintf(text, sizeof(text), format, args) >= MAX_MESSAGE) {
        memcpy(text + sizeof(text) - sizeof("..."), "...", sizeof("..."));
    }
    snprintf(origin, sizeof(origin), "%17.28s:%-4u %-4.16s %-5s", ucs_basename(file), line,
             component->name, ucs_log_level_names[level]);

    FILE *stream = lock_stream();
    if (level > UCS_LOG_LEVEL_WARN || !count_if_repeated(stream, origin, text)) {
        write_lines(stream, origin, text);
    }
    unlock_stream(stream);
    return UCS_LOG_FUNC_RC_CONTINUE;
}

void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *component, const char *format, ...)
{
    ucs_log_func_rc_t next = UCS_LOG_FUNC_RC_CONTINUE;
    int callers_errno = errno;

    for (unsigned i = handler_count; i > 0 && next == UCS_LOG_FUNC_RC_CONTINUE; i--) {
        va_list args;

        va_start(args, format);
        next = atomic_load(&handlers[i - 1])(file, line, function, level, component, format, args);
        va_end(args);
        errno = callers_errno;
    }
}

void ucs_log_flush(void)
{
    /* With nothing to report, exit must not wait for a thread that holds standard output. */
    if (logging_pid == 0) {
        return;
    }

    FILE *stream = lock_stream();
    for (unsigned i = 0; i < MAX_REMEMBERED; i++) {
        report_repeats(stream, &recent.messages[i]);
    }
    unlock_stream(stream);
}

bool ucs_log_open(const char *destination)
{
    /* Appending lets the processes of a job share one file. */
    log_file = ucs_open_output(destination, "ae");
    return log_file != NULL;
}

void ucs_log_push_handler(ucs_log_func_t handler)
{
    if (handler_count == MAX_HANDLERS) {
        ucs_error("cannot add a log handler: there are %d already", MAX_HANDLERS);
        return;
    }
    /* The slot is filled before a thread that is logging can count it. */
    handlers[handler_count] = handler;
    handler_count++;
}

void ucs_log_pop_handler(void)
{
    if (handler_count > 0) {
        handler_count--;
    }
}

unsigned ucs_log_num_handlers(void)
{
    return handler_count;
}
