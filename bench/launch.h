/* Runs rows in pairs of pinned processes and prints their results. */
#ifndef SKIFF_BENCH_LAUNCH_H
#define SKIFF_BENCH_LAUNCH_H

#include "rows.h"

struct options {
    double seconds;   /* of samples, per row */
    unsigned timeout; /* seconds, per row */
    int cpus[2], gpus[2];
    bool tuned;
    bool quiet;
};

/* Goes on after a row that fails. Returns whether none did. */
bool launch_rows(const struct rows *rows, const struct options *options);

#endif
