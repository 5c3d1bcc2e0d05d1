/* When to search for the other end, when to try again, and when to stop. */
#include "connection/internal.h"

/* With SHUNT_AFTER=0 the other end may not have accepted yet, and no traffic prompts a retry. */
enum { IDLE_ATTEMPTS_MAX = 10 };

/* About what the kernel takes from a sender before its reader has begun. */
#define RESTARTING_BYTES (2 * MIB)

/* After this much traffic on TCP, a search is worth the risk that it comes to nothing. */
#define POSTPONED_BYTES (8 * MIB)

static void enter(struct connection *c, enum discovery_state state)
{
    c->discovery.state = state;
    c->discovery.answer_due = 0;
    if (state >= DISCOVERY_PAIRED)
        c->discovery.retry_at = 0;
    if (state == DISCOVERY_GIVEN_UP) {
        c->discovery.next_calls = c->discovery.next_bytes = UINT64_MAX;
        c->discovery.wait_until = 0;
    }
}

static bool is_looking(const struct connection *c)
{
    return c->discovery.state >= DISCOVERY_DUE && c->discovery.state <= DISCOVERY_WAITING;
}

static bool cannot_upgrade(const struct connection *c)
{
    return c->tcp_only || c->close.state == CLOSE_CLOSED || connection_is_reset(c);
}

static bool means_unfound(enum reason reason)
{
    return reason == REASON_SEARCHING || reason == REASON_NO_PEER || reason == REASON_UDP_BLOCKED ||
           reason == REASON_CONTROL_BLOCKED;
}

bool connection_wants_lane(const struct connection *c)
{
    return is_looking(c) && !cannot_upgrade(c);
}

void discovery_begin(const struct step *step)
{
    struct connection *c = step->c;

    if (!c->tcp_only)
        c->tcp_only = step->event->reason;
    c->reason = c->tcp_only ? c->tcp_only : REASON_SHORT;
    if (c->discovery.state == DISCOVERY_GIVEN_UP)
        enter(c, DISCOVERY_IDLE);
    c->discovery.next_calls = step->event->time ? 0 : step->event->count;
    c->discovery.next_bytes = LARGE_TRANSFER;
    c->discovery.wait_until = step->event->time;
}

void discovery_postpone(const struct step *step)
{
    struct connection *c = step->c;
    uint64_t bytes = step->event->count * POSTPONED_BYTES;

    if (step->event->reason && c->reason == REASON_SHORT)
        c->reason = step->event->reason;
    c->discovery.next_calls = max_u64(c->discovery.next_calls, bytes / WORTH_OF_A_CALL);
    c->discovery.next_bytes = max_u64(c->discovery.next_bytes, bytes);
}

void discovery_search_early(const struct step *step)
{
    if (step->c->discovery.state == DISCOVERY_IDLE)
        enter(step->c, DISCOVERY_SEARCHING);
}

void discovery_qualify(const struct step *step, enum reason obstacle)
{
    struct connection *c = step->c;
    enum discovery_state state = c->discovery.state;
    /* A stream's reader qualifies late, and should not have to wait long for the next hello. */
    bool restarts = state == DISCOVERY_SEARCHING && means_unfound(c->reason) &&
                    c->discovery.bytes >= RESTARTING_BYTES;

    if (state == DISCOVERY_STOPPING || state == DISCOVERY_GIVEN_UP)
        return;
    /* Both ends pass these byte counts at about the same time, so their attempts meet. */
    c->discovery.next_bytes = round_up_to_power_of_two(c->discovery.bytes + 1);
    c->discovery.next_calls = max_u64(2 * c->discovery.calls, 1);
    if ((state != DISCOVERY_IDLE && state != DISCOVERY_WAITING && !restarts) ||
        c->discovery.retry_at)
        return;
    if (obstacle) {
        c->reason = obstacle;
        c->discovery.wait_until = 0;
    } else {
        if (c->reason == REASON_SHORT)
            c->reason = REASON_SEARCHING;
        enter(c, DISCOVERY_DUE);
    }
}

/* A peer that has sent its FIN has often closed as well, so one attempt is all that it gets. */
static bool retries_at_once(const struct step *step, enum reason reason)
{
    struct connection *c = step->c;

    return means_unfound(reason) && !(step->view->poll & TCP_ENDED) &&
           (c->discovery.wait_until ||
            (!c->discovery.calls && ++c->discovery.idle_attempts < IDLE_ATTEMPTS_MAX));
}

