#include "rig/puppet.h"

#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "rig/run.h"
#include "rig/trace.h"

enum { FAR_ORIGIN = 30011 };

struct order {
    action *act; /* one of the two is set; addresses are the same in a fork */
    action_with *act_with;
    long argument;
};

/* Semaphores, because a pipe would show up among the descriptors that cases count and close. */
static struct stage {
    struct end near, far;
    sem_t ordered, done;
    struct order order;
} * stage;

static pid_t puppet; /* 0 in the puppet itself, and when there is none */

struct end *near, *far;

static noreturn void obey(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        while (sem_wait(&stage->ordered) < 0)
            continue;
        if (stage->order.act)
            stage->order.act(far);
        else
            stage->order.act_with(far, stage->order.argument);
        sem_post(&stage->done);
    }
}

void ends_create(bool two_processes)
{
    stage = shared_memory(sizeof *stage);
    near = &stage->near;
    far = &stage->far;
    *near = (struct end){.name = "near", .peer = far, .fd = -1, .listener = -1};
    *far =
        (struct end){.name = "far", .peer = near, .fd = -1, .listener = -1, .origin = FAR_ORIGIN};
    if (!two_processes)
        return;
    MUST(sem_init(&stage->ordered, true, 0));
    MUST(sem_init(&stage->done, true, 0));
    puppet = MUST(fork());
    if (puppet == 0)
        obey();
}

void note_status(const char *who, int status)
{
    if (WIFSIGNALED(status))
        note("%s died of SIG%s", who, sigabbrev_np(WTERMSIG(status)));
    else
        note("%s exited with %d", who, WEXITSTATUS(status));
}

static void send_order(struct order order)
{
    stage->order = order;
    sem_post(&stage->ordered);
}

static void await_puppet(void)
{
    for (;;) {
        struct timespec deadline;
        int status;

        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec++;
        if (sem_timedwait(&stage->done, &deadline) == 0)
            return;
        if (waitpid(puppet, &status, WNOHANG) == puppet) {
            note_status("far", status);
            fail("the far process is gone");
        }
    }
}

static bool carried_out_elsewhere(struct end *end, struct order order)
{
    if (end != far || !puppet)
        return false;
    send_order(order);
    await_puppet();
    return true;
}

bool delegated(struct end *end, action *act)
{
    return carried_out_elsewhere(end, (struct order){.act = act});
}

bool delegated_with(struct end *end, action_with *act, long argument)
{
    return carried_out_elsewhere(end, (struct order){.act_with = act, .argument = argument});
}

void at(struct end *end, action *act)
{
    if (!delegated(end, act))
        act(end);
}

void at_with(struct end *end, action_with *act, long argument)
{
    if (!delegated_with(end, act, argument))
        act(end, argument);
}

static int last_order(action *act)
{
    int status;

    REQUIRE(puppet > 0);
    send_order((struct order){.act = act});
    MUST(waitpid(puppet, &status, 0));
    puppet = 0;
    far->fd = -1;
    return status;
}

void puppet_perish(action *act)
{
    note_status("far", last_order(act));
}

void puppet_stop(void)
{
    MUST(kill(puppet, SIGSTOP));
    MUST(waitid(P_PID, puppet, &(siginfo_t){0}, WSTOPPED));
}

void puppet_continue(void)
{
    MUST(kill(puppet, SIGCONT));
}

static void leave(struct end *end)
{
    (void)end;
    exit(0);
}

void ends_dismiss(void)
{
    int status = puppet ? last_order(leave) : 0;

    if (status != 0) {
        note_status("far", status);
        fail("the far process ended badly");
    }
}
