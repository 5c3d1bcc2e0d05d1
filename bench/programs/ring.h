/*
 * A bare ring between one writer and one reader: a copy in, a copy out, and spinning. It has no
 * socket semantics, never sleeps and trusts the other side, so it shows what the machine can do.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { LINE_PAIR = 128 }; /* processors fetch cache lines two at a time */

struct ring_shape {
    bool stamped;    /* fixed slots, each ending in a stamp; otherwise bytes and a write index */
    size_t capacity; /* a power of two */
    size_t chunk;    /* published at a time, so that the two copies of a large message overlap */
    unsigned pauses; /* between looks: a patient reader leaves the writer its cache lines */
};

struct ring {
    alignas(LINE_PAIR) _Atomic uint64_t written;
    alignas(LINE_PAIR) _Atomic uint64_t consumed;
    alignas(4096) char bytes[];
};

/* One side's private view. It looks at the other side's index only when it has run out. */
struct ring_end {
    struct ring *ring;
    struct ring_shape shape;
    uint64_t position;
    uint64_t limit;
    uint64_t published;
};

static inline size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline void ring_pause(const struct ring_end *end)
{
    for (unsigned i = 0; i < end->shape.pauses; i++) {
#if defined(__x86_64__)
        __builtin_ia32_pause();
#elif defined(__aarch64__)
        __asm__ volatile("yield");
#endif
    }
}

static inline size_t ring_offset(const struct ring_end *end)
{
    return end->position & (end->shape.capacity - 1);
}

static inline void ring_await_room(struct ring_end *end, size_t size)
{
    while (end->position + size > end->limit) {
        /* Pairs with the release in ring_consume. */
        end->limit =
            atomic_load_explicit(&end->ring->consumed, memory_order_acquire) + end->shape.capacity;
        if (end->position + size > end->limit)
            ring_pause(end);
    }
}

static inline void ring_consume(struct ring_end *end, size_t size)
{
    end->position += size;
    if (end->position - end->published >= end->shape.capacity / 8) {
        end->published = end->position;
        atomic_store_explicit(&end->ring->consumed, end->position, memory_order_release);
    }
}

/*
 * A stamp shares its cache line with the data, which saves the reader the miss on an index. The
 * messages are zeros, so old data never looks like a stamp.
 */
static inline size_t slot_size(size_t size)
{
    return (size + sizeof(uint64_t) + 63) & ~(size_t)63;
}

static inline _Atomic uint64_t *slot_stamp(const struct ring_end *end, size_t slot)
{
    return (_Atomic uint64_t *)(end->ring->bytes + ring_offset(end) + slot) - 1;
}

/* A slot may overhang the ring's end: the mapping has a chunk and a page to spare. */
static inline size_t ring_put_slot(struct ring_end *end, const char *from, size_t size)
{
    size_t slot = slot_size(size);

    ring_await_room(end, slot);
    memcpy(end->ring->bytes + ring_offset(end), from, size);
    atomic_store_explicit(slot_stamp(end, slot), end->position + 1, memory_order_release);
    end->position += slot;
    return size;
}

static inline size_t ring_take_slot(struct ring_end *end, char *to, size_t size)
{
    const char *from = end->ring->bytes + ring_offset(end);
    size_t slot = slot_size(size);

    /* Pairs with the release in ring_put_slot. */
    while (atomic_load_explicit(slot_stamp(end, slot), memory_order_acquire) != end->position + 1) {
        __builtin_prefetch(from);
        ring_pause(end);
    }
    memcpy(to, from, size);
    ring_consume(end, slot);
    return size;
}

static inline size_t ring_put_bytes(struct ring_end *end, const char *from, size_t size)
{
    size = smaller(size, end->shape.capacity - ring_offset(end));
    ring_await_room(end, size);
    memcpy(end->ring->bytes + ring_offset(end), from, size);
    end->position += size;
    atomic_store_explicit(&end->ring->written, end->position, memory_order_release);
    return size;
}

static inline size_t ring_take_bytes(struct ring_end *end, char *to, size_t size)
{
    const char *from = end->ring->bytes + ring_offset(end);

    while (end->position == end->limit) {
        ring_pause(end);
        __builtin_prefetch(from);
        /* Pairs with the release in ring_put_bytes. */
        end->limit = atomic_load_explicit(&end->ring->written, memory_order_acquire);
    }
    size =
        smaller(smaller(size, end->limit - end->position), end->shape.capacity - ring_offset(end));
    memcpy(to, from, size);
    ring_consume(end, size);
    return size;
}

static inline void ring_write(struct ring_end *end, const char *from, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t part = smaller(size - done, end->shape.chunk);

        done += end->shape.stamped ? ring_put_slot(end, from + done, part)
                                   : ring_put_bytes(end, from + done, part);
    }
}

/* A stamped ring must be read in the sizes that were written. */
static inline void ring_read(struct ring_end *end, char *to, size_t size)
{
    for (size_t done = 0; done < size;) {
        size_t part = smaller(size - done, end->shape.chunk);

        done += end->shape.stamped ? ring_take_slot(end, to + done, part)
                                   : ring_take_bytes(end, to + done, part);
    }
}
