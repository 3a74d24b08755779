/* Counts the stream captures that are under way. */

#include "captures.h"

#include "cuda_events.h"
#include "hook.h"
#include "options.h"

#include <dlfcn.h>
#include <pthread.h>

/* A capture that ends with one of these errors has ended all the same. */
#define ERROR_CAPTURE_INVALIDATED 901
#define ERROR_CAPTURE_UNJOINED    904

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_watching;
static unsigned captures;

static void count(bool begins)
{
    pthread_mutex_lock(&lock);
    if (begins) {
        captures++;
    } else if (captures > 0) {
        captures--;
    }
    pthread_mutex_unlock(&lock);
}

static long begin_capture(ucm_call_t *call)
{
    count(true);
    long result = ucm_call_original(call);

    if ((int)result != 0) {
        count(false);
    }
    return result;
}

static long end_capture(ucm_call_t *call)
{
    long result = ucm_call_original(call);
    int error = (int)result;

    if (error == 0 || error == ERROR_CAPTURE_INVALIDATED || error == ERROR_CAPTURE_UNJOINED) {
        count(false);
    }
    return result;
}

static const ucm_hook_spec_t specs[] = {
    {"cuStreamEndCapture", end_capture, 0},
    {"cuStreamEndCapture_ptsz", end_capture, 0},
    {"cuStreamBeginCapture_v2", begin_capture, 0},
    {"cuStreamBeginCapture_v2_ptsz", begin_capture, 0},
    {"cuStreamBeginCaptureToGraph", begin_capture, 0},
    {"cuStreamBeginCaptureToGraph_ptsz", begin_capture, 0},
};

static void install(void)
{
    void *driver = ucm_cuda_mode_allowed(UCM_MMAP_HOOK_BISTRO)
                       ? dlopen(UCM_CUDA_DRIVER, RTLD_LAZY | RTLD_NOLOAD)
                       : NULL;
    bool is_complete = driver != NULL;

    for (size_t i = 0; i < UCM_COUNT(specs) && is_complete; i++) {
        void *function = dlsym(driver, specs[i].name);

        is_complete = function != NULL && ucm_hook_entry(&specs[i], function) == NULL;
    }
    pthread_mutex_lock(&lock);
    is_watching = is_complete;
    pthread_mutex_unlock(&lock);
}

void skiff_ucm_watch_captures(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, install);
}

bool skiff_ucm_exclude_captures(void)
{
    pthread_mutex_lock(&lock);
    if (is_watching && captures == 0) {
        return true;
    }
    pthread_mutex_unlock(&lock);
    return false;
}

void skiff_ucm_allow_captures(void)
{
    pthread_mutex_unlock(&lock);
}
