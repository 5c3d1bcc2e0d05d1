/*
 * The way back to TCP. Each sender writes the uncredited part of its backlog again on TCP, without
 * waiting for the reader, who skips what it has already taken from the window.
 */
#include "stream/hand_back.h"

#include <errno.h>

/* What a sender on shm has left in the channel, in case its frames die with it. */
#define FAREWELL_BEGUN UINT64_C(1)
#define FAREWELL_FROM UINT64_C(2) /* plus the start of its replay */
#define FAREWELL_REPLAYED (UINT64_C(1) << 63)

static void send_plain_frame(struct stream *stream, enum frame_type type)
{
    stream->host->send_frame(stream, &(struct frame){.type = (uint8_t)type});
}

static uint64_t consumed(const struct stream *stream)
{
    return load_relaxed(&stream->in.consumed);
}

/* The window offset of the next byte on TCP, once those before the switch have been read. */
static uint64_t tcp_position(const struct stream *stream)
{
    return stream->in.replay_from + stream->tcp_read - stream->in.switch_at;
}

/* How far the peer's bytes are with our kernel, or have been. */
static uint64_t tcp_reach(struct stream *stream)
{
    uint64_t arrived = stream->tcp_read + stream->host->tcp_unread(stream);

    return stream->in.replay_from + arrived - min_u64(arrived, stream->in.switch_at);
}

static void end_with(struct stream *stream, enum reason reason, int ending, bool incomplete)
{
    /* Where TCP holds the reader's next bytes, those that have arrived are what is left. */
    if (stream->in.state < IN_SWITCHED) {
        stream->in.switch_at = stream->tcp_read + stream->host->tcp_unread(stream);
        stream->in.window_closed = true;
    }
    if (!stream->reason || reason == REASON_PROTOCOL)
        stream->reason = reason;
    stream->in.state = IN_CUT;
    stream->out.state = OUT_CUT;
    stream->handed_back = true;
    stream->ending = ending;
    stream->incomplete = incomplete;
}

void stream_cut(struct stream *stream, enum reason reason, int ending)
{
    if (stream->in.state == IN_CUT || !stream->channel)
        return;

    struct frame frame = {.type = FRAME_RESET, .reason = (uint8_t)reason};
    frame.hand_back.end = load_relaxed(&stream->channel->backlog.end);
    bool complete = stream->peer.handed_back && !stream->in.window_closed &&
                    atomic_load(stream->channel->landed) >= stream->in.replay_end;
    /* Should we die before the reset, the peer must still not see a clean end. */
    stream->host->tcp_guard(stream, true);
    stream->host->send_frame(stream, &frame);
    end_with(stream, reason, ending, !complete);
}

void hand_back_take_reset(struct stream *stream, const struct frame *frame)
{
    bool deliberate = frame->reason == REASON_ENDED;

    stream_cut(stream, deliberate ? REASON_ENDED : REASON_PEER, ECONNRESET);
    /* As on TCP, a reset that lost nothing is reported only once. */
    if (deliberate && atomic_load(stream->channel->landed) >= frame->hand_back.end)
        stream->incomplete = false;
}

static void finish_replay(struct stream *stream)
{
    stream->out.state = OUT_TCP;
    stream->peer.tcp_written = stream->tcp_written;
    stream->host->tcp_guard(stream, false);
    if (stream->channel->shares_memory)
        atomic_fetch_or(stream->channel->farewell, FAREWELL_REPLAYED);
}

/* Returns where the replay starts. */
static uint64_t begin_replay(struct stream *stream)
{
    struct channel *channel = stream->channel;
    uint64_t from = max_u64(stream_refresh_credit(stream), stream->peer.consumed);

    stream->out.end = load_relaxed(&channel->backlog.end);
    stream->out.replayed = from;
    if (stream->out.state != OUT_WINDOW)
        return from;
    if (!stream->host->tcp_agrees(stream)) {
        /* Bytes went round Shunt, and nobody knows where they belong. */
        stream_cut(stream, REASON_UNSEEN_IO, ECONNRESET);
    } else if (from < stream->out.end) {
        stream->out.state = OUT_REPLAYING;
        stream->host->tcp_guard(stream, true);
    } else {
        stream->out.state = OUT_TCP;
    }
    return from;
}

void stream_hand_back(struct stream *stream, enum reason reason)
{
    struct channel *channel = stream->channel;

    if (!channel || stream->handed_back)
        return;
    stream->handed_back = true;
    stream->reason = reason;
    stream->peer.tcp_written = stream->tcp_written;
    stream->in.announced = consumed(stream);
    if (channel->shares_memory) {
        /* Pairs with the peer's own store and load: one who begins later sees our last credit. */
        atomic_store(channel->farewell, FAREWELL_BEGUN);
        stream->in.exact = atomic_load(channel->peer_farewell) == 0;
    }

    uint64_t from = begin_replay(stream);
    if (stream->out.state == OUT_CUT)
        return;
    if (channel->shares_memory)
        atomic_store(channel->farewell, FAREWELL_FROM + from);
    stream->host->send_frame(
        stream, &(struct frame){.type = FRAME_HAND_BACK,
                                .reason = (uint8_t)reason,
                                .hand_back = {from, stream->out.end, consumed(stream)}});
}

