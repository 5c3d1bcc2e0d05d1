#include "cli/launch/child.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/command.h"
#include "cli/timing.h"

static sigset_t held;
static sigset_t original_mask;
static struct sigaction original_on_child;

void hold_signals(void)
{
    sigfillset(&held);
    /* Job control must stop and continue us together with the command. */
    sigdelset(&held, SIGTSTP);
    sigdelset(&held, SIGTTIN);
    sigdelset(&held, SIGTTOU);
    sigprocmask(SIG_BLOCK, &held, &original_mask);
    /* If SIGCHLD came to us ignored, the kernel would discard the command's status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &original_on_child);
    /* Orphans become ours, which is how we learn that some outlived the command. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void execute(char **argv)
{
    execvp(argv[0], argv);

    int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_EXECUTE;

    say("cannot run %s: %m", argv[0]);
    _exit(status);
}

bool child_start(struct child *child, char **argv, const int streams[3])
{
    pid_t parent = getpid();

    fflush(NULL);
    *child = (struct child){.pid = fork()};
    if (child->pid < 0)
        say("cannot start a process: %m");
    if (child->pid != 0)
        return child->pid > 0;

    /* SIGKILL is the one signal that cannot be passed on by hand. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        raise(SIGKILL);
    for (int fd = 0; streams && fd < 3; fd++)
        dup2(streams[fd], fd);
    sigaction(SIGCHLD, &original_on_child, NULL);
    sigprocmask(SIG_SETMASK, &original_mask, NULL);
    execute(argv);
}

static bool reap(struct child *child)
{
    bool ended = false;
    int status;
    pid_t pid;

    while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
        if (pid == child->pid) {
            child->status = status;
            ended = true;
        }
    }
    child->left_others = pid == 0;
    return ended;
}

/* A terminal signals the whole foreground group, but a hang-up only the session's leader. */
static bool reached_child_too(const siginfo_t *signal)
{
    return signal->si_code == SI_KERNEL && signal->si_signo != SIGALRM &&
           !(signal->si_signo == SIGHUP && getsid(0) == getpid());
}

static void pass_on(struct child *child, const siginfo_t *signal)
{
    int number = signal->si_signo;

    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT)
        child->interruption = number;
    if (!reached_child_too(signal) && signal->si_pid != child->pid && signal->si_pid != getpid())
        kill(child->pid, number);
}

bool child_wait(struct child *child, unsigned seconds)
{
    double deadline = monotonic_seconds() + seconds;
    siginfo_t signal;

    while (monotonic_seconds() < deadline) {
        int number = sigtimedwait(&held, &signal, &(struct timespec){.tv_sec = seconds});

        if (number == SIGCHLD && reap(child))
            return true;
        if (child->relay)
            relay_pass_on(child->relay);
        if (number > 0 && number != SIGCHLD && !(number == SIGIO && signal.si_code > 0))
            pass_on(child, &signal);
    }
    return false;
}

void die_by_signal(int number)
{
    sigset_t only;

    fflush(NULL);
    prctl(PR_SET_DUMPABLE, 0); /* a core of ours would replace the command's */
    signal(number, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, number);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(number);
    _exit(128 + number); /* a container's first process cannot kill itself */
}
