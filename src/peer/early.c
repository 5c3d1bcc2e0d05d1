/* Pairing a connection at its first call, with a peer that is known and a link that is ready. */
#include "peer/pairing.h"
#include "peer/search.h"

/* Other frames may make routes or links, which takes more than a program's thread should do. */
static bool is_about_a_connection(const struct frame *frame)
{
    if (frame->type == FRAME_PAIR)
        return frame->seek.early;
    return (frame->type >= FRAME_LANE && frame->type <= FRAME_WINDOW) ||
           frame->type == FRAME_RECEIVED;
}

static struct link *ready_link(const struct peer *peer, const struct discovery *discovery,
                               const struct partner *likely)
{
    const struct route *route = peer ? peer->routes[likely->path] : NULL;

    return route ? route_ready_link(route, discovery->context + likely->context) : NULL;
}

static struct reach reach_of(const struct peer *peer, const struct link *link)
{
    return (struct reach){.local = peer_is_local(peer) && !peer->channel.to_neighbour,
                          .owner = OWNER_UNKNOWN,
                          .paths = (uint8_t)(1U << link->route->transport->path)};
}

bool discovery_can_pair_early(const struct discovery *discovery, const struct partner *likely)
{
    struct peer *peer = peer_find(likely->identity);

    if (peer && peer->channel.needs_proofs)
        return false;
    if (discovery->connector)
        return ready_link(peer, discovery, likely);
    /* The proposal came just before the first bytes, so the service thread may still be waking. */
    if (peer && !pairing_find_unclaimed(&discovery->tuple))
        control_poll(&peer->channel, is_about_a_connection);
    return pairing_find_unclaimed(&discovery->tuple);
}

bool search_take_proposal(struct search *search)
{
    struct pairing *pairing =
        search->discovery->connector ? NULL : pairing_find_unclaimed(&search->tuple);

    if (!pairing)
        return false;

    struct peer *peer = pairing->peer;
    search->reach = reach_of(peer, pairing->link);
    search->awaits_reach = false;
    if (!search_trusts(search, peer)) {
        pairing_release(pairing, REASON_NO_PEER);
        return false;
    }
    control_cork(&peer->channel);
    pairing_claim(pairing, search);
    control_uncork(&peer->channel);
    return true;
}

static void propose(struct search *search, const struct partner *likely)
{
    struct peer *peer = peer_find(likely->identity);
    struct link *link = ready_link(peer, search->discovery, likely);

    search->reach = reach_of(peer, link);
    search->discovery->partner = *likely;
    control_cork(&peer->channel);
    pairing_propose_early(peer, search, link);
    control_uncork(&peer->channel);
}

void discovery_pair_early(struct discovery *discovery, const struct partner *likely)
{
    struct search *search = search_of(discovery);

    if (!search)
        discovery->client->report(discovery, REASON_NO_RESOURCES);
    else if (discovery->connector)
        propose(search, likely);
    else if (!search_take_proposal(search))
        search_fail(search, REASON_NO_PEER);
}
