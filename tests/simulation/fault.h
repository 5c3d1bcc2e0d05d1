/* What befalls a schedule from outside, and which errors each event may cause. */
#pragma once

#include "run.h"

#define FAULTS(X)                                                                                  \
    X(HAND_BACK, "hand-back")                                                                      \
    X(LINK_LOSS, "link loss")                                                                      \
    X(CLOSE, "early close")                                                                        \
    X(EXEC, "exec")                                                                                \
    X(KILL, "kill")                                                                                \
    X(VANISH, "vanished host")                                                                     \
    X(UNMAPPABLE, "unmappable window")                                                             \
    X(UNSEEN_IO, "unseen write")                                                                   \
    X(DEADLINE, "early deadline")

enum fault {
#define X(id, name) FAULT_##id,
    FAULTS(X)
#undef X
        FAULT_KINDS
};

/* A bit for each kind that has struck this schedule. */
extern unsigned faults_struck;

void faults_start(bool shares_memory);

/* May strike. `within` is the side whose call is interrupted, or SIDES. True if that side died. */
bool faults_tick(enum side within);

/* Nothing can move, and `side` gives up waiting to leave. */
void fault_deadline_at_rest(enum side side);
