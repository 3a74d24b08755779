/* The least that a program on an installed Skiff or UCX does: a worker sends itself a message. */
#include <stdio.h>
#include <stdlib.h>
#include <ucp/api/ucp.h>

static void check(ucs_status_t status)
{
    if (status != UCS_OK) {
        fprintf(stderr, "hello: %s\n", ucs_status_string(status));
        exit(EXIT_FAILURE);
    }
}

static void wait_for(ucp_worker_h worker, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        check(UCS_PTR_STATUS(request));
        return;
    }
    while (ucp_request_check_status(request) == UCS_INPROGRESS)
        ucp_worker_progress(worker);
    check(ucp_request_check_status(request));
    ucp_request_free(request);
}

int main(void)
{
    static const ucp_request_param_t defaults;
    static const char sent[] = "Hello";
    char received[sizeof(sent)] = "";
    ucp_params_t features = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_ep_params_t target = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_address_t *address;
    ucp_ep_h endpoint;
    size_t size;

    check(ucp_init(&features, NULL, &context));
    check(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker));
    check(ucp_worker_get_address(worker, &address, &size));
    target.address = address;
    check(ucp_ep_create(worker, &target, &endpoint));
    ucp_worker_release_address(worker, address);

    void *receive = ucp_tag_recv_nbx(worker, received, sizeof(received), 0, 0, &defaults);
    wait_for(worker, ucp_tag_send_nbx(endpoint, sent, sizeof(sent), 0, &defaults));
    wait_for(worker, receive);
    printf("%s through UCP %s\n", received, ucp_get_version_string());

    wait_for(worker, ucp_ep_close_nbx(endpoint, &defaults));
    ucp_worker_destroy(worker);
    ucp_cleanup(context);
    return EXIT_SUCCESS;
}
