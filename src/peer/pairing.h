/*
 * One connection's place with a peer, from FRAME_PAIR until both ends have released it. Only then
 * can nothing reach its lane any more. The service thread's alone.
 */
#pragma once

#include "memory/containers.h"
#include "peer/peer.h"

struct search;

enum pairing_state {
    PAIRING_UNCLAIMED, /* an early proposal, for a connection that has no search yet */
    PAIRING_WAITING,   /* for its link, or for buffers */
    PAIRING_OPEN,      /* for the peer's FRAME_LANE */
    PAIRING_PAIRED,
    PAIRING_QUIESCING, /* given up, but something of ours may still be on its way */
    PAIRING_RELEASED,  /* waiting for the peer's FRAME_RELEASE */
};

struct pairing {
    uint64_t id;
    enum pairing_state state;
    struct peer *peer;
    struct search *search; /* until it is given up */
    struct link *link;
    struct lane *lane;
    struct frame peers_lane; /* type 0 until it has come */
    bool early;
    unsigned kept_count;
    struct frame kept[2]; /* an offer and a half close may follow an early proposal at once */
    struct tuple tuple;   /* while it is held, as the peer sees it */
    UT_hash_handle by_tuple;
    bool peer_released;
    enum reason reason;
    struct task task;
    UT_hash_handle hh;
};

/* The connecting end proposes, and the accepting end accepts. A failure goes to search_fail. */
void pairing_answer_seek(struct peer *peer, struct search *search, const struct frame *seek);
void pairing_propose_early(struct peer *peer, struct search *search, struct link *link);
bool pairing_accept(struct peer *peer, struct search *search, const struct frame *pair);

/* The proposal that is held for this end of a connection, or NULL. */
struct pairing *pairing_find_unclaimed(const struct tuple *ours);
void pairing_claim(struct pairing *pairing, struct search *search);

/* Parts it from its search. It is freed later, by its own task. */
void pairing_release(struct pairing *pairing, enum reason reason);

bool pairings_take_frame(struct peer *peer, const struct frame *frame);
void pairings_follow_link(struct peer *peer, const struct link *link);
void pairings_lose_peer(struct peer *peer, enum peer_loss loss, enum reason reason);
