/* Frames in shared memory. Each record of a session is one frame. */
#include "session.h"

enum {
    RING_BYTES = 256 * 1024
};

static struct skiff_link *target;
static struct skiff_ring to_target;

void peer_join(struct skiff_link *link)
{
    const struct skiff_shm_terms terms = {.ring_size = RING_BYTES};
    int segment_fd = skiff_shm_create_segment(RING_BYTES);

    REQUIRE(skiff_shm_join(link, 0, &terms, segment_fd, link->port->doorbell_fd, -1) == UCS_OK);
    skiff_close(&segment_fd);
    /* Cross-memory attach is tried, on a process that cannot exist. */
    link->shm.pid = -1;
    link->shm.same_process = link->shm.can_map_gpu = false;
    target = link;
    to_target = link->rx;
}

void peer_send(int fd, unsigned type, const char *bytes, size_t length)
{
    const size_t fitting = ucs_min(length, (size_t)SKIFF_FRAME_MAX);
    void *frame = skiff_ring_reserve(&to_target, fitting);

    (void)fd;
    if (frame != NULL) {
        memcpy(frame, bytes, fitting);
        skiff_ring_commit(&to_target, type, length);
    }
}

void peer_read_all(int fd)
{
    (void)fd;
    skiff_store(target->tx.consumed, target->tx.position);
}
