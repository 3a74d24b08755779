/*
 * Registering memory, and lending it to peers.
 *
 * A buffer is registered for one transfer, and a region for as long as it is mapped, so no
 * registration of ours can go stale. The hardware providers make that cheap with caches of their
 * own, which watch the address space.
 */
#include "parts.h"

#include <stdlib.h>

enum {
    KEY_TRIES = 8
};

/* Guards this list, and the lent regions of the fabrics on it. */
static pthread_mutex_t lenders_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(lenders);

/* A key that a stranger cannot guess, and that another registration is unlikely to have. */
static uint64_t choose_key(const struct fi_domain_attr *domain)
{
    uint64_t key = 0;

    if (!(domain->mr_mode & FI_MR_PROV_KEY)) {
        skiff_random(&key, sizeof(key));
    }
    return domain->mr_key_size - 1 < sizeof(key) - 1 ? key >> (64 - 8 * domain->mr_key_size)
                                                     : key >> 1;
}

struct fid_mr *fabric_register(struct skiff_fabric *fabric, const struct skiff_buffer *buffer,
                               uint64_t access)
{
    const struct fi_domain_attr *domain = fabric->info->domain_attr;
    struct skiff_device *device = buffer->place->device;
    const struct iovec range = {buffer->address, buffer->length};
    /* Later releases of libfabric have a longer structure. */
    union {
        char room[256];
        struct fi_mr_attr attributes;
    } wanted = {{0}};
    struct fid_mr *registration;
    int error = -FI_ENOKEY;

    /* Managed memory moves, so a network card cannot hold on to it. */
    if (device != NULL &&
        (!(fabric->info->caps & FI_HMEM) || buffer->place->type != UCS_MEMORY_TYPE_CUDA ||
         !device->kind->enter(device))) {
        return NULL;
    }
    wanted.attributes.mr_iov = &range;
    wanted.attributes.iov_count = 1;
    wanted.attributes.access = access;
    wanted.attributes.iface = device != NULL ? FI_HMEM_CUDA : FI_HMEM_SYSTEM;
    wanted.attributes.device.cuda = device != NULL ? device->ordinal : 0;
    for (int i = 0; i < KEY_TRIES && error == -FI_ENOKEY; i++) {
        wanted.attributes.requested_key = choose_key(domain);
        error = fi_mr_regattr(fabric->domain, &wanted.attributes, 0, &registration);
    }
    if (device != NULL) {
        device->kind->leave();
    }
    if (error == 0 && (domain->mr_mode & FI_MR_ENDPOINT) &&
        ((error = fi_mr_bind(registration, &fabric->endpoint->fid, 0)) != 0 ||
         (error = fi_mr_enable(registration)) != 0)) {
        fabric_close(&registration);
    }
    if (error != 0) {
        ucs_diag("cannot register %s memory with the fabric (%s); copying it instead",
                 ucs_memory_type_names[buffer->place->type], fabric_library.strerror(-error));
        return NULL;
    }
    return registration;
}

static struct skiff_loan *new_loan(struct skiff_fabric *fabric, const struct skiff_buffer *buffer,
                                   unsigned access)
{
    struct skiff_loan *loan = calloc(1, sizeof(*loan));

    if (loan == NULL) {
        return NULL;
    }
    loan->registration = fabric_register(fabric, buffer,
                                         (access & SKIFF_LOAN_READ ? FI_REMOTE_READ : 0) |
                                             (access & SKIFF_LOAN_WRITE ? FI_REMOTE_WRITE : 0));
    if (loan->registration == NULL) {
        free(loan);
        return NULL;
    }
    if (fabric->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR) {
        loan->address = (uintptr_t)buffer->address;
    }
    ucs_list_head_init(&loan->in_channel);
    return loan;
}

void fabric_end_loan(struct skiff_loan *loan)
{
    ucs_list_del(&loan->in_channel);
    fabric_close(&loan->registration);
    free(loan);
}

/* Their owners free them, and find nothing left to close. */
void fabric_end_loans(struct fabric_channel *channel)
{
    while (!ucs_list_is_empty(&channel->loans)) {
        struct skiff_loan *loan =
            ucs_list_extract_head(&channel->loans, struct skiff_loan, in_channel);

        ucs_list_head_init(&loan->in_channel);
        fabric_close(&loan->registration);
    }
}

/* A forked child must not touch its parent's fabrics. */
static void forget_lenders(void)
{
    lenders_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    ucs_list_head_init(&lenders);
}

__attribute__((constructor)) static void handle_forks(void)
{
    pthread_atfork(NULL, NULL, forget_lenders);
}

static struct skiff_loan *lend_region(struct skiff_fabric *fabric,
                                      const struct skiff_buffer *buffer, uint64_t region,
                                      unsigned access)
{
    struct skiff_loan *loan;

    pthread_mutex_lock(&lenders_lock);
    if (ucs_list_is_empty(&fabric->in_lenders)) {
        ucs_list_add_tail(&lenders, &fabric->in_lenders);
    }
    HASH_FIND(hh, fabric->lent_regions, &region, sizeof(region), loan);
    if (loan == NULL && (loan = new_loan(fabric, buffer, access)) != NULL) {
        loan->region = region;
        HASH_ADD(hh, fabric->lent_regions, region, sizeof(region), loan);
        if (loan->hh.tbl == NULL) {
            fabric_end_loan(loan);
            loan = NULL;
        }
    }
    pthread_mutex_unlock(&lenders_lock);
    return loan;
}

struct skiff_loan *fabric_lend(struct skiff_link *link, const struct skiff_buffer *buffer,
                               uint64_t region, unsigned access, struct skiff_offer *offer)
{
    struct fabric_channel *channel = link->channel;
    struct skiff_loan *loan = NULL;

    if (!channel->is_lost && region != 0) {
        loan = lend_region(channel->fabric, buffer, region, access);
    } else if (!channel->is_lost && (loan = new_loan(channel->fabric, buffer, access)) != NULL) {
        ucs_list_add_tail(&channel->loans, &loan->in_channel);
    }
    if (loan != NULL) {
        offer->kind = SKIFF_OFFER_LENT;
        offer->address = loan->address;
        offer->key = fi_mr_key(loan->registration);
    }
    return loan;
}

void skiff_fabric_recall(uint64_t region)
{
    struct skiff_fabric *fabric;
    struct skiff_loan *loan;

    pthread_mutex_lock(&lenders_lock);
    ucs_list_for_each(fabric, &lenders, in_lenders) {
        HASH_FIND(hh, fabric->lent_regions, &region, sizeof(region), loan);
        if (loan != NULL) {
            HASH_DELETE(hh, fabric->lent_regions, loan);
            fabric_end_loan(loan);
        }
    }
    pthread_mutex_unlock(&lenders_lock);
}

void fabric_recall_all(struct skiff_fabric *fabric)
{
    struct skiff_loan *loan;

    pthread_mutex_lock(&lenders_lock);
    ucs_list_del(&fabric->in_lenders);
    ucs_list_head_init(&fabric->in_lenders);
    loan = fabric->lent_regions;
    HASH_CLEAR(hh, fabric->lent_regions);
    while (loan != NULL) {
        struct skiff_loan *next = loan->hh.next;

        fabric_end_loan(loan);
        loan = next;
    }
    pthread_mutex_unlock(&lenders_lock);
}
