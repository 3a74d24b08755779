/* The table of the TCP transport's settings, and their limits. */
#include "settings.h"

#include <ucs/debug/log_def.h>

#define LONGEST_TIMEOUT 86400.0

static ucs_config_field_t tcp_table[] = {
    {"PORT_RANGE", "0", "The ports that workers listen on, such as 5000-5100. 0 means any.",
     ucs_offsetof(struct skiff_tcp_settings, ports), UCS_CONFIG_TYPE_RANGE_SPEC},
    {"PEER_TIMEOUT", "30s",
     "How long a peer's host may stay silent before the peer counts as lost. A peer that is\n"
     "merely busy never times out.",
     ucs_offsetof(struct skiff_tcp_settings, peer_timeout), UCS_CONFIG_TYPE_TIME},
    {0}};

UCS_CONFIG_REGISTER_TABLE(tcp_table, "TCP transport", "TCP_", struct skiff_tcp_settings,
                          &ucs_config_global_list)

ucs_config_global_list_entry_t *const skiff_tcp_settings = UCS_CONFIG_GET_TABLE(tcp_table);

ucs_status_t skiff_tcp_settings_apply(const struct skiff_tcp_settings *tcp,
                                      struct skiff_port_settings *port)
{
    if (tcp->ports.last > UINT16_MAX) {
        ucs_error("UCX_TCP_PORT_RANGE ends at %u, past the last port, %u", tcp->ports.last,
                  UINT16_MAX);
        return UCS_ERR_INVALID_PARAM;
    }
    if (tcp->peer_timeout < 1 || tcp->peer_timeout > LONGEST_TIMEOUT) {
        ucs_error("UCX_TCP_PEER_TIMEOUT is %gs; it must be from 1s to 24h", tcp->peer_timeout);
        return UCS_ERR_INVALID_PARAM;
    }
    port->first_tcp_port = tcp->ports.first;
    port->last_tcp_port = tcp->ports.last;
    port->peer_timeout = (uint64_t)(tcp->peer_timeout * (double)SKIFF_SECOND);
    return UCS_OK;
}
