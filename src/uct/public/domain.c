/* UCT's components and memory domains: their names, settings and devices. */
#include "adapter.h"

#include <stdlib.h>
#include <string.h>

static struct uct_md domains[] = {
    {"self", SKIFF_PATH_SELF, UCT_DEVICE_TYPE_SELF, 20e-9, 20e9},
    {"posix", SKIFF_PATH_SHM, UCT_DEVICE_TYPE_SHM, 100e-9, 10e9},
    {"tcp", SKIFF_PATH_TCP, UCT_DEVICE_TYPE_NET, 10e-6, 1e9},
};

enum {
    DOMAIN_COUNT = ucs_static_array_size(domains)
};

const char *uct_device_type_names[] = {[UCT_DEVICE_TYPE_NET] = "network",
                                       [UCT_DEVICE_TYPE_SHM] = "intra-node",
                                       [UCT_DEVICE_TYPE_ACC] = "accelerator",
                                       [UCT_DEVICE_TYPE_SELF] = "loopback"};

ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *count_p)
{
    *components_p = calloc(DOMAIN_COUNT, sizeof(**components_p));
    if (*components_p == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    for (unsigned i = 0; i < DOMAIN_COUNT; i++) {
        (*components_p)[i] = (uct_component_h)&domains[i];
    }
    *count_p = DOMAIN_COUNT;
    return UCS_OK;
}

void uct_release_component_list(uct_component_h *components)
{
    free(components);
}

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *attr)
{
    const char *name = ((uct_md_h)component)->name;

    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_NAME) {
        snprintf(attr->name, sizeof(attr->name), "%s", name);
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT) {
        attr->md_resource_count = 1;
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES) {
        snprintf(attr->md_resources->md_name, UCT_MD_NAME_MAX, "%s", name);
    }
    if (attr->field_mask & UCT_COMPONENT_ATTR_FIELD_FLAGS) {
        attr->flags = 0;
    }
    return UCS_OK;
}

/* Domains have no settings, but programs expect something to release. */
ucs_status_t uct_md_config_read(uct_component_h component UNUSED, const char *env_prefix UNUSED,
                                const char *filename UNUSED, uct_md_config_t **config_p)
{
    *config_p = malloc(1);
    return *config_p == NULL ? UCS_ERR_NO_MEMORY : UCS_OK;
}

ucs_status_t uct_md_iface_config_read(uct_md_h md, const char *tl_name, const char *env_prefix,
                                      const char *filename UNUSED, uct_iface_config_t **config_p)
{
    const bool has_prefix = env_prefix != NULL && env_prefix[0] != '\0';
    ucs_status_t status = UCS_OK;
    char *prefix;

    if (tl_name == NULL || strcmp(tl_name, md->name) != 0) {
        ucs_error("the only transport of memory domain %s is %s", md->name, md->name);
        return UCS_ERR_NO_DEVICE;
    }
    *config_p = calloc(1, sizeof(**config_p));
    if (*config_p == NULL || asprintf(&prefix, "%s%s" UCS_DEFAULT_ENV_PREFIX,
                                      has_prefix ? env_prefix : "", has_prefix ? "_" : "") < 0) {
        free(*config_p);
        return UCS_ERR_NO_MEMORY;
    }
    status = ucs_config_parser_fill_opts(&(*config_p)->tcp, skiff_tcp_settings, prefix, 0);
    free(prefix);
    if (status != UCS_OK) {
        free(*config_p);
    }
    return status;
}

/* No setting owns memory. */
void uct_config_release(void *config)
{
    free(config);
}

ucs_status_t uct_md_open(uct_component_h component, const char *md_name,
                         const uct_md_config_t *config UNUSED, uct_md_h *md_p)
{
    uct_md_h md = (uct_md_h)component;

    if (md_name == NULL || strcmp(md_name, md->name) != 0) {
        ucs_error("the only memory domain of component %s is %s", md->name, md->name);
        return UCS_ERR_NO_DEVICE;
    }
    *md_p = md;
    return UCS_OK;
}

void uct_md_close(uct_md_h md UNUSED)
{
}

ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *attr)
{
    *attr = (uct_md_attr_t){.cap = {.max_reg = SIZE_MAX,
                                    .flags = UCT_MD_FLAG_REG,
                                    .reg_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST),
                                    .access_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST)}};
    snprintf(attr->component_name, sizeof(attr->component_name), "%s", md->name);
    memset(&attr->local_cpus, 0xff, sizeof(attr->local_cpus));
    return UCS_OK;
}

ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources_p,
                                       unsigned *count_p)
{
    struct skiff_net_devices devices = {.count = 1, .list[0].name = "memory"};
    const ucs_status_t status =
        md->path == SKIFF_PATH_TCP ? skiff_net_devices_find(NULL, &devices) : UCS_OK;
    uct_tl_resource_desc_t *resources;

    if (status != UCS_OK) {
        return status;
    }
    *resources_p = resources = calloc(SKIFF_ROUTES_MAX, sizeof(*resources));
    if (resources == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    *count_p = 0;
    /* A network interface is found once for each of its addresses. */
    for (unsigned i = 0; i < devices.count; i++) {
        uct_tl_resource_desc_t *place = resources;

        while (place < resources + *count_p && strcmp(place->dev_name, devices.list[i].name) != 0) {
            place++;
        }
        *count_p += place == resources + *count_p;
        snprintf(place->tl_name, sizeof(place->tl_name), "%s", md->name);
        memcpy(place->dev_name, devices.list[i].name, IF_NAMESIZE);
        place->dev_type = md->device_type;
        place->sys_device = UCS_SYS_DEVICE_ID_UNKNOWN;
    }
    return UCS_OK;
}

void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources)
{
    free(resources);
}

/* There is nothing to record about a range, so the handle just names the domain. */
ucs_status_t uct_md_mem_reg(uct_md_h md, void *address, size_t length, unsigned flags UNUSED,
                            uct_mem_h *memh_p)
{
    if (address == NULL || length == 0) {
        return uct_refuse("uct_md_mem_reg needs an address and a length");
    }
    *memh_p = md;
    return UCS_OK;
}

static ucs_status_t check_handle(uct_md_h md, uct_mem_h memh)
{
    return memh == md ? UCS_OK : uct_refuse("%p was not registered with %s", memh, md->name);
}

ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memh)
{
    return check_handle(md, memh);
}

/* No domain sets UCT_MD_FLAG_NEED_RKEY, so a packed key is rkey_packed_size, 0, bytes long. */
ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *packed UNUSED)
{
    return check_handle(md, memh);
}

ucs_status_t uct_rkey_unpack(uct_component_h component, const void *packed UNUSED,
                             uct_rkey_bundle_t *bundle)
{
    *bundle = (uct_rkey_bundle_t){.handle = component};
    return UCS_OK;
}

ucs_status_t uct_rkey_release(uct_component_h component, const uct_rkey_bundle_t *bundle)
{
    return bundle->handle == component ? UCS_OK
                                       : uct_refuse("the key was not unpacked by this component");
}
