#include "peer/locality.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/own_fd.h"
#include "runtime/real.h"
#include "util/socket_diag.h"

enum { USUAL_OVERFLOW_UID = 65534 };

static PER_PROCESS struct own_fd netlink;

/* The uid that the kernel gives for all users whom this namespace does not map, if there are any.
 */
static uid_t unmapped_user(void)
{
    static PER_PROCESS bool known;
    static PER_PROCESS uid_t user;
    char text[128];

    if (known)
        return user;
    known = own_read_text("/proc/self/uid_map", text, sizeof text);
    if (known && strstr(text, " 4294967295\n"))
        user = OWNER_UNKNOWN;
    else if (own_read_text("/proc/sys/kernel/overflowuid", text, sizeof text))
        user = (uid_t)strtoul(text, NULL, 10);
    else
        user = USUAL_OVERFLOW_UID;
    return user;
}

void locality_prepare(void)
{
    unmapped_user();
}

static uid_t nameable(uid_t user)
{
    return user == unmapped_user() ? OWNER_UNKNOWN : user;
}

uid_t locality_peer_user(int fd)
{
    struct ucred credentials;

    if (sys(SYS_getsockopt, fd, SOL_SOCKET, SO_PEERCRED, &credentials,
            &(socklen_t){sizeof credentials}) < 0)
        return OWNER_UNKNOWN;
    return nameable(credentials.uid);
}

static long ask(const struct tuple *theirs, void *answer, size_t size)
{
    struct diag_request request = diag_request_for(theirs);
    long result = 0;

    if (!own_is_open(&netlink))
        result = own_adopt(
            &netlink, sys(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    if (result == 0)
        result = sys(SYS_sendto, own_fd(&netlink), &request, sizeof request, MSG_DONTWAIT);
    /* The kernel answers before the send returns. */
    return result < 0 ? result : sys(SYS_recvfrom, own_fd(&netlink), answer, size, MSG_DONTWAIT);
}

/* As /proc/net/tcp or tcp6 shows it: words in this machine's byte order, and then the port. */
static int print_endpoint(char *text, const struct endpoint *endpoint, size_t offset)
{
    int length = 0;

    for (uint32_t word; offset < sizeof endpoint->address; offset += sizeof word) {
        memcpy(&word, endpoint->address + offset, sizeof word);
        length += sprintf(text + length, "%08X", word);
    }
    return length + sprintf(text + length, ":%04X ", ntohs(endpoint->port));
}

static void take_owner(unsigned state, unsigned long inode, uid_t user, uid_t *owner)
{
    if (diag_is_held_open(state, inode))
        *owner = nameable(user);
}

/* Without stdio, since a thread of the program's may be here in a signal handler. */
static const char *find_line(int fd, const char *wanted, char *lines, size_t size)
{
    size_t kept = 0;

    for (long got; (got = sys(SYS_read, fd, lines + kept, size - 1 - kept)) > 0;) {
        lines[kept + (size_t)got] = '\0';

        const char *found = strstr(lines, wanted);
        const char *last_end = strrchr(lines, '\n');
        if (found && found < last_end)
            return found + strlen(wanted);
        kept = last_end ? strlen(last_end + 1) : 0;
        memmove(lines, last_end ? last_end + 1 : lines, kept);
    }
    return NULL;
}

static enum reason find_in_table(const char *path, const struct tuple *tuple, size_t offset,
                                 uid_t *owner)
{
    char wanted[2 * sizeof "0123456789ABCDEF0123456789ABCDEF:FFFF "];
    char lines[2048];
    char state[24], user[24], inode[24];

    print_endpoint(wanted + print_endpoint(wanted, &tuple->remote, offset), &tuple->local, offset);
    int fd = (int)sys(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    const char *rest = fd < 0 ? NULL : find_line(fd, wanted, lines, sizeof lines);
    if (fd >= 0)
        own_close_number(fd);
    if (!rest || sscanf(rest, "%23s %*s %*s %*s %23s %*s %23s", state, user, inode) != 3)
        return fd < 0 ? REASON_SANDBOX : REASON_NO_PEER;
    take_owner(strtoul(state, NULL, 16), strtoul(inode, NULL, 10), strtoul(user, NULL, 10), owner);
    return REASON_NONE;
}

/* This takes milliseconds, but needs no netlink, and also has the sockets tied to an interface. */
static enum reason find_in_proc(const struct tuple *tuple, uid_t *owner)
{
    enum reason reason = endpoint_is_v4(&tuple->remote)
                             ? find_in_table("/proc/thread-self/net/tcp", tuple, V4_OFFSET, owner)
                             : REASON_NO_PEER;

    return reason && find_in_table("/proc/thread-self/net/tcp6", tuple, 0, owner) ? reason
                                                                                  : REASON_NONE;
}

enum reason locality_find(const struct tuple *tuple, uid_t *owner)
{
    struct tuple theirs = tuple_reversed(tuple);
    struct diag_answer answer;
    long size = ask(&theirs, &answer, sizeof answer);

    *owner = OWNER_UNKNOWN;
    if (size == -EMFILE || size == -ENFILE)
        return REASON_NO_DESCRIPTORS;
    if (size < 0)
        return find_in_proc(tuple, owner);
    if (!diag_has_found(&answer, size, &theirs))
        return tuple_is_within_host(tuple) && find_in_proc(tuple, owner) == REASON_NONE
                   ? REASON_NONE
                   : REASON_NO_PEER;
    take_owner(answer.body.idiag_state, answer.body.idiag_inode, answer.body.idiag_uid, owner);
    return REASON_NONE;
}
