#include "socket/early.h"

#include "socket/account.h"
#include "socket/background.h"
#include "socket/kernel.h"
#include "socket/step.h"
#include "stats/record.h"
#include "util/clock.h"

/* The proposal comes with the peer's first call, which may follow a greeting of ours. */
enum { ACCEPTING_LOOKS = 4 };

void early_begin_looking(struct socket *socket)
{
    const struct connection *c = &socket->connection;
    bool waits_for_traffic = c->discovery.next_calls && !c->tcp_only;

    socket->window_calls = 0;
    socket->early = (struct early){.looks = waits_for_traffic && payoff_has_records()};
}

static bool learn_tuple(struct socket *socket)
{
    /* Once there is a search, the service thread reads the discovery without this lock. */
    if (!socket->early.has_tuple && connection_is_released(&socket->connection)) {
        socket->discovery.connector = socket->connector;
        socket->early.has_tuple = kernel_tuple(socket_fd(socket), &socket->discovery.tuple);
    }
    return socket->early.has_tuple;
}

void early_note_search(struct socket *socket)
{
    counter_add(searches, !socket->early.tried);
    socket->early.tried = learn_tuple(socket);
}

void early_record(struct socket *socket)
{
    const struct byte_counts *bytes = &socket->record->bytes;
    struct outcome outcome = {.on_tcp = {tcp_bytes_of(bytes), socket->connection.discovery.calls},
                              .on_lane = {fast_bytes_of(bytes), socket->window_calls},
                              .reason = socket->record->reason,
                              .tried = socket->early.tried,
                              .proposed = socket->early.paired && socket->connector};

    if (socket->early.has_tuple)
        payoff_record(&socket->discovery, &outcome);
    /* It would have qualified, but for what had kept the last few on TCP. */
    if (outcome.reason == REASON_SHORT && socket->early.forecast.obstacle &&
        (outcome.on_tcp.bytes >= LARGE_TRANSFER || outcome.on_tcp.calls >= settings.after))
        socket->record->reason = socket->early.forecast.obstacle;
    socket->early = (struct early){0};
}

static void take_forecast(struct socket *socket)
{
    struct early *early = &socket->early;

    early->forecast = payoff_forecast(&socket->discovery);
    early->looks = !early->forecast.early ? 0 : socket->connector ? 1 : ACCEPTING_LOOKS;
    socket->discovery.introduces = early->forecast.would_pay;
    if (early->forecast.postponements)
        socket_step(socket, EVENT_POSTPONED, .count = early->forecast.postponements);
}

static bool pair(struct socket *socket)
{
    struct partner likely = socket->early.forecast.likely;

    socket->early.looks--;
    if (!service_try_lock(LOCK_PATIENCE))
        return false;
    if (!background_prepare_early(socket) ||
        !discovery_can_pair_early(&socket->discovery, &likely)) {
        service_unlock();
        return false;
    }
    socket->early.tried = socket->early.paired = true;
    account_log(socket, LOG_LEVEL_DEBUG, "tries an early upgrade");
    socket_step(socket, EVENT_EARLY_SEARCH);
    socket->users++;
    socket_unlock(socket);
    discovery_pair_early(&socket->discovery, &likely);
    service_unlock();
    socket_lock(socket);
    socket->users--;
    return true;
}

bool early_look(struct socket *socket)
{
    struct early *early = &socket->early;

    if (socket->connection.discovery.state != DISCOVERY_IDLE || early->tried) {
        early->looks = 0;
        return false;
    }
    /* There is no tuple while a connect is under way. */
    if (!early->has_tuple && learn_tuple(socket))
        take_forecast(socket);
    if (early->has_tuple && early->looks && pair(socket))
        return true;
    if (early->forecast.at_once)
        background_qualify(socket);
    return false;
}
