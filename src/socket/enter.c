#include "socket/enter.h"

#include <unistd.h>

#include "base/clock.h"
#include "base/real.h"
#include "socket/close.h"
#include "socket/holders.h"
#include "socket/kernel.h"
#include "socket/path.h"
#include "socket/quest.h"
#include "socket/wait.h"

/* A reader that keeps up is spared the hurry, after which it could not hand back itself. */
#define TIME_UNTIL_HURRY (50 * MILLISECONDS)
#define REPLAY_TIME (250 * MILLISECONDS)
#define HAND_BACK_TIME (10 * SECONDS)

enum caller who_calls_if_unusual(void)
{
    if (thread.internal)
        return CALLER_SHUNT;
    if (thread.vforked) {
        if (process_is_borrowed())
            return CALLER_BORROWER;
        thread.vforked = false;
    }
    /* Even another socket's lock counts, since two handlers could take two in opposite orders. */
    return thread.deferred || thread.locks ? CALLER_HANDLER : CALLER_PROGRAM;
}

enum caller who_changes(void)
{
    if (thread.internal || !process_is_borrowed())
        return who_calls();
    thread.vforked = true;
    return CALLER_BORROWER;
}

static void evict_unlocked(struct socket *socket, int fd, enum reason reason)
{
    socket->users++;
    socket_unlock(socket);
    holders_evict(fd, reason);
    socket_lock(socket);
    socket->users--;
    socket->claim = CLAIM_SHARED;
}

static void claim(struct socket *socket, int fd)
{
    if (socket->managed || socket->phase == PHASE_LISTENING || socket->claim == CLAIM_USER ||
        socket->claim == CLAIM_SHARED)
        return;
    if (socket->claim == CLAIM_NONE && holders_use_alone(fd)) {
        socket->claim = CLAIM_USER;
        socket->recount_read = socket->recount_written = true;
    } else {
        path_pin(socket, REASON_SHARED);
        evict_unlocked(socket, fd, REASON_SHARED);
    }
    /* A forked child counts the connection only once it uses it. */
    if (socket->phase == PHASE_CONNECTED && socket->record == &socket->private_record)
        quest_begin(socket);
}

static void adopt_inherited(int fd)
{
    struct descriptor *expected = &descriptor_inherited;
    bool connection = kernel_is_tcp(fd) && sys_get_option(fd, SOL_SOCKET, SO_ACCEPTCONN) == 0;

    if (connection)
        holders_evict(fd, REASON_SHARED);
    if (process_is_borrowed() ||
        !atomic_compare_exchange_strong(&descriptors[fd], &expected, NULL) || !connection)
        return;

    struct socket *socket = socket_new(fd, PHASE_FRESH);
    if (socket) {
        socket->claim = CLAIM_SHARED;
        socket->pinned = fd <= STDERR_FILENO ? REASON_STDIO : REASON_INHERITED;
        quest_begin(socket);
        socket_unlock(socket);
    }
}

struct socket *socket_enter_slowly(int fd)
{
    bool inherited = descriptor_is(fd, DESCRIPTOR_INHERITED);

    if (!inherited && !socket_peek(fd))
        return NULL;

    enum caller caller = who_calls();
    if (caller == CALLER_BORROWER && kernel_is_tcp(fd))
        holders_evict(fd, REASON_SHARED);
    if (caller != CALLER_PROGRAM)
        return NULL;
    if (inherited)
        adopt_inherited(fd);
    for (struct socket *socket = socket_find(fd); socket; socket = socket_find(fd)) {
        if (socket_was_forked(socket))
            claim(socket, fd);
        if (socket_is_named(socket, fd))
            return socket;
        socket_leave(socket);
    }
    return NULL;
}

static void await_kernel(struct socket *socket)
{
    uint64_t hurry_at = deadline_after(TIME_UNTIL_HURRY);
    uint64_t deadline = deadline_after(HAND_BACK_TIME);

    while (!path_has_yielded(socket) && wait_quietly(socket, hurry_at))
        continue;
    stream_hurry(&socket->stream, false);
    while (!path_has_yielded(socket) && wait_quietly(socket, deadline))
        continue;
    if (!path_has_yielded(socket)) {
        stream_cut(&socket->stream, REASON_PEER_DIED, ECONNRESET);
        path_leave(socket, REASON_PEER_DIED);
    }
}

/* Bytes that had arrived should not be on their way again, as far as the kernel has room. */
static void await_replay(struct socket *socket, uint64_t unread)
{
    uint64_t deadline = deadline_after(REPLAY_TIME);

    while (!socket->managed && !socket->kernel_readers &&
           kernel_unread(socket_fd(socket)) < min_u64(unread, 64 * KIB) &&
           !(sys_poll_now(socket_fd(socket)) & (POLLHUP | POLLNVAL)) && time_until(deadline))
        wait_quietly(socket, deadline_after(100 * MICROSECONDS));
}

static struct socket *settle(int fd, enum reason reason)
{
    enum caller caller = who_changes();

    if (caller == CALLER_BORROWER && kernel_is_tcp(fd))
        holders_evict(fd, reason);
    if (caller != CALLER_PROGRAM)
        return NULL;
    if (descriptor_is(fd, DESCRIPTOR_INHERITED))
        adopt_inherited(fd);

    struct socket *socket = socket_find(fd);
    if (!socket || (socket->phase == PHASE_LISTENING && reason != REASON_OPTION))
        return socket;

    uint64_t unread = socket->managed ? path_unread(socket) : 0;
    path_pin(socket, reason);
    path_yield(socket, reason);
    await_kernel(socket);
    await_replay(socket, unread);
    socket_wake(socket);
    if (socket_was_forked(socket) && socket->claim != CLAIM_SHARED && socket_is_named(socket, fd))
        evict_unlocked(socket, fd, reason);
    return socket;
}

void socket_settle(int fd, enum reason reason)
{
    struct socket *socket = descriptor_get(fd) || thread.vforked ? settle(fd, reason) : NULL;

    if (socket)
        socket_leave(socket);
}

void socket_surrender(int fd, enum reason reason)
{
    struct socket *socket = descriptor_get(fd) ? settle(fd, reason) : NULL;

    if (socket && socket_is_named(socket, fd)) {
        socket->surrendered_fd = fd + 1;
        close_forget(socket, fd);
    } else if (socket) {
        socket_leave(socket);
    }
}
