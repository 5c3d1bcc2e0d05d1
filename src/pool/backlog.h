/*
 * The bytes that a sender has accepted and the reader has not yet credited, in a chain of chunks
 * that grows under load and shrinks when idle. On shm the chunks are the reader's window; on RDMA
 * they are what is posted. Either way, they are what a hand-back replays.
 *
 * Changed under the socket's lock. `end` and `limit` may be read without it, and so may the chunks
 * that hold uncredited bytes.
 */
#pragma once

#include "pool/pool.h"

#define CHUNK_SIZE (16 * KIB)
#define WINDOW_MAX MIB

/* One chunk more than WINDOW_MAX, because the oldest may be partly credited. */
#define BACKLOG_MAX (WINDOW_MAX + CHUNK_SIZE)

#define MODEST_BACKLOG (128 * KIB)

enum { BACKLOG_SLOTS = 128 };

struct backlog {
    struct pool *pool;
    _Atomic uint64_t end;   /* the offset after the last byte accepted */
    _Atomic uint64_t limit; /* BACKLOG_MAX, or less while the pool has no more to give */
    bool modest;            /* the program has asked for a small send buffer */
    enum reason shortage;   /* why it is less */
    uint64_t first_chunk;   /* the chunks held are those numbered from here ... */
    uint64_t next_chunk;    /* ... up to here */
    struct buffer chunks[BACKLOG_SLOTS];
};

enum reason backlog_init(struct backlog *backlog, struct pool *pool, int node);
void backlog_destroy(struct backlog *backlog);

/* Adds a chunk after the last, reusing one that `credited` has passed if it can. */
bool backlog_extend(struct backlog *backlog, uint64_t credited);

/* Returns the credited chunks to the pool, all but one, and lets the backlog try to grow again. */
void backlog_trim(struct backlog *backlog, uint64_t credited);

/* Moves an only chunk, which nobody is reading, out of a slab that load has left behind. */
bool backlog_move(struct backlog *backlog);

INLINE const struct buffer *backlog_chunk(const struct backlog *backlog, uint64_t offset)
{
    return &backlog->chunks[offset / CHUNK_SIZE % BACKLOG_SLOTS];
}

INLINE char *backlog_at(const struct backlog *backlog, uint64_t offset)
{
    return backlog_chunk(backlog, offset)->data + offset % CHUNK_SIZE;
}

/* How many bytes from `offset` lie together in memory, up to `end`. */
INLINE size_t chunk_run(uint64_t offset, uint64_t end)
{
    return min_u64(CHUNK_SIZE - offset % CHUNK_SIZE, end - offset);
}

INLINE uint64_t backlog_held(const struct backlog *backlog)
{
    return (backlog->next_chunk - backlog->first_chunk) * CHUNK_SIZE;
}

/*
 * The credit at which the socket is writable: as on TCP, when a third of the buffer is free. It is
 * always a chunk boundary, so a reader need only look for a waiting writer when it passes one.
 */
INLINE uint64_t backlog_writable_at(const struct backlog *backlog)
{
    uint64_t end = load_relaxed(&backlog->end);
    uint64_t limit = load_relaxed(&backlog->limit);
    uint64_t may_stay = max_u64(limit - limit / 3, CHUNK_SIZE) / CHUNK_SIZE * CHUNK_SIZE;

    if (end < may_stay)
        return 0;
    return (end - may_stay) / CHUNK_SIZE * CHUNK_SIZE + CHUNK_SIZE;
}
