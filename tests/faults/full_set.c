/* While FULL_SET holds the number of an epoll set, the kernel adds no member to it. */
#include <stdlib.h>
#include <sys/epoll.h>

#include "runtime/real.h"

long __real_sys_call(long number, long a, long b, long c, long d, long e, long f);
long __wrap_sys_call(long number, long a, long b, long c, long d, long e, long f);

long __wrap_sys_call(long number, long a, long b, long c, long d, long e, long f)
{
    const char *full = number == SYS_epoll_ctl && b == EPOLL_CTL_ADD ? getenv("FULL_SET") : NULL;

    return full && strtol(full, NULL, 10) == a ? -ENOSPC
                                               : __real_sys_call(number, a, b, c, d, e, f);
}
