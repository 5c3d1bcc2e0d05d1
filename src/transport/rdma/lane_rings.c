/*
 * Growing and shrinking a lane's ring. The reader offers a new one in FRAME_WINDOW, when asked or
 * when the old one has been idle. The sender declines, or flips the parity of its immediate data.
 * The reader then moves its unread bytes across, to the places that they would have had.
 */
#include <string.h>

#include "memory/budget.h"
#include "transport/rdma/lane.h"
#include "util/clock.h"

/* A ring shrinks after this many sweeps in which little has landed. */
enum { QUIET_SWEEPS = 4 };

/* The most that a reader consumes without telling the sender. */
#define CREDIT_STEP_MAX (256 * KIB)

/* Credit goes back by quarters, so that most of a ring can be on its way. */
static void fit_credit_step(struct rdma_lane *self, uint64_t ring_size)
{
    self->in.credit_step = min_u64(max_u64(ring_size / 4, RING_MIN / 2), CREDIT_STEP_MAX);
}

static void put_ring(struct rdma_lane *self, struct buffer *ring)
{
    if (buffer_is_lent(ring))
        pool_put(rdma_link_of(self)->pool, ring);
}

static struct buffer end_proposal(struct rdma_lane *self, bool as_ring)
{
    struct buffer unused = as_ring ? self->in.ring : self->in.proposed;

    if (as_ring)
        self->in.ring = self->in.proposed;
    self->in.proposed = (struct buffer){0};
    store_relaxed(&self->in.moved, false);
    self->lane.window_size = buffer_size(&self->in.ring);
    fit_credit_step(self, self->lane.window_size);
    return unused;
}

/* Under the link's lock. */
static enum reason expose(struct rdma_lane *self, const struct buffer *ring, uint32_t *key)
{
    struct rdma_link *link = rdma_link_of(self);

    return link->wire->expose ? link->wire->expose(link, ring, key) : REASON_NONE;
}

/* A peer can claim to have written where it has not, so a ring must hold nobody else's bytes. */
static struct window_place clear_for_peer(const struct buffer *ring, uint32_t key)
{
    memset(ring->data, 0, buffer_size(ring));
    return (struct window_place){buffer_address(ring), buffer_size(ring), key};
}

enum reason rdma_lane_open_rings(struct rdma_lane *self, int node, struct window_place *place)
{
    enum reason reason = pool_get(rdma_link_of(self)->pool, RING_MIN, node, &self->in.own);

    link_lock(self->lane.link);
    if (!reason)
        reason = expose(self, &self->in.own, &self->in.own_key);
    link_unlock(self->lane.link);
    if (!reason)
        *place = clear_for_peer(&self->in.own, self->in.own_key);
    self->in.ring = self->in.own;
    self->in.node = node;
    self->lane.window_size = RING_MIN;
    fit_credit_step(self, RING_MIN);
    return reason;
}

void rdma_lane_close_rings(struct rdma_lane *self)
{
    put_ring(self, &self->in.ring);
    put_ring(self, &self->in.proposed);
    pool_put(rdma_link_of(self)->pool, &self->in.own);
}

static char *place_in(const struct buffer *ring, uint64_t offset)
{
    return ring->data + (offset & (buffer_size(ring) - 1));
}

void rdma_lane_finish_move(struct rdma_lane *self)
{
    const struct buffer *from = &self->in.ring;
    const struct buffer *to = &self->in.proposed;
    uint64_t smaller = min_u64(buffer_size(from), buffer_size(to));

    for (uint64_t offset = load_relaxed(&self->in.consumed); offset < self->in.moved_at;) {
        uint64_t run = min_u64(smaller - (offset & (smaller - 1)), self->in.moved_at - offset);

        memcpy(place_in(to, offset), place_in(from, offset), run);
        offset += run;
    }
    link_lock(self->lane.link);
    struct buffer old = end_proposal(self, true);
    link_unlock(self->lane.link);
    put_ring(self, &old);
}

