/* An shm lane: the reader copies straight out of the sender's backlog. */
#include <linux/futex.h>
#include <string.h>

#include "protocol/mark.h"
#include "runtime/real.h"
#include "runtime/ticks.h"
#include "stats/counters.h"
#include "transport/shm/shm.h"

struct shm_lane {
    struct lane lane;
    struct buffer buffer;
    struct shm_block *out;
    struct shm_block *in;
    struct shm_ready_map *peer_map;
    uint32_t peer_slot;
    uint64_t chunks_published;
    uint64_t reading_address; /* of the chunk last read, plus one */
    const char *reading;
};

static void use_blocks(struct shm_lane *shm, struct shm_block *out, struct shm_block *in)
{
    struct lane *lane = &shm->lane;

    shm->out = out;
    shm->in = in;
    lane->credited = &out->credited;
    lane->mark = &out->mark;
    lane->landed = &in->end;
    lane->wakes = in->wakes;
    lane->writable_at = &out->writable_at;
    lane->is_timed = &in->is_timed;
    lane->timed_offset = &in->timed_offset;
    lane->arrival_time = &in->arrival_time;
    lane->peer_mark = &in->mark;
}

static enum reason open_lane(struct lane *lane, int node, struct frame *frame)
{
    struct shm_lane *shm = (struct shm_lane *)lane;
    struct pool *pool = &shm_route_of(lane->link)->pool;

    if (lane->link->active) {
        enum reason reason = pool_get(pool, BLOCKS_BUFFER, node, &shm->buffer);

        if (reason)
            return reason;

        struct shm_block *blocks = memset(shm->buffer.data, 0, 2 * sizeof *blocks);
        use_blocks(shm, &blocks[0], &blocks[1]);
        frame->lane.window.address = buffer_address(&shm->buffer);
    }
    frame->lane.ready_map = buffer_address(&((struct shm_link *)lane->link)->buffer);
    return backlog_init(&lane->backlog, pool, node);
}

static enum reason connect_lane(struct lane *lane, const struct frame *frame)
{
    struct shm_lane *shm = (struct shm_lane *)lane;
    struct shm_route *route = shm_route_of(lane->link);
    void *blocks = NULL;
    void *map = NULL;

    enum reason reason = shm_map_peer(route, frame->lane.ready_map, READY_MAP_BUFFER, &map);
    if (!reason && !lane->link->active)
        reason = shm_map_peer(route, frame->lane.window.address, BLOCKS_BUFFER, &blocks);
    if (reason)
        return reason;
    if (blocks)
        use_blocks(shm, (struct shm_block *)blocks + 1, blocks);
    shm->peer_map = map;
    shm->peer_slot = frame->lane.slot;
    return REASON_NONE;
}

static bool quiesce(struct lane *lane)
{
    (void)lane;
    return true;
}

static bool is_at_rest(struct lane *lane)
{
    uint64_t end = load_relaxed(&lane->backlog.end);

    /* The next send says again where its chunk is. */
    ((struct shm_lane *)lane)->chunks_published = end / CHUNK_SIZE;
    return atomic_load(lane->credited) == end;
}

static void close_lane(struct lane *lane)
{
    pool_put(&shm_route_of(lane->link)->pool, &((struct shm_lane *)lane)->buffer);
}

static __attribute__((noinline)) void wake_peer(struct shm_lane *shm, enum side side)
{
    struct wake_request *request = &shm->out->wakes[side];
    uint32_t ways = atomic_fetch_and(&request->word, ~(uint32_t)WAKE_WAYS);
    uint64_t doorbell = ways & WAKE_BY_DOORBELL ? atomic_load(&request->doorbell) : 0;

    shm->lane.wants_step |= (atomic_load(&shm->in->mark) & MARK_LEAVING) != 0;
    if (doorbell)
        shm_link_ring(shm->lane.link, doorbell, shm->peer_map, shm->peer_slot);
    if (ways & WAKE_BY_LINK)
        shm_link_signal(shm->lane.link, shm->peer_map, shm->peer_slot);
    if (ways & WAKE_BY_FUTEX) {
        atomic_fetch_add(&request->word, FUTEX_COUNT_ONE);
        sys(SYS_futex, &request->word, FUTEX_WAKE, INT_MAX);
        counter_add(doorbells, 1);
    }
}

