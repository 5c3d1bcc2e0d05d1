#include "memory/backlog.h"

#include <string.h>

#include "memory/placement.h"
#include "runtime/thread.h"

/* A backlog that needs a slab expects to grow to this many times its size. */
enum { GROWTH = 4 };

static const struct buffer *chunk_at(const struct backlog *backlog, uint64_t chunk)
{
    return backlog_chunk(backlog, chunk * CHUNK_SIZE);
}

static void set_chunk(struct backlog *backlog, uint64_t chunk, const struct buffer *buffer)
{
    store_release(&backlog->chunks[chunk % BACKLOG_SLOTS], buffer); /* pairs with backlog_chunk */
}

static void append(struct backlog *backlog, const struct buffer *buffer)
{
    set_chunk(backlog, backlog->next_chunk++, buffer);
    backlog->room = backlog->next_chunk * CHUNK_SIZE;
}

static bool wraps(const struct backlog *backlog)
{
    return backlog->room < backlog->next_chunk * CHUNK_SIZE;
}

static bool first_is_credited(const struct backlog *backlog, uint64_t credited)
{
    return backlog->first_chunk < min_u64(credited / CHUNK_SIZE, backlog->next_chunk) &&
           credited >= backlog->unwrapped_at;
}

static void release(struct backlog *backlog, struct buffer chunk)
{
    if (!buffer_is_lent(&chunk)) {
        backlog->own_is_spare = true;
        return;
    }
    backlog->borrowed -= CHUNK_SIZE;
    pool_put(backlog->pool, &chunk);
}

static void drop_first(struct backlog *backlog)
{
    if (wraps(backlog))
        backlog->room = backlog->next_chunk * CHUNK_SIZE;
    else
        release(backlog, *chunk_at(backlog, backlog->first_chunk));
    backlog->first_chunk++;
}

static void set_shortage(struct backlog *backlog, enum reason shortage)
{
    backlog->shortage = shortage;
    store_relaxed(&backlog->is_short, shortage != REASON_NONE);
    atomic_store(&backlog->limit, shortage ? backlog_held(backlog) : backlog->capacity);
}

/* NULL if there is none to be had. */
static const struct buffer *another_chunk(struct backlog *backlog, uint64_t wanted)
{
    uint64_t held = backlog_held(backlog);
    uint64_t most = backlog_most(backlog);
    enum reason shortage = backlog->small_buffer ? REASON_OPTION : REASON_PEER;
    struct buffer chunk = {0};

    if (held >= backlog->capacity)
        return NULL;
    if (backlog->own_is_spare && held < most) {
        backlog->own_is_spare = false;
        return &backlog->own;
    }

    if (!thread.internal)
        backlog->node = placement_current_node();
    if (held < most)
        shortage = pool_borrow(backlog->pool, CHUNK_SIZE, backlog->node, backlog->borrowed,
                               min_u64(max_u64(wanted, GROWTH * held), most - held), &chunk);
    if (shortage || backlog->shortage)
        set_shortage(backlog, shortage);
    if (shortage)
        return NULL;
    backlog->borrowed += CHUNK_SIZE;
    return &chunk.slab->buffers[buffer_index(&chunk)];
}

/* The last chunk has caught up with the first, so it needs memory of its own after all. */
static bool unwrap(struct backlog *backlog, uint64_t wanted)
{
    const struct buffer *chunk = another_chunk(backlog, wanted);

    if (!chunk)
        return false;
    memcpy(chunk->data, backlog->own.data, backlog->room % CHUNK_SIZE);
    backlog->unwrapped_at = min_u64(load_relaxed(&backlog->end), backlog->room);
    backlog->next_chunk--;
    append(backlog, chunk);
    return true;
}

static bool extend_wrapped(struct backlog *backlog, uint64_t credited, uint64_t wanted)
{
    if (first_is_credited(backlog, credited))
        drop_first(backlog);
    else if (credited + CHUNK_SIZE > backlog->room)
        backlog->room = credited + CHUNK_SIZE;
    else
        return unwrap(backlog, wanted);
    return true;
}

enum reason backlog_init(struct backlog *backlog, struct pool *pool, int node)
{
    enum reason reason = pool_get(pool, CHUNK_SIZE, node, &backlog->own);

    backlog->pool = pool;
    backlog->node = node;
    backlog_fit_window(backlog, WINDOW_USUAL, true);
    if (!reason)
        append(backlog, &backlog->own);
    return reason;
}

void backlog_destroy(struct backlog *backlog)
{
    while (backlog->first_chunk < backlog->next_chunk)
        drop_first(backlog);
    pool_put(backlog->pool, &backlog->own);
}

bool backlog_extend(struct backlog *backlog, uint64_t credited, uint64_t wanted)
{
    if (wraps(backlog))
        return extend_wrapped(backlog, credited, wanted);

    bool light = backlog->pool->source->pins && backlog->room - credited + wanted <= CHUNK_SIZE / 2;
    while (first_is_credited(backlog, credited) &&
           (light || backlog_held(backlog) > backlog_most(backlog)))
        drop_first(backlog);
    if (first_is_credited(backlog, credited)) {
        append(backlog, chunk_at(backlog, backlog->first_chunk++));
    } else if (light && !backlog->borrowed && !backlog->own_is_spare) {
        append(backlog, &backlog->own);
        backlog->room = credited + CHUNK_SIZE;
    } else {
        const struct buffer *chunk = another_chunk(backlog, wanted);

        if (!chunk)
            return false;
        append(backlog, chunk);
    }
    return true;
}

void backlog_trim(struct backlog *backlog, uint64_t credited)
{
    while (backlog_held(backlog) > CHUNK_SIZE && first_is_credited(backlog, credited))
        drop_first(backlog);
}

void backlog_forget_shortage(struct backlog *backlog)
{
    set_shortage(backlog, REASON_NONE);
}

void backlog_fit_window(struct backlog *backlog, uint64_t window, bool may_grow)
{
    backlog->peer_limit = may_grow ? UINT64_MAX : window / CHUNK_SIZE * CHUNK_SIZE + SMALL_BACKLOG;
    backlog->capacity = min_u64(max_u64(window, WINDOW_USUAL) + CHUNK_SIZE, BACKLOG_MAX);
    if (!backlog->shortage || load_relaxed(&backlog->limit) > backlog->capacity)
        atomic_store(&backlog->limit, backlog->capacity);
}

void backlog_move_home(struct backlog *backlog)
{
    struct buffer borrowed = *chunk_at(backlog, backlog->first_chunk);

    memcpy(backlog->own.data, borrowed.data, CHUNK_SIZE);
    set_chunk(backlog, backlog->first_chunk, &backlog->own);
    backlog->own_is_spare = false;
    release(backlog, borrowed);
}
