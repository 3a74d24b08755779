/* The rules of dispatch, and external events. Only the last case installs a hook. */
#include <ucm/api/ucm.h>
#include <ucm/dispatch.h>

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static char trace[16];
static char letters[UCM_MAX_HANDLERS] = "abcde";
static volatile bool reports_unmaps;

/* Stands for Open MPI's hook, which reports the range and then makes the system call itself. */
int munmap(void *address, size_t size)
{
    if (reports_unmaps)
        ucm_vm_munmap(address, size);
    return (int)syscall(SYS_munmap, address, size);
}

/* Adds its argument's letter to the trace. */
static void note(ucm_event_type_t type, ucm_event_t *event, void *letter)
{
    (void)type, (void)event;
    trace[strlen(trace)] = *(const char *)letter;
    errno = EDOM;
}

static void subscribe(int events, int priority, ucm_event_callback_t callback, void *arg)
{
    assert_int_equal(
        UCS_OK, ucm_set_event_handler(events | UCM_EVENT_FLAG_NO_INSTALL, priority, callback, arg));
}

static int clear(void **state)
{
    (void)state;
    for (size_t i = 0; i < sizeof(letters); i++)
        ucm_unset_event_handler(-1, note, &letters[i]);
    memset(trace, 0, sizeof(trace));
    return 0;
}

static void *map_page(void)
{
    return ucm_orig_mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void handlers_run_by_priority_then_by_age(void **state)
{
    (void)state;
    subscribe(UCM_EVENT_MUNMAP, 5, note, &letters[3]);
    subscribe(UCM_EVENT_MUNMAP, 5, note, &letters[4]);
    subscribe(UCM_EVENT_MUNMAP, -1, note, &letters[1]);
    subscribe(UCM_EVENT_MUNMAP, 0, note, &letters[2]);
    subscribe(UCM_EVENT_VM_UNMAPPED, 9, note, &letters[0]);
    assert_int_equal(0, ucm_munmap(map_page(), getpagesize()));
    assert_string_equal("abcde", trace);
}

static void handlers_do_not_change_errno(void **state)
{
    (void)state;
    subscribe(UCM_EVENT_MUNMAP | UCM_EVENT_VM_UNMAPPED, 0, note, letters);
    assert_int_equal(-1, ucm_munmap((char *)map_page() + 1, 1));
    assert_int_equal(EINVAL, errno);
}

static void unsetting_one_event_keeps_the_others(void **state)
{
    (void)state;
    subscribe(UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED, 0, note, letters);
    ucm_unset_event_handler(UCM_EVENT_VM_MAPPED, note, letters);
    ucm_vm_mmap(trace, 1);
    assert_string_equal("", trace);
    ucm_vm_munmap(trace, 1);
    assert_string_equal("a", trace);
}

static void steer_once(ucm_event_type_t type, ucm_event_t *event, void *result)
{
    event->mmap.size = getpagesize();
    event->mmap.result = result;
    ucm_unset_event_handler(type, steer_once, result);
}

static void an_early_handler_may_change_or_replace_the_call(void **state)
{
    const int flags = MAP_PRIVATE | MAP_ANONYMOUS;

    (void)state;
    subscribe(UCM_EVENT_MMAP, -1, steer_once, MAP_FAILED);
    assert_ptr_not_equal(MAP_FAILED, ucm_mmap(NULL, 0, PROT_READ, flags, -1, 0));
    subscribe(UCM_EVENT_MMAP, -1, steer_once, trace);
    assert_ptr_equal(trace, ucm_mmap(NULL, 0, PROT_READ, flags, -1, 0));
    assert_ptr_equal(MAP_FAILED, ucm_mmap(NULL, 0, PROT_READ, flags, -1, 0));
}

static void bad_requests_are_refused(void **state)
{
    const int event = UCM_EVENT_MMAP | UCM_EVENT_FLAG_NO_INSTALL;

    (void)state;
    assert_int_equal(UCS_ERR_INVALID_PARAM, ucm_set_event_handler(1 << 12, 0, note, letters));
    assert_int_equal(UCS_ERR_INVALID_PARAM, ucm_set_event_handler(event, 0, NULL, NULL));
    for (int i = 0; i < UCM_MAX_HANDLERS; i++)
        subscribe(event, 0, note, &letters[i]);
    assert_int_equal(UCS_ERR_EXCEEDS_LIMIT, ucm_set_event_handler(event, 0, note, letters));
}

static atomic_bool entered, may_leave, left;

static void linger(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)type, (void)event, (void)arg;
    entered = true;
    while (!may_leave)
        sched_yield();
    for (int i = 0; i < 100; i++)
        sched_yield();
    left = true;
}

