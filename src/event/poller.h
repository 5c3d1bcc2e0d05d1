/*
 * What one call to poll needs: an eventfd to be woken by, and room for its bookkeeping. Pollers are
 * pooled, so there are as many as calls have ever overlapped, and an exiting thread leaves none.
 */
#pragma once

#include "base/own_fd.h"

struct poller {
    struct own_fd wake; /* opened by the first call that has to sleep */
    _Atomic bool rung;
    void *memory;
    size_t memory_size;
    struct poller *next;
};

/* With at least `size` bytes of `memory`; or NULL. */
struct poller *poller_take(size_t size);
void poller_give_back(struct poller *poller);

/* The descriptor to sleep on, or -1 if none could be opened. */
int poller_fd(struct poller *poller);

/* Any thread. */
void poller_ring(struct poller *poller);

/* Once nobody can ring it any more. */
void poller_hush(struct poller *poller);
