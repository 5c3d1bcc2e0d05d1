#include "transport/verbs/arena.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "memory/budget.h"
#include "memory/containers.h"
#include "memory/placement.h"
#include "protocol/limits.h"
#include "stats/counters.h"
#include "util/clock.h"

#define PAGE (4 * KIB)

/* A stream in each direction finds its window ready. */
#define REGISTERED_AHEAD (2 * BACKLOG_USUAL)

/*
 * Relaxed ordering lets the bytes of a write, and of several, reach memory in any order, but all
 * before their completion. A ring is read only up to the last completion, and a place in it is
 * written again only after its credit. libibverbs drops the flag where the kernel lacks it.
 */
#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_RELAXED_ORDERING)

static PER_PROCESS _Atomic uint64_t mapped; /* by all arenas */

static size_t record_size(size_t size)
{
    return sizeof(struct segment) + size / PAGE;
}

/* Memory that nobody uses is kept only within half of the limit. */
static bool can_spare(size_t more)
{
    return mapped + more <= budget_pinnable(&(enum reason){0}) / 2;
}

static size_t usual_size(void)
{
    uint64_t eighth = budget_pinnable(&(enum reason){0}) / 8;
    size_t size = HUGE_PAGE;

    while (size > eighth && size > (size_t)getpagesize())
        size /= 2;
    return size;
}

static struct segment *add_segment(struct arena *arena, size_t size, int node)
{
    struct segment *segment = heap_alloc(record_size(size));
    char *memory = segment ? placement_map(size, node) : NULL;

    if (!memory) {
        heap_free(segment, record_size(size));
        return NULL;
    }
    *segment = (struct segment){
        .state = REASON_PENDING, .memory = memory, .size = size, .changed_at = clock_now()};
    mapped += size;
    DL_APPEND(arena->segments, segment);
    return segment;
}

static void deregister(struct segment *segment)
{
    if (!segment->region)
        return;
    rdma.ibv_dereg_mr(segment->region);
    segment->region = NULL;
    budget_count_registered(-(int64_t)segment->size);
}

static void free_segment(struct segment *segment)
{
    munmap(segment->memory, segment->size);
    mapped -= segment->size;
    heap_free(segment, record_size(segment->size));
}

static bool is_refused(const struct segment *segment)
{
    enum reason state = segment->state;

    return state && state != REASON_PENDING;
}

static char *cut_from(struct segment *segment, size_t size)
{
    size_t pages = size / PAGE;

    if (segment->size - segment->used < size || is_refused(segment))
        return NULL;
    for (size_t end = 1, run = 0; end <= segment->size / PAGE; end++) {
        run = segment->is_taken[end - 1] ? 0 : run + 1;
        if (run == pages) {
            memset(segment->is_taken + end - pages, true, pages);
            segment->used += size;
            return segment->memory + (end - pages) * PAGE;
        }
    }
    return NULL;
}

static enum reason grow(struct arena *arena, const struct slab *slab, struct segment **segment)
{
    size_t size = slab->size;
    enum reason reason = REASON_NONE;
    uint64_t limit = budget_pinnable(&reason);
    size_t usual = max_u64(usual_size(), size);

    if (mapped + size > (slab->lent ? limit - limit / 8 : limit)) {
        budget_read_limit();
        return reason == REASON_MEMLOCK ? REASON_MEMLOCK : REASON_POOL_FULL;
    }
    *segment = arena->is_shared ? add_segment(arena, can_spare(usual) ? usual : size, arena->node)
                                : add_segment(arena, size, slab->node);
    return *segment ? REASON_NONE : REASON_NO_RESOURCES;
}

enum reason arena_allocate(struct arena *arena, const struct slab *slab, struct segment **segment,
                           char **memory)
{
    size_t size = slab->size;
    enum reason reason = REASON_NONE;

    lock_take(&arena->lock);
    *segment = arena->segments;
    while (*segment && !(*memory = cut_from(*segment, size)))
        *segment = (*segment)->next;
    if (!*segment && !(reason = grow(arena, slab, segment)))
        *memory = cut_from(*segment, size);
    if (reason || (*segment)->state)
        job_submit(&arena->review);
    else
        task_schedule(&arena->timer, DELAY_250_MS);
    lock_release(&arena->lock);
    return reason;
}

void arena_free(struct arena *arena, struct segment *segment, const char *memory, size_t size)
{
    lock_take(&arena->lock);
    memset(segment->is_taken + (memory - segment->memory) / PAGE, false, size / PAGE);
    segment->used -= size;
    if (!segment->used)
        segment->changed_at = clock_now();
    lock_release(&arena->lock);
}

/* Without the lock. Only the worker removes a segment, so this one stays. */
static void register_segment(const struct arena *arena, struct segment *segment)
{
    unsigned access = ACCESS | (arena->is_shared ? IBV_ACCESS_MW_BIND : IBV_ACCESS_REMOTE_WRITE);

    segment->region = rdma.ibv_reg_mr_iova2(arena->pd, segment->memory, segment->size,
                                            (uintptr_t)segment->memory, access);
    if (!segment->region) {
        segment->state = rdma_core_failure("ibv_reg_mr");
        return;
    }
    segment->local_key = segment->region->lkey;
    counter_add(registrations, 1);
    budget_count_registered((int64_t)segment->size);
    segment->state = REASON_NONE;
}

