/*
 * A link's pool, whose slabs are cut from an arena. In a shared arena, a memory window shows a slab
 * with rings to this link's peer alone. The worker thread makes and ends windows, and the service
 * thread binds them.
 *
 * A device whose acknowledgement is lost reads a write's bytes again, even after the reader has
 * credited them. So a slab goes back to the arena only when the link's writes have completed.
 */
#pragma once

#include "memory/pool.h"
#include "transport/verbs/arena.h"

struct queue_pair;

enum exposure { HIDDEN, WINDOW_WANTED, WINDOW_MADE, WINDOW_BINDING, EXPOSED };
enum extent_use { EXTENT_IN_POOL, EXTENT_RETIRED, EXTENT_DRAINING, EXTENT_UNUSED };

/* The memory of one slab. The pool's lock guards it. */
struct extent {
    struct segment *segment;
    char *memory;
    size_t size;
    enum extent_use use;
    enum exposure exposure;
    struct ibv_mw *window;
    uint32_t key;
    uint64_t request; /* while it is binding or draining, the one that must complete */
    struct extent *prev, *next;
};

struct link_memory {
    struct pool pool;
    struct arena *arena; /* or NULL */
    struct queue_pair *pair;
    struct extent *extents;
    struct task *on_ready; /* memory that was pending may be ready */
    bool has_left;         /* the worker's */
    struct job job;
    struct task task;
};

/* On the worker thread. */
enum reason link_memory_open(struct link_memory *memory, struct device *device,
                             struct queue_pair *pair, struct task *on_ready);

/* On the worker thread, once the queue pair has stopped. Each of these may be repeated. */
void link_memory_end_windows(struct link_memory *memory); /* before the queue pair goes ... */
void link_memory_leave(struct link_memory *memory);       /* ... and after it */
void link_memory_close(struct link_memory *memory);       /* on the service thread */

/* Any thread. After REASON_PENDING, `on_ready` runs. */
enum reason link_memory_expose(struct link_memory *memory, const struct buffer *buffer,
                               uint32_t *key);
COLD enum reason link_memory_await(struct link_memory *memory, const struct segment *segment);

INLINE const struct segment *buffer_segment(const struct buffer *buffer)
{
    return ((const struct extent *)buffer->slab->source_data)->segment;
}
