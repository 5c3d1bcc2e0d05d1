#include "socket/enter.h"

#include <unistd.h>

#include "runtime/real.h"
#include "socket/background.h"
#include "socket/close.h"
#include "socket/holders.h"
#include "socket/kernel.h"
#include "socket/step.h"
#include "socket/wait.h"
#include "socket/window.h"
#include "util/clock.h"

enum caller who_calls_if_unusual(void)
{
    if (thread.internal || thread.locks)
        return CALLER_SHUNT;
    if (thread.vforked) {
        if (process_is_vfork_child())
            return CALLER_VFORK_CHILD;
        thread.vforked = false;
    }
    return CALLER_PROGRAM;
}

enum caller who_changes(void)
{
    if (thread.internal || !process_is_vfork_child())
        return who_calls();
    thread.vforked = true;
    return CALLER_VFORK_CHILD;
}

static void ask_for_tcp_unlocked(struct socket *socket, int fd, enum reason reason)
{
    socket->users++;
    socket_unlock(socket);
    holders_ask_for_tcp(fd, reason);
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
        socket->connection.discovery.uncounted = BOTH_DIRECTIONS;
    } else {
        socket_step(socket, EVENT_TCP_ONLY, .reason = REASON_SHARED);
        ask_for_tcp_unlocked(socket, fd, REASON_SHARED);
    }
    /* A forked child counts the connection only once it uses it. */
    if (socket->phase == PHASE_CONNECTED && socket->record == &socket->private_record)
        background_begin_in_child(socket);
}

static void adopt_inherited(int fd)
{
    bool connection = kernel_is_connection(fd);

    if (connection)
        holders_ask_for_tcp(fd, REASON_SHARED);
    if (process_is_vfork_child() || !descriptor_replace(fd, &descriptor_inherited, NULL) ||
        !connection)
        return;

    struct socket *socket = socket_new(fd);
    if (socket) {
        socket->claim = CLAIM_SHARED;
        socket->connection.tcp_only = fd <= STDERR_FILENO ? REASON_STDIO : REASON_INHERITED;
        background_begin(socket, NULL);
        socket_unlock(socket);
    }
}

struct socket *socket_enter_slowly(int fd)
{
    bool inherited = descriptor_is(fd, DESCRIPTOR_INHERITED);

    if (!inherited && !socket_peek(fd))
        return NULL;

    enum caller caller = who_calls();
    if (caller == CALLER_VFORK_CHILD && kernel_is_tcp(fd))
        holders_ask_for_tcp(fd, REASON_SHARED);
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

/* Bytes that had arrived should not be on their way again, as far as the kernel has room. */
static void await_replay(struct socket *socket, uint64_t unread)
{
    uint64_t deadline = deadline_after(ANSWER_TIME);

    while (unread && !socket->managed && !socket->kernel_readers &&
           kernel_unread(socket_fd(socket)) < min_u64(unread, 64 * KIB) &&
           !(sys_poll_now(socket_fd(socket)) & (POLLHUP | POLLNVAL)) && time_until(deadline))
        wait_quietly(socket, deadline_after(NAP_TIME));
}

static struct socket *hand_back(int fd, enum reason reason)
{
    enum caller caller = who_changes();

    if (caller == CALLER_VFORK_CHILD && kernel_is_tcp(fd))
        holders_ask_for_tcp(fd, reason);
    if (caller != CALLER_PROGRAM)
        return NULL;
    if (descriptor_is(fd, DESCRIPTOR_INHERITED))
        adopt_inherited(fd);

    struct socket *socket = socket_find(fd);
    if (!socket || (socket->phase == PHASE_LISTENING && reason != REASON_OPTION))
        return socket;

    uint64_t unread = socket->managed ? window_unread(socket) : 0;
    socket_step(socket, EVENT_HAND_BACK_NOW, .reason = reason);
    wait_for_kernel(socket);
    await_replay(socket, unread);
    socket_wake(socket);
    if (socket_was_forked(socket) && socket->claim != CLAIM_SHARED && socket_is_named(socket, fd))
        ask_for_tcp_unlocked(socket, fd, reason);
    return socket;
}

void socket_hand_back(int fd, enum reason reason)
{
    struct socket *socket = descriptor_get(fd) || thread.vforked ? hand_back(fd, reason) : NULL;

    if (socket)
        socket_leave(socket);
}

void socket_untrack(int fd, enum reason reason)
{
    struct socket *socket = descriptor_get(fd) ? hand_back(fd, reason) : NULL;

    if (socket && socket_is_named(socket, fd)) {
        socket->untracked_fd = fd + 1;
        close_forget(socket, fd);
    } else if (socket) {
        socket_leave(socket);
    }
}
