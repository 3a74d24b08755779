/* Implements failing.h, for glibc. */
#include "failing.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/epoll.h>

static atomic_bool is_armed, is_lasting;
static atomic_long left_to_spare, live;
static _Atomic(const char *) victim;
static uintptr_t program_start, program_end;

/* The program is the first object. */
static int locate_program(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X)) {
            program_start = object->dlpi_addr + segment->p_vaddr;
            program_end = program_start + segment->p_memsz;
        }
    }
    return 1;
}

void failing_begin(long spared, bool memory_stays_short)
{
    dl_iterate_phdr(locate_program, NULL);
    victim = NULL;
    left_to_spare = spared;
    is_lasting = memory_stays_short;
    is_armed = true;
}

const char *failing_end(void)
{
    is_armed = false;
    return victim;
}

long failing_live_allocations(void)
{
    return live;
}

static bool fails(const char *name, bool allocates, int error, const void *caller)
{
    long turn;

    if (!is_armed || (is_lasting && !allocates) ||
        ((uintptr_t)caller >= program_start && (uintptr_t)caller < program_end))
        return false;
    turn = left_to_spare--;
    if (turn == 0)
        victim = name;
    if (turn > 0 || (turn < 0 && !is_lasting))
        return false;
    errno = error;
    return true;
}

#define FAILS(name, allocates, error) fails(#name, allocates, error, __builtin_return_address(0))

/* Defines `name` without meeting its declaration in the system's headers. */
#define REPLACE(type, name, ...)                                                                   \
    type failing_##name(__VA_ARGS__) __asm__(#name);                                               \
    type failing_##name(__VA_ARGS__)

void *libc_malloc(size_t size) __asm__("__libc_malloc");
void *libc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *libc_realloc(void *memory, size_t size) __asm__("__libc_realloc");
void *libc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void libc_free(void *memory) __asm__("__libc_free");

static void *counted(void *memory)
{
    live += memory != NULL;
    return memory;
}

REPLACE(void *, malloc, size_t size)
{
    return FAILS(malloc, true, ENOMEM) ? NULL : counted(libc_malloc(size));
}

REPLACE(void *, calloc, size_t count, size_t size)
{
    return FAILS(calloc, true, ENOMEM) ? NULL : counted(libc_calloc(count, size));
}

REPLACE(void *, realloc, void *memory, size_t size)
{
    if (FAILS(realloc, true, ENOMEM))
        return NULL;
    return memory == NULL ? counted(libc_malloc(size)) : libc_realloc(memory, size);
}

REPLACE(void *, aligned_alloc, size_t alignment, size_t size)
{
    return FAILS(aligned_alloc, true, ENOMEM) ? NULL : counted(libc_memalign(alignment, size));
}

REPLACE(int, posix_memalign, void **memory, size_t alignment, size_t size)
{
    *memory = FAILS(posix_memalign, true, ENOMEM) ? NULL : counted(libc_memalign(alignment, size));
    return *memory == NULL ? ENOMEM : 0;
}

REPLACE(void, free, void *memory)
{
    live -= memory != NULL;
    libc_free(memory);
}

/* Each of these takes up to six integers or pointers, which Linux's ABIs pass alike. */
typedef long (*any_call)(long, long, long, long, long, long);

#define NEXT(name)        ((any_call)dlsym(RTLD_NEXT, #name))(a, b, c, d, e, f)
#define REPLACE_ANY(name) REPLACE(long, name, long a, long b, long c, long d, long e, long f)
#define MAY_FAIL(name, error, result)                                                              \
    REPLACE_ANY(name)                                                                              \
    {                                                                                              \
        return FAILS(name, false, error) ? (result) : NEXT(name);                                  \
    }

MAY_FAIL(accept4, EMFILE, -1)
MAY_FAIL(bind, ENOMEM, -1)
MAY_FAIL(connect, ENOBUFS, -1)
MAY_FAIL(epoll_create1, EMFILE, -1)
MAY_FAIL(eventfd, EMFILE, -1)
MAY_FAIL(fcntl, EMFILE, -1)
MAY_FAIL(fopen, EMFILE, 0)
MAY_FAIL(fstat, ENOMEM, -1)
MAY_FAIL(ftruncate, ENOMEM, -1)
MAY_FAIL(getifaddrs, EMFILE, -1)
MAY_FAIL(getpeername, ENOBUFS, -1)
MAY_FAIL(getrandom, ENOSYS, -1)
MAY_FAIL(getsockname, ENOBUFS, -1)
MAY_FAIL(getsockopt, ENOMEM, -1)
MAY_FAIL(listen, ENOMEM, -1)
MAY_FAIL(madvise, ENOMEM, -1)
MAY_FAIL(memfd_create, EMFILE, -1)
MAY_FAIL(mmap, ENOMEM, -1)
MAY_FAIL(open, EMFILE, -1)
MAY_FAIL(pthread_create, EAGAIN, EAGAIN)
MAY_FAIL(read, ENOMEM, -1)
MAY_FAIL(recvmsg, ENOMEM, -1)
MAY_FAIL(sendmsg, ENOBUFS, -1)
MAY_FAIL(setsockopt, ENOMEM, -1)
MAY_FAIL(socket, EMFILE, -1)
MAY_FAIL(stat, ENOMEM, -1)

/* Removing a descriptor needs no resources. */
REPLACE_ANY(epoll_ctl)
{
    return (int)b != EPOLL_CTL_DEL && FAILS(epoll_ctl, false, ENOSPC) ? -1 : NEXT(epoll_ctl);
}
