/*
 * A worker in use, and one link to it whose peer is the input. Whatever that peer sends, no byte
 * outside the user's buffers changes, each request ends once, and the close leaves nothing behind.
 *
 * An input is a list of records. One whose first byte has the top bit set is a call by the user.
 * Any other is a type, two bytes of length, a count of the bytes that are given, and those bytes.
 * Among them, "REGION_K" stands for a region's key, and "ADDR" and an offset for a place near it.
 */
#ifndef SKIFF_TEST_SESSION_H
#define SKIFF_TEST_SESSION_H

#include <ucp/rma/rma.h>

#include "fuzz.h"

/* Each transport defines these three. The link has a socket, whose other end is `fd`. */
void peer_join(struct skiff_link *link);
void peer_send(int fd, unsigned type, const char *bytes, size_t length);
void peer_read_all(int fd);

#endif
