/* The list of memory kinds, and the questions that go to all of them. */
#include "memory.h"

#include <uct/cuda/kind.h>

#include <string.h>

static const struct skiff_memory_kind *const kinds[] = {
#if HAVE_CUDA
    &skiff_cuda_kind,
#endif
    NULL};

/* No page has the number and the epoch of an empty entry. */
static const _Atomic uint64_t no_epoch = UINT64_C(1) << 23;

struct skiff_host_pages skiff_host_pages = {.epoch = &no_epoch};

void skiff_host_pages_follow(const _Atomic uint64_t *epoch)
{
    atomic_store(&skiff_host_pages.epoch, epoch != NULL ? epoch : &no_epoch);
}

uint64_t skiff_memory_find_kinds(void)
{
    uint64_t types = UCS_BIT(UCS_MEMORY_TYPE_HOST);
    bool may_come = false;

    for (size_t i = 0; kinds[i] != NULL; i++) {
        if (kinds[i]->find_driver()) {
            types |= UCS_BIT(kinds[i]->types[0]) | UCS_BIT(kinds[i]->types[1]);
        }
        may_come |= kinds[i]->may_come();
    }
    skiff_store(&skiff_host_pages.all_are_host, !may_come);
    return types;
}

const struct skiff_memory_kind *skiff_memory_kind_of(ucs_memory_type_t type)
{
    for (size_t i = 0; kinds[i] != NULL; i++) {
        if ((kinds[i]->types[0] == type || kinds[i]->types[1] == type) && kinds[i]->find_driver()) {
            return kinds[i];
        }
    }
    return NULL;
}

bool skiff_memory_query(const void *address, struct skiff_place *place)
{
    for (size_t i = 0; kinds[i] != NULL; i++) {
        if (kinds[i]->detect(address, place)) {
            return true;
        }
    }
    return false;
}

void skiff_memory_ask_drivers(const void *address, struct skiff_place *place)
{
    const bool caches = skiff_load(&skiff_host_pages.epoch) != &no_epoch;
    /* Read first: an epoch that ends during the question must void the answer. */
    const uint64_t entry = skiff_host_page_entry(address);

    if (!skiff_memory_query(address, place) && caches) {
        skiff_store(skiff_host_page_slot(address), entry);
    }
}

void skiff_offer_make(struct skiff_offer *offer, const struct skiff_place *place,
                      const void *contiguous, bool same_process)
{
    const struct skiff_device *device = place->device;

    offer->address = (uintptr_t)contiguous;
    if (device == NULL) {
        offer->kind = contiguous != NULL ? SKIFF_OFFER_HOST : SKIFF_OFFER_NOTHING;
        return;
    }
    /* The peer may read the buffer before this process has made any copy of its own. */
    device->kind->prepare(place->device);
    offer->base = place->base;
    offer->buffer_id = place->buffer_id;
    memcpy(offer->uuid, device->uuid, sizeof(offer->uuid));
    memset(offer->handle, 0, sizeof(offer->handle));
    offer->kind =
        contiguous != NULL && (same_process || (place->is_exportable &&
                                                device->kind->export_buffer(place, offer->handle)))
            ? SKIFF_OFFER_EXPORTED
            : SKIFF_OFFER_PRIVATE;
}
