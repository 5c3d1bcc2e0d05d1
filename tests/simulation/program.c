/* The programs, and the judge: every byte once and in order, or an error that something excuses. */
#include <errno.h>

#include "world.h"

static struct program *const programs = world.programs;

void excuse(enum side side, const char *why)
{
    if (!world.excused)
        trace(side, "errors are allowed from here on: %s", why);
    world.excused = true;
}

static bool may_call(enum side side)
{
    return !programs[side].left && !world.ends[side].locked && !world.ends[side].leaving &&
           !world.ends[side].stopped;
}

static void judge_error(enum side side, const char *call, long error)
{
    if (!world.excused)
        fail(side, "%s gave %s, although nothing went wrong", call, result_text(error));
    programs[side].told |= error != -EPIPE;
}

bool program_can_write(enum side side)
{
    const struct program *self = &programs[side];

    return may_call(side) && !self->done_writing &&
           (self->accepted == self->planned || call_poll(side) & POLLOUT);
}

void program_write(enum side side)
{
    struct program *self = &programs[side];

    if (self->accepted == self->planned) {
        self->done_writing = true;
        self->ended_stream = self->habit == HABIT_HALF_CLOSE;
        if (self->ended_stream)
            call_shutdown(side, SENDING);
        return;
    }
    if (programs[other(side)].left)
        excuse(side, "it writes to a peer that has left");

    unsigned size = some_of(min_u64(world.call_size, self->planned - self->accepted));
    long result = call_send(side, size);

    trace(side, "send(%u) = %s", size, result_text(result));
    if (result < 0 && result != -EAGAIN) {
        judge_error(side, "send", result);
        self->done_writing = true;
    }
}

static bool has_read_all(enum side side)
{
    return programs[side].received == programs[other(side)].planned;
}

static bool shuts_reading(enum side side)
{
    return programs[side].habit == HABIT_SHUT_READ && has_read_all(side);
}

bool program_can_read(enum side side)
{
    return may_call(side) && !programs[side].done_reading && !programs[side].slow &&
           (shuts_reading(side) || call_poll(side) & POLLIN);
}

/* On TCP too, a reader finds only EOF once a writer has taken the error. */
static void judge_end(enum side side)
{
    const struct program *self = &programs[side];
    const struct program *peer = &programs[other(side)];

    if (self->told)
        return;
    if (self->received < peer->accepted - peer->unreturned)
        fail(side, "clean EOF after %u bytes of %u", self->received, peer->accepted);
    if (!peer->ended_stream)
        fail(side, "clean EOF on a stream that the peer has not ended");
    if (self->owed_reset)
        fail(side, "clean EOF although the peer closed with bytes unread");
}

/* Only a receive, or a second user of the socket, may make it unreadable again. */
void program_judge_readiness(enum side side)
{
    struct program *self = &programs[side];

    if (self->left || self->done_reading || world.ends[side].leaving) {
        self->was_readable = false;
    } else if (!world.ends[side].locked) {
        bool is_readable = call_poll(side) & POLLIN;

        if (self->was_readable && !is_readable && !world.excused)
            fail(side, "false readiness");
        self->was_readable = is_readable;
    }
}

void program_read(enum side side)
{
    struct program *self = &programs[side];
    uint8_t bytes[PLANNED_MAX];

    if (shuts_reading(side)) {
        self->done_reading = self->shut_read = true;
        call_shutdown(side, RECEIVING);
        return;
    }

    self->was_readable = false;

    long result = call_receive(side, bytes, some_of(world.call_size));
    trace(side, "recv = %s", result_text(result));
    for (long i = 0; i < result; i++) {
        if (bytes[i] == GARBAGE && programs[other(side)].unseen_at >> self->received & 1)
            continue; /* TCP would have put it here too */
        if (bytes[i] != self->received++ || self->received > programs[other(side)].accepted)
            fail(side, "a wrong byte after %u right ones", self->received - 1);
    }
    if (result > 0 || result == -EAGAIN)
        return;
    self->done_reading = true;
    if (self->received < self->owed_bytes && !(world.faults_struck & ~(1U << FAULT_CLOSE)))
        fail(side, "the reset overtook %u bytes", self->owed_bytes - self->received);
    if (result == 0)
        judge_end(side);
    else if (result == -ECONNRESET || (result == -ETIMEDOUT && world.tcp[side].unanswered) ||
             (result == -EPIPE && world.ends[side].bypassed))
        judge_error(side, "recv", result);
    else
        fail(side, "recv gave %s", result_text(result));
}

bool program_can_finish(enum side side)
{
    const struct program *self = &programs[side];

    return may_call(side) && self->done_writing &&
           (self->done_reading || (self->habit == HABIT_COUNT && has_read_all(side)));
}

void program_stop(enum side side)
{
    struct program *self = &programs[side];

    self->left = self->ended_stream = true;
    if (self->received < programs[other(side)].accepted)
        excuse(side, "it leaves bytes unread");
}

/* Whether recv would give bytes now. */
static bool has_bytes(enum side side)
{
    const struct connection *c = &world.ends[side].connection;

    if (world.ends[side].bypassed || connection_tcp_ahead(c))
        return tcp_unread(side);
    return connection_has_window(c) && world.lanes[other(side)].landed > c->receive.consumed;
}

/* What TCP would have delivered before a reset, as the reader had room for it. */
static unsigned bytes_owed_by(enum side side)
{
    const struct lane *lane = &world.lanes[side];
    enum send_state state = world.ends[side].connection.send.state;

    if (state != SEND_FAST || world.excused || world.tcp[other(side)].arrived < lane->switched_at)
        return 0;
    return lane->base + min_u64(lane->accepted, lane->credited + world.ring_size);
}

void program_close(enum side side, enum leaving how, enum linger_mode linger)
{
    struct program *peer = &programs[other(side)];
    struct end *end = &world.ends[side];

    peer->owed_reset = !world.excused && !programs[side].ended_stream && has_bytes(side);
    /* After an orderly close, a later reset drops what is unsent, on TCP too. */
    if (how == LEAVING_CLOSE && (linger == LINGER_RESET || has_bytes(side)))
        peer->owed_bytes = bytes_owed_by(side);
    program_stop(side);
    if (linger == LINGER_RESET)
        excuse(side, "it asks for a reset");
    if (end->bypassed) {
        end->child_has = false;
        tcp_close(side);
    } else {
        end_leave(side, how, linger);
    }
}

void program_finish(enum side side)
{
    program_close(side, choose(2) ? LEAVING_CLOSE : LEAVING_EXIT, LINGER_OFF);
}
