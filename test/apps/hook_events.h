/* What the hook tests share: opening the library late, and a record of each thread's events. */
#ifndef SKIFF_TEST_HOOK_EVENTS_H
#define SKIFF_TEST_HOOK_EVENTS_H

#include "test.h"

#include <ucm/api/ucm.h>

#define VM_EVENTS (UCM_EVENT_VM_MAPPED | UCM_EVENT_VM_UNMAPPED)

/* Where Skiff cannot patch code, the tests ask for table hooks. */
#ifdef __x86_64__
#define CODE_IS_PATCHED true
#else
#define CODE_IS_PATCHED false
#endif
#define HOST_RELOC   "UCX_MEM_MMAP_HOOK_MODE=reloc"
#define HOST_DEFAULT (CODE_IS_PATCHED ? NULL : HOST_RELOC)

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED true
#elif defined(__has_feature)
#define SANITIZED (__has_feature(address_sanitizer) || __has_feature(thread_sanitizer))
#else
#define SANITIZED false
#endif

typedef struct {
    void *handle;
    __typeof__(&ucm_set_event_handler) set_handler;
    __typeof__(&ucm_unset_event_handler) unset_handler;
    bool is_skiff;
} hook_library_t;

/* Opens libucs, which reads the environment then, and finds libucm's calls through its handle. */
hook_library_t hook_library_open(void);

/* Runs a case in a process of its own, since hooks cannot be removed, and exits unless it passes.
 * `setting` is NULL, or a NAME=VALUE for its environment. */
void hook_run_case(const char *name, const char *setting, void (*body)(void));

/* A handler that keeps the events of the thread that it runs on. */
void record_event(ucm_event_type_t type, ucm_event_t *event, void *arg);
void forget_events(void);
size_t count_events(void);
/* How many bytes of the range lie in recorded events of that type. */
size_t bytes_in_events(ucm_event_type_t type, uintptr_t start, size_t size);

/* Fails unless exactly one such event was recorded, and returns it. A size of 0 matches any. */
#define EXPECT_EVENT(type, address, size)                                                          \
    expect_event(__FILE__, __LINE__, type, (const void *)(address), size)
const ucm_event_t *expect_event(const char *file, int line, ucm_event_type_t type,
                                const void *address, size_t size);

#endif
