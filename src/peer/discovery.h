/*
 * Finds the process at the other end of a TCP connection, and pairs the two ends on a lane.
 * Only the service thread uses a discovery, or a thread that has the service lock. It holds no lock
 * when it starts one or is called back. It stops one under the socket's lock, so stopping never
 * calls back.
 */
#pragma once

#include "transport/lane.h"

struct discovery;

/* None of these may call back into src/peer. */
struct discovery_client {
    /* Why it is not paired: REASON_UPGRADING once the other end is found, or what went wrong. */
    void (*report)(struct discovery *discovery, enum reason reason);
    /* Optional: the attempt goes on, but this is how it would end now. */
    void (*suspect)(struct discovery *discovery, enum reason reason);
    /*
     * The lane's link is ready, and the lane stays valid until discovery_stop. It is connected,
     * unless it is `tentative`: then FRAME_LANE says when it is, and any other frame that it won't
     * be.
     */
    void (*paired)(struct discovery *discovery, struct lane *lane, bool tentative);
    /* After `paired`: a frame of the connection or of the lane, or FRAME_RELEASE. */
    void (*take_frame)(struct discovery *discovery, const struct frame *frame);
    /* After `paired`: the control channel has ended, and every frame it carried was delivered. */
    void (*lose_peer)(struct discovery *discovery, enum peer_loss loss);
};

/* The process at the other end of a connection, and what it took to pair with it. */
struct partner {
    uint64_t identity; /* 0: none */
    uint8_t path;
    uint8_t context; /* the accepting end's */
};

/* How many bytes had passed, and when. Zeros until they are first counted. */
struct traffic_sample {
    uint64_t bytes;
    uint64_t time;
};

struct discovery {
    /* The client fills these in, and zeroes the rest, before the first discovery_start. */
    const struct discovery_client *client;
    struct tuple tuple;
    bool connector;   /* this end called connect */
    unsigned context; /* thread_number and NUMA node of the thread that uses the connection */
    int node;
    bool introduces; /* later connections need the peer, even if this one ends first */
    bool is_worth_a_link;
    struct traffic_sample last_sample;

    struct search *search;  /* all that src/peer keeps for it */
    struct partner partner; /* the last that it was paired with */
    bool out_of_touch;      /* at the last start, there was no control channel to that one */
    bool early;             /* the last pairing was an early upgrade */
};

/*
 * Makes one attempt, or starts that over, unless it is paired. After a failed attempt the other end
 * can still find this one, and so pair it, at any time until discovery_stop.
 */
void discovery_start(struct discovery *discovery);

/*
 * An early upgrade needs no search. The connecting end proposes a lane to the `likely` partner, and
 * the accepting end takes a proposal that has arrived, from that one or any other. The first
 * function says whether that can be done now, and calls back only for other connections. The second
 * must follow under the same lock, in place of discovery_start.
 */
bool discovery_can_pair_early(const struct discovery *discovery, const struct partner *likely);
void discovery_pair_early(struct discovery *discovery, const struct partner *likely);

/* Ends the search or gives up the lane. Nothing is called back until the next discovery_start. */
void discovery_stop(struct discovery *discovery, enum reason reason);

/* Any thread. Reads the secret now, since a server may drop the right to do so after listen. */
void peers_prepare(void);

/*
 * The same for all else that a process may lose the right to: it starts the worker and opens the
 * devices, and waits for that. The service thread must be running.
 */
void peers_prepare_fully(void);

/* Any thread. While it is on, each peer is let go as soon as it has no connection. Calls nest. */
void peers_leave(bool on);
unsigned peers_count(void);

/* Any thread, as the process exits. */
void peers_remove_files(void);

/* Any thread. Whether every frame sent so far is with the kernel, or its peer is gone. */
bool peers_flushed(void);
