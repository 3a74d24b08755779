/* The simulated driver's virtual memory management: chunks mapped into reserved addresses. */
#include "sim.h"

#define GRANULARITY (2UL << 20)

struct chunk {
    struct sim_handle handle;
    CUmemAllocationProp properties;
    char *bytes;
    size_t size;
    uint64_t offset;
    unsigned references; /* handles and mappings */
};

static bool is_granular(size_t size)
{
    return size != 0 && size % GRANULARITY == 0;
}

static void release(struct chunk *chunk)
{
    if (--chunk->references > 0)
        return;
    sim_heap_free(chunk->properties.location.id, chunk->bytes, chunk->size, chunk->offset);
    chunk->handle.type = SIM_DEAD;
}

static bool has_mapping(CUdeviceptr address, size_t size)
{
    for (size_t done = 0; done < size; done += GRANULARITY)
        if (sim_find(address + done) != NULL)
            return true;
    return false;
}

static bool is_whole_mappings(CUdeviceptr address, size_t size)
{
    size_t done = 0;

    while (done < size) {
        const struct sim_region *region = sim_find(address + done);
        if (region == NULL || region->kind != KIND_MAPPED || region->base != address + done)
            return false;
        done += region->size;
    }
    return done == size;
}

SIM_API cuMemGetAllocationGranularity(size_t *granularity,
                                      const CUmemAllocationProp *properties SIM_UNUSED,
                                      CUmemAllocationGranularity_flags option SIM_UNUSED)
{
    SIM_ENTER(NEED_INIT);
    *granularity = GRANULARITY;
    return CUDA_SUCCESS;
}

SIM_API cuMemAddressReserve(CUdeviceptr *address, size_t size, size_t alignment,
                            CUdeviceptr hint SIM_UNUSED, unsigned long long flags)
{
    SIM_ENTER(NEED_INIT);
    if (!is_granular(size) || (alignment & (alignment - 1)) != 0 || flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    *address = sim_claim_addresses(size, alignment > GRANULARITY ? alignment : GRANULARITY);
    if (*address == 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    sim_add_region(KIND_RESERVED, *address, size, NULL);
    return CUDA_SUCCESS;
}

SIM_API cuMemAddressFree(CUdeviceptr address, size_t size)
{
    SIM_ENTER(NEED_INIT);
    struct sim_region *range = sim_find_reservation(address);
    if (range == NULL || range->base != address || range->size != size ||
        has_mapping(address, size))
        return CUDA_ERROR_INVALID_VALUE;
    sim_remove_region(range);
    return CUDA_SUCCESS;
}

SIM_API cuMemCreate(CUmemGenericAllocationHandle *handle, size_t size,
                    const CUmemAllocationProp *properties, unsigned long long flags)
{
    SIM_ENTER(NEED_INIT);
    uint64_t offset;
    if (!is_granular(size) || flags != 0 || properties->type != CU_MEM_ALLOCATION_TYPE_PINNED)
        return CUDA_ERROR_INVALID_VALUE;
    if (properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
        (properties->requestedHandleTypes & ~CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR) != 0)
        return CUDA_ERROR_NOT_SUPPORTED;
    if (!sim_has_device(properties->location.id))
        return CUDA_ERROR_INVALID_DEVICE;
    char *bytes = sim_heap_allocate(properties->location.id, size, &offset);
    if (bytes == NULL)
        return CUDA_ERROR_OUT_OF_MEMORY;
    struct chunk *chunk = sim_new_handle(SIM_CHUNK, sizeof(*chunk), NULL);
    *chunk = (struct chunk){chunk->handle, *properties, bytes, size, offset, 1};
    *handle = (uintptr_t)chunk;
    return CUDA_SUCCESS;
}

SIM_API cuMemRelease(CUmemGenericAllocationHandle handle)
{
    SIM_ENTER(NEED_INIT);
    if (!sim_is(sim_pointer(handle), SIM_CHUNK))
        return CUDA_ERROR_INVALID_VALUE;
    release(sim_pointer(handle));
    return CUDA_SUCCESS;
}

SIM_API cuMemMap(CUdeviceptr address, size_t size, size_t offset,
                 CUmemGenericAllocationHandle handle, unsigned long long flags)
{
    SIM_ENTER(NEED_INIT);
    struct chunk *chunk = sim_pointer(handle);
    const struct sim_region *range = sim_find_reservation(address);
    if (!sim_is(chunk, SIM_CHUNK) || range == NULL || !is_granular(address) ||
        size > range->base + range->size - address || has_mapping(address, size) || flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (offset != 0 || size != chunk->size)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct sim_region *region = sim_add_region(KIND_MAPPED, address, size, NULL);
    region->device = chunk->properties.location.id;
    region->owner = chunk;
    chunk->references++;
    return CUDA_SUCCESS;
}

SIM_API cuMemUnmap(CUdeviceptr address, size_t size)
{
    SIM_ENTER(NEED_INIT);
    if (!is_whole_mappings(address, size))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t done = 0; done < size;) {
        struct sim_region *region = sim_find(address + done);
        done += region->size;
        release(region->owner);
        sim_remove_region(region);
    }
    return CUDA_SUCCESS;
}

/* Access is all or nothing here: the first descriptor decides for every device. */
SIM_API cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc *access,
                       size_t count)
{
    SIM_ENTER(NEED_INIT);
    if (count == 0 || !is_whole_mappings(address, size))
        return CUDA_ERROR_INVALID_VALUE;
    for (size_t done = 0; done < size;) {
        struct sim_region *region = sim_find(address + done);
        const struct chunk *chunk = region->owner;
        region->bytes = access->flags != CU_MEM_ACCESS_FLAGS_PROT_NONE ? chunk->bytes : NULL;
        done += region->size;
    }
    return CUDA_SUCCESS;
}

SIM_API cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    SIM_ENTER(NEED_INIT);
    const struct sim_region *region = sim_find((uintptr_t)address);
    if (region == NULL || region->kind != KIND_MAPPED)
        return CUDA_ERROR_INVALID_VALUE;
    ((struct chunk *)region->owner)->references++;
    *handle = (uintptr_t)region->owner;
    return CUDA_SUCCESS;
}

SIM_API cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                               CUmemGenericAllocationHandle handle)
{
    SIM_ENTER(NEED_INIT);
    const struct chunk *chunk = sim_pointer(handle);
    if (!sim_is(chunk, SIM_CHUNK))
        return CUDA_ERROR_INVALID_VALUE;
    *properties = chunk->properties;
    return CUDA_SUCCESS;
}
