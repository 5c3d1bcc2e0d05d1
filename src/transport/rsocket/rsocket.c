/* The rsocket transport: making and ending its links. */
#include <sys/eventfd.h>

#include "base/real.h"
#include "pool/placement.h"
#include "transport/rsocket/conduit.h"
#include "transport/rsocket/shelter.h"

/* librdmacm has its own registered buffers, so the pool is ordinary memory. */
struct rsocket_route {
    struct route route;
    struct pool pool;
};

struct rsocket_link {
    struct conduit conduit;
    struct invitation invitation;
    bool invited;
    struct pump_client client;
    struct task tick;
};

static struct link *link_of(struct rsocket_link *rsocket)
{
    return &rsocket->conduit.base.link;
}

static enum reason probe(void)
{
    enum reason reason = devices_probe(false);

    return reason || shelter_build() ? reason : REASON_NO_RDMA_CORE;
}

static bool serves(struct rdma_address *address)
{
    return device_serves(address->device, false);
}

static bool is_on_allowed_device(const struct endpoint *local)
{
    for (struct rdma_address *address = devices_first_address(); address; address = address->next)
        if (endpoint_same_address(&address->endpoint, local))
            return serves(address);
    return false;
}

static void follow_pump(struct task *task)
{
    struct rsocket_link *rsocket = CONTAINER_OF(task, struct rsocket_link, client.stage_changed);
    struct link *link = link_of(rsocket);
    struct pump *pump = rsocket->conduit.pump;
    enum pump_stage stage = pump->stage;
    enum reason reason = REASON_NONE;

    if (stage == PUMP_FAILED) {
        reason = pump->failure;
    } else if (stage == PUMP_LISTENING && !rsocket->invited) {
        rsocket->invited = true;
        reason = invitation_send(&pump->invitation, link);
    } else if (stage == PUMP_CONNECTED && !is_on_allowed_device(&pump->local)) {
        reason = REASON_NO_DEVICE;
    } else if (stage == PUMP_CONNECTED) {
        lock_take(&link->lock);
        rsocket->conduit.socket = pump->socket;
        lock_release(&link->lock);
        link_ready(link);
    }
    if (reason)
        link_fail(link, reason);
}

static short exchange(struct pump_client *client)
{
    return conduit_exchange(&CONTAINER_OF(client, struct rsocket_link, client)->conduit);
}

static void tick(struct task *task)
{
    struct rsocket_link *rsocket = CONTAINER_OF(task, struct rsocket_link, tick);

    task_schedule(task, DELAY_250_MS);
    if (pump_has_lost_device(rsocket->conduit.pump))
        link_fail(link_of(rsocket), REASON_LINK_FAILED);
    else if (link_of(rsocket)->state == LINK_READY)
        conduit_tick(&rsocket->conduit);
}

static void start_pump(struct rsocket_link *rsocket)
{
    struct link *link = link_of(rsocket);

    lock_take(&link->lock);
    rsocket->conduit.pump = pump_start(&rsocket->client, &rsocket->invitation, link->active);
    lock_release(&link->lock);
    if (rsocket->conduit.pump)
        task_schedule(&rsocket->tick, DELAY_250_MS);
    else
        link_fail(link, REASON_NO_RESOURCES);
}

static void open_link(struct link *link)
{
    struct rsocket_link *rsocket = (struct rsocket_link *)link;
    enum reason reason = probe();

    conduit_init(&rsocket->conduit, &((struct rsocket_route *)link->route)->pool);
    rsocket->client = (struct pump_client){.stage_changed.run = follow_pump, .exchange = exchange};
    rsocket->tick.run = tick;
    /* The pump hands out all news, so this doorbell never rings. */
    long error = reason ? 0 : own_adopt(&link->doorbell, sys(SYS_eventfd2, 0, EFD_CLOEXEC));
    if (error)
        reason = reason_from_error(error);
    if (!reason && !link->active)
        reason = invitation_prepare(&rsocket->invitation, link, serves);
    if (reason)
        link_fail(link, reason);
    else if (!link->active)
        start_pump(rsocket);
}

static bool take_frame(struct link *link, const struct frame *frame, struct own_fd *passed)
{
    struct rsocket_link *rsocket = (struct rsocket_link *)link;

    (void)passed;
    if (!invitation_take(&rsocket->invitation, link, frame))
        return false;
    if (rsocket->invitation.complete)
        start_pump(rsocket);
    return true;
}

static void stop(struct link *link)
{
    struct rsocket_link *rsocket = (struct rsocket_link *)link;

    if (rsocket->conduit.pump)
        pump_stop(rsocket->conduit.pump);
    rsocket->conduit.pump = NULL;
    task_cancel(&rsocket->client.stage_changed);
    task_cancel(&rsocket->tick);
}

static void arm(struct link *link, bool armed)
{
    (void)link, (void)armed;
}

static void acknowledge(struct link *link)
{
    (void)link;
}

static enum reason create_slab(struct pool *pool, struct slab *slab)
{
    (void)pool;
    return pool_map_private(slab);
}

static enum reason open_route(struct route *route)
{
    static const struct slab_source source = {create_slab, pool_unmap_private};

    pool_init(&((struct rsocket_route *)route)->pool, &source, NODE_ANY);
    return REASON_NONE;
}

static void close_route(struct route *route)
{
    pool_destroy(&((struct rsocket_route *)route)->pool);
}

static const struct link_operations link_operations = {
    .size = sizeof(struct rsocket_link),
    .open = open_link,
    .take_frame = take_frame,
    .stop = stop,
    .close = stop,
    .drain = conduit_drain,
    .arm = arm,
    .acknowledge = acknowledge,
};

const struct transport rsocket_transport = {
    .path = SHUNT_PATH_RSOCKET,
    .probe = probe,
    .route_size = sizeof(struct rsocket_route),
    .open_route = open_route,
    .close_route = close_route,
    .link = &link_operations,
    .channel = &mirror_operations,
};
