#include "manual_service.h"

#include <limits.h>
#include <linux/futex.h>

#include "memory/containers.h"
#include "runtime/real.h"
#include "runtime/service.h"
#include "runtime/worker.h"

static struct task *scheduled;
static struct job *submitted;

void task_cancel(struct task *task)
{
    if (task->prev)
        DL_DELETE(scheduled, task);
    task->prev = NULL;
}

void task_schedule(struct task *task, enum delay delay)
{
    (void)delay;
    if (!task->prev)
        DL_APPEND(scheduled, task);
}

unsigned run_tasks(void)
{
    struct task *task = NULL;
    unsigned count = 0;

    DL_COUNT(scheduled, task, count);
    for (unsigned left = count; left && scheduled; left--) {
        task = scheduled;
        task_cancel(task);
        task->run(task);
    }
    return count;
}

enum reason worker_start(void)
{
    return REASON_NONE;
}

bool worker_was_forked_in_job(void)
{
    return false;
}

void job_cancel(struct job *job)
{
    if (job->prev)
        DL_DELETE(submitted, job);
    job->prev = NULL;
}

void job_submit(struct job *job)
{
    if (!job->prev)
        DL_APPEND(submitted, job);
}

void run_jobs(void)
{
    while (submitted) {
        struct job *job = submitted;

        job_cancel(job);
        job->run(job);
    }
}

int service_watch(struct own_fd *own, uint32_t events, void (*on_ready)(struct own_fd *own))
{
    own->events = events;
    own->on_ready = on_ready;
    return 0;
}

void service_close(struct own_fd *own)
{
    own_close(own);
}

enum delay delay_within(uint64_t duration)
{
    (void)duration;
    return DELAY_2_MS;
}
