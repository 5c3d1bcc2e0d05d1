/*
 * The bytes that a sender has accepted and the reader has not yet credited, in a chain of chunks
 * that grows under load and shrinks when idle. On shm the chunks are the reader's window; on RDMA
 * they are what is posted. Either way, they are what a hand-back replays.
 *
 * One chunk is its own for life, and the rest are borrowed. Where borrowing pins memory, light
 * traffic needs no second chunk: the one chunk *wraps*, and is the last of the chain as well as the
 * first.
 *
 *              first_chunk           first_chunk + 1
 *          |. . . . . . . xxxx|xxxxx . . . . :    |      x: not yet credited
 *                         ^ credited         ^ room
 *
 * Changed under the socket's lock. The atomic fields may be read without it, and so may the chunks
 * that hold uncredited bytes.
 */
#pragma once

#include "memory/pool.h"
#include "protocol/limits.h"

#define SMALL_BACKLOG (128 * KIB)

enum { BACKLOG_SLOTS = WINDOW_MAX / CHUNK_SIZE };

struct backlog {
    _Atomic uint64_t end;   /* the offset after the last byte accepted */
    uint64_t room;          /* the offset at which the chunks end */
    _Atomic uint64_t limit; /* `capacity`, or less while the pool has no more to give */
    _Atomic bool is_short;  /* whether there is a `shortage` */
    bool small_buffer;      /* the program has asked for a small send buffer */
    enum reason shortage;   /* why it cannot grow */
    uint64_t first_chunk;   /* the chunks held are those numbered from here ... */
    uint64_t next_chunk;    /* ... up to here */
    uint64_t capacity;
    uint64_t peer_limit; /* less than that while the reader cannot get a full window */
    uint64_t borrowed;
    uint64_t unwrapped_at; /* writes before this may come from the first chunk's memory */
    struct pool *pool;
    int node; /* the sender's, even when the service thread borrows on its behalf */
    struct buffer own;
    bool own_is_spare; /* it is not in the chain */
    const struct buffer *_Atomic chunks[BACKLOG_SLOTS];
};

enum reason backlog_init(struct backlog *backlog, struct pool *pool, int node);
void backlog_destroy(struct backlog *backlog);

/*
 * Moves `room` on. It reuses what `credited` has passed if it can. A chunk that wraps may move,
 * with the bytes put in it so far.
 */
bool backlog_extend(struct backlog *backlog, uint64_t credited, uint64_t wanted);

/* Returns the credited chunks to the pool. */
void backlog_trim(struct backlog *backlog, uint64_t credited);

/* Lets it try to grow again. */
void backlog_forget_shortage(struct backlog *backlog);

/*
 * Lets it fill a window of this size, or the usual one if that is larger and the window `may_grow`.
 * An exit can deliver to a reader that has stopped only what its window and TCP's buffers take.
 */
void backlog_fit_window(struct backlog *backlog, uint64_t window, bool may_grow);

/* Moves an only chunk that is borrowed, and that nobody is reading, to the backlog's own. */
void backlog_move_home(struct backlog *backlog);

/* Without the socket's lock, call it once for each use: a chunk that wraps may be replaced. */
INLINE const struct buffer *backlog_chunk(const struct backlog *backlog, uint64_t offset)
{
    /* Pairs with the store of a replacement, which has the bytes by then. */
    return load_acquire(&backlog->chunks[offset / CHUNK_SIZE % BACKLOG_SLOTS]);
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
    return backlog->borrowed + (backlog->own_is_spare ? 0 : CHUNK_SIZE);
}

INLINE uint64_t backlog_most(const struct backlog *backlog)
{
    return min_u64(backlog->small_buffer ? SMALL_BACKLOG : backlog->capacity, backlog->peer_limit);
}

/*
 * The credit at which the socket is writable: as on TCP, when a third of the buffer is free. It is
 * always a chunk boundary, so a reader need only look for a waiting writer when it passes one.
 */
INLINE uint64_t backlog_writable_at(const struct backlog *backlog)
{
    uint64_t end = load_relaxed(&backlog->end);
    /* If credit arrives as the limit rises, one of the two threads must see both. */
    uint64_t limit = atomic_load(&backlog->limit);
    uint64_t may_stay = max_u64(limit - limit / 3, CHUNK_SIZE) / CHUNK_SIZE * CHUNK_SIZE;

    if (end < may_stay)
        return 0;
    return (end - may_stay) / CHUNK_SIZE * CHUNK_SIZE + CHUNK_SIZE;
}
