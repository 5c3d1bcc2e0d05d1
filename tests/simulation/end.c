#include "end.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "control.h"
#include "tcp.h"
#include "window.h"

struct end ends[SIDES];

void ends_start(void)
{
    FOR_EACH_SIDE(side)
        ends[side] = (struct end){.stream.host = &simulated_host, .side = side};
}

static void withdraw(struct end *end)
{
    if (end->pairing == UNPAIRED)
        return;
    end->pairing = UNPAIRED;
    window_stop(end->side);
    control_send(end->side, &(struct frame){.type = FRAME_RELEASE});
}

static void depart(struct end *end, enum departure departure)
{
    end->gone = true;
    end->departure = departure;
    end->pairing = UNPAIRED;
    windows_lose_link();
}

/* On shm the peer can be known to owe nothing that we have read, with no need of its answer. */
static bool may_close_unanswered(struct end *end)
{
    struct stream *stream = &end->stream;

    return end->leaving != LEAVING_EXEC && stream->in.exact && stream->out.state == OUT_TCP &&
           stream->in.announced == stream->in.consumed && !stream_refresh_window(stream) &&
           !tcp_unread(end->side) && stream->in.state != IN_CUT;
}

/* Bytes that were left unread must reach the kernel before a close, or it would not reset. */
static bool awaits_unread(const struct end *end)
{
    const struct stream *stream = &end->stream;

    return end->leaving != LEAVING_EXEC && stream_has_unread_replay(stream) &&
           !tcp_unread(end->side) && !tcp[end->side].dead && !tcp[end->side].fin_arrived;
}

static void finish_leaving(struct end *end)
{
    trace(end->side, "has left");
    withdraw(end);
    end->stream.channel = NULL;
    if (end->leaving != LEAVING_EXEC)
        tcp_close(end->side);
    if (end->leaving != LEAVING_CLOSE)
        depart(end, DEPARTURE_EXITED);
    end->leaving = LEAVING_NOT;
    end->woken = true;
}

static void trace_states(const struct end *end)
{
    static const char *const in[] = {"TCP", "OFFERED", "SWITCHED", "DRAINING", "CUT"};
    static const char *const out[] = {"TCP", "WINDOW", "REPLAYING", "CUT"};

    trace(end->side, "is now IN_%s, OUT_%s", in[end->stream.in.state], out[end->stream.out.state]);
}

static void advance(struct end *end)
{
    struct stream *stream = &end->stream;

    stream_advance(stream);
    if (end->write_shut && stream->out.state != OUT_REPLAYING)
        tcp_shutdown(end->side);
    if (!stream->channel && end->pairing == PAIRED)
        withdraw(end);
    if (end->leaving && (stream_is_plain(stream) || may_close_unanswered(end)) &&
        !awaits_unread(end))
        finish_leaving(end);
    else if (end->leaving)
        stream_hurry(stream, end->leaving != LEAVING_EXEC);
}

struct held {
    struct end *end;
    enum in_state in;
    enum out_state out;
};

static void unlock(struct held *held)
{
    struct end *end = held->end;
    struct stream *stream = &end->stream;

    if (stream->handed_back && !tcp[end->side].closed && !end->gone)
        advance(end);
    if (stream->in.state != held->in || stream->out.state != held->out) {
        trace_states(end);
        end->woken = true;
    }
    end->locked = false;
}

static struct held lock(enum side side)
{
    struct end *end = &ends[side];

    end->locked = true;
    return (struct held){end, end->stream.in.state, end->stream.out.state};
}

static void upgrade(struct stream *stream)
{
    if (stream_may_offer(stream))
        stream_offer(stream);
    if (stream_may_switch(stream)) {
        ((struct end *)stream)->switched_at = stream->tcp_written;
        stream_switch(stream);
    }
}

static struct held begin_call(enum side side)
{
    struct held held = lock(side);

    upgrade(&held.end->stream);
    if (held.end->stream.handed_back && !held.end->gone)
        advance(held.end);
    return held;
}

static long send_on_tcp(struct end *end, const char *data, size_t size)
{
    long result = tcp_send(end->side, data, size);

    if (result > 0)
        end->stream.tcp_written += (uint64_t)result;
    else if (result != -EAGAIN && result != -EPIPE && !stream_is_plain(&end->stream))
        stream_tcp_ended(&end->stream, (int)-result);
    return result;
}