/* Trouble that may pass is tried again after a pause, at the first call that follows it. */
static void pause_after(const struct step *step, enum reason reason)
{
    struct connection *c = step->c;
    /* An early proposal that was withdrawn has only come at a bad moment. */
    bool has_lost_lane = c->discovery.history && c->reason != REASON_ENDED && !c->send.tentative;

    if (reason == REASON_UNSEEN_IO && c->discovery.retry_at)
        return;
    if (reason == REASON_UNREAD) {
        /* A program that was only busy has cured itself. This just lets unseen.c judge it first. */
        c->discovery.retry_at = step->view->now + 2 * SCHEDULING_TIME;
    } else if (reason_may_pass(reason) || has_lost_lane) {
        c->discovery.retry_pause =
            min_u64(max_u64(2 * c->discovery.retry_pause, FIRST_PAUSE), LONGEST_PAUSE);
        c->discovery.retry_at = step->view->now + c->discovery.retry_pause;
    }
    c->discovery.wait_until = 0;
}

/* The steps do not double, so that a stream which starts late is soon seen. */
static void postpone_for_link(struct connection *c)
{
    c->discovery.next_calls = max_u64(c->discovery.next_calls, WORTH_OF_A_LINK / WORTH_OF_A_CALL);
    c->discovery.next_bytes = (c->discovery.bytes / WORTH_OF_A_LINK + 1) * WORTH_OF_A_LINK;
}

void discovery_take_result(const struct step *step)
{
    struct connection *c = step->c;
    enum reason reason = step->event->reason;

    if (!connection_wants_lane(c))
        return;
    if (reason == REASON_UPGRADING) {
        enter(c, DISCOVERY_SEARCHING);
    } else if (retries_at_once(step, reason)) {
        c->discovery.retry_at = step->view->now + SCHEDULING_TIME;
        enter(c, DISCOVERY_DUE);
    } else {
        pause_after(step, reason);
        if (reason == REASON_MANY_PEERS)
            postpone_for_link(c);
        /* Two ends that retry at the same pace might otherwise miss each other for ever. */
        if (step->event->done && means_unfound(reason) && c->discovery.retry_at &&
            c->reason != REASON_PEER)
            c->discovery.retry_at = step->view->now + RETRY_PAUSE;
        enter(c, DISCOVERY_WAITING);
    }
    /* Why it left the fast path says more than that it has not got back. */
    if (!c->discovery.history || (!means_unfound(reason) && reason != REASON_UPGRADING))
        c->reason = reason;
}

/* An attempt takes a second to fail, and many connections end sooner. */
void discovery_take_suspicion(const struct step *step)
{
    struct connection *c = step->c;
    enum reason reason = step->event->reason;

    if (c->discovery.history || c->reason == REASON_UPGRADING || !connection_wants_lane(c))
        return;
    if (reason != REASON_NO_PEER || c->reason == REASON_SEARCHING)
        c->reason = reason;
}

void discovery_take_lane(const struct step *step)
{
    struct connection *c = step->c;

    if (step->event->reason) {
        if (connection_wants_lane(c))
            c->reason = step->event->reason;
        enter(c, DISCOVERY_STOPPING);
        return;
    }
    c->send = (__typeof__(c->send)){.tcp_bytes = c->send.tcp_bytes};
    c->receive = (__typeof__(c->receive)){.tcp_bytes = c->receive.tcp_bytes};
    c->activity = (__typeof__(c->activity)){0};
    c->unseen = (__typeof__(c->unseen)){.reactions = c->unseen.reactions};
    c->hand_back = (__typeof__(c->hand_back)){0};
    if (c->discovery.history)
        c->discovery.history = UPGRADED_EARLIER;
    enter(c, DISCOVERY_PAIRED);
    if (step->event->tentative)
        early_begin(step);
    hand_back(step, c->close.shut_wanted, REASON_ENDED);
}

void discovery_stay_on_tcp(const struct step *step, enum reason reason)
{
    struct connection *c = step->c;
    bool has_ended = c->hand_back.wanted == BOTH_DIRECTIONS && c->reason == REASON_ENDED &&
                     c->discovery.history == UPGRADED_ON_LAST_LANE;

    if (!c->tcp_only)
        c->tcp_only = reason;
    if (!has_ended)
        c->reason = c->tcp_only;
    hand_back(step, BOTH_DIRECTIONS, reason);
}

void discovery_drop_lane(const struct step *step)
{
    struct connection *c = step->c;

    if (!connection_is_reset(c) || is_leaving(c)) {
        send_enter(step, SEND_TCP);
        receive_enter(step, RECEIVE_TCP);
    }
    c->receive.window_closed = true;
    c->discovery.wait_until = 0;
    if (connection_has_lane(c))
        enter(c, DISCOVERY_STOPPING);
}

