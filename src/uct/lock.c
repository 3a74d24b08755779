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
    *lock = (struct skiff_lock){.depth = has_membarrier && !many_threads ? 0 : SKIFF_LOCK_UNBIASED,
                                .mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
}

static bool is_biased(const struct skiff_lock *lock)
{
    return skiff_load(&lock->depth) != SKIFF_LOCK_UNBIASED;
}

static void take_mutex(struct skiff_lock *lock)
{
    if (pthread_mutex_trylock(&lock->mutex) != 0) {
        atomic_fetch_add(&lock->waiters, 1);
        pthread_mutex_lock(&lock->mutex);
        atomic_fetch_sub(&lock->waiters, 1);
    }
}

void skiff_lock_enter_slowly(struct skiff_lock *lock)
{
    const unsigned depth = skiff_load(&lock->depth);

    if (depth == SKIFF_LOCK_UNBIASED) {
        take_mutex(lock);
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
    if (is_biased(lock)) {
        skiff_store(&lock->depth, skiff_load(&lock->depth) - 1);
    } else {
        pthread_mutex_unlock(&lock->mutex);
    }
}

bool skiff_lock_enter_politely(struct skiff_lock *lock)
{
    if (is_biased(lock)) {
        skiff_lock_enter(lock);
        return true;
    }
    if (skiff_load(&lock->waiters) != 0) {
        sched_yield();
    }
    return pthread_mutex_trylock(&lock->mutex) == 0;
}

bool skiff_lock_borrow(struct skiff_lock *lock)
{
    if (!is_biased(lock)) {
        return pthread_mutex_trylock(&lock->mutex) == 0;
    }
    if (skiff_load(&lock->depth) != 0 || pthread_mutex_trylock(&lock->mutex) != 0) {
        return false;
    }
    atomic_store(&lock->borrowed, true);
    if (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) != 0 ||
        atomic_load(&lock->depth) != 0) {
        skiff_lock_return(lock);
        return false;
    }
    return true;
}

void skiff_lock_return(struct skiff_lock *lock)
{
    atomic_store_explicit(&lock->borrowed, false, memory_order_release);
    pthread_mutex_unlock(&lock->mutex);
}