/* The peer's own reason is its business, unless it is as true here. */
static enum reason reason_from_peer(unsigned reason)
{
    return reason == REASON_ENDED || reason == REASON_LINK_FAILED || reason == REASON_PEER_DIED
               ? (enum reason)reason
               : REASON_PEER;
}

bool hand_back_take(struct stream *stream, const struct frame *frame)
{
    uint64_t from = frame->hand_back.from;
    uint64_t end = frame->hand_back.end;
    bool switched = stream->in.state == IN_SWITCHED;

    if (stream->peer.handed_back || from > consumed(stream) || from > end ||
        end - from > BACKLOG_MAX || end < stream->in.landed || (!switched && end))
        return false;

    /* A reader that ran on into our replay has consumed more than the backlog held. */
    stream->peer.consumed =
        min_u64(frame->hand_back.consumed, load_relaxed(&stream->channel->backlog.end));
    stream->peer.handed_back = true;
    stream->peer.owes = from < end;
    stream->in.replay_from = from;
    stream->in.replay_end = end;
    stream->in.state = switched ? IN_DRAINING : IN_TCP;
    stream_hand_back(stream, reason_from_peer(frame->reason));
    return true;
}

void stream_leave_window(struct stream *stream)
{
    stream->in.leaving = true;
}

void stream_hurry(struct stream *stream, bool final)
{
    if (stream->out.state != OUT_REPLAYING ||
        (stream->out.hurried && (stream->out.final || !final)))
        return;
    stream->out.hurried = true;
    stream->out.final = final;
    stream->host->send_frame(
        stream, &(struct frame){.type = FRAME_HURRY, .reason = final ? REASON_ENDED : REASON_NONE});
}

/* The peer died on shm before its hand-back reached us, but the window holds all that it sent. */
static void survive_peer(struct stream *stream)
{
    struct channel *channel = stream->channel;
    uint64_t farewell = atomic_load(channel->peer_farewell) & ~FAREWELL_REPLAYED;
    uint64_t landed = atomic_load(channel->landed);
    uint64_t credited = stream_refresh_credit(stream);
    bool replaying = farewell >= FAREWELL_FROM;
    bool switched = stream->in.state == IN_SWITCHED;

    if (stream->in.state == IN_CUT)
        return;
    if ((!switched && landed) || (switched && !replaying && tcp_reach(stream))) {
        stream_cut(stream, REASON_PEER_DIED, ECONNRESET);
    } else if (!replaying && credited < load_relaxed(&channel->backlog.end)) {
        /* It left bytes unread, for which TCP resets. */
        end_with(stream, REASON_PEER_DIED, ECONNRESET, false);
    } else if (!switched || replaying) {
        struct frame frame = {
            .reason = REASON_PEER_DIED,
            .hand_back = {replaying ? farewell - FAREWELL_FROM : 0, landed, credited}};

        if (!hand_back_take(stream, &frame))
            stream_cut(stream, REASON_PROTOCOL, ECONNRESET);
    } else {
        /* There will be no replay: TCP carries on where the window ends. */
        stream->peer.handed_back = true;
        stream->peer.consumed = credited;
        stream->in.replay_from = stream->in.replay_end = landed;
        stream->in.state = IN_DRAINING;
        stream_hand_back(stream, REASON_PEER_DIED);
    }
}

void stream_lose_peer(struct stream *stream, enum departure departure)
{
    if (!stream->channel || stream->in.state == IN_CUT)
        return;
    stream->peer.gone = true;
    if (stream->in.state == IN_TCP && !stream->out.invited) {
        stream_hand_back(stream, REASON_PEER_DIED);
    } else if (departure == DEPARTURE_EXPELLED) {
        stream->in.window_closed = true;
        stream_cut(stream, REASON_PROTOCOL, ECONNRESET);
    } else if (stream->peer.handed_back) {
        if (departure == DEPARTURE_VANISHED && stream->peer.owes)
            stream_cut(stream, REASON_PEER_DIED, ECONNRESET);
    } else if (stream->channel->shares_memory) {
        survive_peer(stream);
    } else {
        stream_cut(stream, REASON_PEER_DIED, ECONNRESET);
    }
}

/* A sender accepts nothing while it owes a replay, so its stream then ends where the window does.
 */
static bool peer_sent_no_more(const struct stream *stream)
{
    const struct channel *channel = stream->channel;

    return stream->peer.owes &&
           (channel->shares_memory ? !(atomic_load(channel->peer_farewell) & FAREWELL_REPLAYED)
                                   : stream->peer.final);
}

/* TCP has failed under a replay that we were counting on. */
static void lose_replay(struct stream *stream)
{
    if (stream->peer.owes && !stream->peer.gone)
        return; /* either the rest of its story or its death is on the way */

    stream_refresh_window(stream);

    uint64_t taken = max_u64(stream->peer.consumed, stream_refresh_credit(stream));
    if (stream->in.state == IN_CUT)
        return;

    bool complete = peer_sent_no_more(stream) && !stream->in.window_closed &&
                    max_u64(stream->in.landed, consumed(stream)) >= stream->in.replay_end;
    bool left_unread = taken < stream->out.end || stream->tcp_written > stream->peer.tcp_written;
    end_with(stream, REASON_PEER_DIED, complete && !left_unread ? 0 : ECONNRESET, !complete);
}

