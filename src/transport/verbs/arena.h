/*
 * A protection domain, and the memory that is registered in it. Slabs are cut from its segments at
 * once, and the worker thread registers a new segment afterwards.
 *
 * Where a device has memory windows, all of its links share one arena. That is registered ahead of
 * need and outlasts them, and no peer has a key to it. Otherwise each link has its own, whose
 * segments are just its slabs, and whose keys its peer may have.
 */
#pragma once

#include "memory/pool.h"
#include "runtime/worker.h"
#include "transport/verbs/device.h"

struct segment {
    _Atomic enum reason state; /* REASON_PENDING, REASON_NONE once it is registered, or a refusal */
    uint32_t local_key;
    struct ibv_mr *region;
    char *memory;
    size_t size;
    size_t used;
    uint64_t changed_at; /* when it was refused, or last became empty */
    struct segment *prev, *next;
    bool is_taken[]; /* for each page */
};

struct arena {
    struct device *device;
    struct ibv_pd *pd;
    bool is_shared;
    int node;
    struct lock lock; /* guards the segments */
    struct segment *segments;
    unsigned links;           /* the worker's: those that use the device */
    uint64_t unused_since;    /* the worker's */
    _Atomic unsigned holders; /* of the memory, which outlives that; the device is one */
    struct job review;
    struct task timer;
    struct task closed;
};

/* On the worker thread: finds or makes the arena for a link, and leaves it when that has ended. */
enum reason arena_join(struct device *device, struct arena **arena);
void arena_leave(struct arena *arena);

/* On the worker thread: registers what is new, and gives back what is not needed. */
void arena_review(struct arena *arena);

/* On the worker thread, when the device has gone. */
void arena_abandon(struct device *device);

/* On the service thread, after arena_leave, once the link has freed all of its memory. */
void arena_release(struct arena *arena);

/* Any thread. Memory that is `lent` must leave room for the queues of new links. */
enum reason arena_allocate(struct arena *arena, const struct slab *slab, struct segment **segment,
                           char **memory);
void arena_free(struct arena *arena, struct segment *segment, const char *memory, size_t size);
