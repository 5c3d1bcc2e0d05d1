#include "socket/keepalive.h"

#include <netinet/tcp.h>

#include "runtime/real.h"
#include "socket/kernel.h"
#include "util/clock.h"

enum {
    PERIOD_MAX_SECONDS = 60, /* well inside the idle limit of common firewalls */
    PROBES_PER_SILENCE = 16, /* so that the end is about as exact as the kernel's timers */
};

enum { COUNT, TIMEOUT, INTERVAL, IDLE, ENABLED };

static const struct {
    int level, name;
} options[KEEPALIVE_OPTIONS] = {
    [COUNT] = {IPPROTO_TCP, TCP_KEEPCNT},      [TIMEOUT] = {IPPROTO_TCP, TCP_USER_TIMEOUT},
    [INTERVAL] = {IPPROTO_TCP, TCP_KEEPINTVL}, [IDLE] = {IPPROTO_TCP, TCP_KEEPIDLE},
    [ENABLED] = {SOL_SOCKET, SO_KEEPALIVE},
};

/* In milliseconds. The kernel gives up only when a probe is due, and after at least one. */
static int longest_silence(const int *own)
{
    uint64_t idle = (uint64_t)own[IDLE] * 1000;
    uint64_t interval = max_u64((uint64_t)own[INTERVAL], 1) * 1000;
    uint64_t probes = (uint64_t)own[COUNT];

    if (!own[ENABLED])
        return INT_MAX;
    if (own[TIMEOUT])
        probes = (max_u64((uint64_t)own[TIMEOUT], idle + 1) - idle + interval - 1) / interval;
    return (int)min_u64(idle + probes * interval, INT_MAX);
}

static void choose_values(const int *own, int *values)
{
    int silence = longest_silence(own);
    uint64_t period = min_u64((uint64_t)silence / 1000 / PROBES_PER_SILENCE, PERIOD_MAX_SECONDS);

    if (own[ENABLED])
        period = min_u64(period, (uint64_t)own[IDLE]);
    values[COUNT] = own[COUNT]; /* which a time-out overrides */
    values[TIMEOUT] = silence;
    values[INTERVAL] = values[IDLE] = (int)max_u64(period, 1);
    values[ENABLED] = true;
}

bool keepalive_override(struct socket *socket)
{
    int *own = socket->saved.keepalive;
    int values[KEEPALIVE_OPTIONS];
    int fd = socket_fd(socket);

    if (socket->saved.kept_alive)
        return true;
    if (kernel_unacknowledged(fd))
        return false;
    for (size_t i = 0; i < KEEPALIVE_OPTIONS; i++)
        own[i] = sys_get_option(fd, options[i].level, options[i].name);
    choose_values(own, values);
    for (size_t i = 0; i < KEEPALIVE_OPTIONS; i++)
        if (values[i] != own[i])
            sys_set_option(fd, options[i].level, options[i].name, values[i]);
    socket->saved.kept_alive = true;
    return true;
}

/* A value that another holder of the socket has set meanwhile stays. */
void keepalive_restore(struct socket *socket)
{
    const int *own = socket->saved.keepalive;
    int values[KEEPALIVE_OPTIONS];
    int fd = socket_fd(socket);

    if (!socket->saved.kept_alive)
        return;
    socket->saved.kept_alive = false;
    choose_values(own, values);
    for (size_t i = KEEPALIVE_OPTIONS; i-- > 0;)
        if (values[i] != own[i] &&
            sys_get_option(fd, options[i].level, options[i].name) == values[i])
            sys_set_option(fd, options[i].level, options[i].name, own[i]);
}

static size_t find(int level, int name)
{
    size_t i = 0;

    while (i < KEEPALIVE_OPTIONS && (options[i].level != level || options[i].name != name))
        i++;
    return i;
}

bool keepalive_is_option(int level, int name)
{
    return find(level, name) < KEEPALIVE_OPTIONS;
}

bool keepalive_looks_overridden(int fd)
{
    return sys_get_option(fd, IPPROTO_TCP, TCP_USER_TIMEOUT) > 0;
}

const int *keepalive_own_value(const struct socket *socket, int level, int name)
{
    return socket->saved.kept_alive && keepalive_is_option(level, name)
               ? &socket->saved.keepalive[find(level, name)]
               : NULL;
}
