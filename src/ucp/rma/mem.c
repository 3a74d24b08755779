/* Mapped regions. Nothing is pinned: a region is a range, and a key that lets peers reach it. */
#include "rma.h"

#include <uct/fabric/fabric.h>

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    INDEX_BITS = 22,
    SHARED_ALLOCATIONS_MAX = 128, /* each holds a descriptor; later ones are private */
    ALL_ACCESS = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE |
                 UCP_MEM_MAP_PROT_REMOTE_READ | UCP_MEM_MAP_PROT_REMOTE_WRITE,
};

_Static_assert(UCP_REGION_PAGES *UCP_REGIONS_PER_PAGE == 1 << INDEX_BITS, "a key holds an index");

const struct ucp_mem *ucp_region_find(const struct ucp_context *context, uint64_t key,
                                      uint64_t address, uint64_t length, unsigned access)
{
    const size_t index = key % (1 << INDEX_BITS);
    const struct ucp_mem *page = context->region_pages[index / UCP_REGIONS_PER_PAGE];
    const struct ucp_mem *region = page != NULL ? &page[index % UCP_REGIONS_PER_PAGE] : NULL;

    return region != NULL && key != 0 && region->key == key &&
                   ucs_test_all_flags(region->access, access) &&
                   ucp_range_is_within(address, length, (uintptr_t)region->address, region->length)
               ? region
               : NULL;
}

static struct ucp_mem *take_slot(struct ucp_context *context)
{
    const size_t index = context->region_count;
    struct ucp_mem *region = context->free_regions;
    struct ucp_mem *page;

    if (region != NULL) {
        context->free_regions = region->next_free;
        return region;
    }
    if (index == 1 << INDEX_BITS) {
        ucs_error("a context can map at most %d regions at a time", 1 << INDEX_BITS);
        return NULL;
    }
    page = context->region_pages[index / UCP_REGIONS_PER_PAGE];
    if (page == NULL && (page = calloc(UCP_REGIONS_PER_PAGE, sizeof(*page))) == NULL) {
        return NULL;
    }
    context->region_pages[index / UCP_REGIONS_PER_PAGE] = page;
    context->region_count++;
    region = &page[index % UCP_REGIONS_PER_PAGE];
    region->index = (uint32_t)index;
    region->context = context;
    return region;
}

static ucs_status_t allocate_host(struct ucp_mem *region, bool is_fixed)
{
    struct ucp_context *context = region->context;
    int flags = is_fixed ? MAP_FIXED : 0;
    void *memory;

    if ((context->port_settings.paths & SKIFF_PATH_SHM) &&
        context->shared_allocations < SHARED_ALLOCATIONS_MAX) {
        region->fd = skiff_shared_create(region->length);
    }
    flags |= region->fd >= 0 ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;
    memory = mmap(region->address, region->length, PROT_READ | PROT_WRITE, flags, region->fd, 0);
    if (memory == MAP_FAILED) {
        skiff_close(&region->fd);
        skiff_system_error("allocate memory to map");
        return errno == EINVAL ? UCS_ERR_INVALID_PARAM : UCS_ERR_NO_MEMORY;
    }
    context->shared_allocations += region->fd >= 0;
    region->address = memory;
    return UCS_OK;
}

static ucs_status_t allocate_on_device(struct ucp_mem *region, ucs_memory_type_t type)
{
    const struct skiff_memory_kind *kind = skiff_memory_kind_of(type);
    struct skiff_device *device;
    ucs_status_t status;
    void *memory;

    if (kind == NULL) {
        ucs_error(
            "cannot allocate %s memory: there is no driver for it, or Skiff was built without",
            ucs_memory_type_names[type]);
        return UCS_ERR_UNSUPPORTED;
    }
    if ((status = kind->current_device(&device)) != UCS_OK ||
        (status = kind->allocate(device, type, region->length, &memory)) != UCS_OK) {
        ucs_error("cannot allocate %zu bytes of %s memory: %s", region->length,
                  ucs_memory_type_names[type], ucs_status_string(status));
        return status;
    }
    region->address = memory;
    skiff_memory_detect(memory, &region->place);
    return UCS_OK;
}

static ucs_status_t check_map(const ucp_mem_map_params_t *params, const void *address,
                              unsigned flags, ucs_memory_type_t type)
{
    if (params->field_mask & UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER) {
        ucs_error("exported memory handles are not supported: they need an RDMA device");
        return UCS_ERR_UNSUPPORTED;
    }
    if (!(params->field_mask & UCP_MEM_MAP_PARAM_FIELD_LENGTH)) {
        return ucp_refuse("ucp_mem_map needs a length");
    }
    if ((unsigned)type > UCS_MEMORY_TYPE_UNKNOWN) {
        return ucp_refuse("ucp_mem_map: %d is not a memory type", (int)type);
    }
    if ((flags & UCP_MEM_MAP_FIXED) && (!(flags & UCP_MEM_MAP_ALLOCATE) || address == NULL ||
                                        (uintptr_t)address % (size_t)getpagesize() != 0)) {
        return ucp_refuse(
            "UCP_MEM_MAP_FIXED needs UCP_MEM_MAP_ALLOCATE and a page-aligned address");
    }
    if (!(flags & UCP_MEM_MAP_ALLOCATE) && params->length != 0 &&
        (address == NULL || params->length > UINTPTR_MAX - (uintptr_t)address)) {
        return ucp_refuse("ucp_mem_map needs a valid range, or UCP_MEM_MAP_ALLOCATE");
    }
    return UCS_OK;
}

