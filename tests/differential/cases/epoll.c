/* When epoll reports a socket: level, edge and one-shot, and from when it was added. */
#include "rig/rig.h"

static int set;

static void wait_on_the_set(struct end *end)
{
    (void)end;
    see_set(set, -1);
}

CASE(level_reports_until_drained, STAYS_FAST)
{
    set = set_with(near->fd, EPOLLIN);
    see_set(set, 0);
    deliver(far, 100);
    see_set(set, 0);
    take(near, 50);
    see_set(set, 0);
    take_unread(near);
    see_set(set, 0);
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN | EPOLLOUT, 1);
    see_set(set, 0);
    see_set(set, -1);
    control(set, EPOLL_CTL_DEL, near->fd, 0, 0);
    deliver(far, 100);
    see_set(set, 1);
}

CASE(edge_reports_each_arrival_once, STAYS_FAST)
{
    set = set_with(near->fd, EPOLLIN | EPOLLET);
    for (int i = 0; i < 3; i++) {
        deliver(far, 100);
        see_set(set, -1);
        see_set(set, 0);
        take(near, 10);
        see_set(set, 1);
    }
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN | EPOLLET, 1);
    see_set(set, 0);
    deliver(far, 100);
    take_unread(near);
    see_set(set, 0);
}

CASE(edge_wakes_a_sleeper_despite_unread_data, STAYS_FAST | THREADED)
{
    deliver(far, 100);
    set = set_with(near->fd, EPOLLIN | EPOLLET);
    see_set(set, 0);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    put(far, 1);
    finish(waiter);
}

CASE(edge_reports_room_only_after_a_shortage, PLAIN)
{
    set = set_with(near->fd, EPOLLOUT | EPOLLET);
    see_set(set, 0);
    converse();
    see_set(set, 1);
    fill(near);
    take_unread(far);
    see_set(set, -1);
}

static void send_on_edges(struct end *end)
{
    int edges = set_with(end->fd, EPOLLOUT | EPOLLET);

    for (long left = FLOOD_SIZE; left > 0;) {
        long size = send(end->fd, outgoing(end), left, MSG_DONTWAIT);

        REQUIRE(size > 0 || errno == EAGAIN);
        if (size > 0) {
            end->sent += size;
            left -= size;
        }
        if (left > 0)
            MUST(epoll_wait(edges, &(struct epoll_event){0}, 1, -1));
    }
}

/* Like nginx, both take a short count to mean that an edge will follow. */
CASE(edges_alone_drive_a_flood, THREADED)
{
    static char bytes[50000];
    struct task *writer = start(far, send_on_edges);

    set = set_with(near->fd, EPOLLIN | EPOLLET);
    for (long left = FLOOD_SIZE; left > 0;) {
        long size = recv(near->fd, bytes, sizeof bytes, MSG_DONTWAIT);

        REQUIRE(size > 0 || (size < 0 && errno == EAGAIN));
        if (size > 0) {
            accept_incoming(near, bytes, size);
            left -= size;
        }
        if (left > 0 && size < (long)sizeof bytes)
            MUST(epoll_wait(set, &(struct epoll_event){0}, 1, -1));
    }
    finish(writer);
}

CASE(oneshot_waits_to_be_rearmed, STAYS_FAST)
{
    set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);
    put(far, 100);
    see_set(set, -1);
    deliver(far, 100);
    see_set(set, 1);
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, 1);
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN | EPOLLONESHOT, 2);
    see_set(set, 0);
    see_set(set, 0);
}

CASE(a_spent_oneshot_stays_silent_at_the_end, PLAIN)
{
    set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);
    put(far, 100);
    see_set(set, -1);
    take_unread(near);
    hang_up(far);
    take_to_the_end(near);
    see_set(set, quiet_ms());
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN | EPOLLRDHUP | EPOLLONESHOT, 1);
    see_set(set, 0);
}

static const struct named_value triggers[] = {
    {"level", 0}, {"edge", (int)EPOLLET}, {"oneshot", EPOLLONESHOT}};

CASE_FOR_EACH(rdhup_comes_with_data_unread, THREADED, triggers)
{
    set = set_with(near->fd, EPOLLRDHUP | each->value);
    deliver(far, 100);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    shut(far, SHUT_WR);
    finish(waiter);
    see_readable_bytes(near);
    take_to_the_end(near);
}

CASE_FOR_EACH(a_reset_is_reported_unasked, THREADED, triggers)
{
    set = set_with(near->fd, each->value);
    reset(far);
    await_events(near, RESET_EVENTS);
    see_set(set, -1);
}

static void see_a_request_arrive(void)
{
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, 1);
    see_set(set, 0);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    put(far, 1);
    finish(waiter);
    see_set(set, 0);
}

