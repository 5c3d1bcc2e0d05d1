/* A peer that is stopped, or does not read. It is alive, and must lose nothing. */
#include <stdio.h>
#include <sys/resource.h>

#include "rig/rig.h"

static void open_a_stream(struct end *end)
{
    REQUIRE(fdopen(end->fd, "r"));
}

static void send_from_a_child(struct end *end)
{
    put(end, 100);
}

static void hand_to_a_child(struct end *end)
{
    (void)end;
    finish(start_child(send_from_a_child));
}

static const struct named_action hand_backs[] = {
    {"stdio", open_a_stream}, {"child", hand_to_a_child}, {"option", force_hand_back}};

CASE_FOR_EACH(a_hand_back_with_nothing_owed_needs_no_answer, TWO_PROCESSES, hand_backs)
{
    deliver(far, 1234);
    take_unread(near);
    puppet_stop();
    each->act(near);
    puppet_continue();
    put(far, 500);
    shut(far, SHUT_WR);
    take_to_the_end(near);
    take_unread(far);
}

static void send_and_perish(struct end *end)
{
    put(end, 500);
    raise(SIGKILL);
}

/* Its first send may come before its Shunt has read that the window was given up. */
CASE(a_sender_that_continues_and_dies_reaches_the_kernels_socket, TWO_PROCESSES)
{
    puppet_stop();
    open_a_stream(near);
    puppet_continue();
    puppet_perish(send_and_perish);
    if (surroundings.transport >= SHUNT_PATH_VERBS)
        take_exactly_or_loudly(near);
    else
        take_to_the_end(near);
}

/* Ends `near` in a process of its own, which is the first to use its connection. */
static void converse_and_exit(struct end *end, action *before_exit)
{
    if (surroundings.transport == SHUNT_PATH_RSOCKET)
        skip("a forked child cannot use rsocket");

    pid_t child = MUST(fork());
    if (!child) {
        open_socket(end);
        dial(end);
        meet();
        await_upgrade(end);
        meet();
        take(end, 1234);
        meet();
        meet();
        before_exit(end);
        exit(0);
    }
    meet();
    pick_up(far);
    await_upgrade(far);
    put(far, 1234);
    meet();
    meet();
    puppet_stop();
    meet();
    reap(child);
}

static void send_a_little(struct end *end)
{
    put(end, 60000);
}

static void fork_send_and_close(struct end *end)
{
    pid_t child = MUST(fork());

    if (!child)
        _exit(0);
    reap(child);
    send_a_little(end);
    hang_up(end);
}

static const struct named_action last_acts[] = {{"plainly", send_a_little},
                                                {"after_a_fork", fork_send_and_close}};

CASE_FOR_EACH(an_exit_neither_waits_nor_loses, TWO_PROCESSES, last_acts)
{
    hang_up(near);
    hang_up(far);
    start_listening(far);
    converse_and_exit(near, each->act);
    puppet_continue();
    take_to_the_end(far);
    see_socket_error(far);
}

CASE(close_needs_neither_an_answer_nor_a_spare_descriptor, TWO_PROCESSES)
{
    struct rlimit limit;

    deliver(far, 1234);
    take_unread(near);
    puppet_stop();
    put(near, 100);
    MUST(getrlimit(RLIMIT_NOFILE, &limit));
    MUST(setrlimit(RLIMIT_NOFILE, &(struct rlimit){1, limit.rlim_max}));
    hang_up(near);
    MUST(setrlimit(RLIMIT_NOFILE, &limit));
    puppet_continue();
    take_to_the_end(far);
    see_socket_error(far);
}

/* More than a window holds, and less than the kernel's buffers for loopback. */
enum { BATCH = 3 * MIB / 2 };

static void send_a_batch_by_poll(struct end *end)
{
    for (uint64_t goal = end->sent + BATCH; end->sent < goal;) {
        MUST(poll(&(struct pollfd){end->fd, POLLOUT, 0}, 1, LONG_WAIT_MS));
        long sent = send(end->fd, outgoing(end), goal - end->sent, MSG_DONTWAIT);

        REQUIRE(sent > 0 || errno == EAGAIN);
        end->sent += sent > 0 ? sent : 0;
    }
}

CASE(the_kernels_buffers_take_a_batch_for_a_stopped_reader, TWO_PROCESSES)
{
    puppet_stop();
    send_a_batch_by_poll(near);
    puppet_continue();
    take_unread(far);
}

static void send_a_batch_beside_epoll(struct end *end)
{
    set_with(end->fd, EPOLLIN);
    send_a_batch_by_poll(end);
    meet();
    take_unread(end);
}

CASE(both_ends_write_a_batch_before_they_read, THREADED)
{
    struct task *other = start(far, send_a_batch_beside_epoll);

    send_a_batch_beside_epoll(near);
    finish(other);
}
