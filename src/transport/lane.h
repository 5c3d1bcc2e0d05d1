/*
 * One connection's two directions on a link. Offsets count from the switch, in 64 bits.
 * The service thread opens and closes a lane; in between, its socket's lock guards it.
 */
#pragma once

#include "memory/backlog.h"
#include "protocol/wake.h"
#include "transport/link.h"

struct lane_owner {
    /* The lane may have bytes or room. Any thread, under the link's lock. */
    void (*notify)(struct lane_owner *owner);
    /* On the service thread: calls lane_sweep under the socket's lock. False if that is busy. */
    bool (*sweep)(struct lane_owner *owner);
    /* Scheduled when the lane has trouble. */
    struct task task;
};

struct lane {
    const struct lane_operations *operations;
    bool shares_memory;
    bool wants_step; /* of the connection, at the end of the next call that uses the lane */
    enum shunt_path path;

    /* Any thread may read these. On shm the peer writes them, so they can hold anything. */
    const _Atomic uint64_t *landed;   /* how far the window can be read */
    const _Atomic uint64_t *credited; /* how far the peer has consumed the backlog */
    struct wake_request *wakes;       /* for each side */
    _Atomic uint64_t *writable_at;    /* on shm: tells the peer which credit means room */

    /*
     * For epoll's order. The reader sets `timed_offset` to the end of what it has seen, and whoever
     * adds the next bytes sets `arrival_time`. So a lane that nobody asks about never reads the
     * clock. A wrong or stale value loses no event.
     */
    _Atomic bool *is_timed; /* set once, with the first offset */
    _Atomic uint64_t *timed_offset;
    const _Atomic uint64_t *arrival_time;

    /* On shm: see protocol/mark.h. */
    _Atomic uint64_t *mark;
    const _Atomic uint64_t *peer_mark;

    _Atomic enum reason trouble;
    struct link *link;
    uint32_t slot;
    uint64_t connection;      /* the id in its frames */
    struct lane_owner *owner; /* changed by the service thread, under the link's lock */
    uint64_t round_trip;  /* between hosts: the kernel's shortest, once the backlog has filled */
    uint64_t window_size; /* of a window that is apart from the peer's backlog */

    struct task resume; /* a sweep that only resumes */
    bool resuming;
    struct task sweep;
    bool sweep_due;
    enum reason window_refusal; /* why traffic was refused a useful window since the last sweep */
    unsigned refused_sweeps;    /* rises with each such sweep, and falls with each other */
    uint64_t end_at_sweep;
    uint64_t credited_at_sweep;

    struct backlog backlog;
};

/* Fills in `frame`, for the peer's lane_connect. */
enum reason lane_open(struct link *link, uint64_t connection, int node, struct frame *frame,
                      struct lane **lane);
enum reason lane_connect(struct lane *lane, const struct frame *frame);
void lane_set_owner(struct lane *lane, struct lane_owner *owner);
void lane_close(struct lane *lane);

/* Any thread. lane_send fills in the frame's id. */
void lane_send(struct lane *lane, struct frame *frame);
void lane_report(struct lane *lane, enum reason trouble);

/* Any thread. As in struct control. */
uint64_t lane_cut(const struct lane *lane);
bool lane_frames_delivered(const struct lane *lane);
bool lane_frames_waiting(const struct lane *lane);

/* Under the socket's lock: has lane_sweep run soon. */
void lane_want_sweep(struct lane *lane);

/*
 * Under the socket's lock: shrinks what is idle. Returns a reason to hand back if the reader has
 * stopped while the backlog is short of the room that programs expect of TCP, or if the lane's
 * traffic keeps being refused a useful window.
 */
enum reason lane_sweep(struct lane *lane, uint64_t credited);

/* Under the link's lock. */
INLINE void lane_notify(struct lane *lane)
{
    if (lane->owner)
        lane->owner->notify(lane->owner);
}

/* Any thread, without the link's lock: brings `landed` and `credited` up to date. */
INLINE void lane_poll(struct lane *lane)
{
    if (!lane->shares_memory)
        context_drain(lane->link->context);
}

/*
 * Any thread: asks for one wake-up for `sides`, a bit for each. The caller must then look at the
 * lane again. It returns true if the peer will ring `doorbell`, and adds those sides to `*ringing`.
 * Otherwise the link will notify the owner.
 */
bool lane_listen(struct lane *lane, unsigned sides, uint64_t doorbell, unsigned *ringing);
void lane_stop_ringing(struct lane *lane, unsigned *ringing);

/* The same on shm for a thread that sleeps on the request's word. Returns that word's value. */
uint32_t lane_listen_on_futex(struct lane *lane, enum side side);
