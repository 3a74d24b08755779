/* Tables of settings: precedence, changes, copies, printing, and names that are no setting. */
#include "ucs_test.h"

#include <ucs/config/ignored.h>
#include <ucs/config/sources.h>

typedef struct {
    unsigned depth;
    char *label;
} inner_t;

typedef struct {
    size_t threshold;
    inner_t inner;
    ucs_config_allow_list_t paths;
} outer_t;

static ucs_config_field_t inner_fields[] = {
    {"DEPTH", "1", "How deep.\nA second line.", offsetof(inner_t, depth), UCS_CONFIG_TYPE_UINT},
    {"LABEL", "none", "", offsetof(inner_t, label), UCS_CONFIG_TYPE_STRING},
    {"OLD_LABEL", NULL, NULL, offsetof(inner_t, label), UCS_CONFIG_TYPE_STRING},
    {0}};

static ucs_config_field_t fields[] = {
    {"THRESH", "8K", "", offsetof(outer_t, threshold), UCS_CONFIG_TYPE_MEMUNITS},
    {"IN_", "DEPTH=2", NULL, offsetof(outer_t, inner), UCS_CONFIG_TYPE_TABLE(inner_fields)},
    {"PATHS", "all", "", offsetof(outer_t, paths), UCS_CONFIG_TYPE_ALLOW_LIST},
    {0}};

UCS_CONFIG_REGISTER_TABLE(fields, "Sample", "OUT_", outer_t, &ucs_config_global_list)

static outer_t opts;

static ucs_status_t fill(const char *env_prefix, int ignore_errors)
{
    ucs_config_parser_release_opts(&opts, fields);
    return ucs_config_parser_fill_opts(&opts, UCS_CONFIG_GET_TABLE(fields), env_prefix,
                                       ignore_errors);
}

static void use_file(const char *text)
{
    write_text("ucx.conf", text);
    assert_true(ucs_config_read_files());
}

static int start_clean(void **state)
{
    clearenv();
    use_file("");
    return capture_log(state) || fill("UCX_", 0);
}

static void assert_depth(const char *env_prefix, unsigned depth)
{
    assert_int_equal(fill(env_prefix, 0), UCS_OK);
    assert_int_equal(opts.inner.depth, depth);
}

static void each_source_overrides_the_weaker_ones(void **state UCS_V_UNUSED)
{
    assert_depth("MPI_UCX_", 2);
    use_file("MPI_UCX_OUT_DEPTH=3");
    assert_depth("MPI_UCX_", 3);
    assert_depth("UCX_", 2);
    setenv("UCX_IN_DEPTH", "4", 1);
    assert_depth("MPI_UCX_", 4);
    setenv("UCX_OUT_DEPTH", "5", 1);
    assert_depth("MPI_UCX_", 5);
    setenv("MPI_UCX_IN_DEPTH", " \"6\"\r", 1);
    assert_depth("MPI_UCX_", 6);
    assert_depth("OSHMEM_UCX_", 5);
    assert_depth("UCC_", 2);
}

static void the_environment_beats_a_files_alias_and_its_bad_value(void **state UCS_V_UNUSED)
{
    use_file("UCX_OUT_OLD_LABEL=file\nUCX_OUT_THRESH=much");
    setenv("UCX_OUT_THRESH", "1", 1);
    assert_int_equal(fill("UCX_", 0), UCS_OK);
    assert_string_equal(opts.inner.label, "file");
    setenv("UCX_OUT_LABEL", "a #1", 1);
    assert_int_equal(fill("UCX_", 0), UCS_OK);
    assert_string_equal(opts.inner.label, "a #1");
}

static void a_bad_value_is_reported_with_its_place(void **state UCS_V_UNUSED)
{
    use_file("\nUCX_OUT_THRESH=8Q\nUCX_OUT_DEPTH=9");
    assert_int_equal(fill("UCX_", 0), UCS_ERR_INVALID_PARAM);
    assert_logged("ucx.conf:2: Invalid value for UCX_OUT_THRESH: '8Q'. Expected: a size");
    assert_int_equal(fill("UCX_", 1), UCS_OK);
    assert_int_equal(opts.threshold, 8192);
    assert_int_equal(opts.inner.depth, 9);
}

