#include "socket/window.h"

#include "socket/kernel.h"
#include "socket/publish.h"
#include "socket/step.h"

void window_fail(struct socket *socket, enum reason reason)
{
    socket_step(socket, EVENT_WINDOW_FAILED, .reason = reason);
}

void window_check_unseen_reads(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    uint64_t count = 0;

    if (!connection_has_window(c))
        return;

    /* A FIN counts as a byte. */
    bool has_ended = !kernel_count(socket, RECEIVING, &count);
    if (count == UINT64_MAX || count <= c->receive.tcp_bytes + has_ended)
        return;
    window_fail(socket, REASON_UNSEEN_IO);
    socket_step(socket, EVENT_TCP_ONLY, .reason = REASON_UNSEEN_IO);
}

uint64_t window_unread(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    uint64_t in_kernel = connection_tcp_ahead(c) ? kernel_unread(socket_fd(socket)) : 0;

    socket_note_look(socket);
    if (connection_has_window(c)) {
        lane_poll(socket->lane);
        window_refresh(socket);
    }
    return connection_unread(c, in_kernel);
}

uint64_t window_refresh_credit(struct socket *socket)
{
    const struct lane *lane = socket->lane;

    if (unlikely(!connection_take_credit(&socket->connection, atomic_load(lane->credited),
                                         load_relaxed(&lane->backlog.end))))
        window_fail(socket, REASON_PROTOCOL);
    return load_relaxed(&socket->connection.send.credited);
}

/* A backlog whose limit has risen has room with no credit, so nothing else would wake a sender. */
static void follow_limit(struct socket *socket, uint64_t before)
{
    if (load_relaxed(&socket->lane->backlog.limit) > before)
        socket_wake(socket);
}

char *window_extend(struct socket *socket, uint64_t skip, uint64_t wanted, size_t *length)
{
    struct lane *lane = socket->lane;
    struct backlog *backlog = &lane->backlog;
    uint64_t credited = load_relaxed(&socket->connection.send.credited);

    /* The credit is on a line that the reader keeps writing, so fetch it only when it can help. */
    if (credited / CHUNK_SIZE <= backlog->first_chunk)
        credited = window_refresh_credit(socket);
    if (socket->connection.send.state != SEND_FAST)
        return NULL;

    uint64_t offset = load_relaxed(&backlog->end) + skip;
    uint64_t limit = load_relaxed(&backlog->limit);
    bool has_room = backlog_extend(backlog, credited, wanted);
    follow_limit(socket, limit);
    if (backlog->borrowed || backlog->shortage)
        lane_want_sweep(lane);
    if (has_room) {
        *length = chunk_run(offset, backlog->room);
        return backlog_at(backlog, offset);
    }
    if (lane->operations->run_short) {
        if (!lane->round_trip)
            lane->round_trip = max_u64(kernel_round_trip(socket_fd(socket)), 1);
        lane->operations->run_short(lane);
    }
    return NULL;
}

void window_follow_sends(struct socket *socket)
{
    const struct connection *c = &socket->connection;

    socket_publish_window(socket);
    socket->lane->wants_step |= socket->lane->shares_memory && c->send.state == SEND_FAST &&
                                !c->activity.stalled_since && !socket_readiness(socket, POLLOUT);
    window_follow_call(socket);
}

void window_take_frame(struct socket *socket, const struct frame *frame)
{
    struct lane *lane = socket->lane;
    uint64_t limit = load_relaxed(&lane->backlog.limit);

    if (lane->operations->take_frame && lane->operations->take_frame(lane, frame))
        follow_limit(socket, limit);
    else
        window_fail(socket, REASON_PROTOCOL);
}

void window_sweep(struct socket *socket)
{
    struct lane *lane = socket->lane;
    bool was_short = lane->backlog.shortage;

    lane_poll(lane);
    window_refresh_credit(socket);

    enum reason reason = lane_sweep(lane, connection_spent(&socket->connection));
    if (reason)
        socket_step(socket, EVENT_HAND_BACK, .reason = reason);
    window_follow_sends(socket);
    /* Either the limit has risen, or the pool is worth another try. */
    if (was_short)
        socket_wake(socket);
}
