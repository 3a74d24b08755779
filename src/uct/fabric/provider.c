/* Loading libfabric, and choosing one of its providers. */
#include "parts.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

struct fabric_library fabric_library;

static char load_error[256];

/* Some providers' libraries take over SIGSEGV, SIGINT and others as they are loaded. */
static void *open_keeping_signals(void)
{
    struct sigaction before[SIGSYS + 1];
    void *library;

    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &before[number]);
    }
    library = dlopen("libfabric.so.1", RTLD_NOW | RTLD_NODELETE);
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction after;
        Dl_info owner;

        /* The application may have set a handler of its own in the meantime. */
        if (sigaction(number, NULL, &after) == 0 && after.sa_handler != before[number].sa_handler &&
            dladdr((void *)after.sa_handler, &owner) != 0 &&
            (strstr(owner.dli_fname, "libinfinipath") || strstr(owner.dli_fname, "libpsm") ||
             strstr(owner.dli_fname, "libfabric"))) {
            sigaction(number, &before[number], NULL);
        }
    }
    return library;
}

static void load(void)
{
    void *library = open_keeping_signals();
    struct fabric_library *calls = &fabric_library;

    if (library == NULL || (calls->version = dlsym(library, "fi_version")) == NULL ||
        (calls->getinfo = dlsym(library, "fi_getinfo")) == NULL ||
        (calls->dupinfo = dlsym(library, "fi_dupinfo")) == NULL ||
        (calls->freeinfo = dlsym(library, "fi_freeinfo")) == NULL ||
        (calls->fabric = dlsym(library, "fi_fabric")) == NULL ||
        (calls->strerror = dlsym(library, "fi_strerror")) == NULL) {
        snprintf(load_error, sizeof(load_error), "%s", dlerror());
    }
}

/* Returns a list, or NULL. The modes are those that we can honour; a provider keeps what it needs.
 */
static struct fi_info *list_offers(uint64_t more_capabilities)
{
    const uint32_t version =
        ucs_min(fabric_library.version(), (uint32_t)FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION));
    struct fi_info *hints = fabric_library.dupinfo(NULL);
    struct fi_info *offers = NULL;

    if (hints == NULL) {
        return NULL;
    }
    hints->caps = FI_MSG | FI_RMA | FI_REMOTE_COMM | more_capabilities;
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->ep_attr->type = FI_EP_RDM;
    hints->ep_attr->max_msg_size = FABRIC_PACKET_BYTES;
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
    hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                  FI_MR_ENDPOINT | (more_capabilities & FI_HMEM ? FI_MR_HMEM : 0);
    hints->domain_attr->data_progress = hints->domain_attr->control_progress = FI_PROGRESS_MANUAL;
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    /* Any thread may unmap a region, and with that close its registration. */
    hints->domain_attr->threading = FI_THREAD_SAFE;
    if (fabric_library.getinfo(version, NULL, NULL, 0, hints, &offers) != 0) {
        offers = NULL;
    }
    fabric_library.freeinfo(hints);
    return offers;
}

/* A domain has its device's name, which some providers extend, as in rdmap0s6-rdm. */
static bool is_domain_of(const struct fi_info *offer, const char *device)
{
    const char *domain = offer->domain_attr->name;
    const size_t length = strlen(device);

    return strncmp(domain, device, length) == 0 &&
           (domain[length] == '\0' || domain[length] == '-');
}

static bool is_on_hardware(const struct fi_info *offer, const void *devices)
{
    const struct skiff_net_devices *ours = devices;
    bool found = false;

    for (unsigned i = 0; i < ours->rdma_count; i++) {
        found |= is_domain_of(offer, ours->rdma[i]);
    }
    return found;
}

static bool is_on_interface(const struct fi_info *offer, const void *devices)
{
    const struct skiff_net_devices *ours = devices;
    bool found = false;

    for (unsigned i = 0; i < ours->count; i++) {
        found |= is_domain_of(offer, ours->list[i].name);
    }
    return found;
}

static bool is_same_as(const struct fi_info *offer, const void *other)
{
    const struct fi_info *chosen = other;

    return strcmp(offer->fabric_attr->prov_name, chosen->fabric_attr->prov_name) == 0 &&
           strcmp(offer->domain_attr->name, chosen->domain_attr->name) == 0 &&
           offer->addr_format == chosen->addr_format &&
           offer->ep_attr->protocol == chosen->ep_attr->protocol;
}

/* libfabric lists the best first. Returns a copy, or NULL. */
static struct fi_info *first_offer(uint64_t more_capabilities,
                                   bool (*is_wanted)(const struct fi_info *, const void *),
                                   const void *argument)
{
    struct fi_info *offers = list_offers(more_capabilities);
    struct fi_info *offer = offers;

    while (offer != NULL &&
           (offer->domain_attr->mr_key_size > sizeof(uint64_t) || !is_wanted(offer, argument))) {
        offer = offer->next;
    }
    offer = offer != NULL ? fabric_library.dupinfo(offer) : NULL;
    if (offers != NULL) {
        fabric_library.freeinfo(offers);
    }
    return offer;
}

struct fi_info *fabric_choose(const struct skiff_port_settings *settings, const char **obstacle)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    struct fi_info *chosen = NULL;
    struct fi_info *with_gpu;

    pthread_once(&once, load);
    if (*load_error != '\0') {
        *obstacle = load_error;
        return NULL;
    }
    if (settings->devices->rdma_count != 0) {
        chosen = first_offer(0, is_on_hardware, settings->devices);
    }
    if (chosen == NULL && (settings->paths & SKIFF_PATH_SOFT_FABRIC)) {
        chosen = first_offer(0, is_on_interface, settings->devices);
    }
    if (chosen == NULL) {
        *obstacle = "libfabric has no provider for the devices in UCX_NET_DEVICES; check "
                    "FI_PROVIDER and `fi_info -t FI_EP_RDM`";
    } else if (skiff_memory_kind_of(UCS_MEMORY_TYPE_CUDA) != NULL &&
               (with_gpu = first_offer(FI_HMEM, is_same_as, chosen)) != NULL) {
        fabric_library.freeinfo(chosen);
        chosen = with_gpu;
    }
    return chosen;
}
