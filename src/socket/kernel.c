#include "socket/kernel.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>

#include "runtime/real.h"
#include "util/clock.h"

/* tcpi_state, which linux/tcp.h leaves to netinet/tcp.h; the two cannot be included together. */
enum {
    STATE_ESTABLISHED = 1,
    STATE_SYN_SENT = 2,
    STATE_SYN_RECEIVED = 3,
    STATE_FIN_WAIT1 = 4,
    STATE_FIN_WAIT2 = 5,
    STATE_CLOSE = 7,
    STATE_CLOSE_WAIT = 8,
};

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

uint64_t kernel_round_trip(int fd)
{
    struct tcp_info info = {0};

    return read_info(fd, &info) && info.tcpi_min_rtt != UINT32_MAX
               ? info.tcpi_min_rtt * MICROSECONDS
               : 0;
}

bool kernel_sending_counts(int fd, struct sending_counts *counts)
{
    struct tcp_info info = {0};

    if (!read_info(fd, &info))
        return false;

    uint64_t by_buffers =
        min_u64(info.tcpi_rwnd_limited + info.tcpi_sndbuf_limited, info.tcpi_busy_time);
    *counts = (struct sending_counts){info.tcpi_data_segs_out, info.tcpi_total_retrans,
                                      (uint32_t)(info.tcpi_busy_time / 1000),
                                      (uint32_t)((info.tcpi_busy_time - by_buffers) / 1000)};
    return true;
}

static unsigned open_directions(const struct tcp_info *info)
{
    switch (info->tcpi_state) {
    case STATE_ESTABLISHED:
        return BOTH_DIRECTIONS;
    case STATE_FIN_WAIT1:
    case STATE_FIN_WAIT2:
        return RECEIVING;
    default:
        return info->tcpi_state == STATE_CLOSE_WAIT ? SENDING : 0;
    }
}

static uint64_t bytes_passed(const struct tcp_info *info, enum direction direction)
{
    return direction == SENDING ? info->tcpi_bytes_acked : info->tcpi_bytes_received;
}

bool kernel_count(const struct socket *socket, enum direction direction, uint64_t *count)
{
    int fd = socket_fd(socket);
    struct tcp_info info;
    uint64_t passed = 0;

    *count = UINT64_MAX;
    if (!read_info(fd, &info))
        return false;
    /* No call moves bytes this way meanwhile, so the queue comes to rest and this ends. */
    do {
        passed = bytes_passed(&info, direction);
        /* The connector's SYN counts as a byte. */
        *count = direction == SENDING ? passed + kernel_unacknowledged(fd) - socket->connector
                                      : passed - kernel_unread(fd);
    } while (read_info(fd, &info) && bytes_passed(&info, direction) != passed);
    return open_directions(&info) & direction;
}

bool kernel_has_moved_bytes(const struct socket *socket)
{
    struct tcp_info info;

    /* A SYN and a FIN each count as a byte. */
    return read_info(socket_fd(socket), &info) &&
           (info.tcpi_bytes_acked > 2 ||
            (info.tcpi_bytes_received > 1 &&
             info.tcpi_bytes_received - 1 > kernel_unread(socket_fd(socket))));
}

enum tcp_phase kernel_phase(int fd)
{
    struct tcp_info info;

    if (!read_info(fd, &info))
        return TCP_PHASE_OVER;
    if (info.tcpi_state == STATE_SYN_SENT || info.tcpi_state == STATE_SYN_RECEIVED)
        return TCP_PHASE_CONNECTING;
    return open_directions(&info) ? TCP_PHASE_OPEN : TCP_PHASE_OVER;
}

bool kernel_has_timed_out(int fd)
{
    struct tcp_info info;

    return read_info(fd, &info) && info.tcpi_state == STATE_CLOSE &&
           (info.tcpi_retransmits || info.tcpi_probes);
}

bool kernel_is_tcp(int fd)
{
    return sys_get_option(fd, SOL_SOCKET, SO_PROTOCOL) == IPPROTO_TCP &&
           sys_get_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
}

bool kernel_is_connection(int fd)
{
    return kernel_is_tcp(fd) && sys_get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0;
}

bool kernel_tuple(int fd, struct tuple *tuple)
{
    return sys_get_endpoint(SYS_getpeername, fd, &tuple->remote) &&
           sys_get_endpoint(SYS_getsockname, fd, &tuple->local);
}

/* Setting this option does it, even to the value that it has. */
void kernel_raise_edge(int fd)
{
    int value = 0;

    if (sys(SYS_getsockopt, fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &value,
            &(socklen_t){sizeof value}) == 0)
        sys_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, value);
}

/* The kernel grows the buffer to hold a low-water mark, and needs no privilege for that. */
void kernel_make_room(int fd, uint64_t size)
{
    int own = sys_get_option(fd, SOL_SOCKET, SO_RCVLOWAT);

    sys_set_option(fd, SOL_SOCKET, SO_RCVLOWAT, (int)min_u64(size + size / 2, INT_MAX));
    sys_set_option(fd, SOL_SOCKET, SO_RCVLOWAT, own);
    /* Only a receive tells the sender of the larger window. */
    if (kernel_unread(fd))
        sys(SYS_recvfrom, fd, NULL, 1, MSG_DONTWAIT | MSG_PEEK | MSG_TRUNC);
}

/* No program chooses this odd number, so every holder of the socket can tell whose it is. */
#define UNSENT_LIMIT ((int)LARGE_TRANSFER + 7)

void kernel_limit_unsent(int fd, bool on)
{
    if (sys_get_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT) == (on ? 0 : UNSENT_LIMIT))
        sys_set_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, on ? UNSENT_LIMIT : 0);
}

bool kernel_limits_unsent(int fd)
{
    return sys_get_option(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT) == UNSENT_LIMIT;
}

void kernel_disconnect(int fd)
{
    sys(SYS_connect, fd, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr));
}

void kernel_reset(int fd)
{
    kernel_disconnect(fd);
    /* Once the error is taken, calls must find an ended connection, not one that never began. */
    if (sys_poll_now(fd) & POLLERR)
        sys(SYS_shutdown, fd, SHUT_RDWR);
}

struct linger kernel_linger(const struct socket *socket)
{
    struct linger linger = {0};

    if (socket->saved.resets_on_close)
        return socket->saved.linger;
    sys(SYS_getsockopt, socket_fd(socket), SOL_SOCKET, SO_LINGER, &linger,
        &(socklen_t){sizeof linger});
    return linger;
}

static void set_linger(int fd, struct linger linger)
{
    sys(SYS_setsockopt, fd, SOL_SOCKET, SO_LINGER, &linger, sizeof linger);
}

void kernel_set_reset_on_close(struct socket *socket, bool on)
{
    struct saved_options *saved = &socket->saved;

    if (on == saved->resets_on_close)
        return;
    saved->linger = kernel_linger(socket);
    saved->resets_on_close = on;
    /* The kernel stores the time only while lingering is on. */
    set_linger(socket_fd(socket), (struct linger){1, on ? 0 : saved->linger.l_linger});
    if (!on && !saved->linger.l_onoff)
        set_linger(socket_fd(socket), saved->linger);
}

/* Turning this option on sends what is pending, even past a cork. */
void kernel_push(int fd)
{
    int nodelay = sys_get_option(fd, IPPROTO_TCP, TCP_NODELAY);

    sys_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    if (!nodelay)
        sys_set_option(fd, IPPROTO_TCP, TCP_NODELAY, 0);
}
