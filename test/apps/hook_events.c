/* Opens the library for the hook tests, and records and checks their events. */
#include "hook_events.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#define MAX_RECORDS 256

typedef struct {
    ucm_event_type_t type;
    uintptr_t address;
    size_t size;
    ucm_event_t event;
} record_t;

static _Thread_local record_t records[MAX_RECORDS];
/* Volatile, since the C library declares that its memory calls never call back. */
static _Thread_local volatile size_t record_count;

/* By path where there is one: a sanitizer's dlopen ignores the program's run path. */
static void *open_libucs(void)
{
    const char *folders = getenv("SKIFF_TEST_LIBDIRS");
    char path[PATH_MAX];

    for (; folders != NULL && *folders != '\0'; folders += strspn(folders, ":")) {
        int length = (int)strcspn(folders, ":");
        snprintf(path, sizeof(path), "%.*s/libucs.so.0", length, folders);
        void *handle = dlopen(path, RTLD_NOW);
        if (handle != NULL)
            return handle;
        folders += length;
    }
    return dlopen("libucs.so.0", RTLD_NOW);
}

hook_library_t hook_library_open(void)
{
    hook_library_t library = {.handle = open_libucs()};

    if (library.handle == NULL)
        FAIL("cannot open libucs: %s", dlerror());
    test_confirm_library("libucs");
    test_confirm_library("libucm");
    *(void **)&library.set_handler = dlsym(library.handle, "ucm_set_event_handler");
    *(void **)&library.unset_handler = dlsym(library.handle, "ucm_unset_event_handler");
    CHECK(library.set_handler != NULL && library.unset_handler != NULL);
    library.is_skiff = dlsym(library.handle, "skiff_ucm_driver_epoch") != NULL;
    return library;
}

typedef struct {
    const char *setting;
    void (*body)(void);
} case_t;

static void run_in_child(int rank, void *arg)
{
    const case_t *test = arg;

    (void)rank;
    if (test->setting != NULL)
        CHECK_EQ(0, putenv((char *)test->setting));
    test->body();
}

void hook_run_case(const char *name, const char *setting, void (*body)(void))
{
    printf("case: %s%s%s\n", name, setting ? ", with " : "", setting ? setting : "");
    int verdict = test_run_processes(1, run_in_child, &(case_t){setting, body});
    if (verdict != TEST_PASSED)
        exit(verdict);
}

void record_event(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    const void *address = event->vm_mapped.address; /* so do the GPU's events begin */
    size_t size = event->vm_mapped.size;

    (void)arg;
    if (type == UCM_EVENT_MMAP) {
        address = event->mmap.result;
        size = event->mmap.size;
    } else if (type == UCM_EVENT_MUNMAP) {
        address = event->munmap.address;
        size = event->munmap.size;
    } else if (type == UCM_EVENT_MADVISE) {
        address = event->madvise.addr;
        size = event->madvise.length;
    }
    if (record_count < MAX_RECORDS)
        records[record_count++] = (record_t){type, (uintptr_t)address, size, *event};
}

void forget_events(void)
{
    record_count = 0;
}

size_t count_events(void)
{
    return record_count;
}

size_t bytes_in_events(ucm_event_type_t type, uintptr_t start, size_t size)
{
    size_t total = 0;

    for (const record_t *record = records; record < records + record_count; record++) {
        uintptr_t from = record->address > start ? record->address : start;
        uintptr_t end = record->address + record->size;
        uintptr_t to = end < start + size ? end : start + size;
        total += record->type == type && to > from ? to - from : 0;
    }
    return total;
}

const ucm_event_t *expect_event(const char *file, int line, ucm_event_type_t type,
                                const void *address, size_t size)
{
    const ucm_event_t *found = NULL;
    size_t count = record_count;
    int matches = 0;

    for (const record_t *record = records; record < records + count; record++) {
        if (record->type == type && record->address == (uintptr_t)address &&
            (size == 0 || record->size == size)) {
            found = &record->event;
            matches++;
        }
    }
    if (matches == 1)
        return found;
    for (const record_t *record = records; record < records + count; record++)
        printf("got event %#x: %#lx, %zu bytes\n", record->type, record->address, record->size);
    test_fail(file, line, "expected one event %#x for %p, %zu bytes, but got %d", type, address,
              size, matches);
}