static void a_refused_change_keeps_the_old_value(void **state UCS_V_UNUSED)
{
    char text[8];

    assert_int_equal(ucs_config_parser_set_value(&opts, fields, "OUT_", "OUT_PATHS", "TCP,s*"),
                     UCS_OK);
    assert_int_equal(ucs_config_parser_set_value(&opts, fields, NULL, "PATHS", "a b"),
                     UCS_ERR_INVALID_PARAM);
    assert_logged("PATHS: 'a b'");
    assert_int_equal(ucs_config_parser_set_value(&opts, fields, NULL, "PATHS", NULL),
                     UCS_ERR_INVALID_PARAM);
    assert_int_equal(ucs_config_parser_set_value(&opts, fields, "OUT_", "PATHS", "a"),
                     UCS_ERR_NO_ELEM);
    assert_int_equal(ucs_config_parser_get_value(&opts, fields, "PATHS", text, 3),
                     UCS_ERR_BUFFER_TOO_SMALL);
    assert_int_equal(ucs_config_parser_get_value(&opts, fields, "PATHS", text, sizeof(text)),
                     UCS_OK);
    assert_string_equal(text, "TCP,s*");
    assert_int_equal(ucs_config_names_search(&opts.paths.array, "tcp"), 0);
    assert_int_equal(ucs_config_names_search(&opts.paths.array, "sm"), 1);
    assert_int_equal(ucs_config_names_search(&opts.paths.array, "cuda"), -1);
}

static void a_clone_is_independent(void **state UCS_V_UNUSED)
{
    outer_t copy;

    assert_int_equal(ucs_config_parser_clone_opts(&opts, &copy, fields), UCS_OK);
    assert_int_equal(ucs_config_parser_set_value(&opts, fields, NULL, "IN_LABEL", "new"), UCS_OK);
    assert_string_equal(opts.inner.label, "new");
    assert_string_equal(copy.inner.label, "none");
    assert_int_equal(copy.threshold, 8192);
    ucs_config_parser_release_opts(&copy, fields);
}

static const char *print(unsigned flags, const char *filter)
{
    FILE *stream = fopen("ucx.conf", "w");

    ucs_config_parser_print_all_opts(stream, "UCX_", flags | UCS_CONFIG_PRINT_CONFIG,
                                     &ucs_config_global_list, filter);
    fclose(stream);
    return read_text("ucx.conf");
}

static void printed_settings_are_a_valid_file(void **state UCS_V_UNUSED)
{
    setenv("UCX_IN_DEPTH", "7", 1);
    assert_string_equal(
        print(0, "OUT_"),
        "UCX_OUT_THRESH=8K\nUCX_OUT_DEPTH=7\nUCX_OUT_LABEL=none\nUCX_OUT_PATHS=all\n");
    assert_string_equal(print(UCS_CONFIG_PRINT_HIDDEN, "OLD"), "UCX_OUT_OLD_LABEL=none\n");
    assert_contains(print(UCS_CONFIG_PRINT_COMMENT_DEFAULT, NULL),
                    "# UCX_OUT_THRESH=8K\nUCX_OUT_DEPTH=7\n");

    const char *documented = print(UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC, NULL);
    assert_int_equal(count_of(documented, "# Sample configuration\n"), 1);
    assert_contains(documented, "# How deep.\n# A second line.\n");
    assert_contains(documented, "# inherits:  UCX_IN_DEPTH\n");

    clearenv();
    assert_true(ucs_config_read_files());
    assert_depth("UCX_", 7);
    ucs_config_report_unknown_names("UCX_");
    assert_string_equal(logged, "");
}

