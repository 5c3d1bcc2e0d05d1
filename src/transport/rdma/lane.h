/*
 * A lane between hosts: the sender writes its backlog into a ring in the reader's memory, and
 * each write carries 32 bits of immediate data. The rings grow and shrink by frames on the control
 * channel. `struct wire` is the part that differs between verbs and rsocket: how a write is sent.
 *
 * The link's lock guards a lane, except where a field says otherwise.
 */
#pragma once

#include "protocol/immediate.h"
#include "transport/lane.h"

struct wire_write {
    uint64_t offset; /* in the backlog */
    size_t size;
    uint64_t address;
    uint32_t key;
    uint32_t immediate;
};

struct rdma_lane;
struct rdma_link;

/*
 * All under the link's lock, while it is ready. REASON_PENDING means that the device cannot use
 * some memory yet: rdma_link_resume follows when it may.
 */
struct wire {
    /* Whether a write may go now. `size` is given as 0 if its immediate data must not wait. */
    bool (*admits)(struct rdma_lane *self, size_t size);
    /* Posts one write, of as many of the next `size` bytes as it can. */
    enum reason (*post)(struct rdma_lane *self, size_t size);
    /* Optional: both of those in one, for a write from one chunk. False if it cannot go now. */
    bool (*post_at_once)(struct rdma_lane *self, size_t size);
    /* Whether all the lane's writes have completed. If not, it asks for a completion. */
    bool (*has_delivered)(struct rdma_lane *self);
    /* Has the link's `acknowledged` reach the lane's last write, as soon as that has landed. */
    void (*ask_for_acknowledgement)(struct rdma_lane *self);
    /* Optional: lets the peer write to a ring, and gives the key for that. */
    enum reason (*expose)(struct rdma_link *link, const struct buffer *ring, uint32_t *key);
};

struct rdma_link {
    struct link link;
    const struct wire *wire;
    struct pool *pool;
    struct rdma_lane *pending; /* the lanes that wait for memory */
    uint64_t acknowledged;   /* the wire's number for the last write that is known to have landed */
    struct rdma_lane *queue; /* the lanes that wait for the wire to admit a write */
    unsigned stalled;        /* those, and those that wait otherwise: they share one delegation */
};

enum stall { STALL_NONE, STALL_WIRE, STALL_CREDIT, STALL_MEMORY };

struct rdma_lane {
    struct lane lane;
    _Atomic uint64_t landed;
    _Atomic uint64_t credited;
    struct wake_request wakes[SIDES];
    _Atomic bool is_timed;
    _Atomic uint64_t timed_offset;
    _Atomic uint64_t arrival_time;
    struct rdma_lane *prev_pending, *next_pending;

    struct {
        struct window_place ring; /* size 0: not connected, or quiescing */
        uint32_t immediate;       /* the peer's slot, and the parity */
        uint64_t posted;
        bool immediate_due; /* a write must go even if it has no bytes */
        bool said_low_on_buffers;
        uint64_t asking; /* for a ring of this size */
        bool refused;
        enum stall stall;
        uint64_t largest_ring; /* that the path has been seen to need */
        struct rdma_lane *prev, *next;

        /* The wire's. */
        uint64_t last_write;
        unsigned burst; /* writes since the peer last sent bytes */
        bool merging;   /* small writes wait for the completion of the last */

        /* The socket's lock guards these: a moment at which the backlog was full. */
        uint64_t full_at;
        uint64_t credited_when_full;
        bool was_quick;
        bool reader_is_short; /* of memory: it has granted less than was asked */
    } out;

    struct {
        /* Changed under both the socket's lock and the link's. */
        struct buffer ring;
        struct buffer proposed;

        uint32_t parity;
        _Atomic bool moved; /* from `moved_at` on, the bytes are in `offered` */
        uint64_t moved_at;
        _Atomic uint64_t consumed; /* set under the socket's lock */
        _Atomic uint64_t reported;
        _Atomic bool peer_is_low_on_buffers;

        /* The socket's lock guards these. */
        struct buffer own; /* the first ring, which it keeps for life; others are borrowed */
        uint64_t credit_step;
        uint32_t own_key;
        int node;
        uint64_t wanted;
        uint64_t landed_at_sweep;
        unsigned quiet_sweeps;
    } in;
};

INLINE struct rdma_link *rdma_link_of(const struct rdma_lane *self)
{
    return (struct rdma_link *)self->lane.link;
}

extern const struct lane_operations rdma_lane_operations;

/* For wires. */

/* Describes the lane's next write, of `size` bytes that lie together in the ring, as sent. */
INLINE struct wire_write rdma_lane_next_write(struct rdma_lane *self, size_t size)
{
    const struct window_place *ring = &self->out.ring;
    uint64_t offset = self->out.posted;
    /* Pairs with the stores in `credit`: the reader has finished with all that this credits. */
    uint64_t units = load_acquire(&self->in.consumed) / CREDIT_UNIT;
    bool is_short = load_relaxed(&self->lane.backlog.is_short);

    self->out.said_low_on_buffers = is_short;
    self->out.immediate_due = false;
    self->out.posted += size;
    store_relaxed(&self->in.reported, units * CREDIT_UNIT);
    return (struct wire_write){
        .offset = offset,
        .size = size,
        .address = ring->address + (offset & (ring->size - 1)),
        .key = ring->key,
        .immediate = self->out.immediate | (is_short ? IMMEDIATE_LOW_ON_BUFFERS : 0) |
                     (uint32_t)(units & IMMEDIATE_CREDIT_MASK) << IMMEDIATE_CREDIT_SHIFT};
}

/* Checks a write's immediate data, and returns the ring that its bytes belong in; or NULL to drop
 * it. */
const struct buffer *rdma_lane_expect(struct rdma_lane *self, uint32_t immediate, size_t size);

/* Its bytes are in place. */
void rdma_lane_arrive(struct rdma_lane *self, uint32_t immediate, size_t size);

/* Both of those, for bytes that the device has put in place. */
void rdma_lane_take_write(struct rdma_lane *self, uint32_t immediate, size_t size);

/* The wire may admit more. */
void rdma_lane_resume(struct rdma_link *link);

/* On the service thread, without the lock: memory that was pending may be ready. */
void rdma_link_resume(struct rdma_link *link);

/* Between the files of the lane. */
void rdma_lane_await_memory(struct rdma_lane *self);

/* Posts what it can. If it has to stop, the link's events will carry on. */
void rdma_lane_flush(struct rdma_lane *self);
void rdma_lane_send_immediate(struct rdma_lane *self);
void rdma_lane_ask_for_ring(struct rdma_lane *self, uint64_t in_use);

/* Under the socket's lock alone. */
enum reason rdma_lane_open_rings(struct rdma_lane *self, int node, struct window_place *place);
void rdma_lane_close_rings(struct rdma_lane *self);
void rdma_lane_measure_path(struct rdma_lane *self);
void rdma_lane_finish_move(struct rdma_lane *self);
bool rdma_lane_take_frame(struct lane *lane, const struct frame *frame);
bool rdma_lane_sweep(struct lane *lane);
void rdma_lane_answer_request(struct rdma_lane *self);

INLINE bool rdma_lane_is_ring_size(uint64_t size)
{
    return size >= RING_MIN && size <= RING_MAX && !(size & (size - 1));
}
