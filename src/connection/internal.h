/* What the files of the state machine share. Each file owns one state, or one concern. */
#pragma once

#include <errno.h>

#include "connection/step.h"
#include "protocol/mark.h"
#include "util/clock.h"

#define TCP_FAILED (POLLERR | POLLHUP)
#define TCP_ENDED (POLLRDHUP | TCP_FAILED)

/* One call of connection_step. */
struct step {
    struct connection *c;
    const struct event *event;
    const struct view *view;
    struct actions *actions;
};

void emit(const struct step *step, enum action_type type, uint64_t value);
void emit_frame(const struct step *step, const struct frame *frame);
void set_timer(const struct step *step, uint64_t time);

/* Whether `time` has come. If not, it sets the timer. */
bool has_passed(const struct step *step, uint64_t time);

/* The same for a wait that begins with the first call, which stores its end in `*deadline`. */
bool has_waited(const struct step *step, uint64_t *deadline, uint64_t duration);

/* For a change that raises no event. */
INLINE void poll_again(const struct step *step)
{
    set_timer(step, step->view->now + POLL_PERIOD);
}

INLINE uint64_t consumed(const struct connection *c)
{
    return load_relaxed(&c->receive.consumed);
}

/* Whether the program reads no more through Shunt, so that the window is no use to it. */
INLINE bool is_leaving(const struct connection *c)
{
    return c->close.state != CLOSE_OPEN;
}

/* Whether somebody may read on from the kernel's socket once this end has left. */
INLINE bool has_successor(const struct step *step)
{
    enum close_state state = step->c->close.state;

    return state == CLOSE_HANDING_BACK ||
           (step->view->shared && (state == CLOSE_EXITING || state == CLOSE_FINISHING));
}

/* How far the peer is known to have consumed the backlog. */
INLINE uint64_t taken_by_peer(const struct connection *c)
{
    return max_u64(load_relaxed(&c->send.credited), c->send.peer_consumed);
}

INLINE bool is_working(const struct connection *c)
{
    return connection_has_lane(c) && !connection_is_reset(c);
}

/* discovery.c */
void discovery_begin(const struct step *step);
void discovery_postpone(const struct step *step);
void discovery_search_early(const struct step *step);
void discovery_qualify(const struct step *step, enum reason obstacle);
void discovery_take_result(const struct step *step);
void discovery_take_suspicion(const struct step *step);
void discovery_take_lane(const struct step *step);
void discovery_stay_on_tcp(const struct step *step, enum reason reason);
void discovery_drop_lane(const struct step *step);
void discovery_forget(const struct step *step);
void discovery_advance(const struct step *step);

/* upgrade.c */
void upgrade_take_offer(const struct step *step, bool tentative);
bool upgrade_take_switch(const struct step *step, uint64_t tcp_bytes);
void upgrade_take_count(const struct step *step);
void upgrade_limit_unsent(const struct step *step);
void upgrade_review_limit(const struct step *step);
void upgrade_advance(const struct step *step);

/* early.c */
void early_begin(const struct step *step);
bool early_take_answer(const struct step *step);
void early_withdraw(const struct step *step);
void early_check(const struct step *step);

/* activity.c */
void activity_check(const struct step *step);
bool activity_tell_consumed(const struct step *step); /* false if the peer knows already */

/* unseen.c */
void unseen_check(const struct step *step);

/* departure.c */
bool departure_sees_sender_stop(const struct connection *c, const struct view *view);
bool departure_mark_leaving(const struct step *step); /* true if another step must look first */
void departure_advance(const struct step *step);
void departure_check_reader(const struct step *step);
void departure_warn_reader(const struct step *step);
bool departure_may_be_unheard(const struct step *step);

/* refill.c. The second returns whether the socket is to be refilled, now or later. */
void refill_after_end(const struct step *step, uint64_t tcp_position);
bool refill_after_reset(const struct step *step);
void refill_take_result(const struct step *step);

/* ending.c */
bool ending_awaits_reader(const struct step *step);
bool ending_take_last(const struct step *step, const struct frame *frame);
void ending_check(const struct step *step);

/* hand_back.c */
void hand_back(const struct step *step, unsigned directions, enum reason reason);
bool hand_back_take(const struct step *step, const struct frame *frame);
bool hand_back_take_release(const struct step *step, const struct frame *frame);
bool hand_back_has_unexplained_event(const struct step *step);
void hand_back_check_kernel(const struct step *step);
void hand_back_advance(const struct step *step);

/* send.c */
void send_enter(const struct step *step, enum send_state state);
void send_begin_replay(const struct step *step);
void send_take_replay_result(const struct step *step);
void send_set_reset_on_close(const struct step *step, bool on);
void send_set_mark(const struct step *step, uint64_t mark);
bool send_has_landed(const struct step *step);
void send_advance(const struct step *step);

/* receive.c */
void receive_enter(const struct step *step, enum receive_state state);
uint64_t receive_tcp_reach(const struct connection *c, const struct view *view);
void receive_make_room(const struct step *step);
void receive_advance(const struct step *step);

/* reset.c */
void reset(const struct step *step, enum reason reason, int error);
void reset_quietly(const struct step *step, int error, bool incomplete);
void reset_distrust(const struct step *step);
void reset_take_frame(const struct step *step, const struct frame *frame);
void reset_take_tcp_error(const struct step *step);
void reset_check(const struct step *step);
void reset_kernel(const struct step *step);
void reset_advance(const struct step *step);

/* peer_loss.c */
void peer_loss_take(const struct step *step, enum peer_loss loss);
void peer_loss_take_error(const struct step *step);
void peer_loss_check(const struct step *step);
void peer_loss_cut_replay(const struct step *step);

/* close.c */
void close_take_event(const struct step *step);
void close_check(const struct step *step);
void close_advance(const struct step *step);

/* shutdown.c */
void shutdown_take_event(const struct step *step);
void shutdown_advance(const struct step *step);
