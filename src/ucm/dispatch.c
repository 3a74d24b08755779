/*
 * Keeps the event handlers and calls them.
 *
 * Events are raised from inside malloc and from other libraries' hooks, so dispatch takes no lock
 * and allocates nothing. A dispatcher pins each handler by counting itself in `users` and then
 * reading `events` again; removal clears `events` and then waits for `users` to drain. Both are
 * sequentially consistent, so one side always sees the other.
 */

#include "dispatch.h"
#include "hook.h"
#include "options.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

typedef struct {
    atomic_int events; /* 0 in a free slot; storing it publishes the fields below */
    atomic_int users;
    int priority;
    uint64_t serial; /* orders handlers of equal priority */
    ucm_event_callback_t callback;
    void *arg;
} handler_t;

static handler_t handlers[UCM_MAX_HANDLERS];
static atomic_int slots_used;
static uint64_t next_serial;
static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static UCM_THREAD_LOCAL unsigned dispatch_depth;

/* The threads that held the lock or pinned a handler do not exist in a child. */
static void forget_other_threads(void)
{
    pthread_mutex_init(&table_lock, NULL);
    for (int i = 0; i < slots_used && dispatch_depth == 0; i++) {
        handlers[i].users = 0;
    }
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
    pthread_atfork(NULL, NULL, forget_other_threads);
}

ucs_status_t ucm_handler_add(int events, int priority, ucm_event_callback_t callback, void *arg)
{
    pthread_mutex_lock(&table_lock);
    int slot = 0;
    while (slot < UCM_MAX_HANDLERS && (handlers[slot].events || handlers[slot].users)) {
        slot++;
    }
    if (slot < UCM_MAX_HANDLERS) {
        handlers[slot].priority = priority;
        handlers[slot].serial = next_serial++;
        handlers[slot].callback = callback;
        handlers[slot].arg = arg;
        handlers[slot].events = events;
        if (slot == slots_used) {
            slots_used++;
        }
    }
    pthread_mutex_unlock(&table_lock);

    if (slot == UCM_MAX_HANDLERS) {
        ucm_log(UCS_LOG_LEVEL_ERROR, "the limit of %d event handlers is reached: unset one first",
                UCM_MAX_HANDLERS);
        return UCS_ERR_EXCEEDS_LIMIT;
    }
    return UCS_OK;
}

void ucm_unset_event_handler(int events, ucm_event_callback_t cb, void *arg)
{
    for (handler_t *handler = handlers; handler < handlers + slots_used; handler++) {
        pthread_mutex_lock(&table_lock);
        bool removed = handler->events && handler->callback == cb && handler->arg == arg &&
                       (atomic_fetch_and(&handler->events, ~events) & ~events) == 0;
        pthread_mutex_unlock(&table_lock);

        /* From inside a handler this would wait for itself. A reused slot has drained. */
        while (removed && dispatch_depth == 0 && handler->users && !handler->events) {
            sched_yield();
        }
    }
}

bool ucm_is_wanted(int events)
{
    for (int i = 0; i < slots_used; i++) {
        if (handlers[i].events & events) {
            return true;
        }
    }
    return false;
}

static bool runs_before(const handler_t *a, const handler_t *b)
{
    return a->priority != b->priority ? a->priority < b->priority : a->serial < b->serial;
}

/* Pins the event's handlers and lists them in calling order. */
static int pin_handlers(ucm_event_type_t type, handler_t **pinned)
{
    int count = 0;

    for (handler_t *handler = handlers; handler < handlers + slots_used; handler++) {
        if (!(handler->events & type)) {
            continue;
        }
        handler->users++;
        if (!(handler->events & type)) {
            handler->users--;
            continue;
        }
        int place = count++;
        for (; place > 0 && runs_before(handler, pinned[place - 1]); place--) {
            pinned[place] = pinned[place - 1];
        }
        pinned[place] = handler;
    }
    return count;
}

static void call_and_unpin(handler_t *handler, ucm_event_type_t type, ucm_event_t *event)
{
    if (handler->events & type) {
        handler->callback(type, event, handler->arg);
    }
    handler->users--;
}

void ucm_dispatch(ucm_event_type_t type, ucm_event_t *event, ucm_event_callback_t real_call,
                  void *real_arg)
{
    handler_t *pinned[UCM_MAX_HANDLERS];
    int error = errno;
    int next = 0;

    dispatch_depth++;
    int count = pin_handlers(type, pinned);
    for (; next < count && pinned[next]->priority < 0; next++) {
        call_and_unpin(pinned[next], type, event);
    }
    if (real_call != NULL) {
        errno = error;
        real_call(type, event, real_arg);
        error = errno;
    }
    for (; next < count; next++) {
        call_and_unpin(pinned[next], type, event);
    }
    dispatch_depth--;
    errno = error;
}

void ucm_vm_mmap(void *addr, size_t length)
{
    ucm_dispatch(UCM_EVENT_VM_MAPPED, &(ucm_event_t){.vm_mapped = {addr, length}}, NULL, NULL);
}

void ucm_vm_munmap(void *addr, size_t length)
{
    ucm_dispatch(UCM_EVENT_VM_UNMAPPED, &(ucm_event_t){.vm_unmapped = {addr, length}}, NULL, NULL);
}
