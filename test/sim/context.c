/* The simulated driver's start-up, devices and contexts. */
#include "sim.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_STACK 64

struct sim_settings sim_settings;
struct sim_handle *sim_handles;

/* Recursive, because a memory hook inside our mmap may call the driver again. */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static bool initialized, forked, shut_down;
static CUcontext primaries[SIM_MAX_DEVICES];
static _Thread_local CUcontext stack[MAX_STACK];
static _Thread_local int depth;

CUcontext sim_current(void)
{
    return depth > 0 ? stack[depth - 1] : NULL;
}

CUresult sim_enter(enum sim_need need)
{
    pthread_mutex_lock(&lock);
    if (shut_down)
        return CUDA_ERROR_DEINITIALIZED;
    if (need >= NEED_INIT && !initialized)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (need < NEED_CONTEXT)
        return CUDA_SUCCESS;
    if (sim_current() == NULL)
        return CUDA_ERROR_INVALID_CONTEXT;
    return sim_is(sim_current(), SIM_CONTEXT) ? sim_current()->fault
                                              : CUDA_ERROR_CONTEXT_IS_DESTROYED;
}

void sim_leave(const CUresult *entered SIM_UNUSED)
{
    pthread_mutex_unlock(&lock);
}

void *sim_zeroed(size_t size)
{
    void *memory = calloc(1, size);

    if (memory == NULL) {
        perror("simulated CUDA driver");
        abort();
    }
    return memory;
}

void *sim_new_handle(enum sim_type type, size_t size, CUcontext context)
{
    struct sim_handle *handle = sim_zeroed(size);

    *handle = (struct sim_handle){type, context, sim_handles};
    sim_handles = handle;
    return handle;
}

unsigned long long sim_new_id(void)
{
    static unsigned long long last;

    return ++last;
}

static size_t setting(const char *name, size_t fallback, size_t limit)
{
    static const char units[] = "KMG";
    const char *text = getenv(name);
    char *end;

    if (text == NULL)
        return fallback;
    size_t value = strtoull(text, &end, 10);
    const char *unit = end != text && *end != '\0' ? strchr(units, *end) : NULL;
    if (unit != NULL) {
        value <<= 10 * (unit - units + 1);
        end++;
    }
    if (end == text || *end != '\0' || value > limit) {
        fprintf(stderr, "simulated CUDA driver: %s=%s is not a number up to %zu\n", name, text,
                limit);
        abort();
    }
    return value;
}

/* As in CUDA, the list ends at its first invalid entry. */
static void choose_devices(long installed)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    char *end;

    sim_settings.device_count = 0;
    for (list = list != NULL ? list : "0,1,2,3,4,5,6,7"; sim_settings.device_count < installed;
         list = end + (*end == ',')) {
        long index = strtol(list, &end, 10);
        if (end == list || index < 0 || index >= installed)
            break;
        sim_settings.physical[sim_settings.device_count++] = (int)index;
    }
}

/* CUDA does not survive fork: the child of a process that called cuInit can never use it. */
static void disable_in_child(void)
{
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    initialized = false;
    forked = true;
}

SIM_API cuInit(unsigned flags)
{
    SIM_ENTER(NEED_NOTHING);
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (initialized || forked)
        return forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_SUCCESS;
    choose_devices((long)setting("SKIFF_SIM_DEVICES", 1, SIM_MAX_DEVICES));
    if (sim_settings.device_count == 0)
        return CUDA_ERROR_NO_DEVICE;
    sim_settings.memory = setting("SKIFF_SIM_MEMORY", 16UL << 30, 1UL << 40);
    sim_settings.pinned = setting("SKIFF_SIM_PINNED", 16UL << 30, 1UL << 40);
    sim_settings.peer_access = setting("SKIFF_SIM_PEER_ACCESS", 1, 1);
    sim_settings.late_copies = setting("SKIFF_SIM_LATE_COPIES", 0, 1);
    pthread_atfork(NULL, NULL, disable_in_child);
    initialized = true;
    return CUDA_SUCCESS;
}

