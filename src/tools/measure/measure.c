/*
 * Times a case: sets up its buffers, warms it up, takes samples, and checks what arrived.
 *
 * The check is outside the timed rounds. Destinations are cleared after the warm-up, so the bytes
 * that it finds were moved by timed rounds, and with `compute` or atomics by the last of them.
 */
#include "run.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FOOTPRINT   (128UL << 20) /* beyond any cache, yet quick to check */
#define MIN_SAMPLES 3
#define AIM_SAMPLES 20
#define MAX_SAMPLES 64
#define LARGE_PRIME UINT64_C(2654435761)

/* What the leader tells the follower to do next. */
struct order {
    enum {
        ORDER_FINISH,
        ORDER_CLEAR,
        ORDER_RUN
    } kind;
    unsigned window;
    uint64_t rounds;
};

struct trial {
    struct run run;
    uint64_t seed;
    uint64_t rounds, operations_since_clear;
    ucp_mem_h mapping;
    struct trial *follower; /* in loopback */
    struct link followers_link;
    struct pattern loop;
};

double bench_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int compare_times(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

double bench_percentile(double *samples, unsigned count, double rank)
{
    double place = (count - 1) * rank / 100;
    unsigned below = (unsigned)place;
    unsigned above = below + (below + 1 < count);

    qsort(samples, count, sizeof(*samples), compare_times);
    return samples[below] + (samples[above] - samples[below]) * (place - below);
}

struct result bench_median(double *microseconds, unsigned count)
{
    return (struct result){bench_percentile(microseconds, count, 50), count};
}

static size_t footprint(const struct run *run)
{
    return run->stride * run->test.buffers;
}

static unsigned source_of(const struct run *run, unsigned buffer)
{
    return run->test.pattern->scattered ? buffer * LARGE_PRIME % run->test.buffers : buffer;
}

/* One buffer's payload, then zeros up to the next buffer. */
static void generate(const struct trial *trial, uint64_t *words, bool leaders, unsigned buffer)
{
    const struct run *run = &trial->run;
    uint64_t first = ((trial->seed * 2 + leaders) << 48) + (uint64_t)buffer * run->stride + 1;

    for (size_t i = 0; i * sizeof(*words) < run->test.size; i++)
        words[i] = (first + i) * UINT64_C(0x9e3779b97f4a7c15);
    memset((char *)words + run->test.size, 0, run->stride - run->test.size);
}

/* What one of this end's destination buffers must hold by now. */
static void predict(const struct trial *trial, uint64_t *words, unsigned buffer)
{
    const struct run *run = &trial->run;
    bool adds = run->test.pattern->features & ATOMICS;
    uint32_t word;

    generate(trial, words, adds || !run->link->leads, source_of(run, buffer));
    /* The leader holds what it fetched: the sum before its last addition. */
    uint64_t additions = trial->operations_since_clear / run->test.buffers - run->link->leads;
    /* A swap leaves the operand. Every comparison fails, and leaves zero. */
    if (run->test.pattern->atomic != UCP_ATOMIC_OP_ADD)
        additions = run->test.pattern->atomic == UCP_ATOMIC_OP_SWAP && additions > 0;
    if (run->test.pattern->polls)
        ((uint8_t *)words)[run->test.size - 1] = run->turn;
    if (adds && run->test.size == sizeof(*words)) {
        words[0] *= additions;
    } else if (adds || run->test.compute) {
        memcpy(&word, words, sizeof(word));
        word = adds ? word * additions : word + trial->rounds;
        memcpy(words, &word, sizeof(word));
    }
}

static void fill_sources(const struct trial *trial)
{
    const struct run *run = &trial->run;
    char *image = run->test.memory == MEMORY_HOST ? run->out : bench_allocate(footprint(run));

    for (unsigned i = 0; i < run->test.buffers; i++)
        generate(trial, (uint64_t *)(image + i * run->stride), run->link->leads, i);
    if (image != run->out) {
        memory_copy(run->test.memory, run->out, image, footprint(run));
        free(image);
    }
}

static void check_destinations(const struct trial *trial)
{
    const struct run *run = &trial->run;
    char *image = run->test.memory == MEMORY_HOST ? run->in : bench_allocate(footprint(run));
    unsigned char *expected = bench_allocate(run->stride);

    if (image != run->in)
        memory_copy(run->test.memory, image, run->in, footprint(run));
    for (unsigned i = 0; i < run->test.buffers; i++) {
        const unsigned char *actual = (unsigned char *)image + i * run->stride;
        size_t at = 0;

        predict(trial, (uint64_t *)expected, i);
        if (memcmp(expected, actual, run->stride) == 0)
            continue;
        while (at < run->stride - 1 && expected[at] == actual[at])
            at++;
        bench_fail("wrong payload: byte %zu of buffer %u (%zu bytes) is 0x%02x, expected 0x%02x",
                   at, i, run->test.size, actual[at], expected[at]);
    }
    free(expected);
    if (image != run->in)
        free(image);
}

static ucp_mem_h map(const struct run *run, void *data)
{
    ucp_mem_map_params_t params = {.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                                 UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = data,
                                   .length = footprint(run)};
    ucp_mem_h mapping;

    bench_check(ucp_mem_map(run->link->context, &params, &mapping), "map memory");
    return mapping;
}

/* Opens the buffers of the end where `mine` is true to the other, and returns their address. */
static uint64_t expose_target(struct trial *trial, bool mine)
{
    struct run *run = &trial->run;
    struct link *link = run->link;
    char *target = run->test.pattern->forward ? run->in : run->out;
    uint64_t address = (uintptr_t)target;
    void *key = NULL;
    size_t size = 0;

    if (mine) {
        trial->mapping = map(run, target);
        bench_check(ucp_rkey_pack(link->context, trial->mapping, &key, &size), "pack a key");
    }
    link_share(link, mine, &address, sizeof(address));
    link_share(link, mine, &size, sizeof(size));
    key = mine ? key : bench_allocate(size);
    link_share(link, mine, key, size);
    if (mine) {
        ucp_rkey_buffer_release(key);
        return address;
    }
    bench_check(ucp_ep_rkey_unpack(link->ep, key, &run->rkey), "unpack a key");
    free(key);
    /* An LLM server maps its own cache too, and names the mapping in every get. */
    if (run->test.pattern->scattered) {
        trial->mapping = map(run, run->in);
        run->one_sided.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH;
        run->one_sided.memh = trial->mapping;
    }
    return address;
}

/* A gap follows each buffer: it shows overruns, and no library can merge neighbours into one copy.
 */
static void lay_out(struct run *run)
{
    struct bench_case *test = &run->test;
    size_t alignment = test->size < 4096 ? 64 : 4096;

    run->stride = (test->size / alignment + 1) * alignment;
    if (test->buffers == 0)
        test->buffers = test->size > FOOTPRINT ? 1 : FOOTPRINT / (test->size + !test->size);
    if (test->buffers > test->window)
        test->buffers = test->window;
}

static struct trial *new_trial(void)
{
    return memset(bench_allocate(sizeof(struct trial)), 0, sizeof(struct trial));
}

static struct trial *set_up(struct trial *trial, struct link *link, const struct bench_case *test)
{
    struct run *run = &trial->run;
    const struct pattern *pattern = test->pattern;
    bool leads = link->leads;

    *run = (struct run){.link = link, .test = *test, .in_memory = test->memory};
    /* No two cases move the same bytes, so that one cannot pass on what another left behind. */
    trial->seed = link->cases++;
    lay_out(run);
    if (leads ? pattern->forward : pattern->backward) {
        run->out = memory_allocate(run->test.memory, footprint(run));
        fill_sources(trial);
    }
    if (leads ? pattern->backward : pattern->forward)
        run->in = memory_allocate(run->test.memory, footprint(run));
    uint64_t remote = pattern->features != 0 ? expose_target(trial, !leads) : 0;
    if (pattern->polls) {
        uint64_t leaders = expose_target(trial, leads);
        remote = leads ? remote : leaders;
    }

    run->requests = bench_allocate((2 * (size_t)run->test.window + 1) * sizeof(*run->requests));
    run->slots = bench_allocate(run->test.window * sizeof(*run->slots));
    for (unsigned i = 0; i < run->test.window; i++) {
        unsigned buffer = i % run->test.buffers;
        size_t offset = buffer * run->stride;
        run->slots[i] = (struct slot){run->out != NULL ? run->out + offset : NULL,
                                      run->in != NULL ? run->in + offset : NULL,
                                      remote + source_of(run, buffer) * run->stride};
    }
    if (run->test.messaging == BY_ACTIVE_MESSAGE)
        patterns_set_handler(run, true);
    return trial;
}

struct trial *trial_begin(struct link *link, const struct bench_case *test)
{
    return set_up(new_trial(), link, test);
}

/* The follower only lends its buffers: the leader posts the receives too, and data goes one way. */
struct trial *trial_begin_loopback(struct link *link, const struct bench_case *test,
                                   enum memory target)
{
    struct trial *trial = new_trial();
    struct bench_case ends[] = {*test, *test};
    bool two_sided = test->pattern->features == 0;

    trial->loop = *(test->pattern->polls ? pattern_named("put") : test->pattern);
    if (two_sided) {
        trial->loop.round = pattern_named("halo")->round;
        trial->loop.backward = false;
    }
    ends[0].pattern = ends[1].pattern = &trial->loop;
    ends[0].unpaced = test->unpaced && !test->pattern->polls;
    ends[1].memory = target;
    trial->followers_link = *link;
    trial->followers_link.leads = false;
    trial->follower = trial_begin(&trial->followers_link, &ends[1]);
    set_up(trial, link, &ends[0]);
    for (unsigned i = 0; two_sided && i < test->window; i++)
        trial->run.slots[i].in = trial->follower->run.slots[i].in;
    trial->run.in_memory = target;
    if (test->messaging == BY_ACTIVE_MESSAGE)
        patterns_set_handler(&trial->run, true);
    return trial;
}

static void tear_down(struct trial *trial)
{
    struct run *run = &trial->run;

    if (run->in != NULL)
        check_destinations(trial);
    if (run->rkey != NULL)
        ucp_rkey_destroy(run->rkey);
    link_barrier(run->link);
    if (trial->mapping != NULL)
        bench_check(ucp_mem_unmap(run->link->context, trial->mapping), "unmap memory");
    if (run->test.messaging == BY_ACTIVE_MESSAGE)
        patterns_set_handler(run, false);
    memory_free(run->test.memory, run->out);
    memory_free(run->test.memory, run->in);
    free(run->slots);
    free(run->requests);
    if (trial->follower != NULL)
        tear_down(trial->follower);
    free(trial);
}

static void account_for(struct trial *trial, const struct order *order)
{
    struct run *run = &trial->run;

    if (order->kind == ORDER_CLEAR && run->in != NULL)
        memory_clear(run->test.memory, run->in, footprint(run));
    if (order->kind == ORDER_CLEAR)
        trial->operations_since_clear = 0;
    trial->rounds += order->rounds;
    trial->operations_since_clear += order->rounds * order->window;
}

/* The leader gives an order and the follower learns it. Returns the seconds that its rounds took.
 */
static double carry_out(struct trial *trial, struct order *order, double *each, unsigned timed)
{
    struct run *run = &trial->run;
    unsigned window = run->test.window;

    if (trial->follower != NULL)
        account_for(trial->follower, order);
    else
        link_share(run->link, run->link->leads, order, sizeof(*order));
    if (order->window > window)
        bench_fail("the other process asks for a window of %u, above %u", order->window, window);
    account_for(trial, order);
    /* The follower reports that it is ready, and is at work by the time the leader hears of it. */
    if (trial->follower == NULL)
        link_share(run->link, !run->link->leads, NULL, 0);
    if (order->kind != ORDER_RUN)
        return 0;

    run->test.window = order->window;
    double start = bench_now();
    for (uint64_t i = timed; i < order->rounds; i++)
        run->test.pattern->round(run);
    for (double before = timed > 0 ? bench_now() : 0; timed > 0; timed--, before += *each++) {
        run->test.pattern->round(run);
        *each = bench_now() - before;
    }
    patterns_settle(run);
    run->test.window = window;
    return bench_now() - start;
}

double trial_lead(struct trial *trial, uint64_t rounds, unsigned window, double *each,
                  unsigned timed)
{
    return carry_out(trial, &(struct order){ORDER_RUN, window, rounds}, each, timed);
}

void trial_end_warm_up(struct trial *trial)
{
    carry_out(trial, &(struct order){.kind = ORDER_CLEAR}, NULL, 0);
}

void trial_follow(struct trial *trial)
{
    for (struct order order = {.kind = ORDER_RUN}; order.kind != ORDER_FINISH;)
        carry_out(trial, &order, NULL, 0);
}

void trial_end(struct trial *trial)
{
    if (trial->run.link->leads)
        carry_out(trial, &(struct order){.kind = ORDER_FINISH}, NULL, 0);
    tear_down(trial);
}

static double command(struct trial *trial, uint64_t rounds)
{
    return trial_lead(trial, rounds, trial->run.test.window, NULL, 0);
}

static struct result lead(struct trial *trial, double seconds)
{
    const struct bench_case *test = &trial->run.test;
    unsigned parts = test->pattern->timed_parts != 0 ? test->pattern->timed_parts : test->window;
    double samples[MAX_SAMPLES];
    unsigned count = 0;
    uint64_t rounds = 1;

    /* The first round pays for page faults and mappings. The next ones size a sample. */
    command(trial, rounds);
    for (double end = bench_now() + seconds / 4; bench_now() < end;)
        rounds *= command(trial, rounds) < seconds / AIM_SAMPLES / 2 ? 2 : 1;
    trial_end_warm_up(trial);

    for (double end = bench_now() + seconds;
         count < MIN_SAMPLES || (count < MAX_SAMPLES && bench_now() < end);) {
        double taken = command(trial, rounds);
        samples[count++] = taken * 1e6 / (double)rounds / parts;
        rounds *= taken < seconds / MAX_SAMPLES ? 2 : 1;
    }
    return bench_median(samples, count);
}

struct result bench_measure(struct link *link, const struct bench_case *test, double seconds)
{
    struct trial *trial = trial_begin(link, test);
    struct result result = {0};

    if (link->leads)
        result = lead(trial, seconds);
    else
        trial_follow(trial);
    trial_end(trial);
    return result;
}
