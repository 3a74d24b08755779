/* The packed form of an address: a prefix, the used part of the structure, and a checksum. */
#include "address.h"

#include <ucs/debug/log_def.h>

#include <string.h>

struct prefix {
    char magic[5];
    uint8_t version;
    uint8_t route_count;
    uint8_t inverted_count; /* a damaged count must not make us read past the end */
};

static const char MAGIC[] = "Skiff";

static size_t body_size(unsigned route_count)
{
    return offsetof(struct skiff_address, routes) + route_count * sizeof(struct skiff_route);
}

size_t skiff_address_size(const struct skiff_address *address)
{
    return sizeof(struct prefix) + body_size(address->route_count) + sizeof(uint64_t);
}

void skiff_address_pack(const struct skiff_address *address, void *packed)
{
    struct prefix prefix = {.version = SKIFF_WIRE_VERSION,
                            .route_count = address->route_count,
                            .inverted_count = (uint8_t)~address->route_count};
    const size_t size = body_size(address->route_count);
    const uint64_t sum = skiff_checksum(address, size);
    char *bytes = packed;

    memcpy(prefix.magic, MAGIC, sizeof(prefix.magic));
    memcpy(bytes, &prefix, sizeof(prefix));
    memcpy(bytes + sizeof(prefix), address, size);
    memcpy(bytes + sizeof(prefix) + size, &sum, sizeof(sum));
}

ucs_status_t skiff_address_unpack(const void *packed, struct skiff_address *address)
{
    const char *bytes = packed;
    struct prefix prefix;

    memcpy(&prefix, bytes, sizeof(prefix));
    if (memcmp(prefix.magic, MAGIC, sizeof(prefix.magic)) != 0) {
        ucs_error("the worker address was not made by Skiff: the peer may be running UCX itself, "
                  "and " SKIFF_ONE_LIBRARY);
        return UCS_ERR_INVALID_ADDR;
    }
    if (prefix.version != SKIFF_WIRE_VERSION) {
        ucs_error("the worker address has wire version %u and this Skiff speaks %u: use one "
                  "release for the whole job",
                  prefix.version, SKIFF_WIRE_VERSION);
        return UCS_ERR_INVALID_ADDR;
    }
    if (prefix.route_count <= SKIFF_ROUTES_MAX &&
        prefix.route_count + prefix.inverted_count == UINT8_MAX) {
        const size_t size = body_size(prefix.route_count);
        uint64_t sum;

        memcpy(address, bytes + sizeof(prefix), size);
        memcpy(&sum, bytes + sizeof(prefix) + size, sizeof(sum));
        if (sum == skiff_checksum(address, size) && address->route_count == prefix.route_count) {
            return UCS_OK;
        }
    }
    ucs_error("the worker address is damaged or cut short: pass on all of its bytes unchanged");
    return UCS_ERR_INVALID_ADDR;
}
