/* ucx_info: the library's version, build, transports and settings, in the forms that scripts parse.
 */
#include "configure_flags.h"
#include "tool.h"

#include <ucs/config/parser.h>

static const char usage[] =
    "Usage: ucx_info OPTION...\n"
    "  -v          the version\n"
    "  -b          the build configuration, as #define lines\n"
    "  -d          transports and devices; with -t NAME, only that transport\n"
    "  -c          the settings, as UCX_NAME=value lines\n"
    "  -f          the same, with their documentation\n"
    "  -a          include aliases    -C  comment out defaults    -F TEXT  names with TEXT only\n"
    "  -p, -w, -e  a context, a worker, an endpoint; these and -m need -u\n"
    "  -m SIZE[,TYPE]  an allocation\n"
    "  -u LETTERS  features: t tags, m active messages, s streams, r remote memory, a atomics,\n"
    "              x exported handles, d device, w wakeup, e error handling\n"
    "  -P PLACE    the endpoint's peer: self (default), intra (this host) or inter (another)\n"
    "  -n N, -N N  estimated endpoints, in all and on each host\n";

enum place {
    SELF,
    INTRA,
    INTER
};

struct request {
    bool has[128]; /* by option letter */
    ucs_config_print_flags_t print;
    const char *filter, *transport, *allocation;
    ucp_params_t context;
    ucp_err_handling_mode_t error_mode;
    enum place place;
};

static void print_version(void)
{
    printf("# Library version: %s\n# Library path: %s\n# API headers version: %d.%d.0\n"
           "# Implementation: Skiff " PACKAGE_VERSION "\n# Configured with: %s\n",
           ucp_get_version_string(), tool_library_path("libucs.so.0"), UCP_API_MAJOR, UCP_API_MINOR,
           CONFIGURE_FLAGS);
}

static void print_build(void)
{
#ifdef HAVE_CUDA
    const char *cuda = ":cuda";
#else
    const char *cuda = "";
#endif
    printf("#define ENABLE_MT                 1\n#define ENABLE_PARAMS_CHECK       1\n%s"
           "#define PACKAGE                   \"ucx\"\n"
           "#define PACKAGE_VERSION           \"%d.%d\"\n"
           "#define SKIFF_VERSION             \"" PACKAGE_VERSION "\"\n"
           "#define UCX_CONFIGURE_FLAGS       \"%s\"\n"
           "#define ucm_MODULES               \"%s\"\n"
           "#define uct_MODULES               \"%s:cma\"\n",
           *cuda != '\0' ? "#define HAVE_CUDA                 1\n" : "", UCP_API_MAJOR,
           UCP_API_MINOR, CONFIGURE_FLAGS, cuda, cuda);
}

/* `transports` and `devices` override the settings, unless they are NULL. */
static ucp_context_h open_context(const ucp_params_t *params, const char *transports,
                                  const char *devices)
{
    ucp_context_h context;
    ucp_config_t *config;

    bench_check(ucp_config_read(NULL, NULL, &config), "read the settings");
    if (transports != NULL)
        bench_check(ucp_config_modify(config, "TLS", transports), "choose transports");
    if (devices != NULL)
        bench_check(ucp_config_modify(config, "NET_DEVICES", devices), "choose devices");
    bench_check(ucp_init(params, config, &context), "create a context");
    ucp_config_release(config);
    return context;
}

static void print_device(const char *transport, const char *device)
{
    bool is_gpu = strncmp(transport, "cuda", 4) == 0;
    const char *type = strcmp(transport, "self") == 0            ? "loopback"
                       : strcmp(transport, "cuda_copy") == 0     ? "accelerator"
                       : is_gpu || strcmp(device, "memory") == 0 ? "intra-node"
                                                                 : "network";

    printf("#\n# Memory domain: %s\n#     Component: %s\n#         memory types: %s\n#\n"
           "#      Transport: %s\n#         Device: %s\n#           Type: %s\n#\n",
           transport, transport, is_gpu ? "cuda, cuda-managed" : "host", transport, device, type);
}

/* All that the host has, whatever UCX_TLS and UCX_NET_DEVICES allow. */
static void print_devices(const char *only)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context = open_context(&params, "all", "all");
    char transport[64], device[64], *text;
    size_t size, found = 0;
    FILE *stream = open_memstream(&text, &size);

    if (stream == NULL)
        bench_fail("out of memory");
    ucp_context_print_info(context, stream);
    fclose(stream);
    for (const char *next = text; (next = strstr(next + 1, "flags -- ")) != NULL;) {
        if (sscanf(next, "flags -- %63[^/]/%63s", transport, device) == 2 &&
            (only == NULL || strcmp(only, transport) == 0)) {
            print_device(transport, device);
            found++;
        }
    }
    free(text);
    ucp_cleanup(context);
    if (found == 0 && only != NULL)
        bench_fail("this host has no transport named '%s'", only);
}

