/* The service thread's event loop, its life cycle and its behaviour across fork. */
#include "service.h"

#include "lock.h"

#include <ucs/sys/math.h>

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

unsigned skiff_fork_generation;

static pthread_mutex_t life_lock = PTHREAD_MUTEX_INITIALIZER; /* taken before `lock` */
static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static UCS_LIST_HEAD(timers);

static struct {
    unsigned users;
    bool stopping;
    pthread_t thread;
    int epoll_fd;
    int spare_fd; /* holds a place in the descriptor table */
    struct skiff_watch kick;
    uint64_t sleeps_until; /* 0 while awake */
    struct skiff_watch **by_fd;
    size_t capacity;
    uint32_t serial;
} service = {.epoll_fd = -1, .spare_fd = -1, .kick.fd = -1};

void skiff_service_lock(void)
{
    pthread_mutex_lock(&lock);
}

void skiff_service_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

ucs_status_t skiff_watch_change(struct skiff_watch *watch, uint32_t events)
{
    struct epoll_event event = {events, {.u64 = (uint64_t)watch->serial << 32 | watch->fd}};
    const int operation = events == 0          ? EPOLL_CTL_DEL
                          : watch->events == 0 ? EPOLL_CTL_ADD
                                               : EPOLL_CTL_MOD;

    if (events != watch->events && epoll_ctl(service.epoll_fd, operation, watch->fd, &event) != 0) {
        return skiff_system_error("watch a descriptor");
    }
    watch->events = events;
    return UCS_OK;
}

ucs_status_t skiff_watch_open(struct skiff_watch *watch, int fd, uint32_t events,
                              void (*ready)(struct skiff_watch *watch))
{
    ucs_status_t status;

    if ((size_t)fd >= service.capacity) {
        const size_t capacity = 2 * (size_t)fd + 64;
        struct skiff_watch **grown = reallocarray(service.by_fd, capacity, sizeof(void *));

        if (grown == NULL) {
            skiff_close(&fd);
            return skiff_system_error("watch a descriptor");
        }
        memset(grown + service.capacity, 0, (capacity - service.capacity) * sizeof(void *));
        service.by_fd = grown;
        service.capacity = capacity;
    }
    *watch = (struct skiff_watch){.fd = fd, .serial = ++service.serial, .ready = ready};
    service.by_fd[fd] = watch;
    status = skiff_watch_change(watch, events);
    if (status != UCS_OK) {
        skiff_watch_close(watch);
    }
    return status;
}

int skiff_watch_detach(struct skiff_watch *watch)
{
    const int fd = watch->fd;

    if (fd >= 0) {
        skiff_watch_change(watch, 0);
        service.by_fd[fd] = NULL;
        watch->fd = -1;
    }
    return fd;
}

void skiff_watch_close(struct skiff_watch *watch)
{
    int fd = skiff_watch_detach(watch);

    skiff_close(&fd);
}

static bool hold_spare(void)
{
    service.spare_fd = eventfd(0, EFD_CLOEXEC);
    return service.spare_fd >= 0;
}

bool skiff_watch_turn_away(const struct skiff_watch *watch)
{
    bool was_accepted;
    int fd;

    skiff_close(&service.spare_fd);
    fd = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);
    was_accepted = fd >= 0;
    skiff_close(&fd);
    hold_spare();
    return was_accepted;
}

void skiff_timer_cancel(struct skiff_timer *timer)
{
    if (timer->deadline != 0) {
        ucs_list_del(&timer->link);
        timer->deadline = 0;
    }
}

void skiff_timer_set(struct skiff_timer *timer, uint64_t delay)
{
    skiff_timer_cancel(timer);
    timer->deadline = skiff_now() + delay;
    ucs_list_add_tail(&timers, &timer->link);
    if (timer->deadline < service.sleeps_until) {
        service.sleeps_until = 0;
        eventfd_write(service.kick.fd, 1);
    }
}

static struct skiff_timer *earliest_timer(void)
{
    struct skiff_timer *earliest = NULL;
    struct skiff_timer *timer;

    ucs_list_for_each(timer, &timers, link) {
        if (earliest == NULL || timer->deadline < earliest->deadline) {
            earliest = timer;
        }
    }
    return earliest;
}

