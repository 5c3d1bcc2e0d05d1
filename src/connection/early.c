/*
 * The connecting end of an early upgrade offers a lane to the peer that held the other end last
 * time. That peer may be the wrong one, stopped or dead, so nothing may depend on its answer: until
 * then the lane is not looked at, TCP's ending is believed, and the offer can be withdrawn.
 *
 * That is safe because a sender that acts on such an offer gets no credit. So its replay starts at
 * the switch, and TCP holds the whole stream. It keeps reset on close set, in case it dies first.
 *
 * On shm a late answer need not cost even that. Each end marks first and looks second, as in
 * departure.c, so either the offer stands or the sender knows that it has been withdrawn.
 */
#include "connection/internal.h"

void early_begin(const struct step *step)
{
    step->c->discovery.answer_due = step->view->now + SCHEDULING_TIME;
}

bool early_take_answer(const struct step *step)
{
    struct connection *c = step->c;

    if (!is_unanswered(c))
        return false;
    if (c->receive.state == RECEIVE_BACK)
        return true; /* it has withdrawn */
    c->discovery.answer_due = 0;
    if (c->receive.state == RECEIVE_OFFERING)
        receive_enter(step, RECEIVE_OFFERING);
    return true;
}

void early_withdraw(const struct step *step)
{
    hand_back(step, BOTH_DIRECTIONS, step->view->poll & TCP_ENDED ? REASON_ENDED : REASON_NO_PEER);
}

/*
 * A sender that has switched has answered. A stranger's mark only keeps this end on TCP, and
 * hand_back_check_kernel still bounds the wait after a reset.
 */
static bool is_overdue(const struct step *step)
{
    return !(step->view->peer_mark & MARK_RESETS) &&
           has_passed(step, step->c->discovery.answer_due);
}

void early_check(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;

    if (!is_unanswered(c))
        return;
    if (view->unread || c->send.tcp_bytes >= LARGE_TRANSFER)
        c->discovery.answer_due = min_u64(c->discovery.answer_due, view->now + WAKE_TIME);
    /* A reset may come from a sender that has died just after it answered. */
    if (c->hand_back.wanted & RECEIVING || (view->poll & (POLLRDHUP | POLLERR)) == POLLRDHUP ||
        view->trouble || (is_overdue(step) && !departure_mark_leaving(step)))
        early_withdraw(step);
}
