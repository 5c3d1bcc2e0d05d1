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
#include "util/clock.h"

/* How often to look again when nothing can wake the thread. */
#define SLICE MILLISECONDS

struct item;
struct set_context;

struct set {
    struct descriptor descriptor;
    struct pool_entry pooled;

    /* `contexts_lock` guards these. It comes before a context's lock, and `lock` comes after. */
    struct lock contexts_lock;
    struct set_context *contexts; /* of the lanes of its items; see set_contexts.h */
    struct set_context *polled_contexts;
    _Atomic unsigned polled_count;
    _Atomic bool has_idle_contexts;
    unsigned context_sleepers;
    bool contexts_delegated;

    struct lock lock;
    unsigned sleepers;
    struct item *members;
    struct item *polled; /* see queue.h */
    struct item *ready;
    unsigned queued; /* on either list */
    uint64_t last_cutoff;
    _Atomic unsigned items;  /* on `members` */
    _Atomic unsigned served; /* items that the kernel does not serve */
    _Atomic unsigned moves;  /* counts the items that the kernel has gained or lost */
    struct own_fd wake;
    bool signalled; /* `wake` is readable */
    bool exposed;   /* it is itself waited for, so `wake` must show whether an item is ready */
    _Atomic bool has_nested;
    struct item *_Atomic inherited; /* the members at a fork, if the parent served some of them */

    /* Hints, which need no lock. */
    _Atomic bool kernel_filled;   /* its events left no room for the items' */
    _Atomic bool has_late;        /* an item was ready, but only after the cutoff */
    _Atomic unsigned quiet_polls; /* of the kernel's set, in a row */
    _Atomic uint64_t next_kernel_poll;
};

/* Marks Shunt's own members of the kernel's set. The low bits are their descriptor. */
#define SET_TAG UINT64_C(0xd3a57c19e6b00000)

INLINE bool set_is_tag(uint64_t data)
{
    return (data & ~(uint64_t)(DESCRIPTOR_LIMIT - 1)) == SET_TAG;
}

/* With a single item there is no order to keep. */
INLINE bool set_is_ordered(const struct set *set)
{
    return load_relaxed(&set->items) > 1;
}

/* Whether only the kernel's set knows of some connections' bytes: on TCP, or on an idle context. */
INLINE bool set_is_mixed(const struct set *set)
{
    return load_relaxed(&set->served) != load_relaxed(&set->items) ||
           load_relaxed(&set->has_idle_contexts);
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
void set_claim_members(struct set *set);

/* Before the set's own descriptor is waited for: makes its readiness true, now and from now on. */
void set_expose(struct set *set);
void set_refresh_exposed(void);

/*
 * Nothing notifies a stranded item (see item.h), so the threads that wait for any set see to those.
 * Each calls this first, and sleeps for at most SLICE if it returns true.
 */
bool sets_retry_stranded(void);

/* After own_move, while the old number is still open. */
void sets_follow_move(const struct own_fd *moved);

/* Under `lock`. */
int set_control(const struct set *set, int operation, int fd, struct epoll_event *event);
int set_open_wake(struct set *set);
void set_signal_wake(struct set *set);
void set_clear_wake(struct set *set);
void set_count_stranded(struct set *set, int change);
