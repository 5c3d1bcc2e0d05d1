#include "socket/options.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "runtime/real.h"
#include "socket/account.h"
#include "socket/enter.h"
#include "socket/holders.h"
#include "socket/io_shared.h"
#include "socket/keepalive.h"
#include "socket/kernel.h"
#include "socket/step.h"
#include "socket/window.h"

static long give(void *value, socklen_t *size, const void *answer, size_t answer_size)
{
    if (!size || (!value && *size))
        return -EFAULT;
    if ((int)*size < 0)
        return -EINVAL;
    *size = (socklen_t)min_u64(*size, answer_size);
    if (*size)
        memcpy(value, answer, *size);
    return 0;
}

static long give_info(const struct socket *socket, void *value, socklen_t *size)
{
    const struct connection_record *record = socket->record;
    bool both = record->send_path && record->receive_path;
    struct shunt_info info = {
        .send_path = record->send_path,
        .receive_path = record->receive_path,
        .sent_tcp = record->bytes.sent[SHUNT_PATH_TCP],
        .received_tcp = record->bytes.received[SHUNT_PATH_TCP],
        .window = record->window,
    };

    if (socket->phase != PHASE_CONNECTED)
        return -ENOTCONN;
    for (unsigned path = SHUNT_PATH_SHM; path < COUNTERS_PATHS; path++) {
        info.sent_fast += record->bytes.sent[path];
        info.received_fast += record->bytes.received[path];
    }
    if (!both)
        snprintf(info.reason, sizeof info.reason, "%s",
                 reason_name(account_explain(socket->connection.reason ?: REASON_UPGRADING)));
    return give(value, size, &info, sizeof info);
}

static bool is_linger_overridden(const struct socket *socket, int level, int name)
{
    return level == SOL_SOCKET && name == SO_LINGER && socket->saved.resets_on_close;
}

static long give_error(struct socket *socket, void *value, socklen_t *size)
{
    long result = 0;

    if (connection_receives_on_tcp(&socket->connection) && !socket->withheld_error) {
        result = sys(SYS_getsockopt, socket_fd(socket), SOL_SOCKET, SO_ERROR, value, size);
    } else {
        int error = socket->withheld_error ? io_take_withheld_error(socket)
                                           : connection_take_error(&socket->connection, false);

        result = give(value, size, &error, sizeof error);
    }
    if (socket->connection.hand_back.wanted)
        socket_update(socket);
    return result;
}

/* Another process that owns the socket may have overridden the option, and must restore it first.
 */
static void recall_keepalive(int fd, int level, int name)
{
    if (!keepalive_is_option(level, name))
        return;

    struct socket *socket = socket_inspect(fd);
    bool may_have_owner = socket ? !socket->managed && socket_was_forked(socket)
                                 : descriptor_is(fd, DESCRIPTOR_INHERITED);
    if (socket)
        socket_unlock(socket);
    if (may_have_owner && keepalive_looks_overridden(fd) && holders_have_owner(fd))
        socket_hand_back(fd, REASON_SHARED);
}

long options_get(int fd, int level, int name, void *value, socklen_t *size)
{
    bool is_info = level == SOL_SHUNT && name == SHUNT_SO_INFO;

    /* A later copy of Shunt may be doing the work. */
    if (is_info && process.dormant && LIBC(getsockopt, fd, level, name, value, size) == 0)
        return 0;
    if (is_info &&
        (process.dormant ? kernel_is_tcp(fd) : descriptor_is(fd, DESCRIPTOR_INHERITED))) {
        struct shunt_info info = {0};

        snprintf(info.reason, sizeof info.reason, "%s",
                 reason_name(process.dormant ? process.dormant : REASON_INHERITED));
        return give(value, size, &info, sizeof info);
    }
    if (level == IPPROTO_TCP && name == TCP_ZEROCOPY_RECEIVE)
        socket_hand_back(fd, REASON_OPTION);
    if (level == IPPROTO_TCP && name == TCP_NOTSENT_LOWAT && kernel_limits_unsent(fd))
        return give(value, size, &(int){0}, sizeof(int));
    recall_keepalive(fd, level, name);

    struct socket *socket = socket_inspect(fd);
    long result = NOT_OURS;
    if (!socket)
        return NOT_OURS;
    if (is_info)
        result = give_info(socket, value, size);
    else if (is_linger_overridden(socket, level, name))
        result = give(value, size, &socket->saved.linger, sizeof(struct linger));
    else if (keepalive_own_value(socket, level, name))
        result = give(value, size, keepalive_own_value(socket, level, name), sizeof(int));
    else if ((socket->managed || socket->withheld_error) && level == SOL_SOCKET && name == SO_ERROR)
        result = give_error(socket, value, size);
    socket_unlock(socket);
    return result;
}

