/*
 * The receiving direction. After the peer has handed back, the same bytes are in the window and on
 * their way over TCP:
 *
 *     window   ...consumed|-------------|landed
 *     TCP      from|--skip--|-------------------------|end, and then the peer's new bytes
 *
 * The program reads on from the window, and the copy on TCP is skipped behind it. TCP takes over
 * when it stands at the program's next byte and has everything that the window has.
 */
#include "connection/internal.h"

void receive_enter(const struct step *step, enum receive_state state)
{
    step->c->receive.state = state;
    if (state == RECEIVE_OFFERING)
        emit_frame(step, &(struct frame){.type = FRAME_OFFER, .offer = {is_unanswered(step->c)}});
}

/* The window offset that `tcp_bytes` corresponds to. */
static uint64_t offset_of(const struct connection *c, uint64_t tcp_bytes)
{
    return c->receive.replay_from + tcp_bytes - min_u64(tcp_bytes, c->receive.switch_at);
}

/* How far the peer's bytes are with our kernel, or have been. */
uint64_t receive_tcp_reach(const struct connection *c, const struct view *view)
{
    return offset_of(c, c->receive.tcp_bytes + view->unread);
}

static bool gives_up_window(const struct connection *c)
{
    return is_leaving(c) || c->receive.window_closed;
}

/* Whether the sender has yet to finish its replay, for all that this end knows. */
static bool is_replaying(const struct step *step)
{
    return step->c->receive.replay != REPLAY_DONE && !(step->view->peer_mark & MARK_ON_TCP) &&
           receive_tcp_reach(step->c, step->view) <= step->c->receive.replay_end &&
           (step->view->poll & (POLLRDHUP | POLLERR)) != POLLRDHUP;
}

static bool sender_resets(const struct step *step)
{
    return is_replaying(step) &&
           (!step->view->outlives_sender || step->view->peer_mark & MARK_RESETS);
}

/* Whether the kernel's socket can take over without the reader losing anything it could have. */
static bool may_drop_window(const struct step *step)
{
    const struct connection *c = step->c;
    uint64_t reach = receive_tcp_reach(c, step->view);

    if (gives_up_window(c))
        return true;
    if (reach < c->receive.landed)
        return false;
    /* A poll may just have seen more land, so the kernel must have a byte to make that true. */
    return (c->receive.replay == REPLAY_DONE && step->view->unread) ||
           (reach >= c->receive.replay_end && !sender_resets(step)) ||
           (step->view->trouble && c->receive.landed < c->receive.replay_end);
}

void receive_make_room(const struct step *step)
{
    struct connection *c = step->c;
    uint64_t end = c->receive.switch_at + c->receive.replay_end - c->receive.replay_from;

    if (!c->receive.has_made_room)
        emit(step, ACTION_MAKE_ROOM, end - min_u64(end, c->receive.tcp_bytes));
    c->receive.has_made_room = true;
}

/* That leaves the only copy in the window, so it is the last resort for a sender that waits. */
static bool skips_ahead(const struct step *step, uint64_t position)
{
    struct connection *c = step->c;

    if (c->receive.replay != REPLAY_STUCK || c->receive.window_closed ||
        (is_leaving(c) && position <= consumed(c)))
        return false;
    /* A larger buffer takes the replay by then, unless the program has fixed its size. */
    return has_waited(step, &c->receive.skip_at, 3 * SCHEDULING_TIME);
}

static void give_up_only_copy(const struct step *step, uint64_t position)
{
    if (has_successor(step) && !step->c->receive.window_closed)
        refill_after_end(step, position);
    else
        reset(step, step->c->hand_back.reason, ECONNRESET);
}

/*
 * Whoever reads on from the kernel would lose bytes by the sender's death in its replay. So that
 * gets room, and time to finish. One that does not fit needs its reader, and resets if it dies.
 */
static bool awaits_replay(const struct step *step)
{
    struct connection *c = step->c;

    if (!gives_up_window(c) || (is_leaving(c) && !has_successor(step)) || !is_replaying(step))
        return false;
    if (c->hand_back.peer_gone || !sender_resets(step))
        return receive_tcp_reach(c, step->view) < c->receive.replay_end;
    return !has_waited(step, &c->receive.skip_at, 3 * SCHEDULING_TIME);
}

static void await_replay(const struct step *step, uint64_t position)
{
    receive_make_room(step);
    if (step->c->hand_back.peer_gone)
        give_up_only_copy(step, position);
    else if (!sender_resets(step))
        set_timer(step, step->view->now + SCHEDULING_TIME); /* a mark raises no event */
}

static void drain(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;
    uint64_t position = offset_of(c, c->receive.tcp_bytes);
    bool is_ahead = skips_ahead(step, position);
    uint64_t target = is_ahead ? max_u64(consumed(c), c->receive.landed) : consumed(c);
    bool can_skip = view->unread && !connection_tcp_ahead(c) &&
                    (step->event->type != EVENT_SKIPPED || step->event->count);

    if (position < target && can_skip)
        emit(step, ACTION_SKIP, min_u64(target - position, view->unread));
    else if ((view->poll & TCP_ENDED && receive_tcp_reach(c, view) < c->receive.replay_end) ||
             (view->poll & POLLERR && sender_resets(step)))
        peer_loss_cut_replay(step);
    else if (awaits_replay(step))
        await_replay(step, position);
    else if (position > consumed(c) && gives_up_window(c))
        give_up_only_copy(step, position);
    else if (position == consumed(c) && may_drop_window(step))
        receive_enter(step, RECEIVE_BACK);
    else if (is_ahead && c->receive.landed < c->receive.replay_end && !view->trouble)
        set_timer(step, view->now + ANSWER_TIME); /* bytes that land raise no event */
}

/* The kernel answers for the bytes that it has, so the sender need neither keep nor miss them. */
static void credit_replay(const struct step *step)
{
    struct connection *c = step->c;
    uint64_t end = min_u64(min_u64(step->view->landed, c->receive.replay_end),
                           receive_tcp_reach(c, step->view));

    if (end > c->receive.credited && end >= min_u64(consumed(c), c->receive.replay_end) &&
        !gives_up_window(c)) {
        c->receive.credited = end;
        emit(step, ACTION_CREDIT, end);
    }
}

void receive_advance(const struct step *step)
{
    if (step->c->receive.replay == REPLAY_STUCK && is_working(step->c))
        receive_make_room(step);
    if (step->c->receive.state == RECEIVE_DRAINING)
        drain(step);
    if (step->c->receive.state == RECEIVE_BACK)
        credit_replay(step);
}

long connection_receive_nothing(struct connection *c)
{
    if (connection_is_reset(c) && !connection_tcp_ahead(c))
        return -connection_take_error(c, true);
    return connection_pending_shutdown(c) & RECEIVING ? 0 : -EAGAIN;
}

uint64_t connection_unread(const struct connection *c, uint64_t in_kernel)
{
    uint64_t ahead = connection_tcp_ahead(c);

    return in_kernel < ahead ? in_kernel : ahead + connection_window_bytes(c);
}
