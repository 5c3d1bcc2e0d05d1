/*
 * Letting go of a connection: by close, by exit, or to someone who needs the kernel's socket. All
 * three hand both directions back. A peer that is stopped is alive, so none gives up on it. Each
 * waits only for bytes that are owed, and not for the peer's answer.
 */
#include "connection/internal.h"

/* A lesser reason to leave does not replace a greater. */
static void enter(const struct step *step, enum close_state state)
{
    struct connection *c = step->c;

    if (state == CLOSE_OPEN || state == CLOSE_CLOSED) {
        c->close.state = state;
        c->close.began = c->close.deadlock_at = 0;
        c->close.lingers = false;
    } else if (state > c->close.state) {
        c->close.state = state;
        c->close.began = step->view->now;
    }
    if (c->close.state > CLOSE_OPEN && c->close.state < CLOSE_ABORTING)
        hand_back(step, BOTH_DIRECTIONS, REASON_ENDED);
}

/*
 * Only the last holder's close resets, and only the kernel knows who that is. Once sending is back
 * on TCP, the kernel's own reset also comes at the right place in the stream. A reader that has
 * only made a tentative offer believes TCP, so its bytes must go there first.
 */
static bool must_abort(const struct step *step)
{
    const struct connection *c = step->c;

    return is_working(c) && !step->view->shared && c->send.state != SEND_BACK &&
           !is_unanswered(c) && !(c->send.tentative && step->view->accepted) &&
           (step->event->linger == LINGER_RESET || connection_unread(c, step->view->unread));
}

void close_take_event(const struct step *step)
{
    struct connection *c = step->c;
    const struct event *event = step->event;

    if (event->type == EVENT_HAND_BACK_NOW) {
        if (c->close.state < CLOSE_FINISHING)
            discovery_stay_on_tcp(step, event->reason);
        enter(step, CLOSE_HANDING_BACK);
    } else if (event->type == EVENT_EXIT) {
        enter(step, CLOSE_EXITING);
    } else if (event->type == EVENT_RESUME) {
        enter(step, CLOSE_OPEN);
    } else if (event->type == EVENT_ABANDON) {
        /* Whoever goes on using the socket would find a stream with a piece missing. */
        if (event->reason || step->view->shared)
            reset(step, event->reason ? event->reason : REASON_PEER_DIED, ECONNRESET);
        enter(step, CLOSE_FINISHING);
        c->close.is_abandoned = true;
    } else {
        enter(step,
              event->type == EVENT_ABORT || must_abort(step) ? CLOSE_ABORTING : CLOSE_FINISHING);
        c->close.lingers |= event->linger == LINGER_WAIT;
    }
}

/* As on TCP, what was sent before the reset comes before it. */
static void check_abort(const struct step *step)
{
    const struct connection *c = step->c;
    const struct view *view = step->view;

    if (view->delivery == DELIVERY_DONE || view->delivery == DELIVERY_WINDOW_FULL ||
        view->trouble || c->send.state == SEND_BACK || c->close.is_abandoned ||
        view->now >= c->close.began + DELIVERY_TIME)
        reset(step, REASON_ENDED, ECONNRESET);
    else
        poll_again(step);
}

/* Each end waits for its replay to be read before it reads. On TCP both would be stuck in send. */
static bool is_deadlocked(const struct step *step)
{
    const struct connection *c = step->c;

    return is_working(c) && c->send.replay == REPLAY_STUCK && c->receive.replay == REPLAY_STUCK &&
           c->receive.state == RECEIVE_BACK && !step->view->cut;
}

