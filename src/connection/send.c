/*
 * The sending direction. To hand back, it writes the uncredited part of its backlog again on TCP,
 * without waiting for the reader.
 *
 * A FIN must not cut a stream short, even if its sender was killed. So reset on close is set
 * whenever the reader might lack a byte. On RDMA that is during a replay, and until all has landed.
 * On shm the reader keeps its window, unless the replay cannot finish without it.
 */
#include "connection/internal.h"

void send_set_mark(const struct step *step, uint64_t mark)
{
    if (mark != step->c->send.mark && step->view->outlives_sender)
        emit(step, ACTION_SET_MARK, mark);
    step->c->send.mark = mark;
}

void send_set_reset_on_close(const struct step *step, bool on)
{
    if (on != step->c->send.resets_on_close)
        emit(step, ACTION_RESET_ON_CLOSE, on);
    step->c->send.resets_on_close = on;
}

/* A frame that is waiting may say that the reader has left its window. */
bool send_has_landed(const struct step *step)
{
    return step->view->delivery == DELIVERY_DONE && !step->view->frames_waiting;
}

static bool must_reset_on_close(const struct step *step)
{
    const struct connection *c = step->c;

    switch (c->send.state) {
    case SEND_FAST:
        return c->send.tentative || c->activity.is_active;
    case SEND_ENDING:
        return c->send.resets_on_close && (c->send.tentative || !send_has_landed(step));
    case SEND_REPLAYING:
        return c->send.resets_on_close || !step->view->outlives_sender ||
               step->view->poll & POLLERR ||
               (step->event->type == EVENT_REPLAYED && step->event->error);
    case SEND_BACK: /* the kernel cannot know that it has to reset for these unread bytes */
        return is_leaving(c) && !has_successor(step) && connection_window_bytes(c);
    default:
        return c->send.resets_on_close;
    }
}

/* The option comes first, since a reader that sees the mark may give up its window. */
static void review_reset_on_close(const struct step *step)
{
    const struct connection *c = step->c;

    send_set_reset_on_close(step, must_reset_on_close(step));
    if (c->send.resets_on_close && c->send.state < SEND_BACK)
        send_set_mark(step, c->send.mark | MARK_RESETS);
    else
        send_set_mark(step, c->send.mark & ~MARK_RESETS);
}

void send_enter(const struct step *step, enum send_state state)
{
    struct connection *c = step->c;
    enum send_state before = c->send.state;

    if (before == SEND_FAST)
        review_reset_on_close(step);
    c->send.state = state;
    review_reset_on_close(step);
    if (state == SEND_FAST) {
        if (c->send.tcp_bytes)
            emit(step, ACTION_PUSH, 0);
        emit_frame(step, &(struct frame){.type = FRAME_SWITCH, .switch_over = {c->send.tcp_bytes}});
    } else if (state == SEND_STOPPING) {
        departure_warn_reader(step);
        emit(step, ACTION_COUNT, SENDING); /* its result comes with a new look at the credit */
    } else if (state == SEND_BACK || state == SEND_REPLAYING) {
        send_set_mark(step, before == SEND_REPLAYING ? c->send.mark | MARK_ON_TCP
                                                     : (c->send.mark & MARK_FLAGS) |
                                                           (MARK_REPLAY_FROM + c->send.replayed));
        c->send.replay = state == SEND_BACK ? REPLAY_DONE : REPLAY_OWED;
        c->send.tcp_bytes_known = c->send.tcp_bytes;
    }
}

void send_begin_replay(const struct step *step)
{
    struct connection *c = step->c;

    if (departure_may_be_unheard(step))
        return;
    c->send.replayed = taken_by_peer(c);
    c->send.end = step->view->accepted;
    /* If bytes went round Shunt, nobody knows where they belong among those in the window. */
    if (step->event->count != c->send.tcp_bytes && c->send.end)
        reset(step, REASON_UNSEEN_IO, ECONNRESET);
    else
        send_enter(step, c->send.replayed < c->send.end ? SEND_REPLAYING : SEND_BACK);
}

void send_take_replay_result(const struct step *step)
{
    struct connection *c = step->c;
    int error = step->event->error;

    c->send.replayed += step->event->count;
    c->send.tcp_bytes += step->event->count;
    if (error && error != EAGAIN && error != EPIPE)
        reset_take_tcp_error(step);
}

static void ask_for_room(const struct step *step)
{
    if (step->c->send.replay == REPLAY_OWED)
        emit_frame(step, &(struct frame){.type = FRAME_STUCK});
    step->c->send.replay = REPLAY_STUCK;
}

void send_advance(const struct step *step)
{
    struct connection *c = step->c;
    int error = step->event->type == EVENT_REPLAYED ? step->event->error : 0;

    review_reset_on_close(step);
    if (c->send.state != SEND_REPLAYING)
        return;
    if (c->send.replayed == c->send.end) {
        emit(step, ACTION_PUSH, 0);
        send_enter(step, SEND_BACK);
        emit_frame(step, &(struct frame){.type = FRAME_REPLAYED});
    } else if (error != EPIPE && !(step->view->poll & POLLERR)) {
        /* With an error waiting, a write would take what is the program's to find. */
        if (!error)
            emit(step, ACTION_REPLAY, 0);
        else if (is_leaving(c))
            ask_for_room(step);
    } else if (c->hand_back.by_peer & RECEIVING || c->hand_back.peer_gone) {
        /* The kernel tells the program the rest. Any reader left must not see a clean end. */
        emit_frame(step, &(struct frame){.type = FRAME_RESET});
        send_enter(step, SEND_BACK);
    }
}
