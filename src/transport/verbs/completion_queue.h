/*
 * The context that one thread's links on one device share: a completion queue and, if the device
 * has such things, a receive queue. So one poll finds the events of any number of peers.
 *
 * The receives have no buffers, and each write lands in its own peer's protection domain. A peer
 * can use up the shared receives, but the others' writes then only wait for the next drain.
 */
#pragma once

#include "transport/context.h"
#include "transport/verbs/device.h"

struct queue_pair;

struct completion_queue {
    struct context context;
    struct ibv_comp_channel *channel; /* its descriptor is the doorbell */
    struct ibv_cq *cq;
    struct ibv_srq *srq;      /* or NULL */
    int receive_parts;        /* 0, or 1 that is empty */
    _Atomic unsigned entries; /* that the device has granted */
    _Atomic bool failed;
    _Atomic unsigned users; /* links, which need the context after their queue pairs are gone */

    /* Under the context's lock. */
    struct queue_pair *pairs;   /* by number */
    struct queue_pair *recent;  /* the last that had a completion, or NULL */
    struct queue_pair *watched; /* those that have written lately */
    unsigned receives_used;     /* and not yet posted again */
    bool armed;
    uint64_t completions; /* not yet in the counters */
    struct task watch;

    /* The worker's. An overrun would kill the queue, so each pair reserves all it can use. */
    const struct device *device;
    unsigned thread;
    unsigned reserved;
    unsigned members;
    struct completion_queue *next;
};

/* On the worker thread: finds, grows or makes a queue with room for one more queue pair. */
enum reason completion_queue_join(const struct device *device, unsigned thread_number,
                                  struct completion_queue **queue);

/* On the worker thread, when the device says that its shared receives run low. */
void completion_queue_refill(struct completion_queue *queue);

/* On the worker thread, once that queue pair is gone. */
void completion_queue_release(struct completion_queue *queue);

/* After that, on the service thread: its link is being freed. */
void completion_queue_close(struct completion_queue *queue);

/* From completions.c. */
extern const struct context_operations completion_queue_operations;
void completion_queue_watch(struct task *task);

/* To the shared receive queue if there is one, and otherwise to `qp`. */
bool completion_queue_post_receives(const struct completion_queue *queue, struct ibv_qp *qp,
                                    unsigned count);
