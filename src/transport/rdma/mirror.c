/* A mirror's data path. mirror_rings.c changes the size of its rings. */
#include "transport/rdma/mirror.h"

#include "base/containers.h"

static bool can_post(const struct mirror *mirror)
{
    const struct link *link = mirror->channel.link;

    return mirror->out.ring.size && load_relaxed(&link->state) == LINK_READY &&
           !load_relaxed(&link->trouble);
}

void mirror_set_stall(struct mirror *mirror, enum stall stall)
{
    struct mirror_link *link = mirror_link_of(mirror);
    enum stall before = mirror->out.stall;

    if (likely(stall == before))
        return;
    if (before == STALL_WIRE)
        DL_DELETE2(link->queue, mirror, out.prev, out.next);
    if (stall == STALL_WIRE)
        DL_APPEND2(link->queue, mirror, out.prev, out.next);
    mirror->out.stall = stall;
    if (!before && link->stalled++ == 0)
        link_add_ward(&link->link);
    if (!stall && --link->stalled == 0)
        link->link.wards--;
}

static void ask_for_ring(struct mirror *mirror, uint64_t in_use)
{
    uint64_t size = mirror->out.ring.size;

    if (mirror->out.asking || mirror->out.refused || size >= RING_MAX)
        return;
    mirror->out.asking = true;
    size = min_u64(max_u64(round_up_to_power_of_two(4 * in_use), 2 * size), RING_MAX);
    channel_send(&mirror->channel,
                 &(struct frame){.type = FRAME_WINDOW_WANTED, .window.size = size});
}

static bool is_thrifty(const struct mirror *mirror)
{
    return load_relaxed(&mirror->channel.backlog.limit) < BACKLOG_MAX;
}

INLINE void post(struct mirror *mirror, uint64_t size)
{
    const struct mirror_link *link = mirror_link_of(mirror);
    const struct window_place *ring = &mirror->out.ring;
    uint64_t offset = mirror->out.posted;
    uint64_t place = offset & (ring->size - 1);
    uint64_t units = load_relaxed(&mirror->in.consumed) / CREDIT_UNIT;

    size =
        min_u64(size, min_u64(ring->size - place, link->parts * CHUNK_SIZE - offset % CHUNK_SIZE));
    mirror->out.said_thrifty = is_thrifty(mirror);
    mirror->out.note_due = false;
    mirror->out.posted += size;
    store_relaxed(&mirror->in.reported, units * CREDIT_UNIT);
    link->wire->post(mirror,
                     &(struct wire_write){
                         .offset = offset,
                         .size = size,
                         .address = ring->address + place,
                         .key = ring->key,
                         .note = mirror->out.note | (mirror->out.said_thrifty ? NOTE_THRIFTY : 0) |
                                 (uint32_t)(units & NOTE_CREDIT_MASK) << NOTE_CREDIT_SHIFT,
                     });
}

void mirror_flush(struct mirror *mirror)
{
    const struct wire *wire = mirror_link_of(mirror)->wire;
    uint64_t end = load_acquire(&mirror->channel.backlog.end);
    uint64_t credited = load_relaxed(&mirror->credited);

    while (likely(can_post(mirror))) {
        uint64_t size = min_u64(end, credited + mirror->out.ring.size) - mirror->out.posted;

        if (!size && !mirror->out.note_due) {
            if (likely(mirror->out.posted == end))
                break;
            ask_for_ring(mirror, end - credited);
            mirror_set_stall(mirror, STALL_CREDIT);
            return;
        }
        if (!wire->admits(mirror, mirror->out.note_due ? 0 : size)) {
            mirror_set_stall(mirror, STALL_WIRE);
            return;
        }
        /* A ring that one write nearly fills would need a credit for each. */
        if (unlikely(size > mirror->out.ring.size / 4))
            ask_for_ring(mirror, size);
        post(mirror, size);
    }
    mirror_set_stall(mirror, STALL_NONE);
}

void mirror_resume(struct mirror_link *link)
{
    for (struct mirror *mirror = link->queue, *next = NULL; mirror; mirror = next) {
        uint64_t posted = mirror->out.posted;

        next = mirror->out.next;
        mirror_flush(mirror);
        /* One that had its turn goes to the back, where this loop may meet it once more. */
        if (mirror->out.stall == STALL_WIRE && mirror->out.posted != posted) {
            DL_DELETE2(link->queue, mirror, out.prev, out.next);
            DL_APPEND2(link->queue, mirror, out.prev, out.next);
        }
    }
}

/* What it stopped for may be in the completion queue already, and from now on rings the doorbell.
 */
