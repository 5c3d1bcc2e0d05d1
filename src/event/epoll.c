/* epoll_wait: the events of the set's items and those of the kernel's set, taken together. */
#include "event/queue.h"
#include "event/set_contexts.h"
#include "event/set_sleep.h"
#include "runtime/real.h"
#include "runtime/spin.h"
#include "socket/enter.h"

enum { QUIET_POLLS_BEFORE_SKIPPING = 64, EVENTS_MAX = INT_MAX / sizeof(struct epoll_event) };

static int drop_recall(struct epoll_event *events, int count)
{
    int kept = 0;

    for (int i = 0; i < count; i++)
        if (likely(events[i].data.u64 != RECALL_TAG))
            events[kept++] = events[i];
    return count < 0 ? count : kept;
}

/* Puts the items' events after the first `count`, and returns how many it added. */
INLINE int take_item_events(struct set *set, const struct epoll_call *call, uint64_t cutoff,
                            int count)
{
    lock_take(&set->lock);
    int added = set_is_named(set, call->fd)
                    ? queue_take_events(set, cutoff, call->events + count, call->room - count)
                    : 0;
    lock_release(&set->lock);
    return added;
}

INLINE int collect_items(struct set *set, const struct epoll_call *call)
{
    return take_item_events(set, call, set_contexts_poll(set), 0);
}

static void note_kernel_poll(struct set *set, bool had_events)
{
    unsigned quiet = load_relaxed(&set->quiet_polls);

    store_relaxed(&set->quiet_polls,
                  had_events ? 0 : (unsigned)min_u64(quiet + 1, QUIET_POLLS_BEFORE_SKIPPING));
    store_relaxed(&set->next_kernel_poll, clock_now() + KERNEL_POLL_PERIOD);
}

static bool kernel_is_due(const struct set *set)
{
    return load_relaxed(&set->quiet_polls) < QUIET_POLLS_BEFORE_SKIPPING ||
           clock_now() >= load_relaxed(&set->next_kernel_poll);
}

