#include "transport/link.h"

#include "memory/containers.h"
#include "transport/lane.h"

void link_join(struct link *link, struct context *context)
{
    link->context = context;
    DL_APPEND2(context->links, link, prev_in_context, next_in_context);
}

void link_leave_context(struct link *link)
{
    link_lock(link);
    DL_DELETE2(link->context->links, link, prev_in_context, next_in_context);
    link_unlock(link);
    link->own_context.links = NULL;
    link_join(link, &link->own_context);
}

void link_report(struct link *link, enum reason trouble)
{
    /* The service thread reads it from the task, whose queue has a lock. */
    if (load_relaxed(&link->trouble))
        return;
    store_relaxed(&link->trouble, trouble);
    task_schedule(&link->task, DELAY_NONE);
}

static bool add_slots(struct link *link)
{
    uint32_t slots = (uint32_t)min_u64(max_u64(2 * (uint64_t)link->slots, 64), LINK_SLOTS);
    struct lane **lanes =
        heap_grow(link->lanes, link->slots * sizeof(struct lane *), slots * sizeof(struct lane *));

    if (lanes) {
        link->lanes = lanes;
        link->slots = slots;
    }
    return lanes;
}

bool link_add_lane(struct link *link, struct lane *lane)
{
    if (link->slots_used + 1 >= link->slots && (link->slots == LINK_SLOTS || !add_slots(link)))
        return false;
    do
        link->last_slot = link->last_slot % (link->slots - 1) + 1;
    while (link->lanes[link->last_slot]);
    link->lanes[link->last_slot] = lane;
    link->slots_used++;
    lane->slot = link->last_slot;
    return true;
}

void link_remove_lane(struct link *link, struct lane *lane)
{
    /* An event for this lane must not be taken for the slot's next one. */
    context_drain_locked(link->context);
    link->lanes[lane->slot] = NULL;
    link->slots_used--;
}

void link_halt(struct link *link, enum reason reason)
{
    context_stop(&link->own_context);
    link_lock(link);
    context_drain_locked(link->context);
    DL_DELETE2(link->context->links, link, prev_in_context, next_in_context);
    link->state = LINK_FAILED;
    link->trouble = reason;
    for (uint32_t slot = 1; slot < link->slots; slot++)
        if (link->lanes[slot])
            lane_report(link->lanes[slot], reason);
    link_unlock(link);
    link->operations->stop(link);
}
