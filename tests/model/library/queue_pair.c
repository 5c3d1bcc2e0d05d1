/* Queue pairs: making and connecting them, and posting sends. */
#include <stdlib.h>

#include "library/objects.h"

static bool is_within(const struct profile *profile, const struct ibv_qp_cap *cap)
{
    return cap->max_send_wr &&
           MAX(cap->max_send_wr, cap->max_recv_wr) <= (uint32_t)profile->max_qp_wr &&
           MAX(cap->max_send_sge, cap->max_recv_sge) <= (uint32_t)profile->max_sge;
}

static struct queue_pair_shape shape_for(const struct ibv_qp_cap *cap)
{
    size_t body =
        MAX(cap->max_send_sge * sizeof(struct ibv_sge), cap->max_inline_data + INLINE_SLACK);

    return (struct queue_pair_shape){cap->max_send_wr, cap->max_recv_wr,
                                     sizeof(struct send_request) + roundup(body, 8)};
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *attributes)
{
    const struct profile *profile = profile_of(pd->context);
    struct ibv_qp_cap cap = attributes->cap;
    struct command command = {.operation = DO_CREATE_QP};

    if (attributes->qp_type != IBV_QPT_RC || (!attributes->srq && !cap.max_recv_wr))
        model_violation("ibv_create_qp: only reliable connections that can receive are modelled");
    if (attributes->send_cq->context != pd->context ||
        attributes->recv_cq->context != pd->context ||
        (attributes->srq && attributes->srq->context != pd->context))
        model_violation("ibv_create_qp: a queue belongs to another device");
    if (attributes->srq)
        cap.max_recv_wr = cap.max_recv_sge = 0;
    command.pinned = is_within(profile, &cap) ? profile->size_queue_pair(&cap) : 0;
    if (!command.pinned)
        return null_with(EINVAL);

    struct queue_pair *pair = calloc(1, sizeof *pair);
    command.cookie = (uintptr_t)pair;
    command.qp.pd = pd->handle;
    command.qp.send_cq = attributes->send_cq->handle;
    command.qp.receive_cq = attributes->recv_cq->handle;
    command.qp.srq = attributes->srq ? attributes->srq->handle : 0;
    command.qp.shape = shape_for(&cap);
    if (!pair || context_control(pd->context, &command)) {
        free(pair);
        return null_with(command.error ? command.error : ENOMEM);
    }
    attributes->cap = cap;
    pair->public = (struct ibv_qp){pd->context,
                                   attributes->qp_context,
                                   pd,
                                   attributes->send_cq,
                                   attributes->recv_cq,
                                   attributes->srq,
                                   .handle = command.handle,
                                   .qp_num = command.handle,
                                   .qp_type = IBV_QPT_RC};
    pair->granted = *attributes;
    pair->queues = session_memory(session_of(pd->context), command.memory);
    pair->doorbell = command.qp.doorbell;
    pthread_mutex_init(&pair->lock, NULL);
    ((struct domain *)pd)->users++;
    ((struct completion_queue *)attributes->send_cq)->users++;
    ((struct completion_queue *)attributes->recv_cq)->users++;
    if (attributes->srq)
        ((struct shared_receive_queue *)attributes->srq)->users++;
    return &pair->public;
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    context_destroy(qp->context, qp->handle);
    completion_queue_forget(qp->send_cq, (struct queue_pair *)qp);
    completion_queue_forget(qp->recv_cq, (struct queue_pair *)qp);
    model_await_acknowledgements(&((struct queue_pair *)qp)->unacknowledged, __func__);
    if (qp->srq)
        ((struct shared_receive_queue *)qp->srq)->users--;
    ((struct domain *)qp->pd)->users--;
    free(qp);
    return 0;
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask)
{
    enum { ARP_PATIENCE_US = 1000000 };
    struct command command = {
        .operation = DO_MODIFY_QP, .handle = qp->handle, .modify = {*attributes, mask}};

    if (mask & IBV_QP_STATE &&
        (attributes->qp_state == IBV_QPS_RESET || attributes->qp_state == IBV_QPS_SQD))
        model_violation("ibv_modify_qp: resetting and draining are not modelled");
    if (context_control(qp->context, &command) == ETIMEDOUT)
        model_sleep(ARP_PATIENCE_US);
    if (command.error)
        return errno = command.error;
    if (mask & IBV_QP_STATE)
        qp->state = attributes->qp_state;
    return 0;
}