static void *raise_event(void *arg)
{
    ucm_vm_mmap(arg, 1);
    return NULL;
}

static void unset_waits_for_a_running_handler_except_in_a_child(void **state)
{
    pthread_t thread;
    int status;

    (void)state;
    subscribe(UCM_EVENT_VM_MAPPED, 0, linger, NULL);
    assert_int_equal(0, pthread_create(&thread, NULL, raise_event, trace));
    while (!entered)
        sched_yield();

    if (fork() == 0) {
        alarm(20);
        ucm_unset_event_handler(UCM_EVENT_VM_MAPPED, linger, NULL);
        _exit(0);
    }
    assert_true(wait(&status) > 0);
    assert_int_equal(0, status);

    may_leave = true;
    ucm_unset_event_handler(UCM_EVENT_VM_MAPPED, linger, NULL);
    assert_true(left);
    assert_int_equal(0, pthread_join(thread, NULL));
}

static void external_events_are_tested_and_need_no_hook(void **state)
{
    const int event = UCM_EVENT_VM_UNMAPPED;

    (void)state;
    ucm_set_external_event(event);
    assert_int_equal(UCS_ERR_UNSUPPORTED, ucm_test_external_events(event));
    assert_int_equal(UCS_OK, ucm_test_events(event)); /* as on UCX, it leaves external ones out */

    reports_unmaps = true;
    assert_int_equal(UCS_OK, ucm_test_external_events(event));
    assert_int_equal(UCS_OK, ucm_test_events(event));
    assert_int_equal(UCS_OK, ucm_set_event_handler(event, 0, note, letters));
    munmap(map_page(), getpagesize());
    assert_string_equal("a", trace);
    reports_unmaps = false;
    ucm_unset_external_event(event);
#ifdef HAVE_ZYDIS
    assert_null(dlopen(ZYDIS_SONAME, RTLD_LAZY | RTLD_NOLOAD));
#endif
}

static void hooks_neither_repeat_a_call_nor_see_an_original(void **state)
{
    const int events = UCM_EVENT_MADVISE | UCM_EVENT_SBRK | UCM_EVENT_BRK;
    void *page = map_page();

    (void)state;
#ifndef HAVE_ZYDIS
    ucm_global_opts.mmap_hook_mode = UCM_MMAP_HOOK_RELOC;
#endif
    assert_int_equal(UCS_OK, ucm_set_event_handler(events, 0, note, letters));
    memset(trace, 0, sizeof(trace));
    assert_int_equal(0, ucm_orig_madvise(page, 1, MADV_NORMAL));
    assert_int_equal(0, ucm_orig_brk(ucm_orig_sbrk(16)));
    assert_string_equal("", trace);
    assert_int_equal(0, ucm_madvise(page, 1, MADV_NORMAL));
    assert_int_equal(0, ucm_brk(ucm_sbrk(16)));
    assert_string_equal("aaa", trace);
    assert_int_equal(0, madvise(page, 1, MADV_NORMAL));
    assert_int_equal(0, brk(sbrk(16)));
    assert_string_equal("aaaaaa", trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(handlers_run_by_priority_then_by_age, clear),
        cmocka_unit_test_teardown(handlers_do_not_change_errno, clear),
        cmocka_unit_test_teardown(unsetting_one_event_keeps_the_others, clear),
        cmocka_unit_test_teardown(an_early_handler_may_change_or_replace_the_call, clear),
        cmocka_unit_test_teardown(bad_requests_are_refused, clear),
        cmocka_unit_test_teardown(unset_waits_for_a_running_handler_except_in_a_child, clear),
        cmocka_unit_test_teardown(external_events_are_tested_and_need_no_hook, clear),
        cmocka_unit_test_teardown(hooks_neither_repeat_a_call_nor_see_an_original, clear),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
