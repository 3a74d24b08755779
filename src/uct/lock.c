/* The slow sides of the biased lock. */
#include "lock.h"

#include <dlfcn.h>
#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_membarrier;

/* In an application alone, ThreadSanitizer sees our copies and mutexes but not our atomics. */
static bool would_mislead_sanitizer(void)
{
#ifdef __SANITIZE_THREAD__
    return false;
#else
    return dlsym(RTLD_DEFAULT, "__tsan_init") != NULL;
#endif
}

void skiff_lock_prepare_process(void)
{
    has_membarrier = !would_mislead_sanitizer() &&
                     syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void skiff_lock_init(struct skiff_lock *lock, bool many_threads)
{
    *lock = (struct skiff_lock){.depth = has_membarrier && !many_threads ? 0 : SKIFF_LOCK_BY_THREAD,
                                .borrowed = !has_membarrier,
                                .is_shared = !has_membarrier,
                                .mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
}

static bool is_by_thread(const struct skiff_lock *lock)
{
    return skiff_load(&lock->depth) == SKIFF_LOCK_BY_THREAD;
}

static void take_mutex(struct skiff_lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex) != 0) {
        atomic_fetch_add(&lock->waiters, 1);
        pthread_mutex_lock(&lock->mutex);
        atomic_fetch_sub(&lock->waiters, 1);
    }
}

/* Needs the mutex. If it succeeds, whoever has the bias sees the flag, or we see its depth. */
static bool announce_borrowing(struct skiff_lock *lock)
{
    atomic_store(&lock->borrowed, true);
    return syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

static bool reenter_as_first_thread(struct skiff_lock *lock)
{
    const unsigned depth = skiff_load(&lock->first_depth);

    if (depth == 0 || !skiff_lock_is_first_thread(lock)) {
        return false;
    }
    skiff_store(&lock->first_depth, depth + 1);
    return true;
}

/* One of many threads has taken the mutex. It gets the bias, or ends that of another. */
static void settle_bias(struct skiff_lock *lock)
{
    if (lock->is_shared || skiff_lock_is_first_thread(lock)) {
        return;
    }
    if (skiff_load(&lock->first_thread) == 0) {
        skiff_store(&lock->first_thread, skiff_thread_pointer());
        return;
    }
    /* A seccomp filter may have come since. No processor holds a store back for this long. */
    if (!announce_borrowing(lock)) {
        usleep(10000);
    }
    while (atomic_load(&lock->first_depth) != 0) {
        usleep(50);
    }
    lock->is_shared = true;
}

void skiff_lock_enter_slowly(struct skiff_lock *lock)
{
    const unsigned depth = skiff_load(&lock->depth);

    if (depth == SKIFF_LOCK_BY_THREAD) {
        if (!reenter_as_first_thread(lock)) {
            take_mutex(lock);
            settle_bias(lock);
        }
        return;
    }
    skiff_store(&lock->depth, depth + 1);
    if (depth == 0) {
        /* The service thread holds the mutex until it has left or given up. Its next attempt
         * will see our depth. */
        take_mutex(lock);
        pthread_mutex_unlock(&lock->mutex);
    }
}

void skiff_lock_leave_slowly(struct skiff_lock *lock)
{
    if (!is_by_thread(lock)) {
        skiff_store(&lock->depth, skiff_load(&lock->depth) - 1);
    } else {
        pthread_mutex_unlock(&lock->mutex);
    }
}

bool skiff_lock_try_slowly(struct skiff_lock *lock)
{
    if (!is_by_thread(lock)) {
        skiff_lock_enter(lock);
        return true;
    }
    if (reenter_as_first_thread(lock)) {
        return true;
    }
    if (skiff_load(&lock->waiters) != 0) {
        sched_yield();
    }
    if (pthread_mutex_trylock(&lock->mutex) != 0) {
        return false;
    }
    settle_bias(lock);
    return true;
}

bool skiff_lock_borrow(struct skiff_lock *lock)
{
    atomic_uint *depth = is_by_thread(lock) ? &lock->first_depth : &lock->depth;

    if (skiff_load(depth) != 0 || pthread_mutex_trylock(&lock->mutex) != 0) {
        return false;
    }
    if (!lock->is_shared && (!announce_borrowing(lock) || atomic_load(depth) != 0)) {
        skiff_lock_return(lock);
        return false;
    }
    return true;
}

void skiff_lock_return(struct skiff_lock *lock)
{
    atomic_store_explicit(&lock->borrowed, lock->is_shared, memory_order_release);
    pthread_mutex_unlock(&lock->mutex);
}
