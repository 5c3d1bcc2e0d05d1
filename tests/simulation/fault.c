#include "fault.h"

#include "program.h"
#include "tcp.h"
#include "window.h"

unsigned faults_struck;

static bool on_shm;
static unsigned faults_left;
static unsigned kinds_allowed;
static uint64_t calm_odds;
static bool killed;
static enum fault striking;

void faults_start(bool shares_memory)
{
    on_shm = shares_memory;
    faults_left = (unsigned)roll(5);
    faults_struck = 0;
    kinds_allowed = (unsigned)roll(1U << FAULT_KINDS) | 1U << roll(FAULT_KINDS);
    calm_odds = UINT64_C(4) << roll(5);
    killed = false;
}

static bool is_running(enum side side)
{
    return !programs[side].left && !ends[side].leaving && !ends[side].gone && !ends[side].locked;
}

static bool can_strike(enum fault fault, enum side side, enum side within)
{
    const struct end *end = &ends[side];
    /* Nobody can know of an unseen write that is still on its way when its writer dies. */
    bool can_die = !end->gone && (!end->locked || side == within) &&
                   !(tcp[side].written > end->stream.tcp_written &&
                     tcp[side].written > tcp[other(side)].arrived);

    switch (fault) {
    case FAULT_HAND_BACK:
        return is_running(side) && end->stream.channel;
    case FAULT_LINK_LOSS:
        return !on_shm && end->pairing != UNPAIRED;
    case FAULT_CLOSE:
    case FAULT_EXEC:
        return is_running(side) && end->pairing != UNPAIRED;
    case FAULT_KILL:
        return can_die && ends[other(side)].pairing != UNPAIRED;
    case FAULT_VANISH:
        return can_die && ends[other(side)].pairing != UNPAIRED && !on_shm;
    case FAULT_UNMAPPABLE:
        return on_shm && is_running(side) && end->stream.in.state >= IN_SWITCHED;
    case FAULT_UNSEEN_IO:
        return is_running(side) && end->stream.out.state == OUT_WINDOW &&
               ends[other(side)].stream.in.state == IN_SWITCHED;
    default:
        return end->leaving && !end->locked;
    }
}

/* The window may hold the only copy, of a sender that has died or was let go in a hurry. */
static void forsake_window(enum side side)
{
    if (killed || ends[other(side)].stream.out.hurried)
        excuse(side, "it gives up a window that may hold the only copy");
}

static void kill_side(enum side side, enum departure departure)
{
    const struct stream *reader = &ends[other(side)].stream;

    killed = true;
    if (!on_shm)
        excuse(side, "death on RDMA");
    else if (tcp[side].guarded && tcp[other(side)].arrived < ends[side].switched_at)
        excuse(side, "death while replaying, with bytes from before the switch still unsent");
    else if (faults_struck & (1U << FAULT_EXEC | 1U << FAULT_UNMAPPABLE) || reader->in.leaving)
        excuse(side, "death after the reader gave up its window");
    else if (reader->in.state == IN_OFFERED && windows[side].landed)
        excuse(side, "death before its switch was heard of");
    else if (tcp[side].guarded && ends[side].stream.out.replayed == ends[side].stream.out.end)
        excuse(side, "death between the end of its replay and the lifting of its guard");
    else if (reader->handed_back && reader->out.end)
        excuse(side, "death before it has skipped a replay");
    if (!programs[side].left)
        program_stop(side);
    programs[other(side)].owed_reset = false;
    end_die(side, departure);
}

static void strike(enum side side)
{
    enum fault fault = striking;

    faults_left--;
    faults_struck |= 1U << fault;
    switch (fault) {
    case FAULT_HAND_BACK:
        end_hand_back(side, REASON_POOL_FULL);
        break;
    case FAULT_LINK_LOSS:
        trace(side, "the link is lost");
        windows_lose_link();
        break;
    case FAULT_CLOSE:
        program_finish(side);
        break;
    case FAULT_EXEC:
        forsake_window(side);
        end_leave(side, LEAVING_EXEC);
        break;
    case FAULT_KILL:
    case FAULT_VANISH:
        kill_side(side, fault == FAULT_KILL ? DEPARTURE_EXITED : DEPARTURE_VANISHED);
        break;
    case FAULT_UNMAPPABLE:
        trace(side, "can map no more of its window");
        forsake_window(side);
        windows[side].unmappable_from = ends[side].stream.in.consumed + roll(CHUNK_SIZE);
        break;
    case FAULT_UNSEEN_IO:
        trace(side, "writes on TCP behind Shunt's back");
        excuse(side, "an unseen write");
        tcp_send(side, "????????", 1 + roll(8));
        break;
    default:
        excuse(side, "a deadline passes early");
        programs[other(side)].owed_reset = false;
        end_pass_deadline(side);
    }
}

/* Faults come thick while an end changes its path, since that is where the races are. */
static bool is_changing(enum side side)
{
    return ends[side].stream.channel && ends[side].stream.handed_back;
}

bool faults_tick(enum side within)
{
    FOR_EACH_SIDE(side)
        if (windows[side].unmappable_from != UINT64_MAX && faults_struck & 1U << FAULT_UNMAPPABLE)
            forsake_window(side);
    if (!faults_left || !one_in(is_changing(SIDE_A) || is_changing(SIDE_B) ? 4 : calm_odds))
        return false;

    enum fault fault = (enum fault)roll(FAULT_KINDS);
    enum side side = (enum side)roll(SIDES);

    if (!(kinds_allowed & 1U << fault) || !can_strike(fault, side, within))
        return false;
    striking = fault;
    run_call(strike, side);
    return side == within && (fault == FAULT_KILL || fault == FAULT_VANISH);
}

/* A sender can leave a slow reader only if the reader's host has room for all that it sent. */
void fault_deadline_at_rest(enum side side)
{
    const struct program *reader = &programs[other(side)];
    const struct stream *stream = &ends[side].stream;

    if (reader->pace == PACE_EAGER && !ends[other(side)].leaving && !tcp[other(side)].silent)
        fail(side, "waits to leave until its deadline, although the peer is reading");
    if (ends[side].leaving == LEAVING_EXEC || tcp[other(side)].arrived < ends[side].switched_at ||
        windows[side].landed < stream->out.end || ends[other(side)].stream.in.state == IN_TCP)
        excuse(side, "its reader is slow, and has no room");
    if (reader->accepted > ends[other(side)].switched_at + stream->in.announced)
        excuse(side, "its reader cannot tell whether it has left bytes unread");
    programs[other(side)].owed_reset &= tcp[side].guarded;
    /* The reader cannot tell this reset from the one for unread bytes, and has lost nothing. */
    programs[other(side)].owed_reset = false;
    end_pass_deadline(side);
}
