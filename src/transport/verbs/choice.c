#include "transport/verbs/choice.h"

#include <string.h>

#include "config/settings.h"
#include "runtime/thread.h"
#include "transport/verbs/device.h"
#include "transport/verbs/routing.h"
#include "util/clock.h"

/* What counts against a pair of addresses, from the weightiest down. */
enum penalty {
    PORTS_FAILED,     /* how often these two ports have failed together */
    ADDRESSES_FAILED, /* and how often at this address */
    SLOWNESS,
    ROUTED,
    UNKNOWN,    /* it is not the pair that an earlier search for this host ended with */
    OTHER_PORT, /* than the one that failed last, which must have a partner if it works at all */
    OTHER_RAIL, /* hosts are mostly cabled alike */
    DISTANCE,
    LINKS,
    UNEXPECTED, /* the peer has counted the link on another port */
    TIE_BREAK,  /* differs between processes, which cannot see each other's links */
    NOT_CONTROL_ADDRESS,
    IPV6,
    PENALTIES,
};

struct rank {
    uint32_t penalties[PENALTIES];
};

static bool is_better(const struct rank *a, const struct rank *b)
{
    for (unsigned i = 0; i < PENALTIES; i++)
        if (a->penalties[i] != b->penalties[i])
            return a->penalties[i] < b->penalties[i];
    return false;
}

static uint8_t rail_of(const struct port *port)
{
    return (uint8_t)(port->device->place * DEVICE_PORTS_MAX + port->number);
}

static struct port_candidate describe(const struct port *port, const struct port_address *address,
                                      int node)
{
    struct port_candidate candidate = {
        .megabits = port->description.megabits,
        .port = port->id,
        .lid = address->lid,
        .partition = address->partition,
        .links = (uint16_t)min_u64(port->user_count, UINT16_MAX),
        .fabric = (uint8_t)port->description.fabric,
        .mtu = (uint8_t)port->description.mtu,
        .distance = device_distance(port->device, node),
        .needs_global_route = port->description.needs_global_route,
        .rail = rail_of(port),
    };

    memcpy(candidate.gid, address->gid.address, sizeof candidate.gid);
    return candidate;
}

struct port_candidate choice_describe(const struct port_user *user)
{
    return describe(user->port, &user->address, user->port->device->node);
}

struct endpoint choice_endpoint(const struct port_candidate *candidate)
{
    struct endpoint endpoint = {0};

    memcpy(endpoint.address, candidate->gid, sizeof endpoint.address);
    return endpoint;
}

static bool is_same_address(const struct port_candidate *candidate, const uint8_t gid[16],
                            uint16_t partition)
{
    return memcmp(candidate->gid, gid, sizeof candidate->gid) == 0 &&
           candidate->partition == partition;
}

static bool reaches(const struct port *port, const struct port_address *address,
                    const struct port_candidate *peers)
{
    struct endpoint source = subnet_address(&address->gid);
    struct endpoint destination = choice_endpoint(peers);

    if (peers->fabric != port->description.fabric ||
        endpoint_is_v4(&source) != endpoint_is_v4(&destination))
        return false;
    /* Two limited members of a partition cannot talk to each other. */
    if (peers->fabric == FABRIC_INFINIBAND &&
        ((address->partition ^ peers->partition) & ~FULL_MEMBER ||
         !((address->partition | peers->partition) & FULL_MEMBER)))
        return false;
    return subnet_contains(&address->gid, &destination) ||
           (peers->fabric == FABRIC_ROCE_V2 && settings_allow_routing_to(&destination) &&
            routing_reaches(&(struct flow){address->interface, source, destination}));
}

static uint32_t tie_break(uint16_t own_port, uint16_t peers_port)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t mixed = (process_identity() + ((uint64_t)own_port << 16 | peers_port)) * golden_ratio;

    return (uint32_t)((mixed ^ mixed >> 32) * golden_ratio >> 32);
}

static void count_failures(const struct failures *failures, uint16_t own_port,
                           const struct port_candidate *peers, struct rank *rank)
{
    if (!failures->count || !time_until(failures->forget_at))
        return;
    rank->penalties[OTHER_PORT] =
        failures->each[(failures->count - 1) % FAILURES_KEPT].own_port != own_port;
    for (unsigned i = 0; i < min_u64(failures->count, FAILURES_KEPT); i++) {
        const struct failure *failure = &failures->each[i];
        bool same_own = failure->own_port == own_port;
        bool same_peers = failure->peers_port == peers->port;

        rank->penalties[PORTS_FAILED] += same_own && same_peers;
        rank->penalties[ADDRESSES_FAILED] +=
            same_own && same_peers &&
            is_same_address(peers, failure->peers_gid, failure->partition);
    }
}

