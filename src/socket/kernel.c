#include "socket/kernel.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#include "base/real.h"

/* tcpi_state, which linux/tcp.h leaves to netinet/tcp.h; the two cannot be included together. */
enum { STATE_ESTABLISHED = 1 };

/* Well inside the idle limit of common firewalls. */
enum { KEEPALIVE_SECONDS = 60 };

static uint64_t queue_length(int fd, unsigned long request)
{
    int length = 0;

    return sys(SYS_ioctl, fd, request, &length) == 0 ? (uint64_t)length : 0;
}

uint64_t kernel_unread(int fd)
{
    return queue_length(fd, SIOCINQ);
}

uint64_t kernel_unacknowledged(int fd)
{
    return queue_length(fd, SIOCOUTQ);
}

static bool read_info(int fd, struct tcp_info *info)
{
    socklen_t size = sizeof *info;

    return sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_INFO, info, &size) == 0 &&
           size >= offsetof(struct tcp_info, tcpi_segs_out);
}

bool kernel_count(const struct socket *socket, struct kernel_counts *counts)
{
    int fd = socket_fd(socket);
    struct tcp_info before;
    struct tcp_info after;

    if (!read_info(fd, &after))
        return false;
    /* Nobody reads or writes meanwhile, so the queues come to rest and this ends. */
    do {
        before = after;
        /* The connector's SYN counts as a byte. */
        counts->written = before.tcpi_bytes_acked + kernel_unacknowledged(fd) - socket->connector;
        counts->read = before.tcpi_bytes_received - kernel_unread(fd);
        if (!read_info(fd, &after))
            return false;
    } while (after.tcpi_bytes_acked != before.tcpi_bytes_acked ||
             after.tcpi_bytes_received != before.tcpi_bytes_received);
    counts->established = after.tcpi_state == STATE_ESTABLISHED;
    return true;
}

bool kernel_is_established(int fd)
{
    struct tcp_info info;

    return read_info(fd, &info) && info.tcpi_state == STATE_ESTABLISHED;
}

bool kernel_is_tcp(int fd)
{
    return sys_get_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
           sys_get_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

static bool read_endpoint(long call, int fd, struct endpoint *endpoint)
{
    union socket_address address;
    socklen_t size = sizeof address;

    return sys(call, fd, &address, &size) == 0 && endpoint_from_sockaddr(endpoint, &address.any);
}

bool kernel_tuple(int fd, struct tuple *tuple)
{
    return read_endpoint(SYS_getpeername, fd, &tuple->remote) &&
           read_endpoint(SYS_getsockname, fd, &tuple->local);
}

void kernel_reset(int fd)
{
    sys(SYS_connect, fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
    /* Once the error is taken, calls must find an ended connection, not one that never began. */
    if (sys_poll_now(fd) & POLLERR)
        sys(SYS_shutdown, fd, SHUT_RDWR);
}

struct linger kernel_linger(const struct socket *socket)
{
    struct linger linger = {0};

    if (socket->borrowed.guarded)
        return socket->borrowed.linger;
    sys(SYS_getsockopt, socket_fd(socket), SOL_SOCKET, SO_LINGER, &linger,
        &(socklen_t){sizeof linger});
    return linger;
}

static void set_linger(int fd, struct linger linger)
{
    sys(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

void kernel_guard(struct socket *socket, bool on)
{
    struct borrowed_options *borrowed = &socket->borrowed;

    if (on == borrowed->guarded)
        return;
    borrowed->linger = kernel_linger(socket);
    borrowed->guarded = on;
    /* The kernel stores the time only while lingering is on. */
    set_linger(socket_fd(socket), (struct linger){1, on ? 0 : borrowed->linger.l_linger});
    if (!on && !borrowed->linger.l_onoff)
        set_linger(socket_fd(socket), borrowed->linger);
}

void kernel_keep_alive(struct socket *socket, bool on)
{
    struct borrowed_options *borrowed = &socket->borrowed;
    int fd = socket_fd(socket);

    if (on == borrowed->kept_alive)
        return;
    borrowed->kept_alive = on;
    if (on) {
        borrowed->keepalive = sys_get_option(fd, SOL_SOCKET, SO_KEEPALIVE);
        borrowed->keepidle = sys_get_option(fd, IPPROTO_TCP, TCP_KEEPIDLE);
    }
    if (borrowed->keepidle > KEEPALIVE_SECONDS)
        sys_set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, on ? KEEPALIVE_SECONDS : borrowed->keepidle);
    if (!borrowed->keepalive)
        sys_set_option(fd, SOL_SOCKET, SO_KEEPALIVE, on);
}

static struct socket *socket_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct socket, stream);
}

static int fd_of(struct stream *stream)
{
    return socket_fd(socket_of(stream));
}

static void send_frame(struct stream *stream, struct frame *frame)
{
    channel_send(socket_of(stream)->channel, frame);
}

static long tcp_send(struct stream *stream, const char *data, size_t size)
{
    /* A send would take the error, which is the program's to find. */
    if (sys_poll_now(fd_of(stream)) & POLLERR)
        return -EPIPE;

    long sent = sys(SYS_sendto, fd_of(stream), data, size, MSG_DONTWAIT | MSG_NOSIGNAL | MSG_MORE);
    if (sent > 0)
        counter_add(replayed_bytes, sent);
    return sent;
}

static long tcp_skip(struct stream *stream, size_t size)
{
    return sys(SYS_recvfrom, fd_of(stream), NULL, size, MSG_DONTWAIT | MSG_TRUNC);
}

static uint64_t tcp_unread(struct stream *stream)
{
    return kernel_unread(fd_of(stream));
}

static bool tcp_agrees(struct stream *stream)
{
    struct kernel_counts counts;

    return kernel_count(socket_of(stream), &counts) && counts.written == stream->tcp_written;
}

static bool tcp_failed(struct stream *stream)
{
    return sys_poll_now(fd_of(stream)) & (POLLERR | POLLHUP);
}

static void tcp_push(struct stream *stream)
{
    int fd = fd_of(stream);

    /* Turning this on sends what is pending, even past a cork. */
    int nodelay = sys_get_option(fd, IPPROTO_TCP, TCP_NODELAY);
    sys_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!nodelay)
        sys_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
}

static void tcp_guard(struct stream *stream, bool on)
{
    kernel_guard(socket_of(stream), on);
}

static void tcp_reset(struct stream *stream)
{
    if (!socket_of(stream)->aborted && stream->reason != REASON_PEER &&
        stream->reason != REASON_ENDED)
        counter_add(resets, 1);
    kernel_reset(fd_of(stream));
    kernel_guard(socket_of(stream), false);
}

const struct stream_host kernel_host = {
    .send_frame = send_frame,
    .tcp_send = tcp_send,
    .tcp_skip = tcp_skip,
    .tcp_unread = tcp_unread,
    .tcp_agrees = tcp_agrees,
    .tcp_failed = tcp_failed,
    .tcp_push = tcp_push,
    .tcp_guard = tcp_guard,
    .tcp_reset = tcp_reset,
};
