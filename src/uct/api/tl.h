/* The parts of UCT's objects that the inline calls of uct.h reach into. Their layouts are ABI. */
#ifndef UCT_TL_H
#define UCT_TL_H

#include <ucs/datastruct/callbackq.h>
#include <uct/api/uct_def.h>

/* uct.h names the arguments. A slot for something that Skiff lacks gives UCS_ERR_UNSUPPORTED. */
typedef struct uct_iface_ops {
    ucs_status_t (*ep_put_short)(uct_ep_h, const void *, unsigned, uint64_t, uct_rkey_t);
    ssize_t (*ep_put_bcopy)(uct_ep_h, uct_pack_callback_t, void *, uint64_t, uct_rkey_t);
    ucs_status_t (*ep_put_zcopy)(uct_ep_h, const uct_iov_t *, size_t, uint64_t, uct_rkey_t,
                                 uct_completion_t *);
    ucs_status_t (*ep_get_short)(uct_ep_h, void *, unsigned, uint64_t, uct_rkey_t);
    ucs_status_t (*ep_get_bcopy)(uct_ep_h, uct_unpack_callback_t, void *, size_t, uint64_t,
                                 uct_rkey_t, uct_completion_t *);
    ucs_status_t (*ep_get_zcopy)(uct_ep_h, const uct_iov_t *, size_t, uint64_t, uct_rkey_t,
                                 uct_completion_t *);

    ucs_status_t (*ep_am_short)(uct_ep_h, uint8_t, uint64_t, const void *, unsigned);
    ucs_status_t (*ep_am_short_iov)(uct_ep_h, uint8_t, const uct_iov_t *, size_t);
    ssize_t (*ep_am_bcopy)(uct_ep_h, uint8_t, uct_pack_callback_t, void *, unsigned);
    ucs_status_t (*ep_am_zcopy)(uct_ep_h, uint8_t, const void *, unsigned, const uct_iov_t *,
                                size_t, unsigned, uct_completion_t *);

    ucs_status_t (*ep_atomic_cswap64)(uct_ep_h, uint64_t, uint64_t, uint64_t, uct_rkey_t,
                                      uint64_t *, uct_completion_t *);
    ucs_status_t (*ep_atomic_cswap32)(uct_ep_h, uint32_t, uint32_t, uint64_t, uct_rkey_t,
                                      uint32_t *, uct_completion_t *);
    ucs_status_t (*ep_atomic32_post)(uct_ep_h, unsigned, uint32_t, uint64_t, uct_rkey_t);
    ucs_status_t (*ep_atomic64_post)(uct_ep_h, unsigned, uint64_t, uint64_t, uct_rkey_t);
    ucs_status_t (*ep_atomic32_fetch)(uct_ep_h, unsigned, uint32_t, uint32_t *, uint64_t,
                                      uct_rkey_t, uct_completion_t *);
    ucs_status_t (*ep_atomic64_fetch)(uct_ep_h, unsigned, uint64_t, uint64_t *, uint64_t,
                                      uct_rkey_t, uct_completion_t *);

    ucs_status_t (*ep_tag_eager_short)(uct_ep_h, uct_tag_t, const void *, size_t);
    ssize_t (*ep_tag_eager_bcopy)(uct_ep_h, uct_tag_t, uint64_t, uct_pack_callback_t, void *,
                                  unsigned);
    ucs_status_t (*ep_tag_eager_zcopy)(uct_ep_h, uct_tag_t, uint64_t, const uct_iov_t *, size_t,
                                       unsigned, uct_completion_t *);
    ucs_status_ptr_t (*ep_tag_rndv_zcopy)(uct_ep_h, uct_tag_t, const void *, unsigned,
                                          const uct_iov_t *, size_t, unsigned, uct_completion_t *);
    ucs_status_t (*ep_tag_rndv_cancel)(uct_ep_h, void *);
    ucs_status_t (*ep_tag_rndv_request)(uct_ep_h, uct_tag_t, const void *, unsigned, unsigned);
    ucs_status_t (*iface_tag_recv_zcopy)(uct_iface_h, uct_tag_t, uct_tag_t, const uct_iov_t *,
                                         size_t, uct_tag_context_t *);
    ucs_status_t (*iface_tag_recv_cancel)(uct_iface_h, uct_tag_context_t *, int);

    ucs_status_t (*ep_pending_add)(uct_ep_h, uct_pending_req_t *, unsigned);
    void (*ep_pending_purge)(uct_ep_h, uct_pending_purge_callback_t, void *);
    ucs_status_t (*ep_flush)(uct_ep_h, unsigned, uct_completion_t *);
    ucs_status_t (*ep_fence)(uct_ep_h, unsigned);
    ucs_status_t (*ep_check)(uct_ep_h, unsigned, uct_completion_t *);

    ucs_status_t (*ep_create)(const uct_ep_params_t *, uct_ep_h *);
    ucs_status_t (*ep_connect)(uct_ep_h, const uct_ep_connect_params_t *);
    ucs_status_t (*ep_disconnect)(uct_ep_h, unsigned);
    ucs_status_t (*cm_ep_conn_notify)(uct_ep_h);
    void (*ep_destroy)(uct_ep_h);
    ucs_status_t (*ep_get_address)(uct_ep_h, uct_ep_addr_t *);
    ucs_status_t (*ep_connect_to_ep)(uct_ep_h, const uct_device_addr_t *, const uct_ep_addr_t *);
    ucs_status_t (*iface_accept)(uct_iface_h, void *);
    ucs_status_t (*iface_reject)(uct_iface_h, void *);

    ucs_status_t (*iface_flush)(uct_iface_h, unsigned, uct_completion_t *);
    ucs_status_t (*iface_fence)(uct_iface_h, unsigned);
    void (*iface_progress_enable)(uct_iface_h, unsigned);
    void (*iface_progress_disable)(uct_iface_h, unsigned);
    unsigned (*iface_progress)(uct_iface_h);
    ucs_status_t (*iface_event_fd_get)(uct_iface_h, int *);
    ucs_status_t (*iface_event_arm)(uct_iface_h, unsigned);

    void (*iface_close)(uct_iface_h);
    ucs_status_t (*iface_query)(uct_iface_h, uct_iface_attr_t *);
    ucs_status_t (*iface_get_device_address)(uct_iface_h, uct_device_addr_t *);
    ucs_status_t (*iface_get_address)(uct_iface_h, uct_iface_addr_t *);
    int (*iface_is_reachable)(uct_iface_h, const uct_device_addr_t *, const uct_iface_addr_t *);
} uct_iface_ops_t;

typedef struct uct_worker {
    ucs_callbackq_t progress_q;
} uct_worker_t;

typedef struct uct_iface {
    uct_iface_ops_t ops;
} uct_iface_t;

typedef struct uct_ep {
    uct_iface_h iface;
} uct_ep_t;

/* Data that came with UCT_CB_PARAM_FLAG_DESC follows a pointer to one of these. */
typedef struct uct_recv_desc {
    void (*cb)(struct uct_recv_desc *self, void *desc);
} uct_recv_desc_t;

#endif
