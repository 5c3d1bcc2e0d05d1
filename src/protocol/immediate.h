/* The 32 bits that travel with each RDMA write, and the rings that the writes go to. */
#pragma once

#include "protocol/limits.h"

#define RING_MIN (4 * KIB)
#define RING_MAX WINDOW_MAX
#define CREDIT_UNIT KIB

/* The fields of the immediate data. */
enum {
    IMMEDIATE_SLOT_MASK = (1 << 15) - 1,
    IMMEDIATE_PARITY = 1 << 15,         /* changes when the sender moves to a new ring */
    IMMEDIATE_LOW_ON_BUFFERS = 1 << 16, /* the sender is short of buffers, and needs credit early */
    IMMEDIATE_CREDIT_SHIFT = 17, /* what has been consumed the other way, in units, wrapping */
    IMMEDIATE_CREDIT_MASK = (1 << 12) - 1,
    IMMEDIATE_PROBE_SHIFT = 15, /* with slot 0, a probe's write has its size in those three */
    IMMEDIATE_WIRE_SHIFT = 29,  /* the rest is the wire's */
};

_Static_assert(LINK_SLOTS <= IMMEDIATE_SLOT_MASK + 1, "an immediate can name any slot");
_Static_assert(IMMEDIATE_CREDIT_MASK *CREDIT_UNIT >= BACKLOG_MAX, "a credit cannot wrap unnoticed");
