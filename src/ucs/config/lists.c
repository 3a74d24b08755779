/* Reads, writes and copies settings that hold a comma-separated list. */
#include <ucs/config/parser.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <fnmatch.h>
#include <stdlib.h>

/* Any UCS_CONFIG_ARRAY_FIELD. Its items come from malloc, because clients resize and free them. */
typedef UCS_CONFIG_ARRAY_FIELD(char, items) __attribute__((may_alias)) array_t;

UCS_CONFIG_DEFINE_ARRAY(string, sizeof(char *), UCS_CONFIG_TYPE_STRING)

static void *item_at(const array_t *array, const ucs_config_array_t *type, unsigned index)
{
    return array->items + index * type->elem_size;
}

int ucs_config_sscanf_array(const char *text, void *value, const void *arg)
{
    const ucs_config_array_t *type = arg;
    array_t array = {.items = calloc(UCS_CONFIG_ARRAY_MAX, type->elem_size)};
    char *copy = strdup(text);
    bool valid = array.items && copy;

    for (char *rest = copy; valid && rest;) {
        const char *item = ucs_strtrim(strsep(&rest, ","));

        if (*item) {
            valid = array.count < UCS_CONFIG_ARRAY_MAX &&
                    type->parser.read(item, item_at(&array, type, array.count), type->parser.arg);
            array.count += valid;
        }
    }
    free(copy);
    if (!valid) {
        ucs_config_release_array(&array, type);
    }
    *(array_t *)value = array;
    return valid;
}

int ucs_config_sprintf_array(char *text, size_t max, const void *value, const void *arg)
{
    const ucs_config_array_t *type = arg;
    const array_t *array = value;

    ucs_strncpy_safe(text, "", max);
    for (unsigned i = 0; i < array->count; i++) {
        if (!ucs_append(text, max, "%s", i > 0 ? "," : "")) {
            return 0;
        }

        size_t used = strlen(text);
        if (!type->parser.write(text + used, max - used, item_at(array, type, i),
                                type->parser.arg)) {
            return 0;
        }
    }
    return 1;
}

ucs_status_t ucs_config_clone_array(const void *source, void *dest, const void *arg)
{
    const ucs_config_array_t *type = arg;
    const array_t *from = source;
    array_t copy = {.items = calloc(from->count + 1, type->elem_size)};
    ucs_status_t status = copy.items ? UCS_OK : UCS_ERR_NO_MEMORY;

    while (status == UCS_OK && copy.count < from->count) {
        status = type->parser.clone(item_at(from, type, copy.count),
                                    item_at(&copy, type, copy.count), type->parser.arg);
        copy.count += status == UCS_OK;
    }
    if (status != UCS_OK) {
        ucs_config_release_array(&copy, type);
    }
    *(array_t *)dest = copy;
    return status;
}

void ucs_config_release_array(void *value, const void *arg)
{
    const ucs_config_array_t *type = arg;
    array_t *array = value;

    for (unsigned i = 0; i < array->count; i++) {
        type->parser.release(item_at(array, type, i), type->parser.arg);
    }
    free(array->items);
    *array = (array_t){0};
}

void ucs_config_help_array(char *text, size_t max, const void *arg)
{
    const ucs_config_array_t *type = arg;
    char item[256];

    type->parser.help(item, sizeof(item), type->parser.arg);
    snprintf(text, max, "a comma-separated list of up to %d items, each %s", UCS_CONFIG_ARRAY_MAX,
             item);
}

int ucs_config_names_search(const ucs_config_names_array_t *names, const char *text)
{
    for (unsigned i = 0; i < names->count; i++) {
        if (fnmatch(names->names[i], text, FNM_CASEFOLD) == 0) {
            return (int)i;
        }
    }
    return -1;
}

