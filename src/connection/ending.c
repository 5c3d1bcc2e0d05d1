/*
 * A stream that ends with a full backlog would send all of that again on TCP, although its reader
 * is about to take it from the window. So the sender says where the stream ends, and puts off its
 * hand-back until the reader has got there and asks for it, or for a moment at most.
 */
#include "connection/internal.h"

static bool has_only_ended(const struct step *step)
{
    const struct connection *c = step->c;

    if (c->close.state == CLOSE_FINISHING)
        return !c->close.lingers && !c->close.is_abandoned;
    return c->close.state == CLOSE_OPEN && c->close.shut_wanted == SENDING &&
           (c->hand_back.wanted & ~c->hand_back.announced) == SENDING;
}

static bool reader_can_go_on(const struct step *step)
{
    const struct connection *c = step->c;
    const struct view *view = step->view;

    return !(c->hand_back.by_peer & SENDING) && !c->hand_back.peer_gone && !c->reset.due_at &&
           !view->trouble && !view->cut && !(view->poll & TCP_FAILED);
}

bool ending_awaits_reader(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;

    /* Another holder would end the stream at once, and may want to go on with it. */
    if (!has_only_ended(step) || !reader_can_go_on(step) || c->tcp_only || view->shared)
        return false;
    if (c->send.state == SEND_FAST && view->costly_replay) {
        send_enter(step, SEND_ENDING);
        emit_frame(step, &(struct frame){.type = FRAME_LAST,
                                         .hand_back = {.end = view->accepted,
                                                       .consumed = consumed(c),
                                                       .directions = c->hand_back.wanted}});
    }
    return c->send.state == SEND_ENDING && !has_waited(step, &c->send.replay_at, SCHEDULING_TIME);
}

bool ending_take_last(const struct step *step, const struct frame *frame)
{
    struct connection *c = step->c;

    if ((c->hand_back.by_peer & RECEIVING && step->view->outlives_sender) ||
        c->receive.state == RECEIVE_BACK)
        return true; /* its mark, or its replay, has said more already */
    if (c->receive.state != RECEIVE_FAST || frame->hand_back.end < c->receive.landed ||
        frame->hand_back.end > consumed(c) + BACKLOG_MAX)
        return false;
    c->receive.last = frame->hand_back.end;
    c->receive.then_back = directions_reversed(frame->hand_back.directions);
    c->send.peer_consumed = min_u64(frame->hand_back.consumed, step->view->accepted);
    return true;
}

void ending_check(const struct step *step)
{
    const struct connection *c = step->c;

    if (c->receive.then_back && consumed(c) >= c->receive.last)
        hand_back(step, c->receive.then_back, REASON_ENDED);
}
