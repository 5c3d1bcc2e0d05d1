
#include "base/copy.h"
#include "base/real.h"
#include "socket/close.h"
#include "socket/enter.h"
#include "socket/io.h"
#include "socket/io_shared.h"
#include "socket/kernel.h"
#include "socket/path.h"

/* These read other queues than the stream's. */
#define OTHER_QUEUES (MSG_OOB | MSG_ERRQUEUE)

INLINE void consume(struct socket *socket, size_t size)
{
    socket->record->bytes.received[socket->stream.channel->path] += size;
    stream_consume(&socket->stream, size);
}

/* The bytes known to be in the window. It looks again only if they are fewer than `wanted`. */
INLINE uint64_t window_bytes(struct stream *stream, uint64_t wanted)
{
    uint64_t consumed = load_relaxed(&stream->in.consumed);

    if (stream->in.landed >= consumed + wanted)
        return stream->in.landed - consumed;
    if (load_relaxed(stream->channel->landed) < consumed + wanted)
        channel_poll(stream->channel);
    return stream_refresh_window(stream);
}

long receive_quickly(int fd, void *buffer, size_t size, int flags)
{
    struct socket *socket = socket_peek(fd);

    if (!socket || !load_relaxed(&socket->readiness.reading) || thread.unusual)
        return NOT_OURS;
    pthread_testcancel();
    socket_lock(socket);

    struct stream *stream = &socket->stream;
    long result = NOT_OURS;
    if (likely(socket->steady && socket_is_named(socket, fd) && buffer && size - 1 < SSIZE_MAX &&
               !(flags & (OTHER_QUEUES | MSG_PEEK | MSG_TRUNC)))) {
        uint64_t count = min_u64(window_bytes(stream, size), size);
        size_t length = 0;
        const char *data = count ? stream_peek(stream, 0, &length) : NULL;

        if (likely(data && length >= count && (count == size || !(flags & MSG_WAITALL)))) {
            copy_bytes(buffer, data, count);
            consume(socket, count);
            result = (long)count;
        } else if (unlikely(stream->handed_back)) {
            path_update(socket);
        } else if (!count && wait_is_forbidden(socket, flags)) {
            result = -EAGAIN;
        }
    }
    socket_unlock(socket);
    return result;
}

/* Credits chunk by chunk, so the sender refills one while the next is copied. */
static long copy_from_window(struct socket *socket, struct transfer *transfer)
{
    struct stream *stream = &socket->stream;
    uint64_t available = window_bytes(stream, max_u64(transfer_left(transfer), 1));
    uint64_t peeked = 0;

    if (available && !transfer->size)
        return 0;
    while (available && transfer_left(transfer)) {
        size_t length = 0;
        size_t room = 0;
        const char *data = stream_peek(stream, peeked, &length);
        char *target = transfer_next(transfer, &room);

        if (!data)
            break;
        length = min_u64(length, room);
        if (!(transfer->flags & MSG_TRUNC)) {
            if (unlikely(!target))
                return -EFAULT;
            copy_bytes(target, data, length);
        }
        transfer_step(transfer, length);
        available -= length;
        if (transfer->flags & MSG_PEEK)
            peeked += length;
        else
            consume(socket, length);
    }
    return transfer->size && !transfer_left(transfer) ? 0 : MUST_WAIT;
}

