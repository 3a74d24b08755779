/* A UCT interface: its table of operations, its life, its abilities and its address. */
#include "adapter.h"

#include <uct/wireup/wireup.h>

#include <stdlib.h>
#include <string.h>

/* As wide as a register, it reads right as a status, a length or a pointer. */
static intptr_t unsupported(void)
{
    return UCS_ERR_UNSUPPORTED;
}

#define LACKS(_slot) ._slot = (__typeof__(operations._slot))(void (*)(void))unsupported

/* A link keeps its order, so a fence has nothing to wait for. */
static ucs_status_t fence_ep(uct_ep_h ep UNUSED, unsigned flags UNUSED)
{
    return UCS_OK;
}

static ucs_status_t fence_iface(uct_iface_h iface UNUSED, unsigned flags UNUSED)
{
    return UCS_OK;
}

static const uct_iface_ops_t operations = {
    .ep_am_short = uct_ep_send_short,
    .ep_am_short_iov = uct_ep_send_iov,
    .ep_am_bcopy = uct_ep_send_packed,
    .ep_am_zcopy = uct_ep_send,
    .ep_pending_add = uct_ep_queue,
    .ep_pending_purge = uct_ep_purge,
    .ep_flush = uct_ep_drain,
    .ep_fence = fence_ep,
    .ep_create = uct_ep_create,
    .ep_destroy = uct_ep_destroy,
    .ep_get_address = uct_ep_get_address,
    .ep_connect_to_ep = uct_ep_connect_to_ep,
    .iface_flush = uct_iface_drain,
    .iface_fence = fence_iface,
    .iface_progress_enable = uct_iface_enable,
    .iface_progress_disable = uct_iface_disable,
    .iface_progress = uct_iface_poll,
    .iface_close = uct_iface_close,
    .iface_query = uct_iface_query,
    .iface_get_device_address = uct_iface_get_device_address,
    .iface_get_address = uct_iface_get_address,
    .iface_is_reachable = uct_iface_is_reachable,
    /* clang-format off */
    LACKS(ep_put_short), LACKS(ep_put_bcopy), LACKS(ep_put_zcopy),
    LACKS(ep_get_short), LACKS(ep_get_bcopy), LACKS(ep_get_zcopy),
    LACKS(ep_atomic_cswap32), LACKS(ep_atomic32_post), LACKS(ep_atomic32_fetch),
    LACKS(ep_atomic_cswap64), LACKS(ep_atomic64_post), LACKS(ep_atomic64_fetch),
    LACKS(ep_tag_eager_short), LACKS(ep_tag_eager_bcopy), LACKS(ep_tag_eager_zcopy),
    LACKS(ep_tag_rndv_zcopy), LACKS(ep_tag_rndv_cancel), LACKS(ep_tag_rndv_request),
    LACKS(iface_tag_recv_zcopy), LACKS(iface_tag_recv_cancel),
    LACKS(ep_check), LACKS(ep_connect), LACKS(ep_disconnect), LACKS(cm_ep_conn_notify),
    LACKS(iface_accept), LACKS(iface_reject), LACKS(iface_event_fd_get), LACKS(iface_event_arm),
    /* clang-format on */
};

static ucs_status_t find_device(struct iface *iface, const char *tl_name, const char *dev_name)
{
    const ucs_config_allow_list_t only = {{(char **)&dev_name, 1, 0}, UCS_CONFIG_ALLOW_LIST_ALLOW};
    const bool is_tcp = iface->md->path == SKIFF_PATH_TCP;
    const ucs_status_t status = is_tcp ? skiff_net_devices_find(&only, &iface->devices) : UCS_OK;

    if (status == UCS_OK &&
        (strcmp(tl_name, iface->md->name) != 0 ||
         (is_tcp ? iface->devices.count == 0 : strcmp(dev_name, "memory") != 0))) {
        ucs_error("memory domain %s has no device %s/%s", iface->md->name, tl_name, dev_name);
        return UCS_ERR_NO_DEVICE;
    }
    return status;
}

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface_p)
{
    const uint64_t required = UCT_IFACE_PARAM_FIELD_OPEN_MODE | UCT_IFACE_PARAM_FIELD_DEVICE;
    struct skiff_port_settings settings = {.paths = md->path};
    struct iface *iface;
    ucs_status_t status;

    if ((params->field_mask & required) != required ||
        params->open_mode != UCT_IFACE_OPEN_MODE_DEVICE || params->mode.device.tl_name == NULL ||
        params->mode.device.dev_name == NULL || config == NULL) {
        return uct_refuse("uct_iface_open needs UCT_IFACE_OPEN_MODE_DEVICE, a device and a "
                          "configuration");
    }
    iface = calloc(1, sizeof(*iface));
    if (iface == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    iface->super.ops = operations;
    iface->worker = ucs_derived_of(worker, struct worker);
    iface->md = md;
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER) {
        iface->error_handler = params->err_handler;
    }
    if (params->field_mask & UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG) {
        iface->error_argument = params->err_handler_arg;
    }
    ucs_list_head_init(&iface->eps);
    ucs_list_head_init(&iface->waiting_eps);
    settings.devices = &iface->devices;
    if ((status = find_device(iface, params->mode.device.tl_name, params->mode.device.dev_name)) !=
            UCS_OK ||
        (status = skiff_tcp_settings_apply(&config->tcp, &settings)) != UCS_OK ||
        (status = skiff_port_open(&iface->port, &settings)) != UCS_OK) {
        free(iface);
        return status;
    }
    *iface_p = &iface->super;
    iface_enter(*iface_p);
    ucs_list_add_tail(&iface->worker->ifaces, &iface->in_worker);
    iface_leave(iface);
    return UCS_OK;
}

