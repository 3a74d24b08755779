/* The table of cases that each program here consists of, and the runner that connects them. */
#ifndef SKIFF_API_SUITE_H
#define SKIFF_API_SUITE_H

#include "buffer.h"
#include "peer.h"

#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* A case runs once for each link in its flags. */
enum {
    BARE = 1 << 0,   /* one process with no context */
    SELF = 1 << 1,   /* one worker connected to itself */
    SHM = 1 << 2,    /* two processes with default transports */
    NO_CMA = 1 << 3, /* shared memory without cross-memory attach */
    TCP = 1 << 4,
    PAIRS = SHM | TCP,
    LINKS = SELF | SHM | TCP,

    UNOPENED = 1 << 8,    /* the case calls suite_open itself */
    UNCONNECTED = 1 << 9, /* a worker, but no endpoint */
    PEER_ERRORS = 1 << 10,
    WAKEUP = 1 << 11,
    SERIALIZED = 1 << 12,
    MULTI = 1 << 13,
    GPU = 1 << 14, /* CUDA is started; neighbours in the table share their processes */
    REAL_GPU = 1 << 15 | GPU,
    SIMULATED = 1 << 16,
};

typedef struct {
    const char *name;
    void (*run)(test_peer_t *peer);
    unsigned flags;
    const char *variant;    /* tells apart the rows of one function */
    size_t arg;             /* read through suite_case */
    const char *setting;    /* one NAME=value for the environment */
    const char *skiff_only; /* what UCX does instead */
} suite_case_t;

#define CASE(function, ...)                                                                        \
    {                                                                                              \
        .name = #function, .run = function, .flags = __VA_ARGS__                                   \
    }
/* Stands in for a case that needs what configure did not find in the library's headers. */
#define LACKING(function, feature)                                                                 \
    static void function(test_peer_t *peer)                                                        \
    {                                                                                              \
        test_peer_barrier(peer);                                                                   \
        test_skip("this library lacks " feature);                                                  \
    }
#define SUITE_MAIN(cases)                                                                          \
    int main(int argc, char **argv)                                                                \
    {                                                                                              \
        return suite_main(argc, argv, cases, TEST_COUNT(cases));                                   \
    }

/* Runs the cases whose full name contains every argument. */
int suite_main(int argc, char **argv, const suite_case_t *cases, size_t count);
/* Why expected-failures lists a case, given by its full name, or NULL. */
const char *suite_known_defect(const char *name);
/* Gives the peer what the running case's flags ask for. */
void suite_open(test_peer_t *peer);

extern const suite_case_t *suite_case;
extern unsigned suite_link;

/* The user's area of each request in a context from suite_open. */
typedef struct {
    uint64_t mark; /* request_init sets it to FRESH_REQUEST */
} suite_request_t;

#define FRESH_REQUEST 0xf4e54

#endif