static size_t free_bytes(const struct arena *arena)
{
    size_t bytes = 0;

    for (const struct segment *segment = arena->segments; segment; segment = segment->next)
        bytes += is_refused(segment) ? 0 : segment->size - segment->used;
    return bytes;
}

static bool is_unwanted(const struct arena *arena, const struct segment *segment)
{
    return !segment->used && (!arena->is_shared || is_refused(segment) || !can_spare(0) ||
                              (!time_until(segment->changed_at + LONG_IDLE_TIME) &&
                               free_bytes(arena) - segment->size >= REGISTERED_AHEAD));
}

/* Each of these three lets go of the lock for its calls. */
static void remove_unwanted(struct arena *arena)
{
    for (struct segment *segment = arena->segments, *next = NULL; segment; segment = next) {
        next = segment->next;
        if (!is_unwanted(arena, segment))
            continue;
        DL_DELETE(arena->segments, segment);
        lock_release(&arena->lock);
        deregister(segment);
        free_segment(segment);
        lock_take(&arena->lock);
    }
}

static void register_new(struct arena *arena)
{
    for (struct segment *segment = arena->segments; segment; segment = segment->next) {
        if (!segment->state ||
            (is_refused(segment) && time_until(segment->changed_at + RECHECK_SOON)))
            continue;
        lock_release(&arena->lock);
        register_segment(arena, segment);
        lock_take(&arena->lock);
        segment->changed_at = clock_now();
    }
}

static void register_ahead(struct arena *arena)
{
    size_t size = usual_size();

    if (!arena->is_shared || !arena->links || free_bytes(arena) >= REGISTERED_AHEAD ||
        !can_spare(size) || !add_segment(arena, size, arena->node))
        return;
    register_new(arena);
}

void arena_review(struct arena *arena)
{
    lock_take(&arena->lock);
    remove_unwanted(arena);
    register_new(arena);
    lock_release(&arena->lock);
}

static void let_go_of_device(struct arena *arena)
{
    if (arena->device->arena == arena)
        arena->device->arena = NULL;
    lock_take(&arena->lock);
    for (struct segment *segment = arena->segments; segment; segment = segment->next) {
        segment->state = REASON_LINK_FAILED;
        lock_release(&arena->lock);
        deregister(segment);
        lock_take(&arena->lock);
    }
    lock_release(&arena->lock);
    rdma.ibv_dealloc_pd(arena->pd);
    arena->pd = NULL;
    device_release(arena->device);
    task_schedule(&arena->closed, DELAY_NONE);
}

static bool is_kept(const struct arena *arena)
{
    return arena->links ||
           (arena->device->arena == arena && time_until(arena->unused_since + LONG_IDLE_TIME));
}

static void run_review(struct job *job)
{
    struct arena *arena = CONTAINER_OF(job, struct arena, review);

    if (!arena->pd)
        return;
    if (!is_kept(arena)) {
        let_go_of_device(arena);
        return;
    }
    arena_review(arena);
    lock_take(&arena->lock);
    register_ahead(arena);
    if (!arena->links || free_bytes(arena) >= REGISTERED_AHEAD + 2 * HUGE_PAGE)
        task_schedule(&arena->timer, DELAY_10_S);
    lock_release(&arena->lock);
}

static void submit_review(struct task *task)
{
    job_submit(&CONTAINER_OF(task, struct arena, timer)->review);
}

void arena_release(struct arena *arena)
{
    if (--arena->holders) {
        job_submit(&arena->review);
        return;
    }
    job_cancel(&arena->review);
    task_cancel(&arena->timer);
    for (struct segment *segment = arena->segments, *next = NULL; segment; segment = next) {
        next = segment->next;
        free_segment(segment);
    }
    heap_delete(arena);
}

static void release_for_device(struct task *task)
{
    arena_release(CONTAINER_OF(task, struct arena, closed));
}

/* A window of this type is valid only for the queue pair that has bound it. */
static bool has_windows(const struct device *device)
{
    return device->limits.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B &&
           device->provider->has_sound_windows && !device->is_suspect;
}

static enum reason open_arena(struct device *device, struct arena **arena)
{
    struct arena *made = heap_new(struct arena);

    if (!made)
        return REASON_NO_RESOURCES;
    *made = (struct arena){.device = device,
                           .node = device->node,
                           .pd = rdma.ibv_alloc_pd(device->context),
                           .is_shared = has_windows(device),
                           .holders = 1,
                           .review.run = run_review,
                           .timer.run = submit_review,
                           .closed.run = release_for_device};
    if (!made->pd) {
        heap_delete(made);
        return rdma_core_failure("ibv_alloc_pd");
    }
    device_acquire(device);
    if (made->is_shared)
        device->arena = made;
    *arena = made;
    return REASON_NONE;
}

enum reason arena_join(struct device *device, struct arena **arena)
{
    if (!has_windows(device))
        arena_abandon(device);
    budget_read_limit();
    *arena = device->arena;

    enum reason reason = *arena ? REASON_NONE : open_arena(device, arena);
    if (reason || !*arena)
        return reason;
    (*arena)->links++;
    (*arena)->holders++;
    arena_review(*arena); /* its queues may need what is spare */
    return REASON_NONE;
}

void arena_leave(struct arena *arena)
{
    arena->links--;
    arena->unused_since = clock_now();
    if (!is_kept(arena))
        let_go_of_device(arena);
}

void arena_abandon(struct device *device)
{
    struct arena *arena = device->arena;

    device->arena = NULL;
    if (arena && !is_kept(arena))
        let_go_of_device(arena);
}
