/* What moving a message costs with no library: the limit that the curves are drawn against. */
#include "sampler.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#define WINDOW    64
#define IN_FLIGHT (128UL << 20) /* the most bytes in a window */
#define CELLS     64
#define CHUNK     (16UL << 10)
#define LINE      64

static const char purpose[] =
    "Moves messages between two pinned processes with no library. Rows are in microseconds.\n"
    "  shared  copied into and out of a ring, behind a flag\n"
    "  attach  by cross-memory attach, with each process copying half\n"
    "  tcp     through a loopback socket; a stream writes its whole window at once\n";

/* What one process writes for the other to read. */
static struct end {
    _Alignas(2 * LINE) _Atomic uint64_t steps;
    _Alignas(2 * LINE) _Atomic uint64_t taken; /* cells, from the other's ring */
    _Alignas(2 * LINE) uint64_t rounds;
    pid_t pid;
    char *out, *in;
    _Alignas(2 * LINE) char ring[CELLS * (CHUNK + LINE)];
} * ends, *own, *other;

static struct name name;
static void (*move)(bool sends, unsigned messages);
static size_t size;
static unsigned window; /* 0 for ping-pong */
static int sockets[2];

static uint64_t wait_for(_Atomic uint64_t *counter, uint64_t least)
{
    uint64_t seen;

    for (uint16_t spins = 1; (seen = atomic_load_explicit(counter, memory_order_acquire)) < least;)
        if (++spins == 0)
            sched_yield();
    return seen;
}

static void meet(void)
{
    static uint64_t steps;

    atomic_store_explicit(&own->steps, ++steps, memory_order_release);
    wait_for(&other->steps, steps);
}

/* A cell starts with its number, so a small message and its flag share a cache line. */
static void move_chunk(bool sends, size_t at, size_t length)
{
    static uint64_t written, writable = CELLS, taken;
    size_t stride = roundup(MIN(size, CHUNK) + sizeof(uint64_t), LINE);
    char *cell =
        sends ? own->ring + written % CELLS * stride : other->ring + taken % CELLS * stride;

    if (sends) {
        if (written == writable)
            writable = wait_for(&other->taken, written - CELLS + 1) + CELLS;
        memcpy(cell + sizeof(uint64_t), own->out + at, length);
        atomic_store_explicit((_Atomic uint64_t *)cell, ++written, memory_order_release);
    } else {
        wait_for((_Atomic uint64_t *)cell, ++taken);
        memcpy(own->in + at, cell + sizeof(uint64_t), length);
        if (taken % (CELLS / 4) == 0)
            atomic_store_explicit(&own->taken, taken, memory_order_release);
    }
}

static void by_ring(bool sends, unsigned messages)
{
    for (unsigned i = 0; i < messages; i++)
        for (size_t done = 0; done == 0 || done < size; done += CHUNK)
            move_chunk(sends, i * size + done, MIN(CHUNK, size - done));
}

static void by_attach(bool sends, unsigned messages)
{
    size_t at = sends ? 0 : size / 2, length = sends ? size / 2 : size - size / 2;

    for (unsigned i = 0; i < messages; i++, at += size) {
        struct iovec here = {(sends ? own->out : own->in) + at, length};
        struct iovec there = {(sends ? other->in : other->out) + at, length};

        if ((sends ? process_vm_writev : process_vm_readv)(other->pid, &here, 1, &there, 1, 0) < 0)
            quit("cannot reach the other process's memory: %s", strerror(errno));
    }
    meet();
}

static void by_tcp(bool sends, unsigned messages)
{
    size_t total = messages * MAX(size, 1);
    int socket = sockets[own - ends];

    for (size_t done = 0; done < total;) {
        ssize_t moved = sends ? send(socket, own->out + done, total - done, MSG_DONTWAIT)
                              : recv(socket, own->in + done, total - done, MSG_DONTWAIT);
        if (moved < 0 && errno != EAGAIN)
            quit("cannot use the socket: %s", strerror(errno));
        done += MAX(moved, 0);
    }
}

/* The second process takes the count from the first. Returns a negative time once it is 0. */
static double run_batch(uint64_t rounds)
{
    own->rounds = rounds;
    meet();
    rounds = ends->rounds;
    double start = seconds_now();
    for (uint64_t i = 0; i < rounds; i++) {
        move(own == ends, MAX(window, 1));
        if (window == 0)
            move(own != ends, 1);
        else
            meet();
    }
    meet();
    return rounds != 0 ? seconds_now() - start : -1;
}

static void take_part(unsigned rank)
{
    size_t span = MAX(window, 1) * size;

    pin_to(rank);
    own = &ends[rank];
    other = &ends[!rank];
    own->pid = getpid();
    own->out = aligned_alloc(4096, roundup(span + WINDOW, 4096));
    own->in = aligned_alloc(4096, roundup(span + WINDOW, 4096));
    if (own->out == NULL || own->in == NULL)
        quit("cannot allocate %zu bytes", span);
    /* Under Yama, this lets the parent's other child in. */
    prctl(PR_SET_PTRACER, getppid());
    payload_fill(own->out, span + WINDOW, rank);
    memset(own->in, 0, span);
    if (rank == 0)
        row_sample(name, run_batch, window != 0 ? window : 2, size);
    while (run_batch(0) >= 0)
        continue;
    if (rank == 1 || window == 0)
        payload_check(own->in, span, !rank);
}

static void connect_sockets(void)
{
    struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    if (listener < 0 || bind(listener, (void *)&address, length) != 0 || listen(listener, 1) != 0 ||
        getsockname(listener, (void *)&address, &length) != 0 ||
        (sockets[0] = socket(AF_INET, SOCK_STREAM, 0)) < 0 ||
        connect(sockets[0], (void *)&address, length) != 0 ||
        (sockets[1] = accept(listener, NULL, NULL)) < 0)
        quit("cannot connect over loopback: %s", strerror(errno));
    close(listener);
    for (int i = 0; i < 2; i++)
        setsockopt(sockets[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

int main(int argc, char **argv)
{
    static const char *const prefixes[] = {"shared/pingpong", "shared/stream", "attach/pingpong",
                                           "attach/stream",   "tcp/pingpong",  "tcp/stream"};
    void (*const methods[])(bool, unsigned) = {by_ring, by_attach, by_tcp};
    bool passed = true;

    read_command_line(argc, argv, purpose);
    connect_sockets();
    for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++)
        for (const char *place = NULL; next_size("8,256,4K,64K,1M,16M", &place, &size);) {
            name = row_name(prefixes[i], size, "");
            if (!row_wanted(name))
                continue;
            move = methods[i / 2];
            window = i % 2 == 0 ? 0 : MIN(WINDOW, MAX(1, IN_FLIGHT / MAX(size, 1)));
            ends = shared_memory(2 * sizeof(*ends));
            if (!run_processes(2, take_part)) {
                printf("%-36s FAILED\n", name.text);
                passed = false;
            }
            munmap(ends, 2 * sizeof(*ends));
        }
    return !passed;
}
