/* Small wrappers over the operating system that the transports and protocols share. */
#include "system.h"

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

/* From Linux 6.15: the longest pause between two attempts to reach a peer. */
#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44
#endif

ucs_status_t skiff_status_of(int error)
{
    switch (error) {
    case EMFILE:
    case ENFILE:
    case ETOOMANYREFS:
    case EFBIG:
        return UCS_ERR_EXCEEDS_LIMIT;
    case ENOMEM:
    case ENOBUFS:
        return UCS_ERR_NO_MEMORY;
    case EADDRINUSE:
        return UCS_ERR_BUSY;
    case EADDRNOTAVAIL:
        return UCS_ERR_INVALID_ADDR;
    default:
        return UCS_ERR_IO_ERROR;
    }
}

ucs_status_t skiff_system_error(const char *action)
{
    const int error = errno;

    ucs_error("cannot %s: %s%s", action, strerror(error),
              error == EMFILE || error == ETOOMANYREFS ? "; raise the limit with ulimit -n"
              : error == EFBIG                         ? "; raise the limit with ulimit -f"
                                                       : "");
    return skiff_status_of(error);
}

uint64_t skiff_checksum(const void *data, size_t length)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    uint64_t sum;

    crypto_shorthash((unsigned char *)&sum, data, length, key);
    return sum;
}

ucs_status_t skiff_random(void *buffer, size_t length)
{
    /* Requests of up to 256 bytes are never cut short, once the kernel's pool is ready. */
    while (getrandom(buffer, length, 0) < 0) {
        if (errno != EINTR) {
            return skiff_system_error("get random bytes from the kernel");
        }
    }
    return UCS_OK;
}

ucs_status_t skiff_namespace_id(const char *name, uint64_t *id)
{
    struct {
        char boot[40];
        uint64_t inode;
    } identity = {{0}, 0};
    char path[32];
    struct stat status = {0};
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    bool is_known;

    snprintf(path, sizeof(path), "/proc/self/ns/%s", name);
    is_known =
        fd >= 0 && read(fd, identity.boot, sizeof(identity.boot)) >= 0 && stat(path, &status) == 0;
    skiff_close(&fd);
    /* A sandbox may hide /proc. A passing shortage must not make us look like another host. */
    if (!is_known && skiff_status_of(errno) != UCS_ERR_IO_ERROR) {
        return skiff_system_error("identify this host in /proc");
    }
    identity.inode = status.st_ino;
    *id = skiff_checksum(&identity, sizeof(identity));
    return UCS_OK;
}

void skiff_socket_keep_alive(int fd, uint64_t timeout)
{
    const int seconds = (int)ucs_div_round_up(timeout, SKIFF_SECOND);
    const int pause = ucs_max(seconds / 8, 1);
    /* The peer's kernel answers the probes, so a peer that is merely busy never times out. */
    const int options[][3] = {{SOL_SOCKET, SO_KEEPALIVE, 1},
                              {IPPROTO_TCP, TCP_KEEPIDLE, pause},
                              {IPPROTO_TCP, TCP_KEEPINTVL, pause},
                              {IPPROTO_TCP, TCP_KEEPCNT, ucs_max((seconds - 1) / pause, 2)},
                              {IPPROTO_TCP, TCP_RTO_MAX_MS, 1000 * ucs_min(2 * pause, 120)}};

    for (size_t i = 0; i < ucs_static_array_size(options); i++) {
        setsockopt(fd, options[i][0], options[i][1], &options[i][2], sizeof(int));
    }
}

bool skiff_socket_has_timed_out(int fd, uint64_t timeout)
{
    struct tcp_info info;
    socklen_t size = sizeof(info);

    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           (info.tcpi_retransmits > 0 || info.tcpi_probes > 1) &&
           ucs_min(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * SKIFF_MILLISECOND > timeout;
}

int skiff_shared_create(size_t size)
{
    struct rlimit file_size;
    int fd;

    /* Past this limit, ftruncate would kill the process with SIGXFSZ. */
    if (getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size > file_size.rlim_cur) {
        errno = EFBIG;
        return -1;
    }
    fd = memfd_create("skiff", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd >= 0 && (ftruncate(fd, (off_t)size) != 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0)) {
        skiff_close(&fd);
    }
    return fd;
}

void *skiff_shared_map(int fd, size_t size)
{
    struct stat status;
    void *memory;

    if (fstat(fd, &status) != 0) {
        return NULL;
    }
    if ((size_t)status.st_size < size) {
        errno = EINVAL;
        return NULL;
    }
    memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED) {
        return NULL;
    }
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

void skiff_close(int *fd)
{
    const int error = errno;

    if (*fd >= 0) {
        close(*fd);
        *fd = -1;
    }
    errno = error;
}

ucs_status_t skiff_thread_start(pthread_t *thread, const char *name, void *(*body)(void *))
{
    sigset_t all;
    sigset_t before;
    int error;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    error = pthread_create(thread, NULL, body, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error != 0) {
        ucs_error("cannot start a thread: %s; see ulimit -u and ulimit -v", strerror(error));
        return UCS_ERR_EXCEEDS_LIMIT;
    }
    pthread_setname_np(*thread, name);
    return UCS_OK;
}
