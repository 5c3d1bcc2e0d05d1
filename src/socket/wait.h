/* Waiting for a socket. Each function is called with its lock held, and releases it meanwhile. */
#pragma once

#include "socket/socket.h"

/* One blocking call, which may wait many times. */
struct wait {
    bool for_room;     /* or else for bytes */
    bool has_progress; /* bytes have moved, so even a signal with SA_RESTART ends the call */
    bool timed;        /* `deadline` has been worked out */
    uint64_t deadline;
};

/*
 * Spins, then sleeps until the socket may have changed. Returns 0, -EINTR, or -EAGAIN when the
 * socket's own timeout has passed. It is a cancellation point.
 */
int wait_for_change(struct socket *socket, struct wait *wait);

/* The same for Shunt's own waits, which neither signals nor cancellation end. False: too late. */
bool wait_quietly(struct socket *socket, uint64_t deadline);

/* After EVENT_YIELD or EVENT_ABORT: until the kernel's socket is the whole truth. */
void wait_for_kernel(struct socket *socket);

/* Whether a call with these flags must return instead of waiting. */
bool wait_is_forbidden(const struct socket *socket, int flags);

/* Has sleepers look at their descriptor again if a signal restarts them, but does not wake them. */
void wait_invalidate(struct socket *socket);

/* Around any other time without the lock. `lane` is what wait_enter returned, or NULL. */
struct lane *wait_enter(struct socket *socket);
void wait_exit(struct socket *socket, const struct lane *lane);
