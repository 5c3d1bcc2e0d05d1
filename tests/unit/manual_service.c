#include "manual_service.h"

#include "base/containers.h"
#include "base/service.h"

static struct task *scheduled;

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
