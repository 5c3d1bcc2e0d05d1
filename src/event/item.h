/*
 * One socket's registration in one set. It moves out of the kernel's set when the socket becomes
 * managed, and back afterwards. It is changed under both the socket's lock and the set's, except
 * for what the queue keeps in it, which needs only the set's.
 *
 * The kernel may have no room to take it back. Then it is *stranded*: it stays in the queue, which
 * asks the kernel's socket for its events, until a later try succeeds.
 */
#pragma once

#include "event/set.h"
#include "socket/socket.h"

enum item_state {
    ITEM_IN_KERNEL,
    ITEM_ARMED,
    ITEM_SPENT,   /* one-shot, and reported */
    ITEM_DELETED, /* one is kept for each socket, since programs add and delete around every wait */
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
    bool is_stranded;
    enum item_state state;
    struct epoll_event event;
    struct lane *lane;
    bool is_delegated; /* see set_contexts_add */
    struct item *prev_member, *next_member;

    /* The queue's. */
    struct item **list; /* NULL: not queued, so its lane has been asked to notify it */
    struct item *prev, *next;
    unsigned idle;
    unsigned ringing;     /* see lane_listen */
    uint64_t ready_since; /* in ticks, or 0 if it was not ready when last polled */
    bool late;            /* it has missed one cutoff */
    bool is_timed;        /* its lane has been told so */
    struct edge_state seen;
};

/* epoll_ctl. Returns 0, a negative errno or NOT_OURS. */
long items_control(int set_fd, int operation, int fd, struct epoll_event *event);

/* In a forked child, with no lock held: gives the set a member that the parent was serving. */
void item_inherit(struct set *set, const struct item *parents);

/* With no lock held: whether the socket that `fd` names is a member, under any number. */
bool items_have_socket(const struct set *set, int fd);

/* With no lock held: queues the stranded items, and offers one socket's to the kernel again. */
void items_retry_stranded(struct set *set);

/* With no lock held, once the set has lost its last descriptor. */
void items_remove_all(struct set *set);
