/*
 * Between hosts, what comes back for a hello that earns no control channel: the other end's
 * refusal, an ICMP error, or nothing. None of it is authenticated, so it only ever names the reason
 * for an attempt that fails anyway. The service thread's alone.
 */
#pragma once

#include "peer/search.h"

INLINE bool refusal_can_give(unsigned reason)
{
    return reason == REASON_AUTH || reason == REASON_CONTROL_BLOCKED ||
           reason == REASON_NO_RUN_DIR || reason == REASON_MANY_PEERS;
}

/* The connecting end answers a hello that came to `mailbox` from `source`. */
void refusal_send(const struct search *search, const struct own_fd *mailbox,
                  const union socket_address *source, enum reason reason);

/* The accepting end listens on the socket that sends its hellos. */
int refusal_watch(struct own_fd *sender, int family);

/* Whether that host has shown lately that datagrams reach it. */
bool refusal_has_come_from(const struct endpoint *host);
