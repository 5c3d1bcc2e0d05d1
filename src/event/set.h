/*
 * One of the program's epoll sets. The kernel's set holds every member except the managed sockets,
 * which Shunt takes out of it and serves from the lists here.
 *
 * Like a socket's, a set's memory is only ever reused for another set.
 */
#pragma once

#include <sys/epoll.h>

#include "memory/object_pool.h"
#include "transport/context.h"
#include "transport/waiter.h"
#include "util/clock.h"

struct item;
struct set_context;
struct sleeper;

struct set {
    struct descriptor descriptor;
    struct pool_entry pooled;
    bool awaits_sleepers; /* it is closed, and the last of them frees it */

    /* `contexts_lock` guards these. It comes before a context's lock, and `lock` comes after. */
    struct lock contexts_lock;
    struct set_context *contexts; /* see set_contexts.h */
    _Atomic unsigned context_count;
    _Atomic unsigned shm_contexts;

    struct lock lock;
    struct item *members;
    struct item *polled; /* see queue.h */
    struct item *ready;
    unsigned queued; /* on either list */
    uint64_t last_cutoff;
    _Atomic unsigned items;  /* on `members` */
    _Atomic unsigned served; /* items that the kernel does not serve */
    _Atomic unsigned moves;  /* counts the items that the kernel has gained or lost */
    unsigned live;           /* served items that are armed, or that may be so again */
    _Atomic bool is_nested;  /* it is itself waited for, so its sockets stay on TCP */

    /* See set_sleep.h. */
    struct sleeper *sleepers;
    struct {
        struct waiter *waiter; /* the first sleeper's, while it is asleep */
        uint64_t doorbell;
        bool needs_links; /* on shm too */
    } listener;
    unsigned kernel_sleepers;
    struct own_fd recall;

    struct item *_Atomic inherited; /* the members at a fork, if the parent served some of them */

    /* Hints, which need no lock. */
    _Atomic bool is_awaited;          /* a call has been ready to sleep in it */
    _Atomic bool items_go_first;      /* the kernel's events left no room for theirs */
    _Atomic bool was_filled_by_items; /* the other way round */
    _Atomic bool has_late;            /* an item was ready, but only after the cutoff */
    _Atomic unsigned quiet_polls;     /* of the kernel's set, in a row */
    _Atomic uint64_t next_kernel_poll;
};

/* With a single item there is no order to keep. */
INLINE bool set_is_ordered(const struct set *set)
{
    return load_relaxed(&set->items) > 1;
}

/* Whether some of its connections are on TCP. */
INLINE bool set_is_mixed(const struct set *set)
{
    return load_relaxed(&set->served) != load_relaxed(&set->items);
}

INLINE struct set *set_peek(int fd)
{
    struct descriptor *descriptor = descriptor_get(fd);

    return descriptor && descriptor->kind == DESCRIPTOR_EPOLL ? (struct set *)descriptor : NULL;
}

INLINE bool set_is_named(const struct set *set, int fd)
{
    return descriptor_get(fd) == &set->descriptor;
}

void set_created(int fd);
void set_add_alias(int fd, int alias);

/* Before `fd` is closed. */
void set_drop_alias(int fd);

/* In a forked child. */
void set_inherit(struct set *set);

/* Has the parent return the members that it serves to the kernel's set. */
void set_claim_inherited(struct set *set);

INLINE void set_claim_members(struct set *set)
{
    if (unlikely(load_relaxed(&set->inherited)))
        set_claim_inherited(set);
}

/*
 * Before the set's own descriptor is waited for: makes the kernel's set the whole truth for good.
 * False while the kernel has no room for that.
 */
bool set_nest(struct set *set);

/*
 * Nothing notifies a stranded item (see item.h), so the threads that wait for a set see to those.
 * Each calls this first, and sleeps for at most POLL_PERIOD if it returns true.
 */
bool sets_retry_stranded(void);

/* Under `lock`. */
int set_control(const struct set *set, int operation, int fd, struct epoll_event *event);
void set_wake(struct set *set);
void set_count_stranded(struct set *set, int change);

/* Unlocks it after a sleep, which may have outlasted its last descriptor. */
void set_unlock_and_reap(struct set *set);
