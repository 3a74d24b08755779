/* The strict libfabric's memory registration. */
#include "strict.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

static struct fi_ops_mr real_registration, strict_registration;

/* Where a network card would reach memory on the simulated GPU; NULL for any other. */
static char *find_on_gpu(const void *address, size_t length)
{
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*find)(uintptr_t, size_t, char **) = driver ? dlsym(driver, "skiff_sim_find_bytes") : NULL;
    char *bytes = NULL;

    if (find != NULL)
        find((uintptr_t)address, length, &bytes);
    if (driver != NULL)
        dlclose(driver);
    return bytes;
}

static bool is_mapped(const char *start, size_t length)
{
    const size_t into_page = (uintptr_t)start % (size_t)getpagesize();

    return msync((char *)start - into_page, length + into_page, MS_ASYNC) == 0;
}

static int close_region(struct fid *fid)
{
    struct strict_region *region = (struct strict_region *)fid;

    DEMAND(region->users == 0 || !region->domain->has_endpoint || region->is_bound,
           "a registration outlives the operations that use it");
    region->domain->regions--;
    region->domain->bound_regions -= region->is_bound;
    fi_close(&region->real->fid);
    free(region);
    return 0;
}

static int bind_region(struct fid *fid, struct fid *endpoint, uint64_t flags)
{
    struct strict_region *region = (struct strict_region *)fid;

    DEMAND((personality->mr_mode & FI_MR_ENDPOINT) && endpoint->context == region->domain &&
               flags == 0,
           "a registration is bound only under FI_MR_ENDPOINT, to its domain's endpoint");
    region->is_bound = true;
    region->domain->bound_regions++;
    return 0;
}

static int enable_region(struct fid *fid, int command, void *argument)
{
    struct strict_region *region = (struct strict_region *)fid;

    (void)argument;
    DEMAND(command == FI_ENABLE && region->is_bound, "a registration is bound, and then enabled");
    region->is_enabled = true;
    region->fid.key = fi_mr_key(region->real);
    return 0;
}

static int register_region(struct fid *domain, const struct fi_mr_attr *wanted, uint64_t flags,
                           struct fid_mr **registration)
{
    static struct fi_ops operations = {.size = sizeof(operations),
                                       .close = close_region,
                                       .bind = bind_region,
                                       .control = enable_region};
    static atomic_ushort serial;
    const char *limit = getenv("SKIFF_STRICT_PINNED");
    struct strict_domain *state = domain->context;
    struct iovec range = *wanted->mr_iov;
    char *start = range.iov_base;
    union {
        char room[256];
        struct fi_mr_attr attributes;
    } plain = {{0}};
    struct strict_region *region;
    struct fid_mr *real;
    int error;

    DEMAND(wanted->iov_count == 1 && range.iov_len != 0, "a registration has one range");
    DEMAND(wanted->iface == FI_HMEM_SYSTEM || state->has_gpu, "GPU memory needs FI_HMEM");
    DEMAND(personality->key_size == 8 || wanted->requested_key >> 8 * personality->key_size == 0,
           "a key fits in mr_key_size");
    if (wanted->iface != FI_HMEM_SYSTEM)
        range.iov_base = find_on_gpu(start, range.iov_len);
    else
        DEMAND(find_on_gpu(start, 1) == NULL, "GPU memory is registered as such");
    if (range.iov_base == NULL || !is_mapped(range.iov_base, range.iov_len))
        return -FI_EFAULT;
    if (limit != NULL && range.iov_len > strtoull(limit, NULL, 10))
        return -FI_ENOMEM;
    plain.attributes.mr_iov = &range;
    plain.attributes.iov_count = 1;
    plain.attributes.access = wanted->access;
    do {
        plain.attributes.requested_key = personality->mr_mode & FI_MR_PROV_KEY
                                             ? (uintptr_t)start << STRICT_KEY_SHIFT | serial++
                                             : wanted->requested_key;
        error = real_registration.regattr(domain, &plain.attributes, flags, &real);
    } while (error == -FI_ENOKEY && (personality->mr_mode & FI_MR_PROV_KEY));
    if (error != 0)
        return error;
    region = malloc(sizeof(*region));
    *region =
        (struct strict_region){.fid = {{FI_CLASS_MR, NULL, &operations}, region, FI_KEY_NOTAVAIL},
                               .real = real,
                               .domain = state,
                               .start = start,
                               .bytes = range.iov_base,
                               .length = range.iov_len,
                               .access = wanted->access,
                               .is_enabled = !(personality->mr_mode & FI_MR_ENDPOINT)};
    if (region->is_enabled)
        region->fid.key = fi_mr_key(real);
    state->regions++;
    *registration = &region->fid;
    return 0;
}

void strict_wrap_registration(struct fid_domain *domain)
{
    if (real_registration.size == 0) {
        real_registration = *domain->mr;
        strict_registration =
            (struct fi_ops_mr){.size = sizeof(strict_registration), .regattr = register_region};
    }
    domain->mr = &strict_registration;
}

void *strict_use(void *descriptor, const void *buffer, size_t length, uint64_t access)
{
    const struct strict_region *region = descriptor;
    const char *start = buffer;

    if (region == NULL) {
        DEMAND(!(personality->mr_mode & FI_MR_LOCAL), "a local buffer is registered");
        DEMAND(find_on_gpu(buffer, 1) == NULL, "a buffer on the GPU is registered");
        return (void *)buffer;
    }
    DEMAND(region->is_enabled && (region->access & access) == access && start >= region->start &&
               start + length <= region->start + region->length,
           "a registration is enabled, covers the buffer and allows the operation");
    return region->bytes + (start - region->start);
}
