/* Endings that are errors: unread data, SO_LINGER 0, and writing to a peer that has gone. */
#include "rig/rig.h"

static void close_with_unread_data(struct end *end)
{
    deliver(end->peer, 100);
    hang_up(end);
}

static void close_with_one_byte_unread(struct end *end)
{
    deliver(end->peer, 100);
    take(end, 99);
    hang_up(end);
}

static const struct named_action causes[] = {
    {"unread_data", close_with_unread_data},
    {"one_byte_unread", close_with_one_byte_unread},
    {"linger_zero", reset},
};

CASE_FOR_EACH(a_reader_gets_the_error_once, NO_LEAKS, causes)
{
    each->act(far);
    await_events(near, RESET_EVENTS);
    see_events(near);
    receive_blocking(near);
    receive_blocking(near);
    see_events(near);
    try_send(near, 0);
}

CASE_FOR_EACH(a_writer_gets_the_error_once, NO_LEAKS, causes)
{
    each->act(far);
    await_events(near, RESET_EVENTS);
    try_send(near, 0);
    try_send(near, 0);
    try_send(near, MSG_NOSIGNAL);
    receive_blocking(near);
}

CASE_FOR_EACH(so_error_takes_the_error, NO_LEAKS, causes)
{
    each->act(far);
    await_events(near, RESET_EVENTS);
    see_socket_error(near);
    see_socket_error(near);
    see_events(near);
    receive_blocking(near);
    shut(near, SHUT_RDWR);
    SEE(getpeername(near->fd, &(struct sockaddr){0}, &(socklen_t){sizeof(struct sockaddr)}));
}

CASE_FOR_EACH(data_that_had_arrived_comes_first, NO_LEAKS, causes)
{
    deliver(far, 5000);
    each->act(far);
    await_events(near, RESET_EVENTS);
    see_readable_bytes(near);
    take_to_the_end(near);
    receive_blocking(near);
}

static void reply_and_close(struct end *end, long size)
{
    set_option(end->fd, IPPROTO_TCP, TCP_NODELAY, 1);
    put(end, size);
    hang_up(end);
}

/* The larger ones need a window that has yet to grow. */
static const struct named_value replies[] = {{"small", 100}, {"medium", 8000}, {"large", 30000}};

CASE_FOR_EACH(a_reply_comes_before_the_reset, NO_LEAKS, replies)
{
    for (int round = 0; round < 4; round++) {
        if (round % 2)
            set_linger(far, 0);
        else
            deliver(near, 100);
        at_with(far, reply_and_close, each->value);
        take_to_the_end(near);
        hang_up(near);
        connect_accelerated(near);
    }
}

CASE_FOR_EACH(a_blocked_reader_is_woken, NO_LEAKS | THREADED, causes)
{
    struct task *reader = blocked(start(near, receive_blocking));

    each->act(far);
    finish(reader);
}

CASE(a_blocked_writer_is_woken, NO_LEAKS | THREADED)
{
    struct task *writer = blocked(start(near, send_until_error));

    await_events(far, POLLIN);
    hang_up(far);
    finish(writer);
    try_send(near, 0);
}

static const struct named_value send_flags[] = {{"sigpipe", 0}, {"nosignal", MSG_NOSIGNAL}};

CASE_FOR_EACH(writing_to_a_closed_peer, NO_LEAKS, send_flags)
{
    hang_up(far);
    await_events(near, POLLRDHUP);
    try_send(near, each->value);
    await_events(near, RESET_EVENTS);
    see_events(near);
    try_send(near, each->value);
    try_send(near, each->value);
    receive_blocking(near);
    see_socket_error(near);
}

/* The reset may overtake the FIN or not, so which of the two errors comes first is open. */
CASE(a_writer_that_never_looks_is_stopped, NO_LEAKS)
{
    hang_up(far);
    AWAIT(send(near->fd, outgoing(near), 100, MSG_NOSIGNAL) < 0);
    REQUIRE(errno == EPIPE || errno == ECONNRESET);
    try_send(near, 0);
}

static void write_with_default_sigpipe(struct end *end)
{
    signal(SIGPIPE, SIG_DFL);
    try_send(end, 0);
    _exit(0);
}

CASE(sigpipe_kills_by_default, TWO_PROCESSES)
{
    reset(near);
    receive_blocking(far);
    puppet_perish(write_with_default_sigpipe);
}

CASE(a_reset_follows_a_half_close, NO_LEAKS)
{
    put(far, 100);
    shut(far, SHUT_WR);
    await_events(near, POLLRDHUP);
    close_with_unread_data(far);
    await_events(near, RESET_EVENTS);
    take_to_the_end(near);
    see_socket_error(near);
}

CASE(linger_zero_with_a_full_window, NO_LEAKS)
{
    fill(far);
    reset(far);
    take_what_is_left(near);
}

CASE(close_with_both_windows_full, NO_LEAKS)
{
    fill(near);
    fill(far);
    hang_up(far);
    await_events(near, RESET_EVENTS);
    take_what_is_left(near);
}

CASE(a_reader_that_closes_frees_a_closed_writer, NO_LEAKS)
{
    fill(far);
    hang_up(far);
    take(near, 100);
    hang_up(near);
}

CASE(linger_zero_can_be_withdrawn, NO_LEAKS)
{
    set_linger(near, 0);
    MUST(setsockopt(near->fd, SOL_SOCKET, SO_LINGER, &(struct linger){0}, sizeof(struct linger)));
    put(near, 100);
    hang_up(near);
    take_to_the_end(far);
}