static void check_deadlock(const struct step *step)
{
    struct connection *c = step->c;

    if (!is_deadlocked(step) || (step->event->type == EVENT_REPLAYED && step->event->count))
        c->close.deadlock_at = c->receive.is_stuck_again = 0;
    if (!is_deadlocked(step))
        return;
    /* A peer that is stopped may be past it, so only its repeated word ends the connection. */
    if (c->receive.is_stuck_again) {
        reset(step, REASON_BOTH_WRITING, ECONNRESET);
    } else if (c->close.deadlock_at != FOREVER &&
               has_waited(step, &c->close.deadlock_at, DELIVERY_TIME)) {
        c->close.deadlock_at = FOREVER;
        emit_frame(step, &(struct frame){.type = FRAME_STUCK});
    }
}

void close_check(const struct step *step)
{
    if (!is_working(step->c))
        return;
    if (step->c->close.state == CLOSE_ABORTING)
        check_abort(step);
    else if (is_leaving(step->c))
        check_deadlock(step);
}

/* Bytes that were left unread in the window must reach the kernel, or it would not reset. */
static bool awaits_unread(const struct connection *c, const struct view *view)
{
    return connection_has_unread_replay(c) && !c->reset.done && !(view->poll & (POLLIN | POLLHUP));
}

static bool may_close(const struct step *step)
{
    const struct connection *c = step->c;

    if (c->close.is_abandoned)
        return true;
    if (!connection_is_plain(c))
        return false;
    if (!awaits_unread(c, step->view) || step->view->now >= c->close.began + DELIVERY_TIME)
        return true;
    poll_again(step); /* nobody watches a plain socket */
    return false;
}

static bool leaves_bytes_unread(const struct connection *c, const struct view *view)
{
    return !view->shared && connection_unread(c, view->unread);
}

void close_advance(const struct step *step)
{
    struct connection *c = step->c;

    if (c->close.state == CLOSE_OPEN || c->close.state == CLOSE_CLOSED)
        return;
    if (is_deadlocked(step) && !c->close.deadlock_at)
        poll_again(step);
    /* An exit with bytes unread cuts its replay short, which must not pass for a clean end. */
    if (c->close.state == CLOSE_EXITING && c->send.state == SEND_REPLAYING &&
        leaves_bytes_unread(c, step->view))
        send_set_mark(step, c->send.mark | MARK_ON_TCP);
    if (c->close.state < CLOSE_FINISHING) {
        if (connection_is_plain(c))
            enter(step, CLOSE_OPEN);
    } else if (may_close(step)) {
        discovery_drop_lane(step);
        enter(step, CLOSE_CLOSED);
    }
}

/* Bytes that were read already must be skipped if they come again, or they draw a reset. */
static bool expects_duplicates(const struct connection *c, const struct view *view)
{
    return c->receive.state == RECEIVE_DRAINING ||
           (connection_has_window(c) && departure_sees_sender_stop(c, view));
}

bool connection_survives_death(const struct connection *c, const struct view *view)
{
    if (c->close.state == CLOSE_ABORTING || connection_is_reset(c))
        return true;
    if (c->send.state != SEND_STOPPING && c->send.state != SEND_REPLAYING)
        return !c->send.resets_on_close && !expects_duplicates(c, view);
    /* The reader must have the window, and be able to tell that the stream ends there. */
    return view->delivery == DELIVERY_DONE && !c->send.tentative &&
           (view->outlives_sender || c->send.replay_at);
}

bool connection_may_leave(const struct connection *c, const struct view *view, bool is_polite)
{
    /* A peer that has had a hand-back needs no release to know how things stand. */
    if (connection_is_plain(c))
        return !is_polite || ((connection_is_released(c) || c->hand_back.announced) &&
                              (c->close.state == CLOSE_CLOSED || !awaits_unread(c, view)));
    if (is_polite || c->close.state == CLOSE_ABORTING)
        return false;
    /* With bytes left unread, TCP too would reset and drop the rest. */
    if (leaves_bytes_unread(c, view))
        return true;
    if (c->send.state != SEND_BACK)
        return false;
    return view->cut || c->receive.state == RECEIVE_BACK ||
           (!view->shared && !expects_duplicates(c, view));
}
