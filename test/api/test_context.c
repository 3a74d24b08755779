/* Settings, queries and the texts that clients parse. */
#include "steps.h"

#include <dlfcn.h>
#include <regex.h>
#include <uct/api/uct.h>

static ucp_config_t *read_config(const char *prefix)
{
    ucp_config_t *config;

    CHECK_OK(ucp_config_read(prefix, NULL, &config));
    return config;
}

/* Releases the configuration. */
static char *print_config(ucp_config_t *config)
{
    char *text;

    CAPTURE(text, ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG));
    ucp_config_release(config);
    return text;
}

static bool matches(const char *pattern, const char *line)
{
    regex_t regex;

    CHECK_EQ(0, regcomp(&regex, pattern, REG_EXTENDED | REG_NOSUB));
    bool found = regexec(&regex, line, 0, NULL, 0) == 0;
    regfree(&regex);
    return found;
}

static void settings_of_clients_are_accepted(test_peer_t *peer)
{
    static const char *const settings[][2] = {{"MEMTYPE_COPY_ENABLE", "n"},
                                              {"NET_DEVICES", "lo"},
                                              {"RNDV_THRESH", "inf"},
                                              {"MAX_RMA_RAILS", "2"},
                                              {"TLS", "self,tcp"},
                                              {"ADDRESS_VERSION", "v2"},
                                              {"IB_PCI_RELAXED_ORDERING", "try"}};
    ucp_config_t *config = read_config(NULL);

    /* UCX knows the last only if its InfiniBand module is installed. */
    for (size_t i = 0; i < TEST_COUNT(settings) - !test_is_skiff(); i++) {
        test_trying("%s=%s", settings[i][0], settings[i][1]);
        CHECK_OK(ucp_config_modify(config, settings[i][0], settings[i][1]));
    }
    peer->context = test_context_new(UCP_FEATURE_TAG, config);
    char *text = print_config(config);
    CHECK(matches("UCX_RNDV_THRESH=(intra:)?inf", text));
    CHECK_CONTAINS("UCX_TLS=self,tcp\n", text);
    free(text);

    peer->worker = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
    test_peer_connect(peer);
    round_trip(peer);
}

static void unknown_names_and_bad_values_are_refused(test_peer_t *peer)
{
    ucp_config_t *config = read_config(NULL);

    (void)peer;
    CHECK_OK(ucp_config_modify(config, "RNDV_THRESH", "8K"));
    CHECK_STATUS(UCS_ERR_INVALID_PARAM, ucp_config_modify(config, "NO_SUCH_NAME", "1"));
    CHECK_STATUS(UCS_ERR_INVALID_PARAM, ucp_config_modify(config, "UCX_TLS", "tcp"));
    CHECK_STATUS(UCS_ERR_INVALID_PARAM, ucp_config_modify(config, "RNDV_THRESH", "plenty"));
    char *text = print_config(config);
    CHECK(matches("UCX_RNDV_THRESH=(intra:)?8K", text));
    free(text);

    setenv("UCX_RNDV_THRESH", "plenty", 1);
    watch_log();
    ucs_status_t status = ucp_config_read(NULL, NULL, &config);
    CHECK_CONTAINS("RNDV_THRESH", watched_log());
    CHECK_STATUS(UCS_ERR_INVALID_PARAM, status);
}

static void prefixed_variable_wins_for_its_client_only(test_peer_t *peer)
{
    (void)peer;
    setenv("UCX_RNDV_THRESH", "1K", 1);
    setenv("MPI_UCX_RNDV_THRESH", "2K", 1);
    char *mpi = print_config(read_config("MPI"));
    char *oshmem = print_config(read_config("OSHMEM"));
    CHECK(matches("RNDV_THRESH=(intra:)?2K", mpi));
    CHECK(matches("RNDV_THRESH=(intra:)?1K", oshmem));
    free(mpi);
    free(oshmem);
}

static void config_prints_as_key_value_lines(test_peer_t *peer)
{
    char *text = print_config(read_config(NULL));

    (void)peer;
    CHECK_CONTAINS("UCX_TLS=all\n", text);
    for (char *rest = text; *rest != '\0';) {
        char *line = strsep(&rest, "\n");

        test_trying("the line \"%s\"", line);
        CHECK(rest != NULL && matches("^UCX_[A-Z0-9_]+=", line));
    }
    free(text);
}

static void context_prints_the_resources_that_exist(test_peer_t *peer)
{
    char network[16];
    char *text;

    CAPTURE(text, ucp_context_print_info(peer->context, stream));
    snprintf(network, sizeof(network), " %s/lo", test_network());
    CHECK_CONTAINS(network, text);
    for (char *rest = text; rest != NULL;) {
        char *line = strsep(&rest, "\n");

        test_trying("the line \"%s\"", line);
        CHECK(strlen(line) < 127);
        if (strstr(line, " resource ") == NULL)
            continue;
        CHECK(matches(
            "^# +resource [0-9]+ +: +md [0-9]+ +dev [0-9]+ +flags [a-z-]{2} [a-z0-9_]+/[^ ]+$",
            line));
        CHECK(suite_link != TCP || strstr(line, network) != NULL);
    }
    free(text);
    round_trip(peer);
}

