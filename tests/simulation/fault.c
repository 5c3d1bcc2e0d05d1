#include "protocol/mark.h"
#include "world.h"

static struct end *const ends = world.ends;
static struct program *const programs = world.programs;
static struct tcp *const tcp = world.tcp;

static bool is_running(enum side side)
{
    return end_is_free(side) && !programs[side].left && !ends[side].leaving &&
           !ends[side].bypassed && ends[side].has_pairing;
}

/* Nobody can know of an unseen write that is still on its way when its writer dies. */
static bool can_die(enum side side)
{
    return !ends[side].gone && !ends[side].bypassed &&
           (ends[other(side)].has_pairing || (world.withdrawn && ends[side].has_pairing)) &&
           !(world.faults_struck & 1U << FAULT_UNSEEN_IO &&
             tcp[side].written > tcp[other(side)].arrived);
}

static bool is_safe_on_rdma(enum side side)
{
    const struct end *end = &ends[side];
    const struct connection *c = &end->connection;
    bool is_quiet = c->send.state == SEND_FAST && c->activity.traffic && !c->activity.is_active &&
                    !end->leaving && !c->send.tentative;

    return !end->locked && (is_quiet || end->is_safe) && !world.cut && !world.outage &&
           !world.link_lost;
}

static bool can_strike(enum fault fault, enum side side)
{
    const struct connection *c = &ends[side].connection;

    if (!(world.faults_allowed & 1U << fault))
        return false;
    switch (fault) {
    case FAULT_HAND_BACK:
        return is_running(side) && c->send.state == SEND_FAST;
    case FAULT_LINK_LOSS:
        return !world.shares_memory && !world.link_lost && ends[side].has_pairing;
    case FAULT_FORK:
        return is_running(side) && !ends[side].shared;
    case FAULT_STOP:
        return !ends[side].gone && ends[side].has_pairing && !ends[side].stopped;
    case FAULT_KILL:
        return can_die(side) && (!world.kills_when_safe || is_safe_on_rdma(side)) &&
               (!world.kills_after_close || tcp[side].resets_on_close);
    case FAULT_VANISH:
        return can_die(side) && !world.shares_memory;
    case FAULT_OUTAGE:
    case FAULT_CUT:
        return !world.shares_memory && !world.outage && ends[side].has_pairing;
    case FAULT_UNMAPPABLE:
        return world.shares_memory && is_running(side) && connection_has_window(c);
    case FAULT_UNSEEN_IO:
        return is_running(side) && c->send.state == SEND_FAST &&
               ends[other(side)].connection.receive.state == RECEIVE_FAST;
    case FAULT_DELAY:
        return !ends[side].gone && ends[side].has_pairing &&
               (ends[side].timer != FOREVER || ends[side].leaving);
    default:
        return is_running(side);
    }
}

bool fault_can_strike(enum side side)
{
    for (enum fault fault = 0; world.faults_left && fault < FAULT_KINDS; fault++)
        if (can_strike(fault, side))
            return true;
    return false;
}

static bool has_skipped_ahead(enum side side)
{
    const struct connection *c = &ends[side].connection;

    return c->receive.state == RECEIVE_DRAINING && c->receive.replay_from + c->receive.tcp_bytes >
                                                       c->receive.switch_at + c->receive.consumed;
}

/* What can keep an end from giving the kernel's socket all that it should have. */
void judge_leaving(enum side side)
{
    const struct connection *c = &ends[side].connection;

    if (c->close.deadlock_at && world.now >= c->close.deadlock_at && ends[other(side)].leaving &&
        (!world.buffers_grow || world.faults_struck & SLOW_FAULTS))
        excuse(side, "both ends are leaving, and neither has room for the other's replay");
    /* It has left an empty window, and cannot know of a byte that is still on its way. */
    if (ends[side].leaving && programs[other(side)].unseen_at &&
        tcp[other(side)].written > tcp[side].arrived)
        programs[other(side)].unseen_at = UINT64_MAX;
    if (c->receive.leave_at && world.now >= c->receive.leave_at &&
        (has_skipped_ahead(side) || ends[other(side)].gone) && !(tcp_poll(side) & POLLRDHUP))
        excuse(side, "its window has the only copy, and no FIN comes");
}

/* A window that cannot be read may hold the only copy, or come to. */
void judge_lost_window(enum side side)
{
    const struct connection *c = &ends[side].connection;

    if (ends[other(side)].gone || ends[other(side)].connection.send.replay == REPLAY_STUCK ||
        c->receive.replay == REPLAY_STUCK || has_skipped_ahead(side))
        excuse(side, "it loses a window that may hold the only copy");
}

