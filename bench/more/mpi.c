/* Times MPI calls. compare builds it with each MPI's own compiler wrapper. */
#include "sampler.h"

#include <mpi.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WINDOW    64
#define FOOTPRINT (64UL << 20) /* of the distinct buffers for a window */
#define RUN       64           /* bytes in a run of the derived datatype, and in a gap */
#define ALL_SIZES "8,256,4K,64K,1M,16M"

static const char purpose[] =
    "Times MPI calls, in microseconds. The first argument is 'single' or 'multiple', the level of\n"
    "thread support. Collectives use every rank, and other rows the first two.\n";

struct kind {
    const char *prefix, *sizes, *suffix;
    void (*round)(void);
    void (*check)(void);
    unsigned parts; /* of a round; WINDOW also means as many operations in flight */
    enum {
        PAIR,
        THREADS,
        GROUP,
        CREATED,
        ALLOCATED
    } setting;
};

static const struct kind *kind;
static int rank, ranks, count, buffers, lanes;
static size_t size;
static char *out, *in;
static int64_t rounds_done;
static MPI_Comm comm;
static MPI_Datatype type;
static MPI_Win window;
static _Thread_local int lane; /* the thread's number, and its tag */

static size_t offset(int slot)
{
    return slot % buffers * size;
}

static unsigned seed(int sender, int slot)
{
    return sender * 1024 + slot;
}

static void ping_pong(void)
{
    for (int turn = 0; turn < 2; turn++)
        if (rank == turn)
            MPI_Send(out, count, type, !rank, 0, comm);
        else
            MPI_Recv(in, count, type, !rank, 0, comm, MPI_STATUS_IGNORE);
}

static void stream(void)
{
    int posted = 0;
    MPI_Request requests[WINDOW];
    MPI_Status statuses[WINDOW];

    for (int slot = lane; slot < WINDOW; slot += lanes)
        if (rank == 0)
            MPI_Isend(out + offset(slot), count, type, 1, lane, comm, &requests[posted++]);
        else
            MPI_Irecv(in + offset(slot), count, type, 0, lane, comm, &requests[posted++]);
    MPI_Waitall(posted, requests, statuses);
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, lane, comm, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, lane, comm);
}

/* Every rank but the first has the first's data. */
static void check_forward(void)
{
    for (int slot = 0; rank != 0 && slot < buffers; slot++)
        payload_check(in + offset(slot), size, seed(0, slot));
}

static void check_backward(void)
{
    for (int slot = 0; rank == 0 && slot < buffers; slot++)
        payload_check(in + offset(slot), size, seed(1, slot));
}

static void check_both(void)
{
    check_forward();
    check_backward();
}

static void check_vector(void)
{
    payload_fill(out, size, seed(!rank, 0));
    for (size_t i = 0; i < size; i++)
        if (in[i] != (i / RUN % 2 == 0 && i < size / RUN * RUN ? out[i] : 0))
            quit("byte %zu of the vector is wrong", i);
}

static void allreduce(void)
{
    MPI_Allreduce(out, in, (int)size / 4, MPI_UINT32_T, MPI_SUM, comm);
}

static void check_allreduce(void)
{
    uint32_t *rest = (uint32_t *)in, *term = (uint32_t *)out;

    for (int sender = 0; sender < ranks; sender++) {
        payload_fill(term, size, seed(sender, 0));
        for (size_t i = 0; i < size / 4; i++)
            if ((rest[i] -= term[i]) != 0 && sender == ranks - 1)
                quit("element %zu of the sum is wrong", i);
    }
}

/* The barrier keeps the root from running ahead, and so from timing only its own part. */
static void broadcast(void)
{
    MPI_Bcast(rank == 0 ? out : in, count, type, 0, comm);
    MPI_Barrier(comm);
}

static void all_to_all(void)
{
    MPI_Alltoall(out, count, type, in, count, type, comm);
}

static void check_all_to_all(void)
{
    for (int sender = 0; sender < ranks; sender++)
        payload_check(in + offset(sender), size, seed(sender, rank));
}

static void barrier(void)
{
    MPI_Barrier(comm);
}

/* The target's rounds are empty: it waits in the next batch's broadcast. */
static void flush(void)
{
    if (rank == 0)
        MPI_Win_flush(1, window);
}

