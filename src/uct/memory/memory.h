/* Kinds of memory other than the host's: the table that each fills, and telling them apart. */
#ifndef SKIFF_UCT_MEMORY_H
#define SKIFF_UCT_MEMORY_H

#include <uct/system.h>

#include <ucs/memory/memory_type.h>

/* One address space of an accelerator; for CUDA, a context. It lives as long as the process. */
struct skiff_device {
    const struct skiff_memory_kind *kind;
    uint8_t uuid[16]; /* of the hardware, the same in every process */
    int ordinal;      /* the driver's number for it in this process */
};

/* What is known about a pointer. Only `device` and `type` are set for host memory. */
struct skiff_place {
    struct skiff_device *device; /* NULL for host memory */
    ucs_memory_type_t type;
    bool is_exportable;
    uint64_t buffer_id; /* never reused within the process */
    uint64_t base;
};

enum skiff_offer_kind {
    SKIFF_OFFER_NOTHING,
    SKIFF_OFFER_HOST,     /* contiguous, at `address` */
    SKIFF_OFFER_PRIVATE,  /* on the device `uuid`, but out of the peer's reach */
    SKIFF_OFFER_EXPORTED, /* contiguous, and the peer can map it */
    SKIFF_OFFER_LENT,     /* contiguous, and the transport can copy it by `address` and `key` */
};

/* How a peer can reach a buffer. What its kind does not use is not sent. */
struct skiff_offer {
    uint64_t kind;
    uint64_t address;
    union {
        uint64_t base;
        uint64_t key;
    };
    uint64_t buffer_id;
    uint8_t uuid[16];
    uint8_t handle[64];
};

struct skiff_copy {
    void *to;
    const void *from;
    size_t length;
    bool needs_driver; /* one side is out of a kernel's reach */
    struct skiff_copy_group *group;
};

enum {
    SKIFF_STREAM_MARKS = 2
};

struct skiff_memory_kind {
    ucs_memory_type_t types[2];

    /* Looks for the driver, without starting it. Returns whether it is there. */
    bool (*find_driver)(void);

    /* Whether this process has the driver, or could still load it. */
    bool (*may_come)(void);

    /* False if the driver does not know the address. Pinned host memory gets no device. */
    bool (*detect)(const void *address, struct skiff_place *place);

    /* The device that the calling thread would allocate on. */
    ucs_status_t (*current_device)(struct skiff_device **device);

    /* UCS_MEMORY_TYPE_HOST asks for pinned memory that any device of this kind can reach. */
    ucs_status_t (*allocate)(struct skiff_device *device, ucs_memory_type_t type, size_t length,
                             void **address);
    void (*release)(struct skiff_device *device, ucs_memory_type_t type, void *address);

    /* Brackets a call to another library, which expects the device to be the thread's. */
    bool (*enter)(struct skiff_device *device);
    void (*leave)(void);

    bool (*export_buffer)(const struct skiff_place *place, uint8_t *handle);
    ucs_status_t (*import_buffer)(struct skiff_device *device, const uint8_t *handle, void **base);

    /* May wait until the device is idle. */
    void (*close_import)(struct skiff_device *device, void *base);

    /* Makes the application's plain copies end before they return. The first call waits. */
    ucs_status_t (*prepare)(struct skiff_device *device);

    /* Copies in order, apart from the application's work, on a prepared device. */
    ucs_status_t (*open_stream)(struct skiff_device *device, void **stream);
    void (*close_stream)(void *stream);

    /* Starts the copies and sets a mark behind them, which is UCS_INPROGRESS until they end. */
    ucs_status_t (*launch)(void *stream, const struct skiff_copy *copies, size_t count,
                           unsigned mark);
    ucs_status_t (*test_mark)(void *stream, unsigned mark);

    /* Either side may be any memory. Returns when the bytes have arrived. */
    ucs_status_t (*copy_now)(void *stream, void *to, const void *from, size_t length);
};

/* Looks for drivers. Called for each new context; returns the bits of the memory types found. */
uint64_t skiff_memory_find_kinds(void);

/* NULL if the type is the host's, or has no driver here. */
const struct skiff_memory_kind *skiff_memory_kind_of(ucs_memory_type_t type);

/* Whether a driver knows the address. Only for this may the address be invalid. */
bool skiff_memory_query(const void *address, struct skiff_place *place);

/* The same, and remembers host pages. */
void skiff_memory_ask_drivers(const void *address, struct skiff_place *place);

/*
 * Pages known to be the host's. An entry is a page's number and the epoch in which a driver said
 * so. A driver must map address space before it hands any out, and each such call ends the epoch.
 */
struct skiff_host_pages {
    atomic_bool all_are_host; /* no driver can exist in this process */
    const _Atomic uint64_t *_Atomic epoch;
    _Atomic uint64_t entries[1024];
};

extern struct skiff_host_pages skiff_host_pages;

static inline _Atomic uint64_t *skiff_host_page_slot(const void *address)
{
    /* Buffers often lie a power of two apart. */
    return &skiff_host_pages.entries[((uintptr_t)address >> 12) * 0x9e3779b97f4a7c15 >> 54];
}

static inline uint64_t skiff_host_page_entry(const void *address)
{
    return ((uintptr_t)address >> 12) + (skiff_load(skiff_load(&skiff_host_pages.epoch)) << 40);
}

static inline bool skiff_is_surely_host(const void *address)
{
    return skiff_load(&skiff_host_pages.all_are_host) ||
           skiff_load(skiff_host_page_slot(address)) == skiff_host_page_entry(address);
}

static inline void skiff_memory_detect(const void *address, struct skiff_place *place)
{
    place->device = NULL;
    place->type = UCS_MEMORY_TYPE_HOST;
    if (!skiff_is_surely_host(address)) {
        skiff_memory_ask_drivers(address, place);
    }
}

/* For a kind: turns the cache of host pages on, or with NULL off. */
void skiff_host_pages_follow(const _Atomic uint64_t *epoch);

/* `contiguous` is where the buffer starts, or NULL if it has several parts. */
void skiff_offer_make(struct skiff_offer *offer, const struct skiff_place *place,
                      const void *contiguous, bool same_process);

static inline bool skiff_offer_names_device(const struct skiff_offer *offer)
{
    return offer->kind == SKIFF_OFFER_PRIVATE || offer->kind == SKIFF_OFFER_EXPORTED;
}

static inline size_t skiff_offer_size(const struct skiff_offer *offer)
{
    return offer->kind <= SKIFF_OFFER_HOST   ? offsetof(struct skiff_offer, base)
           : offer->kind == SKIFF_OFFER_LENT ? offsetof(struct skiff_offer, buffer_id)
                                             : sizeof(*offer);
}

#endif
