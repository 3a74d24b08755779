/* Setting up a shared-memory link, and reaching into the peer's memory through one. */
#ifndef SKIFF_UCT_SHM_H
#define SKIFF_UCT_SHM_H

#include "link.h"

/* What each side tells the other while connecting. */
struct skiff_shm_terms {
    uint32_t ring_size; /* chosen by the accepting side */
    uint8_t doorbell_bit;
    uint8_t allows_attach;
    uint8_t allows_gpu_mapping;
    uint8_t can_sleep;
};

struct skiff_shm_terms skiff_shm_propose(struct skiff_link *link);

/* Returns the descriptor of a new segment, or -1. */
int skiff_shm_create_segment(uint32_t ring_size);

/* Side 0 accepted and side 1 dialled. The descriptors stay the caller's. */
ucs_status_t skiff_shm_join(struct skiff_link *link, unsigned side,
                            const struct skiff_shm_terms *terms, int segment_fd, int doorbell_fd,
                            int wake_fd);

ucs_status_t skiff_self_join(struct skiff_link *link);

/* Undoes either join, whole or in part. */
void skiff_shm_leave(struct skiff_link *link);

/*
 * Copies from or to the peer's host memory. After a refusal by the kernel these fail with
 * UCS_ERR_UNSUPPORTED and clear can_attach: the caller then sends the bytes in frames.
 */
ucs_status_t skiff_shm_read(struct skiff_link *link, void *to, uint64_t from, size_t length);
ucs_status_t skiff_shm_write(struct skiff_link *link, uint64_t to, const void *from, size_t length);

/*
 * Brackets a write into a buffer that the peer has lent us. The peer's close waits for the end of
 * the bracket, so that no late copy lands in a reused buffer. False if it has closed already.
 */
bool skiff_shm_begin_write(struct skiff_link *link);
void skiff_shm_end_write(struct skiff_link *link);

/* Asked after reading a lent buffer: if so, the bytes may be stale. */
static inline bool skiff_shm_peer_has_closed(const struct skiff_link *link)
{
    atomic_thread_fence(memory_order_acquire);
    return skiff_load(&link->shm.theirs->closed);
}

static inline bool skiff_shm_peer_is_away(const struct skiff_link *link)
{
    return skiff_load(&link->shm.doorbell->away);
}

/* A copy between the two processes, one of which leads it while the other may help. */
struct skiff_shared_copy {
    uint64_t to;
    uint64_t from;
    uint64_t length;
    uint64_t ticket; /* 0 if the leader copies alone */
    bool is_write;   /* `from` is in this process */
};

/* Leader: gives the copy a ticket if it is worth sharing and a slot is free. With `has_company`,
 * other copies are waiting too. */
void skiff_shared_copy_open(struct skiff_link *link, struct skiff_shared_copy *copy,
                            bool has_company);

/* Leader: copies what is unclaimed. UCS_INPROGRESS while the helper is still at its part. */
ucs_status_t skiff_shared_copy_lead(struct skiff_link *link, struct skiff_shared_copy *copy);

/* Helper: copies what is unclaimed. */
void skiff_shared_copy_help(struct skiff_link *link, const struct skiff_shared_copy *copy);

#endif
