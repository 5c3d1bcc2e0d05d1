#include "socket/holders.h"

#include <fcntl.h>
#include <inttypes.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "runtime/real.h"
#include "runtime/service.h"
#include "runtime/unix_socket.h"
#include "socket/kernel.h"
#include "util/address.h"
#include "util/clock.h"

/* Offsets that no program locks. They lie apart, since the kernel merges neighbouring locks. */
#define LOCK_TCP (INT64_C(1) << 61) /* it reaches down from here by the reason's number */
#define LOCK_ALIVE (LOCK_TCP - 1024)
#define LOCK_USER (LOCK_TCP + 2)
#define LOCK_OWNERS (LOCK_TCP + 4) /* plus the owner's identity */

enum { REQUESTS_AT_ONCE = 16 };

enum answer { OWNER_ASKED, OWNER_UNREACHABLE, OWNER_GONE };

/* Anybody can send one, so it only makes the owner look at the socket's locks. */
struct request {
    uint64_t inode;
    uint64_t reason; /* only the first release reads it */
};

static PER_PROCESS struct {
    struct own_fd socket;
    void (*on_request)(uint64_t inode);
} listener;

static bool change_lock(int fd, int command, short type, int64_t offset)
{
    struct flock lock = {.l_type = type, .l_start = offset, .l_len = 1};

    return sys(SYS_fcntl, fd, command, &lock) == 0;
}

/* The open file's own locks are invisible to F_OFD_GETLK, but not to F_GETLK. 0: none. */
static int64_t find_lock(int fd, int64_t offset, int64_t length)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = offset, .l_len = length};

    return sys(SYS_fcntl, fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_start : 0;
}

static int64_t find_owner(int fd)
{
    return find_lock(fd, LOCK_OWNERS, INT64_C(1) << IDENTITY_BITS);
}

static int64_t own_lock(void)
{
    return LOCK_OWNERS + (int64_t)process_identity();
}

static socklen_t owner_address(struct sockaddr_un *address, int64_t owner)
{
    return abstract_address(address, "shunt/owner/%" PRIx64, (uint64_t)(owner - LOCK_OWNERS));
}

static enum reason find_request(int fd)
{
    int64_t start = find_lock(fd, LOCK_TCP, 1);
    int64_t reason = LOCK_TCP - start;

    if (!start)
        return REASON_NONE;
    return reason && reason < REASON_COUNT ? (enum reason)reason : REASON_SHARED;
}

enum reason holders_want_tcp(int fd)
{
    if (find_owner(fd) == own_lock())
        change_lock(fd, F_SETLK, F_RDLCK, LOCK_ALIVE);
    return find_request(fd);
}

bool holders_use_alone(int fd)
{
    return change_lock(fd, F_SETLK, F_WRLCK, LOCK_USER) && !find_owner(fd) && !find_request(fd);
}

/* Each side locks first and looks second, so an owner and another holder cannot miss each other. */
bool holders_own(int fd)
{
    if (!holders_use_alone(fd) || !change_lock(fd, F_OFD_SETLK, F_RDLCK, own_lock()))
        return false;
    change_lock(fd, F_SETLK, F_RDLCK, LOCK_ALIVE);
    if (!find_request(fd))
        return true;
    holders_disown(fd);
    return false;
}

bool holders_have_owner(int fd)
{
    return find_owner(fd);
}

void holders_disown(int fd)
{
    change_lock(fd, F_OFD_SETLK, F_UNLCK, own_lock());
    change_lock(fd, F_SETLK, F_UNLCK, LOCK_ALIVE);
}

uint64_t holders_inode(int fd)
{
    struct stat status;

    return sys(SYS_fstat, fd, &status) == 0 ? status.st_ino : 0;
}

/* 0 before Linux 5.14. */
static uint64_t network_of(int fd)
{
    uint64_t cookie = 0;

    sys(SYS_getsockopt, fd, SOL_SOCKET, SO_NETNS_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    return cookie;
}

static enum answer ask_owner(int fd, int64_t owner, enum reason reason)
{
    struct request request = {holders_inode(fd), reason};
    struct sockaddr_un address;
    socklen_t size = owner_address(&address, owner);
    enum answer answer = OWNER_UNREACHABLE;

    fork_lock_share();
    int sender = (int)sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (sender >= 0) {
        long sent = sys(SYS_sendto, sender, &request, sizeof request, MSG_NOSIGNAL, &address, size);

        if (sent >= 0 || sent == -EAGAIN)
            answer = OWNER_ASKED;
        else if (sent == -ECONNREFUSED && network_of(fd) && network_of(fd) == network_of(sender))
            answer = OWNER_GONE;
        /* A vfork child's numbers are not those of the table. */
        if (process_is_vfork_child())
            sys(SYS_close, sender);
        else
            own_close_number(sender);
    }
    fork_lock_release();
    return answer;
}

void holders_ask_for_tcp(int fd, enum reason reason)
{
    struct flock request = {.l_type = F_RDLCK, .l_start = LOCK_TCP - reason, .l_len = reason + 1};
    uint64_t presumed_dead_at = deadline_after(HANDSHAKE_TIME);
    uint64_t nap = NAP_TIME;

    sys(SYS_fcntl, fd, F_OFD_SETLK, &request);
    for (int64_t owner = find_owner(fd); owner; owner = find_owner(fd)) {
        enum answer answer = ask_owner(fd, owner, reason);

        if (answer != OWNER_ASKED || nap == SCHEDULING_TIME)
            kernel_raise_edge(fd);
        if (answer == OWNER_ASKED || owner == own_lock() || find_lock(fd, LOCK_ALIVE, 1))
            presumed_dead_at = deadline_after(HANDSHAKE_TIME);
        else if (answer == OWNER_GONE)
            presumed_dead_at = 0;
        if (time_until(presumed_dead_at)) {
            call_nap(nap);
            nap = min_u64(2 * nap, SCHEDULING_TIME);
        } else if (find_owner(fd) == owner) {
            /* What the owner had sent or received is lost with it. */
            kernel_reset(fd);
            change_lock(fd, F_OFD_SETLK, F_UNLCK, owner);
            return;
        }
    }
}

static void take_requests(struct own_fd *own)
{
    struct request request;

    for (int count = 0; count < REQUESTS_AT_ONCE; count++) {
        long size = unix_receive(own, &request, sizeof request, NULL);

        /* The name must stay, as a sign of life. Holders that get no answer raise an edge. */
        if (size == -EBADMSG)
            service_watch(own, 0, NULL);
        if (size < 0)
            return;
        if (size == sizeof request && request.inode)
            listener.on_request(request.inode);
    }
}

enum reason holders_listen(void (*on_request)(uint64_t inode))
{
    if (own_is_open(&listener.socket))
        return REASON_NONE;

    struct sockaddr_un address;
    socklen_t size = owner_address(&address, own_lock());
    long error = unix_open(&listener.socket, SOCK_DGRAM);

    listener.on_request = on_request;
    if (!error)
        error = sys(SYS_bind, own_fd(&listener.socket), &address, size);
    if (!error)
        error = service_watch(&listener.socket, EPOLLIN, take_requests);
    if (!error)
        return REASON_NONE;
    own_close(&listener.socket);
    return reason_from_error(error);
}
