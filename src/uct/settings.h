/* The settings of the TCP transport. The others have none. */
#ifndef SKIFF_UCT_SETTINGS_H
#define SKIFF_UCT_SETTINGS_H

#include "port.h"

#include <ucs/config/parser.h>

struct skiff_tcp_settings {
    ucs_range_spec_t ports;
    double peer_timeout;
};

extern ucs_config_global_list_entry_t *const skiff_tcp_settings;

ucs_status_t skiff_tcp_settings_apply(const struct skiff_tcp_settings *tcp,
                                      struct skiff_port_settings *port);

#endif
