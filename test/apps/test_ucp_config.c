/*
 * Settings change what the library does, and bad ones are refused. ucp_config_modify overrides the
 * environment, which overrides ucx.conf.
 *
 * With "-c NAME=VALUE" arguments this program applies them and shows the effect. With none, it runs
 * itself that way and checks what it shows.
 */
#include "loading.h"
#include "peer.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EAGER      "a 4 KiB send ends without a receive"
#define RENDEZVOUS "a 4 KiB send waits for its receive"

/* A later message has been received by the time of the verdict, so the first had its chance. */
static const char *describe_protocol(ucp_worker_h worker)
{
    static char from[4096], to[sizeof(from)];
    test_peer_t peer = {.worker = worker, .sends = true, .receives = true, .channel = -1};

    test_peer_connect(&peer);
    test_fill(from, sizeof(from), 1);
    ucs_status_ptr_t send = ucp_tag_send_nbx(peer.ep, from, sizeof(from), 1, &test_plain);
    WAIT_OK(worker, ucp_tag_send_nbx(peer.ep, NULL, 0, 2, &test_plain));
    WAIT_OK(worker, ucp_tag_recv_nbx(worker, NULL, 0, 2, UINT64_MAX, &test_plain));
    while (ucp_worker_progress(worker) != 0)
        continue;
    bool waits = UCS_PTR_IS_PTR(send) && ucp_request_check_status(send) == UCS_INPROGRESS;

    WAIT_OK(worker, ucp_tag_recv_nbx(worker, to, sizeof(to), 1, UINT64_MAX, &test_plain));
    WAIT_OK(worker, send);
    CHECK(test_matches(to, sizeof(to), 1));
    WAIT_OK(worker, ucp_ep_close_nbx(peer.ep, &test_plain));
    return waits ? RENDEZVOUS : EAGER;
}

static void show_effect(int argc, char **argv)
{
    ucp_config_t *config;

    CHECK_OK(ucp_config_read(NULL, NULL, &config));
    for (int option; (option = getopt(argc, argv, "c:s")) != -1;) {
        if (option == 's')
            continue;
        if (option != 'c' || strchr(optarg, '=') == NULL)
            FAIL("usage: test_ucp_config [-s] [-c NAME=VALUE]...; -s shows with no change");
        const char *name = strsep(&optarg, "=");
        ucs_status_t status = ucp_config_modify(config, name, optarg);
        if (status != UCS_OK)
            FAIL("%s is refused: %s", name, ucs_status_string(status));
    }
    ucp_context_h context = test_context_new(UCP_FEATURE_TAG, config);
    ucp_worker_h worker = test_worker_new(context, UCS_THREAD_MODE_SINGLE);
    ucp_config_release(config);
    ucp_context_print_info(context, stdout);
    puts(describe_protocol(worker));
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

static void expect_transports(const char *environment, const char *arguments, bool posix, bool tcp)
{
    const char *output = OUTPUT_IF(true, "%s \"$SELF\" %s", environment, arguments);

    CHECK_CONTAINS(" self/", output);
    if ((strstr(output, " posix/") != NULL) != posix || (strstr(output, " tcp/lo") != NULL) != tcp)
        FAIL("expected posix %s and tcp %s, but got:\n%s", posix ? "on" : "off", tcp ? "on" : "off",
             output);
}

static void settings_change_behaviour(void)
{
    expect_transports("", "-s", true, true);
    expect_transports("", "-c TLS=self,tcp", false, true);
    expect_transports("", "-c TLS=^tcp", true, false);
    expect_transports("UCX_NET_DEVICES=absent0", "-c NET_DEVICES=lo", true, true);
    CHECK_CONTAINS(EAGER, OUTPUT_IF(true, "\"$SELF\" -c RNDV_THRESH=8K"));
    CHECK_CONTAINS(RENDEZVOUS, OUTPUT_IF(true, "\"$SELF\" -c RNDV_THRESH=2K"));
}

static void bad_settings_are_refused(void)
{
    CHECK_CONTAINS("NO_SUCH_NAME is refused: Invalid parameter",
                   OUTPUT_IF(false, "\"$SELF\" -c NO_SUCH_NAME=1"));
    CHECK_CONTAINS("RNDV_THRESH is refused: Invalid parameter",
                   OUTPUT_IF(false, "\"$SELF\" -c RNDV_THRESH=banana"));
    CHECK_CONTAINS("banana", OUTPUT_IF(false, "UCX_RNDV_THRESH=banana \"$SELF\" -s"));
}

static void nearer_sources_win(void)
{
    OUTPUT_IF(true, "mkdir -p conf && echo UCX_TLS=self,tcp >conf/ucx.conf");
    expect_transports("UCX_CONFIG_DIR=conf", "-s", false, true);
    expect_transports("UCX_CONFIG_DIR=conf UCX_TLS=self,posix", "-s", true, false);
    expect_transports("UCX_CONFIG_DIR=conf UCX_TLS=self,posix", "-c TLS=self", false, false);
    OUTPUT_IF(true, "rm -r conf");
}

int main(int argc, char **argv)
{
    test_confirm_library("libucp");
    if (argc > 1) {
        show_effect(argc, argv);
        return TEST_PASSED;
    }
    /* UCX spends 0.4 s on its hooks at every start. */
    setenv("UCX_MEM_EVENTS", "n", 1);
    settings_change_behaviour();
    nearer_sources_win();
    bad_settings_are_refused();
    return TEST_PASSED;
}
