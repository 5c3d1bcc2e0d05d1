/*
 * What src/peer keeps for a discovery. An attempt first asks the peers that are known already, and
 * then tries to be introduced to a new one. The service thread's alone.
 */
#pragma once

#include "memory/containers.h"
#include "peer/discovery.h"
#include "peer/peer.h"
#include "peer/reach.h"

struct search {
    struct discovery *discovery;
    struct tuple tuple;
    struct reach reach; /* no paths: it cannot be paired */
    bool awaits_reach;
    bool has_ended; /* its connection has, so it only makes a link */
    struct pairing *pairing;
    struct credentials *credentials;
    UT_hash_handle hh;

    /* While an attempt is under way. */
    struct search *prev, *next;
    struct task task;
    unsigned step;
    unsigned introductions; /* control channels that it may still cause */
    uint64_t introduced;    /* the identity in the last hello */
    uint64_t heard_at;      /* the time of the first */
    bool awaits_sign;       /* that its hellos reach another host */
    enum reason outcome;    /* unless it succeeds */
    struct own_fd mailbox;  /* where the connecting end waits for a hello */
    struct search *prev_waiting, *next_waiting;
};

/* The discovery's search, which is made if need be. NULL if there is no memory. */
struct search *search_of(struct discovery *discovery);

void search_found(struct search *search, struct pairing *pairing);
void search_fail(struct search *search, enum reason reason);

/* Why an attempt will fail, unless it succeeds after all. */
void search_suspect(struct search *search, enum reason reason);
void searches_suspect_host(const struct endpoint *host, enum reason reason);

/* Whether a local user, or a peer, can hold the other end. Some must also show credentials. */
bool search_trusts_user(struct search *search, uid_t user);
bool search_trusts(struct search *search, const struct peer *peer);
void search_ask(struct search *search, struct peer *peer);

/*
 * A few RDMA links cost little, whatever they carry. A shuffle would make hundreds that never pay,
 * so a further one must first be earned on TCP: see payoff_covers_link.
 */
bool search_may_add_peer(const struct search *search);

bool searches_share_server(const struct search *a, const struct search *b);

/* Starts the attempts that were waiting for reach_find. */
void searches_resume(void);

/* The unpaired search for a connection as its other end sees it; or NULL. */
struct search *searches_find(const struct tuple *theirs);

/* Whether a hello has invited this control channel. `tuple` is NULL within a host. */
bool searches_admit(const struct tuple *tuple, uid_t user);
bool searches_admit_neighbour(void);

/* A control channel has opened, or has failed for a reason worth reporting. */
void searches_meet(struct peer *peer);
void searches_miss(const struct peer *peer, enum reason reason);

/* From early.c: pairs an accepting end's search with a proposal that is held for it, if any is. */
bool search_take_proposal(struct search *search);

/* From introduction.c: parts the search from its discovery. False if there is no memory. */
bool search_outlive_connection(struct search *search);

void searches_take_proof(struct peer *peer, const struct frame *frame);
void searches_take_seek(struct peer *peer, const struct frame *frame);
bool searches_take_pair(struct peer *peer, const struct frame *frame);
