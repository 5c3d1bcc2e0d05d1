#include "socket/close.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/real.h"
#include "socket/holders.h"
#include "socket/kernel.h"
#include "socket/path.h"
#include "socket/wait.h"

/* A parked socket's replay waits this long for a slow reader, and then for a stopped one. */
#define PARKED_UNTIL_HURRY (10 * SECONDS)
#define PARKED_AT_MOST (120 * SECONDS)

/* With no descriptor to park it under, close itself has to wait. */
#define UNPARKED_AT_MOST SECONDS

static bool lingers_for_no_time(const struct socket *socket)
{
    struct linger linger = kernel_linger(socket);

    return linger.l_onoff && !linger.l_linger;
}

static bool lingers_a_while(const struct socket *socket)
{
    struct linger linger = kernel_linger(socket);

    return linger.l_onoff && linger.l_linger;
}

static void close_begin(struct socket *socket)
{
    struct stream *stream = &socket->stream;

    if (!socket->managed)
        return;
    socket->closed_at = clock_now();
    /* Only the last holder's close resets, and only the kernel knows who that is. */
    if (!socket_was_forked(socket) && stream->in.state != IN_CUT &&
        (!stream->handed_back || stream->out.state != OUT_TCP) &&
        (lingers_for_no_time(socket) || path_unread(socket)))
        path_abort(socket);
    else
        path_leave(socket, REASON_ENDED);
}

static bool close_is_safe(struct socket *socket)
{
    const struct stream *stream = &socket->stream;

    if (!socket->managed)
        return true;
    /* There is nothing to skip, so whatever still arrives may reset, as on TCP. */
    return stream->handed_back && stream->out.state == OUT_TCP && stream->in.exact &&
           stream->in.announced == stream->in.consumed && !socket_was_forked(socket) &&
           !path_unread(socket);
}

/* Bytes that were left unread in the window must reach the kernel, or it would not reset. */
static bool awaits_unread(const struct socket *socket)
{
    const struct stream *stream = &socket->stream;

    return stream_has_unread_replay(stream) && !stream->was_reset &&
           !(sys_poll_now(socket_fd(socket)) & (POLLIN | POLLHUP));
}

bool close_is_exact(struct socket *socket)
{
    return close_is_safe(socket) && !awaits_unread(socket);
}

void close_give_up(struct socket *socket)
{
    /* Another holder would carry on in a stream with a piece missing. */
    if (!socket_was_forked(socket))
        return;
    stream_cut(&socket->stream, REASON_PEER_DIED, ECONNRESET);
    path_leave(socket, REASON_ENDED);
}

void close_tend(struct socket *socket)
{
    if (!own_is_open(&socket->parked) || socket->users)
        return;

    uint64_t age = clock_now() - socket->closed_at;
    if (age >= PARKED_AT_MOST) {
        close_give_up(socket);
    } else if (!close_is_safe(socket)) {
        if (age >= PARKED_UNTIL_HURRY)
            stream_hurry(&socket->stream, !socket_was_forked(socket));
        task_schedule(&socket->owner.task, DELAY_1_S);
        return;
    } else if (age < SECONDS && awaits_unread(socket)) {
        task_schedule(&socket->owner.task, DELAY_2_MS);
        return;
    }
    path_abandon(socket);
    if (lingers_a_while(socket)) /* this thread must not block */
        sys(SYS_setsockopt, socket_fd(socket), SOL_SOCKET, SO_LINGER, &(struct linger){0},
            sizeof(struct linger));
    own_close(&socket->parked);
}

void close_reap(struct socket *socket)
{
    bool parked = own_is_open(&socket->parked);

    if (socket->users) {
        socket_unlock(socket);
    } else if (parked || socket->quest != QUEST_NONE) {
        if (parked && !socket->closed_at)
            close_begin(socket);
        task_schedule(&socket->owner.task, DELAY_NONE);
        socket_unlock(socket);
    } else {
        socket_free(socket);
    }
}

static void wait_until_safe(struct socket *socket, uint64_t duration)
{
    uint64_t deadline = deadline_after(duration);

    stream_hurry(&socket->stream, !socket_was_forked(socket));
    while (!close_is_safe(socket) && wait_quietly(socket, deadline))
        continue;
}

