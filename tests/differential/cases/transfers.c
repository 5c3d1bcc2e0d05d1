/* Every call that moves bytes, in both modes and at the sizes where paths change. */
#include <limits.h>
#include <sys/uio.h>

#include "rig/rig.h"

static char bytes[64 * KIB];

CASE_FOR_EACH(sends, STAYS_FAST, send_calls)
{
    static const size_t sizes[] = {1, 2, 63, 257, 4096, 30000};

    for (size_t i = 0; i < COUNT(sizes); i++) {
        SENT(near, each->call(near->fd, outgoing(near), sizes[i], 0));
        take_unread(far);
    }
    SENT(near, each->call(near->fd, outgoing(near), 0, 0));
    see_events(far);

    struct task *reader = start(far, take_flood);
    for (long left = FLOOD_SIZE, size; left > 0; left -= size) {
        size = MUST(each->call(near->fd, outgoing(near), left, 0));
        near->sent += size;
    }
    finish(reader);
}

CASE_FOR_EACH(receives, STAYS_FAST, receive_calls)
{
    deliver(far, 30000);
    RECEIVED(near, bytes, each->call(near->fd, bytes, 1, 0));
    RECEIVED(near, bytes, each->call(near->fd, bytes, 4097, 0));
    RECEIVED(near, bytes, each->call(near->fd, bytes, 0, 0));
    deliver(far, 7);
    RECEIVED(near, bytes, each->call(near->fd, bytes, sizeof bytes, 0));

    set_nonblocking(near, true);
    RECEIVED(near, bytes, each->call(near->fd, bytes, sizeof bytes, 0));
    set_nonblocking(near, false);

    struct task *writer = start(far, flood);
    for (long left = FLOOD_SIZE, size; left > 0; left -= size) {
        size = MUST(each->call(near->fd, bytes, sizeof bytes, 0));
        REQUIRE(size > 0);
        accept_incoming(near, bytes, size);
    }
    finish(writer);
}

CASE(sent_bytes_are_readable_at_once_on_shm, STAYS_FAST)
{
    for (long size = 1; size < 20000; size *= 3) {
        put(far, size);
        if (expected_path() != SHUNT_PATH_SHM)
            await_arrival(near);
        try_receive(near, MSG_DONTWAIT);
    }
}

CASE(a_send_wakes_a_blocked_reader, STAYS_FAST | THREADED)
{
    for (int i = 0; i < 3; i++) {
        struct task *reader = blocked(start(near, receive_blocking));

        put(far, 1);
        finish(reader);
    }
}

CASE(a_read_wakes_a_blocked_writer, THREADED)
{
    struct task *writer = blocked(start(near, flood));

    take_flood(far);
    finish(writer);
}

static void put_768_kib(struct end *end)
{
    put(end, 768 * KIB);
}

CASE(both_write_768_kib_before_reading, PLAIN)
{
    put_768_kib(near);
    put_768_kib(far);
    take_unread(near);
    take_unread(far);
}

CASE(both_write_768_kib_at_once, THREADED)
{
    struct task *other = start(far, put_768_kib);

    put_768_kib(near);
    finish(other);
    take_unread(near);
    take_unread(far);
}

CASE(floods_cross, STAYS_FAST | THREADED)
{
    struct task *tasks[] = {start(near, take_flood), start(far, take_flood), start(near, flood),
                            start(far, flood)};

    for (size_t i = 0; i < COUNT(tasks); i++)
        finish(tasks[i]);
}

CASE_FOR_EACH(a_nonblocking_write_is_partial, PLAIN, send_calls)
{
    set_nonblocking(near, true);
    long size = MUST(each->call(near->fd, outgoing(near), FLOOD_SIZE, 0));
    near->sent += size;
    note("the count is partial: %d", size > 0 && size < FLOOD_SIZE);
    while ((size = each->call(near->fd, outgoing(near), 50000, 0)) > 0)
        near->sent += size;
    see("the last of many calls", size);
    take_unread(far);
    await_events(near, POLLOUT);
    converse();
}

CASE(vectors_at_their_limits, STAYS_FAST)
{
    static struct iovec pieces[IOV_MAX + 1];
    volatile int negative = -1;

    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i] = (struct iovec){outgoing(near) + 3 * i, 3};
    SENT(near, writev(near->fd, pieces, IOV_MAX + 1));
    SENT(near,
         sendmsg(near->fd, &(struct msghdr){.msg_iov = pieces, .msg_iovlen = IOV_MAX + 1}, 0));
    SENT(near, writev(near->fd, pieces, negative));
    SENT(near, writev(near->fd, pieces, 0));
    SENT(near, writev(near->fd, pieces, IOV_MAX));
    SENT(near, writev(near->fd, (struct iovec[]){{bytes, 1}, {bytes, SIZE_MAX}}, 2));
    take_unread(far);

    deliver(far, 5000);
    for (size_t i = 0; i < COUNT(pieces); i++)
        pieces[i] = (struct iovec){bytes + 3 * i, 3};
    RECEIVED(near, bytes, readv(near->fd, pieces, IOV_MAX + 1));
    RECEIVED(near, bytes, readv(near->fd, pieces, negative));
    RECEIVED(near, bytes, readv(near->fd, pieces, 0));
    RECEIVED(near, bytes, readv(near->fd, pieces, IOV_MAX));
}

