/* The run-time half of single inheritance, on which UCC builds its classes. Skiff has none. */
#ifndef UCS_CLASS_H
#define UCS_CLASS_H

#include <ucs/type/status.h>

BEGIN_C_DECLS

typedef ucs_status_t (*ucs_class_init_func_t)(void *self, ...);
typedef void (*ucs_class_cleanup_func_t)(void *self);

typedef struct ucs_class {
    const char *name;
    size_t size;
    struct ucs_class *superclass;
    ucs_class_init_func_t init;
    ucs_class_cleanup_func_t cleanup;
} ucs_class_t;

/* The root of every chain: the class of the type void. */
extern ucs_class_t void_class;

/* Runs destructors, most derived first: all if limit is negative, else the limit nearest the root,
 * which counts as one. */
void ucs_class_call_cleanup_chain(ucs_class_t *cls, void *object, int limit);

void *ucs_class_malloc(ucs_class_t *cls);
void ucs_class_free(void *object);

/* Logs an error unless a constructor gave an object exactly when it reported success. */
void ucs_class_check_new_func_result(ucs_status_t status, void *object);

#define _UCS_CLASS_DECL_NAME(_type)       UCS_PP_TOKENPASTE(_type, _class)
#define _UCS_CLASS_INIT_NAME(_type)       UCS_PP_TOKENPASTE(_type, _init)
#define _UCS_CLASS_CLEANUP_NAME(_type)    UCS_PP_TOKENPASTE(_type, _cleanup)
#define UCS_CLASS_NEW_FUNC_NAME(_type)    UCS_PP_TOKENPASTE(_type, _new)
#define UCS_CLASS_DELETE_FUNC_NAME(_type) UCS_PP_TOKENPASTE(_type, _delete)

/* For UCS_PP_FOREACH: (1, int) becomes the parameter "int arg1,", and 1 the argument ", arg1". */
#define UCS_CLASS_PARAMETER(_index, _type)         _type arg##_index,
#define _UCS_CLASS_INIT_ARG_DEFINE(_unused, _pair) UCS_CLASS_PARAMETER _pair
#define _UCS_CLASS_INIT_ARG_PASS(_unused, _index)  , UCS_PP_TOKENPASTE(arg, _index)

#define UCS_CLASS_CLEANUP_FUNC(_type) void _UCS_CLASS_CLEANUP_NAME(_type)(_type * self)

/* Comes after the type's init and cleanup functions. */
#define UCS_CLASS_DEFINE(_type, _parent)                                                           \
    extern ucs_class_t _UCS_CLASS_DECL_NAME(_parent);                                              \
    ucs_class_t _UCS_CLASS_DECL_NAME(_type) = {                                                    \
        #_type, sizeof(_type), &_UCS_CLASS_DECL_NAME(_parent),                                     \
        (ucs_class_init_func_t)(void (*)(void))_UCS_CLASS_INIT_NAME(_type),                        \
        (ucs_class_cleanup_func_t)_UCS_CLASS_CLEANUP_NAME(_type)};

#define UCS_CLASS_CLEANUP(_type, _object)                                                          \
    {                                                                                              \
        ucs_class_call_cleanup_chain(&_UCS_CLASS_DECL_NAME(_type), _object, -1);                   \
    }
#define UCS_CLASS_DELETE(_type, _object)                                                           \
    {                                                                                              \
        UCS_CLASS_CLEANUP(_type, _object) ucs_class_free(_object);                                 \
    }

#define UCS_CLASS_DECLARE_DELETE_FUNC(_type, _handle)                                              \
    void UCS_CLASS_DELETE_FUNC_NAME(_type)(_handle * self)
#define UCS_CLASS_DEFINE_DELETE_FUNC(_type, _handle)                                               \
    UCS_CLASS_DECLARE_DELETE_FUNC(_type, _handle) UCS_CLASS_DELETE(_type, self)

END_C_DECLS

#endif
