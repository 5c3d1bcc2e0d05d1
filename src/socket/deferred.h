/*
 * Calls from a signal handler that interrupted Shunt under a lock. They report success at once, and
 * the thread makes them, in order, as soon as it holds no lock.
 */
#pragma once

#include "socket/transfer.h"

long defer_send(const struct transfer *transfer);

/* Has the thread run call(fd, argument), such as a close or a shutdown. */
long defer_call(long (*call)(int fd, int argument), int fd, int argument);
