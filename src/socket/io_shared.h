/* What sending and receiving have in common. The callers hold the socket's lock. */
#pragma once

#include "socket/socket.h"
#include "socket/transfer.h"
#include "socket/wait.h"

/* In place of a result: */
#define GO_ON (LONG_MIN + 1)      /* the path may have changed, so look again */
#define MUST_WAIT (LONG_MIN + 2)  /* nothing more can be done now */
#define START_OVER (LONG_MIN + 3) /* dup2 has put another file under the number */

/* A large call on TCP qualifies before it is made. That can switch either direction at once. */
void io_qualify_ahead(struct socket *socket, const struct transfer *transfer, bool sending);

/*
 * Makes the call on the kernel's socket, without the lock, and counts it. Returns GO_ON if a large
 * call was cut short to let an upgrade in. No step may come between the choice of TCP and this.
 */
long io_on_tcp(struct socket *socket, struct transfer *transfer, bool sending);

/* Waits if the call may. Returns GO_ON, or why the call ends. */
long io_wait(struct socket *socket, const struct transfer *transfer, struct wait *wait);

int io_take_withheld_error(struct socket *socket);

/*
 * On shm a kill ends a connection as on TCP, but not if the kernel finds a replay unread: it would
 * reset, and drop what was sent last. Returns whether it has waited, so that the path may differ.
 */
bool io_await_duplicates(struct socket *socket);
