#include <signal.h>

#include "runtime/real.h"
#include "socket/close.h"
#include "socket/early.h"
#include "socket/enter.h"
#include "socket/io.h"
#include "socket/io_shared.h"
#include "socket/source.h"
#include "socket/step.h"
#include "socket/window.h"
#include "util/copy.h"

/* Each commit costs a work request on RDMA, and stalls the copying on shm. */
#define BATCH (4 * CHUNK_SIZE)

/* The chunks that one read of a file fills. */
enum { FILE_PARTS = 8 };

/* Where a file is read to without the lock, since the backlog may change meanwhile. */
struct file_buffer {
    char bytes[BATCH];
    struct pool_entry pooled;
};

static PER_PROCESS struct object_pool file_buffers;

/*
 * Copies up to BATCH bytes after the backlog's end. Returns why it stopped short, or 0. A batch
 * that is not the last ends with a chunk, so that the next ones are aligned.
 */
INLINE long fill(struct socket *socket, struct transfer *transfer, size_t *filled)
{
    size_t batch = BATCH;

    if (transfer_left(transfer) > BATCH)
        batch -= load_relaxed(&socket->lane->backlog.end) % CHUNK_SIZE;
    while (*filled < batch && transfer_left(transfer)) {
        size_t room = 0;
        size_t length = 0;
        char *target = window_reserve(socket, *filled, transfer_left(transfer), &room);
        const char *source = transfer_next(transfer, &length);

        if (unlikely(!target || !source))
            return target ? -EFAULT : MUST_WAIT;
        length = min_u64(length, min_u64(room, batch - *filled));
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

        result = fill(socket, transfer, &filled);
        if (filled)
            window_commit(socket, socket->lane, filled);
    }
    return result;
}

/* What the backlog no longer takes after the read stays in the file, for whichever path is next. */
static long copy_through_buffer(struct socket *socket, struct transfer *transfer, size_t wanted)
{
    struct file_buffer *buffer = object_new(&file_buffers, struct file_buffer);

    if (!buffer) {
        socket_step(socket, EVENT_HAND_BACK, .reason = REASON_NO_RESOURCES);
        return GO_ON;
    }
    socket->users++;
    socket_unlock(socket);

    long got = source_peek(transfer, buffer->bytes, min_u64(wanted, sizeof buffer->bytes));
    socket_lock(socket);
    socket->users--;
    if (got > 0 && socket->connection.send.state == SEND_FAST) {
        struct iovec part = {buffer->bytes, (size_t)got};
        struct transfer copy = {.parts = &part, .part_count = 1, .size = part.iov_len};

        copy_from_memory(socket, &copy);
        source_skip(transfer, copy.done);
    }
    object_free(&file_buffers, buffer);
    if (got <= 0)
        return got;
    return transfer_left(transfer) ? GO_ON : 0;
}

static long copy_from_file(struct socket *socket, struct transfer *transfer)
{
    while (transfer_left(transfer)) {
        struct iovec parts[FILE_PARTS];
        size_t wanted = 0;
        size_t count = 0;

        for (; count < FILE_PARTS && wanted < transfer_left(transfer); count++) {
            if (count && (load_relaxed(&socket->lane->backlog.end) + wanted) % CHUNK_SIZE)
                break;
            parts[count].iov_base = window_reserve(socket, wanted, transfer_left(transfer) - wanted,
                                                   &parts[count].iov_len);
            if (!parts[count].iov_base)
                break;
            parts[count].iov_len = min_u64(parts[count].iov_len, transfer_left(transfer) - wanted);
            wanted += parts[count].iov_len;
        }
        if (!count || socket->connection.send.state != SEND_FAST)
            return MUST_WAIT;

        size_t got = source_read_now(transfer, parts, count);
        if (!got)
            return copy_through_buffer(socket, transfer, wanted);
        window_commit(socket, socket->lane, got);
    }
    return 0;
}