static ucs_status_t fill_region(struct ucp_mem *region, unsigned flags, ucs_memory_type_t type)
{
    region->place = (struct skiff_place){.type = UCS_MEMORY_TYPE_HOST};
    region->fd = -1;
    region->is_allocated = (flags & UCP_MEM_MAP_ALLOCATE) && region->length != 0;
    if (region->length == 0) {
        region->address = NULL;
    } else if (!region->is_allocated) {
        skiff_memory_detect(region->address, &region->place);
    } else if (type == UCS_MEMORY_TYPE_HOST || type == UCS_MEMORY_TYPE_UNKNOWN) {
        return allocate_host(region, flags & UCP_MEM_MAP_FIXED);
    } else {
        return allocate_on_device(region, type);
    }
    return UCS_OK;
}

static void free_slot(struct ucp_mem *region)
{
    region->next_free = region->context->free_regions;
    region->context->free_regions = region;
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p)
{
    void *address = ucp_field(params, UCP_MEM_MAP_PARAM_FIELD_ADDRESS, address, NULL);
    const unsigned flags = ucp_field(params, UCP_MEM_MAP_PARAM_FIELD_FLAGS, flags, 0);
    const ucs_memory_type_t type = ucp_field(params, UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                             memory_type, UCS_MEMORY_TYPE_UNKNOWN);
    ucs_status_t status = check_map(params, address, flags, type);
    struct ucp_mem *region;
    uint64_t key;

    if (status != UCS_OK || (status = skiff_random(&key, sizeof(key))) != UCS_OK) {
        return status;
    }
    pthread_mutex_lock(&context->regions_lock);
    region = take_slot(context);
    if (region == NULL) {
        status = UCS_ERR_NO_MEMORY;
    } else {
        region->address = address;
        region->length = params->length;
        region->access = ucp_field(params, UCP_MEM_MAP_PARAM_FIELD_PROT, prot, ALL_ACCESS);
        status = fill_region(region, flags, type);
        if (status == UCS_OK) {
            region->key = (key | 1) << INDEX_BITS | region->index;
            *memh_p = region;
        } else {
            free_slot(region);
        }
    }
    pthread_mutex_unlock(&context->regions_lock);
    return status;
}

static void unmap(struct ucp_mem *region)
{
    struct skiff_device *device = region->place.device;

    skiff_fabric_recall(region->key);
    region->key = 0;
    if (region->is_allocated && device != NULL) {
        device->kind->release(device, region->place.type, region->address);
    } else if (region->is_allocated) {
        munmap(region->address, region->length);
        region->context->shared_allocations -= region->fd >= 0;
        skiff_close(&region->fd);
    }
    free_slot(region);
}

ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh)
{
    if (memh == NULL || memh->key == 0 || memh->context != context) {
        return ucp_refuse("ucp_mem_unmap: the handle is not mapped in this context");
    }
    pthread_mutex_lock(&context->regions_lock);
    unmap(memh);
    pthread_mutex_unlock(&context->regions_lock);
    return UCS_OK;
}

void ucp_regions_close(struct ucp_context *context)
{
    for (size_t i = 0; i < context->region_count; i++) {
        struct ucp_mem *page = context->region_pages[i / UCP_REGIONS_PER_PAGE];

        /* Memory that was never unmapped may still be in use, so only its descriptor goes. */
        if (page[i % UCP_REGIONS_PER_PAGE].key != 0) {
            skiff_close(&page[i % UCP_REGIONS_PER_PAGE].fd);
        }
    }
    for (size_t i = 0; i < UCP_REGION_PAGES && context->region_pages[i] != NULL; i++) {
        free(context->region_pages[i]);
    }
}

ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t *attr)
{
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_ADDRESS) {
        attr->address = memh->address;
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_LENGTH) {
        attr->length = memh->length;
    }
    if (attr->field_mask & UCP_MEM_ATTR_FIELD_MEM_TYPE) {
        attr->mem_type = memh->place.type;
    }
    return UCS_OK;
}

ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t *params)
{
    const uintptr_t start = (uintptr_t)params->address;

    (void)context;
    if (!ucs_test_all_flags(params->field_mask, UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                                    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                                    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE) ||
        (unsigned)params->advice > UCP_MADV_WILLNEED) {
        return ucp_refuse("ucp_mem_advise needs an address, a length and a known advice");
    }
    if (!ucp_range_is_within(start, params->length, (uintptr_t)memh->address, memh->length)) {
        return ucp_refuse("ucp_mem_advise: the range is outside the mapped region");
    }
    if (params->advice == UCP_MADV_WILLNEED && memh->place.device == NULL) {
        const size_t into_page = start % (size_t)getpagesize();

        madvise((char *)params->address - into_page, params->length + into_page, MADV_WILLNEED);
    }
    return UCS_OK;
}
