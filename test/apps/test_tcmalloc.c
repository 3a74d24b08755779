/* With tcmalloc as the allocator, traffic works, and the memory that it releases raises events. */
#include "hook_events.h"
#include "peer.h"

#include <gperftools/malloc_extension_c.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define SIZE (32 << 20)

static void check_release(ucm_event_type_t type)
{
    void *volatile block = malloc(SIZE);

    CHECK(block != NULL);
    CHECK_EQ(MallocExtension_kOwned, MallocExtension_GetOwnership(block));
    memset(block, 1, SIZE);
    uintptr_t address = (uintptr_t)block;

    MallocExtension_ReleaseFreeMemory();
    forget_events();
    free(block);
    MallocExtension_ReleaseFreeMemory();
    CHECK_EQ(SIZE, bytes_in_events(type, address, SIZE));
}

/* Some releases of tcmalloc bring an mmap and munmap that never enter the C library. */
static void check_own_calls(void)
{
    forget_events();
    void *memory = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT_EVENT(UCM_EVENT_VM_MAPPED, memory, SIZE);
    CHECK_EQ(0, munmap(memory, SIZE));
    EXPECT_EVENT(UCM_EVENT_VM_UNMAPPED, memory, SIZE);
}

int main(void)
{
    if (SANITIZED)
        test_skip("the sanitizer replaces malloc too");
    test_confirm_library("libucp");
    test_confirm_library("libucm");
    if (!CODE_IS_PATCHED)
        ucm_global_opts.mmap_hook_mode = UCM_MMAP_HOOK_RELOC;

    /* UCX refuses the VM events here, for want of tcmalloc's own calls, but does see madvise. */
    bool has_vm_events = ucm_set_event_handler(VM_EVENTS, 0, record_event, NULL) == UCS_OK;
    CHECK(has_vm_events || !test_is_skiff());
    if (!has_vm_events)
        CHECK_EQ(UCS_OK, ucm_set_event_handler(UCM_EVENT_MADVISE, 0, record_event, NULL));

    test_move_one_message(8);
    check_release(has_vm_events ? UCM_EVENT_VM_UNMAPPED : UCM_EVENT_MADVISE);
    if (has_vm_events)
        check_own_calls();
    test_move_one_message(4 << 20);
    return TEST_PASSED;
}
