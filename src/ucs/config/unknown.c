/* Warns of names that are no setting, and suggests the one that was probably meant. */
#include <ucs/config/ignored.h>
#include <ucs/config/sources.h>
#include <ucs/config/walk.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/string.h>
#include <ucs/sys/text.h>

#include <ctype.h>
#include <stdatomic.h>
#include <unistd.h>

typedef struct {
    const char *typed;
    size_t distance; /* a better guess is closer than this */
    char name[UCS_CONFIG_MAX_NAME];
} guess_t;

/* Insertions, deletions, changes and swaps of neighbours that turn typed, in any case, into name.
 */
static size_t edit_distance(const char *typed, const char *name)
{
    size_t rows[3][UCS_CONFIG_MAX_NAME] = {{0}};
    size_t typed_length = strlen(typed);
    size_t name_length = strlen(name);

    for (size_t i = 0; i <= typed_length; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3];
        const size_t *two_above = rows[(i + 1) % 3];

        for (size_t j = 0; j <= name_length; j++) {
            if (i == 0 || j == 0) {
                row[j] = i + j;
                continue;
            }

            int letter = toupper((unsigned char)typed[i - 1]);
            row[j] = ucs_min(above[j], row[j - 1]) + 1;
            row[j] = ucs_min(row[j], above[j - 1] + (letter != name[j - 1]));
            if (i > 1 && j > 1 && letter == name[j - 2] &&
                toupper((unsigned char)typed[i - 2]) == name[j - 1]) {
                row[j] = ucs_min(row[j], two_above[j - 2] + 1);
            }
        }
    }
    return rows[typed_length % 3][name_length];
}

static ucs_status_t consider(const ucs_config_setting_t *setting, void *arg)
{
    guess_t *guess = arg;
    char name[UCS_CONFIG_MAX_NAME];
    size_t distance = edit_distance(guess->typed, ucs_config_setting_name(setting, 0, "", name));

    if (distance < guess->distance) {
        guess->distance = distance;
        ucs_strncpy_safe(guess->name, name, sizeof(guess->name));
    }
    return UCS_OK;
}

static void warn_unknown(const char *origin, const char *full_name, const char *prefix,
                         const char *name)
{
    guess_t guess = {.typed = name, .distance = 2 + ucs_min(strlen(name) / 5, 2ul)};
    const ucs_config_global_list_entry_t *entry;
    char suggestion[2 * UCS_CONFIG_MAX_NAME] = "";

    ucs_list_for_each(entry, &ucs_config_global_list, list) {
        ucs_config_walk(entry->table, entry->prefix, consider, &guess);
    }
    if (*guess.name) {
        ucs_append(suggestion, sizeof(suggestion), " (maybe: %s%s?)", prefix, guess.name);
    }
    ucs_warn("%sunused %s: %s%s; set UCX_WARN_UNUSED_ENV_VARS=n to hide this warning", origin,
             *origin ? "setting" : "environment variable", full_name, suggestion);
}

/* Returns false if the name does not have the prefix. */
static bool check_name(const char *origin, const char *full_name, const char *prefix)
{
    if (strncmp(full_name, prefix, strlen(prefix)) != 0) {
        return false;
    }

    const char *name = full_name + strlen(prefix);
    if (ucs_config_global_list_has_field(name) || (!*origin && strcmp(name, "CONFIG_DIR") == 0)) {
        return true;
    }
    if (skiff_config_is_ignored_name(name)) {
        ucs_info("%s%s is a setting of UCX that has no effect on Skiff", origin, full_name);
    } else {
        warn_unknown(origin, full_name, prefix, name);
    }
    return true;
}

void ucs_config_report_unknown_names(const char *env_prefix)
{
    const ucs_config_line_t *line;
    char name[UCS_CONFIG_MAX_NAME];

    for (char **variable = environ; variable && *variable; variable++) {
        ucs_strncpy_safe(name, *variable, ucs_min(strcspn(*variable, "=") + 1, sizeof(name)));
        if (!check_name("", name, env_prefix)) {
            check_name("", name, UCS_DEFAULT_ENV_PREFIX);
        }
    }
    ucs_list_for_each(line, &ucs_config_lines, list) {
        /* A line such as OSHMEM_UCX_TLS or UCC_TLS may be meant for another client. */
        if (!check_name(line->origin, line->name, env_prefix) &&
            !check_name(line->origin, line->name, UCS_DEFAULT_ENV_PREFIX) &&
            !strstr(line->name, UCS_DEFAULT_ENV_PREFIX) && !strstr(line->name, "UCC_")) {
            warn_unknown(line->origin, line->name, UCS_DEFAULT_ENV_PREFIX, line->name);
        }
    }
}

void ucs_config_parser_print_env_vars_once(const char *env_prefix)
{
    static atomic_flag reported = ATOMIC_FLAG_INIT;

    if (ucs_global_opts.warn_unused_env_vars && !atomic_flag_test_and_set(&reported)) {
        ucs_config_report_unknown_names(env_prefix && *env_prefix ? env_prefix
                                                                  : UCS_DEFAULT_ENV_PREFIX);
    }
}
