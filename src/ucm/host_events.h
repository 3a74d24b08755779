/* The events of the C library's memory calls. */

#ifndef UCM_HOST_EVENTS_H
#define UCM_HOST_EVENTS_H

#include "hook.h"

#include <ucm/api/ucm.h>

#define UCM_CALL_EVENTS (UCM_EVENT_BRK * 2 - 1)
#define UCM_VM_EVENTS   (UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED)

/* Makes a call, whose kind is its event type, and raises its events around it. */
long ucm_host_report(ucm_call_t *call);

/* Installs the hooks that the host events in the mask need, or checks that they still work. */
ucs_status_t ucm_host_install(int events);

#endif
