/* Remote keys: packing a region's description, and making use of one at a peer. */
#include "rma.h"

#include <uct/wireup/wireup.h>

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    KEY_MAGIC = 0x6b6b5300 + SKIFF_WIRE_VERSION
};

static uint64_t checksum_of(const struct ucp_region_description *region)
{
    return skiff_checksum(region, offsetof(struct ucp_region_description, checksum));
}

ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h memh, void **rkey_buffer_p,
                           size_t *size_p)
{
    struct ucp_region_description *region;
    struct stat status;

    if (memh == NULL || memh->key == 0) {
        return ucp_refuse("cannot pack a key for memory that is not mapped");
    }
    region = malloc(sizeof(*region));
    if (region == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *region = (struct ucp_region_description){.magic = KEY_MAGIC,
                                              .access = memh->access,
                                              .key = memh->key,
                                              .length = memh->length,
                                              .pid_namespace = context->pid_namespace,
                                              .pid = getpid(),
                                              .fd = -1};
    if (memh->fd >= 0 && fstat(memh->fd, &status) == 0) {
        region->fd = memh->fd;
        region->inode = status.st_ino;
    }
    skiff_offer_make(&region->offer, &memh->place, memh->address, false);
    region->checksum = checksum_of(region);
    *rkey_buffer_p = region;
    *size_p = sizeof(*region);
    return UCS_OK;
}

ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *buffer_size_p)
{
    if (ucp_field(params, UCP_MEMH_PACK_PARAM_FIELD_FLAGS, flags, 0) & UCP_MEMH_PACK_FLAG_EXPORT) {
        ucs_error("exported memory handles are not supported: they need an RDMA device");
        return UCS_ERR_UNSUPPORTED;
    }
    return ucp_rkey_pack(memh != NULL ? memh->context : NULL, memh, buffer_p, buffer_size_p);
}

void ucp_rkey_buffer_release(void *rkey_buffer)
{
    free(rkey_buffer);
}

void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params)
{
    (void)params;
    free(buffer);
}

/* Only the inode is trusted to say that the pid and the descriptor still mean that memory. */
static void *map_allocation(const struct ucp_region_description *region)
{
    char path[64];
    struct stat status;
    void *mapping = NULL;
    int fd = -1;

    snprintf(path, sizeof(path), "/proc/%d/fd/%d", region->pid, region->fd);
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
        (fd = open(path, O_RDWR | O_CLOEXEC)) >= 0 && fcntl(fd, F_GET_SEALS) > 0 &&
        fstat(fd, &status) == 0 && status.st_ino == region->inode) {
        mapping = skiff_shared_map(fd, region->length);
    }
    skiff_close(&fd);
    return mapping;
}

/* Only the kernel's word counts: pids repeat in other namespaces and on other hosts. */
static pid_t pid_of_peer(struct ucp_ep *ep)
{
    pid_t pid = 0;

    ucp_enter(ep->worker);
    if (ep->transport == &skiff_self_transport) {
        pid = getpid();
    } else if (ep->transport == &skiff_shm_transport) {
        pid = ep->is_up ? ep->link->shm.pid : skiff_neighbour_pid(ep->key.peer);
    }
    ucp_leave(ep->worker);
    return pid;
}

ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p)
{
    struct ucp_rkey rkey = {.worker = ep->worker, .lender = ep->key};
    struct ucp_region_description *region = &rkey.region;

    if (rkey_buffer == NULL) {
        return ucp_refuse("the packed remote key is NULL");
    }
    memcpy(&region->magic, rkey_buffer, sizeof(region->magic));
    if (region->magic == KEY_MAGIC) {
        memcpy(region, rkey_buffer, sizeof(*region));
    }
    if (region->magic != KEY_MAGIC || region->checksum != checksum_of(region)) {
        return ucp_refuse(
            "the remote key is damaged, cut short, or not from this release of Skiff");
    }
    *rkey_p = malloc(sizeof(rkey));
    if (*rkey_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    rkey.shares_pids = region->pid_namespace == ep->worker->context->pid_namespace;
    if (rkey.shares_pids && region->offer.kind == SKIFF_OFFER_HOST &&
        (region->pid == getpid() || region->fd >= 0) && region->pid == pid_of_peer(ep)) {
        if (region->pid == getpid()) {
            rkey.mapping = (char *)(uintptr_t)region->offer.address;
        } else {
            rkey.mapping = map_allocation(region);
            rkey.owns_mapping = rkey.mapping != NULL;
        }
    }
    **rkey_p = rkey;
    return UCS_OK;
}

void ucp_rkey_destroy(ucp_rkey_h rkey)
{
    if (rkey != NULL && rkey->owns_mapping) {
        munmap(rkey->mapping, rkey->region.length);
    }
    free(rkey);
}

ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p)
{
    if (rkey->mapping == NULL) {
        return UCS_ERR_UNREACHABLE;
    }
    if (!ucp_range_is_within(raddr, 1, rkey->region.offer.address, rkey->region.length)) {
        return UCS_ERR_INVALID_ADDR;
    }
    *addr_p = rkey->mapping + (raddr - rkey->region.offer.address);
    return UCS_OK;
}

ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params, int *result)
{
    (void)worker;
    if (rkey1 == NULL || rkey2 == NULL || params == NULL || params->field_mask != 0 ||
        result == NULL) {
        return ucp_refuse("ucp_rkey_compare needs two keys, an empty field mask and a result");
    }
    *result = memcmp(&rkey1->region, &rkey2->region, sizeof(rkey1->region));
    return UCS_OK;
}
