/*
 * One-sided operations. The initiator acts alone where it can: on memory that it has mapped, by
 * cross-memory attach, on the GPU, or by the fabric's RMA. Everything else goes by the link to the
 * target's worker, for which the service thread stands in.
 */
#ifndef SKIFF_UCP_RMA_H
#define SKIFF_UCP_RMA_H

#include <ucp/protocol/protocol.h>

struct ucp_mem {
    _Atomic uint64_t key; /* random above its index; 0 while the slot is free */
    char *address;
    size_t length;
    struct skiff_place place;
    unsigned access; /* UCP_MEM_MAP_PROT_ bits */
    bool is_allocated;
    int fd; /* of allocated memory that peers can map, or -1 */
    uint32_t index;
    struct ucp_mem *next_free;
    struct ucp_context *context;
};

/* What a key tells of a region. This is also its packed form. */
struct ucp_region_description {
    uint32_t magic;
    uint32_t access;
    uint64_t key;
    uint64_t length;
    uint64_t pid_namespace;
    uint64_t inode; /* of the shared allocation */
    int32_t pid;
    int32_t fd;
    struct skiff_offer offer; /* its address is the region's, whatever its kind */
    uint64_t checksum;
};

struct ucp_rkey {
    struct ucp_region_description region;
    char *mapping; /* where this process can load and store the region, or NULL */
    bool owns_mapping;
    bool shares_pids; /* region.pid means the same here */

    /* The region as the peer has lent it on the fabric, once `has_asked`. For one endpoint only. */
    const struct ucp_worker *worker;
    struct skiff_link_key lender;
    bool has_asked;
    struct skiff_offer loan;
};

static inline bool ucp_range_is_within(uint64_t address, uint64_t length, uint64_t start,
                                       uint64_t size)
{
    return address >= start && address - start <= size && length <= size - (address - start);
}

static inline char *ucp_rkey_mapped_at(const struct ucp_rkey *rkey, uint64_t address)
{
    return rkey->mapping + (address - rkey->region.offer.address);
}

/* mem.c */

/* The region that the key names, if it allows that access to the range. Needs no lock. */
const struct ucp_mem *ucp_region_find(const struct ucp_context *context, uint64_t key,
                                      uint64_t address, uint64_t length, unsigned access);
void ucp_regions_close(struct ucp_context *context);

/* rma.c */

ucs_status_t ucp_rma_check_target(const struct ucp_rkey *rkey, uint64_t address, size_t length,
                                  unsigned access);

/* Starts the operation now, or when the fence or the link that it waits for allows. */
void ucp_rma_submit(struct ucp_ep *ep, struct ucp_request *request);

/* Carries on with shared copies and deferred operations. Returns whether any moved. */
bool ucp_rma_progress(struct ucp_ep *ep);

/* Starts an operation whose turn has come. */
void ucp_rma_start(struct ucp_ep *ep, struct ucp_request *request);

/* loan.c */

/* Does a put or a get by the transport's remote copy. False, with nothing done, if it cannot. */
bool ucp_rma_use_loan(struct ucp_ep *ep, struct ucp_request *request, bool is_get);
void ucp_rma_take_borrow(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rma_take_loan(struct ucp_ep *ep, const struct ucp_note *note);

/* flush.c */

static inline bool ucp_rma_is_quiet(const struct ucp_ep *ep)
{
    return ucs_list_is_empty(&ep->rma.operations) && !ep->rma.is_unconfirmed;
}

/* Finishes the request when all that the endpoint has sent so far is complete. */
void ucp_flush_submit(struct ucp_ep *ep, struct ucp_request *request);
void ucp_flush_start(struct ucp_ep *ep, struct ucp_request *request);

/* Puts the worker's latest fence in front of the endpoint's next operation. */
void ucp_fence_apply(struct ucp_ep *ep);

/* Brings the endpoint's ordering up to date, before each new operation. */
static inline void ucp_rma_catch_up(struct ucp_ep *ep)
{
    if (ucs_unlikely(ep->rma.fences != ep->worker->fences)) {
        ucp_fence_apply(ep);
    }
    if (ucs_unlikely(ep->rma.keeps_to_link) && ucp_rma_is_quiet(ep)) {
        ep->rma.keeps_to_link = false;
    }
}

/* Does that, and says whether the new operation need not wait for any other. */
static inline bool ucp_rma_is_unfenced(struct ucp_ep *ep)
{
    ucp_rma_catch_up(ep);
    return ucs_list_is_empty(&ep->rma.deferred) && !ep->rma.is_fenced && ep->status == UCS_OK;
}

static inline void ucp_rma_await_confirmation(struct ucp_ep *ep)
{
    ep->rma.is_unconfirmed = true;
    ucp_ep_make_unflushed(ep);
}

/* atomic.c */

void ucp_atomic_start(struct ucp_ep *ep, struct ucp_request *request);
void ucp_atomic_finish(struct ucp_request *request, uint64_t old_value);

/* Returns the old value. The address is in host memory, aligned to `width`. */
uint64_t ucp_atomic_apply(void *address, const struct ucp_note *atomic);

/* target.c */

void ucp_rma_take_put(const struct ucp_arrival *arrival);
void ucp_rma_take_get(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rma_take_help_put(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rma_take_help_get(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rma_take_atomic(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rma_take_flush(struct ucp_ep *ep, const struct ucp_note *note);
void ucp_rma_take_result(struct ucp_ep *ep, const struct ucp_note *note);

#endif
