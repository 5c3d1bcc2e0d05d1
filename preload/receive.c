/* The read and recv families. */
#include <poll.h>
#include <unistd.h>

#include "hook.h"
#include "socket/io_quick.h"
#include "util/clock.h"

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room);
ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                       __SOCKADDR_ARG address, socklen_t *address_size);

static long receive_parts(int fd, const struct iovec *parts, size_t count, int flags, bool as_file)
{
    return receive_transfer(&(struct transfer){
        .fd = fd, .flags = flags, .as_file = as_file, .parts = parts, .part_count = count});
}

static __attribute__((noinline)) long receive_slowly(int fd, void *buffer, size_t size, int flags,
                                                     bool as_file)
{
    /* rdma-core reads under Shunt's locks, where the thread must not be cancelled. */
    if (descriptor_is(fd, DESCRIPTOR_OWN))
        return as_file && thread.locks ? sys(SYS_read, fd, buffer, size) : NOT_OURS;
    return receive_parts(fd, &(struct iovec){buffer, size}, 1, flags, as_file);
}

INLINE long receive_buffer(int fd, void *buffer, size_t size, int flags, bool as_file)
{
    long result = receive_quickly(fd, buffer, size, flags);

    return likely(result != NOT_OURS) ? result : receive_slowly(fd, buffer, size, flags, as_file);
}

static long receive_message(int fd, struct msghdr *message, int flags)
{
    if (!message)
        return NOT_OURS;
    return receive_transfer(&(struct transfer){.fd = fd,
                                               .flags = flags,
                                               .message = message,
                                               .parts = message->msg_iov,
                                               .part_count = message->msg_iovlen});
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
    return SERVE_IO(fd, receive_buffer(fd, buffer, size, 0, true), REAL(read)(fd, buffer, size));
}

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
    return SERVE_IO(fd, receive_parts(fd, parts, (size_t)count, 0, true),
                    REAL(readv)(fd, parts, count));
}

static long receive_at(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (!is_like_vector_call(fd, offset, flags))
        return NOT_OURS;
    return receive_parts(fd, parts, (size_t)count, flags & RWF_NOWAIT ? MSG_DONTWAIT : 0, true);
}

EXPORT ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    return SERVE_IO(fd, receive_at(fd, parts, count, offset, flags),
                    REAL(preadv2)(fd, parts, count, offset, flags));
}

ssize_t preadv64v2(int fd, const struct iovec *parts, int count, off64_t offset, int flags)
    ALIAS_OF(preadv2);

EXPORT ssize_t recv(int fd, void *buffer, size_t size, int flags)
{
    return SERVE_IO(fd, receive_buffer(fd, buffer, size, flags, false),
                    REAL(recv)(fd, buffer, size, flags));
}

/* TCP has no address to give. */
static long receive_from(int fd, void *buffer, size_t size, int flags, const void *address,
                         socklen_t *address_size)
{
    long result = receive_buffer(fd, buffer, size, flags, false);
    if (result < 0 || !address)
        return result;
    if (!address_size)
        return -EFAULT;
    *address_size = 0;
    return result;
}

EXPORT ssize_t recvfrom(int fd, void *buffer, size_t size, int flags, __SOCKADDR_ARG address,
                        socklen_t *address_size)
{
    return SERVE_IO(fd, receive_from(fd, buffer, size, flags, address.__sockaddr__, address_size),
                    REAL(recvfrom)(fd, buffer, size, flags, address, address_size));
}

EXPORT ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
    return SERVE_IO(fd, receive_message(fd, message, flags), REAL(recvmsg)(fd, message, flags));
}

static bool has_error(int fd)
{
    struct pollfd entry = {.fd = fd};

    return poll(&entry, 1, 0) > 0 && entry.revents & POLLERR;
}

static long take_error(int fd)
{
    int error = 0;

    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return error ? error : EAGAIN;
}

/* As in the kernel, the timeout is checked only between messages. */
static long receive_messages(int fd, struct mmsghdr *messages, unsigned count, int flags,
                             struct timespec *timeout)
{
    if (!messages || flags & MSG_ERRQUEUE || !timeout_is_valid(timeout))
        return NOT_OURS;

    uint64_t deadline = deadline_after(timeout_from_timespec(timeout));
    unsigned done = 0;
    while (done < count) {
        /* An error comes before any bytes, and is kept for the next call if some were received. */
        if (has_error(fd))
            return done ? done : -take_error(fd);

        long result = receive_message(fd, &messages[done].msg_hdr, flags & ~MSG_WAITFORONE);

        if (result < 0)
            return done ? done : result;
        messages[done++].msg_len = (unsigned)result;
        if (flags & MSG_WAITFORONE)
            flags |= MSG_DONTWAIT;
        if (timeout && deadline != FOREVER)
            *timeout = to_timespec(time_until(deadline));
        if (!time_until(deadline))
            break;
    }
    return done;
}

EXPORT int recvmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags,
                    struct timespec *timeout)
{
    return (int)SERVE_IO(fd, receive_messages(fd, messages, count, flags, timeout),
                         REAL(recvmmsg)(fd, messages, count, flags, timeout));
}

EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t room)
{
    if (size > room)
        __chk_fail();
    return read(fd, buffer, size);
}

EXPORT ssize_t __recv_chk(int fd, void *buffer, size_t size, size_t room, int flags)
{
    if (size > room)
        __chk_fail();
    return recv(fd, buffer, size, flags);
}

EXPORT ssize_t __recvfrom_chk(int fd, void *buffer, size_t size, size_t room, int flags,
                              __SOCKADDR_ARG address, socklen_t *address_size)
{
    if (size > room)
        __chk_fail();
    return recvfrom(fd, buffer, size, flags, address, address_size);
}
