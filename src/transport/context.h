/*
 * Where links get their events: the bytes and credit that have arrived for their lanes. Any thread
 * may drain a context, which wakes the threads whose lanes have events and no others.
 *
 * Of the threads that sleep for a context, one *leads* it: it sleeps on the doorbell, and drains
 * for the others. The lead goes to whoever joins while it is free. In between the service thread
 * has it, since that can be given it without a wake-up.
 *
 * On verbs, a thread's links on one device share a context. Any other link has its own.
 * `lock` guards the context, its links and their lanes. A context outlives its links.
 */
#pragma once

#include "runtime/lock.h"
#include "runtime/service.h"

struct context;
struct link;
struct waiter;

struct context_operations {
    /* Any thread, with no lock. Optional: false if `drain` would certainly find nothing. */
    bool (*has_events)(struct context *context);

    /* Any thread, under the lock, while the context works. */
    void (*drain)(struct context *context);

    /* The same, but a transport that drains on a thread of its own has no doorbell, nor these. */
    void (*arm)(struct context *context,
                bool armed);                      /* whether events make the doorbell readable */
    void (*acknowledge)(struct context *context); /* empties the doorbell */
};

/* One waiter's place in one context. Only its own thread changes `leads`. */
struct context_member {
    struct context *context;
    struct waiter *waiter;
    bool leads;
    unsigned rings_for_others;
    struct context_member *prev, *next;
};

enum leader { LEADER_NONE, LEADER_MEMBER, LEADER_SERVICE };

struct context {
    const struct context_operations *operations;
    bool shares_memory;
    struct own_fd doorbell; /* readable when the context is armed and has events */
    struct lock lock;
    bool works;
    enum leader leader;
    struct context_member *members;
    unsigned delegations;
    struct link *links;

    /* While there is no leader. */
    struct task check;
    enum delay check_within; /* DELAY_NONE unless it is scheduled */
    unsigned drains;         /* by the program's threads, in this period */
    uint64_t period_end;
    bool was_busy; /* in the last period */
};

/* The doorbell must be open. */
void context_start(struct context *context);

/* Takes in what has arrived, and no more after that. It waits for the members to leave. */
void context_stop(struct context *context);

/* On the service thread, before it is freed. */
void context_close(struct context *context);

void context_drain(struct context *context);

INLINE void context_poll(struct context *context)
{
    if (!context->operations->has_events || context->operations->has_events(context))
        context_drain(context);
}

/* For waiter.c. A context with no working doorbell takes no member, and returns false. */
bool context_join(struct context_member *member);
void context_leave(struct context_member *member);

/* The leader has found the doorbell readable. After that it must leave, or say that it stays. */
void context_take_ring(struct context_member *member);
void context_stay(struct context_member *member);

/* Empties the doorbell and drains, for a thread that is no member. */
void context_acknowledge(struct context *context);

/* Around a time when events must be handled promptly although no thread may be waiting. */
void context_delegate(struct context *context);
void context_undelegate(struct context *context);

/* For transports, under the lock. A drain must follow context_delegate_locked. */
void context_delegate_locked(struct context *context);
void context_report(struct context *context, enum reason trouble); /* to each of its links */

INLINE void context_drain_locked(struct context *context)
{
    context->drains += !thread.internal;
    if (likely(context->works))
        context->operations->drain(context);
}
