/* What src/peer does for a connection. FRAME_PAIR and FRAME_LANE stand for its two callbacks. */
#include <inttypes.h>
#include <string.h>

#include "world.h"

static struct end *const ends = world.ends;

static void trace_frame(enum side side, const char *verb, const struct frame *frame)
{
    static const char *const names[] = {
        [FRAME_PAIR] = "PAIR",   [FRAME_LANE] = "LANE",         [FRAME_RELEASE] = "RELEASE",
        [FRAME_OFFER] = "OFFER", [FRAME_SWITCH] = "SWITCH",     [FRAME_HAND_BACK] = "HAND_BACK",
        [FRAME_STUCK] = "STUCK", [FRAME_REPLAYED] = "REPLAYED", [FRAME_RESET] = "RESET",
        [FRAME_LAST] = "LAST",   [FRAME_STOPPING] = "STOPPING", [FRAME_CONSUMED] = "CONSUMED",
    };

    if (frame->type == FRAME_HAND_BACK)
        trace(side, "%s HAND_BACK of %u: %" PRIu64 "..%" PRIu64 ", consumed %" PRIu64, verb,
              frame->hand_back.directions, frame->hand_back.from, frame->hand_back.end,
              frame->hand_back.consumed);
    else
        trace(side, "%s %s", verb, names[frame->type]);
}

void peer_send(enum side side, const struct frame *frame)
{
    struct end *peer = &ends[other(side)];

    trace_frame(side, "sends", frame);
    if (peer->frame_count == FRAMES_MAX)
        fail(side, "endless frames");
    if (peer->has_pairing || peer->holds_proposal)
        peer->frames[peer->frame_count++] = *frame;
}

static void keep_frames(struct end *end, unsigned count)
{
    end->frame_count = count;
    end->frames_arrived = min_u64(end->frames_arrived, count);
    memset(end->frames + count, 0, (FRAMES_MAX - count) * sizeof *end->frames);
}

void peer_release(enum side side)
{
    struct end *end = &ends[side];

    if (end->has_pairing && !end->gone)
        peer_send(side, &(struct frame){.type = FRAME_RELEASE});
    if (end->has_pairing)
        lane_stop(side);
    end->searching = end->findable = end->has_pairing = false;
    end->has_proposed = end->holds_proposal = false;
    world.lanes[side].failure_due = false;
    keep_frames(end, 0);
}

/* `side` dies before some of its frames have reached the kernel, or the other host. */
void peer_lose_last_frames(enum side side)
{
    struct end *peer = &ends[other(side)];
    unsigned lost = choose(peer->frame_count - peer->frames_arrived + 1);

    trace(side, "its last %u frames are lost", lost);
    keep_frames(peer, peer->frame_count - lost);
}

bool peer_can_meet(enum side side)
{
    FOR_EACH_SIDE(each)
        if (!ends[each].findable || ends[each].has_pairing || ends[each].holds_proposal ||
            world.tcp[each].closed || ends[each].stopped)
            return false;
    return ends[side].searching && world.pairings_left && !world.outage && !world.cut;
}

void peer_meet(enum side side)
{
    trace(side, "finds the other end");
    world.pairings_left--;
    lanes_open();
    FOR_EACH_SIDE(each) {
        ends[each].searching = ends[each].knows_peer_gone = false;
        ends[each].has_pairing = true;
        peer_send(other(each), &(struct frame){.type = FRAME_PAIR});
        peer_send(other(each), &(struct frame){.type = FRAME_LANE});
    }
}

static bool is_silent(void)
{
    return world.outage || world.tcp[SIDE_A].silent || world.tcp[SIDE_B].silent;
}

/* The acknowledgement travels behind the frames that the peer had sent, so those have come too. */
bool peer_has_all_frames(enum side side)
{
    if (world.cut || is_silent() || ends[other(side)].gone)
        return false;
    FOR_EACH_SIDE(each)
        ends[each].frames_arrived = ends[each].frame_count;
    return true;
}

static bool is_at_first_calls(enum side side)
{
    return end_is_free(side) && !world.programs[side].left && !ends[side].leaving &&
           ends[side].connection.discovery.state == DISCOVERY_IDLE &&
           !ends[side].connection.tcp_only;
}

bool peer_can_propose(enum side side)
{
    return side == SIDE_A && world.early && world.pairings_left == PAIRINGS_MAX &&
           is_at_first_calls(side);
}

/* Nothing can come between these two steps, since the thread has the service thread's turn. */
void peer_propose(enum side side)
{
    struct end *peer = &ends[other(side)];

    trace(side, "proposes early, to %s", world.early == EARLY_TO_PEER ? "its peer" : "a stranger");
    world.pairings_left--;
    lanes_open();
    end_step(side, EVENT_EARLY_SEARCH);
    ends[side].findable = ends[side].has_pairing = ends[side].has_proposed = true;
    peer->holds_proposal = world.early == EARLY_TO_PEER && !peer->gone;
    peer_send(side, &(struct frame){.type = FRAME_PAIR});
    peer_send(side, &(struct frame){.type = FRAME_LANE});
    end_step(side, EVENT_PAIRED, .tentative = true);
}