void stream_tcp_ended(struct stream *stream, int error)
{
    if (stream->in.state == IN_CUT) {
        if (stream_tcp_ahead(stream)) {
            /* The window does not follow on from what the reader has. */
            stream->in.switch_at = stream->tcp_read;
            stream->in.window_closed = true;
            stream->incomplete = true;
        }
    } else if (error || stream->in.state >= IN_SWITCHED) {
        stream_cut(stream, REASON_ENDED, error ? error : ECONNRESET);
    } else {
        stream_hand_back(stream, REASON_ENDED);
    }
}

static void replay(struct stream *stream)
{
    const struct backlog *backlog = &stream->channel->backlog;

    while (stream->out.replayed < stream->out.end) {
        long sent = stream->host->tcp_send(stream, backlog_at(backlog, stream->out.replayed),
                                           chunk_run(stream->out.replayed, stream->out.end));

        if (sent == -EAGAIN)
            return;
        if (sent == -EPIPE && !stream->peer.handed_back && !stream->peer.gone)
            return; /* its hand-back or its death is on the way, and decides the error */
        if (sent == -EPIPE) {
            /* The kernel tells the program the rest. Any reader left must not see a clean end. */
            send_plain_frame(stream, FRAME_RESET);
            finish_replay(stream);
            return;
        }
        if (sent < 0) {
            stream_cut(stream, REASON_ENDED, (int)-sent);
            return;
        }
        stream->out.replayed += (uint64_t)sent;
        stream->tcp_written += (uint64_t)sent;
    }
    stream->host->tcp_push(stream);
    finish_replay(stream);
    send_plain_frame(stream, FRAME_REPLAYED);
}

static bool gives_up_window(const struct stream *stream)
{
    return stream->in.leaving || stream->in.window_closed;
}

/* Whether the kernel's socket can take over without the reader losing anything it could have. */
static bool may_drop_window(struct stream *stream)
{
    if (gives_up_window(stream))
        return true;

    uint64_t reach = tcp_reach(stream);
    if (reach < stream->in.landed)
        return false;
    return !stream->peer.owes || reach >= stream->in.replay_end ||
           (stream->channel->trouble && stream->in.landed < stream->in.replay_end);
}

static void drain(struct stream *stream)
{
    stream_refresh_window(stream);
    if (stream->in.state != IN_DRAINING)
        return;

    /* Before the switch point, TCP comes first and the replay lies behind it. */
    bool ahead = stream_tcp_ahead(stream) > 0;
    uint64_t position = ahead ? stream->in.replay_from : tcp_position(stream);
    uint64_t target = consumed(stream);

    if (stream->in.hurry && !gives_up_window(stream))
        target = max_u64(target, stream->in.landed);
    while (!ahead && position < target) {
        long skipped = stream->host->tcp_skip(stream, target - position);

        if (skipped == -EAGAIN)
            break;
        if (skipped <= 0) {
            lose_replay(stream);
            return;
        }
        stream->tcp_read += (uint64_t)skipped;
        position += (uint64_t)skipped;
    }

    if (position > consumed(stream) && gives_up_window(stream))
        stream_cut(stream, stream->reason, ECONNRESET); /* the window has the only copy */
    else if (stream->host->tcp_failed(stream) && tcp_reach(stream) < stream->in.replay_end)
        lose_replay(stream);
    else if (position == consumed(stream) && may_drop_window(stream))
        stream->in.state = IN_TCP;
}

/* Resetting the kernel's socket drops what it holds, so that waits for the reader. */
static void finish_cut(struct stream *stream)
{
    bool unread = stream_tcp_ahead(stream) || stream_refresh_window(stream);

    if (!stream->was_reset && (stream->in.leaving || !stream_tcp_ahead(stream)) &&
        (stream->ending || stream->incomplete || stream->in.leaving)) {
        stream->was_reset = true;
        stream->host->tcp_reset(stream);
    }
    if (stream->in.leaving) {
        stream->in.state = IN_TCP;
        stream->out.state = OUT_TCP;
    }
    if (stream->in.leaving || !unread) {
        stream->in.window_closed = true;
        stream->channel = NULL;
    }
}

void stream_advance(struct stream *stream)
{
    enum reason trouble = stream->channel ? stream->channel->trouble : REASON_NONE;

    if (trouble == REASON_PROTOCOL && stream->in.state != IN_CUT)
        stream_locate_failed(stream);
    else if (trouble)
        stream_hand_back(stream, trouble);
    if (stream->out.state == OUT_REPLAYING)
        replay(stream);
    if (stream->in.state == IN_DRAINING)
        drain(stream);
    if (stream->in.state == IN_CUT)
        finish_cut(stream);
    else if (stream->handed_back && stream->in.state == IN_TCP && stream->out.state == OUT_TCP)
        stream->channel = NULL;
}
