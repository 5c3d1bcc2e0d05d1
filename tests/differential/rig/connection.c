#include "rig/connection.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <unistd.h>

#include "rig/actions.h"
#include "rig/kernel.h"
#include "rig/leaks.h"
#include "rig/run.h"
#include "rig/trace.h"

enum { PROBE_SIZE = 64 };

const struct route routes[5] = {
    {"ipv4", IPV4, IPV4},
    {"ipv6", IPV6, IPV6},
    {"mapped_listener", MAPPED, IPV4},
    {"mapped_connector", IPV4, MAPPED},
    {"both_mapped", MAPPED, MAPPED},
};

struct path_counts {
    struct kernel_view kernel;
    struct shunt_info shunt;
};

static struct {
    const struct route *route;
    struct path_counts before_probe[2];
    bool proved;
} * connection;

void connection_prepare(void)
{
    connection = shared_memory(sizeof *connection);
    connection->route = &routes[0];
}

void use_route(const struct route *route)
{
    connection->route = route;
}

static struct addrinfo *parse_address(enum address_form form, uint16_t port)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct addrinfo *address;
    char host[64], service[8];

    snprintf(host, sizeof host, "%s%s", form == MAPPED ? "::ffff:" : "",
             form == IPV6 ? surroundings.ipv6 : surroundings.ipv4);
    snprintf(service, sizeof service, "%u", ntohs(port));
    REQUIRE(getaddrinfo(host, service, &hints, &address) == 0);
    return address;
}

static int socket_for(enum address_form form)
{
    int fd = socket(form == IPV4 ? AF_INET : AF_INET6, SOCK_STREAM, 0);

    if (fd < 0 && errno == EAFNOSUPPORT)
        skip("this kernel has no IPv6");
    return MUST(fd);
}

void reserve_port(struct end *end)
{
    struct sockaddr_in6 bound = {0}; /* the port is at the same place in both families */

    if (delegated(end, reserve_port))
        return;
    struct addrinfo *address = parse_address(connection->route->listen_on, 0);
    end->listener = socket_for(connection->route->listen_on);
    int bind_result = bind(end->listener, address->ai_addr, address->ai_addrlen);
    if (bind_result < 0 && errno == EADDRNOTAVAIL && address->ai_family == AF_INET6)
        skip("this host lacks the IPv6 address");
    MUST(bind_result);
    freeaddrinfo(address);
    MUST(getsockname(end->listener, (struct sockaddr *)&bound, &(socklen_t){sizeof bound}));
    end->port = bound.sin6_port;
}

void start_listening(struct end *end)
{
    if (delegated(end, start_listening))
        return;
    reserve_port(end);
    MUST(listen(end->listener, 8));
}

void open_socket(struct end *end)
{
    if (delegated(end, open_socket))
        return;
    end->fd = socket_for(connection->route->connect_to);
    end->sent = end->received = end->peer->sent = end->peer->received = 0;
    leaks_watch(end->fd);
}

void dial(struct end *end)
{
    if (delegated(end, dial))
        return;
    struct addrinfo *address = parse_address(connection->route->connect_to, end->peer->port);
    note("%s: connect = %s", end->name,
         result_text(connect(end->fd, address->ai_addr, address->ai_addrlen)).text);
    freeaddrinfo(address);
}

void pick_up(struct end *end)
{
    if (delegated(end, pick_up))
        return;
    end->fd = MUST(accept(end->listener, NULL, NULL));
    leaks_watch(end->fd);
    MUST(close(end->listener));
    end->listener = -1;
}

void connect_ends(struct end *connector)
{
    start_listening(connector->peer);
    open_socket(connector);
    dial(connector);
    pick_up(connector->peer);
}

void connect_accelerated(struct end *connector)
{
    connect_ends(connector);
    prove_accelerated();
}

static struct path_counts count_paths(const struct end *end)
{
    struct path_counts counts = {.kernel = kernel_view(end->fd)};
    bool answered = shunt_query(end->fd, &counts.shunt) == 0;