/* It may have been withdrawn, by frames that are still on their way. */
bool peer_can_take_proposal(enum side side)
{
    return ends[side].holds_proposal && end_is_free(side) && !world.cut && !is_silent() &&
           (ends[side].findable || is_at_first_calls(side));
}

void peer_take_proposal(enum side side)
{
    struct end *end = &ends[side];

    trace(side, "takes the proposal");
    if (!end->findable)
        end_step(side, EVENT_EARLY_SEARCH);
    end->holds_proposal = end->searching = false;
    end->findable = end->has_pairing = true;
    peer_send(side, &(struct frame){.type = FRAME_LANE});
}

bool stranger_can_act(enum side side)
{
    return end_is_free(side) && world.early == EARLY_TO_STRANGER && ends[side].has_proposed &&
           connection_has_lane(&ends[side].connection) &&
           !connection_is_reset(&ends[side].connection);
}

void stranger_act(enum side side)
{
    static const uint8_t frames[] = {FRAME_SWITCH, FRAME_RESET, FRAME_RELEASE};

    trace(side, "the stranger speaks, or dies");
    if (choose(2))
        end_step(side, EVENT_FRAME,
                 .frame = &(struct frame){.type = frames[choose(COUNT_OF(frames))]});
    else
        end_step(side, EVENT_PEER_LOST, .loss = choose(2) ? PEER_LOSS_EXITED : PEER_LOSS_EXPELLED);
}

bool peer_can_miss(enum side side)
{
    return end_is_free(side) && ends[side].searching;
}

void peer_miss(enum side side)
{
    trace(side, "finds nobody");
    ends[side].searching = false;
    end_step(side, EVENT_SEARCH_RESULT, .reason = REASON_NO_PEER);
}

bool peer_can_notice_cut(enum side side)
{
    return (world.cut || is_silent()) && ends[side].has_pairing && !ends[side].knows_of_cut &&
           !ends[side].stopped && !(world.cut_by_death && ends[side].frames_arrived);
}

void peer_notice_cut(enum side side)
{
    trace(side, "finds its control channel cut");
    world.cut = ends[side].knows_of_cut = true;
    ends[side].timer = world.now;
}

bool peer_can_resume(enum side side)
{
    return side == SIDE_A && world.cut && !is_silent() && !ends[SIDE_A].gone &&
           !ends[SIDE_B].gone && !ends[SIDE_A].stopped && !ends[SIDE_B].stopped;
}

void peer_resume(enum side side)
{
    trace(side, "the control channel resumes");
    world.cut = ends[SIDE_A].knows_of_cut = ends[SIDE_B].knows_of_cut = false;
}

bool peer_can_hear(enum side side)
{
    const struct end *end = &ends[side];

    return end_is_free(side) && end->has_pairing &&
           (end->frames_arrived ||
            (!world.cut && !is_silent() &&
             (end->frame_count || (ends[other(side)].gone && !end->knows_peer_gone))));
}

static void hear_of_loss(enum side side)
{
    trace(side, "learns that the peer has gone");
    ends[side].knows_peer_gone = true;
    if (connection_wants_lane(&ends[side].connection))
        end_step(side, EVENT_SEARCH_RESULT, .reason = REASON_NO_PEER);
    else
        end_step(side, EVENT_PEER_LOST, .loss = PEER_LOSS_EXITED);
}

void peer_hear(enum side side)
{
    struct end *end = &ends[side];
    struct frame frame = end->frames[0];

    if (!end->frame_count) {
        hear_of_loss(side);
        return;
    }
    memmove(end->frames, end->frames + 1, (FRAMES_MAX - 1) * sizeof frame);
    end->frames_arrived -= end->frames_arrived > 0;
    keep_frames(end, end->frame_count - 1);
    trace_frame(side, "takes", &frame);
    if (frame.type == FRAME_PAIR) {
        end_step(side, EVENT_SEARCH_RESULT, .reason = REASON_UPGRADING);
    } else if (frame.type == FRAME_LANE && !end->has_proposed) {
        bool usable = connection_wants_lane(&end->connection) && !end->leaving && !end->bypassed;

        end_step(side, EVENT_PAIRED, .reason = usable ? REASON_NONE : REASON_ENDED);
    } else {
        end->has_proposed = false;
        end->knows_peer_gone |= frame.type == FRAME_RELEASE;
        end_step(side, EVENT_FRAME, .frame = &frame);
    }
}
