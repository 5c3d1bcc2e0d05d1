/*
 * The data path between a socket and its lane: the window to read, and the backlog to fill. It
 * seldom steps the state machine. All under the socket's lock.
 */
#pragma once

#include "protocol/mark.h"
#include "socket/step.h"

/* The lane cannot be read any more, or the peer has broken the protocol. */
COLD void window_fail(struct socket *socket, enum reason reason);

/* Looks at the lane again, and returns the bytes that can be read from the window. */
INLINE uint64_t window_refresh(struct socket *socket)
{
    struct connection *c = &socket->connection;

    if (likely(connection_has_window(c)) &&
        unlikely(!connection_take_landed(c, atomic_load(socket->lane->landed))))
        window_fail(socket, REASON_PROTOCOL);
    return connection_window_bytes(c);
}

/* The bytes known to be in the window. It looks again only if they are fewer than `wanted`. */
INLINE uint64_t window_bytes(struct socket *socket, uint64_t wanted)
{
    const struct connection *c = &socket->connection;
    uint64_t consumed = load_relaxed(&c->receive.consumed);

    if (c->receive.landed >= consumed + wanted)
        return c->receive.landed - consumed;
    if (load_relaxed(socket->lane->landed) < consumed + wanted)
        lane_poll(socket->lane);
    return window_refresh(socket);
}

/* The next bytes of the window, from `skip` bytes on; NULL if the window has become unusable. */
INLINE const char *window_peek(struct socket *socket, uint64_t skip, size_t *length)
{
    struct lane *lane = socket->lane;
    uint64_t offset = load_relaxed(&socket->connection.receive.consumed) + skip;
    const char *data = lane->operations->locate(lane, offset, length);

    if (unlikely(!data))
        window_fail(socket, lane->trouble);
    *length = min_u64(*length, socket->connection.receive.landed - offset);
    return data;
}

INLINE void window_consume(struct socket *socket, size_t size)
{
    struct lane *lane = socket->lane;
    uint64_t from = load_relaxed(&socket->connection.receive.consumed);

    socket->window_calls++;
    thread.bytes_moved += size;
    socket->record->bytes.received[lane->path] += size;
    store_relaxed(&socket->connection.receive.consumed, from + size);
    lane->operations->credit(lane, from, from + size);
}

/* After a hand-back for bytes that lay unread, the program may have read their replay unseen. */
void window_check_unseen_reads(struct socket *socket);

/* The bytes that a receive could return now, from TCP and the window together. */
uint64_t window_unread(struct socket *socket);

/* Looks at the lane again, and returns how far the peer has consumed the backlog. */
uint64_t window_refresh_credit(struct socket *socket);

/* window_reserve, past the room that the backlog has. */
char *window_extend(struct socket *socket, uint64_t skip, uint64_t wanted, size_t *length);

/*
 * In SEND_FAST: where bytes can be put, from `skip` bytes after the end; NULL if it is full.
 * A place that ends in the middle of a chunk must be filled before the next is reserved.
 */
INLINE char *window_reserve(struct socket *socket, uint64_t skip, uint64_t wanted, size_t *length)
{
    struct backlog *backlog = &socket->lane->backlog;
    uint64_t offset = load_relaxed(&backlog->end) + skip;

    if (unlikely(offset >= backlog->room))
        return window_extend(socket, skip, wanted, length);
    *length = chunk_run(offset, backlog->room);
    return backlog_at(backlog, offset);
}

INLINE void window_commit(struct socket *socket, struct lane *lane, size_t size)
{
    socket->window_calls++;
    thread.bytes_moved += size;
    socket->record->bytes.sent[lane->path] += size;
    store_release(&lane->backlog.end, load_relaxed(&lane->backlog.end) + size);
    lane->operations->publish(lane);
}

/* At the end of a call that has used the lane. The path may change. */
INLINE void window_follow_call(struct socket *socket)
{
    if (unlikely(socket->lane->wants_step))
        socket_update(socket);
}

/* The same after sends that may have filled the backlog, whose reader must then be watched. */
void window_follow_sends(struct socket *socket);

/* A frame about the size of a window. */
void window_take_frame(struct socket *socket, const struct frame *frame);

/* Returns the memory that the lane no longer needs, or hands back for want of more. */
void window_sweep(struct socket *socket);

/* Whether the peer has begun to hand back, so that an empty window is not the whole truth. */
INLINE bool window_may_have_ended(const struct socket *socket)
{
    return socket->lane->shares_memory && atomic_load(socket->lane->peer_mark) & ~MARK_RESETS;
}
