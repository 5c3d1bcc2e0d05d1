/* Address families, ports, and every way to connect and accept. */
#include "rig/rig.h"

static struct sockaddr_in6 address_of(int fd, __typeof__(getsockname) *ask)
{
    struct sockaddr_in6 address = {0};
    socklen_t length = sizeof address;

    MUST(ask(fd, (struct sockaddr *)&address, &length));
    note("family %d, length %u, has a port: %d", address.sin6_family, length,
         address.sin6_port != 0);
    return address;
}

static void see_addresses(struct end *end)
{
    uint16_t own = address_of(end->fd, getsockname).sin6_port;
    uint16_t peers = address_of(end->fd, getpeername).sin6_port;

    note("%s: on the listener's port: %d; its peer is: %d", end->name, own == far->port,
         peers == far->port);
}

CASE_FOR_EACH(port_zero, UNCONNECTED | NO_LEAKS, routes)
{
    use_route(each);
    connect_accelerated(near);
    see_addresses(near);
    at(far, see_addresses);
    converse();
    put(near, 1000);
    hang_up(near);
    take_to_the_end(far);
}

CASE_FOR_EACH(nonblocking, UNCONNECTED | STAYS_FAST, wait_calls)
{
    start_listening(far);
    open_socket(near);
    set_nonblocking(near, true);
    dial(near);
    see_wait(each, near->fd, POLLOUT, LONG_WAIT_MS);
    see_socket_error(near);
    pick_up(far);
    prove_accelerated();
    receive_blocking(near);
}

CASE(a_second_connect_reports_the_first, UNCONNECTED | STAYS_FAST)
{
    start_listening(far);
    open_socket(near);
    set_nonblocking(near, true);
    dial(near);
    await_events(near, POLLOUT);
    dial(near);
    pick_up(far);
    prove_accelerated();
    dial(near);
    SEE(listen(near->fd, 1));
    SEE(accept(near->fd, NULL, NULL));
}

static const struct named_value modes[] = {{"blocking", false}, {"nonblocking", true}};

CASE_FOR_EACH(a_refused_socket_can_try_again, UNCONNECTED | NO_LEAKS, modes)
{
    reserve_port(far);
    open_socket(near);
    set_nonblocking(near, each->value);
    dial(near);
    await_events(near, POLLHUP);
    see_events(near);
    if (each->value)
        dial(near);
    see_socket_error(near);

    start_listening(far);
    dial(near);
    pick_up(far);
    prove_accelerated();
}

CASE(an_unconnected_socket_refuses_io, UNCONNECTED)
{
    start_listening(far);
    open_socket(near);
    see_events(near);
    receive_blocking(near);
    try_send(near, 0);
    dial(near);
    pick_up(far);
    prove_accelerated();
}

static const struct named_value accept_flags[] = {
    {"plain", 0}, {"nonblocking", SOCK_NONBLOCK}, {"cloexec", SOCK_CLOEXEC}};

CASE_FOR_EACH(accept4_sets_the_flags, UNCONNECTED | STAYS_FAST, accept_flags)
{
    start_listening(near);
    open_socket(far);
    dial(far);
    near->fd = MUST(accept4(near->listener, NULL, NULL, each->value));
    prove_accelerated();
    SEE(fcntl(near->fd, F_GETFD));
    if (SEE(fcntl(near->fd, F_GETFL)) & O_NONBLOCK)
        receive_blocking(near);
}

CASE(bytes_sent_before_accept_come_first, UNCONNECTED | STAYS_FAST)
{
    char bytes[4000];

    start_listening(near);
    open_socket(far);
    dial(far);
    put(far, 1000);
    pick_up(near);
    await_upgrade(near);
    await_upgrade(far);
    deliver(far, 2000);
    see_readable_bytes(near);
    PEEKED(near, bytes, recv(near->fd, bytes, sizeof bytes, MSG_PEEK));
    RECEIVED(near, bytes, recv(near->fd, bytes, sizeof bytes, 0));
}

static void send_until_upgraded(struct end *end)
{
    for (long after = 50; after > 0; after -= is_upgraded(end))
        end->sent += MUST(send(end->fd, outgoing(end), 1 + end->sent % 3001, 0));
    MUST(shutdown(end->fd, SHUT_WR));
}

CASE(a_stream_crosses_the_upgrade, UNCONNECTED | NO_LEAKS | THREADED)
{
    connect_ends(near);
    struct task *reader = start(far, take_to_the_end);
    send_until_upgraded(near);
    finish(reader);
    hang_up(near);
    hang_up(far);
    connect_accelerated(far);
}

CASE(a_reader_asleep_before_the_upgrade_is_woken, UNCONNECTED | THREADED)
{
    start_listening(far);
    open_socket(near);
    dial(near);
    struct task *reader = blocked(start(near, receive_blocking));
    pick_up(far);
    stay_quiet();
    put(far, 1);
    finish(reader);
    converse();
    prove_accelerated();
}

CASE(disconnecting_resets_and_allows_a_new_connection, NO_LEAKS)
{
    converse();
    SEE(connect(near->fd, &(struct sockaddr){AF_UNSPEC, {0}}, sizeof(struct sockaddr)));
    await_events(far, RESET_EVENTS);
    receive_blocking(far);
    see_socket_error(near);
    hang_up(far);
    start_listening(far);
    dial(near);
    pick_up(far);
    converse();
}

CASE(a_late_accept_upgrades_without_traffic, UNCONNECTED)
{
    start_listening(far);
    open_socket(near);
    dial(near);
    sleep_us(2500000);
    pick_up(far);
    prove_accelerated();
}
