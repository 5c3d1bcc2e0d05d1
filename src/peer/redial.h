/*
 * Gets a new socket for a control channel that has been cut. It goes the way of the first
 * introduction, so the same firewall rules pass it: the end that dialled waits at a mailbox, on UDP
 * at the port that it first dialled from, and dials when the other's hello arrives there.
 * The service thread's alone.
 */
#pragma once

#include "runtime/service.h"

struct peer;

struct redial {
    struct task task;
    unsigned step;
    struct own_fd mailbox;
};

/* The end that dials binds its mailbox at once, or another user could take the port. */
enum reason redial_prepare(struct peer *peer);
void redial_close(struct peer *peer);

/* It goes on until redial_stop. */
void redial_start(struct peer *peer);
void redial_stop(struct peer *peer);
