/* Threads that communicate at the same time, under MPI_THREAD_MULTIPLE. */
#include "mpi_parts.h"

#include <pthread.h>

enum {
    THREADS = 3
};

struct thread {
    pthread_t id;
    int number;
    MPI_Comm comm;
};

static pthread_barrier_t all_started;

static void *communicate(void *argument)
{
    const struct thread *thread = argument;
    const int lengths[] = {SMALL, LARGE, MEDIUM, 0, SMALL};
    int sum = thread->number + 1;

    pthread_barrier_wait(&all_started);
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        int seed = 1000 * thread->number + 100 * i;
        int *out = new_pattern(lengths[i], seed + rank);
        int *in = new_blank(lengths[i]);

        MPI_Sendrecv(out, lengths[i], MPI_INT, right, thread->number, in, lengths[i], MPI_INT, left,
                     thread->number, WORLD, MPI_STATUS_IGNORE);
        EXPECT_PATTERN(in, lengths[i], seed + left);
        free(in);
        free(out);
    }
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, thread->comm);
    EXPECT_EQ(sum, ranks * (thread->number + 1));
    return NULL;
}

void test_threads(void)
{
    struct thread threads[THREADS];

    pthread_barrier_init(&all_started, NULL, THREADS);
    for (int i = 0; i < THREADS; i++) {
        threads[i].number = i;
        MPI_Comm_dup(WORLD, &threads[i].comm);
        EXPECT_EQ(pthread_create(&threads[i].id, NULL, communicate, &threads[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i].id, NULL);
        MPI_Comm_free(&threads[i].comm);
    }
    pthread_barrier_destroy(&all_started);
}
