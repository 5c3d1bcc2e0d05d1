#include <fcntl.h>
#include <signal.h>

#include <sys/stat.h>

#include "base/clock.h"
#include "base/copy.h"
#include "base/real.h"
#include "socket/close.h"
#include "socket/deferred.h"
#include "socket/enter.h"
#include "socket/io.h"
#include "socket/io_shared.h"
#include "socket/path.h"

/* Flags that need the kernel's data path. It ignores those that mean nothing to TCP. */
#define KERNEL_FLAGS (MSG_OOB | MSG_FASTOPEN)

/* What one work request can carry. On shm, too, each commit stalls the copying. */
#define BATCH (4 * CHUNK_SIZE)

/* The chunks that one read of a file fills. */
enum { FILE_PARTS = 8 };

INLINE void commit(struct socket *socket, size_t size)
{
    socket->record->bytes.sent[socket->stream.channel->path] += size;
    stream_commit(&socket->stream, size);
}

long send_quickly(int fd, const void *buffer, size_t size, int flags)
{
    struct socket *socket = socket_peek(fd);

    if (!socket || !load_relaxed(&socket->readiness.writing) || thread.unusual)
        return NOT_OURS;
    pthread_testcancel();
    socket_lock(socket);

    struct channel *channel = load_relaxed(&socket->readiness.writing);
    long result = NOT_OURS;
    if (likely(channel && socket_is_named(socket, fd) && buffer && !(flags & KERNEL_FLAGS))) {
        struct backlog *backlog = &channel->backlog;
        uint64_t end = load_relaxed(&backlog->end);

        if (likely(size - 1 < CHUNK_SIZE - end % CHUNK_SIZE &&
                   end != backlog->next_chunk * CHUNK_SIZE)) {
            copy_bytes(backlog_at(backlog, end), buffer, size);
            commit(socket, size);
            result = (long)size;
        }
    }
    socket_unlock(socket);
    return result;
}

/* Copies up to BATCH bytes after the backlog's end. Returns why it stopped short, or 0. */
INLINE long fill(struct stream *stream, struct transfer *transfer, size_t *filled)
{
    while (*filled < BATCH && transfer_left(transfer)) {
        size_t room = 0;
        size_t length = 0;
        char *target = stream_reserve(stream, *filled, &room);
        const char *source = transfer_next(transfer, &length);

        if (unlikely(!target || !source))
            return target ? -EFAULT : MUST_WAIT;
        length = min_u64(length, min_u64(room, BATCH - *filled));
        copy_bytes(target, source, length);
        transfer_step(transfer, length);
        *filled += length;
    }
    return 0;
}

/* Commits in batches, so that one is on its way while the next is copied. */
static long copy_from_memory(struct socket *socket, struct transfer *transfer)
{
    long result = 0;

    while (!result && transfer_left(transfer)) {
        size_t filled = 0;

        result = fill(&socket->stream, transfer, &filled);
        if (filled)
            commit(socket, filled);
    }
    return result;
}

static long copy_from_file(struct socket *socket, struct transfer *transfer)
{
    while (transfer_left(transfer)) {
        struct iovec parts[FILE_PARTS];
        size_t wanted = 0;
        size_t count = 0;

        for (; count < FILE_PARTS && wanted < transfer_left(transfer); count++) {
            parts[count].iov_base = stream_reserve(&socket->stream, wanted, &parts[count].iov_len);
            if (!parts[count].iov_base)
                break;
            parts[count].iov_len = min_u64(parts[count].iov_len, transfer_left(transfer) - wanted);
            wanted += parts[count].iov_len;
        }
        if (!count || socket->stream.out.state != OUT_WINDOW)
            return MUST_WAIT;

        long got = transfer->file_offset
                       ? sys(SYS_preadv, transfer->file, parts, count, *transfer->file_offset, 0)
                       : sys(SYS_readv, transfer->file, parts, count);
        if (got <= 0)
            return got;
        if (transfer->file_offset)
            *transfer->file_offset += got;
        transfer->done += (size_t)got;
        commit(socket, (size_t)got);
        if ((size_t)got < wanted)
            break;
    }
    return 0;
}

