/*
 * UCT, the transport interface: active messages in host memory over self, posix and tcp.
 *
 * Each of the three components has one memory domain and one transport, under the same name.
 * One-sided operations, tag offload, events and connection managers belong to UCP here.
 */
#ifndef UCT_H
#define UCT_H

#include <ucs/async/async_fwd.h>
#include <ucs/memory/memory_type.h>
#include <ucs/type/thread_mode.h>
#include <uct/api/tl.h>
#include <uct/api/uct_def.h>
#include <uct/api/version.h>

#include <sched.h>
#include <stdio.h>

BEGIN_C_DECLS

/* Components and memory domains */

extern const char *uct_device_type_names[];

ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *count_p);
void uct_release_component_list(uct_component_h *components);
ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *attr);

/* The prefix may be NULL. Settings come from ucx.conf and the environment, never from filename. */
ucs_status_t uct_md_config_read(uct_component_h component, const char *env_prefix,
                                const char *filename, uct_md_config_t **config_p);
ucs_status_t uct_md_iface_config_read(uct_md_h md, const char *tl_name, const char *env_prefix,
                                      const char *filename, uct_iface_config_t **config_p);
void uct_config_release(void *config);

ucs_status_t uct_md_open(uct_component_h component, const char *md_name,
                         const uct_md_config_t *config, uct_md_h *md_p);
void uct_md_close(uct_md_h md);
ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *attr);
ucs_status_t uct_md_query_tl_resources(uct_md_h md, uct_tl_resource_desc_t **resources_p,
                                       unsigned *count_p);
void uct_release_tl_resource_list(uct_tl_resource_desc_t *resources);

/* Allowed but never needed: every send copies, so no page is pinned. */
ucs_status_t uct_md_mem_reg(uct_md_h md, void *address, size_t length, unsigned flags,
                            uct_mem_h *memh_p);
ucs_status_t uct_md_mem_dereg(uct_md_h md, uct_mem_h memh);

/* Workers and interfaces */

/* With UCS_THREAD_MODE_MULTI, any thread may use the worker's interfaces and endpoints. */
ucs_status_t uct_worker_create(ucs_async_context_t *async, ucs_thread_mode_t thread_mode,
                               uct_worker_h *worker_p);
void uct_worker_destroy(uct_worker_h worker);

ucs_status_t uct_iface_open(uct_md_h md, uct_worker_h worker, const uct_iface_params_t *params,
                            const uct_iface_config_t *config, uct_iface_h *iface_p);

/* Destroys the endpoints that are left. Not for use inside the interface's own callbacks. */
void uct_iface_close(uct_iface_h iface);
ucs_status_t uct_iface_query(uct_iface_h iface, uct_iface_attr_t *attr);

/* A device address is empty: the interface address says everything. */
ucs_status_t uct_iface_get_device_address(uct_iface_h iface, uct_device_addr_t *address);
ucs_status_t uct_iface_get_address(uct_iface_h iface, uct_iface_addr_t *address);
int uct_iface_is_reachable(uct_iface_h iface, const uct_device_addr_t *dev_addr,
                           const uct_iface_addr_t *iface_addr);

/* NULL removes the handler. A message that has none is dropped with a warning. */
ucs_status_t uct_iface_set_am_handler(uct_iface_h iface, uint8_t id, uct_am_callback_t handler,
                                      void *arg, uint32_t flags);

/* Polls the interfaces whose progress is enabled. Callbacks run only here and in the next call. */
static inline unsigned uct_worker_progress(uct_worker_h worker)
{
    return ucs_callbackq_dispatch(&worker->progress_q);
}

static inline unsigned uct_iface_progress(uct_iface_h iface)
{
    return iface->ops.iface_progress(iface);
}

static inline void uct_iface_progress_enable(uct_iface_h iface, unsigned flags)
{
    iface->ops.iface_progress_enable(iface, flags);
}

static inline void uct_iface_progress_disable(uct_iface_h iface, unsigned flags)
{
    iface->ops.iface_progress_disable(iface, flags);
}

/* UCS_INPROGRESS until all that was sent will arrive with no further call. comp must be NULL. */
static inline ucs_status_t uct_iface_flush(uct_iface_h iface, unsigned flags,
                                           uct_completion_t *comp)
{
    return iface->ops.iface_flush(iface, flags, comp);
}

static inline ucs_status_t uct_iface_fence(uct_iface_h iface, unsigned flags)
{
    return iface->ops.iface_fence(iface, flags);
}

static inline void uct_iface_release_desc(void *desc)
{
    uct_recv_desc_t *owner = ((uct_recv_desc_t **)desc)[-1];

    owner->cb(owner, desc);
}

/* Endpoints */

/* Connects in the background, given an interface address or else after uct_ep_connect_to_ep. */
ucs_status_t uct_ep_create(const uct_ep_params_t *params, uct_ep_h *ep_p);
void uct_ep_destroy(uct_ep_h ep);
ucs_status_t uct_ep_get_address(uct_ep_h ep, uct_ep_addr_t *address);
ucs_status_t uct_ep_connect_to_ep(uct_ep_h ep, const uct_device_addr_t *dev_addr,
                                  const uct_ep_addr_t *ep_addr);

/*
 * A send is complete when it returns. It gives UCS_ERR_NO_RESOURCE while the endpoint is
 * connecting, is full or has pending requests.
 */
