/* New programs that inherit a socket, with Shunt in them and without. */
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>

#include "rig/heir.h"
#include "rig/rig.h"

enum { MOVED_TO = 9 };

#define LISTED(argv) (argv)[0], (argv)[1], (argv)[2], (argv)[3], (argv)[4], (argv)[5], NULL
#define EXEC(name, ...)                                                                            \
    static void by_##name(char *const *argv)                                                       \
    {                                                                                              \
        name(__VA_ARGS__);                                                                         \
    }

EXEC(execve, argv[0], argv, environ)
EXEC(execv, argv[0], argv)
EXEC(execvp, argv[0], argv)
EXEC(execvpe, argv[0], argv, environ)
EXEC(execl, argv[0], LISTED(argv))
EXEC(execlp, argv[0], LISTED(argv))
EXEC(execle, argv[0], LISTED(argv), environ)
EXEC(fexecve, MUST(open(argv[0], O_RDONLY | O_CLOEXEC)), argv, environ)
EXEC(execveat, AT_FDCWD, argv[0], argv, environ, 0)

static const struct {
    const char *name;
    void (*call)(char *const *argv);
    bool preloaded;
} execs[] = {
    {"execve_with_shunt", by_execve, true},
    {"execve", by_execve, false},
    {"execv", by_execv, false},
    {"execvp", by_execvp, false},
    {"execvpe", by_execvpe, false},
    {"execl", by_execl, false},
    {"execlp", by_execlp, false},
    {"execle", by_execle, false},
    {"fexecve", by_fexecve, false},
    {"execveat", by_execveat, false},
};

static size_t chosen;

static void choose(struct end *end, long index)
{
    (void)end;
    chosen = index;
}

static void exec_the_heir(struct end *end)
{
    const struct heir *heir = heir_for(end, end->fd, execs[chosen].preloaded);

    environ = heir->environment;
    execs[chosen].call(heir->argv);
    fail("exec = -1 %s", error_name(errno));
}

CASE_FOR_EACH(by_the_owner, TWO_PROCESSES, execs)
{
    leave_data_both_ways(far);
    at_with(far, choose, each - execs);
    puppet_perish(exec_the_heir);
    heir_account(far);
    take_to_the_end(near);
}

static void fork_and_exec(bool preloaded)
{
    const struct heir *heir = heir_for(near, near->fd, preloaded);
    pid_t child = MUST(fork());

    if (child == 0) {
        execve(heir->argv[0], heir->argv, heir->environment);
        _exit(127);
    }
    reap(child);
}

/* As inetd does. */
static void fork_onto_stdin(bool preloaded)
{
    const struct heir *heir = heir_for(near, STDIN_FILENO, preloaded);
    pid_t child = MUST(fork());

    if (child == 0) {
        dup2(near->fd, STDIN_FILENO);
        close(near->fd);
        execve(heir->argv[0], heir->argv, heir->environment);
        _exit(127);
    }
    reap(child);
}

static void vfork_and_exec(bool preloaded)
{
    const struct heir *heir = heir_for(near, near->fd, preloaded);
    pid_t child = vfork();

    if (child == 0) {
        execve(heir->argv[0], heir->argv, heir->environment);
        _exit(127);
    }
    reap(child);
}

static void vfork_dup2_and_exec(bool preloaded)
{
    const struct heir *heir = heir_for(near, MOVED_TO, preloaded);
    pid_t child = vfork();

    if (child == 0) {
        dup2(near->fd, MOVED_TO);
        close(near->fd);
        execve(heir->argv[0], heir->argv, heir->environment);
        _exit(127);
    }
    reap(child);
}

static void spawn_with_dup2(bool preloaded)
{
    const struct heir *heir = heir_for(near, MOVED_TO, preloaded);
    posix_spawn_file_actions_t actions;
    pid_t child;

    MUST(fcntl(near->fd, F_SETFD, FD_CLOEXEC));
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, near->fd, MOVED_TO);
    REQUIRE(posix_spawnp(&child, heir->argv[0], &actions, NULL, heir->argv, heir->environment) ==
            0);
    posix_spawn_file_actions_destroy(&actions);
    reap(child);
}

static void spawn_plainly(bool preloaded)
{
    const struct heir *heir = heir_for(near, near->fd, preloaded);
    pid_t child;

    REQUIRE(posix_spawn(&child, heir->argv[0], NULL, NULL, heir->argv, heir->environment) == 0);
    reap(child);
}

static void run_with_system(bool preloaded)
{
    const struct heir *heir = heir_for(near, near->fd, preloaded);

    environ = heir->environment;
    note_status("the shell", system(heir->shell_command));
}

static void run_with_popen(bool preloaded)
{
    const struct heir *heir = heir_for(near, near->fd, preloaded);

    environ = heir->environment;
    note_status("the shell", pclose(popen(heir->shell_command, "r")));
}

