/* Each type of setting reads what people type, refuses the rest, and prints what it can read back.
 */
#include "ucs_test.h"

#include <ucs/config/walk.h>
#include <ucs/sys/string.h>

#include <ctype.h>

static const char *const colours[] = {"red", "green", "blue", NULL};

enum {
    SIZE,
    UINT,
    INT,
    ULUNITS,
    BOOL,
    TERNARY,
    SWITCH,
    TIME,
    RANGE,
    ENUM,
    BITMAP,
    NAMES,
    ALLOW
};

static const ucs_config_parser_t types[] = {
    [SIZE] = UCS_CONFIG_TYPE_MEMUNITS,
    [UINT] = UCS_CONFIG_TYPE_UINT,
    [INT] = UCS_CONFIG_TYPE_INT,
    [ULUNITS] = UCS_CONFIG_TYPE_ULUNITS,
    [BOOL] = UCS_CONFIG_TYPE_BOOL,
    [TERNARY] = UCS_CONFIG_TYPE_TERNARY,
    [SWITCH] = UCS_CONFIG_TYPE_ON_OFF_AUTO,
    [TIME] = UCS_CONFIG_TYPE_TIME,
    [RANGE] = UCS_CONFIG_TYPE_RANGE_SPEC,
    [ENUM] = UCS_CONFIG_TYPE_ENUM(colours),
    [BITMAP] = UCS_CONFIG_TYPE_BITMAP(colours),
    [NAMES] = UCS_CONFIG_TYPE_STRING_ARRAY,
    [ALLOW] = UCS_CONFIG_TYPE_ALLOW_LIST,
};

/* Reads text, and prints a clone of the value once the original is gone. */
static bool reprint(size_t type_index, const char *text, char *printed, size_t max)
{
    const ucs_config_parser_t *type = &types[type_index];
    ucs_config_scratch_t value;
    ucs_config_scratch_t copy;

    if (!type->read(text, &value, type->arg)) {
        return false;
    }
    assert_int_equal(type->clone(&value, &copy, type->arg), UCS_OK);
    type->release(&value, type->arg);

    bool fits = type->write(printed, max, &copy, type->arg);
    type->release(&copy, type->arg);
    return fits;
}

static void values_read_as_meant(void **state UCS_V_UNUSED)
{
    static const struct {
        size_t type;
        const char *typed, *meant;
    } cases[] = {
        {SIZE, "8192", "8K"},
        {SIZE, "8kb", "8K"},
        {SIZE, "8KiB", "8K"},
        {SIZE, "8 KB", "8K"},
        {SIZE, "1.5M", "1536K"},
        {SIZE, "100b", "100"},
        {SIZE, "0", "0"},
        {SIZE, "INF", "inf"},
        {SIZE, "Auto", "auto"},
        {SIZE, "15E", "15E"},
        {UINT, "010", "10"},
        {UINT, "+7", "7"},
        {UINT, "-1", "inf"},
        {INT, "-2147483648", "-2147483648"},
        {ULUNITS, "AUTO", "auto"},
        {ULUNITS, "1024", "1024"},
        {ULUNITS, "inf", "inf"},
        {BOOL, "YES", "y"},
        {BOOL, "Off", "n"},
        {BOOL, "true", "y"},
        {BOOL, "0", "n"},
        {TERNARY, "Try", "try"},
        {TERNARY, "1", "yes"},
        {SWITCH, "auto", "auto"},
        {SWITCH, "n", "off"},
        {TIME, "1.5ms", "1500us"},
        {TIME, "2", "2s"},
        {TIME, "1M", "60s"},
        {TIME, "20000000.00us", "20s"},
        {TIME, "1.65e-6", "1650ns"},
        {TIME, "0", "0s"},
        {TIME, "inf", "inf"},
        {RANGE, "5000 - 5100", "5000-5100"},
        {RANGE, "7", "7"},
        {ENUM, "GREEN", "green"},
        {BITMAP, "Blue, red", "red,blue"},
        {BITMAP, "", ""},
        {NAMES, " a ,b c,,", "a,b c"},
        {ALLOW, "tcp, sm", "tcp,sm"},
        {ALLOW, "ALL", "all"},
        {ALLOW, "^ib, ^ud", "^ib,ud"},
        {ALLOW, "^all", ""},
    };
    char printed[64];

    for (size_t i = 0; i < ucs_static_array_size(cases); i++) {
        if (!reprint(cases[i].type, cases[i].typed, printed, sizeof(printed))) {
            fail_msg("'%s' was refused", cases[i].typed);
        }
        assert_string_equal(printed, cases[i].meant);
    }
}

