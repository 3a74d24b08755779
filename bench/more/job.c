/* Starts the processes of a job, and keeps them in step through memory that they share. */
#include "job.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

struct member self;

static struct board {
    pthread_barrier_t asleep;
    atomic_ulong arrivals;
    _Atomic int64_t sum;
    _Atomic uint64_t rounds;
    struct seat {
        sem_t visited;
        atomic_ulong arrivals;
        char address[4096];
    } seats[MAX_RANKS];
} * board;

static void (*timed_round)(void);

struct name job_row(const char *suffix)
{
    return row_name(self.job->prefix, self.size, suffix);
}

void job_connect(unsigned rank)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .address = (void *)board->seats[rank].address};

    bench_check(ucp_ep_create(self.link.worker, &params, &self.to[rank]), "create an endpoint");
}

static void meet(atomic_ulong *arrivals, unsigned count)
{
    unsigned long complete = (atomic_fetch_add(arrivals, 1) / count + 1) * count;

    while (*arrivals < complete)
        link_progress(&self.link);
}

void job_meet(void)
{
    meet(&board->arrivals, self.ranks);
}

void job_meet_asleep(void)
{
    pthread_barrier_wait(&board->asleep);
}

double job_visit(void (*step)(unsigned peer))
{
    double taken = 0;

    for (unsigned rank = 1; rank < self.ranks; rank++) {
        struct seat *seat = &board->seats[rank];

        if (self.rank == 0)
            sem_post(&seat->visited);
        else if (self.rank == rank)
            sem_wait(&seat->visited);
        else
            continue;
        meet(&seat->arrivals, 2);
        double start = seconds_now();
        step(rank - self.rank);
        meet(&seat->arrivals, 2);
        taken += seconds_now() - start;
    }
    job_meet_asleep();
    return taken * 1e6 / (self.ranks - 1);
}

double job_sum(int64_t value)
{
    board->sum += value;
    job_meet_asleep();
    int64_t sum = board->sum;
    job_meet_asleep();
    board->sum -= value;
    job_meet_asleep();
    return (double)sum;
}

void job_report(const char *suffix, double value)
{
    if (self.rank == 0)
        row_print(job_row(suffix), value, 0, 1);
}

/* The other ranks take the count from rank 0. Returns a negative time once it is 0. */
static double run_batch(uint64_t rounds)
{
    if (self.rank == 0)
        board->rounds = rounds;
    job_meet();
    rounds = board->rounds;
    double start = seconds_now();
    for (uint64_t i = 0; i < rounds; i++)
        timed_round();
    double taken = seconds_now() - start;
    job_meet();
    return rounds != 0 ? taken : -1;
}

void job_time(const char *suffix, void (*round)(void), double parts, size_t bytes)
{
    timed_round = round;
    if (self.rank == 0)
        row_sample(job_row(suffix), run_batch, parts, bytes);
    while (run_batch(0) >= 0)
        continue;
}

/* A process exits with its endpoints open: closing them is no part of any row. */
static void take_part(unsigned rank)
{
    struct bench_case features = {.pattern = pattern_named("pingpong"),
                                  .thread_mode = self.job->thread_mode,
                                  .wakeup = self.job->wakeup};
    unsigned cpus = self.job->cpus != 0 ? self.job->cpus : cpu_count();
    ucp_address_t *address;
    size_t size;

    self.rank = rank;
    self.link = (struct link){.leads = rank == 0,
                              .shares_core = self.ranks > cpus || self.ranks > cpu_count(),
                              .socket = -1};
    pin_to(rank % cpus);
    link_create_worker(&self.link, &features);
    bench_check(ucp_worker_get_address(self.link.worker, &address, &size), "get an address");
    if (size > sizeof(board->seats[rank].address))
        quit("the worker's address is too long: %zu bytes", size);
    memcpy(board->seats[rank].address, address, size);
    job_meet_asleep();
    self.job->body();
    job_meet_asleep();
}

static bool run_job(void)
{
    unsigned least = self.job->ranks != 0 ? 1 : 2;
    pthread_barrierattr_t across_processes;

    self.ranks = self.job->ranks != 0 ? self.job->ranks : self.size;
    if (self.size < least || self.ranks > MAX_RANKS)
        quit("%s: the size must be %u or more, and a job has at most %d processes",
             job_row("").text, least, MAX_RANKS);
    board = shared_memory(sizeof(*board));
    pthread_barrierattr_init(&across_processes);
    pthread_barrierattr_setpshared(&across_processes, PTHREAD_PROCESS_SHARED);
    pthread_barrier_init(&board->asleep, &across_processes, self.ranks);
    for (unsigned rank = 0; rank < self.ranks; rank++)
        sem_init(&board->seats[rank].visited, true, 0);
    bool passed = run_processes(self.ranks, take_part);
    munmap(board, sizeof(*board));
    if (!passed)
        printf("# FAILED: %s\n", job_row("").text);
    return passed;
}

int jobs_main(int argc, char **argv, const char *purpose, const struct job *jobs, size_t count)
{
    bool passed = true;

    read_command_line(argc, argv, purpose);
    print_library();
    for (self.job = jobs; self.job < jobs + count; self.job++)
        for (const char *place = NULL; next_size(self.job->sizes, &place, &self.size);) {
            bool wanted = false;

            for (const char *const *suffix = self.job->suffixes; *suffix != NULL; suffix++)
                wanted |= row_wanted(job_row(*suffix));
            passed &= !wanted || run_job();
        }
    return !passed;
}
