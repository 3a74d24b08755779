/* Finding this host's network devices, and choosing among a peer's. */
#include "address.h"

#include <ucs/debug/log_def.h>

#include <fnmatch.h>
#include <glob.h>
#include <ifaddrs.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

enum {
    MAPPED_PREFIX_BYTES = 12
};

bool skiff_route_from_sockaddr(const struct sockaddr *name, struct skiff_route *route)
{
    if (name->sa_family == AF_INET) {
        const struct sockaddr_in *ipv4 = (const struct sockaddr_in *)name;

        *route = (struct skiff_route){.ip.s6_addr = {[10] = 0xff, 0xff}, .port = ipv4->sin_port};
        memcpy(route->ip.s6_addr + MAPPED_PREFIX_BYTES, &ipv4->sin_addr, sizeof(ipv4->sin_addr));
    } else if (name->sa_family == AF_INET6) {
        const struct sockaddr_in6 *ipv6 = (const struct sockaddr_in6 *)name;

        *route = (struct skiff_route){.ip = ipv6->sin6_addr, .port = ipv6->sin6_port};
    }
    return name->sa_family == AF_INET || name->sa_family == AF_INET6;
}

socklen_t skiff_route_to_sockaddr(const struct skiff_route *route, struct sockaddr_storage *name)
{
    const struct sockaddr_in6 ipv6 = {
        .sin6_family = AF_INET6, .sin6_port = route->port, .sin6_addr = route->ip};
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = route->port};

    if (!IN6_IS_ADDR_V4MAPPED(&route->ip)) {
        memcpy(name, &ipv6, sizeof(ipv6));
        return sizeof(ipv6);
    }
    memcpy(&ipv4.sin_addr, route->ip.s6_addr + MAPPED_PREFIX_BYTES, sizeof(ipv4.sin_addr));
    memcpy(name, &ipv4, sizeof(ipv4));
    return sizeof(ipv4);
}

static bool is_loopback(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_LOOPBACK(ip) ||
           (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr[MAPPED_PREFIX_BYTES] == IN_LOOPBACKNET);
}

/* UCX writes an RDMA device with its port, as in mlx5_0:1. A provider chooses the port itself. */
static bool matches(const char *pattern, const char *name, bool is_rdma)
{
    char device[128];

    snprintf(device, sizeof(device), "%.*s", (int)strcspn(pattern, is_rdma ? ":" : ""), pattern);
    return fnmatch(device, name, 0) == 0;
}

static bool is_allowed(const ucs_config_allow_list_t *allowed, const char *name, bool is_rdma)
{
    bool listed = false;

    if (allowed == NULL || allowed->mode == UCS_CONFIG_ALLOW_LIST_ALLOW_ALL) {
        return true;
    }
    for (unsigned i = 0; i < allowed->array.count; i++) {
        listed |= matches(allowed->array.names[i], name, is_rdma);
    }
    return listed == (allowed->mode == UCS_CONFIG_ALLOW_LIST_ALLOW);
}

static unsigned prefix_bits(const struct sockaddr *netmask)
{
    struct skiff_route mask;
    unsigned bits = 128;

    if (netmask != NULL && skiff_route_from_sockaddr(netmask, &mask)) {
        for (size_t i = netmask->sa_family == AF_INET ? MAPPED_PREFIX_BYTES : 0; i < 16; i++) {
            bits -= 8 - (unsigned)__builtin_popcount(mask.ip.s6_addr[i]);
        }
    }
    return bits;
}

static bool has_loopback(const struct skiff_net_devices *devices)
{
    bool found = false;

    for (unsigned i = 0; i < devices->count; i++) {
        found |= is_loopback(&devices->list[i].ip);
    }
    return found;
}

static void add_device(struct skiff_net_devices *devices, const struct ifaddrs *one)
{
    struct skiff_net_device *device = &devices->list[devices->count];
    struct skiff_route route;

    /* A link-local address means nothing without a scope, which differs between hosts. */
    if (one->ifa_addr == NULL || !skiff_route_from_sockaddr(one->ifa_addr, &route) ||
        IN6_IS_ADDR_LINKLOCAL(&route.ip) || (is_loopback(&route.ip) && has_loopback(devices))) {
        return;
    }
    if (devices->count == SKIFF_ROUTES_MAX) {
        ucs_diag("%s is past the first %d network addresses; choose with UCX_NET_DEVICES",
                 one->ifa_name, SKIFF_ROUTES_MAX);
        return;
    }
    snprintf(device->name, sizeof(device->name), "%s", one->ifa_name);
    device->ip = route.ip;
    device->prefix_bits = one->ifa_flags & IFF_RUNNING ? prefix_bits(one->ifa_netmask) : UINT_MAX;
    devices->count++;
}

