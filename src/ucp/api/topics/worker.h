/* Workers: their addresses, making progress, and sleeping until there is some to make. */
#ifndef UCP_TOPICS_WORKER_H_
#define UCP_TOPICS_WORKER_H_

#include <ucp/api/ucp_def.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/thread_mode.h>

#include <stdio.h>

BEGIN_C_DECLS

enum ucp_worker_params_field {
    UCP_WORKER_PARAM_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_PARAM_FIELD_CPU_MASK = UCS_BIT(1),
    UCP_WORKER_PARAM_FIELD_EVENTS = UCS_BIT(2),
    UCP_WORKER_PARAM_FIELD_USER_DATA = UCS_BIT(3),
    UCP_WORKER_PARAM_FIELD_EVENT_FD = UCS_BIT(4),
    UCP_WORKER_PARAM_FIELD_FLAGS = UCS_BIT(5),
    UCP_WORKER_PARAM_FIELD_NAME = UCS_BIT(6),
    UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT = UCS_BIT(7),
    UCP_WORKER_PARAM_FIELD_CLIENT_ID = UCS_BIT(8)
};

typedef enum {
    UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK = UCS_BIT(0) /* no warning about unfreed requests */
} ucp_worker_flags_t;

typedef struct ucp_worker_params {
    uint64_t field_mask;           /* enum ucp_worker_params_field */
    ucs_thread_mode_t thread_mode; /* UCS_THREAD_MODE_MULTI if threads call in at once */
    ucs_cpu_set_t cpu_mask;        /* hint: where the worker will run */
    unsigned events;               /* ucp_wakeup_event_t */
    void *user_data;               /* reported in the events of event_fd */
    int event_fd;                  /* the caller's epoll set, in place of ucp_worker_get_efd() */
    uint64_t flags;                /* ucp_worker_flags_t */
    const char *name;              /* for diagnostics */
    size_t am_alignment;           /* of the data that active-message handlers get */
    uint64_t client_id;            /* for UCP_EP_PARAMS_FLAGS_SEND_CLIENT_ID */
} ucp_worker_params_t;

/* Makes a worker. Workers share no queue, so one for each thread needs no lock. */
ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker_p);

/* Frees a worker, with any endpoints that it still has. */
void ucp_worker_destroy(ucp_worker_h worker);

enum ucp_worker_attr_field {
    UCP_WORKER_ATTR_FIELD_THREAD_MODE = UCS_BIT(0),
    UCP_WORKER_ATTR_FIELD_ADDRESS = UCS_BIT(1),
    UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS = UCS_BIT(2),
    UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER = UCS_BIT(3),
    UCP_WORKER_ATTR_FIELD_NAME = UCS_BIT(4),
    UCP_WORKER_ATTR_FIELD_MAX_INFO_STRING = UCS_BIT(5)
};

typedef enum {
    UCP_WORKER_ADDRESS_FLAG_NET_ONLY = UCS_BIT(0) /* meant for peers on other hosts */
} ucp_worker_address_flags_t;

typedef struct ucp_worker_attr {
    uint64_t field_mask; /* enum ucp_worker_attr_field */
    ucs_thread_mode_t thread_mode;
    uint32_t address_flags; /* in: ucp_worker_address_flags_t */
    ucp_address_t *address; /* free it with ucp_worker_release_address() */
    size_t address_length;
    size_t max_am_header; /* the longest header of an active message */
    char name[UCP_ENTITY_NAME_MAX];
    size_t max_debug_string; /* the longest text from ucp_request_query() */
} ucp_worker_attr_t;

/* Fills in the attributes that attr->field_mask names: above all, the address to give to peers. */
ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr);

/* Frees an address that this worker gave out. The peers' copies stay good. */
void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address);

enum ucp_worker_address_attr_field {
    UCP_WORKER_ADDRESS_ATTR_FIELD_UID = UCS_BIT(0)
};

typedef struct ucp_worker_address_attr {
    uint64_t field_mask; /* enum ucp_worker_address_attr_field */
    uint64_t worker_uid;
} ucp_worker_address_attr_t;

/* Tells which worker an address leads to. */
ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr);

/* Prints a summary of the worker. */
void ucp_worker_print_info(ucp_worker_h worker, FILE *stream);

/*
 * Advances the worker's operations and runs their callbacks, without blocking. Returns 0 if there
 * was nothing to do. Never call it from a callback.
 */
unsigned ucp_worker_progress(ucp_worker_h worker);

/* Sleeps until there may be progress to make. Call ucp_worker_progress() until it gives 0 first. */
ucs_status_t ucp_worker_wait(ucp_worker_h worker);

/* Pauses in a loop that waits for a peer to write to address. It may return before the write. */
void ucp_worker_wait_mem(ucp_worker_h worker, void *address);

/* Gives a descriptor to poll in place of ucp_worker_wait(). It stays the worker's. */
ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd);

/*
 * Makes the descriptor report the next event: call it before each sleep. UCS_ERR_BUSY means that
 * events are waiting, so make progress and arm again.
 */
ucs_status_t ucp_worker_arm(ucp_worker_h worker);

/* Wakes the worker. Any thread may call this, in any thread mode. */
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

END_C_DECLS

#endif