/* A kill seldom strikes at just this moment, so what it would do is judged without one. */
void judge_withdrawal(enum side side)
{
    const struct connection *c = &ends[side].connection;
    const struct connection *reader = &ends[other(side)].connection;

    if (c->send.state != SEND_FAST || !c->send.tentative || !world.lanes[side].accepted ||
        ends[side].gone || ends[side].locked || !connection_receives_on_tcp(reader))
        return;
    if (!tcp[side].resets_on_close)
        fail(side, "would end cleanly if it died, with bytes in a window that nobody reads");
    if (world.shares_memory && reader->reason == REASON_NO_PEER && !ends[other(side)].leaving)
        fail(side, "has bytes in a window whose offer was withdrawn only for being late");
}

static bool has_frame_coming(enum side side, enum frame_type type)
{
    for (unsigned i = 0; i < ends[side].frame_count; i++)
        if (ends[side].frames[i].type == type)
            return true;
    return false;
}

static void kill_side(enum side side, bool vanishes)
{
    const struct connection *reader = &ends[other(side)].connection;
    const struct lane *lane = &world.lanes[side];

    trace(side, vanishes ? "its host vanishes" : "is killed");
    if (world.shares_memory)
        peer_lose_last_frames(side);
    if (vanishes || (!world.shares_memory && !is_safe_on_rdma(side)))
        excuse(side, "death on RDMA, before it was quiet or had closed");
    else if (tcp[side].resets_on_close && tcp[other(side)].arrived < lane->switched_at)
        excuse(side, "death while replaying, with bytes from before the switch still unsent");
    else if (world.lanes[side].unmappable)
        excuse(side, "death after the reader lost its window");
    else if (tcp[side].resets_on_close &&
             (connection_receives_on_tcp(reader) ||
              (ends[other(side)].leaving && tcp[side].written >= lane->base + lane->accepted)))
        excuse(side, "death in a replay or an early upgrade, as the reader goes back to TCP");
    else if (reader->receive.state == RECEIVE_OFFERING &&
             !has_frame_coming(other(side), FRAME_SWITCH) &&
             (lane->landed || tcp[side].resets_on_close))
        excuse(side, "death before it had sent its switch");
    else if (world.shares_memory && tcp[side].resets_on_close && !(lane->mark & MARK_RESETS))
        excuse(side, "death between setting reset on close and marking that");
    else if (tcp[side].resets_on_close && (reader->send.tcp_bytes > reader->send.tcp_bytes_known ||
                                           reader->send.end > world.lanes[other(side)].consumed))
        excuse(side, "death while replaying, which hides whether it read the last bytes on TCP");
    else if (reader->hand_back.wanted & SENDING && world.lanes[other(side)].accepted &&
             (ends[side].connection.receive.state != RECEIVE_BACK || ends[side].locked ||
              ends[side].leaving))
        excuse(side, "death before it has skipped a replay");
    else if (has_frame_coming(other(side), FRAME_CONSUMED))
        excuse(side, "death before the peer has heard that it need not replay");
    if (!programs[side].left)
        program_stop(side);
    programs[other(side)].owed_reset = false;
    if (!world.shares_memory && world.excused)
        peer_lose_last_frames(side);
    if (!world.shares_memory && !world.excused && choose(2)) {
        trace(side, "leaves frames unread, so its kernel resets the control channel");
        ends[other(side)].frames_arrived = ends[other(side)].frame_count;
        world.cut = world.cut_by_death = true;
    }
    tcp[side].silent = vanishes;
    ends[side].child_has = false;
    end_go(side);
}

/* The program goes on in a child, which waits until the parent has let go of the fast path. */
static void hand_over(enum side side)
{
    static const enum leaving ways[] = {LEAVING_YIELD, LEAVING_CLOSE, LEAVING_EXIT};

    ends[side].shared = true;
    ends[side].child_has = false;
    end_leave(side, ways[choose(COUNT_OF(ways))], LINGER_OFF);
}

