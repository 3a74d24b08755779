/* Table hooks cover libraries that come later, and leave dlopen's search as it was. */
#include <ucm/api/ucm.h>

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void *volatile unmapped;
static volatile int unmap_count;

static void note_unmap(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)type, (void)arg;
    unmapped = event->munmap.address;
    unmap_count++;
}

static int hook_tables(void **state)
{
    (void)state;
    ucm_global_opts.mmap_hook_mode = UCM_MMAP_HOOK_RELOC;
    return ucm_set_event_handler(UCM_EVENT_MUNMAP, 0, note_unmap, NULL);
}

static void assert_reports_once(int (*unmap)(void *, size_t))
{
    void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    unmap_count = 0;
    assert_int_equal(0, unmap(page, getpagesize()));
    assert_ptr_equal(page, unmapped);
    assert_int_equal(1, unmap_count);
}

/* Clang links a sanitizer's wrappers into the program, whose calls to them pass no table. */
static void require_import(void *function)
{
    Dl_info ours = {0}, its = {0};

    assert_true(dladdr(require_import, &ours) && dladdr(function, &its));
    if (ours.dli_fbase == its.dli_fbase)
        skip();
}

static int call_munmap(void *address, size_t size)
{
    return munmap(address, size);
}

static void a_hook_survives_lazy_binding(void **state)
{
    (void)state;
    require_import(dlsym(RTLD_DEFAULT, "munmap"));
    assert_reports_once(call_munmap);
    assert_reports_once(call_munmap);
}

static void assert_plugin_is_hooked(void *plugin)
{
    if (plugin == NULL) {
        fail_msg("%s", dlerror());
        return;
    }
    assert_reports_once((int (*)(void *, size_t))dlsym(plugin, "plugin_unmap"));
    assert_int_equal(0, dlclose(plugin));
}

static void a_later_library_is_found_as_before_and_hooked(void **state)
{
    (void)state;
    require_import(dlsym(RTLD_DEFAULT, "dlopen"));
    assert_plugin_is_hooked(dlopen("ucm_plugin.so", RTLD_NOW));
    assert_plugin_is_hooked(dlopen("$ORIGIN/.libs/ucm_plugin.so", RTLD_NOW));
    assert_plugin_is_hooked(ucm_dlopen(PLUGIN_FOLDER "/ucm_plugin.so", RTLD_NOW));
}

static void dlopen_still_reports_its_errors(void **state)
{
    (void)state;
    assert_null(dlopen("no_such_library.so", RTLD_NOW));
    assert_non_null(dlerror());
    assert_non_null(dlopen(NULL, RTLD_NOW));
    assert_null(dlerror());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hook_survives_lazy_binding),
        cmocka_unit_test(a_later_library_is_found_as_before_and_hooked),
        cmocka_unit_test(dlopen_still_reports_its_errors),
    };
    return cmocka_run_group_tests(tests, hook_tables, NULL);
}
