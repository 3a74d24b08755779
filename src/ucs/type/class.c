/* Allocates and destroys the objects of clients' classes. */
#include <ucs/debug/log_def.h>
#include <ucs/debug/memtrack.h>
#include <ucs/type/class.h>

ucs_class_t void_class = {.name = "void"};

void ucs_class_call_cleanup_chain(ucs_class_t *cls, void *object, int limit)
{
    int depth = 0;

    for (const ucs_class_t *ancestor = cls; ancestor; ancestor = ancestor->superclass) {
        depth++;
    }
    for (; cls; cls = cls->superclass, depth--) {
        if (cls->cleanup && (limit < 0 || depth <= limit)) {
            cls->cleanup(object);
        }
    }
}

void *ucs_class_malloc(ucs_class_t *cls)
{
    return ucs_malloc(cls->size, cls->name);
}

void ucs_class_free(void *object)
{
    ucs_free(object);
}

void ucs_class_check_new_func_result(ucs_status_t status, void *object)
{
    if ((status == UCS_OK) != (object != NULL)) {
        ucs_error("a constructor reported '%s' but gave the object %p", ucs_status_string(status),
                  object);
    }
}
