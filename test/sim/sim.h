/*
 * What the files of the simulated CUDA driver share.
 *
 * The driver stands in for libcuda.so.1 where there is no GPU. It is strict wherever CUDA's manual
 * allows, so that a missing wait or context shows. It runs no kernels. Its settings, read by
 * cuInit:
 *
 *   SKIFF_SIM_DEVICES      number of devices, 0 to 8 (1)
 *   CUDA_VISIBLE_DEVICES   indices of the devices that this process sees (all)
 *   SKIFF_SIM_PEER_ACCESS  0 if devices cannot reach each other's memory (1)
 *   SKIFF_SIM_MEMORY       bytes that a process may allocate on a device, with K, M or G (16G)
 *   SKIFF_SIM_PINNED       the same for pinned host memory (16G)
 *   SKIFF_SIM_LATE_COPIES  1 lets cuMemcpy and cuMemset return early wherever CUDA may (0)
 *
 * For tests it also exports skiff_sim_count_imports, skiff_sim_find_bytes and skiff_sim_shut_down.
 */
#ifndef SKIFF_SIM_H
#define SKIFF_SIM_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_MAX_DEVICES 8
#define SIM_UNUSED      __attribute__((unused))

/*
 * Entry points open with a run of register pushes, as the real driver's do, because some code
 * patchers can move nothing else. Optimisation would mix other instructions into that run.
 */
#ifdef __clang__
#define SIM_API __attribute__((visibility("default"), aligned(64), noinline, optnone)) CUresult
#else
/* Without no_icf, a _ptsz twin may become a jump to its sibling, and a hook would fire twice. */
#define SIM_API __attribute__((visibility("default"), aligned(64), no_icf, optimize("O0"))) CUresult
#endif
#ifdef __x86_64__
#define SIM_PUSH_REGISTERS() __asm__ volatile("" ::: "rbx", "r12", "r13", "r14", "r15")
#else
#define SIM_PUSH_REGISTERS()
#endif

enum sim_need {
    NEED_NOTHING,
    NEED_INIT,
    NEED_CONTEXT
};

/* Holds the driver's one lock until the function returns, and returns early if `need` is unmet. */
#define SIM_ENTER(need)                                                                            \
    SIM_PUSH_REGISTERS();                                                                          \
    __attribute__((cleanup(sim_leave))) CUresult entered = sim_enter(need);                        \
    if (entered != CUDA_SUCCESS)                                                                   \
    return entered

struct sim_settings {
    int device_count;
    int physical[SIM_MAX_DEVICES]; /* by ordinal */
    size_t memory, pinned;
    bool peer_access;
    bool late_copies;
};

/* Every handle starts with this. None is ever freed, so that the use of a dead one is reported. */
struct sim_handle {
    enum sim_type {
        SIM_DEAD,
        SIM_CONTEXT,
        SIM_STREAM,
        SIM_EVENT,
        SIM_MODULE,
        SIM_CHUNK
    } type;
    CUcontext context;
    struct sim_handle *next;
};

struct CUctx_st {
    struct sim_handle handle;
    CUdevice device;
    unsigned long long id;
    unsigned flags;
    unsigned retained;
    unsigned enabled_peers; /* one bit per ordinal */
    CUresult fault;         /* sticky, as on a GPU */
    CUstream default_stream;
};

enum sim_kind {
    KIND_DEVICE,
    KIND_POOL,
    KIND_SYMBOL,
    KIND_MANAGED,
    KIND_PINNED,
    KIND_REGISTERED,
    KIND_IMPORTED,
    KIND_MAPPED,  /* a chunk placed by cuMemMap */
    KIND_RESERVED /* addresses only; mapped regions lie inside */
};

/* A range of addresses that the driver knows. */
struct sim_region {
    struct sim_region *next;
    enum sim_kind kind;
    CUdeviceptr base;
    size_t size;
    char *bytes;     /* where the driver reaches the contents; NULL while access is off */
    uint64_t offset; /* of the contents in their owner's heap file */
    CUcontext context;
    CUdevice device;
    unsigned long long id;
    bool sync_memops;
    uint64_t exporter; /* imported: the heap's serial number */
    unsigned opened;   /* imported: reference count */
    void *owner;       /* mapped: the chunk; symbol: the module */
};

extern struct sim_settings sim_settings;
extern struct sim_handle *sim_handles;
extern struct sim_region *sim_regions;

static inline void *sim_pointer(CUdeviceptr address)
{
    return (void *)(uintptr_t)address;
}

static inline bool sim_is(const void *handle, enum sim_type type)
{
    return handle != NULL && ((const struct sim_handle *)handle)->type == type;
}

static inline bool sim_has_device(CUdevice device)
{
    return device >= 0 && device < sim_settings.device_count;
}

/* How many buffers of other processes are mapped here. */
SIM_API skiff_sim_count_imports(size_t *count);
/* Where a network card would reach device memory, or NULL if the range is none. */
SIM_API skiff_sim_find_bytes(CUdeviceptr address, size_t size, char **bytes);
/* As when a process exits: every later call fails with CUDA_ERROR_DEINITIALIZED. */
SIM_API skiff_sim_shut_down(void);

/* context.c */
CUresult sim_enter(enum sim_need need);
void sim_leave(const CUresult *entered);
CUcontext sim_current(void);
void *sim_zeroed(size_t size);
void *sim_new_handle(enum sim_type type, size_t size, CUcontext context);
unsigned long long sim_new_id(void);

/* heap.c */
char *sim_heap_allocate(CUdevice device, size_t size, uint64_t *offset);
void sim_heap_free(CUdevice device, char *bytes, size_t size, uint64_t offset);
size_t sim_heap_used(CUdevice device);

/* memory.c */
CUdeviceptr sim_claim_addresses(size_t size, size_t alignment);
struct sim_region *sim_add_region(enum sim_kind kind, CUdeviceptr base, size_t size, char *bytes);
struct sim_region *sim_find(CUdeviceptr address);
struct sim_region *sim_find_reservation(CUdeviceptr address);
CUresult sim_allocate(enum sim_kind kind, size_t size, CUdeviceptr *address);
void sim_remove_region(struct sim_region *region);
void sim_remove_regions(CUcontext context, const void *owner);
CUmemoryPool sim_default_pool(CUdevice device);

/* stream.c */
struct sim_work {
    struct sim_work *next;
    CUresult (*run)(const struct sim_work *work);
    CUdeviceptr to, from;
    size_t size;
    bool to_known, from_known; /* the ranges were the driver's when the work was queued */
    unsigned char fill;
    void *snapshot; /* freed with the work */
    CUstream awaited;
    uint64_t ticket;
};

CUstream sim_stream(CUstream stream);
void sim_enqueue(CUstream stream, struct sim_work work);
CUresult sim_drain(CUstream stream);
void sim_drain_context(CUcontext context);

#endif
