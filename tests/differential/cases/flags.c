/* The flags of send and recv. */
#include "rig/rig.h"

static char bytes[64 * KIB];

CASE(peek_consumes_nothing, STAYS_FAST)
{
    for (size_t i = 0; i < COUNT(receive_calls); i++) {
        const struct transfer_call *each = &receive_calls[i];

        if (!each->takes_flags)
            continue;
        PEEKED(near, bytes, each->call(near->fd, bytes, 10, MSG_PEEK | MSG_DONTWAIT));
        deliver(far, 300);
        deliver(far, 30000);
        PEEKED(near, bytes, each->call(near->fd, bytes, 10, MSG_PEEK));
        RECEIVED(near, bytes, each->call(near->fd, bytes, 5, 0));
        PEEKED(near, bytes, each->call(near->fd, bytes, sizeof bytes, MSG_PEEK));
        see_readable_bytes(near);
        take_unread(near);
    }
}

static void peek_blocking(struct end *end)
{
    if (!delegated(end, peek_blocking))
        PEEKED(end, bytes, recv(end->fd, bytes, sizeof bytes, MSG_PEEK));
}

CASE(peek_blocks_until_data_comes, STAYS_FAST | THREADED)
{
    struct task *reader = blocked(start(near, peek_blocking));

    put(far, 1);
    finish(reader);
    see_readable_bytes(near);
}

CASE(peek_sees_data_and_then_the_end, PLAIN)
{
    put(far, 100);
    shut(far, SHUT_WR);
    await_events(near, POLLRDHUP);
    peek_blocking(near);
    PEEKED(near, bytes, recv(near->fd, bytes, 500, MSG_PEEK | MSG_WAITALL));
    take_unread(near);
    peek_blocking(near);
}

static void receive_all_1000(struct end *end)
{
    RECEIVED(end, bytes, recv(end->fd, bytes, 1000, MSG_WAITALL));
}

static void peek_all_1000(struct end *end)
{
    PEEKED(end, bytes, recv(end->fd, bytes, 1000, MSG_WAITALL | MSG_PEEK));
}

static const struct named_action whole_receives[] = {
    {"reading", receive_all_1000},
    {"peeking", peek_all_1000},
};

CASE_FOR_EACH(waitall_gathers_pieces, STAYS_FAST | THREADED, whole_receives)
{
    deliver(far, 300);
    struct task *reader = blocked(start(near, each->act));
    put(far, 300);
    blocked(reader);
    put(far, 600);
    finish(reader);
    await_arrival(near);
    see_readable_bytes(near);
}

CASE(waitall_takes_more_than_any_buffer, STAYS_FAST | THREADED)
{
    char *whole = malloc(FLOOD_SIZE);
    struct task *writer = start(far, flood);

    RECEIVED(near, whole, recv(near->fd, whole, FLOOD_SIZE, MSG_WAITALL));
    finish(writer);
    free(whole);
}

static const struct named_action endings[] = {{"close", hang_up}, {"reset", reset}};

CASE_FOR_EACH(waitall_is_cut_short, THREADED, endings)
{
    deliver(far, 300);
    struct task *reader = blocked(start(near, receive_all_1000));
    each->act(far);
    finish(reader);
    receive_all_1000(near);
}

CASE(waitall_yields_to_nonblocking, STAYS_FAST)
{
    deliver(far, 300);
    RECEIVED(near, bytes, recv(near->fd, bytes, 1000, MSG_WAITALL | MSG_DONTWAIT));
    set_nonblocking(near, true);
    receive_all_1000(near);
    deliver(far, 300);
    receive_all_1000(near);
}

CASE(dontwait_lasts_for_one_call, STAYS_FAST | THREADED)
{
    try_receive(near, MSG_DONTWAIT);
    struct task *reader = blocked(start(near, receive_blocking));
    try_receive(near, MSG_DONTWAIT);
    put(far, 1);
    finish(reader);
}

static void discard(size_t size, char *buffer, int flags)
{
    long result = SEE(recv(near->fd, buffer, size, MSG_TRUNC | flags));

    if (result > 0 && !(flags & MSG_PEEK))
        near->received += result;
    see_readable_bytes(near);
}

CASE(trunc_discards_without_copying, STAYS_FAST)
{
    deliver(far, 20000);
    discard(100, bytes, 0);
    note("the buffer has checksum %08x", checksum(bytes, 100));
    discard(9000, NULL, 0);
    discard(100, NULL, MSG_PEEK);
    take(near, 50);
    discard(sizeof bytes, NULL, 0);
    discard(sizeof bytes, NULL, MSG_DONTWAIT);
}

CASE(more_is_flushed_by_the_next_send, STAYS_FAST)
{
    try_send(near, MSG_MORE);
    try_send(near, MSG_MORE);
    try_send(near, MSG_EOR);
    take_unread(far);
}

CASE(more_is_flushed_by_close, PLAIN)
{
    try_send(near, MSG_MORE);
    hang_up(near);
    take_to_the_end(far);
}

CASE(zero_lengths_move_nothing, STAYS_FAST)
{
    SEE(read(near->fd, bytes, 0));
    SEE(recv(near->fd, bytes, 0, MSG_DONTWAIT));
    SEE(write(near->fd, NULL, 0));
    SEE(send(near->fd, NULL, 0, 0));
    SEE(sendmsg(near->fd, &(struct msghdr){0}, 0));
    stay_quiet();
    see_events(far);
    deliver(far, 10);
    SEE(recv(near->fd, NULL, 0, 0));
    SEE(recvmsg(near->fd, &(struct msghdr){0}, 0));
    see_readable_bytes(near);
}

static void receive_nothing(struct end *end)
{
    SEE(recv(end->fd, bytes, 0, 0));
}

CASE(a_zero_length_recv_waits_for_data, STAYS_FAST | THREADED)
{
    struct task *reader = blocked(start(near, receive_nothing));

    put(far, 1);
    finish(reader);
}

CASE(a_zero_length_send_fails_after_shutdown, PLAIN)
{
    shut(near, SHUT_WR);
    SENT(near, send(near->fd, bytes, 0, 0));
    SENT(near, write(near->fd, bytes, 0));
}

CASE(the_error_queue_and_urgent_data_are_empty, PLAIN)
{
    deliver(far, 10);
    try_receive(near, MSG_ERRQUEUE);
    try_receive(near, MSG_OOB);
    take_unread(near);
}

CASE(a_peek_into_many_parts_returns_across_the_upgrade, UNCONNECTED)
{
    struct iovec parts[64];
    char text[2 * COUNT(parts)];

    for (size_t i = 0; i < COUNT(parts); i++)
        parts[i] = (struct iovec){text + 2 * i, 2};
    start_listening(near);
    open_socket(far);
    dial(far);
    put(far, 100);
    pick_up(near);
    await_upgrade(far);
    await_upgrade(near);
    SEE(recvmsg(near->fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT(parts)},
                MSG_PEEK) > 0);
    prove_accelerated();
}
