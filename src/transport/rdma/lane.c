/* A lane's data path. lane_rings.c changes the size of its rings. */
#include "transport/rdma/lane.h"

#include "memory/containers.h"
#include "runtime/ticks.h"
#include "transport/route.h"

static bool can_post(const struct rdma_lane *self)
{
    const struct link *link = self->lane.link;

    return self->out.ring.size && load_relaxed(&link->state) == LINK_READY &&
           !load_relaxed(&link->trouble);
}

static void set_stall(struct rdma_lane *self, enum stall stall)
{
    struct rdma_link *link = rdma_link_of(self);
    enum stall before = self->out.stall;

    if (likely(stall == before))
        return;
    if (before == STALL_WIRE)
        DL_DELETE2(link->queue, self, out.prev, out.next);
    if (stall == STALL_WIRE)
        DL_APPEND2(link->queue, self, out.prev, out.next);
    self->out.stall = stall;
    if (!before && link->stalled++ == 0)
        context_delegate_locked(link->link.context);
    if (!stall && --link->stalled == 0)
        link->link.context->delegations--;
}

void rdma_lane_await_memory(struct rdma_lane *self)
{
    if (!self->prev_pending)
        DL_APPEND2(rdma_link_of(self)->pending, self, prev_pending, next_pending);
}

static void stop_awaiting_memory(struct rdma_link *link, struct rdma_lane *self)
{
    if (self->prev_pending)
        DL_DELETE2(link->pending, self, prev_pending, next_pending);
    self->prev_pending = NULL;
}

void rdma_link_resume(struct rdma_link *link)
{
    link_lock(&link->link);
    while (link->pending) {
        task_schedule(&link->pending->lane.resume, DELAY_NONE);
        stop_awaiting_memory(link, link->pending);
    }
    link_unlock(&link->link);
    link_announce(&link->link);
}

static COLD void stall_for_memory(struct rdma_lane *self, enum reason reason)
{
    if (reason == REASON_PENDING)
        rdma_lane_await_memory(self);
    else if (!self->lane.trouble)
        lane_report(&self->lane, reason);
    set_stall(self, STALL_MEMORY);
}

/* The peer's epoll goes by arrival, so bytes must not overtake those that another lane holds. */
static bool must_queue(const struct rdma_lane *self)
{
    const struct rdma_lane *first = rdma_link_of(self)->queue;

    return first && first != self && !self->out.immediate_due;
}

__attribute__((noinline)) void rdma_lane_flush(struct rdma_lane *self)
{
    const struct wire *wire = rdma_link_of(self)->wire;
    /* Pairs with the sender's store of `end`: the bytes before it, and their chunks, are there. */
    uint64_t end = load_acquire(&self->lane.backlog.end);
    uint64_t credited = load_relaxed(&self->credited);

    while (likely(can_post(self))) {
        uint64_t size = min_u64(end, credited + self->out.ring.size) - self->out.posted;

        if (!size && !self->out.immediate_due) {
            if (likely(self->out.posted == end))
                break;
            rdma_lane_ask_for_ring(self, end - credited);
            set_stall(self, STALL_CREDIT);
            return;
        }
        if (must_queue(self) || !wire->admits(self, self->out.immediate_due ? 0 : size)) {
            set_stall(self, STALL_WIRE);
            return;
        }
        /* A ring that one write nearly fills would need a credit for each. */
        if (unlikely(size > self->out.ring.size / 4))
            rdma_lane_ask_for_ring(self, size);

        uint64_t in_ring = self->out.ring.size - (self->out.posted & (self->out.ring.size - 1));
        enum reason reason = wire->post(self, min_u64(size, in_ring));
        if (unlikely(reason) && self->out.immediate_due) {
            wire->post(self, 0);
        } else if (unlikely(reason)) {
            stall_for_memory(self, reason);
            return;
        }
    }
    set_stall(self, STALL_NONE);
}

void rdma_lane_resume(struct rdma_link *link)
{
    for (struct rdma_lane *self = link->queue, *next = NULL; self; self = next) {
        uint64_t posted = self->out.posted;

        next = self->out.next;
        rdma_lane_flush(self);
        /* A lane that has posted something goes to the back, where this loop may meet it again. */
        if (self->out.stall == STALL_WIRE && self->out.posted != posted) {
            DL_DELETE2(link->queue, self, out.prev, out.next);
            DL_APPEND2(link->queue, self, out.prev, out.next);
        }
    }
}

/* A stall arms the link, but the credit or completion that ends it may have come before that. */
INLINE void flush_and_drain(struct rdma_lane *self)
{
    struct link *link = self->lane.link;

    rdma_lane_flush(self);
    if (unlikely(self->out.stall))
        context_drain_locked(link->context);
}

void rdma_lane_send_immediate(struct rdma_lane *self)
{
    link_lock(self->lane.link);
    self->out.immediate_due = true;
    flush_and_drain(self);
    link_unlock(self->lane.link);
}

