/*
 * What one call to poll needs: an eventfd to be woken by, and room for its bookkeeping. Pollers are
 * pooled, so there are as many as calls have ever overlapped, and an exiting thread leaves none.
 */
#pragma once

#include "memory/object_pool.h"
#include "runtime/own_fd.h"

struct poller {
    struct own_fd wake; /* opened by the first call that has to sleep */
    _Atomic bool signalled;
    _Atomic unsigned sleeps; /* counts their starts and ends, so it is odd during one */
    struct lock lock;        /* keeps pollers_wake_all from signalling after the sleep has ended */
    void *memory;
    size_t memory_size;
    struct pool_entry pooled;
};

/* With at least `size` bytes of `memory`; or NULL. */
struct poller *poller_take(size_t size);
void poller_release(struct poller *poller);

/* Returns the descriptor to sleep on, or -1 if none could be opened. */
int poller_begin_sleep(struct poller *poller);

/* Once no socket can wake it any more. */
void poller_end_sleep(struct poller *poller);

/* Any thread. */
void poller_wake(struct poller *poller);

/* After own_move: returns once no thread sleeps on the old number. */
void pollers_wake_all(void);
