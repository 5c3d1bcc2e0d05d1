/*
 * What becomes of a connection whose peer has gone without finishing its hand-back. A peer that
 * cannot be reached has not gone: that is for the kernel's socket to say.
 */
#include "connection/internal.h"

/* Once a replay is with the kernel, the peer's kernel resets for it if need be. */
static bool has_left_unread(const struct step *step)
{
    return step->c->send.state != SEND_BACK && taken_by_peer(step->c) < step->view->accepted;
}

/*
 * The window holds all that the peer sent, and on shm its mark says what its lost frames would
 * have. So the connection can end as on TCP.
 */
static void survive_peer(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;
    uint64_t mark = view->peer_mark & ~MARK_FLAGS;
    bool replays = mark >= MARK_REPLAY_FROM;
    bool switched = c->receive.state == RECEIVE_FAST;
    struct frame frame = {.reason = REASON_PEER_DIED,
                          .hand_back = {.from = replays ? mark - MARK_REPLAY_FROM : consumed(c),
                                        .end = view->landed,
                                        .consumed = taken_by_peer(c),
                                        .directions = SENDING}};

    if ((!switched && view->landed) || (switched && !replays && receive_tcp_reach(c, step->view))) {
        reset(step, REASON_PEER_DIED, ECONNRESET);
    } else if (!replays && has_left_unread(step)) {
        reset_quietly(step, ECONNRESET, false); /* it left bytes unread, for which TCP resets */
    } else if (!replays && view->peer_mark & MARK_RESETS && switched) {
        reset_quietly(step, 0, c->receive.window_closed);
    } else if (!hand_back_take(step, &frame)) {
        reset(step, REASON_PROTOCOL, ECONNRESET);
    } else if (!replays) {
        /* TCP carries on where the window ends. */
        c->receive.replay_from = c->receive.replay_end;
        c->receive.replay = REPLAY_DONE;
    }
}

/* Whether the peer has said where its stream ends, and all of it has landed. */
static bool window_has_whole_stream(const struct connection *c)
{
    return c->receive.then_back && connection_has_window(c) && c->receive.landed >= c->receive.last;
}

/* On RDMA only the kernel can tell whether all had landed: see reset on close in send.c. */
static void judge_by_kernel(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;
    bool has_fin = view->poll & POLLRDHUP && !(view->in_kernel & SENDING);

    if (window_has_whole_stream(c))
        reset_quietly(step, taken_by_peer(c) < view->accepted ? ECONNRESET : 0, false);
    else if (has_left_unread(step) || view->poll & POLLERR || view->timed_out ||
             c->receive.window_closed ||
             (c->receive.state == RECEIVE_FAST && receive_tcp_reach(c, view)))
        reset(step, REASON_PEER_DIED, ECONNRESET);
    else if (has_fin)
        survive_peer(step);
    else if (has_successor(step) && view->landed > consumed(c))
        refill_after_end(step, 0);
}

/* Whether the peer may have used the window, and has not said how that ended. */
static bool awaits_hand_back(const struct connection *c)
{
    return !connection_receives_on_tcp(c) && !(c->hand_back.by_peer & RECEIVING);
}

void peer_loss_take(const struct step *step, enum peer_loss loss)
{
    struct connection *c = step->c;
    bool never_used =
        c->receive.state == RECEIVE_TCP && connection_sends_on_tcp(c) && !step->view->accepted;

    c->hand_back.peer_gone = true;
    if (c->reset.due_at) {
        c->reset.due_at = step->view->now;
    } else if (loss == PEER_LOSS_EXPELLED && !never_used) {
        reset_distrust(step);
    } else if (!never_used && c->receive.state != RECEIVE_BACK &&
               !(c->hand_back.by_peer & RECEIVING)) {
        if (step->view->outlives_sender)
            survive_peer(step);
        else
            judge_by_kernel(step);
    }
    if (!c->reset.due_at)
        hand_back(step, BOTH_DIRECTIONS, REASON_PEER_DIED);
}

void peer_loss_take_error(const struct step *step)
{
    int error = step->event->error;

    reset(step, REASON_PEER_DIED, error == EPIPE ? ECONNRESET : error);
}

/*
 * The kernel's socket has failed, and no frame is to be waited for. Where TCP has the rest of the
 * stream, it reports that itself. So it does to a thread that is sending there. A peer that is
 * killed with frames unread cuts its control channel too, and must lose no more by that.
 */
static void follow_kernel(const struct step *step)
{
    const struct connection *c = step->c;

    if (connection_receives_on_tcp(c) || (window_has_whole_stream(c) && !step->view->timed_out) ||
        (c->receive.state == RECEIVE_DRAINING &&
         receive_tcp_reach(c, step->view) >= c->receive.replay_end))
        peer_loss_take(step, PEER_LOSS_EXITED);
    else if (!(step->view->in_kernel & SENDING))
        emit(step, ACTION_TAKE_ERROR, 0);
}

/*
 * A FIN shows that the network works, so a peer that lives soon has its frames here. An outage may
 * have begun just after bytes on TCP, so those wait for as long as TCP's sender would.
 */
static void check_cut(const struct step *step)
{
    struct connection *c = step->c;
    unsigned poll = step->view->poll;

    if (!step->view->cut || (!hand_back_has_unexplained_event(step) && !is_leaving(c))) {
        c->hand_back.ending_due = c->hand_back.bytes_due = 0;
    } else if (poll & POLLERR) {
        if (has_waited(step, &c->hand_back.ending_due, ANSWER_TIME))
            follow_kernel(step);
    } else if (poll & TCP_ENDED && hand_back_has_unexplained_event(step)) {
        if (has_waited(step, &c->hand_back.ending_due, REDIAL_TIME) &&
            has_passed(step, step->view->cut + REDIAL_TIME))
            peer_loss_take(step, PEER_LOSS_EXITED);
    } else if (has_waited(step, &c->hand_back.bytes_due, OUTAGE_TIME)) {
        if (awaits_hand_back(c))
            reset(step, REASON_PEER_DIED, ECONNRESET);
        else
            peer_loss_take(step, PEER_LOSS_EXITED);
    }
}

void peer_loss_check(const struct step *step)
{
    const struct connection *c = step->c;

    if (!is_working(c) || is_unanswered(c) || c->reset.due_at)
        return;
    if (c->hand_back.peer_gone) {
        if (awaits_hand_back(c))
            judge_by_kernel(step);
    } else if (step->view->timed_out) {
        follow_kernel(step);
    } else {
        check_cut(step);
    }
}

/* A sender accepts nothing while it owes a replay, so its stream then ends with the window. */
static bool peer_sent_no_more(const struct step *step)
{
    const struct connection *c = step->c;

    if (step->view->outlives_sender)
        return c->receive.replay != REPLAY_DONE && !(step->view->peer_mark & MARK_ON_TCP);
    return c->receive.then_back;
}

/* TCP has ended in the middle of the peer's replay. */
void peer_loss_cut_replay(const struct step *step)
{
    struct connection *c = step->c;

    /* Either the rest of its frames or the news of its death is on the way. */
    if (c->receive.replay != REPLAY_DONE && !c->hand_back.peer_gone)
        return;

    bool complete = peer_sent_no_more(step) && !c->receive.window_closed &&
                    max_u64(c->receive.landed, consumed(c)) >= c->receive.replay_end;
    bool left_unread =
        taken_by_peer(c) < c->send.end || c->send.tcp_bytes > c->send.tcp_bytes_known;

    reset_quietly(step, complete && !left_unread ? 0 : ECONNRESET, !complete);
}
