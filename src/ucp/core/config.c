/* libucp's settings, and what they mean for a context. */
#include "core.h"

#include <ucs/config/ignored.h>
#include <ucs/config/parser.h>
#include <ucs/sys/string.h>
#include <uct/settings.h>

#include <stdlib.h>
#include <string.h>

struct settings {
    ucs_config_allow_list_t transports;
    ucs_config_allow_list_t net_devices;
    size_t rendezvous_from;
    size_t unexpected_budget;
};

struct ucp_config {
    struct settings own;
    struct skiff_tcp_settings tcp;
    char *env_prefix;
};

static ucs_config_field_t settings_table[] = {
    {"TLS", "all",
     "The transports to use, or after ^ those not to use: self, sm (which is posix and cma), tcp,\n"
     "fabric and cuda (which is cuda_copy and cuda_ipc). UCX's other names mean the nearest of "
     "these.",
     ucs_offsetof(struct settings, transports), UCS_CONFIG_TYPE_ALLOW_LIST},
    {"NET_DEVICES", "all",
     "The network interfaces and RDMA devices to use, or after ^ those to avoid.",
     ucs_offsetof(struct settings, net_devices), UCS_CONFIG_TYPE_ALLOW_LIST},
    {"RNDV_THRESH", "auto",
     "A message of this size or more stays with its sender until it is received.",
     ucs_offsetof(struct settings, rendezvous_from), UCS_CONFIG_TYPE_MEMUNITS},
    {"UNEXPECTED_BUDGET", "128M",
     "How much a worker keeps of messages that it has not asked for. Past this, their senders\n"
     "keep them.",
     ucs_offsetof(struct settings, unexpected_budget), UCS_CONFIG_TYPE_MEMUNITS},
    {0}};

UCS_CONFIG_REGISTER_TABLE(settings_table, "UCP context", "", struct settings,
                          &ucs_config_global_list)

ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p)
{
    const bool has_prefix = env_prefix != NULL && env_prefix[0] != '\0';
    ucp_config_t *config;
    ucs_status_t status;

    if (filename != NULL) {
        ucs_diag("ucp_config_read ignores the file name %s, as UCX does; use ucx.conf", filename);
    }
    config = calloc(1, sizeof(*config));
    if (config == NULL || asprintf(&config->env_prefix, "%s%s" UCS_DEFAULT_ENV_PREFIX,
                                   has_prefix ? env_prefix : "", has_prefix ? "_" : "") < 0) {
        free(config);
        return UCS_ERR_NO_MEMORY;
    }
    status = ucs_config_parser_fill_opts(&config->own, UCS_CONFIG_GET_TABLE(settings_table),
                                         config->env_prefix, 0);
    if (status == UCS_OK) {
        status =
            ucs_config_parser_fill_opts(&config->tcp, skiff_tcp_settings, config->env_prefix, 0);
        if (status == UCS_OK) {
            *config_p = config;
            return UCS_OK;
        }
        ucs_config_parser_release_opts(&config->own, settings_table);
    }
    free(config->env_prefix);
    free(config);
    return status;
}

void ucp_config_release(ucp_config_t *config)
{
    ucs_config_parser_release_opts(&config->own, settings_table);
    ucs_config_parser_release_opts(&config->tcp, skiff_tcp_settings->table);
    free(config->env_prefix);
    free(config);
}

ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value)
{
    ucs_status_t status;

    if (config == NULL || name == NULL || value == NULL) {
        return ucp_refuse("ucp_config_modify needs a configuration, a name and a value");
    }
    status = ucs_config_parser_set_value(&config->own, settings_table, "", name, value);
    if (status == UCS_ERR_NO_ELEM) {
        status = ucs_config_parser_set_value(&config->tcp, skiff_tcp_settings->table,
                                             skiff_tcp_settings->prefix, name, value);
    }
    if (status == UCS_ERR_NO_ELEM) {
        status = ucs_global_opts_set_value(name, value);
    }
    if (status != UCS_ERR_NO_ELEM) {
        return status;
    }
    return skiff_config_is_ignored_name(name)
               ? UCS_OK
               : ucp_refuse("there is no setting named '%s'; names are given without UCX_", name);
}

void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t print_flags)
{
    ucs_config_parser_print_opts(stream, title, &config->own, settings_table, "",
                                 UCS_DEFAULT_ENV_PREFIX, print_flags, NULL);
    ucs_config_parser_print_opts(stream, title, &config->tcp, skiff_tcp_settings->table,
                                 skiff_tcp_settings->prefix, UCS_DEFAULT_ENV_PREFIX,
                                 print_flags & ~UCS_CONFIG_PRINT_HEADER, NULL);
}

enum {
    SHM = SKIFF_PATH_SHM,
    CMA = SKIFF_PATH_CMA,
    TCP = SKIFF_PATH_TCP,
    CUDA = SKIFF_PATH_CUDA_COPY | SKIFF_PATH_CUDA_IPC,
    FABRIC = SKIFF_PATH_FABRIC | SKIFF_PATH_SOFT_FABRIC,
    RDMA = FABRIC | TCP, /* a job script must also work where there is no libfabric */
    ALL_PATHS = SKIFF_PATH_SELF | SHM | CMA | TCP | CUDA | SKIFF_PATH_FABRIC,
};