/* A one-shot registration holds up the upgrade until it is armed again. */
static void rearm_until_upgraded(unsigned events)
{
    long began = now_us();

    while (events & EPOLLONESHOT && !is_upgraded(near)) {
        rearm_unnoted(set, near->fd, events);
        pause_or_give_up(began, "the upgrade");
    }
}

CASE_FOR_EACH(added_before_connect, UNCONNECTED | STAYS_FAST | THREADED, triggers)
{
    start_listening(far);
    open_socket(near);
    set = set_with(near->fd, EPOLLIN | each->value);
    dial(near);
    pick_up(far);
    rearm_until_upgraded(EPOLLIN | each->value);
    prove_accelerated();
    see_a_request_arrive();
}

CASE_FOR_EACH(added_before_the_upgrade, UNCONNECTED | STAYS_FAST | THREADED, triggers)
{
    start_listening(far);
    open_socket(near);
    dial(near);
    set = set_with(near->fd, EPOLLIN | each->value);
    pick_up(far);
    rearm_until_upgraded(EPOLLIN | each->value);
    prove_accelerated();
    see_a_request_arrive();
}

CASE(a_oneshot_spent_before_the_upgrade_stays_spent, UNCONNECTED | STAYS_FAST)
{
    start_listening(far);
    open_socket(near);
    dial(near);
    set = set_with(near->fd, EPOLLOUT | EPOLLONESHOT);
    see_set(set, -1);
    pick_up(far);
    stay_quiet();
    see_set(set, 1);
    prove_accelerated();
    see_set(set, 1);
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLOUT | EPOLLONESHOT, 1);
    see_set(set, 0);
}

CASE(a_sleeper_is_carried_across_the_upgrade, UNCONNECTED | THREADED)
{
    start_listening(far);
    open_socket(near);
    dial(near);
    set = set_with(near->fd, EPOLLIN);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    pick_up(far);
    stay_quiet();
    put(far, 1);
    finish(waiter);
    prove_accelerated();
}

CASE_FOR_EACH(a_sleeper_is_carried_across_a_hand_back, THREADED, triggers)
{
    set = set_with(near->fd, EPOLLIN | each->value);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    force_hand_back(far);
    stay_quiet();
    blocked(waiter);
    put(far, 1);
    finish(waiter);
    take_unread(near);
    see_set(set, 0);
}

CASE_FOR_EACH(an_unreported_event_survives_a_hand_back, PLAIN, triggers)
{
    set = set_with(near->fd, EPOLLIN | each->value);
    deliver(far, 100);
    force_hand_back(near);
    see_set(set, -1);
    take_unread(near);
    see_set(set, 0);
}

CASE(added_by_another_thread, STAYS_FAST | THREADED)
{
    set = new_set();
    deliver(far, 1);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, 1);
    finish(waiter);
}

CASE(added_by_another_thread_before_the_data, STAYS_FAST | THREADED)
{
    set = new_set();
    struct task *waiter = blocked(start(near, wait_on_the_set));
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, 1);
    blocked(waiter);
    put(far, 1);
    finish(waiter);
}

CASE(modified_by_another_thread, STAYS_FAST | THREADED)
{
    set = set_with(near->fd, EPOLLIN);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLOUT, 1);
    finish(waiter);
}

CASE(deleted_by_another_thread, STAYS_FAST | THREADED)
{
    set = set_with(near->fd, EPOLLIN);
    struct task *waiter = blocked(start(near, wait_on_the_set));
    control(set, EPOLL_CTL_DEL, near->fd, 0, 0);
    deliver(far, 1);
    stay_quiet();
    blocked(waiter);
    control(set, EPOLL_CTL_ADD, near->fd, EPOLLIN, 1);
    finish(waiter);
}

CASE(a_level_wakes_every_sleeper, STAYS_FAST | THREADED)
{
    struct task *waiters[3];

    set = set_with(near->fd, EPOLLIN);
    for (size_t i = 0; i < COUNT(waiters); i++)
        waiters[i] = blocked(start(near, wait_on_the_set));
    put(far, 1);
    for (size_t i = 0; i < COUNT(waiters); i++)
        finish(waiters[i]);
}

CASE(a_oneshot_wakes_one_sleeper, STAYS_FAST | THREADED)
{
    set = set_with(near->fd, EPOLLIN | EPOLLONESHOT);
    struct task *first = blocked(start(near, wait_on_the_set));
    struct task *second = blocked(start(near, wait_on_the_set));
    put(far, 1);
    AWAIT(has_returned(first) || has_returned(second));
    stay_quiet();
    SEE(has_returned(first) + has_returned(second));
    control(set, EPOLL_CTL_MOD, near->fd, EPOLLIN | EPOLLONESHOT, 0);
    finish(first);
    finish(second);
}
