/* Waiting for a socket. Each function is called with its lock held. */
#pragma once

#include "socket/socket.h"
#include "transport/waiter.h"

/* One blocking call, which may wait many times. */
struct wait {
    enum side side;
    bool has_moved; /* some bytes, so any handler ends the call */
    bool timed;     /* `deadline` has been worked out */
    uint64_t deadline;
};

/*
 * Spins, then sleeps without the lock until the socket may have changed. Returns 0, -EINTR,
 * RESTART, or -EAGAIN when the socket's own timeout has passed. It is a cancellation point.
 */
int wait_for_change(struct socket *socket, struct wait *wait);

/* What a call that would now block gives in place of that, since a signal is held; or 0. */
int wait_interruption(struct socket *socket, struct wait *wait);

/* The same for Shunt's own waits, which neither signals nor cancellation end. False: too late. */
bool wait_quietly(struct socket *socket, uint64_t deadline);

/* After EVENT_HAND_BACK_NOW or EVENT_ABORT: until the kernel's socket is the whole truth. */
void wait_for_kernel(struct socket *socket);

/* Whether a call with these flags must return instead of waiting. */
bool wait_is_nonblocking(const struct socket *socket, int flags);

/* Around any time without the lock. `lane` is what wait_enter returned, or NULL. */
struct lane *wait_enter(struct socket *socket);
void wait_exit(struct socket *socket, const struct lane *lane);

/* What one waiter wants of one socket, between wait_enter and wait_exit. */
struct interest {
    struct watcher watcher;
    struct waiter *waiter;
    struct socket *socket;
    struct lane *lane;
    unsigned changes; /* the socket's, as last seen */
    unsigned sides;   /* of the lane, a bit for each */
    uint64_t landed;  /* bytes up to here are known already */
    unsigned ringing; /* see lane_listen */
    bool is_direct;   /* the peer wakes the waiter, so it need not join the context */
};

/* Has the socket wake `waiter` for `events`. `doorbell` is its name, or 0 to use the link. */
void interest_add(struct interest *interest, struct waiter *waiter, unsigned events,
                  uint64_t doorbell);
void interest_remove(struct interest *interest);
