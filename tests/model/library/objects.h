/* The stand-in's view of each public structure, which always comes first in it. */
#pragma once

#include "library/profile.h"
#include "library/session.h"

struct device {
    struct ibv_device public;
    struct device_description description;
};

struct context {
    struct ibv_context public;
    struct device device;
    const struct profile *profile;
    struct session session, event_file;
    pthread_mutex_t events_lock; /* held from taking an event until its object has counted it */
};

struct domain {
    struct ibv_pd public;
    _Atomic int users;
};

struct completion_queue {
    struct ibv_cq public;
    pthread_mutex_t lock;
    struct completion_ring *ring;
    bool was_armed, arming_deferred;
    _Atomic int users, unacknowledged;
    struct completion_queue *prev, *next; /* on its channel */
};

struct shared_receive_queue {
    struct ibv_srq public;
    pthread_mutex_t lock;
    struct receive_ring *ring;
    uint32_t max_sge;
    _Atomic uint64_t retired; /* the count of receives whose slots are free again */
    _Atomic int users, unacknowledged;
};

struct queue_pair {
    struct ibv_qp public;
    pthread_mutex_t lock;
    struct ibv_qp_init_attr granted;
    struct work_queues *queues;
    uint32_t doorbell;
    _Atomic int unacknowledged;

    /* A slot is free only when its completion, or a later one, has been polled. */
    _Atomic uint64_t sends_retired, receives_retired;
};

static inline struct session *session_of(struct ibv_context *context)
{
    return &((struct context *)context)->session;
}

static inline const struct profile *profile_of(struct ibv_context *context)
{
    return ((struct context *)context)->profile;
}

static inline int context_control(struct ibv_context *context, struct command *command)
{
    return session_control(session_of(context), command, profile_of(context)->control_us);
}

/* The kernel has already released what a lost device held, so this cannot fail. */
static inline void context_destroy(struct ibv_context *context, uint32_t handle)
{
    pthread_mutex_t *events_lock = &((struct context *)context)->events_lock;

    context_control(context, &(struct command){.operation = DO_DESTROY, .handle = handle});
    /* Another thread may have just taken an event about it. */
    pthread_mutex_lock(events_lock);
    pthread_mutex_unlock(events_lock);
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *request, struct ibv_send_wr **refused);
int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *request, struct ibv_recv_wr **refused);
int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *request, struct ibv_recv_wr **refused);
struct ibv_mw *alloc_mw(struct ibv_pd *pd, enum ibv_mw_type type);
int dealloc_mw(struct ibv_mw *window);
int poll_cq(struct ibv_cq *cq, int room, struct ibv_wc *completions);
int req_notify_cq(struct ibv_cq *cq, int solicited_only);

/* Drops the completions of a queue pair that is being destroyed. */
void completion_queue_forget(struct ibv_cq *cq, struct queue_pair *pair);
