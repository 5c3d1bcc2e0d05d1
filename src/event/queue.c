#include "event/queue.h"

#include "memory/containers.h"
#include "runtime/real.h"
#include "runtime/ticks.h"

/* An idle item is polled until its set has made this many polls, of it and of the others. */
enum { IDLE_POLLS = 4096 };

INLINE unsigned readiness_of(const struct item *item, unsigned wanted)
{
    if (likely(!item->is_stranded))
        return socket_readiness(item->socket, wanted);

    struct pollfd entry = {item->socket->descriptor.fd, (short)wanted, 0};
    sys(SYS_ppoll, &entry, 1, &(struct timespec){0});
    return (unsigned short)entry.revents & wanted;
}

static unsigned edge_events(const struct item *item, unsigned wanted, struct edge_state *seen)
{
    const struct readiness *readiness = &item->socket->readiness;
    const struct lane *reading = load_acquire(&readiness->reading);

    /* The counts are read before the mask, so an event that the mask misses is the next edge. */
    *seen =
        (struct edge_state){.landed = reading ? atomic_load(reading->landed) : item->seen.landed,
                            .edges = atomic_load(&readiness->edges),
                            .shortages = atomic_load(&readiness->shortages)};

    unsigned mask = readiness_of(item, ~0U);
    bool lacked_room = item->seen.lacks_room || seen->shortages != item->seen.shortages;
    unsigned fresh = (seen->landed != item->seen.landed ? READABLE : 0) |
                     (lacked_room ? WRITABLE : 0) |
                     (item->seen.fresh || seen->edges != item->seen.edges ? ~0U : 0);

    seen->lacks_room = !(mask & POLLOUT);
    return mask & wanted & fresh ? mask & wanted : 0;
}

/* The events to report. If there are some, `*seen` is what reporting them would account for. */
INLINE unsigned poll_item(struct item *item, struct edge_state *seen)
{
    unsigned wanted = item->event.events | EPOLLERR | EPOLLHUP;

    if (!(wanted & EPOLLET))
        return readiness_of(item, wanted);

    unsigned events = edge_events(item, wanted, seen);
    if (!events)
        item->seen = *seen;
    return events;
}

static unsigned sides_of(const struct item *item)
{
    unsigned wanted = item->event.events;

    return socket_sides(item->socket,
                        wanted & EPOLLET && !item->seen.lacks_room ? wanted & READABLE : wanted);
}

/* Read before a poll, so that any bytes that the poll does not see lie beyond it. */
INLINE uint64_t landed_at(const struct item *item)
{
    return item->lane ? load_acquire(item->lane->landed) : 0;
}

/* Asks when the byte at `offset` arrives. A needless store would take the line from the sender. */
INLINE void time_next_arrival(struct item *item, uint64_t offset)
{
    if (!item->lane)
        return;
    if (unlikely(!item->is_timed))
        store_relaxed(item->lane->is_timed, true);
    item->is_timed = true;
    if (load_relaxed(item->lane->timed_offset) != offset)
        store_relaxed(item->lane->timed_offset, offset);
}

/* After a poll that has accounted for the bytes up to `landed`. */
INLINE void note_poll(struct item *item, uint64_t landed, uint64_t ready_since)
{
    item->ready_since = ready_since;
    item->late = false;
    if (item->event.events & READABLE)
        time_next_arrival(item, landed);
}

/* When a ready item's bytes arrived. 0 if it is ready for another reason, or for older bytes. */
static uint64_t arrival_time(const struct item *item, unsigned events)
{
    if (!item->lane || !(events & READABLE))
        return 0;

    uint64_t offset = load_relaxed(item->lane->timed_offset);
    bool has_older = !(item->event.events & EPOLLET) &&
                     load_relaxed(&item->socket->connection.receive.consumed) < offset;
    /* The acquire pairs with the store of `landed`, which follows that of the time. */
    if (has_older || landed_at(item) <= offset)
        return 0;
    /* The time is too early if the sender missed the request, but the last wait found no bytes. */
    return max_u64(load_relaxed(item->lane->arrival_time), item->set->last_cutoff);
}

