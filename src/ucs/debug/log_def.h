/* Logging: macros that cost one comparison when their level is off, and the handler stack. */
#ifndef UCS_LOG_DEF_H
#define UCS_LOG_DEF_H

#include <ucs/config/global_opts.h>

#include <stdarg.h>

BEGIN_C_DECLS

/* Define this first to compile the more verbose levels out. */
#ifndef UCS_MAX_LOG_LEVEL
#define UCS_MAX_LOG_LEVEL UCS_LOG_LEVEL_LAST
#endif

#define ucs_log_component_is_enabled(_level, _component)                                           \
    ucs_unlikely((_level) <= UCS_MAX_LOG_LEVEL &&                                                  \
                 (_level) <= ((const ucs_log_component_config_t *)(_component))->log_level)
#define ucs_log_is_enabled(_level)                                                                 \
    ucs_log_component_is_enabled(_level, &ucs_global_opts.log_component)

#define ucs_log_component(_level, _component, ...)                                                 \
    (ucs_log_component_is_enabled(_level, _component)                                              \
         ? ucs_log_dispatch(__FILE__, __LINE__, __func__, (ucs_log_level_t)(_level), _component,   \
                            __VA_ARGS__)                                                           \
         : (void)0)
#define ucs_log(_level, ...) ucs_log_component(_level, &ucs_global_opts.log_component, __VA_ARGS__)

#define ucs_error(...)       ucs_log(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define ucs_warn(...)        ucs_log(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define ucs_diag(...)        ucs_log(UCS_LOG_LEVEL_DIAG, __VA_ARGS__)
#define ucs_info(...)        ucs_log(UCS_LOG_LEVEL_INFO, __VA_ARGS__)
#define ucs_debug(...)       ucs_log(UCS_LOG_LEVEL_DEBUG, __VA_ARGS__)
#define ucs_trace(...)       ucs_log(UCS_LOG_LEVEL_TRACE, __VA_ARGS__)
#define ucs_trace_req(...)   ucs_log(UCS_LOG_LEVEL_TRACE_REQ, __VA_ARGS__)
#define ucs_trace_data(...)  ucs_log(UCS_LOG_LEVEL_TRACE_DATA, __VA_ARGS__)
#define ucs_trace_async(...) ucs_log(UCS_LOG_LEVEL_TRACE_ASYNC, __VA_ARGS__)
#define ucs_trace_poll(...)  ucs_log(UCS_LOG_LEVEL_TRACE_POLL, __VA_ARGS__)

typedef enum {
    UCS_LOG_FUNC_RC_STOP,    /* the message is dealt with */
    UCS_LOG_FUNC_RC_CONTINUE /* pass it to the handler pushed before */
} ucs_log_func_rc_t;

typedef ucs_log_func_rc_t (*ucs_log_func_t)(const char *file, unsigned line, const char *function,
                                            ucs_log_level_t level,
                                            const ucs_log_component_config_t *component,
                                            const char *format, va_list args);

extern const char *ucs_log_level_names[];

/* Offers a message to the handlers, newest first. Any thread may call it; errno is kept. */
void ucs_log_dispatch(const char *file, unsigned line, const char *function, ucs_log_level_t level,
                      ucs_log_component_config_t *component, const char *format, ...)
    UCS_F_PRINTF(6, 7);

/* Writes to standard output or UCX_LOG_FILE. A repeated error or warning is only counted. */
ucs_log_func_rc_t ucs_log_default_handler(const char *file, unsigned line, const char *function,
                                          ucs_log_level_t level,
                                          const ucs_log_component_config_t *component,
                                          const char *format, va_list args);

/* Writes out the counts of repeated messages. */
void ucs_log_flush(void);

/* The stack holds 32 handlers, the default one included. One thread at a time may change it. */
void ucs_log_push_handler(ucs_log_func_t handler);
void ucs_log_pop_handler(void);
unsigned ucs_log_num_handlers(void);

END_C_DECLS

#endif
