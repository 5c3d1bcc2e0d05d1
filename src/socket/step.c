#include "socket/step.h"

#include "runtime/fault.h"
#include "runtime/real.h"
#include "socket/account.h"
#include "socket/keepalive.h"
#include "socket/kernel.h"
#include "socket/publish.h"
#include "socket/refill.h"
#include "util/clock.h"

/* To replay less than this costs no more than to wake both service threads. */
#define COSTLY_REPLAY (64 * KIB)

static unsigned directions_in_kernel(const struct socket *socket)
{
    if (socket->kernel_watchers)
        return BOTH_DIRECTIONS;
    return (socket->kernel_readers || atomic_load(&socket->kernel_pollers) ? RECEIVING : 0) |
           (socket->kernel_writers ? SENDING : 0);
}

static void look_at_lane(const struct socket *socket, struct view *view)
{
    struct lane *lane = socket->lane;
    /* These cost system calls, so a step that cannot depend on them assumes the worst. */
    bool needs_frames =
        !lane->shares_memory && (view->is_timer || socket->connection.hand_back.wanted);

    view->trouble = lane->trouble;
    view->cut = lane_cut(lane);
    view->outlives_sender = lane->shares_memory;
    view->frames_delivered =
        needs_frames && socket->connection.close.state != CLOSE_OPEN && lane_frames_delivered(lane);
    lane_poll(lane);
    /* A read-modify-write orders our last credit before the look at the peer's mark. */
    if (lane->shares_memory) {
        atomic_fetch_or(lane->mark, 0);
        view->peer_mark = atomic_load(lane->peer_mark);
    }
    view->delivery = lane->shares_memory ? DELIVERY_DONE : lane->operations->delivery(lane);
    view->accepted = load_relaxed(&lane->backlog.end);
    view->unsent = view->delivery > DELIVERY_UNDER_WAY ? lane->operations->unsent(lane) : 0;
    view->was_refused = socket->refused_at == view->accepted + 1;
    view->credited = atomic_load(lane->credited);
    view->landed = atomic_load(lane->landed);
    view->writable = view->credited >= backlog_writable_at(&lane->backlog);
    view->costly_replay = view->accepted - view->credited > COSTLY_REPLAY;
    /* A frame passes from the channel to the socket's events, so they are looked at in that order.
     */
    view->frames_waiting = !lane->shares_memory && (!needs_frames || lane_frames_waiting(lane) ||
                                                    socket->has_pending_events);
}

/* A plain socket costs no system call here, since a sandbox may allow none. */
static void look_at_kernel(struct socket *socket, struct view *view)
{
    const struct connection *c = &socket->connection;
    int fd = socket_fd(socket);

    *view = (struct view){.now = clock_now(),
                          .is_timer = view->is_timer,
                          .shared = socket_was_forked(socket),
                          .in_kernel = directions_in_kernel(socket),
                          .lane_in_use = socket->lane_users,
                          .is_watched = socket_is_awaited_by_epoll(socket) ||
                                        socket->lane_users > socket->room_waiters,
                          .looks = socket->looks};
    if (view->is_timer && c->discovery.state == DISCOVERY_DUE)
        view->phase = kernel_phase(fd);
    if (socket->managed || thread.internal || connection_has_unread_replay(c))
        view->poll = sys_poll_now(fd);
    if (socket->managed && view->poll & POLLIN)
        view->unread = kernel_unread(fd);
    if (socket->lane && !socket->lane->shares_memory && view->poll & POLLHUP)
        view->timed_out = kernel_has_timed_out(fd);
}

static struct event replay(struct socket *socket)
{
    const struct backlog *backlog = &socket->lane->backlog;
    uint64_t from = socket->connection.send.replayed;
    uint64_t end = socket->connection.send.end;
    uint64_t offset = from;
    long sent = 0;

    while (offset < end) {
        sent = sys(SYS_sendto, socket_fd(socket), backlog_at(backlog, offset),
                   chunk_run(offset, end), MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE);
        if (sent <= 0)
            break;
        offset += (uint64_t)sent;
    }
    account_sent_again(socket, offset - from);
    return (struct event){EVENT_REPLAYED, .count = offset - from, .error = sent < 0 ? -sent : 0};
}

static void listen_for_bytes(struct socket *socket)
{
    socket->wants_event = true;
    lane_listen(socket->lane, 1U << FOR_BYTES, 0, &(unsigned){0});
    if (atomic_load(socket->lane->landed) > socket->connection.receive.landed)
        socket_arm_timer(socket);
}

/* Returns whether another step must follow, with `*result`. */
static bool perform(struct socket *socket, struct action *action, struct event *result,
                    struct peer_work *work)
{
    const struct connection *c = &socket->connection;
    int fd = socket_fd(socket);
    long skipped = 0;

