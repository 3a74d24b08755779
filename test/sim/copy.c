/* The simulated driver's copies and fills, which wait only where CUDA's manual says that they do.
 */
#include "sim.h"

#include <stdio.h>
#include <string.h>

/* Which ends of a copy must be memory that the driver knows. */
enum {
    ANY_MEMORY = 0,
    TO_DEVICE = 1,
    FROM_DEVICE = 2
};

/* Where the bytes at `address` are. Shortens *size to what lies there in one piece. */
static char *locate(CUdeviceptr address, bool known, size_t *size)
{
    if (!known)
        return sim_pointer(address);
    const struct sim_region *region = sim_find(address);
    if (region == NULL || region->bytes == NULL)
        return NULL;
    size_t offset = address - region->base;
    if (*size > region->size - offset)
        *size = region->size - offset;
    return region->bytes + offset;
}

/* A range must stay within one allocation, though it may span the chunks of a reservation. */
static bool is_in_bounds(CUdeviceptr address, size_t size, bool must_be_known)
{
    const struct sim_region *region = sim_find(address);

    if (region == NULL)
        return !must_be_known && address != 0 && sim_find_reservation(address) == NULL;
    if (region->kind == KIND_MAPPED)
        region = sim_find_reservation(address);
    if (size > region->base + region->size - address)
        return false;
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = size - done;
        if (locate(address + done, true, &piece) == NULL)
            return false;
    }
    return true;
}

/* A copy, or with no source a fill. */
static CUresult run_copy(const struct sim_work *work)
{
    for (size_t done = 0, piece; done < work->size; done += piece) {
        piece = work->size - done;
        char *to = locate(work->to + done, work->to_known, &piece);
        char *from = work->from != 0 ? locate(work->from + done, work->from_known, &piece) : to;
        if (to == NULL || from == NULL) {
            fprintf(stderr, "simulated CUDA driver: memory was released under a queued copy\n");
            return CUDA_ERROR_ILLEGAL_ADDRESS;
        }
        if (work->from != 0)
            memmove(to, from, piece);
        else
            memset(to, work->fill, piece);
    }
    return CUDA_SUCCESS;
}

static bool is_on_device(const struct sim_region *region)
{
    return region != NULL && region->bytes != sim_pointer(region->base);
}

/* Whether a call without "Async" in its name returns before its bytes are in place. */
static bool returns_early(const struct sim_region *to, const struct sim_region *from)
{
    return sim_settings.late_copies && is_on_device(to) && !to->sync_memops &&
           (from == NULL || (is_on_device(from) && !from->sync_memops)) &&
           !(sim_current()->flags & CU_CTX_SYNC_MEMOPS);
}

static CUresult submit(struct sim_work work, CUstream stream, bool async)
{
    const struct sim_region *to = sim_find(work.to);
    const struct sim_region *from = sim_find(work.from);
    bool pageable_source = work.from != 0 && from == NULL;
    bool wait =
        async ? to == NULL || (pageable_source && !is_on_device(to)) : !returns_early(to, from);

    stream = sim_stream(stream);
    if (stream == NULL)
        return CUDA_ERROR_INVALID_HANDLE;
    work.run = run_copy;
    work.to_known = to != NULL;
    work.from_known = from != NULL;
    if (pageable_source && !wait) {
        work.snapshot = memcpy(sim_zeroed(work.size), sim_pointer(work.from), work.size);
        work.from = (uintptr_t)work.snapshot;
    }
    sim_enqueue(stream, work);
    return wait ? sim_drain(stream) : CUDA_SUCCESS;
}

static CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t size, unsigned ends, CUstream stream,
                     bool async)
{
    SIM_ENTER(NEED_CONTEXT);
    if (size == 0)
        return CUDA_SUCCESS;
    if (!is_in_bounds(to, size, ends & TO_DEVICE) || !is_in_bounds(from, size, ends & FROM_DEVICE))
        return CUDA_ERROR_INVALID_VALUE;
    return submit((struct sim_work){.to = to, .from = from, .size = size}, stream, async);
}

static CUresult fill(CUdeviceptr to, unsigned char value, size_t size, CUstream stream, bool async)
{
    SIM_ENTER(NEED_CONTEXT);
    if (size == 0)
        return CUDA_SUCCESS;
    if (!is_in_bounds(to, size, true))
        return CUDA_ERROR_INVALID_VALUE;
    return submit((struct sim_work){.to = to, .fill = value, .size = size}, stream, async);
}

SIM_API cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return copy(to, from, size, ANY_MEMORY, NULL, false);
}

SIM_API cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size)
{
    return copy(to, (uintptr_t)from, size, TO_DEVICE, NULL, false);
}

SIM_API cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size)
{
    return copy((uintptr_t)to, from, size, FROM_DEVICE, NULL, false);
}

SIM_API cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t size)
{
    return copy(to, from, size, TO_DEVICE | FROM_DEVICE, NULL, false);
}

SIM_API cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy(to, from, size, ANY_MEMORY, stream, true);
}

SIM_API cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream)
{
    return copy(to, (uintptr_t)from, size, TO_DEVICE, stream, true);
}

SIM_API cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy((uintptr_t)to, from, size, FROM_DEVICE, stream, true);
}

SIM_API cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream)
{
    return copy(to, from, size, TO_DEVICE | FROM_DEVICE, stream, true);
}

SIM_API cuMemsetD8(CUdeviceptr to, unsigned char value, size_t size)
{
    return fill(to, value, size, NULL, false);
}

SIM_API cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream stream)
{
    return fill(to, value, size, stream, true);
}
