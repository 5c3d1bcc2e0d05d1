#include "window.h"

#include <inttypes.h>
#include <string.h>

#include "pool/placement.h"

enum { CHUNKS_MAX = BACKLOG_MAX / CHUNK_SIZE };

struct window windows[SIDES];

static struct {
    bool shares_memory;
    bool lost;
    uint64_t window_size;
    uint64_t credit_step;
    char rings[SIDES][BACKLOG_MAX];
} link_model;

static struct stock {
    struct pool pool;
    unsigned free;
    char *chunks[CHUNKS_MAX];
    char memory[CHUNKS_MAX][CHUNK_SIZE];
} stocks[SIDES];

/* These stand in for the library's own, below the backlog and the stream. */

enum reason pool_get(struct pool *pool, size_t size, int near, struct buffer *buffer)
{
    struct stock *stock = CONTAINER_OF(pool, struct stock, pool);

    (void)size;
    (void)near;
    if (!stock->free)
        return REASON_POOL_FULL;
    buffer->data = stock->chunks[--stock->free];
    return REASON_NONE;
}

bool pool_get_older(struct pool *pool, const struct buffer *old, struct buffer *buffer)
{
    (void)old;
    return !pool_get(pool, CHUNK_SIZE, NODE_ANY, buffer);
}

void pool_put(struct pool *pool, struct buffer *buffer)
{
    struct stock *stock = CONTAINER_OF(pool, struct stock, pool);

    stock->chunks[stock->free++] = memset(buffer->data, 0, CHUNK_SIZE);
    buffer->data = NULL;
}

int placement_current_node(void)
{
    return NODE_ANY;
}

void channel_want_sweep(struct channel *channel)
{
    channel->sweep_due = true;
}

static struct window *peer_of(const struct channel *channel)
{
    return &windows[other(((const struct window *)channel)->side)];
}

static void publish_in_place(struct channel *channel)
{
    struct window *self = (struct window *)channel;

    for (; self->published < channel->backlog.end; self->published += CHUNK_SIZE)
        self->chunks[self->published / CHUNK_SIZE % BACKLOG_SLOTS] =
            backlog_at(&channel->backlog, self->published);
    self->landed = channel->backlog.end;
    peer_of(channel)->news = true;
}

static const char *locate_in_place(struct channel *channel, uint64_t offset, size_t *length)
{
    if (offset >= ((struct window *)channel)->unmappable_from) {
        channel->trouble = REASON_NO_RESOURCES;
        return NULL;
    }
    *length = CHUNK_SIZE - offset % CHUNK_SIZE;
    return peer_of(channel)->chunks[offset / CHUNK_SIZE % BACKLOG_SLOTS] + offset % CHUNK_SIZE;
}

static void credit_at_once(struct channel *channel, uint64_t from, uint64_t consumed)
{
    struct window *sender = peer_of(channel);

    sender->credited = consumed;
    sender->news |= from / CHUNK_SIZE != consumed / CHUNK_SIZE;
}

static void post(struct channel *channel)
{
    struct window *self = (struct window *)channel;

    if (!self->stopped)
        self->published = channel->backlog.end;
    peer_of(channel)->credit_coming = peer_of(channel)->consumed;
}

static const char *locate_in_ring(struct channel *channel, uint64_t offset, size_t *length)
{
    offset %= link_model.window_size;
    *length = link_model.window_size - offset;
    return link_model.rings[peer_of(channel)->side] + offset;
}

static void credit_coarsely(struct channel *channel, uint64_t from, uint64_t consumed)
{
    struct window *sender = peer_of(channel);

    sender->consumed = consumed;
    if (from / link_model.credit_step != consumed / link_model.credit_step)
        sender->credit_coming = consumed;
}

static const struct channel_operations shm_operations = {
    .publish = publish_in_place, .locate = locate_in_place, .credit = credit_at_once};
static const struct channel_operations rdma_operations = {
    .publish = post, .locate = locate_in_ring, .credit = credit_coarsely};

void windows_start(bool shares_memory, uint64_t unit)
{
    link_model.shares_memory = shares_memory;
    link_model.window_size = one_in(2) ? BACKLOG_MAX : min_u64(unit << roll(4), BACKLOG_MAX);
    link_model.credit_step = round_up_to_power_of_two(
        min_u64(unit << roll(4), min_u64(link_model.window_size / 2, CHUNK_SIZE)));
    FOR_EACH_SIDE(side) {
        windows[side].news = windows[side].failure_due = false;
        windows[side].published = windows[side].credit_coming = 0;
        windows[side].landed = 0;
        windows[side].credited = 0;
    }
}

void windows_open(void)
{
    link_model.lost = false;
    FOR_EACH_SIDE(side) {
        struct window *self = &windows[side];
        struct stock *stock = &stocks[side];

        *self = (struct window){
            .channel = {.operations = link_model.shares_memory ? &shm_operations : &rdma_operations,
                        .shares_memory = link_model.shares_memory,
                        .landed = &windows[other(side)].landed,
                        .credited = &self->credited,
                        .farewell = &self->farewell,
                        .peer_farewell = &windows[other(side)].farewell},
            .side = side,
            .unmappable_from = UINT64_MAX,
        };
        stock->free = one_in(3) ? 1 + (unsigned)roll(4) : CHUNKS_MAX;
        for (unsigned i = 0; i < stock->free; i++)
            stock->chunks[i] = stock->memory[i];
        trace(side, "new channel: %u chunks, window %" PRIu64, stock->free,
              link_model.shares_memory ? BACKLOG_MAX : link_model.window_size);
        backlog_init(&self->channel.backlog, &stock->pool, NODE_ANY);
    }
}

static uint64_t may_land(const struct window *self)
{
    return min_u64(self->published, self->credited + link_model.window_size) - self->landed;
}

/* Writes that are under way may still land. */
void window_stop(enum side side)
{
    struct window *self = &windows[side];

    if (!link_model.shares_memory && !self->stopped)
        self->published = self->landed + roll(may_land(self) + 1);
    self->stopped = true;
}

void windows_lose_link(void)
{
    if (link_model.lost)
        return;
    link_model.lost = true;
    FOR_EACH_SIDE(side) {
        window_stop(side);
        windows[side].failure_due = true;
    }
}

bool window_can_land(enum side side)
{
    return !link_model.shares_memory && !windows[other(side)].channel.trouble &&
           may_land(&windows[side]);
}

void window_land(enum side side)
{
    struct window *self = &windows[side];
    uint64_t end = self->landed + some_of(may_land(self));

    while (self->landed < end) {
        uint64_t place = self->landed % link_model.window_size;
        size_t size = min_u64(chunk_run(self->landed, end), link_model.window_size - place);

        memcpy(link_model.rings[side] + place, backlog_at(&self->channel.backlog, self->landed),
               size);
        self->landed += size;
    }
    windows[other(side)].news = true;
    trace(other(side), "the window has landed up to %" PRIu64, end);
}

bool window_can_credit(enum side side)
{
    return !link_model.lost && windows[side].credit_coming > windows[side].credited;
}

void window_credit(enum side side)
{
    windows[side].credited = windows[side].credit_coming;
    windows[side].news = true;
    trace(side, "credit arrives, up to %" PRIu64, windows[side].credit_coming);
}

bool window_can_fail(enum side side)
{
    return windows[side].failure_due;
}

void window_fail(enum side side)
{
    trace(side, "the link reports failure");
    windows[side].failure_due = false;
    windows[side].channel.trouble =
        link_model.shares_memory ? REASON_PEER_DIED : REASON_LINK_FAILED;
}
