#include "socket/setup.h"

#include <netinet/tcp.h>
#include <unistd.h>

#include "runtime/real.h"
#include "socket/account.h"
#include "socket/background.h"
#include "socket/close.h"
#include "socket/enter.h"
#include "socket/kernel.h"
#include "socket/step.h"
#include "socket/wait.h"

static struct socket *track(int fd, int flags)
{
    struct socket *socket = who_changes() == CALLER_PROGRAM ? socket_new(fd) : NULL;

    if (socket) {
        socket->nonblocking = flags & SOCK_NONBLOCK;
        socket->connection.tcp_only = fd <= STDERR_FILENO ? REASON_STDIO : REASON_NONE;
    }
    return socket;
}

bool socket_kind_is_tcp(int domain, int type, int protocol)
{
    return (domain == AF_INET || domain == AF_INET6) &&
           (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
           (protocol == 0 || protocol == IPPROTO_TCP);
}

void socket_created(int fd, int type)
{
    struct socket *socket = track(fd, type);

    if (socket)
        socket_unlock(socket);
}

void socket_accepted(int fd, int listener, int flags, const struct sockaddr *remote)
{
    struct socket *parent = socket_inspect(listener);
    /* Of all the reasons to stay on TCP, only options pass to the connections. */
    bool has_option = parent && parent->connection.tcp_only == REASON_OPTION;
    bool small_buffer = parent && parent->small_buffer;
    bool reports_unread = parent && parent->reports_unread;

    if (parent)
        socket_unlock(parent);
    else if (thread.internal || !kernel_is_tcp(fd))
        return;

    struct socket *socket = track(fd, flags);
    if (!socket)
        return;
    socket->small_buffer = small_buffer;
    socket->reports_unread = parent ? reports_unread : sys_get_option(fd, IPPROTO_TCP, TCP_INQ) > 0;
    if (has_option)
        socket->connection.tcp_only = REASON_OPTION;
    background_begin(socket, remote);
    socket_unlock(socket);
}

void socket_listening(int fd)
{
    struct socket *socket = socket_inspect(fd);

    if (!socket)
        return;
    socket->phase = PHASE_LISTENING;
    socket_unlock(socket);
    peers_prepare();
}

static void forget_connection(struct socket *socket)
{
    account_close(socket);
    socket->phase = PHASE_FRESH;
    socket->tcp_arrived = 0;
    socket->withheld_error = 0;
    socket_step(socket, EVENT_DISCONNECTED);
}

static long disconnect(int fd, const struct sockaddr *address, socklen_t size)
{
    struct socket *socket = socket_enter(fd);

    if (!socket)
        return NOT_OURS;
    if (socket->managed)
        socket_step(socket, EVENT_ABORT);
    wait_for_kernel(socket);

    long result = sys(SYS_connect, socket_fd(socket), address, size);
    if (result == 0)
        forget_connection(socket);
    socket_leave(socket);
    return result;
}

long socket_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    if (address && size >= sizeof address->sa_family && address->sa_family == AF_UNSPEC)
        return disconnect(fd, address, size);

    long result = LIBC(connect, fd, address, size);
    bool begun = result == 0 || result == -EINPROGRESS || result == -EINTR;
    struct socket *socket = begun || result == -ECONNREFUSED || result == -ECONNABORTED ||
                                    result == -ETIMEDOUT || result == -EHOSTUNREACH
                                ? socket_enter(fd)
                                : NULL;

    if (!socket)
        return result;
    if (begun && socket->phase == PHASE_FRESH) {
        socket->connector = true;
        background_begin(socket, address);
    } else if (!begun && socket->phase == PHASE_CONNECTED && !socket->managed) {
        /* The kernel has reported an earlier attempt, and allows another. */
        forget_connection(socket);
    }
    socket_unlock(socket);
    return result;
}

bool socket_is_fresh(int fd)
{
    struct socket *socket = socket_inspect(fd);
    bool is_fresh = socket && socket->phase == PHASE_FRESH && !socket_was_forked(socket);

    if (socket)
        socket_unlock(socket);
    return is_fresh;
}

void socket_opened_fast(int fd, const struct sockaddr *address, long sent)
{
    struct socket *socket = socket_enter(fd);

    if (!socket)
        return;
    if (socket->phase == PHASE_FRESH) {
        socket->connector = true;
        socket->connection.send.tcp_bytes = (uint64_t)sent;
        background_begin(socket, address);
        socket->record->bytes.sent[SHUNT_PATH_TCP] = (uint64_t)sent;
    }
    socket_unlock(socket);
}

static int shut(struct socket *socket, int how)
{
    const struct connection *c = &socket->connection;
    unsigned directions = (how != SHUT_RD ? SENDING : 0) | (how != SHUT_WR ? RECEIVING : 0);
    bool at_once = connection_shuts_at_once(c, directions) || how < SHUT_RD || how > SHUT_RDWR;
    int result = 0;

    if (at_once)
        result = (int)sys(SYS_shutdown, socket_fd(socket), how);
    else if (c->reset.done || c->reset.error)
        result = -ENOTCONN;
    if (result == 0 && socket->phase == PHASE_CONNECTED)
        socket_step(socket, EVENT_SHUTDOWN, .directions = directions, .done = at_once);
    return result;
}

long socket_shutdown(int fd, int how)
{
    struct socket *socket = socket_enter(fd);
    if (!socket)
        return NOT_OURS;

    int result = shut(socket, how);
    socket_unlock(socket);
    return result;
}
