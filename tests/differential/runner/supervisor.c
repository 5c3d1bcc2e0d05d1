#include "runner/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "rig/run.h"

enum { DESCRIPTOR_LIMIT = 4096 };

struct job {
    pid_t process; /* 0: free */
    size_t index;
    int output;
    long began;
};

static void limit_descriptors(void)
{
    struct rlimit limit;

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = MIN(limit.rlim_max, DESCRIPTOR_LIMIT);
    setrlimit(RLIMIT_NOFILE, &limit);
}

/* Whatever started the suite, every case begins with the same descriptors and signals. */
static void isolate(int output)
{
    sigset_t none;

    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    limit_descriptors();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    dup2(open("/dev/null", O_RDONLY), STDIN_FILENO);
    closefrom(STDERR_FILENO + 1);
}

static struct job launch(const struct run *run, size_t index, struct outcome *outcome)
{
    struct job job = {.index = index, .output = memfd_create("output", 0), .began = now_us()};

    fflush(stdout);
    if (job.output < 0 || (job.process = fork()) < 0)
        give_up("cannot start %s: %s", run->name, strerror(errno));
    if (job.process == 0) {
        isolate(job.output);
        case_perform(run->test, run->variant, run->two_processes, &outcome->trace);
    }
    setpgid(job.process, job.process);
    return job;
}

/* Leaves the process unreaped, so that its group's number cannot be reused before the kill. */
static bool has_exited(const struct job *job)
{
    siginfo_t info = {0};

    return waitid(P_PID, job->process, &info, WEXITED | WNOHANG | WNOWAIT) == 0 && info.si_pid;
}

static void describe_trouble(struct outcome *outcome, bool hung, int status)
{
    enum verdict verdict = outcome->trace.verdict;
    size_t size = sizeof outcome->trouble;

    if (verdict == VERDICT_FAILED || verdict == VERDICT_SKIPPED)
        return;
    if (hung)
        snprintf(outcome->trouble, size, "hung for %d s", surroundings.watchdog_s);
    else if (WIFSIGNALED(status))
        snprintf(outcome->trouble, size, "died of SIG%s", sigabbrev_np(WTERMSIG(status)));
    else if (status != 0 || verdict != VERDICT_FINISHED)
        snprintf(outcome->trouble, size, "exited with %d", WEXITSTATUS(status));
}

static bool collect(struct job *job, struct outcome *outcome)
{
    long elapsed_ms = (now_us() - job->began) / 1000;
    bool exited = has_exited(job);
    int status = 0;

    if (!exited && elapsed_ms < surroundings.watchdog_s * 1000L)
        return false;
    kill(-job->process, SIGKILL);
    waitpid(job->process, &status, 0);
    describe_trouble(outcome, !exited, status);
    if (pread(job->output, outcome->output, sizeof outcome->output - 1, 0) < 0)
        give_up("cannot read a run's output: %s", strerror(errno));
    outcome->duration_ms = elapsed_ms;
    close(job->output);
    job->process = 0;
    return true;
}

void supervise(const struct plan *plan, long jobs, struct outcome *outcomes,
               void (*on_outcome)(size_t index))
{
    struct job *table = calloc(jobs, sizeof *table);
    size_t launched = 0;
    size_t collected = 0;
    sigset_t child_ended;

    if (!table)
        give_up("out of memory");
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    while (collected < plan->count) {
        for (struct job *job = table; job < table + jobs; job++) {
            if (job->process && collect(job, &outcomes[job->index])) {
                collected++;
                if (on_outcome)
                    on_outcome(job->index);
            }
            if (!job->process && launched < plan->count) {
                *job = launch(&plan->runs[launched], launched, &outcomes[launched]);
                launched++;
            }
        }
        if (collected < plan->count)
            sigtimedwait(&child_ended, NULL, &(struct timespec){.tv_sec = 1});
    }
    free(table);
}
