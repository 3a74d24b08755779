/* Checks, skips, deadlines and child processes for every test program. */
#ifndef SKIFF_TEST_H
#define SKIFF_TEST_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Exit statuses, as Automake's harness reads them. */
enum {
    TEST_PASSED = 0,
    TEST_FAILED = 1,
    TEST_SKIPPED = 77
};

#define TEST_PRINTF(index) __attribute__((format(printf, index, (index) + 1)))
#define TEST_NORETURN      __attribute__((noreturn))
#define TEST_COUNT(array)  (sizeof(array) / sizeof((array)[0]))

/* A failed check prints its place, what was expected and what came, and ends the process. */
#define FAIL(...)        test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("expected %s, but it is false", #condition))
#define CHECK_EQ(expected, actual)                                                                 \
    test_check_equal(__FILE__, __LINE__, #expected, #actual, (int64_t)(expected), (int64_t)(actual))
#define CHECK_CONTAINS(part, text) test_check_contains(__FILE__, __LINE__, part, text)

TEST_NORETURN TEST_PRINTF(3) void test_fail(const char *file, int line, const char *format, ...);
void test_check_equal(const char *file, int line, const char *expected_text,
                      const char *actual_text, int64_t expected, int64_t actual);
void test_check_contains(const char *file, int line, const char *part, const char *text);

/* Names what this thread is trying now. A failure prints the latest name. */
TEST_PRINTF(1) void test_trying(const char *format, ...);
/* Prints a failure and goes on. The caller must fail in the end. */
TEST_PRINTF(1) void test_complain(const char *format, ...);

TEST_NORETURN TEST_PRINTF(1) void test_skip(const char *format, ...);
/* Skips for want of a GPU, or fails under SKIFF_TEST_REQUIRE_GPU=1. */
TEST_NORETURN TEST_PRINTF(1) void test_skip_gpu(const char *format, ...);
/* Skips unless the loaded libucp is Skiff's or SKIFF_TEST_FORCE=1. Says how UCX differs. */
void test_skiff_only(const char *difference);

bool test_is_skiff(void);
bool test_on_simulated_driver(void);

/* The transport between hosts: "tcp", or "fabric" under SKIFF_TEST_FABRIC. */
const char *test_network(void);
/* Sets UCX_TLS, with that transport in place of a leading "tcp". NULL unsets it. */
void test_set_transports(const char *transports);

/* Fails unless a library such as "libucp" is loaded, from a folder in SKIFF_TEST_LIBDIRS
 * (default: those of this build). Prints and returns its path. */
const char *test_confirm_library(const char *name);

/* Seconds on the monotonic clock. */
double test_now(void);
/* When a wait that starts now has failed: after SKIFF_TEST_PATIENCE seconds, 20 by default. */
double test_deadline(void);
/* One turn of a waiting loop: yields the core unless there was work, and fails past the deadline.
 */
void test_turn(const char *file, int line, const char *awaited, double deadline, bool worked);

/* Evaluates `work`, which is nonzero if it did any, until the condition holds. */
#define WAIT_UNTIL(condition, work)                                                                \
    for (double deadline_ = test_deadline(); !(condition);)                                        \
    test_turn(__FILE__, __LINE__, #condition, deadline_, (work) != 0)

/* SKIFF_TEST_SEED, or 1. */
uint64_t test_seed(void);
uint64_t test_random(uint64_t *state);

/* Bytes that depend on the seed and on their position, so that a misplaced piece shows. */
void test_fill(void *data, size_t length, uint64_t seed);
/* Complains of the first byte that differs from what test_fill wrote. */
bool test_matches(const void *data, size_t length, uint64_t seed);

/* Runs `body` in `count` forked processes and returns TEST_PASSED, TEST_FAILED or TEST_SKIPPED.
 * The first that does not pass ends the others. Call it before CUDA is initialised. */
int test_run_processes(int count, void (*body)(int rank, void *arg), void *arg);
/* Kills this process with SIGKILL, which test_run_processes then takes for a pass. */
TEST_NORETURN void test_die(void);

#ifdef __cplusplus
}
#endif

#endif
