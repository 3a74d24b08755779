/* Types that settings are parsed into, and the socket address that the APIs pass around. */
#ifndef UCS_CONFIG_TYPES_H
#define UCS_CONFIG_TYPES_H

#include <ucs/sys/compiler_def.h>

#include <sys/socket.h>

typedef enum {
    UCS_LOG_LEVEL_FATAL,
    UCS_LOG_LEVEL_ERROR,
    UCS_LOG_LEVEL_WARN,
    UCS_LOG_LEVEL_DIAG, /* something was adjusted or worked around */
    UCS_LOG_LEVEL_INFO,
    UCS_LOG_LEVEL_DEBUG,
    UCS_LOG_LEVEL_TRACE,
    UCS_LOG_LEVEL_TRACE_REQ,
    UCS_LOG_LEVEL_TRACE_DATA,
    UCS_LOG_LEVEL_TRACE_ASYNC,
    UCS_LOG_LEVEL_TRACE_FUNC,
    UCS_LOG_LEVEL_TRACE_POLL,
    UCS_LOG_LEVEL_LAST,
    UCS_LOG_LEVEL_PRINT /* shown at any level */
} ucs_log_level_t;

typedef struct ucs_log_component_config {
    ucs_log_level_t log_level;
    char name[16];
    const char *file_filter; /* a glob on the source file's name, or NULL for all */
} ucs_log_component_config_t;

typedef enum {
    UCS_ASYNC_MODE_SIGNAL,
    UCS_ASYNC_MODE_THREAD,
    UCS_ASYNC_MODE_THREAD_SPINLOCK = UCS_ASYNC_MODE_THREAD,
    UCS_ASYNC_MODE_THREAD_MUTEX,
    UCS_ASYNC_MODE_POLL,
    UCS_ASYNC_MODE_LAST
} ucs_async_mode_t;

typedef enum ucs_ternary_auto_value {
    UCS_NO,
    UCS_YES,
    UCS_TRY,
    UCS_AUTO,
    UCS_TERNARY_LAST
} ucs_ternary_auto_value_t;

typedef enum ucs_on_off_auto_value {
    UCS_CONFIG_OFF,
    UCS_CONFIG_ON,
    UCS_CONFIG_AUTO,
    UCS_CONFIG_ON_OFF_LAST
} ucs_on_off_auto_value_t;

typedef enum {
    UCS_CONFIG_PRINT_CONFIG = UCS_BIT(0),         /* NAME=value lines */
    UCS_CONFIG_PRINT_HEADER = UCS_BIT(1),         /* the table's title */
    UCS_CONFIG_PRINT_DOC = UCS_BIT(2),            /* each setting's description and syntax */
    UCS_CONFIG_PRINT_HIDDEN = UCS_BIT(3),         /* aliases too */
    UCS_CONFIG_PRINT_COMMENT_DEFAULT = UCS_BIT(4) /* comment out settings at their default */
} ucs_config_print_flags_t;

/* The field that a comma-separated setting fills. */
#define UCS_CONFIG_ARRAY_FIELD(_type, _items)                                                      \
    struct {                                                                                       \
        _type *_items;                                                                             \
        unsigned count;                                                                            \
        unsigned truncated;                                                                        \
    }
#define UCS_CONFIG_STRING_ARRAY_FIELD(_items) UCS_CONFIG_ARRAY_FIELD(char *, _items)

typedef UCS_CONFIG_STRING_ARRAY_FIELD(names) ucs_config_names_array_t;

typedef enum {
    UCS_CONFIG_ALLOW_LIST_ALLOW_ALL, /* "all": the array is empty */
    UCS_CONFIG_ALLOW_LIST_ALLOW,     /* "a,b" */
    UCS_CONFIG_ALLOW_LIST_NEGATE     /* "^a,b" */
} ucs_config_allow_list_mode_t;

typedef struct {
    ucs_config_names_array_t array;
    ucs_config_allow_list_mode_t mode;
} ucs_config_allow_list_t;

typedef struct ucs_sock_addr {
    const struct sockaddr *addr;
    socklen_t addrlen;
} ucs_sock_addr_t;

#endif
