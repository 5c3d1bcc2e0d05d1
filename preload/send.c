/* The write, send and sendfile families. */
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "hook.h"
#include "socket/enter.h"
#include "socket/io_quick.h"
#include "socket/setup.h"

static long send_parts(int fd, const struct iovec *parts, size_t count, int flags, bool as_file)
{
    return send_transfer(&(struct transfer){
        .fd = fd, .flags = flags, .as_file = as_file, .parts = parts, .part_count = count});
}

static __attribute__((noinline)) long send_slowly(int fd, const void *buffer, size_t size,
                                                  int flags, bool as_file)
{
    /* rdma-core writes under Shunt's locks, where the thread must not be cancelled. */
    if (descriptor_is(fd, DESCRIPTOR_OWN))
        return as_file && thread.locks ? sys(SYS_write, fd, buffer, size) : NOT_OURS;
    return send_parts(fd, &(struct iovec){(void *)buffer, size}, 1, flags, as_file);
}

INLINE long send_buffer(int fd, const void *buffer, size_t size, int flags, bool as_file)
{
    long result = send_quickly(fd, &(struct iovec){(void *)buffer, size}, 1, flags);

    return likely(result != NOT_OURS) ? result : send_slowly(fd, buffer, size, flags, as_file);
}

/* Then it is the call that connects. Any other with that flag is left to the kernel. */
static bool opens_fast(int fd, int flags)
{
    return (flags & KERNEL_FLAGS) == MSG_FASTOPEN && socket_is_fresh(fd);
}

static long open_fast(int fd, const struct sockaddr *address, long result)
{
    if (address && (result >= 0 || result == -EINPROGRESS))
        socket_opened_fast(fd, address, result > 0 ? result : 0);
    return result;
}

static long send_message(int fd, const struct msghdr *message, int flags)
{
    if (!message)
        return NOT_OURS;
    if (opens_fast(fd, flags) && !message->msg_controllen)
        return open_fast(fd, message->msg_name, LIBC(sendmsg, fd, message, flags));
    return send_transfer(&(struct transfer){.fd = fd,
                                            .flags = flags,
                                            .message = (struct msghdr *)message,
                                            .parts = message->msg_iov,
                                            .part_count = message->msg_iovlen});
}

EXPORT ssize_t write(int fd, const void *buffer, size_t size)
{
    return SERVE_IO(fd, send_buffer(fd, buffer, size, 0, true), REAL(write)(fd, buffer, size));
}

/* Unlike write, the vector calls never reach the socket if there is nothing to send. */
static __attribute__((noinline)) long send_vector_slowly(int fd, const struct iovec *parts,
                                                         size_t count, int flags)
{
    for (size_t i = 0; i < count; i++)
        if (parts[i].iov_len)
            return send_parts(fd, parts, count, flags, true);
    return NOT_OURS;
}

INLINE long send_vector(int fd, const struct iovec *parts, int count, int flags)
{
    if (unlikely(!parts || (unsigned)count > IOV_MAX))
        return NOT_OURS;

    long result = send_quickly(fd, parts, (size_t)count, flags);
    return likely(result != NOT_OURS) ? result
                                      : send_vector_slowly(fd, parts, (size_t)count, flags);
}

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
    return SERVE_IO(fd, send_vector(fd, parts, count, 0), REAL(writev)(fd, parts, count));
}

static long send_at(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    if (!is_like_vector_call(fd, offset, flags))
        return NOT_OURS;
    return send_vector(fd, parts, count, flags & RWF_NOWAIT ? MSG_DONTWAIT : 0);
}

EXPORT ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
    return SERVE_IO(fd, send_at(fd, parts, count, offset, flags),
                    REAL(pwritev2)(fd, parts, count, offset, flags));
}

ssize_t pwritev64v2(int fd, const struct iovec *parts, int count, off64_t offset, int flags)
    ALIAS_OF(pwritev2);