static long send_in_window(struct stream *stream, const char *data, size_t size)
{
    size_t done = 0;
    size_t length = 0;

    for (char *room; done < size && (room = stream_reserve(stream, done, &length));
         done += length) {
        length = min_u64(length, size - done);
        memcpy(room, data + done, length);
    }
    if (!done)
        return -EAGAIN;
    stream_commit(stream, done);
    return (long)done;
}

long end_send(enum side side, const char *data, size_t size, uint64_t *accepted)
{
    struct held held = begin_call(side);
    struct stream *stream = &held.end->stream;
    long result = -EAGAIN;

    if (stream->out.state == OUT_TCP)
        result = send_on_tcp(held.end, data, size);
    else if (stream->out.state == OUT_WINDOW)
        result = send_in_window(stream, data, size);
    if (stream->out.state == OUT_CUT) {
        int ending = stream_take_ending(stream, false);

        result = ending ? -ending : -EPIPE;
    }
    if (result > 0)
        *accepted += (uint64_t)result;
    trace(side, "send(%zu) = %s", size, result_text(result));
    unlock(&held);
    return result;
}

static long receive_on_tcp(struct end *end, char *data, size_t size)
{
    struct stream *stream = &end->stream;
    long result = tcp_receive(end->side, data, min_u64(size, stream_tcp_ahead(stream)));

    if (result > 0)
        stream->tcp_read += (uint64_t)result;
    if (result > 0 || result == -EAGAIN || stream_is_plain(stream))
        return result;
    trace(end->side, "TCP gives %s", result_text(result));
    stream_tcp_ended(stream, (int)-result);
    return stream->in.state == IN_TCP ? result : -EAGAIN;
}

static long receive_in_window(struct stream *stream, char *data, size_t size)
{
    size_t done = 0;
    size_t length = 0;

    size = min_u64(size, stream_refresh_window(stream));
    for (const char *from; done < size && (from = stream_peek(stream, done, &length));
         done += length) {
        length = min_u64(length, size - done);
        memcpy(data + done, from, length);
    }
    if (!done)
        return -EAGAIN;
    stream_consume(stream, done);
    return (long)done;
}

long end_receive(enum side side, char *data, size_t size)
{
    struct held held = begin_call(side);
    struct stream *stream = &held.end->stream;
    long result = stream_tcp_ahead(stream) ? receive_on_tcp(held.end, data, size)
                                           : receive_in_window(stream, data, size);

    if (result == -EAGAIN && stream->in.state == IN_CUT && !stream_tcp_ahead(stream) &&
        !stream_refresh_window(stream))
        result = -stream_take_ending(stream, true);
    trace(side, "recv(%zu) = %s", size, result_text(result));
    unlock(&held);
    return result;
}

void end_shutdown(enum side side)
{
    struct held held = lock(side);

    trace(side, "shutdown");
    stream_hand_back(&held.end->stream, REASON_ENDED);
    held.end->write_shut = true;
    advance(held.end);
    unlock(&held);
}

/* As a close does when no other process holds the socket. */
static bool resets_at_once(struct stream *stream)
{
    return stream->channel && (!stream->handed_back || stream->out.state != OUT_TCP) &&
           !stream_tcp_ahead(stream) && stream_refresh_window(stream);
}

void end_leave(enum side side, enum leaving how)
{
    struct held held = lock(side);

    trace(side, how == LEAVING_CLOSE ? "close" : how == LEAVING_EXIT ? "exit" : "exec");
    held.end->leaving = how;
    if (how == LEAVING_CLOSE && resets_at_once(&held.end->stream) && one_in(2))
        stream_cut(&held.end->stream, REASON_ENDED, ECONNRESET);
    stream_hand_back(&held.end->stream, how == LEAVING_EXEC ? REASON_EXEC : REASON_ENDED);
    stream_leave_window(&held.end->stream);
    advance(held.end);
    unlock(&held);
}

static bool serves(enum side side)
{
    return !ends[side].gone && !ends[side].locked;
}

static bool may_pair(enum side side)
{
    return stream_is_plain(&ends[side].stream) && !ends[side].write_shut && !ends[side].leaving &&
           !tcp[side].closed;
}