void discovery_forget(const struct step *step)
{
    struct connection *c = step->c;
    bool released = connection_is_released(c);

    if (connection_limits_unsent(c))
        emit(step, ACTION_LIMIT_UNSENT, false);
    *c = (struct connection){.tcp_only = c->tcp_only,
                             .reason = c->tcp_only ? c->tcp_only : REASON_SHORT,
                             .discovery = {.next_calls = UINT64_MAX, .next_bytes = UINT64_MAX}};
    enter(c, released ? DISCOVERY_IDLE : DISCOVERY_STOPPING);
}

/* An ending at the wrong moment is no sign that the other end lacks Shunt. */
static void search(const struct step *step)
{
    struct connection *c = step->c;
    bool over = step->view->phase == TCP_PHASE_OVER;

    if (c->reason == REASON_SEARCHING && (over || step->view->poll & POLLRDHUP))
        c->reason = c->discovery.bytes >= LARGE_TRANSFER ? REASON_ENDED : REASON_SHORT;
    emit(step, over ? ACTION_RELEASE : ACTION_SEARCH, REASON_ENDED);
    enter(c, over ? DISCOVERY_GIVEN_UP : DISCOVERY_SEARCHING);
}

/* After a reset, the peer needs no frame to know how things stand. */
static void release(const struct step *step)
{
    struct connection *c = step->c;
    enum reason reason = c->close.state == CLOSE_CLOSED ? REASON_ENDED : c->reason;

    c->hand_back.announced = 0;
    emit(step, ACTION_RELEASE, c->reset.done || connection_is_reset(c) ? REASON_PEER_DIED : reason);
    enter(c, cannot_upgrade(c) ? DISCOVERY_GIVEN_UP : DISCOVERY_IDLE);
    /* If it has been connected anew meanwhile, it may qualify without a call. */
    if (!c->discovery.next_calls)
        discovery_qualify(step, REASON_NONE);
    else if (!cannot_upgrade(c))
        pause_after(step, c->reason);
}

static bool is_timer(const struct step *step)
{
    if (!step->view->is_timer)
        set_timer(step, step->view->now);
    return step->view->is_timer;
}

/* The peer's answer to a close is about to wake the service thread, so the close need not. */
static bool may_release(const struct step *step)
{
    const struct connection *c = step->c;
    bool awaits_answer = c->close.state == CLOSE_CLOSED && c->hand_back.announced &&
                         !(c->hand_back.by_peer & RECEIVING) && step->event->type != EVENT_FRAME;

    if (!awaits_answer || step->view->is_timer)
        return is_timer(step);
    set_timer(step, step->view->now + SCHEDULING_TIME);
    return false;
}

static void check_deadlines(const struct step *step)
{
    struct connection *c = step->c;
    bool settled = c->send.state > SEND_OFFERED && c->receive.state != RECEIVE_TCP;

    if (c->discovery.wait_until && c->discovery.state != DISCOVERY_IDLE &&
        (settled || has_passed(step, c->discovery.wait_until)))
        c->discovery.wait_until = 0;
    if (c->discovery.retry_at && has_passed(step, c->discovery.retry_at)) {
        c->discovery.retry_at = 0;
        if (c->discovery.state == DISCOVERY_WAITING || c->discovery.state == DISCOVERY_IDLE)
            c->discovery.next_calls = 1;
    }
}

void discovery_advance(const struct step *step)
{
    struct connection *c = step->c;
    bool was_due = c->discovery.state == DISCOVERY_DUE;

    /* A peer that was paired with a process which has silently gone would have to assume loss. */
    if (cannot_upgrade(c) && c->discovery.state == DISCOVERY_IDLE)
        enter(c, DISCOVERY_GIVEN_UP);
    else if ((cannot_upgrade(c) || step->event->type == EVENT_EXIT) && is_looking(c))
        enter(c, DISCOVERY_STOPPING);
    if (c->discovery.state == DISCOVERY_STOPPING && !step->view->lane_in_use && may_release(step))
        release(step);
    check_deadlines(step);
    if (c->discovery.state != DISCOVERY_DUE || c->discovery.retry_at || !is_timer(step))
        return;
    /* The view has the phase only if a search was due. A connect that ends raises an event. */
    if (!was_due)
        set_timer(step, step->view->now);
    else if (step->view->phase != TCP_PHASE_CONNECTING)
        search(step);
}

enum reason connection_counted_reason(const struct connection *c)
{
    bool ended = c->reason == REASON_ENDED || c->reason == REASON_PEER_DIED;

    return ended && c->discovery.history == UPGRADED_ON_LAST_LANE ? REASON_NONE : c->reason;
}
