/* The service thread's part in a socket, and what starts it. The callers hold the socket's lock. */
#pragma once

#include "socket/socket.h"
#include "util/clock.h"

/* The socket has been accepted, or has begun to connect. */
void background_begin(struct socket *socket, const struct sockaddr *remote);

/* A forked child has begun to use it. */
void background_begin_in_child(struct socket *socket);

/* It has carried enough to be worth a search. */
void background_qualify(struct socket *socket);

/* Under the service lock: whether the calling thread may pair it now. */
bool background_prepare_early(struct socket *socket);

/* Keeps every socket that is made or paired from now on off the fast path. */
void background_stay_on_tcp(enum reason reason);

/* The same for the time being, during an exit, an exec or release_peers. Calls nest. */
void background_suspend(bool on);
