/*
 * Hooks CUDA's allocation calls and turns them into events. It needs no CUDA header, and never
 * initialises the driver.
 *
 * Both runtimes get the driver's functions from cuGetProcAddress, which hands out the exported
 * entry points, so patching those catches everything. Table hooks see only what the program
 * imports by name, and so need the runtime's calls as well.
 */

#include "cuda_events.h"
#include "dispatch.h"
#include "got.h"
#include "maps.h"
#include "options.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

#define POINTER_ATTRIBUTE_RANGE_SIZE 12

/* The calls differ in what their first arguments are. */
enum {
    ALLOCATE,         /* &address, size */
    ALLOCATE_PITCHED, /* &address, &pitch, width, height */
    MAP,              /* address, size */
    FIND_GLOBAL,      /* &address or NULL, &size or NULL */
    FIND_SYMBOL,      /* &address */
    FREE,             /* address */
    UNMAP             /* address, size */
};

static _Atomic(int (*)(void **base, size_t *size, void *address)) get_address_range;
static _Atomic(int (*)(void *value, int attribute, void *address)) get_pointer_attribute;

/* Only the outermost call is reported: one entry point may be built on another. */
static UCM_THREAD_LOCAL bool inside_cuda;

static ucm_event_t event_for(void *address, size_t size, ucs_memory_type_t type)
{
    return (ucm_event_t){.mem_type = {address, size, type, UCS_SYS_DEVICE_ID_UNKNOWN, 0}};
}

static void announce(ucm_event_type_t type, void *address, size_t size, ucs_memory_type_t memory)
{
    ucm_event_t event = event_for(address, size, memory);

    if (address != NULL) {
        ucm_dispatch(type, &event, NULL, NULL);
    }
}

/* The first query needs a current context. If both fail, one byte still names the allocation. */
static size_t allocation_size(void *address)
{
    size_t size = 0;
    void *base;

    if (address != NULL &&
        ((get_address_range != NULL && get_address_range(&base, &size, address) == 0) ||
         (get_pointer_attribute != NULL &&
          get_pointer_attribute(&size, POINTER_ATTRIBUTE_RANGE_SIZE, address) == 0))) {
        return size;
    }
    return 1;
}

static void announce_allocation(const ucm_call_t *call)
{
    const long *args = call->args;
    ucs_memory_type_t type = UCS_MEMORY_TYPE_UNKNOWN;
    void *address = call->kind == MAP || args[0] == 0 ? (void *)args[0] : *(void **)args[0];
    size_t size = args[1];

    if (call->kind == ALLOCATE_PITCHED) {
        size = *(size_t *)args[1] * args[3];
    } else if (call->kind == FIND_GLOBAL || call->kind == FIND_SYMBOL) {
        /* A variable cannot be exported to another process, and this type says so. */
        type = UCS_MEMORY_TYPE_CUDA_MANAGED;
        size = call->kind == FIND_GLOBAL ? *(size_t *)args[1] : allocation_size(address);
    }
    announce(UCM_EVENT_MEM_TYPE_ALLOC, address, size, type);
}

static long report(ucm_call_t *call)
{
    bool releases = call->kind == FREE || call->kind == UNMAP;
    void *address = (void *)call->args[0];
    size_t global_size = 0;

    if (inside_cuda ||
        !ucm_is_wanted(releases ? UCM_EVENT_MEM_TYPE_FREE : UCM_EVENT_MEM_TYPE_ALLOC)) {
        return ucm_call_original(call);
    }
    if (call->kind == FREE) {
        announce(UCM_EVENT_MEM_TYPE_FREE, address, allocation_size(address), UCS_MEMORY_TYPE_CUDA);
    } else if (call->kind == UNMAP) { /* what was mapped may be host memory */
        announce(UCM_EVENT_MEM_TYPE_FREE, address, call->args[1], UCS_MEMORY_TYPE_UNKNOWN);
    } else if (call->kind == FIND_GLOBAL && address != NULL && call->args[1] == 0) {
        call->args[1] = (long)&global_size;
    }

    inside_cuda = true;
    long result = ucm_call_original(call);
    inside_cuda = false;

    if (!releases && (int)result == 0 && address != NULL) {
        announce_allocation(call);
    }
    return result;
}

