/* Turns each of the C library's memory calls into its events. */

#include "host_events.h"
#include "dispatch.h"
#include "maps.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Newer than some of the C libraries that we build on. */
#define ADVICE_DONTNEED_LOCKED 24
#define REMAP_DONTUNMAP        4

#define FAILED (-1L)

typedef struct {
    ucm_event_type_t type;
    const ucm_event_t *event;
} running_call_t;

/*
 * The call that this thread has reported and is now making. It may pass more hooks on its way down,
 * as from tcmalloc's sbrk to the C library's, and they must not report it again.
 */
static UCM_THREAD_LOCAL running_call_t running;

/* Fills the event field by field, so that equal calls give equal bytes. */
static void describe(const ucm_call_t *call, ucm_event_t *event)
{
    const long *args = call->args;

    memset(event, 0, sizeof(*event));
    switch (call->kind) {
    case UCM_EVENT_MMAP:
        event->mmap.address = (void *)args[0];
        event->mmap.size = args[1];
        event->mmap.prot = (int)args[2];
        event->mmap.flags = (int)args[3];
        event->mmap.fd = (int)args[4];
        event->mmap.offset = args[5];
        break;
    case UCM_EVENT_MUNMAP:
        event->munmap.address = (void *)args[0];
        event->munmap.size = args[1];
        break;
    case UCM_EVENT_MREMAP:
        event->mremap.address = (void *)args[0];
        event->mremap.old_size = args[1];
        event->mremap.new_size = args[2];
        event->mremap.flags = (int)args[3];
        event->mremap.new_address =
            args[3] & (MREMAP_FIXED | REMAP_DONTUNMAP) ? (void *)args[4] : NULL;
        break;
    case UCM_EVENT_SHMAT:
        event->shmat.shmid = (int)args[0];
        event->shmat.shmaddr = (void *)args[1];
        event->shmat.shmflg = (int)args[2];
        break;
    case UCM_EVENT_SHMDT:
        event->shmdt.shmaddr = (void *)args[0];
        break;
    case UCM_EVENT_SBRK:
        event->sbrk.increment = args[0];
        break;
    case UCM_EVENT_MADVISE:
        event->madvise.addr = (void *)args[0];
        event->madvise.length = args[1];
        event->madvise.advice = (int)args[2];
        break;
    default:
        event->brk.addr = (void *)args[0];
    }
}

/* Every event opens with its result, which is either an address or an int. */
static bool returns_address(ucm_event_type_t type)
{
    return type & (UCM_EVENT_MMAP | UCM_EVENT_MREMAP | UCM_EVENT_SHMAT | UCM_EVENT_SBRK);
}

static long result_of(ucm_event_type_t type, const ucm_event_t *event)
{
    return returns_address(type) ? (long)event->mmap.result : event->munmap.result;
}

static void set_result(ucm_event_type_t type, ucm_event_t *event, long result)
{
    if (returns_address(type)) {
        event->mmap.result = (void *)result;
    } else {
        event->munmap.result = (int)result;
    }
}

/* Calls the function with the event's arguments, which handlers may have changed. */
static long invoke(ucm_event_type_t type, const ucm_event_t *e, ucm_function_t function)
{
    switch (type) {
    case UCM_EVENT_MMAP:
        return function((long)e->mmap.address, (long)e->mmap.size, e->mmap.prot, e->mmap.flags,
                        e->mmap.fd, e->mmap.offset);
    case UCM_EVENT_MUNMAP:
        return function((long)e->munmap.address, (long)e->munmap.size, 0, 0, 0, 0);
    case UCM_EVENT_MREMAP:
        return function((long)e->mremap.address, (long)e->mremap.old_size, (long)e->mremap.new_size,
                        e->mremap.flags, (long)e->mremap.new_address, 0);
    case UCM_EVENT_SHMAT:
        return function(e->shmat.shmid, (long)e->shmat.shmaddr, e->shmat.shmflg, 0, 0, 0);
    case UCM_EVENT_SHMDT:
        return function((long)e->shmdt.shmaddr, 0, 0, 0, 0, 0);
    case UCM_EVENT_SBRK:
        return function(e->sbrk.increment, 0, 0, 0, 0, 0);
    case UCM_EVENT_MADVISE:
        return function((long)e->madvise.addr, (long)e->madvise.length, e->madvise.advice, 0, 0, 0);
    default:
        return function((long)e->brk.addr, 0, 0, 0, 0, 0);
    }
}

