/* Profiling: timed scopes and events, recorded per thread and written to a file. */
#ifndef UCS_PROFILE_DEFS_H
#define UCS_PROFILE_DEFS_H

#include <ucs/config/global_opts.h>

BEGIN_C_DECLS

/* Scopes nested deeper than this are counted but not timed. */
#define UCS_PROFILE_STACK_MAX 64

#define UCS_PROFILE_LOC_ID_UNKNOWN  (-1)
#define UCS_PROFILE_LOC_ID_DISABLED 0

/* Bit numbers in a mode. */
enum {
    UCS_PROFILE_MODE_ACCUM, /* a count and a total time for each location */
    UCS_PROFILE_MODE_LOG,   /* the most recent events */
    UCS_PROFILE_MODE_LAST
};

typedef enum {
    UCS_PROFILE_TYPE_SAMPLE,
    UCS_PROFILE_TYPE_SCOPE_BEGIN,
    UCS_PROFILE_TYPE_SCOPE_END, /* carries the scope's name */
    UCS_PROFILE_TYPE_REQUEST_NEW,
    UCS_PROFILE_TYPE_REQUEST_EVENT,
    UCS_PROFILE_TYPE_REQUEST_FREE,
    UCS_PROFILE_TYPE_LAST
} ucs_profile_type_t;

typedef struct ucs_profile_context ucs_profile_context_t;
typedef short ucs_profile_loc_id_t;

extern const char *ucs_profile_mode_names[];

/* Follows the UCX_PROFILE_* settings, and is written at exit. */
extern ucs_profile_context_t *ucs_profile_default_ctx;

/* The file name is a pattern for ucs_fill_filename_template. Each thread logs into log_size bytes.
 */
ucs_status_t ucs_profile_init(unsigned mode, const char *file_name, size_t log_size,
                              ucs_profile_context_t **context_p);

/* Writes all that was recorded so far. Other threads may go on recording. */
void ucs_profile_dump(ucs_profile_context_t *context);

/* Writes the file and frees the context, which no thread may be using. */
void ucs_profile_cleanup(ucs_profile_context_t *context);

/* For the macros. *location_p is the call site's own variable, at first UCS_PROFILE_LOC_ID_UNKNOWN.
 */
void ucs_profile_record(ucs_profile_context_t *context, ucs_profile_type_t type, const char *name,
                        uint32_t param32, uint64_t param64, const char *file, int line,
                        const char *function, volatile ucs_profile_loc_id_t *location_p);

/* With profiling off, a call site costs one call and then one comparison each time. */
#define UCS_PROFILE_CTX_RECORD_ALWAYS(_context, _type, _name, _param32, _param64)                  \
    {                                                                                              \
        static ucs_profile_loc_id_t ucs_site = UCS_PROFILE_LOC_ID_UNKNOWN;                         \
        if (__atomic_load_n(&ucs_site, __ATOMIC_RELAXED) != UCS_PROFILE_LOC_ID_DISABLED) {         \
            ucs_profile_record(_context, _type, _name, _param32, _param64, __FILE__, __LINE__,     \
                               __func__, &ucs_site);                                               \
        }                                                                                          \
    }

/* The code must not jump out of the scope. */
#define UCS_PROFILE_CTX_CODE_ALWAYS(_context, _name, ...)                                          \
    {                                                                                              \
        UCS_PROFILE_CTX_RECORD_ALWAYS(_context, UCS_PROFILE_TYPE_SCOPE_BEGIN, "", 0, 0)            \
        __VA_ARGS__;                                                                               \
        UCS_PROFILE_CTX_RECORD_ALWAYS(_context, UCS_PROFILE_TYPE_SCOPE_END, _name, 0, 0)           \
    }

#define UCS_PROFILE_CTX_NAMED_CALL_ALWAYS(_context, _name, _function, ...)                         \
    __extension__({                                                                                \
        __typeof__(_function(__VA_ARGS__)) ucs_result;                                             \
        UCS_PROFILE_CTX_CODE_ALWAYS(_context, _name, ucs_result = _function(__VA_ARGS__))          \
        ucs_result;                                                                                \
    })

/* Opens a definition: UCS_PROFILE_FUNC(int, add, (a, b), int a, int b) { return a + b; } */
#define UCS_PROFILE_CTX_FUNC_ALWAYS(_context, _type, _name, _arguments, ...)                       \
    static inline _type _name##_body(__VA_ARGS__);                                                 \
    _type _name(__VA_ARGS__)                                                                       \
    {                                                                                              \
        _type ucs_result;                                                                          \
        UCS_PROFILE_CTX_CODE_ALWAYS(_context, #_name, ucs_result = _name##_body _arguments)        \
        return ucs_result;                                                                         \
    }                                                                                              \
    static inline _type _name##_body(__VA_ARGS__)

#define UCS_PROFILE_CTX_FUNC_VOID_ALWAYS(_context, _name, _arguments, ...)                         \
    static inline void _name##_body(__VA_ARGS__);                                                  \
    void _name(__VA_ARGS__) UCS_PROFILE_CTX_CODE_ALWAYS(                                           \
        _context, #_name, _name##_body _arguments) static inline void _name##_body(__VA_ARGS__)

END_C_DECLS

#endif
