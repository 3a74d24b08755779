/* One-sided communication: each synchronisation mode on each flavour of window. */
#include "mpi_parts.h"

#include <string.h>

/* For MPI_Rput, Open MPI 4 looks for the wrong address among the attached regions. */
#if defined(OMPI_MAJOR_VERSION) && OMPI_MAJOR_VERSION < 5
#define DYNAMIC_WINDOWS_TAKE_REQUESTS 0
#else
#define DYNAMIC_WINDOWS_TAKE_REQUESTS 1
#endif

enum {
    LENGTH = 20000,
    TICKETS = 3
};

/* What each rank exposes. */
struct exposed {
    long counter;
    long owner;
    int sums[SMALL];
    int data[LENGTH];
};

struct window {
    MPI_Win win;
    struct exposed *own;
    MPI_Aint *bases; /* Of every rank: addresses in a dynamic window, and otherwise zero. */
};

#define AT(window, target, member) ((window)->bases[target] + offsetof(struct exposed, member))

/* An epoch in which each rank accesses the one to its right. */
struct mode {
    void (*open)(MPI_Win win);
    void (*close)(MPI_Win win);
};

static void fence(MPI_Win win)
{
    MPI_Win_fence(0, win);
}

static void post_and_start(MPI_Win win)
{
    MPI_Group world, origin, target;

    MPI_Comm_group(WORLD, &world);
    MPI_Group_incl(world, 1, &left, &origin);
    MPI_Group_incl(world, 1, &right, &target);
    MPI_Win_post(origin, 0, win);
    MPI_Win_start(target, 0, win);
    MPI_Group_free(&target);
    MPI_Group_free(&origin);
    MPI_Group_free(&world);
}

static void complete_and_wait(MPI_Win win)
{
    MPI_Win_complete(win);
    MPI_Win_wait(win);
}

static void lock(MPI_Win win)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, win);
}

static void unlock(MPI_Win win)
{
    MPI_Win_unlock(right, win);
    MPI_Barrier(WORLD);
}

static void lock_all(MPI_Win win)
{
    MPI_Win_lock_all(0, win);
}

static void unlock_all(MPI_Win win)
{
    MPI_Win_unlock_all(win);
    MPI_Barrier(WORLD);
}

static void puts_and_gets_complete(const struct window *window, struct mode mode, int seed)
{
    int *out = new_pattern(LENGTH, seed + rank);
    int *in = new_blank(LENGTH);
    MPI_Aint data = AT(window, right, data);
    MPI_Aint rest = AT(window, right, data[SMALL]);

    mode.open(window->win);
    MPI_Put(out, SMALL, MPI_INT, right, data, SMALL, MPI_INT, window->win);
    MPI_Put(&out[SMALL], LENGTH - SMALL, MPI_INT, right, rest, LENGTH - SMALL, MPI_INT,
            window->win);
    mode.close(window->win);
    EXPECT_PATTERN(window->own->data, LENGTH, seed + left);

    mode.open(window->win);
    MPI_Get(in, SMALL, MPI_INT, right, data, SMALL, MPI_INT, window->win);
    MPI_Get(&in[SMALL], LENGTH - SMALL, MPI_INT, right, rest, LENGTH - SMALL, MPI_INT, window->win);
    mode.close(window->win);
    EXPECT_PATTERN(in, LENGTH, seed + rank);
    MPI_Barrier(WORLD);
    free(in);
    free(out);
}

