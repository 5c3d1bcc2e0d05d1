/*
 * The counterpart of src/socket/step.c. It decides nothing. The world may move on between any two
 * actions, and between the steps of one event.
 */
#include <errno.h>
#include <string.h>

#include "protocol/mark.h"
#include "world.h"

static struct end *const ends = world.ends;

static struct view look(enum side side)
{
    const struct end *end = &ends[side];
    const struct lane *out = &world.lanes[side];
    const struct lane *in = &world.lanes[other(side)];
    struct view view = {.now = world.now,
                        .is_timer = end->is_timer,
                        .shared = end->shared,
                        .in_kernel = end->in_kernel,
                        .is_watched =
                            !world.programs[side].slow || !world.programs[side].is_unwatched,
                        .phase = tcp_open_directions(side) ? TCP_PHASE_OPEN : TCP_PHASE_OVER,
                        .poll = world.tcp[side].closed ? 0 : tcp_poll(side),
                        .unread = world.tcp[side].closed ? 0 : tcp_unread(side)};

    if (end->has_pairing) {
        view.timed_out = world.tcp[side].dead && world.tcp[side].unanswered;
        view.trouble = out->trouble;
        view.cut = end->knows_of_cut;
        view.outlives_sender = world.shares_memory;
        view.frames_delivered = !world.shares_memory && end->leaving && peer_has_all_frames(side);
        view.frames_waiting = end->frames_arrived;
        view.delivery = lane_delivery(side);
        view.writable = out->accepted - out->credited < world.backlog_size;
        view.peer_mark = world.shares_memory ? in->mark : MARK_NONE;
        view.costly_replay =
            world.costly_replay && out->accepted - out->credited >= world.costly_replay;
        view.accepted = out->accepted;
        view.unsent = view.delivery > DELIVERY_UNDER_WAY ? out->accepted - out->landed : 0;
        view.credited = out->credited;
        view.landed = in->landed;
    }
    /* A stranger can write anything in the lane. */
    if (end->has_proposed && world.early == EARLY_TO_STRANGER)
        view.credited = view.landed = view.peer_mark = GARBAGE;
    return view;
}

static struct event replay(enum side side)
{
    const struct connection *c = &ends[side].connection;
    const struct lane *lane = &world.lanes[side];
    uint64_t size = c->send.end - c->send.replayed;

    if (c->send.replayed < lane->freed)
        fail(side, "replays from a chunk that was freed");

    long sent = tcp_send(side, lane->base + c->send.replayed, size);
    trace(side, "replays: %s", result_text(sent));
    if (sent < 0)
        return (struct event){EVENT_REPLAYED, .error = (int)-sent};
    return (struct event){EVENT_REPLAYED, .count = sent,
                          .error = (uint64_t)sent < size ? EAGAIN : 0};
}

static struct event count(enum side side, unsigned direction)
{
    return (struct event){
        EVENT_COUNTED, .directions = direction, .done = !(tcp_open_directions(side) & direction),
        .count = direction == SENDING ? world.tcp[side].written : world.tcp[side].read};
}

static struct event refill(enum side side, const struct refill *plan)
{
    const struct connection *c = &ends[side].connection;
    const struct lane *lane = &world.lanes[other(side)];
    uint8_t bytes[2 * PLANNED_MAX];
    uint64_t ahead = min_u64(connection_tcp_ahead(c), tcp_unread(side));
    unsigned size = connection_unread(c, tcp_unread(side));

    trace(side, "refills its socket");
    if (lane->unmappable)
        return (struct event){.type = EVENT_REFILLED};
    if (!world.tcp[other(side)].closed && !world.tcp[other(side)].fin_arrived)
        excuse(side, "its window has the only copy, and the kernel's socket still has work");
    if (ahead)
        tcp_receive(side, bytes, ahead);
    for (unsigned i = ahead; i < size; i++)
        bytes[i] = lane->base + c->receive.consumed + i - ahead;
    if (plan->duplicates && tcp_unread(side))
        tcp_receive(side, NULL, plan->duplicates);
    if (tcp_unread(side))
        size += tcp_receive(side, bytes + size, tcp_unread(side));
    tcp_refill(side, bytes, size, plan->ends_in_reset);
    return (struct event){EVENT_REFILLED, .done = true};
}

