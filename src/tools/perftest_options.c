/* ucx_perftest's tests and options. */
#include "perftest.h"

#include <errno.h>
#include <locale.h>
#include <sched.h>

#define MAX_WINDOW     (1U << 20)
#define MAX_SIZE       (UINT64_C(1) << 36)
#define MAX_ITERATIONS (UINT64_C(1) << 48)

static const char usage[] =
    "Usage: ucx_perftest [-p PORT] [-c CPUS]      the server, for one client\n"
    "       ucx_perftest HOST -t TEST [OPTION...]  the client\n"
    "       ucx_perftest -l -t TEST [OPTION...]    one process, with itself\n"
    "  -t TEST    tag_lat tag_bw tag_sync_lat tag_sync_bw ucp_am_lat ucp_am_bw stream_lat "
    "stream_bw\n"
    "             ucp_put_lat ucp_put_bw ucp_get ucp_add ucp_fadd ucp_swap ucp_cswap\n"
    "  -s SIZE    bytes in a message (8)\n"
    "  -n COUNT   iterations (1000000)\n"
    "  -w COUNT   warm-up iterations (10000, or as many as fit in 0.1 s)\n"
    "  -m MEMORY[,MEMORY]  the client's and the server's: host, cuda, cuda-managed, cuda-pool\n"
    "  -O COUNT   operations in flight (32 for bandwidth, else 1)\n"
    "  -T COUNT   threads, each with a worker of its own (1)\n"
    "  -M MODE    the workers' thread mode: single, serialized or multi\n"
    "  -E MODE    wait by poll (default) or sleep\n"
    "  -e         handle peer errors    -I  enable wakeup    -C  receive with a wildcard tag\n"
    "  -b FILE    run each line, a name and then options; several files give every combination\n"
    "  -c CPUS    run on these CPUs, such as 0,2\n"
    "  -p PORT    the server's port (13337; with 0 it chooses one)    -6  use IPv6\n"
    "  -R RANK    the percentile to show (50)\n"
    "  -f         print only the final numbers    -v  as CSV    -N  with thousands separators\n";

const struct test_kind test_kinds[] = {
    {"tag_lat", "tag match latency", "pingpong", BY_TAG, 1},
    {"tag_bw", "tag match bandwidth", "stream", BY_TAG, 32},
    {"tag_sync_lat", "tag sync match latency", "pingpong", BY_SYNC_TAG, 1},
    {"tag_sync_bw", "tag sync match bandwidth", "stream", BY_SYNC_TAG, 32},
    {"ucp_am_lat", "am latency", "pingpong", BY_ACTIVE_MESSAGE, 1},
    {"ucp_am_bw", "am bandwidth / message rate", "stream", BY_ACTIVE_MESSAGE, 32},
    {"stream_lat", "stream latency", "pingpong", BY_BYTE_STREAM, 1},
    {"stream_bw", "stream bandwidth", "stream", BY_BYTE_STREAM, 32},
    {"ucp_put_lat", "put latency", "put-pingpong", BY_TAG, 1},
    {"ucp_put_bw", "put bandwidth", "put", BY_TAG, 32},
    {"ucp_get", "get latency / bandwidth / message rate", "get", BY_TAG, 1},
    {"ucp_add", "atomic add bandwidth / message rate", "add", BY_TAG, 1},
    {"ucp_fadd", "atomic fetch-and-add latency / bandwidth / rate", "fetch-add", BY_TAG, 1},
    {"ucp_swap", "atomic swap latency / bandwidth / rate", "swap", BY_TAG, 1},
    {"ucp_cswap", "atomic compare-and-swap latency / bandwidth / rate", "compare-swap", BY_TAG, 1},
};

static unsigned read_kind(const char *text)
{
    const char *names[COUNT(test_kinds)];

    for (size_t i = 0; i < COUNT(names); i++)
        names[i] = test_kinds[i].name;
    return 1 + tool_choice("-t", text, names, COUNT(names));
}

static void pin(char *list)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    while (list != NULL) {
        uint64_t cpu = tool_number("a CPU", strsep(&list, ","), 0, CPU_SETSIZE - 1);
        CPU_SET(cpu, &cpus);
    }
    if (sched_setaffinity(0, sizeof(cpus), &cpus) != 0)
        bench_fail("cannot run on the CPUs of -c: %s", strerror(errno));
}

