/*
 * Copies between two processes' host memory by cross-memory attach, with both of them working.
 *
 * The copy is cut into chunks. Its leader, which is a message's receiver or the initiator of a put
 * or a get, claims them from the front, and the helper from the back, through one shared word. So
 * either finishes alone if the other is busy. The word also holds a serial number, so a helper that
 * comes late cannot claim a chunk of a newer copy.
 */
#include "shm.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    SHARED_FROM = 40 * 1024, /* below this, a second system call costs more than it saves */
    CHUNK_BYTES = 512 * 1024,
    MOST_CHUNKS = 4096,
    SYSTEM_CALL_BYTES = 1 << 30,
    CHUNK_FAILED = 1 << 30, /* in `helped`, above the count */
};

/* The shared word. A ticket holds the same serial number, the number of chunks and the slot. */
union unclaimed {
    uint64_t word;
    struct {
        uint16_t front;
        uint16_t back;
        uint32_t serial;
    };
};

/* By its number: a sanitizer's wrapper would check the peer's addresses as if they were ours. */
static ucs_status_t attach(struct skiff_link *link, long call, char *local, uint64_t remote,
                           size_t length)
{
    while (length > 0 && link->shm.can_attach) {
        const size_t step = ucs_min(length, (size_t)SYSTEM_CALL_BYTES);
        const struct iovec here = {local, step};
        const struct iovec there = {(void *)(uintptr_t)remote, step};
        const ssize_t moved = syscall(call, (long)link->shm.pid, &here, 1L, &there, 1L, 0L);

        if (moved > 0) {
            local += moved;
            remote += (size_t)moved;
            length -= (size_t)moved;
        } else if (errno == EFAULT || errno == ENOMEM) {
            /* Only this memory is out of reach, as device mappings are. */
            return UCS_ERR_UNSUPPORTED;
        } else {
            ucs_diag("cross-memory attach to process %d failed (%s); copying through shared memory",
                     link->shm.pid, strerror(errno));
            link->shm.can_attach = false;
        }
    }
    return length == 0 ? UCS_OK : UCS_ERR_UNSUPPORTED;
}

ucs_status_t skiff_shm_read(struct skiff_link *link, void *to, uint64_t from, size_t length)
{
    if (link->shm.same_process) {
        memmove(to, (void *)(uintptr_t)from, length);
        return UCS_OK;
    }
    return attach(link, SYS_process_vm_readv, to, from, length);
}

ucs_status_t skiff_shm_write(struct skiff_link *link, uint64_t to, const void *from, size_t length)
{
    if (link->shm.same_process) {
        memmove((void *)(uintptr_t)to, from, length);
        return UCS_OK;
    }
    return attach(link, SYS_process_vm_writev, (char *)from, to, length);
}

/* An even number, so that two equally fast processes end together. */
static unsigned chunks_for(uint64_t length, bool has_company)
{
    const uint64_t pairs = ucs_div_round_up(length, 2 * (uint64_t)CHUNK_BYTES);

    /* Among many copies, the two take whole ones in turn, with half the system calls. */
    return has_company && length <= CHUNK_BYTES
               ? 1
               : 2 * (unsigned)ucs_min(pairs, (uint64_t)MOST_CHUNKS / 2);
}

static unsigned chunk_count(const struct skiff_shared_copy *copy)
{
    return (uint16_t)(copy->ticket >> 8);
}

/* Chunks meet on the destination's cache lines, so the two processes never write the same one. */
static uint64_t chunk_start(const struct skiff_shared_copy *copy, unsigned chunk)
{
    const unsigned count = chunk_count(copy);
    const uint64_t start = copy->length / count * chunk;

    return chunk == 0 ? 0 : chunk == count ? copy->length : start - (copy->to + start) % 128;
}

static bool claim(struct skiff_claims *claims, uint64_t ticket, bool from_front, unsigned *chunk)
{
    union unclaimed seen = {atomic_load(&claims->unclaimed)};
    union unclaimed wanted;

    do {
        if (seen.serial != ticket >> 32 || seen.front >= seen.back) {
            return false;
        }
        wanted = seen;
        *chunk = from_front ? wanted.front++ : --wanted.back;
    } while (!atomic_compare_exchange_weak(&claims->unclaimed, &seen.word, wanted.word));
    return true;
}

