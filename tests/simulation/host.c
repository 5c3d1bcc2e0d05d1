/* What the stream takes for its kernel and its control channel. A fault can strike at each call. */
#include <errno.h>

#include "control.h"
#include "end.h"
#include "tcp.h"

void (*end_interruption)(enum side side);

static enum side interrupted(struct stream *stream)
{
    enum side side = ((struct end *)stream)->side;

    end_interruption(side);
    return side;
}

static void host_send_frame(struct stream *stream, struct frame *frame)
{
    control_send(interrupted(stream), frame);
}

static long host_tcp_send(struct stream *stream, const char *data, size_t size)
{
    enum side side = interrupted(stream);
    /* The library looks for an error before it sends, but one can come in between. */
    long result = tcp[side].error && !one_in(4) ? -EPIPE : tcp_send(side, data, size);

    trace(side, "replays: %s", result_text(result));
    return result;
}

static long host_tcp_skip(struct stream *stream, size_t size)
{
    enum side side = interrupted(stream);
    long result = tcp_receive(side, NULL, size);

    trace(side, "skips: %s", result_text(result));
    return result;
}

static uint64_t host_tcp_unread(struct stream *stream)
{
    return tcp_unread(interrupted(stream));
}

static bool host_tcp_agrees(struct stream *stream)
{
    return tcp[interrupted(stream)].written == stream->tcp_written;
}

static bool host_tcp_failed(struct stream *stream)
{
    return tcp[interrupted(stream)].dead;
}

static void host_tcp_push(struct stream *stream)
{
    interrupted(stream);
}

static void host_tcp_guard(struct stream *stream, bool on)
{
    enum side side = interrupted(stream);

    trace(side, "guard %s", on ? "on" : "off");
    tcp[side].guarded = on;
}

static void host_tcp_reset(struct stream *stream)
{
    tcp_disconnect(interrupted(stream));
}

const struct stream_host simulated_host = {
    .send_frame = host_send_frame,
    .tcp_send = host_tcp_send,
    .tcp_skip = host_tcp_skip,
    .tcp_unread = host_tcp_unread,
    .tcp_agrees = host_tcp_agrees,
    .tcp_failed = host_tcp_failed,
    .tcp_push = host_tcp_push,
    .tcp_guard = host_tcp_guard,
    .tcp_reset = host_tcp_reset,
};
