/* Reads, writes and copies settings that hold a single value. */
#include <ucs/config/parser.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Every operation takes the type's arg, and few of these need it. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define WRITE(_text, _max, ...) ((size_t)snprintf(_text, _max, __VA_ARGS__) < (_max))

static bool is_word(const char *text, const char *word)
{
    return strcasecmp(text, word) == 0;
}

/* Reads digits and any blanks after them. Returns what follows, or NULL. */
static const char *read_digits(const char *text, unsigned long max, unsigned long *number)
{
    char *end;

    if (strspn(text, UCS_DIGITS) == 0) {
        return NULL;
    }
    errno = 0;
    *number = strtoul(text, &end, 10);
    return errno == 0 && *number <= max ? end + strspn(end, UCS_BLANKS) : NULL;
}

static bool read_number(const char *text, unsigned long max, unsigned long *number)
{
    const char *rest = read_digits(text + (*text == '+'), max, number);

    return rest && !*rest;
}

/* Tables and job scripts write the largest unsigned value as "inf" or "-1". */
static bool read_unsigned(const char *text, unsigned long max, unsigned long *number)
{
    *number = max;
    return is_word(text, UCS_NUMERIC_INF_STR) || is_word(text, "-1") ||
           read_number(text, max, number);
}

int ucs_config_sscanf_string(const char *text, void *value, const void *arg)
{
    return (*(char **)value = strdup(text)) != NULL;
}

int ucs_config_sprintf_string(char *text, size_t max, const void *value, const void *arg)
{
    return WRITE(text, max, "%s", *(char *const *)value);
}

