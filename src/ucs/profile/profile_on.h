/* The profiling macros, recording into the default context. profile_off.h compiles them out. */
#ifndef UCS_PROFILE_ON_H
#define UCS_PROFILE_ON_H

#include <ucs/profile/profile_defs.h>

/* Of this header and its twin, the one included first decides. */
#ifndef UCS_PROFILE_CODE

#define UCS_PROFILE_CODE(...) UCS_PROFILE_CTX_CODE_ALWAYS(ucs_profile_default_ctx, __VA_ARGS__)
#define UCS_PROFILE_FUNC(...) UCS_PROFILE_CTX_FUNC_ALWAYS(ucs_profile_default_ctx, __VA_ARGS__)
#define UCS_PROFILE_FUNC_VOID(...)                                                                 \
    UCS_PROFILE_CTX_FUNC_VOID_ALWAYS(ucs_profile_default_ctx, __VA_ARGS__)

#define UCS_PROFILE_NAMED_CALL(...)                                                                \
    UCS_PROFILE_CTX_NAMED_CALL_ALWAYS(ucs_profile_default_ctx, __VA_ARGS__)
#define UCS_PROFILE_NAMED_CALL_VOID(_name, _function, ...)                                         \
    UCS_PROFILE_CODE(_name, _function(__VA_ARGS__))

#define UCS_PROFILE_CALL(_function, ...) UCS_PROFILE_NAMED_CALL(#_function, _function, __VA_ARGS__)

#define UCS_PROFILE_CALL_VOID(_function, ...) UCS_PROFILE_CODE(#_function, _function(__VA_ARGS__))

#define UCS_PROFILE_EVENT(_type, _request, _name, _param32)                                        \
    UCS_PROFILE_CTX_RECORD_ALWAYS(ucs_profile_default_ctx, UCS_PROFILE_TYPE_##_type, _name,        \
                                  _param32, (uintptr_t)(_request))
#define UCS_PROFILE_SAMPLE(_name)          UCS_PROFILE_EVENT(SAMPLE, 0, _name, 0)
#define UCS_PROFILE_REQUEST_NEW(...)       UCS_PROFILE_EVENT(REQUEST_NEW, __VA_ARGS__)
#define UCS_PROFILE_REQUEST_EVENT(...)     UCS_PROFILE_EVENT(REQUEST_EVENT, __VA_ARGS__)
#define UCS_PROFILE_REQUEST_FREE(_request) UCS_PROFILE_EVENT(REQUEST_FREE, _request, "", 0)

#endif
#endif
