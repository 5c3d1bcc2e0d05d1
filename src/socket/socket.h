/*
 * One of the program's TCP sockets. `lock` guards all of it, except what is marked otherwise.
 *
 * A socket's memory is only ever reused for another socket. So a thread may lock one that it found
 * in the descriptor table, and only then check that the table still names it.
 */
#pragma once

#include "connection/connection.h"
#include "memory/object_pool.h"
#include "peer/payoff.h"
#include "stats/counters.h"

enum phase { PHASE_FREE, PHASE_FRESH, PHASE_LISTENING, PHASE_CONNECTED };

/* What this process has done about other processes that may hold the socket. See holders.h. */
enum claim {
    CLAIM_NONE,
    CLAIM_USER,      /* no other process has used it */
    CLAIM_CONTESTED, /* the parent was using it at the fork */
    CLAIM_SHARED,    /* it stays on TCP for every holder */
};

/* An epoll registration, or a thread that sleeps. */
struct watcher {
    /* Readiness may have changed. Under the socket's `watch_lock`, and perhaps a link's lock. */
    void (*notify)(struct watcher *watcher);
    /* Optional, under the socket's lock: it has gained or lost its lane, or is closing. */
    void (*follow)(struct watcher *watcher);
    const _Atomic bool *is_awaited; /* a registration's: whether a thread waits in its set */
    struct watcher *prev, *next;
};

/* Readiness of a managed socket. It may be read without the lock, by a watcher or a user. */
struct readiness {
    _Atomic unsigned mask;        /* all that does not depend on the lane */
    struct lane *_Atomic reading; /* set while the next byte comes from the window */
    struct lane *_Atomic writing; /* set while the next byte goes to the backlog */
    _Atomic unsigned changes;     /* counts everything that a waiter should look at */
    _Atomic unsigned edges;       /* counts the events on TCP */
    _Atomic unsigned shortages;   /* counts the sends that ran out of room */
};

enum { KEEPALIVE_OPTIONS = 5 };

/* Socket options that Shunt has changed for the time being, with the program's own values. */
struct saved_options {
    bool resets_on_close;
    bool kept_alive;
    struct linger linger;
    int keepalive[KEEPALIVE_OPTIONS];
};

/* SO_RCVTIMEO or SO_SNDTIMEO. */
struct timeout {
    uint64_t duration; /* as the kernel has rounded it; 0 until a wait has asked */
    bool is_negative;  /* calls do not wait, although the kernel reads it back as no limit */
};

/* The states of a connection that a thread may wait for. */
struct stage {
    uint8_t discovery, send, receive, close;
    bool has_reset, awaits_upgrade;
};

/* See early.h. */
struct early {
    unsigned looks; /* calls that may still try to pair it */
    bool has_tuple; /* in the socket's discovery */
    bool tried;     /* to upgrade, early or not */
    bool paired;    /* or set out to be, early */
    struct forecast forecast;
};

/* One connection's part of struct network_counts. Each wraps. */
struct sending_counts {
    uint32_t segments, retransmissions, sending_ms, limited_ms;
};

struct socket {
    /* These outlive a reuse. */
    struct descriptor descriptor;
    struct lock lock;
    struct lock watch_lock; /* `watchers` is changed under both locks, and read under either */
    _Atomic unsigned kernel_pollers; /* see socket_begin_kernel_poll */
    _Atomic bool managed;            /* the kernel's socket is not the whole truth */
    _Atomic bool has_lane;           /* whether socket_lane gives one, for those without the lock */
    _Atomic bool wants_event;        /* the lane's next starts the timer */
    _Atomic uint64_t inode;          /* while it is managed */
    _Atomic unsigned epoch;          /* the process's, when the socket was made */
    struct lane_owner owner;
    struct pool_entry pooled;
    struct readiness readiness;
    struct pending_event
        *pending_events; /* the service thread's: what it found the socket too busy for ... */
    bool was_busy;       /* ... and whether that was so at its last try */
    _Atomic bool has_pending_events; /* whether there is any, for other threads */

    /* These start at zero. */
    enum phase phase;
    bool steady; /* it reads from the window, and no hand-back has begun */
    bool nonblocking;
    struct connection_record *record; /* never NULL */
    struct lane *lane;                /* from pairing until the service thread releases it */
    uint64_t window_calls;
    struct connection connection;

    unsigned users;           /* threads in a call on it, with the lock released */
    unsigned lane_users;      /* those that need the lane to stay */
    unsigned room_waiters;    /* those of them that would not notice bytes */
    unsigned kernel_readers;  /* those in the kernel's recv ... */
    unsigned kernel_writers;  /* ... and send */
    unsigned kernel_watchers; /* epoll registrations that the kernel serves */
    unsigned registrations;   /* all of them */
    struct watcher *watchers;
    bool has_timer; /* which notices if nobody waits for it through Shunt */

