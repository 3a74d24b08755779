/* UCT's active messages arrive whole and in order over self, posix and tcp. */
#include "steps.h"

#include <uct/api/uct.h>

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    ID = 7,
    LONGEST = 16000,
    ADDRESS_MAX = 1024
};

typedef enum {
    SHORT,
    SHORT_IOV,
    BCOPY,
    ZCOPY,
    KINDS
} kind_t;

/* A message is its serial number and then bytes seeded with it. */
typedef struct {
    uint64_t serial;
    char bytes[LONGEST];
    size_t length;
} letter_t;

typedef struct {
    ucs_async_context_t *async;
    uct_worker_h worker;
    uct_md_h md;
    uct_iface_h iface;
    uct_iface_attr_t attr;
    uct_ep_h ep;
    uint64_t sent, received;
    size_t sent_bytes, received_bytes;
    int errors;
} end_t;

typedef struct {
    char device[ADDRESS_MAX], iface[ADDRESS_MAX];
} address_t;

#define POLL_UNTIL(end, condition) WAIT_UNTIL(condition, uct_worker_progress((end)->worker))

static ucs_status_t receive(void *arg, void *data, size_t length, unsigned flags UCS_V_UNUSED)
{
    end_t *end = arg;
    uint64_t serial;

    CHECK(length >= sizeof(serial));
    memcpy(&serial, data, sizeof(serial));
    CHECK_EQ(end->received++, serial);
    CHECK(test_matches((char *)data + sizeof(serial), length - sizeof(serial), serial));
    end->received_bytes += length;
    return UCS_OK;
}

static ucs_status_t count_error(void *arg, uct_ep_h ep UCS_V_UNUSED, ucs_status_t status)
{
    CHECK(UCS_STATUS_IS_ERR(status));
    ((end_t *)arg)->errors++;
    return UCS_OK;
}

static uct_md_h open_domain(const char *name)
{
    uct_component_h *components;
    uct_md_config_t *config;
    uct_md_h md = NULL;
    unsigned count;

    CHECK_OK(uct_query_components(&components, &count));
    for (unsigned i = 0; i < count; i++) {
        uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};

        CHECK_OK(uct_component_query(components[i], &attr));
        if (strcmp(attr.name, name) == 0) {
            CHECK_OK(uct_md_config_read(components[i], NULL, NULL, &config));
            CHECK_OK(uct_md_open(components[i], name, config, &md));
            uct_config_release(config);
        }
    }
    uct_release_component_list(components);
    CHECK(md != NULL);
    return md;
}

static const char *transport(void)
{
    return suite_link == SELF ? "self" : suite_link == TCP ? "tcp" : "posix";
}

static const char *device(void)
{
    return suite_link == TCP ? "lo" : "memory";
}

static ucs_status_t open_iface(end_t *end, const char *device_name, uct_iface_h *iface)
{
    uct_iface_params_t params = {
        .field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE |
                      UCT_IFACE_PARAM_FIELD_ERR_HANDLER | UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG,
        .open_mode = UCT_IFACE_OPEN_MODE_DEVICE,
        .mode.device = {transport(), device_name},
        .err_handler = count_error,
        .err_handler_arg = end};
    uct_iface_config_t *config;

    CHECK_OK(uct_md_iface_config_read(end->md, transport(), NULL, NULL, &config));
    ucs_status_t status = uct_iface_open(end->md, end->worker, &params, config, iface);
    uct_config_release(config);
    return status;
}

