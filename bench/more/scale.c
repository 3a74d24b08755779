/* What the library costs as peers and queued messages multiply. */
#include "job.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define BURST         1024      /* messages from each sender in a many-to-one round */
#define LARGE         (1 << 16) /* bytes */
#define DEATH_SECONDS 1
#define ANY_TAG       0
#define ONE_TAG       UINT64_MAX
#define LOW_HALF      UINT64_C(0xffffffff)

static const char purpose[] =
    "Measures how costs grow. Rows are in microseconds, unless their name gives another unit.\n"
    "  star/N    one process connected to N-1 others, which sleep while it is timed alone\n"
    "  mesh/N    N processes, all talking to all; they yield when idle if they outnumber the CPUs\n"
    "  crowd/N   the same on two CPUs; in the 'spinning' row the program never yields\n"
    "  match/N   one match among N queued receives or messages, with three different masks\n"
    "  death/N   from a peer's end until the last of N sends to it has failed\n"
    "Memory is the PSS of writable mappings, summed over the job.\n";

static const ucp_request_param_t plain;
static size_t block; /* the size of the messages in an all-to-all round */
static char *outgoing, *incoming;
static struct queued {
    void *request;
    uint64_t value;
} * queue;

static double job_kib(void)
{
    FILE *maps = fopen("/proc/self/smaps", "re");
    char line[4096], rights[8] = "";
    int64_t kib = 0;

    if (maps == NULL)
        quit("cannot read /proc/self/smaps");
    /* A process's share of a page changes as others map it, so all must have stopped. */
    job_meet_asleep();
    while (fgets(line, sizeof(line), maps) != NULL)
        if (sscanf(line, "%*x-%*x %7s", rights) != 1 && rights[1] == 'w' &&
            strncmp(line, "Pss:", 4) == 0)
            kib += strtol(line + 4, NULL, 10);
    fclose(maps);
    return job_sum(kib);
}

static int count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    int count = -3; /* ".", ".." and the folder's own */

    if (folder == NULL)
        quit("cannot read /proc/self/fd");
    while (readdir(folder) != NULL)
        count++;
    closedir(folder);
    return count;
}

static void send_word(unsigned peer, ucp_tag_t tag, uint64_t word)
{
    link_wait(&self.link, ucp_tag_send_nbx(self.to[peer], &word, sizeof(word), tag, &plain));
}

static uint64_t receive_word(ucp_tag_t tag, ucp_tag_t mask)
{
    uint64_t word = UINT64_MAX;

    link_wait(&self.link,
              ucp_tag_recv_nbx(self.link.worker, &word, sizeof(word), tag, mask, &plain));
    return word;
}

static void expect(uint64_t actual, uint64_t expected)
{
    if (actual != expected)
        quit("received %llu, not %llu", (unsigned long long)actual, (unsigned long long)expected);
}

static void greet(unsigned peer)
{
    send_word(peer, 0, self.rank);
    expect(receive_word(0, ONE_TAG), peer);
}

/* Enough to go round any ring, so that all its pages count. */
static void converse(unsigned peer)
{
    for (unsigned i = 0; i < 16 * BURST; i++)
        send_word(peer, 0, i);
    for (unsigned i = 0; i < 16 * BURST; i++)
        expect(receive_word(0, ONE_TAG), i);
}

static double idle(uint64_t rounds)
{
    double start = seconds_now();

    while (rounds-- > 0)
        ucp_worker_progress(self.link.worker);
    return seconds_now() - start;
}

static void time_idle(const char *suffix)
{
    if (self.rank == 0)
        row_sample(job_row(suffix), idle, 1, 0);
    job_meet_asleep();
}

static void many_to_one(void)
{
    uint64_t sum = 0;

    if (self.rank != 0) {
        receive_word(0, ONE_TAG);
        for (unsigned i = 0; i < BURST; i++)
            send_word(0, self.rank, self.rank);
        return;
    }
    for (unsigned peer = 1; peer < self.ranks; peer++)
        send_word(peer, 0, 0);
    for (unsigned i = 0; i < BURST * (self.ranks - 1); i++)
        sum += receive_word(0, ANY_TAG);
    expect(sum, (uint64_t)BURST * self.ranks * (self.ranks - 1) / 2);
}

static void star(void)
{
    double endpoints = 2 * (self.ranks - 1);

    job_kib(); /* The first reading allocates. */
    double before = job_kib();
    double creation = job_visit(job_connect);
    job_report("KiB-per-unused-ep", (job_kib() - before) / endpoints);
    job_report("connect", creation + job_visit(greet));
    job_report("KiB-per-greeted-ep", (job_kib() - before) / endpoints);
    time_idle("idle-progress");
    if (row_wanted(job_row("KiB-per-busy-ep"))) {
        job_visit(converse);
        job_report("KiB-per-busy-ep", (job_kib() - before) / endpoints);
    }
    job_report("descriptors", count_descriptors());
    job_time("many-to-one", many_to_one, BURST * (self.ranks - 1), sizeof(uint64_t));
}

static void all_to_all(void)
{
    void *requests[2 * MAX_RANKS];
    unsigned count = 0;

    for (unsigned i = 1; i < self.ranks; i++) {
        unsigned to = (self.rank + i) % self.ranks;
        unsigned from = (self.rank + self.ranks - i) % self.ranks;

        requests[count++] = ucp_tag_recv_nbx(self.link.worker, incoming + from * block, block, from,
                                             ONE_TAG, &plain);
        requests[count++] = ucp_tag_send_nbx(self.to[to], outgoing, block, self.rank, &plain);
    }
    for (unsigned i = 0; i < count; i++)
        link_wait(&self.link, requests[i]);
}

