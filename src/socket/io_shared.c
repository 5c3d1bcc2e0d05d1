#include "socket/io_shared.h"

#include "runtime/meter.h"
#include "runtime/real.h"
#include "socket/account.h"
#include "socket/background.h"
#include "socket/close.h"
#include "socket/step.h"

struct kernel_call {
    struct socket *socket;
    unsigned *callers;
};

static void return_from_kernel(const struct kernel_call *call)
{
    socket_lock(call->socket);
    --*call->callers;
    call->socket->users--;
}

static void abandon_kernel_call(void *argument)
{
    const struct kernel_call *call = argument;

    return_from_kernel(call);
    call->socket->connection.discovery.uncounted = BOTH_DIRECTIONS;
    socket_update(call->socket);
    socket_leave(call->socket);
}

static long call_kernel(const struct transfer *transfer, size_t *limit, bool sending)
{
    return METERED(true, sending ? transfer_send_on_tcp(transfer, limit)
                                 : transfer_receive_on_tcp(transfer, limit));
}

static void count(struct socket *socket, struct transfer *transfer, size_t size, bool sending)
{
    transfer_advance(transfer, size);
    if (sending) {
        socket->connection.send.tcp_bytes += size;
        socket->record->bytes.sent[SHUNT_PATH_TCP] += size;
    } else if (transfer->flags & MSG_PEEK) {
        return;
    } else {
        socket->connection.receive.tcp_bytes += size;
        socket->record->bytes.received[SHUNT_PATH_TCP] += size;
    }
    if (unlikely(connection_count_call(&socket->connection, size)))
        background_qualify(socket);
}

static bool is_connection_error(long result)
{
    return result == -ECONNRESET || result == -ETIMEDOUT || result == -EHOSTUNREACH ||
           result == -ENETUNREACH;
}

/* The kernel reports an error once, and has just done so. A call with progress cannot return it. */
static void pass_on_error(struct socket *socket, const struct transfer *transfer, int error)
{
    if (connection_receives_on_tcp(&socket->connection)) {
        socket->withheld_error = transfer->done ? error : 0;
        return;
    }
    socket_step(socket, EVENT_TCP_ERROR, .error = error, .done = !transfer->done);
}

int io_take_withheld_error(struct socket *socket)
{
    int error = socket->withheld_error;

    socket->withheld_error = 0;
    return error;
}

/* The result of a call that finds its descriptor closed, after it has waited. */
static long closed_meanwhile(const struct socket *socket, const struct transfer *transfer)
{
    return socket->replaced_fd == transfer->fd + 1 && !transfer->done ? START_OVER : -EBADF;
}

/* Whether the kernel would stay in the call until all of its bytes have moved. */
static bool is_long_call(const struct transfer *transfer, bool sending)
{
    return sending || (transfer->flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
}

void io_qualify_ahead(struct socket *socket, const struct transfer *transfer, bool sending)
{
    if (is_long_call(transfer, sending) &&
        unlikely(connection_expect_call(&socket->connection, transfer_left(transfer))))
        background_qualify(socket);
    if (sending && connection_should_limit_unsent(&socket->connection, transfer_left(transfer)))
        socket_step(socket, EVENT_LARGE_SEND);
}

long io_on_tcp(struct socket *socket, struct transfer *transfer, bool sending)
{
    struct kernel_call call = {socket, sending ? &socket->kernel_writers : &socket->kernel_readers};
    bool is_long = is_long_call(transfer, sending);

    if (!socket_is_named(socket, transfer->fd) && socket->untracked_fd != transfer->fd + 1)
        return closed_meanwhile(socket, transfer);
    if (unlikely(socket->withheld_error) && sending)
        return transfer->done ? 0 : -io_take_withheld_error(socket);
    if (unlikely(thread.signal) && !wait_is_nonblocking(socket, transfer->flags) &&
        !(sys_poll_now(transfer->fd) & (sending ? POLLOUT : POLLIN)))
        return wait_interruption(socket, &(struct wait){.side = sending ? FOR_ROOM : FOR_BYTES});
    if (unlikely(settings.estimate))
        account_learn_addresses(socket);

    size_t limit =
        is_long && connection_may_upgrade_soon(&socket->connection) ? LARGE_TRANSFER : SIZE_MAX;
    ++*call.callers;
    socket->users++;
    socket_unlock(socket);

    long moved =
        UNDO_IF_ABANDONED(call_kernel(transfer, &limit, sending), abandon_kernel_call, &call);
    return_from_kernel(&call);
    /* The connection was reset meanwhile, and reports that itself, once. */
    if (sending && is_connection_error(moved) && connection_is_reset(&socket->connection))
        return GO_ON;
    if (moved > 0)
        count(socket, transfer, (size_t)moved, sending);
    else if (is_connection_error(moved))
        pass_on_error(socket, transfer, (int)-moved);
    else if (unlikely(socket->withheld_error) && !moved && !transfer->done && transfer->size)
        moved = -io_take_withheld_error(socket);
    if (unlikely(socket->managed)) {
        if (sending && (moved < 0 || (size_t)moved < limit))
            socket->readiness.shortages++;
        socket_update(socket);
    }
    if (moved > 0 && (size_t)moved == limit && is_long && transfer_left(transfer))
        return GO_ON;
    return moved < 0 ? moved : 0;
}

long io_wait(struct socket *socket, const struct transfer *transfer, struct wait *wait)
{
    if (wait_is_nonblocking(socket, transfer->flags))
        return -EAGAIN;
    if (unlikely(!socket_is_named(socket, transfer->fd)))
        return closed_meanwhile(socket, transfer);

    wait->has_moved = transfer->done;

    int result = wait_for_change(socket, wait);
    return result ? result : GO_ON;
}

bool io_await_duplicates(struct socket *socket)
{
    const struct connection *c = &socket->connection;

    if (likely(!connection_awaits_duplicates(c)) || !socket->lane->shares_memory ||
        !time_until(c->receive.replay_due))
        return false;
    socket_update(socket);
    if (connection_awaits_duplicates(c))
        wait_quietly(socket, deadline_after(POLL_PERIOD));
    return true;
}