/* The usual case: a small message, with nothing in its way. */
INLINE bool post_at_once(struct rdma_lane *self)
{
    const struct rdma_link *link = rdma_link_of(self);
    uint64_t end = load_relaxed(&self->lane.backlog.end);
    uint64_t size = end - self->out.posted;

    /* Rings and chunks end at multiples of RING_MIN. */
    return !self->out.stall && !self->out.merging && !link->queue && can_post(self) &&
           end - load_relaxed(&self->credited) <= self->out.ring.size && size - 1 < RING_MIN / 4 &&
           self->out.posted % RING_MIN + size <= RING_MIN && link->wire->post_at_once &&
           link->wire->post_at_once(self, size);
}

static __attribute__((noinline)) void post_in_turn(struct rdma_lane *self)
{
    struct lane *lane = &self->lane;

    if ((self->out.stall || self->out.merging) && can_post(self))
        context_drain_locked(lane->link->context);
    if (self->out.stall)
        rdma_lane_flush(self);
    else
        flush_and_drain(self);
    if (lane->trouble && lane->owner)
        task_schedule(&lane->owner->task, DELAY_NONE); /* now it has something to replay */
}

static void publish(struct lane *lane)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;
    struct lock *lock = &lane->link->context->lock;

    lock_take(lock);
    if (unlikely(!post_at_once(self)))
        post_in_turn(self);
    lock_release(lock);
}

static uint64_t credit_in(const struct rdma_lane *self, uint32_t immediate)
{
    uint64_t credited = load_relaxed(&self->credited);

    return credited + (((immediate >> IMMEDIATE_CREDIT_SHIFT) - credited / CREDIT_UNIT) &
                       IMMEDIATE_CREDIT_MASK) *
                          CREDIT_UNIT;
}

const struct buffer *rdma_lane_expect(struct rdma_lane *self, uint32_t immediate, size_t size)
{
    uint64_t landed = load_relaxed(&self->landed);
    bool moved = load_relaxed(&self->in.moved);
    bool moves = (immediate & IMMEDIATE_PARITY) != self->in.parity;
    const struct buffer *ring = moved || moves ? &self->in.proposed : &self->in.ring;

    if (unlikely((moves && (moved || !ring->slab)) ||
                 landed + size - load_relaxed(&self->in.reported) > buffer_size(ring) ||
                 credit_in(self, immediate) > self->out.posted)) {
        lane_report(&self->lane, REASON_PROTOCOL);
        return NULL;
    }
    if (unlikely(moves)) {
        self->in.parity ^= IMMEDIATE_PARITY;
        self->in.moved_at = landed;
        /* Pairs with the loads before rdma_lane_finish_move, which needs `moved_at`. */
        store_release(&self->in.moved, true);
    }
    return ring;
}

static bool owes_early_credit(const struct rdma_lane *self, uint64_t consumed)
{
    return atomic_load(&self->in.peer_is_low_on_buffers) &&
           consumed / CHUNK_SIZE > load_relaxed(&self->in.reported) / CHUNK_SIZE;
}

/* Pairs with lane_listen: either the waiter sees the event, or we see its request. */
static bool take_request(struct wake_request *request)
{
    return atomic_load(&request->word) && atomic_exchange(&request->word, 0);
}

void rdma_lane_arrive(struct rdma_lane *self, uint32_t immediate, size_t size)
{
    uint64_t credited = credit_in(self, immediate);
    bool is_awaited = false;

    /*
     * These two stores pair with the socket's loads, which may then read the ring or refill the
     * backlog. They are sequentially consistent so as to precede the load in take_request.
     */
    if (size) {
        uint64_t landed = load_relaxed(&self->landed);

        if (load_relaxed(&self->is_timed) && load_relaxed(&self->timed_offset) == landed)
            store_relaxed(&self->arrival_time, ticks_now());
        atomic_store(&self->landed, landed + size);
        self->out.burst = 0;
        self->out.merging = false;
        is_awaited = take_request(&self->wakes[FOR_BYTES]);
    }
    if (credited != load_relaxed(&self->credited)) {
        atomic_store(&self->credited, credited);
        if (credited >= backlog_writable_at(&self->lane.backlog))
            is_awaited |= take_request(&self->wakes[FOR_ROOM]);
    }
    if (unlikely(immediate & IMMEDIATE_LOW_ON_BUFFERS)) {
        /* Pairs with `credit`: either the reader sees this flag, or we see its finished chunk. */
        atomic_store(&self->in.peer_is_low_on_buffers, true);
        self->out.immediate_due |= owes_early_credit(self, atomic_load(&self->in.consumed));
    } else {
        store_relaxed(&self->in.peer_is_low_on_buffers, false);
    }
    if (unlikely(self->out.stall == STALL_CREDIT || self->out.immediate_due))
        rdma_lane_flush(self);
    if (is_awaited)
        lane_notify(&self->lane);
}

__attribute__((flatten)) void rdma_lane_take_write(struct rdma_lane *self, uint32_t immediate,
                                                   size_t size)
{
    if (rdma_lane_expect(self, immediate, size))
        rdma_lane_arrive(self, immediate, size);
}

