/* Two-process rows that skiff_bench lacks: datatypes, thread modes, waiting and two-way streams. */
#include "job.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

#define WINDOW 64
#define PIECES 8  /* of an iov */
#define REPEAT 64 /* windows in a threaded round, to dwarf the start of its thread */
#define SIZES  "8,4K,64K,1M"

static const char purpose[] =
    "Times tagged messages between two processes, in microseconds each. 64 are in flight in a\n"
    "stream. An iov has 8 pieces, a generic type packs with memcpy, and 'events' sleeps in poll.\n";

static struct slot {
    char *data;
    ucp_dt_iov_t iov[PIECES];
    void *buffer; /* as the library gets it, with the count */
    size_t count;
} outgoing[WINDOW], incoming[WINDOW];

static const ucp_request_param_t plain;
static ucp_request_param_t typed = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE};

static void *start_unpack(void *context, void *buffer, size_t count)
{
    (void)context, (void)count;
    return buffer;
}

static void *start_pack(void *context, const void *buffer, size_t count)
{
    return start_unpack(context, (void *)buffer, count);
}

static size_t packed_size(void *state)
{
    (void)state;
    return self.size;
}

static size_t pack(void *state, size_t offset, void *to, size_t room)
{
    size_t length = MIN(room, self.size - offset);

    memcpy(to, (char *)state + offset, length);
    return length;
}

static ucs_status_t unpack(void *state, size_t offset, const void *from, size_t length)
{
    memcpy((char *)state + offset, from, length);
    return UCS_OK;
}

static void finish(void *state)
{
    (void)state;
}

static void *post(bool sends, unsigned slot, ucp_tag_t tag)
{
    const struct slot *out = &outgoing[slot], *in = &incoming[slot];

    return sends
               ? ucp_tag_send_nbx(self.to[!self.rank], out->buffer, out->count, tag, &typed)
               : ucp_tag_recv_nbx(self.link.worker, in->buffer, in->count, tag, UINT64_MAX, &typed);
}

static void ping_pong(void)
{
    self.link.sleeps = self.job->wakeup;
    link_wait(&self.link, post(self.rank == 0, 0, 0));
    link_wait(&self.link, post(self.rank == 1, 0, 0));
    self.link.sleeps = false;
}

/* Moves every `lanes`th message of the window. One way, it ends with an empty reply. */
static void move_window(unsigned lane, unsigned lanes, bool both_ways)
{
    void *requests[2 * WINDOW];
    unsigned count = 0;

    for (unsigned sends = 0; sends < 2; sends++)
        for (unsigned slot = lane; (both_ways || sends != self.rank) && slot < WINDOW;
             slot += lanes)
            requests[count++] = post(sends, slot, lane);
    for (unsigned i = 0; i < count; i++)
        link_wait(&self.link, requests[i]);
    if (!both_ways)
        link_wait(&self.link, self.rank == 1 ? ucp_tag_send_nbx(self.to[0], NULL, 0, lane, &plain)
                                             : ucp_tag_recv_nbx(self.link.worker, NULL, 0, lane,
                                                                UINT64_MAX, &plain));
}

static void stream(void)
{
    self.link.sleeps = self.job->wakeup;
    move_window(0, 1, false);
    self.link.sleeps = false;
}

static void two_way(void)
{
    move_window(0, 1, true);
}

static void *run_lane(void *second)
{
    if (second != NULL)
        pin_to(self.rank + 2);
    for (int i = 0; i < REPEAT; i++)
        move_window(second != NULL, 2, false);
    return NULL;
}

static void two_threads(void)
{
    pthread_t second;

    self.link.shares_core = cpu_count() < 4;
    if (pthread_create(&second, NULL, run_lane, &self) != 0)
        quit("cannot start a thread");
    run_lane(NULL);
    pthread_join(second, NULL);
}

static bool is_variant(const char *name)
{
    return strcmp(self.job->suffixes[0], name) == 0;
}

static void lay_out(struct slot *slot)
{
    slot->data = memset(bench_allocate(self.size), 0, self.size);
    for (size_t i = 0; i < PIECES; i++) {
        size_t start = self.size * i / PIECES;
        slot->iov[i] = (ucp_dt_iov_t){slot->data + start, self.size * (i + 1) / PIECES - start};
    }
    slot->buffer = is_variant("iov") ? (void *)slot->iov : slot->data;
    slot->count = is_variant("iov") ? PIECES : self.size;
}

static void measure(void)
{
    static const ucp_generic_dt_ops_t generic = {start_pack, start_unpack, packed_size,
                                                 pack,       unpack,       finish};
    bool streams = strcmp(self.job->prefix, "pair/stream") == 0;
    const char *variant = self.job->suffixes[0];

    job_connect(!self.rank);
    typed.datatype = is_variant("iov") ? ucp_dt_make_iov() : ucp_dt_make_contig(1);
    if (is_variant("generic"))
        bench_check(ucp_dt_create_generic(&generic, NULL, &typed.datatype), "create a datatype");
    for (unsigned slot = 0; slot < (streams ? WINDOW : 1); slot++) {
        lay_out(&outgoing[slot]);
        lay_out(&incoming[slot]);
        payload_fill(outgoing[slot].data, self.size, self.rank * WINDOW + slot);
    }
    if (!streams)
        job_time(variant, ping_pong, 2, self.size);
    else if (is_variant("two-way"))
        job_time(variant, two_way, 2 * WINDOW, self.size);
    else if (is_variant("two-threads"))
        job_time(variant, two_threads, REPEAT * WINDOW, self.size);
    else
        job_time(variant, stream, WINDOW, self.size);
    if (self.rank == 1 || !streams || is_variant("two-way"))
        for (unsigned slot = 0; slot < (streams ? WINDOW : 1); slot++)
            payload_check(incoming[slot].data, self.size, !self.rank * WINDOW + slot);
}

int main(int argc, char **argv)
{
    const ucs_thread_mode_t serialized = UCS_THREAD_MODE_SERIALIZED, multi = UCS_THREAD_MODE_MULTI;
    const struct job jobs[] = {
        {"pair/pingpong", SIZES, {"iov"}, measure, .ranks = 2},
        {"pair/stream", SIZES, {"iov"}, measure, .ranks = 2},
        {"pair/pingpong", SIZES, {"generic"}, measure, .ranks = 2},
        {"pair/stream", SIZES, {"generic"}, measure, .ranks = 2},
        {"pair/stream", SIZES, {"two-way"}, measure, .ranks = 2},
        {"pair/pingpong", "8,1M", {"events"}, measure, .ranks = 2, .wakeup = true},
        {"pair/stream", "8,1M", {"events"}, measure, .ranks = 2, .wakeup = true},
        {"pair/pingpong", "8", {"serialized"}, measure, .ranks = 2, .thread_mode = serialized},
        {"pair/stream", "8", {"serialized"}, measure, .ranks = 2, .thread_mode = serialized},
        {"pair/pingpong", "8", {"multi"}, measure, .ranks = 2, .thread_mode = multi},
        {"pair/stream", "8", {"multi"}, measure, .ranks = 2, .thread_mode = multi},
        {"pair/stream", "8,64K", {"two-threads"}, measure, .ranks = 2, .thread_mode = multi},
    };

    return jobs_main(argc, argv, purpose, jobs, COUNT(jobs));
}
