/*
 * The worker thread. Opening a library, and making or ending a queue pair, a registration or an id
 * of rdma_cm, can take milliseconds, since most are commands to the adapter's firmware. The worker
 * makes those calls so that neither a lock's holder nor the service thread has to.
 *
 * It runs jobs one at a time, in the order of their submission but for the urgent ones, with no
 * lock held but a share of the fork lock. A job reports back by scheduling a task.
 */
#pragma once

#include "stats/reason.h"
#include "util/compiler.h"

struct job {
    void (*run)(struct job *job);
    bool urgent; /* traffic waits for it, so it goes before the making of new links */
    struct job *prev, *next;
};

/* On the service thread: starts the worker unless it runs already. */
enum reason worker_start(void);

/* Whether this process comes from a fork that gave up waiting for a job. */
bool worker_was_forked_in_job(void);

/* Any thread. A job that is queued already runs once; one that is running runs again. */
void job_submit(struct job *job);

/* If the job is running, this waits for it. So it must be one that has nothing slow left to do. */
void job_cancel(struct job *job);
