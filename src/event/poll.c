/* poll: Shunt answers for the managed sockets, and the kernel for all else. */
#include "config/settings.h"
#include "event/scratch.h"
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
    ROLE_NONE,        /* the kernel answers */
    ROLE_KERNEL_POLL, /* the same, and the socket may not upgrade meanwhile */
    ROLE_MANAGED,     /* Shunt answers */
};

struct member {
    struct interest interest;       /* its socket and lane are set for any role but the first */
    const struct descriptor *named; /* by the entry's number, when its role was chosen */
    enum role role;
    bool is_delegated;
};

struct poll_call {
    struct pollfd *entries;
    nfds_t count;
    struct scratch *scratch;
    struct member *members;
    nfds_t managed;
    bool sliced;          /* it sleeps for at most POLL_PERIOD at a time */
    bool has_partial_set; /* the kernel lacks room for some members of an epoll set */
    bool is_asleep;
    struct pollfd *kernel; /* the entries that the kernel answers for, and room for the waiter's */
    nfds_t kernel_count;
    struct waiter waiter;
};

static void acquire_socket(struct poll_call *call, struct member *member, int fd)
{
    struct socket *socket = member->interest.socket = socket_peek(fd);

    if (socket && !socket_was_forked(socket) && !settings.wait_ms &&
        socket_begin_kernel_poll(socket)) {
        member->role = ROLE_KERNEL_POLL;
        return;
    }
    socket = member->interest.socket = socket_enter(fd);
    if (!socket)
        return;
    if (socket->steady && window_may_have_ended(socket))
        socket_update(socket);
    if (socket->managed) {
        member->interest.lane = wait_enter(socket);
        member->role = ROLE_MANAGED;
        call->managed++;
    } else if (socket_begin_kernel_poll(socket)) {
        member->role = ROLE_KERNEL_POLL;
        call->sliced |= socket->connection.discovery.wait_until != 0;
    }
    socket_unlock(socket);
}

static void acquire_members(struct poll_call *call)
{
    call->managed = call->kernel_count = 0;
    call->sliced = call->has_partial_set = false;
    for (nfds_t i = 0; i < call->count; i++) {
        int fd = call->entries[i].fd;
        const struct descriptor *named = descriptor_get(fd);
        struct set *set = set_peek(fd);

        call->members[i].role = ROLE_NONE;
        if (set && !set_nest(set))
            call->sliced = call->has_partial_set = true;
        else if (named && !set)
            acquire_socket(call, &call->members[i], fd);
        call->members[i].named = named;
        if (call->members[i].role != ROLE_MANAGED && fd >= 0)
            call->kernel[call->kernel_count++] = call->entries[i];
    }
}

static void release_member(struct member *member)
{
    struct socket *socket = member->interest.socket;

    if (member->role == ROLE_KERNEL_POLL) {
        socket_end_kernel_poll(socket);
    } else if (member->role != ROLE_NONE) {
        socket_lock(socket);
        wait_exit(socket, member->interest.lane);
        socket_leave(socket);
    }
    member->role = ROLE_NONE;
}

static void end_sleep(struct poll_call *call)
{
    waiter_leave(&call->waiter);
    for (struct member *member = call->members; member < call->members + call->count; member++) {
        if (member->role != ROLE_MANAGED)
            continue;
        socket_lock(member->interest.socket);
        interest_remove(&member->interest);
        socket_unlock(member->interest.socket);
        if (member->is_delegated)
            context_undelegate(member->interest.lane->link->context);
    }
    waiter_destroy(&call->waiter);
    call->is_asleep = false;
}

static void release_members(struct poll_call *call)
{
    for (nfds_t i = 0; i < call->count; i++)
        release_member(&call->members[i]);
}

static void abandon(void *argument)
{
    struct poll_call *call = argument;

    thread.futex = NULL;
    if (call->is_asleep)
        end_sleep(call);
    release_members(call);
    scratch_release(call->scratch);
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
        if (member->role != ROLE_MANAGED)
            continue;
        if (poll_contexts && member->interest.lane &&
            member->interest.lane->link->context != polled) {
            lane_poll(member->interest.lane);
            polled = member->interest.lane->link->context;
        }

        unsigned wanted = (unsigned short)entry->events | ALWAYS_REPORTED;
        unsigned mask = member->interest.lane ? socket_readiness(member->interest.socket, wanted)
                                              : member->interest.socket->readiness.mask & wanted;
        if (!member->interest.socket->managed ||
            (member->interest.lane && !atomic_load(&member->interest.socket->has_lane)))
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
        if (call->members[i].role != ROLE_MANAGED && call->entries[i].fd >= 0)
            call->entries[i].revents = call->kernel[next++].revents;
    return ready + more;
}

