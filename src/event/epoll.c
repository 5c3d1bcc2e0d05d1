/* epoll_wait: the set's queue and the kernel's set, taken together. */
#include "base/real.h"
#include "base/spin.h"
#include "event/queue.h"
#include "event/set_links.h"
#include "event/waits.h"
#include "socket/enter.h"

/* While only the queue has events, the kernel's set is asked no more often than this. */
#define KERNEL_POLL_INTERVAL (20 * MICROSECONDS)

enum {
    QUIET_POLLS_BEFORE_SKIPPING = 64,
    TAG_RETRIES = 8,
    EVENTS_MAX = INT_MAX / sizeof(struct epoll_event),
};

/* Acts on the events of Shunt's own members, and takes them out. */
static int filter(struct set *set, struct epoll_event *events, int count)
{
    int kept = 0;

    for (int i = 0; i < count; i++) {
        uint64_t data = events[i].data.u64;

        if (likely(!set_is_tag(data))) {
            events[kept++] = events[i];
        } else if (data != SET_TAG) {
            set_links_acknowledge(set, data);
        } else {
            lock_take(&set->lock);
            if (!set->exposed)
                set_hush(set);
            if (set->sleepers)
                queue_review(set);
            lock_release(&set->lock);
        }
    }
    return kept;
}

static int poll_kernel(struct set *set, int fd, struct epoll_event *events, int room)
{
    for (int retry = 0;; retry++) {
        int count = (int)sys(SYS_epoll_pwait, fd, events, room, 0);
        int kept = count > 0 ? filter(set, events, count) : count;

        if (kept || count < room || retry == TAG_RETRIES)
            return kept;
    }
}

static int harvest(struct set *set, int fd, struct epoll_event *events, int room)
{
    set_links_poll(set);
    lock_take(&set->lock);
    int count = set_is_named(set, fd) ? queue_harvest(set, events, room) : 0;
    lock_release(&set->lock);
    return count;
}

static bool kernel_is_due(const struct set *set)
{
    return load_relaxed(&set->quiet_polls) < QUIET_POLLS_BEFORE_SKIPPING ||
           clock_now() >= load_relaxed(&set->next_kernel_poll);
}

static int take_from_kernel(struct set *set, int fd, struct epoll_event *events, int room)
{
    int count = poll_kernel(set, fd, events, room);
    unsigned quiet = load_relaxed(&set->quiet_polls);

    store_relaxed(&set->quiet_polls,
                  count ? 0 : (unsigned)min_u64(quiet + 1, QUIET_POLLS_BEFORE_SKIPPING));
    store_relaxed(&set->next_kernel_poll, clock_now() + KERNEL_POLL_INTERVAL);
    return count;
}

/*
 * Counts the events of two sources. An item that moved from one to the other since `moves` was read
 * may have been reported by both, which the kernel never does.
 */
static int join(const struct set *set, unsigned moves, struct epoll_event *events, int first,
                int second)
{
    int count = first;

    if (likely(!first || !second || atomic_load(&set->moves) == moves))
        return first + second;
    for (int i = first; i < first + second; i++) {
        int twin = 0;

        while (twin < first && events[twin].data.u64 != events[i].data.u64)
            twin++;
        if (twin < first)
            events[twin].events |= events[i].events;
        else
            events[count++] = events[i];
    }
    return count;
}

/* Whichever source filled the caller's array goes second the next time. */
static int collect(struct set *set, const struct epoll_call *call, bool insist)
{
    bool kernel_first = load_relaxed(&set->kernel_first);
    unsigned moves = atomic_load(&set->moves);
    int count = 0;

    if (unlikely(kernel_first) && kernel_is_due(set)) {
        store_relaxed(&set->kernel_first, false);
        count = take_from_kernel(set, call->fd, call->events, call->room);
        if (count < 0 || count == call->room)
            return count;
        return join(set, moves, call->events, count,
                    harvest(set, call->fd, call->events + count, call->room - count));
    }
    count = harvest(set, call->fd, call->events, call->room);
    if (count == call->room) {
        store_relaxed(&set->kernel_first, true);
    } else if ((insist && !count) || kernel_is_due(set)) {
        int more = take_from_kernel(set, call->fd, call->events + count, call->room - count);

        if (more >= 0 || !count)
            count = join(set, moves, call->events, count, more);
    }
    return count;
}

static int spin_for_events(struct set *set, const struct epoll_call *call, uint64_t deadline)
{
    struct spin spin;

    for (spin_begin(&spin, deadline); spin_again(&spin);) {
        int count = harvest(set, call->fd, call->events, call->room);

        if (!count && spin_is_slow_round(&spin))
            count = take_from_kernel(set, call->fd, call->events, call->room);
        if (count) {
            spin_succeed(&spin);
            return count;
        }
    }
    return 0;
}

static void end_sleep(void *argument)
{
    struct set *set = argument;

    lock_take(&set->lock);
    set->sleepers--;
    lock_release(&set->lock);
    set_links_end_sleep(set);
}

static int sleep_in_kernel(const struct epoll_call *call, uint64_t timeout)
{
    struct timespec time = to_timespec(timeout);

    if (call->precise)
        return (int)LIBC(epoll_pwait2, call->fd, call->events, call->room,
                         timeout == FOREVER ? NULL : &time, call->mask);

    int milliseconds = timeout == FOREVER ? -1 : (int)((timeout + MILLISECONDS - 1) / MILLISECONDS);
    if (call->mask)
        return (int)LIBC(epoll_pwait, call->fd, call->events, call->room, milliseconds, call->mask);
    return (int)LIBC(epoll_wait, call->fd, call->events, call->room, milliseconds);
}

/* Even a set with no item of Shunt's sleeps this way, since it may gain one meanwhile. */
static int sleep_for_events(struct set *set, const struct epoll_call *call, uint64_t timeout)
{
    set_links_begin_sleep(set);
    lock_take(&set->lock);
    bool ready = queue_review(set) && set_is_named(set, call->fd);
    unsigned moves = set->moves;
    set->sleepers++;
    lock_release(&set->lock);
    if (!ready && load_relaxed(&set->links))
        counter_add(sleeps, 1);

    int count = ready ? 0 : UNDO_IF_ABANDONED(sleep_in_kernel(call, timeout), end_sleep, set);
    end_sleep(set);
    if (count > 0)
        count = filter(set, call->events, count);
    if (count >= 0 && count < call->room && load_relaxed(&set->taken))
        count = join(set, moves, call->events, count,
                     harvest(set, call->fd, call->events + count, call->room - count));
    return count;
}

long epoll_serve(const struct epoll_call *call)
{
    struct set *set = set_peek(call->fd);

    if (!set || call->room <= 0 || call->room > EVENTS_MAX || !call->events ||
        who_calls() != CALLER_PROGRAM)
        return NOT_OURS;
    pthread_testcancel();
    set_claim_members(set);
    if (unlikely(load_relaxed(&set->has_nested)))
        set_refresh_exposed();

    bool serves_items = load_relaxed(&set->taken);
    int count = serves_items || !call->timeout ? collect(set, call, !call->timeout) : 0;
    if (count || !call->timeout)
        return count;

    uint64_t deadline = deadline_after(call->timeout);
    if (serves_items)
        count = spin_for_events(set, call, deadline);
    for (uint64_t left = serves_items ? time_until(deadline) : call->timeout; !count;) {
        count = sleep_for_events(set, call, left);
        if (!left || (!count && !(left = time_until(deadline))))
            break;
    }
    return count;
}