/* Returns how many milliseconds the thread may sleep, in epoll's terms. */
static int run_timers(void)
{
    const uint64_t now = skiff_now();
    struct skiff_timer *timer;

    while ((timer = earliest_timer()) != NULL && timer->deadline <= now) {
        skiff_timer_cancel(timer);
        timer->expired(timer);
    }
    service.sleeps_until = timer == NULL ? UINT64_MAX : timer->deadline;
    if (timer == NULL) {
        return -1;
    }
    return timer->deadline <= skiff_now()
               ? 0
               : (int)ucs_div_round_up(timer->deadline - now, SKIFF_MILLISECOND);
}

/* From Linux 6.12, a short slice lets this thread preempt one that spins on the same core. */
static void ask_for_short_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof(attributes),
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime = 100 * SKIFF_MICROSECOND};

    if (sched_getscheduler(0) == SCHED_OTHER) {
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
}

static void *service_main(void *unused)
{
    ask_for_short_slices();
    skiff_service_lock();
    while (!service.stopping) {
        struct epoll_event events[32];
        const int timeout = run_timers();
        int count;

        skiff_service_unlock();
        count = epoll_wait(service.epoll_fd, events, ucs_static_array_size(events), timeout);
        skiff_service_lock();
        service.sleeps_until = 0;
        for (int i = 0; i < count; i++) {
            /* Since the kernel reported it, the descriptor may have been put to another use. */
            struct skiff_watch *watch = service.by_fd[(uint32_t)events[i].data.u64];

            if (watch != NULL && watch->serial == events[i].data.u64 >> 32 && watch->events != 0 &&
                (events[i].events & (watch->events | EPOLLERR | EPOLLHUP))) {
                watch->ready(watch);
            }
        }
    }
    skiff_service_unlock();
    return unused;
}

static void drain_kick(struct skiff_watch *watch)
{
    eventfd_t count;

    eventfd_read(watch->fd, &count);
}

/* Closes without touching the epoll set, which a forked child shares with its parent. */
static void forget_everything(void)
{
    for (size_t fd = 0; fd < service.capacity; fd++) {
        if (service.by_fd[fd] != NULL) {
            skiff_close(&service.by_fd[fd]->fd);
        }
    }
    skiff_close(&service.epoll_fd);
    skiff_close(&service.spare_fd);
    free(service.by_fd);
    service.by_fd = NULL;
    service.capacity = 0;
    service.users = 0;
    service.stopping = false;
    ucs_list_head_init(&timers);
}

static void before_fork(void)
{
    pthread_mutex_lock(&life_lock);
    skiff_service_lock();
}

static void after_fork_in_parent(void)
{
    skiff_service_unlock();
    pthread_mutex_unlock(&life_lock);
}

static void after_fork_in_child(void)
{
    forget_everything();
    skiff_fork_generation++;
    lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    life_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void handle_forks(void)
{
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static ucs_status_t start(void)
{
    ucs_status_t status;
    int kick_fd = -1;

    skiff_lock_prepare_process();
    service.epoll_fd = epoll_create1(EPOLL_CLOEXEC);
    if (service.epoll_fd < 0 || !hold_spare() ||
        (kick_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0) {
        return skiff_system_error("set up the service thread");
    }
    status = skiff_watch_open(&service.kick, kick_fd, EPOLLIN, drain_kick);
    if (status != UCS_OK) {
        return status;
    }
    return skiff_thread_start(&service.thread, "skiff-service", service_main);
}

ucs_status_t skiff_service_retain(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    ucs_status_t status = UCS_OK;

    pthread_once(&once, handle_forks);
    pthread_mutex_lock(&life_lock);
    if (service.users++ == 0 && (status = start()) != UCS_OK) {
        forget_everything();
    }
    pthread_mutex_unlock(&life_lock);
    return status;
}

void skiff_service_release(void)
{
    pthread_mutex_lock(&life_lock);
    if (--service.users == 0) {
        skiff_service_lock();
        service.stopping = true;
        eventfd_write(service.kick.fd, 1);
        skiff_service_unlock();
        pthread_join(service.thread, NULL);
        forget_everything();
    }
    pthread_mutex_unlock(&life_lock);
}
