/* The process-wide settings, and the little that libucs does when it is loaded and at exit. */
#include <ucm/api/ucm.h>
#include <ucs/config/sources.h>
#include <ucs/debug/log.h>
#include <ucs/profile/profile_defs.h>
#include <ucs/sys/string.h>

/* These values serve until the tables have been read. */
ucs_global_opts_t ucs_global_opts = {
    .log_component = {.log_level = UCS_LOG_LEVEL_WARN, .name = "UCX"},
    .memtrack_limit = UCS_MEMUNITS_INF,
};

/* clang-format off */
static ucs_config_field_t changeable_fields[] = {
    {"LOG_LEVEL", "warn", "The most verbose level that is logged.",
     offsetof(ucs_global_opts_t, log_component), UCS_CONFIG_TYPE_LOG_COMP},
    {"WARN_UNUSED_ENV_VARS", "y", "Warn of UCX_ names that are no setting.",
     offsetof(ucs_global_opts_t, warn_unused_env_vars), UCS_CONFIG_TYPE_BOOL},
    {"MEMTRACK_LIMIT", "inf", "The most tracked memory that the process may hold.",
     offsetof(ucs_global_opts_t, memtrack_limit), UCS_CONFIG_TYPE_MEMUNITS},
    {0}};

static ucs_config_field_t global_fields[] = {
    {"", "", NULL, 0, UCS_CONFIG_TYPE_TABLE(changeable_fields)},
    {"LOG_FILE", "",
     "A file to append the log to, or stderr. Empty means standard output.\n"
     "In file names, %h is the host, %p the process id and %e the program.",
     offsetof(ucs_global_opts_t, log_file), UCS_CONFIG_TYPE_STRING},
    {"MEMTRACK_DEST", "", "Where to report tracked memory at exit: stdout, stderr or file:NAME.",
     offsetof(ucs_global_opts_t, memtrack_dest), UCS_CONFIG_TYPE_STRING},
    {"PROFILE_MODE", "",
     "What the profiling macros keep: totals (accum), each event (log), or nothing if empty.",
     offsetof(ucs_global_opts_t, profile_mode), UCS_CONFIG_TYPE_BITMAP(ucs_profile_mode_names)},
    {"PROFILE_FILE", "ucx_%h_%p.prof", "The file that the profile is written to at exit.",
     offsetof(ucs_global_opts_t, profile_file), UCS_CONFIG_TYPE_STRING},
    {"PROFILE_LOG_SIZE", "4M", "Memory for each thread's events. New ones replace the oldest.",
     offsetof(ucs_global_opts_t, profile_log_size), UCS_CONFIG_TYPE_MEMUNITS},
    {0}};

static const char *const hook_modes[] = {
    [UCM_MMAP_HOOK_NONE] = "none", [UCM_MMAP_HOOK_RELOC] = "reloc",
    [UCM_MMAP_HOOK_BISTRO] = "bistro", [UCM_MMAP_HOOK_LAST] = NULL};

static ucs_config_field_t hook_fields[] = {
    {"LOG_LEVEL", "warn", "The most verbose level that the memory hooks log.",
     offsetof(ucm_global_config_t, log_level), UCS_CONFIG_TYPE_ENUM(ucs_log_level_names)},
    {"EVENTS", "y", "Allow memory hooks. Transfers are correct without them.",
     offsetof(ucm_global_config_t, enable_events), UCS_CONFIG_TYPE_BOOL},
    {"MMAP_HOOK_MODE", "bistro",
     "How to hook mmap and its relatives: patch their code (bistro) or import tables (reloc).",
     offsetof(ucm_global_config_t, mmap_hook_mode), UCS_CONFIG_TYPE_ENUM(hook_modes)},
    {"CUDA_HOOK_MODE", "bistro",
     "How to hook CUDA's allocators. reloc misses a statically linked CUDA runtime.",
     offsetof(ucm_global_config_t, cuda_hook_modes), UCS_CONFIG_TYPE_BITMAP(hook_modes)},
    {0}};
/* clang-format on */

UCS_CONFIG_REGISTER_TABLE(global_fields, "UCS global", NULL, ucs_global_opts_t,
                          &ucs_config_global_list)
UCS_CONFIG_REGISTER_TABLE(hook_fields, "UCM", "MEM_", ucm_global_config_t, &ucs_config_global_list)

ucs_status_t ucs_global_opts_set_value(const char *name, const char *value)
{
    ucs_status_t status =
        ucs_config_parser_set_value(&ucs_global_opts, changeable_fields, NULL, name, value);

    if (status == UCS_ERR_NO_ELEM && (ucs_config_parser_has_field(global_fields, NULL, name) ||
                                      ucs_config_parser_has_field(hook_fields, "MEM_", name))) {
        ucs_error("UCX_%s is read at start-up: set it in the environment or in ucx.conf", name);
        return UCS_ERR_INVALID_PARAM;
    }
    return status;
}

ucs_status_t ucs_global_opts_get_value(const char *name, char *value, size_t max)
{
    return ucs_config_parser_get_value(&ucs_global_opts, global_fields, name, value, max);
}

void ucs_global_opts_print(FILE *stream, ucs_config_print_flags_t print_flags)
{
    ucs_config_parser_print_opts(stream, "Global configuration", &ucs_global_opts, global_fields,
                                 NULL, UCS_DEFAULT_ENV_PREFIX, print_flags, NULL);
}

static bool read_table(void *opts, ucs_config_global_list_entry_t *entry)
{
    return ucs_config_parser_set_default_values(opts, entry->table) == UCS_OK &&
           ucs_config_apply_sources(opts, entry, UCS_DEFAULT_ENV_PREFIX);
}

UCS_F_CTOR static void load(void)
{
    ucs_global_opts_t *opts = &ucs_global_opts;
    ucm_global_config_t hook_opts = ucm_global_opts;
    bool valid = ucs_config_read_files();

    valid &= read_table(opts, UCS_CONFIG_GET_TABLE(global_fields));
    if (opts->log_file && *opts->log_file) {
        valid &= ucs_log_open(opts->log_file);
    }
    valid &= read_table(&hook_opts, UCS_CONFIG_GET_TABLE(hook_fields));
    ucm_set_global_opts(&hook_opts);
    valid &= ucs_profile_init((unsigned)opts->profile_mode, opts->profile_file,
                              opts->profile_log_size, &ucs_profile_default_ctx) == UCS_OK;
    ucs_config_load_failed = !valid;
}

/* Nothing is freed, because other threads may still be running. */
UCS_F_DTOR static void finish(void)
{
    ucs_profile_dump(ucs_profile_default_ctx);
    ucs_log_flush();
}
