/* The measuring core: times one case between two processes, on the public UCP API alone. */
#ifndef SKIFF_BENCH_H
#define SKIFF_BENCH_H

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
    BY_ACTIVE_MESSAGE,
    BY_BYTE_STREAM
};

struct run;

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
};

/* One end of a connection. The caller sets the first three fields. */
struct link {
    bool leads;       /* this end keeps the time */
    bool shares_core; /* so waiting must yield */
    int socket;       /* to the other process, for addresses and barriers */
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    bool closing;
};

struct result {
    double microseconds; /* median per operation */
    unsigned samples;
};

/* link.c. Any failure in the core ends the process through bench_fail. */
__attribute__((noreturn, format(printf, 1, 2))) void bench_fail(const char *format, ...);
void bench_check(ucs_status_t status, const char *action);
void *bench_allocate(size_t size);
void link_open(struct link *link, const struct bench_case *test);
bool link_serves_both(const struct bench_case *a, const struct bench_case *b);
void link_close(struct link *link);
void link_barrier(struct link *link);
/* Copies host bytes from the end where `mine` is true to the other, through the library. */
void link_share(struct link *link, bool mine, void *data, size_t size);
void link_progress(const struct link *link);
void link_wait(const struct link *link, ucs_status_ptr_t request);

/* measure.c */
double bench_now(void);
struct result bench_median(double *microseconds, unsigned count);
/* Both ends call this, and it checks the payload. The leader gets the result. */
struct result bench_measure(struct link *link, const struct bench_case *test, double seconds);

/* patterns.c. The list ends with an entry that has no name. */
extern const struct pattern bench_patterns[];

/* memory.c. Makes a GPU's primary context current, or returns why it cannot. */
const char *gpu_start(int ordinal, bool with_kernel);

#endif
