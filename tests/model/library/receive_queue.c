/* Receive queues: a queue pair's own, and shared ones. */
#include <stdlib.h>

#include "library/objects.h"

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *attributes)
{
    const struct profile *profile = profile_of(pd->context);
    struct ibv_srq_attr granted = attributes->attr;
    struct command command = {.operation = DO_CREATE_SRQ};

    if (!profile->size_shared_queue)
        return null_with(EOPNOTSUPP);
    if (granted.max_wr && granted.max_wr < (uint32_t)profile->max_qp_wr &&
        granted.max_sge <= (uint32_t)profile->max_sge)
        command.pinned = profile->size_shared_queue(&granted);
    if (!command.pinned)
        return null_with(EINVAL);
    command.srq.pd = pd->handle;
    command.srq.size = granted.max_wr;

    struct shared_receive_queue *queue = calloc(1, sizeof *queue);
    command.cookie = (uintptr_t)queue;
    if (!queue || context_control(pd->context, &command)) {
        free(queue);
        return null_with(command.error ? command.error : ENOMEM);
    }
    attributes->attr = granted;
    queue->public =
        (struct ibv_srq){pd->context, attributes->srq_context, pd, .handle = command.handle};
    queue->ring = session_memory(session_of(pd->context), command.memory);
    queue->max_sge = granted.max_sge;
    pthread_mutex_init(&queue->lock, NULL);
    ((struct domain *)pd)->users++;
    return &queue->public;
}

int ibv_modify_srq(struct ibv_srq *srq, struct ibv_srq_attr *attributes, int mask)
{
    struct command command = {
        .operation = DO_ARM_SRQ, .handle = srq->handle, .srq.size = attributes->srq_limit};

    if (mask != IBV_SRQ_LIMIT)
        model_violation("ibv_modify_srq: only the limit is modelled");
    return context_control(srq->context, &command);
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    if (((struct shared_receive_queue *)srq)->users)
        return REFUSE(session_of(srq->context), EBUSY, "ibv_destroy_srq: still in use");
    context_destroy(srq->context, srq->handle);
    model_await_acknowledgements(&((struct shared_receive_queue *)srq)->unacknowledged, __func__);
    ((struct domain *)srq->pd)->users--;
    free(srq);
    return 0;
}

/* What posting needs to know of either kind of queue. */
struct target {
    const char *call;
    const struct session *session;
    pthread_mutex_t *lock;
    struct receive_ring *ring;
    const _Atomic uint64_t *retired;
    uint32_t max_sge;
};

static int add_receive(const struct target *target, const struct ibv_recv_wr *request)
{
    struct receive_ring *ring = target->ring;

    if ((uint32_t)request->num_sge > target->max_sge)
        return REFUSE(target->session, EINVAL, "%s: too many parts", target->call);
    if (request->num_sge > 1)
        model_violation("%s: only one part is modelled", target->call);
    if (ring->posted - *target->retired == ring->size)
        return REFUSE(target->session, ENOMEM, "%s: the receive queue is overrun", target->call);
    ring->entries[ring->posted % ring->size] = (struct receive_request){
        request->wr_id, request->num_sge ? request->sg_list[0] : (struct ibv_sge){0}};
    ring->posted++;
    return 0;
}

static int post(const struct target *target, struct ibv_recv_wr *request,
                struct ibv_recv_wr **refused)
{
    int error = 0;

    session_check(target->session, target->call);
    pthread_mutex_lock(target->lock);
    while (request && !(error = add_receive(target, request)))
        request = request->next;
    pthread_mutex_unlock(target->lock);
    if (error)
        *refused = request;
    return error;
}

int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    struct queue_pair *pair = (struct queue_pair *)qp;
    const struct session *session = session_of(qp->context);

    if (qp->srq || pair->queues->state == IBV_QPS_RESET) {
        *refused = request;
        return REFUSE(session, EINVAL, "ibv_post_recv: %s",
                      qp->srq ? "its receives are shared" : "not yet initialised");
    }

    int error =
        post(&(struct target){"ibv_post_recv", session, &pair->lock, own_receives(pair->queues),
                              &pair->receives_retired, pair->granted.cap.max_recv_sge},
             request, refused);
    if (pair->queues->state == IBV_QPS_ERR) /* to have them flushed */
        session_ring(session, pair->doorbell);
    return error;
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request, struct ibv_recv_wr **refused)
{
    struct shared_receive_queue *queue = (struct shared_receive_queue *)srq;

    if (!request->num_sge && profile_of(srq->context)->shared_receives_need_a_part)
        model_violation("ibv_post_srq_recv: a receive has no part");
    return post(&(struct target){"ibv_post_srq_recv", session_of(srq->context), &queue->lock,
                                 queue->ring, &queue->retired, queue->max_sge},
                request, refused);
}
