/* ucx_perftest: runs tests on the measuring core, and prints them as UCX's tool does. */
#include "perftest.h"

#include <ucs/sys/math.h>
#include <ucs/sys/string.h>

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

#define GREETING      "Skiff perftest 1"
#define TIMED_ROUNDS  2048 /* the percentile is of this many, at the end */
#define BATCH_SECONDS 0.2
#define WARM_UP       10000
#define RULE                                                                                       \
    "+--------------+--------------+----------+---------+---------+----------+----------+--------" \
    "---+-----------+"

struct tally {
    uint64_t iterations;
    double seconds;
};

struct runner {
    pthread_t thread;
    struct link link;
    const struct test *test;
    struct bench_case own;
    struct tally all, recent;
    double round_seconds[TIMED_ROUNDS];
    unsigned timed;
};

static struct session session = {.port = 13337, .family = AF_INET, .percentile = 50};
static int listener = -1, control = -1;
static const char *names[MAX_BATCHES]; /* of the batch lines that make up the test */
static pthread_barrier_t warmed_up;

static void print_description(const struct test *test, const struct bench_case *own)
{
    char top[sizeof(RULE)];

    for (size_t i = 0; i < sizeof(top); i++)
        top[i] = i == 0 || i >= sizeof(top) - 2 ? RULE[i] : '-';
    printf("%s\n| API:          %-90s |\n| Test:         %-90s |\n| Data layout:  %-90s |\n"
           "| Send memory:  %-90s |\n| Recv memory:  %-90s |\n| Message size: %-90zu |\n"
           "| Window size:  %-90u |\n",
           top, "protocol layer", test_kinds[test->kind - 1].title, "(automatic)",
           memory_names[test->memory[0]], memory_names[test->memory[1]], own->size, own->window);
    if (session.host == NULL && !session.loopback)
        puts(top);
}

static void print_heading(bool is_latency)
{
    static const char top[] = "+--------------+--------------+------------------------------+------"
                              "---------------+-----------------------+";

    for (unsigned i = 0; session.csv && i < session.batch_count; i++)
        printf("%s,", ucs_basename(session.batches[i]));
    if (session.csv)
        printf("iterations,%.1f_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,"
               "overall_mr\n",
               session.percentile);
    else
        printf("%s\n|              |              |       %8s (usec)        |   bandwidth (MB/s)  "
               "|  message rate (msg/s) |\n" RULE
               "\n|%9s     | # iterations | %4.1f%%ile | average "
               "| overall |  average |  overall |  average  |  overall  |\n" RULE "\n",
               top, is_latency ? "latency" : "overhead", session.final_only ? "Test" : "Stage",
               session.percentile);
}

static void print_names(bool as_rule)
{
    int length = as_rule ? printf("+") : 0;

    for (unsigned i = 0; i < session.batch_count; i++)
        length +=
            printf(session.csv ? "%s%s," : "%s%s", i == 0 || session.csv ? "" : "/", names[i]);
    if (as_rule)
        puts(length < (int)strlen(RULE) ? &RULE[length] : "");
    else
        putchar(' ');
}

/* Across a link, an iteration of a ping-pong is two messages. */
static unsigned messages_per_iteration(const struct runner *runner)
{
    return session.loopback ? 1 : ucs_max(runner->own.pattern->timed_parts, 1U);
}

static double microseconds_each(const struct runner *runner, struct tally tally)
{
    return tally.seconds * 1e6 / (double)tally.iterations / messages_per_iteration(runner);
}

static void print_line(struct runner *runner, const char *stage)
{
    double recent = microseconds_each(runner, runner->recent);
    double overall = microseconds_each(runner, runner->all);
    double megabytes = (double)runner->own.size * 1e6 / UCS_MBYTE;
    double round = bench_percentile(runner->round_seconds, runner->timed, session.percentile);

    if (session.batch_count > 0 && (session.final_only || session.csv))
        print_names(false);
    printf(session.csv ? "%.0s%.0f,%.3f,%.3f,%.3f,%.2f,%.2f,%.0f,%.0f\n"
                       : "%-10s%'18.0f %10.3f %9.3f %9.3f %11.2f %10.2f %'11.0f %'11.0f\n",
           session.final_only ? "" : stage, (double)runner->all.iterations,
           round * 1e6 / messages_per_iteration(runner), recent, overall, megabytes / recent,
           megabytes / overall, 1e6 / recent, 1e6 / overall);
}