static void requests_and_flushes_complete(const struct window *window)
{
    int *out = new_pattern(LENGTH, rank);
    int *in = new_blank(LENGTH);
    MPI_Aint data = AT(window, right, data);
    MPI_Datatype every_other;
    MPI_Request request;

    lock_all(window->win);
    MPI_Rput(out, LENGTH, MPI_INT, right, data, LENGTH, MPI_INT, window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    memset(out, 0, LENGTH * sizeof(*out));
    MPI_Win_flush(right, window->win);
    MPI_Rget(in, LENGTH, MPI_INT, right, data, LENGTH, MPI_INT, window->win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EXPECT_PATTERN(in, LENGTH, rank);

    MPI_Type_vector(SMALL, 1, 2, MPI_INT, &every_other);
    MPI_Type_commit(&every_other);
    MPI_Get(out, SMALL, MPI_INT, right, data, 1, every_other, window->win);
    MPI_Win_flush_local(right, window->win);
    for (int i = 0; i < SMALL; i++)
        EXPECT_EQ(out[i], pattern(rank, 2 * i));
    MPI_Type_free(&every_other);
    unlock_all(window->win);
    free(in);
    free(out);
}

/* All ranks work on the same words of rank 0. */
static void atomics_lose_no_update(const struct window *window)
{
    const long one = 1;
    const long nobody = 0;
    const long claim = rank + 1;
    const int addends[SMALL] = {1, 2, 3};
    long tickets = 0;
    long ticket, previous, winners;
    int sums[SMALL];

    lock_all(window->win);
    for (int i = 0; i < TICKETS; i++) {
        MPI_Fetch_and_op(&one, &ticket, MPI_LONG, 0, AT(window, 0, counter), MPI_SUM, window->win);
        MPI_Win_flush(0, window->win);
        tickets += ticket;
    }
    MPI_Compare_and_swap(&claim, &nobody, &previous, MPI_LONG, 0, AT(window, 0, owner),
                         window->win);
    MPI_Accumulate(addends, SMALL, MPI_INT, 0, AT(window, 0, sums), SMALL, MPI_INT, MPI_SUM,
                   window->win);
    MPI_Win_flush_all(window->win);
    MPI_Barrier(WORLD);
    MPI_Get_accumulate(NULL, 0, MPI_INT, sums, SMALL, MPI_INT, 0, AT(window, 0, sums), SMALL,
                       MPI_INT, MPI_NO_OP, window->win);
    unlock_all(window->win);

    winners = previous == nobody;
    MPI_Allreduce(MPI_IN_PLACE, &winners, 1, MPI_LONG, MPI_SUM, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, &tickets, 1, MPI_LONG, MPI_SUM, WORLD);
    EXPECT_EQ(winners, 1);
    EXPECT_EQ(tickets, TICKETS * ranks * (TICKETS * ranks - 1) / 2);
    for (int i = 0; i < SMALL; i++)
        EXPECT_EQ(sums[i], ranks * addends[i]);
}

static void exercise(const struct window *window)
{
    /* Fences come last, because the closing one also opens an epoch. */
    const struct mode modes[] = {{lock, unlock},
                                 {lock_all, unlock_all},
                                 {post_and_start, complete_and_wait},
                                 {fence, fence}};

    memset(window->own, 0, sizeof(*window->own));
    MPI_Barrier(WORLD);
    if (window->bases[rank] == 0 || DYNAMIC_WINDOWS_TAKE_REQUESTS)
        requests_and_flushes_complete(window);
    atomics_lose_no_update(window);
    for (int i = 0; i < COUNT_OF(modes); i++)
        puts_and_gets_complete(window, modes[i], 100 * (i + 1));
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window->win);
}

/* A shared window spans one host, as far as the MPI admits to knowing about hosts. */
static void shared_window_takes_puts(void)
{
    int *out = new_pattern(LENGTH, 0);
    int place, neighbours;
    MPI_Comm host;
    MPI_Win win;
    int *own;

    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
    MPI_Comm_rank(host, &place);
    MPI_Comm_size(host, &neighbours);
    MPI_Win_allocate_shared(LENGTH * sizeof(int), 1, MPI_INFO_NULL, host, (void *)&own, &win);
    fence(win);
    MPI_Put(out, LENGTH, MPI_INT, (place + 1) % neighbours, 0, LENGTH, MPI_INT, win);
    fence(win);
    EXPECT_PATTERN(own, LENGTH, 0);
    MPI_Win_free(&win);
    MPI_Comm_free(&host);
    free(out);
}

void test_one_sided(void)
{
    struct exposed *heap = malloc(sizeof(*heap));
    struct window window = {.own = heap, .bases = calloc(ranks, sizeof(MPI_Aint))};
    MPI_Aint address;

    MPI_Win_create(heap, sizeof(*heap), 1, MPI_INFO_NULL, WORLD, &window.win);
    exercise(&window);
    MPI_Win_free(&window.win);

    MPI_Win_allocate(sizeof(*heap), 1, MPI_INFO_NULL, WORLD, (void *)&window.own, &window.win);
    exercise(&window);
    MPI_Win_free(&window.win);

    window.own = heap;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &window.win);
    MPI_Win_attach(window.win, heap, sizeof(*heap));
    MPI_Get_address(heap, &address);
    MPI_Allgather(&address, 1, MPI_AINT, window.bases, 1, MPI_AINT, WORLD);
    exercise(&window);
    MPI_Win_detach(window.win, heap);
    MPI_Win_free(&window.win);

    shared_window_takes_puts();
    free(window.bases);
    free(heap);
}
