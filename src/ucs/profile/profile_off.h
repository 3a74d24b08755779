/* The macros of profile_on.h, running the same code and recording nothing. */
#ifndef UCS_PROFILE_OFF_H
#define UCS_PROFILE_OFF_H

#include <ucs/profile/profile_defs.h>

/* Of this header and its twin, the one included first decides. */
#ifndef UCS_PROFILE_CODE

#define UCS_PROFILE_CODE(_name, ...)                                                               \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
    }
#define UCS_PROFILE_FUNC(_type, _name, _arguments, ...) _type _name(__VA_ARGS__)
#define UCS_PROFILE_FUNC_VOID(...)                      UCS_PROFILE_FUNC(void, __VA_ARGS__)

#define UCS_PROFILE_CALL(_function, ...)        (_function(__VA_ARGS__))
#define UCS_PROFILE_CALL_VOID(...)              UCS_PROFILE_CALL(__VA_ARGS__)
#define UCS_PROFILE_NAMED_CALL(_name, ...)      UCS_PROFILE_CALL(__VA_ARGS__)
#define UCS_PROFILE_NAMED_CALL_VOID(_name, ...) UCS_PROFILE_CALL(__VA_ARGS__)

#define UCS_PROFILE_SAMPLE(_name)          ((void)0)
#define UCS_PROFILE_REQUEST_NEW(...)       ((void)0)
#define UCS_PROFILE_REQUEST_EVENT(...)     ((void)0)
#define UCS_PROFILE_REQUEST_FREE(_request) ((void)0)

#endif
#endif
