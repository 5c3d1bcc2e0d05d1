/*
 * Moving a direction onto the lane. The reader offers, and the sender answers "after so many bytes
 * of TCP, read the window". First each compares its count of bytes with the kernel's, since a
 * difference means I/O that Shunt cannot see.
 */
#include "connection/internal.h"

static void note_upgrade(const struct step *step)
{
    struct connection *c = step->c;

    if (c->discovery.history == UPGRADED_ON_LAST_LANE)
        return;
    c->discovery.history = UPGRADED_ON_LAST_LANE;
    c->reason = c->hand_back.wanted ? c->hand_back.reason : REASON_NONE;
    emit(step, ACTION_NOTE_UPGRADE, 0);
}

/* A thread that is asleep in the kernel would miss the switch. */
static bool is_ready(const struct step *step, enum direction direction)
{
    const struct connection *c = step->c;

    return connection_has_lane(c) && !((c->hand_back.wanted | step->view->in_kernel) & direction) &&
           (direction == SENDING ? c->send.state == SEND_OFFERED : c->receive.state == RECEIVE_TCP);
}

/*
 * The kernel takes megabytes from a sender at once, long before their reader has begun, and TCP
 * must then carry them all. A program may count on that whole buffer, so the limit is brief.
 */
void upgrade_limit_unsent(const struct step *step)
{
    step->c->discovery.limit_until = step->view->now + ANSWER_TIME;
    emit(step, ACTION_LIMIT_UNSENT, true);
}

void upgrade_review_limit(const struct step *step)
{
    struct connection *c = step->c;

    if (!connection_limits_unsent(c) ||
        (connection_may_upgrade_soon(c) && c->send.state <= SEND_OFFERED &&
         !has_passed(step, c->discovery.limit_until)))
        return;
    c->discovery.limit_until = FOREVER;
    emit(step, ACTION_LIMIT_UNSENT, false);
}

void upgrade_advance(const struct step *step)
{
    if (is_ready(step, RECEIVING))
        emit(step, ACTION_COUNT, RECEIVING);
    else if (is_ready(step, SENDING))
        emit(step, ACTION_COUNT, SENDING);
}

void upgrade_take_count(const struct step *step)
{
    struct connection *c = step->c;
    const struct event *counted = step->event;
    uint64_t *ours = counted->directions == SENDING ? &c->send.tcp_bytes : &c->receive.tcp_bytes;

    if (counted->done) {
        hand_back(step, counted->directions, REASON_ENDED);
        return;
    }
    if (c->discovery.uncounted & counted->directions)
        *ours = counted->count;
    c->discovery.uncounted &= ~counted->directions;
    if (*ours != counted->count) {
        discovery_stay_on_tcp(step, REASON_UNSEEN_IO);
    } else if (counted->directions == RECEIVING) {
        receive_enter(step, RECEIVE_OFFERING);
    } else {
        send_enter(step, SEND_FAST);
        note_upgrade(step);
    }
}

void upgrade_take_offer(const struct step *step, bool tentative)
{
    struct connection *c = step->c;

    if (c->send.state == SEND_TCP) {
        c->send.tentative = tentative;
        send_enter(step, SEND_OFFERED);
    } else {
        c->send.tentative = false;
    }
}

bool upgrade_take_switch(const struct step *step, uint64_t tcp_bytes)
{
    struct connection *c = step->c;

    if (c->receive.state != RECEIVE_OFFERING)
        return false;
    c->receive.switch_at = tcp_bytes;

    /*
     * The peer may have handed back already, and the program may have seen or read its replay. That
     * starts at the switch, so TCP has the whole stream. Only on shm may the window still be
     * needed.
     */
    uint64_t reach = receive_tcp_reach(c, step->view);
    if (reach && (!step->view->outlives_sender || reach >= step->view->landed)) {
        c->receive.window_closed = true;
        receive_enter(step, RECEIVE_BACK);
        hand_back(step, RECEIVING, REASON_PEER);
        return true;
    }
    receive_enter(step, RECEIVE_FAST);
    store_relaxed(&c->receive.consumed, max_u64(c->receive.tcp_bytes, tcp_bytes) - tcp_bytes);
    if (connection_receives_fast(c))
        note_upgrade(step);
    return true;
}
