/*
 * A link's news: any thread that waits for one of its channels drains it, and wakes the others
 * whose channels it finds. The service thread stands in only for those that cannot, its wards.
 *
 * `lock` guards the fields below it. A link outlives its channels.
 */
#pragma once

#include "base/service.h"
#include "transport/transport.h"

/* As many as a page of bits can name. Slot 0 is no channel. */
enum { LINK_SLOTS = 28672 };

enum link_state { LINK_NEW, LINK_CONNECTING, LINK_READY, LINK_FAILED };

struct link {
    const struct link_operations *operations;
    struct own_fd doorbell; /* readable when the link is armed and has news */
    _Atomic enum link_state state;
    _Atomic enum reason trouble;

    /* The service thread's. */
    struct route *route;
    uint64_t id;
    bool active;            /* this end asked for it */
    unsigned first_address; /* which of the peer's to try first */
    unsigned users;
    uint64_t deadline;
    struct task task;
    struct link *prev, *next;

    struct lock lock;
    unsigned sleepers; /* on the doorbell */
    unsigned wards;
    bool served; /* the service thread is one of the sleepers */
    struct channel **channels;
    uint32_t slots;
    uint32_t slots_used;
    uint32_t last_slot;
};

INLINE bool link_is_slot(uint32_t slot)
{
    return slot && slot < LINK_SLOTS;
}

void link_drain(struct link *link);

INLINE void link_poll(struct link *link)
{
    if (!link->operations->has_news || link->operations->has_news(link))
        link_drain(link);
}

/* Around a sleep on the doorbell. */
void link_begin_sleep(struct link *link);
void link_end_sleep(struct link *link);

/* Call when the doorbell was found readable. */
void link_acknowledge(struct link *link);

/* Around a time when news must be handled although no thread may be watching. */
void link_entrust(struct link *link);
void link_reclaim(struct link *link);

/* For transports, under the link's lock. */
void link_add_ward(struct link *link);
void link_report(struct link *link, enum reason trouble);
bool link_add_channel(struct link *link, struct channel *channel);
void link_remove_channel(struct link *link, struct channel *channel);

INLINE struct channel *link_channel(const struct link *link, uint32_t slot)
{
    return slot < link->slots ? link->channels[slot] : NULL;
}

/* Takes in what has arrived, stops the transport and tells every channel. */
void link_halt(struct link *link, enum reason reason);
