#include "transport/verbs/link_memory.h"

#include "memory/containers.h"
#include "transport/verbs/queue_pair.h"

static enum reason create_slab(struct pool *pool, struct slab *slab)
{
    struct link_memory *memory = CONTAINER_OF(pool, struct link_memory, pool);
    struct extent *extent = heap_new(struct extent);

    if (!extent)
        return REASON_NO_RESOURCES;

    enum reason reason = arena_allocate(memory->arena, slab, &extent->segment, &extent->memory);
    if (reason) {
        heap_delete(extent);
        return reason;
    }
    extent->size = slab->size;
    DL_APPEND(memory->extents, extent);
    slab->memory = extent->memory;
    slab->address = (uintptr_t)slab->memory;
    slab->source_data = extent;
    return REASON_NONE;
}

static void destroy_slab(struct pool *pool, struct slab *slab)
{
    ((struct extent *)slab->source_data)->use = EXTENT_RETIRED;
    task_schedule(&CONTAINER_OF(pool, struct link_memory, pool)->task, DELAY_NONE);
}

enum reason link_memory_await(struct link_memory *memory, const struct segment *segment)
{
    job_submit(&memory->job);
    /* The worker may register it at any moment, so its state is read once. */
    enum reason state = segment->state;
    return state ? state : REASON_PENDING;
}

enum reason link_memory_expose(struct link_memory *memory, const struct buffer *buffer,
                               uint32_t *key)
{
    struct extent *extent = buffer->slab->source_data;

    lock_take(&memory->pool.lock);
    if (extent->exposure == HIDDEN)
        extent->exposure = WINDOW_WANTED;
    bool is_exposed = extent->exposure == EXPOSED;
    *key = extent->key;
    lock_release(&memory->pool.lock);
    return is_exposed ? REASON_NONE : link_memory_await(memory, extent->segment);
}

/* On the worker thread, under the pool's lock, which these two let go of for their calls. */

static void make_window(struct link_memory *memory, struct extent *extent)
{
    if (!memory->arena->is_shared) {
        extent->key = extent->segment->region->rkey;
        extent->exposure = EXPOSED;
        return;
    }
    lock_release(&memory->pool.lock);
    struct ibv_mw *window = ibv_alloc_mw(memory->arena->pd, IBV_MW_TYPE_2);
    lock_take(&memory->pool.lock);
    extent->window = window;
    extent->exposure = WINDOW_MADE;
}

static void end_window(struct link_memory *memory, struct extent *extent)
{
    struct ibv_mw *window = extent->window;

    extent->window = NULL;
    lock_release(&memory->pool.lock);
    if (window)
        ibv_dealloc_mw(window);
    lock_take(&memory->pool.lock);
}

static void free_extent(struct link_memory *memory, struct extent *extent)
{
    DL_DELETE(memory->extents, extent);
    arena_free(memory->arena, extent->segment, extent->memory, extent->size);
    heap_delete(extent);
}

static void work(struct job *job)
{
    struct link_memory *memory = CONTAINER_OF(job, struct link_memory, job);

    if (memory->has_left)
        return;
    arena_review(memory->arena);
    lock_take(&memory->pool.lock);
    for (struct extent *extent = memory->extents, *next = NULL; extent; extent = next) {
        next = extent->next;
        if (extent->use == EXTENT_UNUSED) {
            end_window(memory, extent);
            free_extent(memory, extent);
            job_submit(&memory->arena->review);
        } else if (!extent->use && extent->exposure == WINDOW_WANTED && !extent->segment->state) {
            make_window(memory, extent);
        }
    }
    lock_release(&memory->pool.lock);
    task_schedule(&memory->task, DELAY_NONE);
}

/* On the service thread, under the link's lock and the pool's. */

/* Returns whether it waits for the device. */
static bool advance_exposure(struct link_memory *memory, struct extent *extent)
{
    struct queue_pair *pair = memory->pair;

    if (extent->exposure == WINDOW_MADE && queue_pair_bind(pair, extent, &memory->task)) {
        extent->request = pair->posted;
        extent->exposure = WINDOW_BINDING;
    } else if (extent->exposure == WINDOW_MADE) {
        task_schedule(&memory->task, DELAY_2_MS);
    } else if (extent->exposure == WINDOW_BINDING && pair->completed >= extent->request) {
        extent->exposure = EXPOSED;
    }
    return extent->exposure == WINDOW_MADE || extent->exposure == WINDOW_BINDING;
}

/* queue_pair_check sees to it that the last request completes. */
static void advance_retirement(struct link_memory *memory, struct extent *extent)
{
    if (extent->use == EXTENT_RETIRED) {
        extent->request = memory->pair->posted;
        extent->use = EXTENT_DRAINING;
    }
    if (memory->pair->completed < extent->request) {
        task_schedule(&memory->task, DELAY_250_MS);
        return;
    }
    extent->use = EXTENT_UNUSED;
    job_submit(&memory->job);
}

static void advance(struct task *task)
{
    struct link_memory *memory = CONTAINER_OF(task, struct link_memory, task);
    const struct link *link = &memory->pair->base.link;
    bool is_binding = false;

    if (!queue_pair_has_started(memory->pair) || link->trouble)
        return;
    link_lock(link);
    context_drain_locked(link->context);
    lock_take(&memory->pool.lock);
    for (struct extent *extent = memory->extents; extent; extent = extent->next) {
        if (extent->use == EXTENT_IN_POOL)
            is_binding |= advance_exposure(memory, extent);
        else if (extent->use != EXTENT_UNUSED)
            advance_retirement(memory, extent);
    }
    lock_release(&memory->pool.lock);
    context_drain_locked(link->context);
    link_unlock(link);
    if (!is_binding)
        task_schedule(memory->on_ready, DELAY_NONE);
}

enum reason link_memory_open(struct link_memory *memory, struct device *device,
                             struct queue_pair *pair, struct task *on_ready)
{
    static const struct slab_source source = {create_slab, destroy_slab, .pins = true};

    *memory = (struct link_memory){.pair = pair,
                                   .on_ready = on_ready,
                                   .job = {.run = work, .urgent = true},
                                   .task.run = advance};
    pool_init(&memory->pool, &source, device->node);
    return arena_join(device, &memory->arena);
}

void link_memory_end_windows(struct link_memory *memory)
{
    lock_take(&memory->pool.lock);
    for (struct extent *extent = memory->extents; extent; extent = extent->next)
        end_window(memory, extent);
    lock_release(&memory->pool.lock);
}

void link_memory_leave(struct link_memory *memory)
{
    if (memory->arena && !memory->has_left)
        arena_leave(memory->arena);
    memory->has_left = true;
}

void link_memory_close(struct link_memory *memory)
{
    if (!memory->arena)
        return;
    job_cancel(&memory->job);
    pool_destroy(&memory->pool);
    task_cancel(&memory->task);
    while (memory->extents)
        free_extent(memory, memory->extents);
    arena_release(memory->arena);
    memory->arena = NULL;
}