    enum reason obstacle;          /* a watcher's reason to keep it on TCP */
    uint64_t tcp_arrived;          /* how far the kernel's bytes have counted as edges */
    uint64_t received_twice;       /* from the lane's window and in its replay, as last counted */
    uint64_t tcp_bytes_kept;       /* by the reasons that it had earlier */
    struct sending_counts sending; /* the kernel's, as last counted */
    struct stage stage;            /* as last published */
    enum socket_watch watched;     /* by the service thread */
    bool closing;                  /* tells the watchers to go */

    /* What the program has said of it. */
    bool connector;
    bool small_buffer;
    bool reports_unread; /* TCP_INQ */
    struct timeout receive_timeout, send_timeout;
    unsigned context;
    int node;
    struct discovery discovery; /* the service thread's, unless the connection is released */
    struct early early;
    unsigned looks;      /* see struct view */
    uint64_t refused_at; /* the backlog's end plus one, when a send last found no room */

    enum claim claim;
    bool watched_at_fork;

    int withheld_error;   /* taken from the kernel by a call that had a count to return */
    int replaced_fd;      /* the last number that dup2 took from it, plus one */
    int untracked_fd;     /* the same for stdio, where the number still names the kernel's socket */
    struct own_fd parked; /* keeps it open after close, while the peer is owed something */
    struct saved_options saved;
    struct connection_record private_record;
};

INLINE void socket_lock(struct socket *socket)
{
    lock_take(&socket->lock);
}

INLINE void socket_unlock(struct socket *socket)
{
    lock_release(&socket->lock);
}

/* Without the lock, so it may be another socket by the time it is used. */
INLINE struct socket *socket_peek(int fd)
{
    struct descriptor *descriptor = descriptor_get(fd);

    return descriptor && descriptor->kind == DESCRIPTOR_SOCKET ? (struct socket *)descriptor : NULL;
}

INLINE bool socket_is_named(const struct socket *socket, int fd)
{
    return descriptor_get(fd) == &socket->descriptor;
}

/* The socket that `fd` names, locked; or NULL. */
INLINE struct socket *socket_find(int fd)
{
    for (struct socket *socket = socket_peek(fd); socket; socket = socket_peek(fd)) {
        socket_lock(socket);
        if (likely(socket_is_named(socket, fd)))
            return socket;
        socket_unlock(socket);
    }
    return NULL;
}

/* A descriptor for the kernel's socket, or -1 once it is closed. */
INLINE int socket_fd(const struct socket *socket)
{
    return socket->descriptor.aliases ? load_relaxed(&socket->descriptor.fd)
                                      : own_fd(&socket->parked);
}

/* The lane, for as long as the connection has a use for it. */
INLINE struct lane *socket_lane(const struct socket *socket)
{
    return connection_has_lane(&socket->connection) ? socket->lane : NULL;
}

INLINE bool socket_was_forked(const struct socket *socket)
{
    return load_relaxed(&socket->epoch) != load_relaxed(&process.epoch);
}

/* Which of the `wanted` events poll would report of a managed socket. */
INLINE unsigned socket_readiness(const struct socket *socket, unsigned wanted)
{
    unsigned mask = load_acquire(&socket->readiness.mask);
    const struct lane *reading = load_acquire(&socket->readiness.reading);
    const struct lane *writing = load_acquire(&socket->readiness.writing);

    if (reading &&
        atomic_load(reading->landed) > load_relaxed(&socket->connection.receive.consumed))
        mask |= READABLE;
    if (writing && wanted & WRITABLE) {
        uint64_t needed = backlog_writable_at(&writing->backlog);

        /* The checked credit spares a look at a line that the reader keeps writing. */
        if (load_relaxed(&socket->connection.send.credited) >= needed ||
            atomic_load(writing->credited) >= needed)
            mask |= WRITABLE;
    }
    return mask & wanted;
}

/* The sides of the lane that can bring any of these events, a bit for each. */
INLINE unsigned socket_sides(const struct socket *socket, unsigned events)
{
    return (events & READABLE && load_relaxed(&socket->readiness.reading) ? 1U << FOR_BYTES : 0) |
           (events & WRITABLE && load_relaxed(&socket->readiness.writing) ? 1U << FOR_ROOM : 0);
}

/* A locked socket that `fd` now names, or NULL if there is no memory. */
struct socket *socket_new(int fd);

/* Unlocks and frees a socket that nothing refers to any more. */
void socket_free(struct socket *socket);

extern struct object_pool all_sockets;

/* In a forked child: keeps only what is true of the kernel's socket. */
void socket_inherit(struct socket *socket);

void socket_add_watcher(struct socket *socket, struct watcher *watcher);
void socket_remove_watcher(struct socket *socket, struct watcher *watcher);
void socket_notify_watchers(struct socket *socket);

/* A set that is only ever asked, with no wait, may be waited for where no hook sees it. */
bool socket_is_awaited_by_epoll(const struct socket *socket);

/* Calls each watcher's `follow`, so epoll registrations move out of the kernel's set or back. */
void socket_update_watchers(struct socket *socket);

/* Has every thread that waits for the socket look again. */
void socket_wake(struct socket *socket);
