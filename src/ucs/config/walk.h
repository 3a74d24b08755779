/* Visits the fields of a table and of the tables nested in it. */
#ifndef UCS_CONFIG_WALK_H
#define UCS_CONFIG_WALK_H

#include <ucs/config/parser.h>

#include <stdalign.h>

enum {
    UCS_CONFIG_MAX_NAME = 256,
    UCS_CONFIG_MAX_PREFIXES = 8
};

/* A field as the walk reaches it. */
typedef struct {
    const ucs_config_field_t *field;
    size_t offset;                                 /* in the outermost structure */
    const char *prefixes[UCS_CONFIG_MAX_PREFIXES]; /* that it answers to, strongest first */
    unsigned prefix_count;                         /* at least 1 */
} ucs_config_setting_t;

/* Room for a value of any type, whose size a table does not give. */
typedef struct {
    alignas(max_align_t) char bytes[4096];
} ucs_config_scratch_t;

/* Any status but UCS_OK ends the walk, which returns it. */
typedef ucs_status_t ucs_config_visit_t(const ucs_config_setting_t *setting, void *arg);

ucs_status_t ucs_config_walk(const ucs_config_field_t *fields, const char *table_prefix,
                             ucs_config_visit_t *visit, void *arg);

/* Writes env_prefix, the setting's prefix of that rank, and the field's name. Returns name. */
const char *ucs_config_setting_name(const ucs_config_setting_t *setting, unsigned rank,
                                    const char *env_prefix, char name[UCS_CONFIG_MAX_NAME]);

#endif
