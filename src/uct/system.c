/* Small wrappers over the operating system that the transports and protocols share. */
#include "system.h"

#include <ucs/debug/log_def.h>

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

ucs_status_t skiff_system_error(const char *action)
{
    const int error = errno;

    switch (error) {
    case EMFILE:
    case ENFILE:
        ucs_error("cannot %s: %s; raise the limit with ulimit -n", action, strerror(error));
        return UCS_ERR_EXCEEDS_LIMIT;
    default:
        ucs_error("cannot %s: %s", action, strerror(error));
        return error == ENOMEM || error == ENOBUFS ? UCS_ERR_NO_MEMORY
               : error == EADDRINUSE               ? UCS_ERR_BUSY
               : error == EADDRNOTAVAIL            ? UCS_ERR_INVALID_ADDR
                                                   : UCS_ERR_IO_ERROR;
    }
}

uint64_t skiff_checksum(const void *data, size_t length)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    uint64_t sum;

    crypto_shorthash((unsigned char *)&sum, data, length, key);
    return sum;
}

void skiff_random(void *buffer, size_t length)
{
    /* Requests of up to 256 bytes are never cut short, once the kernel's pool is ready. */
    while (getrandom(buffer, length, 0) < 0 && errno == EINTR) {
    }
}

uint64_t skiff_namespace_id(const char *name)
{
    struct {
        char boot[40];
        uint64_t inode;
    } identity = {{0}, 0};
    char path[32];
    struct stat status;
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    /* Without /proc, strangers look alike. That costs one failed attempt to reach each other. */
    if (fd >= 0 && read(fd, identity.boot, sizeof(identity.boot)) < 0) {
        identity.boot[0] = 0;
    }
    skiff_close(&fd);
    snprintf(path, sizeof(path), "/proc/self/ns/%s", name);
    if (stat(path, &status) == 0) {
        identity.inode = status.st_ino;
    }
    return skiff_checksum(&identity, sizeof(identity));
}

int skiff_shared_create(size_t size)
{
    int fd = memfd_create("skiff", MFD_CLOEXEC | MFD_ALLOW_SEALING);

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
        errno = error;
        return skiff_system_error("start a thread");
    }
    pthread_setname_np(*thread, name);
    return UCS_OK;
}