static inline ucs_status_t uct_ep_am_short(uct_ep_h ep, uint8_t id, uint64_t header,
                                           const void *payload, unsigned length)
{
    return ep->iface->ops.ep_am_short(ep, id, header, payload, length);
}

static inline ucs_status_t uct_ep_am_short_iov(uct_ep_h ep, uint8_t id, const uct_iov_t *iov,
                                               size_t iovcnt)
{
    return ep->iface->ops.ep_am_short_iov(ep, id, iov, iovcnt);
}

static inline ssize_t uct_ep_am_bcopy(uct_ep_h ep, uint8_t id, uct_pack_callback_t pack, void *arg,
                                      unsigned flags)
{
    return ep->iface->ops.ep_am_bcopy(ep, id, pack, arg, flags);
}

static inline ucs_status_t uct_ep_am_zcopy(uct_ep_h ep, uint8_t id, const void *header,
                                           unsigned header_length, const uct_iov_t *iov,
                                           size_t iovcnt, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_am_zcopy(ep, id, header, header_length, iov, iovcnt, flags, comp);
}

/* Has the request called when there is room to send. UCS_ERR_BUSY if there is room now. */
static inline ucs_status_t uct_ep_pending_add(uct_ep_h ep, uct_pending_req_t *request,
                                              unsigned flags)
{
    return ep->iface->ops.ep_pending_add(ep, request, flags);
}

static inline void uct_ep_pending_purge(uct_ep_h ep, uct_pending_purge_callback_t purge, void *arg)
{
    ep->iface->ops.ep_pending_purge(ep, purge, arg);
}

/* As uct_iface_flush. With comp, an unfinished flush gives UCS_ERR_NO_RESOURCE, as a send does. */
static inline ucs_status_t uct_ep_flush(uct_ep_h ep, unsigned flags, uct_completion_t *comp)
{
    return ep->iface->ops.ep_flush(ep, flags, comp);
}

static inline ucs_status_t uct_ep_fence(uct_ep_h ep, unsigned flags)
{
    return ep->iface->ops.ep_fence(ep, flags);
}

/* No domain needs a remote key, so a packed one is empty. */

ucs_status_t uct_md_mkey_pack(uct_md_h md, uct_mem_h memh, void *packed);
ucs_status_t uct_rkey_unpack(uct_component_h component, const void *packed,
                             uct_rkey_bundle_t *bundle);
ucs_status_t uct_rkey_release(uct_component_h component, const uct_rkey_bundle_t *bundle);

/* One-sided operations, for programs that choose at run time. All give UCS_ERR_UNSUPPORTED. */

static inline ucs_status_t uct_ep_put_short(uct_ep_h ep, const void *buffer, unsigned length,
                                            uint64_t remote, uct_rkey_t rkey)
{
    return ep->iface->ops.ep_put_short(ep, buffer, length, remote, rkey);
}

static inline ssize_t uct_ep_put_bcopy(uct_ep_h ep, uct_pack_callback_t pack, void *arg,
                                       uint64_t remote, uct_rkey_t rkey)
{
    return ep->iface->ops.ep_put_bcopy(ep, pack, arg, remote, rkey);
}

static inline ucs_status_t uct_ep_put_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                                            uint64_t remote, uct_rkey_t rkey,
                                            uct_completion_t *comp)
{
    return ep->iface->ops.ep_put_zcopy(ep, iov, iovcnt, remote, rkey, comp);
}

static inline ucs_status_t uct_ep_get_bcopy(uct_ep_h ep, uct_unpack_callback_t unpack, void *arg,
                                            size_t length, uint64_t remote, uct_rkey_t rkey,
                                            uct_completion_t *comp)
{
    return ep->iface->ops.ep_get_bcopy(ep, unpack, arg, length, remote, rkey, comp);
}

static inline ucs_status_t uct_ep_get_zcopy(uct_ep_h ep, const uct_iov_t *iov, size_t iovcnt,
                                            uint64_t remote, uct_rkey_t rkey,
                                            uct_completion_t *comp)
{
    return ep->iface->ops.ep_get_zcopy(ep, iov, iovcnt, remote, rkey, comp);
}

static inline ucs_status_t uct_ep_atomic_cswap32(uct_ep_h ep, uint32_t compare, uint32_t swap,
                                                 uint64_t remote, uct_rkey_t rkey, uint32_t *result,
                                                 uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic_cswap32(ep, compare, swap, remote, rkey, result, comp);
}

static inline ucs_status_t uct_ep_atomic32_fetch(uct_ep_h ep, uct_atomic_op_t op, uint32_t value,
                                                 uint32_t *result, uint64_t remote, uct_rkey_t rkey,
                                                 uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic32_fetch(ep, op, value, result, remote, rkey, comp);
}

static inline ucs_status_t uct_ep_atomic_cswap64(uct_ep_h ep, uint64_t compare, uint64_t swap,
                                                 uint64_t remote, uct_rkey_t rkey, uint64_t *result,
                                                 uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic_cswap64(ep, compare, swap, remote, rkey, result, comp);
}

static inline ucs_status_t uct_ep_atomic64_fetch(uct_ep_h ep, uct_atomic_op_t op, uint64_t value,
                                                 uint64_t *result, uint64_t remote, uct_rkey_t rkey,
                                                 uct_completion_t *comp)
{
    return ep->iface->ops.ep_atomic64_fetch(ep, op, value, result, remote, rkey, comp);
}

END_C_DECLS

#endif
