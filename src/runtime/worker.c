#include "runtime/worker.h"

#include <linux/futex.h>
#include <utlist.h>

#include "runtime/fork_lock.h"
#include "runtime/lock.h"
#include "runtime/real.h"
#include "util/clock.h"

static PER_PROCESS struct {
    bool started;
    struct lock lock;      /* guards the rest */
    struct job *queues[2]; /* by `urgent` */
    struct job *running;
    _Atomic uint32_t asleep; /* a futex */
} worker;

/* A forked child inherits these. */
static bool is_in_job, was_forked_in_job;

static void run(struct job *job)
{
    fork_lock_share();
    is_in_job = true;
    job->run(job);
    is_in_job = false;
    fork_lock_release();
}

bool worker_was_forked_in_job(void)
{
    return was_forked_in_job;
}

static void dequeue(struct job *job)
{
    DL_DELETE(worker.queues[job->urgent], job);
    job->prev = NULL;
}

static void *work(void *unused)
{
    (void)unused;
    thread_become_resident("shunt-worker", &worker.asleep);
    while (!process.dormant) {
        lock_take(&worker.lock);
        struct job *job = worker.running = worker.queues[worker.queues[true] != NULL];
        if (job)
            dequeue(job);
        store_relaxed(&worker.asleep, !job);
        lock_release(&worker.lock);
        if (job)
            run(job);
        else
            sys(SYS_futex, &worker.asleep, FUTEX_WAIT_PRIVATE, true);
    }
    return NULL;
}

enum reason worker_start(void)
{
    if (!worker.started) {
        was_forked_in_job |= is_in_job;
        worker.started = thread_start(work, NULL);
    }
    return worker.started ? REASON_NONE : REASON_NO_THREAD;
}

void job_submit(struct job *job)
{
    lock_take(&worker.lock);
    if (!job->prev)
        DL_APPEND(worker.queues[job->urgent], job);
    bool wake = load_relaxed(&worker.asleep);
    store_relaxed(&worker.asleep, false);
    lock_release(&worker.lock);
    if (wake)
        sys(SYS_futex, &worker.asleep, FUTEX_WAKE_PRIVATE, 1);
}

void job_cancel(struct job *job)
{
    lock_take(&worker.lock);
    while (worker.running == job) {
        lock_release(&worker.lock);
        thread_nap(NAP_TIME);
        lock_take(&worker.lock);
    }
    if (job->prev)
        dequeue(job);
    lock_release(&worker.lock);
}
