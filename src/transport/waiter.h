/*
 * The one way in which a program's thread sleeps for lanes, in recv, send, poll or epoll_wait.
 *
 *     waiter_init(&waiter);
 *     ask each lane to wake it, and join the contexts of those whose peers cannot do so directly;
 *     if (nothing is ready yet)
 *         waiter_sleep(&waiter, ...);
 *     waiter_leave(&waiter), and see to it that nobody can wake it any more;
 *     waiter_destroy(&waiter);
 *
 * It sleeps on a futex if it can, and in ppoll if it has descriptors to watch or leads a context.
 * No handler runs meanwhile, since other threads may depend on it.
 */
#pragma once

#include <poll.h>

#include "transport/context.h"
#include "transport/doorbell.h"
#include "util/clock.h"

enum {
    WAITER_CONTEXTS = 32,                 /* the service thread watches any further ones */
    WAITER_ENTRIES = WAITER_CONTEXTS + 2, /* that it adds to its caller's, for ppoll */
    DIRECT_LANES_MAX = 8, /* with more, to ask each peer for a ring costs more than it saves */
};

struct waiter {
    _Atomic uint32_t state;
    _Atomic uint32_t *futex; /* `state`, or a word that a peer can wake too */
    uint32_t futex_value;
    struct doorbell *doorbell;
    unsigned count;
    struct context_member members[WAITER_CONTEXTS];
};

void waiter_init(struct waiter *waiter);
void waiter_destroy(struct waiter *waiter);

/* With no lock held: the name by which a peer can ring it, or 0. */
uint64_t waiter_name(struct waiter *waiter);

/* False if it has no room for another. */
bool waiter_join(struct waiter *waiter, struct context *context);
void waiter_leave(struct waiter *waiter);

/*
 * Returns 0 if it has been woken since the last sleep, the number of `entries` that are ready,
 * -ETIMEDOUT or -EINTR. `entries` has room for WAITER_ENTRIES more. It is a cancellation point.
 */
long waiter_sleep(struct waiter *waiter, struct pollfd *entries, nfds_t count, uint64_t deadline,
                  const sigset_t *mask);

/* For Shunt's own waits, by a waiter that has joined nothing. It is INTERRUPTIBLE. */
void waiter_sleep_quietly(struct waiter *waiter, uint64_t deadline);

/* Any thread, under a lock that keeps the waiter from going away. */
void waiter_wake(struct waiter *waiter);

/* At the end of a call with a mask. It returns `result`, and after -EINTR lets the signal in. */
long waiter_finish_call(long result, const sigset_t *mask);