/* Whether only the kernel's own data path can honour the option. */
static bool needs_kernel(int level, int name, int number)
{
    if (level == IPPROTO_TCP)
        return name == TCP_ULP || name == TCP_MD5SIG || name == TCP_MD5SIG_EXT ||
               name == TCP_AO_ADD_KEY || (name == TCP_REPAIR && number);
    if (level == IPPROTO_IP || level == IPPROTO_IPV6)
        return name == (level == IPPROTO_IP ? IP_XFRM_POLICY : IPV6_XFRM_POLICY);
    if (level != SOL_SOCKET)
        return false;
    switch (name) {
    case SO_RCVLOWAT:
        return number > 1 || number < 0;
    case SO_PEEK_OFF:
        return number >= 0;
    case SO_MAX_PACING_RATE:
        return number != -1;
    case SO_TXTIME:
        return true;
    case SO_TIMESTAMP_NEW:
    case SO_TIMESTAMPNS_NEW:
    case SO_TIMESTAMPING_NEW:
    case SO_TIMESTAMP:
    case SO_TIMESTAMPNS:
    case SO_TIMESTAMPING:
        return number;
    default:
        return name == SO_ATTACH_FILTER || name == SO_ATTACH_BPF;
    }
}

/* A program that asks for a tiny buffer wants back-pressure early. Others get the whole window. */
static void note_send_buffer(int fd, int size)
{
    struct socket *socket = socket_inspect(fd);

    if (!socket)
        return;
    socket->small_buffer = (unsigned)size < SMALL_BACKLOG / 4;
    if (socket->lane)
        socket->lane->backlog.small_buffer = socket->small_buffer;
    socket_unlock(socket);
}

static bool is_timeout(int level, int name)
{
    return level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_RCVTIMEO_NEW ||
                                   name == SO_SNDTIMEO || name == SO_SNDTIMEO_NEW);
}

/*
 * The kernel does not tell whether a time-out is negative. So a change in that takes TCP if it must
 * reach another process, or connections that are yet to be made.
 */
static long set_timeout(int fd, int name, const void *value, socklen_t size)
{
    long result = sys(SYS_setsockopt, fd, SOL_SOCKET, name, value, size);
    struct timeval time;

    if (result < 0)
        return result;
    memcpy(&time, value, sizeof time); /* with 64 bits, the old and the new form are alike */

    struct socket *socket = socket_inspect(fd);
    bool needs_tcp = !socket;
    if (socket) {
        struct timeout *timeout = name == SO_SNDTIMEO || name == SO_SNDTIMEO_NEW
                                      ? &socket->send_timeout
                                      : &socket->receive_timeout;

        needs_tcp = timeout->is_negative != (time.tv_sec < 0) &&
                    (socket->phase != PHASE_CONNECTED || socket_was_forked(socket));
        *timeout = (struct timeout){.is_negative = time.tv_sec < 0};
        socket_unlock(socket);
    }
    if (needs_tcp)
        socket_hand_back(fd, REASON_OPTION);
    return 0;
}

