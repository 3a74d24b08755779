/* A UCP context, worker and endpoint, connected to itself or to a forked twin.
 *
 * A test is one function that both ends run, with each end's steps under `if (peer->sends)` or
 * `if (peer->receives)`. An end connected to itself takes both branches. */
#ifndef SKIFF_TEST_PEER_H
#define SKIFF_TEST_PEER_H

#include "test.h"

/* UCX's copy of this header draws a warning under -Wextra. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wsign-compare"
#include <ucp/api/ucp.h>
#pragma GCC diagnostic pop

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    ucp_ep_h ep;
    bool sends, receives;
    int channel; /* a socket to the other process, or -1 */
    ucp_err_handling_mode_t error_mode;
    int errors; /* calls of the endpoint's error handler */
    ucs_status_t error;
} test_peer_t;

/* Compares two ucs_status_t values and prints their names. */
#define CHECK_STATUS(expected, actual)                                                             \
    test_check_status(__FILE__, __LINE__, #actual, expected, actual)
#define CHECK_OK(actual) test_check_status(__FILE__, __LINE__, #actual, UCS_OK, actual)
/* Takes what an _nbx call returned: progresses until it ends, frees it and gives its status. */
#define WAIT(worker, request) test_wait(__FILE__, __LINE__, #request, worker, request)
#define WAIT_OK(worker, request)                                                                   \
    test_check_status(__FILE__, __LINE__, #request, UCS_OK,                                        \
                      test_wait(__FILE__, __LINE__, #request, worker, request))
#define PROGRESS_UNTIL(worker, condition) WAIT_UNTIL(condition, ucp_worker_progress(worker))

void test_check_status(const char *file, int line, const char *text, ucs_status_t expected,
                       ucs_status_t actual);
ucs_status_t test_wait(const char *file, int line, const char *text, ucp_worker_h worker,
                       ucs_status_ptr_t request);

/* Request parameters with no field set. */
extern const ucp_request_param_t test_plain;

/* Each creates the object or fails. `config` may be NULL. */
ucp_context_h test_context_new(uint64_t features, const ucp_config_t *config);
ucp_worker_h test_worker_new(ucp_context_h context, ucs_thread_mode_t mode);

/* Sends one tagged host message from the worker to itself and checks every byte. */
void test_move_message(ucp_worker_h worker, size_t length);
/* The same in a context and worker of its own, which it destroys. */
void test_move_one_message(size_t length);

/* Runs `body` in 1 or 2 forked processes, with the roles and channel of `peer` set, and returns
 * test_run_processes's verdict. `body` creates the context and worker, then connects. */
int test_peer_run(int processes, void (*body)(test_peer_t *peer, void *arg), void *arg);
/* Both ends: swaps addresses and sets peer->ep. */
void test_peer_connect(test_peer_t *peer);
/* Both ends: closes the endpoint, if there is one, and destroys the worker and context. */
void test_peer_close(test_peer_t *peer);
/* An endpoint whose errors are counted in `peer`. */
ucp_ep_h test_peer_endpoint(test_peer_t *peer, const void *address);
ucs_status_t test_peer_try_endpoint(test_peer_t *peer, ucp_ep_params_t params, ucp_ep_h *ep);

/* Both ends: copies bytes over the channel from the end where `mine` is true. These progress the
 * worker while they wait. */
void test_peer_share(test_peer_t *peer, bool mine, void *data, size_t length);
void test_peer_barrier(test_peer_t *peer);
/* A barrier in which this end makes no call to the library. */
void test_peer_sleep(const test_peer_t *peer);

#endif
