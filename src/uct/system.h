/* Small wrappers over the operating system that the transports and protocols share. */
#ifndef SKIFF_UCT_SYSTEM_H
#define SKIFF_UCT_SYSTEM_H

#include <ucs/type/status.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define SKIFF_MICROSECOND UINT64_C(1000)
#define SKIFF_MILLISECOND (1000 * SKIFF_MICROSECOND)
#define SKIFF_SECOND      (1000 * SKIFF_MILLISECOND)

/* Two cache lines, since processors fetch them in pairs. */
#define SKIFF_APART _Alignas(128)

#define skiff_load(object)         atomic_load_explicit(object, memory_order_relaxed)
#define skiff_store(object, value) atomic_store_explicit(object, value, memory_order_relaxed)

static inline uint64_t skiff_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SKIFF_SECOND + (uint64_t)now.tv_nsec;
}

/* The nearest status to an errno value. */
ucs_status_t skiff_status_of(int error);

/* Logs that `action` failed, with errno's text, and returns the nearest status. */
ucs_status_t skiff_system_error(const char *action);

/* Guards against damage, not against forgery. */
uint64_t skiff_checksum(const void *data, size_t length);

/* Up to 256 bytes that nobody can guess. */
ucs_status_t skiff_random(void *buffer, size_t length);

/*
 * Equal in processes that share a kernel and the namespace of that name ("net", "pid"). Only a
 * hint: it is also equal in clones of a running machine, and in all that have no /proc.
 */
ucs_status_t skiff_namespace_id(const char *name, uint64_t *id);

/* Has the kernel probe a silent TCP peer, and fail the socket once `timeout` has passed. */
void skiff_socket_keep_alive(int fd, uint64_t timeout);

/* Whether a TCP peer has left data or probes unanswered for that long. */
bool skiff_socket_has_timed_out(int fd, uint64_t timeout);

/* Returns the descriptor of new unnamed shared memory whose size cannot change, or -1. */
int skiff_shared_create(size_t size);

/* Maps `size` bytes of such memory, which a forked child does not inherit. NULL on failure. */
void *skiff_shared_map(int fd, size_t size);

/* Closes *fd unless it is -1, and leaves -1 there. */
void skiff_close(int *fd);

/* The thread blocks all signals. */
ucs_status_t skiff_thread_start(pthread_t *thread, const char *name, void *(*body)(void *));

#endif
