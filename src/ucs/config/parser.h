/*
 * Fills a structure from a table of settings, the ucx.conf files and the environment.
 *
 * A setting's full name is environment prefix + table prefix + field name: UCX_ + TCP_ +
 * PORT_RANGE. A field of type TABLE nests another table, and its name is that table's prefix. A
 * nested field answers to each enclosing prefix, and the outermost wins.
 */
#ifndef UCS_CONFIG_PARSER_H
#define UCS_CONFIG_PARSER_H

#include <ucs/config/types.h>
#include <ucs/datastruct/list.h>
#include <ucs/datastruct/string_buffer.h>
#include <ucs/type/status.h>

#include <stdio.h>

BEGIN_C_DECLS

#define UCS_DEFAULT_ENV_PREFIX "UCX_"
#define UCX_CONFIG_FILE_NAME   "ucx.conf"
#define UCS_CONFIG_ARRAY_MAX   128
#define UCS_CONFIG_PARSER_ALL  "all"

/* A type's operations. Each gets the type's arg. Read and write return 0 on failure. */
typedef int ucs_config_read_t(const char *text, void *value, const void *arg);
typedef int ucs_config_write_t(char *text, size_t max, const void *value, const void *arg);
typedef ucs_status_t ucs_config_clone_t(const void *source, void *dest, const void *arg);
typedef void ucs_config_release_t(void *value, const void *arg);
typedef void ucs_config_help_t(char *text, size_t max, const void *arg);

/* A value of a client's own type may take up to 4 KiB. */
typedef struct ucs_config_parser {
    ucs_config_read_t *read;
    ucs_config_write_t *write;
    ucs_config_clone_t *clone;
    ucs_config_release_t *release;
    ucs_config_help_t *help;
    void (*doc)(ucs_string_buffer_t *text, const void *arg); /* never called */
    const void *arg;
} ucs_config_parser_t;

typedef struct ucs_config_array {
    size_t elem_size;
    ucs_config_parser_t parser;
} ucs_config_array_t;

typedef struct ucs_range_spec {
    unsigned first;
    unsigned last; /* inclusive */
} ucs_range_spec_t;

ucs_config_read_t ucs_config_sscanf_allow_list, ucs_config_sscanf_array, ucs_config_sscanf_bitmap,
    ucs_config_sscanf_bool, ucs_config_sscanf_enum, ucs_config_sscanf_int,
    ucs_config_sscanf_memunits, ucs_config_sscanf_on_off_auto, ucs_config_sscanf_range_spec,
    ucs_config_sscanf_string, ucs_config_sscanf_table, ucs_config_sscanf_ternary,
    ucs_config_sscanf_time, ucs_config_sscanf_uint, ucs_config_sscanf_ulong,
    ucs_config_sscanf_ulunits;
ucs_config_write_t ucs_config_sprintf_allow_list, ucs_config_sprintf_array,
    ucs_config_sprintf_bitmap, ucs_config_sprintf_bool, ucs_config_sprintf_enum,
    ucs_config_sprintf_int, ucs_config_sprintf_memunits, ucs_config_sprintf_on_off_auto,
    ucs_config_sprintf_range_spec, ucs_config_sprintf_string, ucs_config_sprintf_ternary_auto,
    ucs_config_sprintf_time, ucs_config_sprintf_uint, ucs_config_sprintf_ulong,
    ucs_config_sprintf_ulunits;
ucs_config_clone_t ucs_config_clone_allow_list, ucs_config_clone_array, ucs_config_clone_double,
    ucs_config_clone_int, ucs_config_clone_log_comp, ucs_config_clone_range_spec,
    ucs_config_clone_string, ucs_config_clone_table, ucs_config_clone_uint, ucs_config_clone_ulong;
ucs_config_release_t ucs_config_release_allow_list, ucs_config_release_array,
    ucs_config_release_nop, ucs_config_release_string, ucs_config_release_table;
ucs_config_help_t ucs_config_help_allow_list, ucs_config_help_array, ucs_config_help_bitmap,
    ucs_config_help_enum, ucs_config_help_generic, ucs_config_help_table;
void ucs_config_doc_nop(ucs_string_buffer_t *text, const void *arg);

#define UCS_CONFIG_DECLARE_ARRAY(_name) extern ucs_config_array_t ucs_config_array_##_name;
#define UCS_CONFIG_DEFINE_ARRAY(_name, _item_size, ...)                                            \
    ucs_config_array_t ucs_config_array_##_name = {_item_size, __VA_ARGS__};

