#include "memory/pool.h"

#include <unistd.h>

#include "config/settings.h"
#include "memory/budget.h"
#include "memory/containers.h"
#include "memory/placement.h"
#include "protocol/limits.h"
#include "stats/counters.h"

enum { BUFFERS_PER_SLAB_MAX = 64 };

_Static_assert(BUFFER_MIN << (BUFFER_SIZES - 1) == WINDOW_MAX, "each size has a class");

struct slab_request {
    size_t buffer_size;
    int node;
    bool lent;
    uint64_t held;   /* what the borrower has borrowed so far ... */
    uint64_t wanted; /* ... and how much more it expects to need */
};

static struct size_class *class_of(struct pool *pool, size_t size, bool lent)
{
    return &pool->classes[__builtin_ctzll(size / BUFFER_MIN) + (lent ? BUFFER_SIZES : 0)];
}

static bool is_empty(const struct slab *slab)
{
    return (size_t)__builtin_popcountll(slab->free) == slab->size / slab->buffer_size;
}

static size_t smallest_slab(size_t buffer_size)
{
    return max_u64(buffer_size, (size_t)getpagesize());
}

static size_t record_size(size_t size, size_t buffer_size)
{
    return sizeof(struct slab) + size / buffer_size * sizeof(struct buffer);
}

static enum reason make_slab(struct pool *pool, const struct slab_request *request, size_t size,
                             struct slab **made)
{
    size_t each = request->buffer_size;
    struct slab *slab = heap_alloc(record_size(size, each));
    enum reason reason = REASON_POOL_FULL;

    if (!slab)
        return REASON_NO_RESOURCES;
    *slab = (struct slab){
        .size = size, .buffer_size = each, .node = request->node, .lent = request->lent};
    if (budget_charge(pool->source->pins, slab->lent, size)) {
        reason = pool->source->create(pool, slab);
        if (reason)
            budget_refund(pool->source->pins, slab->lent, size);
    }
    if (reason) {
        heap_free(slab, record_size(size, each));
        return reason;
    }
    for (size_t i = 0; i < size / each; i++) {
        slab->buffers[i] = (struct buffer){slab->memory + i * each, slab};
        slab->free |= UINT64_C(1) << i;
    }
    counter_add(pool_bytes, size);
    *made = slab;
    return REASON_NONE;
}

/*
 * A kept slab doubles its class, but leaves most of a small SHUNT_POOL_MAX to the other classes. A
 * lent one has what the borrower expects to need, or a quarter of its class, so that many borrowers
 * do not each take several slabs.
 */
static enum reason choose_size(struct pool *pool, const struct slab_request *request, size_t *size)
{
    uint64_t bytes = class_of(pool, request->buffer_size, request->lent)->bytes;
    uint64_t smallest = smallest_slab(request->buffer_size);
    uint64_t wanted = min_u64(bytes, round_up_to_power_of_two(settings.pool_max / 16));

    if (request->lent) {
        enum reason limit = REASON_NONE;
        uint64_t room = budget_room(pool->source->pins, request->held, &limit);

        if (room < smallest)
            return limit;
        wanted = min_u64(max_u64(request->wanted + smallest - 1, bytes / 4), room);
    }
    wanted = min_u64(wanted, min_u64(request->buffer_size * BUFFERS_PER_SLAB_MAX, SLAB_MAX));
    *size = max_u64(wanted / smallest, 1) * smallest;
    return REASON_NONE;
}

static enum reason add_slab(struct pool *pool, struct slab_request request)
{
    struct size_class *class = class_of(pool, request.buffer_size, request.lent);
    size_t smallest = smallest_slab(request.buffer_size);
    struct slab *slab = NULL;
    size_t size = 0;
    enum reason reason = choose_size(pool, &request, &size);

