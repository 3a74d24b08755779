/*
 * The cache of peers' device buffers that are mapped here.
 *
 * An entry is found by the owner's buffer id, which is never reused, so it cannot be stale. It
 * does keep the memory alive after the owner's free, hence the review. Unmapping waits until the
 * device is idle, so a thread of its own does that.
 */
#include "copier.h"

#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#define HASH_FUNCTION(key, length, hash)                                                           \
    ((hash) = (unsigned)(((const struct import_key *)(key))->peer +                                \
                         ((const struct import_key *)(key))->buffer_id))
#include <uthash.h>

enum {
    IMPORTS_MAX = 4096
};

struct import_key {
    uint64_t peer;
    uint64_t buffer_id;
    struct skiff_lane *lane;
};

struct skiff_import {
    struct import_key key;
    struct skiff_device *device;
    char *mapping; /* NULL if the device cannot reach the buffer */
    uint64_t owners_base;
    uint64_t first_copy; /* the lane's count at the last look-up */
    bool was_used;
    UT_hash_handle hh;
    struct skiff_import *next_to_close;
};

static struct {
    pthread_mutex_t lock;
    pthread_t thread;
    bool is_running;
    bool needs_join;
    struct skiff_import *queue;
} closer = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *close_queued(void *unused)
{
    for (;;) {
        struct skiff_import *import;

        pthread_mutex_lock(&closer.lock);
        import = closer.queue;
        closer.is_running = import != NULL;
        closer.queue = import != NULL ? import->next_to_close : NULL;
        pthread_mutex_unlock(&closer.lock);
        if (import == NULL) {
            return unused;
        }
        import->device->kind->close_import(import->device, import->mapping);
        free(import);
    }
}

static void close_later(struct skiff_import *import)
{
    pthread_mutex_lock(&closer.lock);
    import->next_to_close = closer.queue;
    closer.queue = import;
    if (!closer.is_running) {
        if (closer.needs_join) {
            pthread_join(closer.thread, NULL);
        }
        closer.is_running = closer.needs_join =
            skiff_thread_start(&closer.thread, "skiff-unmap", close_queued) == UCS_OK;
    }
    pthread_mutex_unlock(&closer.lock);
}

/* The copies that follow a look-up share one launch. */
static bool is_in_use(const struct skiff_import *import)
{
    const struct skiff_lane *lane = import->key.lane;

    return lane->ended <= import->first_copy && lane->ended != lane->submitted;
}

/* One that is in use stays, and the next review comes back to it. */
static void drop(struct skiff_copier *copier, struct skiff_import *import)
{
    if (is_in_use(import)) {
        return;
    }
    HASH_DELETE(hh, copier->imports, import);
    if (import->mapping != NULL) {
        close_later(import);
    } else {
        free(import);
    }
}

static bool make_room(struct skiff_copier *copier)
{
    struct skiff_import *oldest = copier->imports;

    if (HASH_COUNT(copier->imports) < IMPORTS_MAX) {
        return true;
    }
    while (oldest != NULL && is_in_use(oldest)) {
        oldest = oldest->hh.next;
    }
    if (oldest != NULL) {
        drop(copier, oldest);
    }
    return oldest != NULL;
}

void *skiff_import(struct skiff_copier *copier, struct skiff_device *device, uint64_t peer,
                   const struct skiff_offer *offer)
{
    const struct import_key key = {peer, offer->buffer_id, skiff_copier_lane(copier, device)};
    struct skiff_import *import;
    void *mapping;

    HASH_FIND(hh, copier->imports, &key, sizeof(key), import);
    if (ucs_unlikely(import == NULL)) {
        if (key.lane == NULL || !make_room(copier) ||
            (import = calloc(1, sizeof(*import))) == NULL) {
            return NULL;
        }
        import->key = key;
        import->device = device;
        import->owners_base = offer->base;
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that uthash moves the head on. */
        HASH_ADD(hh, copier->imports, key, sizeof(key), import);
        if (import->hh.tbl == NULL) {
            free(import);
            return NULL;
        }
        if (device->kind->import_buffer(device, offer->handle, &mapping) == UCS_OK) {
            import->mapping = mapping;
        }
    }
    import->was_used = true;
    import->first_copy = key.lane->submitted;
    return import->mapping == NULL ? NULL : import->mapping + (offer->address - offer->base);
}

void skiff_import_drop(struct skiff_copier *copier, uint64_t peer, uint64_t buffer_id)
{
    for (struct skiff_lane *lane = copier->lanes; lane != NULL; lane = lane->next) {
        const struct import_key key = {peer, buffer_id, lane};
        struct skiff_import *import;

        HASH_FIND(hh, copier->imports, &key, sizeof(key), import);
        if (import != NULL) {
            drop(copier, import);
        }
    }
}

void skiff_imports_drop_peer(struct skiff_copier *copier, uint64_t peer)
{
    struct skiff_import *import;
    struct skiff_import *following;

    HASH_ITER(hh, copier->imports, import, following) {
        if (import->key.peer == peer) {
            skiff_copier_drain(copier);
            drop(copier, import);
        }
    }
}

void skiff_imports_review(struct skiff_copier *copier,
                          void (*ask)(uint64_t peer, uint64_t base, uint64_t buffer_id))
{
    for (struct skiff_import *import = copier->imports; import != NULL; import = import->hh.next) {
        if (!import->was_used) {
            ask(import->key.peer, import->owners_base, import->key.buffer_id);
        }
        import->was_used = false;
    }
}

void skiff_imports_close(struct skiff_copier *copier)
{
    struct skiff_import *import;
    struct skiff_import *following;
    pthread_t thread;
    bool needs_join;

    HASH_ITER(hh, copier->imports, import, following) {
        drop(copier, import);
    }
    pthread_mutex_lock(&closer.lock);
    thread = closer.thread;
    needs_join = closer.needs_join && copier->lanes != NULL;
    closer.needs_join &= !needs_join;
    pthread_mutex_unlock(&closer.lock);
    if (needs_join) {
        pthread_join(thread, NULL);
    }
}
