/* Memory events: callbacks that run when the process maps, unmaps, allocates or frees memory. */

#ifndef UCM_H_
#define UCM_H_

#include <ucs/config/types.h>
#include <ucs/memory/memory_type.h>
#include <ucs/sys/compiler_def.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

BEGIN_C_DECLS

typedef enum ucm_event_type {
    UCM_EVENT_NONE = 0,

    /* One event for each C library call, with its arguments and result. */
    UCM_EVENT_MMAP = UCS_BIT(0),
    UCM_EVENT_MUNMAP = UCS_BIT(1),
    UCM_EVENT_MREMAP = UCS_BIT(2),
    UCM_EVENT_SHMAT = UCS_BIT(3),
    UCM_EVENT_SHMDT = UCS_BIT(4),
    UCM_EVENT_SBRK = UCS_BIT(5),
    UCM_EVENT_MADVISE = UCS_BIT(6),
    UCM_EVENT_BRK = UCS_BIT(7),

    /* A range has appeared, or is about to lose its pages, through any of those calls. */
    UCM_EVENT_VM_MAPPED = UCS_BIT(16),
    UCM_EVENT_VM_UNMAPPED = UCS_BIT(17),

    /* GPU memory has been allocated, or is about to be freed. */
    UCM_EVENT_MEM_TYPE_ALLOC = UCS_BIT(20),
    UCM_EVENT_MEM_TYPE_FREE = UCS_BIT(21),

    /* Register the handler without patching anything. */
    UCM_EVENT_FLAG_NO_INSTALL = UCS_BIT(24),
    /* Also give the new handler a MEM_TYPE_ALLOC for each range that may hold GPU memory. */
    UCM_EVENT_FLAG_EXISTING_ALLOC = UCS_BIT(25)
} ucm_event_type_t;

typedef enum ucm_mmap_hook_mode {
    UCM_MMAP_HOOK_NONE,
    UCM_MMAP_HOOK_RELOC,  /* patch the callers' global offset tables */
    UCM_MMAP_HOOK_BISTRO, /* patch the function's own code */
    UCM_MMAP_HOOK_LAST
} ucm_mmap_hook_mode_t;

typedef enum ucm_module_unload_prevent_mode {
    UCM_UNLOAD_PREVENT_MODE_LAZY,
    UCM_UNLOAD_PREVENT_MODE_NOW,
    UCM_UNLOAD_PREVENT_MODE_NONE,
    UCM_UNLOAD_PREVENT_MODE_LAST
} ucm_module_unload_prevent_mode_t;

/* The member named after the event's type is the valid one. */
typedef union ucm_event {
    struct {
        void *result;
        void *address;
        size_t size;
        int prot;
        int flags;
        int fd;
        off_t offset;
    } mmap;

    struct {
        int result;
        void *address;
        size_t size;
    } munmap;

    struct {
        void *result;
        void *address;
        size_t old_size;
        size_t new_size;
        int flags;
        void *new_address;
    } mremap;

    struct {
        void *result;
        int shmid;
        const void *shmaddr;
        int shmflg;
    } shmat;

    struct {
        int result;
        const void *shmaddr;
    } shmdt;

    struct {
        void *result;
        intptr_t increment;
    } sbrk;

    struct {
        int result;
        void *addr;
        size_t length;
        int advice;
    } madvise;

    struct {
        int result;
        void *addr;
    } brk;

    struct {
        void *address;
        size_t size;
    } vm_mapped, vm_unmapped;

    /* Both MEM_TYPE events. UCS_MEMORY_TYPE_UNKNOWN means "ask the driver". */
    struct {
        void *address;
        size_t size;
        ucs_memory_type_t mem_type;
        ucs_sys_device_t sys_dev;
        uint8_t mem_flags;
    } mem_type;
} ucm_event_t;

typedef struct ucm_global_config {
    ucs_log_level_t log_level;
    int enable_events;
    ucm_mmap_hook_mode_t mmap_hook_mode;
    int enable_malloc_hooks;        /* no effect: malloc is never replaced */
    int enable_malloc_reloc;        /* no effect */
    uint64_t cuda_hook_modes;       /* UCS_BIT of each allowed ucm_mmap_hook_mode_t */
    int enable_dynamic_mmap_thresh; /* no effect */
    size_t alloc_alignment;         /* no effect */
    int dlopen_process_rpath;       /* no effect: the caller's run path always counts */
    int module_unload_prevent_mode; /* no effect: the library is never unloaded */
    int bistro_force_far_jump;      /* no effect */
    double bistro_grace_duration;   /* no effect: a patch is one atomic store */
} ucm_global_config_t;

/* The settings in force. A change does not remove hooks that are already installed. */
extern ucm_global_config_t ucm_global_opts;

void ucm_set_global_opts(const ucm_global_config_t *ucm_opts);

/*
 * Runs on the thread that made the call, perhaps inside malloc, so it must not allocate.
 *
 * In the event of a C library call, `result` starts as that call's error value. A handler with a
 * negative priority may change the arguments, or do the work itself and store a valid result, in
 * which case the real call is left out.
 */
typedef void (*ucm_event_callback_t)(ucm_event_type_t event_type, ucm_event_t *event, void *arg);

/*
 * Registers a handler for a mask of events and flags, and installs the hooks that it needs.
 * Handlers run from the lowest priority up, and the real call comes just before priority 0.
 * Returns UCS_ERR_UNSUPPORTED if the events cannot be delivered.
 */
ucs_status_t ucm_set_event_handler(int events, int priority, ucm_event_callback_t cb, void *arg);

/* Takes events away from a handler. Taking its last one waits for calls on other threads. */
void ucm_unset_event_handler(int events, ucm_event_callback_t cb, void *arg);

/* Declares that the program reports these events itself, so that no hook is installed for them. */
void ucm_set_external_event(int events);
void ucm_unset_external_event(int events);

/* Succeeds if these host events will be delivered, installing hooks for them if need be. */
ucs_status_t ucm_test_events(int events);

/* Maps and unmaps a page, and succeeds if the program reports those events that are external. */
ucs_status_t ucm_test_external_events(int events);

/* Raise UCM_EVENT_VM_MAPPED and UCM_EVENT_VM_UNMAPPED. They neither allocate nor block. */
void ucm_vm_mmap(void *addr, size_t length);
void ucm_vm_munmap(void *addr, size_t length);

/* The C library's calls, with no event even where hooks are installed. */
void *ucm_orig_mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset);
int ucm_orig_munmap(void *addr, size_t length);
void *ucm_orig_mremap(void *old_address, size_t old_size, size_t new_size, int flags,
                      void *new_address);
void *ucm_orig_shmat(int shmid, const void *shmaddr, int shmflg);
int ucm_orig_shmdt(const void *shmaddr);
void *ucm_orig_sbrk(intptr_t increment);
int ucm_orig_brk(void *addr);
int ucm_orig_madvise(void *addr, size_t length, int advice);

/* The C library's calls, with their events even where no hook is installed. */
void *ucm_mmap(void *addr, size_t length, int prot, int flags, int fd, off_t offset);
int ucm_munmap(void *addr, size_t length);
void *ucm_mremap(void *old_address, size_t old_size, size_t new_size, int flags, ...);
void *ucm_shmat(int shmid, const void *shmaddr, int shmflg);
int ucm_shmdt(const void *shmaddr);
void *ucm_sbrk(intptr_t increment);
int ucm_brk(void *addr);
int ucm_madvise(void *addr, size_t length, int advice);

/* dlopen, after which the hooks of reloc mode cover the new libraries too. */
void *ucm_dlopen(const char *filename, int flag);

END_C_DECLS

#endif