static void time_all_to_all(const char *suffix, size_t size)
{
    block = size;
    memset(incoming, 0, self.ranks * block);
    job_time(suffix, all_to_all, 1, 0);
    for (unsigned peer = 0; row_wanted(job_row(suffix)) && peer < self.ranks; peer++)
        if (peer != self.rank)
            payload_check(incoming + peer * block, block, peer);
}

static void connect_to_all(void)
{
    for (unsigned peer = 0; peer < self.ranks; peer++)
        if (peer != self.rank)
            job_connect(peer);
    outgoing = bench_allocate(LARGE);
    incoming = bench_allocate(self.ranks * LARGE);
    payload_fill(outgoing, LARGE, self.rank);
}

/* A fixed amount of traffic, so that the memory does not depend on the library's speed. */
static void mesh(void)
{
    connect_to_all();
    memset(incoming, 0, self.ranks * LARGE);
    for (block = 8; block <= LARGE; block *= 2)
        for (int i = 0; i < 8; i++)
            all_to_all();
    job_meet();
    job_report("KiB-per-process", job_kib() / self.ranks - (self.ranks + 1) * LARGE / 1024.0);
    job_report("descriptors", count_descriptors());
    time_all_to_all("all-to-all-8", 8);
    time_all_to_all("all-to-all-4K", 4096);
    time_all_to_all("all-to-all-64K", LARGE);
}

static void crowd(void)
{
    connect_to_all();
    time_all_to_all("all-to-all-8", 8);
    time_all_to_all("all-to-all-64K", LARGE);
    self.link.shares_core = false;
    time_all_to_all("spinning-8", 8);
}

/* Each half of a tag holds the number, so under every mask one message fits one receive. */
static ucp_tag_t tag_of(uint64_t number)
{
    return number << 32 | number;
}

static ucp_tag_t mask_of(uint64_t number)
{
    return number % 2 == 0 ? ONE_TAG : number % 4 == 1 ? LOW_HALF : ~LOW_HALF;
}

static void post(uint64_t number)
{
    queue[number].value = UINT64_MAX;
    queue[number].request =
        ucp_tag_recv_nbx(self.link.worker, &queue[number].value, sizeof(uint64_t), tag_of(number),
                         mask_of(number), &plain);
}

static void deliver(uint64_t number)
{
    send_word(0, tag_of(number), number);
    ucp_worker_progress(self.link.worker);
}

/* Matches one entry at random and queues it again, so that the queue keeps its length. */
static void match_one(void (*match)(uint64_t), void (*enqueue)(uint64_t))
{
    static uint64_t state;

    state = state * UINT64_C(6364136223846793005) + 1;
    uint64_t number = (state >> 32) * self.size >> 32;
    match(number);
    link_wait(&self.link, queue[number].request);
    expect(queue[number].value, number);
    enqueue(number);
}

static void match_posted(void)
{
    match_one(deliver, post);
}

static void match_unexpected(void)
{
    match_one(post, deliver);
}

static void match(void)
{
    bool posted = strcmp(self.job->suffixes[0], "posted") == 0;

    job_connect(0);
    queue = bench_allocate(self.size * sizeof(*queue));
    for (uint64_t number = 0; number < self.size; number++)
        (posted ? post : deliver)(number);
    /* A library may build an index when it first sees a mask. */
    for (int i = 0; i < 32; i++)
        (posted ? match_posted : match_unexpected)();
    job_time(self.job->suffixes[0], posted ? match_posted : match_unexpected, 1, 0);
}

/* The peer ends with sends to it under way, and with no call to the library. */
static void death(void)
{
    void *requests[MAX_RANKS] = {0};
    const size_t count = MIN(self.size, MAX_RANKS);
    char *message = bench_allocate(16 * LARGE);
    size_t ended = 0;

    job_connect(!self.rank);
    greet(!self.rank);
    for (size_t i = 0; self.rank == 0 && i < count; i++)
        requests[i] = ucp_tag_send_sync_nbx(self.to[1], message, 16 * LARGE, 1, &plain);
    job_meet();
    if (self.rank == 1)
        _exit(EXIT_SUCCESS);
    double start = seconds_now();
    while (ended < count && seconds_now() < start + DEATH_SECONDS) {
        ucp_worker_progress(self.link.worker);
        ended += !UCS_PTR_IS_PTR(requests[ended]) ||
                 ucp_request_check_status(requests[ended]) != UCS_INPROGRESS;
    }
    if (ended == count)
        job_report("noticed", (seconds_now() - start) * 1e6);
    else
        printf("%s skipped: not within %d s\n", job_row("noticed").text, DEATH_SECONDS);
    fflush(stdout);
    _exit(EXIT_SUCCESS);
}

int main(int argc, char **argv)
{
    static const struct job jobs[] = {
        {"star",
         "2,16,64,256",
         {"KiB-per-unused-ep", "connect", "KiB-per-greeted-ep", "idle-progress", "KiB-per-busy-ep",
          "descriptors", "many-to-one"},
         .body = star},
        {"mesh",
         "16,64",
         {"KiB-per-process", "descriptors", "all-to-all-8", "all-to-all-4K", "all-to-all-64K"},
         .body = mesh},
        {"crowd", "8", {"all-to-all-8", "all-to-all-64K", "spinning-8"}, crowd, .cpus = 2},
        {"death", "64", {"noticed"}, death, .ranks = 2},
        {"match", "10,100,1000,10000,100000", {"posted"}, match, .ranks = 1},
        {"match", "10,100,1000,10000,100000", {"unexpected"}, match, .ranks = 1},
    };

    return jobs_main(argc, argv, purpose, jobs, COUNT(jobs));
}
