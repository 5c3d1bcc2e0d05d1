/* The rsocket transport: making and ending its links. */
#include <sys/eventfd.h>
#include <sys/mman.h>

#include "memory/placement.h"
#include "runtime/real.h"
#include "transport/rsocket/messages.h"
#include "transport/verbs/port.h"

/* librdmacm has its own registered buffers, so the pool is ordinary memory. */
struct rsocket_route {
    struct route route;
    struct pool pool;
};

struct rsocket_link {
    struct message_link messages;
    struct invitation invitation;
    bool invited;
    struct io_thread_client client;
    struct task review;
};

static struct link *link_of(struct rsocket_link *rsocket)
{
    return &rsocket->messages.base.link;
}

/* librdmacm would open the devices a second time, which can wait until some peer lacks verbs. */
static enum reason probe(bool is_locking_down)
{
    (void)is_locking_down;
    return ports_first() ? addresses_prepare() : addresses_probe();
}

static bool is_on_allowed_device(const struct endpoint *local)
{
    bool allowed = false;

    addresses_lock();
    for (struct rdma_address *address = addresses_first(); address; address = address->next)
        allowed |= endpoint_same_address(&address->endpoint, local) && address_serves(address);
    addresses_unlock();
    return allowed;
}

static void follow_io_thread(struct task *task)
{
    struct rsocket_link *rsocket = CONTAINER_OF(task, struct rsocket_link, client.stage_changed);
    struct link *link = link_of(rsocket);
    struct io_thread *io = rsocket->messages.io;
    enum io_thread_stage stage = io->stage;
    enum reason reason = REASON_NONE;

    if (stage == IO_THREAD_FAILED) {
        reason = io->failure;
    } else if (stage == IO_THREAD_LISTENING && !rsocket->invited) {
        rsocket->invited = true;
        reason = invitation_send(&io->invitation, link);
    } else if (stage == IO_THREAD_CONNECTED && !is_on_allowed_device(&io->local)) {
        reason = REASON_NO_DEVICE;
    } else if (stage == IO_THREAD_CONNECTED) {
        link_lock(link);
        rsocket->messages.socket = io->socket;
        link_unlock(link);
        link_ready(link);
    }
    if (reason)
        link_fail(link, reason);
}

static short exchange(struct io_thread_client *client)
{
    return messages_exchange(&CONTAINER_OF(client, struct rsocket_link, client)->messages);
}

static void review(struct task *task)
{
    struct rsocket_link *rsocket = CONTAINER_OF(task, struct rsocket_link, review);

    task_schedule(task, DELAY_250_MS);
    if (io_thread_has_lost_device(rsocket->messages.io))
        link_fail(link_of(rsocket), REASON_LINK_FAILED);
    else if (link_of(rsocket)->state == LINK_READY)
        messages_review(&rsocket->messages);
}

static void start_io_thread(struct rsocket_link *rsocket)
{
    struct link *link = link_of(rsocket);

    link_lock(link);
    rsocket->messages.io = io_thread_start(
        &rsocket->client, link->active ? &rsocket->invitation : NULL, &link->route->control->local);
    link_unlock(link);
    if (rsocket->messages.io)
        task_schedule(&rsocket->review, DELAY_250_MS);
    else
        link_fail(link, REASON_NO_RESOURCES);
}

static void open_link(struct link *link)
{
    struct rsocket_link *rsocket = (struct rsocket_link *)link;

    messages_init(&rsocket->messages, &((struct rsocket_route *)link->route)->pool);
    rsocket->client =
        (struct io_thread_client){.stage_changed.run = follow_io_thread, .exchange = exchange};
    rsocket->review.run = review;
    if (!link->active)
        start_io_thread(rsocket);
}

static bool take_frame(struct link *link, const struct frame *frame, struct own_fd *passed)
{
    struct rsocket_link *rsocket = (struct rsocket_link *)link;

    (void)passed;
    if (!invitation_take(&rsocket->invitation, link, frame))
        return false;
    if (rsocket->invitation.complete)
        start_io_thread(rsocket);
    return true;
}

static void stop(struct link *link)
{
    struct rsocket_link *rsocket = (struct rsocket_link *)link;

    if (rsocket->messages.io)
        io_thread_stop(rsocket->messages.io);
    rsocket->messages.io = NULL;
    task_cancel(&rsocket->client.stage_changed);
    task_cancel(&rsocket->review);
}

static void drain(struct context *context)
{
    messages_drain(link_of_own_context(context));
}

static enum reason create_slab(struct pool *pool, struct slab *slab)
{
    (void)pool;
    slab->memory = placement_map(slab->size, slab->node);
    return slab->memory ? REASON_NONE : REASON_NO_RESOURCES;
}

static void destroy_slab(struct pool *pool, struct slab *slab)
{
    (void)pool;
    munmap(slab->memory, slab->size);
}

static enum reason open_route(struct route *route)
{
    static const struct slab_source source = {.create = create_slab, .destroy = destroy_slab};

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
    .context = {.drain = drain},
};

const struct transport rsocket_transport = {
    .path = SHUNT_PATH_RSOCKET,
    .probe = probe,
    .route_size = sizeof(struct rsocket_route),
    .open_route = open_route,
    .close_route = close_route,
    .link = &link_operations,
    .lane = &rdma_lane_operations,
};
