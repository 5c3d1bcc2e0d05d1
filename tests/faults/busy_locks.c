/*
 * While the file that BUSY_LOCKS names exists, the service thread finds every socket locked. Every
 * path seems long, so that any stream asks for a larger window.
 */
#include <fcntl.h>
#include <stdlib.h>

#include "runtime/lock.h"
#include "runtime/real.h"
#include "util/clock.h"

bool __real_lock_take_within(struct lock *lock, uint64_t duration);
bool __wrap_lock_take_within(struct lock *lock, uint64_t duration);
uint64_t __wrap_kernel_round_trip(int fd);

bool __wrap_lock_take_within(struct lock *lock, uint64_t duration)
{
    return sys(SYS_faccessat, AT_FDCWD, getenv("BUSY_LOCKS"), F_OK) != 0 &&
           __real_lock_take_within(lock, duration);
}

uint64_t __wrap_kernel_round_trip(int fd)
{
    (void)fd;
    return 100 * MILLISECONDS;
}
