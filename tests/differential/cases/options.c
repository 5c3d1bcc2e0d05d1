/* Socket options and ioctls that bear on the data. */
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include "rig/rig.h"
#include "util/newer.h"

static char bytes[64 * KIB];

CASE(fionread_counts_unread_bytes, STAYS_FAST)
{
    see_readable_bytes(near);
    deliver(far, 1);
    deliver(far, 30000);
    see_readable_bytes(near);
    see_readable_bytes(far);
    take(near, 12345);
    see_readable_bytes(near);
    take_unread(near);
    see_readable_bytes(near);
}

static int queued(int request)
{
    int size;

    MUST(ioctl(near->fd, request, &size));
    return size;
}

static const struct named_value queues[] = {{"SIOCOUTQ", SIOCOUTQ}, {"SIOCOUTQNSD", SIOCOUTQNSD}};

CASE_FOR_EACH(the_send_queue_empties_before_the_peer_reads, STAYS_FAST, queues)
{
    deliver(near, 5000);
    AWAIT(queued(each->value) == 0);
    see_readable_bytes(far);
}

CASE(every_sent_byte_is_in_one_of_the_two_queues, PLAIN)
{
    fill(near);
    note("the send queue is within what is unread: %d", (uint64_t)queued(SIOCOUTQ) <= unread(far));
    AWAIT(queued(SIOCOUTQ) + readable_bytes(far) == unread(far));
    take_unread(far);
    AWAIT(queued(SIOCOUTQ) == 0);
}

CASE(uncorking_flushes, STAYS_FAST)
{
    set_option(near->fd, IPPROTO_TCP, TCP_CORK, true);
    put(near, 10);
    put(near, 20);
    see_option(near->fd, IPPROTO_TCP, TCP_CORK);
    set_option(near->fd, IPPROTO_TCP, TCP_CORK, false);
    take_unread(far);
}

CASE(a_cork_does_not_hold_for_ever, STAYS_FAST)
{
    set_option(near->fd, IPPROTO_TCP, TCP_CORK, true);
    put(near, 10);
    take_unread(far);
}

CASE(shutdown_flushes_a_cork, PLAIN)
{
    set_option(near->fd, IPPROTO_TCP, TCP_CORK, true);
    put(near, 10);
    shut(near, SHUT_WR);
    take_to_the_end(far);
}

CASE(rcvlowat_delays_readiness, THREADED)
{
    deliver(far, 50);
    set_option(near->fd, SOL_SOCKET, SO_RCVLOWAT, 100);
    see_events(near);
    deliver(far, 50);
    see_events(near);
    take_unread(near);

    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 10);
    blocked(reader);
    put(far, 90);
    finish(reader);
}

CASE(rcvlowat_of_one_changes_nothing, STAYS_FAST)
{
    set_option(near->fd, SOL_SOCKET, SO_RCVLOWAT, 1);
    deliver(far, 1);
    see_events(near);
}

static void see_inq(size_t size, size_t room)
{
    _Alignas(struct cmsghdr) char control[64] = "";
    struct msghdr message = {.msg_iov = &(struct iovec){bytes, size},
                             .msg_iovlen = 1,
                             .msg_control = room ? control : NULL,
                             .msg_controllen = room};
    const struct cmsghdr *header = (void *)control;
    int left = 0;

    RECEIVED(near, bytes, recvmsg(near->fd, &message, 0));
    memcpy(&left, CMSG_DATA(header), sizeof left);
    note("%zu bytes of control, flags %#x: length %zu, level %d, type %d, %d left",
         message.msg_controllen, (unsigned)message.msg_flags, header->cmsg_len, header->cmsg_level,
         header->cmsg_type, left);
}

CASE(inq_says_what_is_left, STAYS_FAST)
{
    static const size_t rooms[] = {64, 24, 20, 18, 16, 8, 0};

    set_option(near->fd, IPPROTO_TCP, TCP_INQ, true);
    deliver(far, 5000);
    for (size_t i = 0; i < COUNT(rooms); i++)
        see_inq(100, rooms[i]);
    see_inq(sizeof bytes, 64);
    set_option(near->fd, IPPROTO_TCP, TCP_INQ, false);
    deliver(far, 10);
    see_inq(10, 64);
}

CASE(inq_counts_an_ending, PLAIN)
{
    set_option(near->fd, IPPROTO_TCP, TCP_INQ, true);
    deliver(far, 200);
    shut(far, SHUT_WR);
    await_events(near, POLLRDHUP);
    for (int i = 0; i < 3; i++)
        see_inq(100, 64);
}

