/*
 * Runs rows in pairs of pinned processes and prints their results.
 *
 * A pair takes as many rows as it can, because starting CUDA is slow. This process touches neither
 * CUDA nor the library, so it can fork a fresh pair after a row fails.
 */
#include "launch.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define ROW_FORMAT      "%-28s "
#define PROCESS_SAMPLES 64

/* What a pair's leader tells this process. */
struct progress {
    unsigned next; /* the first row without a result */
    char skipped[64];
};

static void print_result(const struct row *row, struct result result)
{
    const struct bench_case *test = &row->test;
    double bytes = (double)test->size * (test->pattern->timed_parts != 0 ? test->window : 1);

    printf(ROW_FORMAT "%14.4f %12.1f %8u\n", row->name, result.microseconds,
           bytes / result.microseconds, result.samples);
}

static void apply_tuning(const struct row *row, const struct options *options, bool on)
{
    char words[256];
    char *rest = words;

    snprintf(words, sizeof(words), "%s", options->tuned ? row->tuning : "");
    while (rest != NULL && *rest != '\0') {
        const char *name = strsep(&rest, "=");
        const char *value = strsep(&rest, " ");
        if (on)
            setenv(name, value, 1);
        else
            unsetenv(name);
    }
}

static bool shares_process(const struct row *previous, const struct row *row)
{
    return row->timing == TIME_ROUNDS && row->uses_cuda == previous->uses_cuda;
}

static bool shares_link(const struct row *previous, const struct row *row,
                        const struct options *options)
{
    return link_serves_both(&previous->test, &row->test) &&
           (!options->tuned || strcmp(previous->tuning, row->tuning) == 0);
}

static struct result open_link(struct link *link, const struct row *row,
                               const struct options *options)
{
    apply_tuning(row, options, true);
    link_barrier(link);
    double start = bench_now();
    link_open(link, &row->test);
    return (struct result){(bench_now() - start) * 1e6, 1};
}

static void close_link(struct link *link, const struct row *row, const struct options *options)
{
    link_close(link);
    apply_tuning(row, options, false);
}

/* One process of a pair. It stops at a row that needs another kind of process, or is skipped. */
static void take_rows(struct link *link, const struct rows *rows, unsigned first,
                      const struct options *options, struct progress *progress)
{
    const struct row *previous = NULL;

    for (unsigned i = first; i < rows->count; i++) {
        const struct row *row = &rows->row[i];
        struct result result = {0};

        if (previous != NULL && !shares_process(previous, row))
            break;
        alarm(options->timeout);
        bool with_kernel = row->test.compute && row->test.memory != MEMORY_HOST;
        const char *obstacle =
            row->uses_cuda ? gpu_start(options->gpus[!link->leads], with_kernel) : NULL;
        if (obstacle != NULL && link->leads)
            snprintf(progress->skipped, sizeof(progress->skipped), "%s", obstacle);
        if (obstacle != NULL)
            break;

        if (previous != NULL && !shares_link(previous, row, options))
            close_link(link, previous, options);
        if (link->worker == NULL)
            result = open_link(link, row, options);
        if (row->timing == TIME_ROUNDS)
            result = bench_measure(link, &row->test, options->seconds);
        if (link->leads && !options->quiet)
            print_result(row, result);
        if (link->leads)
            progress->next = i + 1;
        previous = row;
    }
    if (previous != NULL)
        close_link(link, previous, options);
}

static void pin(int cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0)
        bench_fail("cannot run on CPU %d: %s", cpu, strerror(errno));
}

/* Returns NULL if the process succeeded. */
static const char *describe_end(int status)
{
    if (WIFSIGNALED(status))
        return WTERMSIG(status) == SIGALRM ? "timed out (--timeout)" : strsignal(WTERMSIG(status));
    return WEXITSTATUS(status) != 0 ? "see the error above" : NULL;
}

static const char *run_pair(const struct rows *rows, const struct options *options,
                            struct progress *progress)
{
    unsigned first = progress->next;
    int sockets[2];
    pid_t pair[2];
    int status;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0)
        bench_fail("cannot create sockets: %s", strerror(errno));
    for (int i = 0; i < 2; i++) {
        pair[i] = fork();
        if (pair[i] < 0)
            bench_fail("cannot fork: %s", strerror(errno));
        if (pair[i] > 0)
            continue;
        struct link link = {
            .leads = i == 0, .shares_core = options->cpus[0] == options->cpus[1], sockets[i]};
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(sockets[!i]);
        pin(options->cpus[i]);
        take_rows(&link, rows, first, options, progress);
        exit(EXIT_SUCCESS);
    }
    close(sockets[0]);
    close(sockets[1]);

    pid_t other = wait(&status) == pair[0] ? pair[1] : pair[0];
    const char *failure = describe_end(status);
    if (failure != NULL)
        kill(other, SIGKILL);
    waitpid(other, &status, 0);
    return failure != NULL ? failure : describe_end(status);
}

/* Times this program from exec to exit, as it connects a pair and does nothing else. */
static const char *time_process(const struct row *row, const struct options *options)
{
    char cpus[32];
    char *arguments[] = {program_invocation_name, "--quiet", cpus, "host/init", NULL};
    double samples[PROCESS_SAMPLES];
    const char *failure = NULL;
    unsigned count = 0;

    snprintf(cpus, sizeof(cpus), "--cpus=%d,%d", options->cpus[0], options->cpus[1]);
    apply_tuning(row, options, true);
    for (double end = bench_now() + options->seconds;
         failure == NULL && (count < 3 || (count < PROCESS_SAMPLES && bench_now() < end));) {
        double start = bench_now();
        pid_t child;
        int status;

        if (posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) != 0)
            bench_fail("cannot start /proc/self/exe");
        waitpid(child, &status, 0);
        samples[count++] = (bench_now() - start) * 1e6;
        failure = describe_end(status);
    }
    apply_tuning(row, options, false);
    if (failure == NULL)
        print_result(row, bench_median(samples, count));
    return failure;
}

bool launch_rows(const struct rows *rows, const struct options *options)
{
    struct progress *progress =
        mmap(NULL, sizeof(*progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    bool passed = true;

    if (progress == MAP_FAILED)
        bench_fail("cannot map memory: %s", strerror(errno));
    if (!options->quiet)
        printf(ROW_FORMAT "%14s %12s %8s\n", "# row", "microseconds", "MB/s", "samples");
    while (progress->next < rows->count) {
        unsigned first = progress->next;
        bool whole_process = rows->row[first].timing == TIME_PROCESS;

        progress->skipped[0] = '\0';
        const char *failure = whole_process ? time_process(&rows->row[first], options)
                                            : run_pair(rows, options, progress);
        const struct row *row = &rows->row[progress->next];
        passed = passed && failure == NULL;
        if (failure != NULL && progress->next > first &&
            (progress->next == rows->count || !shares_process(row - 1, row)))
            printf("# FAILED to close after %s: %s\n", row[-1].name, failure);
        else if (failure != NULL)
            printf(ROW_FORMAT "FAILED: %s\n", rows->row[progress->next++].name, failure);
        else if (progress->skipped[0] != '\0')
            printf(ROW_FORMAT "skipped: %s\n", rows->row[progress->next++].name, progress->skipped);
        else if (whole_process)
            progress->next++;
    }
    munmap(progress, sizeof(*progress));
    return passed;
}