static void a_misspelt_name_draws_one_warning_with_a_suggestion(void **state UCS_V_UNUSED)
{
    use_file("UCC_TLS=ucp\nLOG_LEVEL=info");
    setenv("UCX_IB_GID_INDEX", "3", 1);
    setenv("UCX_IN_DEPTH", "3", 1);
    setenv("UCX_CONFIG_DIR", "/", 1);
    setenv("UCX_LOG_LEVLE", "info", 1);
    setenv("MPI_UCX_out_thresh", "1", 1);
    setenv("UCX_NOTHING_LIKE_IT", "1", 1);
    ucs_config_parser_print_env_vars_once("MPI_UCX_");
    ucs_config_parser_print_env_vars_once("MPI_UCX_");
    assert_int_equal(count_of(logged, "unused "), 4);
    assert_contains(logged, "UCX_LOG_LEVLE (maybe: UCX_LOG_LEVEL?)");
    assert_contains(logged, "MPI_UCX_out_thresh (maybe: MPI_UCX_OUT_THRESH?)");
    assert_contains(logged, "UCX_NOTHING_LIKE_IT;");
    assert_contains(logged, "ucx.conf:2: unused setting: LOG_LEVEL (maybe: UCX_LOG_LEVEL?)");
}

static void names_that_clients_set_are_accepted_but_slips_are_not(void **state UCS_V_UNUSED)
{
    static const char *const known[] = {"MEMTYPE_COPY_ENABLE", "MAX_RMA_RAILS",
                                        "RC_MLX5_TX_QUEUE_LEN", "ADDRESS_VERSION", "TCP_KEEPIDLE"};
    static const char *const slips[] = {"",           "RNDV_THRESHOLD", "TCP_PORTRANGE",
                                        "NET_DEVICE", "MEM_EVENT",      "UCX_TLS"};

    for (size_t i = 0; i < ucs_static_array_size(known); i++) {
        assert_true(skiff_config_is_ignored_name(known[i]));
    }
    for (size_t i = 0; i < ucs_static_array_size(slips); i++) {
        assert_false(skiff_config_is_ignored_name(slips[i]));
    }
}

static void start_up_settings_cannot_change_later(void **state UCS_V_UNUSED)
{
    char text[16];

    assert_int_equal(ucs_global_opts_set_value("MEM_EVENTS", "n"), UCS_ERR_INVALID_PARAM);
    assert_logged("UCX_MEM_EVENTS is read at start-up");
    assert_int_equal(ucs_global_opts_set_value("LOG_FILE", "x"), UCS_ERR_INVALID_PARAM);
    assert_int_equal(ucs_global_opts_set_value("OUT_THRESH", "1"), UCS_ERR_NO_ELEM);
    assert_int_equal(ucs_global_opts_set_value("LOG_LEVEL", "diag"), UCS_OK);
    assert_int_equal(ucs_global_opts_get_value("LOG_LEVEL", text, sizeof(text)), UCS_OK);
    assert_string_equal(text, "DIAG");
    assert_string_equal(ucs_global_opts.log_component.name, "UCX");
}

#define CLEAN_TEST(_name) cmocka_unit_test_setup_teardown(_name, start_clean, release_log)

int main(void)
{
    const struct CMUnitTest tests[] = {
        CLEAN_TEST(each_source_overrides_the_weaker_ones),
        CLEAN_TEST(the_environment_beats_a_files_alias_and_its_bad_value),
        CLEAN_TEST(a_bad_value_is_reported_with_its_place),
        CLEAN_TEST(a_refused_change_keeps_the_old_value),
        CLEAN_TEST(a_clone_is_independent),
        CLEAN_TEST(printed_settings_are_a_valid_file),
        CLEAN_TEST(a_misspelt_name_draws_one_warning_with_a_suggestion),
        CLEAN_TEST(names_that_clients_set_are_accepted_but_slips_are_not),
        CLEAN_TEST(start_up_settings_cannot_change_later),
    };

    return cmocka_run_group_tests(tests, enter_own_folder, NULL);
}
