/* A handler set through the libucs handle gets unmap events, and dlclose leaves the process sound.
 */
#include "hook_events.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (1 << 20)

static void *map(void)
{
    void *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    CHECK(memory != MAP_FAILED);
    return memset(memory, 1, SIZE);
}

static void unmap(void *memory)
{
    forget_events();
    CHECK_EQ(0, munmap(memory, SIZE));
    CHECK(msync(memory, SIZE, MS_ASYNC) == -1 && errno == ENOMEM); /* really gone */
}

static void open_and_close(void)
{
    hook_library_t library = hook_library_open();

    CHECK_EQ(UCS_OK, library.set_handler(UCM_EVENT_VM_UNMAPPED, 0, record_event, NULL));
    void *first = map();
    void *second = map();
    void *volatile block = malloc(64 * SIZE);
    CHECK(block != NULL);

    unmap(first);
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, first, SIZE);

    library.unset_handler(UCM_EVENT_VM_UNMAPPED, record_event, NULL);
    CHECK_EQ(0, dlclose(library.handle));

    /* These calls still pass through the hooks, whose code must not have gone with the handle. */
    unmap(second);
    free(block);
    unmap(map());
    CHECK_EQ(0, count_events());
}

static void open_and_close_twice(void)
{
    open_and_close();
    open_and_close();
}

int main(void)
{
    hook_run_case("open and close twice", HOST_DEFAULT, open_and_close_twice);
    return TEST_PASSED;
}
