/*
 * What the files of the strict libfabric share.
 *
 * It stands in for libfabric.so.1, in front of the real one, and makes a software provider demand
 * what a hardware provider does. It aborts on the first breach of the manual's rules. Settings:
 *
 *   SKIFF_TEST_FABRIC      verbs, efa or cxi: whose demands to make
 *   SKIFF_TEST_LIBFABRIC   the path of the real library
 *   SKIFF_STRICT_CUT       a path; while it exists, messages vanish
 *   SKIFF_STRICT_PINNED    the most bytes that one registration may have
 */
#ifndef SKIFF_STRICT_H
#define SKIFF_STRICT_H

#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define DEMAND(condition, rule)                                                                    \
    ((condition) ? (void)0 : (fprintf(stderr, "FAIL: libfabric demands that %s\n", rule), abort()))

struct personality {
    const char *name;
    int mr_mode;
    size_t inject_size;
    size_t key_size;
    bool can_wait;
    bool reorders; /* completions, which no provider promises to keep in order */
};

enum {
    STRICT_MAX_MESSAGE = 3 << 20,
    STRICT_KEY_SHIFT = 16, /* a provider's key holds the region's address, above a serial number */
};

struct strict_region {
    struct fid_mr fid;
    struct fid_mr *real;
    struct strict_domain *domain;
    char *start;
    char *bytes; /* the same, unless the region is on the simulated GPU */
    size_t length;
    uint64_t access;
    bool is_bound, is_enabled;
    atomic_uint users;
};

/* Skiff opens one endpoint in each domain. */
struct strict_domain {
    atomic_uint regions, bound_regions;
    atomic_bool has_endpoint;
    bool has_gpu;
};

extern const struct personality *personality;

void strict_wrap_registration(struct fid_domain *domain);
void strict_wrap_endpoint(struct fid_ep *endpoint);
void strict_wrap_completions(struct fid_cq *queue);

/* Returns where the real provider finds a local buffer. `descriptor` may be NULL. */
void *strict_use(void *descriptor, const void *buffer, size_t length, uint64_t access);

#endif
