/*
 * Agreeing to move directions back to TCP. One frame names the directions. For the one that it
 * sends on, an end says what it replays; for the one that it receives on, it asks the peer to do
 * the same. Frames that cross answer each other.
 */
#include "connection/internal.h"

void hand_back(const struct step *step, unsigned directions, enum reason reason)
{
    struct connection *c = step->c;

    if (!connection_has_lane(c) || !(directions & ~c->hand_back.wanted))
        return;
    c->hand_back.wanted |= directions;
    c->hand_back.reason = reason;
    c->reason = c->tcp_only ? c->tcp_only : reason;
    if (c->hand_back.wanted == BOTH_DIRECTIONS)
        emit(step, ACTION_NOTE_HAND_BACK, 0);
}

void hand_back_advance(const struct step *step)
{
    struct connection *c = step->c;
    unsigned due = c->hand_back.wanted & ~c->hand_back.announced;

    if (!due || !connection_has_lane(c))
        return;
    if (due & SENDING && (c->send.state == SEND_FAST || c->send.state == SEND_ENDING)) {
        if (!ending_awaits_reader(step))
            send_enter(step, SEND_STOPPING);
        return;
    }
    if (c->send.state == SEND_STOPPING) {
        if (departure_may_be_unheard(step))
            poll_again(step);
        else
            emit(step, ACTION_COUNT, SENDING);
        return;
    }
    if (due & SENDING && c->send.state <= SEND_OFFERED)
        send_enter(step, SEND_BACK);
    if (due & RECEIVING && (c->receive.state == RECEIVE_TCP || is_unanswered(c)))
        receive_enter(step, RECEIVE_BACK);
    c->hand_back.announced |= due;
    c->activity.told = consumed(c);
    emit_frame(step, &(struct frame){.type = FRAME_HAND_BACK,
                                     .reason = (uint8_t)c->hand_back.reason,
                                     .hand_back = {.from = c->send.replayed,
                                                   .end = c->send.end,
                                                   .consumed = consumed(c),
                                                   .directions = due}});
}

static bool take_replay(const struct step *step, uint64_t from, uint64_t end)
{
    struct connection *c = step->c;
    bool switched = c->receive.state == RECEIVE_FAST;

    if (from > consumed(c) || from > end || end - from > BACKLOG_MAX || end < c->receive.landed ||
        (!switched && end && !c->receive.window_closed))
        return false;
    c->receive.replay_from = from;
    c->receive.replay_end = end;
    c->receive.replay_due = step->view->now + ANSWER_TIME;
    c->receive.replay = from < end ? REPLAY_OWED : REPLAY_DONE;
    receive_enter(step, switched ? RECEIVE_DRAINING : RECEIVE_BACK);
    /* The peer has done all that could be asked of it. */
    c->hand_back.announced |= RECEIVING;
    return true;
}

/* The peer's own reason is its business, unless it is as true here. */
static enum reason reason_from_peer(unsigned reason)
{
    bool is_shared = reason == REASON_ENDED || reason == REASON_LINK_FAILED ||
                     reason == REASON_PEER_DIED || reason == REASON_UNREAD ||
                     reason == REASON_BOTH_WRITING;

    return is_shared ? (enum reason)reason : REASON_PEER;
}

bool hand_back_take(const struct step *step, const struct frame *frame)
{
    struct connection *c = step->c;
    unsigned directions = directions_reversed(frame->hand_back.directions);
    unsigned known_by_mark = step->view->outlives_sender ? c->hand_back.by_peer & RECEIVING : 0;
    unsigned fresh = directions & ~known_by_mark;

    if (!directions || fresh & c->hand_back.by_peer ||
        (fresh & RECEIVING && !take_replay(step, frame->hand_back.from, frame->hand_back.end)))
        return false;
    /* Its mark gave no reason. */
    if (c->hand_back.reason == REASON_PEER && c->reason == REASON_PEER)
        c->reason = c->hand_back.reason = reason_from_peer(frame->reason);
    /* A reader that ran on into our replay has consumed more than the backlog held. */
    c->send.peer_consumed = min_u64(frame->hand_back.consumed, step->view->accepted);
    c->hand_back.by_peer |= directions;
    hand_back(step, directions, reason_from_peer(frame->reason));
    return true;
}

/* With no hand-back before it, the peer gave up before it was paired. */
bool hand_back_take_release(const struct step *step, const struct frame *frame)
{
    struct connection *c = step->c;

    c->hand_back.peer_gone = true;
    if (c->hand_back.by_peer & RECEIVING)
        return c->hand_back.wanted & SENDING;
    return c->receive.state < RECEIVE_FAST && connection_sends_on_tcp(c) && !c->hand_back.by_peer &&
           hand_back_take(step, &(struct frame){.reason = frame->reason,
                                                .hand_back.directions = BOTH_DIRECTIONS});
}

/* Whether the kernel's socket has ended, or has bytes, in a way that no frame accounts for. */
bool hand_back_has_unexplained_event(const struct step *step)
{
    const struct connection *c = step->c;
    const struct view *view = step->view;

    if (view->poll & TCP_FAILED)
        return true;
    if (c->receive.state == RECEIVE_DRAINING)
        return view->poll & POLLRDHUP && receive_tcp_reach(c, step->view) < c->receive.replay_end;
    return !connection_receives_on_tcp(c) &&
           (view->poll & POLLRDHUP || view->unread > connection_tcp_ahead(c));
}

/*
 * Within a host a FIN arrives before close returns, and a replay that is not skipped would turn
 * this end's death into a reset. So neither waits for a frame to be read.
 */
static void take_replay_from_mark(const struct step *step)
{
    struct connection *c = step->c;
    uint64_t mark = step->view->peer_mark & ~MARK_FLAGS;
    unsigned poll = step->view->poll;

    if (c->receive.state != RECEIVE_FAST || mark < MARK_REPLAY_FROM || c->reset.due_at ||
        poll & POLLERR || !take_replay(step, mark - MARK_REPLAY_FROM, step->view->landed))
        return;
    c->hand_back.by_peer |= RECEIVING;
    hand_back(step, RECEIVING, poll & POLLRDHUP ? REASON_ENDED : REASON_PEER);
}

void hand_back_check_kernel(const struct step *step)
{
    struct connection *c = step->c;

    take_replay_from_mark(step);

    bool peer_has_finished = c->hand_back.by_peer & RECEIVING && c->receive.replay == REPLAY_DONE;
    if (!connection_has_lane(c) || c->hand_back.wanted == BOTH_DIRECTIONS)
        return;
    if (c->receive.state == RECEIVE_TCP && step->view->poll & POLLRDHUP)
        hand_back(step, RECEIVING, REASON_ENDED);
    if (!hand_back_has_unexplained_event(step))
        c->hand_back.explanation_due = 0;
    else if (peer_has_finished || has_waited(step, &c->hand_back.explanation_due, ANSWER_TIME))
        hand_back(step, BOTH_DIRECTIONS,
                  step->view->poll & TCP_ENDED ? REASON_ENDED : REASON_UNSEEN_IO);
}
