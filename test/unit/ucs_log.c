/* The log keeps lines whole, counts repeats, and honours levels and handlers. */
#include "ucs_test.h"

#include <ucs/debug/log.h>

#include <errno.h>
#include <pthread.h>
#include <unistd.h>

enum {
    THREADS = 4,
    LINES = 200
};

static int open_log(void **state)
{
    return enter_own_folder(state) || !ucs_log_open("log");
}

static int empty_log(void **state UCS_V_UNUSED)
{
    return truncate("log", 0);
}

static void a_line_has_its_source_and_level(void **state UCS_V_UNUSED)
{
    errno = EPIPE;
    ucs_warn("first: %m\nsecond");
    ucs_info("too verbose");
    assert_int_equal(errno, EPIPE);

    const char *text = read_text("log");
    assert_contains(text, " UCX  WARN  first: Broken pipe\n[");
    assert_contains(text, " UCX  WARN  second\n");
    assert_int_equal(count_of(text, "ucs_log.c:"), 2);
    assert_int_equal(count_of(text, "\n"), 2);
}

static void *log_lines(void *name)
{
    for (int i = 0; i < LINES; i++) {
        ucs_error("<%s %d>", (const char *)name, i);
    }
    return NULL;
}

static void *log_one_error(void *name UCS_V_UNUSED)
{
    for (int i = 0; i < LINES; i++) {
        ucs_error("the peer is gone");
    }
    return NULL;
}

static const char *log_from_threads(void *(*body)(void *))
{
    static char *const names[THREADS] = {"a", "b", "c", "d"};
    pthread_t threads[THREADS];

    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, body, names[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
    }
    return read_text("log");
}

static void threads_lose_and_mix_no_lines(void **state UCS_V_UNUSED)
{
    const char *text = log_from_threads(log_lines);

    assert_int_equal(count_of(text, "ERROR <"), THREADS * LINES);
    assert_int_equal(count_of(text, ">\n["), THREADS * LINES - 1);
}

static void a_repeated_error_is_logged_once_then_counted(void **state UCS_V_UNUSED)
{
    assert_int_equal(count_of(log_from_threads(log_one_error), "\n"), 1);
    ucs_log_flush();
    ucs_log_flush();
    assert_int_equal(count_of(read_text("log"), "repeated 799 more times: the peer is gone\n"), 1);

    /* The count also comes out when newer messages push this one out. */
    log_one_error(NULL);
    log_lines("other");
    assert_contains(read_text("log"), "repeated 200 more times: the peer is gone\n");
}

static void a_handler_can_stop_a_message(void **state)
{
    capture_log(state);
    assert_int_equal(ucs_log_num_handlers(), 2);
    ucs_error("caught");
    release_log(state);
    ucs_error("%5000s", "cut");
    assert_string_equal(logged, "caught");
    assert_null(strstr(read_text("log"), "caught"));
    assert_contains(read_text("log"), "  ...\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_line_has_its_source_and_level, empty_log),
        cmocka_unit_test_setup(threads_lose_and_mix_no_lines, empty_log),
        cmocka_unit_test_setup(a_repeated_error_is_logged_once_then_counted, empty_log),
        cmocka_unit_test_setup(a_handler_can_stop_a_message, empty_log),
    };

    return cmocka_run_group_tests(tests, open_log, NULL);
}
