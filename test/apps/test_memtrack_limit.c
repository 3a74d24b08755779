/*
 * UCX_MEMTRACK_LIMIT refuses the first tracked byte too many, and says who holds the memory.
 *
 * The limit is read when libucs loads, so this program runs itself for each case. Its arguments are
 * then steps: "malloc=MIB", "report=MIB" for memory from elsewhere, "free", and "boundary".
 */
#include "loading.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucs/debug/memtrack.h>
#include <unistd.h>

#define MIB   ((size_t)1 << 20)
#define OWNER "test block"
#define RUN   "UCX_MEMTRACK_DEST=stdout UCX_MEMTRACK_LIMIT=%s \"$SELF\" %s"

/* UCX exports these two but does not declare them. */
static void *(*tracked_malloc)(size_t size, const char *name);
static void (*tracked_free)(void *block);

/* In a child, since UCX aborts where Skiff returns NULL. */
static bool fits(size_t size)
{
    int status;
    pid_t child = fork();

    CHECK(child >= 0);
    if (child == 0) {
        close(STDOUT_FILENO);
        close(STDERR_FILENO);
        _exit(tracked_malloc(size, OWNER) == NULL);
    }
    CHECK_EQ(child, waitpid(child, &status, 0));
    return status == 0;
}

static size_t largest_that_fits(void)
{
    size_t low = 0;
    size_t high = 2 * MIB;

    while (high - low > 1) {
        size_t middle = (low + high) / 2;
        *(fits(middle) ? &low : &high) = middle;
    }
    return low;
}

static void take_steps(char **steps)
{
    static void *volatile block;

    for (; *steps != NULL; steps++) {
        const char *argument = strchr(*steps, '=');
        size_t size = argument != NULL ? strtoul(argument + 1, NULL, 10) * MIB : 0;

        if (strcmp(*steps, "boundary") == 0) {
            printf("boundary %zu\n", largest_that_fits());
        } else if (strcmp(*steps, "free") == 0) {
            tracked_free(block);
        } else if (strncmp(*steps, "report=", strlen("report=")) == 0) {
            block = malloc(size);
            ucs_memtrack_allocated(block, size, OWNER);
        } else if ((block = tracked_malloc(size, OWNER)) == NULL) {
            FAIL("%s is refused", *steps);
        }
    }
}

static void expect_refusal(const char *output)
{
    CHECK_CONTAINS("reached", output);
    CHECK_CONTAINS("TOTAL", output);
    CHECK_CONTAINS(OWNER, output);
}

static size_t boundary_under(const char *limit)
{
    const char *output = OUTPUT_IF(true, RUN, limit, "boundary");

    CHECK_CONTAINS("boundary ", output);
    return strtoul(strstr(output, "boundary ") + strlen("boundary "), NULL, 10);
}

int main(int argc, char **argv)
{
    void *libucs = open_library("libucs");

    *(void **)&tracked_malloc = find_symbol(libucs, "ucs_malloc");
    *(void **)&tracked_free = find_symbol(libucs, "ucs_free");
    if (argc > 1) {
        take_steps(argv + 1);
        return TEST_PASSED;
    }

    /* These spare UCX the time for its hooks and backtraces. */
    setenv("UCX_MEM_EVENTS", "n", 1);
    setenv("UCX_HANDLE_ERRORS", "none", 1);
    OUTPUT_IF(true, RUN, "512MB", "malloc=500 free malloc=500 free report=500 free");
    expect_refusal(OUTPUT_IF(false, RUN, "412MB", "malloc=500"));
    expect_refusal(OUTPUT_IF(false, RUN, "412MB", "report=500"));
    expect_refusal(OUTPUT_IF(false, RUN, "512MB", "malloc=300 malloc=300"));

    /* The library may hold a little itself. Beyond that, each byte of limit buys one byte. */
    size_t boundary = boundary_under("1048576");
    CHECK(boundary > MIB / 2 && boundary <= MIB);
    CHECK_EQ(boundary + 1, boundary_under("1048577"));

    /* Skiff holds none. UCX ignores a limit that comes without UCX_MEMTRACK_DEST. */
    open_library("libucp");
    if (test_is_skiff()) {
        CHECK_EQ(MIB, boundary);
        expect_refusal(OUTPUT_IF(false, "UCX_MEMTRACK_LIMIT=412MB \"$SELF\" malloc=500"));
    }
    return TEST_PASSED;
}
