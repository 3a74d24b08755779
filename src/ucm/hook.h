/*
 * Hooks: handlers that stand in for other libraries' functions.
 *
 * Every function that we intercept takes at most six integers or pointers and returns one, all in
 * registers, so one signature serves them all. A narrower argument has junk in its upper bits.
 * Hooks are never removed.
 */

#ifndef UCM_HOOK_H
#define UCM_HOOK_H

#include <stdbool.h>
#include <stddef.h>

/* Any other model may allocate on a thread's first access, which can be from inside malloc. */
#define UCM_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define UCM_COUNT(array) (sizeof(array) / sizeof((array)[0]))

typedef long (*ucm_function_t)(long, long, long, long, long, long);

typedef struct {
    int kind;       /* from the spec */
    void *original; /* does what the function did before this hook */
    void *caller;   /* the return address */
    long args[6];
} ucm_call_t;

/* What to intercept. Its address is its identity, so it must be static. */
typedef struct {
    const char *name;
    long (*handler)(ucm_call_t *call);
    int kind; /* lets one handler serve several functions */
} ucm_hook_spec_t;

static inline long ucm_call_original(const ucm_call_t *call)
{
    const long *args = call->args;
    return ((ucm_function_t)call->original)(args[0], args[1], args[2], args[3], args[4], args[5]);
}

/*
 * Patches the code of an exported function, unless that is done already, and tests the patch.
 * Returns NULL, or the reason for refusing.
 */
const char *ucm_hook_entry(const ucm_hook_spec_t *spec, void *function);

/*
 * Puts a hook in front of `target` in a table slot that holds `seen`, unless the slot leads to the
 * spec's hook already. `sealed` says that the slot's page is read-only.
 */
bool ucm_hook_slot(const ucm_hook_spec_t *spec, void **slot, void *seen, void *target, bool sealed);

/*
 * Whether a call of `function` arrives at one of the spec's hooks, which then fails it. If it does
 * not, the function runs with arguments that make it do nothing.
 */
bool ucm_hook_is_reached(const ucm_hook_spec_t *spec, void *function);

#endif
