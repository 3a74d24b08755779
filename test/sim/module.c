/* The simulated driver's modules: PTX text that declares `.global` arrays and holds no code. */
#include "sim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SYMBOLS 16

struct CUmod_st {
    struct sim_handle handle;
    int count;
    struct symbol {
        char name[64];
        CUdeviceptr address;
        size_t size;
    } symbols[MAX_SYMBOLS];
};

/* Reads ".global [.align N] .TYPE name[COUNT];", where TYPE is a letter and a number of bits. */
static CUresult add_symbol(CUmodule module, const char *text)
{
    char bits[4];
    char count[20] = "1";
    int skip = 0;

    if (module->count == MAX_SYMBOLS)
        return CUDA_ERROR_NOT_SUPPORTED;
    struct symbol *symbol = &module->symbols[module->count++];
    text += strlen(".global");
    if (sscanf(text, " .align %*[0-9]%n", &skip) == EOF ||
        sscanf(text + skip, " .%*[busf]%3[0-9] %63[A-Za-z0-9_$] [%19[0-9]", bits, symbol->name,
               count) < 2)
        return CUDA_ERROR_INVALID_PTX;
    symbol->size = strtoul(bits, NULL, 10) / 8 * strtoul(count, NULL, 10);
    CUresult result = sim_allocate(KIND_SYMBOL, symbol->size, &symbol->address);
    if (result == CUDA_SUCCESS)
        sim_find(symbol->address)->owner = module;
    return result;
}

static void unload(CUmodule module)
{
    sim_drain_context(module->handle.context);
    sim_remove_regions(module->handle.context, module);
    module->handle.type = SIM_DEAD;
}

/* The header of a fat binary or cubin has a zero byte early on, so these searches stop there. */
SIM_API cuModuleLoadData(CUmodule *loaded, const void *image)
{
    SIM_ENTER(NEED_CONTEXT);
    if (strstr(image, ".version") == NULL || strstr(image, ".entry") != NULL ||
        strchr(image, '=') != NULL)
        return CUDA_ERROR_NOT_SUPPORTED;
    CUmodule module = sim_new_handle(SIM_MODULE, sizeof(*module), sim_current());
    for (const char *at = strstr(image, ".global"); at != NULL; at = strstr(at + 1, ".global")) {
        CUresult result = add_symbol(module, at);
        if (result != CUDA_SUCCESS) {
            unload(module);
            return result;
        }
    }
    *loaded = module;
    return CUDA_SUCCESS;
}

SIM_API cuModuleUnload(CUmodule module)
{
    SIM_ENTER(NEED_CONTEXT);
    if (!sim_is(module, SIM_MODULE))
        return CUDA_ERROR_INVALID_HANDLE;
    unload(module);
    return CUDA_SUCCESS;
}

SIM_API cuModuleGetGlobal(CUdeviceptr *address, size_t *size, CUmodule module, const char *name)
{
    SIM_ENTER(NEED_CONTEXT);
    if (!sim_is(module, SIM_MODULE))
        return CUDA_ERROR_INVALID_HANDLE;
    for (int i = 0; i < module->count; i++) {
        if (strcmp(module->symbols[i].name, name) != 0)
            continue;
        if (address != NULL)
            *address = module->symbols[i].address;
        if (size != NULL)
            *size = module->symbols[i].size;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_NOT_FOUND;
}
