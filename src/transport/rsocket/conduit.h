/*
 * An rsocket link's data path. A mirror's writes travel as messages in the rsocket's one byte
 * stream, and the receiver copies each into its ring. The link's lock guards all of it.
 */
#pragma once

#include "transport/rdma/mirror.h"
#include "transport/rsocket/pump.h"

enum { CONDUIT_PARTS = 2, STAGING_SIZE = 128 * KIB };

struct staging {
    size_t start, end;
    char bytes[STAGING_SIZE];
};

struct conduit {
    struct mirror_link base;
    struct pump *pump;
    int socket;
    bool pump_awaits_room;

    /* An rsocket retries a write without end, so only silence shows that the path is dead. */
    bool owes_answer;
    uint64_t unanswered_since;

    struct staging out, in;
};

void conduit_init(struct conduit *conduit, struct pool *pool);

/* The link's `drain`. */
void conduit_drain(struct link *link);

/* For the pump: drains, and returns the events to wait for. */
short conduit_exchange(struct conduit *conduit);

/* Call a few times a second: answers the peer, and reports the link if the peer does not. */
void conduit_tick(struct conduit *conduit);
