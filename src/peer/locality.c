#include "peer/locality.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/own_fd.h"
#include "runtime/real.h"

enum { V4_OFFSET = 12, USUAL_OVERFLOW_UID = 65534 };

/* In one direction at least. */
#define OPEN_STATES                                                                                \
    (1U << TCP_ESTABLISHED | 1U << TCP_FIN_WAIT1 | 1U << TCP_FIN_WAIT2 | 1U << TCP_CLOSE_WAIT)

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

static void put_address(uint32_t words[4], const struct endpoint *endpoint)
{
    size_t offset = endpoint_is_v4(endpoint) ? V4_OFFSET : 0;

    memcpy(words, endpoint->address + offset, sizeof endpoint->address - offset);
}

static long ask(const struct tuple *tuple, void *answer, size_t size)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = endpoint_is_v4(&tuple->remote) ? AF_INET : AF_INET6,
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_states = UINT32_MAX,
         .id = {.idiag_sport = tuple->remote.port,
                .idiag_dport = tuple->local.port,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    long result = 0;

    put_address(request.body.id.idiag_src, &tuple->remote);
    put_address(request.body.id.idiag_dst, &tuple->local);
    if (!own_is_open(&netlink))
        result = own_adopt(
            &netlink, sys(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
    if (result == 0)
        result = sys(SYS_sendto, own_fd(&netlink), &request, sizeof request, MSG_DONTWAIT);
    /* The kernel answers before the send returns. */
    return result < 0 ? result : sys(SYS_recvfrom, own_fd(&netlink), answer, size, MSG_DONTWAIT);
}

enum reason locality_find(const struct tuple *tuple, uid_t *owner)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    long size = ask(tuple, &answer, sizeof answer);

    *owner = OWNER_UNKNOWN;
    if (size == -EMFILE || size == -ENFILE)
        return REASON_NO_DESCRIPTORS;
    /* With no exact match the kernel gives the listener, which has no port at its other end. */
    if (size < (long)sizeof answer || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
        answer.body.id.idiag_sport != tuple->remote.port ||
        answer.body.id.idiag_dport != tuple->local.port)
        return REASON_NO_PEER;
    if (1U << answer.body.idiag_state & OPEN_STATES && answer.body.idiag_inode)
        *owner = nameable(answer.body.idiag_uid);
    return REASON_NONE;
}
