/* Implements test.h. Links none of the libraries under test. */
#include "test.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_PROCESSES 16
#define GOLDEN_RATIO  0x9e3779b97f4a7c15

static _Thread_local char trying[256];
static int own_rank = -1;
static bool *dies_on_purpose; /* shared with the parent */

static bool switched_on(const char *variable)
{
    const char *value = getenv(variable);
    return value != NULL && strcmp(value, "1") == 0;
}

/* One write, so that the lines of several processes do not mix. */
static void report_failure(const char *place, const char *format, va_list args)
{
    char message[4096];
    char rank[32] = "";

    vsnprintf(message, sizeof(message), format, args);
    if (own_rank >= 0)
        snprintf(rank, sizeof(rank), "rank %d: ", own_rank);
    fflush(stdout);
    fprintf(stderr, "FAIL: %s%s%s%s%s\n", rank, place, message, trying[0] ? "\n  trying: " : "",
            trying);
}

void test_fail(const char *file, int line, const char *format, ...)
{
    const char *slash = strrchr(file, '/');
    char place[256];
    va_list args;

    snprintf(place, sizeof(place), "%s:%d: ", slash ? slash + 1 : file, line);
    va_start(args, format);
    report_failure(place, format, args);
    va_end(args);
    /* A library in a bad state may hang in its destructors. */
    _exit(TEST_FAILED);
}

void test_complain(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    report_failure("", format, args);
    va_end(args);
}

void test_trying(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    vsnprintf(trying, sizeof(trying), format, args);
    va_end(args);
}

void test_check_equal(const char *file, int line, const char *expected_text,
                      const char *actual_text, int64_t expected, int64_t actual)
{
    if (expected != actual)
        test_fail(file, line,
                  "%s\n  expected: %" PRId64 " (%#" PRIx64 "), %s\n  actual:   %" PRId64
                  " (%#" PRIx64 ")",
                  actual_text, expected, expected, expected_text, actual, actual);
}

void test_check_contains(const char *file, int line, const char *part, const char *text)
{
    if (text == NULL || strstr(text, part) == NULL)
        test_fail(file, line, "expected \"%s\" in:\n%s", part, text ? text : "(null)");
}

static TEST_NORETURN void skip(bool allowed, const char *format, va_list args)
{
    char reason[512];

    vsnprintf(reason, sizeof(reason), format, args);
    if (!allowed)
        FAIL("SKIFF_TEST_REQUIRE_GPU is set, but: %s", reason);
    printf("SKIP: %s\n", reason);
    fflush(stdout);
    _exit(TEST_SKIPPED);
}

void test_skip(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    skip(true, format, args);
}

void test_skip_gpu(const char *format, ...)
{
    va_list args;

    va_start(args, format);
    skip(!switched_on("SKIFF_TEST_REQUIRE_GPU") || test_on_simulated_driver(), format, args);
}

void test_skiff_only(const char *difference)
{
    if (!test_is_skiff() && !switched_on("SKIFF_TEST_FORCE"))
        test_skip("only Skiff promises this: %s", difference);
}

bool test_is_skiff(void)
{
    void *libucp = dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD);

    if (libucp == NULL)
        FAIL("libucp must be loaded to tell Skiff from UCX");
    bool found = dlsym(libucp, "skiff_version") != NULL;
    dlclose(libucp);
    return found;
}

const char *test_network(void)
{
    return getenv("SKIFF_TEST_FABRIC") != NULL ? "fabric" : "tcp";
}

void test_set_transports(const char *transports)
{
    char changed[128];

    if (transports != NULL && strncmp(transports, "tcp", 3) == 0) {
        snprintf(changed, sizeof(changed), "%s%s", test_network(), transports + 3);
        transports = changed;
    }
    CHECK_EQ(0, transports != NULL ? setenv("UCX_TLS", transports, 1) : unsetenv("UCX_TLS"));
}

bool test_on_simulated_driver(void)
{
    return switched_on("SKIFF_TEST_SIM");
}

/* Replaces the library name in *arg with the path of the loaded file. */
static int find_library(struct dl_phdr_info *info, size_t size, void *arg)
{
    const char **name = arg;
    const char *slash = strrchr(info->dlpi_name, '/');
    size_t length = strcspn(*name, ".");

    (void)size;
    if (slash == NULL || strncmp(slash + 1, *name, length) != 0 || slash[1 + length] != '.')
        return 0;
    *name = info->dlpi_name;
    return 1;
}

