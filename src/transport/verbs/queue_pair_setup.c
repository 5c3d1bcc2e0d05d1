/* Making and ending a queue pair, within what the device grants. */
#include "transport/verbs/queue_pair.h"

/*
 * Up to rdma-core 45, hns copies inline data that does not fit in the work request past the end of
 * a ring, instead of wrapping around.
 */
enum { HNS_VENDOR = 0x19e5, HNS_INLINE_MAX = 32 };

/* A provider may grant less than was asked, and still report success. */
static enum reason take_limits(struct queue_pair *pair, const struct ibv_qp_cap *granted)
{
    pair->inline_max = (uint32_t)min_u64(pair->inline_max, granted->max_inline_data);
    pair->base.parts = (unsigned)min_u64(pair->base.parts, granted->max_send_sge);
    pair->sends = (unsigned)min_u64(SENDS, granted->max_send_wr);
    /* The peer counts on a receive for each credit. */
    if (!pair->queue->srq && granted->max_recv_wr < RECEIVE_CREDITS)
        return REASON_NO_DEVICE;
    return pair->base.parts && pair->sends >= 2 * SIGNAL_INTERVAL ? REASON_NONE : REASON_NO_DEVICE;
}

/* No attribute gives the limit on inline data, so it is found by trying. */
static enum reason create_queue_pair(struct queue_pair *pair, const struct domain *domain)
{
    static const uint32_t inline_sizes[] = {256, 96, 48, HNS_INLINE_MAX, 0};
    bool is_hns = domain->device->limits.vendor_id == HNS_VENDOR;
    struct ibv_srq *srq = pair->queue->srq;

    for (size_t i = 0; i < COUNT_OF(inline_sizes); i++) {
        struct ibv_qp_init_attr attributes = {
            .send_cq = pair->queue->cq,
            .recv_cq = pair->queue->cq,
            .srq = srq,
            .cap = {SENDS, srq ? 0 : RECEIVE_CREDITS, pair->base.parts, srq ? 0 : 1,
                    inline_sizes[i]},
            .qp_type = IBV_QPT_RC,
        };

        if (is_hns && inline_sizes[i] > HNS_INLINE_MAX)
            continue;
        pair->qp = rdma.ibv_create_qp(domain->pd, &attributes);
        if (pair->qp) {
            pair->number = pair->qp->qp_num;
            pair->inline_max = inline_sizes[i];
            return take_limits(pair, &attributes.cap);
        }
    }
    return rdma_core_failure("ibv_create_qp");
}

enum reason queue_pair_create(struct queue_pair *pair, struct domain *domain)
{
    const struct ibv_device_attr *limits = &domain->device->limits;

    if (limits->max_qp_wr < SENDS || limits->max_sge < 1 || limits->max_mr_size < SLAB_MAX)
        return REASON_NO_DEVICE;
    pair->base.wire = &queue_pair_wire;
    pair->base.pool = &domain->pool;
    pair->base.parts = (unsigned)min_u64((unsigned)limits->max_sge, WRITE_PARTS_MAX);
    pair->receive_credits = RECEIVE_CREDITS;

    enum reason reason =
        completion_queue_join(domain->device, pair->base.link.thread, &pair->queue);
    return reason ? reason : create_queue_pair(pair, domain);
}

enum reason queue_pair_post_receives(struct queue_pair *pair)
{
    return pair->queue->srq ||
                   completion_queue_post_receives(pair->queue, pair->qp, RECEIVE_CREDITS)
               ? REASON_NONE
               : REASON_LINK_FAILED;
}

/*
 * Destroying it may discard its unpolled completions, whose shared receives would then never be
 * posted again. So it is first made to take no more, and then they are drained.
 */
void queue_pair_destroy(struct queue_pair *pair)
{
    if (pair->qp) {
        rdma.ibv_modify_qp(pair->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
        context_acknowledge(&pair->queue->context);
        rdma.ibv_destroy_qp(pair->qp);
    }
    pair->qp = NULL;
    if (pair->queue)
        completion_queue_release(pair->queue);
}

void queue_pair_close(struct queue_pair *pair)
{
    if (pair->queue)
        completion_queue_close(pair->queue);
    pair->queue = NULL;
}
