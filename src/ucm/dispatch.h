/* The table of event handlers. */

#ifndef UCM_DISPATCH_H
#define UCM_DISPATCH_H

#include <ucm/api/ucm.h>

#include <stdbool.h>

#define UCM_MAX_HANDLERS 64

ucs_status_t ucm_handler_add(int events, int priority, ucm_event_callback_t callback, void *arg);

/* Whether any handler wants one of these events. */
bool ucm_is_wanted(int events);

/*
 * Runs the event's handlers, with `real_call` (if any) just before those of priority 0. The errno
 * that comes out is the real call's, whatever later handlers do.
 */
void ucm_dispatch(ucm_event_type_t type, ucm_event_t *event, ucm_event_callback_t real_call,
                  void *real_arg);

#endif
