/* A shutdown of one direction leaves the other one accelerated. */
#include "rig/rig.h"

static void reply_at_length(struct end *server)
{
    struct task *reader = start(server->peer, take_flood);

    flood(server);
    finish(reader);
    prove_sending_accelerated(server);
    hang_up(server);
    take_to_the_end(server->peer);
}

static const struct named_value askers[] = {{"connector", true}, {"acceptor", false}};

CASE_FOR_EACH(after_the_upgrade, NO_LEAKS | THREADED, askers)
{
    struct end *client = each->value ? near : far;

    put(client, 30000);
    shut(client, SHUT_WR);
    take_to_the_end(client->peer);
    prove_sending_accelerated(client->peer);
    reply_at_length(client->peer);
}

CASE(before_the_upgrade, UNCONNECTED | NO_LEAKS | THREADED)
{
    start_listening(far);
    open_socket(near);
    dial(near);
    put(near, 100);
    shut(near, SHUT_WR);
    pick_up(far);
    take_to_the_end(far);
    prove_sending_accelerated(far);
    reply_at_length(far);
}

CASE(while_the_request_is_unread, NO_LEAKS)
{
    fill(near);
    shut(near, SHUT_WR);
    prove_sending_accelerated(far);
    take_to_the_end(far);
    reply_at_length(far);
}

CASE(of_reading, NO_LEAKS)
{
    shut(far, SHUT_RD);
    receive_blocking(far);
    prove_sending_accelerated(far);
    reply_at_length(far);
}

CASE(lasts_longer_than_any_wait_for_a_frame, NO_LEAKS)
{
    shut(near, SHUT_WR);
    take_to_the_end(far);
    sleep_us(600000);
    prove_sending_accelerated(far);
    see_events(near);
    see_events(far);
}

static const struct named_action endings[] = {{"close", hang_up}, {"reset", reset}};

CASE_FOR_EACH(then_the_reader_goes, NO_LEAKS, endings)
{
    shut(near, SHUT_WR);
    take_to_the_end(far);
    deliver(far, 100);
    each->act(near);
    await_events(far, RESET_EVENTS);
    receive_blocking(far);
    see_socket_error(far);
    try_send(far, 0);
}

static void be_killed(struct end *end)
{
    (void)end;
    raise(SIGKILL);
}

CASE(then_the_reader_is_killed, TWO_PROCESSES)
{
    put(far, 100);
    shut(far, SHUT_WR);
    await_events(near, POLLRDHUP);
    deliver(near, 100);
    puppet_perish(be_killed);
    await_events(near, RESET_EVENTS);
    take_to_the_end(near);
    try_send(near, 0);
}
