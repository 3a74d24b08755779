/* The shared-memory transport, and the self transport, which is the same with one ring. */
#include "shm.h"

#include <uct/port.h>

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    /* The first few peers get large rings; a job in which all talk to all stays small. */
    LARGE_RING = 256 * 1024,
    SMALL_RING = 32 * 1024,
    LARGE_RING_COUNT = 8,
};

struct skiff_segment {
    struct skiff_side sides[2];
    SKIFF_APART atomic_uint gpu_copier;
    _Alignas(4096) char rings[];
};

static size_t segment_size(size_t ring_size)
{
    return sizeof(struct skiff_segment) + 2 * (ring_size + SKIFF_RING_SLACK);
}

struct skiff_shm_terms skiff_shm_propose(struct skiff_link *link)
{
    const struct skiff_port *port = link->port;

    return (struct skiff_shm_terms){
        .ring_size = HASH_COUNT(port->links_by_key) <= LARGE_RING_COUNT ? LARGE_RING : SMALL_RING,
        .doorbell_bit = skiff_link_group(link),
        .can_sleep = port->settings.can_sleep,
        .allows_attach = !!(port->settings.paths & SKIFF_PATH_CMA),
        .allows_gpu_mapping = !!(port->settings.paths & SKIFF_PATH_CUDA_IPC)};
}

int skiff_shm_create_segment(uint32_t ring_size)
{
    return skiff_shared_create(segment_size(ring_size));
}

static struct skiff_ring ring_read_by(struct skiff_segment *segment, unsigned side, size_t size)
{
    return (struct skiff_ring){.bytes = segment->rings + side * (size + SKIFF_RING_SLACK),
                               .mask = size - 1,
                               .consumed = &segment->sides[side].consumed};
}

static void lay_out(struct skiff_link *link, unsigned side, unsigned peer_side, size_t ring_size)
{
    struct skiff_shm_link *shm = &link->shm;

    shm->side = side;
    shm->mine = &shm->segment->sides[side];
    shm->theirs = &shm->segment->sides[peer_side];
    shm->gpu_copier = &shm->segment->gpu_copier;
    link->rx = ring_read_by(shm->segment, side, ring_size);
    link->tx = ring_read_by(shm->segment, peer_side, ring_size);
    link->shares_memory = true;
}

static ucs_status_t map_all(struct skiff_link *link, size_t ring_size, int segment_fd,
                            int doorbell_fd, int wake_fd)
{
    struct skiff_shm_link *shm = &link->shm;

    shm->segment_size = segment_size(ring_size);
    if ((shm->segment = skiff_shared_map(segment_fd, shm->segment_size)) == NULL ||
        (shm->doorbell = skiff_shared_map(doorbell_fd, sizeof(*shm->doorbell))) == NULL ||
        (wake_fd >= 0 && (shm->wake_fd = fcntl(wake_fd, F_DUPFD_CLOEXEC, 0)) < 0)) {
        const ucs_status_t status = skiff_system_error("map a peer's shared memory");

        skiff_shm_leave(link);
        return status;
    }
    return UCS_OK;
}

