#include "socket/close.h"

#include <unistd.h>

#include "runtime/real.h"
#include "socket/account.h"
#include "socket/early.h"
#include "socket/holders.h"
#include "socket/kernel.h"
#include "socket/publish.h"
#include "socket/step.h"
#include "socket/wait.h"
#include "util/clock.h"

static enum linger_mode mode_of(struct linger linger)
{
    return !linger.l_onoff ? LINGER_OFF : linger.l_linger ? LINGER_WAIT : LINGER_RESET;
}

static bool lingers_a_while(const struct socket *socket)
{
    return mode_of(kernel_linger(socket)) == LINGER_WAIT;
}

static bool is_closed(const struct socket *socket)
{
    return socket->connection.close.state == CLOSE_CLOSED;
}

void close_parked(struct socket *socket)
{
    if (!is_closed(socket) || !own_is_open(&socket->parked))
        return;
    if (!socket->saved.resets_on_close && lingers_a_while(socket)) /* this thread must not block */
        sys(SYS_setsockopt, socket_fd(socket), SOL_SOCKET, SO_LINGER, &(struct linger){0},
            sizeof(struct linger));
    own_close(&socket->parked);
}

/* As on TCP, a socket ends only when the last call on it has returned. */
void close_reap(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    bool parked = own_is_open(&socket->parked);

    if (!socket->users && parked && c->close.state < CLOSE_FINISHING) {
        socket_step(socket, EVENT_CLOSE, .linger = mode_of(kernel_linger(socket)));
        task_schedule(&socket->owner.task, DELAY_NONE);
    } else if (!socket->users && !parked && !is_closed(socket) && !connection_is_released(c)) {
        socket_step(socket, EVENT_ABANDON);
    }
    if (socket->users || parked || !connection_is_released(c)) {
        socket_unlock(socket);
        return;
    }
    early_record(socket);
    socket_free(socket);
}

static void wait_until_closed(struct socket *socket, uint64_t duration)
{
    uint64_t deadline = deadline_after(duration);

    while (!is_closed(socket) && wait_quietly(socket, deadline))
        continue;
}

/* The program may be killed as soon as close returns, and must lose nothing by that. */
static void wait_until_safe(struct socket *socket)
{
    uint64_t began = clock_now();

    while (socket_fd(socket) >= 0 && !socket_may_return_from_close(socket, began))
        wait_quietly(socket, deadline_after(nap_after(began)));
}

/* Before the last descriptor of a managed socket goes. */
static void end_or_park(struct socket *socket, int fd)
{
    struct linger linger = kernel_linger(socket);

    if (!socket->users) {
        socket_step(socket, EVENT_CLOSE, .linger = mode_of(linger));
        if (mode_of(linger) == LINGER_WAIT && linger.l_linger > 0)
            wait_until_closed(socket, (uint64_t)linger.l_linger * SECONDS);

        /* Another thread may have duplicated it, or closed it, meanwhile. */
        bool is_named = socket_is_named(socket, fd);
        unsigned other_names = socket->descriptor.aliases - is_named;
        if (other_names)
            socket_step(socket, EVENT_RESUME);
        if (other_names || !is_named || is_closed(socket))
            return;
    }
    if (own_duplicate(&socket->parked, fd) == 0)
        return;
    socket_step(socket, EVENT_CLOSE, .linger = linger.l_onoff ? mode_of(linger) : LINGER_WAIT);
    wait_until_safe(socket);
    socket_step(socket, EVENT_ABANDON);
}

static void drop_number(struct socket *socket, int fd)
{
    descriptor_drop_alias(&socket->descriptor, fd);
    socket->record->fd = socket->descriptor.fd;
}

long close_in_kernel(const struct removal *removal)
{
    return removal->source < 0 ? sys(SYS_close, removal->fd)
                               : sys(SYS_dup3, removal->source, removal->fd, removal->flags);
}

static void dismiss_watchers(struct socket *socket)
{
    socket->closing = true;
    socket_update_watchers(socket);
    socket->closing = false;
}

long close_descriptor(struct socket *socket, const struct removal *removal)
{
    int fd = removal->fd;

    if (socket->descriptor.aliases == 1 && socket->managed) {
        dismiss_watchers(socket);
        end_or_park(socket, fd);
        if (!socket_is_named(socket, fd)) {
            socket_leave(socket);
            return close_in_kernel(removal);
        }
    }

    bool last = socket->descriptor.aliases == 1;
    enum socket_watch rewatch = socket->descriptor.fd == fd ? socket->watched : WATCH_NOTHING;
    if (last) {
        dismiss_watchers(socket);
        if (connection_limits_unsent(&socket->connection))
            kernel_limit_unsent(fd, false);
        account_note_ending(socket);
    }
    if (rewatch)
        socket_watch(socket, WATCH_NOTHING);
    socket->replaced_fd = removal->source < 0 ? 0 : fd + 1;
    if (last && !own_is_open(&socket->parked) && (!socket->lane || lingers_a_while(socket))) {
        /* The call may linger, so it must not hold the lock. */
        drop_number(socket, fd);
        socket_leave(socket);
        return close_in_kernel(removal);
    }

    /* While the table names the socket, no other thread's call can slip past to the kernel's. */
    long result = close_in_kernel(removal);
    drop_number(socket, fd);
    if (rewatch && socket_fd(socket) >= 0 && (socket->managed || !last))
        socket_watch(socket, rewatch);
    if (socket->claim == CLAIM_USER && !last && !socket->managed &&
        !holders_use_alone(socket_fd(socket)))
        socket->claim = CLAIM_CONTESTED;
    /* The call has dropped this process's record locks, which the service thread renews. */
    if (socket->managed && socket_was_forked(socket))
        task_schedule(&socket->owner.task, DELAY_NONE);
    if (socket->connection.close.state == CLOSE_FINISHING)
        wait_until_safe(socket);
    socket_leave(socket);
    return result;
}

void close_forget(struct socket *socket, int fd)
{
    if (socket->descriptor.aliases == 1) {
        dismiss_watchers(socket);
        /* The number may belong to another file by now, which nothing here may touch. */
        socket->descriptor.fd = -1;
        if (socket->managed)
            socket_step(socket, EVENT_ABANDON, .reason = REASON_UNSEEN_IO);
        socket->watched = WATCH_NOTHING;
    }
    drop_number(socket, fd);
    socket_leave(socket);
}
