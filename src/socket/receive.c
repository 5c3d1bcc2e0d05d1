#include <netinet/tcp.h>

#include "runtime/real.h"
#include "socket/close.h"
#include "socket/early.h"
#include "socket/enter.h"
#include "socket/io.h"
#include "socket/io_shared.h"
#include "socket/kernel.h"
#include "socket/step.h"
#include "socket/window.h"
#include "util/copy.h"

/* Credits chunk by chunk, so the sender refills one while the next is copied. */
static long copy_from_window(struct socket *socket, struct transfer *transfer)
{
    uint64_t available = window_bytes(socket, max_u64(transfer_left(transfer), 1));
    uint64_t peeked = 0;

    if (available && !transfer->size)
        return 0;
    while (available && transfer_left(transfer)) {
        size_t length = 0;
        size_t room = 0;
        const char *data = window_peek(socket, peeked, &length);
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
            window_consume(socket, length);
    }
    return transfer->size && !transfer_left(transfer) ? 0 : MUST_WAIT;
}

/* Reads what must come before the window. Returns GO_ON once all of that has been read. */
static long copy_from_tcp(struct socket *socket, struct transfer *transfer)
{
    uint64_t ahead = connection_tcp_ahead(&socket->connection);
    int fd = socket_fd(socket);

    /* While the peer can still explain an ending, its error stays with the kernel. */
    if (!kernel_unread(fd))
        return MUST_WAIT;
    if (!transfer->size)
        return 0;

    long got = transfer_receive_now(transfer, fd, min_u64(ahead, transfer_left(transfer)));
    if (got <= 0)
        return got == -EFAULT ? got : MUST_WAIT;
    transfer_advance(transfer, (size_t)got);
    if (!(transfer->flags & MSG_PEEK)) {
        socket->connection.receive.tcp_bytes += (uint64_t)got;
        socket->record->bytes.received[SHUNT_PATH_TCP] += (uint64_t)got;
    }
    return !transfer_left(transfer) ? 0 : (uint64_t)got == ahead ? GO_ON : MUST_WAIT;
}

static long receive_managed(struct socket *socket, struct transfer *transfer)
{
    struct connection *c = &socket->connection;
    uint64_t peekable = unlikely(transfer->flags & MSG_PEEK) ? window_unread(socket) : 0;
    long result = connection_tcp_ahead(c) ? copy_from_tcp(socket, transfer) : GO_ON;

    if (result == GO_ON)
        result = connection_has_window(c) ? copy_from_window(socket, transfer) : MUST_WAIT;
    if ((likely(socket->steady) || (socket->readiness.reading && connection_reads_on(c))) &&
        !(transfer->done ? socket->lane->wants_step : window_may_have_ended(socket)))
        return result;

    enum receive_state before = c->receive.state;
    socket_update(socket);
    if (result != MUST_WAIT)
        return result;
    if (c->receive.state != before || connection_receives_on_tcp(c) ||
        window_unread(socket) > peekable)
        return GO_ON;
    if (connection_is_reset(c) && transfer->done)
        return 0;
    result = connection_receive_nothing(c);
    if (result == -EAGAIN)
        return MUST_WAIT;
    socket_update(socket);
    return result;
}

/* Sets `*from_kernel` if it makes the program's own call, which fills in a message's header. */
static long receive_some(struct socket *socket, struct transfer *transfer, bool *from_kernel)
{
    *from_kernel = false;
    if (unlikely(transfer->flags & MSG_PEEK))
        transfer_rewind(transfer);
    if (unlikely(socket->connection.unseen.state))
        window_check_unseen_reads(socket);
    if (connection_receives_on_tcp(&socket->connection))
        io_qualify_ahead(socket, transfer, false);
    /* That can change the path, so it is chosen only now. */
    if (!connection_receives_on_tcp(&socket->connection))
        return receive_managed(socket, transfer);
    if (transfer->done && !(transfer->flags & MSG_WAITALL) && !kernel_unread(socket_fd(socket)))
        return 0;
    /* Asleep in the kernel, this thread would hold up the upgrade that the sender waits for. */
    if (unlikely(socket->connection.discovery.wait_until) &&
        !(sys_poll_now(socket_fd(socket)) & (POLLIN | POLLHUP | POLLERR)))
        return MUST_WAIT;
    *from_kernel = true;
    return io_on_tcp(socket, transfer, false);
}

/* As the kernel does for TCP_INQ. It counts an EOF as a byte, so that the program reads on. */
static void report_unread(struct socket *socket, struct msghdr *message, size_t room)
{
    int fd = socket_fd(socket);
    struct cmsghdr header = {min_u64(CMSG_LEN(sizeof(int)), room), IPPROTO_TCP, TCP_CM_INQ};
    int unread = (int)min_u64(socket->managed ? window_unread(socket) : kernel_unread(fd), INT_MAX);

    if (!unread && !socket->steady &&
        (socket->managed ? socket->readiness.mask : sys_poll_now(fd)) & POLLRDHUP)
        unread = 1;
    if (room < CMSG_LEN(sizeof(int)))
        message->msg_flags |= MSG_CTRUNC;
    if (room < sizeof header)
        return;
    memcpy(mempcpy(message->msg_control, &header, sizeof header), &unread,
           header.cmsg_len - sizeof header);
    message->msg_controllen = min_u64(CMSG_SPACE(sizeof(int)), room);
}

static void finish_message(struct socket *socket, struct msghdr *message, size_t room)
{
    if (message->msg_name)
        message->msg_namelen = 0;
    message->msg_controllen = 0;
    message->msg_flags = 0;
    if (socket->reports_unread)
        report_unread(socket, message, message->msg_control ? room : 0);
}

static long receive_on_socket(struct socket *socket, struct transfer *transfer)
{
    struct wait wait = {.side = FOR_BYTES};
    size_t control_room = transfer->message ? transfer->message->msg_controllen : 0;
    bool from_kernel = false;
    long result = GO_ON;

    early_try(socket);
    while (result == GO_ON) {
        result = receive_some(socket, transfer, &from_kernel);
        if (result == MUST_WAIT)
            result = transfer->done && !(transfer->flags & MSG_WAITALL)
                         ? 0
                         : io_wait(socket, transfer, &wait);
    }
    while (transfer->done && io_await_duplicates(socket))
        continue;
    result = transfer_result(transfer, result);
    if (transfer->message && result >= 0 && !from_kernel)
        finish_message(socket, transfer->message, control_room);
    socket_leave(socket);
    return result;
}

long receive_transfer(struct transfer *transfer)
{
    long result = START_OVER;

    if (!transfer_measure(transfer) || transfer->flags & OTHER_QUEUES ||
        (transfer->as_file && !transfer->size))
        return NOT_OURS;
    while (result == START_OVER) {
        struct socket *socket = socket_enter(transfer->fd);

        result = socket ? receive_on_socket(socket, transfer) : NOT_OURS;
    }
    return result;
}
