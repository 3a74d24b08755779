/*
 * What a worker does with its core while polls find nothing.
 *
 * With more processes than cores, the peer that we wait for may be waiting for this core, so we
 * offer it. We first spin for a fraction of what the last offer cost: among processes that all
 * poll that shrinks to nothing, while one that computes is rarely offered it. A yield reaches only
 * our own scheduling group, though, and some launchers give each rank its own. So if the core is
 * taken from us again and again all the same, we nap instead.
 */
#include "core.h"

#include <sched.h>
#include <sys/resource.h>

#define SOMEONE_RAN     (3 * SKIFF_MICROSECOND) /* a longer yield has let another thread run */
#define LONGEST_SPIN    (200 * SKIFF_MICROSECOND)
#define LOST_SLICE      (700 * SKIFF_MICROSECOND)
#define LOSSES_APART    (30 * SKIFF_MILLISECOND)
#define NAPPING_TIME    (100 * SKIFF_MILLISECOND)
#define SPIN_BEFORE_NAP (10 * SKIFF_MICROSECOND)

enum {
    LOSSES_TO_NAP = 3
};

/* The scheduler deals with threads, whichever workers they poll. */
static _Thread_local struct {
    uint64_t idle_since;
    uint64_t checked_at;
    uint64_t spin_time;
    uint64_t lost_at;
    uint64_t naps_until;
    long preemptions;
    unsigned losses;
} self;

/* A long gap between two idle polls may also be the application at work. */
static void count_loss(uint64_t now)
{
    struct rusage usage;

    getrusage(RUSAGE_THREAD, &usage);
    if (usage.ru_nivcsw != self.preemptions) {
        self.losses =
            now - self.lost_at < LOSSES_APART + (now - self.checked_at) ? self.losses + 1 : 1;
        self.lost_at = now;
        self.preemptions = usage.ru_nivcsw;
        if (self.losses >= LOSSES_TO_NAP) {
            self.naps_until = now + NAPPING_TIME;
        }
    }
}

static void yield(uint64_t now)
{
    uint64_t taken;

    sched_yield();
    taken = skiff_now() - now;
    self.spin_time = ucs_min(
        taken > SOMEONE_RAN ? taken / 16 : 2 * self.spin_time + SKIFF_MICROSECOND, LONGEST_SPIN);
}

void ucp_idle(bool has_just_begun)
{
    const uint64_t now = skiff_now();

    if (has_just_begun) {
        self.idle_since = now;
    } else if (now - self.checked_at > LOST_SLICE) {
        count_loss(now);
    }
    self.checked_at = now;
    if (now < self.naps_until) {
        if (now - self.idle_since > SPIN_BEFORE_NAP) {
            nanosleep(&(struct timespec){.tv_nsec = 1}, NULL);
            self.checked_at = skiff_now();
        }
    } else if (now - self.idle_since + SKIFF_MICROSECOND > self.spin_time) {
        yield(now);
        self.idle_since = skiff_now();
    }
}
