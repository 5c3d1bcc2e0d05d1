/*
 * A verbs link's data path: one reliable queue pair.
 *
 * Every write with immediate data uses up a receive at the peer. The sender needs a credit for
 * each, and gets them back in batches, in immediate data. Where the peer has receives of its own
 * for this pair, that rules RNR out. Where it shares them, that limits what one pair can take.
 */
#pragma once

#include "memory/containers.h"
#include "transport/rdma/lane.h"
#include "transport/verbs/completion_queue.h"
#include "transport/verbs/link_memory.h"
#include "transport/verbs/probe.h"

/* Enough for nearly 4 MiB in flight. One more send would double the queue on irdma. */
enum { SENDS = 63, RECEIVE_CREDITS = 64, SIGNAL_INTERVAL = 16, WRITE_PARTS_MAX = 4 };

struct queue_pair {
    struct rdma_link base;
    struct completion_queue *queue;
    struct ibv_qp *qp;
    uint32_t number;
    uint32_t inline_max;
    unsigned parts; /* of a write, at most */
    struct link_memory memory;
    unsigned sends; /* the depth of the send queue */

    /* Under the link's lock. Writes are numbered from 1. */
    uint64_t posted;
    uint64_t signalled; /* the last that asked for a completion */
    uint64_t completed;
    uint64_t posts_counted;
    unsigned receive_credits;
    unsigned receives_used; /* since the last whole batch */
    unsigned batches_owed;  /* of receive credits, to the peer */
    unsigned checks_left;   /* while it is watched */
    unsigned stuck_checks;  /* in a row, at which `completed` stood at `last_checked` */
    uint64_t last_checked;
    struct queue_pair *prev_watched, *next_watched;
    struct probe *probe; /* until the link is ready */
    unsigned binds;      /* that are under way ... */
    struct task *bound;  /* ... and who is to hear of each */
    bool was_refused;    /* a request has failed, and not for want of an answer */
    UT_hash_handle hh;
};

/*
 * On the worker thread, once its memory is open. After a failure, too, call queue_pair_destroy and
 * queue_pair_close.
 */
enum reason queue_pair_create(struct queue_pair *pair, const struct device *device);

/* On the worker thread, once it has left the RESET state. */
enum reason queue_pair_post_receives(struct queue_pair *pair);

/* On the service thread, before the link is ready: moves it to the shared context. */
enum reason queue_pair_start(struct queue_pair *pair);

INLINE bool queue_pair_has_started(const struct queue_pair *pair)
{
    return pair->hh.tbl;
}

/* After that, under the link's lock. A drain must follow. */
void queue_pair_submit(struct queue_pair *pair, struct ibv_send_wr *request, uint32_t immediate);

/* The same for an extent's window. False if it must be tried again. */
bool queue_pair_bind(struct queue_pair *pair, struct extent *extent, struct task *bound);

/* On the service thread, once the link has failed or is to try again. */
void queue_pair_stop(struct queue_pair *pair);

/* After that, on the worker thread. */
void queue_pair_destroy(struct queue_pair *pair);

/* After that, on the service thread, when no lane is left. */
void queue_pair_close(struct queue_pair *pair);

/* Between the files of the data path. These two are under the link's lock. */
void queue_pair_take(struct queue_pair *pair, const struct ibv_wc *completion);
void queue_pair_check(struct queue_pair *pair); /* every 250 ms while it is watched */

extern const struct wire queue_pair_wire;