static void unlink_item(struct item *item)
{
    DL_DELETE(*item->list, item);
}

static void append_item(struct item **list, struct item *item)
{
    DL_APPEND(*list, item);
    item->list = list;
}

static void move_item(struct item *item, struct item **list)
{
    unlink_item(item);
    append_item(list, item);
}

/*
 * Returns whether the item is ready. If not, its lane will tell: by ringing `doorbell`, or else by
 * notifying it, for which it leaves the queue.
 */
static bool listen_unless_ready(struct item *item, uint64_t doorbell)
{
    uint64_t landed = landed_at(item);
    struct edge_state seen;
    unsigned sides = 0;
    bool is_direct = false;

    if (poll_item(item, &seen))
        return true;
    if (set_is_ordered(item->set))
        note_poll(item, landed, 0);
    do {
        sides = sides_of(item);
        if (sides && item->lane)
            is_direct = lane_listen(item->lane, sides, doorbell, &item->ringing);
        if (poll_item(item, &seen))
            return true;
    } while (sides_of(item) & ~sides);
    if (!is_direct)
        queue_remove(item);
    return false;
}

/* Whether the listener must wake up for this item, or in order to join its context. */
static bool listen_for_sleeper(struct item *item)
{
    struct set *set = item->set;

    return listen_unless_ready(item,
                               set->queued <= DIRECT_LANES_MAX ? set->listener.doorbell : 0) ||
           (!item->list && !set->listener.needs_links);
}

void queue_add(struct item *item)
{
    struct set *set = item->set;

    item->idle = 0;
    if (!item->ready_since && set_is_ordered(set))
        item->ready_since = ticks_now();
    if (!item->list) {
        append_item(&set->polled, item);
        set->queued++;
    }
    if (set->listener.waiter && listen_for_sleeper(item))
        set_wake(set);
}

void queue_remove(struct item *item)
{
    if (!item->list)
        return;
    if (item->ringing)
        lane_stop_ringing(item->lane, &item->ringing);
    unlink_item(item);
    item->set->queued--;
    item->list = NULL;
    item->ready_since = 0;
}

void queue_restart_arrival(struct item *item)
{
    if (set_is_ordered(item->set))
        time_next_arrival(item, landed_at(item));
}

INLINE void count_idle_poll(struct item *item)
{
    item->idle += item->set->queued;
    if (item->idle > IDLE_POLLS && item->set->live > DIRECT_LANES_MAX &&
        !item->set->listener.waiter)
        listen_unless_ready(item, 0);
}

static int compare_arrivals(const struct item *a, const struct item *b)
{
    return (a->ready_since > b->ready_since) - (a->ready_since < b->ready_since);
}

/* The sort is stable. */
static void sort_by_arrival(struct item **list)
{
    DL_SORT(*list, compare_arrivals);
}

/* Both lists are sorted. This works from the back, where nearly all of `found` belongs. */
static void merge_into_ready(struct set *set, struct item **found)
{
    struct item *before = set->ready ? set->ready->prev : NULL;

    while (*found) {
        struct item *item = (*found)->prev;

        while (before && before->ready_since > item->ready_since)
            before = before == set->ready ? NULL : before->prev;
        unlink_item(item);
        DL_APPEND_ELEM(set->ready, before, item);
        item->list = &set->ready;
    }
}

/* In a large set each step of a walk is a chain of cache misses, which this lets overlap. */
INLINE void fetch_ahead(const struct item *next)
{
    if (!next)
        return;
    __builtin_prefetch(&next->socket->readiness);
    __builtin_prefetch(&next->socket->connection.receive.consumed);
    __builtin_prefetch(next->lane);
    if (next->next) {
        __builtin_prefetch(next->next);
        __builtin_prefetch(&next->next->next);
    }
}

