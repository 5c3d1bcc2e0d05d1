/*
 * How the two ends of an RDMA link find each other. The passive end sends its RDMA addresses over
 * the control channel, with a token; the active end tries them in turn, and shows the token.
 * The service thread's alone.
 */
#pragma once

#include "transport/rdma/devices.h"
#include "transport/route.h"

enum { INVITED_ADDRESSES_MAX = 4 };

struct invitation {
    uint8_t token[TOKEN_SIZE];
    struct endpoint addresses[INVITED_ADDRESSES_MAX];
    unsigned count;
    bool complete;
};

/* Makes the token, and lists those of this host's addresses that `serves` accepts. */
enum reason invitation_prepare(struct invitation *invitation, const struct link *link,
                               bool (*serves)(struct rdma_address *address));

/* Leaves out the addresses whose port is 0. */
enum reason invitation_send(const struct invitation *invitation, struct link *link);

/* False if the frame is one too many. */
bool invitation_take(struct invitation *invitation, const struct link *link,
                     const struct frame *frame);

/* It takes as long whichever bytes differ. */
bool invitation_matches(const struct invitation *invitation, const uint8_t token[TOKEN_SIZE]);
