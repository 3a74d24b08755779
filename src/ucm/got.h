/* Hooks in global offset tables, which catch the calls that one library makes to another. */

#ifndef UCM_GOT_H
#define UCM_GOT_H

#include "hook.h"

/* Hooks the imports of one library, given by its handle. Returns how many, or -1 if one failed. */
int ucm_got_hook_library(void *library, const ucm_hook_spec_t *specs, size_t count);

/* Hooks the imports of every library, and of those that dlopen brings in later. */
bool ucm_got_hook_everywhere(const ucm_hook_spec_t *specs, size_t count);

#endif
