/* What every entry point needs: look the descriptor up, call down, set errno. */
#pragma once

#include <sys/uio.h>

#include "runtime/descriptors.h"
#include "runtime/meter.h"
#include "runtime/real.h"
#include "socket/enter.h"
#include "util/clock.h"

#define EXPORT __attribute__((visibility("default")))
#define ALIAS_OF(name) __attribute__((alias(#name), visibility("default"), copy(name)))

#if !__has_attribute(copy)
#undef ALIAS_OF
#define ALIAS_OF(name) __attribute__((alias(#name), visibility("default")))
#endif

INLINE long to_libc(long result)
{
    if (likely(result >= 0))
        return result;
    errno = (int)-result;
    return -1;
}

INLINE bool timeout_is_valid(const struct timespec *timeout)
{
    return !timeout || (timeout->tv_sec >= 0 && (uint64_t)timeout->tv_nsec < SECONDS);
}

INLINE uint64_t timeout_from_timespec(const struct timespec *timeout)
{
    return timeout ? to_duration((uint64_t)timeout->tv_sec, (uint64_t)timeout->tv_nsec) : FOREVER;
}

/* The flags of preadv2 and pwritev2 that Shunt honours, or that a socket ignores. */
#define SOCKET_RWF_FLAGS (RWF_NOWAIT | RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_APPEND)

/* A socket has no position, so only an offset of -1 can succeed. Newer flags are the kernel's. */
static inline bool is_like_vector_call(int fd, off_t offset, int flags)
{
    if (offset == -1 && flags & ~SOCKET_RWF_FLAGS)
        socket_hand_back(fd, REASON_OPTION);
    return offset == -1 && !(flags & ~SOCKET_RWF_FLAGS);
}

#define SERVE_IF(condition, ours, libc)                                                            \
    ({                                                                                             \
        long served_ = NOT_OURS;                                                                   \
        if (condition)                                                                             \
            do                                                                                     \
                RUN_AS_CALL(served_ = (ours));                                                     \
            while (unlikely(served_ == RESTART) && !thread.in_call);                               \
        served_ == NOT_OURS ? (long)(libc) : to_libc(served_);                                     \
    })

/* `ours` gives the result, a negative errno, or NOT_OURS to leave the call to `libc`. */
#define SERVE(ours, libc) SERVE_IF(true, ours, libc)

/* The same, but a descriptor that is not in the table goes straight to libc. */
#define SERVE_FD(fd, ours, libc) SERVE_IF(descriptor_get(fd), ours, libc)

/* Before a call that is a cancellation point. It is true. rdma-core's own calls are no such point.
 */
INLINE bool test_cancellation(void)
{
    if (!thread.in_call)
        pthread_testcancel();
    return true;
}

/* SERVE_FD for a cancellation point. */
#define SERVE_IO(fd, ours, libc) SERVE_IF(descriptor_get(fd) && test_cancellation(), ours, libc)

/* For calls other than sends and receives, which are metered further down. */
#define SERVE_METERED(fd, ours, libc) METERED(descriptor_get(fd), SERVE_FD(fd, ours, libc))

/* After a call has failed: whether that was for want of a descriptor, and Shunt has let some go. */
bool free_descriptors(void);

/* Evaluates `call`, which makes a descriptor, and if need be once more. */
#define RETRY_ON_EMFILE(failure, call)                                                             \
    ({                                                                                             \
        __typeof__(call) made_;                                                                    \
        for (bool first_ = true;                                                                   \
             unlikely((made_ = (call)) == (failure)) && first_ && free_descriptors();)             \
            first_ = false;                                                                        \
        made_;                                                                                     \
    })

/* libc's, for fortified programs: reports an overflow, and aborts. */
__attribute__((noreturn)) void __chk_fail(void);
