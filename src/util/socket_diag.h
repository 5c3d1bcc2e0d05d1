/* The kernel's lookup of one TCP socket in this network namespace, by NETLINK_SOCK_DIAG. */
#pragma once

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <string.h>

#include "util/address.h"

struct diag_request {
    struct nlmsghdr header;
    struct inet_diag_req_v2 body;
};

struct diag_answer {
    struct nlmsghdr header;
    struct inet_diag_msg body;
};

static inline void diag_put_address(uint32_t words[4], const struct endpoint *endpoint)
{
    size_t offset = endpoint_is_v4(endpoint) ? V4_OFFSET : 0;

    memcpy(words, endpoint->address + offset, sizeof endpoint->address - offset);
}

/* `tuple` is as that socket sees it. */
static inline struct diag_request diag_request_for(const struct tuple *tuple)
{
    struct diag_request request = {
        {.nlmsg_len = sizeof request,
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = (uint8_t)endpoint_family(&tuple->local),
         .sdiag_protocol = IPPROTO_TCP,
         .idiag_states = UINT32_MAX,
         .id = {.idiag_sport = tuple->local.port,
                .idiag_dport = tuple->remote.port,
                .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };

    diag_put_address(request.body.id.idiag_src, &tuple->local);
    diag_put_address(request.body.id.idiag_dst, &tuple->remote);
    return request;
}

/* With no exact match the kernel gives the listener, which has no port at its other end. */
static inline bool diag_has_found(const struct diag_answer *answer, long size,
                                  const struct tuple *tuple)
{
    return size >= (long)sizeof *answer && answer->header.nlmsg_type == SOCK_DIAG_BY_FAMILY &&
           answer->body.id.idiag_sport == tuple->local.port &&
           answer->body.id.idiag_dport == tuple->remote.port;
}

/* Whether some process holds it, and it is open in one direction at least. */
static inline bool diag_is_held_open(unsigned state, unsigned long inode)
{
    return inode && (state == TCP_ESTABLISHED || state == TCP_FIN_WAIT1 || state == TCP_FIN_WAIT2 ||
                     state == TCP_CLOSE_WAIT);
}