/* Reads what must come before the window. Returns GO_ON once all of that has been read. */
static long copy_from_tcp(struct socket *socket, struct transfer *transfer)
{
    struct stream *stream = &socket->stream;
    uint64_t ahead = stream_tcp_ahead(stream);
    int fd = socket_fd(socket);

    if (!kernel_unread(fd)) {
        /* While the peer can still explain an ending, its error stays with the kernel. */
        if (!(sys_poll_now(fd) & (POLLRDHUP | POLLHUP)) || kernel_unread(fd))
            return MUST_WAIT;
        stream_tcp_ended(stream, 0);
        return stream_tcp_ahead(stream) ? MUST_WAIT : GO_ON;
    }
    if (!transfer->size)
        return 0;

    long got = transfer_receive_now(transfer, fd, min_u64(ahead, transfer_left(transfer)));
    if (got <= 0)
        return got == -EFAULT ? got : MUST_WAIT;
    transfer_advance(transfer, (size_t)got);
    if (!(transfer->flags & MSG_PEEK)) {
        stream->tcp_read += (uint64_t)got;
        socket->record->bytes.received[SHUNT_PATH_TCP] += (uint64_t)got;
    }
    return !transfer_left(transfer) ? 0 : (uint64_t)got == ahead ? GO_ON : MUST_WAIT;
}

static long receive_managed(struct socket *socket, struct transfer *transfer)
{
    struct stream *stream = &socket->stream;
    uint64_t peekable = unlikely(transfer->flags & MSG_PEEK) ? path_unread(socket) : 0;
    long result = stream_tcp_ahead(stream) ? copy_from_tcp(socket, transfer) : GO_ON;

    if (result == GO_ON)
        result = stream->channel && !stream->in.window_closed ? copy_from_window(socket, transfer)
                                                              : MUST_WAIT;
    if (likely(socket->steady && !stream->handed_back))
        return result;

    enum in_state before = stream->in.state;
    path_update(socket);
    if (result != MUST_WAIT)
        return result;
    if (stream->in.state != before || path_unread(socket) > peekable)
        return GO_ON;
    if (stream->in.state != IN_CUT || (stream_tcp_ahead(stream) && !transfer->done))
        return socket->shut_read ? 0 : MUST_WAIT;
    if (transfer->done)
        return 0;
    result = -stream_take_ending(stream, true);
    path_update(socket);
    return result;
}

static long receive_some(struct socket *socket, struct transfer *transfer)
{
    if (unlikely(transfer->flags & MSG_PEEK))
        transfer_rewind(transfer);
    if (socket->stream.in.state != IN_TCP)
        return receive_managed(socket, transfer);
    if (transfer->done && !(transfer->flags & MSG_WAITALL) && !kernel_unread(socket_fd(socket)))
        return 0;
    /* Asleep in the kernel, this thread would hold up the upgrade that the sender waits for. */
    if (unlikely(socket->hope_until) &&
        !(sys_poll_now(socket_fd(socket)) & (POLLIN | POLLHUP | POLLERR)))
        return MUST_WAIT;
    return io_on_tcp(socket, transfer, false);
}

static long receive_on_socket(struct socket *socket, struct transfer *transfer)
{
    struct wait wait = {0};
    bool from_kernel = socket->stream.in.state == IN_TCP && !socket->hope_until;
    long result = GO_ON;

    while (result == GO_ON) {
        result = receive_some(socket, transfer);
        if (result == MUST_WAIT)
            result = transfer->done && !(transfer->flags & MSG_WAITALL)
                         ? 0
                         : io_wait(socket, transfer, &wait);
    }
    socket_leave(socket);
    result = transfer_result(transfer, result);
    if (transfer->message && result >= 0 && !from_kernel) {
        if (transfer->message->msg_name)
            transfer->message->msg_namelen = 0;
        transfer->message->msg_controllen = 0;
        transfer->message->msg_flags = 0;
    }
    return result;
}

long receive_transfer(struct transfer *transfer)
{
    long result = START_OVER;

    if (!transfer_measure(transfer) || transfer->flags & OTHER_QUEUES ||
        (transfer->as_file && !transfer->size))
        return NOT_OURS;
    if (unlikely(who_calls() == CALLER_HANDLER)) {
        result = io_from_handler(transfer, false);
        return result == MUST_WAIT ? -EAGAIN : result;
    }
    pthread_testcancel();
    while (result == START_OVER) {
        struct socket *socket = socket_enter(transfer->fd);

        result = socket ? receive_on_socket(socket, transfer) : NOT_OURS;
    }
    return result;
}
