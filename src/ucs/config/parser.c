/* Fills, changes, copies and frees the structures that tables of settings describe. */
#include <ucs/config/sources.h>
#include <ucs/config/walk.h>
#include <ucs/debug/log_def.h>
#include <ucs/sys/string.h>

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>

UCS_LIST_HEAD(ucs_config_global_list);

static bool is_table(const ucs_config_field_t *field)
{
    /* Only a table has no writer. */
    return !field->parser.write;
}

static ucs_status_t walk_nested(const ucs_config_field_t *fields, const ucs_config_setting_t *outer,
                                ucs_config_visit_t *visit, void *arg)
{
    ucs_status_t status = UCS_OK;

    for (; status == UCS_OK && fields->name; fields++) {
        ucs_config_setting_t setting = *outer;

        setting.field = fields;
        setting.offset += fields->offset;
        if (!is_table(fields)) {
            if (setting.prefix_count == 0) {
                setting.prefixes[setting.prefix_count++] = "";
            }
            status = visit(&setting, arg);
        } else if (setting.prefix_count < UCS_CONFIG_MAX_PREFIXES) {
            setting.prefixes[setting.prefix_count++] = fields->name;
            status = walk_nested(fields->parser.arg, &setting, visit, arg);
        } else {
            ucs_error("tables of settings are nested more than %d deep", UCS_CONFIG_MAX_PREFIXES);
            status = UCS_ERR_EXCEEDS_LIMIT;
        }
    }
    return status;
}

ucs_status_t ucs_config_walk(const ucs_config_field_t *fields, const char *table_prefix,
                             ucs_config_visit_t *visit, void *arg)
{
    ucs_config_setting_t top = {.prefixes = {table_prefix}, .prefix_count = table_prefix != NULL};

    return fields ? walk_nested(fields, &top, visit, arg) : UCS_OK;
}

const char *ucs_config_setting_name(const ucs_config_setting_t *setting, unsigned rank,
                                    const char *env_prefix, char name[UCS_CONFIG_MAX_NAME])
{
    snprintf(name, UCS_CONFIG_MAX_NAME, "%s%s%s", env_prefix, setting->prefixes[rank],
             setting->field->name);
    return name;
}

/* Releases the fields before end. An alias owns nothing. */
static void release_fields(void *opts, const ucs_config_field_t *field,
                           const ucs_config_field_t *end)
{
    for (; field && field != end && field->name; field++) {
        if (field->dfl_value) {
            field->parser.release((char *)opts + field->offset, field->parser.arg);
        }
    }
}

void ucs_config_parser_release_opts(void *opts, ucs_config_field_t *fields)
{
    release_fields(opts, fields, NULL);
}

ucs_status_t ucs_config_parser_set_default_values(void *opts, ucs_config_field_t *fields)
{
    for (const ucs_config_field_t *field = fields; field && field->name; field++) {
        errno = 0;
        if (field->dfl_value && !field->parser.read(field->dfl_value, (char *)opts + field->offset,
                                                    field->parser.arg)) {
            const bool lacks_memory = errno == ENOMEM;

            ucs_error("the default of %s, '%s', %s", field->name, field->dfl_value,
                      lacks_memory ? "does not fit in memory" : "is not valid");
            release_fields(opts, fields, field);
            return lacks_memory ? UCS_ERR_NO_MEMORY : UCS_ERR_INVALID_PARAM;
        }
    }
    return UCS_OK;
}

ucs_status_t ucs_config_parser_clone_opts(const void *source, void *dest,
                                          ucs_config_field_t *fields)
{
    for (const ucs_config_field_t *field = fields; field->name; field++) {
        if (!field->dfl_value) {
            continue;
        }

        ucs_status_t status = field->parser.clone((const char *)source + field->offset,
                                                  (char *)dest + field->offset, field->parser.arg);
        if (status != UCS_OK) {
            release_fields(dest, fields, field);
            return status;
        }
    }
    return UCS_OK;
}

/*
 * Tries the text on scratch space first, so that a bad value leaves the field as it was. The result
 * cannot simply be moved from there: a client's type may point into itself.
 */
