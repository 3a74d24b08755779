/* Diverts a function by rewriting its code, while other threads may be running it. */

#ifndef UCM_ENTRY_PATCH_H
#define UCM_ENTRY_PATCH_H

#include "hook.h"

#include <stdint.h>

#define UCM_MAX_PROLOGUE 64

typedef struct {
    uint8_t *function;
    void *trampoline; /* behaves as the unpatched function */
    size_t site;      /* the offset of the instruction that becomes a jump */
    size_t jump_size;
    uint8_t *hop;                      /* padding that a short jump goes through, or NULL */
    uint8_t code[2][UCM_MAX_PROLOGUE]; /* the function up to the jump's end: before, and after */
} ucm_entry_patch_t;

/* Loads the decoder. This and the next return NULL, or the reason for refusing. */
const char *ucm_entry_patch_init(void);

/* Builds a patch that sends calls to `hook`, without touching the function yet. */
const char *ucm_entry_patch_prepare(ucm_entry_patch_t *patch, void *function, size_t size,
                                    ucm_function_t hook);

/* Applies or reverts it. Callers take turns, since the page is writable only meanwhile. */
bool ucm_entry_patch_switch(const ucm_entry_patch_t *patch, bool on);

bool ucm_entry_patch_is_intact(const ucm_entry_patch_t *patch);

#endif