bool end_can_seek(enum side side)
{
    (void)side;
    FOR_EACH_SIDE(each)
        if (!serves(each) || ends[each].pairing != UNPAIRED || !may_pair(each) ||
            control_peek(each))
            return false;
    return true;
}

void end_seek(enum side side)
{
    windows_open();
    ends[side].pairing = ends[other(side)].pairing = PAIRING;
}

bool end_can_pair(enum side side)
{
    return serves(side) && ends[side].pairing == PAIRING;
}

void end_pair(enum side side)
{
    struct end *end = &ends[side];

    if (!may_pair(side) || one_in(16)) {
        trace(side, "gives up pairing");
        withdraw(end);
        return;
    }
    trace(side, "is paired");
    end->pairing = PAIRED;
    stream_pair(&end->stream, &windows[side].channel);
    tcp[side].event = true;
}

bool end_can_upgrade(enum side side)
{
    return serves(side) &&
           (stream_may_offer(&ends[side].stream) || stream_may_switch(&ends[side].stream));
}

void end_upgrade(enum side side)
{
    struct held held = lock(side);

    upgrade(&held.end->stream);
    unlock(&held);
}

bool end_can_hear(enum side side)
{
    return serves(side) && ends[side].pairing != PAIRING &&
           (control_peek(side) || (ends[other(side)].gone && !ends[side].knows_peer_gone));
}

void end_hear(enum side side)
{
    struct held held = lock(side);
    struct end *end = held.end;

    if (control_peek(side)) {
        struct frame frame = control_take(side);

        trace(side, "takes %s", frame_text(&frame));
        stream_take_frame(&end->stream, &frame);
    } else {
        trace(side, "learns that the peer has gone");
        end->knows_peer_gone = true;
        stream_lose_peer(&end->stream, ends[other(side)].departure);
    }
    unlock(&held);
}

bool end_can_tend(enum side side)
{
    return serves(side) && !tcp[side].closed && (tcp[side].event || ends[side].task_due);
}

void end_tend(enum side side)
{
    struct held held = lock(side);
    struct stream *stream = &held.end->stream;
    bool unannounced =
        stream->in.state == IN_SWITCHED && tcp_unread(side) > stream_tcp_ahead(stream);

    tcp[side].event = held.end->task_due = false;
    if (tcp[side].fin_arrived || tcp[side].dead || unannounced)
        stream_hand_back(stream, REASON_ENDED);
    advance(held.end);
    held.end->woken = true;
    unlock(&held);
}

bool end_is_starved(enum side side)
{
    const struct stream *stream = &ends[side].stream;

    return serves(side) && stream->out.state == OUT_WINDOW && stream->channel->backlog.shortage &&
           windows[side].credited < backlog_writable_at(&stream->channel->backlog);
}

bool end_can_sweep(enum side side)
{
    return serves(side) && ends[side].stream.channel && windows[side].channel.sweep_due &&
           !windows[side].channel.backlog.shortage;
}

void end_sweep(enum side side)
{
    struct held held = lock(side);
    struct channel *channel = held.end->stream.channel;

    channel->sweep_due = false;
    backlog_trim(&channel->backlog, stream_spent(&held.end->stream));
    trace(side, "trims its backlog to %" PRIu64, backlog_held(&channel->backlog));
    unlock(&held);
}

void end_hand_back(enum side side, enum reason reason)
{
    struct held held = lock(side);

    trace(side, "hands back");
    stream_hand_back(&held.end->stream, reason);
    unlock(&held);
}

void end_pass_deadline(enum side side)
{
    struct held held = lock(side);

    trace(side, "its deadline passes");
    if (held.end->leaving == LEAVING_EXEC)
        stream_cut(&held.end->stream, REASON_PEER_DIED, ECONNRESET);
    else
        finish_leaving(held.end);
    unlock(&held);
}

void end_die(enum side side, enum departure departure)
{
    trace(side, departure == DEPARTURE_VANISHED ? "its host vanishes" : "is killed");
    control_lose_last_frames(side);
    tcp[side].silent = departure == DEPARTURE_VANISHED;
    if (!tcp[side].closed)
        tcp_close(side);
    ends[side].locked = false;
    ends[side].leaving = LEAVING_NOT;
    depart(&ends[side], departure);
}
