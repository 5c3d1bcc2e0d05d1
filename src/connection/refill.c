/*
 * The window may hold the only copy of some bytes: their sender has died, or has had them skipped
 * on TCP. A child, a new program or stdio cannot read a window. But if the connection has ended,
 * its kernel socket has no other use, and can be refilled with all that is left to read.
 */
#include "connection/internal.h"

static void refill(const struct step *step, uint64_t duplicates, bool ends_in_reset)
{
    /* Another thread's send would add its own bytes. It steps when it returns. */
    if (step->view->in_kernel & SENDING)
        return;
    emit(step, ACTION_REFILL, 0);
    step->actions->list[step->actions->count - 1].refill =
        (struct refill){duplicates, ends_in_reset};
}

void refill_after_end(const struct step *step, uint64_t tcp_position)
{
    struct connection *c = step->c;
    unsigned poll = step->view->poll;

    if ((poll & (POLLRDHUP | POLLERR)) == POLLRDHUP && !c->reset.due_at)
        refill(step, c->receive.landed - min_u64(c->receive.landed, tcp_position), false);
    else if (poll & POLLERR || has_waited(step, &c->receive.leave_at, ANSWER_TIME))
        reset(step, c->hand_back.reason, ECONNRESET);
    else
        receive_make_room(step); /* the FIN may be stuck behind other bytes */
}

bool refill_after_reset(const struct step *step)
{
    const struct connection *c = step->c;
    bool is_error =
        c->reset.error || c->reset.incomplete || step->view->unread < connection_tcp_ahead(c);
    /* A socket that has ended, and has given its error away, would only say ENOTCONN. */
    bool can_report_reset = (step->view->poll & (POLLHUP | POLLERR)) != POLLHUP;

    if (!has_successor(step) || step->event->type == EVENT_REFILLED ||
        (is_error && can_report_reset && !connection_unread(c, step->view->unread)))
        return false;
    refill(step, UINT64_MAX, is_error);
    return true;
}

void refill_take_result(const struct step *step)
{
    struct connection *c = step->c;

    if (!step->event->done) {
        c->receive.window_closed = true;
        c->reset.done = false;
        reset(step, c->hand_back.reason, ECONNRESET);
        return;
    }
    if (!c->tcp_only)
        c->tcp_only = REASON_ENDED;
    send_set_reset_on_close(step, false);
    c->receive.replay_end = 0;
    c->reset = (__typeof__(c->reset)){.done = true};
    discovery_drop_lane(step);
}
