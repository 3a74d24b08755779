/* The fabric transport of a build without libfabric: no port ever has one. */
#include "fabric.h"

#include <ucs/debug/log_def.h>

const struct skiff_transport skiff_fabric_transport = {.name = "fabric"};

uint64_t skiff_fabric_kind(struct skiff_port *port)
{
    if (port->settings.paths & SKIFF_PATH_FABRIC) {
        ucs_log(port->settings.paths & SKIFF_PATH_TCP ? UCS_LOG_LEVEL_DIAG : UCS_LOG_LEVEL_ERROR,
                "cannot use the fabric: Skiff was configured without libfabric");
    }
    return 0;
}

void skiff_fabric_close(struct skiff_port *port UCS_V_UNUSED)
{
}

void skiff_fabric_poll(struct skiff_fabric *fabric UCS_V_UNUSED)
{
}

bool skiff_fabric_can_sleep(struct skiff_fabric *fabric UCS_V_UNUSED)
{
    return true;
}

bool skiff_fabric_is_busy(const struct skiff_fabric *fabric UCS_V_UNUSED)
{
    return false;
}

void skiff_fabric_check_peers(struct skiff_fabric *fabric UCS_V_UNUSED)
{
}

void skiff_fabric_recall(uint64_t region UCS_V_UNUSED)
{
}

const char *skiff_fabric_device_name(const struct skiff_port *port UCS_V_UNUSED)
{
    return "none";
}