EXPORT ssize_t send(int fd, const void *buffer, size_t size, int flags)
{
    return SERVE_IO(fd, send_buffer(fd, buffer, size, flags, false),
                    REAL(send)(fd, buffer, size, flags));
}

/* TCP ignores the address, except to connect by MSG_FASTOPEN. */
static long send_to(int fd, const void *buffer, size_t size, int flags, const void *address,
                    socklen_t address_size)
{
    if (address && address_size > sizeof(struct sockaddr_storage))
        return NOT_OURS;
    if (opens_fast(fd, flags))
        return open_fast(
            fd, address,
            LIBC(sendto, fd, buffer, size, flags, (const struct sockaddr *)address, address_size));
    if (flags & MSG_FASTOPEN) {
        socket_hand_back(fd, REASON_OPTION);
        return NOT_OURS;
    }
    return send_buffer(fd, buffer, size, flags, false);
}

EXPORT ssize_t sendto(int fd, const void *buffer, size_t size, int flags,
                      __CONST_SOCKADDR_ARG address, socklen_t address_size)
{
    return SERVE_IO(fd, send_to(fd, buffer, size, flags, address.__sockaddr__, address_size),
                    REAL(sendto)(fd, buffer, size, flags, address, address_size));
}

/* Whoever receives a socket has only the kernel's to go by. */
static void hand_back_passed_sockets(const struct msghdr *message)
{
    if (!message || !message->msg_control)
        return;

    const char *end = (const char *)message->msg_control + message->msg_controllen;
    for (struct cmsghdr *header = CMSG_FIRSTHDR(message); header;
         header = CMSG_NXTHDR((struct msghdr *)message, header)) {
        if (header->cmsg_level != SOL_SOCKET || header->cmsg_type != SCM_RIGHTS ||
            header->cmsg_len > (size_t)(end - (const char *)header))
            continue;
        for (size_t offset = CMSG_LEN(0); offset + sizeof(int) <= header->cmsg_len;
             offset += sizeof(int)) {
            int fd = 0;

            memcpy(&fd, (const char *)header + offset, sizeof fd);
            socket_hand_back(fd, REASON_PASSED);
        }
    }
}

EXPORT ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    RUN_AS_CALL(hand_back_passed_sockets(message));
    return SERVE_IO(fd, send_message(fd, message, flags), REAL(sendmsg)(fd, message, flags));
}

static long send_messages(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    unsigned done = 0;

    if (!messages)
        return NOT_OURS;
    while (done < min_u64(count, IOV_MAX)) {
        struct msghdr *message = &messages[done].msg_hdr;
        struct transfer whole = {.parts = message->msg_iov, .part_count = message->msg_iovlen};
        long result = send_message(fd, message, flags);

        if (result < 0)
            return done ? done : result;
        messages[done++].msg_len = (unsigned)result;
        if (transfer_measure(&whole) && (size_t)result < whole.size)
            break;
    }
    return done;
}

EXPORT int sendmmsg(int fd, struct mmsghdr *messages, unsigned count, int flags)
{
    for (unsigned i = 0; messages && i < min_u64(count, IOV_MAX); i++)
        RUN_AS_CALL(hand_back_passed_sockets(&messages[i].msg_hdr));
    return (int)SERVE_IO(fd, send_messages(fd, messages, count, flags),
                         REAL(sendmmsg)(fd, messages, count, flags));
}

static long send_file(int fd, int file, off_t *offset, size_t size)
{
    if (!size || size > SSIZE_MAX || (offset && *offset < 0))
        return NOT_OURS;
    return send_transfer(&(struct transfer){
        .fd = fd, .from_file = true, .file = file, .file_offset = offset, .size = size});
}

EXPORT ssize_t sendfile(int fd, int file, off_t *offset, size_t size)
{
    if (size)
        RUN_AS_CALL(socket_hand_back(file, REASON_SPLICE));
    return SERVE_FD(fd, send_file(fd, file, offset, size), REAL(sendfile)(fd, file, offset, size));
}

ssize_t sendfile64(int fd, int file, off64_t *offset, size_t size) ALIAS_OF(sendfile);
