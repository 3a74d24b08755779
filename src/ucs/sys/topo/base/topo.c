/* Numbers PCI devices in the order in which they are asked about. */
#include <ucs/debug/log_def.h>
#include <ucs/sys/topo/base/topo.h>

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char names[UCS_SYS_DEVICE_ID_MAX][16];
static atomic_uint device_count; /* raised after the name is written, so readers need no lock */

ucs_status_t ucs_topo_find_device_by_bus_id(const ucs_sys_bus_id_t *bus_id,
                                            ucs_sys_device_t *device_p)
{
    char name[sizeof(*names)] = "";
    unsigned device = 0;

    snprintf(name, sizeof(name), "%04x:%02x:%02x.%x", bus_id->domain, bus_id->bus, bus_id->slot,
             bus_id->function);
    pthread_mutex_lock(&mutex);
    while (device < device_count && strcmp(names[device], name) != 0) {
        device++;
    }
    if (device == device_count && device < UCS_SYS_DEVICE_ID_MAX) {
        memcpy(names[device], name, sizeof(name));
        device_count++;
    }
    pthread_mutex_unlock(&mutex);

    if (device == UCS_SYS_DEVICE_ID_MAX) {
        ucs_error("cannot number device %s: there are %d already", name, UCS_SYS_DEVICE_ID_MAX);
        return UCS_ERR_EXCEEDS_LIMIT;
    }
    *device_p = (ucs_sys_device_t)device;
    return UCS_OK;
}

const char *ucs_topo_sys_device_get_name(ucs_sys_device_t device)
{
    if (device == UCS_SYS_DEVICE_ID_UNKNOWN) {
        return "<unknown>";
    }
    return device < device_count ? names[device] : "<invalid>";
}
