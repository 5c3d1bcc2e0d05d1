/* poll: Shunt answers for the managed sockets, and the kernel for all else. */
#include "config/settings.h"
#include "event/poller.h"
#include "event/set.h"
#include "event/waits.h"
#include "runtime/real.h"
#include "runtime/spin.h"
#include "socket/close.h"
#include "socket/enter.h"
#include "socket/step.h"
#include "socket/wait.h"
#include "socket/window.h"

#define ALWAYS_REPORTED (POLLERR | POLLHUP)

/* In place of a count: a socket has moved between the kernel and Shunt, or has lost its number. */
#define RESCAN (LONG_MIN + 1)

enum role {
    ROLE_NONE,     /* the kernel answers */
    ROLE_HELD,     /* the same, and the socket may not upgrade meanwhile */
    ROLE_MANAGED,  /* Shunt answers */
    ROLE_WATCHING, /* the same, and the socket wakes the poller */
};

struct member {
    struct watcher watcher;
    struct poller *poller;
    const struct descriptor *named; /* by the entry's number, when its role was chosen */
    struct socket *socket;
    struct lane *lane;
    enum role role;
};

struct poll_call {
    struct pollfd *entries;
    nfds_t count;
    struct poller *poller;
    struct member *members;
    nfds_t managed;
    bool sliced; /* it sleeps for at most SLICE at a time */

    /* The kernel's entries, in order, then a doorbell for each context, then the poller's eventfd.
     */
    struct pollfd *kernel;
    nfds_t kernel_count;
    struct context **contexts;
    nfds_t context_count;
};

static void notify(struct watcher *watcher)
{
    poller_wake(((struct member *)watcher)->poller);
}

static void acquire_socket(struct poll_call *call, struct member *member, int fd)
{
    struct socket *socket = socket_peek(fd);

    if (socket && !socket_was_forked(socket) && !settings.wait_ms &&
        socket_hold(socket, HOLD_READING)) {
        *member = (struct member){.socket = socket, .role = ROLE_HELD};
        return;
    }
    socket = socket_enter(fd);
    if (!socket)
        return;
    if (socket->steady && window_may_have_ended(socket))
        socket_update(socket);
    if (socket->managed) {
        *member =
            (struct member){.socket = socket, .lane = wait_enter(socket), .role = ROLE_MANAGED};
        call->managed++;
    } else if (socket_hold(socket, HOLD_READING)) {
        *member = (struct member){.socket = socket, .role = ROLE_HELD};
        call->sliced |= socket->connection.discovery.wait_until != 0;
    }
    socket_unlock(socket);
}

static void acquire_members(struct poll_call *call)
{
    call->managed = call->kernel_count = call->context_count = 0;
    call->sliced = false;
    for (nfds_t i = 0; i < call->count; i++) {
        int fd = call->entries[i].fd;
        const struct descriptor *named = descriptor_get(fd);
        struct set *set = set_peek(fd);

        call->members[i].role = ROLE_NONE;
        if (set) {
            set_expose(set);
            call->sliced |= sets_retry_stranded();
        } else if (named) {
            acquire_socket(call, &call->members[i], fd);
        }
        call->members[i].named = named;
        if (call->members[i].role != ROLE_MANAGED && fd >= 0)
            call->kernel[call->kernel_count++] = call->entries[i];
    }
}

static void release_member(struct member *member)
{
    struct socket *socket = member->socket;

    if (member->role == ROLE_HELD) {
        socket_drop_hold(socket, HOLD_READING);
    } else if (member->role != ROLE_NONE) {
        socket_lock(socket);
        wait_exit(socket, member->lane);
        socket_leave(socket);
    }
    member->role = ROLE_NONE;
}

/* The watchers go first, so that draining the contexts does not wake this thread again. */
static void end_sleep(struct poll_call *call)
{
    for (nfds_t i = 0; i < call->count; i++) {
        struct member *member = &call->members[i];

        if (member->role != ROLE_WATCHING)
            continue;
        socket_lock(member->socket);
        socket_remove_watcher(member->socket, &member->watcher);
        socket_unlock(member->socket);
        member->role = ROLE_MANAGED;
    }
    for (nfds_t i = 0; i < call->context_count; i++) {
        context_end_sleep(call->contexts[i]);
        if (call->kernel[call->kernel_count + i].revents)
            context_acknowledge(call->contexts[i]);
    }
    call->context_count = 0;
    poller_end_sleep(call->poller);
}

static void release_members(struct poll_call *call)
{
    for (nfds_t i = 0; i < call->count; i++)
        release_member(&call->members[i]);
}

static void abandon(void *argument)
{
    struct poll_call *call = argument;

    end_sleep(call);
    release_members(call);
    poller_release(call->poller);
}

static long scan_sockets(const struct poll_call *call, bool poll_contexts)
{
    const struct context *polled = NULL;
    long ready = 0;

    for (nfds_t i = 0; i < call->count; i++) {
        const struct member *member = &call->members[i];
        struct pollfd *entry = &call->entries[i];

        entry->revents = 0;
        if (unlikely(descriptor_get(entry->fd) != member->named))
            return RESCAN;
        if (member->role < ROLE_MANAGED)
            continue;
        if (poll_contexts && member->lane && member->lane->link->context != polled) {
            lane_poll(member->lane);
            polled = member->lane->link->context;
        }

        unsigned wanted = (unsigned short)entry->events | ALWAYS_REPORTED;
        unsigned mask = member->lane ? socket_readiness(member->socket, wanted)
                                     : member->socket->readiness.mask & wanted;
        if (!member->socket->managed || (member->lane && !atomic_load(&member->socket->has_lane)))
            return RESCAN;
        entry->revents = (short)mask;
        ready += entry->revents != 0;
    }
    return ready;
}

