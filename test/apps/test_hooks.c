/* Hooks can be installed while 16 threads are inside mmap, and then report every host call. */
#include "hook_events.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

#define THREADS        16
#define LIVE_ROUNDS    4
#define CHECKED_CYCLES 100
#define MAP_EVENTS     (VM_EVENTS | UCM_EVENT_MMAP | UCM_EVENT_MUNMAP)

static size_t page;
static atomic_int threads_started;
static atomic_bool installed;

static char *map(void *address, size_t size, int flags)
{
    char *memory =
        mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

    CHECK(memory != MAP_FAILED);
    return memory;
}

static char *map_and_unmap(size_t size)
{
    char *memory = map(NULL, size, 0);

    CHECK_EQ(0, munmap(memory, size));
    return memory;
}

static void *keep_mapping(void *arg)
{
    size_t size = *(size_t *)arg;

    map_and_unmap(size);
    threads_started++;
    /* Not for ever: UCX's lock lets no handler in while any thread is inside a hook. */
    for (double limit = test_now() + 1; !installed && test_now() < limit;)
        map_and_unmap(size);
    WAIT_UNTIL(installed, 0);

    for (int i = 0; i < CHECKED_CYCLES; i++) {
        forget_events();
        char *memory = map_and_unmap(size);
        EXPECT_EVENT(UCM_EVENT_MMAP, memory, size);
        EXPECT_EVENT(UCM_EVENT_VM_MAPPED, memory, size);
        EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, memory, size);
        EXPECT_EVENT(UCM_EVENT_MUNMAP, memory, size);
    }
    return NULL;
}

static void install_under_running_threads(void)
{
    pthread_t threads[THREADS];
    size_t sizes[THREADS];

    for (int i = 0; i < THREADS; i++) {
        sizes[i] = (i + 1) * page;
        CHECK_EQ(0, pthread_create(&threads[i], NULL, keep_mapping, &sizes[i]));
    }
    WAIT_UNTIL(threads_started == THREADS, 0);

    /* Opened only now, because UCX patches as it loads. */
    CHECK_EQ(UCS_OK, hook_library_open().set_handler(MAP_EVENTS, 0, record_event, NULL));
    installed = true;
    for (int i = 0; i < THREADS; i++)
        CHECK_EQ(0, pthread_join(threads[i], NULL));
}

static void check_mappings(void)
{
    char *memory = map(NULL, 4 * page, 0);

    forget_events();
    map(memory + page, page, MAP_FIXED);
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, memory + page, page);
    EXPECT_EVENT(UCM_EVENT_VM_MAPPED, memory + page, page);

    forget_events();
    CHECK_EQ(0, madvise(memory, page, MADV_RANDOM));
    CHECK_EQ(0, count_events());
    CHECK_EQ(0, madvise(memory, 2 * page, MADV_DONTNEED));
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, memory, 2 * page);

    forget_events();
    char *moved = mremap(memory, page, 64 * page, MREMAP_MAYMOVE);
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, memory, page);
    EXPECT_EVENT(UCM_EVENT_VM_MAPPED, moved, 64 * page);
}

static void check_segments(void)
{
    int id = shmget(IPC_PRIVATE, 3 * page, 0600);
    CHECK(id >= 0);

    forget_events();
    void *segment = shmat(id, NULL, 0);
    CHECK_EQ(0, shmctl(id, IPC_RMID, NULL));
    EXPECT_EVENT(UCM_EVENT_VM_MAPPED, segment, 3 * page);
    CHECK_EQ(0, shmdt(segment));
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, segment, 3 * page);
}

static void check_heap_end(void)
{
    forget_events();
    char *start = sbrk((intptr_t)(3 * page));
    sbrk(-(intptr_t)page);
    CHECK_EQ(0, brk(start));
    EXPECT_EVENT(UCM_EVENT_VM_MAPPED, start, 3 * page);
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, start + 2 * page, page);
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, start, 2 * page);
}

static void report_each_call(void)
{
    hook_library_t library = hook_library_open();

    CHECK_EQ(UCS_OK, library.set_handler(VM_EVENTS, 0, record_event, NULL));
    check_mappings();
    check_segments();
    check_heap_end();

    library.unset_handler(VM_EVENTS, record_event, NULL);
    forget_events();
    map_and_unmap(page);
    CHECK_EQ(0, count_events());
}

static void check_block(size_t size)
{
    forget_events();
    void *volatile block = malloc(size);
    CHECK(block != NULL);
    uintptr_t second_half = (uintptr_t)block + size / 2;
    CHECK_EQ(page, bytes_in_events(UCM_EVENT_VM_MAPPED, second_half, page));
    free(block);
    CHECK_EQ(page, bytes_in_events(UCM_EVENT_VM_UNMAPPED, second_half, page));
}

static bool is_in_a_library(void *function, const char *name)
{
    Dl_info info;
    return dladdr(function, &info) && strstr(info.dli_fname, name) != NULL;
}

/* The C library calls its own mmap and brk directly, past any table. */
static void report_malloc(void)
{
    CHECK_EQ(UCS_OK, hook_library_open().set_handler(VM_EVENTS, 0, record_event, NULL));
    if (!is_in_a_library(malloc, "/libc.so")) {
        puts("not checked: malloc is not the C library's");
        return;
    }
    CHECK_EQ(1, mallopt(M_MMAP_THRESHOLD, 16 << 20));
    check_block(32 << 20); /* a mapping of its own */
    check_block(8 << 20);  /* the end of the heap */
}

static void refuse_handlers(void)
{
    CHECK_EQ(UCS_ERR_UNSUPPORTED,
             hook_library_open().set_handler(VM_EVENTS, 0, record_event, NULL));
    map_and_unmap(page);
    CHECK_EQ(0, count_events());
}

int main(void)
{
    page = getpagesize();
    hook_run_case("refuse handlers", "UCX_MEM_MMAP_HOOK_MODE=none", refuse_handlers);
    hook_run_case("refuse handlers", "UCX_MEM_EVENTS=n", refuse_handlers);
    if (is_in_a_library(mmap, ".so")) {
        hook_run_case("report each call", HOST_RELOC, report_each_call);
        hook_run_case("install under running threads", HOST_RELOC, install_under_running_threads);
    } else {
        puts("not checked: reloc mode, since a sanitizer has put mmap inside this program");
    }
    if (!CODE_IS_PATCHED) {
        puts("not checked: Skiff patches code on x86-64 only");
        return TEST_PASSED;
    }
    hook_run_case("report each call", NULL, report_each_call);
    hook_run_case("report malloc", NULL, report_malloc);
    for (int i = 0; i < LIVE_ROUNDS; i++)
        hook_run_case("install under running threads", NULL, install_under_running_threads);
    return TEST_PASSED;
}
