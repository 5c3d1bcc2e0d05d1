/*
 * Letting go of a connection: by close, by exit, or to someone who needs the kernel's socket. All
 * three hand both directions back, and differ in how long they wait for a slow peer.
 */
#include "connection/internal.h"

/* An exit waits this long for a peer that loses nothing by it. */
#define EXIT_GRACE (250 * MILLISECONDS)

/* A close waits this long for unread bytes to come back over TCP. */
#define UNREAD_TIME SECONDS

/* A reader that keeps up is not asked to skip, after which it could not hand back itself. */
static const struct {
    uint64_t until_stuck;
    uint64_t until_given_up;
} limits[] = {
    [CLOSE_EXITING] = {50 * MILLISECONDS, 10 * SECONDS},
    [CLOSE_YIELDING] = {50 * MILLISECONDS, 10 * SECONDS},
    [CLOSE_FINISHING] = {10 * SECONDS, 120 * SECONDS},
    [CLOSE_ABORTING] = {SECONDS, SECONDS},
};

/* A lesser reason to leave does not replace a greater, but may bring its deadlines forward. */
static void enter(const struct step *step, enum close_state state, uint64_t time)
{
    struct connection *c = step->c;

    if (state == CLOSE_OPEN || state == CLOSE_CLOSED) {
        c->close.state = state;
        c->close.began = c->close.stuck_at = c->close.give_up_at = 0;
        return;
    }
    if (c->close.state == CLOSE_CLOSED)
        return;
    if (c->close.state == CLOSE_OPEN)
        c->close.stuck_at = c->close.give_up_at = FOREVER;
    if (state > c->close.state) {
        c->close.state = state;
        c->close.began = time;
    }
    c->close.stuck_at = min_u64(c->close.stuck_at, time + limits[state].until_stuck);
    c->close.give_up_at = min_u64(c->close.give_up_at, time + limits[state].until_given_up);
    if (c->close.state != CLOSE_ABORTING)
        hand_back(step, BOTH_DIRECTIONS, REASON_ENDED);
}

/*
 * Only the last holder's close resets, and only the kernel knows who that is. Once sending is back
 * on TCP, the kernel's own reset also comes at the right place in the stream.
 */
static bool must_abort(const struct step *step)
{
    const struct connection *c = step->c;

    return connection_has_lane(c) && !connection_is_reset(c) && !step->view->shared &&
           c->send.state != SEND_BACK && !is_unanswered(c) &&
           (step->event->linger == LINGER_RESET || connection_unread(c, step->view->unread));
}

/* Bytes cannot be put into a socket that was reset, so they stay in the window, for this process.
 */
static void yield(const struct step *step)
{
    struct connection *c = step->c;

    if (c->close.state < CLOSE_FINISHING)
        discovery_forbid(step, step->event->reason);
    if (connection_is_reset(c) && !connection_tcp_ahead(c))
        reset_kernel(step);
    else
        enter(step, CLOSE_YIELDING, step->view->now);
}

void close_take_event(const struct step *step)
{
    struct connection *c = step->c;
    const struct event *event = step->event;
    uint64_t now = step->view->now;

    if (event->type == EVENT_YIELD) {
        yield(step);
    } else if (event->type == EVENT_EXIT) {
        enter(step, CLOSE_EXITING, event->time);
    } else if (event->type == EVENT_RESUME) {
        enter(step, CLOSE_OPEN, now);
    } else if (event->type == EVENT_ABANDON) {
        if (event->reason)
            reset(step, event->reason, ECONNRESET);
        enter(step, CLOSE_FINISHING, now);
        c->close.give_up_at = now;
    } else {
        bool aborts = event->type == EVENT_ABORT || must_abort(step);

        enter(step, aborts ? CLOSE_ABORTING : CLOSE_FINISHING, now);
        if (event->linger == LINGER_WAIT)
            c->close.stuck_at = now;
    }
}

