#include "event/queue.h"

#include "base/containers.h"

/* An item is dropped once this many polls, of it and of the others, have found it quiet. */
enum { QUIET_POLLS = 4096 };

static bool is_watched(const struct set *set)
{
    return set->sleepers || set->exposed;
}

static unsigned edge_events(const struct item *item, unsigned wanted, struct sighting *seen)
{
    const struct readiness *readiness = &item->socket->readiness;
    const struct channel *reading = load_acquire(&readiness->reading);

    /* The counts come first, so that whatever the mask misses is a further edge. */
    *seen = (struct sighting){.landed = reading ? atomic_load(reading->landed) : item->seen.landed,
                              .edges = atomic_load(&readiness->edges),
                              .shortages = atomic_load(&readiness->shortages)};

    unsigned mask = socket_readiness(item->socket);
    bool lacked_room = item->seen.lacks_room || seen->shortages != item->seen.shortages;
    unsigned news = (seen->landed != item->seen.landed ? READABLE : 0) |
                    (lacked_room ? WRITABLE : 0) |
                    (item->seen.fresh || seen->edges != item->seen.edges ? ~0U : 0);

    seen->lacks_room = !(mask & POLLOUT);
    return mask & wanted & news ? mask & wanted : 0;
}

/* The events to report. If there are some, `*seen` is what reporting them would account for. */
INLINE unsigned poll_item(struct item *item, struct sighting *seen)
{
    unsigned wanted = item->event.events | EPOLLERR | EPOLLHUP;

    if (!(wanted & EPOLLET))
        return socket_readiness(item->socket) & wanted;

    unsigned events = edge_events(item, wanted, seen);
    if (!events)
        item->seen = *seen;
    return events;
}

static uint32_t wishes_of(const struct item *item)
{
    const struct readiness *readiness = &item->socket->readiness;
    uint32_t wanted = item->event.events;
    uint32_t wishes = 0;

    if (wanted & READABLE && load_relaxed(&readiness->reading))
        wishes |= BELL_DATA_LINK;
    if (wanted & WRITABLE && load_relaxed(&readiness->writing) &&
        (!(wanted & EPOLLET) || item->seen.lacks_room))
        wishes |= BELL_ROOM_LINK;
    return wishes;
}

/* Asks for news, and looks once more. False if the item has to stay. */
static bool retire(struct item *item)
{
    struct sighting seen;
    uint32_t wishes = 0;

    do {
        wishes = wishes_of(item);
        if (wishes && item->channel)
            item->channel->operations->listen(item->channel, wishes);
        if (poll_item(item, &seen))
            return false;
    } while (wishes_of(item) & ~wishes);
    queue_remove(item);
    return true;
}

static bool stays(struct item *item)
{
    struct sighting seen;

    return poll_item(item, &seen) || !retire(item);
}

void queue_add(struct item *item)
{
    struct set *set = item->set;

    item->idle = 0;
    if (!item->next) {
        CDL_APPEND(set->queue, item);
        set->queued++;
    }
    if (is_watched(set) && stays(item))
        set_ring(set);
}

void queue_remove(struct item *item)
{
    if (!item->next)
        return;
    CDL_DELETE(item->set->queue, item);
    item->set->queued--;
    item->next = NULL;
}

int queue_harvest(struct set *set, struct epoll_event *events, int room)
{
    int count = 0;

    for (unsigned left = set->queued; left && set->queue && count < room; left--) {
        struct item *item = set->queue;
        struct sighting seen = item->seen;
        unsigned ready = poll_item(item, &seen);

        set->queue = item->next;
        if (!ready) {
            item->idle += set->queued;
            if (item->idle > QUIET_POLLS)
                retire(item);
            continue;
        }
        events[count++] = (struct epoll_event){ready, item->event.data};
        item->seen = seen;
        item->idle = 0;
        if (item->event.events & EPOLLONESHOT) {
            item->state = ITEM_SPENT;
            queue_remove(item);
        }
    }
    if (unlikely(is_watched(set)) && !queue_review(set))
        set_hush(set);
    return count;
}

bool queue_review(struct set *set)
{
    for (unsigned left = set->queued; left && set->queue; left--) {
        struct item *item = set->queue;

        set->queue = item->next;
        stays(item);
    }
    if (set->queue && is_watched(set) && !set->rung)
        set_ring(set);
    return set->queue;
}
