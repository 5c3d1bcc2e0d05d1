/*
 * A control channel: a Unix or TCP socket that carries a greeting each way, and then frames.
 * Any thread may send; all else is the service thread's.
 *
 * Between hosts, only a FIN shows that the peer has gone. A reset or a silence cuts the channel,
 * which then keeps its frames until a successor, newly dialled and proved, gives it another socket.
 * Each end says how many frames it has had, and the other sends the rest again.
 */
#pragma once

#include "peer/keys.h"
#include "peer/sent_frames.h"
#include "runtime/service.h"

struct control_channel;

struct control_client {
    void (*opened)(struct control_channel *channel, uint64_t identity);
    /* The cut channel that this one says it succeeds, or NULL. */
    struct control_channel *(*predecessor)(struct control_channel *channel);
    /* It has lost its socket. `by_reset`: the network still works. */
    void (*cut)(struct control_channel *channel, bool by_reset);
    void (*resumed)(struct control_channel *channel);
    /* False if the frame is malformed. `passed` may be taken over. */
    bool (*take_frame)(struct control_channel *channel, const struct frame *frame,
                       struct own_fd *passed);
    /* Nothing more will arrive. The client must call control_close. */
    void (*ended)(struct control_channel *channel, enum peer_loss loss, enum reason reason);
};

enum control_stage {
    CONTROL_GREETING,
    CONTROL_AWAITING_KEYS,
    CONTROL_PROVING,
    CONTROL_OPEN,
    CONTROL_CUT,
    CONTROL_RESUMING, /* it has a socket again, and waits for the peer's FRAME_RECEIVED */
    CONTROL_CLOSED,
};

struct control_channel {
    const struct control_client *client;
    struct own_fd socket;
    bool sealed; /* it is between hosts, or a neighbour has yet to prove the secret */
    bool to_neighbour;
    struct socket_file file; /* at which that neighbour listens, or this process for it */
    bool dialled;
    uint32_t features;  /* ours at first, and after the greeting those that both ends have */
    uint64_t succeeds;  /* the name of the channel that it is to resume, or 0 */
    struct tuple tuple; /* of its first socket, if sealed */
    enum control_stage stage;
    struct greeting greeting;
    uint64_t identity;
    uint64_t name;              /* the start of the dialler's nonce, made odd */
    struct key_request request; /* its keys also prove each successor */
    uint8_t digest[KEY_SIZE];   /* of its subject */
    bool needs_proofs;          /* see credentials.h */
    uint64_t frames_taken;
    struct seal incoming;
    struct task task;
    _Atomic bool is_taking; /* frames that have been read are on their way to their sockets */
    size_t received;
    char partial[sizeof(struct record)];

    struct lock lock; /* guards these */
    struct seal outgoing;
    struct sent_frames history;
    bool holding; /* frames go only to the history, from a cut until it is resumed */
    struct outgoing *queue;
    size_t queued;
    size_t first_sent; /* bytes of the queue's first */
    long error;        /* that a send has taken from the socket */
    bool shut;
    const struct thread *corked_by;
};

/* The caller has filled in everything up to `tuple`, and zeroed the rest. */
enum reason control_start(struct control_channel *channel);

/* `fd` is duplicated and sent along, unless it is -1. */
void control_send(struct control_channel *channel, const struct frame *frame, int fd);

/* Any thread. Whether the peer's kernel has acknowledged every frame. */
bool control_has_delivered(struct control_channel *channel);

/* Any thread. Whether frames may have arrived that have not been passed on yet. */
bool control_has_input(struct control_channel *channel);

/* Between these two, the calling thread's frames wait, to go in one write. */
void control_cork(struct control_channel *channel);
void control_uncork(struct control_channel *channel);

/* Takes the frames that have arrived, up to the first that the caller does not want. */
void control_poll(struct control_channel *channel, bool (*wants)(const struct frame *frame));

void control_close(struct control_channel *channel);

/* Moves the socket of a successor that has just opened. The caller must control_close that. */
void control_resume(struct control_channel *channel, struct control_channel *successor);