void close_check_deadline(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;

    if (c->close.state == CLOSE_OPEN || c->close.state == CLOSE_CLOSED || connection_is_plain(c))
        return;

    bool late = has_passed(step, c->close.give_up_at);
    if (c->close.state != CLOSE_ABORTING) {
        /* Whoever goes on using the socket would find a stream with a piece missing. */
        if (late && (view->shared || c->close.state == CLOSE_YIELDING))
            reset(step, REASON_PEER_DIED, ECONNRESET);
    } else if (late || view->flushed || view->trouble || c->send.state == SEND_BACK) {
        reset(step, REASON_ENDED, ECONNRESET);
    } else {
        /* As on TCP, what was sent before the reset comes before it. */
        set_timer(step, view->now + MILLISECONDS);
    }
}

/*
 * A replay of bytes that the program has read would reach a closed socket, and reset it. A peer
 * that has set no mark will start after them, so there is no need to wait for its answer.
 */
static bool owes_nothing(const struct connection *c, const struct view *view)
{
    return connection_is_plain(c) ||
           (c->send.state == SEND_BACK && view->outlives_sender && view->peer_mark == MARK_NONE &&
            !view->shared && !connection_unread(c, view->unread));
}

/* Bytes that were left unread in the window must reach the kernel, or it would not reset. */
static bool awaits_unread(const struct connection *c, const struct view *view)
{
    return connection_has_unread_replay(c) && !c->reset.done && !(view->poll & (POLLIN | POLLHUP));
}

static bool may_close(const struct step *step)
{
    const struct connection *c = step->c;

    if (step->view->now >= c->close.give_up_at)
        return true;
    if (!owes_nothing(c, step->view))
        return false;
    if (!awaits_unread(c, step->view) || step->view->now >= c->close.began + UNREAD_TIME)
        return true;
    set_timer(step, step->view->now + MILLISECONDS); /* nobody watches a plain socket */
    return false;
}

void close_advance(const struct step *step)
{
    struct connection *c = step->c;
    enum close_state state = c->close.state;

    if (state == CLOSE_OPEN || state == CLOSE_CLOSED)
        return;
    if (c->send.state == SEND_REPLAYING && has_passed(step, c->close.stuck_at))
        send_ask_to_skip(step, state == CLOSE_YIELDING || step->view->shared ? REPLAY_STUCK
                                                                             : REPLAY_LAST);
    if (state < CLOSE_FINISHING) {
        if (connection_is_plain(c))
            enter(step, CLOSE_OPEN, 0);
    } else if (may_close(step)) {
        discovery_drop_lane(step);
        enter(step, CLOSE_CLOSED, 0);
    }
}

/*
 * The reset that guards a replay would drop the bytes before it, and no window has those. A reader
 * whose offer was tentative may have no window at all.
 */
static bool needs_to_stay(const struct connection *c, const struct view *view,
                          uint64_t unacknowledged)
{
    return !view->outlives_sender || c->send.tentative ||
           (c->send.state == SEND_REPLAYING &&
            unacknowledged > c->send.tcp_bytes - c->send.tcp_bytes_known);
}

bool connection_may_exit(const struct connection *c, const struct view *view, uint64_t age,
                         uint64_t unacknowledged)
{
    bool has_ended =
        c->close.state == CLOSE_CLOSED || (owes_nothing(c, view) && !awaits_unread(c, view));

    /* A peer that has had a hand-back needs no release to know how things stand. */
    if (has_ended && (connection_is_released(c) || c->hand_back.announced))
        return true;
    if (connection_is_plain(c))
        return age >= EXIT_GRACE;
    /* With bytes left unread, TCP too would reset and drop the rest. */
    if (view->shared || c->close.state == CLOSE_ABORTING ||
        (needs_to_stay(c, view, unacknowledged) && !connection_unread(c, view->unread)))
        return age >= limits[CLOSE_EXITING].until_given_up;
    return age >= EXIT_GRACE;
}
