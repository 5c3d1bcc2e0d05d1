/* The calls by which a program confines itself. */
#include <linux/seccomp.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "hook.h"
#include "lockdown.h"
#include "process/lockdown.h"

/* A call with no filter, or with flags for the strict mode, only asks what the kernel can do. */
void expect_seccomp(bool is_strict, unsigned long flags, const struct sock_fprog *filter)
{
    if (is_strict ? !flags : filter && filter->filter)
        RUN_AS_CALL(lockdown_expect_filter(is_strict ? NULL : filter));
}

EXPORT int prctl(int option, ...)
{
    unsigned long a[4];
    va_list arguments;

    va_start(arguments, option);
    for (size_t i = 0; i < COUNT_OF(a); i++)
        a[i] = va_arg(arguments, unsigned long);
    va_end(arguments);
    if (option == PR_SET_SECCOMP && (a[0] == SECCOMP_MODE_STRICT || a[0] == SECCOMP_MODE_FILTER))
        expect_seccomp(a[0] == SECCOMP_MODE_STRICT, 0, (const struct sock_fprog *)a[1]);
    return REAL(prctl)(option, a[0], a[1], a[2], a[3]);
}

EXPORT int chroot(const char *path)
{
    RUN_AS_CALL(lockdown_prepare());

    int result = REAL(chroot)(path);
    if (result == 0)
        process.has_changed_root = true;
    return result;
}

/* Some namespaces are closed to a process with threads, and Shunt's may be the only others. */
static bool may_retry_alone(int result)
{
    int error = errno;
    bool may = false;

    if (result < 0 && (error == EINVAL || error == EUSERS))
        RUN_AS_CALL(may = lockdown_end_threads());
    errno = error;
    return may;
}

EXPORT int unshare(int flags)
{
    if (flags & CLONE_FILES)
        RUN_AS_CALL(lockdown_expect_own_table());

    int result = REAL(unshare)(flags);
    return may_retry_alone(result) ? REAL(unshare)(flags) : result;
}

EXPORT int setns(int fd, int type)
{
    int result = REAL(setns)(fd, type);

    return may_retry_alone(result) ? REAL(setns)(fd, type) : result;
}

/* The limit counts all of a user's threads, so any low one may be used up. */
static void expect_limit(int resource, const struct rlimit *limit)
{
    enum { FEW_THREADS = 64 };

    if (resource == RLIMIT_NPROC && limit && limit->rlim_cur < FEW_THREADS)
        RUN_AS_CALL(lockdown_prepare());
}

/* A sanitizer calls this before it can run instrumented code. */
#ifndef SANITIZED
EXPORT int setrlimit(__rlimit_resource_t resource, const struct rlimit *limit)
{
    expect_limit(resource, limit);
    return REAL(setrlimit)(resource, limit);
}

EXPORT int setrlimit64(__rlimit_resource_t resource, const struct rlimit64 *limit)
{
    return setrlimit(resource, (const struct rlimit *)limit);
}
#endif

EXPORT int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *limit,
                   struct rlimit *old)
{
    if (pid == 0 || pid == process.pid)
        expect_limit(resource, limit);
    return REAL(prlimit)(pid, resource, limit, old);
}

EXPORT int prlimit64(pid_t pid, enum __rlimit_resource resource, const struct rlimit64 *limit,
                     struct rlimit64 *old)
{
    return prlimit(pid, resource, (const struct rlimit *)limit, (struct rlimit *)old);
}
