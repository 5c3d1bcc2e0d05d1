/*
 * Ending a connection loudly. The program gets the bytes that had arrived and then the error. The
 * kernel's socket is reset as soon as that drops nothing which the program could still read.
 */
#include "connection/internal.h"

static void enter(const struct step *step, enum reason reason, int error, bool incomplete)
{
    struct connection *c = step->c;

    /* Where TCP holds the reader's next bytes, those that have arrived are what is left. */
    if (c->receive.state < RECEIVE_FAST) {
        c->receive.switch_at = c->receive.tcp_bytes + step->view->unread;
        c->receive.window_closed = true;
    }
    hand_back(step, BOTH_DIRECTIONS, reason);
    /* An ending that goes wrong is no longer an ordinary one. */
    if (reason == REASON_PROTOCOL || (c->hand_back.reason == REASON_ENDED && error)) {
        c->hand_back.reason = reason;
        c->reason = c->tcp_only ? c->tcp_only : reason;
    }
    c->hand_back.announced = BOTH_DIRECTIONS;
    send_enter(step, SEND_RESET);
    receive_enter(step, RECEIVE_RESET);
    c->reset = (__typeof__(c->reset)){.error = c->reset.due_at ? c->reset.error : error,
                                      .incomplete = incomplete};
}

void reset(const struct step *step, enum reason reason, int error)
{
    struct connection *c = step->c;

    if (!connection_has_lane(c) || connection_is_reset(c))
        return;

    bool complete = c->hand_back.by_peer & RECEIVING && !c->receive.window_closed &&
                    c->receive.landed >= c->receive.replay_end;
    /* Should we die before the kernel's reset, the peer must still not see a clean end. */
    send_set_reset_on_close(step, true);
    emit_frame(step, &(struct frame){.type = FRAME_RESET,
                                     .reason = (uint8_t)reason,
                                     .reset = {step->view->accepted, c->send.tcp_bytes}});
    enter(step, reason, error, !complete);
}

/* For a peer that is past hearing of it. */
void reset_quietly(const struct step *step, int error, bool incomplete)
{
    enter(step, REASON_PEER_DIED, error, incomplete);
}

void reset_distrust(const struct step *step)
{
    struct connection *c = step->c;

    c->reset.incomplete |= connection_is_reset(c) && !c->receive.window_closed;
    c->receive.window_closed = true;
    reset(step, REASON_PROTOCOL, ECONNRESET);
}

/* On TCP a reset follows the bytes that were sent before it, but news of one can overtake them. */
static void await_last_bytes(const struct step *step, int error, uint64_t end)
{
    struct connection *c = step->c;

    if (!c->reset.due_at) {
        c->reset.due_at = step->view->now + ANSWER_TIME;
        c->reset.due_after = UINT64_MAX;
        c->reset.error = error;
    }
    c->reset.due_after = min_u64(c->reset.due_after, end);
}

void reset_take_frame(const struct step *step, const struct frame *frame)
{
    struct connection *c = step->c;

    if (frame->reason != REASON_ENDED) {
        reset(step, REASON_PEER, ECONNRESET);
    } else if (c->receive.state >= RECEIVE_FAST) {
        await_last_bytes(step, ECONNRESET, frame->reset.accepted);
    } else {
        reset(step, REASON_ENDED, ECONNRESET);
        c->receive.switch_at = max_u64(c->receive.switch_at, frame->reset.tcp_bytes);
        c->reset.incomplete = false;
    }
}

void reset_take_tcp_error(const struct step *step)
{
    struct connection *c = step->c;

    if (!connection_has_lane(c) || connection_is_reset(c))
        return;
    await_last_bytes(step, 0,
                     c->hand_back.by_peer & RECEIVING ? c->receive.replay_end : UINT64_MAX);
    c->reset.error = step->event->done ? 0 : step->event->error;
}

static void check_peers_reset(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;
    bool complete = connection_has_window(c) && c->receive.landed >= c->reset.due_after;

    if (!complete && !view->trouble && !is_leaving(c) && view->now < c->reset.due_at) {
        poll_again(step);
        return;
    }
    reset(step, REASON_ENDED, ECONNRESET);
    /* As on TCP, a reset that lost nothing is reported only once. */
    c->reset.incomplete = !complete;
}

void reset_check(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;

    if (c->reset.due_at && connection_has_lane(c))
        check_peers_reset(step);
    if (c->receive.state < RECEIVE_FAST || !(view->poll & TCP_ENDED) ||
        view->unread >= connection_tcp_ahead(c))
        return;
    /* TCP has ended before the switch, so the window does not follow on. */
    reset(step, REASON_ENDED, ECONNRESET);
    c->receive.switch_at = c->receive.tcp_bytes + view->unread;
    c->receive.window_closed = true;
    c->reset.incomplete = true;
}

void reset_kernel(const struct step *step)
{
    struct connection *c = step->c;
    enum reason reason = c->hand_back.reason;

    if (c->reset.done)
        return;
    c->reset.done = true;
    emit(step, ACTION_RESET, reason != REASON_PEER && reason != REASON_ENDED);
    send_set_reset_on_close(step, false);
}

void reset_advance(const struct step *step)
{
    struct connection *c = step->c;

    /* The kernel has given its error away, so a reader there would find a clean end. */
    if (c->reset.due_at && c->reset.error && connection_receives_on_tcp(c))
        reset(step, REASON_ENDED, ECONNRESET);
    if (!connection_is_reset(c) || refill_after_reset(step))
        return;

    bool ahead = connection_tcp_ahead(c);
    if (is_leaving(c) || (!ahead && (c->reset.error || c->reset.incomplete)))
        reset_kernel(step);
    if (is_leaving(c) || (!ahead && !connection_window_bytes(c)))
        discovery_drop_lane(step);
}

int connection_take_error(struct connection *c, bool reading)
{
    int error = c->reset.error ? c->reset.error : reading && c->reset.incomplete ? ECONNRESET : 0;

    c->reset.error = 0;
    if (reading)
        c->reset.incomplete = false;
    return error;
}
