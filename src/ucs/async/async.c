/* An async context is only a handle: Skiff has no handlers that would need blocking or polling. */
#include "async_fwd.h"

#include <ucs/debug/log_def.h>

#include <stdlib.h>

struct ucs_async_context {
    ucs_async_mode_t mode;
};

ucs_status_t ucs_async_context_create(ucs_async_mode_t mode, ucs_async_context_t **async_p)
{
    if ((unsigned)mode >= UCS_ASYNC_MODE_LAST) {
        ucs_error("%d is not a ucs_async_mode_t", (int)mode);
        return UCS_ERR_INVALID_PARAM;
    }
    *async_p = malloc(sizeof(**async_p));
    if (*async_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    (*async_p)->mode = mode;
    return UCS_OK;
}

void ucs_async_context_destroy(ucs_async_context_t *async)
{
    free(async);
}