/* Puts the kernel's events after the first `count`, and returns how many it added. */
static int take_kernel_events(struct set *set, const struct epoll_call *call, int count)
{
    struct epoll_event *events = call->events + count;
    int added =
        drop_recall(events, (int)sys(SYS_epoll_pwait, call->fd, events, call->room - count, 0));

    note_kernel_poll(set, added);
    return added;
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

/*
 * Adds the items' events to `count` of the kernel's. They go last, since a thread that keeps up
 * sees the fast path's bytes well before any that were sent later on TCP.
 */
static int add_item_events(struct set *set, const struct epoll_call *call, unsigned moves,
                           int count)
{
    store_relaxed(&set->items_go_first, count == call->room);
    if (count == call->room || !load_relaxed(&set->served))
        return count;
    return join(set, moves, call->events, count,
                take_item_events(set, call, set_contexts_poll(set), count));
}

/* Takes events from both sources, without waiting. */
static int collect_all(struct set *set, const struct epoll_call *call)
{
    unsigned moves = atomic_load(&set->moves);

    if (unlikely(load_relaxed(&set->items_go_first))) {
        store_relaxed(&set->items_go_first, false);
        int count = collect_items(set, call);
        if (count)
            return count;
    }

    /* What the kernel has yet to get will be later than anything from before the cutoff. */
    uint64_t cutoff = set_contexts_poll(set);
    int count = take_kernel_events(set, call, 0);
    if (count > 0)
        return add_item_events(set, call, moves, count);
    return count < 0 ? count : take_item_events(set, call, cutoff, 0);
}

/* A mixed set always asks the kernel, or the fast path's bytes would overtake earlier ones on TCP.
 */
INLINE int collect(struct set *set, const struct epoll_call *call, bool ask_kernel)
{
    return ask_kernel || set_is_mixed(set) ? collect_all(set, call) : collect_items(set, call);
}

/* A wait that is going to sleep need not ask the kernel, since the sleep does. */
static int collect_at_once(struct set *set, const struct epoll_call *call)
{
    if (set_is_mixed(set) || !load_relaxed(&set->served) ||
        load_relaxed(&set->was_filled_by_items)) {
        store_relaxed(&set->was_filled_by_items, false);
        return collect_all(set, call);
    }

    unsigned moves = atomic_load(&set->moves);
    int count = collect_items(set, call);
    if (count ? !kernel_is_due(set) : call->timeout)
        return count;
    if (count == call->room) {
        store_relaxed(&set->was_filled_by_items, true);
        return count;
    }

    int added = take_kernel_events(set, call, count);
    return added < 0 ? (count ? count : added) : join(set, moves, call->events, count, added);
}

static int spin_for_events(struct set *set, const struct epoll_call *call, uint64_t deadline)
{
    struct spin spin;
    int count = 0;

    if (!spin_begin(&spin, deadline))
        return 0;
    while (!count && spin_again(&spin)) {
        count = collect(set, call, false);
        if (!count && spin_is_slow_round(&spin))
            count = collect_all(set, call);
    }
    spin_end(&spin, count);
    return count;
}

static uint64_t next_look(uint64_t deadline)
{
    return sets_retry_stranded() ? min_u64(deadline, deadline_after(POLL_PERIOD)) : deadline;
}

static long sleep_in_turn(struct sleeper *sleeper, const struct epoll_call *call, uint64_t deadline)
{
    struct set *set = sleeper->set;
    long count = 0;

    while (!count && load_relaxed(&set->served) && set_is_named(set, call->fd)) {
        long slept = sleeper_sleep(sleeper, call, next_look(deadline));

        if (slept == -EINTR)
            return slept;
        if (slept <= 0 && sleeper->is_first)
            note_kernel_poll(set, false);
        count = collect(set, call, slept > 0);
        if (!time_until(deadline))
            break;
    }
    return count;
}

static long sleep_for_items(struct set *set, const struct epoll_call *call, uint64_t deadline)
{
    struct sleeper sleeper;

    sleeper_add(&sleeper, set);
    long count =
        UNDO_IF_ABANDONED(sleep_in_turn(&sleeper, call, deadline), sleeper_remove, &sleeper);
    sleeper_remove(&sleeper);
    return waiter_finish_call(count, call->mask);
}

static long sleep_for_events(struct set *set, const struct epoll_call *call, uint64_t deadline,
                             uint64_t timeout)
{
    unsigned moves = atomic_load(&set->moves);

    if (load_relaxed(&set->served) && set_is_named(set, call->fd))
        return sleep_for_items(set, call, deadline);
    if (thread.signal && !call->mask)
        return -EINTR;

    long count = set_sleep_in_kernel(set, call, timeout);
    if (count == NOT_OURS)
        return 0;
    count = drop_recall(call->events, (int)count);
    if (count > 0)
        return add_item_events(set, call, moves, (int)count);
    return count < 0 || !load_relaxed(&set->served) ? count : collect(set, call, false);
}

static __attribute__((noinline)) long wait_for_events(struct set *set,
                                                      const struct epoll_call *call)
{
    uint64_t deadline = deadline_after(call->timeout);
    long count = load_relaxed(&set->served) ? spin_for_events(set, call, deadline) : 0;

    for (uint64_t left = call->timeout; !count && left; left = count ? 0 : time_until(deadline))
        count = sleep_for_events(set, call, deadline, left);
    return count;
}

long epoll_serve(const struct epoll_call *call)
{
    struct set *set = set_peek(call->fd);
    int count = 0;

    if (!set || call->room <= 0 || call->room > EVENTS_MAX || !call->events ||
        who_calls() != CALLER_PROGRAM)
        return NOT_OURS;
    if (unlikely(!load_relaxed(&set->is_awaited)) && call->timeout)
        store_relaxed(&set->is_awaited, true);
    set_claim_members(set);
    sets_retry_stranded();
    if (load_relaxed(&set->served) || !call->timeout) {
        store_relaxed(&set->has_late, false);
        count = collect_at_once(set, call);
        if (!count && load_relaxed(&set->has_late))
            count = collect(set, call, false);
    }
    return count || !call->timeout ? count : wait_for_events(set, call);
}
