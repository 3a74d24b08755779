/* Worker addresses: damage is refused, and a forged one yields only its own routes. None is
 * dialled. */
#include <uct/wireup/wireup.h>

#include "fuzz.h"

enum {
    PREFIX_BYTES = 8,
    COUNT_AT = 6,
    LONGEST = PREFIX_BYTES + sizeof(struct skiff_address) + sizeof(uint64_t)
};

/* From the ranges that are reserved for documentation. */
static const struct skiff_net_devices devices = {
    .count = 3,
    .list = {{"lo", IN6ADDR_LOOPBACK_INIT, 128},
             {"four", {.s6_addr = {[10] = 0xff, 0xff, 192, 0, 2, 1}}, 120},
             {"six", {.s6_addr = {0x20, 0x01, 0x0d, 0xb8, [15] = 1}}, 64}}};

static struct skiff_port port = {
    .settings = {.paths = SKIFF_PATH_SHM | SKIFF_PATH_TCP, .devices = &devices}};

void fuzz_set_up(void)
{
    port.address = (struct skiff_address){.id = 1, .host = 2, .shares_memory = true};
}

static void check_routes(const struct skiff_address *address)
{
    struct skiff_address ranked = *address;

    skiff_routes_rank(&ranked, address->host == port.address.host, &devices);
    REQUIRE(ranked.route_count <= address->route_count);
    for (unsigned i = 0; i < ranked.route_count; i++) {
        struct sockaddr_storage name;
        struct skiff_route back;

        REQUIRE(memmem(address->routes, sizeof(address->routes), &ranked.routes[i].ip,
                       sizeof(back.ip)) != NULL);
        skiff_route_to_sockaddr(&ranked.routes[i], &name);
        REQUIRE(skiff_route_from_sockaddr((struct sockaddr *)&name, &back));
        REQUIRE(IN6_ARE_ADDR_EQUAL(&back.ip, &ranked.routes[i].ip));
    }
    REQUIRE(skiff_link_foresee(&port, address, true) != NULL || ranked.route_count == 0);
}

void fuzz_one(input_t *input)
{
    const uint8_t choice = input_byte(input);
    const bool is_forged = choice & 0x80;
    struct skiff_address address = port.address;
    uint8_t packed[LONGEST] = {0};

    address.route_count = (choice & 0x7f) % (SKIFF_ROUTES_MAX + 1);
    skiff_address_pack(&address, packed);
    const bool is_damaged = input_damage(input, packed, skiff_address_size(&address));
    if (is_forged && packed[COUNT_AT] <= SKIFF_ROUTES_MAX) {
        address.route_count = packed[COUNT_AT];
        const size_t end = skiff_address_size(&address) - sizeof(uint64_t);
        const uint64_t sum = skiff_checksum(packed + PREFIX_BYTES, end - PREFIX_BYTES);

        memcpy(packed + end, &sum, sizeof(sum));
    }
    const bool is_accepted = skiff_address_unpack(packed, &address) == UCS_OK;
    REQUIRE(is_forged || is_accepted != is_damaged);
    if (is_accepted)
        check_routes(&address);
}
