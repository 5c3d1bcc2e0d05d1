/* An shm channel: the reader copies straight out of the sender's backlog. */
#include <string.h>

#include "base/counters.h"
#include "transport/shm/shm.h"

struct shm_channel {
    struct channel channel;
    struct buffer buffer;
    struct shm_block *out;
    struct shm_block *in;
    struct shm_ready_map *peer_map;
    uint32_t peer_slot;
    uint64_t chunks_published;
    uint64_t reading_address; /* of the chunk last read, plus one */
    const char *reading;
};

static enum reason open_channel(struct channel *channel, int node, struct frame *frame)
{
    struct shm_channel *shm = (struct shm_channel *)channel;
    struct pool *pool = &shm_route_of(channel->link)->pool;
    enum reason reason = pool_get(pool, BLOCK_BUFFER, node, &shm->buffer);

    if (reason)
        return reason;
    shm->out = memset(shm->buffer.data, 0, sizeof *shm->out);
    channel->credited = &shm->out->credited;
    channel->farewell = &shm->out->farewell;
    frame->channel.window.address = buffer_address(&shm->buffer);
    frame->channel.ready_map = buffer_address(&((struct shm_link *)channel->link)->buffer);
    return backlog_init(&channel->backlog, pool, node);
}

static enum reason connect_channel(struct channel *channel, const struct frame *frame)
{
    struct shm_channel *shm = (struct shm_channel *)channel;
    struct shm_route *route = shm_route_of(channel->link);
    void *block = NULL;
    void *map = NULL;

    if (!link_is_slot(frame->channel.slot))
        return REASON_PROTOCOL;

    enum reason reason = shm_reach(route, frame->channel.window.address, BLOCK_BUFFER, &block);
    if (!reason)
        reason = shm_reach(route, frame->channel.ready_map, READY_MAP_BUFFER, &map);
    if (reason)
        return reason;
    shm->in = block;
    shm->peer_map = map;
    shm->peer_slot = frame->channel.slot;
    channel->landed = &shm->in->end;
    channel->bell = &shm->in->bell;
    channel->peer_farewell = &shm->in->farewell;
    return REASON_NONE;
}

static bool quiesce(struct channel *channel)
{
    (void)channel;
    return true;
}

static bool is_at_rest(struct channel *channel)
{
    uint64_t end = load_relaxed(&channel->backlog.end);

    /* The next send says again where its chunk is. */
    ((struct shm_channel *)channel)->chunks_published = end / CHUNK_SIZE;
    return atomic_load(channel->credited) == end;
}

static void close_channel(struct channel *channel)
{
    pool_put(&shm_route_of(channel->link)->pool, &((struct shm_channel *)channel)->buffer);
}

/* Grants every wish at once. Those who were waiting for something else will ask again. */
static __attribute__((noinline)) void wake_peer(struct shm_channel *shm)
{
    uint32_t wishes = atomic_fetch_and(&shm->out->bell, ~(uint32_t)BELL_WISHES);

    if (wishes & (BELL_DATA_LINK | BELL_ROOM_LINK))
        shm_link_signal(shm->channel.link, shm->peer_map, shm->peer_slot);
    if (wishes & (BELL_DATA_FUTEX | BELL_ROOM_FUTEX)) {
        bell_ring(&shm->out->bell);
        counter_add(doorbells, 1);
    }
}

static void publish(struct channel *channel)
{
    struct shm_channel *shm = (struct shm_channel *)channel;
    uint64_t end = load_relaxed(&channel->backlog.end);

    for (; shm->chunks_published * CHUNK_SIZE < end; shm->chunks_published++) {
        uint64_t address =
            buffer_address(backlog_chunk(&channel->backlog, shm->chunks_published * CHUNK_SIZE));

        store_relaxed(&shm->out->chunks[shm->chunks_published % BACKLOG_SLOTS],
                      (uint32_t)(address / CHUNK_SIZE));
    }
    /* Pairs with `listen`: either the reader sees the new end, or we see its wish. */
    atomic_store(&shm->out->end, end);
    if (atomic_load(&shm->out->bell) & (BELL_DATA_FUTEX | BELL_DATA_LINK))
        wake_peer(shm);
}

static const char *locate(struct channel *channel, uint64_t offset, size_t *length)
{
    struct shm_channel *shm = (struct shm_channel *)channel;
    uint64_t address =
        load_relaxed(&shm->in->chunks[offset / CHUNK_SIZE % BACKLOG_SLOTS]) * CHUNK_SIZE;

    if (unlikely(shm->reading_address != address + 1)) {
        void *memory = NULL;
        enum reason reason = shm_reach(shm_route_of(channel->link), address, CHUNK_SIZE, &memory);

        if (reason) {
            channel->trouble = reason;
            return NULL;
        }
        shm->reading = memory;
        shm->reading_address = address + 1;
    }
    *length = CHUNK_SIZE - offset % CHUNK_SIZE;
    return shm->reading + offset % CHUNK_SIZE;
}

static void credit(struct channel *channel, uint64_t from, uint64_t consumed)
{
    struct shm_channel *shm = (struct shm_channel *)channel;

    if (from / CHUNK_SIZE == consumed / CHUNK_SIZE) {
        store_release(&shm->in->credited, consumed);
        return;
    }
    /* Pairs with `listen`, as in `publish`. */
    atomic_store(&shm->in->credited, consumed);
    if (atomic_load(&shm->out->bell) & (BELL_ROOM_FUTEX | BELL_ROOM_LINK) &&
        consumed >= atomic_load(&shm->in->writable_at))
        wake_peer(shm);
}

static uint32_t listen_for(struct channel *channel, uint32_t wishes)
{
    struct shm_channel *shm = (struct shm_channel *)channel;

    if (wishes & (BELL_ROOM_FUTEX | BELL_ROOM_LINK))
        atomic_store(&shm->out->writable_at, backlog_writable_at(&channel->backlog));
    return atomic_fetch_or(channel->bell, wishes) | wishes;
}

const struct channel_operations shm_channel_operations = {
    .size = sizeof(struct shm_channel),
    .open = open_channel,
    .connect = connect_channel,
    .quiesce = quiesce,
    .close = close_channel,
    .is_at_rest = is_at_rest,
    .publish = publish,
    .locate = locate,
    .credit = credit,
    .listen = listen_for,
};
