/*
 * The simulated driver's allocators and pointer queries.
 *
 * A device address is claimed with PROT_NONE, so the CPU faults on it and the kernel refuses it.
 */
#include "sim.h"

#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define PITCH_ALIGNMENT 512

struct sim_region *sim_regions;

/* The regions again, by address: reservations in the second tree, and the rest in the first. */
static void *trees[2];

/* Offered to the next allocation: a GPU reuses addresses at once, which catches stale caches. */
static CUdeviceptr last_freed;

CUdeviceptr sim_claim_addresses(size_t size, size_t alignment)
{
    char *start = mmap(sim_pointer(last_freed), size + alignment, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (start == MAP_FAILED)
        return 0;
    if (alignment == 0)
        return (uintptr_t)start;
    size_t lead = -(uintptr_t)start % alignment;
    if (lead > 0)
        munmap(start, lead);
    munmap(start + lead + size, alignment - lead);
    return (uintptr_t)start + lead;
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
    const struct sim_region *a = left;
    const struct sim_region *b = right;

    return (a->base >= b->base + b->size) - (b->base >= a->base + a->size);
}

/* Pool and mapped memory belong to a device, not to a context. */
struct sim_region *sim_add_region(enum sim_kind kind, CUdeviceptr base, size_t size, char *bytes)
{
    struct sim_region *region = sim_zeroed(sizeof(*region));
    bool has_context = kind != KIND_POOL && kind != KIND_MAPPED && kind != KIND_RESERVED;

    *region = (struct sim_region){.next = sim_regions,
                                  .kind = kind,
                                  .base = base,
                                  .size = size,
                                  .context = has_context ? sim_current() : NULL,
                                  .device = sim_current() != NULL ? sim_current()->device : 0,
                                  .id = sim_new_id()};
    region->bytes = bytes;
    sim_regions = region;
    if (tsearch(region, &trees[kind == KIND_RESERVED], compare_ranges) == NULL)
        abort();
    return region;
}

static struct sim_region *find_overlap(CUdeviceptr start, size_t size, bool reserved)
{
    const struct sim_region range = {.base = start, .size = size};
    struct sim_region **found = tfind(&range, &trees[reserved], compare_ranges);

    return found != NULL ? *found : NULL;
}

struct sim_region *sim_find(CUdeviceptr address)
{
    return find_overlap(address, 1, false);
}

struct sim_region *sim_find_reservation(CUdeviceptr address)
{
    return find_overlap(address, 1, true);
}

static bool lives_in_heap(enum sim_kind kind)
{
    return kind == KIND_DEVICE || kind == KIND_POOL || kind == KIND_SYMBOL;
}

CUresult sim_allocate(enum sim_kind kind, size_t size, CUdeviceptr *address)
{
    uint64_t offset = 0;

    if (size == 0 || address == NULL)
        return CUDA_ERROR_INVALID_VALUE;
    CUdeviceptr base = sim_claim_addresses(size, 0);
    if (base == 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    char *bytes = sim_pointer(base);
    if (lives_in_heap(kind))
        bytes = sim_heap_allocate(sim_current()->device, size, &offset);
    else if (mprotect(bytes, size, PROT_READ | PROT_WRITE) != 0)
        bytes = NULL;
    if (bytes == NULL) {
        munmap(sim_pointer(base), size);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    sim_add_region(kind, base, size, bytes)->offset = offset;
    *address = base;
    return CUDA_SUCCESS;
}

void sim_remove_region(struct sim_region *region)
{
    struct sim_region **link = &sim_regions;

    while (*link != region)
        link = &(*link)->next;
    *link = region->next;
    tdelete(region, &trees[region->kind == KIND_RESERVED], compare_ranges);
    if (lives_in_heap(region->kind))
        sim_heap_free(region->device, region->bytes, region->size, region->offset);
    if (region->kind == KIND_IMPORTED)
        munmap(region->bytes, region->size);
    if (region->kind != KIND_REGISTERED && region->kind != KIND_MAPPED) {
        munmap(sim_pointer(region->base), region->size);
        last_freed = region->base;
    }
    free(region);
}

/* Removes a context's regions: all of them, or those of one owner. */
void sim_remove_regions(CUcontext context, const void *owner)
{
    for (struct sim_region *region = sim_regions, *next; region != NULL; region = next) {
        next = region->next;
        if (region->context == context && (owner == NULL || region->owner == owner))
            sim_remove_region(region);
    }
}

/* The region that starts at `address`, if it is of one of the kinds in the bit set. */
static struct sim_region *find_start(CUdeviceptr address, unsigned kinds)
{
    struct sim_region *region = sim_find(address);

    return region != NULL && region->base == address && (kinds & 1U << region->kind) ? region
                                                                                     : NULL;
}

/* Freeing waits for the device, as it does on a GPU. */
static CUresult free_allocation(CUdeviceptr address, unsigned kinds)
{
    if (address == 0)
        return CUDA_SUCCESS;
    sim_drain_context(sim_current());
    struct sim_region *region = find_start(address, kinds);
    if (region == NULL)
        return CUDA_ERROR_INVALID_VALUE;
    sim_remove_region(region);
    return CUDA_SUCCESS;
}

SIM_API cuMemAlloc(CUdeviceptr *address, size_t size)
{
    SIM_ENTER(NEED_CONTEXT);
    return sim_allocate(KIND_DEVICE, size, address);
}

SIM_API cuMemAllocPitch(CUdeviceptr *address, size_t *pitch, size_t width, size_t height,
                        unsigned element_size)
{
    SIM_ENTER(NEED_CONTEXT);
    if (element_size != 4 && element_size != 8 && element_size != 16)
        return CUDA_ERROR_INVALID_VALUE;
    *pitch = (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
    return sim_allocate(KIND_DEVICE, *pitch * height, address);
}

SIM_API cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags)
{
    SIM_ENTER(NEED_CONTEXT);
    if (flags != CU_MEM_ATTACH_GLOBAL && flags != CU_MEM_ATTACH_HOST)
        return CUDA_ERROR_INVALID_VALUE;
    return sim_allocate(KIND_MANAGED, size, address);
}

SIM_API cuMemFree(CUdeviceptr address)
{
    SIM_ENTER(NEED_CONTEXT);
    return free_allocation(address, 1U << KIND_DEVICE | 1U << KIND_MANAGED | 1U << KIND_POOL);
}

SIM_API cuMemGetInfo(size_t *available, size_t *total)
{
    SIM_ENTER(NEED_CONTEXT);
    *total = sim_settings.memory;
    *available = *total - sim_heap_used(sim_current()->device);
    return CUDA_SUCCESS;
}

CUmemoryPool sim_default_pool(CUdevice device)
{
    static long pools[SIM_MAX_DEVICES];

    return (CUmemoryPool)&pools[device];
}

static CUresult allocate_async(CUdeviceptr *address, size_t size, CUmemoryPool pool,
                               CUstream stream)
{
    if (sim_stream(stream) == NULL)
        return CUDA_ERROR_INVALID_HANDLE;
    if (pool != NULL && pool != sim_default_pool(sim_current()->device))
        return CUDA_ERROR_NOT_SUPPORTED;
    return sim_allocate(KIND_POOL, size, address);
}

static CUresult run_free(const struct sim_work *work)
{
    struct sim_region *region = sim_find(work->to);

    if (region == NULL || region->id != work->ticket)
        return CUDA_ERROR_ILLEGAL_ADDRESS;
    sim_remove_region(region);
    return CUDA_SUCCESS;
}

static CUresult free_async(CUdeviceptr address, CUstream stream)
{
    struct sim_region *region = find_start(address, 1U << KIND_DEVICE | 1U << KIND_POOL);

    if (sim_stream(stream) == NULL)
        return CUDA_ERROR_INVALID_HANDLE;
    if (region == NULL)
        return CUDA_ERROR_INVALID_VALUE;
    sim_enqueue(sim_stream(stream),
                (struct sim_work){.run = run_free, .to = address, .ticket = region->id});
    return CUDA_SUCCESS;
}

/* Programs with per-thread default streams call separate entry points, which hooks must cover. */
#define POOL_ENTRY_POINT(name, parameters, call)                                                   \
    SIM_API name parameters                                                                        \
    {                                                                                              \
        SIM_ENTER(NEED_CONTEXT);                                                                   \
        return call;                                                                               \
    }                                                                                              \
    SIM_API name##_ptsz parameters;                                                                \
    SIM_API name##_ptsz parameters                                                                 \
    {                                                                                              \
        SIM_ENTER(NEED_CONTEXT);                                                                   \
        return call;                                                                               \
    }

POOL_ENTRY_POINT(cuMemAllocAsync, (CUdeviceptr * address, size_t size, CUstream stream),
                 allocate_async(address, size, NULL, stream))
POOL_ENTRY_POINT(cuMemAllocFromPoolAsync,
                 (CUdeviceptr * address, size_t size, CUmemoryPool pool, CUstream stream),
                 allocate_async(address, size, pool, stream))
POOL_ENTRY_POINT(cuMemFreeAsync, (CUdeviceptr address, CUstream stream),
                 free_async(address, stream))

static CUresult allocate_pinned(void **pointer, size_t size)
{
    CUdeviceptr address = 0;
    size_t room = sim_settings.pinned;

    for (const struct sim_region *region = sim_regions; region != NULL; region = region->next)
        room -= region->kind == KIND_PINNED ? region->size : 0;
    CUresult result =
        size > room ? CUDA_ERROR_OUT_OF_MEMORY : sim_allocate(KIND_PINNED, size, &address);
    *pointer = sim_pointer(address);
    return result;
}

SIM_API cuMemHostAlloc(void **pointer, size_t size, unsigned flags SIM_UNUSED)
{
    SIM_ENTER(NEED_CONTEXT);
    return allocate_pinned(pointer, size);
}

SIM_API cuMemAllocHost(void **pointer, size_t size)
{
    SIM_ENTER(NEED_CONTEXT);
    return allocate_pinned(pointer, size);
}

SIM_API cuMemFreeHost(void *pointer)
{
    SIM_ENTER(NEED_CONTEXT);
    return free_allocation((uintptr_t)pointer, 1U << KIND_PINNED);
}

SIM_API cuMemHostRegister(void *pointer, size_t size, unsigned flags SIM_UNUSED)
{
    SIM_ENTER(NEED_CONTEXT);
    if (pointer == NULL || size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    const struct sim_region *other = find_overlap((uintptr_t)pointer, size, false);
    if (other != NULL)
        return other->kind == KIND_REGISTERED ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                              : CUDA_ERROR_INVALID_VALUE;
    sim_add_region(KIND_REGISTERED, (uintptr_t)pointer, size, pointer);
    return CUDA_SUCCESS;
}

SIM_API cuMemHostUnregister(void *pointer)
{
    SIM_ENTER(NEED_CONTEXT);
    struct sim_region *region = find_start((uintptr_t)pointer, 1U << KIND_REGISTERED);
    if (region == NULL)
        return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
    sim_remove_region(region);
    return CUDA_SUCCESS;
}

static bool is_host(const struct sim_region *region)
{
    return region->kind == KIND_PINNED || region->kind == KIND_REGISTERED;
}

SIM_API cuMemHostGetDevicePointer(CUdeviceptr *address, void *pointer, unsigned flags)
{
    SIM_ENTER(NEED_CONTEXT);
    const struct sim_region *region = sim_find((uintptr_t)pointer);
    if (region == NULL || !is_host(region) || flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    *address = (uintptr_t)pointer;
    return CUDA_SUCCESS;
}

/* For mapped memory this is one chunk, while the range attributes give the whole reservation. */
SIM_API cuMemGetAddressRange(CUdeviceptr *base, size_t *size, CUdeviceptr address)
{
    SIM_ENTER(NEED_CONTEXT);
    const struct sim_region *region = sim_find(address);
    if (region == NULL)
        return CUDA_ERROR_NOT_FOUND;
    if (base != NULL)
        *base = region->base;
    if (size != NULL)
        *size = region->size;
    return CUDA_SUCCESS;
}

static CUresult get_attribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    static const struct sim_region unknown = {.kind = KIND_RESERVED, .device = CU_DEVICE_INVALID};
    const struct sim_region *found = sim_find(address);
    const struct sim_region *region = found != NULL ? found : &unknown;
    const struct sim_region *range =
        region->kind == KIND_MAPPED ? sim_find_reservation(address) : region;

    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
        *(CUcontext *)value = region->context;
        break;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = is_host(region) ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        if (found == NULL)
            *(unsigned *)value = 0;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
        *(CUdeviceptr *)value = found != NULL ? address : 0;
        break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
        *(void **)value = region->bytes == sim_pointer(region->base) ? sim_pointer(address) : NULL;
        break;
    case CU_POINTER_ATTRIBUTE_SYNC_MEMOPS:
        *(unsigned *)value = region->sync_memops;
        break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
        *(unsigned long long *)value = region->id;
        break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
        *(unsigned *)value = region->kind == KIND_MANAGED;
        break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = region->device;
        break;
    case CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE:
        *(unsigned *)value = region->kind == KIND_DEVICE;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
        *(CUdeviceptr *)value = range->base;
        break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
        *(size_t *)value = range->size;
        break;
    case CU_POINTER_ATTRIBUTE_MAPPED:
        *(unsigned *)value = found != NULL;
        break;
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
        *(unsigned *)value = CU_MEM_HANDLE_TYPE_NONE;
        break;
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
        *(CUmemoryPool *)value =
            region->kind == KIND_POOL ? sim_default_pool(region->device) : NULL;
        break;
    default:
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    return CUDA_SUCCESS;
}

SIM_API cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    SIM_ENTER(NEED_INIT);
    return sim_find(address) != NULL ? get_attribute(value, attribute, address)
                                     : CUDA_ERROR_INVALID_VALUE;
}

/* Unlike the call above, this one succeeds on an unknown address, with empty values. */
SIM_API cuPointerGetAttributes(unsigned count, CUpointer_attribute *attributes, void **values,
                               CUdeviceptr address)
{
    SIM_ENTER(NEED_INIT);
    CUresult result = CUDA_SUCCESS;
    for (unsigned i = 0; i < count && result == CUDA_SUCCESS; i++)
        result = get_attribute(values[i], attributes[i], address);
    return result;
}

SIM_API cuPointerSetAttribute(const void *value, CUpointer_attribute attribute, CUdeviceptr address)
{
    SIM_ENTER(NEED_INIT);
    struct sim_region *region = sim_find(address);
    if (region == NULL || attribute != CU_POINTER_ATTRIBUTE_SYNC_MEMOPS)
        return CUDA_ERROR_INVALID_VALUE;
    if (region->kind == KIND_MAPPED)
        return CUDA_ERROR_NOT_SUPPORTED;
    region->sync_memops = *(const unsigned *)value != 0;
    return CUDA_SUCCESS;
}