static void put(void)
{
    for (int slot = 0; rank == 0 && slot < WINDOW; slot++)
        MPI_Put(out + offset(slot), count, type, 1, offset(slot), count, type, window);
    flush();
}

static void get(void)
{
    for (int slot = 0; rank == 0 && slot < WINDOW; slot++)
        MPI_Get(in + offset(slot), count, type, 1, offset(slot), count, type, window);
    flush();
}

static void accumulate(void)
{
    for (int slot = 0; rank == 0 && slot < WINDOW; slot++)
        MPI_Accumulate(out + offset(slot), count / 8, MPI_UINT64_T, 1, offset(slot), count / 8,
                       MPI_UINT64_T, MPI_SUM, window);
    flush();
}

static void fetch_and_op(void)
{
    if (rank == 0)
        MPI_Fetch_and_op(out, in, MPI_UINT64_T, 1, 0, MPI_SUM, window);
    flush();
}

/* The target has every round's addition, and what a fetch returned lacks the last. */
static void check_sums(void)
{
    bool fetches = kind->parts == 1;
    uint64_t *sums = (uint64_t *)in, *terms = (uint64_t *)out;

    for (int slot = 0; (rank == 1 || fetches) && slot < buffers; slot++) {
        uint64_t times = (rounds_done - !rank) * ((kind->parts - slot - 1) / buffers + 1);

        payload_fill(terms, size, seed(0, slot));
        for (size_t i = 0; i < (fetches ? 1 : size / 8); i++)
            if (sums[offset(slot) / 8 + i] != terms[i] * times)
                quit("element %zu of buffer %d has the wrong sum", i, slot);
    }
}

static void *second_lane(void *rounds)
{
    lane = 1;
    pin_to(rank + 2);
    for (uint64_t i = 0; i < *(uint64_t *)rounds; i++)
        kind->round();
    return NULL;
}

/* The other ranks take the count from rank 0. Returns a negative time once it is 0. */
static double run_batch(uint64_t rounds)
{
    bool two_threads = lanes == 2;
    pthread_t second;

    MPI_Bcast(&rounds, 1, MPI_UINT64_T, 0, comm);
    MPI_Barrier(comm);
    double start = seconds_now();
    if (two_threads && pthread_create(&second, NULL, second_lane, &rounds) != 0)
        quit("cannot start a thread");
    for (uint64_t i = 0; i < rounds; i++)
        kind->round();
    if (two_threads)
        pthread_join(second, NULL);
    rounds_done += (int64_t)rounds;
    return rounds != 0 ? seconds_now() - start : -1;
}

static void open_window(char **exposed)
{
    char *base = *exposed;

    if (kind->setting == CREATED) {
        MPI_Win_create(base, buffers * size, 1, MPI_INFO_NULL, comm, &window);
    } else {
        MPI_Win_allocate(buffers * size, 1, MPI_INFO_NULL, comm, &base, &window);
        if (rank == 1)
            *exposed = memcpy(base, *exposed, buffers * size);
    }
    MPI_Win_lock_all(0, window);
    MPI_Win_sync(window);
}

static void run_row(struct name name)
{
    size_t fitting = size == 0 ? WINDOW : size < FOOTPRINT ? FOOTPRINT / size : 1;

    buffers = kind->parts != WINDOW ? 1 : fitting < WINDOW ? (int)fitting : WINDOW;
    buffers = kind->round == all_to_all ? ranks : buffers;
    size_t span = (buffers * size / 4096 + 1) * 4096;
    char *memory = aligned_alloc(4096, 2 * span);
    if (memory == NULL || (kind->check == check_sums && (size == 0 || size % 8 != 0)))
        quit("%s: out of memory, or a sum of something other than 8-byte words", name.text);
    out = memory;
    in = memset(memory + span, 0, span);
    for (int slot = 0; slot < buffers; slot++)
        payload_fill(out + offset(slot), size, seed(rank, slot));
    type = MPI_BYTE;
    count = (int)size;
    if (kind->check == check_vector) {
        MPI_Type_vector((count / RUN + 1) / 2, RUN, 2 * RUN, MPI_BYTE, &type);
        MPI_Type_commit(&type);
        count = 1;
    }
    if (kind->setting >= CREATED)
        open_window(kind->check == check_backward ? &out : &in);

    rounds_done = 0;
    lanes = strcmp(kind->suffix, "two-threads") == 0 ? 2 : 1;
    if (rank == 0)
        row_sample(name, run_batch, kind->parts, type == MPI_BYTE ? size : size / 2);
    while (run_batch(0) >= 0)
        continue;

    if (kind->setting >= CREATED) {
        MPI_Win_sync(window);
        MPI_Win_unlock_all(window);
    }
    if (kind->check != NULL)
        kind->check();
    if (kind->setting >= CREATED)
        MPI_Win_free(&window);
    if (type != MPI_BYTE)
        MPI_Type_free(&type);
    free(memory);
}

