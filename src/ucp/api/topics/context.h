/* Versions, settings and contexts: what a program sets up first. */
#ifndef UCP_TOPICS_CONTEXT_H_
#define UCP_TOPICS_CONTEXT_H_

#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>
#include <ucs/type/thread_mode.h>

#include <stdio.h>

BEGIN_C_DECLS

/* The version of the library that is loaded, as numbers and as "major.minor.release". */
void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number);
const char *ucp_get_version_string(void);

enum ucp_lib_attr_field {
    UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL = UCS_BIT(0)
};

typedef struct ucp_lib_attr {
    uint64_t field_mask; /* enum ucp_lib_attr_field */
    ucs_thread_mode_t max_thread_level;
} ucp_lib_attr_t;

/* Tells what the library can do, before any context exists. */
ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr);

/*
 * Reads the settings from ucx.conf and the environment. With an env_prefix, UCX_PREFIX_NAME wins
 * over UCX_NAME. Both env_prefix and filename may be NULL.
 */
ucs_status_t ucp_config_read(const char *env_prefix, const char *filename, ucp_config_t **config_p);

/* Changes one setting. Its name has no UCX_ in front. */
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value);

/* Prints the settings as UCX_NAME=value lines. */
void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title,
                      ucs_config_print_flags_t print_flags);

/* Frees the settings. Contexts made from them do not need them. */
void ucp_config_release(ucp_config_t *config);

/* The kinds of operation that a context will be used for. */
enum ucp_feature {
    UCP_FEATURE_TAG = UCS_BIT(0),           /* tagged messages */
    UCP_FEATURE_RMA = UCS_BIT(1),           /* put and get */
    UCP_FEATURE_AMO32 = UCS_BIT(2),         /* 32-bit atomics */
    UCP_FEATURE_AMO64 = UCS_BIT(3),         /* 64-bit atomics */
    UCP_FEATURE_WAKEUP = UCS_BIT(4),        /* sleeping until an event */
    UCP_FEATURE_STREAM = UCS_BIT(5),        /* byte streams */
    UCP_FEATURE_AM = UCS_BIT(6),            /* active messages */
    UCP_FEATURE_EXPORTED_MEMH = UCS_BIT(7), /* sharing memory handles */
    UCP_FEATURE_DEVICE = UCS_BIT(8)         /* operations that a GPU kernel starts */
};

enum ucp_params_field {
    UCP_PARAM_FIELD_FEATURES = UCS_BIT(0),
    UCP_PARAM_FIELD_REQUEST_SIZE = UCS_BIT(1),
    UCP_PARAM_FIELD_REQUEST_INIT = UCS_BIT(2),
    UCP_PARAM_FIELD_REQUEST_CLEANUP = UCS_BIT(3),
    UCP_PARAM_FIELD_TAG_SENDER_MASK = UCS_BIT(4),
    UCP_PARAM_FIELD_MT_WORKERS_SHARED = UCS_BIT(5),
    UCP_PARAM_FIELD_ESTIMATED_NUM_EPS = UCS_BIT(6),
    UCP_PARAM_FIELD_ESTIMATED_NUM_PPN = UCS_BIT(7),
    UCP_PARAM_FIELD_NAME = UCS_BIT(8),
    UCP_PARAM_FIELD_NODE_LOCAL_ID = UCS_BIT(9)
};

typedef struct ucp_params {
    uint64_t field_mask; /* enum ucp_params_field */
    uint64_t features;   /* enum ucp_feature; required */
    size_t request_size; /* bytes for the user at each request pointer */
    ucp_request_init_callback_t request_init;
    ucp_request_cleanup_callback_t request_cleanup;
    uint64_t tag_sender_mask; /* hint: the tag bits that identify a sender */
    int mt_workers_shared;    /* nonzero if the workers run on several threads */
    size_t estimated_num_eps; /* hint: endpoints to come */
    size_t estimated_num_ppn; /* hint: processes on each host */
    const char *name;         /* for diagnostics */
    size_t node_local_id;     /* hint: this process's rank on its host */
} ucp_params_t;

/* ucp_init() with the interface version spelt out, for callers that use dlsym(). */
ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p);

/* Makes a context. With a NULL config it reads the settings itself. */
static inline ucs_status_t ucp_init(const ucp_params_t *params, const ucp_config_t *config,
                                    ucp_context_h *context_p)
{
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context_p);
}

/* Frees a context. Destroy its workers and unmap its memory first. */
void ucp_cleanup(ucp_context_h context);

enum ucp_context_attr_field {
    UCP_ATTR_FIELD_REQUEST_SIZE = UCS_BIT(0),
    UCP_ATTR_FIELD_THREAD_MODE = UCS_BIT(1),
    UCP_ATTR_FIELD_MEMORY_TYPES = UCS_BIT(2),
    UCP_ATTR_FIELD_NAME = UCS_BIT(3),
    UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE = UCS_BIT(4)
};

typedef struct ucp_context_attr {
    uint64_t field_mask; /* enum ucp_context_attr_field */
    size_t request_size; /* bytes needed before the pointer of a caller's own request */
    ucs_thread_mode_t thread_mode;
    uint64_t memory_types; /* UCS_BIT() of each ucs_memory_type_t that works */
    char name[UCP_ENTITY_NAME_MAX];
    size_t device_counter_size;
} ucp_context_attr_t;

/* Fills in the attributes that attr->field_mask names. */
ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attr);

/* Prints the context's transports and devices. */
void ucp_context_print_info(ucp_context_h context, FILE *stream);

END_C_DECLS

#endif