static long spin_for_events(const struct poll_call *call, uint64_t deadline)
{
    struct spin spin;
    long ready = 0;

    if (!spin_begin(&spin, deadline))
        return 0;
    while (!ready && spin_again(&spin))
        ready = scan(call, spin_is_slow_round(&spin));
    spin_end(&spin, ready);
    return ready;
}

static void listen_to(struct poll_call *call, struct member *member, short events)
{
    struct interest *interest = &member->interest;
    bool may_ring =
        call->managed <= DIRECT_LANES_MAX && interest->lane && interest->lane->shares_memory;
    uint64_t doorbell = may_ring ? waiter_name(&call->waiter) : 0;

    socket_lock(interest->socket);
    interest_add(interest, &call->waiter, (unsigned short)events, doorbell);
    socket_unlock(interest->socket);
    member->is_delegated =
        !interest->is_direct && !waiter_join(&call->waiter, interest->lane->link->context);
    if (member->is_delegated)
        context_delegate(interest->lane->link->context);
}

static long sleep_for_events(struct poll_call *call, uint64_t deadline, const sigset_t *mask)
{
    long slept = 0;

    waiter_init(&call->waiter);
    for (nfds_t i = 0; i < call->count; i++)
        if (call->members[i].role == ROLE_MANAGED)
            listen_to(call, &call->members[i], call->entries[i].events);
    call->is_asleep = true;
    if (!scan_sockets(call, false))
        slept = waiter_sleep(
            &call->waiter, call->kernel, call->kernel_count,
            call->sliced ? min_u64(deadline, deadline_after(POLL_PERIOD)) : deadline, mask);
    end_sleep(call);
    return slept < 0 && slept != -ETIMEDOUT ? slept : scan(call, slept > 0);
}

static long sleep_in_kernel(const struct poll_call *call, uint64_t timeout, const sigset_t *mask)
{
    bool is_interrupted = thread.signal && !mask;
    struct timespec time = to_timespec(is_interrupted ? 0 : timeout);
    long ready =
        LIBC(ppoll, call->entries, call->count, time.tv_sec > UINT32_MAX ? NULL : &time, mask);

    return !ready && is_interrupted && timeout ? -EINTR : ready;
}

/* A program that finds a set readable asks it, and must be prepared to find no event. */
static long report_sets(const struct poll_call *call)
{
    long ready = 0;

    for (struct pollfd *entry = call->entries; entry < call->entries + call->count; entry++) {
        if (set_peek(entry->fd))
            entry->revents = (short)(entry->events & (POLLIN | POLLRDNORM));
        ready += entry->revents != 0;
    }
    return ready;
}

static long serve(struct poll_call *call, uint64_t timeout, const sigset_t *mask)
{
    uint64_t deadline = deadline_after(timeout);

    for (bool first = true;; first = false) {
        long ready = 0;

        acquire_members(call);
        if (!call->managed) {
            ready =
                sleep_in_kernel(call, call->sliced ? min_u64(timeout, POLL_PERIOD) : timeout, mask);
        } else {
            ready = scan(call, true);
            if (!ready && timeout && first)
                ready = spin_for_events(call, deadline);
            /* Even with no time to wait, a mask lets a pending signal in. */
            if (!ready && (timeout || mask))
                ready = sleep_for_events(call, deadline, mask);
        }
        release_members(call);
        if (!ready && call->has_partial_set)
            ready = report_sets(call);
        if (ready && ready != RESCAN)
            return call->managed ? waiter_finish_call(ready, mask) : ready;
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

    struct scratch *scratch =
        scratch_take(count * sizeof(struct member) + (count + WAITER_ENTRIES) * sizeof *entries);
    if (!scratch) {
        for (nfds_t i = 0; i < count; i++)
            socket_hand_back(entries[i].fd, REASON_NO_RESOURCES);
        return NOT_OURS;
    }

    /* The waiter is large, and needs no zeroes. */
    struct poll_call call;
    call.entries = entries;
    call.count = count;
    call.scratch = scratch;
    call.members = scratch->memory;
    call.is_asleep = false;
    call.kernel = (struct pollfd *)(call.members + count);
    for (nfds_t i = 0; i < count; i++)
        call.members[i].role = ROLE_NONE;

    long result = UNDO_IF_ABANDONED(serve(&call, timeout, mask), abandon, &call);
    scratch_release(scratch);
    return result;
}