static void strike(enum fault fault, enum side side)
{
    static const uint64_t delays[] = {300 * MILLISECONDS, 130 * SECONDS};

    switch (fault) {
    case FAULT_HAND_BACK:
        trace(side, "runs out of buffers");
        end_step(side, EVENT_HAND_BACK, .reason = REASON_POOL_FULL);
        break;
    case FAULT_LINK_LOSS:
        trace(side, "the link is lost");
        lanes_lose_link();
        break;
    case FAULT_CLOSE:
        if (choose(2))
            program_finish(side);
        else
            program_close(side, LEAVING_CLOSE, LINGER_RESET);
        break;
    case FAULT_FORK:
        trace(side, "forks");
        ends[side].shared = ends[side].child_has = true;
        break;
    case FAULT_HANDOVER:
        hand_over(side);
        break;
    case FAULT_EXEC:
        end_leave(side, LEAVING_EXEC, LINGER_OFF);
        break;
    case FAULT_STOP:
        trace(side, "is stopped");
        ends[side].stopped = true;
        break;
    case FAULT_KILL:
    case FAULT_VANISH:
        kill_side(side, fault == FAULT_VANISH);
        break;
    case FAULT_OUTAGE:
        trace(side, "an outage begins");
        world.outage = true;
        world.may_time_out = choose(2);
        if (choose(2))
            lanes_lose_link();
        break;
    case FAULT_CUT:
        trace(side, "the control channel is cut");
        world.cut = true;
        break;
    case FAULT_UNMAPPABLE:
        trace(side, "can map no more of its window");
        world.lanes[other(side)].unmappable = true;
        judge_lost_window(side);
        break;
    case FAULT_UNSEEN_IO:
        excuse(side, "it writes on TCP behind Shunt's back");
        programs[side].told |= tcp[side].error; /* which this takes */
        programs[side].unseen_at |= 1ULL << programs[side].accepted;
        tcp_send(side, GARBAGE, 1);
        break;
    default:
        world.now += delays[choose(COUNT_OF(delays))];
        trace(side, "time has passed");
        FOR_EACH_SIDE(each)
            ends[each].exit_check_due = ends[each].leaving == LEAVING_EXIT;
    }
}

void fault_strike(enum side side)
{
    enum fault possible[FAULT_KINDS];
    unsigned count = 0;

    for (enum fault fault = 0; fault < FAULT_KINDS; fault++)
        if (can_strike(fault, side))
            possible[count++] = fault;
    if (!count)
        return;

    enum fault fault = possible[choose(count)];
    world.faults_left--;
    world.faults_struck |= 1U << fault;
    strike(fault, side);
}

bool outage_can_end(enum side side)
{
    return side == SIDE_A && world.outage;
}

void outage_end(enum side side)
{
    trace(side, "the outage ends");
    world.outage = world.may_time_out = false;
}

/* Only what has come over TCP gives an end the right to stop waiting for frames. */
void judge_cut(enum side side)
{
    const struct connection *c = &ends[side].connection;
    bool has_ended = !tcp[side].closed && tcp_poll(side) & POLLRDHUP;

    if (world.cut_by_death)
        return;
    if ((has_ended && c->hand_back.ending_due && world.now >= c->hand_back.ending_due) ||
        ((tcp_unread(side) || ends[side].leaving) && c->hand_back.bytes_due &&
         world.now >= c->hand_back.bytes_due))
        excuse(side, "news on TCP has waited too long for a cut control channel");
}

/* An idle child keeps the kernel's socket open until it closes its own descriptor. */
bool child_can_close(enum side side)
{
    return ends[side].child_has && !ends[side].bypassed;
}

void child_close(enum side side)
{
    trace(side, "its child closes");
    ends[side].child_has = false;
    if (programs[side].left && !ends[side].leaving && !tcp[side].closed)
        tcp_close(side);
}

bool stop_can_end(enum side side)
{
    return ends[side].stopped;
}

/* An end that owes nothing, and is owed nothing, must not have waited for a stopped peer. */
void stop_end(enum side side)
{
    const struct end *peer = &ends[other(side)];
    const struct connection *c = &peer->connection;

    if (peer->leaving && !peer->stopped && c->send.state == SEND_BACK &&
        c->receive.state == RECEIVE_FAST && world.lanes[side].landed == c->receive.consumed &&
        ends[side].connection.send.state == SEND_FAST && !ends[side].locked &&
        !(world.faults_struck & (NETWORK_FAULTS | 1U << FAULT_UNSEEN_IO)) &&
        c->receive.leave_at < world.now && (world.shares_memory || peer->timer > world.now) &&
        world.now > c->close.began + SECONDS)
        fail(other(side), "waits for a stopped peer, although nothing is owed");
    trace(side, "continues");
    ends[side].stopped = false;
}
