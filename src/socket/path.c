#include "socket/path.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/real.h"
#include "socket/holders.h"
#include "socket/kernel.h"

/* How long to expect a frame that TCP's own news may have overtaken. */
#define PATIENCE (250 * MILLISECONDS)

#define ENDINGS (POLLRDHUP | POLLHUP | POLLERR)

static void log_connection(const struct socket *socket, const char *event, const char *detail)
{
    char local[ENDPOINT_TEXT_SIZE];
    char remote[ENDPOINT_TEXT_SIZE];

    log_info("%s to %s %s %s", endpoint_text(&socket->record->tuple.local, local),
             endpoint_text(&socket->record->tuple.remote, remote), event, detail);
}

static void schedule(struct socket *socket, enum delay delay)
{
    task_schedule(&socket->owner.task, delay);
}

void path_set_reason(struct socket *socket, enum reason reason)
{
    bool fast_to_the_end =
        socket->upgraded && (reason == REASON_ENDED || reason == REASON_PEER_DIED);

    socket->reason = reason;
    socket->record->reason = fast_to_the_end ? REASON_NONE : reason;
}

bool path_watch(struct socket *socket, bool on)
{
    if (on && !socket->watched)
        socket->watched = service_watch_socket(socket_fd(socket), &socket->owner.task) == 0;
    if (!on && socket->watched) {
        service_unwatch_socket(socket_fd(socket));
        socket->watched = false;
    }
    return socket->watched;
}

static unsigned mask_of(struct socket *socket, unsigned kernel);

enum reason path_manage(struct socket *socket, struct channel *channel)
{
    int fd = socket_fd(socket);

    if (!path_watch(socket, true))
        return REASON_NO_RESOURCES;
    socket->inode = holders_inode(fd);
    if (!holders_own(fd)) {
        path_pin(socket, REASON_SHARED);
        return REASON_SHARED;
    }
    socket->channel = channel;
    socket->has_channel = true;
    channel->backlog.modest = socket->modest;
    socket->stream.host = &kernel_host;
    stream_pair(&socket->stream, channel);
    socket->upgraded = socket->counted_hand_back = false;
    socket->patient_until = 0;
    if (!channel->shares_memory)
        kernel_keep_alive(socket, true);
    /* What is so already is no edge. */
    socket->tcp_arrived = socket->stream.tcp_read + kernel_unread(fd);
    socket->readiness.mask = mask_of(socket, sys_poll_now(fd));
    /* Pairs with path_hold. */
    atomic_store(&socket->managed, true);
    socket_lead_watchers(socket);
    path_update(socket);
    return REASON_NONE;
}

static void unmanage(struct socket *socket)
{
    socket->readiness.reading = socket->readiness.writing = NULL;
    socket->steady = false;
    socket->has_channel = false;
    kernel_guard(socket, false);
    kernel_keep_alive(socket, false);
    path_watch(socket, false);
    socket->managed = false;
    socket_lead_watchers(socket);
    /* Last, since another holder carries on as soon as this mark is gone. */
    holders_disown(socket_fd(socket));
    socket->inode = 0;
    if (socket->claim == CLAIM_USER)
        socket->claim = CLAIM_NONE;
    socket_wake(socket);
    schedule(socket, DELAY_NONE);
}

void path_abandon(struct socket *socket)
{
    struct stream *stream = &socket->stream;

    if (!socket->managed)
        return;
    /* The guard stays on a replay that is still owed. */
    socket->borrowed.guarded = false;
    *stream = (struct stream){.tcp_written = stream->tcp_written, .tcp_read = stream->tcp_read};
    unmanage(socket);
}

/* Whether every byte so far has passed through Shunt. */
static bool counts_agree(struct socket *socket, uint64_t *ours, bool *recount, bool written)
{
    struct kernel_counts counts;

    if (!kernel_count(socket, &counts) || !counts.established) {
        stream_hand_back(&socket->stream, REASON_ENDED);
        return false;
    }

    uint64_t kernels = written ? counts.written : counts.read;
    if (*recount)
        *ours = kernels;
    *recount = false;
    if (*ours != kernels) {
        socket->pinned = REASON_UNSEEN_IO;
        stream_hand_back(&socket->stream, REASON_UNSEEN_IO);
    }
    return *ours == kernels;
}