static void names_and_memory_types_can_be_queried_and_printed(test_peer_t *peer)
{
    ucp_params_t context_params = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_NAME |
                                                 UCP_PARAM_FIELD_TAG_SENDER_MASK |
                                                 UCP_PARAM_FIELD_ESTIMATED_NUM_EPS |
                                                 UCP_PARAM_FIELD_ESTIMATED_NUM_PPN,
                                   .features = UCP_FEATURE_TAG | UCP_FEATURE_RMA,
                                   .name = "my context",
                                   .tag_sender_mask = 0xffffff00000,
                                   .estimated_num_eps = 4,
                                   .estimated_num_ppn = 2};
    ucp_worker_params_t worker_params = {.field_mask = UCP_WORKER_PARAM_FIELD_NAME,
                                         .name =
                                             "a name of more characters than any worker can keep"};
    ucp_context_attr_t context = {.field_mask = UCP_ATTR_FIELD_NAME | UCP_ATTR_FIELD_MEMORY_TYPES};
    ucp_worker_attr_t worker = {.field_mask = UCP_WORKER_ATTR_FIELD_NAME |
                                              UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING};
    char *text;

    CHECK_OK(ucp_init(&context_params, NULL, &peer->context));
    CHECK_OK(ucp_worker_create(peer->context, &worker_params, &peer->worker));
    CHECK_OK(ucp_context_query(peer->context, &context));
    CHECK_OK(ucp_worker_query(peer->worker, &worker));
    CHECK_CONTAINS("my context", context.name);
    CHECK(context.memory_types & UCS_BIT(UCS_MEMORY_TYPE_HOST));
    CHECK_EQ(UCP_ENTITY_NAME_MAX - 1, strnlen(worker.name, UCP_ENTITY_NAME_MAX));
    CHECK_CONTAINS(worker.name, worker_params.name);
    CHECK(worker.max_debug_string > 0);

    CAPTURE(text, ucp_worker_print_info(peer->worker, stream));
    CHECK_CONTAINS("worker", text);
    free(text);
    CAPTURE(text, ucp_mem_print_info("32768", peer->context, stream));
    CHECK(matches("32 ?K|32768", text));
    free(text);
}

static void unknown_worker_flags_are_no_error(test_peer_t *peer)
{
    ucp_worker_params_t params = {.field_mask = UCP_WORKER_PARAM_FIELD_FLAGS,
                                  .flags = 0x00007ffd5a3c91f8};
    ucp_worker_h worker;

    CHECK_OK(ucp_worker_create(peer->context, &params, &worker));
    test_move_message(worker, 100);
    ucp_worker_destroy(worker);
}

#if HAVE_UCP_DEVICE
static void device_feature_may_be_asked_for(test_peer_t *peer)
{
    peer->context = test_context_new(UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_DEVICE, NULL);
    peer->worker = test_worker_new(peer->context, UCS_THREAD_MODE_SINGLE);
    test_move_message(peer->worker, 100);
}
#else
LACKING(device_feature_may_be_asked_for, "UCP_FEATURE_DEVICE")
#endif

static void version_is_at_least_that_of_the_header(test_peer_t *peer)
{
    unsigned major, minor, release;
    char text[64];

    (void)peer;
    ucp_get_version(&major, &minor, &release);
    CHECK(major == UCP_API_MAJOR && minor >= UCP_API_MINOR);
    snprintf(text, sizeof(text), "%u.%u.%u", major, minor, release);
    CHECK_CONTAINS(text, ucp_get_version_string());
}

static void lower_libraries_are_found_through_upper_handles(test_peer_t *peer)
{
    __typeof__(&uct_query_components) query =
        dlsym(dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD), "uct_query_components");
    uct_component_h *components;
    unsigned count = 0;

    (void)peer;
    CHECK(query != NULL);
    CHECK_OK(query(&components, &count));
    CHECK(count > 0);
    uct_release_component_list(components);
    CHECK(dlsym(dlopen("libucs.so.0", RTLD_LAZY | RTLD_NOLOAD), "ucm_set_event_handler") != NULL);
}

static const suite_case_t cases[] = {
    CASE(settings_of_clients_are_accepted, TCP | UNOPENED),
    CASE(unknown_names_and_bad_values_are_refused, BARE),
    CASE(prefixed_variable_wins_for_its_client_only, BARE),
    CASE(config_prints_as_key_value_lines, BARE),
    CASE(context_prints_the_resources_that_exist, SELF | TCP),
    CASE(names_and_memory_types_can_be_queried_and_printed, BARE),
    CASE(unknown_worker_flags_are_no_error, SELF),
    CASE(device_feature_may_be_asked_for, BARE),
    CASE(version_is_at_least_that_of_the_header, BARE),
    CASE(lower_libraries_are_found_through_upper_handles, BARE),
};

SUITE_MAIN(cases)
