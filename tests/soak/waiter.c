#include "waiter.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <unistd.h>

#include "end.h"

static void control(struct waiter *waiter, int operation, int events)
{
    struct epoll_event event = {.events = events, .data.fd = waiter->fd};

    event.events |= waiter->way == WAIT_EDGE       ? EPOLLET
                    : waiter->way == WAIT_ONE_SHOT ? EPOLLONESHOT
                                                   : 0;
    CHECK(epoll_ctl(waiter->set, operation, waiter->fd, &event));
    waiter->registered = events;
}

static void add(struct waiter *waiter)
{
    control(waiter, EPOLL_CTL_ADD, waiter->way == WAIT_EDGE ? POLLIN | POLLOUT : POLLIN);
}

void waiter_open(struct waiter *waiter, enum waiting way, int fd)
{
    *waiter = (struct waiter){.way = way, .fd = fd, .set = -1};
    if (way >= WAIT_LEVEL) {
        waiter->set = CHECK(epoll_create1(EPOLL_CLOEXEC));
        add(waiter);
    }
}

void waiter_close(struct waiter *waiter)
{
    if (waiter->set >= 0)
        CHECK(close(waiter->set));
    waiter->set = -1;
}

void waiter_move(struct waiter *waiter, int fd)
{
    if (waiter->set >= 0)
        control(waiter, EPOLL_CTL_DEL, 0);
    waiter->fd = fd;
    if (waiter->set >= 0)
        add(waiter);
}

static int in_poll(struct waiter *waiter, int events)
{
    struct pollfd entry = {.fd = waiter->fd, .events = (short)events};

    doing("poll", events);
    return poll(&entry, 1, -1) < 0 ? -1 : entry.revents;
}

static int in_select(struct waiter *waiter, int events)
{
    fd_set in, out;

    FD_ZERO(&in);
    FD_ZERO(&out);
    if (events & POLLIN)
        FD_SET(waiter->fd, &in);
    if (events & POLLOUT)
        FD_SET(waiter->fd, &out);
    doing("select", events);
    if (select(waiter->fd + 1, &in, &out, NULL, NULL) < 0)
        return -1;
    return (FD_ISSET(waiter->fd, &in) ? POLLIN : 0) | (FD_ISSET(waiter->fd, &out) ? POLLOUT : 0);
}

static int in_epoll(struct waiter *waiter, int events)
{
    struct epoll_event reported[2];

    if (waiter->way != WAIT_EDGE && waiter->registered != events)
        control(waiter, EPOLL_CTL_MOD, events);
    doing("epoll_wait", events);

    int count = epoll_wait(waiter->set, reported, 2, -1);
    if (count < 0)
        return -1;
    if (count != 1 || reported[0].data.fd != waiter->fd)
        fail("epoll_wait gave %d events, where only one for %d could come", count, waiter->fd);
    if (waiter->way == WAIT_ONE_SHOT)
        waiter->registered = 0;
    return (int)reported[0].events;
}

void waiter_wait(struct waiter *waiter, int events)
{
    while (!(waiter->ready & events)) {
        int reported = waiter->way == WAIT_POLL     ? in_poll(waiter, events)
                       : waiter->way == WAIT_SELECT ? in_select(waiter, events)
                                                    : in_epoll(waiter, events);

        if (reported < 0 && errno == EINTR)
            continue;
        if (reported < 0)
            fail("a wait failed: %m");
        if (reported & (POLLERR | POLLHUP))
            reported |= events;
        if (waiter->way != WAIT_EDGE && (!(reported & events) || reported & ~events & POLLOUT))
            fail("a wait for events %#x gave %#x", events, reported);
        waiter->ready |= reported;
    }
}
