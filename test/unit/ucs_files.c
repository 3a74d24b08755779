/* ucx.conf is read as it was meant, or refused with the file, the line and the cause. */
#include "ucs_test.h"

#include <ucs/config/sources.h>

#include <sys/stat.h>
#include <unistd.h>

static const char *value_of_x(void)
{
    const char *origin;
    const char *value = ucs_config_file_value("UCX_X", &origin);

    return value ? value : "(unset)";
}

static bool load(const char *text)
{
    logged[0] = '\0';
    write_text("ucx.conf", text);
    return ucs_config_read_files();
}

static void assert_read_as(const char *text, const char *meant)
{
    if (!load(text) || strcmp(value_of_x(), meant) != 0) {
        fail_msg("\"%s\" gave '%s', not '%s'. %s", text, value_of_x(), meant, logged);
    }
}

static void random_layouts_keep_the_value(void **state UCS_V_UNUSED)
{
    static const char *const before[] = {"\n",         "\r\n",        "# a=b\n",
                                         "  ; note\n", "UCX_X=old\n", "[site]\n"};
    static const char *const blanks[] = {" ", "\t"};
    static const char *const words[] = {"tcp",  ", sm", "mlx5_0:1", "a=b",
                                        "/x#1", "a;b",  "[1]",      "\u00e9"};
    static const char *const quotes[] = {"", "\"", "'"};
    static const char *const endings[] = {
        "", "\n", "\r\n", " \t\n", " # it's \"so\"\n", "\t; $why\r\n"};
    char lines[128], gap[8], value[512], text[1024];

    for (int round = 0; round < 1000; round++) {
        const char *quote = quotes[random_below(3)];

        random_text(lines, sizeof(lines), before, ucs_static_array_size(before), 4);
        random_text(gap, sizeof(gap), blanks, 2, 2);
        random_text(value, sizeof(value), words, ucs_static_array_size(words),
                    round % 10 ? 4 : 100);
        snprintf(text, sizeof(text), "%s%s%s%s%s%s%c%s%s%s%s%s", random_below(2) ? "\ufeff" : "",
                 lines, gap, random_below(2) ? "export " : "", random_below(2) ? "UCX_X" : "ucx_x",
                 gap, "=:"[random_below(2)], gap, quote, value, quote,
                 endings[random_below(ucs_static_array_size(endings))]);
        assert_read_as(text, value);
    }
    assert_read_as("UCX_X='$a ;b #c'", "$a ;b #c");
}

static void ambiguous_lines_are_reported(void **state UCS_V_UNUSED)
{
    static const char *const cases[][2] = {
        {"\nUCX_X tcp", "expected NAME=value"},
        {"\n[open", "expected NAME=value"},
        {"\nUCX_X=\"tcp", "closing quote is missing"},
        {"\nUCX_X=\"tcp\",\"sm\"", "follows the closing quote"},
        {"\nUCX_X=\u201ctcp\u201d", "typographic quote"},
        {"\nUCX_X=$HOME/log", "not expanded"},
        {"\nUCX_X=tcp,\\", "cannot continue"},
        {"\nset UCX_X=1", "expected a name"},
        {"\nUCX_X=1\rUCX_Y=2", "line ends"},
        {"UCX_X=1\nCPU model=*", "filter must come before"},
    };

    for (size_t i = 0; i < ucs_static_array_size(cases); i++) {
        assert_false(load(cases[i][0]));
        assert_contains(logged, "./ucx.conf:2: ");
        assert_logged(cases[i][1]);
    }
}

static void random_text_is_read_or_reported(void **state UCS_V_UNUSED)
{
    static const char *const pieces[] = {"UCX_X",  "=",         ":",      "\n", "\r", " ",
                                         "\"",     "'",         "#",      ";",  "[",  "]",
                                         "export", "CPU model", "\ufeff", "\\"};
    char text[256];

    for (int round = 0; round < 2000; round++) {
        random_text(text, sizeof(text), pieces, ucs_static_array_size(pieces), 12);

        bool valid = load(text);
        assert_int_equal(valid, !strstr(logged, "./ucx.conf:"));
    }
}

static void sections_apply_to_matching_hosts(void **state UCS_V_UNUSED)
{
    char buffer[128];
    char text[256];

    assert_read_as("UCX_X=1\n[a]\nCPU vendor=*\nCPU model=Abacus\nUCX_X=2", "1");
    assert_read_as("[a]\nProduct name=Abacus\nUCX_X=2\n[a]\nUCX_X=3", "3");
    snprintf(text, sizeof(text), "[a]\ncpu vendor = %s\nUCX_X=4",
             ucs_config_host_property("CPU vendor", buffer, sizeof(buffer)));
    assert_read_as(text, "4");
}

static void later_files_win(void **state UCS_V_UNUSED)
{
    mkdir("home", 0700);
    mkdir("chosen", 0700);
    setenv("HOME", "home", 1);
    setenv("UCX_CONFIG_DIR", "chosen", 1);
    write_text("home/ucx.conf", "UCX_X=home");
    assert_read_as("", "home");
    write_text("chosen/ucx.conf", "UCX_X=chosen");
    assert_read_as("", "chosen");
    assert_read_as("UCX_X=here", "here");
    clearenv();
}

static void a_pipe_does_not_hang_the_program(void **state UCS_V_UNUSED)
{
    unlink("ucx.conf");
    assert_int_equal(mkfifo("ucx.conf", 0600), 0);
    assert_true(ucs_config_read_files());
    unlink("ucx.conf");
    assert_logged("not a regular file");
}

/* Only root can give a file away, so this program plays another user instead. */
static uid_t user_offset;

uid_t geteuid(void)
{
    return getuid() + user_offset;
}

static void another_users_file_is_obeyed_only_on_request(void **state UCS_V_UNUSED)
{
    user_offset = 1;
    assert_read_as("UCX_X=theirs", "(unset)");
    assert_logged("belongs to another user");
    setenv("UCX_CONFIG_DIR", ".", 1);
    assert_read_as("UCX_X=theirs", "theirs");
    assert_string_equal(logged, "");
    user_offset = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOGGED_TEST(random_layouts_keep_the_value),
        LOGGED_TEST(ambiguous_lines_are_reported),
        LOGGED_TEST(random_text_is_read_or_reported),
        LOGGED_TEST(sections_apply_to_matching_hosts),
        LOGGED_TEST(later_files_win),
        LOGGED_TEST(a_pipe_does_not_hang_the_program),
        LOGGED_TEST(another_users_file_is_obeyed_only_on_request),
    };

    return cmocka_run_group_tests(tests, enter_own_folder, NULL);
}
