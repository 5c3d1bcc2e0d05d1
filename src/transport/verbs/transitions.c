#include "transport/verbs/transitions.h"

#include <string.h>

#include "config/settings.h"
#include "runtime/real.h"
#include "transport/rdma/rdma_core.h"
#include "util/clock.h"

enum {
    SEQUENCE_MASK = (1 << 24) - 1,
    HOP_LIMIT = 64,
    ACK_TIMEOUT_UNIT_NS = 4096,
    /* A shared receive queue that has run dry is soon refilled unless its process is stopped, so a
       write waits for that. */
    RNR_WITHOUT_LIMIT = 7,
    RNR_AFTER_0_96_MS = 13,
};

static enum reason modify(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    errno = rdma.ibv_modify_qp(qp, attributes, IBV_QP_STATE | mask);
    return errno ? rdma_core_failure("ibv_modify_qp") : REASON_NONE;
}

enum reason transition_to_port(struct ibv_qp *qp, struct port_user *user, struct link_end *own)
{
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_INIT,
                                     .pkey_index = user->address.partition_index,
                                     .port_num = user->port->number,
                                     .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};

    qp->qp_context = user;
    own->queue_pair = qp->qp_num;
    /* A late packet for an earlier queue pair of the same number then fits nowhere. */
    if (!sys_random(&own->first_packet, sizeof own->first_packet))
        return REASON_NO_RESOURCES;
    own->first_packet &= SEQUENCE_MASK;
    return modify(qp, &attributes, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
}

/* A device takes it as a power of two. */
static uint8_t ack_timeout(void)
{
    uint8_t power = 1;

    while ((uint64_t)ACK_TIMEOUT_UNIT_NS << power < settings.ack_timeout_ms * MILLISECONDS)
        power++;
    return power;
}

uint64_t transition_retry_period(void)
{
    return (uint64_t)ACK_TIMEOUT_UNIT_NS << ack_timeout();
}

static struct ibv_ah_attr way_to(const struct port_user *user, const struct port_candidate *own,
                                 const struct port_candidate *peers)
{
    struct ibv_ah_attr way = {
        .grh = {.sgid_index = user->address.gid_index,
                .hop_limit = HOP_LIMIT,
                .traffic_class = settings_traffic_class(user->port->description.traffic_class)},
        .dlid = peers->lid,
        .sl = (uint8_t)settings.service_level,
        .is_global = own->fabric != FABRIC_INFINIBAND || own->needs_global_route ||
                     peers->needs_global_route,
        .port_num = user->port->number,
    };

    memcpy(way.grh.dgid.raw, peers->gid, sizeof peers->gid);
    return way;
}

enum reason transition_to_ready(struct ibv_qp *qp, const struct port_user *user,
                                const struct link_end *own, const struct link_end *peers)
{
    struct ibv_qp_attr receiving = {
        .qp_state = IBV_QPS_RTR,
        .ah_attr = way_to(user, &own->address, &peers->address),
        .path_mtu = (enum ibv_mtu)min_u64(own->address.mtu, peers->address.mtu),
        .dest_qp_num = peers->queue_pair,
        .rq_psn = peers->first_packet & SEQUENCE_MASK,
        .min_rnr_timer = RNR_AFTER_0_96_MS,
    };
    struct ibv_qp_attr sending = {
        .qp_state = IBV_QPS_RTS,
        .sq_psn = own->first_packet,
        .timeout = ack_timeout(),
        .retry_cnt = (uint8_t)settings.retries,
        .rnr_retry = RNR_WITHOUT_LIMIT,
    };
    enum reason reason = modify(qp, &receiving,
                                IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                    IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);

    return reason ? reason
                  : modify(qp, &sending,
                           IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                               IBV_QP_MAX_QP_RD_ATOMIC);
}
