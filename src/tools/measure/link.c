/* Connects two processes and waits for their requests. */
#include "run.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define ADDRESS_MAX 8192

char (*bench_failure)[512];

void bench_fail(const char *format, ...)
{
    char message[sizeof(*bench_failure)];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof(message), format, args);
    va_end(args);
    fflush(stdout);
    if (bench_failure != NULL)
        memcpy(bench_failure, message, sizeof(message));
    else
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

/* A posted receive would wait for ever for a process that has died. */
static void wait_for_events(const struct link *link)
{
    struct pollfd watched[] = {{link->closing ? -1 : link->socket, POLLRDHUP, 0}, {-1, POLLIN, 0}};

    if (link->sleeps && ucp_worker_arm(link->worker) != UCS_OK)
        return;
    if (link->sleeps)
        bench_check(ucp_worker_get_efd(link->worker, &watched[1].fd), "wait for events");
    if (poll(watched, COUNT(watched), link->sleeps) > 0 && watched[0].revents != 0)
        bench_fail("the other process has gone");
}

void link_progress(const struct link *link)
{
    static _Thread_local uint16_t idle_calls;

    if (ucp_worker_progress(link->worker) != 0)
        return;
    if (link->sleeps || ++idle_calls == 0)
        wait_for_events(link);
    else if (link->shares_core)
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

void link_write(const struct link *link, const void *data, size_t size)
{
    if (send(link->socket, data, size, MSG_NOSIGNAL) != (ssize_t)size)
        bench_fail("cannot reach the other process: %s", strerror(errno));
}

void link_read(const struct link *link, void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(link->socket, (char *)data + done, size - done, MSG_DONTWAIT);
        if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR))
            bench_fail("the other process has gone");
        if (got > 0)
            done += got;
        else if (link->worker != NULL)
            link_progress(link);
        else if (link->sleeps)
            poll(&(struct pollfd){link->socket, POLLIN, 0}, 1, -1);
    }
}

void link_barrier(struct link *link)
{
    char token = 0;

    if (link->socket < 0)
        return;
    link_write(link, &token, 1);
    link_read(link, &token, 1);
}

/* A program asks only for what it uses, since UCX chooses its transports by the features. */
static uint64_t features_of(const struct bench_case *test)
{
    return UCP_FEATURE_TAG | test->pattern->features |
           (test->messaging == BY_ACTIVE_MESSAGE ? UCP_FEATURE_AM : 0) |
           (test->messaging == BY_BYTE_STREAM ? UCP_FEATURE_STREAM : 0) |
           (test->wakeup ? UCP_FEATURE_WAKEUP : 0);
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

void link_create_worker(struct link *link, const struct bench_case *test)
{
    ucp_params_t context = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = features_of(test)};
    ucp_worker_params_t worker = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE |
                                                UCP_WORKER_PARAM_FIELD_CLIENT_ID,
                                  .client_id = link->client_id,
                                  .thread_mode = test->thread_mode};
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
    void *other = bench_allocate(ADDRESS_MAX);
    if (size > ADDRESS_MAX)
        bench_fail("the worker's address has %zu bytes, above the limit of %d", size, ADDRESS_MAX);
    memcpy(memset(other, 0, ADDRESS_MAX), own, size);
    ucp_worker_release_address(link->worker, own);
    if (link->socket >= 0) {
        link_write(link, other, ADDRESS_MAX);
        link_read(link, other, ADDRESS_MAX);
    }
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
    link_create_worker(link, test);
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
