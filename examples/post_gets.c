/* Posts a list of gets for kv_handover.py: a call from Python costs more than the get itself. */
#include <ucp/api/ucp.h>

ucs_status_t post_gets(ucp_ep_h ep, size_t count, void *const *local, const uint64_t *remote,
                       size_t length, ucp_rkey_h rkey, const ucp_request_param_t *param);

/* The caller flushes the endpoint to learn that all have ended. */
ucs_status_t post_gets(ucp_ep_h ep, size_t count, void *const *local, const uint64_t *remote,
                       size_t length, ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    for (size_t i = 0; i < count; i++) {
        ucs_status_ptr_t request = ucp_get_nbx(ep, local[i], length, remote[i], rkey, param);

        if (UCS_PTR_IS_ERR(request))
            return UCS_PTR_STATUS(request);
        if (request != NULL)
            ucp_request_free(request);
    }
    return UCS_OK;
}
