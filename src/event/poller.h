/*
 * What one call to poll needs: an eventfd to be woken by, and room for its bookkeeping. Pollers are
 * pooled, so there are as many as calls have ever overlapped, and an exiting thread leaves none.
 */
#pragma once

#include "base/own_fd.h"

struct poller {
    struct own_fd wake; /* opened by the first call that has to sleep */
    _Atomic bool rung;
    _Atomic unsigned sleeps; /* odd during one */
    struct lock lock;        /* keeps pollers_rouse from ringing after the sleep has ended */
    void *memory;
    size_t memory_size;
    struct poller *next;
    struct poller *next_made;
};

/* With at least `size` bytes of `memory`; or NULL. */
struct poller *poller_take(size_t size);
void poller_give_back(struct poller *poller);

/* Returns the descriptor to sleep on, or -1 if none could be opened. */
int poller_begin_sleep(struct poller *poller);

/* Once no socket can ring it any more. */
void poller_end_sleep(struct poller *poller);

/* Any thread. */
void poller_ring(struct poller *poller);

/* After own_move: returns once no thread sleeps on the old number. */
void pollers_rouse(void);