static void read_test_option(struct test *test, int option, char *value)
{
    static const char *const thread_modes[] = {"single", "serialized", "multi"};
    static const char *const wait_modes[] = {"poll", "sleep"};

    test->errors |= option == 'e';
    test->wakeup |= option == 'I';
    test->any_tag |= option == 'C';
    if (option == 't')
        test->kind = read_kind(value);
    else if (option == 's')
        test->size = tool_number("-s", value, 0, MAX_SIZE);
    else if (option == 'n')
        test->iterations = tool_number("-n", value, 1, MAX_ITERATIONS);
    else if (option == 'w')
        test->warm_up = tool_number("-w", value, 0, MAX_ITERATIONS);
    else if (option == 'O')
        test->window = tool_number("-O", value, 0, MAX_WINDOW);
    else if (option == 'T')
        test->threads = tool_number("-T", value, 1, MAX_THREADS);
    else if (option == 'M')
        test->thread_mode = tool_choice("-M", value, thread_modes, COUNT(thread_modes));
    else if (option == 'E')
        test->sleeps = tool_choice("-E", value, wait_modes, COUNT(wait_modes));
    else if (option == 'D' && strcmp(value, "contig") != 0 && strcmp(value, "contig,contig") != 0)
        tool_refuse("-D can only be contig");
    for (int end = 0; option == 'm' && end < 2; end++)
        test->memory[end] = value == NULL
                                ? test->memory[0]
                                : tool_choice("-m", end == 0 ? strsep(&value, ",") : value,
                                              memory_names, MEMORY_COUNT);
}

static void read_session_option(struct session *session, int option, char *value)
{
    char *end = NULL;

    session->loopback |= option == 'l';
    session->final_only |= option == 'f';
    session->csv |= option == 'v';
    if (option == 'p')
        session->port = tool_number("-p", value, 0, UINT16_MAX);
    else if (option == '6')
        session->family = AF_INET6;
    else if (option == 'c')
        pin(value);
    else if (option == 'N')
        setlocale(LC_NUMERIC, "");
    else if (option == 'R')
        session->percentile = strtod(value, &end);
    else if (option == 'b' && session->batch_count == MAX_BATCHES)
        tool_refuse("there can be at most %d batch files", MAX_BATCHES);
    else if (option == 'b')
        session->batches[session->batch_count++] = value;
    if (end != NULL &&
        (end == value || *end != '\0' || !(session->percentile >= 0 && session->percentile <= 100)))
        tool_refuse("-R must be from 0 to 100, not '%s'", value);
}

void perftest_read_options(int argc, char **argv, struct session *session, struct test *test)
{
    /* UCX's -y and -q ask for what happens anyway. */
    static const char letters[] = "ht:s:n:w:O:T:M:E:D:m:eICyqlfv6Np:c:R:b:";

    optind = 0;
    for (int option; (option = tool_option(argc, argv, letters, NULL, usage)) != -1;) {
        if (session == NULL && strchr("lfv6NpcRb", option) != NULL)
            tool_refuse("-%c belongs on the command line, not in the batch line '%s'", option,
                        argv[0]);
        if (session != NULL)
            read_session_option(session, option, optarg);
        read_test_option(test, option, optarg);
    }
    if (session != NULL && optind < argc)
        session->host = argv[optind++];
    if (optind < argc)
        tool_refuse("'%s' is no option", argv[optind]);
    if (session != NULL && session->loopback && session->host != NULL)
        tool_refuse("-l takes no host");
}

struct bench_case perftest_case(const struct test *test, bool leads)
{
    if (test->kind == 0)
        tool_refuse("choose a test with -t");
    if (test->kind > COUNT(test_kinds) || test->window > MAX_WINDOW || test->size > MAX_SIZE ||
        test->threads - 1 >= MAX_THREADS || test->thread_mode > UCS_THREAD_MODE_MULTI ||
        test->memory[0] >= MEMORY_COUNT || test->memory[1] >= MEMORY_COUNT)
        bench_fail("the client asks for a test that this server does not know");

    const struct test_kind *kind = &test_kinds[test->kind - 1];
    const struct pattern *pattern = pattern_named(kind->pattern);
    bool on_gpu = test->memory[0] != MEMORY_HOST || test->memory[1] != MEMORY_HOST;
    /* A ping-pong has one message under way, and a fetch has one place for its result. */
    bool is_serial = pattern->forward && pattern->backward;

    if ((pattern->features & ATOMICS) && ((test->size != 4 && test->size != 8) || on_gpu))
        tool_refuse("%s takes 4 or 8 bytes of host memory", kind->name);
    if (test->size == 0 && (pattern->polls || kind->messaging == BY_BYTE_STREAM || on_gpu))
        tool_refuse("this test needs 1 byte or more");
    if (is_serial && test->window > 1)
        tool_refuse("%s has one operation in flight, so -O cannot be %u", kind->name, test->window);
    if (pattern->polls && test->sleeps)
        tool_refuse("%s polls memory, so it cannot sleep", kind->name);
    return (struct bench_case){.pattern = pattern,
                               .memory = test->memory[!leads],
                               .messaging = kind->messaging,
                               .size = test->size,
                               .window = test->window != 0 ? test->window : kind->window,
                               .buffers = 1,
                               .error_handling = test->errors,
                               .unpaced = true,
                               .any_tag = test->any_tag,
                               .wakeup = test->wakeup || test->sleeps,
                               .thread_mode = test->thread_mode};
}
