/* UCT's handles, callbacks, constants and structures. */
#ifndef UCT_DEF_H
#define UCT_DEF_H

#include <ucs/config/types.h>
#include <ucs/datastruct/linear_func.h>
#include <ucs/stats/stats_fwd.h>
#include <ucs/sys/topo/base/topo.h>
#include <ucs/type/cpu_set.h>
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define UCT_COMPONENT_NAME_MAX   16
#define UCT_MD_NAME_MAX          16
#define UCT_TL_NAME_MAX          10
#define UCT_DEVICE_NAME_MAX      32
#define UCT_PENDING_REQ_PRIV_LEN 40
#define UCT_AM_ID_BITS           5
#define UCT_AM_ID_MAX            UCS_BIT(UCT_AM_ID_BITS)
#define UCT_MEM_HANDLE_NULL      NULL
#define UCT_INVALID_RKEY         UINTPTR_MAX

typedef struct uct_component *uct_component_h;
typedef struct uct_md *uct_md_h; /* a memory domain */
typedef struct uct_worker *uct_worker_h;
typedef struct uct_iface *uct_iface_h;
typedef struct uct_ep *uct_ep_h;
typedef void *uct_mem_h;
typedef uintptr_t uct_rkey_t;
typedef uint64_t uct_tag_t;

typedef struct uct_md_config uct_md_config_t;
typedef struct uct_iface_config uct_iface_config_t;
typedef struct uct_device_addr uct_device_addr_t;
typedef struct uct_iface_addr uct_iface_addr_t;
typedef struct uct_ep_addr uct_ep_addr_t;
typedef struct uct_ep_connect_params uct_ep_connect_params_t;
typedef struct uct_tag_context uct_tag_context_t;

/* Components, memory domains and their devices */

enum uct_component_attr_field {
    UCT_COMPONENT_ATTR_FIELD_NAME = UCS_BIT(0),
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT = UCS_BIT(1),
    UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES = UCS_BIT(2),
    UCT_COMPONENT_ATTR_FIELD_FLAGS = UCS_BIT(3)
};

typedef struct uct_md_resource_desc {
    char md_name[UCT_MD_NAME_MAX];
} uct_md_resource_desc_t;

typedef struct uct_component_attr {
    uint64_t field_mask;
    char name[UCT_COMPONENT_NAME_MAX];
    unsigned md_resource_count;
    uct_md_resource_desc_t *md_resources; /* the caller's array, of that many */
    uint64_t flags;
} uct_component_attr_t;

enum {
    UCT_MD_FLAG_ALLOC = UCS_BIT(0),
    UCT_MD_FLAG_REG = UCS_BIT(1),
    UCT_MD_FLAG_NEED_MEMH = UCS_BIT(2),
    UCT_MD_FLAG_NEED_RKEY = UCS_BIT(3)
};

typedef struct uct_md_attr {
    struct {
        uint64_t max_alloc;
        size_t max_reg;
        uint64_t flags; /* UCT_MD_FLAG_* */
        uint64_t reg_mem_types, detect_mem_types, alloc_mem_types, access_mem_types;
    } cap;
    ucs_linear_func_t reg_cost;
    char component_name[UCT_COMPONENT_NAME_MAX];
    size_t rkey_packed_size;
    ucs_cpu_set_t local_cpus;
} uct_md_attr_t;

enum uct_md_mem_flags {
    UCT_MD_MEM_ACCESS_REMOTE_PUT = UCS_BIT(5),
    UCT_MD_MEM_ACCESS_REMOTE_GET = UCS_BIT(6),
    UCT_MD_MEM_ACCESS_REMOTE_ATOMIC = UCS_BIT(7),
    UCT_MD_MEM_ACCESS_LOCAL_READ = UCS_BIT(8),
    UCT_MD_MEM_ACCESS_LOCAL_WRITE = UCS_BIT(9),
    UCT_MD_MEM_ACCESS_ALL = UCS_MASK(5) << 5,
    UCT_MD_MEM_ACCESS_RMA = UCT_MD_MEM_ACCESS_ALL - UCT_MD_MEM_ACCESS_REMOTE_ATOMIC
};

typedef struct uct_rkey_bundle {
    uct_rkey_t rkey;
    void *handle;
    void *type;
} uct_rkey_bundle_t;

