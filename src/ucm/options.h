/* The library's settings and its log, which cannot use libucs: that library depends on this one. */

#ifndef UCM_OPTIONS_H
#define UCM_OPTIONS_H

#include <ucm/api/ucm.h>

#include <stdbool.h>

bool ucm_cuda_mode_allowed(ucm_mmap_hook_mode_t mode);

/* Writes one line to standard output, if the level is enabled. */
void ucm_log(ucs_log_level_t level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