SIM_API skiff_sim_shut_down(void)
{
    SIM_ENTER(NEED_INIT);
    shut_down = true;
    return CUDA_SUCCESS;
}

SIM_API cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

#define ENTER_DEVICE(device)                                                                       \
    SIM_ENTER(NEED_INIT);                                                                          \
    if (!sim_has_device(device))                                                                   \
    return CUDA_ERROR_INVALID_DEVICE

SIM_API cuDeviceGetCount(int *count)
{
    SIM_ENTER(NEED_INIT);
    *count = sim_settings.device_count;
    return CUDA_SUCCESS;
}

SIM_API cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

SIM_API cuDeviceGetName(char *name, int length, CUdevice device)
{
    ENTER_DEVICE(device);
    snprintf(name, length, "Skiff simulated device");
    return CUDA_SUCCESS;
}

SIM_API cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER_DEVICE(device);
    *uuid = (CUuuid){"skiff-simulated"};
    uuid->bytes[15] = (char)('0' + sim_settings.physical[device]);
    return CUDA_SUCCESS;
}

SIM_API cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    ENTER_DEVICE(device);
    *bytes = sim_settings.memory;
    return CUDA_SUCCESS;
}

/* Features that are not listed read as absent. */
SIM_API cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    static const int values[CU_DEVICE_ATTRIBUTE_MAX] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 4,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 9,
        [CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT] = 2,
        [CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
        [CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS] = 1,
        [CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM] = 1,
        [CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
    };

    ENTER_DEVICE(device);
    if (attribute < 1 || attribute >= CU_DEVICE_ATTRIBUTE_MAX)
        return CUDA_ERROR_INVALID_VALUE;
    *value = attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID ? 1 + sim_settings.physical[device]
                                                         : values[attribute];
    return CUDA_SUCCESS;
}

SIM_API cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device)
{
    ENTER_DEVICE(device);
    *pool = sim_default_pool(device);
    return CUDA_SUCCESS;
}

SIM_API cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer)
{
    ENTER_DEVICE(device);
    if (!sim_has_device(peer))
        return CUDA_ERROR_INVALID_DEVICE;
    *can_access = sim_settings.peer_access && device != peer;
    return CUDA_SUCCESS;
}

static CUcontext new_context(CUdevice device)
{
    CUcontext context = sim_new_handle(SIM_DEAD, sizeof(*context), NULL);

    context->device = device;
    return context;
}

static void activate(CUcontext context)
{
    context->handle.type = SIM_CONTEXT;
    context->id = sim_new_id();
    context->enabled_peers = 0;
    context->fault = CUDA_SUCCESS;
    context->default_stream = NULL;
}

static void destroy(CUcontext context)
{
    sim_drain_context(context);
    sim_remove_regions(context, NULL);
    for (struct sim_handle *handle = sim_handles; handle != NULL; handle = handle->next)
        if (handle->context == context)
            handle->type = SIM_DEAD;
    context->handle.type = SIM_DEAD;
}

/* A primary context keeps its handle when it is reset, and gets a new id. */
static CUcontext primary(CUdevice device)
{
    if (primaries[device] == NULL)
        primaries[device] = new_context(device);
    return primaries[device];
}

SIM_API cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER_DEVICE(device);
    *context = primary(device);
    if ((*context)->handle.type == SIM_DEAD)
        activate(*context);
    (*context)->retained++;
    return CUDA_SUCCESS;
}

SIM_API cuDevicePrimaryCtxRelease(CUdevice device)
{
    ENTER_DEVICE(device);
    if (primary(device)->retained == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (--primary(device)->retained == 0)
        destroy(primary(device));
    return CUDA_SUCCESS;
}

SIM_API cuDevicePrimaryCtxReset(CUdevice device)
{
    ENTER_DEVICE(device);
    destroy(primary(device));
    return CUDA_SUCCESS;
}

SIM_API cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active)
{
    ENTER_DEVICE(device);
    *flags = primary(device)->flags;
    *active = sim_is(primary(device), SIM_CONTEXT);
    return CUDA_SUCCESS;
}

