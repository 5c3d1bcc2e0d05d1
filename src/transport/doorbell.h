/*
 * What wakes a thread that sleeps in ppoll. Its own process writes to an eventfd. A peer on shm
 * sends a datagram to a name, which takes no descriptor for each pair of a thread and a peer.
 * Anyone can do so, but only to have the thread look at its sockets again.
 *
 * Doorbells are pooled, so there are as many as threads have ever slept at once.
 */
#pragma once

#include "memory/object_pool.h"
#include "runtime/own_fd.h"

struct doorbell {
    struct own_fd eventfd;
    struct own_fd socket; /* opened when a name is first needed */
    uint64_t name;
    struct pool_entry pooled;
};

/* NULL if there is no memory or descriptor. */
struct doorbell *doorbell_take(void);
void doorbell_release(struct doorbell *doorbell);

/* With no lock held. 0 if it cannot have one. */
uint64_t doorbell_name(struct doorbell *doorbell);

/* After its socket has been readable. */
void doorbell_take_ring(struct doorbell *doorbell);

/* Rings a peer's doorbell from any datagram socket, and returns whether it could. */
bool doorbell_ring(const struct own_fd *from, uint64_t name);