/* Moves the polled items that are ready to the ready list. */
static void find_ready(struct set *set, uint64_t cutoff)
{
    struct item *found = NULL;
    bool sorted = true;

    for (struct item *item = set->polled, *next = NULL; item; item = next) {
        fetch_ahead(item->next);

        uint64_t landed = landed_at(item);
        struct edge_state seen;
        unsigned events = poll_item(item, &seen);

        next = item->next;
        if (!events) {
            note_poll(item, landed, 0);
            count_idle_poll(item);
            continue;
        }

        uint64_t arrived = arrival_time(item, events);
        /* Only once, since the peer's clock may be wrong. */
        if (arrived > cutoff && !item->late) {
            item->late = true;
            store_relaxed(&set->has_late, true);
            continue;
        }
        if (arrived || !item->ready_since)
            item->ready_since = arrived ? min_u64(arrived, cutoff) : cutoff;
        sorted &= !found || found->prev->ready_since <= item->ready_since;
        move_item(item, &found);
    }
    if (!sorted)
        sort_by_arrival(&found);
    merge_into_ready(set, &found);
    set->last_cutoff = cutoff;
}

/* An item that stays ready takes its next turn after those that are ready by now. */
INLINE bool report(struct item *item, uint64_t cutoff, struct epoll_event *event)
{
    uint64_t landed = cutoff ? landed_at(item) : 0;
    struct edge_state seen = item->seen;
    unsigned events = poll_item(item, &seen);

    if (cutoff)
        note_poll(item, landed, events ? cutoff : 0);
    if (!events) {
        count_idle_poll(item);
        return false;
    }
    *event = (struct epoll_event){events, item->event.data};
    item->seen = seen;
    item->idle = 0;
    if (item->event.events & EPOLLONESHOT) {
        item->state = ITEM_SPENT;
        queue_remove(item);
    }
    return true;
}

int queue_take_events(struct set *set, uint64_t cutoff, struct epoll_event *events, int room)
{
    int count = 0;

    /* The set may have gained its second item just now. */
    if (!cutoff && set->queued > 1)
        cutoff = ticks_now();
    if (cutoff)
        find_ready(set, cutoff);
    else if (set->polled)
        count = report(set->polled, 0, events);
    while (set->ready && count < room) {
        struct item *item = set->ready;

        fetch_ahead(item->next);
        move_item(item, &set->polled);
        count += report(item, cutoff, &events[count]);
    }
    /* Another thread's look may have changed what the items wait for. */
    if (unlikely(set->listener.waiter) && set->queued)
        set_wake(set);
    return count;
}

void queue_begin_order(struct set *set)
{
    for (struct item *item = set->members; item; item = item->next_member)
        queue_restart_arrival(item);
}

static bool listen_to_list(struct item *list, uint64_t doorbell)
{
    for (struct item *item = list, *next = NULL; item; item = next) {
        next = item->next;
        if (listen_unless_ready(item, doorbell))
            return true;
    }
    return false;
}

bool queue_listen(struct set *set, struct waiter *waiter, uint64_t doorbell)
{
    uint64_t offered = set->queued <= DIRECT_LANES_MAX ? doorbell : 0;
    bool is_ready = listen_to_list(set->ready, offered) || listen_to_list(set->polled, offered);

    set->listener.waiter = waiter;
    set->listener.doorbell = doorbell;
    set->listener.needs_links = set->live > set->queued || !load_relaxed(&set->shm_contexts);
    return is_ready;
}

static void stop_ringing(struct item *list)
{
    for (struct item *item = list; item; item = item->next)
        if (item->ringing)
            lane_stop_ringing(item->lane, &item->ringing);
}

void queue_stop_listening(struct set *set)
{
    if (set->listener.waiter && set->listener.doorbell) {
        stop_ringing(set->polled);
        stop_ringing(set->ready);
    }
    set->listener.waiter = NULL;
}