static void perform(ucm_event_type_t type, ucm_event_t *event, void *function)
{
    running_call_t outer = running;

    if (result_of(type, event) == FAILED) {
        running = (running_call_t){type, event};
        set_result(type, event, invoke(type, event, (ucm_function_t)function));
        running = outer;
    }
}

static size_t segment_size(int id)
{
    struct shmid_ds segment;
    return shmctl(id, IPC_STAT, &segment) == 0 ? segment.shm_segsz : 0;
}

static void announce_detach(const ucm_mapping_t *mapping, void *address)
{
    /* The inode is the segment's id. The segment may be larger: mprotect splits mappings. */
    if (mapping->address == address && strncmp(mapping->path, "/SYSV", 5) == 0) {
        size_t size = segment_size((int)mapping->inode);
        ucm_vm_munmap(address, size != 0 ? size : mapping->size);
    }
}

static void announce(ucm_event_type_t type, const void *address, size_t size)
{
    if (size != 0) {
        (type == UCM_EVENT_VM_MAPPED ? ucm_vm_mmap : ucm_vm_munmap)((void *)address, size);
    }
}

static bool discards_pages(int advice)
{
    return advice == MADV_DONTNEED || advice == MADV_FREE || advice == MADV_REMOVE ||
           advice == ADVICE_DONTNEED_LOCKED;
}

static void announce_loss(ucm_event_type_t type, const ucm_event_t *event, const char *heap_end)
{
    const ucm_event_type_t lost = UCM_EVENT_VM_UNMAPPED;

    if (type == UCM_EVENT_MMAP && (event->mmap.flags & MAP_FIXED)) {
        announce(lost, event->mmap.address, event->mmap.size);
    } else if (type == UCM_EVENT_MUNMAP) {
        announce(lost, event->munmap.address, event->munmap.size);
    } else if (type == UCM_EVENT_MREMAP) {
        announce(lost, event->mremap.address, event->mremap.old_size);
        if (event->mremap.flags & MREMAP_FIXED) {
            announce(lost, event->mremap.new_address, event->mremap.new_size);
        }
    } else if (type == UCM_EVENT_SHMAT && (event->shmat.shmflg & SHM_REMAP)) {
        const char *address = event->shmat.shmaddr;
        address -= event->shmat.shmflg & SHM_RND ? (uintptr_t)address % SHMLBA : 0;
        announce(lost, address, segment_size(event->shmat.shmid));
    } else if (type == UCM_EVENT_SHMDT) {
        ucm_for_each_mapping(announce_detach, (void *)event->shmdt.shmaddr);
    } else if (type == UCM_EVENT_MADVISE && discards_pages(event->madvise.advice)) {
        announce(lost, event->madvise.addr, event->madvise.length);
    } else if (type == UCM_EVENT_SBRK && event->sbrk.increment < 0) {
        announce(lost, heap_end + event->sbrk.increment, -(size_t)event->sbrk.increment);
    } else if (type == UCM_EVENT_BRK && event->brk.addr && (char *)event->brk.addr < heap_end) {
        announce(lost, event->brk.addr, heap_end - (char *)event->brk.addr);
    }
}

static void announce_gain(ucm_event_type_t type, const ucm_event_t *event, const char *heap_end)
{
    const ucm_event_type_t gained = UCM_EVENT_VM_MAPPED;

    if (type == UCM_EVENT_MMAP) {
        announce(gained, event->mmap.result, event->mmap.size);
    } else if (type == UCM_EVENT_MREMAP) {
        announce(gained, event->mremap.result, event->mremap.new_size);
    } else if (type == UCM_EVENT_SHMAT) {
        announce(gained, event->shmat.result, segment_size(event->shmat.shmid));
    } else if (type == UCM_EVENT_SBRK && event->sbrk.increment > 0) {
        announce(gained, event->sbrk.result, event->sbrk.increment);
    } else if (type == UCM_EVENT_BRK && (char *)event->brk.addr > heap_end) {
        announce(gained, heap_end, (char *)event->brk.addr - heap_end);
    }
}

static long call_quietly(ucm_call_t *call)
{
    ucm_event_t event;

    describe(call, &event);
    set_result(call->kind, &event, FAILED);
    perform(call->kind, &event, call->original);
    return result_of(call->kind, &event);
}

static bool is_running(ucm_event_type_t type, const ucm_event_t *event)
{
    /* sbrk does its work by calling brk. */
    return (type == UCM_EVENT_BRK && running.type == UCM_EVENT_SBRK) ||
           (type == running.type &&
            memcmp((const char *)event, (const char *)running.event, sizeof(*event)) == 0);
}