/* Of several threads, UCX prints the overall figures alone. */
static void print_sum(const struct runner *runners, unsigned count)
{
    double microseconds = 0, rate = 0;

    for (unsigned i = 0; i < count; i++) {
        microseconds += microseconds_each(&runners[i], runners[i].all) / count;
        rate += 1e6 / microseconds_each(&runners[i], runners[i].all);
    }
    if (session.batch_count > 0 && (session.final_only || session.csv))
        print_names(false);
    printf(session.csv ? "%.0s%.0f,%.3f,%.2f,%.0f\n" : "%-10s%'18.0f %29.3f %22.2f %'23.0f\n",
           session.final_only ? "" : "Final:", (double)runners->all.iterations, microseconds,
           rate * (double)runners->own.size / UCS_MBYTE, rate);
}

/* Runs whole windows, up to `most` iterations, or else the last few. Sizes the next batch. */
static struct tally run_batch(struct runner *runner, struct trial *trial, uint64_t most,
                              uint64_t *next_rounds)
{
    unsigned window = ucs_min(most, (uint64_t)runner->own.window);
    uint64_t rounds = ucs_min(*next_rounds, most / window);
    bool is_remainder = window < runner->own.window && runner->all.iterations > 0;
    unsigned timed = is_remainder ? 0 : ucs_min(rounds, (uint64_t)TIMED_ROUNDS);
    double seconds = trial_lead(trial, rounds, window, runner->round_seconds, timed);

    for (unsigned i = 0; i < timed; i++)
        runner->round_seconds[i] /= window;
    runner->timed = is_remainder ? runner->timed : timed;
    *next_rounds =
        ucs_min(8.0 * (double)*next_rounds, 1 + (double)rounds * BATCH_SECONDS / seconds);
    return (struct tally){rounds * window, seconds};
}

static void add(struct tally *sum, struct tally part)
{
    sum->iterations += part.iterations;
    sum->seconds += part.seconds;
}

static void lead(struct runner *runner, struct trial *trial)
{
    const struct test *test = runner->test;
    bool is_brief = test->warm_up == UINT64_MAX;
    uint64_t warm_up = is_brief ? WARM_UP : test->warm_up;
    uint64_t rounds = 1;

    for (struct tally done = {0}; done.iterations < warm_up && (!is_brief || done.seconds < 0.1);)
        add(&done, run_batch(runner, trial, warm_up - done.iterations, &rounds));
    trial_end_warm_up(trial);
    pthread_barrier_wait(&warmed_up);
    while (runner->all.iterations < test->iterations) {
        if (runner->recent.seconds >= 1) {
            if (!session.final_only && test->threads == 1)
                print_line(runner, "[thread 0]");
            else if (isatty(STDERR_FILENO))
                fprintf(stderr, "%3" PRIu64 "%%\r",
                        runner->all.iterations * 100 / test->iterations);
            runner->recent = (struct tally){0};
        }
        struct tally batch =
            run_batch(runner, trial, test->iterations - runner->all.iterations, &rounds);
        add(&runner->all, batch);
        add(&runner->recent, batch);
    }
}

static void *run_thread(void *argument)
{
    struct runner *runner = argument;
    struct link *link = &runner->link;

    tool_need_memory(runner->own.memory);
    if (session.loopback)
        tool_need_memory(runner->test->memory[1]);
    link_open(link, &runner->own);
    struct trial *trial = session.loopback
                              ? trial_begin_loopback(link, &runner->own, runner->test->memory[1])
                              : trial_begin(link, &runner->own);
    if (link->leads)
        lead(runner, trial);
    else
        trial_follow(trial);
    trial_end(trial);
    link_close(link);
    if (link->socket >= 0)
        close(link->socket);
    return NULL;
}

/* Both ends connect their threads in the same order. */
static int connect_thread(void)
{
    const char *peer;

    if (session.loopback)
        return -1;
    return session.host != NULL ? tool_connect(session.host, session.port, session.family)
                                : tool_accept(listener, &peer);
}