static void open_end(end_t *end)
{
    *end = (end_t){.md = open_domain(transport())};
    CHECK_OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK, &end->async));
    CHECK_OK(uct_worker_create(
        end->async, suite_case->flags & MULTI ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE,
        &end->worker));
    CHECK_OK(open_iface(end, device(), &end->iface));
    CHECK_OK(uct_iface_query(end->iface, &end->attr));
    CHECK(end->attr.device_addr_len <= ADDRESS_MAX && end->attr.iface_addr_len <= ADDRESS_MAX &&
          end->attr.ep_addr_len <= ADDRESS_MAX);
    CHECK_OK(uct_iface_set_am_handler(end->iface, ID, receive, end, 0));
    uct_iface_progress_enable(end->iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

static void close_end(end_t *end)
{
    if (end->ep != NULL)
        uct_ep_destroy(end->ep);
    uct_iface_close(end->iface);
    uct_md_close(end->md);
    uct_worker_destroy(end->worker);
    ucs_async_context_destroy(end->async);
}

static address_t address_of(const end_t *end)
{
    address_t address = {0};

    CHECK_OK(uct_iface_get_device_address(end->iface, (void *)address.device));
    CHECK_OK(uct_iface_get_address(end->iface, (void *)address.iface));
    return address;
}

static bool reaches(const end_t *end, const address_t *address)
{
    return uct_iface_is_reachable(end->iface, (const void *)address->device,
                                  (const void *)address->iface);
}

static ucs_status_t connect_end(end_t *end, const address_t *address)
{
    uct_ep_params_t params = {.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                                            UCT_EP_PARAM_FIELD_IFACE_ADDR,
                              .iface = end->iface,
                              .dev_addr = (const void *)address->device,
                              .iface_addr = (const void *)address->iface};

    return uct_ep_create(&params, &end->ep);
}

/* Both ends: trades `data` for the other's, and polls meanwhile. */
static void swap(const test_peer_t *peer, end_t *end, void *data, size_t length)
{
    char first;

    if (peer->channel < 0)
        return;
    CHECK_EQ(length, send(peer->channel, data, length, 0));
    POLL_UNTIL(end, recv(peer->channel, &first, 1, MSG_PEEK | MSG_DONTWAIT) >= 0);
    CHECK_EQ(length, recv(peer->channel, data, length, MSG_WAITALL));
}

static size_t pack(void *destination, void *arg)
{
    const letter_t *letter = arg;

    memcpy(destination, letter, letter->length);
    return letter->length;
}

static void note_completion(uct_completion_t *completion)
{
    CHECK_OK(completion->status);
}

static ucs_status_t try_send(end_t *end, kind_t kind, size_t length)
{
    uct_completion_t completion = {.func = note_completion, .count = 1};
    static _Thread_local letter_t letter;
    const size_t rest = length - sizeof(letter.serial);
    const uct_iov_t iov[] = {
        {.buffer = &letter, .length = sizeof(letter.serial), .count = 1},
        {.buffer = letter.bytes, .length = rest / 3, .count = 1},
        {.buffer = letter.bytes + rest / 3, .length = rest - rest / 3, .count = 1}};
    ssize_t result;

    letter.serial = end->sent;
    letter.length = length;
    test_fill(letter.bytes, rest, letter.serial);
    if (kind == SHORT)
        result = uct_ep_am_short(end->ep, ID, letter.serial, letter.bytes, rest);
    else if (kind == SHORT_IOV)
        result = uct_ep_am_short_iov(end->ep, ID, iov, 3);
    else if (kind == BCOPY)
        result = uct_ep_am_bcopy(end->ep, ID, pack, &letter, 0);
    else
        result = uct_ep_am_zcopy(end->ep, ID, &letter, sizeof(letter.serial), iov + 1, 2, 0,
                                 &completion);
    if (result < 0)
        return (ucs_status_t)result;
    if (kind == BCOPY)
        CHECK_EQ(length, result);
    else if (result == UCS_INPROGRESS)
        POLL_UNTIL(end, completion.count == 0);
    end->sent++;
    end->sent_bytes += length;
    return UCS_OK;
}

static void send_letter(end_t *end, kind_t kind, size_t length)
{
    ucs_status_t status;

    POLL_UNTIL(end, (status = try_send(end, kind, length)) != UCS_ERR_NO_RESOURCE);
    CHECK_OK(status);
}

/* Both ends: waits until each has received exactly what the other sent. */
static void settle(const test_peer_t *peer, end_t *end)
{
    uint64_t totals[] = {end->sent, end->sent_bytes};

    swap(peer, end, totals, sizeof(totals));
    POLL_UNTIL(end, end->received >= totals[0]);
    CHECK_EQ(totals[0], end->received);
    CHECK_EQ(totals[1], end->received_bytes);
    swap(peer, end, totals, 1);
}

/* Both ends: connects, and proves it with a message each way. */
static void meet(const test_peer_t *peer, end_t *end)
{
    open_end(end);
    address_t address = address_of(end);
    swap(peer, end, &address, sizeof(address));
    CHECK(reaches(end, &address));
    CHECK_OK(connect_end(end, &address));
    send_letter(end, SHORT, 8);
    settle(peer, end);
}

static void domain_lists_its_device(test_peer_t *peer UCS_V_UNUSED)
{
    const char *type = suite_link == SELF  ? "loopback"
                       : suite_link == TCP ? "network"
                                           : "intra-node";
    uct_md_h md = open_domain(transport());
    uct_tl_resource_desc_t *resources;
    unsigned count, found = 0;
    uct_md_attr_t attr;

    CHECK_OK(uct_md_query(md, &attr));
    CHECK_CONTAINS(transport(), attr.component_name);
    CHECK(attr.cap.access_mem_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));
    CHECK_OK(uct_md_query_tl_resources(md, &resources, &count));
    for (unsigned i = 0; i < count; i++) {
        CHECK_CONTAINS(transport(), resources[i].tl_name);
        CHECK_CONTAINS(type, uct_device_type_names[resources[i].dev_type]);
        found += strcmp(resources[i].dev_name, device()) == 0;
    }
    CHECK_EQ(1, found);
    uct_release_tl_resource_list(resources);
    uct_md_close(md);
}

