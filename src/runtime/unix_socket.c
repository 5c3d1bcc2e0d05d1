#include "runtime/unix_socket.h"

#include <fcntl.h>
#include <string.h>

#include "runtime/real.h"
#include "stats/counters.h"

enum { CLOSERS_MAX = 16, DRAINED_AT_MOST = 64 };

/* Stands in the table for each number that waits for a closer. */
static struct own_fd waiting = {.descriptor.kind = DESCRIPTOR_OWN};
static PER_PROCESS _Atomic unsigned closers;

static void close_waiting(void)
{
    for (int fd = 0; fd < descriptor_end(); fd++) {
        struct own_fd own = {.descriptor = {DESCRIPTOR_OWN, fd, 1}};

        if (!descriptor_replace(fd, &waiting.descriptor, &own.descriptor))
            continue;
        /* This is the step that blocks, and it holds up no fork. */
        own_mute(&own);
        own_close(&own);
        fd = -1;
    }
    closers--;
}

static void *run_closer(void *unused)
{
    thread_become_internal("shunt-close");
    close_waiting();
    return unused;
}

void unix_close_elsewhere(int fd)
{
    descriptor_set(fd, &waiting.descriptor);
    if (++closers > CLOSERS_MAX)
        closers--;
    else if (!thread_start(run_closer, NULL))
        close_waiting();
}

/* Out-of-band bytes and a peek offset would each let a read drop what the peek did not show. */
static void expose(struct own_fd *own)
{
    own->exposed = true;
    sys_set_option(own_fd(own), SOL_SOCKET, SO_OOBINLINE, true);
    sys_set_option(own_fd(own), SOL_SOCKET, SO_PEEK_OFF, -1);
}

static int refuse_descriptors(struct own_fd *own, int error)
{
    if (!error && sys_set_option(own_fd(own), SOL_SOCKET, SO_PASSRIGHTS, false) < 0)
        expose(own);
    return error;
}

int unix_open(struct own_fd *own, int type)
{
    if (closers >= CLOSERS_MAX)
        return -ENOBUFS;
    return refuse_descriptors(own,
                              own_adopt(own, sys(SYS_socket, AF_UNIX, type | SOCK_CLOEXEC, 0)));
}

/* Takes over a Unix socket that may have descriptors in flight, also if it gets no high number. */
static int take_exposed(struct own_fd *own, int fd)
{
    int error = own_duplicate(own, fd);

    if (!error)
        expose(own);
    if (!error || !unix_may_block(fd)) {
        own_close_number(fd);
    } else {
        counter_add(descriptors, 1);
        unix_close_elsewhere(fd);
    }
    return error;
}

int unix_accept(struct own_fd *own, const struct own_fd *listener)
{
    if (closers >= CLOSERS_MAX)
        return -ENOBUFS;

    long fd = sys(SYS_accept4, own_fd(listener), NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    return fd >= 0 && listener->exposed ? take_exposed(own, (int)fd) : own_take(own, fd);
}

int unix_open_pair(struct own_fd *one, struct own_fd *other)
{
    int ends[2];

    int error = (int)sys(SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends);
    if (!error) {
        int first = refuse_descriptors(one, own_take(one, ends[0]));

        error = own_take(other, ends[1]);
        error = first ? first : error;
    }
    if (!error)
        sys_set_option(own_fd(other), SOL_SOCKET, SO_PASSRIGHTS, false);
    return error;
}

void unix_allow_descriptors(struct own_fd *own)
{
    expose(own);
    sys_set_option(own_fd(own), SOL_SOCKET, SO_PASSRIGHTS, true);
}

/* A peek drops nothing. It ends with the first bytes that carry descriptors, and says if they do.
 */
static long peek(int fd, struct iovec *bytes, int *first, bool *more)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof(int))];
    } rights = {0};
    struct msghdr message = {.msg_iov = bytes,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = first ? CMSG_LEN(sizeof(int)) : 0};
    long size = sys(SYS_recvmsg, fd, &message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

    *more = size >= 0 && message.msg_flags & MSG_CTRUNC;
    if (first && rights.header.cmsg_type == SCM_RIGHTS &&
        rights.header.cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(first, CMSG_DATA(&rights.header), sizeof *first);
    return size;
}

static long consume(int fd, void *buffer, long size)
{
    return size < 0 ? size : sys(SYS_recvfrom, fd, buffer, size, MSG_DONTWAIT);
}

static long receive_plain(int fd, void *buffer, size_t size)
{
    bool descriptors_too = false;
    long got = peek(fd, &(struct iovec){buffer, size}, NULL, &descriptors_too);

    return descriptors_too ? -EBADMSG : consume(fd, buffer, got);
}

/* Only calls that never reach a file system's own code may be made on a stranger's file. */
static long receive_passed(int fd, void *buffer, size_t size, struct own_fd *passed)
{
    int file = -1;
    bool more = false;
    long got = peek(fd, &(struct iovec){buffer, size}, &file, &more);

    /* With no number free, the bytes must still be taken: the sender's other connections need it.
     */
    if (file < 0)
        return consume(fd, buffer, got);

    bool is_memory = sys(SYS_fcntl, file, F_GET_SEALS) >= 0;
    if (more || (!is_memory && sys_get_option(file, SOL_SOCKET, SO_DOMAIN) != AF_UNIX)) {
        counter_add(descriptors, 1);
        unix_close_elsewhere(file);
        return -EBADMSG;
    }
    got = consume(fd, buffer, got);
    if (is_memory)
        own_take(passed, file);
    else
        take_exposed(passed, file);
    return got;
}

long unix_receive(struct own_fd *own, void *buffer, size_t size, struct own_fd *passed)
{
    if (!own->exposed)
        return sys(SYS_recvfrom, own_fd(own), buffer, size, MSG_DONTWAIT);

    long got = receive_plain(own_fd(own), buffer, size);
    return got == -EBADMSG && passed ? receive_passed(own_fd(own), buffer, size, passed) : got;
}

/* A caller that was never accepted may have sent descriptors. */
static bool has_callers(int listener)
{
    fork_lock_share();
    long caller = sys(SYS_accept4, listener, NULL, NULL, SOCK_CLOEXEC);
    if (caller >= 0) {
        counter_add(descriptors, 1);
        unix_close_elsewhere((int)caller);
    }
    fork_lock_release();
    return caller != -EAGAIN && caller != -EINVAL;
}

bool unix_may_block(int fd)
{
    bool is_stream = sys_get_option(fd, SOL_SOCKET, SO_TYPE) == SOCK_STREAM;
    char bytes[4 * KIB];

    sys(SYS_shutdown, fd, SHUT_RDWR);
    for (int count = 0; count < DRAINED_AT_MOST; count++) {
        long got = receive_plain(fd, bytes, sizeof bytes);

        if (got == -EAGAIN || (got == 0 && is_stream))
            return false;
        if (got == -EINVAL)
            return has_callers(fd);
        if (got < 0 && got != -ECONNRESET)
            break;
    }
    return true;
}
