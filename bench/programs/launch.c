/*
 * Runs a command on chosen CPUs with a library preloaded, and reports on stderr the CPU time of its
 * whole process tree. SIGTERM and SIGINT are passed on.
 */
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "measure.h"

static volatile pid_t child;

static void pass_on(int number)
{
    if (child > 0)
        kill(child, number);
}

static void allow_many_descriptors(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit))
        err(1, "getrlimit");
    limit.rlim_cur = limit.rlim_max < 65536 ? limit.rlim_max : 65536;
    if (setrlimit(RLIMIT_NOFILE, &limit))
        err(1, "setrlimit");
}

static double seconds_of(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

int main(int argc, char **argv)
{
    struct rusage usage;
    int status;

    if (argc < 4)
        errx(2, "usage: launch CPUS|- LIBRARY|- COMMAND...");
    if (strcmp(argv[1], "-") != 0)
        pin_to(argv[1]);
    if (strcmp(argv[2], "-") != 0 && (access(argv[2], R_OK) || setenv("LD_PRELOAD", argv[2], 1)))
        err(1, "cannot preload %s", argv[2]);
    allow_many_descriptors();

    /* Orphans come to us, so that their time is counted too. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    signal(SIGTERM, pass_on);
    signal(SIGINT, pass_on);
    child = fork();
    if (child < 0)
        err(1, "fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execvp(argv[3], argv + 3);
        err(127, "cannot run %s", argv[3]);
    }
    if (waitpid(child, &status, 0) < 0)
        err(1, "waitpid");
    child = 0;
    while (wait(NULL) > 0)
        continue;

    getrusage(RUSAGE_CHILDREN, &usage);
    fprintf(stderr, "\nlaunch: cpu_seconds %f\n",
            seconds_of(usage.ru_utime) + seconds_of(usage.ru_stime));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
