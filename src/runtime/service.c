#include "runtime/service.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <utlist.h>

#include "runtime/log.h"
#include "runtime/real.h"
#include "runtime/signals.h"
#include "util/clock.h"

enum { EVENTS_AT_ONCE = 64, TASKS_AT_ONCE = 64, BACKLOG_TOLERATED = 16 };

static const uint64_t durations[DELAYS] = {
    0, 2 * MILLISECONDS, 20 * MILLISECONDS, 250 * MILLISECONDS, SECONDS, 10 * SECONDS};

static PER_PROCESS struct {
    struct lock queue_lock;
    _Atomic bool started;
    struct own_fd epoll;
    struct own_fd wake;
    struct task *queues[DELAYS];
    _Atomic unsigned backlog; /* the tasks that are to run at once */
    uint64_t asleep_until;    /* 0 while it is awake */
} service;

/* The service lock. The service thread holds it while it is awake. */
static PER_PROCESS struct lock awake;

static void service_lock(void)
{
    fork_lock_share();
    lock_take(&awake);
}

void service_unlock(void)
{
    lock_release(&awake);
    fork_lock_release();
}

/* Between two callbacks. It sends their wake-ups, and lets in a thread or a fork that waits. */
static void let_others_in(void)
{
    service_unlock();
    service_lock();
}

static struct task *earliest_task(void)
{
    struct task *earliest = NULL;

    for (unsigned delay = 0; delay < DELAYS; delay++) {
        struct task *first = service.queues[delay];

        if (first && (!earliest || first->due < earliest->due))
            earliest = first;
    }
    return earliest;
}

static void dequeue(struct task *task)
{
    DL_DELETE(service.queues[task->delay], task);
    task->prev = NULL;
    if (task->delay == DELAY_NONE)
        service.backlog--;
}

void service_wake(void)
{
    sys_eventfd_signal(own_fd(&service.wake));
}

void task_schedule(struct task *task, enum delay delay)
{
    uint64_t due = clock_now() + durations[delay];

    lock_take(&service.queue_lock);
    if (task->prev && due < task->due)
        dequeue(task);
    if (!task->prev) {
        task->due = due;
        task->delay = delay;
        DL_APPEND(service.queues[delay], task);
        if (delay == DELAY_NONE)
            service.backlog++;
    }
    bool wake = due < service.asleep_until;
    if (wake)
        service.asleep_until = 0;
    lock_release(&service.queue_lock);
    if (wake)
        service_wake();
}

void task_cancel(struct task *task)
{
    lock_take(&service.queue_lock);
    if (task->prev)
        dequeue(task);
    lock_release(&service.queue_lock);
}

enum delay delay_within(uint64_t duration)
{
    enum delay delay = DELAY_1_S;

    while (delay > DELAY_2_MS && durations[delay] > duration)
        delay--;
    return delay;
}

/* Runs what is due, and returns how many milliseconds the thread may sleep. */
static int run_tasks(void)
{
    for (unsigned count = 0; count < TASKS_AT_ONCE; count++) {
        uint64_t now = clock_now();

        lock_take(&service.queue_lock);
        struct task *task = earliest_task();
        uint64_t due = task ? task->due : FOREVER;
        service.asleep_until = due > now ? due : 0;
        if (task && due <= now)
            dequeue(task);
        lock_release(&service.queue_lock);
        if (!task)
            return -1;
        if (due > now)
            return (int)((due - now + MILLISECONDS - 1) / MILLISECONDS);
        task->run(task);
        let_others_in();
    }
    return 0;
}

/* Events name our own descriptors by number, since an earlier callback may have freed one. */
static void dispatch(epoll_data_t data)
{
    if (data.u64 >= DESCRIPTOR_LIMIT) {
        struct task *task = data.ptr;

        task->run(task);
    } else {
        struct own_fd *own = own_peek((int)data.u64);

        if (own && load_acquire(&own->events))
            own->on_ready(own);
    }
}

static void *serve(void *unused)
{
    (void)unused;
    thread_become_resident("shunt", NULL);
    log_prepare();
    service_lock();
    for (;;) {
        struct epoll_event events[EVENTS_AT_ONCE];
        int timeout = run_tasks();

        service_unlock();
        if (process.dormant)
            return NULL;

        long count = sys(SYS_epoll_pwait, own_fd(&service.epoll), events, EVENTS_AT_ONCE, timeout);
        if (count < 0 && count != -EINTR) {
            log_error("the program closed Shunt's descriptors behind libc's back");
            return NULL;
        }
        service_lock();
        lock_take(&service.queue_lock);
        service.asleep_until = 0;
        lock_release(&service.queue_lock);
        for (long i = 0; i < count; i++) {
            dispatch(events[i].data);
            let_others_in();
        }
    }
}

static void woken(struct own_fd *wake)
{
    sys_eventfd_clear(own_fd(wake));
}

static enum reason start(void)
{
    int error = own_prepare_to_mute();

    if (!error)
        error = own_adopt(&service.epoll, sys(SYS_epoll_create1, EPOLL_CLOEXEC));
    if (!error)
        error = own_adopt(&service.wake, sys(SYS_eventfd2, 0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!error)
        error = service_watch(&service.wake, EPOLLIN, woken);
    if (!error && thread_start(serve, NULL))
        return REASON_NONE;
    own_close(&service.wake);
    own_close(&service.epoll);
    return error ? reason_from_error(error) : REASON_NO_THREAD;
}

enum reason service_start(void)
{
    if (load_acquire(&service.started))
        return REASON_NONE;
    if (signal_handler_is_running())
        return REASON_SHORT;
    lock_take(&service.queue_lock);
    enum reason reason = service.started ? REASON_NONE : start();
    service.started = reason == REASON_NONE;
    lock_release(&service.queue_lock);
    return reason;
}

bool service_is_running(void)
{
    return load_acquire(&service.started) && !process.dormant;
}

bool service_is_behind(void)
{
    return load_relaxed(&service.backlog) > BACKLOG_TOLERATED;
}

bool service_try_lock(uint64_t patience)
{
    if (!service_is_running())
        return false;
    fork_lock_share_now();
    if (!fork_lock_is_exclusive() && lock_take_within(&awake, patience))
        return true;
    fork_lock_release();
    return false;
}

static int control(int operation, int fd, uint32_t events, uint64_t data)
{
    struct epoll_event event = {.events = events, .data.u64 = data};

    return (int)sys(SYS_epoll_ctl, own_fd(&service.epoll), operation, fd, &event);
}

int service_watch(struct own_fd *own, uint32_t events, void (*on_ready)(struct own_fd *own))
{
    uint32_t before = own->events;

    if (events == before)
        return 0;
    if (!before && own->on_ready != on_ready)
        own->on_ready = on_ready;
    own->events = events;

    int operation = !events ? EPOLL_CTL_DEL : before ? EPOLL_CTL_MOD : EPOLL_CTL_ADD;
    int error = control(operation, own_fd(own), events, (uint64_t)own_fd(own));
    if (error && events)
        own->events = before;
    return error;
}

void service_close(struct own_fd *own)
{
    service_watch(own, 0, NULL);
    own_close(own);
}

int service_watch_socket(int fd, struct task *task, enum socket_watch from, enum socket_watch to)
{
    uint32_t events = EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET | (to == WATCH_ALL ? EPOLLOUT : 0);

    return control(!to    ? EPOLL_CTL_DEL
                   : from ? EPOLL_CTL_MOD
                          : EPOLL_CTL_ADD,
                   fd, events, (uintptr_t)task);
}
