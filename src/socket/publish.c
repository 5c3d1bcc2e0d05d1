#include "socket/publish.h"

#include <fcntl.h>
#include <string.h>

#include "runtime/real.h"
#include "socket/account.h"
#include "socket/holders.h"

bool socket_watch(struct socket *socket, enum socket_watch watch)
{
    if (watch != socket->watched &&
        (!service_watch_socket(socket_fd(socket), &socket->owner.task, socket->watched, watch) ||
         !watch))
        socket->watched = watch;
    return socket->watched == watch;
}

/* Other holders signal by an edge of room too. They repeat it, so that can wait for the timer. */
static void watch_for_room(struct socket *socket, const struct view *view)
{
    if (!(view->poll & POLLOUT) || view->is_timer)
        socket_watch(socket, WATCH_ALL);
    else
        task_schedule(&socket->owner.task, DELAY_20_MS);
}

enum reason socket_manage(struct socket *socket, struct lane *lane)
{
    int fd = socket_fd(socket);

    if (!socket->watched && !socket_watch(socket, WATCH_ALL_BUT_ROOM))
        return REASON_NO_RESOURCES;
    if (!holders_own(fd))
        return REASON_SHARED;
    /* From now on, another holder that changes this asks us for TCP. */
    if (socket_was_forked(socket))
        socket->nonblocking = sys(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK;
    socket->inode = holders_inode(fd);
    socket->lane = lane;
    lane->backlog.small_buffer = socket->small_buffer;
    lane_set_owner(lane, &socket->owner);
    /* Pairs with socket_begin_kernel_poll. */
    atomic_store(&socket->managed, true);
    return REASON_NONE;
}

static void unmanage(struct socket *socket)
{
    socket->readiness.reading = socket->readiness.writing = NULL;
    socket->steady = false;
    socket->has_lane = false;
    socket_watch(socket, WATCH_NOTHING);
    socket->managed = false;
    socket_update_watchers(socket);
    /* Last, since another holder carries on as soon as this mark is gone. */
    holders_disown(socket_fd(socket));
    socket->inode = 0;
    if (socket->claim == CLAIM_USER)
        socket->claim = CLAIM_NONE;
}

/* Returns whether a waiter has anything new to look at. */
static bool publish_readiness(struct socket *socket, const struct view *view)
{
    const struct connection *c = &socket->connection;
    struct readiness *readiness = &socket->readiness;
    struct lane *lane = socket_lane(socket);
    struct lane *reading = connection_has_window(c) && !connection_tcp_ahead(c) ? lane : NULL;
    struct lane *writing = c->send.state == SEND_FAST ? lane : NULL;
    unsigned mask = connection_poll(c, view);
    uint64_t arrived = mask & POLLIN && !reading ? c->receive.tcp_bytes + view->unread : 0;
    bool edge = mask & ~readiness->mask || arrived > socket->tcp_arrived;
    bool changed = edge || mask != readiness->mask || reading != readiness->reading ||
                   writing != readiness->writing;
    bool lost_lane = socket->has_lane && !lane;

    socket->steady = reading && connection_receives_fast(c) && !c->receive.then_back;
    socket->has_lane = lane;
    socket->tcp_arrived = max_u64(socket->tcp_arrived, arrived);
    readiness->reading = reading;
    readiness->writing = writing;
    readiness->mask = mask;
    readiness->edges += edge;
    if (lost_lane)
        socket_update_watchers(socket);
    return changed;
}

/* Returns whether a thread that waits for an upgrade or a hand-back has anything new to look at. */
static bool publish_stage(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    struct stage before = socket->stage;

    socket->stage = (struct stage){c->discovery.state, c->send.state, c->receive.state,
                                   c->close.state,     c->reset.done, c->discovery.wait_until};
    return (c->hand_back.wanted == BOTH_DIRECTIONS || before.awaits_upgrade) &&
           memcmp(&before, &socket->stage, sizeof before) != 0;
}

void socket_publish(struct socket *socket, const struct view *view)
{
    const struct connection *c = &socket->connection;

    account_update(socket);
    if (socket->managed && connection_is_plain(c))
        unmanage(socket);
    if (socket->managed && socket->watched == WATCH_ALL_BUT_ROOM)
        watch_for_room(socket, view);

    /* A sleeper that is woken for nothing can miss a signal, and its step would wake the others. */
    bool has_moved = publish_stage(socket);
    if (!socket->managed || publish_readiness(socket, view) || has_moved)
        socket_wake(socket);
}
