#include "pool/pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/containers.h"
#include "base/counters.h"
#include "base/real.h"
#include "base/settings.h"
#include "pool/placement.h"

enum { BUFFERS_IN_FIRST_SLAB = 16, BUFFERS_PER_SLAB_MAX = 64 };

#define FIRST_SLAB_MAX (256 * KIB)

static PER_PROCESS _Atomic uint64_t bytes_in_all_pools;

static unsigned class_of(size_t size)
{
    return (unsigned)__builtin_ctzll(size / BUFFER_MIN);
}

static uint64_t all_buffers(const struct slab *slab)
{
    return UINT64_MAX >> (BUFFERS_PER_SLAB_MAX - slab->size / slab->buffer_size);
}

static enum reason fill_slab(struct pool *pool, struct slab *slab)
{
    enum reason reason = REASON_POOL_FULL;

    if (atomic_fetch_add(&bytes_in_all_pools, slab->size) + slab->size <= settings.pool_max)
        reason = pool->source->create(pool, slab);
    if (reason)
        atomic_fetch_sub(&bytes_in_all_pools, slab->size);
    return reason;
}

/* Each slab doubles its class, but leaves most of a small SHUNT_POOL_MAX to the other classes. */
static size_t next_slab_size(const struct pool *pool, size_t size)
{
    uint64_t first = min_u64(size * BUFFERS_IN_FIRST_SLAB, FIRST_SLAB_MAX);
    uint64_t wanted = max_u64(first, round_up_to_power_of_two(pool->bytes[class_of(size)]));

    wanted = min_u64(wanted, round_up_to_power_of_two(settings.pool_max / 16));
    return min_u64(wanted, min_u64(size * BUFFERS_PER_SLAB_MAX, SLAB_MAX));
}

static enum reason add_slab(struct pool *pool, size_t size, int node)
{
    size_t smallest = max_u64(size, (size_t)getpagesize());
    struct slab *slab = heap_new(struct slab);

    if (!slab)
        return REASON_NO_RESOURCES;
    *slab = (struct slab){
        .size = max_u64(next_slab_size(pool, size), smallest), .buffer_size = size, .node = node};

    enum reason reason = fill_slab(pool, slab);
    if (reason && slab->size > smallest) {
        slab->size = smallest;
        reason = fill_slab(pool, slab);
    }
    if (reason) {
        heap_delete(slab);
        return reason;
    }
    slab->free = all_buffers(slab);
    slab->age = pool->slabs_made[class_of(size)]++;
    DL_PREPEND(pool->slabs[class_of(size)], slab);
    pool->bytes[class_of(size)] += slab->size;
    counter_add(pool_bytes, slab->size);
    return REASON_NONE;
}

static void remove_slab(struct pool *pool, struct slab *slab)
{
    DL_DELETE(pool->slabs[class_of(slab->buffer_size)], slab);
    pool->bytes[class_of(slab->buffer_size)] -= slab->size;
    pool->source->destroy(pool, slab);
    atomic_fetch_sub(&bytes_in_all_pools, slab->size);
    counter_add(pool_bytes, -slab->size);
    heap_delete(slab);
}

static struct slab *slab_with_room(const struct pool *pool, size_t size, int node)
{
    for (struct slab *slab = pool->slabs[class_of(size)]; slab && slab->free; slab = slab->next)
        if (node == NODE_ANY || slab->node == node)
            return slab;
    return NULL;
}

static struct buffer take_buffer(struct pool *pool, struct slab *slab)
{
    size_t size = slab->buffer_size;
    struct buffer buffer = {slab->memory + (size_t)__builtin_ctzll(slab->free) * size, slab};

    slab->free &= slab->free - 1;
    slab->idle = false;
    if (!slab->free && slab->next) {
        DL_DELETE(pool->slabs[class_of(size)], slab);
        DL_APPEND(pool->slabs[class_of(size)], slab);
    }
    return buffer;
}

