#include "event/set_contexts.h"

#include <errno.h>

#include "memory/containers.h"
#include "runtime/ticks.h"

/* Polling this many costs about as much as asking the kernel's set. */
enum { POLLED_MAX = 32 };

struct set_context {
    struct doorbell_holder holder;
    struct set *set;
    struct context *context;
    const struct own_fd *doorbell; /* the key, since that is what a tag leads to */
    unsigned items;
    uint64_t tag;
    struct set_context *prev, *next; /* while it is polled */
    UT_hash_handle hh;
};

static bool is_polled(const struct set_context *entry)
{
    return entry->prev;
}

static bool is_armed(const struct set *set, const struct set_context *entry)
{
    return set->context_sleepers || !is_polled(entry);
}

static int control_doorbell(struct set *set, int operation, const struct set_context *entry)
{
    struct epoll_event event = {EPOLLIN, {.u64 = entry->tag}};

    lock_take(&set->lock);
    int error = set_control(set, operation, (int)(entry->tag - SET_TAG), &event);
    lock_release(&set->lock);
    return error;
}

static void let_go(struct doorbell_holder *holder)
{
    struct set_context *entry = (struct set_context *)holder;

    control_doorbell(entry->set, EPOLL_CTL_DEL, entry);
}

static int hold_doorbell(struct set *set, struct set_context *entry)
{
    struct context *context = entry->context;

    lock_take(&context->lock);
    entry->tag = SET_TAG | (uint64_t)own_fd(entry->doorbell);
    int error = context_add_holder(context, &entry->holder)
                    ? control_doorbell(set, EPOLL_CTL_ADD, entry)
                    : 0;
    if (error)
        context_remove_holder(context, &entry->holder);
    lock_release(&context->lock);
    return error;
}

static int attach(struct set *set, struct set_context *entry)
{
    if (set->contexts_delegated) {
        context_delegate(entry->context);
        return 0;
    }

    int error = hold_doorbell(set, entry);
    if (!error && is_armed(set, entry))
        context_begin_sleep(entry->context);
    return error;
}

static void detach(struct set *set, struct set_context *entry)
{
    if (set->contexts_delegated) {
        context_undelegate(entry->context);
        return;
    }
    lock_take(&entry->context->lock);
    context_remove_holder(entry->context, &entry->holder);
    lock_release(&entry->context->lock);
    if (is_armed(set, entry))
        context_end_sleep(entry->context);
}

static void count_contexts(struct set *set, int polled)
{
    unsigned all = HASH_COUNT(set->contexts);

    store_relaxed(&set->polled_count, load_relaxed(&set->polled_count) + (unsigned)polled);
    store_relaxed(&set->has_idle_contexts, all > load_relaxed(&set->polled_count));
}

static void list_as_polled(struct set *set, struct set_context *entry)
{
    DL_APPEND(set->polled_contexts, entry);
    count_contexts(set, 1);
}

static void list_as_idle(struct set *set, struct set_context *entry)
{
    DL_DELETE(set->polled_contexts, entry);
    entry->prev = NULL;
    count_contexts(set, -1);
}

/* A delegated set polls them all, since their doorbells are not in the kernel's. */
static void limit_polled(struct set *set)
{
    struct set_context *oldest = set->polled_contexts;

    if (load_relaxed(&set->polled_count) <= POLLED_MAX || set->contexts_delegated)
        return;
    list_as_idle(set, oldest);
    if (!set->context_sleepers)
        context_begin_sleep(oldest->context);
}

static struct set_context *find(const struct set *set, const void *doorbell)
{
    struct set_context *entry = NULL;

    HASH_FIND(hh, set->contexts, &doorbell, sizeof doorbell, entry);
    return entry;
}

static void free_entry(struct set *set, struct set_context *entry)
{
    if (is_polled(entry))
        list_as_idle(set, entry);
    HASH_DELETE(hh, set->contexts, entry);
    count_contexts(set, 0);
    heap_delete(entry);
}

