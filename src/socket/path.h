/*
 * Moves a socket between the kernel's hands and Shunt's, and keeps what others see of it up to
 * date: its readiness, its watchers and its record. All under the socket's lock.
 */
#pragma once

#include "socket/socket.h"

/* Takes over a socket that has just been paired. */
enum reason path_manage(struct socket *socket, struct channel *channel);

/* Does whatever has become possible. Call it after anything that may have changed the stream. */
void path_update(struct socket *socket);

/* The kernel's socket is about to be closed, and the stream needs it no more. */
void path_abandon(struct socket *socket);

/* Keeps the socket on TCP for good. If it is not there, the hand-back is only begun. */
void path_pin(struct socket *socket, enum reason reason);

/* Begins a hand-back that ends with the kernel's socket as the whole truth. */
void path_leave(struct socket *socket, enum reason reason);

/*
 * The same, for a socket that stays open. Bytes cannot be put into a kernel socket that was reset,
 * so those of a cut stream stay in the window, and whoever bypasses Shunt gets the reset.
 */
void path_yield(struct socket *socket, enum reason reason);
bool path_has_yielded(const struct socket *socket);

/* Resets the connection, as the program asked. What the peer has been sent stays readable. */
void path_abort(struct socket *socket);

void path_set_reason(struct socket *socket, enum reason reason);

/* Whether the service thread hears of events on the kernel's socket. */
bool path_watch(struct socket *socket, bool on);

/* The bytes that a receive could return now. */
uint64_t path_unread(struct socket *socket);

INLINE void path_count_window(struct socket *socket)
{
    const struct channel *channel = socket->channel;

    socket->record->window = channel ? backlog_held(&channel->backlog) + channel->window_size : 0;
}

/*
 * Around a call that goes to the kernel without the socket's lock: while it is held, the upgrade
 * waits. False, and no hold, if the socket is managed already.
 */
enum hold { HOLD_READING = 1, HOLD_BOTH = 1 << 20 };

void path_release(struct socket *socket, enum hold hold);

INLINE bool path_hold(struct socket *socket, enum hold hold)
{
    atomic_fetch_add(&socket->holds, hold);
    if (likely(!atomic_load(&socket->managed)))
        return true;
    path_release(socket, hold);
    return false;
}
