/* epoll_wait: the events of the set's items and those of the kernel's set, taken together. */
#include "event/queue.h"
#include "event/set_contexts.h"
#include "event/waits.h"
#include "runtime/real.h"
#include "runtime/spin.h"
#include "socket/enter.h"

/* While only the items have events, the kernel's set is asked no more often than this. */
#define KERNEL_POLL_INTERVAL (20 * MICROSECONDS)

enum {
    QUIET_POLLS_BEFORE_SKIPPING = 64,
    TAG_RETRIES = 8,
    EVENTS_MAX = INT_MAX / sizeof(struct epoll_event),
};

/*
 * Acts on the events of Shunt's own members, and takes them out. Sets `*earlier` to the number of
 * events that came before the first of those.
 */
static int filter(struct set *set, struct epoll_event *events, int count, int *earlier)
{
    int kept = 0;

    *earlier = INT_MAX;
    for (int i = 0; i < count; i++) {
        uint64_t data = events[i].data.u64;

        if (likely(!set_is_tag(data))) {
            events[kept++] = events[i];
            continue;
        }
        if (*earlier > kept)
            *earlier = kept;
        if (data != SET_TAG) {
            set_contexts_acknowledge(set, data);
        } else {
            lock_take(&set->lock);
            if (!set->exposed)
                set_clear_wake(set);
            if (set->sleepers)
                queue_prune(set);
            lock_release(&set->lock);
        }
    }
    return kept;
}

static int poll_kernel(struct set *set, const struct epoll_call *call, int *earlier)
{
    for (int retry = 0;; retry++) {
        int count = (int)sys(SYS_epoll_pwait, call->fd, call->events, call->room, 0);
        int kept = count > 0 ? filter(set, call->events, count, earlier) : count;

        if (kept || count < call->room || retry == TAG_RETRIES)
            return kept;
    }
}

/* Puts the items' events after the first `count`, and returns how many it added. */
static int take_item_events(struct set *set, const struct epoll_call *call, uint64_t cutoff,
                            int count)
{
    lock_take(&set->lock);
    int added = set_is_named(set, call->fd)
                    ? queue_take_events(set, cutoff, call->events + count, call->room - count)
                    : 0;
    lock_release(&set->lock);
    return added;
}

static int collect_items(struct set *set, const struct epoll_call *call)
{
    return take_item_events(set, call, set_contexts_poll(set), 0);
}

static bool kernel_is_due(const struct set *set)
{
    return load_relaxed(&set->quiet_polls) < QUIET_POLLS_BEFORE_SKIPPING ||
           clock_now() >= load_relaxed(&set->next_kernel_poll);
}

static int take_kernel_events(struct set *set, const struct epoll_call *call, int *earlier)
{
    int count = poll_kernel(set, call, earlier);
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

static void reverse(struct epoll_event *events, int from, int to)
{
    while (from < --to) {
        struct epoll_event event = events[from];

        events[from++] = events[to];
        events[to] = event;
    }
}

/*
 * Adds the items' events to `count` of the kernel's. They go where their doorbell was, which rang
 * when the first of them arrived. With no doorbell the order is unknown, and they go last: a thread
 * that keeps up sees the fast path's bytes well before any that were sent later on TCP.
 */
static int add_item_events(struct set *set, const struct epoll_call *call, unsigned moves,
                           int count, int earlier)
{
    store_relaxed(&set->kernel_filled, count == call->room);
    if (count == call->room || !load_relaxed(&set->served))
        return count;

    int total = join(set, moves, call->events, count,
                     take_item_events(set, call, set_contexts_poll(set), count));
    if (earlier < count && total > count) {
        reverse(call->events, earlier, count);
        reverse(call->events, count, total);
        reverse(call->events, earlier, total);
    }
    return total;
}

/* Takes events from both sources, without waiting. */
static int collect_all(struct set *set, const struct epoll_call *call)
{
    unsigned moves = atomic_load(&set->moves);
    int earlier = 0;

    if (unlikely(load_relaxed(&set->kernel_filled))) {
        store_relaxed(&set->kernel_filled, false);

        int count = collect_items(set, call);
        if (count)
            return count;
    }

    /* What the kernel has yet to get will be later than anything from before the cutoff. */
    uint64_t cutoff = set_contexts_poll(set);
    int count = take_kernel_events(set, call, &earlier);
    if (count > 0)
        return add_item_events(set, call, moves, count, earlier);
    return count < 0 ? count : take_item_events(set, call, cutoff, 0);
}

/*
 * With `ask_kernel`, it asks if no item is ready. A mixed set always asks, or bytes on the fast
 * path would overtake those sent before them on TCP.
 */
static int collect(struct set *set, const struct epoll_call *call, bool ask_kernel)
{
    if (set_is_mixed(set))
        return collect_all(set, call);

    int count = collect_items(set, call);
    return count || !ask_kernel ? count : collect_all(set, call);
}

static int spin_for_events(struct set *set, const struct epoll_call *call, uint64_t deadline)
{
    struct spin spin;

    for (spin_begin(&spin, deadline); spin_again(&spin);) {
        int count = collect(set, call, spin_is_slow_round(&spin));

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
    set_contexts_end_sleep(set);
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
    set_contexts_begin_sleep(set);
    lock_take(&set->lock);
    bool ready = queue_prune(set) && set_is_named(set, call->fd);
    unsigned moves = set->moves;
    set->sleepers++;
    lock_release(&set->lock);
    if (!ready && load_relaxed(&set->polled_count))
        counter_add(sleeps, 1);

    int count = ready ? 0 : UNDO_IF_ABANDONED(sleep_in_kernel(call, timeout), end_sleep, set);
    end_sleep(set);

    int earlier = 0;
    if (count > 0)
        count = filter(set, call->events, count, &earlier);
    if (count > 0)
        return add_item_events(set, call, moves, count, earlier);
    return count < 0 || !load_relaxed(&set->served) ? count : collect(set, call, false);
}

static int collect_at_once(struct set *set, const struct epoll_call *call)
{
    store_relaxed(&set->has_late, false);

    int count = kernel_is_due(set) ? collect_all(set, call) : collect(set, call, !call->timeout);
    return count || !load_relaxed(&set->has_late) ? count : collect(set, call, false);
}

long epoll_serve(const struct epoll_call *call)
{
    struct set *set = set_peek(call->fd);

    if (!set || call->room <= 0 || call->room > EVENTS_MAX || !call->events ||
        who_calls() != CALLER_PROGRAM)
        return NOT_OURS;
    pthread_testcancel();
    set_claim_members(set);
    sets_retry_stranded();
    if (unlikely(load_relaxed(&set->has_nested)))
        set_refresh_exposed();

    bool serves_items = load_relaxed(&set->served);
    int count = serves_items || !call->timeout ? collect_at_once(set, call) : 0;
    if (count || !call->timeout)
        return count;

    uint64_t deadline = deadline_after(call->timeout);
    if (serves_items)
        count = spin_for_events(set, call, deadline);
    for (uint64_t left = serves_items ? time_until(deadline) : call->timeout; !count;) {
        count = sleep_for_events(set, call, sets_retry_stranded() ? min_u64(left, SLICE) : left);
        if (!left || (!count && !(left = time_until(deadline))))
            break;
    }
    return count;
}
