/* Settings of every type: a refused value changes nothing, and what is printed can be read back. */
#include "fuzz.h"

#include <ucs/config/parser.h>

enum {
    LONGEST_VALUE = 1024,
    LONGEST_PRINTED = 4 * LONGEST_VALUE
};

static const char *const colours[] = {"red", "green", "blue", NULL};

/* Room for a value of any type. */
typedef struct {
    uint64_t slots[16][4];
} values_t;

#define FIELD(number, initial, type)                                                               \
    {                                                                                              \
#type, initial, "", (number)*32, UCS_CONFIG_TYPE_##type                                    \
    }

static ucs_config_field_t fields[] = {
    FIELD(0, "text", STRING),
    FIELD(1, "-1", INT),
    FIELD(2, "y", BOOL),
    FIELD(3, "1", UINT),
    FIELD(4, "1", ULONG),
    FIELD(5, "auto", ULUNITS),
    FIELD(6, "8K", MEMUNITS),
    FIELD(7, "1s", TIME),
    FIELD(8, "1-2", RANGE_SPEC),
    FIELD(9, "try", TERNARY),
    FIELD(10, "auto", ON_OFF_AUTO),
    FIELD(11, "a,b", STRING_ARRAY),
    FIELD(12, "^a", ALLOW_LIST),
    {"ENUM", "red", "", 13 * 32, UCS_CONFIG_TYPE_ENUM(colours)},
    {"BITMAP", "red,blue", "", 14 * 32, UCS_CONFIG_TYPE_BITMAP(colours)},
    {0}};

/* Those that a context reads. The global ones could name files to write. */
static const char *const context_settings[] = {
    "TLS", "NET_DEVICES", "RNDV_THRESH", "UNEXPECTED_BUDGET", "TCP_PORT_RANGE", "TCP_PEER_TIMEOUT"};

static FILE *nowhere;

void fuzz_set_up(void)
{
    CHECK((nowhere = fopen("/dev/null", "we")) != NULL);
}

static void try_type(const char *name, const char *text)
{
    char before[LONGEST_PRINTED];
    char after[LONGEST_PRINTED];
    values_t values;
    values_t clone;

    REQUIRE(ucs_config_parser_set_default_values(&values, fields) == UCS_OK);
    REQUIRE(ucs_config_parser_get_value(&values, fields, name, before, sizeof(before)) == UCS_OK);
    const ucs_status_t status = ucs_config_parser_set_value(&values, fields, "", name, text);
    REQUIRE(ucs_config_parser_clone_opts(&values, &clone, fields) == UCS_OK);
    REQUIRE(ucs_config_parser_get_value(&clone, fields, name, after, sizeof(after)) == UCS_OK);
    REQUIRE(status == UCS_OK || strcmp(before, after) == 0);
    REQUIRE(ucs_config_parser_set_value(&clone, fields, "", name, after) == UCS_OK);
    ucs_config_parser_release_opts(&clone, fields);
    ucs_config_parser_release_opts(&values, fields);
}

static void try_context(const char *name, const char *text)
{
    const ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                 .features = UCP_FEATURE_TAG};
    ucp_config_t *config;
    ucp_context_h context;

    REQUIRE(ucp_config_read(NULL, NULL, &config) == UCS_OK);
    if (ucp_config_modify(config, name, text) == UCS_OK) {
        ucp_config_print(config, nowhere, "", UCS_CONFIG_PRINT_CONFIG);
        if (ucp_init(&params, config, &context) == UCS_OK)
            ucp_cleanup(context);
    }
    ucp_config_release(config);
}

void fuzz_one(input_t *input)
{
    const size_t type_count = TEST_COUNT(fields) - 1;
    const size_t choice = input_byte(input) % (type_count + TEST_COUNT(context_settings));
    char *text = strndup((const char *)input->bytes,
                         input->left < LONGEST_VALUE ? input->left : LONGEST_VALUE);

    if (choice < type_count)
        try_type(fields[choice].name, text);
    else
        try_context(context_settings[choice - type_count], text);
    free(text);
}
