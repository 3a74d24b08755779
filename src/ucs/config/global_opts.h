/* The process-wide settings, read when libucs is loaded. */
#ifndef UCS_CONFIG_GLOBAL_OPTS_H
#define UCS_CONFIG_GLOBAL_OPTS_H

#include <ucs/config/types.h>
#include <ucs/stats/stats_fwd.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>

#include <stdio.h>

BEGIN_C_DECLS

typedef struct ucs_arch_global_opts {
#ifdef __x86_64__
    size_t builtin_memcpy_min, builtin_memcpy_max, nt_buffer_transfer_min, nt_dest_threshold;
#else
    char dummy;
#endif
} ucs_arch_global_opts_t;

/* The layout is UCX's. Skiff uses the fields that name a setting; the others stay zero. */
typedef struct {
    ucs_log_component_config_t log_component; /* UCX_LOG_LEVEL */
    char *log_file;                           /* UCX_LOG_FILE */
    size_t log_file_size;
    unsigned log_file_rotate;
    size_t log_buffer_size, log_data_size;
    int log_print_enable, mpool_fifo;
    uint64_t handle_errors;
    UCS_CONFIG_ARRAY_FIELD(int, signals) error_signals;
    char *error_mail_to, *error_mail_footer, *gdb_command;
    unsigned debug_signo;
    ucs_log_level_t log_level_trigger;
    int warn_unused_env_vars; /* UCX_WARN_UNUSED_ENV_VARS */
    ucs_ternary_auto_value_t enable_memtype_cache;
    char *stats_dest, *stats_trigger, *tuning_path;
    size_t perf_stall_loops;
    unsigned async_signo;
    char *memtrack_dest;     /* UCX_MEMTRACK_DEST */
    size_t memtrack_limit;   /* UCX_MEMTRACK_LIMIT */
    uint64_t profile_mode;   /* UCX_PROFILE_MODE */
    char *profile_file;      /* UCX_PROFILE_FILE */
    size_t profile_log_size; /* UCX_PROFILE_LOG_SIZE */
    ucs_config_names_array_t stats_filter;
    ucs_stats_formats_t stats_format;
    ucs_config_names_array_t topo_prio;
    int vfs_enable;
    char *vfs_sock_path;
    unsigned rcache_check_pfn;
    char *module_dir;
    ucs_log_level_t module_log_level;
    ucs_config_allow_list_t modules;
    ucs_config_names_array_t plugin_path;
    ucs_arch_global_opts_t arch;
    int vfs_thread_affinity;
    size_t rcache_stat_min, rcache_stat_max;
    struct {
        ucs_sys_dev_distance_t phb, node, sys;
    } dist;
} ucs_global_opts_t;

extern ucs_global_opts_t ucs_global_opts;

/* Names have no "UCX_". UCS_ERR_NO_ELEM means that no global setting has the name. */
ucs_status_t ucs_global_opts_set_value(const char *name, const char *value);
ucs_status_t ucs_global_opts_get_value(const char *name, char *value, size_t max);
void ucs_global_opts_print(FILE *stream, ucs_config_print_flags_t print_flags);

END_C_DECLS

#endif