typedef enum {
    UCT_DEVICE_TYPE_NET,
    UCT_DEVICE_TYPE_SHM,
    UCT_DEVICE_TYPE_ACC,
    UCT_DEVICE_TYPE_SELF,
    UCT_DEVICE_TYPE_LAST
} uct_device_type_t;

typedef struct uct_tl_resource_desc {
    char tl_name[UCT_TL_NAME_MAX];
    char dev_name[UCT_DEVICE_NAME_MAX];
    uct_device_type_t dev_type;
    ucs_sys_device_t sys_device;
} uct_tl_resource_desc_t;

/* A printf format and its arguments, which give "tcp/lo". */
#define UCT_TL_RESOURCE_DESC_FMT        "%s/%s"
#define UCT_TL_RESOURCE_DESC_ARG(_desc) (_desc)->tl_name, (_desc)->dev_name

/* Sending and receiving */

/* `count` items of `length` bytes, `stride` bytes apart. */
typedef struct uct_iov {
    void *buffer;
    size_t length;
    uct_mem_h memh;
    size_t stride;
    unsigned count;
} uct_iov_t;

/* Used only by a call that returns UCS_INPROGRESS. */
typedef struct uct_completion uct_completion_t;
typedef void (*uct_completion_callback_t)(uct_completion_t *self);
struct uct_completion {
    uct_completion_callback_t func;
    int count;
    ucs_status_t status;
};

/* Returns UCS_OK when done, UCS_INPROGRESS to go on, or an error to wait for more room. */
typedef struct uct_pending_req uct_pending_req_t;
typedef ucs_status_t (*uct_pending_callback_t)(uct_pending_req_t *self);
struct uct_pending_req {
    uct_pending_callback_t func;
    char priv[UCT_PENDING_REQ_PRIV_LEN];
};

typedef void (*uct_pending_purge_callback_t)(uct_pending_req_t *self, void *arg);
typedef size_t (*uct_pack_callback_t)(void *dest, void *arg); /* returns the bytes written */
typedef void (*uct_unpack_callback_t)(void *arg, const void *data, size_t length);
typedef ucs_status_t (*uct_error_handler_t)(void *arg, uct_ep_h ep, ucs_status_t status);

/* `data` is aligned to 8 bytes, and lasts until the handler returns UCS_OK. */
typedef ucs_status_t (*uct_am_callback_t)(void *arg, void *data, size_t length, unsigned flags);

enum uct_cb_param_flags {
    UCT_CB_PARAM_FLAG_DESC = UCS_BIT(0) /* the handler may keep the data; Skiff never sets it */
};

enum uct_cb_flags {
    UCT_CB_FLAG_ASYNC = UCS_BIT(2) /* allows a call from another thread; Skiff makes none */
};

enum uct_flush_flags {
    UCT_FLUSH_FLAG_LOCAL = 0,
    UCT_FLUSH_FLAG_CANCEL = UCS_BIT(0),
    UCT_FLUSH_FLAG_REMOTE = UCS_BIT(1)
};

enum uct_progress_types {
    UCT_PROGRESS_SEND = UCS_BIT(0),
    UCT_PROGRESS_RECV = UCS_BIT(1),
    UCT_PROGRESS_THREAD_SAFE = UCS_BIT(7)
};

typedef enum uct_atomic_op {
    UCT_ATOMIC_OP_ADD,
    UCT_ATOMIC_OP_AND,
    UCT_ATOMIC_OP_OR,
    UCT_ATOMIC_OP_XOR,
    UCT_ATOMIC_OP_SWAP,
    UCT_ATOMIC_OP_CSWAP,
    UCT_ATOMIC_OP_LAST
} uct_atomic_op_t;

/* Interfaces */

/* What Skiff's interfaces can do */
#define UCT_IFACE_FLAG_AM_SHORT               UCS_BIT(0)
#define UCT_IFACE_FLAG_AM_BCOPY               UCS_BIT(1)
#define UCT_IFACE_FLAG_AM_ZCOPY               UCS_BIT(2)
#define UCT_IFACE_FLAG_PENDING                UCS_BIT(3)
#define UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE UCS_BIT(38)
#define UCT_IFACE_FLAG_CONNECT_TO_IFACE       UCS_BIT(40)
#define UCT_IFACE_FLAG_CONNECT_TO_EP          UCS_BIT(41)
#define UCT_IFACE_FLAG_CB_SYNC                UCS_BIT(44)
#define UCT_IFACE_FLAG_INTER_NODE             UCS_BIT(54)