    if (reason)
        return reason;
    reason = make_slab(pool, &request, size, &slab);
    while (reason && size > smallest) {
        size = max_u64(size / smallest / 4, 1) * smallest;
        reason = make_slab(pool, &request, size, &slab);
    }
    if (reason)
        return reason;
    slab->reserve = !request.lent && !class->bytes;
    DL_PREPEND(class->slabs, slab);
    class->bytes += size;
    return REASON_NONE;
}

static void free_slab(struct pool *pool, struct size_class *class, struct slab *slab)
{
    DL_DELETE(class->slabs, slab);
    class->bytes -= slab->size;
    pool->source->destroy(pool, slab);
    budget_refund(pool->source->pins, slab->lent, slab->size);
    counter_add(pool_bytes, -slab->size);
    heap_free(slab, record_size(slab->size, slab->buffer_size));
}

static struct slab *slab_with_room(const struct size_class *class, int node)
{
    for (struct slab *slab = class->slabs; slab && slab->free; slab = slab->next)
        if (node == NODE_ANY || slab->node == node)
            return slab;
    return NULL;
}

static struct buffer take_buffer(struct size_class *class, struct slab *slab)
{
    struct buffer buffer = slab->buffers[__builtin_ctzll(slab->free)];

    slab->free &= slab->free - 1;
    slab->idle = false;
    if (!slab->free && slab->next) {
        DL_DELETE(class->slabs, slab);
        DL_APPEND(class->slabs, slab);
    }
    return buffer;
}

static enum reason serve(struct pool *pool, struct slab_request request, struct buffer *buffer)
{
    struct size_class *class = class_of(pool, request.buffer_size, request.lent);
    enum reason reason = REASON_NONE;

    if (pool->node != NODE_ANY)
        request.node = pool->node;
    lock_take(&pool->lock);
    struct slab *slab = slab_with_room(class, request.node);
    if (!slab) {
        reason = add_slab(pool, request);
        slab = slab_with_room(class, NODE_ANY);
    }
    if (slab)
        *buffer = take_buffer(class, slab);
    lock_release(&pool->lock);
    return slab ? REASON_NONE : reason;
}

enum reason pool_get(struct pool *pool, size_t size, int near, struct buffer *buffer)
{
    return serve(pool, (struct slab_request){.buffer_size = size, .node = near}, buffer);
}

enum reason pool_borrow(struct pool *pool, size_t size, int near, uint64_t held, uint64_t wanted,
                        struct buffer *buffer)
{
    return serve(pool, (struct slab_request){size, near, true, held, wanted}, buffer);
}

void pool_put(struct pool *pool, struct buffer *buffer)
{
    struct slab *slab = buffer->slab;

    if (!slab)
        return;

    struct size_class *class = class_of(pool, slab->buffer_size, slab->lent);
    lock_take(&pool->lock);
    if (!slab->free) {
        DL_DELETE(class->slabs, slab);
        DL_PREPEND(class->slabs, slab);
    }
    slab->free |= UINT64_C(1) << buffer_index(buffer);
    if (is_empty(slab))
        task_schedule(&pool->sweep, DELAY_250_MS);
    lock_release(&pool->lock);
    *buffer = (struct buffer){0};
}

static void sweep_class(struct pool *pool, struct size_class *class)
{
    for (struct slab *slab = class->slabs, *next = NULL; slab && slab->free; slab = next) {
        next = slab->next;
        if (!is_empty(slab) || slab->reserve)
            continue;
        if (slab->idle) {
            free_slab(pool, class, slab);
        } else {
            slab->idle = true;
            task_schedule(&pool->sweep, DELAY_250_MS);
        }
    }
}

static void sweep(struct task *task)
{
    struct pool *pool = CONTAINER_OF(task, struct pool, sweep);

    lock_take(&pool->lock);
    for (size_t i = 0; i < COUNT_OF(pool->classes); i++)
        sweep_class(pool, &pool->classes[i]);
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
    for (struct size_class *class = pool->classes; class < pool->classes + COUNT_OF(pool->classes);
         class ++)
        while (class->slabs)
            free_slab(pool, class, class->slabs);
}
