/* The way into a socket for one of the program's calls, from wherever that call is made. */
#pragma once

#include "socket/socket.h"

enum caller {
    CALLER_PROGRAM,
    CALLER_SHUNT,       /* rdma-core or libc, on one of Shunt's threads or under its locks */
    CALLER_VFORK_CHILD, /* a vfork child, for which the table is not true */
};

enum caller who_calls_if_unusual(void);

INLINE enum caller who_calls(void)
{
    return likely(!thread.unusual) ? CALLER_PROGRAM : who_calls_if_unusual();
}

/* The same, for a call that changes the table. It costs a system call. */
enum caller who_changes(void);

/* The locked socket, or NULL if the call is not Shunt's to serve. */
INLINE struct socket *socket_inspect(int fd)
{
    return who_calls() == CALLER_PROGRAM ? socket_find(fd) : NULL;
}

/* The same, for a call that depends on the stream: another process's fast path must end first. */
struct socket *socket_enter_slowly(int fd);

INLINE struct socket *socket_enter(int fd)
{
    struct socket *socket = socket_inspect(fd);

    if (likely(socket && (socket->managed || !socket_was_forked(socket))))
        return socket;
    if (socket)
        socket_unlock(socket);
    return socket_enter_slowly(fd);
}

/*
 * Puts the socket that `fd` names, if any, on TCP for good, and waits until the kernel's socket is
 * the whole truth for every process. Bytes that are owed can make that wait for a stopped peer.
 */
void socket_hand_back(int fd, enum reason reason);

/* Hands it back, and stops tracking this number, which libc will use and close unseen. */
void socket_untrack(int fd, enum reason reason);
