/* The part of the log that only libucs calls. */
#ifndef UCS_LOG_H
#define UCS_LOG_H

#include <ucs/debug/log_def.h>

#include <stdbool.h>

/* Sends the log to a destination of ucs_open_output. Call it before any other thread logs. */
bool ucs_log_open(const char *destination);

#endif