static long scan(const struct poll_call *call, bool at_kernel)
{
    long ready = scan_sockets(call, true);

    if (ready < 0 || !call->kernel_count || !(at_kernel || ready))
        return ready;

    long more = sys(SYS_ppoll, call->kernel, call->kernel_count, &(struct timespec){0});
    if (more <= 0)
        return ready ? ready : more;
    for (nfds_t i = 0, next = 0; i < call->count; i++)
        if (call->members[i].role < ROLE_MANAGED && call->entries[i].fd >= 0)
            call->entries[i].revents = call->kernel[next++].revents;
    return ready + more;
}

static long spin_for_events(const struct poll_call *call, uint64_t deadline)
{
    struct spin spin;

    for (spin_begin(&spin, deadline); spin_again(&spin);) {
        long ready = scan(call, spin_is_slow_round(&spin));

        if (ready) {
            spin_succeed(&spin);
            return ready;
        }
    }
    return 0;
}

static void add_context(struct poll_call *call, struct context *context)
{
    for (nfds_t i = 0; i < call->context_count; i++)
        if (call->contexts[i] == context)
            return;
    context_begin_sleep(context);
    call->kernel[call->kernel_count + call->context_count] =
        (struct pollfd){own_fd(&context->doorbell), POLLIN, 0};
    call->contexts[call->context_count++] = context;
}

static void watch(struct poll_call *call, struct member *member, short events)
{
    struct socket *socket = member->socket;
    uint32_t interests = 0;

    if (member->lane)
        add_context(call, member->lane->link->context);
    member->watcher = (struct watcher){.notify = notify};
    member->poller = call->poller;
    member->role = ROLE_WATCHING;
    socket_lock(socket);
    socket_add_watcher(socket, &member->watcher);
    if (events & READABLE && socket->readiness.reading)
        interests |= WAKE_DATA_LINK;
    if (events & WRITABLE && socket->readiness.writing)
        interests |= WAKE_ROOM_LINK;
    if (interests && member->lane)
        member->lane->operations->listen(member->lane, interests);
    socket_unlock(socket);
}

static long sleep_in_kernel(struct pollfd *entries, nfds_t count, uint64_t timeout,
                            const sigset_t *mask)
{
    struct timespec time = to_timespec(timeout);

    return LIBC(ppoll, entries, count, timeout == FOREVER ? NULL : &time, mask);
}

/*
 * A program ends a thread's wait with dup2 or close, and then a signal. So signals are held from
 * the last look at the numbers until the sleep, which would otherwise miss both.
 */
static long sleep_for_events(struct poll_call *call, uint64_t timeout, const sigset_t *mask)
{
    int wake = poller_begin_sleep(call->poller);
    long result = 0;
    sigset_t own_mask;

    for (nfds_t i = 0; i < call->count; i++)
        if (call->members[i].role == ROLE_MANAGED)
            watch(call, &call->members[i], call->entries[i].events);
    thread_hold_signals(&own_mask);
    if (!scan_sockets(call, false)) {
        nfds_t count = call->kernel_count + call->context_count;

        call->kernel[count++] = (struct pollfd){wake, POLLIN, 0};
        counter_add(sleeps, 1);
        result = sleep_in_kernel(call->kernel, count,
                                 wake < 0 || call->sliced ? min_u64(timeout, SLICE) : timeout,
                                 mask ? mask : &own_mask);
    }
    thread_restore_signals(&own_mask);
    end_sleep(call);
    return result < 0 ? result : scan(call, true);
}

static long serve(struct poll_call *call, uint64_t timeout, const sigset_t *mask)
{
    uint64_t deadline = deadline_after(timeout);

    for (bool first = true;; first = false) {
        long ready = 0;

        acquire_members(call);
        if (!call->managed) {
            ready = sleep_in_kernel(call->entries, call->count,
                                    call->sliced ? min_u64(timeout, SLICE) : timeout, mask);
        } else {
            ready = scan(call, true);
            if (!ready && timeout && first)
                ready = spin_for_events(call, deadline);
            /* Even with no time to wait, a mask lets a pending signal in. */
            if (!ready && (timeout || mask))
                ready = sleep_for_events(call, time_until(deadline), mask);
        }
        release_members(call);
        if (ready && ready != RESCAN)
            return ready;
        timeout = time_until(deadline);
        if (!ready && !timeout)
            return 0;
    }
}

static bool has_tracked_fd(const struct pollfd *entries, nfds_t count)
{
    for (nfds_t i = 0; i < count; i++)
        if (descriptor_get(entries[i].fd))
            return true;
    return false;
}

long poll_serve(struct pollfd *entries, nfds_t count, uint64_t timeout, const sigset_t *mask)
{
    if (!entries || count > DESCRIPTOR_LIMIT || !has_tracked_fd(entries, count) ||
        who_calls() != CALLER_PROGRAM)
        return NOT_OURS;
    pthread_testcancel();

    /* A managed socket takes no entry of the kernel's, which leaves one for its context. */
    struct poller *poller = poller_take(count * (sizeof(struct member) + sizeof(struct context *)) +
                                        (count + 1) * sizeof *entries);
    if (!poller) {
        for (nfds_t i = 0; i < count; i++)
            socket_settle(entries[i].fd, REASON_NO_RESOURCES);
        return NOT_OURS;
    }

    struct poll_call call = {
        .entries = entries, .count = count, .poller = poller, .members = poller->memory};
    call.contexts = (struct context **)(call.members + count);
    call.kernel = (struct pollfd *)(call.contexts + count);
    for (nfds_t i = 0; i < count; i++)
        call.members[i].role = ROLE_NONE;

    long result = UNDO_IF_ABANDONED(serve(&call, timeout, mask), abandon, &call);
    poller_release(poller);
    return result;
}
