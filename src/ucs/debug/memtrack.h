/* Allocations that count towards UCX_MEMTRACK_LIMIT and appear in the UCX_MEMTRACK_DEST report. */
#ifndef UCS_MEMTRACK_H
#define UCS_MEMTRACK_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/* As in the C library, with a name to report the memory under. A request that would take the total
 * over the limit logs the usage and returns NULL. */
void *ucs_malloc(size_t size, const char *name);
void *ucs_calloc(size_t count, size_t size, const char *name);
void *ucs_realloc(void *ptr, size_t size, const char *name);
void ucs_free(void *ptr);

/* Counts memory that was obtained some other way. It is too late to refuse that, so going over the
 * limit logs the usage and aborts the process. */
void ucs_memtrack_allocated(void *ptr, size_t size, const char *name);

/* Call before releasing such memory. An address that is not tracked is ignored. */
void ucs_memtrack_releasing(void *ptr);

END_C_DECLS

#endif