static void every_kind_of_send_arrives_in_order(test_peer_t *peer)
{
    uint64_t random = test_seed();
    end_t end;

    meet(peer, &end);
    const size_t limits[KINDS] = {end.attr.cap.am.max_short, end.attr.cap.am.max_short,
                                  end.attr.cap.am.max_bcopy, end.attr.cap.am.max_zcopy};
    const unsigned kinds = end.attr.cap.flags & UCT_IFACE_FLAG_AM_ZCOPY ? KINDS : ZCOPY;
    for (int i = 0; i < 1000; i++) {
        const kind_t kind = test_random(&random) % kinds;
        const size_t spread = (limits[kind] < LONGEST ? limits[kind] : LONGEST) - 8;

        send_letter(&end, kind,
                    8 + (i % 10 == 0 ? spread : test_random(&random) % spread >> i % 8));
    }
    POLL_UNTIL(&end, uct_ep_flush(end.ep, UCT_FLUSH_FLAG_LOCAL, NULL) == UCS_OK);
    settle(peer, &end);
    close_end(&end);
}

typedef struct {
    uct_pending_req_t super;
    end_t *end;
    int to_send;
    bool is_purged;
} job_t;

static ucs_status_t resume(uct_pending_req_t *request)
{
    job_t *job = (job_t *)request;

    CHECK(!job->is_purged);
    ucs_status_t status = try_send(job->end, BCOPY, 4000);
    if (status != UCS_OK)
        return status;
    return --job->to_send == 0 ? UCS_OK : UCS_INPROGRESS;
}

static void note_purge(uct_pending_req_t *request, void *arg UCS_V_UNUSED)
{
    ((job_t *)request)->is_purged = true;
}

static void fill_then_queue(end_t *end, job_t *job)
{
    ucs_status_t status;

    do {
        while ((status = try_send(end, BCOPY, 4000)) == UCS_OK)
            CHECK(end->sent_bytes < 256 * MIB);
        CHECK_STATUS(UCS_ERR_NO_RESOURCE, status);
    } while ((status = uct_ep_pending_add(end->ep, &job->super, 0)) == UCS_ERR_BUSY);
    CHECK_OK(status);
}