static long send_to_window(struct socket *socket, struct transfer *transfer)
{
    long result =
        transfer->from_file ? copy_from_file(socket, transfer) : copy_from_memory(socket, transfer);

    if (socket->lane) /* it may have gone during a read from a disk */
        window_follow_sends(socket);
    if (result != MUST_WAIT)
        return result;

    /* On RDMA, the credit may be waiting in the completion queue. */
    uint64_t credited = load_relaxed(&socket->connection.send.credited);
    lane_poll(socket->lane);
    return window_refresh_credit(socket) / CHUNK_SIZE > credited / CHUNK_SIZE ||
                   socket->connection.send.state != SEND_FAST
               ? GO_ON
               : MUST_WAIT;
}

static long send_after_ending(struct socket *socket, const struct transfer *transfer)
{
    if (transfer->done)
        return 0;

    int error = connection_take_error(&socket->connection, false);
    socket_update(socket);
    return error ? -error : -EPIPE;
}

/* Sets `*broken` if it is Shunt, not the kernel, that finds the connection broken. */
static long send_some(struct socket *socket, struct transfer *transfer, bool *broken)
{
    const struct connection *c = &socket->connection;

    if (connection_sends_on_tcp(c) && !(c->close.shut_wanted & SENDING)) {
        if (early_try(socket) || io_await_duplicates(socket) ||
            (unlikely(connection_awaits_switch(c)) &&
             wait_quietly(socket, c->discovery.wait_until)))
            return GO_ON;
        io_qualify_ahead(socket, transfer, true);
    }
    /* All of that can change the path, so it is chosen only now. */
    if (c->send.state == SEND_FAST)
        return send_to_window(socket, transfer);
    if (connection_is_reset(c) || connection_pending_shutdown(c) & SENDING) {
        *broken = true;
        return send_after_ending(socket, transfer);
    }
    if (connection_sends_on_tcp(c))
        return io_on_tcp(socket, transfer, true);
    return transfer->size ? MUST_WAIT : 0;
}

static void note_refusal(struct socket *socket)
{
    socket->readiness.shortages++;
    if (socket->registrations)
        socket_notify_watchers(socket);
    if (socket->connection.send.state == SEND_FAST && !socket_is_awaited_by_epoll(socket)) {
        socket->refused_at = load_relaxed(&socket->lane->backlog.end) + 1;
        socket_arm_timer(socket);
    }
}

static long send_on_socket(struct socket *socket, struct transfer *transfer)
{
    struct wait wait = {.side = FOR_ROOM};
    bool broken = false;
    long result = GO_ON;

    while (result == GO_ON) {
        result = send_some(socket, transfer, &broken);
        if (result == MUST_WAIT) {
            note_refusal(socket);
            result = io_wait(socket, transfer, &wait);
        }
    }
    socket_leave(socket);
    if (broken && result == -EPIPE && !(transfer->flags & MSG_NOSIGNAL))
        raise(SIGPIPE);
    return transfer_result(transfer, result);
}

/* Returns START_OVER if Shunt is to send the file, and otherwise the call's result. */
static long check_file(struct transfer *transfer)
{
    struct socket *socket = socket_enter(transfer->fd);

    if (!socket)
        return NOT_OURS;

    bool stays_on_tcp = socket->connection.tcp_only;
    socket_unlock(socket);
    if (stays_on_tcp || source_measure(transfer))
        return START_OVER;

    /* The kernel refuses most other sources. Neither that nor sending nothing needs a hand-back. */
    long result = sys(SYS_sendfile, transfer->fd, transfer->file, transfer->file_offset, 0);
    if (result < 0 || !transfer->size)
        return result;
    socket_hand_back(transfer->fd, REASON_SPLICE);
    return NOT_OURS;
}

static enum reason needs_kernel(const struct transfer *transfer)
{
    if (transfer->flags & MSG_OOB)
        return REASON_URGENT;
    if (transfer->flags & KERNEL_FLAGS || (transfer->message && transfer->message->msg_controllen))
        return REASON_OPTION;
    return REASON_NONE;
}

long send_transfer(struct transfer *transfer)
{
    long result = START_OVER;

    if (!transfer_measure(transfer))
        return NOT_OURS;
    if (transfer->from_file)
        result = check_file(transfer);
    if (unlikely(needs_kernel(transfer)))
        socket_hand_back(transfer->fd, needs_kernel(transfer));
    while (result == START_OVER) {
        struct socket *socket = socket_enter(transfer->fd);

        result = socket ? send_on_socket(socket, transfer) : NOT_OURS;
    }
    return result;
}
