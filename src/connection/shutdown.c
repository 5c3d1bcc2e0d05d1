/*
 * shutdown hands back only the directions that it names, and reaches the kernel once they are on
 * TCP. Until then Shunt answers for it.
 */
#include "connection/internal.h"

bool connection_shuts_at_once(const struct connection *c, unsigned directions)
{
    return connection_is_plain(c) ||
           (directions == SENDING && c->send.state == SEND_BACK && !connection_pending_shutdown(c));
}

void shutdown_take_event(const struct step *step)
{
    struct connection *c = step->c;
    unsigned directions = step->event->directions;

    c->close.shut_wanted |= directions;
    if (step->event->done)
        c->close.shut_done |= directions;
    hand_back(step, directions, REASON_ENDED);
    if (c->close.shut_wanted == BOTH_DIRECTIONS && !c->tcp_only)
        c->tcp_only = REASON_ENDED;
}

void shutdown_advance(const struct step *step)
{
    struct connection *c = step->c;
    unsigned pending = connection_pending_shutdown(c);
    unsigned due = c->receive.state == RECEIVE_BACK ? pending & RECEIVING : 0;

    /* What the peer sends after it has seen the FIN must find reading shut too, and reset. */
    if (pending & SENDING && c->send.state == SEND_BACK &&
        (pending == (due | SENDING) || has_waited(step, &c->close.fin_at, ANSWER_TIME)))
        due |= SENDING;
    c->close.shut_done |= due;
    if (due)
        emit(step, ACTION_SHUTDOWN, due);
}
