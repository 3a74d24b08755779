/* The library's version, and the life of a context. */
#include "request.h"

#include <ucp/rma/rma.h>
#include <ucs/sys/preprocessor.h>

#include <stdlib.h>

#define ALL_FEATURES (2 * UCP_FEATURE_DEVICE - 1)

/* Programs can look this up to tell Skiff from UCX. */
const char skiff_version[] = PACKAGE_VERSION;

void ucp_get_version(unsigned *major_version, unsigned *minor_version, unsigned *release_number)
{
    *major_version = UCP_API_MAJOR;
    *minor_version = UCP_API_MINOR;
    *release_number = 0;
}

const char *ucp_get_version_string(void)
{
    return UCS_PP_MAKE_STRING(UCP_API_MAJOR) "." UCS_PP_MAKE_STRING(UCP_API_MINOR) ".0";
}

ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr)
{
    if (attr->field_mask & UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL) {
        attr->max_thread_level = UCS_THREAD_MODE_MULTI;
    }
    return UCS_OK;
}

ucs_status_t ucp_lacks_feature(const char *call, const char *feature)
{
    return ucp_refuse("%s needs a context made with UCP_FEATURE_%s", call, feature);
}

void ucp_set_name(char *name, const char *given, const void *object)
{
    if (given != NULL) {
        snprintf(name, UCP_ENTITY_NAME_MAX, "%s", given);
    } else {
        snprintf(name, UCP_ENTITY_NAME_MAX, "%p", object);
    }
}

static ucs_status_t configure(struct ucp_context *context, const ucp_config_t *config)
{
    ucp_config_t *defaults;
    ucs_status_t status;

    if (config != NULL) {
        return ucp_config_apply(config, context);
    }
    status = ucp_config_read(NULL, NULL, &defaults);
    if (status == UCS_OK) {
        status = ucp_config_apply(defaults, context);
        ucp_config_release(defaults);
    }
    return status;
}

ucs_status_t ucp_init_version(unsigned api_major_version, unsigned api_minor_version,
                              const ucp_params_t *params, const ucp_config_t *config,
                              ucp_context_h *context_p)
{
    struct ucp_context *context;
    ucs_status_t status;

    if (api_major_version != UCP_API_MAJOR || api_minor_version > UCP_API_MINOR) {
        ucs_warn("the program was built for UCP %u.%u, and this library offers %s",
                 api_major_version, api_minor_version, ucp_get_version_string());
    }
    if (params == NULL || context_p == NULL) {
        return ucp_refuse("ucp_init needs parameters and a place for the context");
    }
    if (ucp_field(params, UCP_PARAM_FIELD_FEATURES, features, 0) == 0 ||
        (params->features & ~(uint64_t)ALL_FEATURES)) {
        return ucp_refuse("ucp_init needs UCP_PARAM_FIELD_FEATURES, with known features");
    }
    if (ucp_field(params, UCP_PARAM_FIELD_REQUEST_SIZE, request_size, 0) > UCS_MBYTE) {
        return ucp_refuse("a request_size of %zu is above the limit of 1 MiB",
                          params->request_size);
    }
    context = calloc(1, sizeof(*context));
    if (context == NULL) {
        return UCS_ERR_NO_MEMORY;
    }
    context->features = params->features;
    context->request_size = ucp_field(params, UCP_PARAM_FIELD_REQUEST_SIZE, request_size, 0);
    context->request_init = ucp_field(params, UCP_PARAM_FIELD_REQUEST_INIT, request_init, NULL);
    context->request_cleanup =
        ucp_field(params, UCP_PARAM_FIELD_REQUEST_CLEANUP, request_cleanup, NULL);
    context->is_shared_by_threads =
        ucp_field(params, UCP_PARAM_FIELD_MT_WORKERS_SHARED, mt_workers_shared, 0);
    context->memory_types = skiff_memory_find_kinds();
    ucp_set_name(context->name, ucp_field(params, UCP_PARAM_FIELD_NAME, name, NULL), context);
    pthread_mutex_init(&context->regions_lock, NULL);
    if ((status = skiff_namespace_id("pid", &context->pid_namespace)) != UCS_OK ||
        (status = configure(context, config)) != UCS_OK) {
        ucp_cleanup(context);
        return status;
    }
    *context_p = context;
    return UCS_OK;
}

void ucp_cleanup(ucp_context_h context_p)
{
    /* The service thread may still stand in for a worker that was never destroyed. */
    if (context_p->worker_count != 0) {
        ucs_diag("context %s is cleaned up before its workers, and stays allocated",
                 context_p->name);
        return;
    }
    ucp_regions_close(context_p);
    pthread_mutex_destroy(&context_p->regions_lock);
    free(context_p->env_prefix);
    free(context_p);
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    if (attr->field_mask & UCP_ATTR_FIELD_REQUEST_SIZE) {
        attr->request_size = sizeof(struct ucp_request);
    }
    if (attr->field_mask & UCP_ATTR_FIELD_THREAD_MODE) {
        attr->thread_mode =
            context_p->is_shared_by_threads ? UCS_THREAD_MODE_MULTI : UCS_THREAD_MODE_SINGLE;
    }
    if (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES) {
        attr->memory_types = context_p->memory_types;
    }
    if (attr->field_mask & UCP_ATTR_FIELD_NAME) {
        memcpy(attr->name, context_p->name, sizeof(attr->name));
    }
    if (attr->field_mask & UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE) {
        attr->device_counter_size = sizeof(uint64_t);
    }
    return UCS_OK;
}
