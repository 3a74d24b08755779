/* What libucs does when it is loaded and at exit, seen by starting this program again. */
#include "ucs_test.h"

#include <ucm/api/ucm.h>
#include <ucs/config/parser.h>
#include <ucs/debug/memtrack.h>
#include <ucs/profile/profile_on.h>

#include <dlfcn.h>
#include <limits.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static int act_as_client(void)
{
    static ucs_config_global_list_entry_t no_settings;
    static char block[1000];

    for (int i = 0; i < 3; i++) {
        ucs_warn("again");
    }
    UCS_PROFILE_SAMPLE("client");
    ucs_memtrack_allocated(block, sizeof(block), "block");
    printf("hooks %d %d %d %d\n", ucm_global_opts.enable_events, ucm_global_opts.mmap_hook_mode,
           (int)ucm_global_opts.cuda_hook_modes, ucm_global_opts.log_level);
    return ucs_config_parser_fill_opts(NULL, &no_settings, "MPI_UCX_", 0) == UCS_OK ? 0 : 3;
}

/* Returns a shell's exit status, and leaves the output in the file "out". */
static int run_client(const char *settings)
{
    char program[PATH_MAX];

    write_text("ucx.conf", settings);
    assert_non_null(realpath("/proc/self/exe", program));
    setenv("PROGRAM", program, 1);

    int status = system("exec \"$PROGRAM\" client >out");
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static void by_default_only_warnings_come_out(void **state UCS_V_UNUSED)
{
    assert_int_equal(run_client(""), 0);

    const char *output = read_text("out");
    assert_contains(output, "WARN  again\nhooks 1 2 4 2\n");
    assert_contains(output, "repeated 2 more times: again\n");
    assert_int_equal(count_of(output, "\n"), 3);
}

static void settings_reach_the_log_the_hooks_and_the_reports(void **state UCS_V_UNUSED)
{
    assert_int_equal(run_client("UCX_LOG_FILE=log\nUCX_MEMTRACK_DEST=file:usage\n"
                                "UCX_PROFILE_MODE=accum\nUCX_PROFILE_FILE=profile\n"
                                "UCX_MEM_EVENTS=n\nUCX_MEM_MMAP_HOOK_MODE=reloc\n"
                                "UCX_MEM_CUDA_HOOK_MODE=reloc,bistro\nUCX_MEM_LOG_LEVEL=debug\n"),
                     0);
    assert_string_equal(read_text("out"), "hooks 0 1 6 5\n");
    assert_contains(read_text("log"), "WARN  again\n");
    assert_contains(read_text("usage"), " 1000 ");
    assert_contains(read_text("profile"), "\tact_as_client\tclient\n");
}

static void a_start_up_error_fails_the_first_configuration(void **state UCS_V_UNUSED)
{
    static const char *const cases[][2] = {
        {"UCX_MEMTRACK_LIMIT=lots", "Invalid value for UCX_MEMTRACK_LIMIT: 'lots'"},
        {"UCX_MEM_CUDA_HOOK_MODE=all", "none, reloc or bistro"},
        {"UCX_LOG_FILE=missing/log", "cannot write to 'missing/log'"},
        {"no value", "ucx.conf:1: "},
    };

    for (size_t i = 0; i < ucs_static_array_size(cases); i++) {
        assert_int_equal(run_client(cases[i][0]), 3);
        assert_contains(read_text("out"), cases[i][1]);
    }
}

static void external_memory_over_the_limit_aborts(void **state UCS_V_UNUSED)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    assert_int_equal(run_client("UCX_MEMTRACK_LIMIT=1000"), 0);
    assert_int_equal(run_client("UCX_MEMTRACK_LIMIT=999"), 128 + SIGABRT);
    assert_contains(read_text("out"), "FATAL memory limit reached");
}

static void libm_comes_with_libucs_for_uccs_sake(void **state UCS_V_UNUSED)
{
    void *library = dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD);

    assert_non_null(library);
    assert_non_null(dlsym(library, "pow"));
}

int main(int argc, char **argv UCS_V_UNUSED)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(by_default_only_warnings_come_out),
        cmocka_unit_test(settings_reach_the_log_the_hooks_and_the_reports),
        cmocka_unit_test(a_start_up_error_fails_the_first_configuration),
        cmocka_unit_test(external_memory_over_the_limit_aborts),
        cmocka_unit_test(libm_comes_with_libucs_for_uccs_sake),
    };

    return argc > 1 ? act_as_client() : cmocka_run_group_tests(tests, enter_own_folder, NULL);
}