ucs_status_t skiff_shm_join(struct skiff_link *link, unsigned side,
                            const struct skiff_shm_terms *terms, int segment_fd, int doorbell_fd,
                            int wake_fd)
{
    struct skiff_shm_link *shm = &link->shm;
    const unsigned paths = link->port->settings.paths;
    struct ucred peer = {0};
    socklen_t size = sizeof(peer);
    ucs_status_t status;

    if (terms->ring_size != LARGE_RING && terms->ring_size != SMALL_RING) {
        return UCS_ERR_INVALID_PARAM;
    }
    status =
        map_all(link, terms->ring_size, segment_fd, doorbell_fd, terms->can_sleep ? wake_fd : -1);
    if (status != UCS_OK) {
        return status;
    }
    /* The kernel translates the pid into our namespace, which the peer's own word would not be. */
    getsockopt(link->socket.fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    shm->pid = peer.pid;
    shm->same_process = peer.pid == getpid();
    shm->can_attach =
        shm->same_process || (peer.pid != 0 && terms->allows_attach && (paths & SKIFF_PATH_CMA));
    shm->can_map_gpu =
        shm->same_process || (terms->allows_gpu_mapping && (paths & SKIFF_PATH_CUDA_IPC));
    shm->doorbell_bit = terms->doorbell_bit % SKIFF_PORT_GROUPS;
    link->transport = &skiff_shm_transport;
    lay_out(link, side, !side, terms->ring_size);
    return UCS_OK;
}

ucs_status_t skiff_self_join(struct skiff_link *link)
{
    struct skiff_shm_link *shm = &link->shm;
    const struct skiff_port *port = link->port;
    int fd = skiff_shm_create_segment(LARGE_RING);
    const ucs_status_t status =
        fd < 0 ? skiff_system_error("create shared memory")
               : map_all(link, LARGE_RING, fd, port->doorbell_fd, port->wake_fd);

    skiff_close(&fd);
    if (status == UCS_OK) {
        shm->same_process = shm->can_attach = shm->can_map_gpu = true;
        shm->doorbell_bit = skiff_link_group(link);
        link->transport = &skiff_self_transport;
        lay_out(link, 0, 0, LARGE_RING);
    }
    return status;
}

void skiff_shm_leave(struct skiff_link *link)
{
    struct skiff_shm_link *shm = &link->shm;

    if (shm->segment != NULL) {
        munmap(shm->segment, shm->segment_size);
    }
    if (shm->doorbell != NULL) {
        munmap(shm->doorbell, sizeof(*shm->doorbell));
    }
    skiff_close(&shm->wake_fd);
    *shm = (struct skiff_shm_link){.wake_fd = -1};
    link->shares_memory = false;
}

static void ring(const struct skiff_shm_link *shm)
{
    /* Sequentially consistent, against skiff_port_arm: it sees the bit or we see `armed`. */
    atomic_fetch_or(&shm->doorbell->rung, UINT64_C(1) << shm->doorbell_bit);
    skiff_doorbell_wake(shm->doorbell, shm->wake_fd);
}

static void ring_if_asked(const struct skiff_shm_link *shm, atomic_bool *wish)
{
    /* A peer about to sleep sees what we have just stored, or we see its wish. */
    atomic_thread_fence(memory_order_seq_cst);
    if (skiff_load(wish)) {
        skiff_store(wish, false);
        ring(shm);
    }
}

void skiff_shm_ring_doorbell(struct skiff_link *link)
{
    ring_if_asked(&link->shm, &link->shm.theirs->wants_doorbell);
}

void skiff_shm_offer_room(struct skiff_link *link)
{
    ring_if_asked(&link->shm, &link->shm.theirs->wants_room);
}

static bool shm_arm_for_room(struct skiff_link *link)
{
    atomic_store(&link->shm.mine->wants_room, true);
    return atomic_load(link->tx.consumed) + link->tx.mask + 1 == link->tx.limit;
}

static void shm_nudge(struct skiff_link *link)
{
    send(link->socket.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static ucs_status_t shm_attach(struct skiff_link *link)
{
    ucs_list_add_tail(&link->port->groups[skiff_link_group(link)], &link->in_group);
    return UCS_OK;
}

bool skiff_shm_begin_write(struct skiff_link *link)
{
    /* Sequentially consistent, against shm_detach: it sees the count or we see `closed`. */
    atomic_fetch_add(&link->shm.mine->writes_into_peer, 1);
    if (atomic_load(&link->shm.theirs->closed)) {
        skiff_shm_end_write(link);
        return false;
    }
    return true;
}

void skiff_shm_end_write(struct skiff_link *link)
{
    atomic_fetch_sub(&link->shm.mine->writes_into_peer, 1);
}

static void shm_detach(struct skiff_link *link)
{
    struct pollfd hang_up = {.fd = link->socket.fd, .events = POLLRDHUP};

    atomic_store(&link->shm.mine->closed, true);
    while (link->transport == &skiff_shm_transport &&
           atomic_load(&link->shm.theirs->writes_into_peer) != 0 && poll(&hang_up, 1, 1) <= 0) {
    }
    ucs_list_del(&link->in_group);
}

const struct skiff_transport skiff_shm_transport = {.name = "posix",
                                                    .frame_max = SKIFF_FRAME_MAX,
                                                    .attach = shm_attach,
                                                    .detach = shm_detach,
                                                    .arm_for_room = shm_arm_for_room,
                                                    .nudge = shm_nudge};

const struct skiff_transport skiff_self_transport = {.name = "self",
                                                     .frame_max = SKIFF_FRAME_MAX,
                                                     .attach = shm_attach,
                                                     .detach = shm_detach,
                                                     .arm_for_room = shm_arm_for_room};
