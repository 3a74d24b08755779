/* The rows of skiff_bench: cases with a name, a target, and the settings that suit UCX best. */
#ifndef SKIFF_BENCH_ROWS_H
#define SKIFF_BENCH_ROWS_H

#include <measure.h>

#define MAX_ROWS 512

enum timing {
    TIME_ROUNDS,
    TIME_INIT,   /* the first context, worker, endpoint and message of a process */
    TIME_PROCESS /* all that, with loading and exit */
};

struct row {
    char name[96];
    const char *target; /* UCX's time over Skiff's; a "b" after it means UCX at its best */
    const char *tuning; /* NAME=VALUE words for the environment */
    enum timing timing;
    bool uses_cuda;
    struct bench_case test;
};

struct rows {
    unsigned count;
    struct row row[MAX_ROWS];
};

/* Adds the standard rows that match a shell pattern, or else the row that it spells out.
 * `sizes` is NULL, or a list of sizes to use in place of the rows' own. */
void rows_select(struct rows *rows, const char *pattern, const char *sizes);

#endif
