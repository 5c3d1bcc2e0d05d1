#include "transport/link.h"

#include <sys/epoll.h>

#include "base/heap.h"
#include "transport/channel.h"

static bool works(const struct link *link)
{
    return load_relaxed(&link->state) == LINK_READY;
}

/* Arming comes first, so that news is either found now or rings the doorbell. */
static void arm_and_drain(struct link *link)
{
    if (!works(link))
        return;
    link->operations->arm(link, link->sleepers > 0);
    link->operations->drain(link);
}

void link_drain(struct link *link)
{
    /* News that is known to be there must be delivered on return; otherwise one poller is enough.
     */
    if (link->operations->has_news)
        lock_take(&link->lock);
    else if (!lock_try(&link->lock))
        return;
    if (works(link))
        link->operations->drain(link);
    lock_release(&link->lock);
}

void link_begin_sleep(struct link *link)
{
    lock_take(&link->lock);
    link->sleepers++;
    arm_and_drain(link);
    lock_release(&link->lock);
}

void link_end_sleep(struct link *link)
{
    lock_take(&link->lock);
    if (--link->sleepers == 0 && works(link))
        link->operations->arm(link, false);
    lock_release(&link->lock);
}

static void acknowledge(struct link *link)
{
    if (works(link))
        link->operations->acknowledge(link);
    arm_and_drain(link);
}

void link_acknowledge(struct link *link)
{
    lock_take(&link->lock);
    acknowledge(link);
    lock_release(&link->lock);
}

static void stop_serving(struct link *link)
{
    if (!link->served)
        return;
    link->served = false;
    link->sleepers--;
    service_watch(&link->doorbell, 0, NULL);
}

/* Leaving only when woken with nothing to do saves two system calls for every ward. */
static void serve(struct own_fd *doorbell)
{
    struct link *link = CONTAINER_OF(doorbell, struct link, doorbell);

    lock_take(&link->lock);
    if (!link->wards)
        stop_serving(link);
    acknowledge(link);
    lock_release(&link->lock);
}

void link_add_ward(struct link *link)
{
    link->wards++;
    if (link->served || !works(link))
        return;
    if (service_watch(&link->doorbell, EPOLLIN, serve) < 0) {
        link_report(link, REASON_NO_RESOURCES);
        return;
    }
    link->served = true;
    link->sleepers++;
    link->operations->arm(link, true);
}

void link_entrust(struct link *link)
{
    lock_take(&link->lock);
    link_add_ward(link);
    arm_and_drain(link);
    lock_release(&link->lock);
}

void link_reclaim(struct link *link)
{
    lock_take(&link->lock);
    link->wards--;
    lock_release(&link->lock);
}

void link_report(struct link *link, enum reason trouble)
{
    if (load_relaxed(&link->trouble))
        return;
    store_relaxed(&link->trouble, trouble);
    task_schedule(&link->task, DELAY_NONE);
}

static bool add_slots(struct link *link)
{
    uint32_t slots = (uint32_t)min_u64(max_u64(2 * (uint64_t)link->slots, 64), LINK_SLOTS);
    struct channel **channels = heap_grow(link->channels, link->slots * sizeof(struct channel *),
                                          slots * sizeof(struct channel *));

    if (channels) {
        link->channels = channels;
        link->slots = slots;
    }
    return channels;
}

bool link_add_channel(struct link *link, struct channel *channel)
{
    if (link->slots_used + 1 >= link->slots && (link->slots == LINK_SLOTS || !add_slots(link)))
        return false;
    do
        link->last_slot = link->last_slot % (link->slots - 1) + 1;
    while (link->channels[link->last_slot]);
    link->channels[link->last_slot] = channel;
    link->slots_used++;
    channel->slot = link->last_slot;
    return true;
}

void link_remove_channel(struct link *link, struct channel *channel)
{
    /* News for this channel must not be taken for the slot's next one. */
    if (works(link))
        link->operations->drain(link);
    link->channels[channel->slot] = NULL;
    link->slots_used--;
}

void link_halt(struct link *link, enum reason reason)
{
    lock_take(&link->lock);
    if (works(link))
        link->operations->drain(link);
    stop_serving(link);
    link->state = LINK_FAILED;
    link->trouble = reason;
    for (uint32_t slot = 1; slot < link->slots; slot++)
        if (link->channels[slot])
            channel_report(link->channels[slot], reason);
    lock_release(&link->lock);
    link->operations->stop(link);
    /* Waiters may still hold its number. */
    own_mute(&link->doorbell);
}
