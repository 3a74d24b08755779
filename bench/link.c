/* Connects the benchmark's two processes and waits for their requests. */
#include "run.h"

#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

void bench_fail(const char *format, ...)
{
    char message[512];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    fflush(stdout);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    _exit(EXIT_FAILURE);
}

void bench_check(ucs_status_t status, const char *action)
{
    if (status != UCS_OK)
        bench_fail("cannot %s: %s", action, ucs_status_string(status));
}

void *bench_allocate(size_t size)
{
    void *data;

    if (posix_memalign(&data, getpagesize(), size) != 0)
        bench_fail("cannot allocate %zu bytes of host memory", size);
    return data;
}

void link_progress(const struct link *link)
{
    if (ucp_worker_progress(link->worker) == 0 && link->shares_core)
        sched_yield();
}

void link_wait(const struct link *link, ucs_status_ptr_t request)
{
    ucs_status_t status;

    if (UCS_PTR_IS_PTR(request)) {
        while ((status = ucp_request_check_status(request)) == UCS_INPROGRESS)
            link_progress(link);
        ucp_request_free(request);
    } else {
        status = UCS_PTR_RAW_STATUS(request);
    }
    if (status != UCS_OK && !link->closing)
        bench_fail("an operation failed: %s", ucs_status_string(status));
}

void link_share(struct link *link, bool mine, void *data, size_t size)
{
    const ucp_request_param_t plain = {0};

    link_wait(link,
              mine ? ucp_tag_send_nbx(link->ep, data, size, TAG_CONTROL, &plain)
                   : ucp_tag_recv_nbx(link->worker, data, size, TAG_CONTROL, TAG_EXACT, &plain));
}

static void socket_send(const struct link *link, const void *data, size_t size)
{
    if (send(link->socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
        bench_fail("cannot reach the other process: %s", strerror(errno));
}

static void socket_receive(const struct link *link, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(link->socket, (char *)data + done, size - done, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            bench_fail("the other process has gone");
        if (got > 0)
            done += got;
        else if (link->worker != NULL)
            link_progress(link);
    }
}

void link_barrier(struct link *link)
{
    char token = 0;

    socket_send(link, &token, 1);
    socket_receive(link, &token, 1);
}

/* A program asks only for what it uses, since UCX chooses its transports by the features. */
static uint64_t features_of(const struct bench_case *test)
{
    return UCP_FEATURE_TAG | test->pattern->features |
           (test->messaging == BY_ACTIVE_MESSAGE ? UCP_FEATURE_AM : 0) |
           (test->messaging == BY_BYTE_STREAM ? UCP_FEATURE_STREAM : 0);
}

static const char *transports_of(const struct bench_case *test)
{
    if (!test->tcp)
        return "";
    return test->memory == MEMORY_HOST ? "tcp" : "tcp,cuda_copy";
}

bool link_serves_both(const struct bench_case *a, const struct bench_case *b)
{
    return features_of(a) == features_of(b) && a->error_handling == b->error_handling &&
           strcmp(transports_of(a), transports_of(b)) == 0;
}

static void create_worker(struct link *link, const struct bench_case *test)
{
    ucp_params_t context = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features_of(test)};
    ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_config_t *config;

    bench_check(ucp_config_read(NULL, NULL, &config), "read the settings");
    if (test->tcp)
        bench_check(ucp_config_modify(config, "TLS", transports_of(test)), "choose TCP");
    bench_check(ucp_init(&context, config, &link->context), "create a context");
    ucp_config_release(config);
    bench_check(ucp_worker_create(link->context, &worker, &link->worker), "create a worker");
}

static void *swap_addresses(const struct link *link)
{
    ucp_address_t *own;
    size_t size;

    bench_check(ucp_worker_get_address(link->worker, &own, &size), "get the worker's address");
    socket_send(link, &size, sizeof(size));
    socket_send(link, own, size);
    ucp_worker_release_address(link->worker, own);
    socket_receive(link, &size, sizeof(size));
    void *other = bench_allocate(size);
    socket_receive(link, other, size);
    return other;
}

static void on_peer_error(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    const struct link *link = arg;

    (void)ep;
    if (!link->closing)
        bench_check(status, "keep the connection");
}

/* Ends with a message each way, because endpoints connect lazily. */
void link_open(struct link *link, const struct bench_case *test)
{
    ucp_ep_params_t params = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS,
                              .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                              .err_handler = {on_peer_error, link}};

    link->closing = false;
    create_worker(link, test);
    if (test->error_handling)
        params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE | UCP_EP_PARAM_FIELD_ERR_HANDLER;
    void *address = swap_addresses(link);
    params.address = address;
    bench_check(ucp_ep_create(link->worker, &params, &link->ep), "create an endpoint");
    free(address);
    link_share(link, link->leads, NULL, 0);
    link_share(link, !link->leads, NULL, 0);
}

void link_close(struct link *link)
{
    const ucp_request_param_t plain = {0};

    link->closing = true;
    link_barrier(link);
    link_wait(link, ucp_ep_close_nbx(link->ep, &plain));
    link_barrier(link);
    ucp_worker_destroy(link->worker);
    ucp_cleanup(link->context);
    link->worker = NULL;
}
