/* Small integers that stand for the devices of this host. */
#ifndef UCS_TOPO_H
#define UCS_TOPO_H

#include <ucs/type/status.h>

#include <stdint.h>

BEGIN_C_DECLS

typedef uint8_t ucs_sys_device_t;

#define UCS_SYS_DEVICE_ID_MAX     UINT8_MAX
#define UCS_SYS_DEVICE_ID_UNKNOWN UINT8_MAX

typedef struct ucs_sys_dev_distance {
    double latency;   /* seconds */
    double bandwidth; /* bytes per second */
} ucs_sys_dev_distance_t;

END_C_DECLS

#endif
