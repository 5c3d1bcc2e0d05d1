/* The dup family, and descriptor numbers that change their meaning. */
#include "rig/rig.h"

CASE_FOR_EACH(share_one_stream, STAYS_FAST | NO_LEAKS, dup_calls)
{
    int original = near->fd;
    int copy = (int)SEE(each->call(original));

    SEE(fcntl(copy, F_GETFD));
    deliver(far, 1000);
    for (int i = 0; i < 4; i++) {
        near->fd = i % 2 ? copy : original;
        take(near, 100);
        put(near, 100);
        see_readable_bytes(near);
    }
    SEE(close(original));
    SEE(read(original, &(char){0}, 1));
    take_unread(far);
    see_events(far);
}

CASE(share_the_blocking_mode, STAYS_FAST)
{
    MUST(fcntl(MUST(dup(near->fd)), F_SETFL, O_NONBLOCK));
    receive_blocking(near);
}

CASE(one_made_before_connect_is_accelerated_too, UNCONNECTED | STAYS_FAST | NO_LEAKS)
{
    start_listening(far);
    open_socket(near);
    int copy = MUST(dup(near->fd));
    dial(near);
    pick_up(far);
    prove_accelerated();
    deliver(far, 100);
    hang_up(near);
    near->fd = copy;
    take_unread(near);
}

CASE(only_the_last_close_ends_the_connection, NO_LEAKS)
{
    int copy = MUST(dup(near->fd));

    put(near, 100);
    hang_up(near);
    take_unread(far);
    stay_quiet();
    see_events(far);
    near->fd = copy;
    put(near, 100);
    hang_up(near);
    take_to_the_end(far);
}

CASE(shutdown_reaches_them_all, PLAIN)
{
    put(near, 100);
    SEE(shutdown(MUST(dup(near->fd)), SHUT_WR));
    try_send(near, 0);
    take_to_the_end(far);
}

CASE(dup2_over_a_socket_closes_it, NO_LEAKS)
{
    char bytes[16];

    put(near, 1000);
    SEE(dup2(file_holding("a file", 6), near->fd));
    PEEKED(near, bytes, read(near->fd, bytes, sizeof bytes));
    take_to_the_end(far);
}

CASE(a_failed_or_idle_dup2_changes_nothing, STAYS_FAST)
{
    deliver(far, 100);
    SEE(dup2(near->fd, near->fd));
    SEE(dup3(near->fd, near->fd, 0));
    SEE(dup2(999, near->fd));
    SEE(dup3(STDIN_FILENO, near->fd, -1));
    SEE(dup2(near->fd, -1));
    SEE(dup2(MUST(dup(near->fd)), near->fd));
}

CASE(a_closed_number_is_free_at_once, NO_LEAKS)
{
    char bytes[16];
    int number = near->fd;

    put(near, 1000);
    hang_up(near);
    SEE(write(number, "x", 1));
    SEE(close(number));
    SEE(fcntl(file_holding("a file", 6), F_DUPFD, number));
    PEEKED(near, bytes, read(number, bytes, sizeof bytes));
    take_to_the_end(far);
}

CASE(a_high_number_works, STAYS_FAST | NO_LEAKS)
{
    int copy = MUST(fcntl(near->fd, F_DUPFD, descriptor_limit() - 1));

    hang_up(near);
    near->fd = copy;
    converse();
}

/* The service thread may hold one for a moment, so only those that stay open count. */
CASE(the_low_numbers_are_left_to_the_program, PLAIN)
{
    uint64_t always_open = UINT64_MAX;

    for (int look = 0; look < 10; look++, stay_quiet())
        for (int fd = 0; fd < 64; fd++)
            if (fcntl(fd, F_GETFD) < 0)
                always_open &= ~(UINT64_C(1) << fd);
    note("%d are open", __builtin_popcountll(always_open));
}
