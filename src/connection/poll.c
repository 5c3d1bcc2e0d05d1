/* What poll reports of a connection whose kernel socket is not the whole truth. */
#include "connection/internal.h"

static unsigned poll_after_reset(const struct connection *c, const struct view *view)
{
    bool hung_up = c->reset.done || c->reset.error || c->close.shut_wanted & SENDING;

    /* Bytes that come before the error are still on their way, and an outage may hold them up. */
    if (connection_tcp_ahead(c) && !view->unread)
        return WRITABLE;
    return READABLE | WRITABLE | POLLRDHUP | (hung_up ? POLLHUP : 0) |
           (c->reset.error ? POLLERR : 0);
}

/* The window may hold the only copy of the last bytes, and the end is behind them all the same. */
static bool has_whole_stream(const struct connection *c, const struct view *view)
{
    return c->receive.state == RECEIVE_DRAINING && view->poll & POLLRDHUP &&
           (c->receive.replay == REPLAY_DONE || !(view->poll & POLLERR)) &&
           receive_tcp_reach(c, view) >= c->receive.replay_end;
}

unsigned connection_poll(const struct connection *c, const struct view *view)
{
    unsigned kernel = view->poll & POLLIN ? view->poll | READABLE : view->poll;
    unsigned shut = connection_pending_shutdown(c);
    unsigned mask = 0;

    if (connection_is_reset(c))
        return poll_after_reset(c, view);
    if (connection_receives_on_tcp(c))
        mask |= kernel & (READABLE | POLLPRI | TCP_ENDED);
    else if (has_whole_stream(c, view))
        mask |= READABLE | (kernel & TCP_ENDED);
    else if (connection_tcp_ahead(c) && view->unread)
        mask |= READABLE;
    if (shut & SENDING || (connection_sends_on_tcp(c) && kernel & POLLOUT))
        mask |= WRITABLE;
    if (shut & RECEIVING)
        mask |= READABLE | POLLRDHUP;
    if (c->close.shut_wanted & SENDING && mask & POLLRDHUP)
        mask |= POLLHUP;
    return mask;
}
