/* The three objects at the heart of libucp: context, worker and endpoint. */
#ifndef SKIFF_UCP_CORE_H
#define SKIFF_UCP_CORE_H

#include <ucp/api/ucp.h>
#include <ucp/tag/match.h>
#include <uct/memory/copier.h>
#include <uct/port.h>

#include <ucs/debug/log_def.h>

/* Logs why an argument is refused, and yields the status for that. */
#define ucp_refuse(...)                                                                            \
    __extension__({                                                                                \
        ucs_error(__VA_ARGS__);                                                                    \
        UCS_ERR_INVALID_PARAM;                                                                     \
    })

/* An optional member of a structure with a field_mask. */
#define ucp_field(params, bit, member, fallback)                                                   \
    ((params)->field_mask & (bit) ? (params)->member : (fallback))

/* Calls a function of the user's, or of an operation, whose exact type is known elsewhere. */
typedef void (*ucp_any_function)(void);

enum {
    UCP_REGION_PAGES = 4096,
    UCP_REGIONS_PER_PAGE = 1024
};

struct ucp_context {
    uint64_t features;
    uint64_t memory_types;
    size_t request_size;
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    bool is_shared_by_threads;
    char name[UCP_ENTITY_NAME_MAX];
    char *env_prefix;
    uint64_t pid_namespace;
    atomic_uint worker_count;

    struct skiff_port_settings port_settings;
    struct skiff_net_devices devices;
    size_t rendezvous_from; /* UCS_MEMUNITS_AUTO leaves it to each path */
    size_t unexpected_budget;

    /* Mapped regions. Pages never move or go, so workers look keys up without the lock. */
    pthread_mutex_t regions_lock;
    struct ucp_mem *free_regions;
    size_t region_count;
    unsigned shared_allocations;
    struct ucp_mem *_Atomic region_pages[UCP_REGION_PAGES];
};

struct ucp_am_handler {
    ucp_any_function function;
    void *argument;
    uint32_t flags;
    bool is_old_style;
};

/* Requests that a peer can name. An id is a slot's index and how often it has been used. */
struct ucp_id_slot {
    struct ucp_request *request;
    uint32_t uses;
    uint32_t next_free;
};

enum {
    UCP_MESSAGE_CLASSES = 257
};

struct ucp_worker {
    struct skiff_port port;
    struct ucp_context *context;
    uint64_t features;
    struct ucp_request *spare_requests;
    struct ucp_request *spare_internal_requests;
    struct ucp_matcher matcher;
    bool is_polling; /* inside the loops over links and endpoints, which must not nest */
    bool is_serving; /* on the service thread, or closing: no code of the user's may run */
    bool has_unread_input;
    bool has_unpolled_work;
    bool expects_heartbeat; /* with error handling UCX's descriptor wakes now and then; UCXX needs
                               it */
    unsigned idle_polls;
    unsigned changes; /* counts requests that end and streams that become readable */
    uint64_t fences;

    /* What only the application's own call to ucp_worker_progress can hand over. */
    ucs_list_link_t completions;
    uint64_t completions_added;
    uint64_t completions_run;
    ucs_list_link_t active_messages;
    /*
     * One ucp_worker_progress handles only this sender's active messages. MPI_Win_start in MPICH
     * waits for a count of them to equal a number, and hangs if one call takes it past.
     */
    const void *am_sender;
    ucs_list_link_t alarms;        /* endpoints whose error handler is due */
    ucs_list_link_t conn_requests; /* not yet shown to their listener's handler */

    ucs_list_link_t busy_eps; /* with work that every poll carries on */
    ucs_list_link_t unflushed_eps;
    ucs_list_link_t held_eps;     /* whose peers were refused credit */
    ucs_list_link_t readable_eps; /* with stream data that no receive waits for */
    ucs_list_link_t eps;
    struct ucp_ep *eps_by_key;
    struct ucp_peer *peers;
    ucs_list_link_t listeners;

    ucs_list_link_t fetchable; /* messages whose senders should not wait for a receive */
    ucs_list_link_t kept;      /* messages that the user holds */
    size_t unexpected_bytes;
    size_t queued_am_bytes;
    struct ucp_recv_desc *spare_messages[UCP_MESSAGE_CLASSES];
    size_t spare_message_bytes;

    struct ucp_id_slot *ids;
    uint32_t id_count;
    uint32_t first_free_id; /* 1 + its index, or 0 */
    struct ucp_request_block *request_blocks;

