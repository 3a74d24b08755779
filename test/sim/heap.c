/*
 * The contents of simulated device memory, and their sharing between processes.
 *
 * Each process keeps them in one sparse memory file, whose offsets are never reused. A page before
 * each allocation says whether it is alive, so that a stale IPC handle does not open.
 */
#include "sim.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

struct ipc_handle {
    uint64_t serial, offset, size;
    int pid, fd, physical_device;
};

_Static_assert(sizeof(struct ipc_handle) <= sizeof(CUipcMemHandle), "an IPC handle must fit");

static int heap_fd = -1;
static uint64_t heap_serial, heap_end;
static size_t used[SIM_MAX_DEVICES];

static size_t extent(size_t size)
{
    size_t page = getpagesize();

    return page + (size + page - 1) / page * page;
}

static char *map_contents(int fd, uint64_t offset, size_t size)
{
    char *bytes =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset + getpagesize());

    return bytes == MAP_FAILED ? NULL : bytes;
}

char *sim_heap_allocate(CUdevice device, size_t size, uint64_t *offset)
{
    if (size > sim_settings.memory - used[device])
        return NULL;
    if (heap_fd < 0 && getrandom(&heap_serial, sizeof(heap_serial), 0) > 0)
        heap_fd = memfd_create("simulated-gpu", MFD_CLOEXEC);
    *offset = heap_end;
    heap_end += extent(size);
    if (ftruncate(heap_fd, (off_t)heap_end) != 0 ||
        pwrite(heap_fd, &heap_serial, sizeof(heap_serial), (off_t)*offset) < 0)
        return NULL;
    char *bytes = map_contents(heap_fd, *offset, size);
    used[device] += bytes != NULL ? size : 0;
    return bytes;
}

void sim_heap_free(CUdevice device, char *bytes, size_t size, uint64_t offset)
{
    munmap(bytes, size);
    fallocate(heap_fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
              (off_t)extent(size));
    used[device] -= size;
}

size_t sim_heap_used(CUdevice device)
{
    return used[device];
}

/* The handle of any address in an allocation opens at the allocation's start. */
SIM_API cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr address)
{
    SIM_ENTER(NEED_CONTEXT);
    const struct sim_region *region = sim_find(address);
    if (region == NULL || region->kind != KIND_DEVICE)
        return CUDA_ERROR_INVALID_VALUE;
    struct ipc_handle ipc = {heap_serial, region->offset, region->size,
                             getpid(),    heap_fd,        sim_settings.physical[region->device]};
    memset(handle, 0, sizeof(*handle));
    memcpy(handle, &ipc, offsetof(struct ipc_handle, physical_device) + sizeof(int));
    return CUDA_SUCCESS;
}

static char *map_exported(const struct ipc_handle *ipc)
{
    char path[64];
    uint64_t serial;
    char *bytes = NULL;

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", ipc->pid, ipc->fd);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return NULL;
    if (pread(fd, &serial, sizeof(serial), (off_t)ipc->offset) == sizeof(serial) &&
        serial == ipc->serial)
        bytes = map_contents(fd, ipc->offset, ipc->size);
    close(fd);
    return bytes;
}

static struct sim_region *find_import(const struct ipc_handle *ipc)
{
    struct sim_region *region = sim_regions;

    while (region != NULL && !(region->kind == KIND_IMPORTED && region->exporter == ipc->serial &&
                               region->offset == ipc->offset && region->context == sim_current()))
        region = region->next;
    return region;
}

SIM_API cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle handle, unsigned flags)
{
    SIM_ENTER(NEED_CONTEXT);
    struct ipc_handle ipc;
    memcpy(&ipc, &handle, sizeof(ipc));
    if (flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || ipc.size == 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (ipc.serial == heap_serial)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!sim_settings.peer_access &&
        ipc.physical_device != sim_settings.physical[sim_current()->device])
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;

    struct sim_region *region = find_import(&ipc);
    if (region == NULL) {
        char *bytes = map_exported(&ipc);
        if (bytes == NULL)
            return CUDA_ERROR_INVALID_HANDLE;
        CUdeviceptr base = sim_claim_addresses(ipc.size, 0);
        if (base == 0) {
            munmap(bytes, ipc.size);
            return CUDA_ERROR_OUT_OF_MEMORY;
        }
        region = sim_add_region(KIND_IMPORTED, base, ipc.size, bytes);
        region->exporter = ipc.serial;
        region->offset = ipc.offset;
    }
    region->opened++;
    *address = region->base;
    return CUDA_SUCCESS;
}

SIM_API cuIpcCloseMemHandle(CUdeviceptr address)
{
    SIM_ENTER(NEED_CONTEXT);
    struct sim_region *region = sim_find(address);
    if (region == NULL || region->kind != KIND_IMPORTED || region->base != address)
        return CUDA_ERROR_INVALID_VALUE;
    if (--region->opened == 0)
        sim_remove_region(region);
    return CUDA_SUCCESS;
}

SIM_API skiff_sim_find_bytes(CUdeviceptr address, size_t size, char **bytes)
{
    SIM_ENTER(NEED_INIT);
    const struct sim_region *region = sim_find(address);

    *bytes = NULL;
    if (region != NULL && region->bytes != NULL && region->bytes != sim_pointer(region->base) &&
        size <= region->base + region->size - address)
        *bytes = region->bytes + (address - region->base);
    return CUDA_SUCCESS;
}

SIM_API skiff_sim_count_imports(size_t *count)
{
    SIM_ENTER(NEED_INIT);
    *count = 0;
    for (const struct sim_region *region = sim_regions; region != NULL; region = region->next)
        *count += region->kind == KIND_IMPORTED;
    return CUDA_SUCCESS;
}