static void ambiguous_values_are_refused(void **state UCS_V_UNUSED)
{
    static const struct {
        size_t type;
        const char *typed;
    } cases[] = {
        {SIZE, ""},
        {SIZE, "K"},
        {SIZE, "-1K"},
        {SIZE, "8X"},
        {SIZE, "1,5M"},
        {SIZE, "8.192"},
        {SIZE, "1.000"},
        {SIZE, "16E"},
        {SIZE, "0x10"},
        {SIZE, "8K 9"},
        {SIZE, "18446744073709551616"},
        {UINT, "4294967296"},
        {UINT, "-2"},
        {UINT, "1.5"},
        {UINT, "4k"},
        {INT, "2147483648"},
        {INT, "-"},
        {BOOL, "2"},
        {BOOL, "try"},
        {TERNARY, "auto"},
        {TIME, "nan"},
        {TIME, "-1s"},
        {TIME, "1 day"},
        {TIME, "1e99"},
        {RANGE, "9-1"},
        {RANGE, "1-"},
        {RANGE, "1-2-3"},
        {ENUM, "re"},
        {BITMAP, "red,pink"},
        {ALLOW, "tcp sm"},
        {ALLOW, "tcp;sm"},
        {ALLOW, "tcp,^sm"},
    };
    char printed[64];

    for (size_t i = 0; i < ucs_static_array_size(cases); i++) {
        if (reprint(cases[i].type, cases[i].typed, printed, sizeof(printed))) {
            fail_msg("'%s' was read as '%s'", cases[i].typed, printed);
        }
    }
}

static void a_list_is_refused_past_its_limit(void **state UCS_V_UNUSED)
{
    char text[2 * UCS_CONFIG_ARRAY_MAX + 2] = "";
    char printed[sizeof(text)];

    for (size_t i = 0; i < UCS_CONFIG_ARRAY_MAX; i++) {
        memcpy(text + 2 * i, "a,", sizeof("a,"));
    }
    assert_true(reprint(NAMES, text, printed, sizeof(printed)));
    text[sizeof(text) - 2] = 'a';
    assert_false(reprint(NAMES, text, printed, sizeof(printed)));
}

static void random_sizes_are_exact_in_every_spelling(void **state UCS_V_UNUSED)
{
    static const char *const endings[] = {"", "b", "B", "iB"};
    char text[64];
    size_t size;

    for (int round = 0; round < 20000; round++) {
        unsigned power = 1 + random_below(5);
        size_t quarters = random_below(1 << 14);
        int letter = (unsigned char)"KMGTP"[power - 1];

        snprintf(text, sizeof(text), "%zu.%02zu%s%c%s", quarters / 4, quarters % 4 * 25,
                 random_below(2) ? " " : "", random_below(2) ? letter : tolower(letter),
                 endings[random_below(4)]);
        assert_int_equal(ucs_str_to_memunits(text, &size), UCS_OK);
        assert_int_equal(size, quarters << (10 * power - 2));

        size_t any = random_below(SIZE_MAX) << random_below(64);
        assert_int_equal(ucs_str_to_memunits(ucs_memunits_to_str(any, text, sizeof(text)), &size),
                         UCS_OK);
        assert_int_equal(size, any);
    }
}

static void whatever_is_accepted_prints_a_stable_form(void **state UCS_V_UNUSED)
{
    static const char *const pieces[] = {"0",   "1",    "999", "4294967295", ".", "-",   "+",
                                         " ",   ",",    "^",   "e",          "K", "iB",  "ms",
                                         "inf", "auto", "all", "red",        "y", "\xff"};
    unsigned accepted[ucs_static_array_size(types)] = {0};
    char text[128];
    char first[128];
    char second[128];

    for (size_t round = 0; round < 100000; round++) {
        size_t type = round % ucs_static_array_size(types);

        random_text(text, sizeof(text), pieces, ucs_static_array_size(pieces), 5);
        if (!reprint(type, text, first, sizeof(first))) {
            continue;
        }
        accepted[type]++;
        if (!reprint(type, first, second, sizeof(second)) || strcmp(first, second) != 0) {
            fail_msg("type %zu printed '%s' as '%s', which does not read back", type, text, first);
        }
        /* With no room for the terminator, the writer says so and stays within the buffer. */
        size_t length = strlen(first);
        second[length] = '!';
        assert_true(length == 0 || !reprint(type, text, second, length));
        assert_int_equal(second[length], '!');
    }
    for (size_t type = 0; type < ucs_static_array_size(types); type++) {
        assert_true(accepted[type] > 10);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_read_as_meant),
        cmocka_unit_test(ambiguous_values_are_refused),
        cmocka_unit_test(a_list_is_refused_past_its_limit),
        cmocka_unit_test(random_sizes_are_exact_in_every_spelling),
        cmocka_unit_test(whatever_is_accepted_prints_a_stable_form),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
