/* Runs each case of a table in processes of its own, over each of its links. */
#include "suite.h"
#include "gpu.h"

#include <errno.h>
#include <execinfo.h>
#include <fnmatch.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_RUNS 512

typedef struct {
    const char *name;
    unsigned flag;
    const char *transports; /* UCX_TLS */
    const char *with_cuda;
} link_t;

static const link_t links[] = {
    {"", BARE, NULL, NULL},
    {"/self", SELF, NULL, NULL},
    {"/shm", SHM, NULL, NULL},
    {"/no-cma", NO_CMA, "posix,self", "posix,self,cuda_copy,cuda_ipc"},
    {"/tcp", TCP, "tcp", "tcp,cuda_copy"},
};

typedef struct {
    char name[160];
    const suite_case_t *row;
    const link_t *link;
} run_t;

/* Shared with the forked processes, which take runs from `next` up to `end`. */
typedef struct {
    run_t runs[MAX_RUNS];
    size_t count, next, end;
    int passed, skipped, failed, known_to_fail;
} plan_t;

const suite_case_t *suite_case;
unsigned suite_link;

static bool has(const suite_case_t *row, unsigned flags)
{
    return (row->flags & flags) == flags;
}

static void init_request(void *request)
{
    ((suite_request_t *)request)->mark = FRESH_REQUEST;
}

void suite_open(test_peer_t *peer)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_REQUEST_SIZE |
                                         UCP_PARAM_FIELD_REQUEST_INIT,
                           .features = UCP_FEATURE_TAG | UCP_FEATURE_AM | UCP_FEATURE_STREAM |
                                       UCP_FEATURE_RMA | UCP_FEATURE_AMO32 | UCP_FEATURE_AMO64,
                           .request_size = sizeof(suite_request_t),
                           .request_init = init_request};
    ucs_thread_mode_t mode = UCS_THREAD_MODE_SINGLE;

    if (has(suite_case, WAKEUP))
        params.features |= UCP_FEATURE_WAKEUP;
    if (has(suite_case, SERIALIZED))
        mode = UCS_THREAD_MODE_SERIALIZED;
    if (has(suite_case, MULTI))
        mode = UCS_THREAD_MODE_MULTI;
    if (has(suite_case, PEER_ERRORS))
        peer->error_mode = UCP_ERR_HANDLING_MODE_PEER;

    CHECK_OK(ucp_init(&params, NULL, &peer->context));
    peer->worker = test_worker_new(peer->context, mode);
    if (!has(suite_case, UNCONNECTED))
        test_peer_connect(peer);
}

static void set_variable(const char *name, const char *value)
{
    CHECK_EQ(0, value ? setenv(name, value, 1) : unsetenv(name));
}

static void apply_setting(const char *setting, bool on)
{
    char name[64];

    if (setting == NULL)
        return;
    int length = (int)strcspn(setting, "=");
    snprintf(name, sizeof(name), "%.*s", length, setting);
    set_variable(name, on ? setting + length + 1 : NULL);
}

static void report_signal(int number)
{
    void *frames[32];

    test_complain("%s", number == SIGALRM ? "stuck in a blocking call" : strsignal(number));
    backtrace_symbols_fd(frames, backtrace(frames, TEST_COUNT(frames)), STDERR_FILENO);
    raise(number);
}