    struct ucp_am_handler *am_handlers;
    size_t am_handler_count;
    size_t am_alignment;
    struct skiff_copier copier;
    char *packing_space; /* for one frame, once a datatype has needed it */

    ucs_thread_mode_t thread_mode;
    uint64_t client_id;
    int users_event_fd;
    char name[UCP_ENTITY_NAME_MAX];
};

struct ucp_ep {
    struct ucp_worker *worker;
    struct skiff_link *link; /* NULL before the first operation, and after the end */
    size_t inline_below;     /* a shorter message may go straight into the ring; 0 if none may */
    int64_t credit;          /* bytes that we may still send unasked */
    int64_t peers_credit;    /* what the peer may send before we renew its credit */
    int64_t peers_reserve;   /* and how much more it may send by then */
    ucs_status_t status;
    bool is_up;
    bool has_new_work; /* since a poll last began to work on it */
    bool is_held_back; /* the peer has refused credit */

    ucs_list_link_t sends;     /* requests that wait for the link, in order */
    ucs_list_link_t notes;     /* answers that wait for the link */
    ucs_list_link_t leaving;   /* sends whose last bytes the transport still holds */
    ucs_list_link_t pulls;     /* copies by cross-memory attach: our receives, and help */
    ucs_list_link_t copies;    /* by the transport, from or to what the peer has lent */
    ucs_list_link_t stagers;   /* sends that wait for staging memory on the GPU */
    ucs_list_link_t requests;  /* owns all that is under way, but for the next two lists */
    struct ucp_request *sink;  /* takes the MORE frames */
    unsigned last_flush_visit; /* sends between two polls are a burst */
    uint64_t stopped_at;       /* how much the peer had read when a wait for room last failed */
    float packing_costs[2];    /* nanoseconds a byte, straight into the ring and aside */
    unsigned packed_frames;
    unsigned gpu_sends;
    bool cannot_stage; /* the peer could not map our staging memory */

    /* When to nudge a peer that does not read what we wait on. */
    uint64_t urgent_position; /* 0 if nothing is urgent */
    uint64_t patience;
    uint64_t seen_consumed;
    uint64_t stalled_since;

    struct {
        ucs_list_link_t operations; /* owns puts, gets, atomics and flushes, in order */
        ucs_list_link_t deferred;   /* those that wait for a fence, or for the link */
        ucs_list_link_t shared;     /* copies that the target may help with */
        uint64_t fences;
        bool is_fenced;          /* a fence is under way */
        bool is_unconfirmed;     /* frames have left that only a flush can vouch for */
        bool keeps_to_link;      /* a fence relies on the link's order */
        ucs_status_t fault;      /* of the peer's operations here, until its next flush */
        ucs_status_t unreported; /* of operations of ours that the user does not follow */
    } rma;

    struct {
        ucs_list_link_t receives; /* owns them, in order */
        ucs_list_link_t waiting;  /* those with no data yet */
        ucs_list_link_t messages;
        ucs_status_t loss; /* of a receive that took bytes and then failed */
    } stream;

    /* Each is empty while the endpoint is not on that list of the worker's. */
    ucs_list_link_t in_busy;
    ucs_list_link_t in_unflushed;
    ucs_list_link_t in_held;
    ucs_list_link_t in_readable;
    ucs_list_link_t in_alarms;
    ucs_list_link_t in_worker;

    /* Life cycle: see core/ep_life.c. */
    bool is_users;  /* the user has the handle */
    bool is_closed; /* the user has given it up */
    bool peer_has_closed;
    bool is_winding_down; /* has failed, and waits until its buffers are free */
    bool is_purged;
    unsigned references; /* from messages that must answer their sender */
    struct ucp_request *close_request;
    struct skiff_link_key key;
    UT_hash_handle hh;
    bool is_listed;
    void *address; /* packed; NULL unless the user created the endpoint by one */

    const struct skiff_transport *transport; /* the likely one, until the link is up */
    struct sockaddr_storage *names;          /* local and remote, of a client or server */
    ucp_err_handling_mode_t error_mode;
    ucp_err_handler_cb_t error_handler;
    void *user_data;
    void *error_argument;
    char name[UCP_ENTITY_NAME_MAX];
};

/* Adds a link that is empty while it is on no list. */
static inline void ucp_list_join(ucs_list_link_t *list, ucs_list_link_t *link)
{
    if (ucs_list_is_empty(link)) {
        ucs_list_add_tail(list, link);
    }
}

