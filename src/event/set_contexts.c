#include "event/set_contexts.h"

#include "memory/containers.h"
#include "memory/heap.h"
#include "runtime/ticks.h"

struct set_context {
    struct context *context;
    unsigned items;
    bool is_delegated;
    struct set_context *prev, *next;
};

static struct set_context *find(const struct set *set, const struct context *context)
{
    struct set_context *entry = NULL;

    LL_SEARCH_SCALAR(set->contexts, entry, context, context);
    return entry;
}

static struct set_context *add_entry(struct set *set, struct context *context)
{
    struct set_context *entry = heap_new(struct set_context);

    if (!entry)
        return NULL;
    *entry = (struct set_context){.context = context,
                                  .is_delegated = set->context_count >= WAITER_CONTEXTS};
    if (entry->is_delegated)
        context_delegate(context);
    DL_APPEND(set->contexts, entry);
    set->context_count++;
    set->shm_contexts += context->shares_memory;
    lock_take(&set->lock);
    set_wake(set);
    lock_release(&set->lock);
    return entry;
}

bool set_contexts_add(struct set *set, struct context *context)
{
    lock_take(&set->contexts_lock);
    struct set_context *entry = find(set, context) ?: add_entry(set, context);
    if (entry)
        entry->items++;
    else
        context_delegate(context);
    lock_release(&set->contexts_lock);
    return !entry;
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
        if (entry->is_delegated)
            context_undelegate(context);
        DL_DELETE(set->contexts, entry);
        set->context_count--;
        set->shm_contexts -= context->shares_memory;
        heap_delete(entry);
    }
    lock_release(&set->contexts_lock);
}

INLINE void poll_contexts(struct set *set, bool shares_memory)
{
    for (const struct set_context *entry = set->contexts; entry; entry = entry->next)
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
    for (const struct set_context *entry = set->contexts; entry; entry = entry->next)
        if (!entry->is_delegated && (on_shm_too || !entry->context->shares_memory))
            waiter_join(waiter, entry->context);
    lock_release(&set->contexts_lock);
}
