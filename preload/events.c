/* epoll, poll and select. */
#include "event/item.h"
#include "event/waits.h"
#include "hook.h"
#include "process/files.h"
#include "process/lifecycle.h"
#include "process/rings.h"

/* A wait for other files counts too, which errs on the side of an upper bound. */
#define SERVE_WAIT(ours, libc) METERED(true, SERVE_IF(test_cancellation(), ours, libc))

int __poll_chk(struct pollfd *entries, nfds_t count, int timeout, size_t room);
int __ppoll_chk(struct pollfd *entries, nfds_t count, const struct timespec *timeout,
                const sigset_t *mask, size_t room);

static uint64_t timeout_from_milliseconds(int timeout)
{
    return timeout < 0 ? FOREVER : (uint64_t)timeout * MILLISECONDS;
}

static void track_set(int fd)
{
    if (!lifecycle_load())
        return;
    files_forget(fd);
    set_created(fd);
    ring_note_epoll(true);
}

static int created(int fd)
{
    if (fd >= 0)
        RUN_AS_CALL(track_set(fd));
    return fd;
}

EXPORT int epoll_create(int size)
{
    return created(RETRY_ON_EMFILE(-1, REAL(epoll_create)(size)));
}

EXPORT int epoll_create1(int flags)
{
    return created(RETRY_ON_EMFILE(-1, REAL(epoll_create1)(flags)));
}

EXPORT int epoll_ctl(int set, int operation, int fd, struct epoll_event *event)
{
    ring_note_epoll(false);
    return (int)SERVE_METERED(fd, items_control(set, operation, fd, event),
                              REAL(epoll_ctl)(set, operation, fd, event));
}

EXPORT int epoll_wait(int set, struct epoll_event *events, int room, int timeout)
{
    struct epoll_call call = {set, events, room, timeout_from_milliseconds(timeout), NULL, false};

    return (int)SERVE_WAIT(epoll_serve(&call), REAL(epoll_wait)(set, events, room, timeout));
}

EXPORT int epoll_pwait(int set, struct epoll_event *events, int room, int timeout,
                       const sigset_t *mask)
{
    struct epoll_call call = {set, events, room, timeout_from_milliseconds(timeout), mask, false};

    return (int)SERVE_WAIT(epoll_serve(&call), REAL(epoll_pwait)(set, events, room, timeout, mask));
}

/* Netty asks for the call with no time-out, which Shunt could answer on a kernel that lacks it. */
static bool kernel_has_pwait2(void)
{
    static _Atomic bool has;

    if (!has) {
        long error = sys(SYS_epoll_pwait2, -1);

        has = error == -EINVAL || error == -EBADF;
    }
    return has;
}

EXPORT int epoll_pwait2(int set, struct epoll_event *events, int room,
                        const struct timespec *timeout, const sigset_t *mask)
{
    struct epoll_call call = {set, events, room, timeout_from_timespec(timeout), mask, true};

    return (int)SERVE_WAIT(timeout_is_valid(timeout) && kernel_has_pwait2() ? epoll_serve(&call)
                                                                            : NOT_OURS,
                           REAL(epoll_pwait2)(set, events, room, timeout, mask));
}

/* glibc declares the entries write-only, though poll reads them. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

EXPORT int poll(struct pollfd *entries, nfds_t count, int timeout)
{
    return (int)SERVE_WAIT(poll_serve(entries, count, timeout_from_milliseconds(timeout), NULL),
                           REAL(poll)(entries, count, timeout));
}

EXPORT int ppoll(struct pollfd *entries, nfds_t count, const struct timespec *timeout,
                 const sigset_t *mask)
{
    return (int)SERVE_WAIT(timeout_is_valid(timeout)
                               ? poll_serve(entries, count, timeout_from_timespec(timeout), mask)
                               : NOT_OURS,
                           REAL(ppoll)(entries, count, timeout, mask));
}

EXPORT int __poll_chk(struct pollfd *entries, nfds_t count, int timeout, size_t room)
{
    if (room / sizeof *entries < count)
        __chk_fail();
    return poll(entries, count, timeout);
}

EXPORT int __ppoll_chk(struct pollfd *entries, nfds_t count, const struct timespec *timeout,
                       const sigset_t *mask, size_t room)
{
    if (room / sizeof *entries < count)
        __chk_fail();
    return ppoll(entries, count, timeout, mask);
}

/* On Linux, select leaves in `timeout` the time that was not used. */
static long select_timed(int count, fd_set *const sets[3], struct timeval *timeout)
{
    if (!timeout)
        return select_serve(count, sets, FOREVER, NULL);
    if (timeout->tv_sec < 0 || timeout->tv_usec < 0 || timeout->tv_usec > INT_MAX)
        return NOT_OURS;

    uint64_t duration =
        to_duration((uint64_t)timeout->tv_sec, (uint64_t)timeout->tv_usec * MICROSECONDS);
    uint64_t deadline = deadline_after(duration);
    long result = select_serve(count, sets, duration, NULL);
    if (result != NOT_OURS && deadline != FOREVER) {
        struct timespec left = to_timespec(time_until(deadline));

        *timeout = (struct timeval){left.tv_sec, left.tv_nsec / (long)MICROSECONDS};
    }
    return result;
}

EXPORT int select(int count, fd_set *reading, fd_set *writing, fd_set *urgent,
                  struct timeval *timeout)
{
    fd_set *const sets[] = {reading, writing, urgent};

    count = select_limit(count);
    return (int)SERVE_WAIT(select_timed(count, sets, timeout),
                           REAL(select)(count, reading, writing, urgent, timeout));
}

EXPORT int pselect(int count, fd_set *reading, fd_set *writing, fd_set *urgent,
                   const struct timespec *timeout, const sigset_t *mask)
{
    fd_set *const sets[] = {reading, writing, urgent};

    count = select_limit(count);
    return (int)SERVE_WAIT(timeout_is_valid(timeout)
                               ? select_serve(count, sets, timeout_from_timespec(timeout), mask)
                               : NOT_OURS,
                           REAL(pselect)(count, reading, writing, urgent, timeout, mask));
}
