/*
 * The lock between the application and the service thread, biased towards the application.
 *
 * The application stores `depth` and then loads `borrowed`; the service thread stores `borrowed`
 * and then loads `depth`. One of them must see the other's store. The service thread pays for
 * both barriers with membarrier(), so the application needs no atomic instruction.
 *
 * Programs that ask for many threads often use one. So the first thread to come has the bias, until
 * a second one borrows the lock for good. From then on, or without membarrier, it is a plain mutex.
 */
#ifndef SKIFF_UCT_LOCK_H
#define SKIFF_UCT_LOCK_H

#include "system.h"

struct skiff_lock {
    atomic_uint depth; /* nested entries by the application, or SKIFF_LOCK_BY_THREAD for good */
    atomic_bool borrowed;
    atomic_uint waiters;     /* application threads that are blocked on the mutex */
    atomic_uint first_depth; /* stands for `depth`, for the first of many threads */
    atomic_uintptr_t first_thread;
    bool is_shared; /* the bias is gone; under the mutex */
    pthread_mutex_t mutex;
};

#define SKIFF_LOCK_BY_THREAD UINT32_MAX

/* Called before the service thread starts, since it is cheapest with one thread. */
void skiff_lock_prepare_process(void);

void skiff_lock_init(struct skiff_lock *lock, bool many_threads);

/* For the service thread. Fails if the application is inside. */
bool skiff_lock_borrow(struct skiff_lock *lock);
void skiff_lock_return(struct skiff_lock *lock);

void skiff_lock_enter_slowly(struct skiff_lock *lock);
bool skiff_lock_try_slowly(struct skiff_lock *lock);
void skiff_lock_leave_slowly(struct skiff_lock *lock);

/* For the thread that has the bias, with its `depth` at 0. */
static inline bool skiff_lock_enter_by_bias(struct skiff_lock *lock, atomic_uint *depth)
{
    skiff_store(depth, 1);
    atomic_signal_fence(memory_order_seq_cst);
    /* Acquire: what the service thread did before it cleared the flag. */
    if (ucs_unlikely(atomic_load_explicit(&lock->borrowed, memory_order_acquire))) {
        atomic_store_explicit(depth, 0, memory_order_release);
        return false;
    }
    return true;
}

/* Enters a free lock for a fast path that makes no call, and ends with skiff_lock_leave_quickly. */
static inline bool skiff_lock_enter_quickly(struct skiff_lock *lock)
{
    return ucs_likely(skiff_load(&lock->depth) == 0) &&
           skiff_lock_enter_by_bias(lock, &lock->depth);
}

static inline void skiff_lock_leave_quickly(struct skiff_lock *lock)
{
    atomic_store_explicit(&lock->depth, 0, memory_order_release);
}

/* Not 0. A call here would cost every fast path its registers. */
static inline uintptr_t skiff_thread_pointer(void)
{
#ifdef __x86_64__
    uintptr_t pointer; /* GCC has the builtin for this processor only from version 11 */

    __asm__("mov %%fs:0, %0" : "=r"(pointer));
    return pointer;
#else
    return (uintptr_t)__builtin_thread_pointer();
#endif
}

static inline bool skiff_lock_is_first_thread(const struct skiff_lock *lock)
{
    return skiff_load(&lock->first_thread) == skiff_thread_pointer();
}

/* Enters a free lock that is biased to the caller, in any thread mode. */
static inline bool skiff_lock_enter_cheaply(struct skiff_lock *lock)
{
    return skiff_lock_enter_quickly(lock) ||
           (skiff_lock_is_first_thread(lock) && skiff_load(&lock->first_depth) == 0 &&
            skiff_lock_enter_by_bias(lock, &lock->first_depth));
}

static inline void skiff_lock_enter(struct skiff_lock *lock)
{
    if (!skiff_lock_enter_cheaply(lock)) {
        skiff_lock_enter_slowly(lock);
    }
}

static inline void skiff_lock_leave(struct skiff_lock *lock)
{
    if (ucs_likely(skiff_load(&lock->depth) == 1)) {
        skiff_lock_leave_quickly(lock);
    } else if (skiff_load(&lock->first_depth) != 0 && skiff_lock_is_first_thread(lock)) {
        atomic_store_explicit(&lock->first_depth, skiff_load(&lock->first_depth) - 1,
                              memory_order_release);
    } else {
        skiff_lock_leave_slowly(lock);
    }
}

/* For a thread that only polls: it stands back for others, and may fail. */
static inline bool skiff_lock_enter_politely(struct skiff_lock *lock)
{
    return skiff_lock_enter_cheaply(lock) || skiff_lock_try_slowly(lock);
}

#endif
