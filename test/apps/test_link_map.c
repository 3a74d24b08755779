/*
 * Without a CUDA driver the library starts quietly, and neither its failed search for one nor its
 * hooks disturb the program's own use of dlopen.
 */
#include "hook_events.h"
#include "loading.h"
#include "peer.h"
#include "ucp_user.h"

#include <stdlib.h>
#include <string.h>

#define HIDE_DRIVER "LD_LIBRARY_PATH=hidden:$LD_LIBRARY_PATH"

int symbol_of_the_program(void);

int symbol_of_the_program(void)
{
    return 42;
}

static void ignore_event(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)type, (void)event, (void)arg;
}

/* The plugin is in no folder but one on the program's run path. A sanitizer's dlopen ignores that.
 */
static const char *plugin_name(void)
{
    bool sanitized = dlsym(RTLD_DEFAULT, "__interceptor_dlopen") != NULL;

    return sanitized ? beside_program(".libs/" UCP_USER_PLUGIN) : UCP_USER_PLUGIN;
}

static void check_loader(void)
{
    void *plugin = dlopen(plugin_name(), RTLD_NOW);
    FILE *nowhere = fopen("/dev/null", "w");

    FIND(plugin, use_ucp)(nowhere);
    fclose(nowhere);
    CHECK_EQ(0, dlclose(plugin));
    CHECK_EQ(42, FIND(dlopen(NULL, RTLD_NOW), symbol_of_the_program)());
    CHECK(dlopen("libm.so.6", RTLD_NOW) != NULL);
    CHECK(dlopen("no-such-library.so", RTLD_NOW) == NULL);
    CHECK_CONTAINS("no-such-library.so", dlerror());
}

static void run_without_driver(void)
{
    CHECK(dlopen("libcuda.so.1", RTLD_NOW) == NULL);
    test_move_one_message(1000);
    check_loader();
    test_trying("the same with hooks installed");
    CHECK_OK(ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 0, ignore_event, NULL));
    check_loader();
}

static void expect_silence(const char *setting, const char *hooks)
{
    const char *output =
        OUTPUT_IF(true, "%s UCX_MEM_MMAP_HOOK_MODE=%s \"$SELF\" --without-driver", setting, hooks);

    if (*output != '\0')
        FAIL("expected no output, but got:\n%s", output);
}

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--without-driver") == 0) {
        run_without_driver();
        return TEST_PASSED;
    }
    test_confirm_library("libucp");

    /* UCX reads this, yet warns that it is unused. */
    unsetenv("UCX_CONFIG_DIR");
    /* The loader gives up at an empty libcuda.so.1, which hides the driver of a GPU machine. */
    OUTPUT_IF(true, "mkdir -p hidden && : >hidden/libcuda.so.1");
    bool has_driver = dlopen("libcuda.so.1", RTLD_LAZY) != NULL;
    const char *no_driver = has_driver ? HIDE_DRIVER : "";

    /* Skiff patches code only on x86-64, and in reloc mode UCX's dlopen loses the run path. */
    if (CODE_IS_PATCHED || !test_is_skiff()) {
        expect_silence(no_driver, "bistro");
        expect_silence(HIDE_DRIVER, "bistro");
    }
    if (test_is_skiff())
        expect_silence(no_driver, "reloc");
    OUTPUT_IF(true, "rm -r hidden");
    return TEST_PASSED;
}
