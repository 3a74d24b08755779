/* Threads that create a process's first contexts and workers at one moment can all use them. */
#include "peer.h"

#include <omp.h>
#include <stdatomic.h>

#define THREADS   8
#define PROCESSES 5 /* a process has only one first time */

static void race(int rank, void *arg)
{
    static atomic_int finished;

    (void)rank, (void)arg;
    omp_set_dynamic(0);
#pragma omp parallel num_threads(THREADS)
    {
#pragma omp barrier
        ucp_context_h context = test_context_new(UCP_FEATURE_TAG, NULL);
#pragma omp barrier
        ucp_worker_h worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);

        /* No two threads' messages have the same length, so one that strays is noticed. */
        test_move_message(worker, 1000 + 10000 * omp_get_thread_num());
#pragma omp barrier
        ucp_worker_destroy(worker);
        ucp_cleanup(context);
        finished++;
    }
    CHECK_EQ(THREADS, finished);
}

int main(void)
{
    int verdict = TEST_PASSED;

    test_confirm_library("libucp");
    for (int i = 0; i < PROCESSES && verdict == TEST_PASSED; i++)
        verdict = test_run_processes(1, race, NULL);
    return verdict;
}