static long send_to_window(struct socket *socket, struct transfer *transfer)
{
    long result =
        transfer->from_file ? copy_from_file(socket, transfer) : copy_from_memory(socket, transfer);

    path_count_window(socket);
    if (result != MUST_WAIT)
        return result;
    if (socket->stream.out.state != OUT_WINDOW) {
        path_update(socket);
        return GO_ON;
    }

    /* On RDMA, the credit may be waiting in the completion queue. */
    uint64_t credited = load_relaxed(&socket->stream.out.credited);
    channel_poll(socket->stream.channel);
    if (stream_refresh_credit(&socket->stream) / CHUNK_SIZE > credited / CHUNK_SIZE)
        return GO_ON;
    if (socket->stream.out.state != OUT_WINDOW)
        path_update(socket);
    return socket->stream.out.state == OUT_WINDOW ? MUST_WAIT : GO_ON;
}

static long send_after_ending(struct socket *socket, const struct transfer *transfer)
{
    if (transfer->done)
        return 0;

    int ending = stream_take_ending(&socket->stream, false);
    path_update(socket);
    return ending ? -ending : -EPIPE;
}

/* Sets `*broken` if it is Shunt, not the kernel, that finds the connection broken. */
static long send_some(struct socket *socket, struct transfer *transfer, bool *broken)
{
    enum out_state state = socket->stream.out.state;

    if (state == OUT_WINDOW)
        return send_to_window(socket, transfer);
    if (state == OUT_CUT || socket->shut_write) {
        *broken = true;
        return send_after_ending(socket, transfer);
    }
    if (state == OUT_TCP) {
        if (unlikely(socket->hope_until) && wait_quietly(socket, socket->hope_until))
            return GO_ON;
        return io_on_tcp(socket, transfer, true);
    }
    return transfer->size ? MUST_WAIT : 0;
}

static long send_on_socket(struct socket *socket, struct transfer *transfer)
{
    struct wait wait = {.for_room = true};
    bool broken = false;
    long result = GO_ON;

    while (result == GO_ON) {
        result = send_some(socket, transfer, &broken);
        if (result == MUST_WAIT) {
            socket->readiness.shortages++;
            if (socket->watchers)
                socket_notify_watchers(socket);
            result = io_wait(socket, transfer, &wait);
        }
    }
    socket_leave(socket);
    if (broken && result == -EPIPE && !(transfer->flags & MSG_NOSIGNAL))
        raise(SIGPIPE);
    return transfer_result(transfer, result);
}

/* Only a file that never blocks can be read under the socket's lock. */
static bool is_ordinary_file(const struct transfer *transfer)
{
    struct stat status;

    return sys(SYS_fstat, transfer->file, &status) == 0 && S_ISREG(status.st_mode) &&
           status.st_size && !(sys(SYS_fcntl, transfer->file, F_GETFL) & O_DIRECT);
}

static enum reason needs_kernel(const struct transfer *transfer)
{
    if (transfer->flags & MSG_OOB)
        return REASON_URGENT;
    if (transfer->flags & KERNEL_FLAGS || (transfer->message && transfer->message->msg_controllen))
        return REASON_OPTION;
    return REASON_NONE;
}

static long send_from_handler(const struct transfer *transfer)
{
    bool must_queue = thread.deferred && socket_peek(transfer->fd); /* behind an earlier call */
    long result = must_queue ? MUST_WAIT : io_from_handler(transfer, true);

    return result == MUST_WAIT ? defer_send(transfer) : result;
}

long send_transfer(struct transfer *transfer)
{
    long result = START_OVER;

    if (!transfer_measure(transfer))
        return NOT_OURS;
    if (unlikely(who_calls() == CALLER_HANDLER))
        return send_from_handler(transfer);
    if (!transfer->from_file)
        pthread_testcancel();
    if (unlikely(needs_kernel(transfer)))
        socket_settle(transfer->fd, needs_kernel(transfer));
    while (result == START_OVER) {
        struct socket *socket = socket_enter(transfer->fd);

        if (!socket)
            return NOT_OURS;
        if (transfer->from_file && !socket->pinned && !is_ordinary_file(transfer)) {
            socket_unlock(socket);
            /* The kernel refuses most other sources, and that is no reason to hand back. */
            result = sys(SYS_sendfile, transfer->fd, transfer->file, transfer->file_offset, 0);
            if (result < 0)
                return result;
            socket_settle(transfer->fd, REASON_SPLICE);
            return NOT_OURS;
        }
        result = send_on_socket(socket, transfer);
    }
    return result;
}
