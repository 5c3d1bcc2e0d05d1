/* A child that holds the socket, but shares no namespace with the process that owns it. */
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "rig/heir.h"
#include "rig/rig.h"

/* With a pid namespace, the child's own child is the one that goes on. */
static const struct named_value namespaces[] = {
    {"network", CLONE_NEWNET},
    {"all", CLONE_NEWNET | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC},
};

static int chosen;

static void enter_namespaces(void)
{
    int status = 0;

    /* The lab's guests run in a chroot, where the kernel allows no new user namespace. */
    if (unshare(chosen) < 0) {
        REQUIRE(errno == EPERM);
        MUST(unshare(chosen & ~CLONE_NEWUSER));
    }
    if (chosen & CLONE_NEWPID && MUST(fork()) > 0) {
        MUST(wait(&status));
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 126);
    }
}

static void run_in_namespaces(char *const *argv, char *const *environment)
{
    pid_t child = MUST(fork());

    if (child == 0) {
        enter_namespaces();
        execve(argv[0], argv, environment);
        _exit(127);
    }
    reap(child);
}

static void run_an_idle_program(void)
{
    run_in_namespaces((char *[]){"/bin/true", NULL}, environ);
}

CASE_FOR_EACH(a_child_merely_execs, NO_LEAKS, namespaces)
{
    chosen = each->value;
    leave_data_both_ways(near);
    run_an_idle_program();
    stay_quiet();
    see_socket_error(near);
    take_unread(near);
    take_unread(far);
    force_hand_back(near);
    converse();
}

CASE_FOR_EACH(the_new_program_uses_it, NO_LEAKS, namespaces)
{
    chosen = each->value;
    leave_data_both_ways(near);

    const struct heir *heir = heir_for(near, near->fd, false);
    run_in_namespaces(heir->argv, heir->environment);
    heir_account(near);
    take_unread(far);
    converse();
}

static void serve_in_namespaces(struct end *end)
{
    meet();
    MUST(unshare(CLONE_NEWNET));
    take_unread(end);
    put(end, 700);
}

/* Each close drops the record locks of the process that makes it. */
CASE(the_child_uses_it_after_the_parent_has_closed_a_duplicate, NO_LEAKS)
{
    struct task *child = start_child(serve_in_namespaces);

    leave_data_both_ways(near);
    MUST(close(MUST(dup(near->fd))));
    meet();
    finish(child);
    take_unread(far);
    converse();
}

/* There is no /proc to list the descriptors by, and this number is beyond a short search. */
CASE(a_program_without_proc_uses_it_by_a_high_number, NO_LEAKS)
{
    struct rlimit limit;
    char command[9000];

    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max}));

    int high = MUST(fcntl(near->fd, F_DUPFD, 3000));
    leave_data_both_ways(near);

    /* The heir is the first program with Shunt in it, so it has to find the socket by itself. */
    const struct heir *heir = heir_for(near, high, false);
    snprintf(command, sizeof command,
             "unshare --net --mount sh -c \"mount -t tmpfs none /proc/\\$\\$/fd && "
             "LD_PRELOAD='%s' exec %s\"",
             getenv("LD_PRELOAD") ?: "", heir->shell_command);
    environ = heir->environment;
    MUST(fcntl(near->fd, F_SETFD, FD_CLOEXEC));
    note_status("the shell", system(command));
    MUST(close(high));
    heir_account(near);
    take_unread(far);
    converse();
}

CASE(a_child_execs_while_the_kernels_socket_is_full, TWO_PROCESSES)
{
    chosen = CLONE_NEWNET;
    hang_up(near);
    hang_up(far);
    start_listening(far);
    open_socket(near);
    set_option(near->fd, SOL_SOCKET, SO_SNDBUF, 64 * KIB);
    dial(near);
    fill(near);
    /* A late acknowledgement must not make it writable again. */
    set_option(near->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 1);
    pick_up(far);
    await_upgrade(near);
    MUST(fcntl(near->fd, F_SETFL, 0));
    stay_quiet();
    run_an_idle_program();
    see_socket_error(near);
    take_unread(far);
    converse();
}
