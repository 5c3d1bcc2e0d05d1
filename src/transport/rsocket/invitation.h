/*
 * How the two ends of an rsocket link find each other. The passive end sends its RDMA addresses
 * over the control channel, with a token; the active end tries them in turn, and presents the
 * token.
 */
#pragma once

#include "transport/route.h"
#include "transport/rsocket/addresses.h"

enum { INVITED_ADDRESSES_MAX = 4, TOKEN_SIZE = 16 };

struct invitation {
    uint8_t token[TOKEN_SIZE];
    struct endpoint addresses[INVITED_ADDRESSES_MAX];
    unsigned count;
    bool complete;
};

/* On the worker: makes the token, and lists addresses. `control` is this end of that channel. */
enum reason invitation_prepare(struct invitation *invitation, const struct endpoint *control);

/* Leaves out the addresses whose port is 0. */
enum reason invitation_send(const struct invitation *invitation, struct link *link);

/* False if the frame is one too many. */
bool invitation_take(struct invitation *invitation, const struct link *link,
                     const struct frame *frame);

/* Compares in constant time. */
bool invitation_matches(const struct invitation *invitation, const uint8_t token[TOKEN_SIZE]);
