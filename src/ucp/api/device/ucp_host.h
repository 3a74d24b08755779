/* The host's side of operations that a GPU kernel starts (UCP_FEATURE_DEVICE). */
#ifndef UCP_HOST_H_
#define UCP_HOST_H_

#include <ucp/api/ucp_def.h>

#include <sys/types.h>

BEGIN_C_DECLS

enum ucp_device_mem_list_elem_field {
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_MEMH = UCS_BIT(0),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_RKEY = UCS_BIT(1),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_LOCAL_ADDR = UCS_BIT(2),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_REMOTE_ADDR = UCS_BIT(3),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_LENGTH = UCS_BIT(4),
    UCP_DEVICE_MEM_LIST_ELEM_FIELD_EP = UCS_BIT(5)
};

/* One region: local (memh, local_addr) or a peer's (ep, rkey, remote_addr). */
typedef struct ucp_device_mem_list_elem {
    uint64_t field_mask; /* enum ucp_device_mem_list_elem_field */
    ucp_mem_h memh;
    void *local_addr;
    size_t length;
    uint64_t remote_addr;
    ucp_rkey_h rkey;
    ucp_ep_h ep;
} ucp_device_mem_list_elem_t;

enum ucp_device_mem_list_params_field {
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENTS = UCS_BIT(0),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_ELEMENT_SIZE = UCS_BIT(1),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_NUM_ELEMENTS = UCS_BIT(2),
    UCP_DEVICE_MEM_LIST_PARAMS_FIELD_WORKER = UCS_BIT(3)
};

typedef struct ucp_device_mem_list_params {
    uint64_t field_mask; /* enum ucp_device_mem_list_params_field */
    size_t element_size; /* sizeof(ucp_device_mem_list_elem_t) */
    size_t num_elements;
    ucp_worker_h worker;
    const ucp_device_mem_list_elem_t *elements;
} ucp_device_mem_list_params_t;

/* These make a list of regions, for a kernel to name by index. */
ucs_status_t ucp_device_local_mem_list_create(const ucp_device_mem_list_params_t *params,
                                              ucp_device_local_mem_list_h *mem_list_h);
ucs_status_t ucp_device_remote_mem_list_create(const ucp_device_mem_list_params_t *params,
                                               ucp_device_remote_mem_list_h *mem_list_h);

/* The number of regions in a list of either kind. */
uint32_t ucp_device_get_mem_list_length(const void *mem_list_h);

/* Frees a list of either kind. */
void ucp_device_mem_list_release(void *mem_list_h);

enum ucp_device_counter_params_field {
    UCP_DEVICE_COUNTER_PARAMS_FIELD_MEM_TYPE = UCS_BIT(0),
    UCP_DEVICE_COUNTER_PARAMS_FIELD_MEMH = UCS_BIT(1)
};

/* Where a counter lives. Either field saves detecting it. */
typedef struct ucp_device_counter_params {
    uint64_t field_mask; /* enum ucp_device_counter_params_field */
    ucs_memory_type_t mem_type;
    ucp_mem_h memh;
} ucp_device_counter_params_t;

/* Zeroes a counter that peers' kernels will add to. ucp_context_query() tells its size. */
ucs_status_t ucp_device_counter_init(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                     void *counter_ptr);

/* The counter's present value. */
uint64_t ucp_device_counter_read(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                 void *counter_ptr);

END_C_DECLS

#endif
