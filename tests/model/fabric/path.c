/* Connecting a queue pair with ibv_modify_qp, and whether two ends then reach each other. */
#include <errno.h>
#include <netinet/in.h>

#include "fabric/fabric.h"

enum {
    NUMBER_MAX = (1 << 24) - 1,
    TO_INIT = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
    TO_RTR = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
             IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    TO_RTS = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
             IBV_QP_MAX_QP_RD_ATOMIC,
    IN_RTS = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER,
};

/* What the kernel allows a reliable connection, but for alternate paths. */
static const struct transition {
    enum ibv_qp_state from, to;
    int required, optional;
} transitions[] = {
    {IBV_QPS_RESET, IBV_QPS_INIT, TO_INIT, 0},
    {IBV_QPS_INIT, IBV_QPS_INIT, 0, TO_INIT},
    {IBV_QPS_INIT, IBV_QPS_RTR, TO_RTR, IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
    {IBV_QPS_RTR, IBV_QPS_RTS, TO_RTS, IN_RTS},
    {IBV_QPS_RTS, IBV_QPS_RTS, 0, IN_RTS},
    {IBV_QPS_INIT, IBV_QPS_ERR, 0, 0},
    {IBV_QPS_RTR, IBV_QPS_ERR, 0, 0},
    {IBV_QPS_RTS, IBV_QPS_ERR, 0, 0},
    {IBV_QPS_ERR, IBV_QPS_ERR, 0, 0},
};

static int refuse(const struct queue_pair *pair, const char *what)
{
    blame(&pair->object, what);
    return EINVAL;
}

static int check_transition(const struct queue_pair *pair, enum ibv_qp_state to, int mask)
{
    enum ibv_qp_state from = pair->queues->state;

    for (size_t i = 0; i < sizeof transitions / sizeof *transitions; i++) {
        const struct transition *transition = &transitions[i];

        if (transition->from != from || transition->to != to)
            continue;
        if (transition->required & ~mask)
            return refuse(pair, "ibv_modify_qp: an attribute is missing");
        if (mask & ~(transition->required | transition->optional | IBV_QP_STATE))
            return refuse(pair, "ibv_modify_qp: an attribute does not belong");
        return 0;
    }
    /* The program may not know yet of a failure, and may stop what it never started. */
    if (from == IBV_QPS_ERR || to == IBV_QPS_ERR)
        return EINVAL;
    return refuse(pair, "ibv_modify_qp: the states are out of order");
}

static void merge(struct ibv_qp_attr *into, const struct ibv_qp_attr *from, int mask)
{
#define TAKE(bit, field) (into->field = mask & IBV_QP_##bit ? from->field : into->field)
    TAKE(PKEY_INDEX, pkey_index);
    TAKE(PORT, port_num);
    TAKE(ACCESS_FLAGS, qp_access_flags);
    TAKE(AV, ah_attr);
    TAKE(PATH_MTU, path_mtu);
    TAKE(DEST_QPN, dest_qp_num);
    TAKE(RQ_PSN, rq_psn);
    TAKE(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(MIN_RNR_TIMER, min_rnr_timer);
    TAKE(TIMEOUT, timeout);
    TAKE(RETRY_CNT, retry_cnt);
    TAKE(RNR_RETRY, rnr_retry);
    TAKE(SQ_PSN, sq_psn);
    TAKE(MAX_QP_RD_ATOMIC, max_rd_atomic);
}

/* An adapter would cut most of these to the width of its field, and say nothing. */
static bool is_in_range(const struct ibv_qp_attr *terms)
{
    return terms->pkey_index < PARTITIONS_MAX && terms->dest_qp_num <= NUMBER_MAX &&
           terms->rq_psn <= NUMBER_MAX && terms->sq_psn <= NUMBER_MAX &&
           terms->min_rnr_timer < 32 && terms->timeout < 32 && terms->retry_cnt < 8 &&
           terms->rnr_retry < 8 && terms->ah_attr.sl < 16 &&
           terms->ah_attr.grh.flow_label < 1 << 20 && terms->max_rd_atomic <= 16 &&
           terms->max_dest_rd_atomic <= 16;
}

static bool is_same_gid(const union ibv_gid *a, const union ibv_gid *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static bool is_ipv4(const union ibv_gid *gid)
{
    return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)gid);
}

/* Every subnet is taken to be a /24 or a /64. */
static bool is_on_link(const union ibv_gid *a, const union ibv_gid *b)
{
    return memcmp(a, b, is_ipv4(a) ? 15 : 8) == 0;
}

/* A host answers ARP even when its adapter is gone. */
static bool is_anybodys(const union ibv_gid *gid)
{
    for (const struct device *device = fabric.devices; device; device = device->next)
        for (uint32_t port = 0; port < device->description.port_count; port++)
            for (int index = 0; index < GIDS_MAX; index++)
                if (is_same_gid(&device->ports[port].gids[index].gid, gid))
                    return true;
    return false;
}

static int check_route(const struct queue_pair *pair, const struct ibv_qp_attr *terms)
{
    const struct ibv_global_route *route = &terms->ah_attr.grh;
    const struct port_description *port = port_description(pair->port);

    if (terms->ah_attr.port_num != terms->port_num)
        return refuse(pair, "ibv_modify_qp: the path is from another port");
    if (terms->path_mtu < IBV_MTU_256 || terms->path_mtu > port->mtu)
        return refuse(pair, "ibv_modify_qp: the port does not carry that MTU");
    if (!terms->ah_attr.is_global)
        return port->lid ? 0 : refuse(pair, "ibv_modify_qp: RoCE needs a global route");
    if (route->sgid_index >= GIDS_MAX)
        return refuse(pair, "ibv_modify_qp: the source GID is beyond the table");

    const union ibv_gid *source = &pair->port->gids[route->sgid_index].gid;
    if (is_same_gid(source, &(union ibv_gid){0})) /* the address may have only just gone */
        return ENODATA;
    if (port->lid)
        return 0;
    if (is_ipv4(source) != is_ipv4(&route->dgid))
        return refuse(pair, "ibv_modify_qp: the GIDs are of different families");
    return is_on_link(source, &route->dgid) && !is_anybodys(&route->dgid) ? ETIMEDOUT : 0;
}

int path_modify(struct queue_pair *pair, const struct ibv_qp_attr *attributes, int mask)
{
    struct device *device = pair->object.session->device;
    enum ibv_qp_state state = mask & IBV_QP_STATE ? attributes->qp_state : pair->queues->state;
    struct ibv_qp_attr terms = pair->attributes;
    int error = check_transition(pair, state, mask);

    if (error)
        return error;
    merge(&terms, attributes, mask);
    if (terms.port_num < 1 || terms.port_num > device->description.port_count)
        return refuse(pair, "ibv_modify_qp: no such port");
    if (!is_in_range(&terms))
        return refuse(pair, "ibv_modify_qp: a value is out of range");
    if (mask & IBV_QP_AV && (error = check_route(pair, &terms)))
        return error;
    pair->attributes = terms;
    pair->port = &device->ports[terms.port_num - 1];
    if (mask & IBV_QP_AV)
        pair->source = pair->port->gids[terms.ah_attr.is_global ? terms.ah_attr.grh.sgid_index : 0];
    if (state == IBV_QPS_ERR)
        engine_fail(pair);
    else
        pair->queues->state = state;
    return 0;
}

static bool share_partition(const struct queue_pair *a, const struct queue_pair *b)
{
    enum { FULL_MEMBER = 0x8000 };
    unsigned one = a->port->partitions[a->attributes.pkey_index];
    unsigned other = b->port->partitions[b->attributes.pkey_index];

    return (one | FULL_MEMBER) == (other | FULL_MEMBER) && (one | other) & FULL_MEMBER;
}

static bool is_addressed_to(const struct queue_pair *from, const struct queue_pair *to)
{
    const struct ibv_ah_attr *path = &from->attributes.ah_attr;
    const union ibv_gid *target = &to->source.gid;
    uint16_t lid = port_description(to->port)->lid;

    if (from->attributes.dest_qp_num != to->object.handle || !port_carries(to->port) ||
        from->source.gid_type != to->source.gid_type)
        return false;
    if (lid)
        return path->dlid == lid && share_partition(from, to) &&
               (!path->is_global || is_same_gid(&path->grh.dgid, target));
    /* Only RoCE v2 crosses a router. */
    return is_same_gid(&path->grh.dgid, target) &&
           is_same_gid(&to->port->gids[to->source.gid_index].gid, target) &&
           (to->source.gid_type == IBV_GID_TYPE_ROCE_V2 || is_on_link(&from->source.gid, target));
}

struct queue_pair *path_peer(const struct queue_pair *from)
{
    struct queue_pair *to = object_find(from->attributes.dest_qp_num, KIND_QP);

    if (!to || (to->queues->state != IBV_QPS_RTR && to->queues->state != IBV_QPS_RTS))
        return NULL;
    return from->port->network == to->port->network && is_addressed_to(from, to) &&
                   is_addressed_to(to, from)
               ? to
               : NULL;
}
