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

typedef struct ucs_sys_bus_id {
    uint16_t domain;
    uint8_t bus;
    uint8_t slot;
    uint8_t function;
} ucs_sys_bus_id_t;

/* The device at a PCI address. It gets its number, for this process, when first asked about. */
ucs_status_t ucs_topo_find_device_by_bus_id(const ucs_sys_bus_id_t *bus_id,
                                            ucs_sys_device_t *device_p);

/* Its PCI address as text, "<unknown>", or "<invalid>" for a number that was never given out. */
const char *ucs_topo_sys_device_get_name(ucs_sys_device_t device);

END_C_DECLS

#endif