int ucs_config_sscanf_allow_list(const char *text, void *value, const void *arg)
{
    ucs_config_allow_list_t *list = value;
    bool negated = *text == '^';
    bool everything = false;

    if (!ucs_config_sscanf_array(text + negated, &list->array, arg)) {
        return 0;
    }
    for (unsigned i = 0; i < list->array.count; i++) {
        char *name = list->array.names[i];

        if (negated && name[0] == '^') {
            memmove(name, name + 1, strlen(name)); /* "^a,^b" means "^a,b" */
        }
        /* "a b", "a;b" and "a,^b" would silently match nothing. */
        if (!*name || strpbrk(name, "^;#\"'" UCS_BLANKS)) {
            ucs_config_release_array(&list->array, arg);
            return 0;
        }
        everything |= strcasecmp(name, UCS_CONFIG_PARSER_ALL) == 0;
    }

    list->mode = negated ? UCS_CONFIG_ALLOW_LIST_NEGATE : UCS_CONFIG_ALLOW_LIST_ALLOW;
    if (everything) {
        ucs_config_release_array(&list->array, arg);
        list->mode = negated ? UCS_CONFIG_ALLOW_LIST_ALLOW : UCS_CONFIG_ALLOW_LIST_ALLOW_ALL;
    }
    return 1;
}

int ucs_config_sprintf_allow_list(char *text, size_t max, const void *value, const void *arg)
{
    static const char *const openings[] = {[UCS_CONFIG_ALLOW_LIST_ALLOW_ALL] =
                                               UCS_CONFIG_PARSER_ALL,
                                           [UCS_CONFIG_ALLOW_LIST_ALLOW] = "",
                                           [UCS_CONFIG_ALLOW_LIST_NEGATE] = "^"};
    const ucs_config_allow_list_t *list = value;
    size_t used = (size_t)snprintf(text, max, "%s", openings[list->mode]);

    return used < max && ucs_config_sprintf_array(text + used, max - used, &list->array, arg);
}

ucs_status_t ucs_config_clone_allow_list(const void *source, void *dest, const void *arg)
{
    const ucs_config_allow_list_t *from = source;
    ucs_config_allow_list_t *to = dest;

    to->mode = from->mode;
    return ucs_config_clone_array(&from->array, &to->array, arg);
}

void ucs_config_release_allow_list(void *value, const void *arg)
{
    ucs_config_release_array(&((ucs_config_allow_list_t *)value)->array, arg);
}

void ucs_config_help_allow_list(char *text, size_t max, const void *arg UCS_V_UNUSED)
{
    snprintf(text, max, "all, or up to %d comma-separated names; a leading ^ excludes them instead",
             UCS_CONFIG_ARRAY_MAX);
}

int ucs_config_sscanf_bitmap(const char *text, void *value, const void *arg)
{
    const ucs_config_array_t type = {sizeof(unsigned), UCS_CONFIG_TYPE_ENUM(arg)};
    array_t indexes;
    uint64_t bits = 0;

    if (!ucs_config_sscanf_array(text, &indexes, &type)) {
        return 0;
    }
    for (unsigned i = 0; i < indexes.count; i++) {
        bits |= UCS_BIT(*(unsigned *)item_at(&indexes, &type, i));
    }
    ucs_config_release_array(&indexes, &type);
    *(uint64_t *)value = bits;
    return 1;
}

int ucs_config_sprintf_bitmap(char *text, size_t max, const void *value, const void *arg)
{
    const char *const *names = arg;

    ucs_strncpy_safe(text, "", max);
    for (unsigned i = 0; names[i]; i++) {
        if ((*(const uint64_t *)value & UCS_BIT(i)) &&
            !ucs_append(text, max, "%s%s", *text ? "," : "", names[i])) {
            return 0;
        }
    }
    return 1;
}

void ucs_config_help_bitmap(char *text, size_t max, const void *arg)
{
    char names[256];

    ucs_config_help_enum(names, sizeof(names), arg);
    snprintf(text, max, "a comma-separated list of %s", names);
}
