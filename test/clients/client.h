/* Checks, data patterns and the proof of which library ran, for the MPI and OpenSHMEM programs. */
#ifndef SKIFF_TEST_CLIENT_H
#define SKIFF_TEST_CLIENT_H

#include <stddef.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

#define EXPECT_EQ(actual, expected)                                                                \
    expect_equal(__FILE__, __LINE__, #actual, (long)(actual), (long)(expected))
#define EXPECT(condition) EXPECT_EQ(!!(condition), 1)
#define EXPECT_PATTERN(values, count, seed)                                                        \
    expect_pattern(__FILE__, __LINE__, (values), (count), (seed))

/* Lengths in ints on both sides of the usual limits of inline, eager and rendezvous messages. */
enum {
    SMALL = 3,
    MEDIUM = 2500,
    LARGE = 300001
};

/* This process's place in the job. */
extern int rank, ranks, left, right;

void set_rank(int own_rank, int job_size);

/* How often each scenario repeats: once, or more under SKIFF_TEST_LONG. */
int rounds(void);

/* Each seed gives its own sequence. Values are small enough to be summed over a job. */
int pattern(int seed, int index);
int *new_pattern(int count, int seed);
int *new_blank(int count);
void fill_pattern(int *values, int count, int seed);

/* A failed check ends the process, and so the job. */
void expect_equal(const char *file, int line, const char *name, long actual, long expected);
void expect_pattern(const char *file, int line, const int *values, int count, int seed);

/* Fails unless all four libraries are mapped, and only from the folders in SKIFF_TEST_LIBDIRS. */
void confirm_libraries(void);

/* Announces that the data was right, and fails if the process then takes too long to exit. */
void begin_shutdown(void);

/* The number of calls of ucp_worker_progress that found work. */
long busy_progress_calls(void);

#endif