    if (answered && surroundings.reference)
        fail("Shunt is loaded in the reference run");
    if (!answered && expected_path() != SHUNT_PATH_TCP)
        fail("%s: shunt_query = -1 %s, so nothing is accelerated", end->name, error_name(errno));
    return counts;
}

static bool on_expected_path(const struct shunt_info *info)
{
    return info->send_path == expected_path() && info->receive_path == expected_path();
}

bool is_upgraded(const struct end *end)
{
    struct shunt_info info = count_paths(end).shunt;

    return on_expected_path(&info);
}

void await_upgrade(struct end *end)
{
    long began = now_us();
    struct shunt_info info;

    if (delegated(end, await_upgrade))
        return;
    while (info = count_paths(end).shunt, !on_expected_path(&info)) {
        char condition[96];

        snprintf(condition, sizeof condition, "%s to upgrade (reason: %s)", end->name, info.reason);
        pause_or_give_up(began, condition);
    }
}

static void begin_probe(struct end *end)
{
    struct path_counts counts = count_paths(end);

    if (!on_expected_path(&counts.shunt))
        fail("%s: sending on %s and receiving on %s (reason: %s)", end->name,
             shunt_path_name(counts.shunt.send_path), shunt_path_name(counts.shunt.receive_path),
             counts.shunt.reason);
    connection->before_probe[end == far] = counts;
}

static void send_probe(struct end *end)
{
    REQUIRE(send(end->fd, outgoing(end), PROBE_SIZE, 0) == PROBE_SIZE);
    end->sent += PROBE_SIZE;
}

/* The case may have left the socket blocking or not. */
static void drain(struct end *end)
{
    char bytes[16 * KIB];

    while (unread(end) > 0) {
        await_events(end, POLLIN);
        long size = MUST(recv(end->fd, bytes, sizeof bytes, MSG_DONTWAIT));
        REQUIRE(size > 0);
        accept_incoming(end, bytes, size);
    }
}

/* On kernel TCP the counters must move, which shows that they would have noticed. */
static void end_probe(struct end *end)
{
    struct path_counts before = connection->before_probe[end == far];
    struct path_counts after = count_paths(end);
    uint64_t on_tcp = expected_path() == SHUNT_PATH_TCP ? PROBE_SIZE : 0;

    REQUIRE(after.kernel.bytes_sent - before.kernel.bytes_sent == on_tcp);
    REQUIRE(after.kernel.bytes_received - before.kernel.bytes_received == on_tcp);
    REQUIRE(after.shunt.sent_fast - before.shunt.sent_fast == PROBE_SIZE - on_tcp);
    REQUIRE(after.shunt.received_fast - before.shunt.received_fast == PROBE_SIZE - on_tcp);
}

static void at_both_ends(action *act)
{
    at(near, act);
    at(far, act);
}

void prove_still_accelerated(void)
{
    at_both_ends(drain);
    at_both_ends(begin_probe);
    at_both_ends(send_probe);
    at_both_ends(drain);
    at_both_ends(end_probe);
    connection->proved = true;
    note("a probe went each way on the expected path");
}

void prove_accelerated(void)
{
    at_both_ends(await_upgrade);
    prove_still_accelerated();
}

static void await_sending(struct end *end)
{
    AWAIT(count_paths(end).shunt.send_path == expected_path());
}

static void begin_receiving(struct end *end)
{
    AWAIT(count_paths(end).shunt.receive_path == expected_path());
    connection->before_probe[end == far] = count_paths(end);
}

static void end_receiving(struct end *end)
{
    uint64_t on_tcp = expected_path() == SHUNT_PATH_TCP ? PROBE_SIZE : 0;

    drain(end);
    REQUIRE(count_paths(end).kernel.bytes_received -
                connection->before_probe[end == far].kernel.bytes_received ==
            on_tcp);
}

void prove_sending_accelerated(struct end *sender)
{
    at(sender, await_sending);
    at(sender->peer, begin_receiving);
    at(sender, send_probe);
    at(sender->peer, end_receiving);
    connection->proved = true;
    note("a probe went from %s on the expected path", sender->name);
}

bool connection_was_proved(void)
{
    return connection->proved;
}