static int add_entry(struct set *set, struct context *context)
{
    struct set_context *entry = heap_new(struct set_context);

    if (entry) {
        *entry = (struct set_context){.holder.let_go = let_go,
                                      .set = set,
                                      .context = context,
                                      .doorbell = &context->doorbell,
                                      .items = 1};
        HASH_ADD(hh, set->contexts, doorbell, sizeof(void *), entry);
    }
    if (!entry || !entry->hh.tbl) {
        heap_delete(entry);
        return -ENOMEM;
    }
    list_as_polled(set, entry);

    int error = attach(set, entry);
    if (error)
        free_entry(set, entry);
    limit_polled(set);
    return error;
}

int set_contexts_add(struct set *set, struct context *context)
{
    int error = 0;

    lock_take(&set->contexts_lock);
    struct set_context *entry = find(set, &context->doorbell);
    if (entry)
        entry->items++;
    else
        error = add_entry(set, context);
    lock_release(&set->contexts_lock);
    return error;
}

void set_contexts_remove(struct set *set, struct context *context)
{
    lock_take(&set->contexts_lock);
    struct set_context *entry = find(set, &context->doorbell);
    if (entry && --entry->items == 0) {
        detach(set, entry);
        free_entry(set, entry);
    }
    lock_release(&set->contexts_lock);
}

INLINE void poll_contexts(const struct set *set, bool shares_memory)
{
    for (struct set_context *entry = set->polled_contexts; entry; entry = entry->next) {
        if (entry->context->shares_memory != shares_memory)
            continue;
        if (!shares_memory && !set->contexts_delegated)
            context_note_waiter(entry->context);
        context_poll(entry->context);
    }
}

uint64_t set_contexts_poll(struct set *set)
{
    if (!load_relaxed(&set->polled_count))
        return load_relaxed(&set->served) && set_is_ordered(set) ? ticks_now() : 0;

    /* On RDMA it is the draining that times an arrival. On shm the sender has done so. */
    lock_take(&set->contexts_lock);
    poll_contexts(set, false);
    uint64_t cutoff = set_is_ordered(set) ? ticks_now() : 0;
    poll_contexts(set, true);
    lock_release(&set->contexts_lock);
    return cutoff;
}

void set_contexts_begin_sleep(struct set *set)
{
    lock_take(&set->contexts_lock);
    if (set->context_sleepers++ == 0 && !set->contexts_delegated)
        for (struct set_context *entry = set->polled_contexts; entry; entry = entry->next)
            context_begin_sleep(entry->context);
    lock_release(&set->contexts_lock);
}

void set_contexts_end_sleep(struct set *set)
{
    lock_take(&set->contexts_lock);
    if (--set->context_sleepers == 0 && !set->contexts_delegated)
        for (struct set_context *entry = set->polled_contexts; entry; entry = entry->next)
            context_end_sleep(entry->context);
    lock_release(&set->contexts_lock);
}

void set_contexts_acknowledge(struct set *set, uint64_t tag)
{
    lock_take(&set->contexts_lock);
    struct set_context *entry = find(set, descriptor_get((int)(tag - SET_TAG)));
    if (entry && !is_polled(entry)) {
        list_as_polled(set, entry);
        if (!set->context_sleepers)
            context_end_sleep(entry->context);
        limit_polled(set);
    }
    if (entry)
        context_acknowledge(entry->context);
    lock_release(&set->contexts_lock);
}

/* The kernel's set might refuse the new number, so the service thread watches from now on. */
void set_contexts_follow_move(struct set *set, const struct own_fd *moved)
{
    lock_take(&set->contexts_lock);
    bool has_doorbell = find(set, moved);
    lock_release(&set->contexts_lock);
    if (has_doorbell)
        set_contexts_delegate(set);
}

void set_contexts_delegate(struct set *set)
{
    lock_take(&set->contexts_lock);
    if (!set->contexts_delegated) {
        for (struct set_context *entry = set->contexts; entry; entry = entry->hh.next) {
            detach(set, entry);
            if (!is_polled(entry))
                list_as_polled(set, entry);
            context_delegate(entry->context);
        }
        set->contexts_delegated = true;
    }
    lock_release(&set->contexts_lock);
}

void set_contexts_reset(struct set *set)
{
    lock_take(&set->contexts_lock);
    set->contexts_delegated = false;
    lock_release(&set->contexts_lock);
}
