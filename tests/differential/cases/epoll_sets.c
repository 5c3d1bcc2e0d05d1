/* What a set may hold and be held by, the errors of epoll_ctl, and fairness among members. */
#include <sys/eventfd.h>

#include "rig/rig.h"

static int set;
static const struct wait_call *outer;

static void wait_from_outside(struct end *end)
{
    (void)end;
    see_wait(outer, set, POLLIN, -1);
}

CASE_FOR_EACH(nested_in, THREADED, wait_calls)
{
    outer = each;
    set = set_with(near->fd, EPOLLIN);
    for (int round = 0; round < 2; round++) {
        see_wait(outer, set, POLLIN, 0);
        struct task *waiter = blocked(start(near, wait_from_outside));
        put(far, 1);
        finish(waiter);
        see_set(set, 0);
        see_wait(outer, set, POLLIN, 0);
        take_unread(near);
    }
    see_wait(outer, set, POLLIN, 0);
}

CASE(nested_twice_before_the_socket_is_added, 0)
{
    set = new_set();
    int middle = set_with(set, EPOLLIN);
    int top = set_with(middle, EPOLLIN);

    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, 1);
    see_set(top, 0);
    put(far, 1);
    see_set(top, -1);
    see_set(middle, 0);
    see_set(set, 0);
    take_unread(near);
    see_set(set, 0);
    see_set(top, 0);
}

CASE(one_socket_in_two_sets, STAYS_FAST)
{
    int level = set_with(near->fd, EPOLLIN);
    int edge = set_with(near->fd, EPOLLIN | EPOLLET);

    for (int round = 0; round < 2; round++) {
        deliver(far, 1);
        for (int i = 0; i < 2; i++) {
            see_set(edge, 0);
            see_set(level, 0);
        }
    }
    close(level);
    put(far, 1);
    see_set(edge, -1);
}

static void wait_on_a_set_of_its_own(struct end *end)
{
    see_set(set_with(end->fd, EPOLLIN | EPOLLET), -1);
}

CASE(sleepers_on_two_sets_are_both_woken, STAYS_FAST | THREADED)
{
    struct task *first = blocked(start(near, wait_on_a_set_of_its_own));
    struct task *second = blocked(start(near, wait_on_a_set_of_its_own));

    put(far, 1);
    finish(first);
    finish(second);
}

CASE(duplicates_are_separate_members, STAYS_FAST)
{
    int copy = MUST(dup(near->fd));

    set = set_with(near->fd, EPOLLIN);
    control(set, EPOLL_CTL_MOD, copy, EPOLLIN, 1);
    control(set, EPOLL_CTL_ADD, copy, EPOLLIN | EPOLLOUT, 1);
    see_set(set, 0);
    deliver(far, 1);
    see_set(set, 0);
    control(set, EPOLL_CTL_DEL, near->fd, 0, 0);
    see_set(set, 0);
}

CASE(a_member_lasts_until_the_last_duplicate_closes, NO_LEAKS)
{
    int number = near->fd;
    int copy = MUST(dup(number));

    set = set_with(number, EPOLLIN);
    hang_up(near);
    near->fd = copy;
    put(far, 1);
    see_set(set, -1);
    control(set, EPOLL_CTL_DEL, number, 0, 0);
    hang_up(near);
    see_set(set, quiet_ms());
}

CASE(a_closed_member_is_silent_and_its_number_is_free, NO_LEAKS)
{
    set = set_with(near->fd, EPOLLIN | EPOLLOUT);
    put(near, 1000);
    hang_up(near);
    see_set(set, 0);
    take_to_the_end(far);
    hang_up(far);
    see_set(set, quiet_ms());
    connect_accelerated(near);
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLOUT, 1);
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLOUT, 2);
    see_set(set, 0);
}

CASE(a_duplicate_of_a_set_is_the_same_set, STAYS_FAST)
{
    set = set_with(near->fd, EPOLLIN);
    int copy = MUST(dup(set));

    put(far, 1);
    see_set(copy, -1);
    close(set);
    control(copy, EPOLL_CTL_MOD, near->fd, EPOLLOUT, 1);
    see_set(copy, 0);
    close(copy);
    see_set(new_set(), 0);
}

CASE(epoll_ctl_has_the_kernels_errors, STAYS_FAST)
{
    set = new_set();
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN, 0);
    control(set, EPOLL_CTL_DEL, near->fd, 0, 0);
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLOUT, 1);
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, 2);
    control(set, 0, near->fd, EPOLLIN, 3);
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN | EPOLLEXCLUSIVE, 4);
    control(set, EPOLL_CTL_ADD, set, EPOLLIN, 5);
    control(999, EPOLL_CTL_ADD, near->fd, EPOLLIN, 6);
    control(STDIN_FILENO, EPOLL_CTL_ADD, near->fd, EPOLLIN, 7);
    control(near->fd, EPOLL_CTL_ADD, near->fd, EPOLLIN, 8);
    SEE(epoll_ctl(set, EPOLL_CTL_MOD, near->fd, NULL));
    see_set(set, 0);
    SEE(epoll_ctl(set, EPOLL_CTL_DEL, near->fd, NULL));
    SEE(epoll_ctl(set, EPOLL_CTL_DEL, near->fd, NULL));
    SEE(epoll_ctl(set, EPOLL_CTL_ADD, near->fd, NULL));
    see_set(set, 0);
}

