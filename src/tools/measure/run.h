/* The state of a case while it runs, shared within the measuring core. */
#ifndef SKIFF_MEASURE_RUN_H
#define SKIFF_MEASURE_RUN_H

#include "measure.h"

/* The top bits of a tag say what it is for. Those below stand for an MPI source rank. */
#define TAG_CONTROL     (UINT64_C(1) << 63)
#define TAG_SIGNAL      (UINT64_C(1) << 62)
#define TAG_SOURCE_BITS (UINT64_C(0xffff) << 32)
#define TAG_EXACT       UINT64_MAX

/* One operation of the window. */
struct slot {
    char *out, *in;  /* NULL where this end does not send or does not receive */
    uint64_t remote; /* the address that a one-sided operation reaches */
};

struct run {
    struct link *link;
    struct bench_case test;
    size_t stride; /* from one buffer to the next */
    char *out, *in;
    enum memory in_memory; /* of the slots, which in loopback are the other end's */
    struct slot *slots;
    ucs_status_ptr_t *requests;
    unsigned pending;
    ucp_request_param_t one_sided;
    ucp_rkey_h rkey;
    uint64_t announced, arrived, awaited; /* active messages */
    size_t stream_length;
    uint8_t turn; /* the last byte of a payload that is polled for; never 0 */
};

void patterns_set_handler(struct run *run, bool on);
/* Ends a batch of rounds: waits for whatever they did not. */
void patterns_settle(struct run *run);

/* memory.c. Each has finished when it returns. */
void memory_clear(enum memory memory, char *data, size_t size);
/* The application's computation: adds one to the first 32-bit word of each buffer. */
void memory_compute(enum memory memory, char *data, size_t stride, unsigned count);

#endif