enum reason pool_get(struct pool *pool, size_t size, int near, struct buffer *buffer)
{
    int node = pool->node == NODE_ANY ? near : pool->node;
    enum reason reason = REASON_NONE;

    lock_take(&pool->lock);
    struct slab *slab = slab_with_room(pool, size, node);
    if (!slab) {
        reason = add_slab(pool, size, node);
        slab = slab_with_room(pool, size, NODE_ANY);
    }
    if (slab)
        *buffer = take_buffer(pool, slab);
    lock_release(&pool->lock);
    return slab ? REASON_NONE : reason;
}

bool pool_get_older(struct pool *pool, const struct buffer *old, struct buffer *buffer)
{
    struct slab *oldest = old->slab;

    lock_take(&pool->lock);
    for (struct slab *slab = pool->slabs[class_of(oldest->buffer_size)]; slab && slab->free;
         slab = slab->next)
        if (slab->age < oldest->age && slab->node == oldest->node)
            oldest = slab;
    if (oldest != old->slab)
        *buffer = take_buffer(pool, oldest);
    lock_release(&pool->lock);
    return oldest != old->slab;
}

void pool_put(struct pool *pool, struct buffer *buffer)
{
    struct slab *slab = buffer->slab;

    if (!slab)
        return;
    lock_take(&pool->lock);
    if (!slab->free) {
        DL_DELETE(pool->slabs[class_of(slab->buffer_size)], slab);
        DL_PREPEND(pool->slabs[class_of(slab->buffer_size)], slab);
    }
    slab->free |= UINT64_C(1) << (size_t)(buffer->data - slab->memory) / slab->buffer_size;
    if (slab->free == all_buffers(slab))
        task_schedule(&pool->sweep, DELAY_250_MS);
    lock_release(&pool->lock);
    *buffer = (struct buffer){0};
}

/* The first slab of a class that every connection uses stays, ready for the next connection. */
static bool is_reserve(const struct slab *slab)
{
    return slab->age == 0 && slab->buffer_size <= 16 * KIB;
}

static void sweep(struct task *task)
{
    struct pool *pool = CONTAINER_OF(task, struct pool, sweep);

    lock_take(&pool->lock);
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++) {
        struct slab *slab = pool->slabs[size_class];

        for (struct slab *next = NULL; slab && slab->free; slab = next) {
            next = slab->next;
            if (slab->free != all_buffers(slab) || is_reserve(slab))
                continue;
            if (slab->idle) {
                remove_slab(pool, slab);
            } else {
                slab->idle = true;
                task_schedule(task, DELAY_250_MS);
            }
        }
    }
    lock_release(&pool->lock);
}

enum reason pool_map_private(struct slab *slab)
{
    slab->memory = sys_map(slab->size, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!slab->memory)
        return REASON_NO_RESOURCES;
    slab->address = (uintptr_t)slab->memory;
    sys(SYS_madvise, slab->memory, slab->size, MADV_DONTFORK);
    placement_prefer(slab->memory, slab->size, slab->node);
    return REASON_NONE;
}

void pool_unmap_private(struct pool *pool, struct slab *slab)
{
    (void)pool;
    munmap(slab->memory, slab->size);
}

void pool_each_slab(struct pool *pool, void (*visit)(struct slab *slab))
{
    lock_take(&pool->lock);
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
        for (struct slab *slab = pool->slabs[size_class]; slab; slab = slab->next)
            visit(slab);
    lock_release(&pool->lock);
}

void pool_init(struct pool *pool, const struct slab_source *source, int node)
{
    placement_init();
    *pool = (struct pool){.source = source, .node = node, .sweep.run = sweep};
}

void pool_destroy(struct pool *pool)
{
    task_cancel(&pool->sweep);
    for (unsigned size_class = 0; size_class < SIZE_CLASSES; size_class++)
        while (pool->slabs[size_class])
            remove_slab(pool, pool->slabs[size_class]);
}
