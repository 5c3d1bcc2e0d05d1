/*
 * A channel of either kind, around the real backlog. On shm the reader copies out of the sender's
 * chunks. On RDMA bytes land late in a window of the reader's, and credits are late and coarse.
 */
#pragma once

#include "run.h"
#include "transport/channel.h"

struct window {
    struct channel channel;
    enum side side;
    bool news;    /* for whoever waits on this side */
    bool stopped; /* it posts no more */
    bool failure_due;

    /* The direction that this side sends. */
    _Atomic uint64_t landed;
    _Atomic uint64_t credited;
    _Atomic uint64_t farewell;
    uint64_t published;
    uint64_t credit_coming;
    uint64_t consumed;
    const char *chunks[BACKLOG_SLOTS];

    /* shm: from here on, this side cannot map what it is to read. */
    uint64_t unmappable_from;
};

extern struct window windows[SIDES];

void windows_start(bool shares_memory, uint64_t unit);
/* Makes a new channel. Both sides must have let go of the last. */
void windows_open(void);

void window_stop(enum side side);
void windows_lose_link(void);

/* RDMA carries what `side` has posted, and the credits for it. */
bool window_can_land(enum side side);
void window_land(enum side side);
bool window_can_credit(enum side side);
void window_credit(enum side side);

/* `side` learns that the link has failed. */
bool window_can_fail(enum side side);
void window_fail(enum side side);