INLINE void flush_and_look(struct mirror *mirror)
{
    struct link *link = mirror->channel.link;

    mirror_flush(mirror);
    if (unlikely(mirror->out.stall))
        link->operations->drain(link);
}

void mirror_send_note(struct mirror *mirror)
{
    lock_take(&mirror->channel.link->lock);
    mirror->out.note_due = true;
    flush_and_look(mirror);
    lock_release(&mirror->channel.link->lock);
}

/* The usual case: a small message, with nothing in its way. False if anything is left to do. */
INLINE bool post_at_once(struct mirror *mirror)
{
    uint64_t end = load_relaxed(&mirror->channel.backlog.end);

    if (mirror->out.stall || mirror->out.merging || !can_post(mirror) ||
        end - load_relaxed(&mirror->credited) > mirror->out.ring.size ||
        end - mirror->out.posted - 1 >= mirror->out.ring.size / 4 ||
        !mirror_link_of(mirror)->wire->admits(mirror, 0))
        return false;
    post(mirror, end - mirror->out.posted);
    return mirror->out.posted == end;
}

static void publish(struct channel *channel)
{
    struct mirror *mirror = (struct mirror *)channel;
    struct link *link = channel->link;

    lock_take(&link->lock);
    if (unlikely(!post_at_once(mirror))) {
        if ((mirror->out.stall || mirror->out.merging) && can_post(mirror))
            link->operations->drain(link);
        if (mirror->out.stall)
            mirror_flush(mirror);
        else
            flush_and_look(mirror);
    }
    lock_release(&link->lock);
}

static uint64_t credit_in(const struct mirror *mirror, uint32_t note)
{
    uint64_t credited = load_relaxed(&mirror->credited);

    return credited + (((note >> NOTE_CREDIT_SHIFT) - credited / CREDIT_UNIT) & NOTE_CREDIT_MASK) *
                          CREDIT_UNIT;
}

const struct buffer *mirror_expect(struct mirror *mirror, uint32_t note, size_t size)
{
    uint64_t landed = load_relaxed(&mirror->landed);
    bool moved = load_relaxed(&mirror->in.moved);
    bool moves = (note & NOTE_PARITY) != mirror->in.parity;
    const struct buffer *ring = moved || moves ? &mirror->in.offered : &mirror->in.ring;

    if (unlikely((moves && (moved || !ring->slab)) ||
                 landed + size - load_relaxed(&mirror->in.reported) > buffer_size(ring) ||
                 credit_in(mirror, note) > mirror->out.posted)) {
        channel_report(&mirror->channel, REASON_PROTOCOL);
        return NULL;
    }
    if (unlikely(moves)) {
        mirror->in.parity ^= NOTE_PARITY;
        mirror->in.moved_at = landed;
        store_release(&mirror->in.moved, true);
    }
    return ring;
}

static bool owes_early_credit(const struct mirror *mirror, uint64_t consumed)
{
    return load_relaxed(&mirror->in.peer_is_thrifty) &&
           consumed / CHUNK_SIZE > load_relaxed(&mirror->in.reported) / CHUNK_SIZE;
}

static void grant_wishes(struct mirror *mirror, uint32_t news)
{
    /* Pairs with `listen_for`: either the waiter sees the news, or we see its wish. */
    if (!(atomic_load(&mirror->bell) & news))
        return;

    uint32_t wishes = atomic_fetch_and(&mirror->bell, ~(uint32_t)BELL_WISHES);
    if (wishes & (BELL_DATA_LINK | BELL_ROOM_LINK))
        channel_notify(&mirror->channel);
    if (wishes & (BELL_DATA_FUTEX | BELL_ROOM_FUTEX))
        bell_ring(&mirror->bell);
}

void mirror_arrive(struct mirror *mirror, uint32_t note, size_t size)
{
    uint64_t credited = credit_in(mirror, note);
    uint32_t news = 0;

    if (size) {
        atomic_store(&mirror->landed, load_relaxed(&mirror->landed) + size);
        mirror->out.burst = 0;
        mirror->out.merging = false;
        news |= BELL_DATA_FUTEX | BELL_DATA_LINK;
    }
    if (credited != load_relaxed(&mirror->credited)) {
        atomic_store(&mirror->credited, credited);
        if (credited >= backlog_writable_at(&mirror->channel.backlog))
            news |= BELL_ROOM_FUTEX | BELL_ROOM_LINK;
    }
    store_relaxed(&mirror->in.peer_is_thrifty, note & NOTE_THRIFTY);
    mirror->out.note_due |= owes_early_credit(mirror, load_relaxed(&mirror->in.consumed));
    if (unlikely(mirror->out.stall == STALL_CREDIT || mirror->out.note_due))
        mirror_flush(mirror);
    grant_wishes(mirror, news);
}