void uct_iface_close(uct_iface_h handle)
{
    struct iface *iface = iface_enter(handle);

    while (!ucs_list_is_empty(&iface->eps)) {
        uct_ep_destroy(&ucs_list_head(&iface->eps, struct ep, in_iface)->super);
    }
    ucs_list_del(&iface->in_worker);
    iface_leave(iface);
    /* A forked child has neither the port's sockets nor its shared memory. */
    if (iface->port.fork_generation == skiff_fork_generation) {
        skiff_port_close(&iface->port);
        free(iface);
    }
}

/* Open MPI takes a peer's address to be as long as its own, so the length never varies. */
static size_t address_size(const struct iface *iface)
{
    const struct skiff_address longest = {
        .route_count = iface->md->path == SKIFF_PATH_TCP ? SKIFF_ROUTES_MAX : 0};

    return skiff_address_size(&longest);
}

ucs_status_t uct_iface_query(uct_iface_h handle, uct_iface_attr_t *attr)
{
    const struct iface *iface = iface_of(handle);

    *attr = (uct_iface_attr_t){
        .cap.am = {.max_short = UCT_MESSAGE_MAX,
                   .max_bcopy = UCT_MESSAGE_MAX,
                   .max_zcopy = UCT_MESSAGE_MAX,
                   .opt_zcopy_align = 1,
                   .align_mtu = 1,
                   .max_hdr = UCT_MESSAGE_MAX,
                   .max_iov = UCT_IOV_MAX},
        .cap.flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY | UCT_IFACE_FLAG_AM_ZCOPY |
                     UCT_IFACE_FLAG_PENDING | UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE |
                     UCT_IFACE_FLAG_CONNECT_TO_IFACE | UCT_IFACE_FLAG_CONNECT_TO_EP |
                     UCT_IFACE_FLAG_CB_SYNC |
                     (iface->md->path == SKIFF_PATH_TCP ? UCT_IFACE_FLAG_INTER_NODE : 0),
        .iface_addr_len = address_size(iface),
        .ep_addr_len = address_size(iface),
        .overhead = iface->md->latency / 2,
        .bandwidth.shared = iface->md->bandwidth,
        .latency.c = iface->md->latency,
        .max_num_eps = SIZE_MAX,
        .dev_num_paths = 1,
        .ctl_device = UCS_SYS_DEVICE_ID_UNKNOWN};
    return UCS_OK;
}

ucs_status_t uct_iface_get_device_address(uct_iface_h handle UNUSED,
                                          uct_device_addr_t *address UNUSED)
{
    return UCS_OK;
}

ucs_status_t uct_iface_get_address(uct_iface_h handle, uct_iface_addr_t *address)
{
    memset(address, 0, address_size(iface_of(handle)));
    skiff_address_pack(&iface_of(handle)->port.address, address);
    return UCS_OK;
}

ucs_status_t uct_iface_find_peer(const struct iface *iface, const void *packed,
                                 struct skiff_address *peer)
{
    const ucs_status_t status = packed == NULL ? uct_refuse("the peer's address is NULL")
                                               : skiff_address_unpack(packed, peer);

    return status == UCS_OK && skiff_link_foresee(&iface->port, peer, false) == NULL
               ? UCS_ERR_UNREACHABLE
               : status;
}

int uct_iface_is_reachable(uct_iface_h handle, const uct_device_addr_t *dev_addr UNUSED,
                           const uct_iface_addr_t *iface_addr)
{
    struct skiff_address peer;

    return uct_iface_find_peer(iface_of(handle), iface_addr, &peer) == UCS_OK;
}

ucs_status_t uct_iface_set_am_handler(uct_iface_h handle, uint8_t id, uct_am_callback_t handler,
                                      void *arg, uint32_t flags UNUSED)
{
    struct iface *iface;

    if (id >= UCT_AM_ID_MAX) {
        return uct_refuse("active message id %u is not below %lu", id, UCT_AM_ID_MAX);
    }
    iface = iface_enter(handle);
    iface->handlers[id].call = handler;
    iface->handlers[id].arg = arg;
    iface_leave(iface);
    return UCS_OK;
}
