/* The counterpart of src/socket's send and receive: it only asks the connection where bytes go. */
#include <errno.h>

#include "protocol/mark.h"
#include "world.h"

static struct connection *connection_of(enum side side)
{
    return &world.ends[side].connection;
}

static bool is_managed(enum side side)
{
    return !world.ends[side].bypassed && !connection_is_plain(connection_of(side));
}

static unsigned room(enum side side)
{
    const struct lane *lane = &world.lanes[side];

    return world.backlog_size - (lane->accepted - lane->credited);
}

static bool reads_window(const struct connection *c)
{
    return connection_has_window(c) && !connection_tcp_ahead(c);
}

unsigned call_poll(enum side side)
{
    const struct connection *c = connection_of(side);
    unsigned mask = world.ends[side].mask;

    if (!is_managed(side))
        return tcp_poll(side);
    if (reads_window(c) && world.lanes[other(side)].landed > c->receive.consumed)
        mask |= POLLIN;
    if (c->send.state == SEND_FAST && room(side))
        mask |= POLLOUT;
    return mask;
}

static void after_tcp(enum side side, uint64_t *tcp_bytes, long result)
{
    struct connection *c = connection_of(side);

    if (world.ends[side].bypassed)
        return;
    *tcp_bytes += result > 0 ? result : 0;
    if (result > 0 && world.pairings_left && connection_count_call(c, result)) {
        end_step(side, EVENT_QUALIFIED);
    } else if ((result == -ECONNRESET || result == -ETIMEDOUT) && !connection_receives_on_tcp(c)) {
        end_step(side, EVENT_TCP_ERROR, .error = (int)-result, .done = true);
    } else if (is_managed(side)) {
        end_step(side, EVENT_NONE);
    }
}

static bool wants_step(enum side side)
{
    return world.shares_memory ? world.ends[side].has_leaving_reader
                               : !connection_of(side)->activity.is_active;
}

long call_send(enum side side, unsigned size)
{
    struct connection *c = connection_of(side);
    struct program *program = &world.programs[side];
    long result = -EAGAIN;

    if (is_managed(side) && c->send.state == SEND_FAST) {
        result = (long)min_u64(size, room(side));
        lane_commit(side, result);
        program->accepted += result;
        if (wants_step(side) || (!room(side) && !c->activity.stalled_since)) {
            program->unreturned = result;
            end_step(side, EVENT_NONE);
        }
    } else if (is_managed(side) && connection_is_reset(c)) {
        result = -connection_take_error(c, false);
        result = result ? result : -EPIPE;
        end_step(side, EVENT_NONE);
    } else if (!is_managed(side) || connection_sends_on_tcp(c)) {
        result = tcp_send(side, program->accepted, size);
        program->accepted += result > 0 ? result : 0;
        after_tcp(side, &c->send.tcp_bytes, result);
    }
    return result;
}

static long read_window(enum side side, uint8_t *bytes, unsigned size)
{
    struct connection *c = connection_of(side);
    const struct lane *lane = &world.lanes[other(side)];

    if (!connection_take_landed(c, lane->landed))
        fail(side, "takes an honest peer for a liar");
    size = min_u64(size, connection_window_bytes(c));
    for (unsigned i = 0; i < size; i++)
        bytes[i] = lane->base + c->receive.consumed++;
    if (size)
        lane_consume(side, c->receive.consumed);
    return size;
}

long call_receive(enum side side, uint8_t *bytes, unsigned size)
{
    struct connection *c = connection_of(side);
    long result = 0;

    if (!is_managed(side) || connection_receives_on_tcp(c)) {
        result = tcp_receive(side, bytes, size);
        after_tcp(side, &c->receive.tcp_bytes, result);
        return result;
    }
    if (reads_window(c) && world.lanes[other(side)].unmappable) {
        judge_lost_window(side);
        end_step(side, EVENT_WINDOW_FAILED, .reason = REASON_NO_RESOURCES);
        return -EAGAIN;
    }
    if (reads_window(c)) {
        result = read_window(side, bytes, size);
    } else if (connection_tcp_ahead(c) && tcp_unread(side)) {
        result = tcp_receive(side, bytes, min_u64(size, connection_tcp_ahead(c)));
        c->receive.tcp_bytes += result;
    }
    if (!result)
        result = connection_receive_nothing(c);
    if (!reads_window(c) || !connection_receives_fast(c) || world.ends[side].mask & POLLIN ||
        (c->receive.then_back && !connection_reads_on(c)) || wants_step(side) ||
        world.lanes[other(side)].mark & ~MARK_RESETS)
        end_step(side, EVENT_NONE);
    return result;
}

void call_shutdown(enum side side, unsigned directions)
{
    const struct connection *c = connection_of(side);
    bool at_once = !is_managed(side) || connection_shuts_at_once(c, directions);

    trace(side, "shutdown of %u", directions);
    if (at_once)
        tcp_shutdown(side, directions);
    if (!world.ends[side].bypassed && (at_once || !(c->reset.done || c->reset.error)))
        end_step(side, EVENT_SHUTDOWN, .directions = directions, .done = at_once);
}
