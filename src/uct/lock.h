/*
 * The lock between the application and the service thread, biased towards the application.
 *
 * The application stores `depth` and then loads `borrowed`; the service thread stores `borrowed`
 * and then loads `depth`. One of them must see the other's store. The service thread pays for
 * both barriers with membarrier(), so the application needs no atomic instruction. Where several
 * application threads share the lock, or the kernel lacks membarrier, it is a plain mutex.
 */
#ifndef SKIFF_UCT_LOCK_H
#define SKIFF_UCT_LOCK_H

#include "system.h"

struct skiff_lock {
    bool biased;
    atomic_bool borrowed;
    atomic_uint depth;   /* nested entries by the application */
    atomic_uint waiters; /* application threads that are blocked on the mutex */
    pthread_mutex_t mutex;
};

/* Called before the service thread starts, since it is cheapest with one thread. */
void skiff_lock_prepare_process(void);

void skiff_lock_init(struct skiff_lock *lock, bool many_threads);
void skiff_lock_wait(struct skiff_lock *lock);

/* For the service thread. Fails if the application is inside. */
bool skiff_lock_borrow(struct skiff_lock *lock);
void skiff_lock_return(struct skiff_lock *lock);

static inline void skiff_lock_enter(struct skiff_lock *lock)
{
    if (ucs_likely(lock->biased)) {
        skiff_store(&lock->depth, skiff_load(&lock->depth) + 1);
        atomic_signal_fence(memory_order_seq_cst);
        /* Acquire: what the service thread did before it cleared the flag. */
        if (ucs_likely(!atomic_load_explicit(&lock->borrowed, memory_order_acquire))) {
            return;
        }
    }
    skiff_lock_wait(lock);
}

static inline void skiff_lock_leave(struct skiff_lock *lock)
{
    if (ucs_likely(lock->biased)) {
        atomic_store_explicit(&lock->depth, skiff_load(&lock->depth) - 1, memory_order_release);
    } else {
        pthread_mutex_unlock(&lock->mutex);
    }
}

/* Lets a thread that only polls stand back for threads that have work to hand in. */
static inline bool skiff_lock_enter_politely(struct skiff_lock *lock)
{
    if (ucs_likely(lock->biased)) {
        skiff_lock_enter(lock);
        return true;
    }
    if (skiff_load(&lock->waiters) != 0) {
        sched_yield();
    }
    return pthread_mutex_trylock(&lock->mutex) == 0;
}

#endif
