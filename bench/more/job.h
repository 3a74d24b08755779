/* Jobs of any number of processes on the public UCP API, each with a worker. Rank 0 keeps time. */
#ifndef SKIFF_BENCH_JOB_H
#define SKIFF_BENCH_JOB_H

#include "sampler.h"

#include <measure.h>

#define MAX_RANKS 1024

struct job {
    const char *prefix, *sizes, *suffixes[10]; /* of its rows' names */
    void (*body)(void);
    unsigned ranks; /* 0 if the size gives their number */
    unsigned cpus;  /* 0 for all */
    ucs_thread_mode_t thread_mode;
    bool wakeup;
};

/* The calling process. */
extern struct member {
    const struct job *job;
    size_t size;
    unsigned rank, ranks;
    struct link link;
    ucp_ep_h to[MAX_RANKS];
} self;

int jobs_main(int argc, char **argv, const char *purpose, const struct job *jobs, size_t count);

struct name job_row(const char *suffix);
void job_connect(unsigned rank);
/* Barriers: one that keeps the worker going, and one that leaves the CPU to others. */
void job_meet(void);
void job_meet_asleep(void);
/* Rank 0 and each other rank in turn call `step` while the rest sleep. Returns its mean time. */
double job_visit(void (*step)(unsigned peer));
/* These three are collective. */
double job_sum(int64_t value);
void job_report(const char *suffix, double value);
void job_time(const char *suffix, void (*round)(void), double parts, size_t bytes);

#endif
