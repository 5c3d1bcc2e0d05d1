/*
 * Accepted bytes must outlive their sender, and must not wait for their reader. So a connection is
 * reviewed a few times a second, for as long as it is in use on RDMA or its backlog is full.
 *
 * - If the reader has stalled, the connection hands back. The kernel's buffers then take what they
 *   would have taken on TCP.
 * - If it has gone quiet on RDMA, reset on close is lifted and the peer is told how much was read.
 * A death then ends the connection as it would on TCP.
 */
#include "connection/internal.h"

static bool waits_for_reader(const struct step *step)
{
    const struct view *view = step->view;

    /* Writes that are not acknowledged are the link's trouble, which it reports itself. */
    return step->c->send.state == SEND_FAST && view->delivery != DELIVERY_UNDER_WAY &&
           (view->delivery != DELIVERY_DONE || !view->writable);
}

static void tell_consumed(const struct step *step)
{
    step->c->activity.told = consumed(step->c);
    emit_frame(step, &(struct frame){.type = FRAME_CONSUMED, .consumed = consumed(step->c)});
}

/* A peer is slow to take writes that nobody waits for, but any frame makes it look at once. */
static void restart_stall_clock(const struct step *step)
{
    bool is_held_up = step->view->delivery == DELIVERY_HELD_UP;

    step->c->activity.stalled_since = is_held_up && !step->view->is_timer ? 0 : step->view->now;
    if (is_held_up && step->view->is_timer)
        tell_consumed(step);
}

static void check_stall(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;
    uint64_t progress = view->credited + view->accepted - view->unsent;
    bool both_write = !view->writable && connection_window_bytes(c) &&
                      view->now >= c->activity.used_at + REVIEW_PERIOD;
    uint64_t patience =
        both_write || view->delivery != DELIVERY_DONE ? REVIEW_PERIOD : BUSY_READER_TIME;

    if (!waits_for_reader(step))
        c->activity.stalled_since = 0;
    else if (!c->activity.stalled_since || progress != c->activity.progress)
        restart_stall_clock(step);
    else if (view->now >= c->activity.stalled_since + patience)
        hand_back(step, BOTH_DIRECTIONS, both_write ? REASON_BOTH_WRITING : REASON_UNREAD);
    c->activity.progress = progress;
}

bool activity_tell_consumed(const struct step *step)
{
    if (consumed(step->c) == step->c->activity.told)
        return false;
    tell_consumed(step);
    return true;
}

static void check_quiet(const struct step *step)
{
    struct connection *c = step->c;

    if (!c->activity.is_active || step->view->now < c->activity.used_at + REVIEW_PERIOD ||
        (c->send.state == SEND_FAST && !send_has_landed(step)))
        return;
    c->activity.is_active = false;
    activity_tell_consumed(step);
}

void activity_check(const struct step *step)
{
    struct connection *c = step->c;
    const struct view *view = step->view;
    uint64_t traffic = view->accepted + consumed(c);

    if (!is_working(c) || is_unanswered(c))
        return;
    if (traffic != c->activity.traffic) {
        c->activity.traffic = traffic;
        c->activity.used_at = view->now;
        c->activity.is_active = !view->outlives_sender;
    }
    if (c->hand_back.wanted == BOTH_DIRECTIONS)
        return;
    check_stall(step);
    check_quiet(step);
    if (c->activity.is_active || (c->send.state == SEND_FAST && !view->writable))
        set_timer(step, view->now + REVIEW_PERIOD);
}