static const char *locate(struct channel *channel, uint64_t offset, size_t *length)
{
    struct mirror *mirror = (struct mirror *)channel;

    if (unlikely(load_acquire(&mirror->in.moved)))
        mirror_finish_move(mirror);

    uint64_t place = offset & (channel->window_size - 1);
    *length = channel->window_size - place;
    return mirror->in.ring.data + place;
}

static void credit(struct channel *channel, uint64_t from, uint64_t consumed)
{
    struct mirror *mirror = (struct mirror *)channel;

    store_relaxed(&mirror->in.consumed, consumed);
    if (consumed - load_relaxed(&mirror->in.reported) >= channel->window_size / 2 ||
        owes_early_credit(mirror, consumed))
        mirror_send_note(mirror);
    else if (from / CHUNK_SIZE != consumed / CHUNK_SIZE)
        channel_want_sweep(channel); /* the sender cannot free that chunk until it hears */
}

static uint32_t listen_for(struct channel *channel, uint32_t wishes)
{
    struct mirror *mirror = (struct mirror *)channel;

    return atomic_fetch_or(&mirror->bell, wishes) | wishes;
}

static void run_short(struct channel *channel)
{
    struct mirror *mirror = (struct mirror *)channel;

    lock_take(&channel->link->lock);
    mirror->out.note_due |= !mirror->out.said_thrifty;
    flush_and_look(mirror);
    lock_release(&channel->link->lock);
}

static uint64_t unsent(struct channel *channel)
{
    channel_poll(channel);
    lock_take(&channel->link->lock);
    uint64_t size = load_relaxed(&channel->backlog.end) - ((struct mirror *)channel)->out.posted;
    lock_release(&channel->link->lock);
    return size;
}

static enum reason open_channel(struct channel *channel, int node, struct frame *frame)
{
    struct mirror *mirror = (struct mirror *)channel;
    struct pool *pool = mirror_link_of(mirror)->pool;
    enum reason reason = pool_get(pool, RING_MIN, node, &mirror->in.ring);

    if (reason)
        return reason;
    mirror->in.node = node;
    channel->landed = &mirror->landed;
    channel->credited = &mirror->credited;
    channel->bell = &mirror->bell;
    channel->window_size = RING_MIN;
    frame->channel.window = mirror_place_of(&mirror->in.ring);
    return backlog_init(&channel->backlog, pool, node);
}

static enum reason connect_channel(struct channel *channel, const struct frame *frame)
{
    struct mirror *mirror = (struct mirror *)channel;

    if (!mirror_is_ring_size(frame->channel.window.size) || !link_is_slot(frame->channel.slot))
        return REASON_PROTOCOL;
    lock_take(&channel->link->lock);
    mirror->out.ring = frame->channel.window;
    mirror->out.note = frame->channel.slot;
    lock_release(&channel->link->lock);
    return REASON_NONE;
}

static bool quiesce(struct channel *channel)
{
    struct mirror *mirror = (struct mirror *)channel;
    struct link *link = channel->link;

    lock_take(&link->lock);
    mirror->out.ring.size = 0;
    mirror_set_stall(mirror, STALL_NONE);

    bool quiet = link->state == LINK_FAILED || mirror_link_of(mirror)->wire->has_delivered(mirror);
    lock_release(&link->lock);
    return quiet;
}

static bool is_at_rest(struct channel *channel)
{
    struct mirror *mirror = (struct mirror *)channel;

    lock_take(&channel->link->lock);
    bool at_rest = can_post(mirror) && mirror->out.posted == load_relaxed(&channel->backlog.end) &&
                   mirror_link_of(mirror)->wire->has_delivered(mirror);
    lock_release(&channel->link->lock);
    return at_rest;
}

static void close_channel(struct channel *channel)
{
    struct mirror *mirror = (struct mirror *)channel;

    pool_put(mirror_link_of(mirror)->pool, &mirror->in.ring);
    pool_put(mirror_link_of(mirror)->pool, &mirror->in.offered);
}

const struct channel_operations mirror_operations = {
    .size = sizeof(struct mirror),
    .open = open_channel,
    .connect = connect_channel,
    .quiesce = quiesce,
    .close = close_channel,
    .is_at_rest = is_at_rest,
    .take_frame = mirror_take_frame,
    .sweep = mirror_sweep,
    .run_short = run_short,
    .unsent = unsent,
    .publish = publish,
    .locate = locate,
    .credit = credit,
    .listen = listen_for,
};
