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

/* The leader's orders. A positive one is a number of rounds. */
enum {
    ORDER_FINISH = 0,
    ORDER_CLEAR = -1
};

struct trial {
    struct run run;
    uint64_t seed;
    uint64_t rounds, rounds_since_clear;
    ucp_mem_h mapping;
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

struct result bench_median(double *microseconds, unsigned count)
{
    qsort(microseconds, count, sizeof(*microseconds), compare_times);
    return (struct result){(microseconds[(count - 1) / 2] + microseconds[count / 2]) / 2, count};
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
    uint64_t additions = trial->rounds_since_clear - run->link->leads;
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

/* Opens the follower's buffers to the leader, and returns their address. */
static uint64_t expose_target(struct trial *trial)
{
    struct run *run = &trial->run;
    struct link *link = run->link;
    char *target = run->test.pattern->forward ? run->in : run->out;
    uint64_t address = (uintptr_t)target;
    void *key = NULL;
    size_t size = 0;

    if (!link->leads) {
        trial->mapping = map(run, target);
        bench_check(ucp_rkey_pack(link->context, trial->mapping, &key, &size), "pack a key");
    }
    link_share(link, !link->leads, &address, sizeof(address));
    link_share(link, !link->leads, &size, sizeof(size));
    key = link->leads ? bench_allocate(size) : key;
    link_share(link, !link->leads, key, size);
    if (!link->leads) {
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

static void set_up(struct trial *trial)
{
    struct run *run = &trial->run;
    const struct pattern *pattern = run->test.pattern;
    bool leads = run->link->leads;

    lay_out(run);
    if (leads ? pattern->forward : pattern->backward) {
        run->out = memory_allocate(run->test.memory, footprint(run));
        fill_sources(trial);
    }
    if (leads ? pattern->backward : pattern->forward)
        run->in = memory_allocate(run->test.memory, footprint(run));
    uint64_t remote = pattern->features != 0 ? expose_target(trial) : 0;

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
}

static void tear_down(struct trial *trial)
{
    struct run *run = &trial->run;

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
}

/* The leader gives an order and the follower learns it. Returns the seconds that its rounds took.
 */
static double carry_out(struct trial *trial, int64_t *order)
{
    struct run *run = &trial->run;

    link_share(run->link, run->link->leads, order, sizeof(*order));
    if (*order == ORDER_CLEAR && run->in != NULL)
        memory_clear(run->test.memory, run->in, footprint(run));
    if (*order == ORDER_CLEAR)
        trial->rounds_since_clear = 0;
    /* The follower reports that it is ready, and is at work by the time the leader hears of it. */
    link_share(run->link, !run->link->leads, NULL, 0);
    if (*order <= 0)
        return 0;

    double start = bench_now();
    for (int64_t i = 0; i < *order; i++)
        run->test.pattern->round(run);
    double seconds = bench_now() - start;
    trial->rounds += *order;
    trial->rounds_since_clear += *order;
    return seconds;
}

static double command(struct trial *trial, int64_t order)
{
    return carry_out(trial, &order);
}

static struct result lead(struct trial *trial, double seconds)
{
    const struct bench_case *test = &trial->run.test;
    unsigned parts = test->pattern->timed_parts != 0 ? test->pattern->timed_parts : test->window;
    double samples[MAX_SAMPLES];
    unsigned count = 0;
    int64_t rounds = 1;

    /* The first round pays for page faults and mappings. The next ones size a sample. */
    command(trial, rounds);
    for (double end = bench_now() + seconds / 4; bench_now() < end;)
        rounds *= command(trial, rounds) < seconds / AIM_SAMPLES / 2 ? 2 : 1;
    command(trial, ORDER_CLEAR);

    for (double end = bench_now() + seconds;
         count < MIN_SAMPLES || (count < MAX_SAMPLES && bench_now() < end);) {
        double taken = command(trial, rounds);
        samples[count++] = taken * 1e6 / (double)rounds / parts;
        rounds *= taken < seconds / MAX_SAMPLES ? 2 : 1;
    }
    command(trial, ORDER_FINISH);
    return bench_median(samples, count);
}

struct result bench_measure(struct link *link, const struct bench_case *test, double seconds)
{
    /* No two cases move the same bytes, so that one cannot pass on what another left behind. */
    static uint64_t cases;
    struct trial trial = {.run = {.link = link, .test = *test}, .seed = cases++};
    struct result result = {0};

    set_up(&trial);
    if (link->leads)
        result = lead(&trial, seconds);
    for (int64_t order = 1; !link->leads && order != ORDER_FINISH;)
        carry_out(&trial, &order);
    if (trial.run.in != NULL)
        check_destinations(&trial);
    tear_down(&trial);
    return result;
}
