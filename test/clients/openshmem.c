/* An OpenSHMEM program: puts, gets, ordering, atomics and locks, on the heap and on static data. */
#include "client.h"

#include <shmem.h>
#include <stdio.h>
#include <stdlib.h>

static int static_data[MEDIUM];

static void puts_and_gets_complete(int *symmetric, int length, int seed)
{
    int *out = new_pattern(length, seed + rank);
    int *in = new_blank(length);

    shmem_int_put(symmetric, out, length, right);
    shmem_barrier_all();
    EXPECT_PATTERN(symmetric, length, seed + left);
    shmem_int_get_nbi(in, symmetric, length, right);
    shmem_quiet();
    EXPECT_PATTERN(in, length, seed + rank);
    EXPECT_EQ(shmem_int_g(&symmetric[length - 1], right), out[length - 1]);

    const int *direct = shmem_ptr(symmetric, right);
    if (direct != NULL)
        EXPECT_PATTERN(direct, length, seed + rank);
    shmem_barrier_all();
    free(in);
    free(out);
}

static void fence_puts_data_before_its_flag(int *symmetric, int seed)
{
    static int flag;
    int *out = new_pattern(LARGE, seed + rank);

    shmem_int_put_nbi(symmetric, out, LARGE, right);
    shmem_fence();
    shmem_int_p(&flag, seed, right);
    shmem_int_wait_until(&flag, SHMEM_CMP_EQ, seed);
    EXPECT_PATTERN(symmetric, LARGE, seed + left);
    shmem_barrier_all();
    free(out);
}

struct words {
    long tickets, ticket_sum, owner, lock;
    unsigned long bits;
    int posted, winners, guarded;
};

/* All processes work on the words of process 0. */
static void atomics_lose_no_update(struct words *words)
{
    *words = (struct words){0};
    shmem_barrier_all();
    shmem_long_atomic_add(&words->ticket_sum, shmem_long_atomic_fetch_inc(&words->tickets, 0), 0);
    shmem_ulong_atomic_or(&words->bits, 1UL << rank, 0);
    for (int i = 0; i < 1000; i++)
        shmem_int_atomic_inc(&words->posted, 0);
    /* With an int, Open MPI 4.1 overruns its own stack. */
    if (shmem_long_atomic_compare_swap(&words->owner, 0, rank + 1, 0) == 0)
        shmem_int_atomic_inc(&words->winners, 0);
    shmem_set_lock(&words->lock);
    shmem_int_p(&words->guarded, shmem_int_g(&words->guarded, 0) + 1, 0);
    shmem_quiet(); /* Open MPI 4.1's shmem_clear_lock leaves it out */
    shmem_clear_lock(&words->lock);
    shmem_barrier_all();

    EXPECT_EQ(shmem_long_atomic_fetch(&words->ticket_sum, 0), ranks * (ranks - 1) / 2);
    EXPECT_EQ(shmem_ulong_g(&words->bits, 0), (1UL << ranks) - 1);
    EXPECT_EQ(shmem_int_g(&words->posted, 0), 1000 * ranks);
    EXPECT_EQ(shmem_int_g(&words->winners, 0), 1);
    EXPECT_EQ(shmem_int_g(&words->guarded, 0), ranks);
    shmem_barrier_all();
}

static void a_new_context_reaches_its_peers(int *symmetric, int seed)
{
    shmem_ctx_t context;

    EXPECT_EQ(shmem_ctx_create(0, &context), 0);
    shmem_ctx_int_p(context, symmetric, seed + rank, right);
    shmem_ctx_quiet(context);
    shmem_barrier_all();
    EXPECT_EQ(symmetric[0], seed + left);
    shmem_ctx_destroy(context);
    shmem_barrier_all();
}

int main(void)
{
    static struct words static_words;

    setvbuf(stdout, NULL, _IOLBF, 0);
    shmem_init();
    set_rank(shmem_my_pe(), shmem_n_pes());
    int *heap_data = shmem_malloc(LARGE * sizeof(int));
    struct words *heap_words = shmem_malloc(sizeof(*heap_words));

    for (int seed = 1000; seed <= 1000 * rounds(); seed += 1000) {
        puts_and_gets_complete(heap_data, SMALL, seed);
        puts_and_gets_complete(heap_data, LARGE, seed + 100);
        puts_and_gets_complete(static_data, MEDIUM, seed);
        fence_puts_data_before_its_flag(heap_data, seed + 200);
        atomics_lose_no_update(heap_words);
        atomics_lose_no_update(&static_words);
        a_new_context_reaches_its_peers(heap_data, seed);
    }
    confirm_libraries();
    shmem_free(heap_words);
    shmem_free(heap_data);
    begin_shutdown();
    shmem_finalize();
    if (rank == 0)
        puts("finished");
    return 0;
}
