/*
 * Finds the process at the other end of a TCP connection, and pairs the two ends on a channel.
 * Only the service thread uses a seeker, and it holds no lock when it calls in or is called back.
 */
#pragma once

#include "transport/channel.h"

struct seeker;

/* None of these may call back into src/peer. */
struct seeker_client {
    /* Why it is not paired: REASON_UPGRADING once the other end is found, or what went wrong. */
    void (*report)(struct seeker *seeker, enum reason reason);
    /* The channel is connected and its link is ready. It stays valid until seeker_withdraw. */
    void (*paired)(struct seeker *seeker, struct channel *channel);
    /* After `paired`: a frame of the stream or of the channel, or FRAME_RELEASE. */
    void (*take_frame)(struct seeker *seeker, const struct frame *frame);
    /* After `paired`: the control channel has ended, and every frame it carried was delivered. */
    void (*lose_peer)(struct seeker *seeker, enum departure departure);
};

struct seeker {
    /* The client fills these in, and zeroes the rest, before the first seeker_seek. */
    const struct seeker_client *client;
    struct tuple tuple;
    bool connector;   /* this end called connect */
    unsigned context; /* thread_context and NUMA node of the thread that uses the connection */
    int node;

    struct search *search; /* all that src/peer keeps for it */
};

/*
 * Makes one attempt, unless one is under way or it is paired. After a failed attempt the other end
 * can still find this one, and so pair it, at any time until seeker_withdraw.
 */
void seeker_seek(struct seeker *seeker);

/* Ends the search or gives up the channel. Nothing is called back until the next seeker_seek. */
void seeker_withdraw(struct seeker *seeker, enum reason reason);

/* Any thread. Reads the secret now, since a server may drop the right to do so after listen. */
void peers_prepare(void);

/* Any thread. Whether every frame sent so far is with the kernel, or its peer is gone. */
bool peers_flushed(void);
