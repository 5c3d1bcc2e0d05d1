/*
 * A reader that lets go of its socket need not wait for the sender's hand-back, if its window is
 * empty. But it will not be there to skip a replay, so that must start at its very next byte.
 *
 * Each end speaks first and looks second, so one of them sees the other:
 *
 *     sender   says that it is stopping, and then looks how far the reader has consumed
 *     reader   says how far it has consumed, and then looks whether the sender is stopping
 *
 * On shm both speak through memory. On RDMA they speak in frames, which the kernel of a stopped
 * process still takes. So the sender first handles every frame that has arrived, and the reader
 * waits until its own has, and then for as long as one that crossed it could take.
 */
#include "connection/internal.h"

bool departure_sees_sender_stop(const struct connection *c, const struct view *view)
{
    return view->peer_mark & ~MARK_RESETS || c->receive.sender_is_stopping ||
           view->frames_waiting || view->unread > connection_tcp_ahead(c);
}

static bool sender_knows_the_place(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;

    if (departure_sees_sender_stop(c, view) || view->poll & TCP_ENDED)
        return false;
    return view->outlives_sender || ((view->frames_delivered || c->hand_back.peer_gone) &&
                                     has_waited(step, &c->receive.leave_at, ANSWER_TIME));
}

/* A sender that finds this mark replays any further bytes before its send returns. */
bool departure_mark_leaving(const struct step *step)
{
    struct connection *c = step->c;

    if (!step->view->outlives_sender || c->send.mark & MARK_LEAVING)
        return false;
    c->send.mark |= MARK_LEAVING;
    emit(step, ACTION_MARK_LEAVING, c->send.mark);
    return true;
}

void departure_advance(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;

    if (!is_leaving(c) || c->send.state != SEND_BACK || !(c->hand_back.announced & RECEIVING) ||
        (c->receive.state != RECEIVE_OFFERING && c->receive.state != RECEIVE_FAST))
        return;
    if (has_successor(step) && departure_mark_leaving(step))
        return;
    if (!view->outlives_sender && activity_tell_consumed(step)) {
        c->receive.leave_at = 0;
        poll_again(step);
    } else if (view->landed <= consumed(c) && sender_knows_the_place(step)) {
        receive_enter(step, RECEIVE_BACK);
    } else if (!view->outlives_sender) {
        set_timer(step, view->now + ANSWER_TIME); /* an acknowledgement raises no event */
    }
}

void departure_check_reader(const struct step *step)
{
    if (step->view->peer_mark & MARK_LEAVING && !is_unanswered(step->c))
        hand_back(step, BOTH_DIRECTIONS, REASON_PEER);
}

/* Whether the reader may have consumed more than this end knows of. */
static bool is_place_in_doubt(const struct step *step)
{
    const struct connection *c = step->c;

    return !step->view->outlives_sender && !c->hand_back.peer_gone &&
           taken_by_peer(c) < step->view->accepted;
}

void departure_warn_reader(const struct step *step)
{
    if (step->view->outlives_sender)
        send_set_mark(step, step->c->send.mark | MARK_STOPPING);
    else if (is_place_in_doubt(step))
        emit_frame(step, &(struct frame){.type = FRAME_STOPPING});
}

bool departure_may_be_unheard(const struct step *step)
{
    return step->view->frames_waiting && is_place_in_doubt(step);
}
