/*
 * Whoever holds the secret is trusted with every connection. A process that does not, and each of
 * its peers, must prove for each connection that it holds one end. Each end sends a fresh nonce,
 * and then its half of the key for both nonces, the connection and the control channel. So a proof
 * is of no use later, for the other end, or through a third process.
 */
#pragma once

#include "peer/search.h"

struct credentials {
    struct search *search;
    struct key_request hello;
    struct hello heard; /* while its key is on the way */

    struct key_request proof;
    struct subject subject; /* of the last challenge */
    uint8_t nonce[PROOF_SIZE];
    uint8_t theirs[PROOF_SIZE];
    bool has_theirs;
    bool is_settled;               /* their proof for `subject` has been accepted */
    struct channel_binding proved; /* by the last such proof */
};

/* The search's own, which are made if need be. NULL if there is no memory. */
struct credentials *credentials_of(struct search *search);
void credentials_free(struct search *search);

/* Whether `peer` holds the other end, as far as it has to prove. If not, it is challenged. */
bool credentials_demand(struct search *search, struct peer *peer);

/* FRAME_CHALLENGE or FRAME_PROOF. Once the peer has proved itself, search_ask is called. */
void credentials_take_frame(struct search *search, struct peer *peer, const struct frame *frame);
