#include "peer/payoff.h"

#include "config/settings.h"
#include "memory/containers.h"
#include "protocol/immediate.h"
#include "protocol/limits.h"
#include "util/clock.h"

/* What must leave TCP to make up for an early upgrade and its hand-back. */
#define BREAK_EVEN (512 * KIB)

/* So that one long connection does not speak for many short ones. */
#define WORTH_MAX (8 * BREAK_EVEN)

/* A ring shrinks in each pause of a stream that is slower, and to grow it costs more than TCP. */
#define PAYING_BYTES_A_SECOND (8 * MIB)

enum {
    FAILURES_FORGIVEN = 4, /* the first tries also have to find the peer, and make a link */
    RAREST_TRY = 6,        /* one connection in two to this power always tries */
    RECORDS_MAX = 4096,
    POSTPONEMENTS_WITHOUT_PEER = 8, /* where nobody has ever answered, Shunt is likely absent */
};

/* The other host, and the accepting end's port. */
struct server {
    struct endpoint endpoint;
    uint16_t connector;
};

struct server_record {
    struct server server;
    uint64_t worth; /* a moving average */
    uint64_t total;
    struct traffic_sample last_sample;
    unsigned losses;
    unsigned early_losses;
    bool paid_early; /* at the last try */
    enum reason obstacle;
    struct partner partner;
    uint64_t forgiven_at;
    uint64_t expires;
    struct server_record *prev, *next;
    UT_hash_handle hh;
};

static PER_PROCESS struct {
    struct lock lock;
    struct server_record *by_server;
    struct server_record *by_age;
    _Atomic unsigned count;
} records;

static struct server server_of(const struct discovery *discovery)
{
    struct server server = {discovery->tuple.remote, discovery->connector};

    if (!discovery->connector)
        server.endpoint.port = discovery->tuple.local.port;
    return server;
}

static struct server_record *find(const struct server *server)
{
    struct server_record *record = NULL;

    while (records.by_age &&
           (records.count > RECORDS_MAX || !time_until(records.by_age->expires))) {
        record = records.by_age;
        DL_DELETE(records.by_age, record);
        HASH_DELETE(hh, records.by_server, record);
        heap_delete(record);
        records.count--;
    }
    HASH_FIND(hh, records.by_server, server, sizeof *server, record);
    return record;
}

/*
 * Each further failure halves the share of connections that try. They are picked by their ports, so
 * that the end which tries more rarely still picks only connections that the other does too.
 */
static bool gets_a_try(const struct discovery *discovery, unsigned failures)
{
    const struct tuple *tuple = &discovery->tuple;
    uint32_t port = discovery->connector ? tuple->local.port : tuple->remote.port;
    uint32_t hash = port * UINT32_C(0x9e3779b1);

    return failures <= FAILURES_FORGIVEN || hash >> (32 - (failures - FAILURES_FORGIVEN)) == 0;
}

static unsigned add_failures(unsigned failures, unsigned more)
{
    return (unsigned)min_u64(failures + more, FAILURES_FORGIVEN + RAREST_TRY);
}

/* A few small files must not keep the large ones that come seconds later on TCP. */
static void forgive(struct server_record *record)
{
    uint64_t count = (clock_now() - record->forgiven_at) / REVIEW_PERIOD;

    record->forgiven_at += count * REVIEW_PERIOD;
    record->losses -= (unsigned)min_u64(count, record->losses);
    record->early_losses -= (unsigned)min_u64(count, record->early_losses);
}

/* Searches for such a server outlive their connections, so a peer that is there is soon found. */
static bool is_unanswered(const struct server_record *record)
{
    return record->worth >= BREAK_EVEN && !record->partner.identity;
}

static enum reason obstacle_of(const struct server_record *record)
{
    return !record->obstacle && is_unanswered(record) ? REASON_SEARCHING : record->obstacle;
}

bool payoff_has_records(void)
{
    return load_relaxed(&records.count);
}

struct forecast payoff_forecast(const struct discovery *discovery)
{
    struct server server = server_of(discovery);
    struct forecast forecast = {0};

    lock_take(&records.lock);
    struct server_record *record = find(&server);
    if (record) {
        bool would_pay = record->worth >= BREAK_EVEN;

        forgive(record);
        forecast.would_pay = would_pay;
        forecast.likely = record->partner;
        if (!gets_a_try(discovery, record->losses)) {
            forecast.postponements = record->partner.identity ? 1 : POSTPONEMENTS_WITHOUT_PEER;
            forecast.obstacle = obstacle_of(record);
        }
        forecast.at_once =
            would_pay && !forecast.postponements && (discovery->connector || !record->paid_early);
        /* To look for a proposal costs little, and the other end may count its calls differently.
         */
        forecast.early = discovery->connector
                             ? would_pay && gets_a_try(discovery, record->early_losses)
                             : record->worth >= BREAK_EVEN / 4;
    }
    lock_release(&records.lock);
    return forecast;
}

