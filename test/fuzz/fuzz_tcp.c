/* Frames in a byte stream. Each record of a session is one write, of a frame or of raw bytes. */
#include "session.h"

enum {
    RAW = 0x7f,
    BULK = 0x40 /* with a type: the word alone, of a bulk frame of the record's length */
};

void peer_join(struct skiff_link *link)
{
    const int small = 32 * 1024;

    setsockopt(link->socket.fd, SOL_SOCKET, SO_SNDBUF, &small, sizeof(small));
}

void peer_send(int fd, unsigned type, const char *bytes, size_t length)
{
    const uint64_t word =
        type & BULK ? skiff_frame_word(length, type - BULK, 0) : skiff_frame_word(0, type, length);

    if (type != RAW)
        send(fd, &word, sizeof(word), MSG_NOSIGNAL);
    if (type == RAW || !(type & BULK))
        send(fd, bytes, type == RAW ? length : ucs_align_up_pow2(length, 8), MSG_NOSIGNAL);
}

void peer_read_all(int fd)
{
    static char bytes[64 * 1024];

    while (recv(fd, bytes, sizeof(bytes), 0) == sizeof(bytes)) {
    }
}
