/* The ways of waiting for one socket. Events are poll's, whose values epoll shares. */
#pragma once

#include <poll.h>

#include "plan.h"

struct waiter {
    enum waiting way;
    int fd;
    int set;
    int registered;
    int ready; /* what has been reported, and not yet been used up */
};

void waiter_open(struct waiter *waiter, enum waiting way, int fd);
void waiter_close(struct waiter *waiter);

/* Follows the socket to another number, while the old one is still open. */
void waiter_move(struct waiter *waiter, int fd);

/* Waits without a limit until `ready` has one of these events, so a lost wake-up is a hang. */
void waiter_wait(struct waiter *waiter, int events);