static ucs_status_t assign(void *opts, const ucs_config_setting_t *setting, const char *name,
                           const char *text, const char *origin)
{
    const ucs_config_parser_t *type = &setting->field->parser;
    void *value = (char *)opts + setting->offset;
    ucs_config_scratch_t trial = {{0}};
    char expected[512];

    errno = 0;
    if (!type->read(text, &trial, type->arg)) {
        if (errno == ENOMEM) {
            ucs_error("%sthere is no memory to read %s", origin, name);
            return UCS_ERR_NO_MEMORY;
        }
        type->help(expected, sizeof(expected), type->arg);
        ucs_error("%sInvalid value for %s: '%s'. Expected: %s", origin, name, text, expected);
        return UCS_ERR_INVALID_PARAM;
    }
    type->release(&trial, type->arg);
    type->release(value, type->arg);
    return type->read(text, value, type->arg) ? UCS_OK : UCS_ERR_NO_MEMORY;
}

typedef struct {
    void *opts;
    const char *env_prefixes[2]; /* strongest first */
    bool from_environment;
    bool failed;
} filling_t;

/* Finds the strongest of the setting's names that one source has. */
static const char *look_up(const ucs_config_setting_t *setting, const filling_t *filling,
                           bool in_environment, char *name, const char **origin)
{
    for (size_t i = 0; i < ucs_static_array_size(filling->env_prefixes); i++) {
        for (unsigned rank = 0; rank < setting->prefix_count; rank++) {
            ucs_config_setting_name(setting, rank, filling->env_prefixes[i], name);

            const char *text =
                in_environment ? secure_getenv(name) : ucs_config_file_value(name, origin);
            if (text) {
                return text;
            }
        }
    }
    return NULL;
}

static ucs_status_t fill_setting(const ucs_config_setting_t *setting, void *arg)
{
    filling_t *filling = arg;
    char name[UCS_CONFIG_MAX_NAME];
    const char *origin = "";
    const char *text = look_up(setting, filling, true, name, &origin);

    if (text && filling->from_environment) {
        char *copy = strdup(text);
        const char *problem =
            copy ? ucs_config_unquote(copy, false) : "there is no memory to read it";

        if (problem) {
            ucs_error("Invalid value for %s: '%s': %s", name, text, problem);
        }
        filling->failed |= problem || assign(filling->opts, setting, name, copy, origin) != UCS_OK;
        free(copy);
    } else if (!text && !filling->from_environment) {
        text = look_up(setting, filling, false, name, &origin);
        filling->failed |= text && assign(filling->opts, setting, name, text, origin) != UCS_OK;
    }
    return UCS_OK;
}

/* The last word of a prefix: "UCX_" for "MPI_UCX_". */
static const char *base_prefix(const char *env_prefix)
{
    size_t length = strlen(env_prefix);
    const char *underscore = length > 1 ? memrchr(env_prefix, '_', length - 1) : NULL;

    return underscore ? underscore + 1 : env_prefix;
}

bool ucs_config_apply_sources(void *opts, const ucs_config_global_list_entry_t *entry,
                              const char *env_prefix)
{
    filling_t filling = {.opts = opts, .env_prefixes = {env_prefix, base_prefix(env_prefix)}};

    /* Two walks, so that the environment wins even where a file uses the setting's alias. */
    ucs_config_walk(entry->table, entry->prefix, fill_setting, &filling);
    filling.from_environment = true;
    return ucs_config_walk(entry->table, entry->prefix, fill_setting, &filling) == UCS_OK &&
           !filling.failed;
}

