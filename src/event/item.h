/*
 * One socket's registration in one set. It moves out of the kernel's set when the socket becomes
 * managed, and back afterwards. It is changed under both the socket's lock and the set's, except
 * for what the queue keeps in it, which needs only the set's.
 */
#pragma once

#include "event/set.h"
#include "socket/socket.h"

enum item_state {
    ITEM_IN_KERNEL,
    ITEM_ARMED,
    ITEM_SPENT,   /* one-shot, and reported */
    ITEM_DELETED, /* kept, since programs add and delete around every wait */
};

/* What an edge-triggered item has accounted for. */
struct edge_state {
    uint64_t landed;
    unsigned edges;
    unsigned shortages;
    bool lacks_room;
    bool fresh; /* just armed, so any readiness is an edge */
};

struct item {
    struct watcher watcher;
    struct socket *socket;
    struct set *set;
    int fd;
    bool in_kernel; /* `state`, for those who hold only the socket's lock */
    enum item_state state;
    struct epoll_event event;
    struct lane *lane;
    struct item *prev_member, *next_member;

    /* The queue's. */
    struct item **list; /* NULL: not queued, so its lane has been asked to notify it */
    struct item *prev, *next;
    unsigned idle;
    uint64_t ready_since; /* in ticks, or 0 if it was not ready when last polled */
    bool late;            /* it has missed one cutoff */
    bool is_timed;        /* its lane has been told so */
    struct edge_state seen;
};

/* The nearest that the kernel can be asked for. A spent item may then report an error once more. */
INLINE struct epoll_event item_registration(const struct item *item)
{
    return (struct epoll_event){item->state == ITEM_SPENT ? EPOLLONESHOT : item->event.events,
                                item->event.data};
}

/* epoll_ctl. Returns 0, a negative errno or NOT_OURS. */
long items_control(int set_fd, int operation, int fd, struct epoll_event *event);

/* With no lock held, once the set has lost its last descriptor. */
void items_remove_all(struct set *set);
