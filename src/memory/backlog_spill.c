/*
 * TCP takes a modest write whole, so a send must not fall short only because a slab is still being
 * registered. Bytes past `room` wait in ordinary memory, the spill, until chunks can absorb them.
 */
#include <string.h>

#include "memory/backlog.h"
#include "memory/heap.h"

static char *spilled_at(const struct backlog *backlog, uint64_t offset)
{
    return backlog->spill + offset % SPILL_SIZE;
}

static char *spill(struct backlog *backlog, uint64_t offset, uint64_t credited, size_t *length)
{
    uint64_t most = backlog_most(backlog);
    uint64_t bound = min_u64(backlog->room + SPILL_SIZE, credited / CHUNK_SIZE * CHUNK_SIZE + most);

    if (!backlog->spill && offset < bound)
        backlog->spill = heap_alloc(SPILL_SIZE);
    if (!backlog->spill)
        return NULL;
    /* Before the store of `end` that covers these bytes, which orders it. */
    store_relaxed(&backlog->spilled_from, backlog->room);
    store_relaxed(&backlog->limit, offset < bound
                                       ? backlog->capacity
                                       : min_u64(backlog_held(backlog) + SPILL_SIZE, most));
    *length = chunk_run(offset, bound);
    return offset < bound ? spilled_at(backlog, offset) : NULL;
}

char *backlog_reserve(struct backlog *backlog, uint64_t skip, uint64_t credited, uint64_t wanted,
                      size_t *length)
{
    uint64_t offset = load_relaxed(&backlog->end) + skip;

    store_relaxed(&backlog->resumed, false);
    if (unlikely(backlog->spill) && !skip)
        backlog_absorb(backlog, credited);
    if (offset < backlog->room || (!backlog->spill && backlog_extend(backlog, credited, wanted))) {
        *length = chunk_run(offset, backlog->room);
        return backlog_at(backlog, offset);
    }
    return backlog->shortage == REASON_PENDING ? spill(backlog, offset, credited, length) : NULL;
}

void backlog_absorb(struct backlog *backlog, uint64_t credited)
{
    uint64_t end = load_relaxed(&backlog->end);

    while (backlog->room < end) {
        uint64_t from = backlog->room;

        if (!backlog_extend(backlog, credited, end - from)) {
            if (backlog->shortage == REASON_PENDING)
                spill(backlog, end, credited, &(size_t){0}); /* it says whether a send can go on */
            return;
        }
        memcpy(backlog_at(backlog, from), spilled_at(backlog, from),
               min_u64(backlog->room, end) - from);
        store_release(&backlog->spilled_from, backlog->room); /* pairs with backlog_ready */
    }
    store_release(&backlog->spilled_from, UINT64_MAX);
    heap_free(backlog->spill, SPILL_SIZE);
    backlog->spill = NULL;
}

const char *backlog_read(const struct backlog *backlog, uint64_t offset, uint64_t end,
                         size_t *length)
{
    bool spilled = offset >= backlog->room;

    *length = chunk_run(offset, spilled ? end : min_u64(end, backlog->room));
    return spilled ? spilled_at(backlog, offset) : backlog_at(backlog, offset);
}
