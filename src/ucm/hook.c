/*
 * Gives each hook an address of its own, and keeps the record of what is patched.
 *
 * A constructor may ask for events while its thread holds the loader's lock, so nothing here calls
 * the loader with `patch_lock` held.
 */

#include "hook.h"
#include "entry_patch.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_HOOKS 96

typedef struct {
    const ucm_hook_spec_t *spec;
    void *original;
    ucm_entry_patch_t patch; /* zero in a hook that sits in table slots */
} hook_t;

static hook_t hooks[MAX_HOOKS];
static unsigned hook_count;
static pthread_mutex_t patch_lock = PTHREAD_MUTEX_INITIALIZER;

/* The spec that this thread is testing. Its hook clears it. */
static UCM_THREAD_LOCAL const ucm_hook_spec_t *volatile awaited_spec;

__attribute__((noinline)) static long enter(long a, long b, long c, long d, long e, long f,
                                            const hook_t *hook, void *caller)
{
    /* Pairs with add_hook. The patch itself orders the two, but not in a way that C knows. */
    const ucm_hook_spec_t *spec = __atomic_load_n(&hook->spec, __ATOMIC_ACQUIRE);

    /* Specs that differ only in name, as mmap and mmap64 do, may share one function. */
    if (awaited_spec != NULL && awaited_spec->handler == spec->handler &&
        awaited_spec->kind == spec->kind) {
        awaited_spec = NULL;
        return -1;
    }
    return spec->handler(&(ucm_call_t){spec->kind, hook->original, caller, {a, b, c, d, e, f}});
}

/* A thunk is the address of a hook. They are numbered in octal, to suit token pasting. */
/* clang-format off */
#define EIGHT(X, n)   X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_THUNK(X) EIGHT(X, 00) EIGHT(X, 01) EIGHT(X, 02) EIGHT(X, 03) EIGHT(X, 04)  \
                      EIGHT(X, 05) EIGHT(X, 06) EIGHT(X, 07) EIGHT(X, 010) EIGHT(X, 011) \
                      EIGHT(X, 012) EIGHT(X, 013)
#define DEFINE_THUNK(n)                                                         \
    static long thunk_##n(long a, long b, long c, long d, long e, long f)       \
    {                                                                           \
        return enter(a, b, c, d, e, f, &hooks[n], __builtin_return_address(0)); \
    }
#define LIST_THUNK(n) thunk_##n,

EACH_THUNK(DEFINE_THUNK)
static const ucm_function_t thunks[MAX_HOOKS] = {EACH_THUNK(LIST_THUNK)};
/* clang-format on */

static void reset_lock(void)
{
    pthread_mutex_init(&patch_lock, NULL);
}

__attribute__((constructor)) static void prepare_for_fork(void)
{
    pthread_atfork(NULL, NULL, reset_lock);
}

static void *add_hook(const ucm_hook_spec_t *spec, void *original)
{
    hooks[hook_count].original = original;
    __atomic_store_n(&hooks[hook_count].spec, spec, __ATOMIC_RELEASE);
    return (void *)thunks[hook_count++];
}

bool ucm_hook_is_reached(const ucm_hook_spec_t *spec, void *function)
{
    /* Zero is a valid segment id. To all the others it means no address or no size. */
    long first = strcmp(spec->name, "shmat") == 0 ? -1 : 0;

    awaited_spec = spec;
    ((ucm_function_t)function)(first, 0, 0, 0, 0, 0);
    bool reached = awaited_spec == NULL;
    awaited_spec = NULL;
    return reached;
}

static const char *patch_entry(const ucm_hook_spec_t *spec, void *function, size_t size)
{
    /* Another patcher, such as Open MPI's, may have written over an earlier patch of ours. */
    for (const hook_t *hook = hooks; hook < hooks + hook_count; hook++) {
        if (hook->patch.function == function && ucm_entry_patch_is_intact(&hook->patch)) {
            return NULL;
        }
    }
    if (hook_count == MAX_HOOKS) {
        return "too many hooks are installed";
    }

    ucm_entry_patch_t *patch = &hooks[hook_count].patch;
    const char *refusal = ucm_entry_patch_prepare(patch, function, size, thunks[hook_count]);
    if (refusal != NULL) {
        return refusal;
    }
    add_hook(spec, patch->trampoline);
    if (!ucm_entry_patch_switch(patch, true)) {
        return "the system does not let its code be written";
    }
    if (!ucm_hook_is_reached(spec, function)) {
        ucm_entry_patch_switch(patch, false);
        return "the patch had no effect, as under an emulator that caches code";
    }
    return NULL;
}

const char *ucm_hook_entry(const ucm_hook_spec_t *spec, void *function)
{
    const ElfW(Sym) *symbol = NULL;
    Dl_info info;

    const char *refusal = ucm_entry_patch_init();
    if (refusal != NULL) {
        return refusal;
    }
    if (!dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) || symbol == NULL ||
        symbol->st_size == 0) {
        return "its size is unknown";
    }
    pthread_mutex_lock(&patch_lock);
    refusal = patch_entry(spec, function, symbol->st_size);
    pthread_mutex_unlock(&patch_lock);
    return refusal;
}

static bool leads_to(const void *function, const ucm_hook_spec_t *spec)
{
    for (unsigned i = 0; i < hook_count; i++) {
        if (function == (void *)thunks[i]) {
            return hooks[i].spec == spec || leads_to(hooks[i].original, spec);
        }
    }
    return false;
}

/* Slots with the same target share a hook. */
static void *thunk_for(const ucm_hook_spec_t *spec, void *target)
{
    for (unsigned i = 0; i < hook_count; i++) {
        if (hooks[i].spec == spec && hooks[i].original == target) {
            return (void *)thunks[i];
        }
    }
    return hook_count < MAX_HOOKS ? add_hook(spec, target) : NULL;
}

static bool patch_slot(const ucm_hook_spec_t *spec, void **slot, void *seen, void *target)
{
    /* A lazy binding or another hook may have come in since the caller looked. */
    for (; !leads_to(target, spec); target = seen) {
        void *thunk = thunk_for(spec, target);
        if (thunk == NULL) {
            return false;
        }
        if (__atomic_compare_exchange_n(slot, &seen, thunk, false, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST)) {
            break;
        }
    }
    return true;
}

bool ucm_hook_slot(const ucm_hook_spec_t *spec, void **slot, void *seen, void *target, bool sealed)
{
    char *page = (char *)slot - (uintptr_t)slot % getpagesize();

    pthread_mutex_lock(&patch_lock);
    bool patched = leads_to(seen, spec);
    if (!patched && (!sealed || mprotect(page, 1, PROT_READ | PROT_WRITE) == 0)) {
        patched = patch_slot(spec, slot, seen, target);
        if (sealed) {
            mprotect(page, 1, PROT_READ);
        }
    }
    pthread_mutex_unlock(&patch_lock);
    return patched;
}
