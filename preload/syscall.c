/* syscall(), by which some programs make the same calls. Each goes to its namesake's hook. */
#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include "hook.h"
#include "lockdown.h"
#include "process/lifecycle.h"
#include "process/rings.h"

union argument {
    long number;
    int fd;
    unsigned count;
    size_t size;
    void *pointer;
    struct sockaddr *address;
};

static long transfer(long call, const union argument *a)
{
    switch (call) {
    case SYS_read:
        return read(a[0].fd, a[1].pointer, a[2].size);
    case SYS_write:
        return write(a[0].fd, a[1].pointer, a[2].size);
    case SYS_readv:
        return readv(a[0].fd, a[1].pointer, a[2].fd);
    case SYS_writev:
        return writev(a[0].fd, a[1].pointer, a[2].fd);
    case SYS_preadv2:
        return preadv2(a[0].fd, a[1].pointer, a[2].fd, a[3].number, a[5].fd);
    case SYS_pwritev2:
        return pwritev2(a[0].fd, a[1].pointer, a[2].fd, a[3].number, a[5].fd);
    case SYS_recvfrom:
        return recvfrom(a[0].fd, a[1].pointer, a[2].size, a[3].fd, a[4].address, a[5].pointer);
    case SYS_sendto:
        return sendto(a[0].fd, a[1].pointer, a[2].size, a[3].fd, a[4].address, a[5].count);
    case SYS_recvmsg:
        return recvmsg(a[0].fd, a[1].pointer, a[2].fd);
    case SYS_recvmmsg:
        return recvmmsg(a[0].fd, a[1].pointer, a[2].count, a[3].fd, a[4].pointer);
    default:
        return NOT_OURS;
    }
}

static long on_descriptor(long call, const union argument *a)
{
    switch (call) {
    case SYS_close:
        return close(a[0].fd);
    case SYS_dup:
        return dup(a[0].fd);
    case SYS_fcntl:
        return fcntl(a[0].fd, a[1].fd, a[2].number);
    case SYS_ioctl:
        return ioctl(a[0].fd, a[1].size, a[2].pointer);
    case SYS_connect:
        return connect(a[0].fd, a[1].address, a[2].count);
    case SYS_listen:
        return listen(a[0].fd, a[1].fd);
    case SYS_shutdown:
        return shutdown(a[0].fd, a[1].fd);
    case SYS_getsockopt:
        return getsockopt(a[0].fd, a[1].fd, a[2].fd, a[3].pointer, a[4].pointer);
    case SYS_setsockopt:
        return setsockopt(a[0].fd, a[1].fd, a[2].fd, a[3].pointer, a[4].count);
    case SYS_epoll_pwait:
        return epoll_pwait(a[0].fd, a[1].pointer, a[2].fd, a[3].fd, a[4].pointer);
    case SYS_epoll_pwait2:
        return epoll_pwait2(a[0].fd, a[1].pointer, a[2].fd, a[3].pointer, a[4].pointer);
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
        return epoll_wait(a[0].fd, a[1].pointer, a[2].fd, a[3].fd);
#endif
    default:
        return transfer(call, a);
    }
}

static long pass(long call, const union argument *a)
{
    return REAL(syscall)(call, a[0].number, a[1].number, a[2].number, a[3].number, a[4].number,
                         a[5].number);
}

static long fork_by(long call, const union argument *a)
{
    lifecycle_share();

    long pid = pass(call, a);
    if (pid == 0)
        RUN_AS_CALL(lifecycle_forked());
    lifecycle_share();
    return pid;
}

static long on_ring(long call, const union argument *a)
{
    enum { RESIZE_RINGS = 33 };
    long result = NOT_OURS;

    if (call == SYS_io_uring_setup)
        RUN_AS_CALL(result = ring_set_up(a[0].count, a[1].pointer));
    else if (call == SYS_io_uring_enter && a[1].count)
        RUN_AS_CALL(ring_submit(a[0].fd));
    else if (call == SYS_io_uring_register && a[1].count == RESIZE_RINGS)
        RUN_AS_CALL(ring_forget(a[0].fd));
    return result == NOT_OURS ? result : to_libc(result);
}

