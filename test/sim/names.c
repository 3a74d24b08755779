/* The simulated driver's look-ups by name: errors and entry points. */
#include "sim.h"

#include <dlfcn.h>
#include <stdio.h>

#define NAME(error) [error] = #error

static CUresult name_error(CUresult error, const char **name)
{
    static const char *const names[CUDA_ERROR_UNKNOWN + 1] = {
        NAME(CUDA_SUCCESS),
        NAME(CUDA_ERROR_INVALID_VALUE),
        NAME(CUDA_ERROR_OUT_OF_MEMORY),
        NAME(CUDA_ERROR_NOT_INITIALIZED),
        NAME(CUDA_ERROR_DEINITIALIZED),
        NAME(CUDA_ERROR_NO_DEVICE),
        NAME(CUDA_ERROR_INVALID_DEVICE),
        NAME(CUDA_ERROR_INVALID_CONTEXT),
        NAME(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED),
        NAME(CUDA_ERROR_INVALID_PTX),
        NAME(CUDA_ERROR_INVALID_HANDLE),
        NAME(CUDA_ERROR_NOT_FOUND),
        NAME(CUDA_ERROR_NOT_READY),
        NAME(CUDA_ERROR_ILLEGAL_ADDRESS),
        NAME(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED),
        NAME(CUDA_ERROR_CONTEXT_IS_DESTROYED),
        NAME(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED),
        NAME(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED),
        NAME(CUDA_ERROR_NOT_SUPPORTED),
        NAME(CUDA_ERROR_UNKNOWN),
    };

    *name = (unsigned)error <= CUDA_ERROR_UNKNOWN ? names[error] : NULL;
    return *name != NULL ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

SIM_API cuGetErrorName(CUresult error, const char **name)
{
    return name_error(error, name);
}

SIM_API cuGetErrorString(CUresult error, const char **text)
{
    return name_error(error, text);
}

/* There is one version of each call here: the one that cuda.h names. */
SIM_API cuGetProcAddress(const char *symbol, void **function, int version SIM_UNUSED,
                         cuuint64_t flags, CUdriverProcAddressQueryResult *status)
{
    static const char *const suffixes[] = {"_ptsz", "_v4", "_v2", ""};
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char name[128];

    *function = NULL;
    for (size_t i = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? 0 : 1;
         i < sizeof(suffixes) / sizeof(*suffixes) && *function == NULL; i++) {
        snprintf(name, sizeof(name), "%s%s", symbol, suffixes[i]);
        *function = dlsym(self, name);
    }
    dlclose(self);
    if (status != NULL)
        *status =
            *function != NULL ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}
