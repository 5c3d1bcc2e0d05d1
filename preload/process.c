/* Loading, forking, spawning and exiting. */
#include <fcntl.h>
#include <paths.h>
#include <sched.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hook.h"
#include "liburing_hooks.h"
#include "process/exit.h"
#include "process/inherit.h"
#include "process/lifecycle.h"
#include "runtime/log.h"
#include "socket/enter.h"

static void hand_back(void)
{
    RUN_AS_CALL((exit_hand_back(), log_flush()));
}

/* glibc gives a constructor the arguments of main. */
__attribute__((constructor)) static void on_load(int count, char **arguments)
{
    real_bind_all();
    RUN_AS_CALL(lifecycle_load());
    if (!process.dormant)
        liburing_redirect();
    if (count > 0)
        lifecycle_identify(arguments);
    at_quick_exit(hand_back);
}

__attribute__((destructor)) static void on_exit_call(void)
{
    hand_back();
}

EXPORT void _exit(int status)
{
    hand_back();
    for (;;)
        sys(SYS_exit_group, status);
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

static pid_t fork_plainly(void)
{
    lifecycle_begin_fork();

    pid_t pid = REAL(_Fork)();
    if (pid == 0)
        lifecycle_forked();
    else
        lifecycle_end_fork();
    return pid;
}

/* Unlike fork, it runs no pthread_atfork handler. */
EXPORT pid_t _Fork(void)
{
    pid_t pid = 0;

    RUN_AS_CALL(pid = fork_plainly());
    return pid;
}

struct start {
    int (*run)(void *argument);
    void *argument;
};

static int start_child(void *start)
{
    RUN_AS_CALL(lifecycle_forked());
    return ((struct start *)start)->run(((struct start *)start)->argument);
}

/* A child with memory and descriptors of its own is as good as forked. */
EXPORT int clone(int (*run)(void *), void *stack, int flags, void *argument, ...)
{
    struct start start = {run, argument};
    bool forks = !(flags & (CLONE_VM | CLONE_FILES));
    void *more[3];
    va_list arguments;

    va_start(arguments, argument);
    for (size_t i = 0; i < COUNT_OF(more); i++)
        more[i] = va_arg(arguments, void *);
    va_end(arguments);
    if (forks)
        lifecycle_share();

    int pid = REAL(clone)(forks ? start_child : run, stack, flags, forks ? &start : argument,
                          more[0], more[1], more[2]);
    if (forks)
        lifecycle_share();
    return pid;
}

EXPORT int daemon(int keep_directory, int keep_streams)
{
    if (process.dormant)
        return REAL(daemon)(keep_directory, keep_streams);
    RUN_AS_CALL(exit_begin_daemon());

    pid_t before = getpid();
    int result = REAL(daemon)(keep_directory, keep_streams);
    if (getpid() == before)
        RUN_AS_CALL(exit_cancel());
    return result;
}

/* A spawn cannot read its actions, and this one may overrule FD_CLOEXEC or name stdio's numbers. */
EXPORT int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int source,
                                            int target)
{
    RUN_AS_CALL(socket_hand_back(source, REASON_EXEC));
    return REAL(posix_spawn_file_actions_adddup2)(actions, source, target);
}

static void begin_spawn(struct program program)
{
    RUN_AS_CALL(inherit_before_spawn(&program));
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    begin_spawn((struct program){AT_FDCWD, path, environment, .may_change_directory = actions});
    return REAL(posix_spawn)(pid, path, actions, attributes, arguments, environment);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    begin_spawn((struct program){AT_FDCWD, file, environment, .searches = true,
                                 .may_change_directory = actions});
    return REAL(posix_spawnp)(pid, file, actions, attributes, arguments, environment);
}

/* If the shell runs Shunt, it does the same for each program that it starts. */
static void begin_shell(void)
{
    begin_spawn((struct program){AT_FDCWD, _PATH_BSHELL, .environment = environ});
}

EXPORT int system(const char *command)
{
    begin_shell();
    return REAL(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    begin_shell();
    return REAL(popen)(command, mode);
}