/* A name that ends in _ptsz is what a program built for per-thread default streams calls. */
static const ucm_hook_spec_t driver_specs[] = {
    {"cuMemAlloc_v2", report, ALLOCATE},
    {"cuMemAllocManaged", report, ALLOCATE},
    {"cuMemAllocPitch_v2", report, ALLOCATE_PITCHED},
    {"cuMemAllocAsync", report, ALLOCATE},
    {"cuMemAllocAsync_ptsz", report, ALLOCATE},
    {"cuMemAllocFromPoolAsync", report, ALLOCATE},
    {"cuMemAllocFromPoolAsync_ptsz", report, ALLOCATE},
    {"cuMemMap", report, MAP},
    {"cuModuleGetGlobal_v2", report, FIND_GLOBAL},
    {"cuLibraryGetGlobal", report, FIND_GLOBAL},
    {"cuMemFree_v2", report, FREE},
    {"cuMemFreeAsync", report, FREE},
    {"cuMemFreeAsync_ptsz", report, FREE},
    {"cuMemUnmap", report, UNMAP},
};

static const ucm_hook_spec_t runtime_specs[] = {
    {"cudaMalloc", report, ALLOCATE},
    {"cudaMallocManaged", report, ALLOCATE},
    {"cudaMallocPitch", report, ALLOCATE_PITCHED},
    {"cudaMallocAsync", report, ALLOCATE},
    {"cudaMallocAsync_ptsz", report, ALLOCATE},
    {"cudaMallocFromPoolAsync", report, ALLOCATE},
    {"cudaMallocFromPoolAsync_ptsz", report, ALLOCATE},
    {"cudaGetSymbolAddress", report, FIND_SYMBOL},
    {"cudaFree", report, FREE},
    {"cudaFreeAsync", report, FREE},
    {"cudaFreeAsync_ptsz", report, FREE},
};

static bool hook_driver_code(void *driver, ucs_log_level_t level)
{
    for (size_t i = 0; i < UCM_COUNT(driver_specs); i++) {
        void *function = dlsym(driver, driver_specs[i].name); /* an older driver lacks some */
        const char *refusal = function ? ucm_hook_entry(&driver_specs[i], function) : NULL;
        if (refusal != NULL) {
            ucm_log(level,
                    "cannot hook %s: %s. UCX_MEM_CUDA_HOOK_MODE=reloc catches all calls but a "
                    "static runtime's",
                    driver_specs[i].name, refusal);
            return false;
        }
    }
    return true;
}

ucs_status_t ucm_cuda_install(void)
{
    bool may_patch_code = ucm_cuda_mode_allowed(UCM_MMAP_HOOK_BISTRO);
    bool may_patch_tables = ucm_cuda_mode_allowed(UCM_MMAP_HOOK_RELOC);

    /* Loaded now, since the runtime would load it unseen, and never closed. */
    void *driver = may_patch_code || may_patch_tables ? dlopen(UCM_CUDA_DRIVER, RTLD_LAZY) : NULL;
    if (driver == NULL) {
        return UCS_OK;
    }
    get_address_range =
        (int (*)(void **, size_t *, void *))dlsym(driver, "cuMemGetAddressRange_v2");
    get_pointer_attribute = (int (*)(void *, int, void *))dlsym(driver, "cuPointerGetAttribute");

    if (may_patch_code &&
        hook_driver_code(driver, may_patch_tables ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_WARN)) {
        return UCS_OK;
    }
    if (!may_patch_tables) {
        return UCS_ERR_UNSUPPORTED;
    }
    if (!ucm_got_hook_everywhere(driver_specs, UCM_COUNT(driver_specs)) ||
        !ucm_got_hook_everywhere(runtime_specs, UCM_COUNT(runtime_specs))) {
        ucm_log(UCS_LOG_LEVEL_WARN, "cannot hook the imports of CUDA's allocation calls");
        return UCS_ERR_UNSUPPORTED;
    }
    return UCS_OK;
}

typedef struct {
    ucm_event_callback_t callback;
    void *arg;
} listener_t;

/* Device memory lies in ranges that the driver reserves, managed memory in its device files. */
static void report_if_gpu(const ucm_mapping_t *mapping, void *arg)
{
    const listener_t *listener = arg;

    if (!mapping->accessible || strstr(mapping->path, "/dev/nvidia") != NULL) {
        ucm_event_t event = event_for(mapping->address, mapping->size, UCS_MEMORY_TYPE_UNKNOWN);
        listener->callback(UCM_EVENT_MEM_TYPE_ALLOC, &event, listener->arg);
    }
}

void ucm_cuda_report_existing(ucm_event_callback_t callback, void *arg)
{
    void *driver = dlopen(UCM_CUDA_DRIVER, RTLD_LAZY | RTLD_NOLOAD);

    if (driver != NULL) {
        ucm_for_each_mapping(report_if_gpu, &(listener_t){callback, arg});
        dlclose(driver);
    }
}
