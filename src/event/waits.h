/*
 * The calls that wait for many descriptors. They return a count, a negative errno or NOT_OURS.
 * A timeout is in nanoseconds, or FOREVER.
 */
#pragma once

#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/select.h>

#include "util/clock.h"

struct epoll_call {
    int fd;
    struct epoll_event *events;
    int room;
    uint64_t timeout;
    const sigset_t *mask;
    bool precise; /* epoll_pwait2, which older kernels lack */
};

long epoll_serve(const struct epoll_call *call);
long poll_serve(struct pollfd *entries, nfds_t count, uint64_t timeout, const sigset_t *mask);

/* `sets` are for reading, writing and exceptions, and each may be NULL. */
long select_serve(int count, fd_set *const sets[3], uint64_t timeout, const sigset_t *mask);

/* What to tell the kernel, which would read past a set for the sake of Shunt's own descriptors. */
int select_limit(int count);
