/* Mapped memory, and the keys with which peers reach it. */
#ifndef UCP_TOPICS_MEMORY_H_
#define UCP_TOPICS_MEMORY_H_

#include <ucp/api/ucp_def.h>

#include <stdio.h>

BEGIN_C_DECLS

enum ucp_mem_map_params_field {
    UCP_MEM_MAP_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_MAP_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_MAP_PARAM_FIELD_FLAGS = UCS_BIT(2),
    UCP_MEM_MAP_PARAM_FIELD_PROT = UCS_BIT(3),
    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE = UCS_BIT(4),
    UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER = UCS_BIT(5)
};

/* For flags. */
enum {
    UCP_MEM_MAP_NONBLOCK = UCS_BIT(0),       /* hint: leave the pages until first use */
    UCP_MEM_MAP_ALLOCATE = UCS_BIT(1),       /* allocate the memory too */
    UCP_MEM_MAP_FIXED = UCS_BIT(2),          /* allocate exactly at address, a page boundary */
    UCP_MEM_MAP_SYMMETRIC_RKEY = UCS_BIT(3), /* hint: peers' keys should compare equal */
    UCP_MEM_MAP_LOCK = UCS_BIT(4)            /* hint: keep the pages resident */
};

/* For prot. The default is all four. */
enum {
    UCP_MEM_MAP_PROT_LOCAL_READ = UCS_BIT(0),
    UCP_MEM_MAP_PROT_LOCAL_WRITE = UCS_BIT(1),
    UCP_MEM_MAP_PROT_REMOTE_READ = UCS_BIT(8),
    UCP_MEM_MAP_PROT_REMOTE_WRITE = UCS_BIT(9)
};

typedef struct ucp_mem_map_params {
    uint64_t field_mask; /* enum ucp_mem_map_params_field */
    void *address;
    size_t length;
    unsigned flags;
    unsigned prot;
    ucs_memory_type_t memory_type;    /* detected if not given */
    const void *exported_memh_buffer; /* imports what UCP_MEMH_PACK_FLAG_EXPORT packed */
} ucp_mem_map_params_t;

/* Prepares a range of memory for transfers and remote access, or allocates such a range. */
ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p);

/* Ends a mapping that no operation is using, and frees the memory if the mapping allocated it. */
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h memh);

/* Tells the address, length and memory type of a mapping. */
ucs_status_t ucp_mem_query(ucp_mem_h memh, ucp_mem_attr_t *attr);

/* Prints how memory of a given "SIZE" or "SIZE,TYPE" would be allocated. */
void ucp_mem_print_info(const char *mem_spec, ucp_context_h context, FILE *stream);

typedef enum ucp_mem_advice {
    UCP_MADV_NORMAL,
    UCP_MADV_WILLNEED /* the range is about to be used */
} ucp_mem_advice_t;

enum ucp_mem_advise_params_field {
    UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS = UCS_BIT(0),
    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH = UCS_BIT(1),
    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE = UCS_BIT(2)
};

typedef struct ucp_mem_advise_params {
    uint64_t field_mask; /* enum ucp_mem_advise_params_field; all three are required */
    void *address;
    size_t length;
    ucp_mem_advice_t advice;
} ucp_mem_advise_params_t;

/* Gives a hint about part of a mapping. Its contents do not change. */
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h memh, ucp_mem_advise_params_t *params);

enum ucp_memh_pack_params_field {
    UCP_MEMH_PACK_PARAM_FIELD_FLAGS = UCS_BIT(0)
};

enum ucp_memh_pack_flags {
    UCP_MEMH_PACK_FLAG_EXPORT = UCS_BIT(0) /* for ucp_mem_map(), in place of a key */
};

typedef struct ucp_memh_pack_params {
    uint64_t field_mask; /* enum ucp_memh_pack_params_field */
    uint64_t flags;      /* enum ucp_memh_pack_flags */
} ucp_memh_pack_params_t;

/* Packs the key to a mapping into bytes to send to a peer. */
ucs_status_t ucp_memh_pack(ucp_mem_h memh, const ucp_memh_pack_params_t *params, void **buffer_p,
                           size_t *buffer_size_p);

typedef struct ucp_memh_buffer_release_params {
    uint64_t field_mask; /* 0 */
} ucp_memh_buffer_release_params_t;

/* Frees the bytes from ucp_memh_pack(). */
void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params);

/* Turns a peer's packed key into one for operations on ep. The bytes may be freed afterwards. */
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h ep, const void *rkey_buffer, ucp_rkey_h *rkey_p);

/* Gives a local pointer to the peer's address raddr, or an error if that memory is not shared. */
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t raddr, void **addr_p);

typedef struct ucp_rkey_compare_params {
    uint64_t field_mask; /* 0 */
} ucp_rkey_compare_params_t;

/* Orders two keys of one worker as strcmp() would. Equal keys can stand in for each other. */
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h rkey1, ucp_rkey_h rkey2,
                              const ucp_rkey_compare_params_t *params, int *result);

/* Frees a key, after its operations end and before its endpoint closes. */
void ucp_rkey_destroy(ucp_rkey_h rkey);

END_C_DECLS

#endif
