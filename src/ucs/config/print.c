/* Prints settings and their documentation in the form of a ucx.conf. */
#include <ucs/config/walk.h>
#include <ucs/debug/log_def.h>

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_VALUE = 8192
};

typedef struct {
    FILE *stream;
    const char *title; /* NULL once printed */
    const void *opts;
    const char *env_prefix;
    unsigned flags;
    const char *filter;
} printing_t;

static void print_comment(FILE *stream, const char *text)
{
    while (text && *text) {
        int length = (int)strcspn(text, "\n");

        fprintf(stream, "# %.*s\n", length, text);
        text += length + (text[length] == '\n');
    }
}

static void print_doc(const printing_t *printing, const ucs_config_setting_t *setting)
{
    const ucs_config_field_t *field = setting->field;
    char name[UCS_CONFIG_MAX_NAME];
    char syntax[512];

    field->parser.help(syntax, sizeof(syntax), field->parser.arg);
    fputs("#\n", printing->stream);
    print_comment(printing->stream, field->doc);
    fprintf(printing->stream, "#\n# syntax:    %s\n", syntax);
    for (unsigned rank = 1; rank < setting->prefix_count; rank++) {
        if (strcmp(setting->prefixes[rank], setting->prefixes[rank - 1]) != 0) {
            fprintf(printing->stream, "# inherits:  %s\n",
                    ucs_config_setting_name(setting, rank, printing->env_prefix, name));
        }
    }
    fputs("#\n", printing->stream);
}

static bool is_default(const ucs_config_field_t *field, const char *text)
{
    const ucs_config_parser_t *type = &field->parser;
    ucs_config_scratch_t value = {{0}};
    char usual[MAX_VALUE] = "";

    if (!field->dfl_value || !type->read(field->dfl_value, &value, type->arg)) {
        return false;
    }
    type->write(usual, sizeof(usual), &value, type->arg);
    type->release(&value, type->arg);
    return strcmp(text, usual) == 0;
}

static ucs_status_t print_setting(const ucs_config_setting_t *setting, void *arg)
{
    const ucs_config_field_t *field = setting->field;
    printing_t *printing = arg;
    char name[UCS_CONFIG_MAX_NAME];
    char text[MAX_VALUE] = "";

    ucs_config_setting_name(setting, 0, printing->env_prefix, name);
    if ((!field->dfl_value && !(printing->flags & UCS_CONFIG_PRINT_HIDDEN)) ||
        (printing->filter && !strstr(name, printing->filter))) {
        return UCS_OK;
    }
    if (printing->title && (printing->flags & UCS_CONFIG_PRINT_HEADER)) {
        fprintf(printing->stream, "#\n# %s\n#\n\n", printing->title);
        printing->title = NULL;
    }
    if (!(printing->flags & UCS_CONFIG_PRINT_CONFIG)) {
        return UCS_OK;
    }

    bool documented = printing->flags & UCS_CONFIG_PRINT_DOC;
    if (documented) {
        print_doc(printing, setting);
    }
    field->parser.write(text, sizeof(text), (const char *)printing->opts + setting->offset,
                        field->parser.arg);

    bool commented =
        (printing->flags & UCS_CONFIG_PRINT_COMMENT_DEFAULT) && is_default(field, text);
    fprintf(printing->stream, "%s%s=%s\n%s", commented ? "# " : "", name, text,
            documented ? "\n" : "");
    return UCS_OK;
}

void ucs_config_parser_print_opts(FILE *stream, const char *title, const void *opts,
                                  ucs_config_field_t *fields, const char *table_prefix,
                                  const char *env_prefix, ucs_config_print_flags_t flags,
                                  const char *filter)
{
    printing_t printing = {stream, title, opts, env_prefix ? env_prefix : UCS_DEFAULT_ENV_PREFIX,
                           flags,  filter};

    ucs_config_walk(fields, table_prefix, print_setting, &printing);
}

void ucs_config_parser_print_all_opts(FILE *stream, const char *env_prefix,
                                      ucs_config_print_flags_t flags, ucs_list_link_t *tables,
                                      const char *filter)
{
    ucs_config_global_list_entry_t *entry;
    char title[128];

    ucs_list_for_each(entry, tables, list) {
        void *opts = calloc(1, entry->size);

        snprintf(title, sizeof(title), "%s configuration", entry->name);
        if (opts && ucs_config_parser_fill_opts(opts, entry, env_prefix, 1) == UCS_OK) {
            ucs_config_parser_print_opts(stream, title, opts, entry->table, entry->prefix,
                                         env_prefix, flags, filter);
            ucs_config_parser_release_opts(opts, entry->table);
        } else {
            ucs_error("cannot show the %s", title);
        }
        free(opts);
    }
}
