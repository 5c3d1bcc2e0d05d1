#include "socket/holders.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "base/address.h"
#include "base/clock.h"
#include "base/real.h"
#include "base/service.h"
#include "socket/kernel.h"

/* Offsets that no program locks. They lie apart, since the kernel merges neighbouring locks. */
#define MARK_TCP (INT64_C(1) << 61)
#define MARK_USER (MARK_TCP + 2)
#define MARK_OWNERS (MARK_TCP + 4) /* plus the owner's identity */

/* Longer than the owner's own deadline. */
#define EVICTION_TIME (12 * SECONDS)
#define LONGEST_NAP (20 * MILLISECONDS)

enum { REQUESTS_AT_ONCE = 16 };

/* Anybody can send one, so it only makes the owner look at the socket's marks. */
struct request {
    uint64_t inode;
    uint64_t reason;
};

static PER_PROCESS struct {
    struct own_fd socket;
    void (*on_request)(uint64_t inode, enum reason reason);
} listener;

static bool change_mark(int fd, int command, short type, int64_t offset)
{
    struct flock lock = {.l_type = type, .l_start = offset, .l_len = 1};

    return sys(SYS_fcntl, fd, command, &lock) == 0;
}

/* The open file's own locks are invisible to F_OFD_GETLK, but not to F_GETLK. 0: none. */
static int64_t find_mark(int fd, int64_t offset, int64_t length)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = offset, .l_len = length};

    return sys(SYS_fcntl, fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK ? lock.l_start : 0;
}

static int64_t find_owner(int fd)
{
    return find_mark(fd, MARK_OWNERS, INT64_C(1) << IDENTITY_BITS);
}

static int64_t own_mark(void)
{
    return MARK_OWNERS + (int64_t)process_identity();
}

static socklen_t owner_address(struct sockaddr_un *address, int64_t mark)
{
    return abstract_address(address, "shunt/owner/%" PRIx64, (uint64_t)(mark - MARK_OWNERS));
}

bool holders_want_tcp(int fd)
{
    return find_mark(fd, MARK_TCP, 1);
}

bool holders_use_alone(int fd)
{
    return change_mark(fd, F_SETLK, F_WRLCK, MARK_USER) && !find_owner(fd) && !holders_want_tcp(fd);
}

/* Each side marks first and looks second, so an owner and an evictor cannot miss each other. */
bool holders_own(int fd)
{
    if (!holders_use_alone(fd) || !change_mark(fd, F_OFD_SETLK, F_RDLCK, own_mark()))
        return false;
    if (!holders_want_tcp(fd))
        return true;
    holders_disown(fd);
    return false;
}

void holders_disown(int fd)
{
    change_mark(fd, F_OFD_SETLK, F_UNLCK, own_mark());
}

uint64_t holders_inode(int fd)
{
    struct stat status;

    return sys(SYS_fstat, fd, &status) == 0 ? status.st_ino : 0;
}

/* False if the owner is dead. */
static bool ask_owner(int64_t mark, const struct request *request)
{
    struct sockaddr_un address;
    socklen_t size = owner_address(&address, mark);
    long fd = sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return true;

    long sent = sys(SYS_sendto, fd, request, sizeof *request, MSG_NOSIGNAL, &address, size);
    sys(SYS_close, fd);
    return sent != -ECONNREFUSED;
}

void holders_evict(int fd, enum reason reason)
{
    uint64_t deadline = deadline_after(EVICTION_TIME);
    uint64_t nap = 50 * MICROSECONDS;

    change_mark(fd, F_OFD_SETLK, F_RDLCK, MARK_TCP);
    for (int64_t owner = find_owner(fd); owner; owner = find_owner(fd)) {
        if (ask_owner(owner, &(struct request){holders_inode(fd), reason}) &&
            time_until(deadline)) {
            thread_nap(nap);
            nap = min_u64(2 * nap, LONGEST_NAP);
        } else if (find_owner(fd) == owner) {
            /* What the owner had sent or received is lost with it. */
            kernel_reset(fd);
            change_mark(fd, F_OFD_SETLK, F_UNLCK, owner);
            return;
        }
    }
}

static void take_requests(struct own_fd *own)
{
    struct request request;

    for (int count = 0; count < REQUESTS_AT_ONCE; count++) {
        long size = sys(SYS_recvfrom, own_fd(own), &request, sizeof request, MSG_DONTWAIT);

        if (size < 0)
            return;
        if (size == sizeof request && request.inode && request.reason &&
            request.reason < REASON_COUNT)
            listener.on_request(request.inode, (enum reason)request.reason);
    }
}

enum reason holders_listen(void (*on_request)(uint64_t inode, enum reason reason))
{
    if (own_is_open(&listener.socket))
        return REASON_NONE;

    struct sockaddr_un address;
    socklen_t size = owner_address(&address, own_mark());
    long error = own_adopt(&listener.socket, sys_unix_socket(SOCK_DGRAM | SOCK_CLOEXEC));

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
