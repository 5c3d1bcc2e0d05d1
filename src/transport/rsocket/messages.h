/*
 * An rsocket link's data path. A lane's writes travel as messages in the rsocket's one byte
 * stream, and the receiver copies each into its ring. The link's lock guards all of it.
 */
#pragma once

#include "transport/rdma/lane.h"
#include "transport/rsocket/io_thread.h"

enum { MESSAGE_PARTS = 2, STAGING_SIZE = 128 * KIB };

struct staging {
    size_t start, end;
    char bytes[STAGING_SIZE];
};

struct message_link {
    struct rdma_link base;
    struct io_thread *io;
    int socket;
    bool io_thread_awaits_room;

    /* An rsocket retries a write without end, so only silence shows that the path is dead. */
    bool owes_answer;
    uint64_t unanswered_since;
    uint64_t writes, writes_taken;
    uint64_t writes_asked; /* up to which an answer has been asked for */

    struct staging out, in;
};

void messages_init(struct message_link *messages, struct pool *pool);

/* Its context's `drain`. */
void messages_drain(struct link *link);

/* For the I/O thread: drains, and returns the events to wait for. */
short messages_exchange(struct message_link *messages);

/* Call a few times a second: answers the peer, and reports the link if the peer does not. */
void messages_review(struct message_link *messages);