/* Leaves alone the handlers of a sanitizer. */
static void catch_signals(void)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGABRT, SIGALRM};
    struct sigaction report = {.sa_handler = report_signal, .sa_flags = SA_RESETHAND};

    for (size_t i = 0; i < TEST_COUNT(fatal); i++) {
        struct sigaction old;

        if (sigaction(fatal[i], NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(fatal[i], &report, NULL);
    }
}

static bool is_pair(const run_t *run)
{
    return !(run->link->flag & (BARE | SELF));
}

static void run_case(const run_t *run, test_peer_t peer)
{
    suite_case = run->row;
    suite_link = run->link->flag;
    test_set_transports(has(run->row, GPU) ? run->link->with_cuda : run->link->transports);
    apply_setting(run->row->setting, true);
    test_trying("%s", run->name);
    alarm(1 + (unsigned)(5 * (test_deadline() - test_now())));

    if (suite_link != BARE && !has(run->row, UNOPENED))
        suite_open(&peer);
    run->row->run(&peer);
    test_trying("closing down after %s", run->name);
    if (peer.worker != NULL)
        test_peer_close(&peer);
    alarm(0);
    apply_setting(run->row->setting, false);
}

static void report_pass(plan_t *plan, double start)
{
    printf("PASS %s (%.2f s)\n", plan->runs[plan->next++].name, test_now() - start);
    plan->passed++;
}

/* The last run of a batch is reported by the parent, as a process may still fail while it exits. */
static void run_batch(test_peer_t *peer, void *arg)
{
    const test_peer_t alone = {.sends = true, .receives = true, .channel = -1};
    plan_t *plan = arg;
    size_t first = plan->next;

    catch_signals();
    test_peer_sleep(peer);
    if (has(plan->runs[first].row, GPU))
        test_gpu_start();
    for (size_t i = first; i < plan->end; i++) {
        double start = test_now();

        if (is_pair(&plan->runs[i]))
            run_case(&plan->runs[i], *peer);
        else if (peer->sends)
            run_case(&plan->runs[i], alone);
        else if (i + 1 < plan->end)
            poll(&(struct pollfd){.fd = peer->channel, .events = POLLIN}, 1, -1);
        if (i + 1 == plan->end)
            break;
        test_peer_sleep(peer);
        if (peer->sends)
            report_pass(plan, start);
        test_peer_sleep(peer);
    }
}

static void skip_if_unfit(int rank, void *arg)
{
    const suite_case_t *row = arg;

    (void)rank;
    if (row->skiff_only != NULL)
        test_skiff_only(row->skiff_only);
    if (has(row, REAL_GPU) && test_on_simulated_driver())
        test_skip("the simulated driver cannot stand in for a GPU here");
    if (has(row, SIMULATED) && !test_on_simulated_driver())
        test_skip("needs the simulated driver");
}

/* A skip ends its process, so the check gets one. No more are forked than need be, for a debugger.
 */
static bool is_skipped(const suite_case_t *row)
{
    bool in_doubt =
        (row->skiff_only && !test_is_skiff()) || has(row, REAL_GPU) || has(row, SIMULATED);

    return in_doubt && test_run_processes(1, skip_if_unfit, (void *)row) == TEST_SKIPPED;
}

static bool is_selected(const char *name, int argc, char **argv)
{
    const char *pattern = getenv("SKIFF_TEST_CASE");

    if (pattern != NULL && fnmatch(pattern, name, FNM_EXTMATCH) != 0)
        return false;
    for (int i = 1; i < argc; i++) {
        if (strstr(name, argv[i]) == NULL)
            return false;
    }
    return true;
}

static bool on_fabric(void)
{
    return strcmp(test_network(), "fabric") == 0;
}

static void add_runs(plan_t *plan, const suite_case_t *row, int argc, char **argv)
{
    for (size_t i = 0; i < TEST_COUNT(links); i++) {
        run_t run = {.row = row, .link = &links[i]};
        const bool is_network = links[i].flag == TCP;

        snprintf(run.name, sizeof(run.name), "%s%s%s%s%s%s", row->name, row->variant ? "/" : "",
                 row->variant ? row->variant : "",
                 is_network && on_fabric() ? "/fabric" : links[i].name, row->setting ? "/" : "",
                 row->setting ? row->setting : "");
        if (!has(row, links[i].flag) || (on_fabric() && !is_network) ||
            !is_selected(run.name, argc, argv))
            continue;
        if (is_skipped(row)) {
            printf("SKIP %s\n", run.name);
            plan->skipped++;
            continue;
        }
        CHECK(plan->count < MAX_RUNS);
        plan->runs[plan->count++] = run;
    }
}

/* run-test passes on this program's lines of expected-failures, as "PATTERN REASON". */
const char *suite_known_defect(const char *name)
{
    const char *listed = getenv("SKIFF_TEST_XFAIL");
    static _Thread_local char reason[256];
    char pattern[256];

    for (int length; listed && sscanf(listed, "%255s %255[^\n]%n", pattern, reason, &length) == 2;
         listed += length) {
        if (fnmatch(pattern, name, FNM_EXTMATCH) == 0)
            return reason;
    }
    return NULL;
}

static void report_failure(plan_t *plan, const char *name)
{
    const char *command = getenv("SKIFF_TEST_REPEAT");
    const char *defect = suite_known_defect(name);

    if (defect != NULL) {
        printf("XFAIL: %s\nXFAIL %s\n", defect, name);
        plan->known_to_fail++;
        return;
    }
    printf("  repeat: SKIFF_TEST_CASE='%s' %s\nFAIL %s\n", name,
           command != NULL ? command : program_invocation_name, name);
    plan->failed++;
}

static void run_next_batch(plan_t *plan)
{
    const run_t *first = &plan->runs[plan->next];
    double start = test_now();

    /* Creating a CUDA context takes about a second, so GPU cases share them until one fails. */
    plan->end = plan->next + 1;
    while (has(first->row, GPU) && plan->end < plan->count && has(plan->runs[plan->end].row, GPU))
        plan->end++;

    bool pair = is_pair(first) || plan->end > plan->next + 1;
    int verdict = test_peer_run(pair ? 2 : 1, run_batch, plan);
    if (verdict == TEST_PASSED) {
        report_pass(plan, start);
    } else if (verdict == TEST_SKIPPED) {
        printf("SKIP %s\n", plan->runs[plan->next++].name);
        plan->skipped++;
    } else {
        report_failure(plan, plan->runs[plan->next++].name);
    }
}

int suite_main(int argc, char **argv, const suite_case_t *cases, size_t count)
{
    plan_t *plan =
        mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const char *limit = getenv("SKIFF_TEST_MAX_FAILURES");
    long max_failures = limit ? strtol(limit, NULL, 10) : MAX_RUNS;

    CHECK(plan != MAP_FAILED);
    setvbuf(stdout, NULL, _IOLBF, 0);
    set_variable("UCX_NET_DEVICES", "lo");
    test_confirm_library("libucp");
    for (size_t i = 0; i < count; i++)
        add_runs(plan, &cases[i], argc, argv);
    if (plan->count == 0 && on_fabric())
        test_skip("no such case uses the network");
    if (plan->count == 0 && plan->skipped == 0)
        FAIL("no case has such a name");

    while (plan->next < plan->count && (plan->failed == 0 || plan->failed < max_failures))
        run_next_batch(plan);
    printf("%d passed, %d skipped, %d failed, %d known to fail, %zu not run\n", plan->passed,
           plan->skipped, plan->failed, plan->known_to_fail, plan->count - plan->next);
    if (plan->failed > 0)
        return TEST_FAILED;
    return plan->passed > 0 ? TEST_PASSED : TEST_SKIPPED;
}
