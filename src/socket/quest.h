/*
 * When a connection qualifies, and the service thread's part in a socket from then on: seeking the
 * other end, passing on its frames, and trying again. The callers hold the socket's lock.
 */
#pragma once

#include "socket/socket.h"

/* A call of this size qualifies at once, and while an upgrade is near none moves more on TCP. */
#define LARGE_TRANSFER (256 * KIB)

/* The socket has been accepted, or has begun to connect. */
void quest_begin(struct socket *socket);

/* It has been disconnected. */
void quest_end(struct socket *socket);

void quest_qualify(struct socket *socket);

/* Before a call that is about to move `size` bytes on TCP, or after one that did. */
INLINE void quest_expect(struct socket *socket, uint64_t size)
{
    if (unlikely(size >= LARGE_TRANSFER) && socket->bytes + size >= socket->next_bytes)
        quest_qualify(socket);
}

INLINE void quest_count(struct socket *socket, uint64_t size)
{
    socket->bytes += size;
    if (unlikely(++socket->calls >= socket->next_calls || socket->bytes >= socket->next_bytes))
        quest_qualify(socket);
}

INLINE bool quest_is_promising(const struct socket *socket)
{
    return socket->quest == QUEST_WANTED || socket->quest == QUEST_SEEKING ||
           (socket->stream.channel && !socket->stream.handed_back);
}

/* Keeps every socket that is made or qualifies from now on off the fast path. */
void quest_forbid(enum reason reason);

/* The same for the time being, while the process tries to exit or exec. Calls nest. */
void quest_suspend(bool on);
