/* The upgrade, the frames, and the checks on what the peer says. hand_back.c has the way back. */
#include "stream/stream.h"

#include <errno.h>

#include "stream/hand_back.h"

void stream_pair(struct stream *stream, struct channel *channel)
{
    *stream = (struct stream){
        .channel = channel,
        .tcp_written = stream->tcp_written,
        .tcp_read = stream->tcp_read,
        .host = stream->host,
    };
}

void stream_offer(struct stream *stream)
{
    stream->in.state = IN_OFFERED;
    stream->host->send_frame(stream, &(struct frame){.type = FRAME_OFFER});
}

void stream_switch(struct stream *stream)
{
    stream->out.state = OUT_WINDOW;
    stream->host->tcp_push(stream);
    stream->host->send_frame(
        stream, &(struct frame){.type = FRAME_SWITCH, .switch_over = {stream->tcp_written}});
}

static void distrust(struct stream *stream)
{
    stream->in.window_closed = true;
    stream_cut(stream, REASON_PROTOCOL, ECONNRESET);
}

uint64_t stream_tcp_ahead(const struct stream *stream)
{
    if (stream->in.state == IN_TCP || stream->in.state == IN_OFFERED)
        return UINT64_MAX;
    return stream->in.switch_at - min_u64(stream->in.switch_at, stream->tcp_read);
}

uint64_t stream_refresh_window(struct stream *stream)
{
    uint64_t consumed = load_relaxed(&stream->in.consumed);

    if (stream->in.state < IN_SWITCHED || stream->in.window_closed)
        return 0;

    uint64_t landed = atomic_load(stream->channel->landed);
    if (unlikely(landed < stream->in.landed || landed > consumed + BACKLOG_MAX ||
                 (stream->peer.handed_back && landed > stream->in.replay_end))) {
        distrust(stream);
        return 0;
    }
    stream->in.landed = landed;
    return landed - min_u64(landed, consumed);
}

uint64_t stream_refresh_credit(struct stream *stream)
{
    const struct channel *channel = stream->channel;
    uint64_t credited = atomic_load(channel->credited);

    if (unlikely(credited < stream->out.credited || credited > load_relaxed(&channel->backlog.end)))
        distrust(stream);
    else
        store_relaxed(&stream->out.credited, credited);
    return stream->out.credited;
}

uint64_t stream_spent(struct stream *stream)
{
    uint64_t credited = stream_refresh_credit(stream);

    return stream->out.state == OUT_REPLAYING ? min_u64(credited, stream->out.replayed) : credited;
}

const char *stream_locate_failed(struct stream *stream)
{
    if (stream->channel->trouble == REASON_PROTOCOL) {
        distrust(stream);
    } else {
        stream->in.window_closed = true;
        stream->incomplete |= stream->in.state == IN_CUT;
        stream_hand_back(stream, stream->channel->trouble);
    }
    return NULL;
}

bool stream_extend(struct stream *stream)
{
    struct backlog *backlog = &stream->channel->backlog;

    /* The credit is on a line that the reader keeps writing, so fetch it only when it can help. */
    if (stream->out.credited / CHUNK_SIZE <= backlog->first_chunk)
        stream_refresh_credit(stream);

    bool extended =
        stream->out.state == OUT_WINDOW && backlog_extend(backlog, stream->out.credited);
    if (backlog_held(backlog) > CHUNK_SIZE || backlog->shortage)
        channel_want_sweep(stream->channel);
    if (!extended && backlog->shortage && stream->channel->operations->run_short)
        stream->channel->operations->run_short(stream->channel);
    return extended;
}

int stream_take_ending(struct stream *stream, bool reading)
{
    int ending = stream->ending ? stream->ending : reading && stream->incomplete ? ECONNRESET : 0;

    stream->ending = 0;
    if (reading)
        stream->incomplete = false;
    return ending;
}

static bool take_switch(struct stream *stream, uint64_t tcp_bytes)
{
    if (stream->in.state != IN_OFFERED)
        return false;
    stream->in.state = IN_SWITCHED;
    stream->in.switch_at = tcp_bytes;
    /*
     * The peer may have handed back already, and we have read on into its replay. A ring would wait
     * in vain for the credit for those bytes, so it is given up.
     */
    if (stream->tcp_read > tcp_bytes) {
        store_relaxed(&stream->in.consumed, stream->tcp_read - tcp_bytes);
        stream->in.window_closed = !stream->channel->shares_memory;
    }
    return true;
}

static bool take_frame(struct stream *stream, const struct frame *frame)
{
    const struct channel_operations *operations = stream->channel->operations;

    switch (frame->type) {
    case FRAME_OFFER:
        stream->out.invited = true;
        return true;
    case FRAME_SWITCH:
        return take_switch(stream, frame->switch_over.tcp_bytes);
    case FRAME_HAND_BACK:
        return hand_back_take(stream, frame);
    case FRAME_REPLAYED:
        stream->peer.owes = false;
        return true;
    case FRAME_HURRY:
        stream->in.hurry = true;
        stream->peer.final = frame->reason == REASON_ENDED;
        return true;
    case FRAME_RESET:
        hand_back_take_reset(stream, frame);
        return true;
    case FRAME_RELEASE:
        stream->peer.gone = true;
        /* With no hand-back before it, the peer gave up before it was paired. */
        return stream->peer.handed_back ||
               (stream->in.state < IN_SWITCHED && !stream->out.invited &&
                hand_back_take(stream, &(struct frame){.reason = frame->reason}));
    default:
        return operations->take_frame && operations->take_frame(stream->channel, frame);
    }
}

void stream_take_frame(struct stream *stream, const struct frame *frame)
{
    if (stream->channel && stream->in.state != IN_CUT && !take_frame(stream, frame))
        distrust(stream);
}