static void publish(struct lane *lane)
{
    struct shm_lane *shm = (struct shm_lane *)lane;
    uint64_t end = load_relaxed(&lane->backlog.end);

    for (; shm->chunks_published * CHUNK_SIZE < end; shm->chunks_published++) {
        uint64_t address =
            buffer_address(backlog_chunk(&lane->backlog, shm->chunks_published * CHUNK_SIZE));

        store_relaxed(&shm->out->chunks[shm->chunks_published % SHM_CHUNKS],
                      (uint32_t)(address / CHUNK_SIZE));
    }
    if (load_relaxed(&shm->out->is_timed) &&
        load_relaxed(&shm->out->timed_offset) == load_relaxed(&shm->out->end))
        store_relaxed(&shm->out->arrival_time, ticks_now());
    /*
     * Releases the bytes, their chunks' addresses and their time. It also pairs with lane_listen:
     * either the reader sees the new end, or we see its interest.
     */
    atomic_store(&shm->out->end, end);
    if (atomic_load(&shm->out->wakes[FOR_BYTES].word) & WAKE_WAYS)
        wake_peer(shm, FOR_BYTES);
}

static __attribute__((noinline)) const char *enter_chunk(struct shm_lane *shm, uint64_t address,
                                                         uint64_t offset)
{
    void *memory = NULL;
    enum reason reason = shm_map_peer(shm_route_of(shm->lane.link), address, CHUNK_SIZE, &memory);

    if (reason) {
        shm->lane.trouble = reason;
        return NULL;
    }
    shm->reading = memory;
    shm->reading_address = address + 1;
    return shm->reading + offset % CHUNK_SIZE;
}

static const char *locate(struct lane *lane, uint64_t offset, size_t *length)
{
    struct shm_lane *shm = (struct shm_lane *)lane;
    uint64_t address =
        load_relaxed(&shm->in->chunks[offset / CHUNK_SIZE % SHM_CHUNKS]) * CHUNK_SIZE;

    *length = CHUNK_SIZE - offset % CHUNK_SIZE;
    if (unlikely(shm->reading_address != address + 1))
        return enter_chunk(shm, address, offset);
    return shm->reading + offset % CHUNK_SIZE;
}

static void credit(struct lane *lane, uint64_t from, uint64_t consumed)
{
    struct shm_lane *shm = (struct shm_lane *)lane;

    /* These bytes may be on TCP as well, where they must be skipped before the call returns. */
    if (unlikely(load_relaxed(&shm->in->mark) & ~MARK_RESETS))
        lane->wants_step = true;
    if (from / CHUNK_SIZE == consumed / CHUNK_SIZE) {
        /* Pairs with the sender's load: the bytes are copied out before their chunk is reused. */
        store_release(&shm->in->credited, consumed);
        return;
    }
    /* Pairs with lane_listen, as in `publish`. */
    atomic_store(&shm->in->credited, consumed);
    if (atomic_load(&shm->out->wakes[FOR_ROOM].word) & WAKE_WAYS &&
        consumed >= atomic_load(&shm->in->writable_at))
        wake_peer(shm, FOR_ROOM);
}

const struct lane_operations shm_lane_operations = {
    .size = sizeof(struct shm_lane),
    .open = open_lane,
    .connect = connect_lane,
    .quiesce = quiesce,
    .close = close_lane,
    .is_at_rest = is_at_rest,
    .publish = publish,
    .locate = locate,
    .credit = credit,
};
