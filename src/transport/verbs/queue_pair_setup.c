/* Making and ending a queue pair, within what the device grants. */
#include "transport/verbs/queue_pair.h"

#include <string.h>

/* A provider may grant less than was asked, and still report success. */
static enum reason take_limits(struct queue_pair *pair, const struct ibv_qp_cap *granted)
{
    pair->inline_max = (uint32_t)min_u64(pair->inline_max, granted->max_inline_data);
    pair->parts = (unsigned)min_u64(pair->parts, granted->max_send_sge);
    pair->sends = (unsigned)min_u64(SENDS, granted->max_send_wr);
    /* The peer counts on a receive for each credit. */
    if (!pair->queue->srq && granted->max_recv_wr < RECEIVE_CREDITS)
        return REASON_NO_DEVICE;
    return pair->parts && pair->sends >= 2 * SIGNAL_INTERVAL ? REASON_NONE : REASON_NO_DEVICE;
}

/* No attribute gives the limit on inline data, so it is found by trying. */
static enum reason create_queue_pair(struct queue_pair *pair, bool is_plain)
{
    static const uint32_t inline_sizes[] = {256, 96, 48, 0};
    struct ibv_srq *srq = pair->queue->srq;

    for (size_t i = is_plain ? COUNT_OF(inline_sizes) - 1 : 0; i < COUNT_OF(inline_sizes); i++) {
        struct ibv_qp_init_attr attributes = {
            .send_cq = pair->queue->cq,
            .recv_cq = pair->queue->cq,
            .srq = srq,
            .cap = {SENDS, srq ? 0 : RECEIVE_CREDITS, pair->parts, srq ? 0 : 1, inline_sizes[i]},
            .qp_type = IBV_QPT_RC,
        };

        pair->qp = rdma.ibv_create_qp(pair->memory.arena->pd, &attributes);
        if (pair->qp) {
            pair->number = pair->qp->qp_num;
            pair->inline_max = inline_sizes[i];
            return take_limits(pair, &attributes.cap);
        }
    }
    return rdma_core_failure("ibv_create_qp");
}

enum reason queue_pair_create(struct queue_pair *pair, const struct device *device)
{
    const struct ibv_device_attr *limits = &device->limits;
    bool is_plain = !device->provider->has_sound_forms || device->is_suspect;

    if (limits->max_qp_wr < SENDS || limits->max_sge < 1 || limits->max_mr_size < WINDOW_MAX)
        return REASON_NO_DEVICE;
    pair->base.wire = &queue_pair_wire;
    pair->base.pool = &pair->memory.pool;
    pair->parts = (unsigned)min_u64((unsigned)limits->max_sge, is_plain ? 1 : WRITE_PARTS_MAX);
    pair->receive_credits = RECEIVE_CREDITS;

    enum reason reason = completion_queue_join(device, pair->base.link.thread, &pair->queue);
    return reason ? reason : create_queue_pair(pair, is_plain);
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
 * posted again. So it is first made to take no more, and then they are drained. Soft-RoCE
 * would wait for its windows.
 */
void queue_pair_destroy(struct queue_pair *pair)
{
    if (pair->qp) {
        rdma.ibv_modify_qp(pair->qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
        context_acknowledge(&pair->queue->context);
        link_memory_end_windows(&pair->memory);
        rdma.ibv_destroy_qp(pair->qp);
    }
    pair->qp = NULL;
    if (pair->queue && !pair->memory.has_left)
        completion_queue_release(pair->queue);
    link_memory_leave(&pair->memory);
}

void queue_pair_close(struct queue_pair *pair)
{
    if (pair->queue)
        completion_queue_close(pair->queue);
    link_memory_close(&pair->memory);
    /* All that follows `base` belongs to one queue pair, and the link may make another. */
    memset(&pair->queue, 0, sizeof *pair - offsetof(struct queue_pair, queue));
    pair->base.acknowledged = 0;
}
