#include "pool/backlog.h"

#include <string.h>

#include "pool/placement.h"

static struct buffer *slot(struct backlog *backlog, uint64_t chunk)
{
    return &backlog->chunks[chunk % BACKLOG_SLOTS];
}

static bool oldest_is_credited(const struct backlog *backlog, uint64_t credited)
{
    return backlog->first_chunk < min_u64(credited / CHUNK_SIZE, backlog->next_chunk);
}

enum reason backlog_init(struct backlog *backlog, struct pool *pool, int node)
{
    enum reason reason = pool_get(pool, CHUNK_SIZE, node, slot(backlog, 0));

    backlog->pool = pool;
    backlog->limit = BACKLOG_MAX;
    backlog->next_chunk = reason ? 0 : 1;
    return reason;
}

void backlog_destroy(struct backlog *backlog)
{
    while (backlog->first_chunk < backlog->next_chunk)
        pool_put(backlog->pool, slot(backlog, backlog->first_chunk++));
}

bool backlog_extend(struct backlog *backlog, uint64_t credited)
{
    struct buffer *next = slot(backlog, backlog->next_chunk);

    if (oldest_is_credited(backlog, credited)) {
        *next = *slot(backlog, backlog->first_chunk++);
    } else if (backlog_held(backlog) >= load_relaxed(&backlog->limit)) {
        return false;
    } else {
        backlog->shortage =
            backlog->modest && backlog_held(backlog) >= MODEST_BACKLOG
                ? REASON_OPTION
                : pool_get(backlog->pool, CHUNK_SIZE, placement_current_node(), next);
        if (backlog->shortage) {
            store_relaxed(&backlog->limit, backlog_held(backlog));
            return false;
        }
    }
    backlog->next_chunk++;
    return true;
}

void backlog_trim(struct backlog *backlog, uint64_t credited)
{
    while (backlog_held(backlog) > CHUNK_SIZE && oldest_is_credited(backlog, credited))
        pool_put(backlog->pool, slot(backlog, backlog->first_chunk++));
    backlog->shortage = REASON_NONE;
    store_relaxed(&backlog->limit, BACKLOG_MAX);
}

bool backlog_move(struct backlog *backlog)
{
    struct buffer *chunk = slot(backlog, backlog->first_chunk);
    struct buffer old = *chunk;

    if (!pool_get_older(backlog->pool, &old, chunk))
        return false;
    memcpy(chunk->data, old.data, CHUNK_SIZE);
    pool_put(backlog->pool, &old);
    return true;
}