CASE(a_socket_has_no_position, STAYS_FAST)
{
    struct iovec piece = {bytes, 10};

    deliver(far, 100);
    SEE(pread(near->fd, bytes, 10, 0));
    SEE(pwrite(near->fd, bytes, 10, 0));
    SEE(preadv2(near->fd, &piece, 1, 0, 0));
    SEE(pwritev2(near->fd, &piece, 1, 0, 0));
    SEE(lseek(near->fd, 0, SEEK_CUR));
}

CASE(rwf_nowait_does_not_block, PLAIN)
{
    struct iovec piece = {bytes, 10};

    RECEIVED(near, bytes, preadv2(near->fd, &piece, 1, -1, RWF_NOWAIT));
    deliver(far, 100);
    RECEIVED(near, bytes, preadv2(near->fd, &piece, 1, -1, RWF_NOWAIT));
    take_unread(near);
}

CASE(a_newer_rwf_flag_misses_no_bytes, PLAIN)
{
    enum { NO_APPEND = 0x20 };
    struct iovec piece = {bytes, 10};

    deliver(far, 100);
    RECEIVED(near, bytes, preadv2(near->fd, &piece, 1, -1, NO_APPEND));
    take_unread(near);
}

enum { MESSAGES = 4, MESSAGE_SIZE = 100 };

static struct mmsghdr *messages_over(char *buffer)
{
    static struct iovec pieces[MESSAGES];
    static struct mmsghdr messages[MESSAGES];

    for (size_t i = 0; i < MESSAGES; i++) {
        pieces[i] = (struct iovec){buffer + i * MESSAGE_SIZE, MESSAGE_SIZE};
        messages[i] = (struct mmsghdr){{.msg_iov = &pieces[i], .msg_iovlen = 1}, 0};
    }
    return messages;
}

static size_t see_lengths(const struct mmsghdr *messages, long count)
{
    size_t total = 0;

    for (long i = 0; i < count; i++) {
        note("message %ld has %u bytes", i, messages[i].msg_len);
        total += messages[i].msg_len;
    }
    return total;
}

CASE(sendmmsg_sends_every_message, STAYS_FAST)
{
    struct mmsghdr *messages = messages_over(outgoing(near));

    SEE(sendmmsg(near->fd, messages, 0, 0));
    near->sent += see_lengths(messages, SEE(sendmmsg(near->fd, messages, MESSAGES, 0)));
    take_unread(far);
}

CASE(recvmmsg_stops_where_the_data_does, STAYS_FAST)
{
    static const int flags[] = {MSG_DONTWAIT, MSG_WAITFORONE};
    struct mmsghdr *messages = messages_over(bytes);

    for (size_t i = 0; i < COUNT(flags); i++) {
        deliver(far, 250);
        long count = SEE(recvmmsg(near->fd, messages, MESSAGES, flags[i], NULL));
        accept_incoming(near, bytes, see_lengths(messages, count));
    }
    deliver(far, 450);
    long count = SEE(recvmmsg(near->fd, messages, MESSAGES, 0, &(struct timespec){.tv_sec = 100}));
    accept_incoming(near, bytes, see_lengths(messages, count));
}

CASE(addresses_are_ignored_and_not_returned, STAYS_FAST)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    char control[64];
    struct msghdr message = {.msg_name = &address,
                             .msg_namelen = sizeof address,
                             .msg_iov = &(struct iovec){bytes, 10},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control,
                             .msg_flags = -1};

    MUST(getsockname(near->fd, (struct sockaddr *)&address, &length));
    SENT(near, sendto(near->fd, outgoing(near), 10, 0, (struct sockaddr *)&address, length));
    deliver(far, 100);
    RECEIVED(near, bytes,
             recvfrom(near->fd, bytes, 10, MSG_NOSIGNAL, (struct sockaddr *)&address, &length));
    note("the address has %u bytes", length);
    RECEIVED(near, bytes, recvmsg(near->fd, &message, 0));
    note("name %u, control %zu, flags %#x", message.msg_namelen, message.msg_controllen,
         message.msg_flags);
}

CASE(success_leaves_errno_alone, STAYS_FAST)
{
    deliver(far, 10);
    errno = EDOM;
    SENT(near, write(near->fd, outgoing(near), 10));
    RECEIVED(near, bytes, read(near->fd, bytes, 10));
    SEE(poll(&(struct pollfd){near->fd, POLLIN, 0}, 1, 1));
    SEE(close(dup(near->fd)));
    note("errno is %s", error_name(errno));
}

/* On verbs they use up the peer's receives many times over, while no thread of its own looks. */
CASE(small_messages_to_a_busy_reader, STAYS_FAST)
{
    at(far, watch_by_epoll);
    for (int i = 0; i < 3000 / surroundings.slowness; i++) {
        REQUIRE(write(near->fd, outgoing(near), 1) == 1);
        near->sent++;
        sleep_us(200);
    }
    at(far, stop_watching);
    take_unread(far);
}
