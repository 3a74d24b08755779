/* The biased lock has one holder at a time, also at the moment when a second thread ends the bias.
 */
#include "ucs_test.h"

#include <uct/lock.c> /* NOLINT(bugprone-suspicious-include) */

enum {
    LOCKS = 300,
    ENTRIES = 200
};

static struct skiff_lock lock;
static atomic_uint holders, overlaps;
static atomic_bool is_over;

/* Relaxed, since an atomic instruction would be the barrier that the lock must do without. */
static void hold(unsigned entry)
{
    skiff_store(&holders, skiff_load(&holders) + 1);
    if (entry % 64 == 0)
        usleep(20);
    if (skiff_load(&holders) != 1)
        overlaps++;
    skiff_store(&holders, skiff_load(&holders) - 1);
}

static void *use(void *unused)
{
    for (unsigned entry = 0; entry < ENTRIES; entry++) {
        if (entry % 3 != 1)
            skiff_lock_enter(&lock);
        else if (!skiff_lock_enter_politely(&lock))
            continue;
        skiff_lock_enter(&lock);
        skiff_lock_leave(&lock);
        hold(entry);
        skiff_lock_leave(&lock);
    }
    return unused;
}

static void *serve(void *unused)
{
    for (unsigned entry = 0; !is_over; entry++) {
        if (skiff_lock_borrow(&lock)) {
            hold(entry);
            skiff_lock_return(&lock);
        }
        usleep(20);
    }
    return unused;
}

static void contend(bool many_threads)
{
    skiff_lock_prepare_process();
    overlaps = 0;
    for (int i = 0; i < LOCKS; i++) {
        pthread_t service;
        pthread_t second;

        skiff_lock_init(&lock, many_threads);
        is_over = false;
        assert_int_equal(pthread_create(&service, NULL, serve, NULL), 0);
        assert_true(!many_threads || pthread_create(&second, NULL, use, NULL) == 0);
        use(NULL);
        if (many_threads)
            pthread_join(second, NULL);
        is_over = true;
        pthread_join(service, NULL);
        assert_true(skiff_lock_borrow(&lock));
        skiff_lock_return(&lock);
    }
    assert_int_equal(overlaps, 0);
}

static void the_application_and_the_service_thread_take_turns(void **state UCS_V_UNUSED)
{
    contend(false);
}

static void a_second_thread_waits_for_the_one_with_the_bias(void **state UCS_V_UNUSED)
{
    contend(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_application_and_the_service_thread_take_turns),
        cmocka_unit_test(a_second_thread_waits_for_the_one_with_the_bias),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