/* Before the last descriptor of a managed socket goes. */
static void end_or_park(struct socket *socket, int fd)
{
    struct linger linger = kernel_linger(socket);

    if (!socket->users) {
        close_begin(socket);
        if (linger.l_onoff && linger.l_linger > 0)
            wait_until_safe(socket, (uint64_t)linger.l_linger * SECONDS);
        if (!socket_is_named(socket, fd) || socket->descriptor.aliases > 1)
            return;
        if (close_is_exact(socket)) {
            path_abandon(socket);
            return;
        }
    }
    if (own_duplicate(&socket->parked, fd) == 0)
        return;
    close_begin(socket);
    wait_until_safe(socket, UNPARKED_AT_MOST);
    path_abandon(socket);
}

static void drop_number(struct socket *socket, int fd)
{
    descriptor_drop_alias(&socket->descriptor, fd);
    socket->record->fd = socket->descriptor.fd;
    if (socket->sleepers)
        wait_disturb(socket);
}

static long make_call(const struct removal *removal)
{
    return removal->source < 0 ? sys(SYS_close, removal->fd)
                               : sys(SYS_dup3, removal->source, removal->fd, removal->flags);
}

static void dismiss_watchers(struct socket *socket)
{
    socket->closing = true;
    socket_lead_watchers(socket);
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
            return make_call(removal);
        }
    }

    bool last = socket->descriptor.aliases == 1;
    bool rewatch = socket->watched && socket->descriptor.fd == fd;
    if (last)
        dismiss_watchers(socket);
    if (rewatch)
        path_watch(socket, false);
    socket->replaced_fd = removal->source < 0 ? 0 : fd + 1;
    if (last && !own_is_open(&socket->parked) && (!socket->channel || lingers_a_while(socket))) {
        /* The call may linger, so it must not hold the lock. */
        drop_number(socket, fd);
        socket_leave(socket);
        return make_call(removal);
    }

    /* While the table names the socket, no other thread's call can slip past to the kernel's. */
    long result = make_call(removal);
    drop_number(socket, fd);
    if (rewatch && socket_fd(socket) >= 0 && (socket->managed || !last))
        path_watch(socket, true);
    if (socket->claim == CLAIM_USER && !last && !socket->managed &&
        !holders_use_alone(socket_fd(socket)))
        socket->claim = CLAIM_CONTESTED;
    socket_leave(socket);
    return result;
}

void close_forget(struct socket *socket, int fd)
{
    if (socket->descriptor.aliases == 1) {
        dismiss_watchers(socket);
        /* The number may belong to another file by now, which nothing here may touch. */
        socket->descriptor.fd = -1;
        stream_cut(&socket->stream, REASON_UNSEEN_IO, ECONNRESET);
        path_abandon(socket);
        socket->watched = false;
    }
    drop_number(socket, fd);
    socket_leave(socket);
}

int close_shutdown(struct socket *socket, int how)
{
    struct stream *stream = &socket->stream;

    if (!socket->managed || how < SHUT_RD || how > SHUT_RDWR) {
        int result = (int)sys(SYS_shutdown, socket_fd(socket), how);

        if (result == 0 && socket->phase == PHASE_CONNECTED && !socket->pinned) {
            /* The kernel's state does not show SHUT_RD, so an upgrade could not tell. */
            enum reason reason = socket->reason;

            path_pin(socket, REASON_ENDED);
            path_set_reason(socket, reason);
            socket_wake(socket);
        }
        return result;
    }
    if (stream->in.state == IN_CUT && (stream->was_reset || stream->ending))
        return -ENOTCONN;
    if (stream->handed_back && stream->out.state == OUT_TCP && how == SHUT_WR &&
        !socket->shut_read) {
        socket->was_shut_write = true;
        return (int)sys(SYS_shutdown, socket_fd(socket), how);
    }
    socket->shut_both |= how == SHUT_RDWR || (how == SHUT_RD && socket->was_shut_write) ||
                         (how == SHUT_WR && socket->shut_read);
    socket->was_shut_write |= how != SHUT_RD;
    socket->shut_write |= how != SHUT_RD;
    socket->shut_read |= how != SHUT_WR;
    path_pin(socket, REASON_ENDED);
    return 0;
}
