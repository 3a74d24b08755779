/* What ucx_perftest's command line asks for. */
#ifndef SKIFF_PERFTEST_H
#define SKIFF_PERFTEST_H

#include "tool.h"

#define MAX_THREADS 256
#define MAX_BATCHES 8

struct test_kind {
    const char *name, *title, *pattern;
    enum messaging messaging;
    unsigned window;
};

/* One test. The client sends it to the server, so it holds no pointer. */
struct test {
    uint32_t kind; /* 1 + its index, or 0 for none */
    uint32_t window, threads, thread_mode;
    uint32_t memory[2]; /* the client's and the server's */
    uint32_t errors, sleeps, wakeup, any_tag;
    uint64_t size, iterations;
    uint64_t warm_up; /* UINT64_MAX for a short while */
};

struct session {
    const char *host;
    const char *batches[MAX_BATCHES];
    unsigned batch_count, port;
    int family;
    double percentile;
    bool loopback, final_only, csv;
};

extern const struct test_kind test_kinds[];

/* A line of a batch file is read like the command line, over what that has set. */
void perftest_read_options(int argc, char **argv, struct session *session, struct test *test);
/* Refuses a test that cannot run. */
struct bench_case perftest_case(const struct test *test, bool leads);

#endif
