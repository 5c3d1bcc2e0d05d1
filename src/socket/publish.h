/*
 * Keeps what others see of a socket in step with its connection: whether it is managed, its
 * readiness, its watchers and its record. All under the socket's lock.
 */
#pragma once

#include "connection/step.h"
#include "socket/socket.h"

/* Takes the socket out of the kernel's hands, for a lane that is about to be paired. */
enum reason socket_manage(struct socket *socket, struct lane *lane);

/* After a step. Gives the socket back to the kernel once its connection is plain. */
void socket_publish(struct socket *socket, const struct view *view);

/* Which events on the kernel's socket the service thread hears of. False if it cannot be so. */
bool socket_watch(struct socket *socket, enum socket_watch watch);

INLINE void socket_publish_window(struct socket *socket)
{
    const struct lane *lane = socket->lane;

    socket->record->window = lane ? backlog_held(&lane->backlog) + lane->window_size : 0;
}
