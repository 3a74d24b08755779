/* The process's mappings, as the kernel lists them. */

#ifndef UCM_MAPS_H
#define UCM_MAPS_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    void *address;
    size_t size;
    bool accessible; /* readable, writable or executable */
    unsigned long inode;
    const char *path; /* empty if there is none; a long one is cut short */
} ucm_mapping_t;

/* Visits each mapping, in order of address. It allocates nothing. */
void ucm_for_each_mapping(void (*visit)(const ucm_mapping_t *mapping, void *arg), void *arg);

#endif
