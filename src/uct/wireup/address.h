/* A port's address, and the network devices that appear in it. */
#ifndef SKIFF_UCT_ADDRESS_H
#define SKIFF_UCT_ADDRESS_H

#include <uct/system.h>

#include <ucs/config/types.h>

#include <net/if.h>
#include <netinet/in.h>

enum {
    SKIFF_WIRE_VERSION = 3,
    SKIFF_ROUTES_MAX = 16,
    SKIFF_RDMA_DEVICES_MAX = 32,
    SKIFF_SECRET_BYTES = 16,
};

#define SKIFF_ONE_LIBRARY "every process of a job must use the same library"

/* A TCP socket that a port listens on. */
struct skiff_route {
    struct in6_addr ip; /* IPv4 in its mapped form */
    uint16_t port;      /* in network order */
};

struct skiff_address {
    uint64_t id;
    uint64_t host; /* equal where ports can reach each other's Unix and loopback sockets */
    uint8_t secret[SKIFF_SECRET_BYTES];
    uint8_t shares_memory;
    uint8_t route_count;
    struct skiff_route routes[SKIFF_ROUTES_MAX];
};

struct skiff_net_device {
    char name[IF_NAMESIZE];
    struct in6_addr ip;
    unsigned prefix_bits; /* of the mapped form; above 128 for a device with no carrier */
};

struct skiff_net_devices {
    unsigned count;
    struct skiff_net_device list[SKIFF_ROUTES_MAX];
    unsigned rdma_count;
    char rdma[SKIFF_RDMA_DEVICES_MAX][64];
};

size_t skiff_address_size(const struct skiff_address *address);
void skiff_address_pack(const struct skiff_address *address, void *packed);

/* `packed` comes without a length and may be unaligned. Says what is wrong with it. */
ucs_status_t skiff_address_unpack(const void *packed, struct skiff_address *address);

/* Lists the addresses of the interfaces that are up and that `allowed` names; NULL names all. */
ucs_status_t skiff_net_devices_find(const ucs_config_allow_list_t *allowed,
                                    struct skiff_net_devices *devices);

/* Lists the RDMA hardware that `allowed` names. Returns whether it names nothing else. */
bool skiff_rdma_devices_find(const ucs_config_allow_list_t *allowed,
                             struct skiff_net_devices *devices);

/* Drops the routes that cannot lead to the peer, and puts the likeliest first. */
void skiff_routes_rank(struct skiff_address *peer, bool same_host,
                       const struct skiff_net_devices *ours);

socklen_t skiff_route_to_sockaddr(const struct skiff_route *route, struct sockaddr_storage *name);

/* False unless `name` is IPv4 or IPv6. */
bool skiff_route_from_sockaddr(const struct sockaddr *name, struct skiff_route *route);

#endif
