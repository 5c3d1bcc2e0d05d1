/*
 * One connection's bytes, in order, over changing paths: the upgrade, the window and the hand-back.
 *
 * It makes no system call. All that it needs of the kernel's socket and of the control channel
 * comes through `struct stream_host`, so a simulation can drive it. The socket's lock guards
 * everything.
 */
#pragma once

#include "transport/channel.h"

/* The sending direction. */
enum out_state {
    OUT_TCP,
    OUT_WINDOW,
    OUT_REPLAYING, /* handed back; new bytes and FIN wait for the replay */
    OUT_CUT,
};

/* The receiving direction. */
enum in_state {
    IN_TCP,
    IN_OFFERED,  /* on TCP, but the peer may have switched: an EOF there proves nothing */
    IN_SWITCHED, /* TCP up to `switch_at`, then the window */
    IN_DRAINING, /* the peer has handed back: the window, while its copy on TCP is skipped */
    IN_CUT,      /* what had arrived, then `ending` */
};

struct stream;

/* None of these blocks. Those that return long give a count, 0 at EOF, or a negative errno. */
struct stream_host {
    void (*send_frame)(struct stream *stream, struct frame *frame);
    long (*tcp_send)(struct stream *stream, const char *data, size_t size);
    long (*tcp_skip)(struct stream *stream, size_t size);
    uint64_t (*tcp_unread)(struct stream *stream);
    /* Whether the kernel has counted exactly `tcp_written` bytes. */
    bool (*tcp_agrees)(struct stream *stream);
    /* Whether the socket has been reset, without taking its error. */
    bool (*tcp_failed)(struct stream *stream);
    /* Sends what Nagle's rule or a cork holds back. */
    void (*tcp_push)(struct stream *stream);
    /* While on, the death of this process resets the connection instead of ending it. */
    void (*tcp_guard)(struct stream *stream, bool on);
    void (*tcp_reset)(struct stream *stream);
};

struct stream {
    struct channel *channel; /* from pairing until neither direction needs it */
    uint64_t tcp_written;    /* all bytes, replays included, as the kernel counts them */
    uint64_t tcp_read;

    struct {
        enum out_state state;
        bool invited; /* the peer has offered */
        bool hurried;
        bool final;
        _Atomic uint64_t credited; /* the channel's, checked and never falling */
        uint64_t replayed;         /* how far the replay has come */
        uint64_t end;              /* where the backlog ended at the hand-back */
    } out;

    struct {
        enum in_state state;
        uint64_t switch_at;
        _Atomic uint64_t consumed;
        uint64_t landed;      /* the channel's, checked and never falling */
        uint64_t replay_from; /* the offset of the TCP byte after `switch_at` */
        uint64_t replay_end;
        uint64_t announced; /* `consumed`, as told to the peer */
        bool exact;         /* the peer's replay is sure to start at `announced` */
        bool window_closed; /* no more of it can be read */
        bool leaving;       /* go to the kernel as soon as it has the next byte */
        bool hurry;
    } in;

    struct {
        bool handed_back;
        bool owes;  /* part of its replay is not with its kernel yet */
        bool final; /* it has said that nothing follows its replay */
        bool gone;
        uint64_t consumed;
        uint64_t tcp_written; /* ours, when our replay was complete */
    } peer;

    bool handed_back;
    bool was_reset;
    bool incomplete; /* bytes were lost, so a reader gets `ending` even if a writer has */
    int ending;      /* once cut: the errno still to be reported, or 0 */
    enum reason reason;
    const struct stream_host *host;
};

/* Upgrade. The caller makes sure that no thread is in the kernel on the direction concerned. */
void stream_pair(struct stream *stream, struct channel *channel);
void stream_offer(struct stream *stream);
void stream_switch(struct stream *stream);

/* Hand-back. All are idempotent; stream_advance carries on from there, whenever anything changes.
 */
void stream_hand_back(struct stream *stream, enum reason reason);
void stream_leave_window(struct stream *stream);
void stream_hurry(struct stream *stream, bool final); /* final: nothing will follow the replay */
void stream_cut(struct stream *stream, enum reason reason, int ending);
void stream_advance(struct stream *stream);

void stream_take_frame(struct stream *stream, const struct frame *frame);
void stream_lose_peer(struct stream *stream, enum departure departure);

/* A send or receive on the kernel's socket found its end (0) or took its error. */
void stream_tcp_ended(struct stream *stream, int error);

/* How many bytes must be read from TCP before any from the window; UINT64_MAX for all. */
uint64_t stream_tcp_ahead(const struct stream *stream);

/* Looks at the channel again, and returns the bytes that can be read from the window. */
uint64_t stream_refresh_window(struct stream *stream);
uint64_t stream_refresh_credit(struct stream *stream);

/* The offset before which the backlog is needed no more. */
uint64_t stream_spent(struct stream *stream);

/* Takes the error of a cut stream, for a reader or for anybody else. */
int stream_take_ending(struct stream *stream, bool reading);

INLINE bool stream_is_plain(const struct stream *stream)
{
    return !stream->channel && stream->in.state == IN_TCP && stream->out.state == OUT_TCP;
}

/* Whether the peer's replay holds bytes that the program has not read, in the window or since. */
INLINE bool stream_has_unread_replay(const struct stream *stream)
{
    return stream->in.replay_end > load_relaxed(&stream->in.consumed) &&
           stream->tcp_read < stream->in.switch_at + stream->in.replay_end - stream->in.replay_from;
}

INLINE bool stream_may_offer(const struct stream *stream)
{
    return stream->channel && !stream->handed_back && stream->in.state == IN_TCP;
}

INLINE bool stream_may_switch(const struct stream *stream)
{
    return stream->channel && !stream->handed_back && stream->out.invited &&
           stream->out.state == OUT_TCP;
}

/* The next bytes of the window, from `skip` bytes on; NULL if the window has become unusable. */
const char *stream_locate_failed(struct stream *stream);

INLINE const char *stream_peek(struct stream *stream, uint64_t skip, size_t *length)
{
    struct channel *channel = stream->channel;
    uint64_t offset = load_relaxed(&stream->in.consumed) + skip;
    const char *data = channel->operations->locate(channel, offset, length);

    if (unlikely(!data))
        return stream_locate_failed(stream);
    *length = min_u64(*length, stream->in.landed - offset);
    return data;
}

INLINE void stream_consume(struct stream *stream, size_t size)
{
    uint64_t from = load_relaxed(&stream->in.consumed);

    store_relaxed(&stream->in.consumed, from + size);
    stream->channel->operations->credit(stream->channel, from, from + size);
}

/* Makes room after the backlog's last chunk. */
bool stream_extend(struct stream *stream);

/* In OUT_WINDOW: where bytes can be put, from `skip` bytes after the end; NULL if it is full. */
INLINE char *stream_reserve(struct stream *stream, uint64_t skip, size_t *length)
{
    struct backlog *backlog = &stream->channel->backlog;
    uint64_t offset = load_relaxed(&backlog->end) + skip;

    if (unlikely(offset == backlog->next_chunk * CHUNK_SIZE) && !stream_extend(stream))
        return NULL;
    *length = CHUNK_SIZE - offset % CHUNK_SIZE;
    return backlog_at(backlog, offset);
}

INLINE void stream_commit(struct stream *stream, size_t size)
{
    struct channel *channel = stream->channel;

    store_release(&channel->backlog.end, load_relaxed(&channel->backlog.end) + size);
    channel->operations->publish(channel);
}
