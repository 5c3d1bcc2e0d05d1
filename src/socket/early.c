#include "socket/early.h"

#include <inttypes.h>

#include "runtime/log.h"
#include "socket/background.h"
#include "socket/kernel.h"
#include "socket/step.h"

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
    socket->early.tried = learn_tuple(socket);
}

static void log_outcome(const struct socket *socket, const struct outcome *outcome)
{
    char local[ENDPOINT_TEXT_SIZE];
    char remote[ENDPOINT_TEXT_SIZE];

    log_debug("%s to %s has ended%s, with %" PRIu64 " bytes on TCP and %" PRIu64 " off it: %s",
              endpoint_text(&socket->discovery.tuple.local, local),
              endpoint_text(&socket->discovery.tuple.remote, remote),
              socket->early.paired ? " after an early try" : "", outcome->on_tcp.bytes,
              outcome->on_lane.bytes, reason_name(socket->connection.reason));
}

void early_record(struct socket *socket)
{
    const struct byte_counts *bytes = &socket->record->bytes;
    struct outcome outcome = {.on_tcp.calls = socket->connection.discovery.calls,
                              .on_lane.calls = socket->window_calls,
                              .tried = socket->early.tried,
                              .proposed = socket->early.paired && socket->connector};

    for (unsigned path = 0; path < COUNTERS_PATHS; path++)
        (path == SHUNT_PATH_TCP ? &outcome.on_tcp : &outcome.on_lane)->bytes +=
            bytes->sent[path] + bytes->received[path];
    if (socket->early.has_tuple) {
        log_outcome(socket, &outcome);
        payoff_record(&socket->discovery, &outcome);
    }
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
    if (!service_take_turn())
        return false;
    if (!background_prepare_early(socket) ||
        !discovery_can_pair_early(&socket->discovery, &likely)) {
        service_end_turn();
        return false;
    }
    socket->early.tried = socket->early.paired = true;
    socket_step(socket, EVENT_EARLY_SEARCH);
    socket->users++;
    socket_unlock(socket);
    discovery_pair_early(&socket->discovery, &likely);
    service_end_turn();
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
