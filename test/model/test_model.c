/*
 * Runs the model test of model.h in each variant, and replaces the ranks that are killed.
 *
 * Usage: test_model [-r ROUNDS] [-s SECONDS] [PART OF A VARIANT'S NAME]...
 * A variant ends after so many rounds or seconds. In those that kill, each round has one kill.
 */
#include "model.h"

#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define NO_CMA "posix,self,cuda"

static const variant_t variants[] = {
    {"shm", "all", "128M", "auto", 0},
    {"shm/sleep", "all", "128M", "auto", SLEEPS},
    {"shm/small-budget", "all", "64K", "auto", PEER_ERRORS | MULTI},
    {"shm/sleep/rendezvous", "all", "1M", "100", SLEEPS},
    {"shm/kill", "all", "1M", "auto", KILLS | PEER_ERRORS},
    {"shm/sleep/kill", "all", "128M", "auto", KILLS | SLEEPS},
    {"shm/destroy", "all", "1M", "auto", KILLS | DESTROYS},
    {"no-cma", NO_CMA, "128M", "auto", PEER_ERRORS},
    {"no-cma/sleep/small-budget", NO_CMA, "64K", "auto", SLEEPS},
    {"no-cma/kill", NO_CMA, "1M", "auto", KILLS},
    {"tcp", "tcp", "128M", "auto", 0},
    {"tcp/sleep/small-budget", "tcp", "64K", "auto", SLEEPS},
    {"tcp/sleep/rendezvous", "tcp", "1M", "100", SLEEPS | MULTI},
    {"tcp/kill", "tcp", "1M", "auto", KILLS | PEER_ERRORS},
    {"tcp/sleep/kill", "tcp", "128M", "auto", KILLS | SLEEPS},
    {"tcp/sleep/destroy", "tcp", "1M", "auto", KILLS | DESTROYS | SLEEPS},
    {"gpu/shm", "all", "128M", "auto", GPU},
    {"gpu/shm/sleep/small-budget", "all", "64K", "auto", GPU | SLEEPS},
    {"gpu/no-ipc", "sm,self,cuda_copy", "1M", "auto", GPU | PEER_ERRORS},
    {"gpu/tcp/sleep", "tcp,cuda", "1M", "auto", GPU | SLEEPS},
    {"gpu/shm/kill", "all", "1M", "auto", GPU | KILLS | PEER_ERRORS},
    {"gpu/shm/destroy", "all", "1M", "auto", GPU | KILLS | DESTROYS},
};

static unsigned rounds = 12;
static double seconds = 1;

static pid_t start_rank(board_t *board, int rank, unsigned first_round)
{
    const pid_t child = fork();

    CHECK(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        rank_main(board, rank, first_round);
        exit(TEST_PASSED);
    }
    return child;
}

/* Returns the number of kills. Its own end kills the ranks that are left. */
static unsigned supervise(board_t *board)
{
    static script_t script;
    pid_t children[RANKS];
    unsigned kills = 0;

    for (int rank = 0; rank < RANKS; rank++)
        children[rank] = start_rank(board, rank, 1);
    for (int left = RANKS; left > 0;) {
        int status;
        int rank = 0;
        const pid_t ended = wait(&status);

        while (children[rank] != ended)
            CHECK(++rank < RANKS);
        const unsigned round = board->arrived[rank] / 2;
        script_write(&script, board, round);
        if (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL && script.victim == rank) {
            children[rank] = start_rank(board, rank, round + 1);
            kills++;
        } else if (status == 0) {
            left--;
        } else if (WIFEXITED(status) && WEXITSTATUS(status) == TEST_SKIPPED) {
            exit(TEST_SKIPPED);
        } else {
            FAIL("rank %d ended with status %#x in round %u", rank, status, round);
        }
    }
    return kills;
}

static void run_variant(int unused, void *argument)
{
    board_t *board =
        mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const variant_t *variant = argument;
    const double start = test_now();

    (void)unused;
    CHECK(board != MAP_FAILED);
    board->variant = variant;
    board->seed = test_seed() * TEST_COUNT(variants) + (uint64_t)(variant - variants);
    board->rounds = rounds;
    board->stop_time = start + seconds;
    for (int rank = 0; rank < RANKS; rank++)
        CHECK((board->bells[rank] = eventfd(0, EFD_NONBLOCK)) >= 0);
    setenv("UCX_NET_DEVICES", "lo", 1);
    test_set_transports(variant->transports);
    setenv("UCX_UNEXPECTED_BUDGET", variant->budget, 1);
    setenv("UCX_RNDV_THRESH", variant->threshold, 1);

    const unsigned kills = supervise(board);
    CHECK_EQ(variant->flags & KILLS ? board->rounds : 0, kills);
    printf("PASS %s: %u rounds, %u kills, %" PRIu64 " operations (%" PRIu64
           " cancelled, truncated or doomed), %" PRIu64 " MiB received, %.1f s\n",
           variant->name, board->rounds, kills, board->operations, board->failures,
           board->bytes >> 20, test_now() - start);
}

/* Unless "gpu" is asked for, those variants are for the simulated driver, and only they. */
static bool is_selected(const variant_t *variant, char **parts)
{
    bool wants_gpu = test_on_simulated_driver();

    for (; *parts != NULL; parts++) {
        if (strstr(variant->name, *parts) == NULL)
            return false;
        wants_gpu |= strstr(*parts, "gpu") != NULL;
    }
    return wants_gpu == !!(variant->flags & GPU) &&
           (strcmp(test_network(), "tcp") == 0 || strstr(variant->name, "tcp") != NULL);
}

int main(int argc, char **argv)
{
    int counts[TEST_SKIPPED + 1] = {0};

    for (int option; (option = getopt(argc, argv, "r:s:")) != -1;) {
        CHECK(option != '?');
        if (option == 'r')
            rounds = strtoul(optarg, NULL, 10);
        else
            seconds = strtod(optarg, NULL);
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    test_confirm_library("libucp");
    for (const variant_t *variant = variants; variant < variants + TEST_COUNT(variants);
         variant++) {
        if (is_selected(variant, argv + optind))
            counts[test_run_processes(1, run_variant, (void *)variant)]++;
    }
    printf("%d passed, %d skipped, %d failed\n", counts[TEST_PASSED], counts[TEST_SKIPPED],
           counts[TEST_FAILED]);
    return counts[TEST_FAILED] > 0   ? TEST_FAILED
           : counts[TEST_PASSED] > 0 ? TEST_PASSED
                                     : TEST_SKIPPED;
}