static void propose(struct rdma_lane *self, const struct buffer *ring, uint32_t key)
{
    struct frame frame = {.type = FRAME_WINDOW, .window = clear_for_peer(ring, key)};

    link_lock(self->lane.link);
    self->in.proposed = *ring;
    link_unlock(self->lane.link);
    lane_send(&self->lane, &frame);
}

static enum reason offer_ring(struct rdma_lane *self, uint64_t size)
{
    struct buffer ring = {0};
    uint32_t key = 0;
    enum reason reason = pool_borrow(rdma_link_of(self)->pool, size, self->in.node, 0, size, &ring);

    link_lock(self->lane.link);
    if (!reason)
        reason = expose(self, &ring, &key);
    if (reason == REASON_PENDING)
        rdma_lane_await_memory(self);
    link_unlock(self->lane.link);
    if (reason)
        put_ring(self, &ring);
    else
        propose(self, &ring, key);
    return reason;
}

/* Offers the largest ring up to `wanted` that is to be had, or refuses. */
static void grow(struct rdma_lane *self, uint64_t wanted)
{
    enum reason reason = REASON_NONE;

    for (uint64_t size = wanted; size > self->lane.window_size; size /= 2) {
        reason = offer_ring(self, size);
        if (reason == REASON_PENDING)
            self->in.wanted = wanted;
        if (!reason || reason == REASON_PENDING)
            return;
    }
    if (wanted >= WINDOW_USEFUL && self->lane.window_size < WINDOW_USEFUL)
        self->lane.window_refusal = reason;
    lane_send(&self->lane, &(struct frame){.type = FRAME_WINDOW});
}

void rdma_lane_answer_request(struct rdma_lane *self)
{
    if (load_acquire(&self->in.moved)) /* pairs with rdma_lane_expect */
        rdma_lane_finish_move(self);
    if (!self->in.wanted)
        return;
    if (self->in.proposed.slab) {
        uint64_t in_use = load_relaxed(&self->landed) - load_relaxed(&self->in.reported);

        /* If the sender can have taken the last one, the write that says so is on its way. */
        if (in_use <= buffer_size(&self->in.proposed))
            task_schedule(&self->lane.resume, DELAY_2_MS);
        return;
    }

    uint64_t size = self->in.wanted;
    self->in.wanted = 0;
    self->in.quiet_sweeps = 0;
    if (size > self->lane.window_size)
        grow(self, size);
}

static bool take_decline(struct rdma_lane *self)
{
    struct buffer unused = {0};

    link_lock(self->lane.link);
    bool valid = self->in.proposed.slab && !self->in.moved;
    if (valid)
        unused = end_proposal(self, false);
    link_unlock(self->lane.link);
    put_ring(self, &unused);
    return valid;
}

void rdma_lane_ask_for_ring(struct rdma_lane *self, uint64_t in_use)
{
    uint64_t size = self->out.ring.size;

    if (self->out.asking || self->out.refused || size >= self->out.largest_ring)
        return;
    /* What outruns a useful ring is a stream, and each step on its way costs a control call. */
    if (size >= WINDOW_USEFUL && in_use > size)
        size = self->out.largest_ring;
    size = min_u64(max_u64(round_up_to_power_of_two(4 * in_use), 2 * size), self->out.largest_ring);
    self->out.asking = size;
    lane_send(&self->lane, &(struct frame){.type = FRAME_WINDOW_WANTED, .window.size = size});
}

/*
 * The backlog is full. A slow reader or a slow wire does that too, and a larger window helps
 * neither. It is the window that holds the stream back only if one lasts less than two round trips.
 * That must happen twice running, since credit that is noticed late makes the next one seem quick.
 */