    switch (action->type) {
    case ACTION_SEND_FRAME:
        lane_send(socket->lane, &action->frame);
        return false;
    case ACTION_SET_MARK:
        atomic_store(socket->lane->mark, action->value);
        return false;
    case ACTION_RESET_ON_CLOSE:
        kernel_set_reset_on_close(socket, action->value);
        return false;
    case ACTION_CREDIT:
        socket->lane->operations->credit(socket->lane, 0, action->value);
        return false;
    case ACTION_PUSH:
        kernel_push(fd);
        return false;
    case ACTION_MAKE_ROOM:
        kernel_make_room(fd, action->value);
        return false;
    case ACTION_LIMIT_UNSENT:
        kernel_limit_unsent(fd, action->value);
        return false;
    case ACTION_LISTEN:
        listen_for_bytes(socket);
        return false;
    case ACTION_RAISE_EDGE:
        kernel_raise_edge(fd);
        return false;
    case ACTION_SEARCH:
        account_log(socket, LOG_LEVEL_DEBUG, "looks for its other end");
        work->search = true;
        return false;
    case ACTION_RELEASE:
        *work = (struct peer_work){.release = true, .reason = (enum reason)action->value};
        return false;
    case ACTION_NOTE_UPGRADE:
        counter_add(upgrades, 1);
        account_log(socket, LOG_LEVEL_INFO, "is on %s", shunt_path_name(socket->lane->path));
        return false;
    case ACTION_NOTE_HAND_BACK:
        counter_add(hand_backs, c->discovery.history == UPGRADED_ON_LAST_LANE);
        if (c->discovery.history == UPGRADED_ON_LAST_LANE && c->reason == REASON_LINK_FAILED)
            fault_note(FAULT_failovers, NULL);
        account_log(socket, LOG_LEVEL_INFO, "returns to TCP: %s", reason_name(c->reason));
        return false;
    case ACTION_SHUTDOWN:
        sys(SYS_shutdown, fd, kernel_how(action->value));
        return true;
    case ACTION_RESET:
        counter_add(resets, action->value);
        kernel_reset(fd);
        return true;
    case ACTION_MARK_LEAVING:
        atomic_store(socket->lane->mark, action->value);
        lane_listen_on_futex(socket->lane, FOR_BYTES); /* so that it is seen */
        return true;
    case ACTION_COUNT:
        *result = (struct event){EVENT_COUNTED, .directions = (unsigned)action->value};
        result->done = !kernel_count(socket, result->directions, &result->count);
        return true;
    case ACTION_REPLAY:
        *result = replay(socket);
        return true;
    case ACTION_SKIP:
        skipped = sys(SYS_recvfrom, fd, NULL, action->value, MSG_DONTWAIT | MSG_TRUNC);
        *result = (struct event){EVENT_SKIPPED, .count = skipped > 0 ? (uint64_t)skipped : 0};
        return true;
    case ACTION_TAKE_ERROR:
        *result =
            (struct event){EVENT_ERROR_TAKEN, .error = sys_get_option(fd, SOL_SOCKET, SO_ERROR)};
        return true;
    case ACTION_REFILL:
        account_log(socket, LOG_LEVEL_INFO, "has ended, and its last bytes go to the kernel");
        *result = (struct event){EVENT_REFILLED, .done = socket_refill(socket, &action->refill)};
        return true;
    }
    return false;
}

/* Leaves the last view in `*view`, of which only `is_timer` is read. */
static struct peer_work run(struct socket *socket, struct event event, struct view *view)
{
    struct peer_work work = {0};
    struct actions actions;

    for (bool again = true; again;) {
        /* Counting changes nothing in the kernel's socket. */
        if (event.type != EVENT_COUNTED)
            look_at_kernel(socket, view);
        if (socket->lane)
            look_at_lane(socket, view);
        connection_step(&socket->connection, &event, view, &actions);
        event = (struct event){.type = EVENT_NONE};
        again = false;
        for (unsigned i = 0; i < actions.count; i++)
            again |= perform(socket, &actions.list[i], &event, &work);
    }
    if (socket->lane)
        socket->lane->wants_step =
            !socket->lane->shares_memory && !socket->connection.activity.is_active;
    /* Either direction may just have switched. */
    if (!view->is_timer && !socket_is_awaited_by_epoll(socket) && !socket->wants_event)
        socket_arm_timer(socket);
    if (!socket->lane || socket->connection.send.state != SEND_FAST)
        keepalive_restore(socket);
    else if (!socket->lane->shares_memory && !keepalive_override(socket))
        actions.timer = min_u64(actions.timer, view->now + DELIVERY_TIME);
    socket_publish(socket, view);
    /* Another holder cannot raise an edge on a full socket, so its request is looked for. */
    if (socket->managed && !(view->poll & POLLOUT))
        actions.timer = min_u64(actions.timer, view->now + REVIEW_PERIOD);
    if (actions.timer != FOREVER)
        task_schedule(&socket->owner.task, actions.timer > view->now
                                               ? delay_within(actions.timer - view->now)
                                               : DELAY_NONE);
    return work;
}

void socket_take_event(struct socket *socket, const struct event *event)
{
    run(socket, *event, &(struct view){0});
}

void socket_update(struct socket *socket)
{
    if (socket->managed)
        socket_step(socket, socket->obstacle ? EVENT_TCP_ONLY : EVENT_NONE,
                    .reason = socket->obstacle);
}

struct peer_work socket_run_timer(struct socket *socket)
{
    socket->has_timer = false;
    socket->wants_event = false;
    return run(socket, (struct event){.type = EVENT_NONE}, &(struct view){.is_timer = true});
}

bool socket_may_exit(struct socket *socket, uint64_t began)
{
    struct view view = {0};

    run(socket, (struct event){.type = EVENT_EXIT}, &view);
    return connection_may_leave(&socket->connection, &view, view.now < began + ANSWER_TIME);
}

bool socket_may_return_from_close(struct socket *socket, uint64_t began)
{
    struct view view = {0};

    run(socket, (struct event){.type = EVENT_NONE}, &view);
    if (!own_is_open(&socket->parked))
        return connection_may_leave(&socket->connection, &view, view.now < began + WAKE_TIME);
    return connection_survives_death(&socket->connection, &view) || view.now >= began + ANSWER_TIME;
}

void socket_end_kernel_poll(struct socket *socket)
{
    if (--socket->kernel_pollers || !atomic_load(&socket->managed))
        return;
    socket_lock(socket);
    if (socket->connection.receive.state == RECEIVE_TCP)
        socket_update(socket);
    socket_unlock(socket);
}