static void perform(enum side side, const struct action *action)
{
    struct end *end = &ends[side];
    struct lane *lane = &world.lanes[side];
    long skipped = 0;

    end->steps_again |= action->type >= ACTION_SHUTDOWN;
    switch (action->type) {
    case ACTION_SEND_FRAME:
        if (action->frame.type == FRAME_SWITCH) {
            lane->base = world.programs[side].accepted;
            lane->switched_at = world.tcp[side].written;
        }
        peer_send(side, &action->frame);
        break;
    case ACTION_SET_MARK:
        lane->mark = action->value;
        break;
    case ACTION_RESET_ON_CLOSE:
        trace(side, "reset on close %s", action->value ? "on" : "off");
        world.tcp[side].resets_on_close = action->value;
        break;
    case ACTION_CREDIT:
        lane_consume(side, action->value);
        break;
    case ACTION_MAKE_ROOM:
        if (world.buffers_grow)
            world.tcp[side].receive_buffer = max_u64(world.tcp[side].receive_buffer, action->value);
        break;
    case ACTION_MARK_LEAVING:
        lane->mark = action->value;
        ends[other(side)].has_leaving_reader = true;
        break;
    case ACTION_REFILL:
        end->next_event = refill(side, &action->refill);
        break;
    case ACTION_SEARCH:
        end->findable = true;
        end->searching = !end->has_pairing;
        break;
    case ACTION_RELEASE:
        peer_release(side);
        break;
    case ACTION_SHUTDOWN:
        tcp_shutdown(side, action->value);
        break;
    case ACTION_RESET:
        tcp_reset(side);
        break;
    case ACTION_COUNT:
        end->next_event = count(side, action->value);
        break;
    case ACTION_REPLAY:
        end->next_event = replay(side);
        break;
    case ACTION_SKIP:
        skipped = tcp_receive(side, NULL, action->value);
        trace(side, "skips: %s", result_text(skipped));
        end->next_event = (struct event){EVENT_SKIPPED, .count = skipped > 0 ? skipped : 0};
        break;
    case ACTION_TAKE_ERROR:
        trace(side, "takes the error: %s", result_text(-world.tcp[side].error));
        end->next_event = (struct event){EVENT_ERROR_TAKEN, .error = world.tcp[side].error};
        world.tcp[side].error = 0;
        break;
    default:
        break;
    }
}

static void trace_states(enum side side, const struct connection *before)
{
    static const char *const discovery[] = {"idle",   "due",      "searching", "waiting",
                                            "paired", "stopping", "given up"};
    static const char *const send[] = {"TCP",      "offered",   "fast", "ending",
                                       "stopping", "replaying", "back", "reset"};
    static const char *const receive[] = {"TCP", "back", "offering", "fast", "draining", "reset"};
    static const char *const close[] = {"open",      "exiting",  "yielding",
                                        "finishing", "aborting", "closed"};
    const struct connection *c = &ends[side].connection;

    if (c->discovery.state != before->discovery.state || c->send.state != before->send.state ||
        c->receive.state != before->receive.state || c->close.state != before->close.state)
        trace(side, "[%s, sending %s, receiving %s, %s] %d", discovery[c->discovery.state],
              send[c->send.state], receive[c->receive.state], close[c->close.state], c->reason);
}

static void take_step(enum side side, const struct event *event)
{
    struct end *end = &ends[side];
    struct connection *c = &end->connection;
    struct connection before = *c;
    struct view view = look(side);

    judge_leaving(side);
    if (view.cut)
        judge_cut(side);
    memset(&end->actions, 0, sizeof end->actions);
    connection_step(c, event, &view, &end->actions);
    if (end->actions.count > ACTIONS_MAX)
        fail(side, "too many actions");
    if (c->hand_back.reason == REASON_PROTOCOL)
        fail(side, "takes an honest peer for a liar");
    if (c->discovery.retry_pause && c->send.tentative && !world.faults_struck &&
        c->reason != REASON_LINK_FAILED)
        fail(side, "pauses on TCP because an early proposal was withdrawn");
    /* It will not wait for the replay now. On TCP too, a FIN can cross late bytes. */
    if (world.faults_struck & SLOW_FAULTS && connection_is_plain(c) && !view.unread &&
        (end->checks_exit ? world.now >= end->leaving_since + ANSWER_TIME
                          : before.close.began && world.now >= before.close.began + SECONDS))
        world.programs[other(side)].owed_reset = false;
    trace_states(side, &before);
    memset(&end->next_event, 0, sizeof end->next_event);
    end->steps_again = false;
    end->actions_done = 0;
    end->mask = connection_is_plain(c) ? 0 : connection_poll(c, &view);
    if (end->checks_exit)
        end->may_exit = connection_may_leave(c, &view, view.now < end->leaving_since + ANSWER_TIME);
    end->is_closing &= !connection_survives_death(c, &view);
    end->timer = min_u64(end->timer, end->actions.timer);
}

static void let_go_of_socket(enum side side)
{
    struct end *end = &ends[side];

    end->leaving = LEAVING_NOT;
    end->leaving_since = 0;
    if (!world.programs[side].left)
        end->bypassed = true;
    else if (!end->child_has)
        tcp_close(side);
}