static const struct launcher {
    const char *name;
    void (*launch)(bool preloaded);
} launchers[] = {
    {"fork", fork_and_exec},
    {"fork_onto_stdin", fork_onto_stdin},
    {"vfork", vfork_and_exec},
    {"vfork_dup2", vfork_dup2_and_exec},
    {"posix_spawn_adddup2", spawn_with_dup2},
    {"posix_spawn", spawn_plainly},
    {"system", run_with_system},
    {"popen", run_with_popen},
};

static void lend_to_an_heir(const struct launcher *launcher, bool preloaded)
{
    leave_data_both_ways(near);
    launcher->launch(preloaded);
    heir_account(near);
    take_unread(far);
    converse();
}

CASE_FOR_EACH(a_child_with_shunt, NO_LEAKS, launchers)
{
    lend_to_an_heir(each, true);
}

CASE_FOR_EACH(a_child_without_shunt, NO_LEAKS, launchers)
{
    lend_to_an_heir(each, false);
}

static char *const idle_program[] = {"/bin/true", NULL};

static void idle_by_system(struct end *end)
{
    (void)end;
    note_status("the shell", system("exit 3"));
}

static void idle_by_spawn(struct end *end)
{
    pid_t child;

    (void)end;
    REQUIRE(posix_spawn(&child, idle_program[0], NULL, NULL, idle_program, environ) == 0);
    reap(child);
}

/* As the JDK does, in its parent's memory. */
static void idle_by_vfork(struct end *end)
{
    pid_t child = vfork();

    (void)end;
    if (child == 0) {
        for (int fd = 3; fd < 2048; fd++)
            close(fd);
        execv(idle_program[0], idle_program);
        _exit(127);
    }
    reap(child);
}

static void mark_cloexec(struct end *end)
{
    MUST(fcntl(end->fd, F_SETFD, FD_CLOEXEC));
}

static void idle_by_fork(struct end *end)
{
    at(end, mark_cloexec);
    at(end->peer, mark_cloexec);
    pid_t child = MUST(fork());
    if (child == 0) {
        execv(idle_program[0], idle_program);
        _exit(127);
    }
    reap(child);
}

/* The shell starts a program of its own, with the socket still open. */
static void idle_by_shells_child(struct end *end)
{
    (void)end;
    note_status("the shell", system("/bin/true; /bin/true"));
}

static void idle_by_fork_and_search(struct end *end)
{
    pid_t child = MUST(fork());

    (void)end;
    if (child == 0) {
        execlp("true", "true", NULL);
        _exit(127);
    }
    reap(child);
}

/* As Python does, which tries each folder of PATH in turn. */
static void idle_by_vfork_and_trial(struct end *end)
{
    pid_t child = vfork();

    (void)end;
    if (child == 0) {
        execv("/nowhere/true", idle_program);
        execv(idle_program[0], idle_program);
        _exit(127);
    }
    reap(child);
}

static const struct named_action idlers[] = {{"shells_child", idle_by_shells_child},
                                             {"fork_and_search", idle_by_fork_and_search},
                                             {"vfork_and_trial", idle_by_vfork_and_trial},
                                             {"system", idle_by_system},
                                             {"posix_spawn", idle_by_spawn},
                                             {"vfork", idle_by_vfork},
                                             {"fork_with_cloexec", idle_by_fork}};

CASE_FOR_EACH(an_idle_program_leaves_it_accelerated, STAYS_FAST | NO_LEAKS, idlers)
{
    leave_data_both_ways(near);
    watch_by_epoll(near);
    at(far, watch_by_epoll);
    each->act(near);
    stop_watching(near);
    at(far, stop_watching);
    see_readable_bytes(near);
}

static void tell_pid(struct end *end)
{
    end->answer = getpid();
}

CASE(a_shell_does_not_wait_for_a_stopped_peer, STAYS_FAST | TWO_PROCESSES)
{
    at(far, tell_pid);
    MUST(kill(far->answer, SIGSTOP));
    MUST(waitpid(far->answer, NULL, WUNTRACED));
    idle_by_shells_child(near);
    MUST(kill(far->answer, SIGCONT));
    converse();
}

static void exec_an_idle_program(struct end *end)
{
    mark_cloexec(end);
    execv(idle_program[0], idle_program);
}

CASE(cloexec_closes_it_in_order, TWO_PROCESSES)
{
    put(far, 20000);
    puppet_perish(exec_an_idle_program);
    take_to_the_end(near);
}

CASE(a_failed_exec_leaves_it_working, NO_LEAKS)
{
    leave_data_both_ways(near);
    SEE(execv("/nowhere", idle_program));
    converse();
}