const char *test_confirm_library(const char *name)
{
    const char *wanted = getenv("SKIFF_TEST_LIBDIRS");
    const char *path = name;
    char loaded[PATH_MAX];

    if (wanted == NULL || wanted[0] == '\0')
        wanted = BUILD_LIBDIRS;
    if (!dl_iterate_phdr(find_library, (void *)&path))
        FAIL("%s is not loaded", name);
    CHECK(realpath(path, loaded) != NULL);
    *strrchr(loaded, '/') = '\0';

    for (const char *next = wanted; *next != '\0'; next += strspn(next, ":")) {
        char folder[PATH_MAX];
        char resolved[PATH_MAX];
        int length = (int)strcspn(next, ":");

        snprintf(folder, sizeof(folder), "%.*s", length, next);
        if (realpath(folder, resolved) != NULL && strcmp(resolved, loaded) == 0) {
            printf("%s is %s\n", name, path);
            return path;
        }
        next += length;
    }
    FAIL("expected %s from %s, but %s is loaded; SKIFF_TEST_LIBDIRS names another folder", name,
         wanted, path);
}

double test_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double test_deadline(void)
{
    const char *patience = getenv("SKIFF_TEST_PATIENCE");
    return test_now() + (patience ? strtod(patience, NULL) : 20);
}

void test_turn(const char *file, int line, const char *awaited, double deadline, bool worked)
{
    if (test_now() > deadline)
        test_fail(file, line, "timed out waiting for %s", awaited);
    if (!worked)
        sched_yield();
}

uint64_t test_seed(void)
{
    const char *seed = getenv("SKIFF_TEST_SEED");
    return seed ? strtoull(seed, NULL, 0) : 1;
}

/* The SplitMix64 generator. */
uint64_t test_random(uint64_t *state)
{
    uint64_t value = *state += GOLDEN_RATIO;

    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
}

static uint64_t pattern_word(uint64_t key, size_t offset)
{
    uint64_t value = (key + offset) * GOLDEN_RATIO;
    return value ^ (value >> 32);
}

void test_fill(void *data, size_t length, uint64_t seed)
{
    uint64_t key = test_random(&seed);
    size_t offset = 0;
    uint64_t word;

    for (; offset + sizeof(word) <= length; offset += sizeof(word)) {
        word = pattern_word(key, offset);
        memcpy((char *)data + offset, &word, sizeof(word));
    }
    word = pattern_word(key, offset);
    if (offset < length)
        memcpy((char *)data + offset, &word, length - offset);
}

bool test_matches(const void *data, size_t length, uint64_t seed)
{
    const uint8_t *bytes = data;
    uint64_t key = test_random(&seed);
    size_t offset = 0;

    for (uint64_t word; offset + sizeof(word) <= length; offset += sizeof(word)) {
        memcpy(&word, bytes + offset, sizeof(word));
        if (word != pattern_word(key, offset))
            break;
    }
    for (; offset < length; offset++) {
        uint64_t word = pattern_word(key, offset - offset % sizeof(word));
        uint8_t expected = ((const uint8_t *)&word)[offset % sizeof(word)];

        if (bytes[offset] != expected) {
            test_complain("byte %zu of %zu: expected 0x%02x, actual 0x%02x", offset, length,
                          expected, bytes[offset]);
            return false;
        }
    }
    return true;
}

void test_die(void)
{
    *dies_on_purpose = true;
    raise(SIGKILL);
    abort();
}

static int verdict_of(int rank, int status, bool on_purpose)
{
    if (WIFSIGNALED(status)) {
        if (on_purpose)
            return TEST_PASSED;
        test_complain("rank %d ended by signal: %s", rank, strsignal(WTERMSIG(status)));
        return TEST_FAILED;
    }
    status = WEXITSTATUS(status);
    return status == TEST_PASSED || status == TEST_SKIPPED ? status : TEST_FAILED;
}

int test_run_processes(int count, void (*body)(int rank, void *arg), void *arg)
{
    bool *on_purpose =
        mmap(NULL, MAX_PROCESSES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t children[MAX_PROCESSES];
    int verdict = TEST_PASSED;

    CHECK(count <= MAX_PROCESSES && on_purpose != MAP_FAILED);
    fflush(NULL);
    for (int rank = 0; rank < count; rank++) {
        children[rank] = fork();
        CHECK(children[rank] >= 0);
        if (children[rank] == 0) {
            prctl(PR_SET_PDEATHSIG, SIGKILL);
            own_rank = count > 1 ? rank : own_rank;
            dies_on_purpose = &on_purpose[rank];
            body(rank, arg);
            exit(TEST_PASSED);
        }
    }

    for (int left = count; left > 0;) {
        int status;
        pid_t ended = wait(&status);

        CHECK(ended > 0);
        for (int rank = 0; rank < count; rank++) {
            if (children[rank] != ended)
                continue;
            children[rank] = 0;
            left--;
            if (verdict == TEST_PASSED)
                verdict = verdict_of(rank, status, on_purpose[rank]);
        }
        for (int rank = 0; verdict != TEST_PASSED && rank < count; rank++) {
            if (children[rank] != 0)
                kill(children[rank], SIGKILL);
        }
    }
    munmap(on_purpose, MAX_PROCESSES);
    return verdict;
}
