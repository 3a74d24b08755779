/* Holds the settings, which libucs replaces with the user's when it is loaded too. */

#include "options.h"

#include <stdarg.h>
#include <unistd.h>

ucm_global_config_t ucm_global_opts = {
    .log_level = UCS_LOG_LEVEL_WARN,
    .enable_events = 1,
    .mmap_hook_mode = UCM_MMAP_HOOK_BISTRO,
    .cuda_hook_modes = UCS_BIT(UCM_MMAP_HOOK_BISTRO),
    .alloc_alignment = 16,
    .dlopen_process_rpath = 1,
};

void ucm_set_global_opts(const ucm_global_config_t *ucm_opts)
{
    if (ucm_opts == NULL) {
        ucm_log(UCS_LOG_LEVEL_ERROR, "ucm_set_global_opts: the options are NULL");
        return;
    }
    ucm_global_opts = *ucm_opts;
}

bool ucm_cuda_mode_allowed(ucm_mmap_hook_mode_t mode)
{
    return ucm_global_opts.enable_events && (ucm_global_opts.cuda_hook_modes & UCS_BIT(mode));
}

void ucm_log(ucs_log_level_t level, const char *format, ...)
{
    static const char *const names[] = {"FATAL", "ERROR", "WARN", "DIAG", "INFO", "DEBUG"};
    char message[512];
    va_list args;

    if (level > ucm_global_opts.log_level || level > UCS_LOG_LEVEL_DEBUG) {
        return;
    }
    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    dprintf(STDOUT_FILENO, "[%d] UCM %-5s %s\n", getpid(), names[level], message);
}
