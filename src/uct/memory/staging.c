/* Bounded staging memory, pinned or on the device, allocated a slab at a time on first use. */
#include "copier.h"

#include <ucs/debug/log_def.h>
#include <ucs/sys/math.h>

enum {
    STAGING_ALIGNMENT = 256
};

static bool has_memory(struct skiff_lane *lane, struct skiff_slab *slab, bool on_device)
{
    struct skiff_device *device = lane->device;
    void *bytes;

    if (slab->bytes != NULL || lane->is_short_of_memory[on_device]) {
        return slab->bytes != NULL;
    }
    if (device->kind->allocate(device, on_device ? device->kind->types[0] : UCS_MEMORY_TYPE_HOST,
                               on_device ? SKIFF_DEVICE_SLAB_BYTES : SKIFF_PINNED_SLAB_BYTES,
                               &bytes) != UCS_OK) {
        ucs_diag("no %s memory for staging; transfers take a slower path",
                 on_device ? "GPU" : "pinned");
        lane->is_short_of_memory[on_device] = true;
        return false;
    }
    slab->bytes = bytes;
    skiff_memory_detect(bytes, &slab->place);
    return true;
}

void *skiff_staging_take(struct skiff_copier *copier, struct skiff_device *device, bool on_device,
                         size_t length, struct skiff_slab **slab)
{
    struct skiff_lane *lane = skiff_copier_lane(copier, device);
    const size_t size = on_device ? SKIFF_DEVICE_SLAB_BYTES : SKIFF_PINNED_SLAB_BYTES;

    for (unsigned i = 0; lane != NULL && i < SKIFF_SLABS; i++) {
        struct skiff_slab *one = on_device ? &lane->on_device[i] : &lane->pinned[i];
        const size_t start = one->used;

        if (start + length <= size && has_memory(lane, one, on_device)) {
            one->used = ucs_align_up_pow2(start + length, (size_t)STAGING_ALIGNMENT);
            one->users++;
            *slab = one;
            return one->bytes + start;
        }
    }
    return NULL;
}

bool skiff_staging_exists(struct skiff_copier *copier, struct skiff_device *device)
{
    struct skiff_lane *lane = skiff_copier_lane(copier, device);

    return lane != NULL && has_memory(lane, &lane->on_device[0], true);
}

void skiff_staging_close(struct skiff_lane *lane)
{
    const struct skiff_memory_kind *kind = lane->device->kind;

    for (unsigned i = 0; i < SKIFF_SLABS; i++) {
        if (lane->pinned[i].bytes != NULL) {
            kind->release(lane->device, UCS_MEMORY_TYPE_HOST, lane->pinned[i].bytes);
        }
        if (lane->on_device[i].bytes != NULL) {
            kind->release(lane->device, kind->types[0], lane->on_device[i].bytes);
        }
    }
}
