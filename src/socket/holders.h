/*
 * Agreement among the processes that hold one socket, of which only one may own its fast path.
 *
 * They leave record locks on the socket itself, which reach every holder, also
 * across exec and namespaces, and go when the socket does. A vfork child may call all of this.
 *
 *   Lock    Held by         Says
 *   USER    a process       it alone has used the socket since the socket was shared
 *   OWNERS  the open file   which process owns the fast path; it outlasts that process
 *   ALIVE   a process       the owner lives; any close by the owner drops it until it is renewed
 *   TCP     the open file   some holder needs the kernel's socket for good, and why
 *
 * A holder that sets TCP tells the owner by a datagram to its abstract name. Names do not cross
 * network namespaces, so failing that it raises an EPOLLOUT edge on the socket itself.
 *
 * Locks and requests are a format: processes of two releases may hold one socket.
 */
#pragma once

#include "runtime/thread.h"
#include "stats/reason.h"

/* Whether this process is the only one that uses the socket. Any close of it gives that up. */
bool holders_use_alone(int fd);

/* Records this process as the owner, unless a holder has asked for TCP. */
bool holders_own(int fd);
void holders_disown(int fd);

bool holders_have_owner(int fd);

/* Asks for TCP for good, and waits until any owner has handed back. If it is dead, it resets. */
void holders_ask_for_tcp(int fd, enum reason reason);

/*
 * Why a holder has asked for TCP, if one has. It also renews ALIVE. The owner of a shared socket
 * calls this at each edge, after each close of an alias, and on a timer while the kernel's socket
 * is full, since that raises no edge.
 */
enum reason holders_want_tcp(int fd);

/* On the service thread, before owning: calls `on_request` when some process asks for TCP. */
enum reason holders_listen(void (*on_request)(uint64_t inode));

uint64_t holders_inode(int fd);
