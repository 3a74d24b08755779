/* Derived datatypes, which an MPI hands to the library as pack callbacks or as I/O vectors. */
#include "mpi_parts.h"

#include <stddef.h>

/* Runs of `block` ints, `stride` ints apart. */
struct layout {
    int block;
    int stride;
};

static int position(struct layout layout, int index)
{
    return index / layout.block * layout.stride + index % layout.block;
}

static MPI_Datatype new_vector(struct layout layout, int length)
{
    MPI_Datatype type;

    MPI_Type_vector(length / layout.block, layout.block, layout.stride, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void layouts_may_differ(struct layout from, struct layout to, int length)
{
    MPI_Datatype sent = new_vector(from, length);
    MPI_Datatype received = new_vector(to, length);
    int *out = new_pattern(position(from, length), rank);
    int *in = new_blank(position(to, length));
    MPI_Request requests[2];

    MPI_Irecv(in, 1, received, left, 0, WORLD, &requests[0]);
    MPI_Isend(out, 1, sent, right, 0, WORLD, &requests[1]);
    /* A type may be freed while it is in use. */
    MPI_Type_free(&sent);
    MPI_Type_free(&received);
    wait_for_all(2, requests);

    for (int i = 0; i < length; i++) {
        EXPECT_EQ(in[position(to, i)], pattern(left, position(from, i)));
        in[position(to, i)] = 0;
    }
    for (int gap = 0; gap < position(to, length); gap++)
        EXPECT_EQ(in[gap], 0);
    free(in);
    free(out);
}

/* Packed, a record takes 13 bytes, so fragments do not end on its boundaries. */
static void records_survive_fragmentation(int count)
{
    struct record {
        char letter;
        double real;
        int number;
    } *records = calloc(count, sizeof(*records));
    int blocks[] = {1, 1, 1};
    MPI_Aint offsets[] = {offsetof(struct record, letter), offsetof(struct record, real),
                          offsetof(struct record, number)};
    MPI_Datatype members[] = {MPI_CHAR, MPI_DOUBLE, MPI_INT};
    MPI_Datatype type;

    MPI_Type_create_struct(3, blocks, offsets, members, &type);
    MPI_Type_commit(&type);
    for (int i = 0; i < count; i++)
        records[i] = (struct record){(char)(i % 100), 2.0 * pattern(rank, i), pattern(rank, i)};
    MPI_Bcast(records, count, type, ranks - 1, WORLD);
    for (int i = 0; i < count; i++) {
        EXPECT_EQ(records[i].letter, i % 100);
        EXPECT_EQ(records[i].real, 2 * pattern(ranks - 1, i));
        EXPECT_EQ(records[i].number, pattern(ranks - 1, i));
    }
    MPI_Type_free(&type);
    free(records);
}

static void absolute_addresses_need_no_buffer(void)
{
    int *pieces[] = {new_blank(MEDIUM), new_blank(MEDIUM)};
    int *out = new_pattern(MEDIUM + SMALL, rank);
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Status status;
    int elements;

    MPI_Get_address(pieces[0], &addresses[0]);
    MPI_Get_address(pieces[1], &addresses[1]);
    MPI_Type_create_hindexed_block(2, MEDIUM, addresses, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Sendrecv(out, MEDIUM + SMALL, MPI_INT, right, 0, MPI_BOTTOM, 1, type, left, 0, WORLD,
                 &status);
    MPI_Get_elements(&status, type, &elements);
    EXPECT_EQ(elements, MEDIUM + SMALL);
    EXPECT_PATTERN(pieces[0], MEDIUM, left);
    EXPECT_EQ(pieces[1][SMALL - 1], pattern(left, MEDIUM + SMALL - 1));
    EXPECT_EQ(pieces[1][SMALL], 0);
    MPI_Type_free(&type);
    free(out);
    free(pieces[1]);
    free(pieces[0]);
}

void test_datatypes(void)
{
    const struct layout dense = {1, 1};
    const struct layout sparse = {3, 5};
    const struct layout long_runs = {6000, 6007};

    for (int length = 6; length <= 60000; length *= 100) {
        layouts_may_differ(sparse, sparse, length);
        layouts_may_differ(sparse, dense, length);
        layouts_may_differ(dense, sparse, length);
    }
    layouts_may_differ(sparse, long_runs, 120000);
    layouts_may_differ(long_runs, sparse, 120000);
    records_survive_fragmentation(SMALL);
    records_survive_fragmentation(20000);
    absolute_addresses_need_no_buffer();
}
