/* Sleeping until a worker has something to do. */
#include <ucp/protocol/protocol.h>

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

ucs_status_t ucp_wakeup_open(struct ucp_worker *worker, const ucp_worker_params_t *params)
{
    const unsigned events = ucp_field(params, UCP_WORKER_PARAM_FIELD_EVENTS, events, 0);
    struct epoll_event event = {
        EPOLLIN | (events & UCP_WAKEUP_EDGE ? EPOLLET : 0),
        {.ptr = ucp_field(params, UCP_WORKER_PARAM_FIELD_USER_DATA, user_data, NULL)}};

    if (!(worker->features & UCP_FEATURE_WAKEUP) ||
        !(params->field_mask & UCP_WORKER_PARAM_FIELD_EVENT_FD)) {
        return UCS_OK;
    }
    if (epoll_ctl(params->event_fd, EPOLL_CTL_ADD, worker->port.sleep_fd, &event) != 0) {
        return ucp_refuse("event_fd %d is not an epoll descriptor that can be used: %s",
                          params->event_fd, strerror(errno));
    }
    worker->users_event_fd = params->event_fd;
    return UCS_OK;
}

void ucp_wakeup_close(struct ucp_worker *worker)
{
    if (worker->users_event_fd >= 0) {
        epoll_ctl(worker->users_event_fd, EPOLL_CTL_DEL, worker->port.sleep_fd, NULL);
    }
}

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd)
{
    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return ucp_lacks_feature("ucp_worker_get_efd", "WAKEUP");
    }
    if (worker->users_event_fd >= 0) {
        return UCS_ERR_UNSUPPORTED;
    }
    *fd = worker->port.sleep_fd;
    return UCS_OK;
}

/* Whether all that the endpoint waits for will raise an event. */
static bool ep_can_sleep(struct ucp_ep *ep)
{
    const struct ucp_request *first = ucp_first_request(&ep->sends);
    const bool lacks_credit =
        !ucs_list_is_empty(&ep->sends) && ucp_send_lacks_credit(ep, first) && !ep->is_held_back;

    if (!ep->is_up) {
        return ep->status == UCS_OK || ep->is_winding_down;
    }
    if (!ucs_list_is_empty(&ep->pulls) || !ucs_list_is_empty(&ep->rma.shared)) {
        return false;
    }
    if (ep->urgent_position != 0) {
        ucp_ep_check_urgency(ep, ep->patience < UCP_LONG_PATIENCE);
    }
    if (!ucs_list_is_empty(&ep->notes) || skiff_link_holds_frames(ep->link) ||
        (!ucs_list_is_empty(&ep->sends) && !lacks_credit)) {
        return ep->link->transport->arm_for_room(ep->link);
    }
    return true;
}

static bool can_sleep(struct ucp_worker *worker)
{
    struct ucp_ep *ep;

    if (ucp_am_awaits_poll(worker) || worker->has_unread_input || worker->has_unpolled_work ||
        worker->copier.unfinished != 0 || !ucs_list_is_empty(&worker->completions) ||
        !ucs_list_is_empty(&worker->alarms) || !ucs_list_is_empty(&worker->conn_requests)) {
        return false;
    }
    ucs_list_for_each(ep, &worker->busy_eps, in_busy) {
        if (!ep_can_sleep(ep)) {
            return false;
        }
    }
    return true;
}

ucs_status_t ucp_worker_arm(ucp_worker_h worker)
{
    ucs_status_t status;

    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return ucp_lacks_feature("ucp_worker_arm", "WAKEUP");
    }
    ucp_enter(worker);
    status = skiff_port_arm(&worker->port);
    if (status == UCS_OK && !can_sleep(worker)) {
        status = UCS_ERR_BUSY;
    }
    if (status != UCS_OK) {
        skiff_port_disarm(&worker->port);
    }
    ucp_leave(worker);
    return status;
}

ucs_status_t ucp_worker_wait(ucp_worker_h worker)
{
    struct pollfd event = {.fd = worker->port.sleep_fd, .events = POLLIN};
    const ucs_status_t status = ucp_worker_arm(worker);

    if (status != UCS_OK) {
        return status == UCS_ERR_BUSY ? UCS_OK : status;
    }
    while (poll(&event, 1, -1) < 0) {
        if (errno != EINTR) {
            return skiff_system_error("wait for the worker");
        }
    }
    return UCS_OK;
}

/* No event tells of a store to memory, so this may return at any time, as on UCX. */
void ucp_worker_wait_mem(ucp_worker_h worker, void *address)
{
    (void)worker;
    (void)address;
    sched_yield();
}

ucs_status_t ucp_worker_signal(ucp_worker_h worker)
{
    if (!(worker->features & UCP_FEATURE_WAKEUP)) {
        return ucp_lacks_feature("ucp_worker_signal", "WAKEUP");
    }
    return eventfd_write(worker->port.wake_fd, 1) == 0 || errno == EAGAIN
               ? UCS_OK
               : skiff_system_error("signal the worker");
}
