#include "event/set_sleep.h"

#include <sys/eventfd.h>

#include "event/queue.h"
#include "event/set_contexts.h"
#include "memory/containers.h"
#include "runtime/real.h"

void sleeper_add(struct sleeper *sleeper, struct set *set)
{
    sleeper->set = set;
    waiter_init(&sleeper->waiter);
    lock_take(&set->lock);
    atomic_init(&sleeper->is_first, !set->sleepers);
    DL_APPEND(set->sleepers, sleeper);
    lock_release(&set->lock);
}

void sleeper_remove(void *argument)
{
    struct sleeper *sleeper = argument;
    struct set *set = sleeper->set;

    thread.futex = NULL;
    waiter_leave(&sleeper->waiter);
    lock_take(&set->lock);
    DL_DELETE(set->sleepers, sleeper);
    if (load_relaxed(&sleeper->is_first)) {
        queue_stop_listening(set);
        if (set->sleepers) {
            set->sleepers->is_first = true;
            waiter_wake(&set->sleepers->waiter);
        }
    }
    set_unlock_and_reap(set);
    waiter_destroy(&sleeper->waiter);
}

long sleeper_sleep(struct sleeper *sleeper, const struct epoll_call *call, uint64_t deadline)
{
    struct pollfd entries[1 + WAITER_ENTRIES];
    struct waiter *waiter = &sleeper->waiter;
    struct set *set = sleeper->set;
    long result = 0;

    if (!sleeper->is_first)
        return waiter_sleep(waiter, entries, 0, deadline, call->mask);

    uint64_t doorbell = load_relaxed(&set->shm_contexts) ? waiter_name(waiter) : 0;
    lock_take(&set->lock);
    bool is_ready = queue_listen(set, waiter, doorbell);
    bool needs_links = set->listener.needs_links;
    lock_release(&set->lock);
    if (!is_ready) {
        entries[0] = (struct pollfd){call->fd, POLLIN, 0};
        set_contexts_join(set, waiter, needs_links);
        result = waiter_sleep(waiter, entries, 1, deadline, call->mask);
        waiter_leave(waiter);
    }
    lock_take(&set->lock);
    queue_stop_listening(set);
    lock_release(&set->lock);
    return result;
}

void set_release_sleepers(struct set *set)
{
    for (struct sleeper *each = set->sleepers; each; each = each->next)
        waiter_wake(&each->waiter);
}

int set_recall_sleepers(struct set *set)
{
    if (!set->kernel_sleepers || own_is_open(&set->recall))
        return 0;

    struct epoll_event event = {EPOLLIN, {.u64 = RECALL_TAG}};
    int error = own_adopt(&set->recall, sys(SYS_eventfd2, 1, EFD_CLOEXEC));
    if (!error)
        error = set_control(set, EPOLL_CTL_ADD, own_fd(&set->recall), &event);
    if (error)
        own_close(&set->recall);
    return error;
}

bool set_has_kernel_events(const struct set *set)
{
    if (!own_is_open(&set->recall))
        return sys_poll_now(set->descriptor.fd);

    struct epoll_event event = {0, {.u64 = RECALL_TAG}};
    set_control(set, EPOLL_CTL_MOD, own_fd(&set->recall), &event);
    bool has_events = sys_poll_now(set->descriptor.fd);
    event.events = EPOLLIN;
    set_control(set, EPOLL_CTL_MOD, own_fd(&set->recall), &event);
    return has_events;
}

static void return_from_kernel(void *argument)
{
    struct set *set = argument;

    lock_take(&set->lock);
    if (--set->kernel_sleepers == 0 && own_is_open(&set->recall)) {
        set_control(set, EPOLL_CTL_DEL, own_fd(&set->recall), NULL);
        own_close(&set->recall);
    }
    set_unlock_and_reap(set);
}

static long call_kernel(const struct epoll_call *call, uint64_t timeout)
{
    struct timespec time = to_timespec(timeout);

    if (call->precise)
        return LIBC(epoll_pwait2, call->fd, call->events, call->room,
                    timeout == FOREVER ? NULL : &time, call->mask);

    int milliseconds = timeout == FOREVER ? -1 : (int)((timeout + MILLISECONDS - 1) / MILLISECONDS);
    if (call->mask)
        return LIBC(epoll_pwait, call->fd, call->events, call->room, milliseconds, call->mask);
    return LIBC(epoll_wait, call->fd, call->events, call->room, milliseconds);
}

long set_sleep_in_kernel(struct set *set, const struct epoll_call *call, uint64_t timeout)
{
    lock_take(&set->lock);
    bool is_ours = set_is_named(set, call->fd);
    bool is_too_late = is_ours && set->served;
    set->kernel_sleepers += is_ours && !is_too_late;
    lock_release(&set->lock);
    if (is_too_late)
        return NOT_OURS;
    if (!is_ours)
        return call_kernel(call, timeout);

    long count = UNDO_IF_ABANDONED(call_kernel(call, timeout), return_from_kernel, set);
    return_from_kernel(set);
    return count;
}
