/*
 * One connection's two directions on a link. Offsets count from the switch, in 64 bits.
 * The service thread opens and closes a channel; in between, its socket's lock guards it.
 */
#pragma once

#include "pool/backlog.h"
#include "transport/link.h"

/* What a waiter wishes to hear of, and how: on the bell itself, as a futex, or through the link. */
enum {
    BELL_DATA_FUTEX = 1,
    BELL_ROOM_FUTEX = 2,
    BELL_DATA_LINK = 4,
    BELL_ROOM_LINK = 8,
    BELL_WISHES = 15,
    BELL_RING = 16, /* the bits above the wishes count rings */
};

struct channel_owner {
    /* The channel may have bytes or room. Any thread, under the link's lock. */
    void (*notify)(struct channel_owner *owner);
    /* The service thread, with no lock: take the socket's lock and call channel_sweep. */
    void (*sweep)(struct channel_owner *owner);
    /* Scheduled when the channel has trouble. */
    struct task task;
};

struct channel {
    const struct channel_operations *operations;
    bool shares_memory;
    enum shunt_path path;

    /* Any thread may read these. On shm the peer writes them, so they can hold anything. */
    const _Atomic uint64_t *landed;   /* how far the window can be read */
    const _Atomic uint64_t *credited; /* how far the peer has consumed the backlog */
    _Atomic uint32_t *bell;

    /* On shm, the stream's notes that outlive their writer. */
    _Atomic uint64_t *farewell;
    const _Atomic uint64_t *peer_farewell;

    _Atomic enum reason trouble;
    struct link *link;
    uint32_t slot;
    uint64_t connection;         /* the id in its frames */
    struct channel_owner *owner; /* changed by the service thread, under the link's lock */
    uint64_t window_size;        /* of a window that is apart from the peer's backlog */

    struct task sweep;
    bool sweep_due;
    unsigned moves_left; /* sweeps that will still try to move its last chunk */
    uint64_t end_at_sweep;
    uint64_t credited_at_sweep;

    struct backlog backlog;
};

/* Fills in `frame`, for the peer's channel_operations.connect. */
enum reason channel_open(struct link *link, uint64_t connection, int node, struct frame *frame,
                         struct channel **channel);
void channel_set_owner(struct channel *channel, struct channel_owner *owner);
void channel_close(struct channel *channel);

/* Any thread. channel_send fills in the frame's id. */
void channel_send(struct channel *channel, struct frame *frame);
void channel_report(struct channel *channel, enum reason trouble);

/* Under the socket's lock: has channel_sweep run soon. */
void channel_want_sweep(struct channel *channel);

/*
 * Under the socket's lock: shrinks what is idle. Returns a reason to hand back if the reader has
 * stopped while the backlog is short of the room that programs expect of TCP.
 */
enum reason channel_sweep(struct channel *channel, uint64_t credited);

/* Under the link's lock. */
INLINE void channel_notify(struct channel *channel)
{
    if (channel->owner)
        channel->owner->notify(channel->owner);
}

/* Any thread, without the link's lock: brings `landed` and `credited` up to date. */
INLINE void channel_poll(struct channel *channel)
{
    if (!channel->shares_memory)
        link_drain(channel->link);
}

/* Wakes the threads that sleep on a bell, in any process. */
void bell_ring(_Atomic uint32_t *bell);
