/*
 * A verbs link's data path: one reliable queue pair, and one completion queue for both its sides.
 *
 * Every write with immediate data uses up a receive at the peer. The sender holds a permit for each
 * that is posted there, and gets them back in batches, in the notes. So it never meets RNR.
 */
#pragma once

#include "transport/rdma/domain.h"
#include "transport/rdma/mirror.h"

struct queue_pair {
    struct mirror_link base;
    struct ibv_qp *qp;
    struct ibv_cq *cq;
    struct ibv_comp_channel *notifier; /* its descriptor is the link's doorbell */
    uint32_t inline_max;

    /* Under the link's lock. Writes are numbered from 1. */
    uint64_t posted;
    uint64_t signalled; /* the last that asked for a completion */
    uint64_t completed;
    unsigned permits;
    unsigned receives_used; /* and not yet posted again */
    unsigned batches_owed;  /* posted again, and not yet announced */
    bool armed;
    unsigned watches_left;
    uint64_t posts_counted;
    uint64_t completions;

    struct task watch;
};

/* On the service thread. After a failure, too, call queue_pair_destroy. */
enum reason queue_pair_create(struct queue_pair *pair, struct rdma_cm_id *id,
                              struct domain *domain);

/* Leaves the doorbell open. */
void queue_pair_destroy(struct queue_pair *pair, struct rdma_cm_id *id);

/* The link operations. */
void queue_pair_drain(struct link *link);
void queue_pair_arm(struct link *link, bool armed);
void queue_pair_acknowledge(struct link *link);
