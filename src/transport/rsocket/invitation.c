#include "transport/rsocket/invitation.h"

#include <string.h>

#include "runtime/real.h"

enum reason invitation_prepare(struct invitation *invitation, const struct endpoint *control)
{
    if (!sys_random(invitation->token, TOKEN_SIZE))
        return REASON_NO_RESOURCES;

    /* The peer is known to reach the control channel's address, so that one comes first. */
    for (int first = 1; first >= 0; first--)
        for (struct rdma_address *address = addresses_first();
             address && invitation->count < INVITED_ADDRESSES_MAX; address = address->next)
            if (endpoint_same_address(&address->endpoint, control) == first &&
                address_serves(address))
                invitation->addresses[invitation->count++] = address->endpoint;
    return REASON_NONE;
}

enum reason invitation_send(const struct invitation *invitation, struct link *link)
{
    unsigned count = invitation->count;

    while (count && !invitation->addresses[count - 1].port)
        count--;
    for (unsigned i = 0; i < count; i++) {
        struct frame frame = {.type = FRAME_LINK};

        frame.link.endpoint = invitation->addresses[i];
        frame.link.last = i + 1 == count;
        memcpy(frame.link.token, invitation->token, TOKEN_SIZE);
        if (frame.link.endpoint.port)
            link_send(link, &frame, -1);
    }
    return count ? REASON_NONE : REASON_NO_DEVICE;
}

static void start_at(struct invitation *invitation, unsigned first)
{
    struct invitation received = *invitation;

    for (unsigned i = 0; i < received.count; i++)
        invitation->addresses[i] = received.addresses[(first + i) % received.count];
}

bool invitation_take(struct invitation *invitation, const struct link *link,
                     const struct frame *frame)
{
    if (!link->active || invitation->complete || invitation->count == INVITED_ADDRESSES_MAX)
        return false;
    invitation->addresses[invitation->count++] = frame->link.endpoint;
    invitation->complete = frame->link.last;
    memcpy(invitation->token, frame->link.token, TOKEN_SIZE);
    if (invitation->complete)
        start_at(invitation, link->first_address);
    return true;
}

bool invitation_matches(const struct invitation *invitation, const uint8_t token[TOKEN_SIZE])
{
    uint8_t difference = 0;

    for (size_t i = 0; i < TOKEN_SIZE; i++)
        difference |= invitation->token[i] ^ token[i];
    return !difference;
}
