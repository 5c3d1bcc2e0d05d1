#include "rig/task.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig/run.h"
#include "rig/trace.h"

enum { TASKS_MAX = 128, SAMPLES_ASLEEP = 4, SAMPLE_US = 1000 };

struct task {
    struct end *end;
    action *act;
    bool forked;
    pthread_t thread;
    _Atomic pid_t process;
    _Atomic pid_t thread_id;
    _Atomic bool returned;
    struct trace trace;
};

static struct task *tasks;
static long tasks_started;
static _Atomic unsigned *arrivals;

void tasks_prepare(void)
{
    tasks = shared_memory(TASKS_MAX * sizeof *tasks);
    arrivals = shared_memory(sizeof *arrivals);
}

static struct task *new_task(struct end *end, action *act)
{
    REQUIRE(tasks_started < TASKS_MAX);
    struct task *task = &tasks[tasks_started++];
    task->end = end;
    task->act = act;
    return task;
}

static void *perform(void *argument)
{
    struct task *task = argument;

    trace_divert_thread(&task->trace);
    task->process = getpid();
    task->thread_id = gettid();
    task->act(task->end);
    task->returned = true;
    return NULL;
}

static void create_thread(struct end *end, long index)
{
    (void)end;
    REQUIRE(pthread_create(&tasks[index].thread, NULL, perform, &tasks[index]) == 0);
}

struct task *start(struct end *end, action *act)
{
    struct task *task = new_task(end, act);

    at_with(end, create_thread, task - tasks);
    return task;
}

struct task *start_child(action *act)
{
    struct task *task = new_task(near, act);

    task->forked = true;
    pid_t child = MUST(fork());
    if (child == 0) {
        perform(task);
        _exit(0);
    }
    task->process = child;
    return task;
}

static bool is_asleep(const struct task *task)
{
    char path[64];
    char status[256] = "";

    if (!task->thread_id)
        return false;
    snprintf(path, sizeof path, "/proc/%d/task/%d/stat", task->process, task->thread_id);
    int fd = open(path, O_RDONLY);
    if (fd < 0)
        return false;
    bool asleep = read(fd, status, sizeof status - 1) > 0 && strstr(status, ") S ");
    close(fd);
    return asleep;
}

/* One sample could catch the task waiting for a lock on its way into the call. */
static bool stays_asleep(const struct task *task)
{
    for (int i = 0; i < SAMPLES_ASLEEP; i++) {
        if (!is_asleep(task))
            return false;
        sleep_us((long)SAMPLE_US * surroundings.slowness);
    }
    return true;
}

struct task *blocked(struct task *task)
{
    AWAIT(task->returned || stays_asleep(task));
    if (task->returned) {
        trace_merge(&task->trace);
        fail("%s: the call above did not block", task->end->name);
    }
    return task;
}

static bool returned_or_signalled(const struct task *task, int signal)
{
    if (stays_asleep(task) && !task->returned)
        tgkill(task->process, task->thread_id, signal);
    return task->returned;
}

void interrupt(struct task *task, int signal)
{
    AWAIT(returned_or_signalled(task, signal));
}

void meet(void)
{
    unsigned complete = ((*arrivals)++ | 1) + 1;
    long began = now_us();

    while (*arrivals < complete && now_us() - began < SAMPLE_US)
        sched_yield();
    AWAIT(*arrivals >= complete);
}

bool has_returned(const struct task *task)
{
    return task->returned;
}

pthread_t task_thread(const struct task *task)
{
    return task->thread;
}

static void join_thread(struct end *end, long index)
{
    void *result;

    REQUIRE(pthread_join(tasks[index].thread, &result) == 0);
    if (result == PTHREAD_CANCELED)
        note("%s: the thread was cancelled", end->name);
}

void reap(pid_t child)
{
    int status;

    MUST(waitpid(child, &status, 0));
    note_status("the child", status);
}

void finish(struct task *task)
{
    if (task->forked)
        reap(task->process);
    else
        at_with(task->end, join_thread, task - tasks);
    trace_merge(&task->trace);
}
