/* Checks, data patterns and the proof of which library ran, for the MPI and OpenSHMEM programs. */
#include "client.h"

#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int rank, ranks, left, right;

static unsigned (*library_progress)(void *worker);
static atomic_long busy_calls;

void set_rank(int own_rank, int job_size)
{
    rank = own_rank;
    ranks = job_size;
    left = (rank + ranks - 1) % ranks;
    right = (rank + 1) % ranks;
}

int rounds(void)
{
    const char *wanted = getenv("SKIFF_TEST_LONG");

    return wanted != NULL && wanted[0] != '\0' ? 20 : 1;
}

int pattern(int seed, int index)
{
    return (int)((((unsigned)seed + 1) * 2246822519U + (unsigned)index * 2654435761U) >> 12) + 1;
}

void fill_pattern(int *values, int count, int seed)
{
    for (int i = 0; i < count; i++)
        values[i] = pattern(seed, i);
}

int *new_blank(int count)
{
    int *values = calloc((size_t)count + 1, sizeof(*values));

    if (values == NULL)
        abort();
    return values;
}

int *new_pattern(int count, int seed)
{
    int *values = new_blank(count);

    fill_pattern(values, count, seed);
    return values;
}

void expect_equal(const char *file, int line, const char *name, long actual, long expected)
{
    if (actual == expected)
        return;
    fprintf(stderr, "FAIL: rank %d, %s:%d: %s is %ld, expected %ld\n", rank, file, line, name,
            actual, expected);
    _exit(1);
}

void expect_pattern(const char *file, int line, const int *values, int count, int seed)
{
    for (int i = 0; i < count; i++) {
        char name[64];

        if (values[i] == pattern(seed, i))
            continue;
        snprintf(name, sizeof(name), "element %d of %d", i, count);
        expect_equal(file, line, name, values[i], pattern(seed, i));
    }
}

static bool is_under_test(const char *path, const char *soname)
{
    const char *next = getenv("SKIFF_TEST_LIBDIRS");

    for (; next != NULL && *next != '\0'; next += strspn(next, ":")) {
        char candidate[PATH_MAX];
        char resolved[PATH_MAX];
        int length = (int)strcspn(next, ":");

        snprintf(candidate, sizeof(candidate), "%.*s%s", length, next, soname);
        if (realpath(candidate, resolved) != NULL && strcmp(resolved, path) == 0)
            return true;
        next += length;
    }
    return false;
}

static void confirm_library(const char *soname)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    char line[PATH_MAX + 128];
    int mappings = 0;

    if (maps == NULL)
        abort();
    while (fgets(line, sizeof(line), maps) != NULL) {
        if (strstr(line, soname) == NULL)
            continue;
        line[strcspn(line, "\n")] = '\0';
        const char *path = line + strcspn(line, "/");
        if (!is_under_test(path, soname)) {
            fprintf(stderr, "FAIL: %s is mapped, but not from SKIFF_TEST_LIBDIRS\n", path);
            _exit(1);
        }
        if (mappings++ == 0 && rank == 0)
            printf("using %s\n", path);
    }
    fclose(maps);
    EXPECT(mappings > 0);
}

void confirm_libraries(void)
{
    confirm_library("/libucp.so.0");
    confirm_library("/libuct.so.0");
    confirm_library("/libucs.so.0");
    confirm_library("/libucm.so.0");
}

static void fail_shutdown(int signal_number)
{
    static const char text[] = "FAIL: finalizing hangs: closing an endpoint waits for its peer?\n";

    (void)signal_number;
    (void)!write(STDERR_FILENO, text, sizeof(text) - 1);
    _exit(1);
}

void begin_shutdown(void)
{
    if (rank == 0)
        puts("all data verified");
    signal(SIGALRM, fail_shutdown);
    alarm(15);
}

long busy_progress_calls(void)
{
    return busy_calls;
}

__attribute__((constructor)) static void find_library_progress(void)
{
    library_progress = (unsigned (*)(void *))dlsym(RTLD_NEXT, "ucp_worker_progress");
    EXPECT(library_progress != NULL);
}

/*
 * The MPI's progress calls pass through here. A mapped library may still be unused, and the count
 * shows that it carried the traffic. Yielding lets a job have more ranks than there are cores.
 */
unsigned ucp_worker_progress(void *worker);
unsigned ucp_worker_progress(void *worker)
{
    unsigned events = library_progress(worker);

    if (events > 0)
        busy_calls++;
    else
        sched_yield();
    return events;
}
