/*
 * Buffers for one peer process, cut from slabs that are exposed to that peer alone. Any thread may
 * get and put; the service thread frees the slabs that stay empty.
 */
#pragma once

#include "base/service.h"

/* Buffer sizes are powers of two in this range. */
#define BUFFER_MIN KIB
#define SLAB_MAX MIB

enum { SIZE_CLASSES = 11 };

struct slab {
    char *memory;
    size_t size;
    size_t buffer_size;
    int node;
    uint64_t free; /* a bit for each buffer */
    uint64_t age;  /* 0 for the first of its class, and rising */
    bool idle;     /* it was empty at the last sweep too */
    struct slab *prev, *next;

    /* Filled in by the pool's source. */
    uint64_t address; /* by which the peer knows `memory` */
    uint32_t local_key;
    uint32_t remote_key;
    void *registration;
};

struct buffer {
    char *data;
    struct slab *slab;
};

struct pool;

/* Where slabs come from. Called under the pool's lock. */
struct slab_source {
    enum reason (*create)(struct pool *pool, struct slab *slab);
    void (*destroy)(struct pool *pool, struct slab *slab);
};

struct pool {
    struct lock lock;
    const struct slab_source *source;
    int node;                         /* NODE_ANY: that of the thread that asks */
    struct slab *slabs[SIZE_CLASSES]; /* those with a free buffer come first */
    uint64_t bytes[SIZE_CLASSES];
    uint64_t slabs_made[SIZE_CLASSES];
    struct task sweep;
};

void pool_init(struct pool *pool, const struct slab_source *source, int node);
void pool_destroy(struct pool *pool);

/* `near` is the node of the thread that will fill the buffer. */
enum reason pool_get(struct pool *pool, size_t size, int near, struct buffer *buffer);

/* A buffer like `old` in an older slab, so that young slabs can empty. False if there is none. */
bool pool_get_older(struct pool *pool, const struct buffer *old, struct buffer *buffer);

/* Clears `buffer`. Putting a cleared one does nothing. */
void pool_put(struct pool *pool, struct buffer *buffer);

/* For a source: gives the slab memory of this process's own, which a forked child does not get. */
enum reason pool_map_private(struct slab *slab);
void pool_unmap_private(struct pool *pool, struct slab *slab);

void pool_each_slab(struct pool *pool, void (*visit)(struct slab *slab));

INLINE uint64_t buffer_address(const struct buffer *buffer)
{
    return buffer->slab->address + (uint64_t)(buffer->data - buffer->slab->memory);
}

INLINE size_t buffer_size(const struct buffer *buffer)
{
    return buffer->slab ? buffer->slab->buffer_size : 0;
}
