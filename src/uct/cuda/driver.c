/* Finding the CUDA driver, and keeping track of its contexts. */
#include "driver.h"

#include <ucm/driver_epoch.h>
#include <ucs/debug/log_def.h>

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_OF(name) #name
#define LOAD_CALL(name)                                                                            \
    if ((*(void **)&skiff_cuda.name = dlsym(library, NAME_OF(name))) == NULL) {                    \
        missing = NAME_OF(name);                                                                   \
    }

enum {
    DEVICES_MAX = 64
};

struct skiff_cuda_calls skiff_cuda;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool is_loaded;
static const char *missing; /* a call that the driver lacks */
static const _Atomic uint64_t *epoch;
static struct skiff_cuda_context *_Atomic contexts;
static _Atomic CUcontext primaries[DEVICES_MAX];
static _Thread_local CUstreamCaptureMode callers_capture_mode;

static bool load(int flags)
{
    void *library;

    pthread_mutex_lock(&lock);
    if (!is_loaded && (library = dlopen("libcuda.so.1", RTLD_LAZY | flags)) != NULL) {
        SKIFF_CUDA_CALLS(LOAD_CALL)
        *(void **)&skiff_cuda.record_context = dlsym(library, "cuCtxRecordEvent");
        /* An old driver can still tell us what is GPU memory, which we then refuse. */
        if (skiff_cuda.cuPointerGetAttributes != NULL && skiff_cuda.cuGetErrorName != NULL) {
            epoch = skiff_ucm_driver_epoch();
            skiff_host_pages_follow(epoch);
            is_loaded = true;
        }
    }
    dlerror();
    pthread_mutex_unlock(&lock);
    return is_loaded;
}

bool skiff_cuda_find_driver(void)
{
    return is_loaded || load(0);
}

bool skiff_cuda_may_come(void)
{
    /* The application may know a path to the driver that the loader does not. */
    return is_loaded || access("/dev/dxg", F_OK) == 0 ||
           (access("/dev/nvidiactl", F_OK) == 0 && access("/proc/driver/nvidia", F_OK) == 0);
}

static int count_loads(struct dl_phdr_info *info, size_t size, void *count)
{
    (void)size;
    *(unsigned long long *)count = info->dlpi_adds;
    return 1;
}

bool skiff_cuda_is_loaded(void)
{
    static _Thread_local unsigned long long loads_seen;
    unsigned long long loads = 0;

    if (ucs_likely(is_loaded)) {
        return true;
    }
    dl_iterate_phdr(count_loads, &loads);
    if (loads == loads_seen) {
        return false;
    }
    loads_seen = loads;
    return load(RTLD_NOLOAD);
}

ucs_status_t skiff_cuda_status(CUresult result, const char *action)
{
    const char *name = "an unknown error";

    if (ucs_likely(result == CUDA_SUCCESS)) {
        return UCS_OK;
    }
    if (result != CUDA_ERROR_DEINITIALIZED) {
        skiff_cuda.cuGetErrorName(result, &name);
        ucs_error("CUDA could not %s: %s", action, name);
    }
    return result == CUDA_ERROR_OUT_OF_MEMORY ? UCS_ERR_NO_MEMORY : UCS_ERR_IO_ERROR;
}

static bool is_alive(const struct skiff_cuda_context *context)
{
    unsigned long long id;

    return missing == NULL && skiff_cuda.cuCtxGetId(context->handle, &id) == CUDA_SUCCESS &&
           id == context->id;
}

bool skiff_cuda_enter(struct skiff_device *device)
{
    const struct skiff_cuda_context *context = skiff_cuda_context_of(device);

    if (!is_alive(context) || skiff_cuda.cuCtxPushCurrent(context->handle) != CUDA_SUCCESS) {
        return false;
    }
    callers_capture_mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    skiff_cuda.cuThreadExchangeStreamCaptureMode(&callers_capture_mode);
    return true;
}

void skiff_cuda_leave(void)
{
    CUcontext ours;

    skiff_cuda.cuThreadExchangeStreamCaptureMode(&callers_capture_mode);
    skiff_cuda.cuCtxPopCurrent(&ours);
}

/* More than the driver has in reserve, so it must map: the cache of host pages has to notice. */
static void test_epoch(void)
{
    const size_t size = (size_t)256 << 30;
    const uint64_t before = epoch != NULL ? *epoch : 0;
    CUdeviceptr range;

    if (epoch != NULL && skiff_cuda.cuMemAddressReserve(&range, size, 0, 0, 0) == CUDA_SUCCESS) {
        skiff_cuda.cuMemAddressFree(range, size);
    }
    if (epoch != NULL && *epoch == before) {
        ucs_diag("the CUDA driver's mappings go unseen, so it is asked about every pointer");
        skiff_host_pages_follow(NULL);
    }
}

static struct skiff_cuda_context *find_context(unsigned long long id)
{
    struct skiff_cuda_context *context = contexts;

    while (context != NULL && context->id != id) {
        context = context->next;
    }
    return context;
}

static struct skiff_cuda_context *add_context(CUcontext handle, unsigned long long id)
{
    struct skiff_cuda_context *context;
    CUdevice device;

    pthread_mutex_lock(&lock);
    context = find_context(id);
    if (context == NULL && (context = calloc(1, sizeof(*context))) != NULL) {
        context->device.kind = &skiff_cuda_kind;
        context->handle = handle;
        context->id = id;
        context->next = contexts;
        pthread_mutex_init(&context->lock, NULL);
        if (skiff_cuda_enter(&context->device)) {
            if (skiff_cuda.cuCtxGetDevice(&device) == CUDA_SUCCESS) {
                skiff_cuda.cuDeviceGetUuid((CUuuid *)context->device.uuid, device);
                context->device.ordinal = device;
            }
            if (context->next == NULL) {
                test_epoch();
            }
            skiff_cuda_leave();
        }
        contexts = context;
    }
    pthread_mutex_unlock(&lock);
    return context;
}

struct skiff_device *skiff_cuda_device(CUcontext handle, int ordinal)
{
    _Atomic CUcontext *primary = &primaries[(unsigned)ordinal % DEVICES_MAX];
    struct skiff_cuda_context *context;
    unsigned long long id;
    CUdevice device;

    if (ucs_unlikely(missing != NULL)) {
        ucs_error("the CUDA driver lacks %s: GPU memory needs one for CUDA 12.1 or later", missing);
        return NULL;
    }
    if (handle == NULL) {
        handle = *primary;
    }
    /* A primary context that the application has reset must be retained again. */
    if (handle == NULL || skiff_cuda.cuCtxGetId(handle, &id) != CUDA_SUCCESS) {
        if (skiff_cuda.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS ||
            skiff_cuda_status(skiff_cuda.cuDevicePrimaryCtxRetain(&handle, device),
                              "open a device's primary context") != UCS_OK ||
            skiff_cuda.cuCtxGetId(handle, &id) != CUDA_SUCCESS) {
            return NULL;
        }
        *primary = handle;
    }
    context = find_context(id);
    if (ucs_unlikely(context == NULL) && (context = add_context(handle, id)) == NULL) {
        return NULL;
    }
    return &context->device;
}
