/*
 * Finds the process at the other end of a TCP connection, and pairs the two ends on a lane.
 * Only the service thread uses a discovery. It holds no lock when it starts one or is called back.
 * It stops one under the socket's lock, so stopping never calls back.
 */
#pragma once

#include "transport/lane.h"

struct discovery;

/* None of these may call back into src/peer. */
struct discovery_client {
    /* Why it is not paired: REASON_UPGRADING once the other end is found, or what went wrong. */
    void (*report)(struct discovery *discovery, enum reason reason);
    /* The lane is connected and its link is ready. It stays valid until discovery_stop. */
    void (*paired)(struct discovery *discovery, struct lane *lane);
    /* After `paired`: a frame of the connection or of the lane, or FRAME_RELEASE. */
    void (*take_frame)(struct discovery *discovery, const struct frame *frame);
    /* After `paired`: the control channel has ended, and every frame it carried was delivered. */
    void (*lose_peer)(struct discovery *discovery, enum peer_loss loss);
};

struct discovery {
    /* The client fills these in, and zeroes the rest, before the first discovery_start. */
    const struct discovery_client *client;
    struct tuple tuple;
    bool connector;   /* this end called connect */
    unsigned context; /* thread_context and NUMA node of the thread that uses the connection */
    int node;

    struct search *search; /* all that src/peer keeps for it */
    uint64_t last_peer;    /* the identity of the last that it was paired with, or 0 */
    bool out_of_touch;     /* at the last start, there was no control channel to that one */
};

/*
 * Makes one attempt, unless one is under way or it is paired. After a failed attempt the other end
 * can still find this one, and so pair it, at any time until discovery_stop.
 */
void discovery_start(struct discovery *discovery);

/* Ends the search or gives up the lane. Nothing is called back until the next discovery_start. */
void discovery_stop(struct discovery *discovery, enum reason reason);

/* Any thread. Reads the secret now, since a server may drop the right to do so after listen. */
void peers_prepare(void);

/* Any thread. Whether every frame sent so far is with the kernel, or its peer is gone. */
bool peers_flushed(void);
