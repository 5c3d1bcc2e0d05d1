#include "socket/connection.h"

#include <unistd.h>

#include "base/real.h"
#include "socket/close.h"
#include "socket/deferred.h"
#include "socket/enter.h"
#include "socket/kernel.h"
#include "socket/path.h"
#include "socket/quest.h"

static struct socket *track(int fd, int flags)
{
    struct socket *socket = who_changes() == CALLER_PROGRAM ? socket_new(fd, PHASE_FRESH) : NULL;

    if (socket) {
        socket->nonblocking = flags & SOCK_NONBLOCK;
        socket->pinned = fd <= STDERR_FILENO ? REASON_STDIO : REASON_NONE;
    }
    return socket;
}

void connection_created(int fd, int domain, int type, int protocol)
{
    bool is_tcp = (domain == AF_INET || domain == AF_INET6) &&
                  (type & ~(SOCK_NONBLOCK | SOCK_CLOEXEC)) == SOCK_STREAM &&
                  (protocol == 0 || protocol == IPPROTO_TCP);
    struct socket *socket = is_tcp ? track(fd, type) : NULL;

    if (socket)
        socket_unlock(socket);
}

void connection_accepted(int fd, int listener, int flags)
{
    struct socket *parent = socket_inspect(listener);
    /* Of all the reasons to stay on TCP, only options pass to the connections. */
    bool has_option = parent && parent->pinned == REASON_OPTION;
    bool modest = parent && parent->modest;

    if (parent)
        socket_unlock(parent);
    else if (thread.internal || !kernel_is_tcp(fd))
        return;

    struct socket *socket = track(fd, flags);
    if (!socket)
        return;
    socket->modest = modest;
    if (has_option)
        socket->pinned = REASON_OPTION;
    quest_begin(socket);
    socket_unlock(socket);
}

void connection_listening(int fd)
{
    struct socket *socket = socket_inspect(fd);

    if (!socket)
        return;
    socket->phase = PHASE_LISTENING;
    socket_unlock(socket);
    peers_prepare();
}

static long disconnect(int fd, const struct sockaddr *address, socklen_t size)
{
    struct socket *socket = socket_enter(fd);

    if (!socket)
        return NOT_OURS;
    if (socket->managed)
        path_abort(socket);

    long result = sys(SYS_connect, fd, address, size);
    if (result == 0)
        quest_end(socket);
    socket_unlock(socket);
    return result;
}

long connection_connect(int fd, const struct sockaddr *address, socklen_t size)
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
        quest_begin(socket);
    } else if (!begun && socket->phase == PHASE_CONNECTED && !socket->managed) {
        quest_end(socket); /* the kernel has reported an earlier attempt, and allows another */
    }
    socket_unlock(socket);
    return result;
}

long connection_shutdown(int fd, int how)
{
    if (who_calls() == CALLER_HANDLER) {
        const struct socket *socket = socket_peek(fd);

        return socket && (socket->managed || thread.deferred)
                   ? defer_call(connection_shutdown, fd, how)
                   : NOT_OURS;
    }

    struct socket *socket = socket_enter(fd);
    if (!socket)
        return NOT_OURS;

    int result = close_shutdown(socket, how);
    socket_unlock(socket);
    return result;
}