static void run_test(const struct test *test)
{
    bool leads = listener < 0;
    const struct bench_case own = perftest_case(test, leads);
    struct runner *runners = tool_zeros(test->threads * sizeof(*runners));

    /* Before the threads, so that they share the GPU's context. */
    tool_need_memory(own.memory);
    if (session.loopback)
        tool_need_memory(test->memory[1]);
    if (leads && control >= 0)
        link_write(&(struct link){.socket = control}, test, sizeof(*test));
    if (!leads || (session.loopback && session.batch_count == 0))
        print_description(test, &own);
    if (leads && session.batch_count == 0)
        print_heading(own.pattern->timed_parts != 0);
    else if (leads && !session.final_only && !session.csv)
        print_names(true);

    pthread_barrier_init(&warmed_up, NULL, test->threads);
    for (unsigned i = 0; i < test->threads; i++) {
        runners[i].link = (struct link){leads, .socket = connect_thread(), .sleeps = test->sleeps};
        runners[i].test = test;
        runners[i].own = own;
        if (i > 0 && pthread_create(&runners[i].thread, NULL, run_thread, &runners[i]) != 0)
            bench_fail("cannot start thread %u", i);
    }
    run_thread(runners);
    for (unsigned i = 1; i < test->threads; i++)
        pthread_join(runners[i].thread, NULL);
    pthread_barrier_destroy(&warmed_up);
    if (leads && test->threads == 1)
        print_line(runners, "Final:");
    else if (leads)
        print_sum(runners, test->threads);
    free(runners);
}

static void check_test(const struct test *test)
{
    perftest_case(test, true);
}

/* Visits each combination of a line from every batch file, from the one at `depth` on. */
static void for_each_test(const struct test *base, unsigned depth,
                          void (*visit)(const struct test *))
{
    char *line = NULL;
    size_t size = 0;

    if (depth == session.batch_count) {
        visit(base);
        return;
    }
    FILE *file = fopen(session.batches[depth], "re");
    if (file == NULL)
        bench_fail("cannot read %s: %s", session.batches[depth], strerror(errno));
    while (getline(&line, &size, file) > 0) {
        char **words = tool_zeros((size + 1) * sizeof(*words));
        char *rest = line;
        struct test test = *base;
        int count = 0;

        line[strcspn(line, "#")] = '\0';
        while ((words[count] = strtok_r(NULL, " \t\r\n", &rest)) != NULL)
            count++;
        if (count > 0) {
            names[depth] = words[0];
            perftest_read_options(count, words, NULL, &test);
            for_each_test(&test, depth + 1, visit);
        }
        free(words);
    }
    free(line);
    fclose(file);
}

static void serve(void)
{
    char greeting[sizeof(GREETING)];
    bool chooses = session.port == 0;
    const char *peer;
    struct test test;

    listener = tool_listen(&session.port, session.family);
    if (chooses)
        printf("Listening on port %u\n", session.port);
    puts("Waiting for connection...");
    const struct link link = {.socket = tool_accept(listener, &peer), .sleeps = true};
    printf("Accepted connection from %s\n", peer);
    link_read(&link, greeting, sizeof(greeting));
    if (memcmp(greeting, GREETING, sizeof(greeting)) != 0)
        bench_fail("the client is not this version of Skiff's ucx_perftest");
    while (link_read(&link, &test, sizeof(test)), test.kind != 0)
        run_test(&test);
}

int main(int argc, char **argv)
{
    struct test test = {.threads = 1, .size = 8, .iterations = 1000000, .warm_up = UINT64_MAX};

    setvbuf(stdout, NULL, _IOLBF, 0);
    perftest_read_options(argc, argv, &session, &test);
    if (session.host == NULL && !session.loopback) {
        serve();
        return EXIT_SUCCESS;
    }
    for_each_test(&test, 0, check_test);
    if (session.host != NULL) {
        control = tool_connect(session.host, session.port, session.family);
        link_write(&(struct link){.socket = control}, GREETING, sizeof(GREETING));
    }
    if (session.batch_count > 0)
        print_heading(false);
    for_each_test(&test, 0, run_test);
    if (control >= 0)
        link_write(&(struct link){.socket = control}, &(struct test){0}, sizeof(test));
    return EXIT_SUCCESS;
}
