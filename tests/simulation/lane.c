#include "world.h"

static struct lane *const lanes = world.lanes;

void lanes_open(void)
{
    world.link_lost = false;
    FOR_EACH_SIDE(side)
        lanes[side] = (struct lane){0};
}

static unsigned may_land(const struct lane *lane)
{
    return min_u64(lane->posted, lane->credited + world.ring_size) - lane->landed;
}

/* Writes that are under way may still land. */
void lane_stop(enum side side)
{
    struct lane *lane = &lanes[side];

    if (!world.shares_memory && !lane->stopped)
        lane->posted = lane->landed + choose(may_land(lane) + 1);
    lane->stopped = true;
}

void lanes_lose_link(void)
{
    if (world.link_lost)
        return;
    world.link_lost = true;
    FOR_EACH_SIDE(side) {
        lane_stop(side);
        lanes[side].failure_due = world.ends[side].has_pairing;
    }
}

/* On RDMA, a write also carries the credit for the other direction. */
void lane_commit(enum side side, unsigned size)
{
    struct lane *lane = &lanes[side];

    lane->accepted += size;
    if (world.shares_memory)
        lane->landed = lane->posted = lane->accepted;
    else if (!lane->stopped)
        lane->posted = lane->accepted;
    if (lane->trouble)
        world.ends[side].timer = world.now;
    lanes[other(side)].credit_coming = lanes[other(side)].consumed;
}

void lane_consume(enum side reader, unsigned consumed)
{
    struct lane *lane = &lanes[other(reader)];

    lane->consumed = consumed;
    if (world.shares_memory)
        lane->credited = lane->credit_coming = consumed;
    else if (consumed - lane->credit_coming >= world.credit_step)
        lane->credit_coming = consumed;
}

/* A lane that has stopped cannot know what became of its last writes. */
enum delivery lane_delivery(enum side side)
{
    const struct lane *lane = &lanes[side];

    if (lane->landed == lane->accepted)
        return DELIVERY_DONE;
    return may_land(lane) || lane->stopped ? DELIVERY_UNDER_WAY : DELIVERY_WINDOW_FULL;
}

bool lane_can_land(enum side side)
{
    return !world.shares_memory && !world.outage && !lanes[other(side)].trouble &&
           may_land(&lanes[side]);
}

void lane_land(enum side side)
{
    lanes[side].landed += some_of(may_land(&lanes[side]));
    trace(other(side), "the window has landed up to %u", lanes[side].landed);
}

bool lane_can_credit(enum side side)
{
    return !world.link_lost && !world.outage && lanes[side].credit_coming > lanes[side].credited;
}

void lane_credit(enum side side)
{
    lanes[side].credited = lanes[side].credit_coming;
    trace(side, "credit arrives, up to %u", lanes[side].credited);
}

bool lane_can_fail(enum side side)
{
    bool has_paired_since = world.link_lost && world.ends[side].has_pairing && !lanes[side].trouble;

    return (lanes[side].failure_due || has_paired_since) && !world.ends[side].gone &&
           !world.ends[side].stopped;
}

void lane_fail(enum side side)
{
    trace(side, "the link reports failure");
    lanes[side].failure_due = false;
    lanes[side].trouble = world.shares_memory ? REASON_PEER_DIED : REASON_LINK_FAILED;
    world.ends[side].timer = world.now;
}