static struct server_record *add(const struct server *server, uint64_t worth)
{
    struct server_record *record = heap_new(struct server_record);

    if (!record)
        return NULL;
    *record = (struct server_record){.server = *server, .worth = worth, .forgiven_at = clock_now()};
    HASH_ADD(hh, records.by_server, server, sizeof *server, record);
    if (!record->hh.tbl) {
        heap_delete(record);
        return NULL;
    }
    DL_APPEND(records.by_age, record);
    records.count++;
    return record;
}

static uint64_t worth_of(uint64_t bytes, uint64_t calls)
{
    return min_u64(max_u64(bytes, calls * WORTH_OF_A_CALL), WORTH_MAX);
}

/* A search that its connection's end has cut short must not erase what a longer one found out. */
static void learn_obstacle(struct server_record *record, enum reason reason)
{
    bool ended_first = reason == REASON_ENDED || reason == REASON_SHORT;

    if (reason != REASON_SEARCHING && !(ended_first && is_unanswered(record)))
        record->obstacle = ended_first || reason == REASON_UPGRADING ? REASON_NONE : reason;
}

static void learn(struct server_record *record, const struct discovery *discovery,
                  const struct outcome *outcome, uint64_t worth)
{
    record->total += worth;
    record->worth = (3 * record->worth + worth) / 4;
    record->expires = deadline_after(IDLE_TIME);
    DL_DELETE(records.by_age, record);
    DL_APPEND(records.by_age, record);
    if (discovery->partner.identity)
        record->partner = discovery->partner;
    if (!outcome->tried)
        return;

    uint64_t gain = worth_of(outcome->on_lane.bytes, outcome->on_lane.calls);
    bool paid = gain >= BREAK_EVEN / 2;

    forgive(record);
    learn_obstacle(record, outcome->reason);
    record->paid_early = paid && discovery->early;
    if (paid)
        record->losses = gain == WORTH_MAX ? 0 : record->losses / 2;
    else
        record->losses = add_failures(record->losses, worth < BREAK_EVEN ? 3 : 1);
    /* Where several processes share a port, too few guesses are right to make up for the others. */
    if (outcome->proposed)
        record->early_losses = record->paid_early ? record->early_losses - !!record->early_losses
                                                  : add_failures(record->early_losses, 2);
}

void payoff_record(const struct discovery *discovery, const struct outcome *outcome)
{
    struct server server = server_of(discovery);
    uint64_t worth = worth_of(outcome->on_tcp.bytes + outcome->on_lane.bytes,
                              outcome->on_tcp.calls + outcome->on_lane.calls);

    lock_take(&records.lock);
    struct server_record *record = find(&server);
    if (!record && outcome->tried)
        record = add(&server, worth);
    if (record)
        learn(record, discovery, outcome, worth);
    lock_release(&records.lock);
}

/* Half will do, since a sender searches before the large call that brings it to the whole. */
static bool is_paying_stream(struct traffic_sample *last, uint64_t bytes)
{
    uint64_t now = clock_now();
    uint64_t more = bytes - min_u64(bytes, last->bytes);

    if (last->time && more < WORTH_OF_A_LINK / 2)
        return false;
    if (last->time && (now - last->time) / MILLISECONDS < more / (PAYING_BYTES_A_SECOND / 1000))
        return true;
    *last = (struct traffic_sample){bytes, now};
    return false;
}

bool payoff_covers_link(struct discovery *discovery, struct traffic so_far)
{
    struct server server = server_of(discovery);

    if (!settings.after || settings.wait_ms || discovery->partner.identity)
        return true;

    /* Small messages fit the ring that a lane keeps, so they cost nothing once the link is made. */
    bool covers = (so_far.calls >= settings.after && so_far.bytes <= so_far.calls * RING_MIN) ||
                  is_paying_stream(&discovery->last_sample, so_far.bytes);

    lock_take(&records.lock);
    struct server_record *record = find(&server);
    covers |= record && is_paying_stream(&record->last_sample, record->total);
    lock_release(&records.lock);
    return covers;
}

void payoff_note_partner(const struct discovery *discovery)
{
    struct server server = server_of(discovery);

    lock_take(&records.lock);
    struct server_record *record = find(&server);
    if (record)
        record->partner = discovery->partner;
    lock_release(&records.lock);
}