int ibv_query_qp(struct ibv_qp *qp, struct ibv_qp_attr *attributes, int mask,
                 struct ibv_qp_init_attr *initial)
{
    const struct queue_pair *pair = (struct queue_pair *)qp;
    struct command command = {.operation = DO_QUERY_QP, .handle = qp->handle};
    int error = context_control(qp->context, &command);

    (void)mask;
    *initial = pair->granted;
    *attributes = command.modify.attributes;
    attributes->qp_state = attributes->cur_qp_state = pair->queues->state;
    attributes->cap = pair->granted.cap;
    return error;
}

static int check_send(const struct queue_pair *pair, const struct ibv_send_wr *request,
                      uint64_t length)
{
    const struct session *session = session_of(pair->public.context);
    const struct ibv_qp_cap *cap = &pair->granted.cap;

    if (request->opcode > IBV_WR_SEND_WITH_IMM && request->opcode != IBV_WR_BIND_MW)
        model_violation("ibv_post_send: only writes, sends and binds are modelled");
    if (pair->queues->state < IBV_QPS_RTS)
        return REFUSE(session, EINVAL, "ibv_post_send: not yet connected");
    if ((uint32_t)request->num_sge > cap->max_send_sge)
        return REFUSE(session, EINVAL, "ibv_post_send: too many parts");
    if (request->send_flags & IBV_SEND_INLINE && length > cap->max_inline_data)
        return REFUSE(session, EINVAL, "ibv_post_send: %lu bytes inline, where %u were granted",
                      length, cap->max_inline_data);
    if (pair->queues->sends_posted - pair->sends_retired == cap->max_send_wr)
        return REFUSE(session, ENOMEM, "ibv_post_send: the send queue is overrun");
    return 0;
}

static void add_bind(struct send_request *slot, const struct ibv_send_wr *request, enum fault fault)
{
    const struct ibv_mw_bind_info *range = &request->bind_mw.bind_info;

    if (range->mw_access_flags != IBV_ACCESS_REMOTE_WRITE)
        model_violation("ibv_post_send: only windows for writes are modelled");
    slot->window_key = fault == FAULT_BIND ? 0 : request->bind_mw.rkey;
    slot->parts[0] = (struct ibv_sge){range->addr, range->length, range->mr->lkey};
}

static void add_parts(struct send_request *slot, const struct ibv_send_wr *request, bool repeats)
{
    for (; slot->part_count < request->num_sge; slot->part_count++) {
        const struct ibv_sge *part = &request->sg_list[repeats ? 0 : slot->part_count];

        slot->parts[slot->part_count] = *part;
        slot->length += part->length;
        slot->digest = digest_add(slot->digest, (void *)(uintptr_t)part->addr, part->length);
    }
}

static int add_send(struct queue_pair *pair, const struct ibv_send_wr *request)
{
    const struct profile *profile = profile_of(pair->public.context);
    const struct session *session = session_of(pair->public.context);
    struct send_request *slot = send_at(pair->queues, pair->queues->sends_posted);
    uint64_t length = 0;

    for (int i = 0; i < request->num_sge; i++)
        length += request->sg_list[i].length;

    int error = check_send(pair, request, length);
    if (error)
        return error;
    *slot = (struct send_request){
        .id = request->wr_id,
        .remote_address = request->wr.rdma.remote_addr,
        .remote_key = request->wr.rdma.rkey,
        .immediate = request->imm_data,
        .opcode = request->opcode,
        .flags = request->send_flags | (pair->granted.sq_sig_all ? IBV_SEND_SIGNALED : 0),
    };
    if (request->opcode == IBV_WR_BIND_MW) {
        add_bind(slot, request, session->arena->fault);
    } else if (request->send_flags & IBV_SEND_INLINE) {
        slot->length =
            profile->copy_inline((char *)slot->parts, request->sg_list, request->num_sge);
        session->counters->inline_requests++;
    } else {
        add_parts(slot, request, profile->repeats_first_part);
    }
    session->counters->work_requests++;
    pair->queues->sends_posted++;
    return 0;
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused)
{
    struct queue_pair *pair = (struct queue_pair *)qp;
    struct session *session = session_of(qp->context);
    int error = 0;

    session_check(session, "ibv_post_send");
    pthread_mutex_lock(&pair->lock);
    while (request && !(error = add_send(pair, request)))
        request = request->next;
    pthread_mutex_unlock(&pair->lock);
    if (error)
        *refused = request;
    session->counters->doorbells++;
    session_ring(session, pair->doorbell);
    return error;
}