static inline void ucp_list_leave(ucs_list_link_t *link)
{
    ucs_list_del(link);
    ucs_list_head_init(link);
}

static inline void ucp_enter(struct ucp_worker *worker)
{
    skiff_lock_enter(&worker->port.lock);
}

static inline void ucp_leave(struct ucp_worker *worker)
{
    skiff_lock_leave(&worker->port.lock);
}

/* One thread may hand in work while another sleeps on the worker. */
static inline void ucp_worker_stir(struct ucp_worker *worker)
{
    if (ucs_unlikely(worker->port.wake_fd >= 0) && !worker->is_polling) {
        skiff_port_wake(&worker->port);
    }
}

/* The worker has work for its next poll, or else for the service thread. */
static inline void ucp_worker_owe(struct ucp_worker *worker)
{
    worker->has_unpolled_work = true;
    skiff_port_owe(&worker->port);
    ucp_worker_stir(worker);
}

static inline void ucp_ep_make_busy(struct ucp_ep *ep)
{
    ucp_list_join(&ep->worker->busy_eps, &ep->in_busy);
    ep->has_new_work = true;
    ucp_worker_owe(ep->worker);
}

static inline bool ucp_ep_has_output(const struct ucp_ep *ep)
{
    return !ucs_list_is_empty(&ep->sends) || !ucs_list_is_empty(&ep->notes) ||
           !ucs_list_is_empty(&ep->leaving) || (ep->is_up && skiff_link_holds_frames(ep->link));
}

/* A flush of the worker has something to wait for here. */
static inline void ucp_ep_make_unflushed(struct ucp_ep *ep)
{
    ucp_list_join(&ep->worker->unflushed_eps, &ep->in_unflushed);
}

/* Something that kept the endpoint alive has gone. */
static inline void ucp_ep_may_end(struct ucp_ep *ep)
{
    if (ucs_unlikely(ep->peer_has_closed || ep->is_purged)) {
        ucp_ep_make_busy(ep);
    }
}

/* config.c */
ucs_status_t ucp_config_apply(const ucp_config_t *config, struct ucp_context *context);

/* context.c */
ucs_status_t ucp_lacks_feature(const char *call, const char *feature);
void ucp_set_name(char *name, const char *given, const void *object);

/* idle.c: called now and then, without the worker's lock, while polls find nothing. */
void ucp_idle(bool has_just_begun);

/* progress.c */
bool ucp_worker_serve(struct skiff_port *port);

/* wakeup.c */
ucs_status_t ucp_wakeup_open(struct ucp_worker *worker, const ucp_worker_params_t *params);
void ucp_wakeup_close(struct ucp_worker *worker);

/* ep.c */
struct ucp_ep *ucp_ep_new(struct ucp_worker *worker, const struct skiff_link_key *key);
struct ucp_ep *ucp_ep_find(struct ucp_worker *worker, struct skiff_link_key key);
void ucp_ep_free(struct ucp_ep *ep);
void ucp_eps_close(struct ucp_worker *worker);

/* Dials unless that has been done. A failure shows in ep->status. */
void ucp_ep_connect(struct ucp_ep *ep);

/* ep_life.c */
void ucp_ep_link_up(struct ucp_ep *ep);
void ucp_ep_take_news(struct skiff_link *link, enum skiff_link_state state);

/* Safe anywhere: the endpoint's operations end at the worker's next safe point. */
void ucp_ep_fail(struct ucp_ep *ep, ucs_status_t status);

/* At a safe point: fails the endpoint unless it has failed, and ends its link and operations. */
void ucp_ep_purge(struct ucp_ep *ep, ucs_status_t status);

/* At a safe point: ends what has failed or is no longer needed. False if that freed it. */
bool ucp_ep_review(struct ucp_ep *ep);

/* listener.c */
ucs_status_t ucp_check_sockaddr(const ucs_sock_addr_t *name);
void ucp_listener_take_request(struct skiff_link *link);
unsigned ucp_listener_call_handlers(struct ucp_worker *worker);
void ucp_listeners_close(struct ucp_worker *worker);

/* Frees the request, and fills in the local and the remote name. */
struct skiff_link *ucp_conn_request_accept(ucp_conn_request_h request, struct ucp_worker *worker,
                                           struct sockaddr_storage *names);

#endif
