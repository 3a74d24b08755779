/* Counts the address ranges that the CUDA driver claims, by hooking that library's own imports. */

#include "driver_epoch.h"
#include "cuda_events.h"
#include "got.h"
#include "options.h"

#include <dlfcn.h>

/* Read on every send, so it shares its cache line with nothing. */
static struct {
    _Alignas(64) _Atomic uint64_t value;
} epoch;

static long count_claim(ucm_call_t *call)
{
    long result = ucm_call_original(call);
    epoch.value++;
    return result;
}

const _Atomic uint64_t *skiff_ucm_driver_epoch(void)
{
    static const ucm_hook_spec_t specs[] = {
        {"mmap", count_claim, 0}, {"mmap64", count_claim, 0}, {"mremap", count_claim, 0}};

    if (!ucm_cuda_mode_allowed(UCM_MMAP_HOOK_BISTRO) &&
        !ucm_cuda_mode_allowed(UCM_MMAP_HOOK_RELOC)) {
        return NULL;
    }
    /* Never closed: a driver that was loaded afresh would have no hooks. */
    void *driver = dlopen(UCM_CUDA_DRIVER, RTLD_LAZY | RTLD_NOLOAD);
    if (driver == NULL || ucm_got_hook_library(driver, specs, UCM_COUNT(specs)) <= 0) {
        return NULL;
    }
    return &epoch.value;
}
