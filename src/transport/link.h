/*
 * What carries many lanes to one peer. Its context's lock guards the fields that are not the
 * service thread's. A link outlives its lanes.
 */
#pragma once

#include "protocol/limits.h"
#include "transport/context.h"
#include "transport/transport.h"

enum link_state { LINK_NEW, LINK_CONNECTING, LINK_READY, LINK_FAILED };

struct link {
    const struct link_operations *operations;
    struct context *context; /* it does not change once the link is ready */
    _Atomic enum link_state state;
    _Atomic enum reason trouble;
    const char *_Atomic cause; /* of that, in a few words, if any is known */

    /* The service thread's. */
    struct route *route;
    uint64_t id;
    bool active;            /* this end asked for it */
    unsigned first_address; /* which of the peer's to try first */
    unsigned thread;        /* the thread_number and NUMA node of the thread that it was made for */
    int node;
    unsigned users;
    enum reason peers_reason; /* if the peer ended it */
    bool stopping;            /* it has failed, but its device may still touch the lanes' memory */
    uint64_t ready_at;
    uint64_t deadline;
    struct task task;
    struct link *prev, *next;

    struct lane **lanes;
    uint32_t slots;
    uint32_t slots_used;
    uint32_t last_slot;
    struct link *prev_in_context, *next_in_context;

    struct context own_context; /* unless the transport moves it to a shared one */
};

INLINE struct link *link_of_own_context(struct context *context)
{
    return CONTAINER_OF(context, struct link, own_context);
}

INLINE void link_lock(const struct link *link)
{
    lock_take(&link->context->lock);
}

INLINE void link_unlock(const struct link *link)
{
    lock_release(&link->context->lock);
}

/* On the service thread, under the lock of `context`. */
void link_join(struct link *link, struct context *context);

/* On the service thread, before it is ready: returns it to its own. */
void link_leave_context(struct link *link);

/* For transports, under the lock. */
void link_report(struct link *link, enum reason trouble);
bool link_add_lane(struct link *link, struct lane *lane);
void link_remove_lane(struct link *link, struct lane *lane);

INLINE struct lane *link_lane(const struct link *link, uint32_t slot)
{
    return slot < link->slots ? link->lanes[slot] : NULL;
}

/* Takes in what has arrived, stops the transport and tells every lane. */
void link_halt(struct link *link, enum reason reason);
