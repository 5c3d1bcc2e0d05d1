/* All that can happen next in a world, and the promises that hold between any two moves. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#include "run.h"

#define FIRST_REST (100 * MILLISECONDS)
#define LONGEST_OUTAGE (10000 * SECONDS)
#define LONGEST_REST (4000 * SECONDS)

static uint64_t next_timer(void)
{
    uint64_t time = FOREVER;

    FOR_EACH_SIDE(side)
        if (!world.ends[side].stopped)
            time = min_u64(time,
                           world.ends[side].leaving == LEAVING_EXIT ? 0 : world.ends[side].timer);
    return time;
}

static bool can_wait(enum side side)
{
    bool is_held_up = world.outage;

    FOR_EACH_SIDE(each)
        is_held_up |= world.ends[each].stopped || world.programs[each].slow;
    return side == SIDE_A && next_timer() != FOREVER && (!is_held_up || world.now < LONGEST_OUTAGE);
}

/* Timers may run late, and a short one that repeats would otherwise take thousands of moves. */
static void wait(enum side side)
{
    world.rest = world.rest ? min_u64(8 * world.rest, LONGEST_REST) : FIRST_REST;
    world.now = max_u64(next_timer(), world.now + world.rest);
    if (world.now > 100000 * SECONDS)
        fail(side, "waits for ever");
    FOR_EACH_SIDE(each)
        world.ends[each].exit_check_due = world.ends[each].leaving == LEAVING_EXIT;
}

static bool can_wake(enum side side)
{
    return world.programs[side].slow;
}

static void wake(enum side side)
{
    trace(side, "begins to read");
    world.programs[side].slow = false;
    world.programs[side].was_slow = true;
}

enum kind { PROGRAM, SYSTEM, AT_REST, FAULT };

static const struct {
    enum kind kind;
    bool (*can)(enum side side);
    void (*make)(enum side side);
} moves[] = {
    {SYSTEM, end_can_continue, end_continue},
    {PROGRAM, program_can_write, program_write},
    {PROGRAM, program_can_read, program_read},
    {PROGRAM, program_can_finish, program_finish},
    {SYSTEM, child_can_close, child_close},
    {SYSTEM, end_can_tick, end_tick},
    {SYSTEM, end_can_leave_kernel, end_leave_kernel},
    {SYSTEM, end_can_check_exit, end_check_exit},
    {SYSTEM, peer_can_meet, peer_meet},
    {SYSTEM, peer_can_propose, peer_propose},
    {SYSTEM, peer_can_take_proposal, peer_take_proposal},
    {SYSTEM, stranger_can_act, stranger_act},
    {SYSTEM, peer_can_hear, peer_hear},
    {SYSTEM, peer_can_notice_cut, peer_notice_cut},
    {SYSTEM, peer_can_resume, peer_resume},
    {SYSTEM, tcp_can_deliver, tcp_deliver},
    {SYSTEM, tcp_can_time_out, tcp_time_out},
    {SYSTEM, lane_can_land, lane_land},
    {SYSTEM, lane_can_credit, lane_credit},
    {SYSTEM, lane_can_fail, lane_fail},
    {AT_REST, peer_can_miss, peer_miss},
    {AT_REST, can_wait, wait},
    {AT_REST, can_wake, wake},
    {AT_REST, outage_can_end, outage_end},
    {AT_REST, stop_can_end, stop_end},
    {FAULT, fault_can_strike, fault_strike},
};

_Static_assert(COUNT_OF(moves) * SIDES <= MOVES_MAX, "every move has a number");

unsigned moves_possible(uint8_t possible[MOVES_MAX])
{
    unsigned count = 0;
    bool at_rest = true;

    for (unsigned move = 0; move < COUNT_OF(moves) * SIDES; move++) {
        enum kind kind = moves[move / SIDES].kind;

        if ((kind == AT_REST && !at_rest) || (kind == FAULT && !count) ||
            !moves[move / SIDES].can(move % SIDES))
            continue;
        possible[count++] = move;
        at_rest &= kind >= AT_REST;
    }
    return count;
}

bool move_is_fault(unsigned move)
{
    return move / SIDES < COUNT_OF(moves) && moves[move / SIDES].kind == FAULT;
}

static bool is_shut(enum side sender)
{
    return world.programs[sender].ended_stream || world.programs[other(sender)].shut_read;
}

void move_make(unsigned move)
{
    if (moves[move / SIDES].kind == PROGRAM)
        world.rest = 0;
    moves[move / SIDES].make(move % SIDES);
    FOR_EACH_SIDE(side) {
        program_judge_readiness(side);
        judge_withdrawal(side);
    }
    /* Nobody listens to a plain socket, and worlds that differ only in that should be equal. */
    FOR_EACH_SIDE(side)
        world.tcp[side].event &= !connection_is_plain(&world.ends[side].connection);
    world.withdrawn |=
        world.ends[SIDE_A].has_proposed && !connection_has_lane(&world.ends[SIDE_A].connection);
    FOR_EACH_SIDE(side)
        world.has_stalled |= world.ends[side].connection.activity.stalled_since &&
                             world.now > world.ends[side].connection.activity.stalled_since;
    FOR_EACH_SIDE(side)
        world.has_stalled |= world.ends[side].connection.unseen.state;
    if (world.faults_struck || world.programs[SIDE_A].left || world.programs[SIDE_B].left)
        return;
    FOR_EACH_SIDE(side)
        if (world.ends[side].connection.hand_back.wanted & SENDING && !is_shut(side) &&
            !world.withdrawn && !world.has_stalled)
            fail(side, "hands back a direction that nothing has ended");
}

