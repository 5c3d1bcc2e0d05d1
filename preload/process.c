/* Loading, forking, spawning and exiting. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "hook.h"
#include "process/departure.h"
#include "process/lifecycle.h"
#include "socket/enter.h"

__attribute__((constructor)) static void on_load(void)
{
    lifecycle_load();
    at_quick_exit(departure_exit);
}

__attribute__((destructor)) static void on_exit_call(void)
{
    departure_exit();
}

EXPORT void _exit(int status)
{
    departure_exit();
    for (;;)
        sys(SYS_exit_group, status);
}

EXPORT void _Exit(int status)
{
    _exit(status);
}

/* Unlike fork, it runs no pthread_atfork handler. */
EXPORT pid_t _Fork(void)
{
    lifecycle_share();

    pid_t pid = REAL(_Fork)();
    if (pid == 0)
        lifecycle_forked();
    lifecycle_share();
    return pid;
}

EXPORT int daemon(int keep_directory, int keep_streams)
{
    departure_begin_daemon();

    pid_t before = getpid();
    int result = REAL(daemon)(keep_directory, keep_streams);
    if (getpid() == before)
        departure_cancel();
    return result;
}

/* The other sockets merely leak to the child. If it runs Shunt and uses one, it will ask. */
EXPORT int posix_spawn_file_actions_adddup2(posix_spawn_file_actions_t *actions, int source,
                                            int target)
{
    socket_settle(source, REASON_EXEC);
    return REAL(posix_spawn_file_actions_adddup2)(actions, source, target);
}

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    lifecycle_share();
    return REAL(posix_spawn)(pid, path, actions, attributes, arguments, environment);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    lifecycle_share();
    return REAL(posix_spawnp)(pid, file, actions, attributes, arguments, environment);
}

EXPORT int system(const char *command)
{
    lifecycle_share();
    return REAL(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    lifecycle_share();
    return REAL(popen)(command, mode);
}