UCS_CONFIG_DECLARE_ARRAY(string)

/* clang-format off */
#define UCS_CONFIG_TYPE_OF(_read, _write, _clone, _release, _help, _arg) \
    {ucs_config_sscanf_##_read, ucs_config_sprintf_##_write, ucs_config_clone_##_clone, \
     ucs_config_release_##_release, ucs_config_help_##_help, ucs_config_doc_nop, _arg}

/* Each comment gives the field's C type. A list of names ends with NULL. */

/* char * */
#define UCS_CONFIG_TYPE_STRING UCS_CONFIG_TYPE_OF(string, string, string, string, generic, "text")
/* int */
#define UCS_CONFIG_TYPE_INT UCS_CONFIG_TYPE_OF(int, int, int, nop, generic, "an integer")
#define UCS_CONFIG_TYPE_BOOL UCS_CONFIG_TYPE_OF(bool, bool, int, nop, generic, "y or n")
/* unsigned */
#define UCS_CONFIG_TYPE_UINT \
    UCS_CONFIG_TYPE_OF(uint, uint, uint, nop, generic, "an integer from 0 to 4294967295")
/* unsigned long */
#define UCS_CONFIG_TYPE_ULONG \
    UCS_CONFIG_TYPE_OF(ulong, ulong, ulong, nop, generic, "an integer from 0 up")
#define UCS_CONFIG_TYPE_ULUNITS \
    UCS_CONFIG_TYPE_OF(ulunits, ulunits, ulong, nop, generic, "an integer from 0 up, inf or auto")
/* size_t */
#define UCS_CONFIG_TYPE_MEMUNITS \
    UCS_CONFIG_TYPE_OF(memunits, memunits, ulong, nop, generic, \
                       "a size such as 4096, 8K or 1.5M, inf or auto")
/* double, in seconds; "inf" is INFINITY */
#define UCS_CONFIG_TYPE_TIME \
    UCS_CONFIG_TYPE_OF(time, time, double, nop, generic, \
                       "a time such as 20s or 1.5ms (ns, us, ms, s, m or h), or inf")
/* ucs_range_spec_t */
#define UCS_CONFIG_TYPE_RANGE_SPEC \
    UCS_CONFIG_TYPE_OF(range_spec, range_spec, range_spec, nop, generic, \
                       "a number, or a rising range such as 5000-5100")
/* ucs_ternary_auto_value_t */
#define UCS_CONFIG_TYPE_TERNARY \
    UCS_CONFIG_TYPE_OF(ternary, ternary_auto, int, nop, generic, "yes, no or try")
/* ucs_on_off_auto_value_t */
#define UCS_CONFIG_TYPE_ON_OFF_AUTO \
    UCS_CONFIG_TYPE_OF(on_off_auto, on_off_auto, int, nop, generic, "on, off or auto")
/* unsigned or an enum: the name's index */
#define UCS_CONFIG_TYPE_ENUM(_names) UCS_CONFIG_TYPE_OF(enum, enum, uint, nop, enum, _names)
/* uint64_t: a bit for each name's index */
#define UCS_CONFIG_TYPE_BITMAP(_names) \
    UCS_CONFIG_TYPE_OF(bitmap, bitmap, ulong, nop, bitmap, _names)
/* ucs_log_component_config_t, of which only the level is set */
#define UCS_CONFIG_TYPE_LOG_COMP \
    UCS_CONFIG_TYPE_OF(enum, enum, log_comp, nop, enum, ucs_log_level_names)
/* UCS_CONFIG_ARRAY_FIELD, of items described by UCS_CONFIG_DEFINE_ARRAY */
#define UCS_CONFIG_TYPE_ARRAY(_name) \
    UCS_CONFIG_TYPE_OF(array, array, array, array, array, &ucs_config_array_##_name)
/* ucs_config_names_array_t */
#define UCS_CONFIG_TYPE_STRING_ARRAY UCS_CONFIG_TYPE_ARRAY(string)
/* ucs_config_allow_list_t. Names keep their case: look them up with ucs_config_names_search. */
#define UCS_CONFIG_TYPE_ALLOW_LIST \
    UCS_CONFIG_TYPE_OF(allow_list, allow_list, allow_list, allow_list, allow_list, \
                       &ucs_config_array_string)
/* The structure of another table. The field's default, "A=1;B=2", overrides that table's. */
#define UCS_CONFIG_TYPE_TABLE(_fields) \
    {ucs_config_sscanf_table, NULL, ucs_config_clone_table, ucs_config_release_table, \
     ucs_config_help_table, ucs_config_doc_nop, _fields}
/* clang-format on */

/* A table is an array of these, ended by one with no name. */
typedef struct ucs_config_field {
    const char *name;
    const char *dfl_value; /* NULL makes this another name for the field at the same offset */
    const char *doc;
    size_t offset;
    ucs_config_parser_t parser; /* one of UCS_CONFIG_TYPE_* */
} ucs_config_field_t;

typedef struct ucs_config_global_list_entry {
    const char *name;
    const char *prefix; /* may be NULL */
    ucs_config_field_t *table;
    size_t size; /* of the structure that the table fills */
    ucs_list_link_t list;
    uint8_t flags;
} ucs_config_global_list_entry_t;

/* The tables of every loaded library. A UCX_ name that none of them has draws a warning. */
extern ucs_list_link_t ucs_config_global_list;

#define UCS_CONFIG_GET_TABLE(_table) (&_table##_config_entry)

#define UCS_CONFIG_DECLARE_TABLE(_table, _name, _prefix, _type)                                    \
    static ucs_config_global_list_entry_t _table##_config_entry = {                                \
        _name, _prefix, _table, sizeof(_type), {NULL, NULL}, 0};

/* Keeps the entry on the list for as long as the library that holds it is loaded. */
#define UCS_CONFIG_REGISTER_TABLE_ENTRY(_entry, _list)                                             \
    UCS_STATIC_CLEANUP                                                                             \
    {                                                                                              \
        ucs_list_del(&(_entry)->list);                                                             \
    }                                                                                              \
    UCS_STATIC_INIT                                                                                \
    {                                                                                              \
        ucs_list_add_tail(_list, &(_entry)->list);                                                 \
    }

#define UCS_CONFIG_REGISTER_TABLE(_table, _name, _prefix, _type, _list)                            \
    UCS_CONFIG_DECLARE_TABLE(_table, _name, _prefix, _type)                                        \
    UCS_CONFIG_REGISTER_TABLE_ENTRY(UCS_CONFIG_GET_TABLE(_table), _list)

/*
 * Sets every field from the environment, else from ucx.conf, else to its default. A prefix such as
 * "MPI_UCX_" falls back to "UCX_". A bad value is logged; with ignore_errors the field then keeps
 * its default. After a failure there is nothing to release.
 */
ucs_status_t ucs_config_parser_fill_opts(void *opts, ucs_config_global_list_entry_t *entry,
                                         const char *env_prefix, int ignore_errors);
ucs_status_t ucs_config_parser_set_default_values(void *opts, ucs_config_field_t *fields);
ucs_status_t ucs_config_parser_clone_opts(const void *source, void *dest,
                                          ucs_config_field_t *fields);

/* Frees what the fields own, but not opts itself. */
void ucs_config_parser_release_opts(void *opts, ucs_config_field_t *fields);

/*
 * Here a name includes the table prefix, has no environment prefix, and may be a glob. An unknown
 * name gives UCS_ERR_NO_ELEM silently. A bad value is logged and leaves the field as it was.
 */
ucs_status_t ucs_config_parser_set_value(void *opts, ucs_config_field_t *fields,
                                         const char *table_prefix, const char *name,
                                         const char *value);
ucs_status_t ucs_config_parser_get_value(void *opts, ucs_config_field_t *fields, const char *name,
                                         char *value, size_t max);
int ucs_config_parser_has_field(const ucs_config_field_t *fields, const char *table_prefix,
                                const char *name);
int ucs_config_global_list_has_field(const char *name);

/* The output is a valid ucx.conf. A filter that is not NULL keeps the names that contain it. */
void ucs_config_parser_print_opts(FILE *stream, const char *title, const void *opts,
                                  ucs_config_field_t *fields, const char *table_prefix,
                                  const char *env_prefix, ucs_config_print_flags_t flags,
                                  const char *filter);
void ucs_config_parser_print_all_opts(FILE *stream, const char *env_prefix,
                                      ucs_config_print_flags_t flags, ucs_list_link_t *tables,
                                      const char *filter);

/* Warns, once per process, of each name in the environment or ucx.conf that is no setting. */
void ucs_config_parser_print_env_vars_once(const char *env_prefix);

/* The index of the first glob in names that matches text in any letter case, or -1. */
int ucs_config_names_search(const ucs_config_names_array_t *names, const char *text);

END_C_DECLS

#endif
