/* Sockets that several processes hold after a fork. */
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