ucs_status_t ucs_config_parser_fill_opts(void *opts, ucs_config_global_list_entry_t *entry,
                                         const char *env_prefix, int ignore_errors)
{
    if (!env_prefix) {
        env_prefix = UCS_DEFAULT_ENV_PREFIX;
    }
    if (ucs_config_load_failed && !ignore_errors &&
        strcmp(base_prefix(env_prefix), UCS_DEFAULT_ENV_PREFIX) == 0) {
        ucs_error("a UCX_ variable or a ucx.conf has an error, logged at start-up; fix that first");
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_status_t status = ucs_config_parser_set_default_values(opts, entry->table);
    if (status == UCS_OK && !ucs_config_apply_sources(opts, entry, env_prefix) && !ignore_errors) {
        ucs_config_parser_release_opts(opts, entry->table);
        return UCS_ERR_INVALID_PARAM;
    }
    return status;
}

/* What to do with the fields that have a name: set them, read them, or with neither just find them.
 */
typedef struct {
    const char *name;
    void *opts;
    const char *new_value;
    char *buffer;
    size_t max;
    bool found;
} access_t;

static ucs_status_t access_setting(const ucs_config_setting_t *setting, void *arg)
{
    const ucs_config_parser_t *type = &setting->field->parser;
    access_t *access = arg;
    char name[UCS_CONFIG_MAX_NAME];
    unsigned rank = 0;

    while (fnmatch(access->name, ucs_config_setting_name(setting, rank, "", name), 0) != 0) {
        if (++rank == setting->prefix_count) {
            return UCS_OK;
        }
    }
    access->found = true;
    if (access->new_value) {
        return assign(access->opts, setting, name, access->new_value, "");
    }
    if (access->buffer && !type->write(access->buffer, access->max,
                                       (char *)access->opts + setting->offset, type->arg)) {
        return UCS_ERR_BUFFER_TOO_SMALL;
    }
    return UCS_OK;
}

static ucs_status_t access_by_name(const ucs_config_field_t *fields, const char *table_prefix,
                                   access_t access)
{
    if (!access.name) {
        ucs_error("a setting's name is NULL");
        return UCS_ERR_INVALID_PARAM;
    }

    ucs_status_t status = ucs_config_walk(fields, table_prefix, access_setting, &access);
    return access.found ? status : UCS_ERR_NO_ELEM;
}

ucs_status_t ucs_config_parser_set_value(void *opts, ucs_config_field_t *fields,
                                         const char *table_prefix, const char *name,
                                         const char *value)
{
    if (!value) {
        ucs_error("a setting's value is NULL");
        return UCS_ERR_INVALID_PARAM;
    }
    return access_by_name(fields, table_prefix,
                          (access_t){.name = name, .opts = opts, .new_value = value});
}

ucs_status_t ucs_config_parser_get_value(void *opts, ucs_config_field_t *fields, const char *name,
                                         char *value, size_t max)
{
    return access_by_name(fields, NULL,
                          (access_t){.name = name, .opts = opts, .buffer = value, .max = max});
}

int ucs_config_parser_has_field(const ucs_config_field_t *fields, const char *table_prefix,
                                const char *name)
{
    return access_by_name(fields, table_prefix, (access_t){.name = name}) == UCS_OK;
}

int ucs_config_global_list_has_field(const char *name)
{
    const ucs_config_global_list_entry_t *entry;

    ucs_list_for_each(entry, &ucs_config_global_list, list) {
        if (ucs_config_parser_has_field(entry->table, entry->prefix, name)) {
            return 1;
        }
    }
    return 0;
}

int ucs_config_sscanf_table(const char *text, void *value, const void *arg)
{
    ucs_config_field_t *fields = (ucs_config_field_t *)arg;

    if (ucs_config_parser_set_default_values(value, fields) != UCS_OK) {
        return 0;
    }

    char *copy = strdup(text);
    bool valid = copy != NULL;
    for (char *rest = copy; valid && rest && *rest;) {
        char *override = strsep(&rest, ";");
        const char *name = strsep(&override, "=");

        valid =
            override && ucs_config_parser_set_value(value, fields, NULL, name, override) == UCS_OK;
    }
    free(copy);
    if (!valid) {
        ucs_config_parser_release_opts(value, fields);
    }
    return valid;
}

ucs_status_t ucs_config_clone_table(const void *source, void *dest, const void *arg)
{
    return ucs_config_parser_clone_opts(source, dest, (ucs_config_field_t *)arg);
}

void ucs_config_release_table(void *value, const void *arg)
{
    release_fields(value, arg, NULL);
}

void ucs_config_help_table(char *text, size_t max, const void *arg UCS_V_UNUSED)
{
    ucs_strncpy_safe(text, "NAME=value pairs separated by semicolons", max);
}
