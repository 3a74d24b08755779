/* Plain and recursive spin locks. */
#ifndef UCS_SPINLOCK_H
#define UCS_SPINLOCK_H

#include <ucs/type/status.h>

#include <pthread.h>

BEGIN_C_DECLS

enum {
    UCS_SPINLOCK_FLAG_SHARED = UCS_BIT(0) /* the lock is in memory that processes share */
};

typedef struct ucs_spinlock {
    pthread_spinlock_t lock;
} ucs_spinlock_t;

typedef struct ucs_recursive_spinlock {
    ucs_spinlock_t super;
    int count;
    pthread_t owner; /* or -1; without the lock, a thread can only tell whether it is itself */
} ucs_recursive_spinlock_t;

/* Both warn if the lock is held. */
void ucs_spinlock_destroy(ucs_spinlock_t *lock);
void ucs_recursive_spinlock_destroy(ucs_recursive_spinlock_t *lock);

static inline ucs_status_t ucs_spinlock_init(ucs_spinlock_t *lock, int flags)
{
    int scope = flags & UCS_SPINLOCK_FLAG_SHARED ? PTHREAD_PROCESS_SHARED : PTHREAD_PROCESS_PRIVATE;

    return pthread_spin_init(&lock->lock, scope) == 0 ? UCS_OK : UCS_ERR_IO_ERROR;
}

static inline void ucs_spin_lock(ucs_spinlock_t *lock)
{
    pthread_spin_lock(&lock->lock);
}

static inline int ucs_spin_try_lock(ucs_spinlock_t *lock)
{
    return pthread_spin_trylock(&lock->lock) == 0;
}

static inline void ucs_spin_unlock(ucs_spinlock_t *lock)
{
    pthread_spin_unlock(&lock->lock);
}

static inline ucs_status_t ucs_recursive_spinlock_init(ucs_recursive_spinlock_t *lock, int flags)
{
    lock->owner = (pthread_t)-1;
    lock->count = 0;
    return ucs_spinlock_init(&lock->super, flags);
}

static inline int ucs_recursive_spin_is_owner(const ucs_recursive_spinlock_t *lock,
                                              pthread_t thread)
{
    return __atomic_load_n(&lock->owner, __ATOMIC_RELAXED) == thread;
}

static inline int ucs_recursive_spin_enter(ucs_recursive_spinlock_t *lock, int wait)
{
    if (!ucs_recursive_spin_is_owner(lock, pthread_self())) {
        if ((wait ? pthread_spin_lock : pthread_spin_trylock)(&lock->super.lock) != 0) {
            return 0;
        }
        __atomic_store_n(&lock->owner, pthread_self(), __ATOMIC_RELAXED);
    }
    lock->count++;
    return 1;
}

static inline void ucs_recursive_spin_lock(ucs_recursive_spinlock_t *lock)
{
    ucs_recursive_spin_enter(lock, 1);
}

static inline int ucs_recursive_spin_trylock(ucs_recursive_spinlock_t *lock)
{
    return ucs_recursive_spin_enter(lock, 0);
}

static inline void ucs_recursive_spin_unlock(ucs_recursive_spinlock_t *lock)
{
    if (lock->count-- == 1) {
        __atomic_store_n(&lock->owner, (pthread_t)-1, __ATOMIC_RELAXED);
        ucs_spin_unlock(&lock->super);
    }
}

END_C_DECLS

#endif