/* A name of UCX's for something that Skiff lacks allows the nearest thing, and denies nothing. */
static const struct {
    const char *name;
    unsigned allows;
    unsigned denies;
} transport_names[] = {{"self", SKIFF_PATH_SELF, SKIFF_PATH_SELF},
                       {"sm", SHM | CMA, SHM | CMA},
                       {"shm", SHM | CMA, SHM | CMA},
                       {"mm", SHM, SHM},
                       {"posix", SHM, SHM},
                       {"cma", CMA, CMA},
                       {"tcp", TCP, TCP},
                       {"fabric", FABRIC, FABRIC},
                       {"cuda", CUDA, CUDA},
                       {"cuda_copy", SKIFF_PATH_CUDA_COPY, SKIFF_PATH_CUDA_COPY},
                       {"cuda_ipc", SKIFF_PATH_CUDA_IPC, SKIFF_PATH_CUDA_IPC},
                       {"all", ALL_PATHS, ALL_PATHS},
                       {"sysv", SHM, 0},
                       {"xpmem", SHM | CMA, 0},
                       {"knem", CMA, 0},
                       {"gdr_copy", SKIFF_PATH_CUDA_COPY, 0},
                       {"ib", RDMA, FABRIC},
                       {"rc", RDMA, 0},
                       {"ud", RDMA, 0},
                       {"dc", RDMA, 0},
                       {"rc_x", RDMA, 0},
                       {"ud_x", RDMA, 0},
                       {"dc_x", RDMA, 0},
                       {"rc_v", RDMA, 0},
                       {"ud_v", RDMA, 0},
                       {"rc_verbs", RDMA, 0},
                       {"ud_verbs", RDMA, 0},
                       {"rc_mlx5", RDMA, 0},
                       {"ud_mlx5", RDMA, 0},
                       {"dc_mlx5", RDMA, 0},
                       {"srd", RDMA, 0},
                       {"rocm", 0, 0},
                       {"rocm_copy", 0, 0},
                       {"rocm_ipc", 0, 0},
                       {"sockcm", 0, 0},
                       {"rdmacm", 0, 0}};

static unsigned paths_named(const char *given, bool to_deny)
{
    /* UCX writes "\name" to bypass its aliases, and "name:aux" for a transport used to connect. */
    const char *name = given + (given[0] == '\\');
    const size_t length = strcspn(name, ":");

    for (size_t i = 0; i < ucs_static_array_size(transport_names); i++) {
        if (strncasecmp(name, transport_names[i].name, length) == 0 &&
            transport_names[i].name[length] == '\0') {
            return to_deny ? transport_names[i].denies : transport_names[i].allows;
        }
    }
    ucs_warn("UCX_TLS names '%s', which is no transport; Skiff has self, sm, tcp, fabric and cuda",
             given);
    return 0;
}

static unsigned allowed_paths(const ucs_config_allow_list_t *list)
{
    const bool to_deny = list->mode != UCS_CONFIG_ALLOW_LIST_ALLOW;
    unsigned paths = 0;

    for (unsigned i = 0; list->mode != UCS_CONFIG_ALLOW_LIST_ALLOW_ALL && i < list->array.count;
         i++) {
        paths |= paths_named(list->array.names[i], to_deny);
    }
    return to_deny ? ALL_PATHS & ~paths : paths;
}

/* Links on the fabric are dialled over TCP, so naming only RDMA devices leaves every interface. */
static ucs_status_t find_devices(const ucs_config_allow_list_t *list, struct ucp_context *context)
{
    const ucs_status_t status = skiff_net_devices_find(
        skiff_rdma_devices_find(list, &context->devices) ? NULL : list, &context->devices);

    if (status == UCS_OK && context->devices.count == 0) {
        ucs_log(list->mode == UCS_CONFIG_ALLOW_LIST_ALLOW && list->array.count != 0
                    ? UCS_LOG_LEVEL_WARN
                    : UCS_LOG_LEVEL_DIAG,
                "no network interface that is up and has an address matches UCX_NET_DEVICES (%s), "
                "so TCP is off",
                list->array.count != 0 ? list->array.names[0] : "all");
        context->port_settings.paths &= ~SKIFF_PATHS_ON_SOCKETS;
    }
    if (context->devices.rdma_count == 0 &&
        !(context->port_settings.paths & SKIFF_PATH_SOFT_FABRIC)) {
        context->port_settings.paths &= ~SKIFF_PATH_FABRIC;
    }
    return status;
}

ucs_status_t ucp_config_apply(const ucp_config_t *config, struct ucp_context *context)
{
    struct skiff_port_settings *port = &context->port_settings;
    ucs_status_t status;

    context->rendezvous_from = config->own.rendezvous_from;
    context->unexpected_budget = config->own.unexpected_budget;
    context->env_prefix = strdup(config->env_prefix);
    if (context->env_prefix == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    port->paths = allowed_paths(&config->own.transports);
    port->devices = &context->devices;
    status = skiff_tcp_settings_apply(&config->tcp, port);
    if (status == UCS_OK && (port->paths & SKIFF_PATHS_ON_SOCKETS)) {
        status = find_devices(&config->own.net_devices, context);
    }
    if (status == UCS_OK && !(port->paths & (SKIFF_PATH_SELF | SHM | SKIFF_PATHS_ON_SOCKETS))) {
        ucs_error("UCX_TLS and UCX_NET_DEVICES leave no transport: allow self, sm or tcp");
        return UCS_ERR_NO_DEVICE;
    }
    return status;
}
