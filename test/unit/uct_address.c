/* A packed address survives the trip or is refused, and a peer's routes are tried in good order. */
#include "ucs_test.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include <uct/system.c>
#include <uct/wireup/address.c>
#include <uct/wireup/routes.c>
/* NOLINTEND(bugprone-suspicious-include) */

#include <arpa/inet.h>
#include <sys/mman.h>

static struct skiff_address random_address(unsigned route_count)
{
    struct skiff_address address;

    test_fill(&address, sizeof(address), random_below(UINT64_MAX));
    address.route_count = route_count;
    return address;
}

/* Packs it right before a page that cannot be read, since the reader is given no length. */
static unsigned char *pack_at_edge(const struct skiff_address *address)
{
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    static unsigned char *pages;

    if (pages == NULL) {
        pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        CHECK(pages != MAP_FAILED && mprotect(pages + page, page, PROT_NONE) == 0);
    }
    skiff_address_pack(address, pages + page - skiff_address_size(address));
    return pages + page - skiff_address_size(address);
}

static void an_address_unpacks_as_it_was_packed(void **state UCS_V_UNUSED)
{
    for (unsigned count = 0; count <= SKIFF_ROUTES_MAX; count++) {
        const struct skiff_address address = random_address(count);
        struct skiff_address copy;

        assert_int_equal(skiff_address_unpack(pack_at_edge(&address), &copy), UCS_OK);
        assert_memory_equal(&copy, &address, (char *)&address.routes[count] - (char *)&address);
    }
    assert_string_equal(logged, "");
}

static void every_flipped_bit_is_refused_with_a_reason(void **state UCS_V_UNUSED)
{
    for (unsigned count = 0; count <= SKIFF_ROUTES_MAX; count++) {
        const struct skiff_address address = random_address(count);
        unsigned char *packed = pack_at_edge(&address);
        struct skiff_address copy;

        for (size_t bit = 0; bit < 8 * skiff_address_size(&address); bit++) {
            packed[bit / 8] ^= 1 << bit % 8;
            assert_int_equal(skiff_address_unpack(packed, &copy), UCS_ERR_INVALID_ADDR);
            assert_logged(bit / 8 < 5 ? "not made by Skiff" : bit / 8 == 5 ? "version" : "damaged");
            packed[bit / 8] ^= 1 << bit % 8;
        }
    }
}

/* Reads a list such as "10.0.0.1/24 fd00::1/64". No packet is ever sent to these addresses. */
static struct skiff_net_devices parse(const char *list)
{
    struct skiff_net_devices devices = {0};
    char word[64];

    for (int used; sscanf(list, "%63s%n", word, &used) == 1; list += used) {
        struct skiff_net_device *device = &devices.list[devices.count++];
        const bool is_ipv4 = strchr(word, ':') == NULL;
        char *bits = word;
        char text[80];

        snprintf(text, sizeof(text), "%s%s", is_ipv4 ? "::ffff:" : "", strsep(&bits, "/"));
        assert_int_equal(inet_pton(AF_INET6, text, &device->ip), 1);
        device->prefix_bits = bits == NULL ? 128 : strtoul(bits, NULL, 10) + (is_ipv4 ? 96 : 0);
    }
    return devices;
}

/* Each route's port is its place in the list. */
static struct skiff_address rank(const struct skiff_net_devices *ours,
                                 const struct skiff_net_devices *theirs, bool same_host)
{
    struct skiff_address peer = {.route_count = theirs->count};

    for (unsigned i = 0; i < theirs->count; i++) {
        peer.routes[i] = (struct skiff_route){theirs->list[i].ip, i};
    }
    skiff_routes_rank(&peer, same_host, ours);
    return peer;
}

