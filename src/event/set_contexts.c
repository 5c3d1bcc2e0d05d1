#include "event/set_contexts.h"

#include "runtime/ticks.h"

static struct set_context *end_of(struct set *set)
{
    return set->contexts + load_relaxed(&set->context_count);
}

static struct set_context *find(struct set *set, const struct context *context)
{
    struct set_context *entry = set->contexts;

    while (entry < end_of(set) && entry->context != context)
        entry++;
    return entry;
}

bool set_contexts_add(struct set *set, struct context *context)
{
    lock_take(&set->contexts_lock);
    struct set_context *entry = find(set, context);
    bool is_full = entry == set->contexts + COUNT_OF(set->contexts);
    if (is_full) {
        context_delegate(context);
    } else if (entry < end_of(set)) {
        entry->items++;
    } else {
        *entry = (struct set_context){context, 1};
        set->context_count++;
        set->shm_contexts += context->shares_memory;
        lock_take(&set->lock);
        set_wake(set);
        lock_release(&set->lock);
    }
    lock_release(&set->contexts_lock);
    return is_full;
}

void set_contexts_remove(struct set *set, struct context *context, bool was_delegated)
{
    if (was_delegated) {
        context_undelegate(context);
        return;
    }
    lock_take(&set->contexts_lock);
    struct set_context *entry = find(set, context);
    if (--entry->items == 0) {
        *entry = end_of(set)[-1];
        set->context_count--;
        set->shm_contexts -= context->shares_memory;
    }
    lock_release(&set->contexts_lock);
}

INLINE void poll_contexts(struct set *set, bool shares_memory)
{
    for (const struct set_context *entry = set->contexts; entry < end_of(set); entry++)
        if (entry->context->shares_memory == shares_memory)
            context_poll(entry->context);
}

uint64_t set_contexts_poll(struct set *set)
{
    /* On RDMA it is the draining that times an arrival. On shm the sender has done so. */
    lock_take(&set->contexts_lock);
    unsigned on_shm = load_relaxed(&set->shm_contexts);
    if (on_shm < load_relaxed(&set->context_count))
        poll_contexts(set, false);
    uint64_t cutoff = set_is_ordered(set) ? ticks_now() : 0;
    if (on_shm)
        poll_contexts(set, true);
    lock_release(&set->contexts_lock);
    return cutoff;
}

void set_contexts_join(struct set *set, struct waiter *waiter, bool on_shm_too)
{
    lock_take(&set->contexts_lock);
    for (const struct set_context *entry = set->contexts; entry < end_of(set); entry++)
        if (on_shm_too || !entry->context->shares_memory)
            waiter_join(waiter, entry->context);
    lock_release(&set->contexts_lock);
}
