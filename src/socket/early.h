/*
 * Lets earlier connections to the same service decide when this one upgrades: at its first calls,
 * after the usual traffic, or only if it turns out to be very long. All under the socket's lock.
 */
#pragma once

#include "socket/socket.h"

/* The connection has begun. */
void early_begin_looking(struct socket *socket);

/* It is about to search. */
void early_note_search(struct socket *socket);

/* It has ended. */
void early_record(struct socket *socket);

bool early_look(struct socket *socket);

/* Before a call on TCP. True if the lock was released, so that anything may have changed. */
INLINE bool early_try(struct socket *socket)
{
    return unlikely(socket->early.looks) && early_look(socket);
}