/* What programs also ask about */
#define UCT_IFACE_FLAG_PUT_SHORT     UCS_BIT(4)
#define UCT_IFACE_FLAG_PUT_BCOPY     UCS_BIT(5)
#define UCT_IFACE_FLAG_PUT_ZCOPY     UCS_BIT(6)
#define UCT_IFACE_FLAG_GET_SHORT     UCS_BIT(8)
#define UCT_IFACE_FLAG_GET_BCOPY     UCS_BIT(9)
#define UCT_IFACE_FLAG_GET_ZCOPY     UCS_BIT(10)
#define UCT_IFACE_FLAG_ATOMIC_CPU    UCS_BIT(30)
#define UCT_IFACE_FLAG_ATOMIC_DEVICE UCS_BIT(31)
#define UCT_IFACE_FLAG_CB_ASYNC      UCS_BIT(45)

typedef struct uct_ppn_bandwidth {
    double dedicated, shared; /* bytes per second */
} uct_ppn_bandwidth_t;

typedef struct uct_iface_attr {
    struct {
        struct {
            size_t max_short, max_bcopy, min_zcopy, max_zcopy, opt_zcopy_align, align_mtu, max_iov;
        } put, get;
        struct {
            size_t max_short, max_bcopy, min_zcopy, max_zcopy; /* headers included */
            size_t opt_zcopy_align, align_mtu, max_hdr, max_iov;
        } am;
        size_t reserved_for_tags[11];
        struct {
            uint64_t op_flags, fop_flags;
        } atomic32, atomic64;
        uint64_t flags; /* UCT_IFACE_FLAG_* */
        uint64_t event_flags;
    } cap;
    size_t device_addr_len, iface_addr_len, ep_addr_len;
    size_t max_conn_priv;
    struct sockaddr_storage listen_sockaddr;
    double overhead; /* this and the next two are rough figures for ranking transports */
    uct_ppn_bandwidth_t bandwidth;
    ucs_linear_func_t latency;
    uint8_t priority;
    size_t max_num_eps;
    unsigned dev_num_paths;
    ucs_sys_device_t ctl_device;
} uct_iface_attr_t;

enum uct_iface_open_mode {
    UCT_IFACE_OPEN_MODE_DEVICE = UCS_BIT(0)
};

enum uct_iface_params_field {
    UCT_IFACE_PARAM_FIELD_CPU_MASK = UCS_BIT(0),
    UCT_IFACE_PARAM_FIELD_OPEN_MODE = UCS_BIT(1),
    UCT_IFACE_PARAM_FIELD_DEVICE = UCS_BIT(2),
    UCT_IFACE_PARAM_FIELD_STATS_ROOT = UCS_BIT(4),
    UCT_IFACE_PARAM_FIELD_RX_HEADROOM = UCS_BIT(5),
    UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG = UCS_BIT(6),
    UCT_IFACE_PARAM_FIELD_ERR_HANDLER = UCS_BIT(7),
    UCT_IFACE_PARAM_FIELD_ERR_HANDLER_FLAGS = UCS_BIT(8)
};

/* The open mode and the device are required. Of the rest, only the error handler has an effect. */
typedef struct uct_iface_params {
    uint64_t field_mask;
    ucs_cpu_set_t cpu_mask;
    uint64_t open_mode;
    union {
        struct {
            const char *tl_name;
            const char *dev_name;
        } device;
        uint64_t reserved[5];
    } mode;
    ucs_stats_node_t *stats_root;
    size_t rx_headroom;
    void *err_handler_arg;
    uct_error_handler_t err_handler; /* runs once for each endpoint whose peer is lost */
    uint32_t err_handler_flags;
    uint64_t reserved[10];
} uct_iface_params_t;

/* Endpoints */

enum uct_ep_params_field {
    UCT_EP_PARAM_FIELD_IFACE = UCS_BIT(0),
    UCT_EP_PARAM_FIELD_USER_DATA = UCS_BIT(1),
    UCT_EP_PARAM_FIELD_DEV_ADDR = UCS_BIT(2),
    UCT_EP_PARAM_FIELD_IFACE_ADDR = UCS_BIT(3)
};

typedef struct uct_ep_params {
    uint64_t field_mask;
    uct_iface_h iface;
    void *user_data;
    const uct_device_addr_t *dev_addr;
    const uct_iface_addr_t *iface_addr;
    uint64_t reserved[15];
} uct_ep_params_t;

#endif
