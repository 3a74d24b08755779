/* The strict libfabric's entry points: what it offers, and the objects that it opens. */
#include "strict.h"

#include <dlfcn.h>
#include <string.h>

#define PINNED (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

static const struct personality personalities[] = {
    {"verbs", PINNED, 64, 8, .can_wait = true},
    {"efa", PINNED, 0, 8, .reorders = true},
    {"cxi", FI_MR_ENDPOINT | FI_MR_ALLOCATED, 192, 4, .can_wait = true},
};

const struct personality *personality;

static void *library;
static struct fi_ops_fabric real_fabric, strict_fabric;
static struct fi_ops_domain real_domain, strict_domain;
static struct fi_ops real_domain_fid, strict_domain_fid;

#define REAL(function) ((__typeof__(function) *)dlsym(library, #function))

__attribute__((constructor)) static void load(void)
{
    const char *name = getenv("SKIFF_TEST_FABRIC");

    for (size_t i = 0; name != NULL && i < sizeof(personalities) / sizeof(*personalities); i++) {
        if (strcmp(name, personalities[i].name) == 0)
            personality = &personalities[i];
    }
    DEMAND(personality != NULL, "SKIFF_TEST_FABRIC is verbs, efa or cxi");
    name = getenv("SKIFF_TEST_LIBFABRIC");
    DEMAND(name != NULL && (library = dlopen(name, RTLD_NOW)) != NULL,
           "SKIFF_TEST_LIBFABRIC names the real library");
}

uint32_t fi_version(void)
{
    return REAL(fi_version)();
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return REAL(fi_dupinfo)(info);
}

void fi_freeinfo(struct fi_info *info)
{
    REAL(fi_freeinfo)(info);
}

const char *fi_strerror(int error)
{
    return REAL(fi_strerror)(error);
}

/* A copy that asks the real provider only for what it has. */
static struct fi_info *relaxed(const struct fi_info *info)
{
    struct fi_info *copy = fi_dupinfo(info);

    copy->caps &= ~FI_HMEM;
    copy->mode = 0;
    copy->domain_attr->mr_mode = 0;
    copy->domain_attr->mr_key_size = 0;
    return copy;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **offers)
{
    const int mr_mode = personality->mr_mode | (hints->caps & FI_HMEM ? FI_MR_HMEM : 0);
    struct fi_info *plain = relaxed(hints);
    int error = -FI_ENODATA;

    if ((hints->domain_attr->mr_mode & mr_mode) == mr_mode && (hints->mode & FI_CONTEXT2))
        error = REAL(fi_getinfo)(version, node, service, flags, plain, offers);
    fi_freeinfo(plain);
    for (struct fi_info *offer = error == 0 ? *offers : NULL; offer != NULL; offer = offer->next) {
        offer->caps |= hints->caps & FI_HMEM;
        offer->mode = FI_CONTEXT2;
        offer->domain_attr->mr_mode = mr_mode;
        offer->domain_attr->mr_key_size = personality->key_size;
        offer->ep_attr->max_msg_size = STRICT_MAX_MESSAGE;
        if (offer->tx_attr->inject_size > personality->inject_size)
            offer->tx_attr->inject_size = personality->inject_size;
    }
    return error;
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context)
{
    struct fi_info *plain = relaxed(info);
    const int error = real_domain.endpoint(domain, plain, endpoint, domain->fid.context);

    (void)context;
    fi_freeinfo(plain);
    if (error == 0)
        strict_wrap_endpoint(*endpoint);
    return error;
}

static int open_completions(struct fid_domain *domain, struct fi_cq_attr *attributes,
                            struct fid_cq **queue, void *context)
{
    const int error = attributes->wait_obj != FI_WAIT_NONE && !personality->can_wait
                          ? -FI_ENOSYS
                          : real_domain.cq_open(domain, attributes, queue, context);

    DEMAND(attributes->format == FI_CQ_FORMAT_MSG, "completions have the format that it knows");
    if (error == 0)
        strict_wrap_completions(*queue);
    return error;
}

static int close_domain(struct fid *domain)
{
    struct strict_domain *state = domain->context;

    DEMAND(state->regions == 0, "every registration is closed before its domain");
    free(state);
    return real_domain_fid.close(domain);
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context)
{
    struct strict_domain *state = calloc(1, sizeof(*state));
    struct fi_info *plain = relaxed(info);
    const int error = real_fabric.domain(fabric, plain, domain, state);

    (void)context;
    fi_freeinfo(plain);
    if (error != 0) {
        free(state);
        return error;
    }
    state->has_gpu = info->caps & FI_HMEM;
    if (real_domain.size == 0) {
        strict_domain = real_domain = *(*domain)->ops;
        strict_domain.endpoint = open_endpoint;
        strict_domain.cq_open = open_completions;
        strict_domain_fid = real_domain_fid = *(*domain)->fid.ops;
        strict_domain_fid.close = close_domain;
    }
    (*domain)->ops = &strict_domain;
    (*domain)->fid.ops = &strict_domain_fid;
    strict_wrap_registration(*domain);
    return 0;
}

int fi_fabric(struct fi_fabric_attr *attributes, struct fid_fabric **fabric, void *context)
{
    const int error = REAL(fi_fabric)(attributes, fabric, context);

    if (error != 0)
        return error;
    if (real_fabric.size == 0) {
        strict_fabric = real_fabric = *(*fabric)->ops;
        strict_fabric.domain = open_domain;
    }
    (*fabric)->ops = &strict_fabric;
    return 0;
}
