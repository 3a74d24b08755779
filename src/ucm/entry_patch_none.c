/* Refuses to patch code, on the architectures for which that is not implemented. */

#include "entry_patch.h"

const char *ucm_entry_patch_init(void)
{
    return "bistro mode exists on x86-64 only";
}

const char *ucm_entry_patch_prepare(ucm_entry_patch_t *patch, void *function, size_t size,
                                    ucm_function_t hook)
{
    (void)patch, (void)function, (void)size, (void)hook;
    return ucm_entry_patch_init();
}

bool ucm_entry_patch_switch(const ucm_entry_patch_t *patch, bool on)
{
    (void)patch, (void)on;
    return false;
}

bool ucm_entry_patch_is_intact(const ucm_entry_patch_t *patch)
{
    (void)patch;
    return false;
}