long ucm_host_report(ucm_call_t *call)
{
    ucm_event_type_t type = call->kind;
    int error = errno;
    ucm_event_t event;

    describe(call, &event);
    set_result(type, &event, FAILED);
    if (!ucm_is_wanted((int)type | UCM_VM_EVENTS) || is_running(type, &event)) {
        return call_quietly(call);
    }

    char *heap_end = type & (UCM_EVENT_BRK | UCM_EVENT_SBRK) ? (char *)syscall(SYS_brk, 0L) : NULL;
    if (ucm_is_wanted(UCM_EVENT_VM_UNMAPPED)) {
        announce_loss(type, &event, heap_end);
    }
    errno = error;
    ucm_dispatch(type, &event, perform, call->original);
    if (result_of(type, &event) != FAILED) {
        announce_gain(type, &event, heap_end);
    }
    return result_of(type, &event);
}

/* The public pair of each call: one that always reports, and one that never does. */

#define CALL(type, function, ...) (&(ucm_call_t){type, (void *)(function), NULL, {__VA_ARGS__}})

void *ucm_mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset)
{
    return (void *)ucm_host_report(
        CALL(UCM_EVENT_MMAP, mmap, (long)addr, length, prot, flags, fd, offset));
}

void *ucm_orig_mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset)
{
    return (void *)call_quietly(
        CALL(UCM_EVENT_MMAP, mmap, (long)addr, length, prot, flags, fd, offset));
}

int ucm_munmap(void *addr, size_t length)
{
    return (int)ucm_host_report(CALL(UCM_EVENT_MUNMAP, munmap, (long)addr, length));
}

int ucm_orig_munmap(void *addr, size_t length)
{
    return (int)call_quietly(CALL(UCM_EVENT_MUNMAP, munmap, (long)addr, length));
}

void *ucm_mremap(void *old_address, size_t old_size, size_t new_size, int flags, ...)
{
    va_list rest;

    va_start(rest, flags);
    void *new_address = flags & (MREMAP_FIXED | REMAP_DONTUNMAP) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    return (void *)ucm_host_report(CALL(UCM_EVENT_MREMAP, mremap, (long)old_address, old_size,
                                        new_size, flags, (long)new_address));
}

void *ucm_orig_mremap(void *old_address, size_t old_size, size_t new_size, int flags,
                      void *new_address)
{
    return (void *)call_quietly(CALL(UCM_EVENT_MREMAP, mremap, (long)old_address, old_size,
                                     new_size, flags, (long)new_address));
}

void *ucm_shmat(int shmid, const void *shmaddr, int shmflg)
{
    return (void *)ucm_host_report(CALL(UCM_EVENT_SHMAT, shmat, shmid, (long)shmaddr, shmflg));
}

void *ucm_orig_shmat(int shmid, const void *shmaddr, int shmflg)
{
    return (void *)call_quietly(CALL(UCM_EVENT_SHMAT, shmat, shmid, (long)shmaddr, shmflg));
}

int ucm_shmdt(const void *shmaddr)
{
    return (int)ucm_host_report(CALL(UCM_EVENT_SHMDT, shmdt, (long)shmaddr));
}

int ucm_orig_shmdt(const void *shmaddr)
{
    return (int)call_quietly(CALL(UCM_EVENT_SHMDT, shmdt, (long)shmaddr));
}

void *ucm_sbrk(intptr_t increment)
{
    return (void *)ucm_host_report(CALL(UCM_EVENT_SBRK, sbrk, increment));
}

void *ucm_orig_sbrk(intptr_t increment)
{
    return (void *)call_quietly(CALL(UCM_EVENT_SBRK, sbrk, increment));
}

int ucm_brk(void *addr)
{
    return (int)ucm_host_report(CALL(UCM_EVENT_BRK, brk, (long)addr));
}

int ucm_orig_brk(void *addr)
{
    return (int)call_quietly(CALL(UCM_EVENT_BRK, brk, (long)addr));
}

int ucm_madvise(void *addr, size_t length, int advice)
{
    return (int)ucm_host_report(CALL(UCM_EVENT_MADVISE, madvise, (long)addr, length, advice));
}

int ucm_orig_madvise(void *addr, size_t length, int advice)
{
    return (int)call_quietly(CALL(UCM_EVENT_MADVISE, madvise, (long)addr, length, advice));
}
