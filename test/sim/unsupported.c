/*
 * Calls that the simulated driver refuses, exported so that libraries which bind them can load.
 * They ignore their arguments, so this file does without cuda.h and its prototypes.
 */
enum {
    CUDA_ERROR_NOT_SUPPORTED = 801
};

#define REFUSE(name)                                                                               \
    __attribute__((visibility("default"))) int name(void);                                         \
    int name(void)                                                                                 \
    {                                                                                              \
        return CUDA_ERROR_NOT_SUPPORTED;                                                           \
    }

REFUSE(cuFuncGetAttribute)
REFUSE(cuLaunchHostFunc)
REFUSE(cuLaunchKernel)
REFUSE(cuMemExportToShareableHandle)
REFUSE(cuMemImportFromShareableHandle)
REFUSE(cuMemPoolCreate)
REFUSE(cuMemPoolDestroy)
REFUSE(cuMemPoolExportPointer)
REFUSE(cuMemPoolExportToShareableHandle)
REFUSE(cuMemPoolImportFromShareableHandle)
REFUSE(cuMemPoolImportPointer)
REFUSE(cuMemPoolSetAccess)
REFUSE(cuMemRangeGetAttribute)
REFUSE(cuModuleGetFunction)
REFUSE(cuModuleLoadFatBinary)
REFUSE(cuStreamAddCallback)
