/* The part of skiff_demo that is not communication: its data, and buffers on the host or a GPU. */
#ifndef SKIFF_DEMO_DATA_H
#define SKIFF_DEMO_DATA_H

#include <stdbool.h>
#include <stddef.h>

struct data {
    unsigned char *bytes;
    size_t size;
};

/* Prints the message and exits, as every function here does on an error. */
__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);

struct data data_read(const char *path);
struct data data_generate(void);

/* Puts later buffers on a GPU if there is one, and says where they will be. */
const char *buffers_prefer_gpu(void);
/* A buffer with a copy of `contents`, or with filler if that is NULL. */
void *buffer_new(const void *contents, size_t size);
bool buffer_equals(const void *buffer, struct data data);
void buffer_free(void *buffer);

#endif
