/* Answers a client's request for events: installs hooks, or relies on the client's own. */

#include "cuda_events.h"
#include "dispatch.h"
#include "host_events.h"
#include "options.h"

#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#define ALL_EVENTS (UCM_CALL_EVENTS | UCM_VM_EVENTS | UCM_CUDA_EVENTS)
#define ALL_FLAGS  (UCM_EVENT_FLAG_NO_INSTALL | UCM_EVENT_FLAG_EXISTING_ALLOC)

static atomic_int external_events;

void ucm_set_external_event(int events)
{
    external_events |= events;
}

void ucm_unset_external_event(int events)
{
    external_events &= ~events;
}

static bool events_are_enabled(void)
{
    if (!ucm_global_opts.enable_events) {
        ucm_log(UCS_LOG_LEVEL_DIAG, "no memory events: UCX_MEM_EVENTS is off");
    }
    return ucm_global_opts.enable_events;
}

ucs_status_t ucm_set_event_handler(int events, int priority, ucm_event_callback_t cb, void *arg)
{
    int hooked_events = events & UCM_EVENT_FLAG_NO_INSTALL ? 0 : events & ~external_events;

    if (cb == NULL) {
        ucm_log(UCS_LOG_LEVEL_ERROR, "ucm_set_event_handler: the callback is NULL");
        return UCS_ERR_INVALID_PARAM;
    }
    if (events & ~(ALL_EVENTS | ALL_FLAGS)) {
        ucm_log(UCS_LOG_LEVEL_ERROR, "ucm_set_event_handler: unknown event bits %#x",
                events & ~(ALL_EVENTS | ALL_FLAGS));
        return UCS_ERR_INVALID_PARAM;
    }
    if (!(events & ALL_EVENTS)) {
        return UCS_OK;
    }

    ucs_status_t status =
        events_are_enabled() ? ucm_host_install(hooked_events) : UCS_ERR_UNSUPPORTED;
    if (status == UCS_OK && (hooked_events & UCM_CUDA_EVENTS)) {
        status = ucm_cuda_install();
    }
    if (status == UCS_OK) {
        status = ucm_handler_add(events & ALL_EVENTS, priority, cb, arg);
    }
    if (status == UCS_OK && (events & UCM_EVENT_FLAG_EXISTING_ALLOC) &&
        (events & UCM_EVENT_MEM_TYPE_ALLOC)) {
        ucm_cuda_report_existing(cb, arg);
    }
    return status;
}

/* The events that this thread has raised. Volatile, as the C library's calls are declared leaves.
 */
static UCM_THREAD_LOCAL volatile int events_seen;

static void note_event(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    (void)event, (void)arg;
    events_seen |= (int)type;
}

ucs_status_t ucm_test_external_events(int events)
{
    /* These two are the only ones that a program has a call to report. */
    int expected = events & external_events & UCM_VM_EVENTS;

    if (expected == 0) {
        return UCS_OK;
    }
    /* The argument tells this handler from that of a test on another thread. */
    ucs_status_t status = ucm_handler_add(expected, 0, note_event, &expected);
    if (status != UCS_OK) {
        return status;
    }
    events_seen = 0;
    void *page = mmap(NULL, getpagesize(), PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page != MAP_FAILED) {
        munmap(page, getpagesize());
    }
    ucm_unset_event_handler(expected, note_event, &expected);
    return events_seen == expected ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

ucs_status_t ucm_test_events(int events)
{
    /* Hooks come on first use, and installing them tests them. */
    return events_are_enabled() ? ucm_host_install(events & ~external_events) : UCS_ERR_UNSUPPORTED;
}