static void pending_requests_run_in_turn_or_are_purged(test_peer_t *peer)
{
    end_t end;
    job_t purged = {.super.func = resume, .end = &end, .to_send = 200};
    job_t first = purged, second = purged;

    meet(peer, &end);
    test_peer_sleep(peer);
    if (peer->sends) {
        fill_then_queue(&end, &purged);
        uct_ep_pending_purge(end.ep, note_purge, NULL);
        CHECK(purged.is_purged);
        fill_then_queue(&end, &first);
        CHECK_OK(uct_ep_pending_add(end.ep, &second.super, 0));
    }
    test_peer_sleep(peer);
    if (peer->sends) {
        POLL_UNTIL(&end, second.to_send < 200);
        CHECK_EQ(0, first.to_send);
        POLL_UNTIL(&end, second.to_send == 0);
        CHECK_STATUS(UCS_OK, uct_ep_fence(end.ep, 0));
    }
    settle(peer, &end);
    close_end(&end);
}

static void flushed_messages_arrive_while_the_sender_sleeps(test_peer_t *peer)
{
    end_t end;

    meet(peer, &end);
    for (int i = 0; peer->sends && i < 2000; i++)
        send_letter(&end, BCOPY, 4000);
    if (peer->sends)
        POLL_UNTIL(&end, uct_iface_flush(end.iface, UCT_FLUSH_FLAG_LOCAL, NULL) == UCS_OK);
    else
        POLL_UNTIL(&end, end.received == 2001);
    test_peer_sleep(peer);
    settle(peer, &end);
    close_end(&end);
}

