/* Runs the parts of the MPI program that the command line names, and proves what carried them. */
#include "mpi_parts.h"

#include <stdio.h>
#include <string.h>

static void test_two_ranks_per_host(void)
{
    char own[MPI_MAX_PROCESSOR_NAME] = "";
    char all[ranks][MPI_MAX_PROCESSOR_NAME];
    int length;
    int neighbours = 0;

    MPI_Get_processor_name(own, &length);
    MPI_Allgather(own, sizeof(own), MPI_CHAR, all, sizeof(own), MPI_CHAR, WORLD);
    for (int i = 0; i < ranks; i++)
        neighbours += strcmp(own, all[i]) == 0;
    EXPECT_EQ(neighbours, 2);
}

static const struct {
    const char *name;
    void (*run)(void);
} parts[] = {
    {"point-to-point", test_point_to_point},
    {"any-source", test_any_source},
    {"datatypes", test_datatypes},
    {"collectives", test_collectives},
    {"one-sided", test_one_sided},
    {"threads", test_threads},
    {"two-ranks-per-host", test_two_ranks_per_host},
};

int ints_in(const MPI_Status *status)
{
    int count;

    MPI_Get_count(status, MPI_INT, &count);
    return count;
}

void wait_for_all(int count, MPI_Request *requests)
{
    for (int i = 0; i < count; i++)
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
}

static void run_part(const char *name)
{
    long busy_calls = -busy_progress_calls();
    double start = MPI_Wtime();
    int part = 0;

    while (strcmp(parts[part].name, name) != 0) {
        if (++part == COUNT_OF(parts)) {
            fprintf(stderr, "FAIL: there is no part named %s\n", name);
            exit(2);
        }
    }
    for (int round = 0; round < rounds(); round++) {
        parts[part].run();
        MPI_Barrier(WORLD);
    }
    busy_calls += busy_progress_calls();
    MPI_Allreduce(MPI_IN_PLACE, &busy_calls, 1, MPI_LONG, MPI_SUM, WORLD);
    EXPECT(busy_calls > 0);
    if (rank == 0)
        printf("ok %s (%.2f s)\n", name, MPI_Wtime() - start);
}

int main(int argc, char **argv)
{
    int wanted = MPI_THREAD_SINGLE;
    int provided;

    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "threads") == 0)
            wanted = MPI_THREAD_MULTIPLE;
    }
    MPI_Init_thread(&argc, &argv, wanted, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    set_rank(rank, ranks);
    EXPECT(provided >= wanted);
    EXPECT_EQ(ranks % 2, 0);

    for (int i = 1; i < argc; i++)
        run_part(argv[i]);
    confirm_libraries();
    begin_shutdown();
    MPI_Finalize();
    if (rank == 0)
        puts("finished");
    return 0;
}
