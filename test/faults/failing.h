/* A library that stands before the C library, counts allocations and makes chosen calls fail. */
#ifndef SKIFF_FAULTS_FAILING_H
#define SKIFF_FAULTS_FAILING_H

#include <stdbool.h>

/* Fails one allocation or system call, after `spared` others. With `memory_stays_short`, only
 * allocations count, and the later ones fail too. The program's own calls never count. */
void failing_begin(long spared, bool memory_stays_short);
/* Returns the name of the function that failed first, or NULL. */
const char *failing_end(void);

/* Stays 0 under a sanitizer, whose allocator comes first. */
long failing_live_allocations(void);

#endif
