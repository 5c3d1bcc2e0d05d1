#include "judge.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "pattern.h"

static bool is_blocking(const struct end *end)
{
    return end->habits->waiting == WAIT_BLOCKING;
}

/* A stop cuts a call short as a signal does, and so can the end of any thread's child. */
static bool may_stop_short(const struct end *end)
{
    ingredient_set disturbing = set_of(WITH_STOPS) | set_of(WITH_LONG_STOPS) | set_of(WITH_FORKS) |
                                set_of(WITH_IDLE_FORKS) | set_of(WITH_SPAWNS) |
                                set_of(WITH_IDLE_SPAWNS) | set_of(WITH_LEAKS);

    return !is_blocking(end) || end->habits->signal_us || board->plan.used & disturbing;
}

/* On RDMA, bytes that have yet to land die with a sender that was neither quiet nor had closed. */
static bool may_be_reset(const struct end *end)
{
    return board->may_lose_at_a_kill && end->peer->is_leaving &&
           end->connection->leaver != end->side && end->connection->ending >= END_KILL_SENT;
}

static void judge_error(const struct end *end, const struct outcome *outcome, uint64_t offset)
{
    if (outcome->error == EAGAIN && !is_blocking(end))
        return;
    /* The kernel's sendfile looks for signals even if it is not to block. */
    if (outcome->error == EINTR && end->habits->signal_us && !end->habits->restarts &&
        (is_blocking(end) || strcmp(outcome->call, "sendfile") == 0))
        return;
    fail("error: %s of %zu bytes at offset %" PRIu64 ": %s", outcome->call, outcome->size, offset,
         strerror(outcome->error));
}

void judge_send(struct flow *flow, const struct outcome *outcome)
{
    struct end *end = flow->end;
    size_t moved = outcome->result;

    if (outcome->result < 0) {
        judge_error(end, outcome, end->own->sent);
        return;
    }
    if (!moved || moved > outcome->size || (moved < outcome->size && !may_stop_short(end)))
        fail("wrong count: %s of %zu bytes gave %zu", outcome->call, outcome->size, moved);
    end->own->sent += moved;
    end->progress->moves++;
    flow->left -= moved;
}

static void judge_bytes(const struct end *end, const struct outcome *outcome)
{
    unsigned stream = end_stream(end, !end->side);
    uint64_t offset = end->own->received;
    const char *expected = pattern_at(stream, offset);
    size_t right = 0;

    if (memcmp(end->buffer, expected, outcome->result) == 0)
        return;
    while (end->buffer[right] == expected[right])
        right++;

    long distance =
        pattern_find(stream, offset + right, end->buffer + right, outcome->result - right);
    char origin[64] = "";
    if (distance)
        snprintf(origin, sizeof origin, ", which belong %+ld bytes from there", distance);
    fail("wrong bytes: from %s at offset %" PRIu64 "%s", outcome->call, offset + right, origin);
}

static void judge_eof(struct flow *flow)
{
    const struct end *end = flow->end;
    bool is_cut = end->connection->ending == END_KILL_SENDING;
    uint64_t due = is_cut ? end->peer->sent : end->connection->scripts[!end->side].sends;

    if (!flow->reads_to_end || !end->peer->is_leaving || end->own->received < due)
        fail("early EOF: after %" PRIu64 " bytes, where send has accepted %" PRIu64,
             (uint64_t)end->own->received, (uint64_t)end->peer->sent);
    flow->reads_to_end = false;
    flow->left = 0;
}

void judge_receive(struct flow *flow, const struct outcome *outcome, bool was_reported)
{
    struct end *end = flow->end;
    size_t moved = outcome->result;

    if (outcome->result < 0) {
        if (outcome->error == EAGAIN && was_reported)
            fail("false readiness: %s gave EAGAIN just after the wait", outcome->call);
        if (outcome->error == ECONNRESET && may_be_reset(end))
            end->own->was_reset = true;
        else
            judge_error(end, outcome, end->own->received);
        return;
    }
    if (!moved) {
        judge_eof(flow);
        return;
    }
    if (moved > smaller(outcome->size, flow->left))
        fail("wrong count: %s of %zu bytes gave %zu, with %" PRIu64 " to come", outcome->call,
             outcome->size, moved, flow->left);
    judge_bytes(end, outcome);
    if (outcome->takes_all && moved < smaller(outcome->size, flow->left) && !may_stop_short(end) &&
        !(end->connection->ending >= END_KILL_SENT && end->peer->is_leaving))
        fail("wrong count: %s of %zu bytes with MSG_WAITALL gave %zu", outcome->call, outcome->size,
             moved);
    if (outcome->is_peek) {
        /* Otherwise the next call would pass even if it stored nothing. */
        memset(end->buffer, 0, moved);
        return;
    }
    end->own->received += moved;
    end->progress->moves++;
    flow->left -= moved;
}
