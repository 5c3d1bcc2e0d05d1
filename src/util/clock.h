/* Monotonic time, in nanoseconds. */
#pragma once

#include <time.h>

#include "util/compiler.h"
#include "util/durations.h"

/* clock_gettime. The library takes libc's own, since another preload may shift or stop the time. */
extern __attribute__((visibility("hidden"))) int (*clock_source)(clockid_t clock,
                                                                 struct timespec *time);

INLINE uint64_t clock_now(void)
{
    struct timespec now;

    clock_source(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECONDS + (uint64_t)now.tv_nsec;
}

INLINE struct timespec to_timespec(uint64_t time)
{
    return (struct timespec){.tv_sec = (time_t)(time / SECONDS), .tv_nsec = (long)(time % SECONDS)};
}

/* Anything longer than a century is FOREVER, so a deadline cannot overflow. */
INLINE uint64_t to_duration(uint64_t seconds, uint64_t nanoseconds)
{
    return seconds > UINT32_MAX ? FOREVER : seconds * SECONDS + nanoseconds;
}

INLINE uint64_t deadline_after(uint64_t duration)
{
    return duration == FOREVER || duration == 0 ? duration : clock_now() + duration;
}

/* How long to sleep before the next look, in a wait that `began` then and that no event ends. */
INLINE uint64_t nap_after(uint64_t began)
{
    return min_u64(NAP_TIME + (clock_now() - began) / 4, SCHEDULING_TIME);
}

INLINE uint64_t time_until(uint64_t deadline)
{
    if (deadline == FOREVER || deadline == 0)
        return deadline;
    uint64_t now = clock_now();
    return deadline > now ? deadline - now : 0;
}
