#include "socket/refill.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <string.h>

#include "memory/heap.h"
#include "runtime/real.h"
#include "socket/kernel.h"
#include "util/clock.h"

static size_t take_from_kernel(int fd, char *bytes, uint64_t size)
{
    long got =
        size ? sys(SYS_recvfrom, fd, bytes, size, MSG_DONTWAIT | (bytes ? 0 : MSG_TRUNC)) : 0;

    return got > 0 ? (size_t)got : 0;
}

static bool copy_window(const struct socket *socket, char *bytes, uint64_t size)
{
    uint64_t offset = load_relaxed(&socket->connection.receive.consumed);

    for (size_t done = 0, length = 0; done < size; done += length) {
        const char *data = socket->lane->operations->locate(socket->lane, offset + done, &length);

        if (!data)
            return false;
        length = min_u64(length, size - done);
        memcpy(bytes + done, data, length);
    }
    return true;
}

/* A socket that the program has bound keeps its port, and bind fails. */
static bool connect_to_itself(int fd)
{
    union socket_address address = {0};

    if (sys(SYS_getsockname, fd, &address, &(socklen_t){sizeof address}))
        return false;
    kernel_disconnect(fd);
    address.v4.sin_port = 0; /* it has the same place in both families */
    sys(SYS_bind, fd, &address, sizeof address);
    sys(SYS_getsockname, fd, &address, &(socklen_t){sizeof address});

    long flags = sys(SYS_fcntl, fd, F_GETFL);
    sys(SYS_fcntl, fd, F_SETFL, flags | O_NONBLOCK);
    long result = sys(SYS_connect, fd, &address, sizeof address);
    sys(SYS_fcntl, fd, F_SETFL, flags);
    return result == 0 || result == -EINPROGRESS;
}

static bool send_to_itself(int fd, const char *bytes, size_t size)
{
    uint64_t deadline = deadline_after(DELIVERY_TIME);

    kernel_make_room(fd, size);
    if (sys_get_option(fd, SOL_SOCKET, SO_RCVBUF) < (long)(2 * size))
        sys_set_option(fd, SOL_SOCKET, SO_RCVBUF, (int)size);
    for (size_t sent = 0; kernel_phase(fd) != TCP_PHASE_OPEN || kernel_unread(fd) < size;) {
        long more = sys(SYS_sendto, fd, bytes + sent, size - sent, MSG_DONTWAIT | MSG_NOSIGNAL);

        if ((more < 0 && more != -EAGAIN) || !time_until(deadline))
            return false;
        sent += more > 0 ? (size_t)more : 0;
        kernel_push(fd);
        sys_set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
    }
    return true;
}

/* A byte that reaches a socket which is shut both ways resets it, and its queue stays. */
static void end_stream(int fd, bool in_reset)
{
    if (in_reset)
        sys(SYS_sendto, fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE);
    sys(SYS_shutdown, fd, in_reset ? SHUT_RDWR : SHUT_WR);
    sys_set_option(fd, IPPROTO_TCP, TCP_QUICKACK, 1);
}

bool socket_refill(struct socket *socket, const struct refill *refill)
{
    const struct connection *c = &socket->connection;
    int fd = socket_fd(socket);
    uint64_t in_kernel = kernel_unread(fd);
    uint64_t ahead = min_u64(connection_tcp_ahead(c), in_kernel);
    uint64_t in_window = connection_unread(c, in_kernel) - ahead;
    uint64_t duplicates = min_u64(refill->duplicates, in_kernel - ahead);
    uint64_t rest = in_kernel - ahead - duplicates;
    uint64_t size = ahead + in_window + rest;
    char *bytes = heap_alloc(size + 1);
    bool is_done = bytes && take_from_kernel(fd, bytes, ahead) == ahead &&
                   copy_window(socket, bytes + ahead, in_window) &&
                   take_from_kernel(fd, NULL, duplicates) == duplicates &&
                   take_from_kernel(fd, bytes + ahead + in_window, rest) == rest &&
                   connect_to_itself(fd) && send_to_itself(fd, bytes, size);

    if (is_done)
        end_stream(fd, refill->ends_in_reset);
    heap_free(bytes, size + 1);
    return is_done;
}
