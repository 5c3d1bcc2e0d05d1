/*
 * Buffers for one peer process or link, cut from slabs that are exposed to that peer alone. Any
 * thread may get and put; the service thread finds the slabs that stay empty, and has them freed.
 *
 * What a connection keeps for life and what it borrows under load come from different slabs. So
 * after a burst every borrowed slab empties, whichever connections were opened meanwhile.
 */
#pragma once

#include "runtime/lock.h"
#include "runtime/service.h"

/* Buffer sizes are powers of two, from this up to WINDOW_MAX. */
#define BUFFER_MIN KIB

/* Only a slab for one larger buffer is larger. */
#define SLAB_MAX MIB

enum { BUFFER_SIZES = 13 };

struct buffer {
    char *data;
    struct slab *slab;
};

struct slab {
    char *memory;
    size_t size;
    size_t buffer_size;
    int node;
    uint64_t free; /* a bit for each buffer */
    bool lent;
    bool reserve; /* the first kept slab of its class stays, ready for the next connection */
    bool idle;    /* it was empty at the last sweep too */
    struct slab *prev, *next;

    /* Filled in by the pool's source. */
    uint64_t address; /* by which the peer knows `memory` */
    void *source_data;

    struct buffer buffers[];
};

struct pool;

/* Where slabs come from. These run under the pool's lock, so they must not wait for a device. */
struct slab_source {
    enum reason (*create)(struct pool *pool, struct slab *slab);
    void (*destroy)(struct pool *pool, struct slab *slab);
    bool pins; /* its slabs count as locked memory */
};

/* The slabs of one buffer size, either kept or lent. */
struct size_class {
    struct slab *slabs; /* those with a free buffer come first */
    uint64_t bytes;
};

struct pool {
    struct lock lock;
    const struct slab_source *source;
    int node;                                    /* NODE_ANY: that of the thread that asks */
    struct size_class classes[2 * BUFFER_SIZES]; /* the kept ones, and then the lent */
    struct task sweep;
};

void pool_init(struct pool *pool, const struct slab_source *source, int node);

/* On the service thread. */
void pool_destroy(struct pool *pool);

/* A buffer to keep. `near` is the node of the thread that will fill it. */
enum reason pool_get(struct pool *pool, size_t size, int near, struct buffer *buffer);

/* Clears `buffer`. Putting a cleared one does nothing. */
void pool_put(struct pool *pool, struct buffer *buffer);

/*
 * The same for a buffer that is needed only under load, and that budget.h may refuse. `held` is
 * what the borrower has borrowed besides this one. A new slab is made to hold `wanted` bytes.
 */
enum reason pool_borrow(struct pool *pool, size_t size, int near, uint64_t held, uint64_t wanted,
                        struct buffer *buffer);

INLINE uint64_t buffer_address(const struct buffer *buffer)
{
    return buffer->slab->address + (uint64_t)(buffer->data - buffer->slab->memory);
}

INLINE size_t buffer_size(const struct buffer *buffer)
{
    return buffer->slab ? buffer->slab->buffer_size : 0;
}

INLINE bool buffer_is_lent(const struct buffer *buffer)
{
    return buffer->slab && buffer->slab->lent;
}

INLINE size_t buffer_index(const struct buffer *buffer)
{
    return (size_t)(buffer->data - buffer->slab->memory) / buffer->slab->buffer_size;
}
