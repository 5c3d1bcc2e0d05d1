/*
 * Agreement among the processes that hold one socket, of which only one may own its fast path.
 *
 * They leave marks on the socket itself, as record locks, so the marks reach every holder, also
 * across exec, and go when the socket does. Nothing here uses Shunt's tables: a vfork child may
 * call it too.
 */
#pragma once

#include "base/reason.h"
#include "base/thread.h"

/* Whether this process is the only one that uses the socket. Any close of it gives that up. */
bool holders_use_alone(int fd);

/* Marks this process as the owner, unless a holder has asked for TCP. */
bool holders_own(int fd);
void holders_disown(int fd);

/* Asks for TCP for good, and waits until any owner has handed back. If none will, it resets. */
void holders_evict(int fd, enum reason reason);
bool holders_want_tcp(int fd);

/* On the service thread, before owning: calls `on_request` when some process evicts a socket. */
enum reason holders_listen(void (*on_request)(uint64_t inode, enum reason reason));

uint64_t holders_inode(int fd);
