#include "transport/verbs/routing.h"

#include <limits.h>
#include <linux/rtnetlink.h>
#include <string.h>

#include "runtime/own_fd.h"
#include "runtime/real.h"

enum { DISCARD_PORT = 9 };

struct message {
    struct nlmsghdr header;
    union {
        struct rtmsg route;
        struct ndmsg neighbour;
        int error;
    };
    char attributes[1024];
};

_Static_assert(sizeof(struct rtmsg) == sizeof(struct ndmsg), "attributes follow either at once");

static size_t address_size(const struct flow *flow)
{
    return endpoint_is_v4(&flow->destination) ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static const uint8_t *bytes_of(const struct endpoint *endpoint, size_t size)
{
    return endpoint->address + sizeof endpoint->address - size;
}

static struct message request_of(uint16_t type)
{
    return (struct message){
        .header = {offsetof(struct message, attributes), type, NLM_F_REQUEST, 0, 0}};
}

static void add(struct message *message, unsigned short type, const void *value, size_t size)
{
    char *end = (char *)message + message->header.nlmsg_len;
    struct rtattr attribute = {(unsigned short)RTA_LENGTH(size), type};

    memcpy(end, &attribute, sizeof attribute);
    memcpy(end + sizeof attribute, value, size);
    message->header.nlmsg_len += RTA_SPACE(size);
}

static const void *find(struct message *answer, unsigned short type)
{
    long left = (long)min_u64(answer->header.nlmsg_len, sizeof *answer) -
                (long)offsetof(struct message, attributes);

    for (struct rtattr *each = (void *)answer->attributes; RTA_OK(each, left);
         each = RTA_NEXT(each, left))
        if (each->rta_type == type)
            return RTA_DATA(each);
    return NULL;
}

/* The answer takes the request's place. The kernel gives it before the send returns. */
static bool ask(struct message *message)
{
    long fd = sys(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_ROUTE);
    long size = fd < 0 ? fd : sys(SYS_sendto, fd, message, message->header.nlmsg_len, MSG_DONTWAIT);
    if (size >= 0)
        size = sys(SYS_recvfrom, fd, message, sizeof *message, MSG_DONTWAIT);
    if (fd >= 0)
        own_close_number((int)fd);
    return size > 0;
}

static bool ask_route(const struct flow *flow, unsigned flags, struct message *message)
{
    size_t size = address_size(flow);

    *message = request_of(RTM_GETROUTE);
    message->route = (struct rtmsg){.rtm_family = (uint8_t)endpoint_family(&flow->destination),
                                    .rtm_dst_len = (unsigned char)(8 * size),
                                    .rtm_src_len = (unsigned char)(8 * size),
                                    .rtm_flags = flags};
    add(message, RTA_SRC, bytes_of(&flow->source, size), size);
    add(message, RTA_DST, bytes_of(&flow->destination, size), size);
    add(message, RTA_OIF, &flow->interface, sizeof flow->interface);
    return ask(message);
}

/* For IPv6 the interface is only a preference. A route with several next hops names none here. */
static bool leaves_by(struct message *answer, unsigned interface)
{
    if (answer->header.nlmsg_type != RTM_NEWROUTE || answer->route.rtm_type != RTN_UNICAST)
        return false;

    const void *named = find(answer, RTA_OIF);
    return !named || memcmp(named, &interface, sizeof interface) == 0;
}

/* Without RTM_F_FIB_MATCH, IPv4 supposes that an address with no route is on the interface. */
bool routing_reaches(const struct flow *flow)
{
    struct message answer;

    return !ask_route(flow, RTM_F_FIB_MATCH, &answer) || leaves_by(&answer, flow->interface);
}

bool routing_knows_next_hop(const struct flow *flow)
{
    struct message message = request_of(RTM_GETNEIGH);
    struct message route;
    size_t size = address_size(flow);

    if (!ask_route(flow, 0, &route) || !leaves_by(&route, flow->interface) || find(&route, RTA_VIA))
        return true;

    const void *gateway = find(&route, RTA_GATEWAY);
    message.neighbour = (struct ndmsg){.ndm_family = (uint8_t)endpoint_family(&flow->destination),
                                       .ndm_ifindex = (int)flow->interface};
    add(&message, NDA_DST, gateway ? gateway : bytes_of(&flow->destination, size), size);
    if (!ask(&message))
        return true;
    if (message.header.nlmsg_type == NLMSG_ERROR)
        return message.error != -ENOENT;
    return message.neighbour.ndm_state & ~(NUD_INCOMPLETE | NUD_FAILED);
}

/* A UDP socket that sends as the flow does, or a negative number. */
static int open_flow(const struct flow *flow)
{
    bool v4 = endpoint_is_v4(&flow->destination);
    struct endpoint discard = flow->destination;
    union socket_address from;
    union socket_address to;

    discard.port = htons(DISCARD_PORT);
    endpoint_to_sockaddr(&flow->source, &from);

    socklen_t size = endpoint_to_sockaddr(&discard, &to);
    int fd =
        (int)sys(SYS_socket, endpoint_family(&flow->destination), SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (sys(SYS_bind, fd, &from, size) == 0 &&
         sys_set_option(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_UNICAST_IF : IPV6_UNICAST_IF,
                        (int)htonl(flow->interface)) == 0 &&
         sys(SYS_connect, fd, &to, size) == 0))
        return fd;
    own_close_number(fd);
    return -1;
}

/* Only a privileged process can ask for that outright, but any packet has the same effect. */
bool routing_seek_next_hop(const struct flow *flow)
{
    int fd = open_flow(flow);
    bool sent = fd >= 0 && sys(SYS_sendto, fd, "", 0, MSG_DONTWAIT, NULL, 0) == 0;

    if (fd >= 0)
        own_close_number(fd);
    return sent;
}

unsigned routing_mtu(const struct flow *flow)
{
    bool v4 = endpoint_is_v4(&flow->destination);
    int fd = open_flow(flow);

    if (fd < 0)
        return UINT_MAX;

    int mtu = sys_get_option(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_MTU : IPV6_MTU);
    own_close_number(fd);
    return mtu > 0 ? (unsigned)mtu : UINT_MAX;
}