void rdma_lane_measure_path(struct rdma_lane *self)
{
    uint64_t window =
        max_u64(round_up_to_power_of_two(self->lane.backlog.capacity - CHUNK_SIZE), WINDOW_USUAL);
    uint64_t credited = load_relaxed(&self->credited);
    uint64_t passed = credited - self->out.credited_when_full;

    if (window == RING_MAX || (self->out.full_at && passed < window))
        return;

    uint64_t now = clock_now();
    uint64_t two_round_trips = 2 * (self->lane.round_trip + DELAY_UNDER_LOAD);
    bool quick = self->out.full_at &&
                 now - self->out.full_at < two_round_trips * (passed / KIB) / (window / KIB);

    if (quick && self->out.was_quick) {
        link_lock(self->lane.link);
        self->out.largest_ring = 2 * window;
        if (self->out.ring.size)
            rdma_lane_ask_for_ring(self, window);
        link_unlock(self->lane.link);
    }
    self->out.was_quick = quick;
    self->out.full_at = now;
    self->out.credited_when_full = credited;
}

static void take_ring(struct rdma_lane *self, const struct window_place *ring)
{
    link_lock(self->lane.link);
    uint64_t in_use = load_relaxed(&self->lane.backlog.end) - load_relaxed(&self->credited);
    bool grows = ring->size > self->out.ring.size;
    bool takes = ring->size && (grows || in_use <= ring->size);

    if (ring->size < self->out.asking && (grows || !ring->size))
        self->out.reader_is_short = true;
    else if (takes && (!grows || ring->size >= WINDOW_USUAL))
        self->out.reader_is_short = false;
    self->out.asking = 0;
    self->out.refused = !ring->size;
    if (takes && self->out.ring.size) {
        self->out.ring = *ring;
        self->out.immediate ^= IMMEDIATE_PARITY;
        self->out.immediate_due = true;
    } else if (!takes && ring->size) {
        lane_send(&self->lane, &(struct frame){.type = FRAME_WINDOW_WANTED});
    }
    if (takes && !grows)
        self->out.largest_ring = WINDOW_USUAL;
    backlog_fit_window(&self->lane.backlog, self->out.ring.size, !self->out.reader_is_short);
    link_unlock(self->lane.link);
    if (takes)
        rdma_lane_send_immediate(self);
}

bool rdma_lane_take_frame(struct lane *lane, const struct frame *frame)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;
    uint64_t size = frame->window.size;

    if (size && !rdma_lane_is_ring_size(size))
        return false;
    lane_want_sweep(lane);
    if (frame->type == FRAME_WINDOW) {
        take_ring(self, &frame->window);
        return true;
    }
    if (frame->type != FRAME_WINDOW_WANTED || (!size && !take_decline(self)))
        return false;
    self->in.wanted = max_u64(self->in.wanted, size);
    rdma_lane_answer_request(self);
    return true;
}

static void ask_again_if_refused(struct rdma_lane *self)
{
    link_lock(self->lane.link);
    self->out.refused = false;
    if (self->out.stall == STALL_CREDIT)
        rdma_lane_flush(self);
    link_unlock(self->lane.link);
}

bool rdma_lane_sweep(struct lane *lane)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;
    uint64_t landed = load_relaxed(&self->landed);
    uint64_t consumed = load_relaxed(&self->in.consumed);
    bool light = landed - self->in.landed_at_sweep < lane->window_size / 16 && landed == consumed;

    if (lane->trouble)
        return false;
    self->in.landed_at_sweep = landed;
    self->in.quiet_sweeps = light ? self->in.quiet_sweeps + 1 : 0;
    if (consumed / CREDIT_UNIT * CREDIT_UNIT > load_relaxed(&self->in.reported))
        rdma_lane_send_immediate(self);

    ask_again_if_refused(self);
    rdma_lane_answer_request(self);
    if (buffer_is_lent(&self->in.ring) && !self->in.proposed.slab &&
        self->in.quiet_sweeps >= QUIET_SWEEPS) {
        self->in.quiet_sweeps = 0;
        propose(self, &self->in.own, self->in.own_key);
    }
    return buffer_is_lent(&self->in.ring) || self->in.proposed.slab;
}
