/* Compiler attributes and pointer arithmetic that the other public headers build on. */
#ifndef UCS_COMPILER_DEF_H
#define UCS_COMPILER_DEF_H

#include <ucs/sys/preprocessor.h>

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define BEGIN_C_DECLS extern "C" {
#define END_C_DECLS   }
#else
#define BEGIN_C_DECLS
#define END_C_DECLS
#endif

#define UCS_S_PACKED               __attribute__((packed))
#define UCS_F_NORETURN             __attribute__((noreturn))
#define UCS_F_NOINLINE             __attribute__((noinline))
#define UCS_F_CTOR                 __attribute__((constructor))
#define UCS_F_DTOR                 __attribute__((destructor))
#define UCS_F_MAYBE_UNUSED         __attribute__((unused))
#define UCS_F_ALWAYS_INLINE        inline __attribute__((always_inline))
#define UCS_F_PRINTF(_text, _args) __attribute__((format(printf, _text, _args)))
#define UCS_V_UNUSED               __attribute__((unused))
#define UCS_V_ALIGNED(_bytes)      __attribute__((aligned(_bytes)))

/* Each opens a function body that runs when its library is loaded, or unloaded. */
#define UCS_STATIC_INIT    UCS_F_CTOR static void UCS_PP_APPEND_UNIQUE_ID(ucs_on_load_)(void)
#define UCS_STATIC_CLEANUP UCS_F_DTOR static void UCS_PP_APPEND_UNIQUE_ID(ucs_on_unload_)(void)

#define UCS_EMPTY_STATEMENT                                                                        \
    {                                                                                              \
    }

#define ucs_likely(_value)   __builtin_expect(_value, 1)
#define ucs_unlikely(_value) __builtin_expect(_value, 0)

/* A statement that does not compile if the condition is false. */
#define UCS_STATIC_ASSERT(_condition) (void)sizeof(char[(_condition) ? 1 : -1]);

#define UCS_BIT(_index) (1ul << (_index))
/* The low _count bits; _count may be 64. */
#define UCS_MASK(_count) ((_count) < 64 ? UCS_BIT((_count) % 64) - 1 : ~0ul)

#define UCS_PTR_BYTE_OFFSET(_ptr, _bytes) ((void *)((uintptr_t)(_ptr) + (uintptr_t)(_bytes)))
#define UCS_PTR_BYTE_DIFF(_from, _to)     ((ptrdiff_t)((const char *)(_to) - (const char *)(_from)))

#define ucs_typeof(_value)              __typeof__(_value)
#define ucs_offsetof(_type, _member)    offsetof(_type, _member)
#define ucs_field_sizeof(_type, _field) sizeof(((_type *)0)->_field)
#define ucs_static_array_size(_array)   (sizeof(_array) / sizeof(*(_array)))

/* The structure whose _member is at _ptr. */
#define ucs_container_of(_ptr, _type, _member)                                                     \
    ((_type *)(void *)((char *)(_ptr)-offsetof(_type, _member)))
#define ucs_derived_of(_ptr, _type) ucs_container_of(_ptr, _type, super)

#endif
