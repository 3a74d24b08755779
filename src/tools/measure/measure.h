/* The measuring core: times one case between two processes, on the public UCP API alone. */
#ifndef SKIFF_MEASURE_H
#define SKIFF_MEASURE_H

/* UCX's copy of this header draws a warning under -Wextra. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
#include <ucp/api/ucp.h>
#pragma GCC diagnostic pop

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

#define ATOMICS (UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64)

enum memory {
    MEMORY_HOST,
    MEMORY_CUDA,
    MEMORY_POOL,
    MEMORY_MANAGED,
    MEMORY_COUNT
};

enum messaging {
    BY_TAG,
    BY_SYNC_TAG,
    BY_ACTIVE_MESSAGE,
    BY_BYTE_STREAM
};

struct run;
struct trial;

/* What the two processes do in one round, again and again. */
struct pattern {
    const char *name;
    void (*round)(struct run *run);
    uint64_t features;    /* needed beyond tags */
    unsigned window;      /* default number of operations in flight */
    unsigned timed_parts; /* a round's time is divided by this, or by the window if 0 */
    bool forward;         /* data moves from the leader to the follower */
    bool backward;        /* and the other way */
    bool any_messaging;   /* works with active messages and byte streams too */
    bool scattered;       /* reads its blocks out of order, into mapped memory */
    bool polls;           /* both ends put, and watch the last byte of their own buffer */
    ucp_atomic_op_t atomic;
};

struct bench_case {
    const struct pattern *pattern;
    enum memory memory;
    enum messaging messaging;
    size_t size;
    unsigned window;
    unsigned buffers; /* distinct buffers for the window; 0 for as many as fit in 128 MiB */
    bool compute;     /* the application changes the data before each round's sends */
    bool tcp;
    bool error_handling;
    bool unpaced; /* only the last round of a batch waits for the other end */
    bool any_tag;
    bool wakeup;
    ucs_thread_mode_t thread_mode;
};

/* One end of a connection. The caller sets the first five fields. */
struct link {
    bool leads;       /* this end keeps the time */
    bool shares_core; /* so waiting must yield */
    int socket;       /* to the other process, for addresses and barriers; -1 for loopback */
    bool sleeps;      /* waits for events, and does not spin; needs a case with wakeup */
    uint64_t client_id;
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    bool closing;
    uint64_t cases; /* measured so far */
};

struct result {
    double microseconds; /* median per operation */
    unsigned samples;
};

/* link.c. Any failure in the core ends the process through bench_fail. */
__attribute__((noreturn, format(printf, 1, 2))) void bench_fail(const char *format, ...);
/* If set, bench_fail leaves its message here and does not print it. */
extern char (*bench_failure)[512];
void bench_check(ucs_status_t status, const char *action);
void *bench_allocate(size_t size);
void link_create_worker(struct link *link, const struct bench_case *test);
void link_open(struct link *link, const struct bench_case *test);
bool link_serves_both(const struct bench_case *a, const struct bench_case *b);
void link_close(struct link *link);
void link_barrier(struct link *link);
/* These two use the socket, and work before the link is open. */
void link_write(const struct link *link, const void *data, size_t size);
void link_read(const struct link *link, void *data, size_t size);
/* Copies host bytes from the end where `mine` is true to the other, through the library. */
void link_share(struct link *link, bool mine, void *data, size_t size);
void link_progress(const struct link *link);
void link_wait(const struct link *link, ucs_status_ptr_t request);

/* measure.c */
double bench_now(void);
/* Both sort their samples. */
double bench_percentile(double *samples, unsigned count, double rank);
struct result bench_median(double *microseconds, unsigned count);
/* Both ends call this, and it checks the payload. The leader gets the result. */
struct result bench_measure(struct link *link, const struct bench_case *test, double seconds);

/* The same in steps. Both ends begin and end; between, one leads and the other follows. */
struct trial *trial_begin(struct link *link, const struct bench_case *test);
/* One process plays both ends, and `target` is the kind of the follower's memory. */
struct trial *trial_begin_loopback(struct link *link, const struct bench_case *test,
                                   enum memory target);
/* Returns the seconds taken. The last `timed` rounds also leave their own in `each`. */
double trial_lead(struct trial *trial, uint64_t rounds, unsigned window, double *each,
                  unsigned timed);
void trial_end_warm_up(struct trial *trial);
void trial_follow(struct trial *trial);
void trial_end(struct trial *trial);

/* patterns.c. NULL if there is none. */
const struct pattern *pattern_named(const char *name);

/* memory.c. Makes a GPU's primary context current, or returns why it cannot. */
const char *gpu_start(int ordinal, bool with_kernel);
/* Starts the driver. Returns how many GPUs it has, and whether the first two reach each other. */
int gpu_count(bool *have_peer_access);
extern const char *const memory_names[MEMORY_COUNT];
/* Each has finished when it returns. */
char *memory_allocate(enum memory memory, size_t size);
void memory_free(enum memory memory, char *data);
void memory_copy(enum memory memory, void *to, const void *from, size_t size);

#endif
