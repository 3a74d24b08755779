/* Bounded string helpers, and sizes as people write them. */
#ifndef UCS_STRING_H
#define UCS_STRING_H

#include <ucs/sys/math.h>
#include <ucs/type/status.h>

#include <string.h>
#include <sys/types.h>

BEGIN_C_DECLS

#define UCS_NUMERIC_INF_STR "inf"
#define UCS_VALUE_AUTO_STR  "auto"

#define UCS_MEMUNITS_INF  SIZE_MAX
#define UCS_MEMUNITS_AUTO (SIZE_MAX - 1)
#define UCS_ULUNITS_INF   (~0ul)
#define UCS_ULUNITS_AUTO  (~0ul - 1)

/* Reads "4096", "8K", "8 kb", "8KiB", "1.5M", "inf" or "auto" into a size_t. K is 1,024. */
ucs_status_t ucs_str_to_memunits(const char *text, void *size_p);

/* Writes a size with the largest unit that loses nothing. Both return buffer. */
char *ucs_memunits_to_str(size_t size, char *buffer, size_t max);
const char *ucs_memunits_range_str(size_t first, size_t last, char *buffer, size_t max);

/* Copies at most max - 1 characters and a terminator. Returns dest. */
char *ucs_strncpy_safe(char *dest, const char *source, size_t max);

/* Cuts trailing white space off, and returns the first character that is not white space. */
char *ucs_strtrim(char *text);

/* The index of text in a list that ends with NULL, or -1. */
ssize_t ucs_string_find_in_list(const char *text, const char **list, int case_sensitive);

/* Expands %h (host), %p (process id), %c (CPU), %t (time), %u (user), %i (user id), %e (program).
 */
void ucs_fill_filename_template(const char *pattern, char *buffer, size_t max);

static inline const char *ucs_basename(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash ? slash + 1 : path;
}

END_C_DECLS

#endif