void skiff_shared_copy_open(struct skiff_link *link, struct skiff_shared_copy *copy,
                            bool has_company)
{
    struct skiff_shm_link *shm = &link->shm;
    const unsigned slot = (unsigned)__builtin_ctzll(~shm->busy_claims);
    struct skiff_claims *claims;
    union unclaimed fresh;

    copy->ticket = 0;
    if (copy->length < SHARED_FROM || slot >= SKIFF_LINK_CLAIMS || shm->mine == shm->theirs) {
        return;
    }
    claims = &shm->mine->claims[slot];
    fresh.word = skiff_load(&claims->unclaimed);
    fresh.front = 0;
    fresh.back = (uint16_t)chunks_for(copy->length, has_company);
    fresh.serial = fresh.serial % UINT32_MAX + 1;
    /* The frame that carries the ticket publishes these. */
    skiff_store(&claims->helped, 0);
    atomic_store_explicit(&claims->unclaimed, fresh.word, memory_order_release);
    shm->busy_claims |= UINT64_C(1) << slot;
    copy->ticket = (uint64_t)fresh.serial << 32 | (uint64_t)fresh.back << 8 | slot;
}

static ucs_status_t copy_range(struct skiff_link *link, const struct skiff_shared_copy *copy,
                               uint64_t start, uint64_t end)
{
    return copy->is_write
               ? skiff_shm_write(link, copy->to + start,
                                 (const char *)(uintptr_t)copy->from + start, end - start)
               : skiff_shm_read(link, (char *)(uintptr_t)copy->to + start, copy->from + start,
                                end - start);
}

static void copy_chunk(struct skiff_link *link, const struct skiff_shared_copy *copy,
                       struct skiff_claims *claims, unsigned chunk)
{
    if (!(skiff_load(&claims->helped) & CHUNK_FAILED) &&
        copy_range(link, copy, chunk_start(copy, chunk), chunk_start(copy, chunk + 1)) != UCS_OK) {
        atomic_fetch_or(&claims->helped, CHUNK_FAILED);
    }
}

ucs_status_t skiff_shared_copy_lead(struct skiff_link *link, struct skiff_shared_copy *copy)
{
    const unsigned slot = (uint8_t)copy->ticket;
    struct skiff_claims *claims = &link->shm.mine->claims[slot];
    union unclaimed left;
    unsigned chunk;
    uint32_t helped;

    if (copy->ticket == 0) {
        return copy_range(link, copy, 0, copy->length);
    }
    while (claim(claims, copy->ticket, true, &chunk)) {
        copy_chunk(link, copy, claims, chunk);
    }
    left.word = skiff_load(&claims->unclaimed);
    helped = atomic_load(&claims->helped);
    if ((helped & ~CHUNK_FAILED) < chunk_count(copy) - left.back) {
        return UCS_INPROGRESS;
    }
    /* A lone chunk that we have taken ourselves says nothing of the peer. */
    if (left.back < chunk_count(copy) || chunk_count(copy) > 1) {
        link->shm.peer_helps = left.back < chunk_count(copy);
    }
    link->shm.busy_claims &= ~(UINT64_C(1) << slot);
    copy->ticket = 0;
    return helped & CHUNK_FAILED ? copy_range(link, copy, 0, copy->length) : UCS_OK;
}

void skiff_shared_copy_help(struct skiff_link *link, const struct skiff_shared_copy *copy)
{
    struct skiff_claims *claims =
        &link->shm.theirs->claims[(uint8_t)copy->ticket % SKIFF_LINK_CLAIMS];
    unsigned chunk;

    if (copy->length < SHARED_FROM || (uint64_t)chunk_count(copy) * 128 > copy->length ||
        !skiff_shm_begin_write(link)) {
        return;
    }
    while (link->shm.can_attach && claim(claims, copy->ticket, false, &chunk) &&
           chunk < chunk_count(copy)) {
        copy_chunk(link, copy, claims, chunk);
        atomic_fetch_add(&claims->helped, 1);
    }
    skiff_shm_end_write(link);
}
