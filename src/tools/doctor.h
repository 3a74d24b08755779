/* What skiff doctor finds out. Each process that it forks fills one in, in shared memory. */
#ifndef SKIFF_DOCTOR_H
#define SKIFF_DOCTOR_H

#include "skiff.h"

#define MAX_FINDINGS 64

struct examination {
    enum {
        NOT_TRIED,
        WORKS,
        UNAVAILABLE,
        FAILED
    } state;
    char transport[64]; /* such as tcp/eth0 */
    char path[128];     /* of a large message, or why there is none */
    double microseconds, megabytes_per_second;
};

struct finding {
    char cause[512], fix[256];
};

struct diagnosis {
    struct examination memory[MEMORY_COUNT];
    struct finding findings[MAX_FINDINGS];
    char ignored[MAX_FINDINGS][256];
    unsigned finding_count, ignored_count;
    char failure[512];
};

struct end {
    bool leads, is_local;
    int socket;
    const char *host; /* to connect to, if there is no socket yet */
    unsigned port;
};

/* One of the two processes. */
void doctor_examine(struct diagnosis *diagnosis, struct end end);

#endif
