/*
 * Puts bytes that only the window has into a kernel's socket whose connection has ended. Nothing
 * but a peer can add to a receive queue, so for a moment the socket is connected to itself. It then
 * looks like any whose peer has gone: it can be read to its end, and has no peer's address.
 */
#pragma once

#include "connection/step.h"
#include "socket/socket.h"

/* Under the socket's lock. If it fails, the socket must be reset. */
bool socket_refill(struct socket *socket, const struct refill *refill);
