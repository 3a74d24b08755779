/* Collective operations, on the whole job and on halves of it. */
#include "mpi_parts.h"

struct team {
    MPI_Comm comm;
    int rank;
    int size;
};

/* Element i must be the sum of pattern(member, first + i) over the first `members` members. */
static void expect_sums(const int *values, int length, int members, int first)
{
    for (int i = 0; i < length; i++) {
        int sum = 0;

        for (int member = 0; member < members; member++)
            sum += pattern(member, first + i);
        EXPECT_EQ(values[i], sum);
    }
}

static void reductions_add_up(struct team team, int length)
{
    int *out = new_pattern(length * team.size, team.rank);
    int *in = new_blank(length);
    MPI_Request request;

    MPI_Reduce(out, in, length, MPI_INT, MPI_SUM, 0, team.comm);
    if (team.rank == 0)
        expect_sums(in, length, team.size, 0);
    MPI_Allreduce(&out[1], in, length - 1, MPI_INT, MPI_SUM, team.comm);
    expect_sums(in, length - 1, team.size, 1);
    MPI_Scan(out, in, length, MPI_INT, MPI_SUM, team.comm);
    expect_sums(in, length, team.rank + 1, 0);
    MPI_Reduce_scatter_block(out, in, length, MPI_INT, MPI_SUM, team.comm);
    expect_sums(in, length, team.size, team.rank * length);
    MPI_Iallreduce(MPI_IN_PLACE, out, length, MPI_INT, MPI_SUM, team.comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    expect_sums(out, length, team.size, 0);
    free(in);
    free(out);
}

static void rooted_transfers_arrive(struct team team, int length)
{
    int root = team.size - 1;
    int *own = new_pattern(length, team.rank);
    int *all = new_blank(length * team.size);

    MPI_Gather(own, length, MPI_INT, all, length, MPI_INT, root, team.comm);
    for (int member = 0; member < team.size && team.rank == root; member++)
        EXPECT_PATTERN(&all[(size_t)member * length], length, member);
    MPI_Bcast(own, length, MPI_INT, root, team.comm);
    EXPECT_PATTERN(own, length, root);
    MPI_Scatter(all, length, MPI_INT, own, length, MPI_INT, root, team.comm);
    EXPECT_PATTERN(own, length, team.rank);
    free(all);
    free(own);
}

static void exchanges_reach_everyone(struct team team, int length)
{
    int *out = new_pattern(length * team.size, team.rank);
    int *in = new_blank(length * team.size);

    MPI_Allgather(out, length, MPI_INT, in, length, MPI_INT, team.comm);
    for (int member = 0; member < team.size; member++)
        EXPECT_PATTERN(&in[(size_t)member * length], length, member);
    MPI_Alltoall(out, length, MPI_INT, in, length, MPI_INT, team.comm);
    for (int i = 0; i < length * team.size; i++)
        EXPECT_EQ(in[i], pattern(i / length, team.rank * length + i % length));
    free(in);
    free(out);
}

static void run_collectives(MPI_Comm comm, int length)
{
    struct team team = {.comm = comm};

    MPI_Comm_rank(comm, &team.rank);
    MPI_Comm_size(comm, &team.size);
    reductions_add_up(team, length);
    rooted_transfers_arrive(team, length);
    exchanges_reach_everyone(team, length);
}

void test_collectives(void)
{
    MPI_Comm half;

    run_collectives(WORLD, SMALL);
    run_collectives(WORLD, LARGE / 4);
    MPI_Comm_split(WORLD, rank % 2, -rank, &half);
    run_collectives(half, MEDIUM);
    MPI_Comm_free(&half);
}
