#include "socket/unseen.h"

#include "socket/kernel.h"
#include "socket/step.h"
#include "socket/window.h"
#include "stats/record.h"
#include "util/clock.h"

#define PATIENCE SECONDS

/* A thread that the kernel has woken moves bytes within this time, and a slow one rarely does. */
#define REACTION_TIME (20 * MILLISECONDS)

static uint64_t bytes_moved(const struct socket *socket)
{
    const struct byte_counts *bytes = &socket->record->bytes;

    return all_paths(socket->unseen.was_sending ? bytes->sent : bytes->received);
}

void unseen_note_refusal(struct socket *socket)
{
    if (socket->registrations || socket->connection.send.state != SEND_FAST)
        return;
    unseen_schedule(socket);
    socket->unseen.refused_at = load_relaxed(&socket->lane->backlog.end) + 1;
}

void unseen_check_reads(struct socket *socket)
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

/* An idle connection costs nothing, since its next bytes bring the next tick. */
static void listen_for_bytes(struct socket *socket)
{
    socket->wants_news = true;
    lane_listen(socket->lane, 1U << FOR_BYTES, 0, &(unsigned){0});
}

static void judge_reaction(struct socket *socket, uint64_t now)
{
    struct unseen *unseen = &socket->unseen;

    unseen_check_reads(socket);
    if (!unseen->judged_at && socket->connection.receive.state != RECEIVE_FAST) {
        unseen->judged_at = now + REACTION_TIME;
        kernel_raise_edge(socket_fd(socket)); /* the kernel knows of no refusal */
    }
    if (unseen->judged_at && now < unseen->judged_at) {
        task_schedule(&socket->owner.task, DELAY_20_MS);
    } else if (unseen->judged_at && !unseen->is_judged) {
        unseen->is_judged = true;
        unseen->reactions = bytes_moved(socket) == unseen->moved ? 0 : unseen->reactions + 1;
        if (unseen->reactions)
            socket_step(socket, EVENT_POSTPONED, .reason = REASON_UNSEEN_IO,
                        .time = now + (PATIENCE << 3 * (unseen->reactions - 1)));
    }
}

static bool was_refused(const struct socket *socket)
{
    return socket->connection.send.state == SEND_FAST &&
           socket->unseen.refused_at == load_relaxed(&socket->lane->backlog.end) + 1;
}

static bool has_unread_bytes(struct socket *socket)
{
    return connection_receives_fast(&socket->connection) && window_bytes(socket, 1);
}

static bool has_unused_room(struct socket *socket)
{
    return was_refused(socket) &&
           window_refresh_credit(socket) >= backlog_writable_at(&socket->lane->backlog);
}

/* Returns whether it needs another tick in a second. */
static bool watch(struct socket *socket, uint64_t now)
{
    struct unseen *unseen = &socket->unseen;
    uint64_t consumed = load_relaxed(&socket->connection.receive.consumed);
    bool has_read = consumed != unseen->consumed;
    bool is_stalled = has_unused_room(socket) || has_unread_bytes(socket);

    unseen->consumed = consumed;
    if (!is_stalled || (has_read && !has_unused_room(socket)) || !unseen->stalled_since)
        unseen->stalled_since = is_stalled ? now : 0;
    if (is_stalled && now >= unseen->stalled_since + PATIENCE) {
        *unseen = (struct unseen){.is_suspected = true,
                                  .reactions = unseen->reactions,
                                  .was_sending = !has_unread_bytes(socket)};
        unseen->moved = bytes_moved(socket);
        socket_step(socket, EVENT_HAND_BACK, .reason = REASON_UNREAD);
        return false;
    }
    if (is_stalled || has_read || was_refused(socket))
        return true;
    if (!connection_receives_fast(&socket->connection))
        return false;
    listen_for_bytes(socket);
    return has_unread_bytes(socket);
}

void unseen_review(struct socket *socket)
{
    struct unseen *unseen = &socket->unseen;
    const struct connection *c = &socket->connection;

    socket->wants_news = false;
    unseen->is_scheduled = false;
    if (unseen->is_suspected && socket_lane(socket) && !c->hand_back.wanted)
        *unseen = (struct unseen){.reactions = unseen->reactions}; /* it has upgraded again */
    if (unseen->is_suspected) {
        judge_reaction(socket, clock_now());
    } else if (socket_lane(socket) && !is_unanswered(c) && c->close.state == CLOSE_OPEN &&
               !socket->registrations && socket->lane_users == socket->room_waiters &&
               watch(socket, clock_now())) {
        unseen->is_scheduled = true;
        task_schedule(&socket->owner.task, DELAY_1_S);
    }
}
