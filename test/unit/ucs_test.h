/* What the unit tests of libucs share: a captured log, seeded numbers and small files. */
#ifndef UCS_TEST_H
#define UCS_TEST_H

#include "test.h"

#include <ucs/debug/log_def.h>

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define LOGGED_TEST(_name) cmocka_unit_test_setup_teardown(_name, capture_log, release_log)

#define assert_contains(_text, _part)                                                              \
    do {                                                                                           \
        if (!strstr(_text, _part)) {                                                               \
            fail_msg("expected \"%s\" in \"%s\"", _part, _text);                                   \
        }                                                                                          \
    } while (0)

static char logged[8192];

static inline ucs_log_func_rc_t
keep_message(const char *file UCS_V_UNUSED, unsigned line UCS_V_UNUSED,
             const char *function UCS_V_UNUSED, ucs_log_level_t level UCS_V_UNUSED,
             const ucs_log_component_config_t *component UCS_V_UNUSED, const char *format,
             va_list args)
{
    size_t used = strlen(logged);

    vsnprintf(logged + used, sizeof(logged) - used, format, args);
    return UCS_LOG_FUNC_RC_STOP;
}

static inline int capture_log(void **state UCS_V_UNUSED)
{
    logged[0] = '\0';
    ucs_log_push_handler(keep_message);
    return 0;
}

static inline int release_log(void **state UCS_V_UNUSED)
{
    ucs_log_pop_handler();
    return 0;
}

/* Also empties the captured log. */
#define assert_logged(_part)                                                                       \
    do {                                                                                           \
        assert_contains(logged, _part);                                                            \
        logged[0] = '\0';                                                                          \
    } while (0)

static inline uint64_t random_below(uint64_t limit)
{
    static uint64_t state;

    if (state == 0) {
        state = test_seed();
    }
    return test_random(&state) % limit;
}

/* Up to max_pieces of the pieces, in random order. */
static inline void random_text(char *text, size_t max, const char *const *pieces, size_t count,
                               unsigned max_pieces)
{
    text[0] = '\0';
    for (uint64_t left = random_below(max_pieces + 1); left > 0; left--) {
        strncat(text, pieces[random_below(count)], max - strlen(text) - 1);
    }
}

/* A group's set-up, so that a run by hand overwrites nobody's ucx.conf. */
static inline int enter_own_folder(void **state UCS_V_UNUSED)
{
    char folder[] = "ucs_test.XXXXXX";

    return !mkdtemp(folder) || chdir(folder) != 0;
}

static inline void write_text(const char *path, const char *text)
{
    FILE *stream = fopen(path, "w");

    assert_non_null(stream);
    fputs(text, stream);
    assert_int_equal(fclose(stream), 0);
}

/* The result lasts until the next call. */
static inline const char *read_text(const char *path)
{
    static char text[1 << 18];
    FILE *stream = fopen(path, "r");

    assert_non_null(stream);
    text[fread(text, 1, sizeof(text) - 1, stream)] = '\0';
    fclose(stream);
    return text;
}

static inline unsigned count_of(const char *text, const char *part)
{
    unsigned count = 0;

    for (; (text = strstr(text, part)); text++) {
        count++;
    }
    return count;
}

#endif
