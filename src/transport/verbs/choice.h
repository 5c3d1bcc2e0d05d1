/*
 * Which two ports a link joins. The passive end lists its addresses, and the active end chooses
 * one, and one of its own. All this is the worker thread's.
 */
#pragma once

#include "protocol/frame.h"
#include "transport/verbs/known_host.h"
#include "transport/verbs/port.h"

enum { CANDIDATES_MAX = 64, FAILURES_KEPT = 32 };

struct candidates {
    unsigned count;
    struct port_candidate each[CANDIDATES_MAX];
};

/* The last links to one peer that failed. */
struct failures {
    struct failure {
        uint16_t own_port;
        uint16_t peers_port;
        uint8_t peers_gid[16];
        uint16_t partition;
    } each[FAILURES_KEPT];
    unsigned count;
    uint64_t forget_at; /* all at once, or a long search would come round to the first again */
};

/* What the choice depends on, besides the ports. */
struct chooser {
    int node;                /* of the thread that the link is for */
    struct endpoint control; /* this end of the control channel, which the peer is known to reach */
    const struct failures *failures;
    const struct known_host *host; /* or NULL */
};

/*
 * Lists this host's addresses, of which there must be one. Until the peer has chosen, `user` joins
 * the port that it is likeliest to choose. Peers that come at once would otherwise all be told of
 * the same idle port.
 */
void choice_candidates(int node, struct candidates *candidates, struct port_user *user);

/*
 * Joins `user` to the best port. Returns its candidate, or NULL if none is reached. It `is_guess`
 * if the port seems to reach several of the peer's, as on separate rails, and not all have been
 * tried.
 */
const struct port_candidate *choice_make(const struct chooser *chooser,
                                         const struct candidates *candidates,
                                         struct port_user *user, bool *is_guess);

/* Joins `user` to the address that the peer chose. False if that has gone, or cannot answer. */
bool choice_accept(const struct port_candidate *own, const struct port_candidate *peers,
                   struct port_user *user);

/* Describes the address that `user` has joined. */
struct port_candidate choice_describe(const struct port_user *user);

struct endpoint choice_endpoint(const struct port_candidate *candidate);

void choice_note_failure(struct failures *failures, const struct port_candidate *own,
                         const struct port_candidate *peers);