/* Ranks that a row leaves out must not take its CPU time. */
static void wait_for_all_ranks(void)
{
    MPI_Request request;
    int done = 0;

    MPI_Ibarrier(MPI_COMM_WORLD, &request);
    while (MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && !done)
        usleep(1000);
}

static const struct kind kinds[] = {
    {"mpi/pingpong", ALL_SIZES, "", ping_pong, check_both, 2, PAIR},
    {"mpi/stream", ALL_SIZES, "", stream, check_forward, WINDOW, PAIR},
    {"mpi/pingpong", "4K,1M", "vector", ping_pong, check_vector, 2, PAIR},
    {"mpi/pingpong", "8", "multiple", ping_pong, check_both, 2, THREADS},
    {"mpi/stream", "8,64K", "multiple", stream, check_forward, WINDOW, THREADS},
    {"mpi/stream", "8,64K", "two-threads", stream, check_forward, WINDOW, THREADS},
    {"mpi/barrier", "0", "", barrier, NULL, 1, GROUP},
    {"mpi/allreduce", "8,16K,1M", "", allreduce, check_allreduce, 1, GROUP},
    {"mpi/broadcast", "8,16K,1M", "", broadcast, check_forward, 1, GROUP},
    {"mpi/alltoall", "8,16K,1M", "", all_to_all, check_all_to_all, 1, GROUP},
    {"mpi/put", "8,64K", "created", put, check_forward, WINDOW, CREATED},
    {"mpi/put", "8,64K", "allocated", put, check_forward, WINDOW, ALLOCATED},
    {"mpi/get", "8,64K", "created", get, check_backward, WINDOW, CREATED},
    {"mpi/get", "8,64K", "allocated", get, check_backward, WINDOW, ALLOCATED},
    {"mpi/accumulate", "8,4K", "created", accumulate, check_sums, WINDOW, CREATED},
    {"mpi/accumulate", "8,4K", "allocated", accumulate, check_sums, WINDOW, ALLOCATED},
    {"mpi/fetch-and-op", "8", "created", fetch_and_op, check_sums, 1, CREATED},
    {"mpi/fetch-and-op", "8", "allocated", fetch_and_op, check_sums, 1, ALLOCATED},
};

int main(int argc, char **argv)
{
    bool multiple = argc > 1 && strcmp(argv[1], "multiple") == 0;
    int provided;
    MPI_Comm pair;

    read_command_line(argc - 1, argv + 1, purpose);
    MPI_Init_thread(NULL, NULL, multiple ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (ranks < 2 || (multiple && provided != MPI_THREAD_MULTIPLE))
        quit("this needs two ranks or more, and the level of thread support that it asks for");
    pin_to(rank);
    MPI_Comm_split(MPI_COMM_WORLD, rank / 2, rank, &pair);
    if (rank == 0)
        print_library();
    for (kind = kinds; kind < kinds + sizeof(kinds) / sizeof(*kinds); kind++)
        for (const char *place = NULL; next_size(kind->sizes, &place, &size);) {
            struct name name = row_name(kind->prefix, size, kind->suffix);

            if ((kind->setting == THREADS) != multiple || !row_wanted(name))
                continue;
            comm = kind->setting == GROUP ? MPI_COMM_WORLD : pair;
            if (rank < 2 || kind->setting == GROUP)
                run_row(name);
            if (ranks > 2)
                wait_for_all_ranks();
        }
    return MPI_Finalize();
}
