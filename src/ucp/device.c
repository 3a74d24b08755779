/* The calls that prepare for communication from inside a kernel, which Skiff does not offer. */
#include <ucp/api/device/ucp_host.h>

#include <ucs/debug/log_def.h>

static ucs_status_t unsupported(void)
{
    ucs_error("the ucp_device_ calls are not supported; start transfers from the host");
    return UCS_ERR_UNSUPPORTED;
}

ucs_status_t ucp_device_local_mem_list_create(const ucp_device_mem_list_params_t *params,
                                              ucp_device_local_mem_list_h *mem_list_h)
{
    (void)params;
    *mem_list_h = NULL;
    return unsupported();
}

ucs_status_t ucp_device_remote_mem_list_create(const ucp_device_mem_list_params_t *params,
                                               ucp_device_remote_mem_list_h *mem_list_h)
{
    (void)params;
    *mem_list_h = NULL;
    return unsupported();
}

/* No list can have been made, so these two have nothing to act on. */
uint32_t ucp_device_get_mem_list_length(const void *mem_list_h)
{
    (void)mem_list_h;
    return 0;
}

void ucp_device_mem_list_release(void *mem_list_h)
{
    (void)mem_list_h;
}

ucs_status_t ucp_device_counter_init(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                     void *counter_ptr)
{
    (void)worker;
    (void)params;
    (void)counter_ptr;
    return unsupported();
}

uint64_t ucp_device_counter_read(ucp_worker_h worker, const ucp_device_counter_params_t *params,
                                 void *counter_ptr)
{
    ucp_device_counter_init(worker, params, counter_ptr);
    return 0;
}
