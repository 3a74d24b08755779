/* Destroys spin locks; everything else about them is inline. */
#include <ucs/debug/log_def.h>
#include <ucs/type/spinlock.h>

void ucs_spinlock_destroy(ucs_spinlock_t *lock)
{
    if (!ucs_spin_try_lock(lock)) {
        ucs_warn("spin lock %p is destroyed while it is held", (void *)lock);
        return;
    }
    ucs_spin_unlock(lock);
    pthread_spin_destroy(&lock->lock);
}

void ucs_recursive_spinlock_destroy(ucs_recursive_spinlock_t *lock)
{
    ucs_spinlock_destroy(&lock->super);
}