static CUresult push(CUcontext context)
{
    if (context == NULL)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (depth == MAX_STACK)
        return CUDA_ERROR_OUT_OF_MEMORY;
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

#if CUDA_VERSION >= 13000
SIM_API cuCtxCreate(CUcontext *context, CUctxCreateParams *params SIM_UNUSED, unsigned flags,
                    CUdevice device)
#else
SIM_API cuCtxCreate(CUcontext *context, unsigned flags, CUdevice device)
#endif
{
    ENTER_DEVICE(device);
    *context = new_context(device);
    (*context)->flags = flags;
    activate(*context);
    return push(*context);
}

SIM_API cuCtxDestroy(CUcontext context)
{
    SIM_ENTER(NEED_INIT);
    if (!sim_is(context, SIM_CONTEXT) || context == primaries[context->device])
        return CUDA_ERROR_INVALID_CONTEXT;
    destroy(context);
    depth -= sim_current() == context;
    return CUDA_SUCCESS;
}

SIM_API cuCtxPushCurrent(CUcontext context)
{
    SIM_ENTER(NEED_INIT);
    return push(context);
}

SIM_API cuCtxPopCurrent(CUcontext *context)
{
    SIM_ENTER(NEED_INIT);
    if (depth == 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context != NULL)
        *context = sim_current();
    depth--;
    return CUDA_SUCCESS;
}

SIM_API cuCtxSetCurrent(CUcontext context)
{
    SIM_ENTER(NEED_INIT);
    depth -= depth > 0;
    return context != NULL ? push(context) : CUDA_SUCCESS;
}

SIM_API cuCtxGetCurrent(CUcontext *context)
{
    SIM_ENTER(NEED_INIT);
    *context = sim_current();
    return CUDA_SUCCESS;
}

SIM_API cuCtxGetDevice(CUdevice *device)
{
    SIM_ENTER(NEED_CONTEXT);
    *device = sim_current()->device;
    return CUDA_SUCCESS;
}

SIM_API cuCtxGetId(CUcontext context, unsigned long long *id)
{
    SIM_ENTER(context == NULL ? NEED_CONTEXT : NEED_INIT);
    context = context != NULL ? context : sim_current();
    if (!sim_is(context, SIM_CONTEXT))
        return CUDA_ERROR_CONTEXT_IS_DESTROYED;
    *id = context->id;
    return CUDA_SUCCESS;
}

SIM_API cuCtxGetFlags(unsigned *flags)
{
    SIM_ENTER(NEED_CONTEXT);
    *flags = sim_current()->flags;
    return CUDA_SUCCESS;
}

SIM_API cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current;
    const CUstreamCaptureMode previous = current;

    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

SIM_API cuCtxSetFlags(unsigned flags)
{
    SIM_ENTER(NEED_CONTEXT);
    sim_current()->flags = flags;
    return CUDA_SUCCESS;
}

SIM_API cuCtxSynchronize(void)
{
    SIM_ENTER(NEED_CONTEXT);
    sim_drain_context(sim_current());
    return sim_current()->fault;
}

SIM_API cuCtxEnablePeerAccess(CUcontext peer, unsigned flags)
{
    SIM_ENTER(NEED_CONTEXT);
    CUcontext context = sim_current();
    if (flags != 0)
        return CUDA_ERROR_INVALID_VALUE;
    if (!sim_is(peer, SIM_CONTEXT))
        return CUDA_ERROR_INVALID_CONTEXT;
    if (!sim_settings.peer_access || peer->device == context->device)
        return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
    if (context->enabled_peers & (1U << peer->device))
        return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    context->enabled_peers |= 1U << peer->device;
    return CUDA_SUCCESS;
}