ucs_status_t ucs_config_clone_string(const void *source, void *dest, const void *arg)
{
    return ucs_config_sscanf_string(*(char *const *)source, dest, arg) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

void ucs_config_release_string(void *value, const void *arg)
{
    free(*(char **)value);
    *(char **)value = NULL;
}

int ucs_config_sscanf_int(const char *text, void *value, const void *arg)
{
    bool negative = text[0] == '-' && text[1] != '+';
    unsigned long size;

    if (!read_number(text + negative, (unsigned long)INT_MAX + negative, &size)) {
        return 0;
    }
    *(int *)value = (int)(negative ? -(long)size : (long)size);
    return 1;
}

int ucs_config_sprintf_int(char *text, size_t max, const void *value, const void *arg)
{
    return WRITE(text, max, "%d", *(const int *)value);
}

int ucs_config_sscanf_uint(const char *text, void *value, const void *arg)
{
    unsigned long number;

    if (!read_unsigned(text, UINT_MAX, &number)) {
        return 0;
    }
    *(unsigned *)value = (unsigned)number;
    return 1;
}

int ucs_config_sprintf_uint(char *text, size_t max, const void *value, const void *arg)
{
    unsigned number = *(const unsigned *)value;

    return number == UINT_MAX ? WRITE(text, max, UCS_NUMERIC_INF_STR)
                              : WRITE(text, max, "%u", number);
}

int ucs_config_sscanf_ulong(const char *text, void *value, const void *arg)
{
    return read_unsigned(text, ULONG_MAX, value);
}

int ucs_config_sprintf_ulong(char *text, size_t max, const void *value, const void *arg)
{
    return WRITE(text, max, "%lu", *(const unsigned long *)value);
}

int ucs_config_sscanf_ulunits(const char *text, void *value, const void *arg)
{
    *(unsigned long *)value = UCS_ULUNITS_AUTO;
    return is_word(text, UCS_VALUE_AUTO_STR) || ucs_config_sscanf_ulong(text, value, arg);
}

int ucs_config_sprintf_ulunits(char *text, size_t max, const void *value, const void *arg)
{
    /* "inf" and "auto" have the same values as in a size. */
    return *(const unsigned long *)value >= UCS_ULUNITS_AUTO
               ? ucs_config_sprintf_memunits(text, max, value, arg)
               : ucs_config_sprintf_ulong(text, max, value, arg);
}

int ucs_config_sscanf_memunits(const char *text, void *value, const void *arg)
{
    return ucs_str_to_memunits(text, value) == UCS_OK;
}

int ucs_config_sprintf_memunits(char *text, size_t max, const void *value, const void *arg)
{
    char size[32];

    return WRITE(text, max, "%s", ucs_memunits_to_str(*(const size_t *)value, size, sizeof(size)));
}

int ucs_config_sscanf_time(const char *text, void *value, const void *arg)
{
    static const struct {
        const char *name;
        long double seconds;
    } units[] = {{"ns", 1e-9L}, {"us", 1e-6L}, {"ms", 1e-3L}, {"", 1},    {"s", 1},
                 {"sec", 1},    {"m", 60},     {"min", 60},   {"h", 3600}};
    static const double longest = 1e9; /* so that nanoseconds fit in 64 bits */
    long double count;
    const char *unit = ucs_read_decimal(text, &count);

    for (size_t i = 0; unit && i < ucs_static_array_size(units); i++) {
        if (is_word(unit, units[i].name) && count * units[i].seconds <= longest) {
            *(double *)value = (double)(count * units[i].seconds);
            return 1;
        }
    }
    *(double *)value = INFINITY;
    return is_word(text, UCS_NUMERIC_INF_STR);
}

int ucs_config_sprintf_time(char *text, size_t max, const void *value, const void *arg)
{
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double seconds = *(const double *)value;
    size_t unit = 0;

    if (isinf(seconds)) {
        return WRITE(text, max, UCS_NUMERIC_INF_STR);
    }
    /* Whole numbers only: printf would use the locale's decimal comma. */
    unsigned long long count = (unsigned long long)(seconds * 1e9L + 0.5L);
    for (; count % 1000 == 0 && unit + 1 < ucs_static_array_size(units); unit++) {
        count /= 1000;
    }
    return WRITE(text, max, "%llu%s", count, units[unit]);
}

int ucs_config_sscanf_range_spec(const char *text, void *value, const void *arg)
{
    unsigned long first = 0;
    const char *rest = read_digits(text, UINT_MAX, &first);
    unsigned long last = first;

    if (rest && *rest == '-') {
        rest = read_digits(rest + 1 + strspn(rest + 1, UCS_BLANKS), UINT_MAX, &last);
    }
    if (!rest || *rest || last < first) {
        return 0;
    }
    *(ucs_range_spec_t *)value = (ucs_range_spec_t){(unsigned)first, (unsigned)last};
    return 1;
}

int ucs_config_sprintf_range_spec(char *text, size_t max, const void *value, const void *arg)
{
    const ucs_range_spec_t *range = value;

    return range->first == range->last ? WRITE(text, max, "%u", range->first)
                                       : WRITE(text, max, "%u-%u", range->first, range->last);
}

int ucs_config_sscanf_enum(const char *text, void *value, const void *arg)
{
    ssize_t index = ucs_string_find_in_list(text, (const char **)arg, 0);

    if (index >= 0) {
        *(unsigned *)value = (unsigned)index;
    }
    return index >= 0;
}

int ucs_config_sprintf_enum(char *text, size_t max, const void *value, const void *arg)
{
    return WRITE(text, max, "%s", ((const char *const *)arg)[*(const unsigned *)value]);
}

void ucs_config_help_enum(char *text, size_t max, const void *arg)
{
    const char *const *names = arg;

    ucs_strncpy_safe(text, "", max);
    for (size_t i = 0; names[i]; i++) {
        const char *separator = names[i + 1] ? ", " : " or ";

        ucs_append(text, max, "%s%s", i > 0 ? separator : "", names[i]);
    }
}

int ucs_config_sscanf_bool(const char *text, void *value, const void *arg)
{
    static const char *pairs[] = {"n",     "y",    "no", "yes", "off", "on",
                                  "false", "true", "0",  "1",   NULL};

    if (!ucs_config_sscanf_enum(text, value, pairs)) {
        return 0;
    }
    *(int *)value %= 2;
    return 1;
}

int ucs_config_sprintf_bool(char *text, size_t max, const void *value, const void *arg)
{
    return WRITE(text, max, "%c", *(const int *)value ? 'y' : 'n');
}

int ucs_config_sscanf_ternary(const char *text, void *value, const void *arg)
{
    *(int *)value = UCS_TRY;
    return is_word(text, "try") || is_word(text, "maybe") ||
           ucs_config_sscanf_bool(text, value, arg);
}

int ucs_config_sprintf_ternary_auto(char *text, size_t max, const void *value, const void *arg)
{
    static const char *const names[] = {"no", "yes", "try", UCS_VALUE_AUTO_STR};

    return ucs_config_sprintf_enum(text, max, value, names);
}

int ucs_config_sscanf_on_off_auto(const char *text, void *value, const void *arg)
{
    /* A ternary's "try" has the value of UCS_CONFIG_AUTO. */
    return ucs_config_sscanf_ternary(is_word(text, UCS_VALUE_AUTO_STR) ? "try" : text, value, arg);
}

int ucs_config_sprintf_on_off_auto(char *text, size_t max, const void *value, const void *arg)
{
    static const char *const names[] = {"off", "on", UCS_VALUE_AUTO_STR};

    return ucs_config_sprintf_enum(text, max, value, names);
}

#define DEFINE_PLAIN_CLONE(_name, _type)                                                           \
    ucs_status_t ucs_config_clone_##_name(const void *source, void *dest, const void *arg)         \
    {                                                                                              \
        memcpy(dest, source, sizeof(_type));                                                       \
        return UCS_OK;                                                                             \
    }

DEFINE_PLAIN_CLONE(int, int)
DEFINE_PLAIN_CLONE(uint, unsigned)
DEFINE_PLAIN_CLONE(ulong, unsigned long)
DEFINE_PLAIN_CLONE(double, double)
DEFINE_PLAIN_CLONE(range_spec, ucs_range_spec_t)
DEFINE_PLAIN_CLONE(log_comp, ucs_log_component_config_t)

void ucs_config_release_nop(void *value, const void *arg)
{
}

void ucs_config_doc_nop(ucs_string_buffer_t *text, const void *arg)
{
}

void ucs_config_help_generic(char *text, size_t max, const void *arg)
{
    ucs_strncpy_safe(text, arg, max);
}