ucs_status_t skiff_net_devices_find(const ucs_config_allow_list_t *allowed,
                                    struct skiff_net_devices *devices)
{
    /* A device with no carrier comes last, but stays: a bridge gets one with its first port. */
    static const unsigned states[] = {IFF_UP | IFF_RUNNING, IFF_UP};
    struct ifaddrs *all;

    devices->count = 0;
    if (getifaddrs(&all) != 0) {
        return skiff_system_error("list the network interfaces");
    }
    for (size_t i = 0; i < ucs_static_array_size(states); i++) {
        for (const struct ifaddrs *one = all; one != NULL; one = one->ifa_next) {
            if ((one->ifa_flags & (IFF_UP | IFF_RUNNING)) == states[i] &&
                is_allowed(allowed, one->ifa_name, false)) {
                add_device(devices, one);
            }
        }
    }
    freeifaddrs(all);
    return UCS_OK;
}

/* A job script may name the cluster's usual device on a host that has none. */
static bool names_rdma_device(const char *pattern, const struct skiff_net_devices *devices)
{
    bool found = strncmp(pattern, "mlx", 3) == 0;

    for (unsigned i = 0; i < devices->rdma_count; i++) {
        found |= matches(pattern, devices->rdma[i], true) && if_nametoindex(devices->rdma[i]) == 0;
    }
    return found;
}

bool skiff_rdma_devices_find(const ucs_config_allow_list_t *allowed,
                             struct skiff_net_devices *devices)
{
    bool names_only_rdma =
        allowed->mode == UCS_CONFIG_ALLOW_LIST_ALLOW && allowed->array.count != 0;
    glob_t found = {0};

    devices->rdma_count = 0;
    glob("/sys/class/{infiniband,cxi}/*/device", GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && devices->rdma_count < SKIFF_RDMA_DEVICES_MAX; i++) {
        char *name = devices->rdma[devices->rdma_count];

        /* Soft-RoCE and soft-iWARP are no quicker than TCP. */
        devices->rdma_count += sscanf(found.gl_pathv[i], "/sys/class/%*[^/]/%63[^/]", name) == 1 &&
                               fnmatch("@(rxe|siw)*", name, FNM_EXTMATCH) != 0 &&
                               is_allowed(allowed, name, true);
    }
    globfree(&found);
    for (unsigned i = 0; names_only_rdma && i < allowed->array.count; i++) {
        names_only_rdma = names_rdma_device(allowed->array.names[i], devices);
    }
    return names_only_rdma;
}

static unsigned common_bits(const struct in6_addr *first, const struct in6_addr *second)
{
    for (unsigned i = 0; i < 16; i++) {
        const unsigned difference = first->s6_addr[i] ^ second->s6_addr[i];

        if (difference != 0) {
            return 8 * i + (unsigned)__builtin_clz(difference) - 24;
        }
    }
    return 128;
}

enum likelihood {
    LOOPBACK,
    SAME_SUBNET,
    ROUTED,
    OUR_OWN, /* mostly a container bridge, but a sandbox can hide that we share a host */
    IMPOSSIBLE
};

static enum likelihood judge(const struct in6_addr *ip, bool same_host,
                             const struct skiff_net_devices *ours)
{
    enum likelihood best = IMPOSSIBLE;

    if (is_loopback(ip)) {
        return same_host && ours->count > 0 ? LOOPBACK : IMPOSSIBLE;
    }
    for (unsigned i = 0; i < ours->count; i++) {
        const struct skiff_net_device *device = &ours->list[i];
        const unsigned common = common_bits(ip, &device->ip);

        if (common == 128 && !same_host) {
            return OUR_OWN;
        }
        if (common >= device->prefix_bits) {
            best = SAME_SUBNET;
        } else if (best == IMPOSSIBLE && (same_host || !is_loopback(&device->ip)) &&
                   IN6_IS_ADDR_V4MAPPED(ip) == IN6_IS_ADDR_V4MAPPED(&device->ip)) {
            best = ROUTED;
        }
    }
    return best;
}

void skiff_routes_rank(struct skiff_address *peer, bool same_host,
                       const struct skiff_net_devices *ours)
{
    const struct skiff_address given = *peer;

    peer->route_count = 0;
    for (enum likelihood wanted = LOOPBACK; wanted < IMPOSSIBLE; wanted++) {
        for (unsigned i = 0; i < given.route_count; i++) {
            if (judge(&given.routes[i].ip, same_host, ours) == wanted) {
                peer->routes[peer->route_count++] = given.routes[i];
            }
        }
    }
}
