/*
 * Private to Skiff: knows when a stream is being captured into a CUDA graph. Asking whether a
 * whole context is idle ruins any such capture, on any thread, and CUDA cannot tell of one.
 */

#ifndef UCM_CAPTURES_H
#define UCM_CAPTURES_H

#include <stdbool.h>

/* Hooks the loaded driver's capture calls, once, if the settings allow it. */
void skiff_ucm_watch_captures(void);

/* True if there is surely no capture. None then begins until skiff_ucm_allow_captures. */
bool skiff_ucm_exclude_captures(void);
void skiff_ucm_allow_captures(void);

#endif