static void routes_are_ranked_as_the_network_requires(void **state UCS_V_UNUSED)
{
    static const struct {
        const char *promise;
        bool same_host;
        const char *ours, *theirs;
        const char *order; /* places in theirs */
    } rows[] = {
        {"own subnet first", false, "10.1.0.1/16", "10.2.0.2 10.1.255.2 10.3.0.2", "102"},
        {"a subnet ends at its bit", false, "10.0.0.1/25", "10.0.0.128 10.0.0.127", "10"},
        {"a shared bridge address comes last", false, "172.17.0.1/16 10.0.0.1/24",
         "172.17.0.1 10.0.0.2", "10"},
        {"even if found last", false, "172.17.0.9/16 172.17.0.1/16", "172.17.0.1 10.0.0.2", "10"},
        {"on one host it is the peer's too", true, "172.17.0.1/16", "172.17.0.1", "0"},
        {"a /32 has a router", false, "127.0.0.1/8 10.0.0.1/32", "127.0.0.1 10.0.0.2", "1"},
        {"IPv6 alone", false, "::1/128 fd00::1/64", "::1 10.0.0.2 fd01::2 fd00::2", "32"},
        {"IPv4 alone", false, "10.0.0.1/24", "fd00::2", ""},
        {"loopback first on one host", true, "10.0.0.1/24 127.0.0.1/8", "10.0.0.1 127.0.0.1", "10"},
        {"loopback alone on one host", true, "127.0.0.1/8", "10.0.0.1 ::1", "10"},
        {"loopback reaches no other host", false, "127.0.0.1/8", "127.0.0.2 ::1 10.0.0.2", ""},
        {"no device, no route", true, "", "127.0.0.1 10.0.0.1", ""},
    };

    for (size_t i = 0; i < TEST_COUNT(rows); i++) {
        const struct skiff_net_devices ours = parse(rows[i].ours), theirs = parse(rows[i].theirs);
        const struct skiff_address peer = rank(&ours, &theirs, rows[i].same_host);
        char order[SKIFF_ROUTES_MAX + 1] = "";

        for (unsigned place = 0; place < peer.route_count; place++) {
            order[place] = (char)('0' + peer.routes[place].port);
        }
        if (strcmp(order, rows[i].order) != 0) {
            fail_msg("%s: expected \"%s\", actual \"%s\"", rows[i].promise, rows[i].order, order);
        }
    }
}

static struct skiff_net_devices random_devices(void)
{
    static const char *const pool[] = {"127.0.0.1/8 ", "::1/128 ",     "10.0.0.1/24 ",
                                       "10.0.0.2/24 ", "10.9.0.1/32 ", "172.17.0.1/16 ",
                                       "fd00::1/64 ",  "fd00::2/64 ",  "fd01::1/128 "};
    char list[512];

    random_text(list, sizeof(list), pool, TEST_COUNT(pool), random_below(SKIFF_ROUTES_MAX + 1));
    return parse(list);
}

static bool has_address(const struct skiff_net_devices *devices, const struct in6_addr *ip)
{
    bool found = false;

    for (unsigned i = 0; i < devices->count; i++) {
        found |= IN6_ARE_ADDR_EQUAL(ip, &devices->list[i].ip);
    }
    return found;
}

static void routes_that_may_lead_back_here_come_last(void **state UCS_V_UNUSED)
{
    const struct skiff_net_devices loopbacks = parse("127.0.0.1 ::1");
    unsigned kept = 0;

    for (int round = 0; round < 3000; round++) {
        const struct skiff_net_devices ours = random_devices(), theirs = random_devices();
        const struct skiff_address peer = rank(&ours, &theirs, false);
        bool past_ours = false;
        unsigned seen = 0;

        for (const struct skiff_route *route = peer.routes; route < peer.routes + peer.route_count;
             route++, kept++) {
            assert_false(seen & 1U << route->port);
            seen |= 1U << route->port;
            assert_memory_equal(&route->ip, &theirs.list[route->port].ip, sizeof(route->ip));
            assert_false(has_address(&loopbacks, &route->ip));
            assert_true(has_address(&ours, &route->ip) || !past_ours);
            past_ours = has_address(&ours, &route->ip);
        }
    }
    assert_true(kept > 1000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LOGGED_TEST(an_address_unpacks_as_it_was_packed),
        LOGGED_TEST(every_flipped_bit_is_refused_with_a_reason),
        LOGGED_TEST(routes_are_ranked_as_the_network_requires),
        LOGGED_TEST(routes_that_may_lead_back_here_come_last),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