static long on_process(long call, const union argument *a)
{
    switch (call) {
#ifdef SYS_fork
    case SYS_fork:
        return fork_by(call, a);
#endif
    case SYS_clone:
        return a[0].size & (CLONE_VM | CLONE_FILES) || a[1].pointer ? NOT_OURS : fork_by(call, a);
    case SYS_execve:
        return execve(a[0].pointer, a[1].pointer, a[2].pointer);
    case SYS_execveat:
        return execveat(a[0].fd, a[1].pointer, a[2].pointer, a[3].pointer, a[4].fd);
    case SYS_exit_group:
        _exit(a[0].fd);
    case SYS_unshare:
        return unshare(a[0].fd);
    case SYS_setns:
        return setns(a[0].fd, a[1].fd);
    case SYS_prctl:
        return prctl(a[0].fd, a[1].size, a[2].size, a[3].size, a[4].size);
    case SYS_seccomp:
        if (a[0].count <= SECCOMP_SET_MODE_FILTER)
            expect_seccomp(a[0].count == SECCOMP_SET_MODE_STRICT, a[1].count, a[2].pointer);
        return NOT_OURS;
    default:
        return descriptor_get(a[0].fd) ? on_descriptor(call, a) : NOT_OURS;
    }
}

static long dispatch(long call, const union argument *a)
{
    switch (call) {
    case SYS_futex:
        return NOT_OURS;
    case SYS_io_uring_setup:
    case SYS_io_uring_enter:
    case SYS_io_uring_register:
        return lifecycle_load() ? on_ring(call, a) : NOT_OURS;
    case SYS_socket:
        return socket(a[0].fd, a[1].fd, a[2].fd);
    case SYS_accept:
        return accept(a[0].fd, a[1].address, a[2].pointer);
    case SYS_accept4:
        return accept4(a[0].fd, a[1].address, a[2].pointer, a[3].fd);
    case SYS_sendmsg:
        return sendmsg(a[0].fd, a[1].pointer, a[2].fd);
    case SYS_sendmmsg:
        return sendmmsg(a[0].fd, a[1].pointer, a[2].count, a[3].fd);
    case SYS_sendfile:
        return sendfile(a[0].fd, a[1].fd, a[2].pointer, a[3].size);
    case SYS_splice:
        return splice(a[0].fd, a[1].pointer, a[2].fd, a[3].pointer, a[4].size, a[5].count);
    case SYS_dup3:
        return dup3(a[0].fd, a[1].fd, a[2].fd);
    case SYS_close_range:
        return close_range(a[0].count, a[1].count, a[2].fd);
    case SYS_epoll_create1:
        return epoll_create1(a[0].fd);
    case SYS_epoll_ctl:
        return epoll_ctl(a[0].fd, a[1].fd, a[2].fd, a[3].pointer);
    case SYS_ppoll:
        return ppoll(a[0].pointer, a[1].size, a[2].pointer, a[3].pointer);
    case SYS_pselect6: /* its last argument points to the mask's address and size */
        return pselect(a[0].fd, a[1].pointer, a[2].pointer, a[3].pointer, a[4].pointer,
                       a[5].pointer ? *(sigset_t **)a[5].pointer : NULL);
#ifdef SYS_poll
    case SYS_poll:
        return poll(a[0].pointer, a[1].size, a[2].fd);
    case SYS_select:
        return select(a[0].fd, a[1].pointer, a[2].pointer, a[3].pointer, a[4].pointer);
    case SYS_dup2:
        return dup2(a[0].fd, a[1].fd);
#endif
    default:
        return on_process(call, a);
    }
}

EXPORT long syscall(long call, ...)
{
    union argument a[6];
    va_list arguments;

    va_start(arguments, call);
    for (size_t i = 0; i < COUNT_OF(a); i++)
        a[i].number = va_arg(arguments, long);
    va_end(arguments);

    long result = process.dormant ? NOT_OURS : dispatch(call, a);
    return result == NOT_OURS ? pass(call, a) : result;
}
