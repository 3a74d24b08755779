/* A number that tells hosts apart. */
#ifndef UCS_UID_H
#define UCS_UID_H

#include <ucs/sys/compiler_def.h>

BEGIN_C_DECLS

/* The same in every process and container on a host, until it reboots. Without /proc it comes from
 * the host's name. */
uint64_t ucs_get_system_id(void);

END_C_DECLS

#endif
