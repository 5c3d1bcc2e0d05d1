/* close and shutdown, and what the other end sees of them. */
#include <sys/resource.h>

#include "rig/rig.h"

static const struct named_value sizes[] = {{"nothing", 0}, {"a_byte", 1}, {"a_block", 30000}};

/* All that an end can learn without changing anything. */
static void look(struct end *end)
{
    see_events(end);
    see_readable_bytes(end);
}

CASE_FOR_EACH(data_then_close, NO_LEAKS, sizes)
{
    put(far, each->value);
    hang_up(far);
    await_events(near, POLLRDHUP);
    look(near);
    take_to_the_end(near);
    receive_blocking(near);
    look(near);
    see_socket_error(near);
}

CASE(the_connector_closes_first, NO_LEAKS)
{
    put(near, 1000);
    hang_up(near);
    take_to_the_end(far);
}

CASE(a_flood_then_close, NO_LEAKS | THREADED)
{
    struct task *reader = start(near, take_to_the_end);

    flood(far);
    hang_up(far);
    finish(reader);
}

CASE(close_after_reading_everything_is_no_reset, NO_LEAKS)
{
    put(near, 5000);
    take_unread(far);
    hang_up(far);
    take_to_the_end(near);
    stay_quiet();
    look(near);
    see_socket_error(near);
}

static void look_by_receiving(struct end *end)
{
    try_receive(end, MSG_DONTWAIT | MSG_PEEK);
}

static const struct named_action stale_checks[] = {{"recv", look_by_receiving},
                                                   {"poll", see_events}};

/* A pool checks an idle connection just before it uses it. Between hosts a FIN takes its time. */
CASE_FOR_EACH(a_finished_close_shows_at_once, NO_LEAKS, stale_checks)
{
    for (int round = 0; round < 20; round++) {
        hang_up(far);
        if (surroundings.transport >= SHUNT_PATH_VERBS)
            MUST(poll(&(struct pollfd){near->fd, POLLRDHUP, 0}, 1, LONG_WAIT_MS));
        each->act(near);
        hang_up(near);
        connect_accelerated(near);
    }
}

CASE(close_wakes_a_blocked_reader, NO_LEAKS | THREADED)
{
    struct task *reader = blocked(start(near, receive_blocking));

    hang_up(far);
    finish(reader);
}

static const struct named_value orders[] = {{"connector_first", true}, {"acceptor_first", false}};

CASE_FOR_EACH(half_close, NO_LEAKS, orders)
{
    struct end *first = each->value ? near : far;
    struct end *second = first->peer;

    put(first, 1000);
    deliver(second, 500);
    shut(first, SHUT_WR);
    await_events(second, POLLRDHUP);
    look(first);
    look(second);
    take_to_the_end(second);
    put(second, 30000);
    shut(second, SHUT_WR);
    await_events(first, POLLRDHUP);
    look(first);
    take_to_the_end(first);
    look(first);
    look(second);
}

CASE(a_flood_follows_a_half_close, NO_LEAKS | THREADED)
{
    shut(near, SHUT_WR);
    struct task *reader = start(near, take_to_the_end);
    take_to_the_end(far);
    flood(far);
    hang_up(far);
    finish(reader);
}

CASE(shut_rd_ends_reading_but_drops_nothing, NO_LEAKS)
{
    deliver(far, 100);
    shut(near, SHUT_RD);
    look(near);
    receive_blocking(near);
    receive_blocking(near);
    deliver(far, 200);
    receive_blocking(near);
    deliver(near, 300);
    look(far);
    take_unread(far);
}

CASE(shut_rdwr_keeps_unread_data, NO_LEAKS)
{
    deliver(far, 100);
    put(near, 200);
    shut(near, SHUT_RDWR);
    look(near);
    take_to_the_end(far);
    stay_quiet();
    look(far);
    take_to_the_end(near);
}

CASE(data_after_shut_rdwr_resets, NO_LEAKS)
{
    shut(near, SHUT_RDWR);
    await_events(far, POLLRDHUP);
    try_send(far, 0);
    await_events(far, RESET_EVENTS);
    await_events(near, RESET_EVENTS);
    see_socket_error(far);
    see_socket_error(near);
}

CASE(shutdown_can_be_repeated_until_the_end, NO_LEAKS)
{
    shut(near, SHUT_WR);
    shut(near, SHUT_WR);
    take_to_the_end(far);
    hang_up(far);
    take_to_the_end(near);
    await_state(near, TCP_CLOSE);
    shut(near, SHUT_WR);
}

CASE(a_bad_shutdown_changes_nothing, STAYS_FAST)
{
    SEE(shutdown(near->fd, 7));
}

CASE(no_call_sends_after_shutdown, NO_LEAKS)
{
    put(near, 100);
    shut(near, SHUT_WR);
    for (size_t i = 0; i < COUNT(send_calls); i++) {
        note("%s", send_calls[i].name);
        SENT(near, send_calls[i].call(near->fd, outgoing(near), 10, 0));
        SENT(near, send_calls[i].call(near->fd, outgoing(near), 10, MSG_NOSIGNAL));
    }
    take_to_the_end(far);
}

CASE(every_call_receives_the_end, NO_LEAKS)
{
    char bytes[16];

    put(far, COUNT(receive_calls));
    hang_up(far);
    for (size_t i = 0; i < 2 * COUNT(receive_calls); i++)
        RECEIVED(near, bytes, receive_calls[i % COUNT(receive_calls)].call(near->fd, bytes, 1, 0));
}