static void print_endpoint(const struct request *request, ucp_worker_h worker, ucp_worker_h peer)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                              .err_mode = request->error_mode};
    const struct link link = {.socket = -1, .worker = worker};
    ucp_address_t *address;
    size_t size;
    ucp_ep_h ep;

    bench_check(ucp_worker_get_address(peer, &address, &size), "get an address");
    params.address = address;
    bench_check(ucp_ep_create(worker, &params, &ep), "create an endpoint");
    ucp_worker_release_address(peer, address);
    ucp_ep_print_info(ep, stdout);
    link_wait(&link, ucp_ep_close_nbx(ep, &(ucp_request_param_t){0}));
}

static void print_objects(const struct request *request)
{
    ucp_context_h context =
        open_context(&request->context, request->place == INTER ? "^sm,self,cuda_ipc" : NULL, NULL);
    ucp_worker_h workers[2];

    if (request->has['p'])
        ucp_context_print_info(context, stdout);
    if (request->has['m'])
        ucp_mem_print_info(request->allocation, context, stdout);
    for (int i = 0; i < 2; i++)
        bench_check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &workers[i]),
                    "create a worker");
    if (request->has['w'])
        ucp_worker_print_info(workers[0], stdout);
    if (request->has['e'])
        print_endpoint(request, workers[0], workers[request->place != SELF]);
    for (int i = 0; i < 2; i++)
        ucp_worker_destroy(workers[i]);
    ucp_cleanup(context);
}

static void read_features(struct request *request, const char *given)
{
    static const char letters[] = "tmsraxdwe";
    static const uint64_t features[] = {UCP_FEATURE_TAG,
                                        UCP_FEATURE_AM,
                                        UCP_FEATURE_STREAM,
                                        UCP_FEATURE_RMA,
                                        ATOMICS,
                                        UCP_FEATURE_EXPORTED_MEMH,
                                        UCP_FEATURE_DEVICE,
                                        UCP_FEATURE_WAKEUP,
                                        0};

    for (; *given != '\0'; given++) {
        const char *letter = strchr(letters, *given);

        if (letter == NULL)
            tool_refuse("-u takes letters from '%s', not '%c'", letters, *given);
        request->context.features |= features[letter - letters];
        if (*given == 'e')
            request->error_mode = UCP_ERR_HANDLING_MODE_PEER;
    }
}

static void read_option(struct request *request, int option)
{
    static const char *const places[] = {"self", "intra", "inter"};

    request->has[option] = true;
    if (option == 'c' || option == 'f')
        request->print |= UCS_CONFIG_PRINT_CONFIG;
    if (option == 'f')
        request->print |= UCS_CONFIG_PRINT_HEADER | UCS_CONFIG_PRINT_DOC;
    else if (option == 'a')
        request->print |= UCS_CONFIG_PRINT_HIDDEN;
    else if (option == 'C')
        request->print |= UCS_CONFIG_PRINT_COMMENT_DEFAULT;
    else if (option == 'F')
        request->filter = optarg;
    else if (option == 't')
        request->transport = optarg;
    else if (option == 'm')
        request->allocation = optarg;
    else if (option == 'u')
        read_features(request, optarg);
    else if (option == 'P')
        request->place = tool_choice("-P", optarg, places, COUNT(places));
    else if (option == 'n' || option == 'N') /* Skiff connects lazily, and has no use for them. */
        tool_number("an estimate", optarg, 0, UINT32_MAX);
}

int main(int argc, char **argv)
{
    struct request request = {.context.field_mask = UCP_PARAM_FIELD_FEATURES};
    const bool *has = request.has;

    for (int option;
         (option = tool_option(argc, argv, "hvbdcfaCpweF:t:m:u:P:n:N:", NULL, usage)) != -1;)
        read_option(&request, option);

    bool objects = has['p'] || has['w'] || has['e'] || has['m'];
    if (optind < argc)
        tool_refuse("'%s' is no option", argv[optind]);
    if (!objects && !has['v'] && !has['b'] && !has['d'] && !has['c'] && !has['f'])
        tool_refuse("choose something to show, such as -v, -d or -c");
    if (objects && request.context.features == 0)
        tool_refuse("-p, -w, -e and -m need features, such as -u t");
    if (has['v'])
        print_version();
    if (has['b'])
        print_build();
    if (has['d'])
        print_devices(request.transport);
    if (request.print & UCS_CONFIG_PRINT_CONFIG)
        ucs_config_parser_print_all_opts(stdout, UCS_DEFAULT_ENV_PREFIX, request.print,
                                         &ucs_config_global_list, request.filter);
    if (objects)
        print_objects(&request);
    return fflush(stdout) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
