/* Bounded string helpers, and sizes as people write them. */
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <ctype.h>
#include <locale.h>
#include <stdarg.h>
#include <stdlib.h>

static const char size_units[] = "KMGTPE";

char *ucs_strncpy_safe(char *dest, const char *source, size_t max)
{
    if (max > 0) {
        size_t length = strnlen(source, max - 1);

        memmove(dest, source, length);
        dest[length] = '\0';
    }
    return dest;
}

char *ucs_strtrim(char *text)
{
    size_t length = strlen(text);

    while (length > 0 && strchr(UCS_BLANKS, text[length - 1])) {
        text[--length] = '\0';
    }
    return text + strspn(text, UCS_BLANKS);
}

ssize_t ucs_string_find_in_list(const char *text, const char **list, int case_sensitive)
{
    for (ssize_t i = 0; list[i]; i++) {
        if ((case_sensitive ? strcmp : strcasecmp)(text, list[i]) == 0) {
            return i;
        }
    }
    return -1;
}

bool ucs_append(char *buffer, size_t max, const char *format, ...)
{
    size_t used = strnlen(buffer, max);
    va_list args;

    va_start(args, format);
    int added = vsnprintf(buffer + used, max - used, format, args);
    va_end(args);
    return (size_t)added < max - used;
}

uint64_t ucs_hash_text(const char *text)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (; *text; text++) {
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3;
    }
    return hash;
}

const char *ucs_read_decimal(const char *text, long double *number)
{
    char *end;

    /* strtold alone would take signs, hexadecimal and "nan". */
    if (!isdigit((unsigned char)text[text[0] == '.']) || strpbrk(text, "xX")) {
        return NULL;
    }
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain) {
        return NULL;
    }
    *number = strtold_l(text, &end, plain);
    freelocale(plain);
    return end + strspn(end, UCS_BLANKS);
}

ucs_status_t ucs_str_to_memunits(const char *text, void *size_p)
{
    static const char *words[] = {UCS_NUMERIC_INF_STR, UCS_VALUE_AUTO_STR, NULL};
    static const char *byte_units[] = {"", "b", "byte", "bytes", NULL};
    ssize_t word = ucs_string_find_in_list(text, words, 0);
    long double size;

    if (word >= 0) {
        *(size_t *)size_p = word == 0 ? UCS_MEMUNITS_INF : UCS_MEMUNITS_AUTO;
        return UCS_OK;
    }

    const char *unit = ucs_read_decimal(text, &size);
    if (!unit) {
        return UCS_ERR_INVALID_PARAM;
    }
    const char *multiple = *unit ? strchr(size_units, toupper((unsigned char)*unit)) : NULL;
    if (multiple) {
        size *= 1ull << (10 * (multiple - size_units + 1));
        unit += unit[1] == 'i' || unit[1] == 'I' ? 2 : 1;
    }
    /* A point with no multiple, as in "8.192" or "1.000", may be a thousands separator. */
    if (ucs_string_find_in_list(unit, byte_units, 0) < 0 || size > SIZE_MAX ||
        (!multiple && (strchr(text, '.') || size != (size_t)size))) {
        return UCS_ERR_INVALID_PARAM;
    }
    *(size_t *)size_p = (size_t)size;
    return UCS_OK;
}

char *ucs_memunits_to_str(size_t size, char *buffer, size_t max)
{
    char unit[2] = "";

    if (size >= UCS_MEMUNITS_AUTO) {
        return ucs_strncpy_safe(
            buffer, size == UCS_MEMUNITS_INF ? UCS_NUMERIC_INF_STR : UCS_VALUE_AUTO_STR, max);
    }
    for (const char *next = size_units; size > 0 && size % UCS_KBYTE == 0; next++) {
        size /= UCS_KBYTE;
        unit[0] = *next;
    }
    snprintf(buffer, max, "%zu%s", size, unit);
    return buffer;
}

const char *ucs_memunits_range_str(size_t first, size_t last, char *buffer, size_t max)
{
    char end[32];

    ucs_memunits_to_str(first, buffer, max);
    if (last != first) {
        ucs_append(buffer, max, "..%s", ucs_memunits_to_str(last, end, sizeof(end)));
    }
    return buffer;
}
