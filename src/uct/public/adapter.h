/*
 * The public UCT interface, as an adapter over ports and links. An interface is a port, an active
 * message is a frame whose type is its id, and all endpoints between two interfaces share a link,
 * which stays until either interface closes.
 *
 * The service thread never stands in for these ports, so the worker's lock serves for all of them.
 */
#ifndef SKIFF_UCT_ADAPTER_H
#define SKIFF_UCT_ADAPTER_H

#include <uct/api/uct.h>
#include <uct/settings.h>

#include <ucs/debug/log_def.h>

#define uct_refuse(...) (ucs_error(__VA_ARGS__), UCS_ERR_INVALID_PARAM)

/* The table of operations dictates arguments that this adapter has no use for. */
#define UNUSED __attribute__((unused))

enum {
    UCT_IOV_MAX = 16
};

enum {
    UCT_MESSAGE_MAX = 16384 - 8 /* half of the smallest ring */
};

/* A domain has no state of its own, so it also serves as its component. */
struct uct_md {
    const char *name;
    enum skiff_path path;
    uct_device_type_t device_type;
    double latency;
    double bandwidth;
};

struct uct_iface_config {
    struct skiff_tcp_settings tcp;
};

struct worker {
    uct_worker_t super;
    struct skiff_lock lock;
    ucs_list_link_t ifaces;
};

struct iface {
    uct_iface_t super;
    struct worker *worker;
    const struct uct_md *md;
    struct skiff_port port; /* the owner of a link is set once the link is up */
    struct skiff_net_devices devices;
    unsigned progress_flags;
    bool is_polling;
    struct {
        uct_am_callback_t call;
        void *arg;
    } handlers[UCT_AM_ID_MAX];
    uct_error_handler_t error_handler;
    void *error_argument;
    ucs_list_link_t eps;
    ucs_list_link_t waiting_eps; /* those with pending requests, or with a failure to report */
    struct ep *served_ep;        /* the one whose pending request is running */
    ucs_list_link_t in_worker;
};

struct ep {
    uct_ep_t super;
    struct skiff_link *link; /* NULL unless the status is UCS_OK */
    ucs_status_t status;
    ucs_list_link_t pending;
    ucs_list_link_t in_iface;
    ucs_list_link_t in_waiting; /* empty when on no list */
};

static inline struct iface *iface_of(uct_iface_h handle)
{
    return ucs_derived_of(handle, struct iface);
}

/* Takes the worker's lock. */
static inline struct iface *iface_enter(uct_iface_h handle)
{
    skiff_lock_enter(&iface_of(handle)->worker->lock);
    return iface_of(handle);
}

static inline void iface_leave(struct iface *iface)
{
    skiff_lock_leave(&iface->worker->lock);
}

/* Hands what the link holds to the kernel. Returns whether all of it went. */
static inline bool link_drain(struct skiff_link *link)
{
    if (skiff_link_holds_frames(link)) {
        link->transport->flush(link);
    }
    return !skiff_link_holds_frames(link);
}

/* iface.c */
ucs_status_t uct_iface_find_peer(const struct iface *iface, const void *packed,
                                 struct skiff_address *peer);

/* progress.c */
unsigned uct_iface_poll(uct_iface_h handle);
void uct_iface_enable(uct_iface_h handle, unsigned flags);
void uct_iface_disable(uct_iface_h handle, unsigned flags);
ucs_status_t uct_iface_drain(uct_iface_h handle, unsigned flags, uct_completion_t *comp);

/* ep.c */
ucs_status_t uct_ep_send_short(uct_ep_h handle, uint8_t id, uint64_t header, const void *payload,
                               unsigned length);
ucs_status_t uct_ep_send_iov(uct_ep_h handle, uint8_t id, const uct_iov_t *iov, size_t count);
ssize_t uct_ep_send_packed(uct_ep_h handle, uint8_t id, uct_pack_callback_t pack, void *arg,
                           unsigned flags);
ucs_status_t uct_ep_send(uct_ep_h handle, uint8_t id, const void *header, unsigned header_length,
                         const uct_iov_t *iov, size_t count, unsigned flags,
                         uct_completion_t *comp);
ucs_status_t uct_ep_drain(uct_ep_h handle, unsigned flags, uct_completion_t *comp);
ucs_status_t uct_ep_queue(uct_ep_h handle, uct_pending_req_t *request, unsigned flags);
void uct_ep_purge(uct_ep_h handle, uct_pending_purge_callback_t purge, void *arg);

/* Closes a link that is lost or never came up, and fails its endpoints. */
void uct_eps_lose_link(struct iface *iface, struct skiff_link *link);

/* Runs pending requests and error handlers. Returns how many got anywhere. */
unsigned uct_eps_serve(struct iface *iface);

#endif
