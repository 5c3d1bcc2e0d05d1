/*
 * A control channel: a Unix or TCP socket that carries a greeting each way, and then frames.
 * Any thread may send; all else is the service thread's.
 */
#pragma once

#include "base/service.h"
#include "peer/seal.h"

struct control_channel;

struct control_client {
    void (*opened)(struct control_channel *channel, uint64_t identity);
    /* False if the frame is malformed. `passed` may be taken over. */
    bool (*take_frame)(struct control_channel *channel, const struct frame *frame,
                       struct own_fd *passed);
    /* Nothing more will arrive. The client must call control_close. */
    void (*ended)(struct control_channel *channel, enum departure departure, enum reason reason);
};

enum control_stage { CONTROL_GREETING, CONTROL_PROVING, CONTROL_OPEN, CONTROL_CLOSED };

struct control_channel {
    const struct control_client *client;
    struct own_fd socket;
    bool sealed; /* it is between hosts */
    bool dialled;
    enum control_stage stage;
    struct tuple tuple; /* if sealed */
    struct greeting greeting;
    uint64_t identity;
    struct seal incoming;
    struct task task;
    size_t received;
    char partial[sizeof(struct record)];

    struct lock lock; /* guards these, and is the last in the order but for the heap's */
    struct seal outgoing;
    struct outgoing *queue;
    size_t queued;
    size_t first_sent; /* bytes of the queue's first */
    bool silenced;     /* a send found that the host no longer answers */
    bool shut;
};

/* The caller has filled in everything up to `tuple`, and zeroed the rest. */
enum reason control_start(struct control_channel *channel);

/* `fd` is duplicated and sent along, unless it is -1. */
void control_send(struct control_channel *channel, const struct frame *frame, int fd);
void control_close(struct control_channel *channel);