void judge_the_end(void)
{
    FOR_EACH_SIDE(side) {
        if (!world.programs[side].left)
            fail(side, "hangs, with %s", world.programs[side].done_writing ? "reading" : "writing");
        if (!world.tcp[side].closed)
            fail(side, "never closes the kernel's socket");
        if (world.ends[side].findable && !world.ends[side].bypassed)
            fail(side, "never releases its search");
    }
}

/* Each is true of an end `c`, whose peer is `peer`, at some time. */
#define STAGES(X)                                                                                  \
    X("a window in use", c->receive.consumed)                                                      \
    X("a replay", c->send.state == SEND_REPLAYING)                                                 \
    X("crossed hand-backs", c->hand_back.announced && peer->hand_back.announced &&                 \
                                !c->hand_back.by_peer && !peer->hand_back.by_peer)                 \
    X("a stuck replay", c->receive.replay >= REPLAY_STUCK)                                         \
    X("a stalled reader", c->hand_back.reason == REASON_UNREAD)                                    \
    X("two ends that write before they read", c->hand_back.reason == REASON_BOTH_WRITING)          \
    X("a reader that seemed to wait unseen", c->unseen.reactions)                                  \
    X("a refill", world.tcp[side].refilled)                                                        \
    X("a reader that left while its sender was stopped",                                           \
      world.ends[side].bypassed &&world.ends[other(side)].stopped &&                               \
          peer->send.state == SEND_FAST)                                                           \
    X("a death on RDMA, with no error allowed",                                                    \
      !world.shares_memory && world.faults_struck & 1U << FAULT_KILL && !world.excused)            \
    X("a reset", connection_is_reset(c))                                                           \
    X("a reset that waits for its last bytes", c->close.state == CLOSE_ABORTING)                   \
    X("one direction fast after the other has ended",                                              \
      c->send.state == SEND_FAST && c->receive.state == RECEIVE_BACK)                              \
    X("an upgrade after a half close",                                                             \
      c->send.state == SEND_OFFERED && world.tcp[side].fin_arrived)                                \
    X("a second upgrade", c->discovery.history == UPGRADED_EARLIER)                                \
    X("a time-out while receiving fast", c->reset.error == ETIMEDOUT)                              \
    X("a replay after an outage, with no error allowed",                                           \
      world.faults_struck & 1U << FAULT_OUTAGE && !world.outage && !world.excused &&               \
          c->receive.state == RECEIVE_DRAINING)                                                    \
    X("a switch on a tentative offer", c->send.tentative && c->send.state == SEND_FAST)            \
    X("a replay for a withdrawn offer",                                                            \
      c->send.tentative && c->send.state == SEND_REPLAYING && !connection_has_lane(peer))          \
    X("an ending that needed no replay", c->send.replay_at && c->send.state == SEND_BACK &&        \
                                             c->send.tcp_bytes == world.lanes[side].switched_at)   \
    X("a search that failed", c->discovery.state == DISCOVERY_WAITING)                             \
    X("no error allowed", !world.excused && world.tcp[side].closed && world.tcp[other(side)].closed)

#define NAME(name, condition) name,
#define FAULT_NAME(id, name) name,
static const char *const names[] = {FAULTS(FAULT_NAME) STAGES(NAME)};
static uint64_t times_seen[COUNT_OF(names)];

void coverage_note(uint64_t *seen)
{
    *seen |= world.faults_struck;
    FOR_EACH_SIDE(side) {
        const struct connection *c = &world.ends[side].connection;
        const struct connection *peer = &world.ends[other(side)].connection;
        unsigned bit = FAULT_KINDS;

#define NOTE(name, condition) *seen |= (uint64_t)(bool)(condition) << bit++;
        STAGES(NOTE)
    }
}

void coverage_add(uint64_t seen)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        times_seen[i] += seen >> i & 1;
}

void coverage_print(void)
{
    for (size_t i = 0; i < COUNT_OF(names); i++)
        printf("%9lu with %s\n", (unsigned long)times_seen[i], names[i]);
}

void world_start(unsigned after)
{
    world.now = SECONDS;
    FOR_EACH_SIDE(side) {
        struct end *end = &world.ends[side];

        end->timer = FOREVER;
        trace(side, "sends %u, with habit %d%s", world.programs[side].planned,
              world.programs[side].habit, world.programs[side].slow ? ", and reads late" : "");
        end_step(side, EVENT_CONNECTED, .count = after);
        if (!after)
            end_step(side, EVENT_QUALIFIED);
    }
}

void world_upgrade(void)
{
    for (unsigned move = 0; move < COUNT_OF(moves) * SIDES; move++) {
        if (moves[move / SIDES].kind == SYSTEM && moves[move / SIDES].can(move % SIDES)) {
            move_make(move);
            move = UINT_MAX;
        }
    }
}

void programs_choose(void)
{
    FOR_EACH_SIDE(side)
        world.programs[side].habit = choose(HABITS);
    if (world.programs[SIDE_A].habit == HABIT_AWAIT_END &&
        world.programs[SIDE_B].habit == HABIT_AWAIT_END)
        world.programs[SIDE_B].habit = HABIT_COUNT;
}
