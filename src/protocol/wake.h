/* How a thread asks to hear of a lane's next bytes or room. On shm, the peer does the waking. */
#pragma once

#include "util/compiler.h"

enum side { FOR_BYTES, FOR_ROOM, SIDES };

/* Whoever wakes clears these, so a thread that is woken for nothing must ask again. */
enum {
    WAKE_BY_FUTEX = 1,
    WAKE_BY_DOORBELL = 2,
    WAKE_BY_LINK = 4, /* the link's context notifies the lane's owner */
    WAKE_WAYS = 7,
};

struct wake_request {
    _Atomic uint32_t word;     /* the ways, below a count that makes it a futex */
    _Atomic uint64_t doorbell; /* the name of an abstract datagram socket, or 0 */
};

#define DOORBELL_PREFIX "shunt-doorbell-"
