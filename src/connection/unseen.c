/*
 * A program may wait for a socket by calls that Shunt cannot see, and the kernel's socket would
 * never wake it. So where Shunt knows of no waiter, bytes that lie unread send the connection back
 * to TCP, as does room that a refused sender does not come back for.
 *
 * A program that was only busy soon upgrades again. One that moves at once was probably waiting in
 * the kernel, so its pause grows eightfold each time.
 */
#include "connection/internal.h"

static void judge_reaction(const struct step *step)
{
    struct connection *c = step->c;

    if (!c->unseen.due && c->receive.state == RECEIVE_FAST)
        return;
    /* The kernel knows of no refusal, so it would not tell an edge-triggered waiter of room. */
    if (!c->unseen.due)
        emit(step, ACTION_RAISE_EDGE, 0);
    if (!has_waited(step, &c->unseen.due, SCHEDULING_TIME))
        return;

    bool has_reacted = consumed(c) + c->discovery.bytes != c->unseen.progress;
    c->unseen.state = UNSEEN_JUDGED;
    if (has_reacted && !c->tcp_only) {
        c->discovery.retry_at = step->view->now + (BUSY_READER_TIME << 3 * c->unseen.reactions);
        c->reason = REASON_UNSEEN_IO;
    }
    c->unseen.reactions = has_reacted ? c->unseen.reactions + 1 : 0;
}

static void look_for_stall(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;
    bool has_unused_room = c->send.state == SEND_FAST && view->was_refused && view->writable;
    bool is_stalled =
        has_unused_room || (connection_receives_fast(c) && connection_window_bytes(c));
    uint64_t progress = view->looks + (has_unused_room ? 0 : consumed(c));
    bool has_moved = progress != c->unseen.progress;

    c->unseen.progress = progress;
    if (!is_stalled || has_moved)
        c->unseen.due = 0;
    if (is_stalled && has_waited(step, &c->unseen.due, BUSY_READER_TIME)) {
        c->unseen.state = UNSEEN_SUSPECTED;
        c->unseen.progress = consumed(c) + c->discovery.bytes;
        c->unseen.due = 0;
        hand_back(step, BOTH_DIRECTIONS, REASON_UNREAD);
    } else if (has_moved || view->was_refused) {
        set_timer(step, view->now + BUSY_READER_TIME);
    } else if (!is_stalled && connection_receives_fast(c)) {
        emit(step, ACTION_LISTEN, 0); /* so an idle connection costs nothing */
    }
}

void unseen_check(const struct step *step)
{
    struct connection *c = step->c;

    if (c->unseen.state == UNSEEN_SUSPECTED)
        judge_reaction(step);
    else if (step->view->is_timer && is_working(c) && !is_unanswered(c) && !is_leaving(c) &&
             c->hand_back.wanted != BOTH_DIRECTIONS && !step->view->is_watched)
        look_for_stall(step);
}