CASE(a_user_timeout_ends_the_wait_for_a_reader_that_has_stopped, PLAIN)
{
    set_option(near->fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 300);
    fill(near);
    await_events(near, POLLERR);
    see_socket_error(near);
}

CASE(peek_offset_advances, PLAIN)
{
    int offset = 0;

    deliver(far, 100);
    SEE(setsockopt(near->fd, SOL_SOCKET, SO_PEEK_OFF, &offset, sizeof offset));
    await_arrival(near);
    PEEKED(near, bytes, recv(near->fd, bytes, 10, MSG_PEEK));
    PEEKED(near, bytes, recv(near->fd, bytes, 10, MSG_PEEK));
    take_unread(near);
}

CASE(zerocopy_reports_its_completion, PLAIN)
{
    put(near, 100);
    set_option(near->fd, SOL_SOCKET, SO_ZEROCOPY, true);
    try_send(near, MSG_ZEROCOPY);
    take_unread(far);
    await_events(near, POLLERR);
    try_receive(near, MSG_ERRQUEUE);
}

/* The kernel starts a timeout from its last tick, which on a busy machine may be long past. */
static long last_tick_us(void)
{
    struct timespec tick;

    clock_gettime(CLOCK_MONOTONIC_COARSE, &tick);
    return tick.tv_sec * 1000000 + tick.tv_nsec / 1000;
}

/* A tick lasts up to 10 ms, and the first may be nearly over. */
static void see_whether_it_waited(long began)
{
    note("it waited for the timeout: %d", now_us() - began >= (quiet_ms() - 10) * 1000L);
}

CASE(a_receive_times_out, STAYS_FAST)
{
    set_timeout(near->fd, SO_RCVTIMEO, quiet_ms());
    for (size_t i = 0; i < COUNT(receive_calls); i++) {
        long began = last_tick_us();

        RECEIVED(near, bytes, receive_calls[i].call(near->fd, bytes, 10, 0));
        see_whether_it_waited(began);
    }
    deliver(far, 300);
    RECEIVED(near, bytes, recv(near->fd, bytes, 1000, MSG_WAITALL));
}

CASE(a_receive_timeout_can_be_lifted, STAYS_FAST | THREADED)
{
    static const long timeouts[] = {LONG_WAIT_MS, 0};

    for (size_t i = 0; i < COUNT(timeouts); i++) {
        set_timeout(near->fd, SO_RCVTIMEO, 1);
        receive_blocking(near);
        set_timeout(near->fd, SO_RCVTIMEO, timeouts[i]);
        struct task *reader = blocked(start(near, receive_blocking));
        put(far, 1);
        finish(reader);
    }
}

CASE(a_send_times_out, PLAIN)
{
    long began, size;

    set_timeout(near->fd, SO_SNDTIMEO, quiet_ms());
    size = MUST(send(near->fd, outgoing(near), FLOOD_SIZE, 0));
    note("the count is partial: %d", size < FLOOD_SIZE);
    do {
        near->sent += size;
        began = last_tick_us();
    } while ((size = send(near->fd, outgoing(near), FLOOD_SIZE, 0)) > 0);
    see("the last of many sends", size);
    see_whether_it_waited(began);
    take_unread(far);
}

CASE(an_accepted_socket_inherits_the_timeout, UNCONNECTED)
{
    start_listening(near);
    open_socket(far);
    set_timeout(near->listener, SO_RCVTIMEO, quiet_ms());
    dial(far);
    AWAIT(poll(&(struct pollfd){near->listener, POLLIN, 0}, 1, LONG_WAIT_MS) == 1);
    pick_up(near);
    prove_accelerated();
    receive_blocking(near);
}

/* The old and the new name of each option. */
static const struct {
    const char *name;
    int receiving, sending;
} timeout_names[] = {{"old", SO_RCVTIMEO, SO_SNDTIMEO}, {"new", SO_RCVTIMEO_NEW, SO_SNDTIMEO_NEW}};

CASE_FOR_EACH(a_negative_timeout_does_not_wait, THREADED, timeout_names)
{
    long size;

    set_timeout(near->fd, each->receiving, -1000);
    receive_blocking(near);
    SEE(setsockopt(near->fd, SOL_SOCKET, each->receiving, &(struct timeval){1, -1},
                   sizeof(struct timeval)));
    receive_blocking(near);
    set_timeout(near->fd, each->receiving, 0);
    set_timeout(near->fd, each->sending, -1000);

    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
    prove_still_accelerated();
    while ((size = send(near->fd, outgoing(near), FLOOD_SIZE, 0)) > 0)
        near->sent += size;
    see("the last of many sends", size);
    take_unread(far);
}