static struct rank rank_pair(const struct chooser *chooser, const struct port *port,
                             const struct port_address *address, const struct port_candidate *peers)
{
    struct endpoint source = subnet_address(&address->gid);
    struct endpoint destination = choice_endpoint(peers);
    struct rank rank = {{
        [SLOWNESS] = UINT32_MAX - (uint32_t)min_u64(port->description.megabits, peers->megabits),
        [ROUTED] = !subnet_contains(&address->gid, &destination),
        [UNKNOWN] = !chooser->host || chooser->host->own_port != port->id ||
                    !is_same_address(peers, chooser->host->peers_gid, chooser->host->partition),
        [OTHER_RAIL] = rail_of(port) != peers->rail,
        [DISTANCE] = device_distance(port->device, chooser->node) + peers->distance,
        [LINKS] = port->user_count + peers->links,
        [UNEXPECTED] = !peers->expected,
        [NOT_CONTROL_ADDRESS] = !endpoint_same_address(&source, &chooser->control),
        [IPV6] = !endpoint_is_v4(&source),
        [TIE_BREAK] = tie_break(port->id, peers->port),
    }};

    count_failures(chooser->failures, port->id, peers, &rank);
    return rank;
}

void choice_candidates(int node, struct candidates *candidates, struct port_user *user)
{
    struct port *likeliest = NULL;
    struct rank best;

    for (struct port *port = ports_first(); port; port = port->next) {
        const struct port_description *description = &port->description;
        struct rank rank = {{[SLOWNESS] = UINT32_MAX - description->megabits,
                             [DISTANCE] = device_distance(port->device, node),
                             [LINKS] = port->user_count,
                             [TIE_BREAK] = tie_break(port->id, 0)}};

        for (unsigned i = 0; i < description->address_count && candidates->count < CANDIDATES_MAX;
             i++)
            candidates->each[candidates->count++] =
                describe(port, &description->addresses[i], node);
        if (!likeliest || is_better(&rank, &best)) {
            likeliest = port;
            best = rank;
        }
    }
    if (!likeliest)
        return;
    for (unsigned i = 0; i < candidates->count; i++)
        candidates->each[i].expected = candidates->each[i].port == likeliest->id;
    port_join(user, likeliest, &likeliest->description.addresses[0]);
}

struct pair {
    struct rank rank;
    struct port *port;
    const struct port_address *address;
    const struct port_candidate *peers;
};

/* The best of those that do not join the two ports of `other`. */
static struct pair best_pair(const struct chooser *chooser, const struct candidates *candidates,
                             const struct pair *other)
{
    struct pair best = {0};

    for (struct port *port = ports_first(); port; port = port->next) {
        for (unsigned i = 0; i < port->description.address_count * candidates->count; i++) {
            const struct port_address *address =
                &port->description.addresses[i / candidates->count];
            const struct port_candidate *peers = &candidates->each[i % candidates->count];
            struct rank rank = rank_pair(chooser, port, address, peers);

            if ((!other || port != other->port || peers->port != other->peers->port) &&
                (!best.port || is_better(&rank, &best.rank)) && reaches(port, address, peers))
                best = (struct pair){rank, port, address, peers};
        }
    }
    return best;
}

static bool reaches_several(const struct pair *pair, const struct candidates *candidates)
{
    for (const struct port_candidate *peers = candidates->each;
         peers < candidates->each + candidates->count; peers++)
        if (peers->port != pair->peers->port && peers->megabits == pair->peers->megabits &&
            reaches(pair->port, pair->address, peers))
            return true;
    return false;
}

const struct port_candidate *choice_make(const struct chooser *chooser,
                                         const struct candidates *candidates,
                                         struct port_user *user, bool *is_guess)
{
    struct pair best = best_pair(chooser, candidates, NULL);

    if (!best.port)
        return NULL;
    port_join(user, best.port, best.address);
    *is_guess = reaches_several(&best, candidates) &&
                !best_pair(chooser, candidates, &best).rank.penalties[PORTS_FAILED];
    return best.peers;
}

bool choice_accept(const struct port_candidate *own, const struct port_candidate *peers,
                   struct port_user *user)
{
    struct port *port = ports_first();

    while (port && port->id != own->port)
        port = port->next;
    for (unsigned i = 0; port && i < port->description.address_count; i++) {
        const struct port_address *address = &port->description.addresses[i];

        if (is_same_address(own, address->gid.address, address->partition) &&
            reaches(port, address, peers)) {
            port_join(user, port, address);
            return true;
        }
    }
    return false;
}

void choice_note_failure(struct failures *failures, const struct port_candidate *own,
                         const struct port_candidate *peers)
{
    if (!time_until(failures->forget_at))
        failures->count = 0;
    failures->forget_at = deadline_after(2 * RECHECK_LATER);

    struct failure *failure = &failures->each[failures->count++ % FAILURES_KEPT];
    *failure = (struct failure){
        .own_port = own->port, .peers_port = peers->port, .partition = peers->partition};
    memcpy(failure->peers_gid, peers->gid, sizeof peers->gid);
}
