/* Where the values of settings come from: the ucx.conf files and the environment. */
#ifndef UCS_CONFIG_SOURCES_H
#define UCS_CONFIG_SOURCES_H

#include <ucs/config/parser.h>

#include <stdbool.h>

/* One NAME=value line of a file. */
typedef struct {
    ucs_list_link_t list;
    char *name; /* in capitals */
    char *value;
    char *origin; /* "file:line: " */
} ucs_config_line_t;

/* The lines that apply to this host, strongest first. It does not change after loading. */
extern ucs_list_link_t ucs_config_lines;

/* A loader cannot return an error, so this makes ucs_config_parser_fill_opts return it instead. */
extern bool ucs_config_load_failed;

/* Replaces ucs_config_lines from the five standard places. False if an error was logged. */
bool ucs_config_read_files(void);

const char *ucs_config_file_value(const char *name, const char **origin);

/* Removes blanks, quotes and, in a file, a comment from around a value. Returns a problem or NULL.
 */
const char *ucs_config_unquote(char *value, bool in_file);

/* Overrides the defaults in opts. False if an error was logged. */
bool ucs_config_apply_sources(void *opts, const ucs_config_global_list_entry_t *entry,
                              const char *env_prefix);

/* This host's "CPU vendor", "CPU model" or "Product name". NULL for any other key. */
const char *ucs_config_host_property(const char *key, char *buffer, int max);

/* Warns of each name that is no setting. */
void ucs_config_report_unknown_names(const char *env_prefix);

#endif