static void upgrade(struct socket *socket)
{
    struct stream *stream = &socket->stream;
    unsigned holds = atomic_load(&socket->holds);

    if (socket->obstacle && !socket->pinned) {
        socket->pinned = socket->obstacle;
        stream_hand_back(stream, socket->obstacle);
    }
    if (socket->kernel_watchers)
        return;
    if (stream_may_offer(stream) && !socket->kernel_readers && !holds &&
        counts_agree(socket, &stream->tcp_read, &socket->recount_read, false))
        stream_offer(stream);
    if (stream_may_switch(stream) && !socket->kernel_writers && holds < HOLD_BOTH &&
        counts_agree(socket, &stream->tcp_written, &socket->recount_written, true))
        stream_switch(stream);
}

/* The first call starts the clock. */
static bool has_lost_patience(struct socket *socket)
{
    if (!socket->patient_until)
        socket->patient_until = deadline_after(PATIENCE);
    if (!time_until(socket->patient_until))
        return true;
    schedule(socket, DELAY_20_MS);
    return false;
}

/* An ending, or bytes that nobody announced: only the peer's hand-back can say what they mean. */
static void question_kernel(struct socket *socket, unsigned kernel)
{
    struct stream *stream = &socket->stream;
    bool stray = stream->in.state == IN_SWITCHED && kernel & POLLIN &&
                 kernel_unread(socket_fd(socket)) > stream_tcp_ahead(stream);

    if (stream->channel && !stream->handed_back && (stray || kernel & ENDINGS) &&
        has_lost_patience(socket))
        stream_hand_back(stream, kernel & ENDINGS ? REASON_ENDED : REASON_UNSEEN_IO);
}

static void finish_shutdown(struct socket *socket)
{
    if (socket->shut_read && socket->stream.in.state == IN_TCP) {
        sys(SYS_shutdown, socket_fd(socket), SHUT_RD);
        socket->shut_read = false;
    }
    /* What the peer sends after it has seen the FIN must find reading shut too, and reset. */
    if (socket->shut_write && socket->stream.out.state == OUT_TCP &&
        (!socket->shut_read || has_lost_patience(socket))) {
        sys(SYS_shutdown, socket_fd(socket), SHUT_WR);
        socket->shut_write = false;
    }
}

static unsigned mask_of(struct socket *socket, unsigned kernel)
{
    const struct stream *stream = &socket->stream;
    unsigned mask = 0;

    if (kernel & POLLIN)
        kernel |= READABLE;
    if (stream->in.state == IN_CUT)
        return READABLE | WRITABLE | POLLRDHUP |
               (stream->was_reset || stream->ending || socket->was_shut_write ? POLLHUP : 0) |
               (stream->ending ? POLLERR : 0);
    if (stream->in.state == IN_TCP)
        mask |= kernel & (READABLE | POLLPRI | ENDINGS);
    else if (kernel & POLLIN && stream_tcp_ahead(stream) && kernel_unread(socket_fd(socket)))
        mask |= READABLE;
    if (socket->shut_write || (stream->out.state == OUT_TCP && kernel & POLLOUT))
        mask |= WRITABLE;
    if (socket->shut_read)
        mask |= READABLE | POLLRDHUP | (socket->shut_both ? POLLHUP : 0);
    if (socket->shut_write && mask & POLLRDHUP)
        mask |= POLLHUP;
    return mask;
}

static void publish_record(struct socket *socket)
{
    const struct stream *stream = &socket->stream;
    struct connection_record *record = socket->record;
    bool sends = stream->out.state == OUT_WINDOW;
    bool receives = stream->in.state == IN_SWITCHED && !stream->handed_back;

    record->send_path = sends ? (uint8_t)socket->channel->path : SHUNT_PATH_TCP;
    record->receive_path = receives ? (uint8_t)socket->channel->path : SHUNT_PATH_TCP;
    path_count_window(socket);
    if ((sends || receives) && !socket->upgraded) {
        socket->upgraded = socket->ever_upgraded = true;
        counter_add(upgrades, 1);
        path_set_reason(socket, REASON_NONE);
        log_connection(socket, "is on", shunt_path_name(socket->channel->path));
    }
    if (stream->handed_back && !socket->counted_hand_back) {
        socket->counted_hand_back = true;
        counter_add(hand_backs, socket->upgraded);
        path_set_reason(socket, socket->pinned ? socket->pinned : stream->reason);
        log_connection(socket, "returns to TCP:", reason_name(socket->reason));
    }
    if (sends || stream->handed_back)
        socket->hope_until = 0;
}

