/* The worker thread's part in making and ending a link. */
#include <inttypes.h>
#include <string.h>

#include "runtime/log.h"
#include "transport/verbs/routing.h"
#include "transport/verbs/verbs_link.h"
#include "util/clock.h"

/* The most that RoCE's headers add to a packet, as the kernel reckons it. */
enum { ROCE_HEADERS = 96 };

static struct verbs_route *route_of(struct verbs_link *verbs)
{
    return (struct verbs_route *)link_of(verbs)->route;
}

static void note_speed(struct verbs_link *verbs)
{
    struct verbs_route *route = route_of(verbs);
    uint64_t megabits = min_u64(verbs->own.address.megabits, verbs->peers.address.megabits);

    verbs->user.has_been_faster = megabits < route->most_megabits;
    route->most_megabits = max_u64(route->most_megabits, megabits);
}

static struct flow flow_of(const struct verbs_link *verbs)
{
    return (struct flow){verbs->user.address.interface, subnet_address(&verbs->user.address.gid),
                         choice_endpoint(&verbs->peers.address)};
}

/* A VLAN or a route may carry less than the port. Only the probe can tell what a router does. */
static void fit_mtu(struct verbs_link *verbs)
{
    const struct known_host *host = known_host_find(verbs->control.remote);
    struct port_candidate *own = &verbs->own.address;
    struct flow flow = flow_of(verbs);
    uint64_t most = settings.mtu ? settings.mtu : UINT64_MAX;

    if (own->fabric != FABRIC_INFINIBAND)
        most = min_u64(most, routing_mtu(&flow) - ROCE_HEADERS);
    if (host && host->mtu)
        most = min_u64(most, mtu_bytes(host->mtu));
    while (own->mtu > IBV_MTU_256 && mtu_bytes(own->mtu) > most)
        own->mtu--;
}

static enum reason create_queue_pair(struct verbs_link *verbs)
{
    const struct port *port = verbs->user.port;
    enum reason reason = device_open(port->device);

    if (reason)
        return reason;
    log_info("link %" PRIu64 " takes %s port %u", link_of(verbs)->id, port->device->listed.name,
             port->number);
    verbs->own.address = choice_describe(&verbs->user);
    verbs->sought_at = 0;
    fit_mtu(verbs);
    note_speed(verbs);
    reason = link_memory_open(&verbs->pair.memory, port->device, &verbs->pair, &verbs->progressed);
    if (!reason)
        reason = queue_pair_create(&verbs->pair, port->device);
    if (!reason)
        reason = transition_to_port(verbs->pair.qp, &verbs->user, &verbs->own);
    return reason ? reason : queue_pair_post_receives(&verbs->pair);
}

enum reason work_list(struct verbs_link *verbs)
{
    enum reason reason = devices_probe(false);

    if (!reason)
        choice_candidates(link_of(verbs)->node, verbs->candidates, &verbs->user);
    return reason;
}

/* A search ends with the pair that works. */
static void remember_guess(const struct verbs_link *verbs)
{
    struct known_host *host = known_host_edit(verbs->control.remote);

    if (!host)
        return;
    host->own_port = verbs->user.port->id;
    host->partition = verbs->peers.address.partition;
    memcpy(host->peers_gid, verbs->peers.address.gid, sizeof host->peers_gid);
}

enum reason work_choose(struct verbs_link *verbs)
{
    enum reason reason = devices_probe(false);
    struct chooser chooser = {link_of(verbs)->node, verbs->control.local,
                              &route_of(verbs)->failures, known_host_find(verbs->control.remote)};
    const struct port_candidate *chosen =
        reason ? NULL : choice_make(&chooser, verbs->candidates, &verbs->user, &verbs->is_guess);

    if (!chosen) {
        log_info("no RDMA port of this host reaches one of the peer's");
        return reason ? reason : REASON_LINK_FAILED;
    }
    verbs->chosen = (uint8_t)(chosen - verbs->candidates->each);
    verbs->peers.address = *chosen;
    if (chooser.failures->count && chosen->rail != choice_describe(&verbs->user).rail)
        remember_guess(verbs);
    return create_queue_pair(verbs);
}

/* The kernel would hold the worker until it had the next hop's address, or for a second. */
static enum reason await_next_hop(struct verbs_link *verbs)
{
    struct flow flow = flow_of(verbs);

    if (verbs->own.address.fabric == FABRIC_INFINIBAND || routing_knows_next_hop(&flow))
        return REASON_NONE;
    if (!verbs->sought_at) {
        verbs->sought_at = clock_now();
        return routing_seek_next_hop(&flow) ? REASON_PENDING : REASON_NONE;
    }
    if (time_until(verbs->sought_at + NEXT_HOP_TIME))
        return REASON_PENDING;
    log_info("link %" PRIu64 " gets no answer from its next hop", link_of(verbs)->id);
    return REASON_LINK_FAILED;
}

enum reason work_reach(struct verbs_link *verbs)
{
    enum reason reason = await_next_hop(verbs);

    return reason ? reason
                  : transition_to_ready(verbs->pair.qp, &verbs->user, &verbs->own, &verbs->peers);
}

enum reason work_answer(struct verbs_link *verbs)
{
    if (verbs->pair.qp)
        return work_reach(verbs);
    if (!choice_accept(&verbs->candidates->each[verbs->chosen], &verbs->peers.address,
                       &verbs->user))
        return REASON_LINK_FAILED;

    enum reason reason = create_queue_pair(verbs);
    return reason ? reason : work_reach(verbs);
}

static void blame_ports(struct verbs_link *verbs)
{
    choice_note_failure(&route_of(verbs)->failures, &verbs->own.address, &verbs->peers.address);
}

static void blame_mtu(const struct verbs_link *verbs)
{
    static PER_PROCESS bool has_warned;
    struct known_host *host = known_host_edit(verbs->control.remote);
    enum ibv_mtu mtu = (enum ibv_mtu)min_u64(verbs->own.address.mtu, verbs->peers.address.mtu);

    log_at(has_warned ? LOG_LEVEL_INFO : LOG_LEVEL_WARN,
           "RDMA packets of %u bytes do not reach a peer, so its links use smaller ones",
           mtu_bytes(mtu));
    has_warned = true;
    if (host)
        host->mtu = (uint8_t)(mtu - 1);
}

static void let_go_of_port(struct verbs_link *verbs)
{
    queue_pair_destroy(&verbs->pair);
    port_leave(&verbs->user);
}

enum reason work_abandon(struct verbs_link *verbs)
{
    if (link_of(verbs)->active && verbs->attempt.progress == PROBE_HELD_UP)
        blame_mtu(verbs);
    else if (link_of(verbs)->active)
        blame_ports(verbs);
    let_go_of_port(verbs);
    return REASON_NONE;
}

void work_release(struct verbs_link *verbs)
{
    struct link *link = link_of(verbs);

    if (link_was_failed_by_fabric(link)) {
        devices_doubt();
        if (verbs->pair.qp && verbs->pair.was_refused && !link->ready_at)
            verbs->user.port->device->is_suspect = true;
        else if (verbs->pair.qp)
            blame_ports(verbs);
    }
    let_go_of_port(verbs);
}
