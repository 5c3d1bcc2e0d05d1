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

/* `listen` returns the port that it listens on at an address, in network byte order; or 0. */
enum reason invitation_send(struct invitation *invitation, struct link *link,
                            uint16_t (*listen)(struct link *link, struct rdma_address *address));

/* False if the frame is one too many. */
bool invitation_take(struct invitation *invitation, const struct frame *frame);

/* It takes as long whichever bytes differ. */
bool invitation_matches(const struct invitation *invitation, const uint8_t token[TOKEN_SIZE]);