static const char *locate(struct lane *lane, uint64_t offset, size_t *length)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;

    if (unlikely(load_acquire(&self->in.moved))) /* pairs with rdma_lane_expect */
        rdma_lane_finish_move(self);

    uint64_t place = offset & (lane->window_size - 1);
    *length = lane->window_size - place;
    return self->in.ring.data + place;
}

static void credit(struct lane *lane, uint64_t from, uint64_t consumed)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;
    bool ends_chunk = from / CHUNK_SIZE != consumed / CHUNK_SIZE;

    /*
     * Both pair with the load in rdma_lane_next_write, on any thread, after which the peer may
     * overwrite what was read. The first also pairs with the flag in rdma_lane_arrive.
     */
    if (ends_chunk)
        atomic_store(&self->in.consumed, consumed);
    else
        store_release(&self->in.consumed, consumed);
    if (consumed - load_relaxed(&self->in.reported) >= self->in.credit_step ||
        owes_early_credit(self, consumed))
        rdma_lane_send_immediate(self);
    else if (ends_chunk)
        lane_want_sweep(lane); /* the sender cannot free that chunk until it hears */
}

static void run_short(struct lane *lane)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;

    if (!lane->backlog.shortage) {
        rdma_lane_measure_path(self);
        return;
    }
    link_lock(lane->link);
    self->out.immediate_due |= !self->out.said_low_on_buffers;
    flush_and_drain(self);
    link_unlock(lane->link);
}

static void resume(struct lane *lane)
{
    link_lock(lane->link);
    flush_and_drain((struct rdma_lane *)lane);
    link_unlock(lane->link);
    if (!lane->trouble)
        rdma_lane_answer_request((struct rdma_lane *)lane);
}

static uint64_t unsent(struct lane *lane)
{
    lane_poll(lane);
    link_lock(lane->link);
    uint64_t size = load_relaxed(&lane->backlog.end) - ((struct rdma_lane *)lane)->out.posted;
    link_unlock(lane->link);
    return size;
}

static enum reason open_lane(struct lane *lane, int node, struct frame *frame)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;
    enum reason reason = rdma_lane_open_rings(self, node, &frame->lane.window);

    if (!reason)
        reason = backlog_init(&lane->backlog, rdma_link_of(self)->pool, node);
    if (reason)
        return reason;
    lane->landed = &self->landed;
    lane->credited = &self->credited;
    lane->wakes = self->wakes;
    lane->is_timed = &self->is_timed;
    lane->timed_offset = &self->timed_offset;
    lane->arrival_time = &self->arrival_time;
    return REASON_NONE;
}

static enum reason connect_lane(struct lane *lane, const struct frame *frame)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;

    if (!rdma_lane_is_ring_size(frame->lane.window.size))
        return REASON_PROTOCOL;
    link_lock(lane->link);
    self->out.ring = frame->lane.window;
    self->out.immediate = frame->lane.slot;
    self->out.largest_ring = WINDOW_USUAL;
    link_unlock(lane->link);
    return REASON_NONE;
}

static bool quiesce(struct lane *lane)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;
    struct link *link = lane->link;

    link_lock(link);
    self->out.ring.size = 0;
    set_stall(self, STALL_NONE);

    bool quiet = link->state == LINK_FAILED || rdma_link_of(self)->wire->has_delivered(self);
    link_unlock(link);
    return quiet;
}

static bool is_at_rest(struct lane *lane)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;

    link_lock(lane->link);
    bool at_rest = can_post(self) && self->out.posted == load_relaxed(&lane->backlog.end) &&
                   rdma_link_of(self)->wire->has_delivered(self);
    link_unlock(lane->link);
    return at_rest;
}

static enum delivery delivery(struct lane *lane)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;
    const struct rdma_link *link = rdma_link_of(self);
    enum delivery result = DELIVERY_HELD_UP;

    link_lock(lane->link);
    if (self->out.last_write > link->acknowledged && can_post(self))
        link->wire->ask_for_acknowledgement(self);
    if (self->out.last_write > link->acknowledged)
        result = DELIVERY_UNDER_WAY;
    else if (self->out.posted == load_relaxed(&lane->backlog.end))
        result = DELIVERY_DONE;
    else if (self->out.stall == STALL_CREDIT && !self->out.asking)
        result = DELIVERY_WINDOW_FULL;
    link_unlock(lane->link);
    return result;
}

static void close_lane(struct lane *lane)
{
    struct rdma_lane *self = (struct rdma_lane *)lane;

    link_lock(lane->link);
    stop_awaiting_memory(rdma_link_of(self), self);
    link_unlock(lane->link);
    rdma_lane_close_rings(self);
}

const struct lane_operations rdma_lane_operations = {
    .size = sizeof(struct rdma_lane),
    .open = open_lane,
    .connect = connect_lane,
    .quiesce = quiesce,
    .close = close_lane,
    .is_at_rest = is_at_rest,
    .take_frame = rdma_lane_take_frame,
    .sweep = rdma_lane_sweep,
    .resume = resume,
    .run_short = run_short,
    .unsent = unsent,
    .delivery = delivery,
    .publish = publish,
    .locate = locate,
    .credit = credit,
};
