/*
 * Where links get their news: the bytes and credit that have arrived for their lanes. Any thread
 * that waits for one of those drains the context, and wakes the waiters of the others. A thread
 * that cannot sleep on the doorbell delegates that to the service thread.
 *
 * On verbs, a thread's links on one device share a context. Any other link has its own.
 * `lock` guards the context, its links and their lanes. A context outlives its links.
 */
#pragma once

#include "runtime/service.h"

struct context;
struct link;

struct context_operations {
    /* Any thread, with no lock. Optional: false if `drain` would certainly find nothing. */
    bool (*has_news)(struct context *context);

    /* Any thread, under the lock, while the context works. */
    void (*drain)(struct context *context);
    void (*arm)(struct context *context, bool armed); /* whether news makes the doorbell readable */
    void (*acknowledge)(struct context *context);     /* empties the doorbell */
};

/*
 * An epoll set that has the doorbell. It must lose it before that is closed: the kernel holds a
 * file for a moment to poll it, and the last holder would wait for any socket that a peer has
 * passed in it.
 */
struct doorbell_holder {
    void (*let_go)(struct doorbell_holder *holder); /* under the context's lock */
    struct doorbell_holder *prev, *next;
};

struct context {
    const struct context_operations *operations;
    bool shares_memory;
    struct own_fd doorbell; /* readable when the context is armed and has news */

    struct lock lock;
    bool works;
    unsigned sleepers; /* on the doorbell */
    unsigned delegations;
    bool served;             /* the service thread is one of the sleepers */
    _Atomic bool had_waiter; /* since the service thread last looked; a hint that needs no lock */
    unsigned shared_wakes;   /* of the service thread, in a row, that followed a waiter */
    struct task pause; /* scheduled while it has delegations, but leaves them to the waiters */
    struct doorbell_holder *holders;
    struct link *links;
};

/* The doorbell must be open. */
void context_start(struct context *context);

/* Takes in what has arrived, and no more after that. The holders let go of the doorbell. */
void context_stop(struct context *context);

/* On the service thread, before it is freed. */
void context_close(struct context *context);

/* Under the lock. A context that has stopped takes no holder, and returns false. */
bool context_add_holder(struct context *context, struct doorbell_holder *holder);
void context_remove_holder(struct context *context, struct doorbell_holder *holder);

void context_drain(struct context *context);

INLINE void context_poll(struct context *context)
{
    if (!context->operations->has_news || context->operations->has_news(context))
        context_drain(context);
}

/* A thread that waits for the context by itself is about to poll or sleep. */
INLINE void context_note_waiter(struct context *context)
{
    store_relaxed(&context->had_waiter, true);
}

/* Around a sleep on the doorbell. */
void context_begin_sleep(struct context *context);
void context_end_sleep(struct context *context);

/* Call when the doorbell was found readable. */
void context_acknowledge(struct context *context);

/* Around a time when news must be handled although no thread may be watching. */
void context_delegate(struct context *context);
void context_undelegate(struct context *context);

/* For transports, under the lock. A drain must follow context_delegate_locked. */
void context_delegate_locked(struct context *context);
void context_report(struct context *context, enum reason trouble); /* to each of its links */

INLINE void context_drain_locked(struct context *context)
{
    if (likely(context->works))
        context->operations->drain(context);
}
