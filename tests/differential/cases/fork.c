/* Sockets that several processes hold after a fork. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../../unhooked.h"
#include "rig/heir.h"
#include "rig/rig.h"

static void serve(struct end *end)
{
    take_unread(end);
    put(end, 700);
}

static void do_nothing(struct end *end)
{
    (void)end;
}

static void close_the_copy(struct end *end)
{
    SEE(close(end->fd));
}

static void close_everything(struct end *end)
{
    (void)end;
    for (int fd = 3; fd < 2048; fd++)
        close(fd);
}

static void exit_normally(struct end *end)
{
    (void)end;
    exit(0);
}

static void be_killed(struct end *end)
{
    (void)end;
    raise(SIGKILL);
}

static const struct named_action idle_children[] = {
    {"_exit", do_nothing},     {"exit", exit_normally},         {"SIGKILL", be_killed},
    {"close", close_the_copy}, {"close_all", close_everything},
};

CASE_FOR_EACH(an_idle_child_leaves_it_accelerated, STAYS_FAST | NO_LEAKS, idle_children)
{
    deliver(far, 100);
    put(near, 100);
    finish(start_child(each->act));
    see_readable_bytes(near);
}

CASE(the_child_uses_it, NO_LEAKS)
{
    leave_data_both_ways(near);
    finish(start_child(serve));
    hang_up(near);
    take_to_the_end(far);
}

static void see_keepalive(struct end *end)
{
    see_option(end->fd, SOL_SOCKET, SO_KEEPALIVE);
    see_option(end->fd, IPPROTO_TCP, TCP_KEEPIDLE);
    see_option(end->fd, IPPROTO_TCP, TCP_USER_TIMEOUT);
}

static void enable_keepalive(struct end *end)
{
    set_option(end->fd, SOL_SOCKET, SO_KEEPALIVE, 1);
}

static const struct named_action keepalive_uses[] = {{"get", see_keepalive},
                                                     {"set", enable_keepalive}};

CASE_FOR_EACH(the_child_shares_the_programs_keepalive_options, NO_LEAKS, keepalive_uses)
{
    finish(start_child(each->act));
    see_keepalive(near);
    shut(near, SHUT_WR);
    take_to_the_end(far);
    see_keepalive(near);
}

CASE(parent_and_child_take_turns, NO_LEAKS)
{
    for (int round = 0; round < 3; round++) {
        deliver(far, 1000);
        take(near, 10);
        put(near, 10);
        finish(start_child(serve));
    }
    take_unread(far);
}

static void serve_later(struct end *end)
{
    meet();
    serve(end);
}

CASE(the_parent_goes_on_before_the_child_starts, NO_LEAKS)
{
    struct task *child = start_child(serve_later);

    converse();
    prove_still_accelerated();
    deliver(far, 1000);
    take(near, 400);
    meet();
    finish(child);
    take_unread(far);
}

CASE(the_parent_closes_and_the_child_serves, NO_LEAKS)
{
    deliver(far, 1000);
    put(near, 300);
    struct task *child = start_child(serve_later);
    close_the_copy(near);
    take_unread(far);
    stay_quiet();
    see_events(far);
    meet();
    finish(child);
    near->fd = -1;
    take_unread(far);
}

static void wait_to_be_dismissed(struct end *end)
{
    (void)end;
    meet();
}

CASE(an_idle_child_keeps_it_open, NO_LEAKS)
{
    struct task *child = start_child(wait_to_be_dismissed);

    put(near, 300);
    hang_up(near);
    take_unread(far);
    stay_quiet();
    see_events(far);
    meet();
    finish(child);
    take_to_the_end(far);
}

CASE(the_child_reads_while_the_parent_writes, NO_LEAKS)
{
    struct task *child = start_child(take_flood);
    struct task *tasks[] = {start(far, flood), start(far, take_flood)};

    flood(near);
    finish(child);
    for (size_t i = 0; i < COUNT(tasks); i++)
        finish(tasks[i]);
}

static void put_a_little(struct end *end)
{
    put(end, 100);
}

CASE(the_child_writes_while_the_parent_is_blocked, NO_LEAKS)
{
    struct task *reader = blocked(start(near, receive_blocking));

    finish(start_child(put_a_little));
    take_unread(far);
    put(far, 1);
    finish(reader);
}

static const struct wait_call *chosen_wait;
static int inherited_set;

static void wait_as_chosen(struct end *end)
{
    see_wait(chosen_wait, end->fd, POLLIN, -1);
}

CASE_FOR_EACH(the_child_waits_for_it, PLAIN, wait_calls)
{
    chosen_wait = each;
    deliver(far, 100);
    finish(start_child(wait_as_chosen));
    take_unread(near);
}

static void wait_on_the_inherited_set(struct end *end)
{
    see_set(inherited_set, -1);
    take_unread(end);
}

CASE(the_child_waits_on_an_inherited_set, PLAIN)
{
    inherited_set = set_with(near->fd, EPOLLIN);
    deliver(far, 100);
    finish(start_child(wait_on_the_inherited_set));
    put(far, 1);
    see_set(inherited_set, -1);
}

static void wait_once_the_parent_has_closed(struct end *end)
{
    meet();
    wait_on_the_inherited_set(end);
}

static const struct named_value parents_copies[] = {{"socket", true}, {"set", false}};

CASE_FOR_EACH(an_inherited_set_outlasts_the_parents, PLAIN, parents_copies)
{
    inherited_set = set_with(near->fd, EPOLLIN);
    deliver(far, 100);
    struct task *child = start_child(wait_once_the_parent_has_closed);
    SEE(close(each->value ? near->fd : inherited_set));
    meet();
    finish(child);
}

static void leave_the_inherited_set(struct end *end)
{
    control(inherited_set, EPOLL_CTL_DEL, end->fd, 0, 0);
    see_set(inherited_set, 0);
}

CASE(the_child_deletes_from_an_inherited_set, PLAIN)
{
    inherited_set = set_with(near->fd, EPOLLIN);
    deliver(far, 100);
    finish(start_child(leave_the_inherited_set));
    see_set(inherited_set, 0);
}

static void arm_the_inherited_set(struct end *end)
{
    control(inherited_set, EPOLL_CTL_MOD, end->fd, EPOLLIN | EPOLLONESHOT, 1);
    see_set(inherited_set, -1);
}

CASE(either_process_arms_a_spent_one_shot_registration, PLAIN)
{
    inherited_set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);
    deliver(far, 100);
    see_set(inherited_set, -1);
    finish(start_child(arm_the_inherited_set));
    arm_the_inherited_set(near);
}

static void shut_writing(struct end *end)
{
    shut(end, SHUT_WR);
}

CASE(the_child_shuts_it_down, NO_LEAKS)
{
    put(near, 5000);
    finish(start_child(shut_writing));
    take_to_the_end(far);
    try_send(near, 0);
}

CASE(the_child_changes_the_blocking_mode, PLAIN)
{
    pid_t child = MUST(fork());

    if (child == 0)
        _exit(fcntl(near->fd, F_SETFL, O_NONBLOCK));
    reap(child);
    receive_blocking(near);
}

CASE(the_child_makes_it_block_again, PLAIN)
{
    set_nonblocking(near, true);
    pid_t child = MUST(fork());

    if (child == 0)
        _exit(ioctl(near->fd, FIONBIO, &(int){0}));
    reap(child);
    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
}

static void count_fcntl_in_empty_reads(struct end *end)
{
    struct sock_filter trap_fcntl[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    /* Shunt would leave the connection if it saw this filter. */
    __typeof__(&prctl) unseen_prctl = unhooked("prctl");

    catch_signal(SIGSYS, 0);
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(unseen_prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
                      &(struct sock_fprog){COUNT(trap_fcntl), trap_fcntl}));
    SEE(recv(end->fd, &(char){0}, 1, 0));
    SEE(signals_caught(SIGSYS));
}

CASE(a_child_that_has_gone_costs_no_system_call, STAYS_FAST)
{
    set_nonblocking(near, true);
    pid_t child = MUST(fork());

    if (child == 0)
        _exit(0);
    reap(child);
    try_receive(near, 0); /* the first use after a fork may look for other holders */
    finish(start(near, count_fcntl_in_empty_reads));
}

static void become_a_daemon(struct end *end)
{
    const struct heir *heir = heir_for(end, end->fd, true);

    MUST(daemon(true, true));
    _exit(heir_serve(heir));
}

static void fork_and_exit(struct end *end)
{
    const struct heir *heir = heir_for(end, end->fd, true);
    pid_t parent = getpid();

    if (MUST(fork()) > 0)
        exit(0);
    AWAIT(getppid() != parent);
    _exit(heir_serve(heir));
}

static const struct named_action orphans[] = {{"daemon", become_a_daemon}, {"exit", fork_and_exit}};

CASE_FOR_EACH(the_child_outlives_the_parent, TWO_PROCESSES, orphans)
{
    leave_data_both_ways(far);
    puppet_perish(each->act);
    heir_account(far);
    take_to_the_end(near);
}
