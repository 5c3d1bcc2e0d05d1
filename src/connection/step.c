/* One step: take the event, check the view, and let each part advance as far as it can. */
#include "connection/internal.h"

void emit(const struct step *step, enum action_type type, uint64_t value)
{
    struct action *action = &step->actions->list[step->actions->count++];

    action->type = type;
    action->value = value;
}

void emit_frame(const struct step *step, const struct frame *frame)
{
    emit(step, ACTION_SEND_FRAME, 0);
    step->actions->list[step->actions->count - 1].frame = *frame;
}

void set_timer(const struct step *step, uint64_t time)
{
    step->actions->timer = min_u64(step->actions->timer, time);
}

bool has_passed(const struct step *step, uint64_t time)
{
    if (step->view->now < time)
        set_timer(step, time);
    return step->view->now >= time;
}

bool has_waited(const struct step *step, uint64_t *deadline, uint64_t duration)
{
    if (!*deadline)
        *deadline = step->view->now + duration;
    return has_passed(step, *deadline);
}

/* False if the frame is impossible. */
static bool take_frame(const struct step *step, const struct frame *frame)
{
    struct connection *c = step->c;

    if (frame->type == FRAME_LANE)
        return early_take_answer(step);
    if (is_unanswered(c)) {
        early_withdraw(step);
        return true;
    }
    switch (frame->type) {
    case FRAME_OFFER:
        upgrade_take_offer(step, frame->offer.tentative);
        return true;
    case FRAME_LAST:
        return ending_take_last(step, frame);
    case FRAME_SWITCH:
        return upgrade_take_switch(step, frame->switch_over.tcp_bytes);
    case FRAME_HAND_BACK:
        return hand_back_take(step, frame);
    case FRAME_STUCK:
        c->receive.is_stuck_again = c->receive.replay == REPLAY_STUCK;
        c->receive.replay = REPLAY_STUCK;
        return c->hand_back.by_peer & RECEIVING;
    case FRAME_STOPPING:
        c->receive.sender_is_stopping = true;
        return true;
    case FRAME_CONSUMED:
        c->send.peer_consumed = min_u64(frame->consumed, step->view->accepted);
        return true;
    case FRAME_REPLAYED:
        c->receive.replay = REPLAY_DONE;
        return true;
    case FRAME_RESET:
        reset_take_frame(step, frame);
        return true;
    case FRAME_RELEASE:
        return c->reset.due_at || hand_back_take_release(step, frame);
    default:
        return false;
    }
}

static void lose_window(const struct step *step, enum reason reason)
{
    struct connection *c = step->c;

    if (reason == REASON_PROTOCOL) {
        reset_distrust(step);
        return;
    }
    c->receive.window_closed = true;
    c->reset.incomplete |= connection_is_reset(c);
    hand_back(step, BOTH_DIRECTIONS, reason);
}

