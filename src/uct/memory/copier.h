/*
 * A worker's copies to, from and between devices: gathered into batches, with the staging memory
 * and the mappings of peers' buffers that they need. Calls need the worker's lock.
 */
#ifndef SKIFF_UCT_COPIER_H
#define SKIFF_UCT_COPIER_H

#include "memory.h"

#include <ucs/datastruct/list.h>

/* Copies that end together. `finished` runs from skiff_copier_reap or skiff_copier_drain. */
struct skiff_copy_group {
    unsigned pending;
    ucs_status_t status;
    void (*finished)(struct skiff_copy_group *group);
};

/* Staging memory is handed out from the front of a slab, which is reused once all is back. */
struct skiff_slab {
    char *bytes;
    size_t used;
    unsigned users;
    struct skiff_place place;
};

enum {
    SKIFF_SLABS = 8,
    SKIFF_PINNED_SLAB_BYTES = 4 << 20,
    SKIFF_DEVICE_SLAB_BYTES = 32 << 20,
};

/* The copier's work on one device. */
struct skiff_lane {
    struct skiff_lane *next;
    struct skiff_device *device;
    void *stream;

    /* A queue: up to `ended` they are over, up to `launched` on the device. Counts never wrap. */
    struct skiff_copy *copies;
    size_t capacity;
    uint64_t first; /* the number of copies[0] */
    uint64_t ended;
    uint64_t launched;
    uint64_t submitted;
    uint64_t marks[SKIFF_STREAM_MARKS]; /* where each launch in flight ends */
    ucs_status_t launch_status[SKIFF_STREAM_MARKS];
    unsigned oldest_mark;
    unsigned marks_in_flight;
    size_t gathered_bytes;
    uint64_t seen_submitted; /* how many there were at seen_at */
    uint64_t seen_at;
    bool expects_burst; /* the last launch had company */

    struct skiff_slab pinned[SKIFF_SLABS];
    struct skiff_slab on_device[SKIFF_SLABS];
    bool is_short_of_memory[2]; /* pinned, on the device */
};

struct skiff_copier {
    struct skiff_lane *lanes;
    size_t unfinished;
    struct skiff_import *imports;
};

/* Creates the lane on first use, which may wait for the device. NULL if that fails. */
struct skiff_lane *skiff_copier_lane(struct skiff_copier *copier, struct skiff_device *device);

/* Both sides must be device or pinned memory. A failure shows in group->status. */
void skiff_copier_submit(struct skiff_copier *copier, struct skiff_device *device,
                         const struct skiff_copy *copy);

/* Launches at once, unless recent copies came in bursts. */
void skiff_copier_hint_lone(struct skiff_copier *copier);

ucs_status_t skiff_copier_copy_now(struct skiff_copier *copier, struct skiff_device *device,
                                   void *to, const void *from, size_t length);

/* Launches what has gathered, unless the device has enough to do or a burst is still coming. */
void skiff_copier_launch(struct skiff_copier *copier);

/* Returns how many copies have ended. */
unsigned skiff_copier_reap(struct skiff_copier *copier);
void skiff_copier_drain(struct skiff_copier *copier);
void skiff_copier_close(struct skiff_copier *copier);

/* Returns staging memory and its slab, or NULL if there is none for now. */
void *skiff_staging_take(struct skiff_copier *copier, struct skiff_device *device, bool on_device,
                         size_t length, struct skiff_slab **slab);

static inline void skiff_staging_give_back(struct skiff_slab *slab)
{
    if (--slab->users == 0) {
        slab->used = 0;
    }
}

/* Whether a device slab exists or can be had: if so, skiff_staging_take succeeds in time. */
bool skiff_staging_exists(struct skiff_copier *copier, struct skiff_device *device);

/*
 * Returns where the buffer offered by `peer`, the caller's name for it, is mapped for `device`, or
 * NULL if it cannot be. The mapping lasts at least as long as the copies that are submitted before
 * the next call.
 */
void *skiff_import(struct skiff_copier *copier, struct skiff_device *device, uint64_t peer,
                   const struct skiff_offer *offer);

/* Unmaps a buffer that the peer has freed. */
void skiff_import_drop(struct skiff_copier *copier, uint64_t peer, uint64_t buffer_id);

/* Unmaps all of a peer's buffers, after waiting for the copies that may use them. */
void skiff_imports_drop_peer(struct skiff_copier *copier, uint64_t peer);

/* Calls `ask` for each mapping that has not been used since the last call. */
void skiff_imports_review(struct skiff_copier *copier,
                          void (*ask)(uint64_t peer, uint64_t base, uint64_t buffer_id));

/* For skiff_copier_close. */
void skiff_imports_close(struct skiff_copier *copier);
void skiff_staging_close(struct skiff_lane *lane);

#endif