static void shut_writing(struct end *end)
{
    shut(end, SHUT_WR);
}

static void linger_and_close(struct end *end)
{
    set_linger(end, 1);
    hang_up(end);
}

static const struct named_action orderly[] = {
    {"close", hang_up}, {"shutdown", shut_writing}, {"linger", linger_and_close}};

CASE_FOR_EACH(a_full_window_is_delivered, NO_LEAKS, orderly)
{
    fill(far);
    each->act(far);
    take_to_the_end(near);
}

CASE(timed_linger_ends_in_order, NO_LEAKS)
{
    put(far, 30000);
    linger_and_close(far);
    take_to_the_end(near);
    see_socket_error(near);
}

CASE(a_lingering_close_frees_its_number_first, NO_LEAKS | THREADED)
{
    int number = near->fd;
    char text[8];

    put(near, 500 * KIB);
    set_linger(near, LONG_WAIT_MS / 1000);
    struct task *closer = start(near, hang_up);
    AWAIT(fcntl(number, F_GETFD) < 0);
    int file = file_holding("a file", 6);
    SEE(read(file, text, sizeof text));
    close(file);
    take_to_the_end(far);
    finish(closer);
}

static long sleeps_so_far(void)
{
    struct rusage usage;

    MUST(getrusage(RUSAGE_SELF, &usage));
    return usage.ru_nvcsw;
}

static void await_the_end(struct end *end)
{
    await_events(end, POLLRDHUP);
}

static void ask_for_timestamps(struct end *end)
{
    set_option(end->fd, SOL_SOCKET, SO_TIMESTAMP, 1);
}

CASE(threads_sleep_while_a_hand_back_is_unanswered, TWO_PROCESSES)
{
    struct task *waiter = blocked(start(near, await_the_end));

    deliver(far, 1); /* which only the peer can put on TCP */
    puppet_stop();
    long before = sleeps_so_far();
    struct task *asker = start(near, ask_for_timestamps);
    sleep_us(300000);
    long sleeps = sleeps_so_far() - before;
    puppet_continue();
    finish(asker);
    hang_up(far);
    finish(waiter);
    REQUIRE(sleeps < 500);
}

CASE(shutdown_needs_no_answer_from_the_peer, TWO_PROCESSES)
{
    puppet_stop();
    shut(near, SHUT_RDWR);
    try_send(near, 0);
    puppet_continue();
    take_to_the_end(far);
}

CASE(both_shut_down_with_full_windows, NO_LEAKS)
{
    fill(near);
    fill(far);
    shut_writing(near);
    shut_writing(far);
    take_to_the_end(near);
    take_to_the_end(far);
}

static void say_goodbye(struct end *end)
{
    meet();
    put(end, 2000);
    shut_writing(end);
    take_to_the_end(end);
    hang_up(end);
}

static void close_together(struct end *end)
{
    meet();
    hang_up(end);
}

static void send_and_close_together(struct end *end)
{
    put(end, 2000);
    close_together(end);
}

static const struct named_action farewells[] = {
    {"shutdown", say_goodbye}, {"close", close_together}, {"unread", send_and_close_together}};

CASE_FOR_EACH(both_end_at_once, NO_LEAKS | THREADED, farewells)
{
    for (int round = 0; round < 8; round++) {
        if (round > 0)
            connect_accelerated(near);
        struct task *other = start(far, each->act);
        each->act(near);
        finish(other);
    }
}

/* An upgrade cannot be single-stepped from outside, so the close sweeps across its duration. */
static void close_during_upgrade(struct end *closer, long delay_us)
{
    connect_ends(near);
    put(closer, 100);
    sleep_us(delay_us);
    put(closer, 200);
    hang_up(closer);
    take_to_the_end(closer->peer);
    hang_up(closer->peer);
}

static const struct named_value delays[] = {
    {"at_once", 0}, {"after_300_us", 300}, {"after_1_ms", 1000}, {"after_3_ms", 3000}};

CASE_FOR_EACH(close_during_the_first_upgrade, UNCONNECTED | NO_LEAKS | THREADED, delays)
{
    long stretch = (long)surroundings.slowness * surroundings.slowness;

    close_during_upgrade(far, each->value * stretch);
    connect_accelerated(near);
}

CASE_FOR_EACH(close_at_each_step_of_an_upgrade, NO_LEAKS | THREADED, orders)
{
    enum { STEPS = 24 };

    hang_up(near);
    hang_up(far);
    long began = now_us();
    connect_accelerated(near);
    long duration = now_us() - began;
    hang_up(near);
    hang_up(far);
    for (long step = 0; step < STEPS; step++)
        close_during_upgrade(each->value ? near : far, duration * step * step / STEPS / STEPS);
    connect_accelerated(near);
}

CASE(close_before_accept, UNCONNECTED | NO_LEAKS)
{
    start_listening(far);
    open_socket(near);
    dial(near);
    put(near, 100);
    hang_up(near);
    pick_up(far);
    take_to_the_end(far);
    hang_up(far);
    connect_accelerated(near);
}

CASE(many_connections_leave_nothing, NO_LEAKS)
{
    for (int round = 0; round < 30; round++) {
        struct end *closer = round % 2 ? near : far;

        put(closer, 20000);
        hang_up(closer);
        take_to_the_end(closer->peer);
        hang_up(closer->peer);
        connect_accelerated(round % 3 ? near : far);
    }
}