static void take_event(const struct step *step)
{
    const struct event *event = step->event;

    switch (event->type) {
    case EVENT_NONE:
        break;
    case EVENT_CONNECTED:
        discovery_begin(step);
        break;
    case EVENT_POSTPONED:
        discovery_postpone(step);
        break;
    case EVENT_EARLY_SEARCH:
        discovery_search_early(step);
        break;
    case EVENT_QUALIFIED:
        discovery_qualify(step, event->reason);
        break;
    case EVENT_LARGE_SEND:
        upgrade_limit_unsent(step);
        break;
    case EVENT_SHUTDOWN:
        shutdown_take_event(step);
        break;
    case EVENT_TCP_ONLY:
        discovery_stay_on_tcp(step, event->reason);
        break;
    case EVENT_HAND_BACK_NOW:
    case EVENT_EXIT:
    case EVENT_CLOSE:
    case EVENT_RESUME:
    case EVENT_ABORT:
    case EVENT_ABANDON:
        close_take_event(step);
        break;
    case EVENT_DISCONNECTED:
        discovery_forget(step);
        break;
    case EVENT_TCP_ERROR:
        reset_take_tcp_error(step);
        break;
    case EVENT_SEARCH_RESULT:
        discovery_take_result(step);
        break;
    case EVENT_SUSPICION:
        discovery_take_suspicion(step);
        break;
    case EVENT_PAIRED:
        discovery_take_lane(step);
        break;
    case EVENT_FRAME:
        if (is_working(step->c) && !take_frame(step, event->frame))
            reset_distrust(step);
        break;
    case EVENT_PEER_LOST:
        if (is_unanswered(step->c))
            early_withdraw(step);
        else if (is_working(step->c))
            peer_loss_take(step, event->loss);
        break;
    case EVENT_HAND_BACK:
        hand_back(step, BOTH_DIRECTIONS, event->reason);
        break;
    case EVENT_WINDOW_FAILED:
        lose_window(step, event->reason);
        break;
    case EVENT_COUNTED:
        if (step->c->send.state == SEND_STOPPING)
            send_begin_replay(step);
        else if (is_working(step->c))
            upgrade_take_count(step);
        break;
    case EVENT_REPLAYED:
        send_take_replay_result(step);
        break;
    case EVENT_SKIPPED:
        step->c->receive.tcp_bytes += event->count;
        break;
    case EVENT_ERROR_TAKEN:
        peer_loss_take_error(step);
        break;
    case EVENT_REFILLED:
        refill_take_result(step);
        break;
    }
}

static void check_lane(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;

    if (!connection_has_lane(c) || is_unanswered(c))
        return;
    if (!connection_take_credit(c, view->credited, view->accepted) ||
        (connection_has_window(c) && !connection_take_landed(c, view->landed)) ||
        (view->trouble == REASON_PROTOCOL && !connection_is_reset(c)))
        reset_distrust(step);
}

/*
 * A link may fail in an outage, where a replay could time out although TCP would have been idle. So
 * a sender whose bytes have all landed waits until it has new ones, or until the peer asks,
 * which one that has sent its FIN may never do.
 */
static void check_trouble(const struct step *step)
{
    const struct view *view = step->view;
    bool is_idle = step->c->send.state == SEND_FAST && view->trouble == REASON_LINK_FAILED &&
                   view->delivery == DELIVERY_DONE && view->writable && !(view->poll & TCP_ENDED);

    if (view->trouble)
        hand_back(step, is_idle ? RECEIVING : BOTH_DIRECTIONS, view->trouble);
}

static void drop_unused_lane(const struct step *step)
{
    const struct connection *c = step->c;

    if (c->send.state != SEND_BACK || c->receive.state != RECEIVE_BACK || c->reset.due_at)
        return;
    send_set_reset_on_close(step, false);
    discovery_drop_lane(step);
}

static bool awaits_result(const struct actions *actions)
{
    return actions->count && actions->list[actions->count - 1].type >= ACTION_COUNT;
}

void connection_step(struct connection *c, const struct event *event, const struct view *view,
                     struct actions *actions)
{
    /* Those that decide come before those that act, so one pass is enough. */
    static void (*const parts[])(const struct step *step) = {
        check_lane,
        take_event,
        check_lane,
        early_check,
        ending_check,
        peer_loss_check,
        reset_check,
        check_trouble,
        hand_back_check_kernel,
        departure_check_reader,
        activity_check,
        unseen_check,
        close_check,
        hand_back_advance,
        upgrade_advance,
        send_advance,
        receive_advance,
        departure_advance,
        reset_advance,
        shutdown_advance,
        drop_unused_lane,
        close_advance,
        discovery_advance,
        upgrade_review_limit,
    };
    struct step step = {c, event, view, actions};

    actions->count = 0;
    actions->timer = FOREVER;
    for (size_t i = 0; i < COUNT_OF(parts) && !awaits_result(actions); i++)
        parts[i](&step);
}