static void disabled_interface_is_polled_only_by_name(test_peer_t *peer)
{
    end_t end;

    meet(peer, &end);
    uct_iface_progress_disable(end.iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    test_peer_sleep(peer);
    CHECK_OK(try_send(&end, SHORT, 8));
    test_peer_sleep(peer);
    for (int i = 0; i < 1000; i++)
        uct_worker_progress(end.worker);
    CHECK_EQ(1, end.received);
    WAIT_UNTIL(end.received == 2, uct_iface_progress(end.iface));
    settle(peer, &end);
    close_end(&end);
}

static void endpoints_connect_to_each_other(test_peer_t *peer)
{
    end_t end;

    open_end(&end);
    CHECK(end.attr.cap.flags & UCT_IFACE_FLAG_CONNECT_TO_EP);
    CHECK_OK(uct_ep_create(
        &(uct_ep_params_t){.field_mask = UCT_EP_PARAM_FIELD_IFACE, .iface = end.iface}, &end.ep));
    address_t address = address_of(&end);
    CHECK_OK(uct_ep_get_address(end.ep, (void *)address.iface));
    swap(peer, &end, &address, sizeof(address));
    CHECK_OK(uct_ep_connect_to_ep(end.ep, (void *)address.device, (void *)address.iface));
    send_letter(&end, BCOPY, 100);
    settle(peer, &end);
    close_end(&end);
}

static void lost_peer_is_reported_once_after_its_messages(test_peer_t *peer)
{
    end_t end;

    meet(peer, &end);
    test_peer_sleep(peer);
    if (peer->sends) {
        for (int i = 0; i < 100; i++)
            send_letter(&end, SHORT, 64);
        POLL_UNTIL(&end, uct_ep_flush(end.ep, UCT_FLUSH_FLAG_LOCAL, NULL) == UCS_OK);
        close_end(&end);
    }
    test_peer_sleep(peer);
    if (peer->receives) {
        POLL_UNTIL(&end, end.errors != 0);
        CHECK_EQ(101, end.received);
        CHECK_STATUS(UCS_ERR_CONNECTION_RESET, try_send(&end, SHORT, 8));
        CHECK_STATUS(UCS_ERR_CONNECTION_RESET, uct_ep_flush(end.ep, UCT_FLUSH_FLAG_LOCAL, NULL));
        CHECK_EQ(0, uct_worker_progress(end.worker));
        CHECK_EQ(1, end.errors);
        close_end(&end);
    }
}

static void peers_are_heard_after_a_long_silence(test_peer_t *peer UCS_V_UNUSED)
{
    end_t hub, spokes[5];

    open_end(&hub);
    const address_t address = address_of(&hub);
    for (size_t i = 0; i < TEST_COUNT(spokes); i++) {
        open_end(&spokes[i]);
        CHECK_OK(connect_end(&spokes[i], &address));
    }
    for (size_t turn = 0; turn < 2 * TEST_COUNT(spokes); turn++) {
        end_t *spoke = &spokes[turn % TEST_COUNT(spokes)];

        for (int i = 0; turn == TEST_COUNT(spokes) && i < 70000; i++)
            uct_worker_progress(hub.worker);
        spoke->sent = turn;
        WAIT_UNTIL(hub.received > turn,
                   uct_worker_progress(hub.worker) + uct_worker_progress(spoke->worker) +
                       (spoke->sent == turn && try_send(spoke, SHORT, 8) == UCS_OK));
    }
    for (size_t i = 0; i < TEST_COUNT(spokes); i++)
        close_end(&spokes[i]);
    close_end(&hub);
}

static void *poll_for_all(void *arg)
{
    end_t *end = arg;

    POLL_UNTIL(end, __atomic_load_n(&end->ep, __ATOMIC_ACQUIRE) == NULL);
    return NULL;
}

static void one_thread_sends_while_another_polls(test_peer_t *peer)
{
    pthread_t thread;
    end_t end;

    meet(peer, &end);
    uct_ep_h ep = end.ep;
    CHECK_EQ(0, pthread_create(&thread, NULL, poll_for_all, &end));
    for (int i = 0; i < 3000; i++)
        send_letter(&end, i % KINDS, 8 + i % 1000);
    __atomic_store_n(&end.ep, NULL, __ATOMIC_RELEASE);
    CHECK_EQ(0, pthread_join(thread, NULL));
    end.ep = ep;
    settle(peer, &end);
    close_end(&end);
}

#define REFUSED(status, words, call)                                                               \
    (watch_log(), CHECK_STATUS(status, call), CHECK_CONTAINS(words, watched_log()))

static void registered_memory_has_an_empty_key(test_peer_t *peer UCS_V_UNUSED)
{
    char memory[64];
    char key = 'k';
    uct_component_h *components;
    uct_rkey_bundle_t bundle;
    uct_md_attr_t attr;
    uct_mem_h memh;
    unsigned count;
    uct_md_h md;
    uct_md_config_t *config;

    CHECK_OK(uct_query_components(&components, &count));
    CHECK_OK(uct_md_config_read(components[0], NULL, NULL, &config));
    CHECK_OK(uct_md_open(components[0], "self", config, &md));
    CHECK_OK(uct_md_query(md, &attr));
    CHECK_EQ(0, attr.rkey_packed_size);
    CHECK_OK(uct_md_mem_reg(md, memory, sizeof(memory), UCT_MD_MEM_ACCESS_ALL, &memh));
    CHECK_OK(uct_md_mkey_pack(md, memh, &key));
    CHECK_EQ('k', key);
    CHECK_EQ(UCS_ERR_INVALID_PARAM, uct_md_mkey_pack(md, memory, &key));
    CHECK_OK(uct_rkey_unpack(components[0], &key, &bundle));
    CHECK_EQ(UCS_ERR_INVALID_PARAM, uct_rkey_release(components[1], &bundle));
    CHECK_OK(uct_rkey_release(components[0], &bundle));
    CHECK_OK(uct_md_mem_dereg(md, memh));
    uct_md_close(md);
    uct_config_release(config);
    uct_release_component_list(components);
}

static void misuse_is_refused(test_peer_t *peer)
{
    static char big[2 * LONGEST];
    const uct_iov_t absurd = {.buffer = big, .length = SIZE_MAX / 2 + 1, .count = 2};
    uct_iface_h iface;
    end_t end, other;

    meet(peer, &end);
    const size_t limit = end.attr.cap.am.max_short;
    REFUSED(UCS_ERR_INVALID_PARAM, "at most", uct_ep_am_short(end.ep, ID, 0, big, limit - 7));
    REFUSED(UCS_ERR_INVALID_PARAM, "at most", uct_ep_am_short_iov(end.ep, ID, &absurd, 1));
    REFUSED(UCS_ERR_INVALID_PARAM, "id 32", uct_ep_am_short(end.ep, UCT_AM_ID_MAX, 0, NULL, 0));
    REFUSED(UCS_ERR_INVALID_PARAM, "id 32",
            uct_iface_set_am_handler(end.iface, UCT_AM_ID_MAX, receive, NULL, 0));
    REFUSED(UCS_ERR_NO_DEVICE, "absent0", open_iface(&end, "absent0", &iface));
    CHECK(!(end.attr.cap.flags & (UCT_IFACE_FLAG_PUT_SHORT | UCT_IFACE_FLAG_PUT_BCOPY)));
    CHECK_STATUS(UCS_ERR_UNSUPPORTED, uct_ep_put_short(end.ep, big, 1, 0, UCT_INVALID_RKEY));
    CHECK_EQ(UCS_ERR_UNSUPPORTED, uct_ep_put_bcopy(end.ep, pack, NULL, 0, UCT_INVALID_RKEY));
    for (size_t i = 0; i < sizeof(uct_iface_ops_t); i += sizeof(void *))
        CHECK(memcmp((char *)&end.iface->ops + i, big, sizeof(void *)) != 0);

    open_end(&other);
    address_t address = address_of(&end);
    CHECK(!reaches(&other, &address));
    CHECK_STATUS(UCS_ERR_UNREACHABLE, connect_end(&other, &address));
    address.iface[20] ^= 1;
    REFUSED(UCS_ERR_INVALID_ADDR, "damaged", connect_end(&other, &address));
    close_end(&other);

    test_fill(big, limit - 8, end.sent);
    CHECK_OK(uct_ep_am_short(end.ep, ID, end.sent, big, limit - 8));
    POLL_UNTIL(&end, end.received_bytes == 8 + limit);
    close_end(&end);
}

static const suite_case_t cases[] = {
    CASE(domain_lists_its_device, LINKS | UNOPENED),
    CASE(every_kind_of_send_arrives_in_order, LINKS | UNOPENED),
    CASE(pending_requests_run_in_turn_or_are_purged, PAIRS | UNOPENED),
    CASE(flushed_messages_arrive_while_the_sender_sleeps, PAIRS | UNOPENED),
    CASE(disabled_interface_is_polled_only_by_name, PAIRS | UNOPENED),
    CASE(peers_are_heard_after_a_long_silence, PAIRS | UNOPENED),
    CASE(endpoints_connect_to_each_other, TCP | UNOPENED),
    CASE(endpoints_connect_to_each_other, SELF | SHM | UNOPENED,
         .skiff_only = "UCX connects these only to interfaces"),
    CASE(lost_peer_is_reported_once_after_its_messages, PAIRS | UNOPENED,
         .skiff_only = "UCX notices only when asked to check"),
    CASE(one_thread_sends_while_another_polls, LINKS | UNOPENED | MULTI,
         .skiff_only = "UCX leaves the locking to the program"),
    CASE(registered_memory_has_an_empty_key, SELF | UNOPENED,
         .skiff_only = "UCX does not check handles"),
    CASE(misuse_is_refused, SELF | UNOPENED, .skiff_only = "UCX does not check all of these"),
};

SUITE_MAIN(cases)