CASE(an_exclusive_member_cannot_be_modified, PLAIN)
{
    set = set_with(near->fd, EPOLLIN | EPOLLEXCLUSIVE | EPOLLONESHOT);
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN | EPOLLEXCLUSIVE, 1);
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN, 2);
    put(far, 1);
    see_set(set, -1);
}

CASE(epoll_wait_has_the_kernels_errors, STAYS_FAST)
{
    struct epoll_event event;
    volatile int negative = -1;

    set = set_with(near->fd, EPOLLOUT);
    SEE(epoll_wait(set, &event, 0, 0));
    SEE(epoll_wait(set, &event, negative, 0));
    SEE(epoll_wait(near->fd, &event, 1, 0));
    SEE(epoll_pwait2(set, &event, 1, &(struct timespec){0, -1}, NULL));
}

/* Netty takes the first answer to hold for the second. */
CASE(epoll_pwait2_is_there_or_not_whatever_its_timeout, STAYS_FAST)
{
    struct epoll_event event;

    set = set_with(near->fd, EPOLLIN);
    SEE(epoll_pwait2(set, &event, 1, &(struct timespec){0, 0}, NULL));
    SEE(epoll_pwait2(set, &event, 1, &(struct timespec){0, 1000}, NULL));
}

static void wait_on_the_set(struct end *end)
{
    (void)end;
    see_set(set, -1);
}

CASE(the_kernels_members_are_reported_too, STAYS_FAST | THREADED)
{
    int counter = MUST(eventfd(0, 0));

    set = set_with(near->fd, EPOLLIN);
    control(set, EPOLL_CTL_ADD, counter, EPOLLIN, 1);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    MUST(eventfd_write(counter, 1));
    finish(waiter);
    MUST(eventfd_read(counter, &(eventfd_t){0}));
    see_set(set, 0);
    MUST(eventfd_write(counter, 1));
    see_set(set, 0);
}

enum { BUSY = 3, PATIENCE = 200 };

/* The earlier connections stay open, and readable. */
static void add_busy_connections(void)
{
    set = new_set();
    for (unsigned tag = 0; tag < BUSY; tag++) {
        if (tag > 0)
            connect_accelerated(near);
        watch_by_epoll(near);
        deliver(far, 1);
        control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, tag);
    }
}

static unsigned next_tag(void)
{
    struct epoll_event event;

    REQUIRE(epoll_wait(set, &event, 1, -1) == 1);
    return tag_of(&event);
}

CASE(members_take_turns_at_maxevents_one, STAYS_FAST)
{
    unsigned turns[BUSY] = {0};

    add_busy_connections();
    for (int i = 0; i < 10 * BUSY; i++)
        turns[next_tag()]++;
    for (int tag = 0; tag < BUSY; tag++)
        note("tag %d had %u turns", tag, turns[tag]);
}

CASE(a_listener_is_not_starved, PLAIN)
{
    unsigned turns[BUSY + 1] = {0};

    add_busy_connections();
    start_listening(near);
    control(set, EPOLL_CTL_ADD, near->listener, EPOLLIN, BUSY);
    for (int i = 0; i < PATIENCE; i++)
        REQUIRE(next_tag() != BUSY);
    open_socket(far);
    dial(far);
    MUST(poll(&(struct pollfd){near->listener, POLLIN, 0}, 1, -1));
    for (int i = 0; i < PATIENCE; i++)
        turns[next_tag()]++;
    for (int tag = 0; tag <= BUSY; tag++)
        note("tag %d had a turn: %d", tag, turns[tag] > 0);
}

static _Atomic bool moving = true;

static void look_for_twins(struct end *end)
{
    (void)end;
    while (moving) {
        struct epoll_event events[8];
        int count = MUST(epoll_wait(set, events, COUNT(events), -1));

        for (int i = 0; i < count; i++)
            for (int earlier = 0; earlier < i; earlier++)
                REQUIRE(tag_of(&events[i]) != tag_of(&events[earlier]));
    }
}

/* At an upgrade and at a hand-back, a member moves between the kernel's set and Shunt's. */
CASE(a_member_is_reported_once_while_it_changes_path, THREADED)
{
    int rounds = 100 / surroundings.slowness / surroundings.slowness;

    set = set_with(MUST(eventfd(1, 0)), EPOLLIN);
    struct task *waiter = start(near, look_for_twins);
    for (int round = 1; round <= rounds; round++) {
        hang_up(near);
        hang_up(far);
        start_listening(far);
        open_socket(near);
        dial(near);
        control(set, EPOLL_CTL_ADD, near->fd, EPOLLOUT, round);
        pick_up(far);
        await_upgrade(near);
        force_hand_back(near);
    }
    moving = false;
    finish(waiter);
}

static int shared_set;

static void look_after_a_reset(struct end *end)
{
    see_set(shared_set, 0);
    meet();
    await_events(end, RESET_EVENTS);
    see_set(shared_set, 0);
    control(shared_set, EPOLL_CTL_MOD, end->fd, EPOLLIN | EPOLLONESHOT, 1);
    see_set(shared_set, 0);
}

CASE(a_spent_registration_stays_silent_in_a_child, TWO_PROCESSES)
{
    shared_set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);
    deliver(far, 100);
    see_set(shared_set, -1);

    struct task *child = start_child(look_after_a_reset);
    meet();
    reset(far);
    finish(child);
}
