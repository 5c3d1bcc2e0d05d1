/*
 * One of the program's epoll sets. The kernel's set holds every member except the managed sockets,
 * which Shunt takes out of it and serves from the list here.
 *
 * Like a socket's, a set's memory is only ever reused for another set.
 */
#pragma once

#include <sys/epoll.h>

#include "transport/link.h"

struct item;

struct set_link {
    struct link *link;
    unsigned items;
    uint64_t tag;
    struct set_link *next;
};

struct set {
    struct descriptor descriptor;
    struct set *next_made;
    struct set *next_free;

    /* `links_lock` guards these. It comes before a link's lock, and `lock` comes after. */
    struct lock links_lock;
    struct set_link *_Atomic links; /* of the channels of its items */
    unsigned link_sleepers;
    bool links_entrusted;

    struct lock lock;
    unsigned sleepers;
    struct item *members;
    struct item *queue; /* a ring of the items that are ready, or were lately */
    unsigned queued;
    _Atomic unsigned taken; /* items that the kernel does not serve */
    _Atomic unsigned moves; /* of items, counted while neither the kernel nor the queue has them */
    struct own_fd wake;
    bool rung;
    bool exposed; /* it is itself waited for, so `wake` must show whether an item is ready */
    _Atomic bool has_nested;
    struct item *_Atomic inherited; /* the members at a fork, if the parent served some of them */

    /* Hints, which need no lock. */
    _Atomic bool kernel_first;
    _Atomic unsigned quiet_polls; /* of the kernel's set, in a row */
    _Atomic uint64_t next_kernel_poll;
};

/* Marks Shunt's own members of the kernel's set. The low bits are their descriptor. */
#define SET_TAG UINT64_C(0xd3a57c19e6b00000)

INLINE bool set_is_tag(uint64_t data)
{
    return (data & ~(uint64_t)(DESCRIPTOR_LIMIT - 1)) == SET_TAG;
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

/* After own_move, while the old number is still open. */
void sets_follow_move(const struct own_fd *moved);

/* Under `lock`. */
int set_control(const struct set *set, int operation, int fd, struct epoll_event *event);
int set_open_wake(struct set *set);
void set_ring(struct set *set);
void set_hush(struct set *set);