static void unlock(enum side side)
{
    struct end *end = &ends[side];
    const struct connection *c = &end->connection;

    end->locked = end->is_timer = false;
    end->is_safe = end->leaving == LEAVING_CLOSE && !end->is_closing;
    world.programs[side].unreturned = 0;
    end->actions_done = 0;
    memset(&end->actions, 0, sizeof end->actions);
    if (connection_has_lane(c))
        world.lanes[side].freed = connection_spent(c);
    if ((end->leaving == LEAVING_CLOSE && c->close.state == CLOSE_CLOSED) ||
        (end->leaving == LEAVING_YIELD && connection_is_plain(c)))
        let_go_of_socket(side);
    else if (end->leaving == LEAVING_EXEC && connection_is_plain(c))
        end->leaving = LEAVING_EXIT;
    end->exit_check_due = end->leaving == LEAVING_EXIT && !end->checks_exit;
    end->checks_exit = false;
    if (!end->may_exit)
        return;
    trace(side, "has exited");
    if (world.cut || world.outage)
        excuse(side, "it exits while its frames cannot pass");
    /* Another holder finds the mark of an owner that has gone. */
    if (end->shared && !connection_is_plain(c) && !world.programs[side].left)
        tcp_reset(side);
    end_go(side);
}

/* Passes over the actions that nobody else can see. */
static void settle(enum side side)
{
    struct end *end = &ends[side];

    for (; end->actions_done < end->actions.count; end->actions_done++) {
        enum action_type type = end->actions.list[end->actions_done].type;

        if (type != ACTION_PUSH && type != ACTION_NOTE_UPGRADE && type != ACTION_NOTE_HAND_BACK)
            return;
    }
    if (!end->steps_again)
        unlock(side);
}

void end_take_event(enum side side, struct event event)
{
    ends[side].locked = true;
    take_step(side, &event);
    settle(side);
}

bool end_is_free(enum side side)
{
    return !ends[side].gone && !ends[side].locked && !ends[side].stopped;
}

bool end_can_continue(enum side side)
{
    return ends[side].locked && !ends[side].stopped;
}

void end_continue(enum side side)
{
    struct end *end = &ends[side];
    struct event event = end->next_event;

    if (end->actions_done < end->actions.count)
        perform(side, &end->actions.list[end->actions_done++]);
    else
        take_step(side, &event);
    settle(side);
}

bool end_can_tick(enum side side)
{
    return end_is_free(side) &&
           (ends[side].timer <= world.now ||
            (world.tcp[side].event && !connection_is_plain(&ends[side].connection)));
}

void end_tick(enum side side)
{
    world.tcp[side].event = false;
    ends[side].timer = FOREVER;
    ends[side].is_timer = true;
    end_step(side, EVENT_NONE);
}

/* A thread that was asleep in the kernel has held up the upgrade of its direction. */
bool end_can_leave_kernel(enum side side)
{
    return end_is_free(side) && ends[side].in_kernel && ends[side].has_pairing;
}

void end_leave_kernel(enum side side)
{
    ends[side].in_kernel &= ends[side].in_kernel - 1;
    end_step(side, EVENT_NONE);
}

void end_go(enum side side)
{
    struct end *end = &ends[side];

    end->gone = true;
    end->locked = false;
    peer_release(side);
    lanes_lose_link();
    if (!world.tcp[side].closed)
        let_go_of_socket(side);
    *end = (struct end){
        .gone = true, .timer = FOREVER, .bypassed = end->bypassed, .child_has = end->child_has};
}

bool end_can_check_exit(enum side side)
{
    return end_is_free(side) && ends[side].exit_check_due;
}

void end_check_exit(enum side side)
{
    struct end *end = &ends[side];

    if (!end->leaving_since)
        end->leaving_since = world.now;
    end->checks_exit = true;
    end_step(side, EVENT_EXIT);
}

void end_leave(enum side side, enum leaving how, enum linger_mode linger)
{
    static const char *const names[] = {"", "close", "exit", "yields", "exec"};

    trace(side, "%s", names[how]);
    ends[side].leaving = how;
    ends[side].in_kernel = 0;
    world.programs[side].was_readable = false;
    ends[side].is_closing = how == LEAVING_CLOSE;
    if (how == LEAVING_CLOSE)
        end_step(side, EVENT_CLOSE, .linger = linger);
    else if (how == LEAVING_EXIT)
        ends[side].exit_check_due = true;
    else
        end_step(side, EVENT_HAND_BACK_NOW,
                 .reason = how == LEAVING_EXEC ? REASON_EXEC : REASON_SHARED);
}