static void set_a_negative_timeout(struct end *end)
{
    set_timeout(end->fd, SO_RCVTIMEO, -1000);
}

static void set_a_short_timeout(struct end *end)
{
    set_timeout(end->fd, SO_RCVTIMEO, 1);
}

static const struct named_action timeout_changes[] = {{"short", set_a_short_timeout},
                                                      {"negative", set_a_negative_timeout}};

CASE_FOR_EACH(another_process_sets_the_timeout, PLAIN, timeout_changes)
{
    struct task *reader = blocked(start(near, receive_blocking));

    put(far, 1);
    finish(reader);
    finish(start_child(each->act));
    receive_blocking(near);
}

static void lift_the_timeout(struct end *end)
{
    set_timeout(end->fd, SO_RCVTIMEO, 0);
}

CASE(another_process_lifts_a_negative_timeout, PLAIN)
{
    set_a_negative_timeout(near);
    receive_blocking(near);
    finish(start_child(lift_the_timeout));

    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
}

CASE(an_accepted_socket_inherits_a_negative_timeout, PLAIN)
{
    hang_up(near);
    hang_up(far);
    start_listening(near);
    open_socket(far);
    set_timeout(near->listener, SO_RCVTIMEO, -1000);
    dial(far);
    AWAIT(poll(&(struct pollfd){near->listener, POLLIN, 0}, 1, LONG_WAIT_MS) == 1);
    pick_up(near);
    stay_quiet();
    receive_blocking(near);
}

CASE(fionbio_switches_the_mode, STAYS_FAST | THREADED)
{
    SEE(ioctl(near->fd, FIONBIO, &(int){true}));
    SEE(fcntl(near->fd, F_GETFL));
    receive_blocking(near);
    SEE(ioctl(near->fd, FIONBIO, &(int){false}));
    SEE(fcntl(near->fd, F_GETFL));
    struct task *reader = blocked(start(near, receive_blocking));
    put(far, 1);
    finish(reader);
}

static const struct {
    int level, name, value;
} settable[] = {
    {SOL_SOCKET, SO_KEEPALIVE, 1}, {IPPROTO_TCP, TCP_KEEPIDLE, 77},
    {IPPROTO_TCP, TCP_KEEPCNT, 3}, {IPPROTO_TCP, TCP_KEEPINTVL, 11},
    {IPPROTO_TCP, TCP_NODELAY, 1}, {IPPROTO_TCP, TCP_USER_TIMEOUT, 500000},
    {SOL_SOCKET, SO_REUSEADDR, 1}, {IPPROTO_IP, IP_TOS, 0x10},
    {SOL_SOCKET, SO_OOBINLINE, 0},
};

CASE(options_read_back_as_set, STAYS_FAST)
{
    for (size_t i = 0; i < COUNT(settable); i++)
        see_option(near->fd, settable[i].level, settable[i].name);
    for (size_t i = 0; i < COUNT(settable); i++) {
        set_option(near->fd, settable[i].level, settable[i].name, settable[i].value);
        see_option(near->fd, settable[i].level, settable[i].name);
    }
    set_option(near->fd, SOL_SOCKET, SO_SNDBUF, 65536);
    see_option(near->fd, SOL_SOCKET, SO_SNDBUF);
    see_option(near->fd, SOL_SOCKET, SO_TYPE);
    see_option(near->fd, SOL_SOCKET, SO_PROTOCOL);
    see_socket_error(near);
}

static void see_linger(void)
{
    struct linger linger;

    MUST(getsockopt(near->fd, SOL_SOCKET, SO_LINGER, &linger, &(socklen_t){sizeof linger}));
    note("SO_LINGER is {%d, %d}", linger.l_onoff, linger.l_linger);
}

CASE(a_hand_back_leaves_the_options_alone, PLAIN)
{
    see_linger();
    fill(near);
    shut(near, SHUT_WR);
    see_linger();
    set_linger(near, 7);
    see_linger();
    take_to_the_end(far);
    see_linger();
    for (size_t i = 0; i < COUNT(settable); i++)
        see_option(near->fd, settable[i].level, settable[i].name);
    SEE(fcntl(near->fd, F_GETFL));
}
