/* Chooses and installs the hooks that host events need. */

#include "got.h"
#include "host_events.h"
#include "options.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <stdatomic.h>

/*
 * The C library, if ThreadSanitizer is present. It releases a thread's stack after the sanitizer
 * has dropped that thread, when a handler built with the sanitizer would crash. As malloc is then
 * not the C library's, its own calls can all go unreported.
 */
static _Atomic(const struct link_map *) unreported_library;

static long report(ucm_call_t *call)
{
    const struct link_map *library = unreported_library;

    /* A library's code lies below its dynamic section. */
    if (library != NULL && (uintptr_t)call->caller >= library->l_addr &&
        (uintptr_t)call->caller < (uintptr_t)library->l_ld) {
        return ucm_call_original(call);
    }
    return ucm_host_report(call);
}

static const ucm_hook_spec_t specs[] = {
    {"mmap", report, UCM_EVENT_MMAP},       {"mmap64", report, UCM_EVENT_MMAP},
    {"munmap", report, UCM_EVENT_MUNMAP},   {"mremap", report, UCM_EVENT_MREMAP},
    {"shmat", report, UCM_EVENT_SHMAT},     {"shmdt", report, UCM_EVENT_SHMDT},
    {"madvise", report, UCM_EVENT_MADVISE}, {"brk", report, UCM_EVENT_BRK},
    {"sbrk", report, UCM_EVENT_SBRK},
};

/* The calls that can raise the events. */
static int calls_behind(int events)
{
    int calls = events & UCM_CALL_EVENTS;

    if (events & UCM_EVENT_VM_MAPPED) {
        calls |= UCM_CALL_EVENTS & ~(UCM_EVENT_MUNMAP | UCM_EVENT_SHMDT | UCM_EVENT_MADVISE);
    }
    return events & UCM_EVENT_VM_UNMAPPED ? UCM_CALL_EVENTS : calls;
}

static bool hook_tables(const ucm_hook_spec_t *spec)
{
    bool hooked = ucm_got_hook_everywhere(spec, 1);
    if (!hooked) {
        ucm_log(UCS_LOG_LEVEL_WARN, "cannot hook the imports of %s", spec->name);
    }
    return hooked;
}

static bool hook_code(const ucm_hook_spec_t *spec, void *libc)
{
    void *function = dlsym(libc, spec->name);
    void *foremost = dlsym(RTLD_DEFAULT, spec->name);

    const char *refusal = ucm_hook_entry(spec, function);
    if (refusal != NULL) {
        ucm_log(UCS_LOG_LEVEL_WARN,
                "cannot hook %s: %s. UCX_MEM_MMAP_HOOK_MODE=reloc catches all calls but the C "
                "library's own",
                spec->name, refusal);
        return false;
    }
    /* A sanitizer's wrapper passes the call on, but tcmalloc's makes the system call itself. */
    return foremost == function || ucm_hook_is_reached(spec, foremost) ||
           ucm_hook_entry(spec, foremost) == NULL || hook_tables(spec);
}

ucs_status_t ucm_host_install(int events)
{
    ucm_mmap_hook_mode_t mode = ucm_global_opts.mmap_hook_mode;
    int calls = calls_behind(events);
    bool hooked = true;

    if (calls == 0) {
        return UCS_OK;
    }
    if (mode != UCM_MMAP_HOOK_BISTRO && mode != UCM_MMAP_HOOK_RELOC) {
        ucm_log(UCS_LOG_LEVEL_DIAG, "no host events: UCX_MEM_MMAP_HOOK_MODE is none");
        return UCS_ERR_UNSUPPORTED;
    }

    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    if (dlsym(RTLD_DEFAULT, "__tsan_init") != NULL) {
        unreported_library = libc; /* in glibc a handle is a link map */
    }
    for (const ucm_hook_spec_t *spec = specs; hooked && spec < specs + UCM_COUNT(specs); spec++) {
        if (spec->kind & calls) {
            hooked = mode == UCM_MMAP_HOOK_RELOC ? hook_tables(spec) : hook_code(spec, libc);
        }
    }
    return hooked ? UCS_OK : UCS_ERR_UNSUPPORTED;
}
