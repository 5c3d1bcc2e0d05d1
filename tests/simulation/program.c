#include "program.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "tcp.h"
#include "window.h"

enum { UNITS_PLANNED_MAX = 16, UNITS_PER_CALL_MAX = 3 };

struct program programs[SIDES];

static uint64_t call_size_max;
static bool excused;

/* What each side sends. Neighbouring bytes differ, so that even a gap of one shows. */
static char script[SIDES][4 * MIB];
static char scratch[SIDES][MIB];

__attribute__((constructor)) static void write_script(void)
{
    FOR_EACH_SIDE(side)
        for (size_t i = 1; i < sizeof script[side]; i++)
            script[side][i] = (char)(script[side][i - 1] + 1 + (char)roll(255));
}

void programs_start(uint64_t unit)
{
    static const char *const habits[] = {"half-closes", "counts", "awaits the end"};
    static const char *const paces[] = {"eagerly", "after writing", "late"};

    excused = false;
    call_size_max = unit * UNITS_PER_CALL_MAX;
    FOR_EACH_SIDE(side) {
        struct program *self = &programs[side];

        *self = (struct program){
            .planned = one_in(5) ? 0 : roll(unit * UNITS_PLANNED_MAX),
            .habit = (enum habit)roll(3),
            .pace = one_in(2) ? PACE_EAGER : (enum pace)roll(3),
            .way_out = one_in(2) ? LEAVING_CLOSE : LEAVING_EXIT,
        };
        if (side == SIDE_B && self->habit == HABIT_AWAIT_END &&
            programs[SIDE_A].habit == self->habit)
            self->habit = HABIT_COUNT;
        if (self->pace == PACE_AFTER_WRITING)
            self->planned = min_u64(
                self->planned,
                min_u64(tcp[side].send_buffer + tcp[other(side)].receive_buffer, WINDOW_MAX));
        trace(side, "sends %" PRIu64 ", reads %s, %s", self->planned, paces[self->pace],
              habits[self->habit]);
    }
}

void excuse(enum side side, const char *why)
{
    if (!excused)
        trace(side, "errors are allowed from here on: %s", why);
    excused = true;
}

bool is_excused(void)
{
    return excused;
}

static bool may_call(enum side side)
{
    struct program *self = &programs[side];
    struct end *end = &ends[side];
    bool on_its_own = end->gone && tcp[side].event;

    if (end->woken || windows[side].news || on_its_own)
        self->writer_waits = self->reader_waits = false;
    end->woken = windows[side].news = false;
    tcp[side].event &= !on_its_own;
    return !self->left && !end->locked && !end->leaving;
}

static void judge_error(enum side side, const char *call, long error)
{
    if (!excused)
        fail(side, "%s gave %s, although nothing went wrong", call, result_text(error));
    programs[side].told |= error != -EPIPE;
}

bool program_can_write(enum side side)
{
    return may_call(side) && !programs[side].done_writing && !programs[side].writer_waits;
}

void program_write(enum side side)
{
    struct program *self = &programs[side];

    if (self->accepted == self->planned) {
        self->done_writing = true;
        self->ended_stream = self->habit == HABIT_HALF_CLOSE;
        if (self->ended_stream)
            end_shutdown(side);
        return;
    }
    if (programs[other(side)].left)
        excuse(side, "it writes to a peer that has left");

    size_t size = min_u64(1 + roll(call_size_max), self->planned - self->accepted);
    long result = end_send(side, script[side] + self->accepted, size, &self->accepted);

    if (programs[other(side)].left)
        excuse(side, "its peer left while it wrote");
    self->writer_waits = result == -EAGAIN;
    if (result < 0 && result != -EAGAIN) {
        judge_error(side, "send", result);
        self->done_writing = true;
    }
}

bool program_can_read(enum side side)
{
    const struct program *self = &programs[side];

    return may_call(side) && !self->done_reading && !self->reader_waits &&
           (self->pace == PACE_EAGER || (self->pace == PACE_AFTER_WRITING && self->done_writing));
}

static void judge_bytes(enum side side, const char *data, size_t size)
{
    struct program *self = &programs[side];

    if (self->received + size > programs[other(side)].accepted ||
        memcmp(data, script[other(side)] + self->received, size) != 0)
        fail(side, "wrong bytes after %" PRIu64 " right ones", self->received);
    self->received += size;
}

/* On TCP too, a reader finds only EOF once a writer has taken the error. */
static void judge_end(enum side side)
{
    const struct program *self = &programs[side];
    const struct program *peer = &programs[other(side)];

    if (self->told)
        return;
    if (self->received < peer->accepted)
        fail(side, "clean EOF after %" PRIu64 " bytes of %" PRIu64, self->received, peer->accepted);
    if (!peer->ended_stream)
        fail(side, "clean EOF on a stream that the peer has not ended");
    if (self->owed_reset)
        fail(side, "clean EOF although the peer closed with bytes unread");
}

void program_read(enum side side)
{
    struct program *self = &programs[side];
    long result = end_receive(side, scratch[side], 1 + roll(call_size_max));

    self->reader_waits = result == -EAGAIN;
    self->done_reading = result <= 0 && result != -EAGAIN;
    if (result > 0) {
        judge_bytes(side, scratch[side], (size_t)result);
    } else if (result == 0) {
        judge_end(side);
    } else if (result != -EAGAIN) {
        /* After exec, the kernel speaks for a socket that Shunt has reset. */
        if (result != -ECONNRESET && !(result == -ETIMEDOUT && tcp[other(side)].silent) &&
            !((result == -ENOTCONN || result == -EPIPE) && ends[side].gone))
            fail(side, "recv gave %s", result_text(result));
        judge_error(side, "recv", result);
    }
}

bool program_can_finish(enum side side)
{
    const struct program *self = &programs[side];

    return may_call(side) && self->done_writing &&
           (self->done_reading ||
            (self->habit == HABIT_COUNT && self->received == programs[other(side)].planned));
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
    const struct stream *stream = &ends[side].stream;

    if (stream_tcp_ahead(stream))
        return tcp_unread(side);
    return !stream->in.window_closed && windows[other(side)].landed > stream->in.consumed;
}

void program_finish(enum side side)
{
    programs[other(side)].owed_reset = !excused && !programs[side].ended_stream && has_bytes(side);
    program_stop(side);
    end_leave(side, programs[side].way_out);
}