long options_set(int fd, int level, int name, const void *value, socklen_t size)
{
    int number = 0;

    if (value && size >= sizeof number)
        memcpy(&number, value, sizeof number);
    if (level == SOL_SOCKET && name == SO_SNDBUF)
        note_send_buffer(fd, number);
    if (value && is_timeout(level, name))
        return set_timeout(fd, name, value, size);
    if (needs_kernel(level, name, number)) {
        socket_hand_back(fd, REASON_OPTION);
        return NOT_OURS;
    }
    recall_keepalive(fd, level, name);
    /* Shunt changes these too, or follows them, under the lock. */
    if (name != TCP_INQ && name != SO_LINGER && name != TCP_NODELAY && name != TCP_NOTSENT_LOWAT &&
        !keepalive_is_option(level, name))
        return NOT_OURS;

    struct socket *socket = socket_inspect(fd);
    if (!socket)
        return NOT_OURS;

    bool resets_on_close = is_linger_overridden(socket, level, name);
    bool kept_alive = keepalive_own_value(socket, level, name);
    if (resets_on_close)
        kernel_set_reset_on_close(socket, false);
    if (kept_alive)
        keepalive_restore(socket);

    long result = sys(SYS_setsockopt, fd, level, name, value, size);
    if (result == 0 && level == IPPROTO_TCP && name == TCP_INQ)
        socket->reports_unread = number;
    if (resets_on_close)
        kernel_set_reset_on_close(socket, true);
    if (kept_alive)
        keepalive_override(socket);
    socket_unlock(socket);
    return result;
}

/* All holders share the mode, but an owner remembers it. So a change elsewhere asks it for TCP. */
static long set_mode(int fd, long call, unsigned long request, long argument, bool nonblocking)
{
    struct socket *socket = socket_inspect(fd);

    if (!socket && !descriptor_is(fd, DESCRIPTOR_INHERITED))
        return NOT_OURS;

    long result = sys(call, fd, request, argument);
    bool may_have_owner = !socket || (!socket->managed && socket_was_forked(socket));
    if (socket && result == 0)
        socket->nonblocking = nonblocking;
    if (socket)
        socket_unlock(socket);
    if (may_have_owner && result == 0 && holders_have_owner(fd))
        socket_hand_back(fd, REASON_SHARED);
    return result;
}

long options_set_file_flags(int fd, int flags)
{
    if (flags & O_ASYNC)
        socket_hand_back(fd, REASON_ASYNC);
    return set_mode(fd, SYS_fcntl, F_SETFL, flags, flags & O_NONBLOCK);
}

/* Bytes in the peer's window count as delivered, like those in its kernel's buffer. */
static uint64_t unsent_bytes(const struct connection *c, struct lane *lane)
{
    if (c->send.state == SEND_REPLAYING)
        return c->send.end - c->send.replayed;
    if (c->send.state != SEND_FAST && c->send.state != SEND_ENDING)
        return 0;
    return lane->operations->unsent ? lane->operations->unsent(lane) : 0;
}

static long measure_queue(int fd, unsigned long request, int *length)
{
    struct socket *socket = socket_enter(fd);
    long result = NOT_OURS;

    if (!socket)
        return NOT_OURS;

    const struct connection *c = &socket->connection;
    if (request == SIOCINQ && !connection_receives_on_tcp(c)) {
        *length = (int)min_u64(window_unread(socket), INT_MAX);
        result = 0;
    } else if (request != SIOCINQ && connection_has_lane(c)) {
        result = sys(SYS_ioctl, fd, request, length);
        *length += (int)unsent_bytes(c, socket->lane);
    }
    socket_unlock(socket);
    return result;
}

long options_ioctl(int fd, unsigned long request, void *argument)
{
    if (!argument)
        return NOT_OURS;
    switch ((unsigned)request) {
    case FIONBIO:
        return set_mode(fd, SYS_ioctl, FIONBIO, (long)argument, *(int *)argument);
    case FIOASYNC:
        if (*(int *)argument)
            socket_hand_back(fd, REASON_ASYNC);
        return NOT_OURS;
    case SIOCINQ:
    case SIOCOUTQ:
    case SIOCOUTQNSD:
        return measure_queue(fd, (unsigned)request, argument);
    default:
        return NOT_OURS;
    }
}