static void publish_readiness(struct socket *socket, unsigned kernel)
{
    const struct stream *stream = &socket->stream;
    struct readiness *readiness = &socket->readiness;
    bool in_window =
        stream->in.state >= IN_SWITCHED && !stream->in.window_closed && !stream_tcp_ahead(stream);
    struct channel *reading = in_window ? stream->channel : NULL;
    struct channel *writing = stream->out.state == OUT_WINDOW ? stream->channel : NULL;
    unsigned mask = mask_of(socket, kernel);
    uint64_t arrived =
        mask & POLLIN && !in_window ? stream->tcp_read + kernel_unread(socket_fd(socket)) : 0;
    bool edge = mask & ~readiness->mask || arrived > socket->tcp_arrived;

    socket->steady = reading && !stream->handed_back;
    socket->has_channel = stream->channel;
    socket->tcp_arrived = max_u64(socket->tcp_arrived, arrived);
    /* A sleeper that is woken for nothing can miss a signal. */
    if (!edge && mask == readiness->mask && reading == readiness->reading &&
        writing == readiness->writing && !stream->handed_back)
        return;
    readiness->reading = reading;
    readiness->writing = writing;
    readiness->mask = mask;
    readiness->edges += edge;
    socket_wake(socket);
}

void path_update(struct socket *socket)
{
    struct stream *stream = &socket->stream;

    if (!socket->managed)
        return;

    unsigned kernel = sys_poll_now(socket_fd(socket));
    question_kernel(socket, kernel);
    upgrade(socket);
    stream_advance(stream);
    finish_shutdown(socket);
    publish_record(socket);
    if (stream_is_plain(stream)) {
        unmanage(socket);
        return;
    }
    publish_readiness(socket, stream->handed_back ? sys_poll_now(socket_fd(socket)) : kernel);
    if (socket->channel && !stream->channel) {
        socket_lead_watchers(socket);
        schedule(socket, DELAY_NONE);
    }
}

void path_pin(struct socket *socket, enum reason reason)
{
    if (!socket->pinned)
        socket->pinned = reason;
    socket->hope_until = 0;
    socket->next_calls = socket->next_bytes = UINT64_MAX;
    if (!socket->upgraded || socket->reason != REASON_ENDED)
        path_set_reason(socket, socket->pinned);
    if (socket->quest != QUEST_NONE)
        schedule(socket, DELAY_NONE);
    stream_hand_back(&socket->stream, reason);
    path_update(socket);
}

void path_leave(struct socket *socket, enum reason reason)
{
    if (!socket->managed)
        return;
    stream_leave_window(&socket->stream);
    stream_hand_back(&socket->stream, reason);
    path_update(socket);
}

void path_yield(struct socket *socket, enum reason reason)
{
    struct stream *stream = &socket->stream;

    if (stream->in.state != IN_CUT || stream_tcp_ahead(stream)) {
        path_leave(socket, reason);
        return;
    }
    if (!stream->was_reset)
        kernel_host.tcp_reset(stream);
    stream->was_reset = true;
    holders_disown(socket_fd(socket));
}

bool path_has_yielded(const struct socket *socket)
{
    return !socket->managed || socket->stream.was_reset;
}

void path_abort(struct socket *socket)
{
    socket->aborted = true;
    stream_cut(&socket->stream, REASON_ENDED, ECONNRESET);
    path_leave(socket, REASON_ENDED);
}

uint64_t path_unread(struct socket *socket)
{
    struct stream *stream = &socket->stream;
    uint64_t ahead = stream_tcp_ahead(stream);
    uint64_t on_tcp = ahead ? kernel_unread(socket_fd(socket)) : 0;

    if (on_tcp < ahead || !stream->channel)
        return min_u64(on_tcp, ahead);
    channel_poll(stream->channel);
    return ahead + stream_refresh_window(stream);
}

void path_release(struct socket *socket, enum hold hold)
{
    /* The caller may be a signal handler that interrupted the lock's holder. */
    if (atomic_fetch_sub(&socket->holds, hold) == hold && atomic_load(&socket->managed)) {
        if (thread.locks)
            return;
        socket_lock(socket);
        if (stream_may_offer(&socket->stream))
            path_update(socket);
        socket_unlock(socket);
    }
}
